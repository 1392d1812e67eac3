#include "transfer/job.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "transfer/connection.hpp"
#include "transfer/engine.hpp"
#include "transfer/errors.hpp"

namespace gpuyard::transfer::detail {
namespace {

/// Converts a timeout to a span that can be added to the clock.
Clock::duration span_of(Seconds timeout) {
  constexpr Seconds century{3e9};
  return std::chrono::duration_cast<Clock::duration>(
      timeout > Seconds(0) ? std::min(timeout, century) : Seconds(0));
}

/// Returns how often a job whose timeout counts stalls looks for progress.
Seconds sampling_period(Seconds timeout) {
  return std::min(timeout / 8, Seconds(1));
}

}  // namespace

Failure Failure::current() {
  try {
    throw;
  } catch (const PeerLost& error) {
    return {State::peer_lost, error.what()};
  } catch (const Timeout& error) {
    return {State::timed_out, error.what()};
  } catch (const std::exception& error) {
    return {State::failed, error.what()};
  }
}

void Failure::raise() const {
  if (state == State::peer_lost) throw PeerLost(message);
  if (state == State::timed_out) throw Timeout(message);
  throw Error(message);
}

bool TransferJob::is_small() const {
  return plan().batch_ends.size() == 1 && plan().bytes <= 128U << 10U &&
         plan().segments.size() <= 32;
}

void TransferJob::begin(const PostOptions& options, Clock::time_point now) {
  if (options.notification && options.notification->size() > max_body_bytes) {
    throw InputError(fmt::format("a notification has at most {} bytes, and this one has {}",
                                 max_body_bytes, options.notification->size()));
  }
  const std::lock_guard lock(mutex_);
  if (state_ == State::in_progress) {
    throw RequestActive("the request is still in progress; wait for it or cancel it first");
  }
  if (completion_) completion_->clear();
  timeout_ = options.timeout.value_or(engine_.options().request_timeout);
  // The mutex orders these, and a small post has no time for a fence after each.
  constexpr auto relaxed = std::memory_order_relaxed;
  const bool counts_stalls = engine_.options().timeout_counts_stalls;
  next_deadline_.store(now + span_of(counts_stalls ? sampling_period(timeout_) : timeout_),
                       relaxed);
  seen_progress_.reset();
  abandoned_.store(false, relaxed);
  posted_at_ = now;
  notification_ = options.notification;
  failure_.reset();
  next_batch_ = batch_count_ = 0;
  out_ = 1;
  ending_ = awaits_binding_ = started_late_ = false;
  notifying_.store(false, relaxed);
  notified_.store(false, relaxed);
  state_.store(State::in_progress, std::memory_order_release);
}

std::optional<Failure> TransferJob::reason_not_to_start(std::uint64_t withdrawals) {
  if (auto loss = connection()->loss()) return loss;
  if (checked_withdrawals_ == withdrawals) return std::nullopt;
  // A notification alone may still say farewell to a peer that is being removed.
  if (auto why = peer_ && plan().descriptors > 0 ? peer_->retirement() : std::nullopt) return why;
  const auto gone = [](const RegionPointer& region) { return !region->registered; };
  if (std::ranges::any_of(plan().local, gone) || std::ranges::any_of(plan().remote, gone)) {
    return Failure{State::failed, "a region of the request has been deregistered"};
  }
  if (std::ranges::any_of(plan().grants, [](const auto& grant) { return grant->revoked.load(); })) {
    return connection()->revocation();
  }
  checked_withdrawals_ = withdrawals;
  return std::nullopt;
}

void TransferJob::hand_to_link(const std::shared_ptr<TransferJob>& self) {
  try {
    if (is_small() && link().carry_at_once(*this)) return;
  } catch (const std::exception&) {
    const Failure failure = Failure::current();
    fail(failure);
    lose_connection_if(failure);
    return;
  }
  {
    const std::lock_guard lock(mutex_);
    batch_count_ = plan().batch_ends.size();
  }
  link().start(self);
}

void TransferJob::start(const std::shared_ptr<TransferJob>& self, std::uint64_t withdrawals) {
  if (auto found = reason_not_to_start(withdrawals)) {
    fail(std::move(*found));
  } else if (!(timeout_ > Seconds(0))) {
    on_deadline();
  } else if (!plan().batch_ends.empty()) {
    hand_to_link(self);
  }
}

bool TransferJob::defer_until_bound() {
  std::unique_lock lock(mutex_);
  if (connection() != nullptr) return false;
  awaits_binding_ = true;
  if (binding_exception_) {
    lock.unlock();
    fail(binding_failure_);
  }
  return true;
}

void TransferJob::bind(Binding binding) {
  std::unique_lock lock(mutex_);
  if (binding_exception_) return;
  late_binding_ = std::make_unique<Binding>(std::move(binding));
  binding_ = late_binding_.get();
  changed_.notify_all();
  if (!std::exchange(awaits_binding_, false) || failure_) return;
  started_late_ = true;
  ++out_;
  lock.unlock();
  start(shared_from_this(), engine_.in_flight().withdrawals());
  unpin();
  hand_back();
}

void TransferJob::fail_to_bind(const Failure& failure, std::exception_ptr exception) {
  std::unique_lock lock(mutex_);
  if (binding_exception_ || connection() != nullptr) return;
  binding_failure_ = failure;
  binding_exception_ = std::move(exception);
  changed_.notify_all();
  lock.unlock();
  fail(failure);
}

void TransferJob::await_binding() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return connection() != nullptr || binding_exception_; });
  if (binding_exception_) std::rethrow_exception(binding_exception_);
}

State TransferJob::post(const PostOptions& options) {
  const auto self = shared_from_this();
  const auto now = Clock::now();
  begin(options, now);
  const std::uint64_t withdrawals = engine_.in_flight().add(self);
  if (connection() != nullptr || !defer_until_bound()) start(self, withdrawals);
  std::unique_lock lock(mutex_);
  post_time_ = Clock::now() - now;
  --out_;
  advance(std::move(lock));
  return state_;
}

std::optional<std::size_t> TransferJob::claim() {
  const std::lock_guard lock(mutex_);
  if (failure_ || next_batch_ == batch_count_) return std::nullopt;
  ++out_;
  return next_batch_++;
}

bool TransferJob::has_unclaimed() const {
  const std::lock_guard lock(mutex_);
  return !failure_ && next_batch_ < batch_count_;
}

void TransferJob::settle(std::optional<Failure> failure) {
  if (failure) {
    if (!give_up()) fail(*failure);
    lose_connection_if(*failure);
  }
  unpin();
}

void TransferJob::lose_connection_if(const Failure& failure) const {
  // A link that has lost the peer stays broken, even where the control stream has survived.
  if (failure.state == State::peer_lost) connection()->lose(failure);
}

void TransferJob::unpin() {
  std::unique_lock lock(mutex_);
  --out_;
  advance(std::move(lock));
}

void TransferJob::advance(std::unique_lock<std::mutex> lock) {
  if (out_ > 0 || ending_ || (!failure_ && (awaits_binding_ || next_batch_ < batch_count_))) return;
  if (!failure_ && notification_ && !notifying_) {
    notifying_ = true;
    ++out_;
    std::string message = std::move(*notification_);
    lock.unlock();
    send_notification(std::move(message));
    return;
  }
  // Once the peer has been told that all went well, it is too late to say otherwise.
  if (notified_) failure_.reset();
  ending_ = true;
  lock.unlock();
  end();
}

Stream& TransferJob::notifier() const {
  Stream* stream = link().notifier();
  return stream != nullptr ? *stream : connection()->control();
}

void TransferJob::send_notification(std::string message) {
  notifier().send({.frame = {.kind = FrameKind::notify, .body = std::move(message)},
                   .job = shared_from_this()});
}

void TransferJob::warn_of_lost_notification() const {
  // A server posts such a job and does not look at it again, so its failure would be silent.
  if (mode_ != Mode::background || plan().descriptors > 0) return;
  if (!failure_ || failure_->state == State::cancelled || failure_->peer_removed) return;
  engine_.warn("a notification may not have arrived: " + failure_->message);
}

void TransferJob::end() {
  warn_of_lost_notification();  // nothing changes the failure of a job that is ending
  const auto self = engine_.in_flight().remove(*this);
  std::vector<std::shared_ptr<void>> tokens;
  {
    const std::lock_guard lock(mutex_);
    transfer_time_ = Clock::now() - posted_at_;
    // Of a small request that is posted again and again, a sample will do.
    if (!failure_ && !started_late_ && (!is_small() || ends_++ % 16 == 0))
      link().cost().record(plan(), transfer_time_);
    tokens.swap(tokens_);
    state_.store(failure_ ? failure_->state : State::done, std::memory_order_release);
    if (completion_) completion_->set();
  }
  changed_.notify_all();
}

void TransferJob::fail(Failure failure, Deadline give_up) {
  const auto self = shared_from_this();
  {
    const std::lock_guard lock(mutex_);
    if (state_ != State::in_progress || ending_) return;
    if (failure_ && give_up_ <= give_up) return;
    if (!failure_) failure_ = std::move(failure);
    give_up_ = give_up;
    next_deadline_ = give_up.when();
    ++out_;
  }
  engine_.in_flight().wake_by(give_up.when());
  link().cancel_pending(*this);
  if (notifying_) notifier().cancel_pending(*this);
  unpin();
}

void TransferJob::force_cancel() {
  {
    const std::lock_guard lock(mutex_);
    if (state_ != State::in_progress || ending_ || !failure_) return;
    next_deadline_ = Deadline::after(Seconds(1)).when();
    ++out_;
  }
  if (notifying_) {
    notifier().force_cancel(*this);
  } else {
    link().force_cancel(*this);
  }
  unpin();
}

std::uint64_t TransferJob::progress() const {
  return notifying_ ? notifier().progress() : link().progress();
}

bool TransferJob::extend_while_moving() {
  if (!engine_.options().timeout_counts_stalls) return false;
  const auto now = Clock::now();
  if (const std::uint64_t current = progress(); std::exchange(seen_progress_, current) != current) {
    moved_at_ = now;
  }
  const Seconds left = timeout_ - (now - moved_at_);
  next_deadline_ = now + span_of(std::min(left, sampling_period(timeout_)));
  return left > Seconds(0);
}

std::string TransferJob::describe_timeout() const {
  const bool is_bound = connection() != nullptr;
  const std::string& peer = is_bound ? connection()->peer_name() : peer_->identity().name;
  const std::string subject =
      plan().descriptors == 0
          ? fmt::format("the notification to '{}'", peer)
          : fmt::format("the {} of {} bytes with '{}'{}", to_string(plan().operation), plan().bytes,
                        peer, is_bound ? " over " + route().transport : "");
  return fmt::format(
      "{} {} {:g} s{}", subject,
      engine_.options().timeout_counts_stalls ? "made no progress for" : "did not end within",
      timeout_.count(), is_bound ? "" : ", while it waited for the connection or for keys");
}

void TransferJob::on_deadline() {
  std::unique_lock lock(mutex_);
  if (state_ != State::in_progress || Clock::now() < next_deadline()) return;
  if (ending_) {
    next_deadline_ = Clock::time_point::max();
  } else if (failure_) {
    lock.unlock();
    force_cancel();
  } else if (!extend_while_moving()) {
    ++out_;
    lock.unlock();
    fail({State::timed_out, describe_timeout()});
    unpin();
  }
}

void TransferJob::hand_back() {
  link().hand_back();
  if (notifying_) notifier().hand_back();
}

void TransferJob::watch() {
  watched_ = true;
  if (in_progress()) hand_back();
}

State TransferJob::poll() {
  if (state_ != State::in_progress) return state_;
  const bool progressed = notifying_ ? notifier().make_progress() : link().make_progress(*this);
  // A caller that polls in a loop may hold the core that the transfer needs.
  if (!progressed && ++idle_polls_ % 8 == 0) std::this_thread::yield();
  return state_;
}

State TransferJob::wait(Deadline deadline) {
  const auto work =
      deadline == Deadline::never() ? &Link::work_while_waiting : &Link::make_progress;
  for (Spinner spinner; state_ == State::in_progress;) {
    if (notifying_ ? notifier().make_progress() : (link().*work)(*this)) {
      spinner.restart();
    } else if (!spinner.again()) {
      hand_back();
      sleep_until_ended(deadline);
      break;
    }
    if (deadline != Deadline::never() && deadline.passed()) break;
  }
  return state_;
}

bool TransferJob::sleep_until_ended(Deadline deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline.when(), [&] { return state_ != State::in_progress; });
}

void TransferJob::hold(std::shared_ptr<void> token) {
  const std::lock_guard lock(mutex_);
  if (state_ == State::in_progress) tokens_.push_back(std::move(token));
}

int TransferJob::completion_fd() {
  const std::lock_guard lock(mutex_);
  if (!completion_) {
    completion_.emplace();
    watched_ = true;
    if (state_ > State::in_progress) completion_->set();
  }
  return completion_->fd();
}

std::optional<Deadline> TransferJob::give_up() const {
  const std::lock_guard lock(mutex_);
  return failure_ ? std::optional(give_up_) : std::nullopt;
}

std::optional<Failure> TransferJob::failure() const {
  const std::lock_guard lock(mutex_);
  return state_ == State::in_progress ? std::nullopt : failure_;
}

Telemetry TransferJob::telemetry() const {
  using std::chrono::system_clock;
  const std::lock_guard lock(mutex_);
  if (state_ == State::not_posted) throw InputError("the request has not been posted yet");
  const auto age = std::chrono::duration_cast<system_clock::duration>(Clock::now() - posted_at_);
  return {system_clock::now() - age, post_time_,
          state_ == State::in_progress ? std::nullopt : std::optional(transfer_time_), plan().bytes,
          plan().descriptors};
}

}  // namespace gpuyard::transfer::detail
