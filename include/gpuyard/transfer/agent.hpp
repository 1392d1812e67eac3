#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpuyard/transfer/peer.hpp"
#include "gpuyard/transfer/region.hpp"
#include "gpuyard/transfer/request.hpp"

namespace gpuyard {
class Buffer;
class Device;
}  // namespace gpuyard

namespace gpuyard::transfer {

class Bucket;

/// NetworkOptions say how an agent uses the network. They mirror the parameters of NIXL's UCX back
/// end.
struct NetworkOptions {
  /// The agent uses only these network interfaces and RDMA devices, such as "eth1" or "mlx5_0:1".
  /// If the list is empty, it uses those in UCX_NET_DEVICES, or else all.
  std::vector<std::string> devices;
  /// UCX takes these settings, such as "RCACHE_ENABLE=n,MAX_RMA_RAILS=4". Its variables win.
  std::string ucx_settings;
};

struct AgentOptions {
  /// The agent may use these transports. If the list is empty, it may use those in
  /// GPUYARD_TRANSPORTS, or else all.
  std::vector<std::string> transports;
  /// Peers connect at these IP addresses or network interfaces, which commas separate. If it is
  /// empty, they connect at GPUYARD_TRANSFER_ADDRESS, or else at the devices of `network`.
  std::string address;
  /// Peers connect at this port, or at the first free one from here to `last_port`. The default
  /// takes the range in GPUYARD_TRANSFER_PORTS, or else any free port.
  std::uint16_t port = 0;
  /// Peers need this secret in addition to the metadata. If it is empty, the agent uses
  /// GPUYARD_TRANSFER_TOKEN, or else no token.
  std::string token;
  /// This many threads work on copies within this host, including a caller that waits or polls.
  int copy_threads = 2;
  /// `tcp` spreads a large request over this many connections. 0 means one for every 8 cores, but
  /// at least 1 and at most 4.
  int tcp_streams = 0;
  /// If this is false, or the kernel forbids io_uring, threads read and write files.
  bool io_uring = true;
  /// This timeout applies to connecting to a peer, and to each of its replies while a request is
  /// created.
  Seconds connect_timeout{10};
  Seconds request_timeout{60};
  /// This function is called from any thread, once for each distinct warning. If it is not set,
  /// warnings go to standard error.
  std::function<void(std::string_view)> on_warning;
  /// This function is called from any thread, once for each route to each peer.
  std::function<void(std::string_view)> on_route;
  std::uint16_t last_port = 0;
  /// Without these options the agent opens no port until open_network() is called.
  std::optional<NetworkOptions> network = NetworkOptions{};
  /// If this is true, a request's timeout counts only the time in which its transport moves nothing
  /// for that peer, so that a long queue on a slow link is no failure.
  bool timeout_counts_stalls = false;
  /// If this is true, or GPUYARD_TRANSFER_REQUIRE_DIRECT is 1, a request fails where it would stage
  /// GPU memory or pass over an RDMA device. Otherwise such a route is a warning.
  bool require_direct = false;
};

struct TransportInfo {
  std::string name;
  std::string summary;
  std::vector<MemoryKind> remote_kinds;  ///< The transport reaches these without staging.
  bool crosses_hosts = false;
  bool one_sided = false;      ///< The initiator checks bounds and rights, so it must be trusted.
  bool always_fences = false;  ///< Cancelling stops every byte, even while the peer is silent.
};

struct Notification {
  std::string sender;
  std::string message;

  bool operator==(const Notification&) const = default;
};

/// An Agent is one end of any number of transfers. The agent and its handles are thread-safe, and
/// the handles may outlive the agent. None of them works in a forked child.
class Agent {
 public:
  /// Creates an agent, whose name must have 1 to 1,024 bytes.
  explicit Agent(std::string name, AgentOptions options = {});
  Agent(Agent&&) noexcept = default;
  Agent& operator=(Agent&& other) noexcept;
  ~Agent();

  /// Ends all requests, shuts peers out and stops all threads, as the destructor does.
  void close();

  [[nodiscard]] const std::string& name() const;

  /// Starts listening, if the agent was made without AgentOptions::network. Metadata from before
  /// this call does not reach the agent from another host.
  void open_network(const NetworkOptions& network);

  /// Returns the transports that are built in and allowed, the best first.
  [[nodiscard]] std::vector<TransportInfo> transports() const;

  /// Allocates and registers zeroed host memory. Peers on this host can map it, which is the
  /// fastest way to reach it. The memory lives as long as the handle.
  [[nodiscard]] Region allocate(std::uint64_t bytes, Access access = Access::read_write);

  /// Registers host memory, which must stay valid until it is deregistered. Regions may overlap.
  [[nodiscard]] Region register_host(void* data, std::uint64_t bytes,
                                     Access access = Access::read_write);

  /// Registers device memory. Device::borrow() makes a Buffer from a foreign pointer. Work that
  /// writes to the buffer must have finished before a request reads it. Descriptors name the
  /// memory by `id`, which is the device's index unless the caller gives a label of its own.
  [[nodiscard]] Region register_device(const Device& device, const Buffer& buffer,
                                       Access access = Access::read_write,
                                       std::optional<std::uint64_t> id = {});

  /// Registers a file, which can be the remote side of a request to self(). The region keeps the
  /// file open. Without `bytes` the region has no end.
  [[nodiscard]] Region register_file(int fd, std::uint64_t offset = 0,
                                     std::optional<std::uint64_t> bytes = std::nullopt);

  /// Registers an S3 object, which can be the remote side of a request to self(). The object need
  /// not exist yet, and the region has no end. A write replaces the whole object, so its
  /// descriptors must cover the object from offset 0 without a gap. Descriptors name the object by
  /// `id`, which by default is a new number.
  [[nodiscard]] Region register_object(const Bucket& bucket, std::string key,
                                       std::optional<std::uint64_t> id = std::nullopt);

  /// Returns what a peer needs to reach this agent and its regions. Treat it as a credential.
  [[nodiscard]] std::string metadata() const;

  /// Returns metadata for only these regions, which may be none. A peer adds them to the regions
  /// that it already knows.
  [[nodiscard]] std::string partial_metadata(std::span<const Region* const> regions) const;

  /// Loads metadata, and starts connecting in the background. A new incarnation of a known name
  /// replaces the old one. Throws InputError, and then changes nothing.
  Peer add_peer(std::string_view metadata);

  [[nodiscard]] std::optional<Peer> find_peer(std::string_view peer_name) const;

  /// Ends the requests to a peer and disconnects from it. Returns false if there is no such peer.
  /// With Mode::background this waits for no write, and notifications that were posted without data
  /// have another second to reach the peer.
  bool remove_peer(std::string_view peer_name, Mode mode = Mode::blocking);

  /// Returns this agent as a peer, for files, objects, and copies between its own regions.
  [[nodiscard]] Peer self() const;

  /// These look up the regions of a list once. They throw NotRegistered unless every descriptor
  /// lies within one region. The keys to a peer's regions are then fetched in the background.
  [[nodiscard]] PreparedList prepare(const DescriptorList& local) const;
  [[nodiscard]] PreparedList prepare(const Peer& peer, const DescriptorList& remote) const;

  /// Creates a request: pairs the two lists, whose sizes must match one by one, connects if
  /// necessary, and picks the transport. Descriptors move in no particular order. With empty lists
  /// the request carries only a notification. Throws InputError, PeerLost, or Unavailable if no
  /// transport fits.
  ///
  /// With Mode::background this never waits for the peer, for UCX or for memory to be pinned. The
  /// request can be posted at once, and an error that is not known yet becomes its final state.
  [[nodiscard]] Request request(Operation operation, const DescriptorList& local, const Peer& peer,
                                const DescriptorList& remote, Mode mode = Mode::blocking);

  [[nodiscard]] Request request(Operation operation, const PreparedList& local,
                                std::span<const std::uint64_t> local_indices,
                                const PreparedList& remote,
                                std::span<const std::uint64_t> remote_indices,
                                Mode mode = Mode::blocking);

  /// Sends a message, and returns once it is in the peer's queue. Throws as Request::finish() does.
  void notify(const Peer& peer, std::string message);

  /// Returns all notifications that have arrived, oldest first. Waits up to `timeout` for the
  /// first.
  std::vector<Notification> take_notifications(Seconds timeout = Seconds(0));

  /// Returns a descriptor for poll() or epoll that is readable while notifications are waiting. Do
  /// not read or close it.
  [[nodiscard]] int notification_fd() const;

  /// This function is for the library's own use. It throws Error once the agent is closed.
  [[nodiscard]] const std::shared_ptr<detail::TransferEngine>& engine() const;

 private:
  std::shared_ptr<detail::TransferEngine> engine_;
};

}  // namespace gpuyard::transfer
