#pragma once

#include <deque>
#include <future>
#include <memory>
#include <shared_mutex>

#include "transfer/job.hpp"
#include "transfer/job_queue.hpp"
#include "transfer/pump.hpp"
#include "transfer/wire/cursor.hpp"
#include "transfer/wire/frames.hpp"
#include "transfer/wire/socket.hpp"

namespace gpuyard::transfer::detail {

/// Returns the remote side of `segments` as the extents of a frame.
std::vector<Extent> plan_extents(const TransferPlan& plan, std::span<const Segment> segments);

/// A Call is a frame, together with the job or the promise that waits for its reply.
struct Call {
  Frame frame;
  std::shared_ptr<TransferJob> job;             ///< The reply settles this job.
  std::span<const Segment> segments;            ///< These are the local side of a read or a write.
  std::shared_ptr<std::promise<Reply>> answer;  ///< Without a job, this promise gets the reply.
};

/// A Stream is the initiator's end of one connection. Frames are pipelined, and answered in order.
class Stream final : public Pump {
 public:
  /// Both functions may be called on any thread, with no lock held.
  struct Events {
    std::function<void(const Failure&)> lost;
    std::function<void(std::uint64_t region)> revoked;
  };

  /// `socket` must have passed the challenge.
  Stream(UniqueFd socket, std::string peer_name, Events events);
  ~Stream() override { close(); }

  void send(Call call);

  /// Claims the job's batches as the socket takes them, and sends a frame for each.
  void carry(const std::shared_ptr<TransferJob>& job);

  // These implement the functions of Link that have the same names.
  void cancel_pending(TransferJob& job);
  void force_cancel(TransferJob& job);
  [[nodiscard]] std::uint64_t progress() const;

  /// Asks the kernel whether the peer has gone, since the stream's thread may not have noticed yet.
  [[nodiscard]] bool peer_has_gone() const;

  /// Returns the peer's pid, or 0 unless the peer is on this host and visible.
  [[nodiscard]] int pid() const { return pid_; }

  /// Stops the thread and closes the descriptors, although requests may keep the stream for long.
  void close();

 private:
  struct Pending : Call {
    FrameHeader header;
    Cursor out;
    std::uint64_t ends_at = 0;  ///< The stream has sent this many bytes once the frame is out.
    bool straggling = false;    ///< The job was settled without the reply.
    /// The job was settled without the reply, and no byte can still arrive.
    bool discarded = false;
  };
  enum class Reading { header, text, data };

  bool step(DeferredCalls& deferred) override;
  [[nodiscard]] bool expects_more() const override { return !pending_.empty(); }
  [[nodiscard]] bool needs_attention() const override;
  int prepare_to_sleep(std::vector<pollfd>& watched) override;
  void woke(const std::vector<pollfd>& watched) override;

  [[nodiscard]] bool is_sending() const { return !pending_.empty() && !pending_.back().out.done(); }
  [[nodiscard]] bool has_work_to_send() const;
  std::optional<Call> next_call(DeferredCalls& deferred);
  bool send_some(DeferredCalls& deferred);
  bool receive_some(DeferredCalls& deferred);
  void expect_header();
  [[nodiscard]] bool has_unconfirmed_writes() const;
  void take_header(DeferredCalls& deferred);
  void complete(ReplyKind kind, DeferredCalls& deferred);
  void give_up(TransferJob& job, bool stragglers_too, DeferredCalls& deferred);
  void break_off(const std::string& why, bool peer_stopped, DeferredCalls& deferred);

  /// Threads that do not hold the pump's lock hold this shared to use the descriptors.
  mutable std::shared_mutex descriptors_mutex_;
  UniqueFd socket_;
  std::optional<ClosedInChildren> closed_in_children_;
  const int pid_;
  /// This pidfd is needed because a forked child can keep a dead peer's socket open.
  UniqueFd process_;
  const std::string peer_name_;
  const Events events_;

  // Posting takes only this mutex, and so never waits for I/O.
  mutable std::mutex queue_mutex_;
  JobQueue<Call> calls_;
  JobQueue<std::shared_ptr<TransferJob>> jobs_;
  std::optional<Failure> broken_;

  // The pump's lock is held to change these, and progress() reads them.
  std::atomic<std::uint64_t> receipts_ = 0;
  std::atomic<std::uint64_t> sent_bytes_ = 0;
  std::atomic<std::uint64_t> oldest_ends_at_ = 0;

  // The pump's lock guards these members.
  std::deque<Pending> pending_;  ///< Only the last call may be partly sent.
  bool ended_ = false;
  Reading reading_ = Reading::header;
  Cursor in_;
  ReplyHeader header_;
  Reply reply_;
};

}  // namespace gpuyard::transfer::detail
