#include "gpuyard/transfer/descriptors.hpp"

#include <fmt/format.h>

namespace gpuyard::transfer {

std::string_view to_string(MemoryKind kind) {
  switch (kind) {
    case MemoryKind::host:
      return "host";
    case MemoryKind::device:
      return "device";
    case MemoryKind::file:
      return "file";
    case MemoryKind::object:
      return "object";
  }
  return "unknown";
}

Descriptor Descriptor::slice(std::uint64_t offset, std::uint64_t size) const {
  if (offset > bytes || size > bytes - offset) {
    throw InputError(fmt::format("{} bytes at offset {} do not fit in a range of {} bytes", size,
                                 offset, bytes));
  }
  return {kind, address + offset, size, id};
}

DescriptorList::DescriptorList(std::initializer_list<Descriptor> descriptors) {
  for (const auto& descriptor : descriptors) add(descriptor);
}

DescriptorList& DescriptorList::add_strided(const Descriptor& first, std::uint64_t stride,
                                            std::uint64_t count) {
  if (count == 0) return *this;
  if (!runs_.empty() && runs_.front().first.kind != first.kind) {
    throw InputError(fmt::format("a list of {} descriptors cannot take a {} descriptor",
                                 to_string(runs_.front().first.kind), to_string(first.kind)));
  }
  std::uint64_t end = 0;
  std::uint64_t size = 0;
  if (__builtin_mul_overflow(stride, count - 1, &end) ||
      __builtin_add_overflow(end, first.address, &end) ||
      __builtin_add_overflow(end, first.bytes, &end) ||
      __builtin_add_overflow(size_, count, &size)) {
    throw InputError(fmt::format("descriptor {} runs past the end of the address space", size_));
  }
  runs_.push_back({first, stride, count});
  size_ = size;
  return *this;
}

}  // namespace gpuyard::transfer
