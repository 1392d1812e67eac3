#include "base/signals.hpp"

#include <sys/eventfd.h>

#include <atomic>
#include <csignal>

namespace gpuyard {
namespace {

std::atomic<bool> asked = false;

}  // namespace

int end_on_signals() {
  static const int fd = ::eventfd(0, EFD_CLOEXEC);
  struct sigaction action{};
  action.sa_handler = [](int) {
    asked = true;
    ::eventfd_write(fd, 1);
  };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction earlier{};
    ::sigaction(number, nullptr, &earlier);
    if (number != SIGHUP || earlier.sa_handler != SIG_IGN) ::sigaction(number, &action, nullptr);
  }
  return fd;
}

bool asked_to_end() {
  return asked;
}

}  // namespace gpuyard
