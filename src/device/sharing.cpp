// An IPC handle stands only for memory from cuMemAlloc or hipMalloc. PyTorch's expandable segments
// and vLLM's sleep mode map chunks of physical memory into a reserved range instead, and one tensor
// may span many chunks. Each chunk is exported by itself, and the importer maps them back to back.

#include "device/sharing.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "device/stream/device.hpp"

namespace gpuyard {
namespace {

using detail::Handle;
using detail::Status;
using detail::StreamDevice;

constexpr std::string_view virtual_memory_tag = "gpuyard-virtual-memory-1";
constexpr std::size_t descriptors_per_message = 64;

/// A description is the tag, one Layout, and a Chunk for each chunk in the order of their
/// addresses.
struct Layout {
  std::uint64_t api;
  std::uint64_t offset;  ///< The buffer starts this far into the first chunk.
  std::uint64_t bytes;
};

struct Chunk {
  std::uint64_t bytes;
  std::uint64_t is_on_fabric;  ///< Otherwise the next descriptor in the socket is its handle.
  detail::IpcHandle fabric_handle;
};

template <class Record>
void append_record(std::string& description, const Record& record) {
  description.append(reinterpret_cast<const char*>(&record), sizeof(record));
}

template <class Record>
Record take_record(std::string_view& description) {
  if (description.size() < sizeof(Record)) throw Unavailable("this is not a shared buffer");
  Record record{};
  description.copy(reinterpret_cast<char*>(&record), sizeof(record));
  description.remove_prefix(sizeof(record));
  return record;
}

/// One byte of data, and room for the descriptors that travel with it.
struct ChunkMessage {
  ChunkMessage() = default;
  ChunkMessage(const ChunkMessage&) = delete;
  ChunkMessage& operator=(const ChunkMessage&) = delete;
  ~ChunkMessage() = default;

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(descriptors_per_message * sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

void send_descriptors(int socket, const std::vector<UniqueFd>& descriptors) {
  if (descriptors.empty()) return;
  std::vector<int> numbers;
  numbers.reserve(descriptors.size());
  for (const UniqueFd& fd : descriptors) numbers.push_back(fd.get());
  const std::size_t bytes = numbers.size() * sizeof(int);
  ChunkMessage message;
  message.header.msg_controllen = CMSG_SPACE(bytes);
  auto* part = reinterpret_cast<cmsghdr*>(message.control.data());
  part->cmsg_len = CMSG_LEN(bytes);
  part->cmsg_level = SOL_SOCKET;
  part->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(part), numbers.data(), bytes);
  if (::sendmsg(socket, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL) != 1) {
    throw Unavailable(fmt::format("cannot pass on the chunks of GPU memory: {}; raise `ulimit -n`",
                                  errno_text(errno)));
  }
}

/// Returns the descriptors of the next message, the last one first.
std::vector<UniqueFd> receive_descriptors(int socket) {
  ChunkMessage message;
  const bool arrived = ::recvmsg(socket, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) == 1;
  std::vector<UniqueFd> descriptors;
  if (const cmsghdr* part = arrived ? CMSG_FIRSTHDR(&message.header) : nullptr) {
    std::vector<int> numbers((part->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(numbers.data(), CMSG_DATA(part), numbers.size() * sizeof(int));
    for (; !numbers.empty(); numbers.pop_back()) descriptors.emplace_back(numbers.back());
  }
  if (descriptors.empty() || (message.header.msg_flags & MSG_CTRUNC) != 0) {
    throw Unavailable("the chunks of the peer's GPU memory did not arrive; raise `ulimit -n`");
  }
  return descriptors;
}

bool manages_virtual_memory(const detail::StreamCalls& calls) {
  return calls.chunk_retain != nullptr && calls.chunk_release != nullptr &&
         calls.chunk_export != nullptr && calls.chunk_import != nullptr &&
         calls.reserve != nullptr && calls.unreserve != nullptr && calls.map != nullptr &&
         calls.unmap != nullptr && calls.get_access != nullptr && calls.set_access != nullptr;
}

/// ROCm up to 7.2 crashes when it is asked for the chunk of other memory, so this comes first.
bool is_mapped_chunk(const StreamDevice& device, void* address) {
  if (!manages_virtual_memory(device.calls)) return false;
  const detail::MemoryLocation here{detail::location_device, device.info.id.index};
  void* base = nullptr;
  std::size_t bytes = 0;
  unsigned long long access = 0;
  Status status = device.calls.address_range(&base, &bytes, address);
  if (status == 0) status = device.calls.get_access(&access, &here, base);
  if (status != 0) (void)device.describe(status);  // this clears HIP's last error
  return status == 0 && access != 0;
}

/// Fills in the chunk's fabric handle, or else returns its descriptor.
UniqueFd export_chunk(const StreamDevice& device, void* address, Chunk& chunk) {
  Handle handle = nullptr;
  device.check(device.calls.chunk_retain(&handle, address), "find a chunk of virtual memory");
  int fd = -1;
  const Status status =
      device.calls.chunk_export(&fd, handle, detail::handle_type_file_descriptor, 0);
  const bool is_on_fabric =
      status != 0 && device.info.id.api == Api::cuda &&
      device.calls.chunk_export(&chunk.fabric_handle, handle, detail::handle_type_fabric, 0) == 0;
  device.release_retained(handle);
  if (!is_on_fabric) {
    device.check(status, "share virtual memory that was created without a shareable handle type");
  }
  chunk.is_on_fabric = is_on_fabric ? 1 : 0;
  return UniqueFd(is_on_fabric ? -1 : fd);
}

SharedBuffer share_virtual_memory(const StreamDevice& device, const Buffer& buffer) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw_errno("cannot make a socket for the chunks of GPU memory");
  }
  const UniqueFd sender(ends[0]);
  SharedBuffer shared{std::string(virtual_memory_tag), UniqueFd(ends[1])};
  auto* const start = static_cast<std::byte*>(buffer.address());
  std::vector<UniqueFd> descriptors;
  for (std::byte* next = start; next < start + buffer.size();) {
    if (!is_mapped_chunk(device, next)) throw Error("only a part of this virtual memory is mapped");
    void* base = nullptr;
    std::size_t bytes = 0;
    device.check(device.calls.address_range(&base, &bytes, next), "measure virtual memory");
    if (next == start) {
      const auto offset = static_cast<std::uint64_t>(start - static_cast<std::byte*>(base));
      append_record(shared.description,
                    Layout{static_cast<std::uint64_t>(device.info.id.api), offset, buffer.size()});
    }
    Chunk chunk{.bytes = bytes};
    if (UniqueFd fd = export_chunk(device, base, chunk)) descriptors.push_back(std::move(fd));
    append_record(shared.description, chunk);
    if (descriptors.size() == descriptors_per_message) {
      send_descriptors(sender.get(), std::exchange(descriptors, {}));
    }
    next = static_cast<std::byte*>(base) + bytes;
  }
  send_descriptors(sender.get(), descriptors);
  return shared;
}

Buffer map_virtual_memory(StreamDevice& device, std::string_view description, int socket) {
  const detail::StreamCalls& calls = device.calls;
  description.remove_prefix(virtual_memory_tag.size());
  const auto layout = take_record<Layout>(description);
  if (layout.api != static_cast<std::uint64_t>(device.info.id.api) ||
      !manages_virtual_memory(calls)) {
    throw Unavailable(to_string(device.info.id) + " cannot map the peer's virtual memory");
  }
  std::vector<Chunk> chunks;
  std::size_t total = 0;
  while (!description.empty()) total += chunks.emplace_back(take_record<Chunk>(description)).bytes;

  const StreamDevice::Current current(device);
  void* base = nullptr;
  device.check(calls.reserve(&base, total, 0, nullptr, 0), "reserve addresses");
  const auto mapped = std::make_shared<std::vector<std::span<std::byte>>>();
  const auto range = device.own(base, [&calls, mapped, total](Handle reserved) {
    for (const auto part : *mapped) calls.unmap(part.data(), part.size());
    return calls.unreserve(reserved, total);
  });
  std::vector<UniqueFd> descriptors;
  auto* next = static_cast<std::byte*>(base);
  for (Chunk& chunk : chunks) {
    Handle handle = nullptr;
    Status status = 0;
    if (chunk.is_on_fabric != 0) {
      status = calls.chunk_import(&handle, &chunk.fabric_handle, detail::handle_type_fabric);
    } else {
      if (descriptors.empty()) descriptors = receive_descriptors(socket);
      status = device.import_chunk(&handle, descriptors.back().get());
      descriptors.pop_back();
    }
    device.check(status, "import another process's virtual memory");
    status = calls.map(next, chunk.bytes, 0, handle, 0);
    calls.chunk_release(handle);  // the mapping keeps the chunk
    device.check(status, "map another process's virtual memory");
    mapped->emplace_back(next, chunk.bytes);
    next += chunk.bytes;
  }
  const detail::MemoryAccess access{{detail::location_device, device.info.id.index},
                                    detail::access_read_write};
  device.check(calls.set_access(base, total, &access, 1), "reach another process's virtual memory");
  return device.adopt(range, total).slice(layout.offset, layout.bytes);
}

}  // namespace

Device device_that_owns(Api api, void* address, std::uint64_t guess) {
  const auto owner_of = detail::backend(api).owner_of;
  const auto owner = owner_of != nullptr ? owner_of(address) : std::nullopt;
  return Device::open(
      {api, owner.value_or(static_cast<int>(std::min<std::uint64_t>(guess, INT32_MAX)))});
}

SharedBuffer share_buffer(const Device& device, const Buffer& buffer) try {
  try {
    return {device.export_buffer(buffer)};
  } catch (const Unavailable&) {
    const auto stream_device = detail::open_stream_device(device.info().id);
    const StreamDevice::Current current(*stream_device);
    if (!is_mapped_chunk(*stream_device, buffer.address())) throw;
    return share_virtual_memory(*stream_device, buffer);
  }
} catch (const Error& error) {
  throw Unavailable(error.what());
}

bool is_virtual_memory(std::string_view description) {
  return description.starts_with(virtual_memory_tag);
}

Buffer map_shared_buffer(const Device& device, std::string_view description, int chunks) try {
  if (!is_virtual_memory(description)) return device.import_buffer(description);
  return map_virtual_memory(*detail::open_stream_device(device.info().id), description, chunks);
} catch (const Error& error) {
  throw Unavailable(error.what());
}

}  // namespace gpuyard
