#include "transfer/peers.hpp"

#include <fmt/format.h>

#include "transfer/engine.hpp"
#include "transfer/errors.hpp"

namespace gpuyard::transfer::detail {
namespace {

Failure loss_of(std::string_view name, std::string_view why) {
  return {State::peer_lost, fmt::format("peer '{}' {}", name, why)};
}

}  // namespace

Peers::Peers(TransferEngine& engine)
    : engine_(engine), self_(std::make_shared<PeerState>(engine, engine.identity())) {}

std::shared_ptr<PeerState> Peers::add(std::string_view blob) {
  const Metadata metadata = decode(blob);
  const Identity& identity = metadata.identity;
  const Identity& own = self_->identity();
  if (std::tie(identity.name, identity.incarnation, identity.secret) ==
      std::tie(own.name, own.incarnation, own.secret)) {
    return self_;
  }
  if (identity.name == own.name) {
    throw NameConflict(fmt::format(
        "the metadata is of another agent that is also named '{}'; give each its own name",
        identity.name));
  }
  std::unique_lock lock(mutex_);
  if (closed_) throw Error("the agent is closed");
  Entry& entry = entries_[identity.name];
  std::shared_ptr<PeerState> replaced;
  if (!entry.peer || entry.peer->identity() != identity) {
    replaced = std::exchange(entry.peer, std::make_shared<PeerState>(engine_, identity));
  }
  entry.listed = true;
  auto peer = entry.peer;
  peer->learn(metadata);
  lock.unlock();
  if (replaced) {
    replaced->retire(loss_of(identity.name, "has restarted; make new requests to it"));
    replaced->await_reads();
  }
  peer->connect_in_background();
  return peer;
}

std::shared_ptr<PeerState> Peers::find(std::string_view name) const {
  if (name == self_->identity().name) return self_;
  std::unique_lock lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) return nullptr;
  const Entry entry = found->second;
  lock.unlock();
  return entry.listed || entry.peer->outlives_its_listing() ? entry.peer : nullptr;
}

bool Peers::remove(std::string_view name, std::optional<std::uint64_t> incarnation, Mode mode) {
  std::unique_lock lock(mutex_);
  const auto entry = entries_.find(name);
  if (entry == entries_.end()) return false;
  const Entry removed = entry->second;
  if (incarnation && *incarnation != removed.peer->identity().incarnation) return false;
  entries_.erase(entry);
  lock.unlock();
  Failure removal = loss_of(removed.peer->identity().name, "was removed");
  removal.peer_removed = true;
  const bool was_known = removed.listed || removed.peer->outlives_its_listing();
  removed.peer->retire(removal, Seconds(mode == Mode::background ? 1 : 0));
  if (mode == Mode::background) {
    removed.peer->await_reads();
  } else {
    removed.peer->await_disconnection();
  }
  return was_known;
}

void Peers::unlist(std::string_view name, std::uint64_t incarnation) {
  std::vector<std::shared_ptr<PeerState>> forgotten;
  std::shared_ptr<PeerState> unlisted;
  std::unique_lock lock(mutex_);
  for (auto& [key, entry] : entries_) {
    if (key == name && entry.peer->identity().incarnation == incarnation) {
      entry.peer->forget_listing_answer();
      entry.listed = false;
      unlisted = entry.peer;
    }
    if (!entry.listed && entry.peer.use_count() == 1 && !entry.peer->connected()) {
      forgotten.push_back(std::move(entry.peer));
    }
  }
  std::erase_if(entries_, [](const auto& entry) { return !entry.second.peer; });
  lock.unlock();
  if (unlisted) unlisted->outlives_its_listing();  // this asks now, so that find() has the answer
  for (const auto& peer : forgotten) peer->retire(loss_of(peer->identity().name, "has gone"));
}

void Peers::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  const auto entries = std::exchange(entries_, {});
  lock.unlock();
  const Failure why{State::cancelled, "the agent is closed"};
  for (const auto& [name, entry] : entries) entry.peer->retire(why);
  self_->retire(why);
}

}  // namespace gpuyard::transfer::detail
