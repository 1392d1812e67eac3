#include "transfer/shared_memory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.hpp"

namespace gpuyard::transfer::detail {

UniqueFd make_shared_memory(std::uint64_t bytes) {
  // The kernel would agree to any size, and kill a process when the pages are touched.
  struct sysinfo host{};
  if (::sysinfo(&host) == 0 && bytes / host.mem_unit > host.totalram + host.totalswap) {
    throw Unavailable(fmt::format("cannot allocate {}: this host has {}", format_bytes(bytes),
                                  format_bytes(host.totalram * host.mem_unit)));
  }
  UniqueFd fd(::memfd_create("gpuyard-region", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd || ::ftruncate(fd.get(), static_cast<off_t>(bytes)) != 0 ||
      ::fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw Unavailable(
        fmt::format("cannot allocate {}: {}", format_bytes(bytes), errno_text(errno)));
  }
  return fd;
}

std::shared_ptr<void> map_shared_memory(int fd, std::uint64_t bytes, bool writable) {
  struct stat file{};
  if (::fstat(fd, &file) != 0 || static_cast<std::uint64_t>(file.st_size) < bytes) {
    throw Unavailable("the shared memory is smaller than its region");
  }
  void* memory = ::mmap(nullptr, bytes, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) {
    throw Unavailable(fmt::format("cannot map {}: {}", format_bytes(bytes), errno_text(errno)));
  }
  ::madvise(memory, bytes, MADV_HUGEPAGE);
  return {memory, [bytes](void* mapped) { ::munmap(mapped, bytes); }};
}

bool make_private(void* memory, int fd, std::uint64_t bytes) {
  if (::mmap(memory, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd,
             0) == MAP_FAILED) {
    return false;
  }
  // A page shows the file until its first write, so each gets a write that changes nothing.
  const auto page_bytes = static_cast<std::uint64_t>(::getpagesize());
  for (std::uint64_t offset = 0; offset < bytes; offset += page_bytes) {
    __atomic_fetch_or(static_cast<volatile char*>(memory) + offset, 0, __ATOMIC_RELAXED);
  }
  return true;
}

}  // namespace gpuyard::transfer::detail
