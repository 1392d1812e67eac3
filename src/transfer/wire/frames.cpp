#include "transfer/wire/frames.hpp"

namespace gpuyard::transfer::detail {

void FrameHeader::validate() const {
  if (magic != expected_magic || kind > FrameKind::stragglers)
    throw InputError("the frame is not valid");
  if (extent_count > max_extents || body_bytes > max_body_bytes) {
    throw InputError("the frame is too large");
  }
}

void ReplyHeader::validate() const {
  if (magic != expected_magic || kind > ReplyKind::revoke) throw InputError("it sent garbage");
  if (kind != ReplyKind::revoke && value > max_body_bytes) {
    throw InputError("it sent an oversized reply");
  }
}

FrameHeader Frame::header() const {
  return {.kind = kind,
          .extent_count = static_cast<std::uint32_t>(extents.size()),
          .body_bytes = static_cast<std::uint32_t>(body.size()),
          .first = extents.empty() ? Extent{} : extents.front()};
}

std::uint64_t Frame::data_bytes() const {
  std::uint64_t total = 0;
  for (const auto& extent : extents) {
    if (extent.bytes > max_data_bytes - total) throw InputError("the frame is too large");
    total += extent.bytes;
  }
  return total;
}

}  // namespace gpuyard::transfer::detail
