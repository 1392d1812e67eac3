#include "transfer/staging/staged_link.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "transfer/connection.hpp"
#include "transfer/engine.hpp"
#include "transfer/metadata/blob.hpp"
#include "transfer/pool.hpp"
#include "transfer/staging/lane.hpp"

namespace gpuyard::transfer::detail {
namespace {

/// How often a waiting batch looks whether its job has failed.
constexpr std::chrono::milliseconds glance{5};

/// What one batch in progress owns.
struct Slot {
  std::uint32_t number = 0;
  std::unique_ptr<Lane> lane;
  RegionPointer lane_region;
  RegionPointer bounce;  ///< the peer's lane of the same number
};

std::uint32_t number_of(const RegionPointer& region, std::vector<RegionPointer>& regions) {
  if (regions.empty() || regions.back() != region) regions.push_back(region);
  return static_cast<std::uint32_t>(regions.size() - 1);
}

class StagedLink final : public PooledLink {
 public:
  StagedLink(TransferEngine& engine, Connection& connection, Transport& transport,
             std::shared_ptr<Link> host_link)
      : PooledLink(std::make_shared<Pool>("gpuyard-stage", Lane::count), Batches::may_block,
                   {Lane::min_bytes, max_extents}, {100e-6, 5e-6, 3e9}),
        engine_(engine),
        connection_(connection),
        transport_(transport),
        host_link_(std::move(host_link)) {
    for (std::uint32_t number = 0; number < Lane::count; ++number) idle_.push_back({number});
  }

  /// Small batches overlap best with the wire. Scattered pages go in larger ones, because each
  /// batch costs a driver call and a round trip.
  void cut(TransferPlan& plan) override {
    BatchLimits batch = limits();
    if (plan.segments.size() > plan.bytes / Lane::min_bytes) {
      batch.bytes =
          std::clamp<std::uint64_t>(plan.bytes / Lane::count + 1, Lane::min_bytes, Lane::max_bytes);
    }
    plan.cut(batch);
  }

  [[nodiscard]] std::uint64_t progress() const override {
    return Link::progress() + host_link_->progress();
  }

  [[nodiscard]] bool force_cancel_disconnects() const override {
    return host_link_->force_cancel_disconnects();
  }

  void close() override {
    pool().close();
    for (Slot& slot : idle_) empty(slot);
  }

 private:
  void run(TransferJob& job, std::size_t batch) override {
    Slot slot = take_slot();
    try {
      carry(job, job.plan().batch(batch), slot);
    } catch (...) {
      empty(slot);  // a straggler may yet write to its buffers
      return_slot(std::move(slot));
      throw;
    }
    return_slot(std::move(slot));
  }

  void carry(TransferJob& job, std::span<const Segment> segments, Slot& slot) {
    const TransferPlan& plan = job.plan();
    const bool local = plan.local_kind == MemoryKind::device;
    const bool remote = plan.remote_kind == MemoryKind::device;
    std::uint64_t bytes = 0;
    for (const Segment& segment : segments) bytes += segment.bytes;
    if (local && (!slot.lane || slot.lane->size() < bytes)) {
      if (slot.lane_region) engine_.discard(*std::exchange(slot.lane_region, nullptr));
      slot.lane = std::make_unique<Lane>(
          engine_, plan.local[segments[0].local_region]->backing()->owning_device(), bytes);
      slot.lane_region = slot.lane->register_with(engine_.regions(), Access::local_only);
    }
    if (remote && (!slot.bounce || slot.bounce->range.bytes < bytes)) {
      const auto record = ask(job, FrameKind::bounce, segments, slot);
      Decoder decoder(record, "the peer's reply");
      slot.bounce = std::make_shared<RegionEntry>(get_region(decoder));
    }
    if (plan.writes()) {
      if (local) copy(job, Lane::from_device, segments, slot);
      move(job, host_plan(plan, segments, slot));
      if (remote) ask(job, FrameKind::to_device, segments, slot);
    } else {
      if (remote) ask(job, FrameKind::from_device, segments, slot);
      move(job, host_plan(plan, segments, slot));
      if (local) copy(job, Lane::to_device, segments, slot);
    }
  }

  void copy(TransferJob& job, Lane::Direction direction, std::span<const Segment> segments,
            Slot& slot) {
    const TransferPlan& plan = job.plan();
    std::vector<Lane::Piece> pieces;
    pieces.reserve(segments.size());
    for (const Segment& segment : segments) {
      pieces.push_back(
          {plan.local[segment.local_region].get(), plan.local_offset(segment), segment.bytes});
    }
    try {
      slot.lane->copy(direction, pieces, Deadline::after(engine_.options().request_timeout));
    } catch (const Timeout&) {
      job.add_straggler();
      throw;
    }
  }

  /// The batch with each side's device memory replaced by its lane.
  static TransferPlan host_plan(const TransferPlan& plan, std::span<const Segment> segments,
                                const Slot& slot) {
    const bool local = plan.local_kind == MemoryKind::device;
    const bool remote = plan.remote_kind == MemoryKind::device;
    TransferPlan host{.operation = plan.operation,
                      .remote_kind = remote ? MemoryKind::host : plan.remote_kind};
    for (const Segment& segment : segments) {
      host.add({local ? slot.lane_region->range.address + host.bytes : segment.local,
                remote ? slot.bounce->range.address + host.bytes : segment.remote, segment.bytes,
                number_of(local ? slot.lane_region : plan.local[segment.local_region], host.local),
                number_of(remote ? slot.bounce : plan.remote[segment.remote_region], host.remote)});
    }
    return host;
  }

  void move(TransferJob& job, TransferPlan plan) {
    connection_.prepare(transport_, *host_link_, plan);
    const auto part = std::make_shared<TransferJob>(engine_, connection_.shared_from_this(),
                                                    host_link_, std::move(plan), job.route());
    part->post({.timeout = Seconds::max()});
    while (part->wait(Deadline::after(glance)) == State::in_progress) {
      if (const auto give_up = job.give_up())
        part->fail({State::cancelled, "the request has failed"}, *give_up);
    }
    const TransferPlan& whole = job.plan();
    if (!part->fenced() && whole.writes() && whole.remote_kind != MemoryKind::device) {
      job.add_straggler();
    }
    if (const auto failure = part->failure()) failure->raise();
  }

  std::string ask(TransferJob& job, FrameKind kind, std::span<const Segment> segments,
                  const Slot& slot) {
    const TransferPlan& plan = job.plan();
    if (job.give_up()) throw Error("the request has failed");
    auto answer = connection_.begin_asking(
        {kind, plan_extents(plan, segments), std::string(bytes_of(slot.number))});
    while (answer.wait_for(glance) != std::future_status::ready) {
      if (!job.give_up().value_or(Deadline::never()).passed()) continue;
      if (kind == FrameKind::to_device) job.add_straggler();
      throw Timeout("the peer did not answer");
    }
    Reply reply = answer.get();
    if (reply.kind == ReplyKind::ok) return std::move(reply.text);
    throw Error(fmt::format("'{}' refused: {}", connection_.peer_name(), printable(reply.text)));
  }

  Slot take_slot() {
    const std::lock_guard lock(mutex_);
    Slot slot = std::move(idle_.back());
    idle_.pop_back();
    return slot;
  }

  void return_slot(Slot slot) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(slot));
  }

  void empty(Slot& slot) {
    if (slot.lane_region) engine_.discard(*slot.lane_region);
    slot = {slot.number};
  }

  TransferEngine& engine_;
  Connection& connection_;
  Transport& transport_;
  const std::shared_ptr<Link> host_link_;
  std::mutex mutex_;
  std::vector<Slot> idle_;  ///< as many as the pool has threads
};

}  // namespace

std::shared_ptr<Link> make_staged_link(TransferEngine& engine, Connection& connection,
                                       Transport& transport, std::shared_ptr<Link> host_link) {
  return std::make_shared<StagedLink>(engine, connection, transport, std::move(host_link));
}

}  // namespace gpuyard::transfer::detail
