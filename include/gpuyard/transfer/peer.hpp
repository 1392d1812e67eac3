#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gpuyard/transfer/descriptors.hpp"

namespace gpuyard::transfer {

namespace detail {
class TransferEngine;
class PeerState;
struct ResolvedList;
}  // namespace detail

/// PeerLost means that a peer has ended, was restarted or removed, or cannot be reached.
class PeerLost : public Unavailable {
 public:
  using Unavailable::Unavailable;
};

/// Mode says whether a call waits for a peer, or leaves that to one of the agent's threads.
enum class Mode : std::uint8_t { blocking, background };

/// A Peer is one incarnation of another agent. After that agent restarts, the handle fails with
/// PeerLost.
class Peer {
 public:
  Peer(std::shared_ptr<detail::TransferEngine> engine, std::shared_ptr<detail::PeerState> state)
      : engine_(std::move(engine)), state_(std::move(state)) {}

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] std::uint64_t incarnation() const;

  /// Returns the regions that the peer's metadata has named so far, in the order of their
  /// registration.
  [[nodiscard]] std::vector<Descriptor> regions() const;

  /// Waits for the connection, which the agent began to make when the peer was added. Throws
  /// PeerLost, and does so at once while the latest attempt has failed.
  void connect() const;

  /// Returns false before the first connection, and after that connection has broken.
  [[nodiscard]] bool connected() const;

 private:
  friend class Agent;

  std::shared_ptr<detail::TransferEngine> engine_;
  std::shared_ptr<detail::PeerState> state_;
};

/// A PreparedList is a descriptor list whose regions have been looked up. Requests select from it
/// by index.
class PreparedList {
 public:
  [[nodiscard]] std::uint64_t size() const;

 private:
  friend class Agent;
  PreparedList(std::shared_ptr<detail::TransferEngine> engine,
               std::shared_ptr<detail::PeerState> peer,
               std::shared_ptr<const detail::ResolvedList> list)
      : engine_(std::move(engine)), peer_(std::move(peer)), list_(std::move(list)) {}

  std::shared_ptr<detail::TransferEngine> engine_;
  std::shared_ptr<detail::PeerState> peer_;  ///< The peer is null for a local side.
  std::shared_ptr<const detail::ResolvedList> list_;
};

}  // namespace gpuyard::transfer
