#pragma once

#include <span>

#include "device/batch_copier.hpp"
#include "transfer/regions.hpp"

namespace gpuyard::transfer::detail {

class TransferEngine;

/// A Lane is a pinned host buffer through which one batch at a time passes to or from device
/// memory.
class Lane {
 public:
  /// While one lane is being filled, one is on the wire and one is being emptied.
  static constexpr int count = 3;
  static constexpr std::size_t min_bytes = 2U << 20U;
  static constexpr std::size_t max_bytes = 16U << 20U;

  enum Direction { to_device, from_device };

  struct Piece {
    const RegionEntry* region;
    std::uint64_t offset;
    std::uint64_t bytes;
  };

  /// Makes a lane that holds a batch of `batch_bytes`, or else max_bytes.
  Lane(TransferEngine& engine, const Device& device, std::uint64_t batch_bytes);

  [[nodiscard]] std::size_t size() const { return pinned_.size(); }

  /// Registers the buffer. The entry keeps the buffer alive even after it has been removed.
  [[nodiscard]] RegionPointer register_with(LocalRegions& regions, Access access) const;

  /// Copies the pieces, which lie back to back in the buffer. Throws Timeout, after which the copy
  /// may continue.
  void copy(Direction direction, std::span<const Piece> pieces, Deadline deadline);

 private:
  PinnedBuffer pinned_;
  BatchCopiers copiers_;
};

}  // namespace gpuyard::transfer::detail
