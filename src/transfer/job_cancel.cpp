// How a caller ends a job early, and learns whether its bytes may still land.

#include <algorithm>

#include "transfer/connection.hpp"
#include "transfer/job.hpp"

namespace gpuyard::transfer::detail {

bool TransferJob::drain() {
  if (sleep_until_ended(give_up().value_or(Deadline::after(grace)))) return true;
  force_cancel();
  return sleep_until_ended(Deadline::after(default_timeout));
}

bool TransferJob::cancel(Deadline deadline) {
  if (state_ == State::in_progress) {
    fail({State::cancelled, "the request was cancelled"}, deadline);
    if (!drain()) return false;
  }
  std::unique_lock lock(mutex_);
  // Only a peer that is still connected can yet confirm a straggler.
  while (stragglers_ > 0 && !connection()->loss() && !deadline.passed()) {
    changed_.wait_until(lock, std::min(deadline, Deadline::after(grace)).when());
  }
  return stragglers_ == 0;
}

bool TransferJob::abandon() {
  if (!abandoned_.exchange(true) && in_progress()) cancel_briefly();
  // Once the notification is on its way, all the data has landed.
  return plan().writes() || notifying_ || fenced();
}

void TransferJob::cancel_briefly() {
  constexpr Seconds brief_wait{0.02};
  const Failure cancelled{State::cancelled, "the request was cancelled"};
  // Giving up early on such a link would fail the peer's other requests.
  const bool disconnects = link().force_cancel_disconnects();
  fail(cancelled, Deadline::after(default_timeout));
  hand_back();
  // A healthy peer confirms within moments. One that did not do so last time, and has moved nothing
  // since, is not waited for again, or releasing many requests would add the waits up.
  Connection* const bound_to = connection();
  std::uint64_t seen = progress();
  if (bound_to == nullptr || bound_to->silent_at_progress != seen) {
    while (!sleep_until_ended(Deadline::after(brief_wait))) {
      const std::uint64_t before = std::exchange(seen, progress());
      if (seen == before && bound_to != nullptr) bound_to->silent_at_progress = seen;
      if (seen == before || !disconnects || plan().writes()) break;
    }
  }
  if (disconnects && (plan().writes() || notifying_)) return;
  fail(cancelled, Deadline::after(Seconds(0)));
  drain();
}

bool TransferJob::fenced() const {
  const std::lock_guard lock(mutex_);
  return state_ != State::in_progress && stragglers_ == 0;
}

void TransferJob::add_straggler() {
  const std::lock_guard lock(mutex_);
  ++stragglers_;
}

void TransferJob::remove_straggler() {
  const std::lock_guard lock(mutex_);
  --stragglers_;
  changed_.notify_all();
}

}  // namespace gpuyard::transfer::detail
