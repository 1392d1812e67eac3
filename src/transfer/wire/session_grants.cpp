// What a session does for the one-sided transports, and for staging.

#include <sys/socket.h>

#include <algorithm>

#include "transfer/engine.hpp"
#include "transfer/metadata/blob.hpp"
#include "transfer/wire/session.hpp"

namespace gpuyard::transfer::detail {

Transport& Session::named_transport() const {
  Transport* transport = engine_.find_transport(frame_.body);
  if (transport == nullptr) throw Unavailable("the peer does not allow that transport");
  return *transport;
}

std::string Session::answer_handshake() {
  if (frame_.body == listing_question) {
    if (!engine_.is_published()) throw Unavailable("it has withdrawn its metadata");
    return "";
  }
  Transport& transport = named_transport();
  if (!handshakes_.contains(transport.name())) {
    handshakes_.emplace(transport.name(), transport.answer_handshake(socket_));
  }
  return handshakes_.at(transport.name()).bytes;
}

std::string Session::attach(std::vector<int>& descriptors) {
  Transport& transport = named_transport();
  if (!transport.abilities().info.one_sided || !handshakes_.contains(transport.name()) ||
      frame_.extents.size() > max_attached) {
    throw Error("the request for keys is out of order");
  }
  Encoder keys;
  std::vector<std::uint64_t> undo;
  for (const Extent& extent : frame_.extents) {
    RegionPointer region;
    {
      // A deregistration either hides the region from this look-up, or finds the grant.
      const std::lock_guard lock(mutex_);
      region = engine_.regions().find(extent.region);
      if (!region || region->access == Access::local_only || engine_.is_closed()) {
        throw Error("the region is not registered, or has been deregistered");
      }
      if (!wakeup_) wakeup_ = std::make_unique<Flag>();
      const Abilities& abilities = transport.abilities();
      const auto [entry, is_new] = granted_.try_emplace(region->id, Granted{region});
      if (is_new) undo.push_back(region->id);
      entry->second.disconnecting_helps |= abilities.fences_silent_peers;
      entry->second.mapped |= abilities.maps_pages;
      entry->second.unstoppable |= !abilities.fences_silent_peers;
    }
    RegionKey key;
    try {
      key = transport.key(*region);
    } catch (const Error&) {
      for (const std::uint64_t id : undo) release(id);  // the peer gets none of these keys
      throw;
    }
    keys.put_text(key.bytes).put(static_cast<std::uint8_t>(key.fd >= 0));
    if (key.fd >= 0) descriptors.push_back(key.fd);
    kept_until_reply_.push_back(key.keeps_fd);
  }
  return keys.bytes();
}

void Session::release(std::uint64_t region) {
  decltype(granted_) dropped_outside_the_lock;
  const std::lock_guard lock(mutex_);
  if (region == every_region) dropped_outside_the_lock.swap(granted_);
  dropped_outside_the_lock.insert(granted_.extract(region));
  overdue_ = false;
  released_.notify_all();
}

void Session::revoke(std::uint64_t region) {
  const std::lock_guard lock(mutex_);
  if (region == every_region ? granted_.empty() : !granted_.contains(region)) return;
  revocations_.push_back(region);
  has_revocations_ = true;
  wakeup_->set();
}

void Session::send_revocations() {
  std::unique_lock lock(mutex_);
  const auto regions = std::exchange(revocations_, {});
  has_revocations_ = false;
  lock.unlock();
  for (const std::uint64_t region : regions) reply({.kind = ReplyKind::revoke, .value = region});
}

bool Session::await_own_thread(Deadline deadline) const {
  // Our own thread needs only to come back from one non-blocking call or one device copy.
  deadline = std::max(deadline, Deadline::after(default_timeout));
  for (const std::uint64_t seen = touches_; seen % 2 == 1 && touches_ == seen;) {
    if (deadline.passed()) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  return true;
}

std::optional<Exposure> Session::fence(std::uint64_t region, Deadline deadline,
                                       const std::shared_ptr<void>& token) {
  if (!await_own_thread(deadline)) {
    keep_forever(token);
    return Exposure{caller_};
  }
  const Stopwatch waited;
  std::unique_lock lock(mutex_);
  const auto let_go = [&] {
    return finished_ || (region == every_region ? granted_.empty() : !granted_.contains(region));
  };
  // Otherwise each of a frozen peer's regions would wait the whole time again.
  if (overdue_) deadline = std::min(deadline, Deadline::after(Seconds(0.05)));
  if (let_go() || released_.wait_until(lock, deadline.when(), let_go)) return std::nullopt;
  overdue_ = overdue_ || waited.seconds() >= 1;

  Granted meant{.disconnecting_helps = region == every_region};
  for (auto& [id, granted] : granted_) {
    if (region != every_region && id != region) continue;
    meant.disconnecting_helps |= granted.disconnecting_helps;
    meant.mapped |= granted.mapped;
    meant.unstoppable |= granted.unstoppable;
    if (token && granted.unstoppable) granted.token = token;
  }
  if (meant.disconnecting_helps) {
    disconnected_ = true;
    ::shutdown(socket_, SHUT_RDWR);
    const auto soon = Deadline::after(default_timeout).when();
    if (!released_.wait_until(lock, soon, [&] { return finished_; })) {
      keep_forever(token);
      return Exposure{caller_};
    }
  }
  if (!meant.mapped && !meant.unstoppable) return std::nullopt;
  return Exposure{caller_, !meant.unstoppable};
}

void Session::finish(bool peer_closed) {
  // An initiator stops within half of this time once its frames go unacknowledged.
  constexpr Seconds partition_timeout{60};
  handshakes_.clear();
  std::unique_lock lock(mutex_);
  // A peer that closes the connection itself has let go of our memory, or has died.
  if (!peer_closed || disconnected_ || peer_has_stragglers_) {
    const Deadline until = disconnected_ ? Deadline::never() : Deadline::after(partition_timeout);
    for (const auto& [id, granted] : granted_) {
      if (!granted.mapped && !granted.unstoppable) continue;
      granted.region->expose({caller_, !granted.unstoppable, until});
      if (granted.token) keep_forever(granted.token);
      if (granted.region->is_staging) keep_forever(granted.region);
    }
  }
  auto grants = std::exchange(granted_, {});
  lock.unlock();
  grants.clear();
  for (const auto& [number, bounce] : bounces_) engine_.discard(*bounce.region);
  bounces_.clear();
  lock.lock();
  finished_ = true;
  released_.notify_all();
}

std::string Session::renew_bounce() {
  const auto number = Decoder(frame_.body, "the frame").get<std::uint32_t>();
  if (number >= Lane::count || frame_.extents.empty())
    throw Error("the staging buffer does not exist");
  check_extents(MemoryKind::device, false);
  auto lane = std::make_unique<Lane>(engine_, regions_.front()->backing()->owning_device(),
                                     frame_.data_bytes());
  Bounce& bounce = bounces_[number];
  if (bounce.region) {
    engine_.discard(*bounce.region);
    release(bounce.region->id);
  }
  bounce = {lane->register_with(engine_.regions(), Access::read_write), std::move(lane)};
  Encoder record;
  put_region(record, *bounce.region);
  return record.bytes();
}

void Session::stage() {
  const auto bounce = bounces_.find(Decoder(frame_.body, "the frame").get<std::uint32_t>());
  if (bounce == bounces_.end() || frame_.data_bytes() > bounce->second.lane->size()) {
    throw Error("the staging buffer does not exist");
  }
  const bool to_device = frame_.kind == FrameKind::to_device;
  check_extents(MemoryKind::device, to_device);
  std::vector<Lane::Piece> pieces;
  pieces.reserve(frame_.extents.size());
  for (std::size_t i = 0; i < frame_.extents.size(); ++i) {
    pieces.push_back({region_of_extent_[i], frame_.extents[i].offset, frame_.extents[i].bytes});
  }
  const Touch touch(*this);
  if (!regions_remain()) throw Error("the region was deregistered");
  bounce->second.lane->copy(to_device ? Lane::to_device : Lane::from_device, pieces,
                            Deadline::after(engine_.options().request_timeout));
}

}  // namespace gpuyard::transfer::detail
