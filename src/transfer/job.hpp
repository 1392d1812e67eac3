#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "transfer/threads.hpp"
#include "transfer/transport.hpp"

namespace gpuyard::transfer::detail {

class PeerState;

struct Failure {
  State state = State::failed;
  std::string message;
  bool peer_removed = false;

  /// Returns the failure that corresponds to the exception being handled.
  static Failure current();

  [[noreturn]] void raise() const;
};

/// A Binding is a plan that has been prepared for one link of one connection.
struct Binding {
  std::shared_ptr<Connection> connection;
  std::shared_ptr<Link> link;
  TransferPlan plan;
  Route route;
};

/// A TransferJob is the state behind a Request. Links claim its batches and settle each one. The
/// job ends when no batch is left or outstanding, so nothing touches its memory after the end.
///
/// A job may be made and posted before it is bound to a link. It then stays in progress, and its
/// peer's background task calls bind() or fail_to_bind().
class TransferJob : public std::enable_shared_from_this<TransferJob> {
 public:
  /// A job that fails on its own waits this long for the peer to settle its batches.
  static constexpr Seconds grace{0.25};

  /// Makes a job that is part of another, such as one batch of a staged transfer.
  TransferJob(TransferEngine& engine, std::shared_ptr<Connection> connection,
              std::shared_ptr<Link> link, TransferPlan plan, Route route)
      : TransferJob(engine, nullptr,
                    {std::move(connection), std::move(link), std::move(plan), std::move(route)},
                    Mode::blocking) {}

  /// Makes a request's job, which is unbound if `binding` has no connection.
  TransferJob(TransferEngine& engine, std::shared_ptr<PeerState> peer, Binding binding, Mode mode)
      : engine_(engine), peer_(std::move(peer)), mode_(mode), first_binding_(std::move(binding)) {}

  [[nodiscard]] const TransferPlan& plan() const { return binding_.load()->plan; }
  [[nodiscard]] const Route& route() const { return binding_.load()->route; }
  [[nodiscard]] Link& link() const { return *binding_.load()->link; }
  [[nodiscard]] const PeerState* peer() const { return peer_.get(); }

  /// Returns the connection, or null while the job is unbound.
  [[nodiscard]] Connection* connection() const { return binding_.load()->connection.get(); }

  /// Binds the job, and starts it if it has been posted.
  void bind(Binding binding);

  /// Fails the current post and every later one with `failure`.
  void fail_to_bind(const Failure& failure, std::exception_ptr exception);

  /// Waits for bind(), or throws the exception of fail_to_bind().
  void await_binding();

  // These functions implement Request.
  State post(const PostOptions& options);
  [[nodiscard]] bool in_progress() const { return state_ == State::in_progress; }
  State poll();
  State wait(Deadline deadline);
  bool cancel(Deadline deadline);
  bool abandon();
  [[nodiscard]] bool is_abandoned() const { return abandoned_; }
  [[nodiscard]] bool fenced() const;
  [[nodiscard]] int completion_fd();
  [[nodiscard]] std::optional<Failure> failure() const;
  [[nodiscard]] Telemetry telemetry() const;

  /// Returns whether the job is small enough to be carried out inside post().
  [[nodiscard]] bool is_small() const;

  /// Returns whether the caller has taken the completion descriptor. Such a caller may sleep on it
  /// instead of driving the transfer, so a background thread must make the progress.
  [[nodiscard]] bool is_watched() const { return watched_; }

  /// Makes is_watched() true, and hands the work in progress to the background threads.
  void watch();

  /// Claims the next batch and returns its index. This calls no link, so it is safe under a link's
  /// lock.
  std::optional<std::size_t> claim();
  [[nodiscard]] bool has_unclaimed() const;

  /// Reports the outcome of one claimed batch. The caller must not hold a link's lock.
  void settle(std::optional<Failure> failure = std::nullopt);

  /// Records that the peer has received the notification. This is safe under a link's lock.
  void mark_notified() { notified_ = true; }

  /// A straggler is a batch that was given up, but whose bytes may still arrive. These functions
  /// count them.
  void add_straggler();
  void remove_straggler();

  /// Fails the job and stops further claims. Outstanding batches have until `give_up` to settle.
  /// The first failure is the one that is reported.
  void fail(Failure failure, Deadline give_up = Deadline::after(grace));

  /// Returns when outstanding batches will be given up, or nothing if the job has not failed.
  [[nodiscard]] std::optional<Deadline> give_up() const;

  /// Waits for a failed job to end. Returns false if a batch is stuck in the kernel or a driver.
  bool drain();

  /// Keeps `token` alive until the current post has ended.
  void hold(std::shared_ptr<void> token);

  /// Returns when on_deadline() is due: at the post's deadline, or after a failure at give_up().
  [[nodiscard]] Clock::time_point next_deadline() const { return next_deadline_; }
  void on_deadline();

 private:
  friend class InFlight;

  void begin(const PostOptions& options, Clock::time_point now);
  [[nodiscard]] std::optional<Failure> reason_not_to_start(std::uint64_t withdrawals);
  bool defer_until_bound();
  void start(const std::shared_ptr<TransferJob>& self, std::uint64_t withdrawals);
  [[nodiscard]] std::uint64_t progress() const;
  bool extend_while_moving();
  [[nodiscard]] std::string describe_timeout() const;
  void hand_back();
  void lose_connection_if(const Failure& failure) const;
  void hand_to_link(const std::shared_ptr<TransferJob>& self);
  void unpin();
  void advance(std::unique_lock<std::mutex> lock);
  void send_notification(std::string message);
  void warn_of_lost_notification() const;
  void end();
  void force_cancel();
  void cancel_briefly();
  bool sleep_until_ended(Deadline deadline);
  [[nodiscard]] Stream& notifier() const;

  TransferEngine& engine_;
  const std::shared_ptr<PeerState> peer_;
  const Mode mode_;
  // A binding never changes once `binding_` points to it, so it is read without the mutex.
  const Binding first_binding_;
  std::unique_ptr<const Binding> late_binding_;
  std::atomic<const Binding*> binding_ = &first_binding_;

  std::atomic<State> state_ = State::not_posted;
  std::atomic<Clock::time_point> next_deadline_;
  std::atomic<bool> watched_ = false;
  std::atomic<bool> abandoned_ = false;
  std::atomic<bool> notifying_ = false;
  std::atomic<bool> notified_ = false;
  std::atomic<unsigned> idle_polls_ = 0;
  std::optional<std::uint64_t> checked_withdrawals_;
  std::size_t place_in_flight_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t next_batch_ = 0;
  std::size_t batch_count_ = 0;
  /// This counts claimed batches and pins. A pin is a call during which the job must not end or be
  /// posted again.
  std::size_t out_ = 0;
  std::size_t stragglers_ = 0;
  unsigned ends_ = 0;
  bool ending_ = false;
  bool awaits_binding_ = false;
  bool started_late_ = false;
  Failure binding_failure_;
  std::exception_ptr binding_exception_;  ///< The exception is null unless binding has failed.
  std::optional<std::uint64_t> seen_progress_;
  Clock::time_point moved_at_;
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
