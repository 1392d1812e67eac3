#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <thread>

namespace gpuyard::bench {

/// Shares a loop between the caller and a second thread. That thread spins for as long as this
/// object lives, so that no run pays for waking it.
class TwoThreads {
 public:
  /// `step` is called with each index below `steps`. The program ends if it throws.
  TwoThreads(std::size_t steps, std::function<void(std::size_t)> step);

  /// Returns when every step has run once.
  void run();

 private:
  void take_steps() noexcept;

  const std::size_t steps_;
  const std::function<void(std::size_t)> step_;
  std::atomic<std::size_t> next_ = 0;
  std::atomic<bool> second_is_at_work_ = false;
  std::jthread second_;
};

}  // namespace gpuyard::bench
