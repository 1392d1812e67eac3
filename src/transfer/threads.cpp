#include "transfer/threads.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>

#include <csignal>
#include <system_error>

namespace gpuyard::transfer::detail {

std::thread start_thread(const char* name, std::function<void()> work) {
  return std::thread([name, work = std::move(work)] {
    sigset_t blocked;
    ::sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGPROF}) {
      ::sigdelset(&blocked, fault);
    }
    ::pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    ::pthread_setname_np(::pthread_self(), name);
    work();
  });
}

int current_core() {
  return ::sched_getcpu();
}

void leave_core(int core) {
  thread_local Clock::time_point moved_at;
  if (core < 0 || core != current_core()) return;
  // On a machine with no free core, moving helps nobody, so it is kept rare.
  const auto now = Clock::now();
  if (now - moved_at < std::chrono::milliseconds(1)) return;
  moved_at = now;
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  ::sched_setaffinity(0, sizeof others, &others);
  ::sched_setaffinity(0, sizeof allowed, &allowed);
}

void Background::start(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  if (closed_) return run_tasks(lock);
  for (std::thread& thread : std::exchange(finished_, {})) thread.join();
  const auto place = running_.emplace(running_.end());
  try {
    *place = start_thread("gpuyard-task", [this, place] {
      std::unique_lock own_lock(mutex_);
      run_tasks(own_lock);
      finished_.splice(finished_.end(), running_, place);
      idle_.notify_all();
    });
  } catch (const std::system_error&) {
    running_.erase(place);
  }
}

void Background::run_tasks(std::unique_lock<std::mutex>& lock) {
  while (!tasks_.empty()) {
    auto task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    task = nullptr;
    lock.lock();
  }
}

void Background::close() {
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [&] { return running_.empty(); });
  closed_ = true;
  for (std::thread& thread : std::exchange(finished_, {})) thread.join();
  run_tasks(lock);
}

Flag::Flag() : fd_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!fd_) throw_errno("cannot make an eventfd");
}

void Flag::set() const {
  ::eventfd_write(fd_.get(), 1);
}

void Flag::clear() const {
  eventfd_t count = 0;
  ::eventfd_read(fd_.get(), &count);
}

}  // namespace gpuyard::transfer::detail
