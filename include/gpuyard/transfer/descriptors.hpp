#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "gpuyard/error.hpp"

namespace gpuyard::transfer {

enum class MemoryKind : std::uint8_t { host, device, file, object };

std::string_view to_string(MemoryKind kind);

/// A descriptor lies in no registered region.
class NotRegistered : public InputError {
 public:
  using InputError::InputError;
};

/// A range of memory, of a file or of an object.
struct Descriptor {
  MemoryKind kind = MemoryKind::host;
  std::uint64_t address = 0;  ///< in its owner's process; in a file or an object, the offset
  std::uint64_t bytes = 0;
  std::uint64_t id = 0;  ///< the device's index, the file descriptor, or the object's number

  static Descriptor host(const void* data, std::uint64_t size) {
    return {MemoryKind::host, reinterpret_cast<std::uintptr_t>(data), size};
  }

  /// Throws InputError past the end.
  [[nodiscard]] Descriptor slice(std::uint64_t offset, std::uint64_t size) const;

  bool operator==(const Descriptor&) const = default;
};

/// Descriptors of one kind, in order. A strided run costs as much to hold as one descriptor.
class DescriptorList {
 public:
  struct Run {
    Descriptor first;
    std::uint64_t stride = 0;
    std::uint64_t count = 1;
  };

  DescriptorList() = default;
  DescriptorList(const Descriptor& only) { add(only); }
  DescriptorList(std::initializer_list<Descriptor> descriptors);

  /// Throws InputError for a second kind, or a range that leaves the address space.
  DescriptorList& add(const Descriptor& descriptor) { return add_strided(descriptor, 0, 1); }

  /// Adds `count` descriptors like `first`, each starting `stride` bytes after the one before.
  DescriptorList& add_strided(const Descriptor& first, std::uint64_t stride, std::uint64_t count);

  void reserve(std::size_t runs) { runs_.reserve(runs); }

  /// The number of descriptors, with every run counted in full.
  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] const std::vector<Run>& runs() const { return runs_; }

 private:
  std::vector<Run> runs_;
  std::uint64_t size_ = 0;
};

}  // namespace gpuyard::transfer
