#pragma once

// Device memory that someone else allocated: whose it is, and how another process maps it.

#include "base/file.hpp"
#include "gpuyard/device.hpp"

namespace gpuyard {

/// Asks the driver which device owns `address`, and opens that one. `guess` is the index to take
/// where the driver cannot tell. Throws Unavailable if the address is not memory of that API.
Device device_that_owns(Api api, void* address, std::uint64_t guess);

/// A SharedBuffer describes a buffer to one other process of this host.
struct SharedBuffer {
  std::string description;
  /// Memory from cuMemCreate or hipMemCreate has a file descriptor for each of its chunks, which
  /// may be thousands. They wait in this socket, so that only one descriptor has to be passed on.
  UniqueFd chunks;
};

/// Does what Device::export_buffer() does, and also takes virtual memory. Throws Unavailable.
SharedBuffer share_buffer(const Device& device, const Buffer& buffer);

/// Returns whether the description is of virtual memory. Such memory can be mapped only once, and
/// Device::enable_peer_access() does not open it to another device.
bool is_virtual_memory(std::string_view description);

/// Maps what another process shared. Throws Unavailable where the device cannot reach it.
Buffer map_shared_buffer(const Device& device, std::string_view description, int chunks);

}  // namespace gpuyard
