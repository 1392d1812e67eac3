#include "transfer/transports/cma/hatch.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>

#include "transfer/aliasing.hpp"
#include "transfer/shared_memory.hpp"

namespace gpuyard::transfer::detail {
namespace {

std::size_t page_bytes() {
  return static_cast<std::size_t>(::getpagesize());
}

bool runs_on_amd() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

}  // namespace

Latch::Latch()
    : file_(make_shared_memory(page_bytes())),
      page_(map_shared_memory(file_.get(), page_bytes(), true)) {}

Latch::~Latch() {
  std::atomic_ref(*static_cast<std::size_t*>(page_.get())) = SIZE_MAX;
}

Hatch::Hatch(int pid, int latch_fd, Guard guard)
    : memory_(::open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDWR | O_CLOEXEC)) {
  const auto is_the_target = [&] {
    std::uint64_t value = 0;
    return ::pread(memory_.get(), &value, sizeof value, static_cast<off_t>(guard.address)) > 0 &&
           value == guard.value;
  };
  if (latch_fd < 0 || !is_the_target()) return;
  const UniqueFd latch(::open(fmt::format("/proc/{}/fd/{}", pid, latch_fd).c_str(),
                              O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!latch || !is_the_target()) return;

  // The target's page follows one of ours, so that it can change the last length and nothing else.
  const std::size_t page = page_bytes();
  void* own = ::mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (own == MAP_FAILED) return;
  pages_ = {own, [page](void* mapped) { ::munmap(mapped, 2 * page); }};
  std::byte* border = static_cast<std::byte*>(own) + page;
  if (::mmap(border, page, PROT_READ, MAP_SHARED | MAP_FIXED, latch.get(), 0) == MAP_FAILED) return;
  pieces_ = reinterpret_cast<iovec*>(border - offsetof(iovec, iov_len)) - 1;
}

bool Hatch::move(bool writes, iovec local, std::uint64_t remote) {
  const auto here = reinterpret_cast<std::uintptr_t>(local.iov_base);
  const bool aliases = writes ? copy_aliases(here, 0, remote) : copy_aliases(remote, 0, here);
  if (aliases && runs_on_amd()) return false;
  if (pieces_ == nullptr || in_use_.test_and_set(std::memory_order_acquire)) return false;
  pieces_[0] = local;
  const ssize_t moved =
      (writes ? ::pwritev : ::preadv)(memory_.get(), pieces_, 2, static_cast<off_t>(remote));
  in_use_.clear(std::memory_order_release);
  return moved == static_cast<ssize_t>(local.iov_len);
}

}  // namespace gpuyard::transfer::detail
