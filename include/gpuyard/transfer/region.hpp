#pragma once

#include <cstddef>
#include <memory>

#include "gpuyard/deadline.hpp"
#include "gpuyard/transfer/descriptors.hpp"

namespace gpuyard::transfer {

namespace detail {
class TransferEngine;
struct RegionEntry;
}  // namespace detail

/// By default, cancelling and deregistering wait this long for a silent peer.
inline constexpr Seconds default_timeout{5};

/// Access says what peers may do with a region. The region's own agent may always use it as the
/// local side of a request.
enum class Access : std::uint8_t { read_write, read_only, local_only };

/// A Region is registered memory, a part of a file, or an object. Destroying the handle deregisters
/// it.
class Region {
 public:
  Region() = default;
  Region(Region&&) noexcept = default;
  Region& operator=(Region&& other) noexcept;
  ~Region();

  /// Returns a descriptor of the whole region. OpenCL memory has no address, so it gets a synthetic
  /// one.
  [[nodiscard]] Descriptor descriptor() const;

  [[nodiscard]] Descriptor slice(std::uint64_t offset, std::uint64_t bytes) const {
    return descriptor().slice(offset, bytes);
  }

  [[nodiscard]] std::uint64_t size() const { return descriptor().bytes; }

  /// Returns the memory's address, or null unless this is host memory.
  [[nodiscard]] std::byte* data() const;

  /// Returns an owner that keeps the memory of Agent::allocate() mapped after deregistration.
  /// Returns null for other regions.
  [[nodiscard]] std::shared_ptr<void> share_memory() const;

  /// Declares that the memory must not change, so that this agent refuses to read into it.
  void mark_immutable() const;

  /// Ends every request that uses the region, here and in peers. After this returns, no request
  /// touches the memory again. Throws Timeout if a silent peer may still do so, which only `ipc`
  /// and `ucx` allow; the destructor warns instead. The library then keeps whatever memory it
  /// owns, and a later call waits again. In either case the handle is empty afterwards.
  void deregister(Deadline deadline = Deadline::after(default_timeout));

 private:
  friend class Agent;
  Region(std::shared_ptr<detail::TransferEngine> engine,
         std::shared_ptr<detail::RegionEntry> entry);

  std::shared_ptr<detail::TransferEngine> engine_;
  std::shared_ptr<detail::RegionEntry> entry_;
};

}  // namespace gpuyard::transfer
