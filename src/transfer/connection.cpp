#include "transfer/connection.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "transfer/engine.hpp"
#include "transfer/network.hpp"
#include "transfer/staging/staged_link.hpp"
#include "transfer/wire/challenge.hpp"
#include "transfer/wire/socket.hpp"

namespace gpuyard::transfer::detail {

std::shared_ptr<Connection> Connection::open(TransferEngine& engine, const Identity& peer,
                                             const std::stop_token& stop) {
  auto connection = std::make_shared<Connection>(engine, peer);
  const std::lock_guard not_yet(connection->closing_mutex_);
  connection->control_ = connection->make_stream(true, stop);
  return connection;
}

std::unique_ptr<Stream> Connection::open_tcp_stream() {
  return make_stream(false, stop_.get_token());
}

UniqueFd Connection::dial(bool is_control, Deadline deadline, const std::stop_token& stop) {
  const Greeting greeting =
      challenge_greeting({peer_.incarnation, peer_.secret, engine_.options().token},
                         engine_.identity().name, deadline, stop);
  // An agent that opens no port takes the streams of this host at its Unix socket.
  if (is_control || (same_host_ && peer_.port == 0)) {
    if (UniqueFd socket = connect_local(peer_.local_socket_name(), deadline, stop)) {
      greeting.exchange(socket.get());
      if (is_control) same_host_ = true;
      return socket;
    }
  }
  if (peer_.port == 0 || (!same_host_ && peer_.addresses.empty())) {
    throw Error("it is not running on this host, and takes no connections from another");
  }
  if (addresses_.empty()) {
    addresses_ = same_host_ ? std::vector{peer_.own_address} : without_own(peer_.addresses);
  }
  UniqueFd socket = connect_tcp(addresses_, peer_.port, deadline, greeting);
  addresses_ = {peer_address_of(socket.get())};
  if (is_control) limit_unacknowledged_time(socket.get());
  return socket;
}

std::unique_ptr<Stream> Connection::make_stream(bool is_control, const std::stop_token& stop) try {
  const auto deadline = Deadline::after(engine_.options().connect_timeout);
  return std::make_unique<Stream>(
      retry_if_cut([&] { return dial(is_control, deadline, stop); }, stop), peer_.name,
      Stream::Events{[this](const Failure& why) { lose(why); },
                     [this](std::uint64_t region) { revoked(region); }});
} catch (const Error& error) {
  if (auto why = loss()) why->raise();
  if (is_short_of_descriptors()) {
    throw Error(fmt::format(
        "cannot connect to peer '{}': this process has too many open files; raise `ulimit -n`",
        peer_.name));
  }
  throw PeerLost(fmt::format("cannot reach peer '{}': {}", peer_.name, error.what()));
}

bool Connection::same_process() const {
  return same_host_ && control_->pid() == engine_.pid();
}

bool Connection::mark_lost(const Failure& why) {
  const std::lock_guard lock(loss_mutex_);
  if (lost_) return false;
  loss_ = why;
  lost_ = true;
  stop_.request_stop();
  return true;
}

std::optional<Failure> Connection::loss() const {
  return lost_ ? std::optional(loss_) : std::nullopt;
}

void Connection::require_peer() const {
  if (control_->peer_has_gone()) {
    throw PeerLost(fmt::format("lost peer '{}': it has ended", peer_.name));
  }
}

void Connection::lose(const Failure& why) {
  if (!mark_lost(why)) return;
  const auto is_ours = [&](const TransferJob& job) { return job.connection() == this; };
  for (const auto& job : engine_.in_flight().withdraw(is_ours)) job->fail(why);
  engine_.background().start([self = shared_from_this(), why] { self->close(why); });
}

void Connection::close(const Failure& why) {
  const std::lock_guard closing(closing_mutex_);
  if (std::exchange(closed_, true)) return;
  mark_lost(why);
  const auto jobs = engine_.in_flight().withdraw(
      [&](const TransferJob& job) { return job.connection() == this; });
  for (const auto& job : jobs) job->fail(why);
  bool drained = true;
  for (const auto& job : jobs) drained = job->drain() && drained;
  std::unique_lock lock(mutex_);
  const bool may_still_write = !drained || std::ranges::any_of(links_, [](const auto& entry) {
    return entry.second->has_unchecked_stragglers();
  });
  lock.unlock();
  if (may_still_write) warn_peer_of_stragglers();
  // The end of the control stream tells the peer that we have let go of its memory.
  control_->close();
  std::unique_lock setup(setup_mutex_);
  lock.lock();
  const auto staged_links = std::exchange(staged_links_, {});
  const auto links = std::exchange(links_, {});
  lock.unlock();
  setup.unlock();
  for (const auto& [name, link] : staged_links) link->close();
  const Grants grants = take_grants(every_region);
  if (drained) drop_access(grants);
  for (const auto& [name, link] : links) link->close();
}

void Connection::warn_peer_of_stragglers() {
  // The frame needs only to reach the peer's kernel, so its reply is not required.
  begin_asking({.kind = FrameKind::stragglers}).wait_for(TransferJob::grace);
}

std::future<Reply> Connection::begin_asking(Frame frame) {
  auto answer = std::make_shared<std::promise<Reply>>();
  auto future = answer->get_future();
  control_->send({.frame = std::move(frame), .answer = std::move(answer)});
  control_->hand_back();
  return future;
}

Reply Connection::ask_once(const Frame& frame) {
  const Seconds timeout = engine_.options().connect_timeout;
  const auto arrives_within = [&](Seconds span) {
    return unanswered_.wait_until(Deadline::after(span).when()) == std::future_status::ready;
  };
  // Those who queue behind a frozen peer share one timeout. A peer that has just resumed gets a
  // moment to catch up, but so rarely that the moments do not add up.
  if (!unanswered_.valid() || arrives_within(Seconds(look_again_at_.passed() ? 0.02 : 0))) {
    unanswered_ = begin_asking(frame);
    if (arrives_within(timeout)) {
      try {
        return unanswered_.get();
      } catch (const PeerLost&) {
        if (auto why = loss()) why->raise();
        throw;
      }
    }
  }
  look_again_at_ = Deadline::after(Seconds(0.1));
  throw Timeout(fmt::format("peer '{}' did not answer within {:g} s", peer_.name, timeout.count()));
}

Reply Connection::ask(const Frame& frame) {
  const Seconds timeout =
      std::max(engine_.options().connect_timeout, engine_.options().request_timeout);
  // The peer waits for a while before each such reply, so this loop does not spin.
  for (const Deadline deadline = Deadline::after(timeout); !deadline.passed();) {
    Reply reply = ask_once(frame);
    if (reply.kind == ReplyKind::ok) return reply;
    if (reply.kind != ReplyKind::unavailable) {
      throw NotRegistered(fmt::format("'{}' refused: {}", peer_.name, printable(reply.text)));
    }
    if (reply.text != still_preparing) throw Unavailable(printable(reply.text));
  }
  throw Timeout(
      fmt::format("after {:g} s with peer '{}', {}", timeout.count(), peer_.name, still_preparing));
}

std::shared_ptr<Link> Connection::existing_link(const Transport& transport, bool staged) const {
  if (lost_) loss_.raise();
  const std::lock_guard lock(mutex_);
  const auto& links = staged ? staged_links_ : links_;
  if (const auto known = links.find(transport.name()); known != links.end()) return known->second;
  if (connect_failures_.contains(transport.name())) {
    throw Unavailable(connect_failures_.at(transport.name()));
  }
  return nullptr;
}

std::shared_ptr<Link> Connection::host_link(Transport& transport) {
  if (auto known = existing_link(transport, false)) return known;
  return make_link(transport);
}

std::shared_ptr<Link> Connection::make_link(Transport& transport) {
  const std::string& name = transport.name();
  try {
    auto link = transport.connect(*this, ask({.kind = FrameKind::handshake, .body = name}).text);
    const std::lock_guard lock(mutex_);
    connect_failures_.erase(name);
    return links_[name] = std::move(link);
  } catch (const PeerLost&) {
    throw;
  } catch (const Timeout&) {
    throw;
  } catch (const Unavailable& error) {
    if (transport.may_recover()) schedule_retry();
    const std::lock_guard lock(mutex_);
    connect_failures_[name] = error.what();
    throw;
  }
}

void Connection::schedule_retry() {
  constexpr int most_doublings = 5;
  const int factor = 1 << std::min(retries_++, most_doublings);
  retry_at_ = Deadline::after(engine_.options().connect_timeout * factor).when();
}

bool Connection::take_due_retry() {
  constexpr auto never = Clock::time_point::max();
  auto due = retry_at_.load();
  return due != never && due <= Clock::now() && retry_at_.compare_exchange_strong(due, never);
}

bool Connection::retry_link(Transport& transport) {
  const std::lock_guard setup(setup_mutex_);
  std::unique_lock lock(mutex_);
  const bool has_failed = connect_failures_.contains(transport.name());
  lock.unlock();
  if (!has_failed || lost_ || !transport.may_recover()) return false;
  try {
    make_link(transport);
    return true;
  } catch (const Timeout&) {
    schedule_retry();
    throw;
  }
}

std::shared_ptr<Link> Connection::link(Transport& transport, bool staged) {
  if (auto known = existing_link(transport, staged)) return known;
  const std::lock_guard setup(setup_mutex_);
  auto link = host_link(transport);
  if (!staged) return link;
  if (auto known = existing_link(transport, true)) return known;
  link = make_staged_link(engine_, *this, transport, link);
  const std::lock_guard lock(mutex_);
  return staged_links_[transport.name()] = std::move(link);
}

std::shared_ptr<Grant> Connection::find_grant(std::uint64_t region, const Link& link) const {
  const auto [first, last] = grants_.equal_range(region);
  const auto found =
      std::find_if(first, last, [&](const auto& entry) { return entry.second->link == &link; });
  return found != last ? found->second : nullptr;
}

void Connection::attach(Transport& transport, Link& link, std::span<const RegionPointer> regions) {
  // The grants are entered first, so that a revocation that overtakes us finds them.
  Frame frame{.kind = FrameKind::attach, .body = transport.name()};
  Grants grants;
  std::unique_lock lock(mutex_);
  for (const auto& region : regions) {
    frame.extents.push_back({.region = region->id});
    grants.push_back(grants_.emplace(region->id, std::make_shared<Grant>())->second);
  }
  lock.unlock();
  try {
    const Reply reply = ask(frame);
    Decoder keys(reply.text, "the peer's reply");
    auto descriptor = reply.descriptors.begin();
    for (std::size_t i = 0; i < regions.size(); ++i) {
      RegionKey key{keys.get_text()};
      if (keys.get_enum(true)) {
        if (descriptor == reply.descriptors.end()) throw Unavailable("too many files are open");
        key.fd = (descriptor++)->get();
      }
      if (grants[i]->revoked) continue;
      auto access = link.attach(*regions[i], key);
      const std::lock_guard guard(mutex_);
      if (grants[i]->revoked) continue;
      grants[i]->access = std::move(access);
      grants[i]->link = &link;
    }
  } catch (const Error&) {
    lock.lock();
    std::erase_if(grants_, [](const auto& entry) { return entry.second->link == nullptr; });
    throw;
  }
}

Connection::RefusalKey Connection::refusal_key(const Link& link,
                                               std::span<const RegionPointer> regions) {
  RefusalKey key{&link, 0};
  for (const auto& region : regions) key.second += region->id;  // the ids are random
  return key;
}

std::vector<RegionPointer> Connection::missing_grants(const Link& link,
                                                      const TransferPlan& plan) const {
  std::vector<RegionPointer> missing;
  const std::lock_guard lock(mutex_);
  for (const auto& region : plan.remote) {
    if (!find_grant(region->id, link)) missing.push_back(region);
  }
  const auto refusal = refusals_.find(refusal_key(link, missing));
  if (refusal != refusals_.end() && !refusal->second.until.passed()) {
    throw Unavailable(refusal->second.reason);
  }
  return missing;
}

void Connection::fetch_grants(Transport& transport, Link& link, const TransferPlan& plan) {
  const std::lock_guard setup(setup_mutex_);
  if (lost_) loss_.raise();
  const std::vector<RegionPointer> missing = missing_grants(link, plan);
  for (auto rest = std::span(missing); !rest.empty();) {
    const auto batch = rest.first(std::min(max_attached, rest.size()));
    try {
      attach(transport, link, batch);
    } catch (const PeerLost&) {
      throw;
    } catch (const Timeout&) {
      throw;
    } catch (const Unavailable& error) {
      // Otherwise each request would ask again before it takes the next transport.
      const std::lock_guard lock(mutex_);
      std::erase_if(refusals_, [](const auto& entry) { return entry.second.until.passed(); });
      refusals_.insert({refusal_key(link, rest), {error.what(), Deadline::after(Seconds(30))}});
      throw;
    }
    rest = rest.subspan(batch.size());
  }
}

bool Connection::is_prepared(const Transport& transport, Link& link,
                             const TransferPlan& plan) const {
  if (!transport.abilities().info.one_sided) return link.is_prepared(plan);
  if (!missing_grants(link, plan).empty() || !link.is_prepared(plan)) return false;
  if (plan.remote_kind != MemoryKind::device || plan.segments.empty()) return true;
  const std::lock_guard lock(mutex_);
  return std::ranges::all_of(plan.remote, [&](const RegionPointer& region) {
    const auto grant = find_grant(region->id, link);
    return grant && grant->prepared;
  });
}

void Connection::prepare(Transport& transport, Link& link, TransferPlan& plan) {
  const bool needs_grants = transport.abilities().info.one_sided;
  if (needs_grants && !missing_grants(link, plan).empty()) fetch_grants(transport, link, plan);
  std::shared_lock access(access_mutex_);
  if (lost_) loss_.raise();
  plan.grants.clear();
  for (std::size_t i = 0; needs_grants && i < plan.remote.size(); ++i) {
    const std::lock_guard lock(mutex_);
    plan.grants.push_back(find_grant(plan.remote[i]->id, link));
    if (!plan.grants.back()) throw NotRegistered(revocation().message);
  }
  const auto mark_prepared = [&] {
    if (plan.segments.empty()) return;
    for (const auto& grant : plan.grants) grant->prepared = true;
  };
  try {
    link.prepare(plan);
  } catch (const Unavailable&) {
    mark_prepared();  // the link remembers why, and says so at once next time
    throw;
  }
  mark_prepared();
  access.unlock();
  link.cut(plan);
}

Failure Connection::revocation() const {
  if (peer_is_closing_) {
    return {State::peer_lost, fmt::format("lost peer '{}': it has closed", peer_.name)};
  }
  return {State::failed, fmt::format("'{}' has deregistered a region of the request", peer_.name)};
}

Connection::Grants Connection::take_grants(std::uint64_t region) {
  const std::lock_guard lock(mutex_);
  const auto [first, last] = region == every_region ? std::pair(grants_.begin(), grants_.end())
                                                    : grants_.equal_range(region);
  Grants taken;
  for (auto entry = first; entry != last; ++entry) {
    entry->second->revoked = true;
    taken.push_back(entry->second);
  }
  grants_.erase(first, last);
  return taken;
}

void Connection::drop_access(const Grants& grants) {
  std::vector<std::shared_ptr<void>> dropped_outside_the_lock;
  const std::lock_guard lock(access_mutex_);
  for (const auto& grant : grants) dropped_outside_the_lock.push_back(std::move(grant->access));
}

void Connection::revoked(std::uint64_t region) {
  if (region == every_region) peer_is_closing_ = true;
  // The peer is answered when the last job that may touch the region has dropped this token.
  const std::shared_ptr<void> token(
      nullptr, [self = shared_from_this(), region, grants = take_grants(region)](void*) {
        self->drop_access(grants);
        // A lost connection may have stragglers, so close() has the last word.
        if (!self->lost_)
          self->control_->send({.frame = {FrameKind::release, {{.region = region}}}});
      });
  const auto uses_it = [&](const TransferJob& job) {
    return job.connection() == this &&
           std::ranges::any_of(job.plan().grants,
                               [](const auto& grant) { return !!grant->revoked; });
  };
  for (const auto& job : engine_.in_flight().withdraw(uses_it)) {
    job->hold(token);
    job->fail(revocation(), Deadline::after(default_timeout / 2));
  }
}

}  // namespace gpuyard::transfer::detail
