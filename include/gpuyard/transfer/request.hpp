#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gpuyard/deadline.hpp"
#include "gpuyard/transfer/region.hpp"

namespace gpuyard::transfer {

namespace detail {
class TransferJob;
class Completions;
}  // namespace detail

/// `read` brings the remote side to the local one, and `write` the reverse.
enum class Operation : std::uint8_t { read, write };

/// Every state after `in_progress` is final until the next post.
enum class State : std::uint8_t {
  not_posted,
  in_progress,
  done,  ///< Every byte has arrived, and the notification is in the peer's queue.
  failed,
  cancelled,
  timed_out,
  peer_lost,
};

std::string_view to_string(Operation operation);
std::string_view to_string(State state);

/// A Route says how a request's bytes travel.
struct Route {
  std::string transport;
  bool staged = false;  ///< Device memory passes through pinned host buffers.
  std::string reason;   ///< The reason says why each better transport was not used.
  /// On `ucx`, these are the transports and devices that UCX chose, such as "rc_mlx5/mlx5_0:1".
  std::string lanes;
};

struct PostOptions {
  /// The notification reaches the peer after the data, and only if all data has arrived. It may
  /// have up to 16 MiB.
  std::optional<std::string> notification;
  /// This timeout replaces the agent's request_timeout.
  std::optional<Seconds> timeout;
};

/// Telemetry describes the latest post of a request.
struct Telemetry {
  std::chrono::system_clock::time_point posted_at;
  Seconds post_time{};                   ///< This time was spent inside post().
  std::optional<Seconds> transfer_time;  ///< This runs from post() to the end, once there is one.
  std::uint64_t bytes = 0;
  std::uint64_t descriptors = 0;
};

struct Estimate {
  Seconds time{};
  /// The estimate comes from similar requests on this route, not from a rule of thumb.
  bool measured = false;
};

/// A Request is a transfer that can be posted any number of times, one post after another.
/// Destroying the request cancels it.
class Request {
 public:
  Request() = default;
  Request(Request&&) noexcept = default;
  Request& operator=(Request&& other) noexcept;
  ~Request();

  /// Starts the transfer and returns its state; a small transfer may already be done. A failure is
  /// returned as a state. Throws InputError only for misuse, such as posting a request that is
  /// still in progress.
  State post(const PostOptions& options = {});

  /// Returns the current state. This never waits, but may carry out one batch on the calling
  /// thread.
  State poll();

  /// Waits for the request to end. At the deadline it returns `in_progress`, and the request
  /// continues.
  State wait(Deadline deadline = Deadline::never());

  /// Waits for the request to end. Unless the final state is `done`, this throws Timeout, PeerLost
  /// or Error.
  void finish();

  /// Calls post() and then finish().
  void run(const PostOptions& options = {});

  /// Ends the request if it is in progress, and returns fenced(). This waits for a silent peer
  /// until the deadline.
  bool cancel(Deadline deadline = Deadline::after(default_timeout));

  /// Ends the request as cancel() does, but waits at most 20 ms for a silent peer, and the
  /// destructor then does not wait at all. What a write has sent may still land, and on `ucx` the
  /// write stays in progress until then. No byte of a read lands afterwards, unless this returns
  /// false because a copy is stuck in the kernel or a driver. A further call asks again at once.
  bool abandon();

  /// Returns whether a post has begun and has not ended. Unlike poll(), this does no work.
  [[nodiscard]] bool in_progress() const;

  /// Returns true if no byte of any earlier post can still arrive. A false result can become true
  /// later, when a stalled peer answers.
  [[nodiscard]] bool fenced() const;

  /// Returns a descriptor for poll() or epoll that is readable from the end of a post until the
  /// next post. Do not read or close it.
  [[nodiscard]] int completion_fd() const;

  /// Returns why the latest post did not succeed, or "" if it succeeded or has not ended.
  [[nodiscard]] std::string error() const;

  /// Returns whether the latest post ended in `peer_lost` because the peer was removed from the
  /// agent, rather than because it died or restarted.
  [[nodiscard]] bool peer_was_removed() const;

  [[nodiscard]] Telemetry telemetry() const;

  /// For a request of Mode::background, these wait until its transport has been chosen, and throw
  /// what Agent::request() would have thrown.
  [[nodiscard]] const Route& route() const;
  [[nodiscard]] Estimate estimate() const;

 private:
  friend class Agent;
  friend class CompletionQueue;
  Request(std::shared_ptr<detail::TransferEngine> engine, std::shared_ptr<detail::TransferJob> job);
  [[nodiscard]] detail::TransferJob& job() const;

  std::shared_ptr<detail::TransferEngine> engine_;
  std::shared_ptr<detail::TransferJob> job_;
};

/// A CompletionQueue tells an event loop of the end of any number of requests through one
/// descriptor. It is thread-safe.
class CompletionQueue {
 public:
  CompletionQueue();

  /// Queues `tag` when the request's current post ends, or at once if none is in progress.
  void watch(const Request& request, std::uint64_t tag);

  /// Returns the tags that have been queued since the last call. This never waits.
  std::vector<std::uint64_t> take();

  /// Returns a descriptor for poll() or epoll that is readable while tags are waiting. Do not read
  /// or close it.
  [[nodiscard]] int fd() const;

 private:
  std::shared_ptr<detail::Completions> completions_;
};

}  // namespace gpuyard::transfer
