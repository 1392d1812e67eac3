#pragma once

// The bare loops: no checks, no deadlines, and lists that were built beforehand.

#include <sys/uio.h>

#include <cstdint>
#include <vector>

namespace gpuyard::bench {

inline constexpr std::size_t pool_bytes = 128U << 20U;

struct Shape {
  std::size_t count;
  std::size_t bytes;

  /// Distinct random blocks of a pool; the same for the same seed.
  [[nodiscard]] std::vector<std::uint64_t> offsets(unsigned seed) const;
  [[nodiscard]] std::vector<iovec> pieces(std::uint64_t pool, unsigned seed) const;
};

using Pieces = std::vector<iovec>;

/// The blocks of one transfer, in pairs of equal length. In a file, `remote` holds offsets.
struct Blocks {
  Pieces local;
  Pieces remote;

  /// The same bytes in batches of about `bytes`, for threads to share.
  [[nodiscard]] std::vector<Blocks> cut(std::size_t bytes) const;
};

/// Touched, on huge pages where the kernel gives them.
std::byte* make_pool();

void bare_memcpy(bool writes, const Blocks& blocks);
void bare_cma(bool writes, int pid, const Blocks& blocks);
void bare_file(bool writes, int fd, const Blocks& blocks);

/// Vectored TCP: a header that names one of `shapes`, the data, and for a write one byte back. Both
/// ends spin. The target returns when the connection ends.
void bare_tcp(bool writes, int socket, std::uint8_t shape, const Pieces& local);
void serve_bare_tcp(int socket, const std::vector<Pieces>& shapes);

}  // namespace gpuyard::bench
