#pragma once

#include <set>

#include "transfer/in_flight.hpp"
#include "transfer/inbox.hpp"
#include "transfer/peers.hpp"

namespace gpuyard::transfer::detail {

class Listener;
class Pool;
class Session;

/// A TransferEngine is the state behind an Agent. Handles keep it alive, and close() stops
/// everything that refers back to it.
class TransferEngine {
 public:
  TransferEngine(std::string name, AgentOptions options);
  ~TransferEngine();

  void close();
  void close_or_warn() noexcept;  ///< Destructors call this.
  [[nodiscard]] bool is_closed() const { return closed_; }

  /// Returns the options, with the environment's values filled in.
  [[nodiscard]] const AgentOptions& options() const { return options_; }

  /// Returns the identity, which gains its addresses when the network is opened.
  [[nodiscard]] const Identity& identity() const {
    return network_is_open_ ? network_identity_ : local_identity_;
  }

  /// Returns the process that made the engine. A forked child has none of its threads.
  [[nodiscard]] int pid() const { return pid_; }
  [[nodiscard]] bool has_rdma_device() const { return has_rdma_device_; }

  /// Returns what why_rdma_is_out_of_reach() said when the agent started.
  [[nodiscard]] const std::string& rdma_obstacle() const { return rdma_obstacle_; }

  /// Implements Agent::open_network().
  void open_network(const NetworkOptions& network);

  /// Returns the options of the network, or null until it is opened.
  [[nodiscard]] const NetworkOptions* network() const {
    return network_is_open_ ? &network_ : nullptr;
  }

  /// These say whether the agent means to be listed in a directory, whatever has become of its
  /// lease.
  void set_published(bool published) { published_ = published; }
  [[nodiscard]] bool is_published() const { return published_; }

  LocalRegions& regions() { return regions_; }
  Peers& peers() { return peers_; }
  Inbox& inbox() { return inbox_; }
  Background& background() { return background_; }
  InFlight& in_flight() { return in_flight_; }
  [[nodiscard]] const std::shared_ptr<Pool>& copy_pool() const { return copy_pool_; }

  /// Returns the allowed transports, the best first.
  [[nodiscard]] const std::vector<std::unique_ptr<Transport>>& transports() const {
    return transports_;
  }
  [[nodiscard]] Transport* find_transport(std::string_view name) const;

  [[nodiscard]] std::string full_metadata() const;

  /// Registers memory, and lets the transports start to pin it.
  RegionPointer register_memory(const RegionRecord& record, std::shared_ptr<const Backing> backing);

  /// Implements Region::deregister().
  void deregister(const RegionPointer& region, Deadline deadline);

  /// Removes a staging buffer. Its entry keeps the memory alive for any remaining user.
  void discard(RegionEntry& region);

  /// Serves a caller that has passed the challenge, until the caller disconnects.
  void serve(int socket, const std::string& caller);

  /// Reports a warning, unless the same message has been reported before.
  void warn(const std::string& message);

  /// Passes a line to AgentOptions::on_route, unless it has been passed before. Some engines add
  /// and remove their peer for every transfer.
  void log_route(const std::string& line);

  /// Lets the warnings and routes that start with `prefix` be reported again.
  void forget_reports(std::string_view prefix);

 private:
  std::vector<std::unique_ptr<Transport>> make_transports();

  /// Returns true the first time that it is called with a message.
  bool is_news(const std::string& message);

  /// Revokes a region from all peers, and returns those that may still touch it. Each of them keeps
  /// `token` for as long as it may.
  std::vector<Exposure> shut_out(std::uint64_t region, Deadline deadline,
                                 const std::shared_ptr<void>& token);

  /// Moves allocated memory to pages that no peer has mapped. Returns false if it cannot.
  bool move_to_private_pages(const RegionEntry& region);

  const AgentOptions options_;
  const int pid_;
  const bool has_rdma_device_;
  const std::string rdma_obstacle_;
  std::atomic<bool> closed_ = false;
  std::atomic<bool> published_ = false;
  std::mutex closing_mutex_;

  std::mutex mutex_;
  std::set<std::string> reported_;
  std::vector<std::shared_ptr<Session>> sessions_;

  const Identity local_identity_;
  // These two are written once, under `closing_mutex_`, before the flag is set.
  Identity network_identity_;
  NetworkOptions network_;
  std::atomic<bool> network_is_open_ = false;

  Background background_;
  LocalRegions regions_;
  Inbox inbox_;
  const std::shared_ptr<Pool> copy_pool_;
  const std::vector<std::unique_ptr<Transport>> transports_;
  Peers peers_;
  InFlight in_flight_;
  std::unique_ptr<Listener> listener_;
};

}  // namespace gpuyard::transfer::detail
