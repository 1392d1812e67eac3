// Objects in S3 buckets: each batch is one ranged read, or one part of an upload.

#include <fmt/format.h>

#include <algorithm>
#include <future>

#include "base/text.hpp"
#include "transfer/engine.hpp"
#include "transfer/pool.hpp"
#include "transfer/transports/s3/object_move.hpp"

namespace gpuyard::transfer::detail {
namespace {

constexpr std::uint64_t most_parts = 10000;

std::uint64_t object_of(const TransferPlan& plan, const Segment& segment) {
  return plan.remote[segment.remote_region]->serial;
}

/// Appends the batches for the segments of one object, which are in order of their offsets.
void cut_object(std::span<const Segment> segments, TransferPlan& plan) {
  const auto object = plan.remote[segments.front().remote_region]->backing();
  std::uint64_t part_bytes = object->bucket->part_bytes();
  if (plan.writes()) {
    std::uint64_t bytes = 0;
    for (const Segment& segment : segments) bytes += segment.bytes;
    part_bytes = std::max(part_bytes, bytes / most_parts + 1);
  }
  const auto refuse_gap = [&](std::uint64_t start, std::uint64_t due) {
    throw InputError(fmt::format(
        "a write replaces {} whole, so it must cover it from offset 0 with no gap or overlap; "
        "a descriptor starts at {}, but should start at {}",
        object->bucket->name_of(object->key), start, due));
  };
  const auto is_empty = [](const Segment& segment) { return segment.bytes == 0; };
  if (std::ranges::all_of(segments, is_empty)) {
    if (segments.front().remote != 0) refuse_gap(segments.front().remote, 0);
    plan.segments.push_back(segments.front());
    plan.batch_ends.push_back(plan.segments.size());
    return;
  }
  std::uint64_t end = 0;
  std::uint64_t room = 0;
  for (Segment rest : segments) {
    if (is_empty(rest)) continue;
    if (rest.remote != end && plan.writes()) refuse_gap(rest.remote, end);
    if (rest.remote != end) room = 0;
    end = rest.remote + rest.bytes;
    while (rest.bytes > 0) {
      if (room == 0) {
        room = part_bytes;
        plan.batch_ends.emplace_back();
      }
      const std::uint64_t bytes = std::min(room, rest.bytes);
      plan.segments.emplace_back(rest).bytes = bytes;
      plan.batch_ends.back() = plan.segments.size();
      rest.local += bytes;
      rest.remote += bytes;
      rest.bytes -= bytes;
      room -= bytes;
    }
  }
}

class S3Link final : public PooledLink {
 public:
  explicit S3Link(TransferEngine& engine)
      : PooledLink(std::make_shared<Pool>("gpuyard-s3", S3Client::parallel_calls),
                   Batches::may_block, {}, {20e-3, 0, 500e6}),
        engine_(engine) {}

  void cut(TransferPlan& plan) override {
    auto segments = std::exchange(plan.segments, {});
    std::ranges::sort(segments, {}, [&](const Segment& segment) {
      return std::pair(object_of(plan, segment), segment.remote);
    });
    plan.batch_ends.clear();
    for (auto first = segments.begin(); first != segments.end();) {
      const auto last = std::find_if(first, segments.end(), [&](const Segment& segment) {
        return object_of(plan, segment) != object_of(plan, *first);
      });
      cut_object({first, last}, plan);
      first = last;
    }
  }

  void start(const std::shared_ptr<TransferJob>& job) override {
    const auto moves = std::make_shared<Moves>();
    {
      const std::lock_guard lock(mutex_);
      posts_[job.get()] = moves;
    }
    job->hold({nullptr, [this, key = job.get(), moves](void*) { end_post(key, moves); }});
    PooledLink::start(job);
  }

  void close() override {
    pool().close();
    std::unique_lock lock(mutex_);
    const auto clean_ups = std::exchange(clean_ups_, {});
    lock.unlock();
    for (const auto& clean_up : clean_ups) clean_up.wait();
  }

 private:
  /// A post's objects, by their first batches.
  using Moves = std::map<std::size_t, ObjectMove>;

  void run(TransferJob& job, std::size_t batch) override {
    const TransferPlan& plan = job.plan();
    const auto segments = plan.batch(batch);
    std::vector<iovec> pieces;
    pieces.reserve(segments.size());
    for (const Segment& segment : segments) pieces.push_back({segment.local_data(), segment.bytes});
    auto& [first_batch, move] = move_of(job, batch);
    const auto give_up = [&] { return job.give_up(); };
    // Bytes that a retry moves again are no progress, or a throttled request would never time out.
    const ObjectMove::OnProgress on_progress =
        [this, furthest = std::size_t{0}](std::size_t bytes) mutable {
          if (bytes > furthest) count_progress();
          furthest = std::max(furthest, bytes);
        };
    try {
      if (plan.writes()) {
        move.write(batch - first_batch, pieces, give_up, on_progress);
      } else {
        move.read(segments.front().remote, pieces, give_up, on_progress);
      }
    } catch (const S3Unconfirmed&) {
      job.add_straggler();
      throw;
    } catch (const S3Refusal& refusal) {
      // The request has already failed with its timeout, which does not know the cause.
      if (refusal.is_throttling()) {
        engine_.warn(fmt::format("the S3 server throttled a request until its end: status {} {}",
                                 refusal.status, printable(refusal.code)));
      }
      throw;
    }
  }

  Moves::value_type& move_of(const TransferJob& job, std::size_t batch) {
    const TransferPlan& plan = job.plan();
    const Segment& segment = plan.batch(batch).front();
    const auto batches = std::ranges::equal_range(
        plan.batch_ends, object_of(plan, segment), {},
        [&](std::size_t end) { return object_of(plan, plan.segments[end - 1]); });
    const auto first = static_cast<std::size_t>(batches.begin() - plan.batch_ends.begin());
    const auto object = plan.remote[segment.remote_region]->backing();
    const std::lock_guard lock(mutex_);
    return *posts_.at(&job)->try_emplace(first, object->bucket, object->key, batches.size()).first;
  }

  /// A server keeps, and bills, the parts of an unfinished upload until it is told to free them.
  void end_post(const TransferJob* job, const std::shared_ptr<Moves>& moves) {
    const std::lock_guard lock(mutex_);
    // The job may have been posted again already.
    if (const auto post = posts_.find(job); post != posts_.end() && post->second == moves) {
      posts_.erase(post);
    }
    std::erase_if(clean_ups_, [](const auto& clean_up) {
      return clean_up.wait_for(Seconds(0)) == std::future_status::ready;
    });
    for (auto& [first_batch, move] : *moves) {
      if (auto call = move.clean_up()) {
        clean_ups_.push_back(std::async(std::launch::async, [this, call = std::move(call)] {
          try {
            call();
          } catch (const Error& error) {
            engine_.warn(fmt::format("an unfinished upload's parts may remain: {}", error.what()));
          }
        }));
      }
    }
  }

  TransferEngine& engine_;
  std::mutex mutex_;
  std::map<const TransferJob*, std::shared_ptr<Moves>> posts_;
  std::vector<std::future<void>> clean_ups_;
};

class S3 final : public Transport {
 public:
  explicit S3(TransferEngine& engine)
      : Transport(
            {.info = {.name = "s3",
                      .summary = "this agent's objects, in ranged reads and multipart uploads",
                      .remote_kinds = {MemoryKind::object}},
             .rank = 70}),
        engine_(engine) {}

  std::shared_ptr<Link> connect(Connection& /*self*/, const std::string& /*handshake*/) override {
    return std::make_shared<S3Link>(engine_);
  }

 private:
  TransferEngine& engine_;
};

}  // namespace

namespace transports {
std::unique_ptr<Transport> s3(TransferEngine& engine) {
  return std::make_unique<S3>(engine);
}
}  // namespace transports

}  // namespace gpuyard::transfer::detail
