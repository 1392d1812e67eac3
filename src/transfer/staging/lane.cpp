#include "transfer/staging/lane.hpp"

#include <algorithm>
#include <bit>

#include "transfer/engine.hpp"

namespace gpuyard::transfer::detail {

Lane::Lane(TransferEngine& engine, const Device& device, std::uint64_t batch_bytes)
    : pinned_(device.allocate_pinned(
          std::bit_ceil(std::clamp<std::uint64_t>(batch_bytes, min_bytes, max_bytes)))),
      copiers_([&engine](const std::string& warning) { engine.warn(warning); }) {}

RegionPointer Lane::register_with(LocalRegions& regions, Access access) const {
  auto backing = std::make_shared<Backing>();
  backing->memory = std::make_shared<PinnedBuffer>(pinned_);
  return regions.add(
      {.range = Descriptor::host(pinned_.data(), size()), .access = access, .is_staging = true},
      std::move(backing));
}

void Lane::copy(Direction direction, std::span<const Piece> pieces, Deadline deadline) {
  const auto collect = [&] {
    std::byte* host = pinned_.data();
    for (const Piece& piece : pieces) {
      const auto backing = piece.region->backing();
      BatchCopier& copier = copiers_.of(backing->owning_device());
      const Buffer part = backing->buffer.slice(piece.offset, piece.bytes);
      if (direction == to_device) {
        copier.upload(part, host);
      } else {
        copier.download(host, part);
      }
      host += piece.bytes;
    }
  };
  copiers_.run(collect, deadline);
}

}  // namespace gpuyard::transfer::detail
