#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/registry.hpp"
#include "gpuyard/transfer/agent.hpp"
#include "transfer/cost.hpp"
#include "transfer/plan.hpp"

namespace gpuyard::transfer::detail {

class Connection;
class Stream;

/// A Shape holds the facts that decide whether a transport can carry a request.
struct Shape {
  MemoryKind local = MemoryKind::host;
  MemoryKind remote = MemoryKind::host;
  std::optional<Api> local_api;  ///< This is set for device memory whose regions all use one API.
  std::optional<Api> remote_api;
  bool remote_mappable = false;
  bool same_host = false;
};

/// A target sends a RegionKey so that a one-sided transport can reach a region.
struct RegionKey {
  std::string bytes;
  int fd = -1;  ///< The descriptor is borrowed, and is sent only within one host.
  std::shared_ptr<void> keeps_fd;  ///< This owns a descriptor that was made for this key alone.
};

/// A Link is the initiator's end of one transport to one peer.
class Link {
 public:
  Link(BatchLimits limits, CostPrior prior) : limits_(limits), cost_(prior) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  [[nodiscard]] BatchLimits limits() const { return limits_; }
  CostModel& cost() { return cost_; }

  /// Makes Grant::access from a key. Throws Unavailable.
  virtual std::shared_ptr<void> attach(const RegionRecord& /*region*/, const RegionKey& /*key*/) {
    return nullptr;
  }

  /// Returns whether prepare() would return at once, without pinning memory.
  virtual bool is_prepared(const TransferPlan& /*plan*/) { return true; }

  /// Prepares a plan before it is cut into batches. Throws Unavailable to pass the plan on to the
  /// next transport.
  virtual void prepare(TransferPlan& /*plan*/) {}

  /// Cuts a prepared plan into batches. Throws InputError.
  virtual void cut(TransferPlan& plan) { plan.cut(limits_); }

  /// Carries out the only batch of a small job on the calling thread, without claiming it, or
  /// returns false. The job fails with whatever this throws.
  virtual bool carry_at_once(TransferJob& /*job*/) { return false; }

  /// Arranges for the job's batches to be claimed and settled. This must not block.
  virtual void start(const std::shared_ptr<TransferJob>& job) = 0;

  /// Does a little of the job's work on the caller's thread. Returns false if there was nothing to
  /// do.
  virtual bool make_progress(TransferJob& /*job*/) { return false; }

  /// Does the same for a caller that has no deadline, and so may be given work that blocks.
  virtual bool work_while_waiting(TransferJob& job) { return make_progress(job); }

  /// Hands the work back to the link's threads, because the caller is about to sleep.
  virtual void hand_back() {}

  /// Settles those batches of a failed job that can be stopped for certain.
  virtual void cancel_pending(TransferJob& /*job*/) {}

  /// Settles the remaining batches of a failed job after its grace period. Their bytes may still
  /// arrive, so they count as stragglers.
  virtual void force_cancel(TransferJob& /*job*/) {}

  /// Returns whether force_cancel() takes the peer's other requests with it.
  [[nodiscard]] virtual bool force_cancel_disconnects() const { return false; }

  /// Returns whether stragglers can reach the peer's memory even after it has been deregistered.
  [[nodiscard]] virtual bool has_unchecked_stragglers() const { return false; }

  /// Returns a number that changes while the link moves bytes for any job, and only then.
  [[nodiscard]] virtual std::uint64_t progress() const { return progress_; }
  void count_progress() { progress_.fetch_add(1, std::memory_order_relaxed); }

  /// Returns Route::lanes.
  [[nodiscard]] virtual std::string lanes() const { return ""; }

  /// Returns why this link to another host does not use RDMA, or "" if it does.
  [[nodiscard]] virtual std::string why_not_rdma() const { return "the transport has no RDMA"; }

  /// Returns the stream that should carry notifications, or null for the connection's control
  /// stream.
  virtual Stream* notifier() { return nullptr; }

  /// Stops the link's threads, after its jobs have ended.
  virtual void close() {}

 private:
  BatchLimits limits_;
  CostModel cost_;
  std::atomic<std::uint64_t> progress_ = 0;
};

/// A NoLink serves a request that carries only a notification, or whose transport is not chosen
/// yet.
struct NoLink final : Link {
  NoLink() : Link({1, 1}, {30e-6, 0, 1}) {}
  void start(const std::shared_ptr<TransferJob>& /*job*/) override {}
};

/// A Handshake is a target's reply to a peer that wants to use a transport.
struct Handshake {
  std::string bytes;
  std::shared_ptr<void> resource;  ///< This is kept until the peer's session ends.
};

struct Abilities {
  TransportInfo info;
  int rank = 0;  ///< Of the transports that fit, the one with the lowest rank is chosen.
  /// This is true if a target can shut a one-sided initiator out without its cooperation.
  bool fences_silent_peers = true;
  /// This is true if the local side may be device memory. Otherwise such memory must be staged.
  bool moves_device_memory = false;
  /// This is true if the initiator maps the region's pages, and keeps them when it is shut out.
  bool maps_pages = false;
  /// This is true if a link takes so long to make that it is made as soon as a peer is added.
  bool connects_early = false;
};

/// Each agent has one object of each Transport. Its functions must be thread-safe.
class Transport {
 public:
  explicit Transport(Abilities abilities) : abilities_(std::move(abilities)) {}
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  [[nodiscard]] const Abilities& abilities() const { return abilities_; }
  [[nodiscard]] const std::string& name() const { return abilities_.info.name; }

  /// Returns why the transport cannot carry such a request, or "" if it can. The caller has already
  /// checked the transport's Abilities.
  virtual std::string unsupported_reason(const Shape& /*shape*/) { return ""; }

  /// Creates a link from the peer's handshake. Throws Unavailable if the transport does not work
  /// with this peer.
  virtual std::shared_ptr<Link> connect(Connection& connection, const std::string& handshake) = 0;

  /// Returns whether connect() is worth another try after a failure, as when a port comes back up.
  virtual bool may_recover() { return false; }

  /// Answers, on the target, the peer at `socket`. Throws Unavailable.
  virtual Handshake answer_handshake(int /*socket*/) { return {}; }

  /// Returns, on the target of a one-sided transport, the key to a region. Throws Unavailable.
  virtual RegionKey key(const RegionEntry& /*region*/) { return {}; }

  /// Starts, without waiting, what the transport must do before it can use a new region.
  virtual void registered(const RegionPointer& /*region*/) {}

  /// Releases what the transport holds for a region that is deregistered and no longer in use.
  virtual void forget(const RegionEntry& /*region*/) {}

  /// Stops the transport's threads, after its links have closed.
  virtual void close() {}

 private:
  Abilities abilities_;
};

namespace transports {

/// transports/<name>.cpp defines this function. Null means that it was not built in.
using Entry = std::unique_ptr<Transport>(TransferEngine& engine);
Registry<Entry> all();

}  // namespace transports
}  // namespace gpuyard::transfer::detail
