#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "base/file.hpp"
#include "gpuyard/deadline.hpp"

namespace gpuyard::transfer::detail {

using Clock = Deadline::Clock;

/// Starts a named thread that blocks all signals, since those are meant for the host program.
std::thread start_thread(const char* name, std::function<void()> work);

/// Returns the core that the calling thread runs on.
int current_core();

/// Moves this thread elsewhere if it is on `core`, and leaves its affinity as it was. The scheduler
/// likes to wake a thread beside its waker, where the two take turns instead of working at once.
void leave_core(int core);

/// A Flag is an eventfd that is readable from set() until clear().
class Flag {
 public:
  Flag();

  [[nodiscard]] int fd() const { return fd_.get(); }
  void set() const;
  void clear() const;

 private:
  UniqueFd fd_;
};

/// Background runs tasks that may wait for a peer or a driver. Each task gets a thread of its own,
/// so that a frozen peer delays no other, and no thread remains while there is no task.
class Background {
 public:
  ~Background() { close(); }

  /// Starts `task`, which must not throw. If the system refuses another thread, the task waits for
  /// one that is running. After close() it runs on the calling thread.
  void start(std::function<void()> task);

  /// Waits for all tasks, including those that they start.
  void close();

 private:
  void run_tasks(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable idle_;
  std::deque<std::function<void()>> tasks_;
  std::list<std::thread> running_;
  std::list<std::thread> finished_;
  bool closed_ = false;
};

/// A Spinner keeps a thread awake briefly after activity, because waking a thread costs more than a
/// small transfer.
class Spinner {
 public:
  static constexpr std::chrono::microseconds limit{200};

  void restart() { turns_ = 0; }

  /// Returns false once the time limit has passed. It yields now and then, since the awaited thread
  /// may need this core.
  bool again() {
    const auto now = Clock::now();
    if (turns_++ == 0) until_ = now + limit;
    if (turns_ % 8 == 0) std::this_thread::yield();
    return now < until_;
  }

 private:
  unsigned turns_ = 0;
  Clock::time_point until_;
};

}  // namespace gpuyard::transfer::detail
