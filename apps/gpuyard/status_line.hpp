#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace gpuyard::cli {

/// A StatusLine shows what a long command is doing, and for how long, on the last line of a
/// terminal. It appears after a second, and leaves nothing behind. It does nothing unless standard
/// error is a terminal, so logs and pipes never hold it.
class StatusLine {
 public:
  explicit StatusLine(std::string text);
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine();

  /// Replaces the text. This is thread-safe.
  void set(std::string text);

  /// Erases the line, and keeps it away for as long as the caller holds the lock, so that other
  /// output starts on a clean line.
  [[nodiscard]] static std::unique_lock<std::mutex> pause();

 private:
  void keep_drawing();

  std::string text_;
  bool ended_ = false;
  std::condition_variable ending_;
  std::thread thread_;
};

}  // namespace gpuyard::cli
