#pragma once

#include <condition_variable>
#include <mutex>
#include <unordered_map>

#include "device/stream/device.hpp"
#include "transfer/transport.hpp"
#include "transfer/transports/ucx/api.hpp"

namespace gpuyard::transfer::detail {

using UcxGpu = std::shared_ptr<const gpuyard::detail::StreamDevice>;

/// Returns the CUDA or HIP device that holds a region of this agent, or null for other memory.
UcxGpu gpu_of(const RegionEntry& region);

ucs_memory_type_t ucx_memory_type(const RegionRecord& region);

/// A UcxDomains has a bit for each of a UCX context's memory domains, such as an RDMA device.
using UcxDomains = std::uint64_t;

/// Returns the domains that the memory behind a packed key is registered with. UCX has no call for
/// this, but the mask opens each key, and UCX keeps that format so that its releases work together.
UcxDomains domains_of_key(std::string_view key);

/// A GpuScope makes a GPU's context current in this thread, if there is a GPU. UCX calls the driver
/// from whichever thread drives it, and without a context it crashes or leaves out `cuda_ipc`.
class GpuScope {
 public:
  explicit GpuScope(const gpuyard::detail::StreamDevice* gpu);

 private:
  std::optional<gpuyard::detail::StreamDevice::Current> current_;
};

/// A UcxContext holds one agent's UCX context and the memory that is pinned in it. It is
/// thread-safe, and pinning one region does not hold up transfers of the others.
class UcxContext {
 public:
  struct Pinned {
    ucp_mem_h handle;
    UcxGpu gpu;
    UcxDomains domains = UINT64_MAX;  ///< Every bit is set if UCX cannot tell.
  };

  /// Starts UCX with `gpu` current, if that is not null. Throws Unavailable.
  UcxContext(TransferEngine& engine, const UcxGpu& gpu);

  /// Unpins everything and stops UCX, after the worker has been destroyed.
  void close();

  [[nodiscard]] ucp_context_h handle() const { return context_.get(); }

  /// Returns an owner that keeps UCX running after close().
  [[nodiscard]] std::shared_ptr<void> share() const { return context_; }

  /// Returns a mask with a bit for each ucs_memory_type_t that this UCX has a module for.
  [[nodiscard]] std::uint64_t memory_types() const { return memory_types_; }

  /// Returns the GPU of the first device region, for calls that concern no particular region.
  [[nodiscard]] const gpuyard::detail::StreamDevice* gpu() const { return current_gpu_; }

  /// Pins a region unless it is pinned, which can take seconds. Throws Unavailable.
  std::shared_ptr<const Pinned> pin(const RegionEntry& region);

  /// Returns whether pin() would return or throw at once.
  [[nodiscard]] bool is_settled(const RegionEntry& region) const;

  /// Returns null unless the region is pinned.
  [[nodiscard]] std::shared_ptr<const Pinned> find(const RegionEntry& region) const;

  /// Waits if the region is being pinned, and returns its pin for the caller to drop.
  std::shared_ptr<const Pinned> remove(const RegionEntry& region);

  [[nodiscard]] std::string pack_key(const Pinned& pinned) const;

 private:
  /// An entry with neither a pin nor a failure is being pinned.
  struct Entry {
    std::shared_ptr<const Pinned> pinned;
    std::string failure;
    Deadline retry_at = Deadline::never();

    [[nodiscard]] bool is_busy() const { return !pinned && failure.empty(); }
  };

  [[nodiscard]] bool is_busy(std::uint64_t region) const;
  std::shared_ptr<const Pinned> map(const RegionEntry& region, const UcxGpu& gpu) const;

  const UcxApi& api_;
  std::shared_ptr<ucp_context> context_;  ///< Each pin shares this.
  std::uint64_t memory_types_ = 0;
  std::atomic<const gpuyard::detail::StreamDevice*> current_gpu_;

  mutable std::mutex mutex_;
  std::condition_variable settled_;
  UcxGpu first_gpu_;
  bool closed_ = false;
  std::unordered_map<std::uint64_t, Entry> entries_;
};

}  // namespace gpuyard::transfer::detail
