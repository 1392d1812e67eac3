#pragma once

#include "device/stream/calls.hpp"

namespace gpuyard::detail {

struct CudaCopyAttributes {
  int source_access_order;
  MemoryLocation source_hint;
  MemoryLocation destination_hint;
  unsigned flags;
};

inline constexpr int cuda_access_in_stream_order = 1;

/// These are the calls that CUDA has beyond those that it shares with HIP. A device is its ordinal.
struct CudaCalls : StreamCalls {
  Status (*error_text)(Status status, const char** text);
  Status (*name)(char* text, int size, int device);
  Status (*total_memory)(std::size_t* bytes, int device);
  Status (*attribute)(int* value, int attribute, int device);
  Status (*context_retain)(Handle* context, int device);
  Status (*context_release)(int device);
  Status (*context_push)(Handle context);
  Status (*context_pop)(Handle* context);
  Status (*enable_peer)(Handle peer_context, unsigned flags);
  Status (*copy_peer)(void* to, Handle to_context, void* from, Handle from_context,
                      std::size_t bytes, Handle stream);
  /// CUDA 12.8 added the first of these, and CUDA 13 the second.
  Status (*copy_batch_12)(void** to, void** from, std::size_t* bytes, std::size_t count,
                          CudaCopyAttributes* attributes, std::size_t* attribute_starts,
                          std::size_t attribute_count, std::size_t* failed, Handle stream);
  Status (*copy_batch)(void** to, void** from, std::size_t* bytes, std::size_t count,
                       CudaCopyAttributes* attributes, std::size_t* attribute_starts,
                       std::size_t attribute_count, Handle stream);
};

namespace cuda_attribute {
inline constexpr int max_threads_per_block = 1;
inline constexpr int clock_khz = 13;
inline constexpr int multiprocessor_count = 16;
inline constexpr int integrated = 18;
inline constexpr int compute_mode = 20;
inline constexpr int memory_clock_khz = 36;
inline constexpr int memory_bus_bits = 37;
inline constexpr int l2_cache_size = 38;
inline constexpr int capability_major = 75;
inline constexpr int capability_minor = 76;
}  // namespace cuda_attribute

inline constexpr int cuda_exclusive_process_mode = 3;

// clang-format off
#define GPUYARD_CUDA_CALLS(X)                    \
  X(init, cuInit)                                \
  X(version, cuDriverGetVersion)                 \
  X(device_count, cuDeviceGetCount)              \
  X(pci_bus_id, cuDeviceGetPCIBusId)             \
  X(can_access_peer, cuDeviceCanAccessPeer)      \
  X(synchronize, cuCtxSynchronize)               \
  X(memory_info, cuMemGetInfo_v2)                \
  X(allocate, cuMemAlloc_v2)                     \
  X(free, cuMemFree_v2)                          \
  X(allocate_pinned, cuMemHostAlloc)             \
  X(free_pinned, cuMemFreeHost)                  \
  X(address_range, cuMemGetAddressRange_v2)      \
  X(ipc_export, cuIpcGetMemHandle)               \
  X(ipc_open, cuIpcOpenMemHandle_v2)             \
  X(ipc_close, cuIpcCloseMemHandle)              \
  X(stream_create, cuStreamCreate)               \
  X(stream_destroy, cuStreamDestroy_v2)          \
  X(stream_synchronize, cuStreamSynchronize)     \
  X(upload, cuMemcpyHtoDAsync_v2)                \
  X(download, cuMemcpyDtoHAsync_v2)              \
  X(copy, cuMemcpyDtoDAsync_v2)                  \
  X(fill, cuMemsetD8Async)                       \
  X(event_create, cuEventCreate)                 \
  X(event_destroy, cuEventDestroy_v2)            \
  X(event_record, cuEventRecord)                 \
  X(event_query, cuEventQuery)                   \
  X(event_elapsed, cuEventElapsedTime)           \
  X(module_load, cuModuleLoadData)               \
  X(module_unload, cuModuleUnload)               \
  X(module_function, cuModuleGetFunction)        \
  X(launch, cuLaunchKernel)                      \
  X(error_text, cuGetErrorString)                \
  X(name, cuDeviceGetName)                       \
  X(total_memory, cuDeviceTotalMem_v2)           \
  X(attribute, cuDeviceGetAttribute)             \
  X(context_retain, cuDevicePrimaryCtxRetain)    \
  X(context_release, cuDevicePrimaryCtxRelease_v2) \
  X(context_push, cuCtxPushCurrent_v2)           \
  X(context_pop, cuCtxPopCurrent_v2)             \
  X(enable_peer, cuCtxEnablePeerAccess)          \
  X(copy_peer, cuMemcpyPeerAsync)

#define GPUYARD_CUDA_OPTIONAL_CALLS(X)            \
  X(pointer_attribute, cuPointerGetAttribute)     \
  X(chunk_retain, cuMemRetainAllocationHandle)    \
  X(chunk_release, cuMemRelease)                  \
  X(chunk_export, cuMemExportToShareableHandle)   \
  X(chunk_import, cuMemImportFromShareableHandle) \
  X(reserve, cuMemAddressReserve)                 \
  X(unreserve, cuMemAddressFree)                  \
  X(map, cuMemMap)                                \
  X(unmap, cuMemUnmap)                            \
  X(get_access, cuMemGetAccess)                   \
  X(set_access, cuMemSetAccess)                   \
  X(copy_batch_12, cuMemcpyBatchAsync)            \
  X(copy_batch, cuMemcpyBatchAsync_v2)

#define GPUYARD_NVRTC_CALLS(X)                   \
  X(version, nvrtcVersion)                       \
  X(create, nvrtcCreateProgram)                  \
  X(destroy, nvrtcDestroyProgram)                \
  X(compile, nvrtcCompileProgram)                \
  X(log_size, nvrtcGetProgramLogSize)            \
  X(log, nvrtcGetProgramLog)                     \
  X(code_size, nvrtcGetCUBINSize)                \
  X(code, nvrtcGetCUBIN)                         \
  X(ptx_size, nvrtcGetPTXSize)                   \
  X(ptx, nvrtcGetPTX)                            \
  X(arch_count, nvrtcGetNumSupportedArchs)       \
  X(archs, nvrtcGetSupportedArchs)
// clang-format on

struct NvrtcCalls : CompilerCalls {
  Status (*ptx_size)(Handle program, std::size_t* size);
  Status (*ptx)(Handle program, char* text);
  Status (*arch_count)(int* count);
  Status (*archs)(int* archs);
};

}  // namespace gpuyard::detail
