#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "transfer/transports/file/open_file.hpp"

namespace gpuyard::transfer::detail {

/// A FileExtent is contiguous in a file, and may be scattered in memory.
struct FileExtent {
  std::shared_ptr<OpenFile> file;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  std::span<iovec> pieces;
  std::uint64_t done = 0;
};

inline constexpr unsigned ring_entries = 256;

class Ring;

/// Rings lends an io_uring to each thread that needs one. It is thread-safe.
class Rings {
 public:
  /// Submits up to ring_entries extents at once, and sets how much of each is done. The caller must
  /// move the rest, which is everything where the kernel has no io_uring.
  void try_to_move(bool writes, std::span<FileExtent> extents);

  /// Closes the rings that are not in use.
  void close();

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Ring>> idle_;
};

}  // namespace gpuyard::transfer::detail
