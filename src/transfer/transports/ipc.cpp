// Device memory of a process on this host, mapped by HIP or CUDA IPC.

#include <fcntl.h>
#include <unistd.h>

#include "device/batch_copier.hpp"
#include "device/sharing.hpp"
#include "transfer/connection.hpp"
#include "transfer/engine.hpp"
#include "transfer/pool.hpp"

namespace gpuyard::transfer::detail {
namespace {

/// A peer's region, as each of our devices has mapped it.
class Import {
 public:
  Import(const Descriptor& range, const RegionKey& key, bool same_process)
      : range_(range), description_(key.bytes), same_process_(same_process) {
    if (key.fd < 0 || same_process) return;
    chunks_ = UniqueFd(::fcntl(key.fd, F_DUPFD_CLOEXEC, 0));
    if (!chunks_) throw Unavailable("the peer's key cannot be kept: " + errno_text(errno));
  }

  /// Throws Unavailable, with the same reason every time.
  Buffer on(const Device& device) {
    const std::lock_guard lock(mutex_);
    const DeviceId id = device.info().id;
    if (failures_.contains(id)) throw Unavailable(failures_.at(id));
    try {
      if (!buffers_.contains(id)) buffers_.emplace(id, open(device));
    } catch (const Error& error) {
      throw Unavailable(failures_[id] = error.what());
    }
    return buffers_.at(id);
  }

 private:
  Buffer open(const Device& device) {
    if (same_process_) return borrow(device);
    // The chunks have been taken, so a second device copies to and from the first one's mapping.
    if (is_virtual_memory(description_) && !buffers_.empty()) return buffers_.begin()->second;
    const UniqueFd chunks = std::move(chunks_);
    return map_shared_buffer(device, description_, chunks.get());
  }

  /// IPC handles do not open within the process that made them.
  [[nodiscard]] Buffer borrow(const Device& device) const {
    void* address = reinterpret_cast<void*>(range_.address);
    const Device owner = device_that_owns(device.info().id.api, address, range_.id);
    const bool is_mapped = device.enable_peer_access(owner) && !is_virtual_memory(description_);
    return (is_mapped ? device : owner).borrow(address, range_.bytes);
  }

  const Descriptor range_;
  const std::string description_;
  const bool same_process_;
  UniqueFd chunks_;
  std::mutex mutex_;
  std::map<DeviceId, Buffer> buffers_;
  std::map<DeviceId, std::string> failures_;
};

class IpcLink final : public PooledLink {
 public:
  IpcLink(TransferEngine& engine, Connection& connection)
      : PooledLink(std::make_shared<Pool>("gpuyard-ipc", 1), Batches::may_block, {1U << 30U, 16384},
                   {15e-6, 0.2e-6, 3e10}),
        engine_(engine),
        connection_(connection),
        copiers_([&engine](const std::string& warning) { engine.warn(warning); }) {}

  std::shared_ptr<void> attach(const RegionRecord& region, const RegionKey& key) override {
    const bool same_process = connection_.control().pid() == ::getpid();
    return std::make_shared<Import>(region.range, key, same_process);
  }

  void prepare(TransferPlan& plan) override {
    const Segment* last = nullptr;
    for (const Segment& segment : plan.segments) {
      if (last == nullptr || !same_regions(*last, segment)) {
        plan.access<Import>(segment)->on(
            plan.local[segment.local_region]->backing()->owning_device());
      }
      last = &segment;
    }
  }

  void close() override { pool().close(); }

 private:
  static bool same_regions(const Segment& a, const Segment& b) {
    return a.local_region == b.local_region && a.remote_region == b.remote_region;
  }

  void run(TransferJob& job, std::size_t batch) override {
    try {
      copiers_.run([&] { collect(job.plan(), batch); },
                   Deadline::after(engine_.options().request_timeout));
    } catch (const Timeout&) {
      job.add_straggler();
      throw;
    }
    // The mapping outlives its owner, so copying to a dead peer would seem to work.
    connection_.require_peer();
  }

  void collect(const TransferPlan& plan, std::size_t batch) {
    const Segment* last = nullptr;
    BatchCopier* copier = nullptr;
    Buffer ours;
    Buffer theirs;
    for (const Segment& segment : plan.batch(batch)) {
      if (last == nullptr || !same_regions(*last, segment)) {
        const auto backing = plan.local[segment.local_region]->backing();
        copier = &copiers_.of(backing->owning_device());
        ours = backing->buffer;
        theirs = plan.access<Import>(segment)->on(backing->owning_device());
      }
      last = &segment;
      const Buffer local = ours.slice(plan.local_offset(segment), segment.bytes);
      const Buffer remote = theirs.slice(plan.remote_offset(segment), segment.bytes);
      copier->copy(plan.writes() ? remote : local, plan.writes() ? local : remote);
    }
  }

  TransferEngine& engine_;
  Connection& connection_;
  BatchCopiers copiers_;  ///< Only the pool's one thread uses these.
};

class Ipc final : public Transport {
 public:
  explicit Ipc(TransferEngine& engine)
      : Transport({.info = {.name = "ipc",
                            .summary = "device memory on this host, by HIP or CUDA IPC",
                            .remote_kinds = {MemoryKind::device},
                            .one_sided = true,
                            .always_fences = true},
                   .rank = 10,
                   .fences_silent_peers = false,
                   .moves_device_memory = true}),
        engine_(engine) {}

  std::string unsupported_reason(const Shape& shape) override {
    if (shape.local != MemoryKind::device) return "the local side is not device memory";
    if (!shape.local_api || shape.local_api != shape.remote_api)
      return "the two sides do not both use HIP or both use CUDA";
    return shape.local_api == Api::opencl ? "OpenCL has no IPC" : "";
  }

  std::shared_ptr<Link> connect(Connection& connection, const std::string& /*handshake*/) override {
    return std::make_shared<IpcLink>(engine_, connection);
  }

  RegionKey key(const RegionEntry& region) override try {
    const auto backing = region.backing();
    const auto shared =
        std::make_shared<SharedBuffer>(share_buffer(backing->owning_device(), backing->buffer));
    return {shared->description, shared->chunks.get(), shared};
  } catch (const Error& error) {
    throw Unavailable(error.what());
  }

 private:
  TransferEngine& engine_;
};

}  // namespace

namespace transports {
std::unique_ptr<Transport> ipc(TransferEngine& engine) {
  return std::make_unique<Ipc>(engine);
}
}  // namespace transports

}  // namespace gpuyard::transfer::detail
