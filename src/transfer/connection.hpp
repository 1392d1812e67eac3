#pragma once

#include <map>
#include <shared_mutex>
#include <stop_token>
#include <unordered_map>

#include "transfer/metadata/blob.hpp"
#include "transfer/wire/stream.hpp"

namespace gpuyard::transfer::detail {

/// A Connection holds all that an initiator has open towards one peer: the control stream, a link
/// for each transport in use, and the regions that the peer has granted. When one stream breaks,
/// the whole connection is lost.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  /// Connects to a peer, unless `stop` interrupts that. Throws PeerLost, or Error if this process
  /// is out of descriptors. The caller must close() the connection.
  static std::shared_ptr<Connection> open(TransferEngine& engine, const Identity& peer,
                                          const std::stop_token& stop);
  Connection(TransferEngine& engine, Identity peer) : engine_(engine), peer_(std::move(peer)) {}

  /// Ends the connection's jobs and stops its threads. It must not be called on one of those
  /// threads.
  void close(const Failure& why);

  /// Fails the connection's jobs, and schedules close(). Any thread may call this.
  void lose(const Failure& why);

  [[nodiscard]] const std::string& peer_name() const { return peer_.name; }

  /// Returns whether the control stream is a Unix socket, which proves that the peer is on this
  /// host.
  [[nodiscard]] bool same_host() const { return same_host_; }

  /// Returns whether the peer shares this process's address space.
  [[nodiscard]] bool same_process() const;

  [[nodiscard]] std::optional<Failure> loss() const;

  /// Returns the failure of a job whose grant has been revoked.
  [[nodiscard]] Failure revocation() const;

  /// Throws PeerLost if the peer has gone. Transports that would not notice it themselves call
  /// this.
  void require_peer() const;

  [[nodiscard]] Stream& control() const { return *control_; }

  /// Opens another TCP connection, which the caller must close in Link::close().
  std::unique_ptr<Stream> open_tcp_stream();

  std::future<Reply> begin_asking(Frame frame);

  /// Sends a frame and waits for the reply, which Transport::connect() may do. Throws Timeout, and
  /// then does so at once until the peer has answered that frame.
  Reply ask(const Frame& frame);

  /// Returns the link for a transport, and creates it on first use. Throws Unavailable, with the
  /// same reason until retry_link() succeeds, if the transport does not work with this peer.
  std::shared_ptr<Link> link(Transport& transport, bool staged);

  /// Does what link() does, but returns null instead of creating the link.
  [[nodiscard]] std::shared_ptr<Link> existing_link(const Transport& transport, bool staged) const;

  /// Returns true once each time that a link which may recover is due for another try.
  bool take_due_retry();

  /// Tries again to make a link that has failed and may recover, and returns whether it was made.
  /// Requests keep to the other transports meanwhile.
  bool retry_link(Transport& transport);

  /// Returns whether prepare() would return without waiting for the peer or for a driver.
  [[nodiscard]] bool is_prepared(const Transport& transport, Link& link,
                                 const TransferPlan& plan) const;

  /// Obtains the plan's grants, lets the link prepare the plan, and cuts it into batches.
  void prepare(Transport& transport, Link& link, TransferPlan& plan);

  /// This is the progress that a link showed when the peer last failed to confirm a cancellation.
  std::atomic<std::uint64_t> silent_at_progress = UINT64_MAX;

 private:
  using Grants = std::vector<std::shared_ptr<Grant>>;

  /// A Refusal is the reason why a set of regions could not be attached, and is valid for a while.
  struct Refusal {
    std::string reason;
    Deadline until;
  };
  using RefusalKey = std::pair<const Link*, std::uint64_t>;

  std::unique_ptr<Stream> make_stream(bool is_control, const std::stop_token& stop);
  UniqueFd dial(bool is_control, Deadline deadline, const std::stop_token& stop);
  Reply ask_once(const Frame& frame);
  [[nodiscard]] std::vector<RegionPointer> missing_grants(const Link& link,
                                                          const TransferPlan& plan) const;
  static RefusalKey refusal_key(const Link& link, std::span<const RegionPointer> regions);
  void fetch_grants(Transport& transport, Link& link, const TransferPlan& plan);
  void warn_peer_of_stragglers();
  std::shared_ptr<Link> host_link(Transport& transport);
  std::shared_ptr<Link> make_link(Transport& transport);
  void schedule_retry();
  void attach(Transport& transport, Link& link, std::span<const RegionPointer> regions);
  [[nodiscard]] std::shared_ptr<Grant> find_grant(std::uint64_t region, const Link& link) const;
  Grants take_grants(std::uint64_t region);
  void drop_access(const Grants& grants);
  void revoked(std::uint64_t region);
  bool mark_lost(const Failure& why);

  TransferEngine& engine_;
  const Identity peer_;
  bool same_host_ = false;
  std::vector<std::string> addresses_;  ///< After the control stream, this is the one that worked.
  std::stop_source stop_;               ///< A stop is requested when the connection is lost.

  std::atomic<bool> lost_ = false;
  std::atomic<bool> peer_is_closing_ = false;
  std::mutex loss_mutex_;
  Failure loss_;

  std::mutex closing_mutex_;
  bool closed_ = false;

  /// This mutex is held while the peer is asked, so neither a stream's thread nor a call that must
  /// not wait may take it.
  std::mutex setup_mutex_;
  std::future<Reply> unanswered_;
  Deadline look_again_at_{Clock::time_point::min()};
  int retries_ = 0;
  std::atomic<Clock::time_point> retry_at_ = Clock::time_point::max();

  /// A link holds this shared while it prepares a plan, so that Grant::access stays.
  std::shared_mutex access_mutex_;

  /// This mutex is never held for long.
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Link>> links_;
  std::map<std::string, std::shared_ptr<Link>> staged_links_;
  std::map<std::string, std::string> connect_failures_;
  std::unordered_multimap<std::uint64_t, std::shared_ptr<Grant>> grants_;
  std::map<RefusalKey, Refusal> refusals_;

  std::unique_ptr<Stream> control_;
};

}  // namespace gpuyard::transfer::detail
