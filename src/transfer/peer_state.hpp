#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <set>
#include <stop_token>

#include "transfer/job.hpp"
#include "transfer/metadata/blob.hpp"
#include "transfer/wire/frames.hpp"

namespace gpuyard::transfer::detail {

/// A PeerState is the state behind a Peer, which is one incarnation of an agent.
///
/// At most one background task works for a peer. It connects, binds the jobs that could not be
/// bound without waiting, and fetches keys ahead of need. Everyone who needs the connection shares
/// that task's attempt. After an attempt has failed, callers fail at once while the task retries.
/// When nobody has asked for the peer for a while, the task ends and the failure is forgotten.
class PeerState : public std::enable_shared_from_this<PeerState> {
 public:
  PeerState(TransferEngine& engine, Identity identity)
      : engine_(engine), identity_(std::move(identity)) {}

  [[nodiscard]] const Identity& identity() const { return identity_; }
  [[nodiscard]] bool is_self() const;
  [[nodiscard]] const RegionIndex& regions() const;

  void learn(const Metadata& metadata);

  /// Starts connecting unless there is a connection.
  void connect_in_background();

  /// Starts fetching the keys to a list's regions.
  void prepare_in_background(const std::shared_ptr<const ResolvedList>& list);

  /// Returns the connection, and waits for it if there is none or it was lost. Throws PeerLost.
  std::shared_ptr<Connection> connection();
  [[nodiscard]] bool connected() const;

  /// Makes the job of a request. Throws as Agent::request() does.
  std::shared_ptr<TransferJob> make_job(TransferPlan plan, Mode mode);

  /// Returns true the first time that it is called for such a route.
  bool is_new_route(const Route& route);
  void forget_routes();

  /// Returns whether the peer is connected and has not said that it withdrew its metadata, so that
  /// only a lost lease can explain why the directory no longer lists it. This never waits.
  bool outlives_its_listing();
  void forget_listing_answer();

  /// Fails the requests to this peer with `why`, and every later request too. Notifications without
  /// data have until `farewell` to be delivered. This never waits.
  void retire(const Failure& why, Seconds farewell = Seconds(0));
  [[nodiscard]] std::optional<Failure> retirement() const;

  /// Waits, after retire(), until the connection is closed.
  void await_disconnection();

  /// Waits briefly, after retire(), for the reads, whose bytes land in this process.
  void await_reads();

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Queue = std::deque<std::weak_ptr<TransferJob>>;

  [[nodiscard]] bool is_connected(const Lock& lock) const;
  [[nodiscard]] bool has_work(const Lock& lock) const;
  void demand(Lock& lock);
  void work();
  bool connect(Lock& lock);
  void take_step(Lock& lock);
  bool try_to_bind(const std::weak_ptr<TransferJob>& queued,
                   const std::shared_ptr<Connection>& connection, Mode mode);
  void fail_queued_jobs(Lock& lock, const Failure& why, bool spare_notifications);
  void disconnect(const Failure& why);

  TransferEngine& engine_;
  const Identity identity_;
  RegionIndex regions_;
  std::stop_source stop_;

  mutable std::mutex mutex_;  ///< This mutex is never held for long.
  std::condition_variable changed_;
  std::shared_ptr<Connection> connection_;
  std::optional<Failure> retired_;
  std::optional<Failure> failure_;  ///< The latest attempt failed. This counts while `working_`.
  std::uint64_t attempts_ = 0;      ///< This counts the attempts that have ended.
  Clock::time_point demanded_at_;
  bool working_ = false;
  bool wants_connection_ = false;
  bool connects_links_ = false;
  /// These jobs were made without a connection. Later jobs queue behind them, which keeps
  /// notifications in order.
  Queue unconnected_;
  Queue unprepared_;  ///< These jobs need a link, keys or pinned memory.
  std::deque<std::weak_ptr<const ResolvedList>> lists_;
  std::set<std::pair<std::string, bool>> routes_;
  std::shared_future<Reply> listing_answer_;
};

}  // namespace gpuyard::transfer::detail
