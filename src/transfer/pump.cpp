#include "transfer/pump.hpp"

namespace gpuyard::transfer::detail {
namespace {

/// A caller that comes back within this time is polling in a loop.
constexpr std::chrono::microseconds loop_gap{100};

/// The longest that work waits when such a caller stops without a word.
constexpr int doze_milliseconds = 1;

}  // namespace

void Pump::start(const char* name) {
  thread_ = start_thread(name, [this] { run(); });
}

void Pump::stop() {
  stopped_ = true;
  wake();
  if (thread_.joinable()) thread_.join();
  const std::lock_guard lock(wakeup_mutex_);
  wakeup_.reset();
}

void Pump::wake() {
  const std::lock_guard lock(wakeup_mutex_);
  if (wakeup_) wakeup_->set();
}

bool Pump::make_progress() {
  in_a_loop_ = Clock::now() - loop_gap < last_progress_at_.load();
  ++driving_callers_;
  bool moved = false;
  bool attention = false;
  DeferredCalls deferred;
  if (waiting_ == 0 && mutex_.try_lock()) {
    const std::lock_guard lock(mutex_, std::adopt_lock);
    moved = step(deferred);
    attention = needs_attention();
  } else {
    attention = true;
  }
  if (attention) wake_thread();
  last_progress_at_ = Clock::now();
  --driving_callers_;
  for (const auto& call : deferred) call();
  return moved;
}

void Pump::hand_back() {
  in_a_loop_ = false;
  wake();
}

void Pump::wake_thread() {
  if (!standing_by_) wake();
}

void Pump::exclusively(const std::function<void(DeferredCalls&)>& work) {
  DeferredCalls deferred;
  ++waiting_;
  {
    const std::lock_guard lock(mutex_);
    --waiting_;
    work(deferred);
  }
  wake_thread();
  for (const auto& call : deferred) call();
}

bool Pump::attended() const {
  return in_a_loop_ && (driving_callers_ > 0 || Clock::now() - loop_gap < last_progress_at_.load());
}

void Pump::sleep(std::vector<pollfd>& watched, int timeout_milliseconds) {
  watched.push_back({.fd = wakeup_->fd(), .events = POLLIN});
  ::poll(watched.data(), watched.size(), timeout_milliseconds);
  if (watched.back().revents != 0) wakeup_->clear();
  watched.pop_back();
}

void Pump::run() {
  Spinner spinner;
  std::vector<pollfd> watched;
  while (!stopped_) {
    watched.clear();
    standing_by_ = attended();
    if (standing_by_) {
      sleep(watched, doze_milliseconds);
      continue;
    }
    while (waiting_ > 0) std::this_thread::yield();
    DeferredCalls deferred;
    std::unique_lock lock(mutex_);
    const bool moved = step(deferred);
    const bool stay_awake = moved || (expects_more() && spinner.again());
    const int timeout = stay_awake ? 0 : prepare_to_sleep(watched);
    lock.unlock();
    for (const auto& call : deferred) call();
    deferred.clear();
    if (moved) spinner.restart();
    if (stay_awake) continue;
    sleep(watched, timeout);
    woke(watched);
  }
}

}  // namespace gpuyard::transfer::detail
