#include "signals.hpp"

#include <csignal>
#include <cstdlib>
#include <thread>

namespace gpuyard::cli {

std::stop_token stop_on_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM}) sigaddset(&signals, number);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  std::stop_source source;
  std::thread([signals, source]() mutable {
    int number = 0;
    ::sigwait(&signals, &number);
    source.request_stop();
    ::sigwait(&signals, &number);
    std::_Exit(128 + number);
  }).detach();
  return source.get_token();
}

}  // namespace gpuyard::cli
