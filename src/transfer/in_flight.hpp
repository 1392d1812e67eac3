#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "transfer/threads.hpp"

namespace gpuyard::transfer::detail {

class TransferJob;

/// InFlight tracks the jobs in progress, and runs the thread that enforces their deadlines.
class InFlight {
 public:
  using Jobs = std::vector<std::shared_ptr<TransferJob>>;

  InFlight();
  ~InFlight() { close(); }

  /// Adds a job, and returns the number of withdrawals so far. While that number stays the same, a
  /// job need not check its regions again.
  std::uint64_t add(std::shared_ptr<TransferJob> job);
  std::shared_ptr<TransferJob> remove(TransferJob& job);
  std::uint64_t withdrawals();

  /// Returns the jobs that use a region or a connection, which the caller has already marked as
  /// gone. A job that is not returned will see the mark when it is posted.
  Jobs withdraw(const std::function<bool(const TransferJob&)>& uses_it);

  /// Tells the thread that a job's deadline has moved forward to `time`.
  void wake_by(Clock::time_point time);

  void close();

 private:
  void enforce_deadlines();

  std::mutex mutex_;
  std::condition_variable changed_;
  Jobs jobs_;
  std::uint64_t withdrawals_ = 0;
  Clock::time_point next_wakeup_ = Clock::time_point::max();
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace gpuyard::transfer::detail
