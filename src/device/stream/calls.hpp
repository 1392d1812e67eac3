#pragma once

// CUDA's driver API and HIP have these calls in common, with the same ABI. Each vendor's api.hpp
// gives them its names, and the tests hold both lists against the real headers.

#include <cstddef>

namespace gpuyard::detail {

using Status = int;
/// A handle stands for a context, stream, event, module, function or program.
using Handle = void*;

inline constexpr Status status_invalid_value = 1;
inline constexpr Status status_out_of_memory = 2;
inline constexpr Status status_no_device = 100;
inline constexpr Status status_not_ready = 600;
inline constexpr Status status_peer_already_enabled = 704;
inline constexpr Status status_not_supported = 801;

inline constexpr unsigned stream_non_blocking = 1;
inline constexpr unsigned pinned_portable = 1;
inline constexpr unsigned ipc_lazy_peer_access = 1;

inline constexpr int pointer_attribute_device_ordinal = 9;
inline constexpr int handle_type_file_descriptor = 1;
inline constexpr int handle_type_fabric = 8;  ///< Only CUDA has this.
inline constexpr int location_device = 1;
inline constexpr int access_read_write = 3;

struct MemoryLocation {
  int type;
  int id;
};

struct MemoryAccess {
  MemoryLocation location;
  int flags;
};

/// A fabric handle has the same size.
struct IpcHandle {
  char bytes[64];
};

struct StreamCalls {
  Status (*init)(unsigned flags);
  Status (*version)(int* version);
  Status (*device_count)(int* count);
  Status (*pci_bus_id)(char* text, int size, int device);
  Status (*can_access_peer)(int* can, int device, int peer);
  Status (*synchronize)();

  Status (*memory_info)(std::size_t* free, std::size_t* total);
  Status (*allocate)(void** address, std::size_t bytes);
  Status (*free)(void* address);
  Status (*allocate_pinned)(void** address, std::size_t bytes, unsigned flags);
  Status (*free_pinned)(void* address);
  Status (*address_range)(void** base, std::size_t* bytes, void* address);
  Status (*ipc_export)(IpcHandle* handle, void* base);
  Status (*ipc_open)(void** base, IpcHandle handle, unsigned flags);
  Status (*ipc_close)(void* base);

  Status (*stream_create)(Handle* stream, unsigned flags);
  Status (*stream_destroy)(Handle stream);
  Status (*stream_synchronize)(Handle stream);
  Status (*upload)(void* to, const void* from, std::size_t bytes, Handle stream);
  Status (*download)(void* to, void* from, std::size_t bytes, Handle stream);
  Status (*copy)(void* to, void* from, std::size_t bytes, Handle stream);
  Status (*fill)(void* to, unsigned char byte, std::size_t bytes, Handle stream);

  Status (*event_create)(Handle* event, unsigned flags);
  Status (*event_destroy)(Handle event);
  Status (*event_record)(Handle event, Handle stream);
  Status (*event_query)(Handle event);
  Status (*event_elapsed)(float* milliseconds, Handle start, Handle end);

  Status (*module_load)(Handle* module, const void* image);
  Status (*module_unload)(Handle module);
  Status (*module_function)(Handle* function, Handle module, const char* name);
  Status (*launch)(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   Handle stream, void** arguments, void** extra);

  // The rest are null where the driver is too old to have them.
  Status (*pointer_attribute)(void* value, int attribute, void* address);

  // These manage virtual memory, in which a handle stands for one chunk of physical memory.
  Status (*chunk_retain)(Handle* chunk, void* address);
  Status (*chunk_release)(Handle chunk);
  Status (*chunk_export)(void* shareable, Handle chunk, int type, unsigned long long flags);
  Status (*chunk_import)(Handle* chunk, void* shareable, int type);
  Status (*reserve)(void** address, std::size_t bytes, std::size_t alignment, void* wish,
                    unsigned long long flags);
  Status (*unreserve)(void* address, std::size_t bytes);
  Status (*map)(void* address, std::size_t bytes, std::size_t offset, Handle chunk,
                unsigned long long flags);
  Status (*unmap)(void* address, std::size_t bytes);
  Status (*get_access)(unsigned long long* flags, const MemoryLocation* location, void* address);
  Status (*set_access)(void* address, std::size_t bytes, const MemoryAccess* access,
                       std::size_t count);
};

/// These calls are the same for NVRTC and hipRTC.
struct CompilerCalls {
  Status (*version)(int* major, int* minor);
  Status (*create)(Handle* program, const char* source, const char* name, int header_count,
                   const char** headers, const char** header_names);
  Status (*destroy)(Handle* program);
  Status (*compile)(Handle program, int option_count, const char** options);
  Status (*log_size)(Handle program, std::size_t* size);
  Status (*log)(Handle program, char* text);
  Status (*code_size)(Handle program, std::size_t* size);
  Status (*code)(Handle program, char* bytes);
};

/// This macro expands one entry of a vendor's list, where `library` and `calls` are in scope.
#define GPUYARD_BIND_CALL(member, name) library.bind(calls.member, #name);
#define GPUYARD_BIND_OPTIONAL_CALL(member, name) library.try_bind(calls.member, {#name});

}  // namespace gpuyard::detail
