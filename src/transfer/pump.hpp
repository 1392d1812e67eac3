#pragma once

#include <poll.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "transfer/threads.hpp"

namespace gpuyard::transfer::detail {

/// A Pump drives non-blocking I/O from whichever thread is available. While a caller polls or
/// waits, that caller does the work and the pump's own thread stands by, because a hand-over costs
/// more than a round trip and the two would compete for a core. Otherwise the pump's thread does
/// the work, and sleeps when there is none.
class Pump {
 public:
  Pump() = default;
  Pump(const Pump&) = delete;
  Pump& operator=(const Pump&) = delete;
  virtual ~Pump() = default;

  /// Takes one step on the caller's thread. Returns false if nothing moved.
  bool make_progress();

  /// Hands the work back to the pump's thread, because the caller will not make progress for a
  /// while.
  void hand_back();

  /// Wakes the pump's thread for new work that no caller is driving.
  void wake_thread();

 protected:
  /// These calls, such as the settling of a job, are made after the lock has been released.
  using DeferredCalls = std::vector<std::function<void()>>;

  void start(const char* name);

  /// Stops the thread and closes its descriptor, since requests may keep the pump for long.
  void stop();

  /// Runs `work` under the lock, ahead of further steps.
  void exclusively(const std::function<void(DeferredCalls&)>& work);

  // These run under the lock.

  /// Does a bounded amount of work. Returns false if nothing moved.
  virtual bool step(DeferredCalls& deferred) = 0;

  /// Returns whether data is likely to arrive within moments.
  [[nodiscard]] virtual bool expects_more() const = 0;

  /// Returns whether a sleeping thread must wake up, because it may be polling too few events.
  [[nodiscard]] virtual bool needs_attention() const = 0;

  /// Adds the descriptors to sleep on to `watched`, and returns the timeout for poll().
  virtual int prepare_to_sleep(std::vector<pollfd>& watched) = 0;

  /// This is called after the sleep, outside the lock, with the descriptors that prepare_to_sleep()
  /// added.
  virtual void woke(const std::vector<pollfd>& /*watched*/) {}

 private:
  void run();
  void wake();
  [[nodiscard]] bool attended() const;
  void sleep(std::vector<pollfd>& watched, int timeout_milliseconds);

  std::mutex mutex_;
  /// This counts the threads that wait for the mutex, which is not fair.
  std::atomic<int> waiting_ = 0;
  std::atomic<int> driving_callers_ = 0;
  std::atomic<bool> in_a_loop_ = false;
  std::atomic<Clock::time_point> last_progress_at_;
  std::atomic<bool> standing_by_ = false;
  std::atomic<bool> stopped_ = false;
  std::mutex wakeup_mutex_;  ///< This keeps other threads from a descriptor that stop() closes.
  std::unique_ptr<Flag> wakeup_ = std::make_unique<Flag>();
  std::thread thread_;
};

}  // namespace gpuyard::transfer::detail
