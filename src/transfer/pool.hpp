#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "transfer/job.hpp"

namespace gpuyard::transfer::detail {

/// Threads that work through the batches of jobs, oldest job first. A caller that helps takes the
/// place of one of them.
class Pool {
 public:
  Pool(const char* name, int size) : name_(name), size_(size) {}
  ~Pool() { close(); }

  /// Starts the threads, so that no post has to.
  void open();
  void close();

  void add(const std::shared_ptr<Job>& job);

  /// Carries out one batch of `job` on this thread. False if none was left.
  bool help(Job& job);

 private:
  void work();
  bool await_call(std::unique_lock<std::mutex>& lock);
  void work_while_wanted(std::unique_lock<std::mutex>& lock);
  void call_worker();
  [[nodiscard]] int wanted() const;

  const char* name_;
  const int size_;
  std::atomic<int> helpers_ = 0;
  std::atomic<Clock::time_point> helped_at_;
  std::atomic<int> busy_core_ = -1;  ///< of the helper, or of the thread that last called a worker
  std::atomic<int> calls_ = 0;       ///< changed under the mutex, and watched without it

  std::mutex mutex_;
  std::condition_variable called_;
  std::deque<std::shared_ptr<Job>> jobs_;
  std::vector<std::thread> threads_;
  int active_ = 0;
  int spinning_ = 0;
  bool closed_ = false;
};

/// A link whose batches are plain calls that return when the bytes have landed.
class PooledLink : public Link {
 public:
  /// Callers carry out batches themselves only where those cannot block.
  enum class Batches { never_block, may_block };

  PooledLink(std::shared_ptr<Pool> pool, Batches batches, BatchLimits limits, CostPrior prior);

  bool carry_at_once(Job& job) override;
  void start(const std::shared_ptr<Job>& job) override;
  bool help(Job& job) override;

  /// Carries out a claimed batch and settles it.
  void execute(Job& job, std::size_t batch);

 protected:
  /// Throws what the job should fail with.
  virtual void run(Job& job, std::size_t batch) = 0;

  [[nodiscard]] Pool& pool() const { return *pool_; }

 private:
  std::shared_ptr<Pool> pool_;
  Batches batches_;
};

}  // namespace gpuyard::transfer::detail
