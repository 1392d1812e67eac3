// Samples cross from the helper as fixed frames of bytes, a tenth of a second's worth at a time:
// JSON, or a wake-up for each, would cost more than reading them does.

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <ctime>
#include <future>
#include <mutex>

#include "base/helper.hpp"
#include "host/guard.hpp"
#include "node/inventory_json.hpp"
#include "telemetry/sample_fields.hpp"
#include "telemetry/source.hpp"

namespace gpuyard::telemetry {
namespace {

using Clock = Deadline::Clock;

constexpr double batch_seconds = 0.1;

struct Frame {
  static constexpr std::size_t end = ~std::size_t{0};

  std::size_t gpu = end;
  double seconds = 0;
  std::array<Sample::Value, sample_field_count> values;
  std::array<Sample::Value, Throttle::count> throttled_seconds;
  Sample::Details details;
  std::optional<Throttle::Set> throttling;
  bool throttling_is_exact = false;
  std::optional<Absence::Cause> absence;
  std::array<char, 200> text{};  ///< the absence's detail, or else the performance state
  SamplerCost cost;              ///< in the frame that ends the stream
};
static_assert(std::is_trivially_copyable_v<Frame>);

void pack(std::size_t gpu, const Sample& sample, Frame& frame) {
  frame.gpu = gpu;
  frame.seconds = sample.seconds;
  std::ranges::transform(sample_fields(), frame.values.begin(),
                         [&](const SampleField& field) { return sample.*field.value; });
  frame.throttled_seconds = sample.throttled_seconds;
  frame.details = sample.details;
  frame.throttling = sample.throttling;
  frame.throttling_is_exact = sample.throttling_is_exact;
  if (sample.absence) {
    frame.absence = sample.absence->cause;
    sample.absence->detail.copy(frame.text.data(), frame.text.size() - 1);
  } else if (sample.performance_state) {
    sample.performance_state->copy(frame.text.data(), frame.text.size() - 1);
  }
}

Sample unpack(const Frame& frame) {
  Sample sample{.seconds = frame.seconds,
                .throttling = frame.throttling,
                .throttling_is_exact = frame.throttling_is_exact,
                .throttled_seconds = frame.throttled_seconds,
                .details = frame.details};
  for (std::size_t index = 0; const SampleField& field : sample_fields()) {
    sample.*field.value = frame.values[index++];
  }
  if (frame.absence) {
    sample.absence = Absence{*frame.absence, frame.text.data()};
  } else if (frame.text[0] != '\0') {
    sample.performance_state = frame.text.data();
  }
  return sample;
}

/// If the helper dies, this source starts another, so that a long-lived caller is not left blind.
class HelperSource final : public SampleSource {
 public:
  HelperSource(const Schedule& schedule, SampleSink sink)
      : start_(schedule.start),
        gpu_count_(schedule.gpus.size()),
        sink_(std::move(sink)),
        request_(Json::object({{"root", host::root_json(schedule.root)},
                               {"inventory", node::inventory_json({.gpus = schedule.gpus})},
                               {"start", start_.time_since_epoch().count()},
                               {"interval", schedule.interval.count()}})
                     .dump()) {
    start_helper();
    const SignalsBlocked blocked;
    receiver_ = std::async(std::launch::async, [this] { return receive_until_stopped(); });
  }

  SamplerCost stop() override {
    shut_down(SHUT_WR);
    if (receiver_.wait_for(4 * host::read_timeout) != std::future_status::ready) shut_down(SHUT_RD);
    const SamplerCost cost = receiver_.get();
    helper_.reset();
    return cost;
  }

 private:
  void start_helper() {
    int ends[2];
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
      throw_errno("cannot make a socket for the sampler");
    }
    socket_.reset(ends[0]);
    const UniqueFd theirs(ends[1]);
    const UniqueFd printed = memory_file();
    const UniqueFd request = memory_file(request_);
    // The helper has a session of its own, so that Control-C leaves it to take the last samples.
    helper_.emplace(ProcessSpec{.argv = {helper_program(), "sample_gpus"},
                                .descriptors = {{0, request.get()},
                                                {1, printed.get()},
                                                {2, printed.get()},
                                                {helper_reply_fd, theirs.get()}},
                                .own_session = true});
  }

  void shut_down(int direction) {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    ::shutdown(socket_.get(), direction);
    stop_asked_.notify_all();
  }

  /// The end of the helper says nothing about the GPUs, which merely go unread for a moment.
  void report_unread(const std::string& reason) const {
    for (std::size_t gpu = 0; gpu < gpu_count_; ++gpu) {
      sink_(gpu, {.seconds = Seconds(Clock::now() - start_).count(),
                  .absence = Absence{Absence::Cause::missing, reason}});
    }
  }

  SamplerCost receive_until_stopped() {
    constexpr Seconds restart_delay{1};
    while (true) {
      if (const auto cost = receive()) return *cost;
      report_unread("the sampler's process has ended");
      std::unique_lock lock(mutex_);
      if (stop_asked_.wait_for(lock, restart_delay, [this] { return stopping_; })) return {};
      try {
        start_helper();
      } catch (const Error& error) {
        report_unread(error.what());
      }
    }
  }

  /// Returns nothing if the stream ends before its last frame.
  [[nodiscard]] std::optional<SamplerCost> receive() const {
    std::vector<Frame> frames(128);
    char* const bytes = reinterpret_cast<char*>(frames.data());
    std::size_t size = 0;
    for (ssize_t count = 0;
         (count = TEMP_FAILURE_RETRY(
              ::read(socket_.get(), bytes + size, frames.size() * sizeof(Frame) - size))) > 0;) {
      size += static_cast<std::size_t>(count);
      const std::size_t whole = size / sizeof(Frame);
      for (Frame& frame : std::span(frames).first(whole)) {
        if (frame.gpu == Frame::end) {
          frame.cost.cpu_seconds += thread_cpu_seconds();
          return frame.cost;
        }
        if (frame.gpu < gpu_count_) sink_(frame.gpu, unpack(frame));
      }
      size %= sizeof(Frame);
      std::copy_n(bytes + whole * sizeof(Frame), whole > 0 ? size : 0, bytes);
    }
    return std::nullopt;
  }

  Clock::time_point start_;
  std::size_t gpu_count_;
  SampleSink sink_;
  std::string request_;
  std::mutex mutex_;
  std::condition_variable stop_asked_;
  bool stopping_ = false;
  UniqueFd socket_;
  std::optional<Process> helper_;
  std::future<SamplerCost> receiver_;
};

/// Collects frames from the GPUs' threads.
class Outbox {
 public:
  Outbox(std::size_t gpu_count, Seconds interval)
      : started_(gpu_count), batched_(interval.count() < batch_seconds) {}

  void add(std::size_t gpu, const Sample& sample) {
    const std::scoped_lock lock(mutex_);
    pack(gpu, sample, frames_.emplace_back());
    // The caller waits for each GPU's first sample.
    if (batched_ && started_[gpu] && sample.seconds < sent_seconds_ + batch_seconds) return;
    started_[gpu] = true;
    sent_seconds_ = sample.seconds;
    send();
  }

  void close(const SamplerCost& cost) {
    const std::scoped_lock lock(mutex_);
    frames_.push_back({.cost = cost});
    send();
  }

 private:
  void send() {
    const std::size_t size = frames_.size() * sizeof(Frame);
    for (std::size_t done = 0; done < size;) {
      const ssize_t count =
          TEMP_FAILURE_RETRY(::send(helper_reply_fd, reinterpret_cast<char*>(frames_.data()) + done,
                                    size - done, MSG_NOSIGNAL));
      if (count < 0) break;
      done += static_cast<std::size_t>(count);
    }
    frames_.clear();
  }

  std::mutex mutex_;
  std::vector<Frame> frames_;
  std::vector<bool> started_;
  bool batched_;
  double sent_seconds_ = 0;
};

}  // namespace

std::unique_ptr<SampleSource> sample_in_helper(const Schedule& schedule, SampleSink sink) {
  return std::make_unique<HelperSource>(schedule, std::move(sink));
}

void serve_samples(const Json& request) {
  // Slurm signals every process of a job, and the caller decides what that means.
  const SignalsBlocked blocked;
  const Schedule schedule{host::root_from_json(request["root"]),
                          node::inventory_from_json(request["inventory"]).gpus,
                          Clock::time_point(Clock::duration(request.get<std::int64_t>("start"))),
                          Seconds(request.get<double>("interval"))};
  Outbox outbox(schedule.gpus.size(), schedule.interval);
  const auto source = sample_in_threads(
      schedule, [&outbox](std::size_t gpu, const Sample& sample) { outbox.add(gpu, sample); });
  wait_readable(helper_reply_fd, Deadline::never());
  SamplerCost cost = source->stop();
  cost.cpu_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  outbox.close(cost);
}

}  // namespace gpuyard::telemetry
