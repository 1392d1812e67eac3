#pragma once

#include <cstddef>

namespace gpuyard {

/// Allocates zeroed memory directly from the kernel, in huge pages where the kernel grants them.
/// That makes a large array several times cheaper to fault in and to stream. Throws std::bad_alloc.
void* allocate_pages(std::size_t bytes);

/// Does the same for memory that stays, and takes small pages while huge ones are slow to get. Only
/// arrays that come and go can repay such a page, by handing it on to the next.
void* allocate_lasting_pages(std::size_t bytes);

void free_pages(void* address, std::size_t bytes) noexcept;

}  // namespace gpuyard
