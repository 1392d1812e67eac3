#include "two_threads.hpp"

#include <utility>

namespace gpuyard::bench {

TwoThreads::TwoThreads(std::size_t steps, std::function<void(std::size_t)> step)
    : steps_(steps), step_(std::move(step)), second_([this](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          if (!second_is_at_work_) continue;
          take_steps();
          second_is_at_work_ = false;
        }
      }) {}

void TwoThreads::run() {
  next_ = 0;
  second_is_at_work_ = true;
  take_steps();
  while (second_is_at_work_) std::this_thread::yield();
}

void TwoThreads::take_steps() noexcept {
  for (std::size_t index = next_++; index < steps_; index = next_++) step_(index);
}

}  // namespace gpuyard::bench
