#include "base/pages.hpp"

#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <new>

namespace gpuyard {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t huge_page_bytes = std::size_t{2} << 20U;
/// The small pages that make up one huge page take about this long to fault in.
constexpr std::chrono::microseconds slow_fault{1000};
constexpr std::chrono::seconds pause_after_slow_fault{2};

// A huge page is usually far cheaper than its small pages. It is far dearer where the kernel must
// first compact memory, or where a hypervisor has taken free huge pages back. So the first one of
// each array is timed, and a slow one turns huge pages off for a while.
void use_huge_pages_if_cheap(void* address, std::size_t bytes) {
  static std::atomic<Clock::time_point> paused_until;
  const auto start = Clock::now();
  if (start < paused_until.load()) return;
  ::madvise(address, bytes, MADV_HUGEPAGE);
  void* first = address;
  std::size_t space = bytes;
  if (std::align(huge_page_bytes, huge_page_bytes, first, space) == nullptr) return;
  *static_cast<volatile char*>(first) = 0;
  const auto end = Clock::now();
  if (end - start < slow_fault) return;
  paused_until = end + pause_after_slow_fault;
  ::madvise(address, bytes, MADV_NOHUGEPAGE);
}

void* map_pages(std::size_t bytes) {
  void* address =
      ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  return address;
}

}  // namespace

void* allocate_pages(std::size_t bytes) {
  void* address = map_pages(bytes);
  ::madvise(address, bytes, MADV_HUGEPAGE);
  return address;
}

void* allocate_lasting_pages(std::size_t bytes) {
  void* address = map_pages(bytes);
  use_huge_pages_if_cheap(address, bytes);
  return address;
}

void free_pages(void* address, std::size_t bytes) noexcept {
  ::munmap(address, bytes);
}

}  // namespace gpuyard
