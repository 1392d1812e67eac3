// StreamDevice's memory: its own, borrowed, and shared between processes.

#include <fmt/format.h>

#include "base/text.hpp"
#include "device/stream/device.hpp"

namespace gpuyard::detail {
namespace {

struct StreamMemory final : Memory {
  StreamMemory(const DeviceImpl* owner, void* address, std::shared_ptr<void> keeps)
      : Memory(owner, address), manager(std::move(keeps)) {}

  std::shared_ptr<void> manager;
};

/// An IPC handle stands for a whole allocation, so the range within it travels too.
struct Exported {
  IpcHandle handle;
  std::uint64_t api;
  std::uint64_t offset;
  std::uint64_t bytes;
};

}  // namespace

std::optional<std::uint64_t> StreamDevice::free_bytes() {
  const Current current(*this);
  std::size_t free = 0;
  std::size_t total = 0;
  check(calls.memory_info(&free, &total), "read its free memory");
  return free;
}

Buffer StreamDevice::allocate(std::size_t bytes) {
  const Current current(*this);
  void* address = nullptr;
  check(calls.allocate(&address, bytes), "allocate " + format_bytes(bytes));
  return adopt(own(address, calls.free), bytes);
}

PinnedBuffer StreamDevice::allocate_pinned(std::size_t bytes) {
  const Current current(*this);
  void* address = nullptr;
  check(calls.allocate_pinned(&address, bytes, pinned_portable),
        fmt::format("pin {} of host memory", format_bytes(bytes)));
  return {own(address, calls.free_pinned), bytes};
}

Buffer StreamDevice::borrow(void* address, std::size_t bytes) {
  return {std::make_shared<StreamMemory>(this, address, shared_from_this()), 0, bytes};
}

Buffer StreamDevice::adopt(std::shared_ptr<void> manager, std::size_t bytes) {
  void* address = manager.get();
  return {std::make_shared<StreamMemory>(this, address, std::move(manager)), 0, bytes};
}

std::string StreamDevice::export_buffer(const Buffer& buffer) {
  const Current current(*this);
  void* base = nullptr;
  std::size_t size = 0;
  Exported exported{.api = static_cast<std::uint64_t>(info.id.api), .bytes = buffer.size()};
  Status status = calls.address_range(&base, &size, buffer.address());
  if (status == 0) status = calls.ipc_export(&exported.handle, base);
  if (status != 0) {
    throw Unavailable(fmt::format("{}: cannot share this memory with another process: {}",
                                  to_string(info.id), describe(status)));
  }
  exported.offset = static_cast<std::uint64_t>(static_cast<std::byte*>(buffer.address()) -
                                               static_cast<std::byte*>(base));
  if (exported.offset + exported.bytes > size) {
    throw Unavailable(
        fmt::format("{}: cannot share this memory with another process: it spans allocations",
                    to_string(info.id)));
  }
  return {reinterpret_cast<const char*>(&exported), sizeof(exported)};
}

Buffer StreamDevice::import_buffer(std::string_view text) {
  Exported exported{};
  if (text.size() != sizeof(exported)) throw InputError("this is not an exported buffer");
  std::memcpy(&exported, text.data(), sizeof(exported));
  if (exported.api != static_cast<std::uint64_t>(info.id.api)) {
    throw Unavailable(fmt::format("{} cannot map memory of another API", to_string(info.id)));
  }

  const Current current(*this);
  std::shared_ptr<void> mapping;
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(imports_, [](const auto& entry) { return entry.second.expired(); });
    auto& known = imports_[std::string(exported.handle.bytes, sizeof(exported.handle))];
    mapping = known.lock();
    if (!mapping) {
      void* base = nullptr;
      if (const Status status = calls.ipc_open(&base, exported.handle, ipc_lazy_peer_access)) {
        throw Unavailable(fmt::format("{}: cannot map another process's memory: {}",
                                      to_string(info.id), describe(status)));
      }
      known = mapping = own(base, calls.ipc_close);
    }
  }
  void* base = nullptr;
  std::size_t size = 0;
  check(calls.address_range(&base, &size, mapping.get()), "measure the mapped memory");
  return adopt(mapping, size).slice(exported.offset, exported.bytes);
}

}  // namespace gpuyard::detail
