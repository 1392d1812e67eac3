#include "transfer/in_flight.hpp"

#include "transfer/job.hpp"

namespace gpuyard::transfer::detail {

InFlight::InFlight() : thread_(start_thread("gpuyard-timer", [this] { enforce_deadlines(); })) {}

std::uint64_t InFlight::add(std::shared_ptr<TransferJob> job) {
  const std::lock_guard lock(mutex_);
  // A run of posts with one timeout wakes the thread only once.
  if (job->next_deadline() < next_wakeup_) {
    next_wakeup_ = job->next_deadline();
    changed_.notify_one();
  }
  job->place_in_flight_ = jobs_.size();
  jobs_.push_back(std::move(job));
  return withdrawals_;
}

std::shared_ptr<TransferJob> InFlight::remove(TransferJob& job) {
  const std::lock_guard lock(mutex_);
  jobs_.back()->place_in_flight_ = job.place_in_flight_;
  std::swap(jobs_[job.place_in_flight_], jobs_.back());
  auto removed = std::move(jobs_.back());
  jobs_.pop_back();
  return removed;
}

InFlight::Jobs InFlight::withdraw(const std::function<bool(const TransferJob&)>& uses_it) {
  Jobs users;
  {
    const std::lock_guard lock(mutex_);
    ++withdrawals_;
    users = jobs_;
  }
  std::erase_if(users, [&](const auto& job) { return !uses_it(*job); });
  return users;
}

std::uint64_t InFlight::withdrawals() {
  const std::lock_guard lock(mutex_);
  return withdrawals_;
}

void InFlight::wake_by(Clock::time_point time) {
  const std::lock_guard lock(mutex_);
  if (time >= next_wakeup_) return;
  next_wakeup_ = time;
  changed_.notify_one();
}

void InFlight::enforce_deadlines() {
  // Each pass looks at every job, so deadlines that are close together must share a pass.
  constexpr std::chrono::milliseconds least_pause{5};
  std::unique_lock lock(mutex_);
  while (!closed_) {
    const auto now = Clock::now();
    if (now < next_wakeup_) {
      changed_.wait_until(lock, Clock::time_point(next_wakeup_));
      continue;
    }
    Jobs due;
    next_wakeup_ = Clock::time_point::max();
    for (const auto& job : jobs_) {
      next_wakeup_ = std::min(next_wakeup_, job->next_deadline());
      if (job->next_deadline() <= now) due.push_back(job);
    }
    next_wakeup_ = std::max(next_wakeup_, now + least_pause);
    lock.unlock();
    for (const auto& job : due) job->on_deadline();
    due.clear();
    lock.lock();
  }
}

void InFlight::close() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

}  // namespace gpuyard::transfer::detail
