#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "transfer/threads.hpp"
#include "transfer/transport.hpp"

namespace gpuyard::transfer::detail {

struct Failure {
  State state = State::failed;
  std::string message;

  /// In a catch block: the failure that the exception stands for.
  static Failure current();

  [[noreturn]] void raise() const;
};

/// The state behind a Request. Links claim its batches and settle each one; it ends when none is
/// left and none is out, so nothing touches its memory after the end.
class Job : public std::enable_shared_from_this<Job> {
 public:
  /// How long a job that fails by itself waits for a peer to settle its batches.
  static constexpr Seconds grace{0.25};

  Job(Engine& engine, std::shared_ptr<Connection> connection, std::shared_ptr<Link> link, Plan plan,
      Route route);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const Route& route() const { return route_; }
  [[nodiscard]] Link& link() const { return *link_; }
  [[nodiscard]] const Connection& connection() const { return *connection_; }

  // What Request offers.
  State post(const PostOptions& options);
  [[nodiscard]] bool in_progress() const { return state_ == State::in_progress; }
  State poll();
  State wait(Deadline deadline);
  bool cancel(Deadline deadline);
  [[nodiscard]] bool fenced() const;
  [[nodiscard]] int completion_fd();
  [[nodiscard]] std::optional<Failure> failure() const;
  [[nodiscard]] Telemetry telemetry() const;

  /// Short enough to be carried out inside post().
  [[nodiscard]] bool is_small() const;

  /// Its owner may be asleep on the completion descriptor, and then helps nobody.
  [[nodiscard]] bool is_watched() const { return watched_; }

  /// The index of the next batch. Calls nothing, so it is safe under a link's lock.
  std::optional<std::size_t> claim();
  [[nodiscard]] bool has_unclaimed() const;

  /// Ends one claim. No lock of a link may be held.
  void settle(std::optional<Failure> failure = std::nullopt);

  /// The peer has the notification. Safe under a link's lock.
  void mark_notified() { notified_ = true; }

  /// Counts a batch that was given up, and may still land. The second call takes that back.
  void add_straggler();
  void remove_straggler();

  /// Stops further claims. Batches that are out get until `give_up`. The first failure stands.
  void fail(Failure failure, Deadline give_up = Deadline::after(grace));

  /// Set once the job has failed.
  [[nodiscard]] std::optional<Deadline> give_up() const;

  /// After fail(): waits for the end. False if a batch is stuck in the kernel or a driver.
  bool drain();

  /// Keeps `token` until the present post has ended.
  void hold(std::shared_ptr<void> token);

  /// When ring() is due: the deadline, or after a failure the time to give up.
  [[nodiscard]] Clock::time_point alarm() const { return alarm_; }
  void ring();

 private:
  friend class InFlight;

  void begin(const PostOptions& options, Clock::time_point now);
  [[nodiscard]] std::optional<Failure> obstacle(std::uint64_t withdrawals);
  void hand_to_link(const std::shared_ptr<Job>& self);
  void unpin();
  void advance(std::unique_lock<std::mutex> lock);
  void send_notification();
  void end();
  void abandon();
  bool sleep_until_ended(Deadline deadline);
  [[nodiscard]] Stream& notifier() const;

  Engine& engine_;
  const std::shared_ptr<Connection> connection_;
  const std::shared_ptr<Link> link_;
  const Plan plan_;
  const Route route_;

  std::atomic<State> state_ = State::not_posted;
  std::atomic<Clock::time_point> alarm_;
  std::atomic<bool> watched_ = false;
  std::atomic<bool> notifying_ = false;
  std::atomic<bool> notified_ = false;
  std::atomic<unsigned> idle_polls_ = 0;
  std::optional<std::uint64_t> checked_withdrawals_;
  std::size_t place_in_flight_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t next_batch_ = 0;
  std::size_t batch_count_ = 0;
  /// Claimed batches, and pins: calls that must not see the job end, or be posted again.
  std::size_t out_ = 0;
  std::size_t stragglers_ = 0;
  unsigned ends_ = 0;
  bool ending_ = false;
  std::optional<Failure> failure_;
  Deadline give_up_ = Deadline::never();
  std::optional<std::string> notification_;
  std::vector<std::shared_ptr<void>> tokens_;
  std::optional<Flag> completion_;
  Clock::time_point posted_at_;
  Seconds timeout_{};
  Seconds post_time_{};
  Seconds transfer_time_{};
};

}  // namespace gpuyard::transfer::detail
