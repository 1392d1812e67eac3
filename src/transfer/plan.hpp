#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "gpuyard/transfer/request.hpp"
#include "transfer/regions.hpp"

namespace gpuyard::transfer::detail {

class Link;

/// A ResolvedList is a descriptor list in which every run lies within one region.
struct ResolvedList {
  struct Run {
    std::uint64_t first_index;
    std::uint64_t address;
    std::uint64_t bytes;
    std::uint64_t stride;
    std::uint32_t region;
  };

  MemoryKind kind = MemoryKind::host;
  std::uint64_t size = 0;
  std::vector<Run> runs;
  std::vector<RegionPointer> regions;
};

/// Finds the region of each descriptor, or throws a NotRegistered that names the agent as `owner`.
ResolvedList resolve(const DescriptorList& list, const RegionIndex& index, std::string_view owner);

/// A Segment is a range of bytes that is contiguous on both sides.
struct Segment {
  std::uint64_t local;
  std::uint64_t remote;
  std::uint64_t bytes;
  std::uint32_t local_region;  ///< This is an index into the plan's regions.
  std::uint32_t remote_region;

  [[nodiscard]] std::byte* local_data() const { return reinterpret_cast<std::byte*>(local); }
};

/// A Grant is a peer's permission to access one of its regions by a one-sided transport. It lasts
/// until the peer revokes it.
struct Grant {
  const Link* link = nullptr;
  std::atomic<bool> revoked = false;
  /// The link has prepared a transfer with this grant, and so has mapped its device memory.
  std::atomic<bool> prepared = false;
  std::shared_ptr<void> access;  ///< The transport derived this from the region's key.
};

struct BatchLimits {
  std::uint64_t bytes;
  std::size_t segments;
};

/// A TransferPlan holds all that is computed once for a request, so that posting the request is
/// cheap.
struct TransferPlan {
  static constexpr std::uint64_t max_descriptors = std::uint64_t{1} << 26U;

  Operation operation = Operation::write;
  MemoryKind local_kind = MemoryKind::host;
  MemoryKind remote_kind = MemoryKind::host;
  std::uint64_t bytes = 0;
  std::uint64_t descriptors = 0;
  std::vector<Segment> segments;
  std::vector<RegionPointer> local;
  std::vector<RegionPointer> remote;
  /// There is one for each of `remote`, or none at all.
  std::vector<std::shared_ptr<Grant>> grants;
  std::vector<std::size_t> batch_ends;  ///< These are indices into `segments`.

  [[nodiscard]] bool writes() const { return operation == Operation::write; }

  /// Appends a segment, or lengthens the last one.
  void add(const Segment& segment);

  /// Groups the segments into batches, and splits those that are too long.
  void cut(BatchLimits limits);

  [[nodiscard]] std::span<const Segment> batch(std::size_t index) const;

  [[nodiscard]] std::uint64_t local_offset(const Segment& segment) const {
    return segment.local - local[segment.local_region]->range.address;
  }
  [[nodiscard]] std::uint64_t remote_offset(const Segment& segment) const {
    return segment.remote - remote[segment.remote_region]->range.address;
  }
  template <class T>
  [[nodiscard]] T* access(const Segment& segment) const {
    return static_cast<T*>(grants[segment.remote_region]->access.get());
  }
};

/// A Selection is the descriptors of a list at `indices`, or else all of them.
struct Selection {
  const ResolvedList& list;
  std::optional<std::span<const std::uint64_t>> indices;
};

/// Pairs the two sides and checks the access rights. Throws InputError.
TransferPlan make_plan(Operation operation, const Selection& local, const Selection& remote);

/// Throws InputError if a plan within one process would write to bytes that it also reads. Its
/// batches run in parallel and in any order, so the result would be corrupt.
void require_no_overlap(const TransferPlan& plan);

}  // namespace gpuyard::transfer::detail
