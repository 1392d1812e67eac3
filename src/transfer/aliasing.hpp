#pragma once

#include <cstdint>

namespace gpuyard::transfer::detail {

/// Whether the kernel's copy (`rep movsb`) takes several times as long on AMD's cores: it does when
/// the destination lies just after the source, counted within a page.
constexpr bool copy_aliases(std::uint64_t from, std::uint64_t to) {
  const std::uint64_t ahead = (to - from) % 4096;
  return ahead > 0 && ahead < 32;
}

/// The same for a copy that passes through a buffer of the kernel's, from `offset` on.
constexpr bool copy_aliases(std::uint64_t from, std::uint64_t offset, std::uint64_t to) {
  return copy_aliases(from, offset) || copy_aliases(offset, to);
}

}  // namespace gpuyard::transfer::detail
