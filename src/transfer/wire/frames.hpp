#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.hpp"

// After the challenge, an initiator sends frames, and the target answers each of them in order.
//
//   frame:  FrameHeader, the extents after the first, the body, and for `write` the data
//   reply:  ReplyHeader and its text; or for `data`, the data and a closing ReplyHeader
//
// The body of a `write` or `read` is padding. A target may send a read's back before the data.

namespace gpuyard::transfer::detail {

inline constexpr std::size_t max_extents = 1024;
inline constexpr std::size_t max_body_bytes = 16U << 20U;
inline constexpr std::size_t max_data_bytes = 16U << 20U;

/// One `attach` names at most this many regions, each of which may bring a file descriptor.
inline constexpr std::size_t max_attached = 128;

/// In `revoke` and `release`, this value stands in place of a region's id.
inline constexpr std::uint64_t every_region = 0;

/// An `unavailable` reply with this text means that the initiator should ask again. The target does
/// not wait for the work, because notifications would queue behind it.
inline constexpr std::string_view still_preparing = "it is still starting UCX or pinning memory";

/// A `handshake` with this body asks whether the target still means to be listed in a directory.
inline constexpr std::string_view listing_question = "listed?";

enum class FrameKind : std::uint16_t {
  write,
  read,
  notify,     ///< The body is the message.
  handshake,  ///< The body names a transport.
  attach,     ///< This asks that transport for keys to the extents' regions.
  release,    ///< This answers `revoke`: the first extent's region is no longer touched.
  bounce,     ///< This asks for a new pinned buffer near that region, for the lane in the body.
  to_device,  ///< This copies that lane's buffer to the extents.
  from_device,
  stragglers,  ///< The initiator is disconnecting, but what it has sent may still land.
};

enum class ReplyKind : std::uint32_t {
  ok,
  data,
  refused,
  unavailable,
  revoke,  ///< This comes unasked, between replies. `value` is a region being deregistered.
};

struct Extent {
  std::uint64_t region = 0;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

struct FrameHeader {
  static constexpr std::uint32_t expected_magic = 0x31465947;  // "GYF1"

  std::uint32_t magic = expected_magic;
  FrameKind kind = FrameKind::write;
  /// A target on the same host keeps off this core, which is the sender's.
  std::int16_t core = -1;
  std::uint32_t extent_count = 0;
  std::uint32_t body_bytes = 0;
  Extent first;  ///< The first extent is in the header, which saves a read for a single buffer.

  /// Throws InputError for garbage, and for sizes past the limits.
  void validate() const;
};

struct ReplyHeader {
  static constexpr std::uint32_t expected_magic = 0x31525947;  // "GYR1"

  std::uint32_t magic = expected_magic;
  ReplyKind kind = ReplyKind::ok;
  std::uint64_t value = 0;  ///< This is the number of bytes that follow.

  void validate() const;
};

struct Frame {
  FrameKind kind = FrameKind::write;
  std::vector<Extent> extents;
  std::string body;

  [[nodiscard]] FrameHeader header() const;

  /// Returns the sum of the extents' sizes. Throws InputError if it exceeds max_data_bytes.
  [[nodiscard]] std::uint64_t data_bytes() const;
};

struct Reply {
  ReplyKind kind = ReplyKind::ok;
  std::string text;
  std::vector<UniqueFd> descriptors;
};

}  // namespace gpuyard::transfer::detail
