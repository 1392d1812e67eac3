#include "status_line.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <utility>

#include "base/environment.hpp"
#include "base/text.hpp"

namespace gpuyard::cli {
namespace {

using namespace std::chrono_literals;

constexpr const char* erase_line = "\r\x1b[K";

std::mutex terminal_mutex;
bool is_drawn = false;

void erase() {
  if (std::exchange(is_drawn, false)) std::fputs(erase_line, stderr);
}

/// A job in the background must not write over the shell's prompt.
bool is_in_background() {
  const pid_t foreground = ::tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != ::getpgrp();
}

/// A line that wraps could not be erased.
std::string fitted(std::string line) {
  winsize size{};
  ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  const std::size_t columns = size.ws_col > 0 ? size.ws_col : 80;
  if (line.size() < columns) return line;
  std::size_t end = columns - 1;
  while (end > 0 && (static_cast<unsigned char>(line[end]) & 0xc0U) == 0x80) --end;
  return line.substr(0, end);
}

}  // namespace

StatusLine::StatusLine(std::string text) : text_(std::move(text)) {
  if (::isatty(STDERR_FILENO) == 0 || environment("TERM").value_or("dumb") == "dumb") return;
  // The thread inherits a full mask, so that signals go where they would go without it.
  sigset_t all;
  sigset_t earlier;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &earlier);
  thread_ = std::thread(&StatusLine::keep_drawing, this);
  ::pthread_sigmask(SIG_SETMASK, &earlier, nullptr);
}

StatusLine::~StatusLine() {
  if (!thread_.joinable()) return;
  {
    const auto paused = pause();
    ended_ = true;
  }
  ending_.notify_one();
  thread_.join();
}

void StatusLine::set(std::string text) {
  const std::scoped_lock lock(terminal_mutex);
  text_ = std::move(text);
}

std::unique_lock<std::mutex> StatusLine::pause() {
  std::unique_lock lock(terminal_mutex);
  erase();
  return lock;
}

void StatusLine::keep_drawing() {
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(terminal_mutex);
  for (auto wait = 1000ms; !ending_.wait_for(lock, wait, [&] { return ended_; }); wait = 250ms) {
    if (is_in_background()) continue;
    const auto seconds = (std::chrono::steady_clock::now() - start) / 1s;
    const std::string line =
        fitted(fmt::format("[{}:{:02}] {}", seconds / 60, seconds % 60, printable(text_)));
    std::fprintf(stderr, "%s%s", erase_line, line.c_str());
    is_drawn = true;
  }
}

}  // namespace gpuyard::cli
