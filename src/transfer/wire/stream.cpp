#include "transfer/wire/stream.hpp"

#include <fmt/format.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "transfer/aliasing.hpp"
#include "transfer/wire/socket.hpp"

namespace gpuyard::transfer::detail {
namespace {

/// Enough to fill a long link with small requests.
constexpr std::size_t max_pending = 256;

/// A large job keeps this many frames ahead, which bounds what a notification waits behind.
constexpr std::size_t max_pending_of_large_job = 8;

/// Padding costs the target one more call, which a smaller request does not win back.
constexpr std::uint64_t least_to_pad = 16U << 10U;

int open_process(int pid) {
  return pid == 0 ? -1 : static_cast<int>(::syscall(SYS_pidfd_open, pid, 0));
}

/// A socket that has run dry starts at a new page, so the bytes before the data decide where in its
/// buffers the data lies. This moves it to where neither end's copy aliases.
std::size_t padding_for(const TransferPlan& plan, std::span<const Segment> segments) {
  const auto local = reinterpret_cast<std::uintptr_t>(segments.front().local_data());
  const std::uint64_t remote = segments.front().remote;
  const std::size_t before = plan.writes()
                                 ? sizeof(FrameHeader) + (segments.size() - 1) * sizeof(Extent)
                                 : sizeof(ReplyHeader);
  std::size_t padding = 0;
  while (plan.writes() ? copy_aliases(local, before + padding, remote)
                       : copy_aliases(remote, before + padding, local)) {
    padding += 64;
  }
  return padding;
}

Call call_for(std::shared_ptr<TransferJob> job, std::size_t batch) {
  const TransferPlan& plan = job->plan();
  const auto segments = plan.batch(batch);
  return {{plan.writes() ? FrameKind::write : FrameKind::read, plan_extents(plan, segments),
           std::string(plan.bytes < least_to_pad ? 0 : padding_for(plan, segments), '\0')},
          std::move(job),
          segments};
}

void fail(const Call& call, const Failure& failure) {
  if (call.job) call.job->settle(failure);
  if (call.answer) call.answer->set_exception(std::make_exception_ptr(PeerLost(failure.message)));
}

}  // namespace

std::vector<Extent> plan_extents(const TransferPlan& plan, std::span<const Segment> segments) {
  std::vector<Extent> extents;
  extents.reserve(segments.size());
  for (const Segment& segment : segments) {
    extents.push_back(
        {plan.remote[segment.remote_region]->id, plan.remote_offset(segment), segment.bytes});
  }
  return extents;
}

Stream::Stream(UniqueFd socket, std::string peer_name, Events events)
    : socket_(std::move(socket)),
      closed_in_children_(std::in_place, socket_.get()),
      pid_(peer_pid(socket_.get())),
      process_(open_process(pid_)),
      peer_name_(std::move(peer_name)),
      events_(std::move(events)) {
  expect_header();
  start("gpuyard-stream");
}

bool Stream::has_unconfirmed_writes() const {
  return std::ranges::any_of(
      pending_, [](const Pending& call) { return call.frame.kind == FrameKind::write; });
}

void Stream::close() {
  stop();
  bool awaits_peer = false;
  exclusively([&](DeferredCalls& /*deferred*/) { awaits_peer = has_unconfirmed_writes(); });
  // A dying peer closes its sockets one after another, and only this one's end fences its writes.
  pollfd end{.fd = socket_.get(), .events = POLLRDHUP};
  const bool peer_stopped = awaits_peer && ::poll(&end, 1, 100) > 0;
  exclusively([&](DeferredCalls& deferred) {
    break_off("this agent closed the connection", peer_stopped, deferred);
    const std::lock_guard lock(descriptors_mutex_);
    closed_in_children_.reset();
    socket_.reset();
    process_.reset();
  });
}

std::uint64_t Stream::progress() const {
  const std::shared_lock lock(descriptors_mutex_);
  int unacknowledged = 0;
  if (pid_ == 0) ::ioctl(socket_.get(), SIOCOUTQ, &unacknowledged);
  // A frozen peer's kernel accepts each new small frame, so only the oldest frame's bytes count.
  const std::uint64_t sent = sent_bytes_;
  const std::uint64_t delivered = sent - std::min<std::uint64_t>(sent, unacknowledged);
  return receipts_ + std::min(delivered, oldest_ends_at_.load());
}

void Stream::send(Call call) {
  std::unique_lock lock(queue_mutex_);
  if (broken_) {
    lock.unlock();
    fail(call, *broken_);
    return;
  }
  const bool watched = call.job && call.job->is_watched();
  const TransferJob* job = call.job.get();
  calls_.push(job, std::move(call));
  lock.unlock();
  make_progress();
  if (watched) hand_back();
}

void Stream::carry(const std::shared_ptr<TransferJob>& job) {
  std::unique_lock lock(queue_mutex_);
  if (broken_) {
    lock.unlock();
    job->fail(*broken_);
    return;
  }
  const bool first_in_line = jobs_.empty();
  if (job->has_unclaimed()) jobs_.push(job.get(), job);
  lock.unlock();
  if (job->is_small() && first_in_line) {
    make_progress();
  } else {
    wake_thread();
  }
  if (job->is_watched()) hand_back();
}

bool Stream::peer_has_gone() const {
  const std::shared_lock lock(descriptors_mutex_);
  if (!socket_) return true;
  std::array<pollfd, 2> watched{
      {{.fd = socket_.get(), .events = POLLRDHUP}, {.fd = process_.get(), .events = POLLIN}}};
  return ::poll(watched.data(), watched.size(), 0) > 0;
}

bool Stream::has_work_to_send() const {
  if (pending_.size() >= max_pending) return false;
  if (!calls_.empty()) return true;
  return !jobs_.empty() && (pending_.size() < max_pending_of_large_job ||
                            jobs_.front()->plan().batch_ends.size() == 1);
}

bool Stream::needs_attention() const {
  const std::lock_guard lock(queue_mutex_);
  return is_sending() || has_work_to_send();
}

int Stream::prepare_to_sleep(std::vector<pollfd>& watched) {
  if (ended_) return -1;
  const short events = needs_attention() ? POLLIN | POLLOUT : POLLIN;
  watched.push_back({.fd = socket_.get(), .events = events});
  watched.push_back({.fd = process_.get(), .events = POLLIN});
  return -1;
}

void Stream::woke(const std::vector<pollfd>& watched) {
  // What the peer sent before it died is still read, and then the socket ends.
  if (!watched.empty() && watched.back().revents != 0) ::shutdown(socket_.get(), SHUT_RDWR);
}

bool Stream::step(DeferredCalls& deferred) {
  if (ended_) return false;
  try {
    const bool was_idle = pending_.empty();
    const bool sent = send_some(deferred);
    if (sent && was_idle) return true;  // no reply can be there yet
    return receive_some(deferred) || sent;
  } catch (const Cursor::Closed&) {
    break_off("it has ended, or has closed the connection", true, deferred);
  } catch (const std::exception& error) {
    break_off(error.what(), false, deferred);
  }
  return true;
}

std::optional<Call> Stream::next_call(DeferredCalls& deferred) {
  std::unique_lock lock(queue_mutex_);
  while (has_work_to_send()) {
    if (!calls_.empty()) return calls_.pop();
    std::shared_ptr<TransferJob> job = jobs_.front();
    const auto batch = job->claim();
    if (!job->has_unclaimed()) jobs_.pop();
    if (batch) {
      lock.unlock();
      return call_for(std::move(job), *batch);
    }
    deferred.emplace_back([released_outside_the_lock = std::move(job)] {});
  }
  return std::nullopt;
}

bool Stream::send_some(DeferredCalls& deferred) {
  if (!is_sending()) {
    auto call = next_call(deferred);
    if (!call) return false;
    Pending& next = pending_.emplace_back(Pending{std::move(*call)});
    const Frame& frame = next.frame;
    next.header = frame.header();
    next.header.core = static_cast<std::int16_t>(current_core());
    next.out.reserve(3 + next.segments.size());
    next.out.add(&next.header, sizeof next.header);
    if (frame.extents.size() > 1) {
      next.out.add(&frame.extents[1], (frame.extents.size() - 1) * sizeof(Extent));
    }
    next.out.add(frame.body.data(), frame.body.size());
    if (frame.kind == FrameKind::write) {
      for (const Segment& segment : next.segments)
        next.out.add(segment.local_data(), segment.bytes);
    }
    next.ends_at = sent_bytes_ + next.out.left();
    oldest_ends_at_.store(pending_.front().ends_at, std::memory_order_relaxed);
  }
  Pending& last = pending_.back();
  const bool moved = last.out.send(socket_.get()) == Cursor::Progress::moved;
  sent_bytes_.store(last.ends_at - last.out.left(), std::memory_order_relaxed);
  return moved;
}

void Stream::expect_header() {
  reading_ = Reading::header;
  reply_ = {};
  in_.clear();
  in_.add(&header_, sizeof header_);
}

// The kernel writes a read's data into the caller's memory. Receiving a small reply whole and
// copying it here would save a system call, but would crash on memory that the caller has unmapped.
bool Stream::receive_some(DeferredCalls& deferred) {
  const bool may_bring_descriptors =
      !pending_.empty() && pending_.front().frame.kind == FrameKind::attach;
  if (in_.receive(socket_.get(), may_bring_descriptors ? &reply_.descriptors : nullptr) ==
      Cursor::Progress::blocked) {
    return false;
  }
  receipts_.fetch_add(1, std::memory_order_relaxed);
  if (!in_.done()) return true;
  if (reading_ == Reading::header) {
    take_header(deferred);
    if (reading_ != Reading::header) receive_some(deferred);
  } else {
    header_.validate();
    complete(header_.kind, deferred);
  }
  return true;
}

void Stream::take_header(DeferredCalls& deferred) {
  header_.validate();
  if (header_.kind == ReplyKind::revoke) {
    deferred.emplace_back([this, region = header_.value] { events_.revoked(region); });
    expect_header();
    return;
  }
  if (pending_.empty() || !pending_.front().out.done()) throw Error("it answered out of turn");
  const Pending& call = pending_.front();
  const bool is_read = call.frame.kind == FrameKind::read;
  in_.clear();
  if (header_.kind == ReplyKind::data) {
    const std::uint64_t padding = header_.value - call.frame.data_bytes();
    if (!is_read || (padding != 0 && padding != call.frame.body.size())) {
      throw Error("it sent data that was not requested");
    }
    reading_ = Reading::data;
    reply_.text.resize(padding);
    in_.add(reply_.text.data(), reply_.text.size());
    for (const Segment& segment : call.segments) in_.add(segment.local_data(), segment.bytes);
    in_.add(&header_, sizeof header_);
    if (call.discarded) in_.detach_all_but_last();
  } else if (is_read && header_.kind == ReplyKind::ok) {
    throw Error("it answered a read without the data");
  } else if (header_.value > 0) {
    reading_ = Reading::text;
    reply_.text.resize(header_.value);
    in_.add(reply_.text.data(), reply_.text.size());
  } else {
    complete(header_.kind, deferred);
  }
}

void Stream::complete(ReplyKind kind, DeferredCalls& deferred) {
  Pending& call = pending_.front();
  reply_.kind = kind;
  if (call.answer) {
    call.answer->set_value(std::move(reply_));
  } else if (call.job) {
    std::optional<Failure> failure;
    if (kind != ReplyKind::ok) {
      const auto why = reading_ == Reading::data ? "the region was deregistered" : reply_.text;
      failure = {State::failed, fmt::format("'{}' refused: {}", peer_name_, printable(why))};
    } else if (call.frame.kind == FrameKind::notify && !call.straggling) {
      call.job->mark_notified();
    }
    deferred.emplace_back([job = std::move(call.job), failure = std::move(failure),
                           straggling = call.straggling, discarded = call.discarded] {
      if (straggling) {
        job->remove_straggler();
      } else if (!discarded) {
        job->settle(failure);
      }
    });
  }
  pending_.pop_front();
  if (!pending_.empty()) oldest_ends_at_.store(pending_.front().ends_at, std::memory_order_relaxed);
  expect_header();
}

void Stream::give_up(TransferJob& job, bool stragglers_too, DeferredCalls& deferred) {
  std::size_t settled = 0;
  {
    const std::lock_guard lock(queue_mutex_);
    // The caller holds the job, so neither of these is its last reference.
    settled = calls_.remove(job) ? 1 : 0;
    jobs_.remove(job);
  }
  if (is_sending() && pending_.back().job.get() == &job && !pending_.back().out.started()) {
    settled += pending_.back().straggling || pending_.back().discarded ? 0 : 1;
    pending_.pop_back();
  }
  for (Pending& call : pending_) {
    if (call.job.get() != &job || call.straggling || call.discarded) continue;
    if (call.frame.kind == FrameKind::read) {
      call.discarded = true;
      if (&call == &pending_.front() && reading_ == Reading::data) in_.detach_all_but_last();
    } else if (stragglers_too) {
      // The rest of the frame must follow, or the other requests on this stream would be lost.
      call.straggling = true;
      call.out.detach_with_copy();
      job.add_straggler();
    } else {
      continue;
    }
    ++settled;
  }
  for (; settled > 0; --settled) deferred.emplace_back([&job] { job.settle(); });
}

void Stream::cancel_pending(TransferJob& job) {
  exclusively([&](DeferredCalls& deferred) { give_up(job, false, deferred); });
}

void Stream::force_cancel(TransferJob& job) {
  exclusively([&](DeferredCalls& deferred) {
    step(deferred);  // on a busy host, the reply may have come and not been read
    give_up(job, true, deferred);
  });
}

void Stream::break_off(const std::string& why, bool peer_stopped, DeferredCalls& deferred) {
  if (std::exchange(ended_, true)) return;
  ::shutdown(socket_.get(), SHUT_RDWR);
  const Failure failure{State::peer_lost, fmt::format("lost peer '{}': {}", peer_name_, why)};
  deferred.emplace_back([this, failure] { events_.lost(failure); });
  for (Pending& call : pending_) {
    if (call.straggling && peer_stopped) {
      deferred.emplace_back([job = call.job] { job->remove_straggler(); });
    } else if (call.straggling || call.discarded) {
      deferred.emplace_back([released_outside_the_lock = call.job] {});
    } else {
      if (!peer_stopped && call.frame.kind == FrameKind::write) call.job->add_straggler();
      deferred.emplace_back([lost = Call(std::move(call)), failure] { fail(lost, failure); });
    }
  }
  pending_.clear();
  const std::lock_guard lock(queue_mutex_);
  broken_ = failure;
  while (!calls_.empty()) {
    deferred.emplace_back([call = calls_.pop(), failure] { fail(call, failure); });
  }
  while (!jobs_.empty())
    deferred.emplace_back([job = jobs_.pop(), failure] { job->fail(failure); });
}

}  // namespace gpuyard::transfer::detail
