#pragma once

#include <cstdint>
#include <memory>

#include "base/file.hpp"

namespace gpuyard::transfer::detail {

/// Creates a memfd that cannot be resized, so that no mapping of it can fault. Throws Unavailable.
UniqueFd make_shared_memory(std::uint64_t bytes);

/// Maps `fd` until the last copy of the returned pointer is destroyed. Throws Unavailable.
std::shared_ptr<void> map_shared_memory(int fd, std::uint64_t bytes, bool writable);

/// Turns a mapping of `fd` into a private copy at the same address, which no other process's
/// mapping reaches. Other threads may use the memory meanwhile. Returns false if the kernel
/// refuses.
bool make_private(void* memory, int fd, std::uint64_t bytes);

}  // namespace gpuyard::transfer::detail
