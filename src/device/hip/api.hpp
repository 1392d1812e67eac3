#pragma once

#include "device/stream/calls.hpp"

namespace gpuyard::detail {

/// This is hipDeviceProp_t as of ROCm 5, which the unsuffixed hipGetDeviceProperties fills in every
/// later release too. Attributes would not do: none gives the architecture.
struct HipProperties {
  char name[256];
  std::size_t memory_bytes;
  char unused_a[16];
  int max_threads_per_block;
  int unused_sizes[6];
  int clock_khz;
  int memory_clock_khz;
  int memory_bus_bits;
  char unused_b[16];
  int multiprocessor_count;
  int l2_cache_size;
  char unused_c[52];
  char arch[256];  ///< An example is "gfx90a:sramecc+:xnack-".
  char unused_d[140];
};

/// From ROCm 6 on, only this attribute says whether the device is an APU.
inline constexpr int hip_attribute_integrated = 16;

/// From this runtime on, an import takes the file descriptor itself, and not its address.
inline constexpr int hip_imports_descriptor_by_value = 70100000;
/// From this runtime on, retaining a chunk counts a reference. Before, a release would take away
/// the owner's.
inline constexpr int hip_counts_retained_chunks = 71200000;

/// These are the calls that HIP has beyond those that it shares with CUDA.
struct HipCalls : StreamCalls {
  const char* (*error_text)(Status status);
  Status (*clear_error)();
  Status (*properties)(HipProperties* properties, int device);
  Status (*attribute)(int* value, int attribute, int device);
  Status (*get_device)(int* device);
  Status (*set_device)(int device);
  Status (*enable_peer)(int peer, unsigned flags);
  Status (*copy_peer)(void* to, int to_device, const void* from, int from_device, std::size_t bytes,
                      Handle stream);
  /// ROCm 7.1 added this. It needs no attributes.
  Status (*copy_batch)(void** to, void** from, std::size_t* bytes, std::size_t count,
                       void* attributes, std::size_t* attribute_starts, std::size_t attribute_count,
                       std::size_t* failed, Handle stream);
};

// clang-format off
#define GPUYARD_HIP_CALLS(X)                     \
  X(init, hipInit)                               \
  X(version, hipRuntimeGetVersion)               \
  X(device_count, hipGetDeviceCount)             \
  X(pci_bus_id, hipDeviceGetPCIBusId)            \
  X(can_access_peer, hipDeviceCanAccessPeer)     \
  X(synchronize, hipDeviceSynchronize)           \
  X(memory_info, hipMemGetInfo)                  \
  X(allocate, hipMalloc)                         \
  X(free, hipFree)                               \
  X(allocate_pinned, hipHostMalloc)              \
  X(free_pinned, hipHostFree)                    \
  X(address_range, hipMemGetAddressRange)        \
  X(ipc_export, hipIpcGetMemHandle)              \
  X(ipc_open, hipIpcOpenMemHandle)               \
  X(ipc_close, hipIpcCloseMemHandle)             \
  X(stream_create, hipStreamCreateWithFlags)     \
  X(stream_destroy, hipStreamDestroy)            \
  X(stream_synchronize, hipStreamSynchronize)    \
  X(upload, hipMemcpyHtoDAsync)                  \
  X(download, hipMemcpyDtoHAsync)                \
  X(copy, hipMemcpyDtoDAsync)                    \
  X(fill, hipMemsetD8Async)                      \
  X(event_create, hipEventCreateWithFlags)       \
  X(event_destroy, hipEventDestroy)              \
  X(event_record, hipEventRecord)                \
  X(event_query, hipEventQuery)                  \
  X(event_elapsed, hipEventElapsedTime)          \
  X(module_load, hipModuleLoadData)              \
  X(module_unload, hipModuleUnload)              \
  X(module_function, hipModuleGetFunction)       \
  X(launch, hipModuleLaunchKernel)               \
  X(error_text, hipGetErrorString)               \
  X(clear_error, hipGetLastError)                \
  X(properties, hipGetDeviceProperties)          \
  X(attribute, hipDeviceGetAttribute)            \
  X(get_device, hipGetDevice)                    \
  X(set_device, hipSetDevice)                    \
  X(enable_peer, hipDeviceEnablePeerAccess)      \
  X(copy_peer, hipMemcpyPeerAsync)

#define GPUYARD_HIP_OPTIONAL_CALLS(X)             \
  X(pointer_attribute, hipPointerGetAttribute)    \
  X(chunk_retain, hipMemRetainAllocationHandle)   \
  X(chunk_release, hipMemRelease)                 \
  X(chunk_export, hipMemExportToShareableHandle)  \
  X(chunk_import, hipMemImportFromShareableHandle)\
  X(reserve, hipMemAddressReserve)                \
  X(unreserve, hipMemAddressFree)                 \
  X(map, hipMemMap)                               \
  X(unmap, hipMemUnmap)                           \
  X(get_access, hipMemGetAccess)                  \
  X(set_access, hipMemSetAccess)                  \
  X(copy_batch, hipMemcpyBatchAsync)

#define GPUYARD_HIPRTC_CALLS(X)                  \
  X(version, hiprtcVersion)                      \
  X(create, hiprtcCreateProgram)                 \
  X(destroy, hiprtcDestroyProgram)               \
  X(compile, hiprtcCompileProgram)               \
  X(log_size, hiprtcGetProgramLogSize)           \
  X(log, hiprtcGetProgramLog)                    \
  X(code_size, hiprtcGetCodeSize)                \
  X(code, hiprtcGetCode)
// clang-format on

}  // namespace gpuyard::detail
