#include "prove/workloads/all_reduce.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <thread>

#include "base/text.hpp"
#include "prove/threshold.hpp"

namespace gpuyard::proving {
namespace {

/// At this size the bus bandwidth is within a few percent of that of the largest messages.
constexpr std::uint64_t full_bytes = 2ULL << 30U;
constexpr std::uint64_t chunk_alignment = 256;

std::size_t choose_chunk_bytes(const Trial& trial) {
  std::uint64_t bytes = full_bytes;
  std::uint64_t bytes_if_idle = full_bytes;
  for (const Subject* subject : trial.subjects) {
    bytes = std::min(bytes, std::bit_floor(subject->usable_bytes() / 4));
    bytes_if_idle = std::min(bytes_if_idle, subject->device.info().memory_bytes / 8);
  }
  if (!trial.smoke && bytes < bytes_if_idle / 4) {
    throw Unavailable(
        "too little memory is free for a message that fills the links; is a GPU in use?");
  }
  return std::max<std::uint64_t>(bytes / trial.subjects.size() / chunk_alignment, 1) *
         chunk_alignment;
}

std::uint32_t floats_in(std::size_t bytes) {
  return static_cast<std::uint32_t>(bytes / sizeof(float));
}

}  // namespace

AllReduce::AllReduce(const Trial& trial) : trial_(trial), chunk_bytes_(choose_chunk_bytes(trial)) {
  const std::size_t count = trial.subjects.size();
  for (std::size_t index = 0; index < count; ++index) {
    const Device& device = trial.subject(index).device;
    const Device& next = trial.subject((index + 1) % count).device;
    direct_ = device.enable_peer_access(next) && next.enable_peer_access(device) && direct_;
    ranks_.push_back({&trial.subject(index),
                      device.allocate(chunk_bytes_ * count),
                      device.allocate(chunk_bytes_ * count),
                      {device.allocate(chunk_bytes_), device.allocate(chunk_bytes_)},
                      device.allocate(2 * sizeof(std::uint32_t))});
  }
}

AllReduce::~AllReduce() {
  // A wrong result must reach the caller, and closing the library could hang or crash before that.
  if (std::uncaught_exceptions() > 0) std::ignore = library_.release();
  if (library_) trial_.close_library(method(), [&] { library_.reset(); });
}

void AllReduce::use_library() {
  std::vector<detail::Collective::Rank> ranks;
  ranks.reserve(ranks_.size());
  for (const Rank& rank : ranks_) ranks.push_back({&rank.subject->queue, rank.input, rank.output});
  trial_.in_library(detail::Collective::name_for(trial_.subject().device.info().id.api),
                    [&] { library_ = std::make_unique<detail::Collective>(ranks); });
}

std::string AllReduce::method() const {
  if (library_)
    return std::string(detail::Collective::name_for(trial_.subject().device.info().id.api));
  return direct_ ? std::string(own_ring) : fmt::format("{}, {}", own_ring, staged_copy);
}

Buffer AllReduce::chunk_of(const Buffer& buffer, std::size_t chunk) const {
  return buffer.slice(chunk % ranks_.size() * chunk_bytes_, chunk_bytes_);
}

std::string AllReduce::name_of(std::size_t rank) const {
  return fmt::format("rank {} ({})", rank, to_string(ranks_[rank].subject->device.info().id));
}

void AllReduce::load(std::uint32_t seed) {
  seed_ = seed;
  const std::uint32_t count = floats_in(bytes());
  for (std::uint32_t index = 0; Rank & rank : ranks_) {
    Subject& subject = *rank.subject;
    subject.queue.launch(subject.kernel("write_addends"), subject.device.grid_for(count),
                         {rank.input, count, seed, index++});
    for (const Buffer& spoilt : {rank.output, rank.received[0], rank.received[1]}) {
      subject.queue.fill(spoilt, 0xff);
    }
  }
  wait_for_all();
}

double AllReduce::run() {
  std::vector<Event> starts;
  starts.reserve(ranks_.size());
  for (const Rank& rank : ranks_) starts.push_back(rank.subject->queue.record());
  if (library_) {
    trial_.in_library(method(), [&] { library_->all_reduce(); });
  } else {
    run_ring();
  }
  const std::vector<Event> ends = wait_for_all();
  double seconds = 0;
  for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
    seconds = std::max(seconds, ends[rank].seconds_since(starts[rank]));
  }
  if (!(seconds > 0)) throw Unavailable("the devices' clocks did not advance during their work");
  const auto count = static_cast<double>(ranks_.size());
  return 1e-9 * static_cast<double>(bytes()) / seconds * 2 * (count - 1) / count;
}

// In each step every rank sends one chunk to the next, and which chunk moves back by one. For the
// first n - 1 steps the receiver adds its own input, so that each chunk's sum is complete on one
// rank. The other n - 1 steps pass the sums round.
void AllReduce::run_ring() {
  const std::size_t count = ranks_.size();
  const std::uint32_t chunk_floats = floats_in(chunk_bytes_);
  for (std::size_t step = 0; step < 2 * (count - 1); ++step) {
    if (step > 0) wait_for_all();
    for (std::size_t index = 0; index < count; ++index) {
      const Rank& rank = ranks_[index];
      const Rank& next = ranks_[(index + 1) % count];
      Subject& subject = *rank.subject;
      const std::size_t chunk = (index + 2 * count - step) % count;
      if (step > 0 && step < count) {
        subject.queue.launch(subject.kernel("add_chunk"), subject.device.grid_for(chunk_floats),
                             {rank.output, rank.input, rank.received.at((step - 1) % 2),
                              floats_in(chunk * chunk_bytes_), chunk_floats});
      }
      subject.queue.copy(
          step < count - 1 ? next.received.at(step % 2) : chunk_of(next.output, chunk),
          chunk_of(step == 0 ? rank.input : rank.output, chunk));
    }
  }
}

std::vector<Event> AllReduce::wait_for_all() {
  constexpr double spin_seconds = 0.02;
  std::vector<Event> events;
  events.reserve(ranks_.size());
  for (const Rank& rank : ranks_) events.push_back(rank.subject->queue.record());

  // The caller holds the deadline. It only needs to know whom to name when that passes.
  std::string announced;
  const Stopwatch watch;
  while (true) {
    std::vector<std::string> late;
    for (std::size_t rank = 0; rank < events.size(); ++rank) {
      if (!events[rank].done()) late.push_back(name_of(rank));
    }
    if (!late.empty() && watch.seconds() < spin_seconds) continue;
    if (std::string names = join(late, ", "); names != announced) {
      trial_.announce({.waiting_for = names});
      announced = std::move(names);
    }
    if (late.empty()) return events;
    std::this_thread::sleep_for(Seconds(0.001));
  }
}

std::vector<std::uint32_t> AllReduce::inspect(Rank& rank, std::size_t count) {
  Subject& subject = *rank.subject;
  subject.queue.fill(rank.report, 0);
  subject.queue.launch(subject.kernel("verify_sums"), subject.device.grid_for(count),
                       {rank.report, rank.output, static_cast<std::uint32_t>(count), seed_,
                        static_cast<std::uint32_t>(ranks_.size())});
  return subject.queue.read<std::uint32_t>(rank.report);
}

void AllReduce::verify() {
  std::vector<std::string> wrong;
  for (std::size_t index = 0; index < ranks_.size(); ++index) {
    Rank& rank = ranks_[index];
    if (const auto report = inspect(rank, floats_in(bytes())); report[0] > 0) {
      wrong.push_back(fmt::format("{} has {}, such as element {}", name_of(index),
                                  counted(report[0], "wrong sum"), report[1]));
    }
    // A device that runs nothing also reports nothing wrong.
    rank.subject->queue.fill(rank.output.slice(0, sizeof(float)), 0xff);
    if (inspect(rank, 1)[0] != 1) {
      throw Error(name_of(index) + " did not notice a sum that was corrupted on purpose");
    }
  }
  if (wrong.empty()) return;
  throw Error(
      fmt::format("wrong result by {}, with seed {}: {}", method(), seed_, join(wrong, "; ")));
}

}  // namespace gpuyard::proving
