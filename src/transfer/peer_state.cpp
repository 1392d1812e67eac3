#include "transfer/peer_state.hpp"

#include <unordered_set>

#include "transfer/connection.hpp"
#include "transfer/engine.hpp"
#include "transfer/routing.hpp"

namespace gpuyard::transfer::detail {
namespace {

/// A peer that cannot be reached is retried for this long after it was last asked for.
constexpr std::chrono::seconds retry_window{30};
constexpr Seconds first_retry_pause{0.05};
constexpr Seconds longest_retry_pause{1};

/// A call that must not block waits no longer than this.
constexpr Seconds moment{0.02};

std::exception_ptr exception_of(const Failure& failure) try {
  failure.raise();
} catch (const Error&) {
  return std::current_exception();
}

bool is_notification(const TransferJob& job) {
  return job.plan().descriptors == 0;
}

}  // namespace

bool PeerState::is_self() const {
  return identity_.incarnation == engine_.identity().incarnation;
}

const RegionIndex& PeerState::regions() const {
  return is_self() ? engine_.regions().index() : regions_;
}

void PeerState::learn(const Metadata& metadata) {
  for (const auto& record : metadata.regions)
    regions_.insert(std::make_shared<RegionEntry>(record));
  if (metadata.complete_to == 0) return;
  std::unordered_set<std::uint64_t> listed;
  for (const auto& record : metadata.regions) listed.insert(record.serial);
  for (const auto& region : regions_.all()) {
    if (region->serial <= metadata.complete_to && !listed.contains(region->serial)) {
      regions_.erase(*region);
    }
  }
}

bool PeerState::is_connected(const Lock& /*lock*/) const {
  return connection_ && !connection_->loss();
}

bool PeerState::connected() const {
  return is_connected(Lock(mutex_));
}

bool PeerState::has_work(const Lock& /*lock*/) const {
  return !unconnected_.empty() || !unprepared_.empty() || !lists_.empty() || connects_links_;
}

void PeerState::demand(Lock& lock) {
  demanded_at_ = Clock::now();
  wants_connection_ = !is_connected(lock);
  if (working_) return changed_.notify_all();
  if (stop_.stop_requested() || (!wants_connection_ && !has_work(lock))) return;
  working_ = true;
  failure_.reset();
  lock.unlock();
  engine_.background().start([self = shared_from_this()] { self->work(); });
  lock.lock();
}

void PeerState::connect_in_background() {
  Lock lock(mutex_);
  if (!retired_) demand(lock);
}

void PeerState::prepare_in_background(const std::shared_ptr<const ResolvedList>& list) {
  if (list->regions.empty() || is_self()) return;
  Lock lock(mutex_);
  if (retired_) return;
  lists_.push_back(list);
  demand(lock);
}

std::shared_ptr<Connection> PeerState::connection() {
  Lock lock(mutex_);
  if (!retired_ && !is_connected(lock)) {
    // The call brings the next retry forward, and a peer that is back answers that within a moment.
    // A first attempt ends by its own deadline.
    const Deadline deadline = working_ && failure_ ? Deadline::after(moment) : Deadline::never();
    const std::uint64_t seen = attempts_;
    demand(lock);
    changed_.wait_until(lock, deadline.when(), [&] { return attempts_ != seen || retired_; });
  }
  if (retired_) retired_->raise();
  if (failure_) failure_->raise();
  if (!connection_) throw PeerLost("cannot reach peer '" + identity_.name + "'");
  return connection_;
}

std::shared_ptr<TransferJob> PeerState::make_job(TransferPlan plan, Mode mode) {
  const auto make = [&](Binding binding) {
    return std::make_shared<TransferJob>(engine_, shared_from_this(), std::move(binding), mode);
  };
  if (is_self()) require_no_overlap(plan);
  if (is_storage(plan.remote_kind)) mode = Mode::blocking;  // no peer takes part
  std::shared_ptr<Connection> ready;
  Lock lock(mutex_);
  if (retired_) retired_->raise();
  if (is_connected(lock) && unconnected_.empty()) ready = connection_;
  if (ready && ready->take_due_retry()) {
    connects_links_ = true;
    demand(lock);
  }
  lock.unlock();
  if (!ready && mode == Mode::blocking) ready = connection();
  if (auto binding = ready ? route(engine_, *this, ready, plan, mode) : std::nullopt) {
    return make(std::move(*binding));
  }
  auto job = make({.link = std::make_shared<NoLink>(), .plan = std::move(plan)});
  lock.lock();
  if (retired_) retired_->raise();
  const std::optional<Failure> failure = working_ ? failure_ : std::nullopt;
  if (!failure) (ready ? unprepared_ : unconnected_).push_back(job);
  demand(lock);
  if (failure) failure->raise();
  return job;
}

void PeerState::work() {
  Lock lock(mutex_);
  for (Seconds pause = first_retry_pause; !stop_.stop_requested();) {
    if (wants_connection_) {
      if (connect(lock)) continue;
      if (Clock::now() - demanded_at_ > retry_window) break;
      // A new demand shortens the pause, but a caller in a loop must not flood the peer.
      const auto seen = demanded_at_;
      changed_.wait_for(lock, Seconds(0.005), [&] { return stop_.stop_requested(); });
      changed_.wait_for(lock, pause,
                        [&] { return stop_.stop_requested() || demanded_at_ != seen; });
      pause = std::min(pause * 2, longest_retry_pause);
      wants_connection_ = true;
    } else if (has_work(lock)) {
      take_step(lock);
    } else {
      break;
    }
  }
  working_ = false;
}

bool PeerState::connect(Lock& lock) {
  const auto lost = std::move(connection_);
  lock.unlock();
  if (lost) lost->close(lost->loss().value_or(Failure{}));
  std::shared_ptr<Connection> fresh;
  std::optional<Failure> failure;
  try {
    fresh =
        Connection::open(engine_, is_self() ? engine_.identity() : identity_, stop_.get_token());
  } catch (const std::exception&) {
    failure = Failure::current();
  }
  lock.lock();
  if (retired_ && stop_.stop_requested()) {
    failure = retired_;
    lock.unlock();
    if (fresh) std::exchange(fresh, nullptr)->close(failure.value_or(Failure{}));
    lock.lock();
  }
  connection_ = fresh;
  failure_ = failure;
  listing_answer_ = {};
  wants_connection_ = false;
  connects_links_ = fresh && !fresh->same_host();
  ++attempts_;
  changed_.notify_all();
  if (failure) fail_queued_jobs(lock, *failure, false);
  return !failure;
}

void PeerState::take_step(Lock& lock) {
  const auto connection = connection_;
  if (!unconnected_.empty()) {
    const auto job = unconnected_.front();
    lock.unlock();
    const bool settled = try_to_bind(job, connection, Mode::background);
    lock.lock();
    // Only retire() removes entries meanwhile, and it empties them in place.
    unconnected_.pop_front();
    if (!settled) unprepared_.push_back(job);
  } else if (!unprepared_.empty()) {
    const auto job = unprepared_.front();
    lock.unlock();
    try_to_bind(job, connection, Mode::blocking);
    lock.lock();
    unprepared_.pop_front();
  } else {
    std::shared_ptr<const ResolvedList> list;
    const bool connects_links = std::exchange(connects_links_, false);
    if (!connects_links) {
      list = lists_.front().lock();
      lists_.pop_front();
    }
    lock.unlock();
    if (connects_links) connect_early_links(engine_, *this, *connection);
    if (list) fetch_keys(engine_, connection, *list);
    lock.lock();
  }
}

bool PeerState::try_to_bind(const std::weak_ptr<TransferJob>& queued,
                            const std::shared_ptr<Connection>& connection, Mode mode) {
  const auto job = queued.lock();
  if (!job) return true;
  try {
    TransferPlan plan = job->plan();
    auto binding = route(engine_, *this, connection, plan, mode);
    if (!binding) return false;
    job->bind(std::move(*binding));
  } catch (const std::exception&) {
    job->fail_to_bind(retirement().value_or(Failure::current()), std::current_exception());
  }
  return true;
}

void PeerState::fail_queued_jobs(Lock& lock, const Failure& why, bool spare_notifications) {
  std::vector<std::shared_ptr<TransferJob>> jobs;
  for (Queue* queue : {&unconnected_, &unprepared_}) {
    for (auto& queued : *queue) {
      auto job = queued.lock();
      if (!job || (spare_notifications && is_notification(*job))) continue;
      jobs.push_back(std::move(job));
      queued.reset();
    }
    // Without a connection, the task is not in the middle of a queue.
    if (!connection_ && !spare_notifications) queue->clear();
  }
  lists_.clear();
  lock.unlock();
  for (const auto& job : jobs) job->fail_to_bind(why, exception_of(why));
  jobs.clear();
  lock.lock();
}

bool PeerState::is_new_route(const Route& route) {
  const Lock lock(mutex_);
  return routes_.insert({route.transport, route.staged}).second;
}

void PeerState::forget_routes() {
  const Lock lock(mutex_);
  routes_.clear();
}

bool PeerState::outlives_its_listing() {
  Lock lock(mutex_);
  if (!is_connected(lock)) return false;
  if (!listing_answer_.valid()) {
    const auto connection = connection_;
    lock.unlock();
    auto answer =
        connection->begin_asking({FrameKind::handshake, {}, std::string(listing_question)});
    lock.lock();
    listing_answer_ = answer.share();
  }
  try {
    return listing_answer_.wait_for(Seconds(0)) != std::future_status::ready ||
           listing_answer_.get().kind == ReplyKind::ok;
  } catch (const PeerLost&) {
    return false;
  }
}

void PeerState::forget_listing_answer() {
  const Lock lock(mutex_);
  listing_answer_ = {};
}

std::optional<Failure> PeerState::retirement() const {
  const Lock lock(mutex_);
  return retired_;
}

void PeerState::retire(const Failure& why, Seconds farewell) {
  Lock lock(mutex_);
  if (retired_) return;
  retired_ = why;
  changed_.notify_all();
  fail_queued_jobs(lock, why, true);
  lock.unlock();
  auto jobs = engine_.in_flight().withdraw([&](const auto& job) { return job.peer() == this; });
  std::erase_if(jobs, [&](const auto& job) {
    if (is_notification(*job) && farewell > Seconds(0)) return false;
    // Where the transport cannot take a read back, only disconnecting stops its bytes.
    job->fail(why, Deadline::after(job->plan().writes() ? TransferJob::grace : moment));
    return true;
  });
  if (jobs.empty()) return disconnect(why);
  engine_.background().start(
      [self = shared_from_this(), why, jobs, deadline = Deadline::after(farewell)] {
        for (const auto& job : jobs) job->wait(deadline);
        self->disconnect(why);
      });
}

void PeerState::disconnect(const Failure& why) {
  Lock lock(mutex_);
  stop_.request_stop();
  changed_.notify_all();
  fail_queued_jobs(lock, why, false);
  const auto connection = connection_;
  lock.unlock();
  if (!connection) return;
  connection->lose(why);
  // A stream's thread may have marked the loss first, and not yet have started the task that closes
  // the connection. This task makes a closing agent wait for that thread.
  engine_.background().start(
      [connection, why] { connection->close(connection->loss().value_or(why)); });
}

void PeerState::await_disconnection() {
  Lock lock(mutex_);
  const auto connection = connection_;
  lock.unlock();
  if (const auto why = connection ? connection->loss() : std::nullopt) connection->close(*why);
}

void PeerState::await_reads() {
  const auto is_read = [&](const TransferJob& job) {
    return job.peer() == this && !job.plan().writes() && !is_notification(job);
  };
  for (const auto& job : engine_.in_flight().withdraw(is_read)) job->drain();
}

}  // namespace gpuyard::transfer::detail
