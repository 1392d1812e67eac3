#pragma once

#include <map>
#include <mutex>

#include "transfer/peer_state.hpp"

namespace gpuyard::transfer::detail {

/// Peers holds an agent's peers by name.
class Peers {
 public:
  explicit Peers(TransferEngine& engine);

  [[nodiscard]] const std::shared_ptr<PeerState>& self() const { return self_; }

  /// Loads a peer's metadata. Throws InputError.
  std::shared_ptr<PeerState> add(std::string_view blob);
  [[nodiscard]] std::shared_ptr<PeerState> find(std::string_view name) const;

  /// Removes a peer. If an incarnation is given, any other incarnation of that name stays.
  bool remove(std::string_view name, std::optional<std::uint64_t> incarnation = std::nullopt,
              Mode mode = Mode::blocking);

  /// Records that an incarnation has left the directory. Until it is added again, find() returns it
  /// only while PeerState::outlives_its_listing(). Its handles and requests keep working.
  void unlist(std::string_view name, std::uint64_t incarnation);

  void close();

 private:
  struct Entry {
    std::shared_ptr<PeerState> peer;
    bool listed = true;
  };

  TransferEngine& engine_;
  const std::shared_ptr<PeerState> self_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry, std::less<>> entries_;
  bool closed_ = false;
};

}  // namespace gpuyard::transfer::detail
