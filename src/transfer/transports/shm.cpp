// Memory that the library allocated, mapped by the peer.

#include "transfer/connection.hpp"
#include "transfer/engine.hpp"
#include "transfer/pool.hpp"
#include "transfer/shared_memory.hpp"
#include "transfer/transports/shm/copy.hpp"

namespace gpuyard::transfer::detail {
namespace {

/// A request this large would only push everything else out of the caches.
constexpr std::uint64_t cold_bytes = 8U << 20U;

class ShmLink final : public PooledLink {
 public:
  ShmLink(TransferEngine& engine, Connection& connection)
      : PooledLink(engine.copy_pool(), Batches::never_block, {1U << 20U, 1024}, {1e-6, 2e-8, 1e10}),
        connection_(connection) {}

  std::shared_ptr<void> attach(const RegionRecord& region, const RegionKey& key) override {
    return map_shared_memory(key.fd, region.range.bytes, region.access == Access::read_write);
  }

 private:
  void run(TransferJob& job, std::size_t batch) override {
    const TransferPlan& plan = job.plan();
    const auto copy_of = [&](const Segment& segment) {
      std::byte* remote = plan.access<std::byte>(segment) + plan.remote_offset(segment);
      return plan.writes() ? Copy{remote, segment.local_data(), segment.bytes}
                           : Copy{segment.local_data(), remote, segment.bytes};
    };
    const auto segments = plan.batch(batch);
    const bool cold = plan.bytes >= cold_bytes;
    for (std::size_t i = 0; i < segments.size(); ++i) {
      if (cold) {
        copy_past_caches(copy_of(segments[i]),
                         copy_of(segments[std::min(i + 1, segments.size() - 1)]));
      } else {
        copy_through_caches(copy_of(segments[i]));
      }
    }
    if (cold) finish_copies_past_caches();
    // The mapping outlives its owner, so copying to a dead peer would seem to work.
    if (batch + 1 == plan.batch_ends.size()) connection_.require_peer();
  }

  Connection& connection_;
};

class Shm final : public Transport {
 public:
  explicit Shm(TransferEngine& engine)
      : Transport({.info = {.name = "shm",
                            .summary = "memory from Agent::allocate(), mapped by the peer",
                            .remote_kinds = {MemoryKind::host},
                            .one_sided = true,
                            .always_fences = true},
                   .rank = 20,
                   .maps_pages = true}),
        engine_(engine) {}

  std::string unsupported_reason(const Shape& shape) override {
    return shape.remote_mappable ? "" : "the remote memory did not come from allocate()";
  }

  std::shared_ptr<Link> connect(Connection& connection, const std::string& /*handshake*/) override {
    return std::make_shared<ShmLink>(engine_, connection);
  }

  RegionKey key(const RegionEntry& region) override {
    if (!region.mappable) throw Unavailable("the region cannot be mapped");
    return {.fd = region.backing()->memfd.get()};
  }

 private:
  TransferEngine& engine_;
};

}  // namespace

namespace transports {
std::unique_ptr<Transport> shm(TransferEngine& engine) {
  return std::make_unique<Shm>(engine);
}
}  // namespace transports

}  // namespace gpuyard::transfer::detail
