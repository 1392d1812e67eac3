// libcuda.so.1 on the model, and the check of gpuyard's declarations against the real cuda.h.

#include <cuda.h>
#include <cudaTypedefs.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "device/cuda/api.hpp"
#include "device/kernel_cache.hpp"
#include "prove/embedded_ptx.hpp"
#include "support/gpu/compiler.hpp"
#include "support/gpu/library_hooks.hpp"
#include "support/gpu/model.hpp"
#include "support/gpu/same_abi.hpp"

// cuda.h now declares only the second version, which older drivers lack. The two have one
// signature.
#undef cuEventElapsedTime
extern "C" decltype(cuEventElapsedTime_v2) cuEventElapsedTime;

// Likewise the first batched copy is left only as a type.
#undef cuMemcpyBatchAsync
extern "C" std::remove_pointer_t<PFN_cuMemcpyBatchAsync_v12080> cuMemcpyBatchAsync;

namespace {

using namespace gpuyard::testing::gpu;
namespace ours = gpuyard::detail;

using Calls = ours::CudaCalls;
GPUYARD_CUDA_CALLS(CHECK_CALL)
GPUYARD_CUDA_OPTIONAL_CALLS(CHECK_CALL)
CHECK_MEMBER(ours::MemoryLocation, type, CUmemLocation, type)
CHECK_MEMBER(ours::MemoryLocation, id, CUmemLocation, id)
CHECK_MEMBER(ours::MemoryAccess, location, CUmemAccessDesc, location)
CHECK_MEMBER(ours::MemoryAccess, flags, CUmemAccessDesc, flags)
CHECK_MEMBER(ours::CudaCopyAttributes, source_access_order, CUmemcpyAttributes, srcAccessOrder)
CHECK_MEMBER(ours::CudaCopyAttributes, source_hint, CUmemcpyAttributes, srcLocHint)
CHECK_MEMBER(ours::CudaCopyAttributes, destination_hint, CUmemcpyAttributes, dstLocHint)
CHECK_MEMBER(ours::CudaCopyAttributes, flags, CUmemcpyAttributes, flags)
static_assert(sizeof(ours::IpcHandle) == sizeof(CUmemFabricHandle));
static_assert(ours::cuda_access_in_stream_order == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM);
static_assert(ours::pointer_attribute_device_ordinal == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(ours::handle_type_file_descriptor == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
static_assert(ours::handle_type_fabric == CU_MEM_HANDLE_TYPE_FABRIC);
static_assert(ours::location_device == CU_MEM_LOCATION_TYPE_DEVICE);
static_assert(ours::access_read_write == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
static_assert(ours::status_invalid_value == CUDA_ERROR_INVALID_VALUE);
static_assert(ours::status_not_supported == CUDA_ERROR_NOT_SUPPORTED);
static_assert(ours::status_out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(ours::status_no_device == CUDA_ERROR_NO_DEVICE);
static_assert(ours::status_not_ready == CUDA_ERROR_NOT_READY);
static_assert(ours::status_peer_already_enabled == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
static_assert(ours::stream_non_blocking == CU_STREAM_NON_BLOCKING);
static_assert(ours::pinned_portable == CU_MEMHOSTALLOC_PORTABLE);
static_assert(ours::ipc_lazy_peer_access == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
static_assert(ours::cuda_attribute::max_threads_per_block ==
              CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
static_assert(ours::cuda_attribute::multiprocessor_count ==
              CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(ours::cuda_attribute::integrated == CU_DEVICE_ATTRIBUTE_INTEGRATED);
static_assert(ours::cuda_attribute::l2_cache_size == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
static_assert(ours::cuda_attribute::capability_major ==
              CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(ours::cuda_attribute::capability_minor ==
              CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);

static_assert(ours::cuda_attribute::clock_khz == CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
static_assert(ours::cuda_attribute::compute_mode == CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
static_assert(ours::cuda_attribute::memory_clock_khz == CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
static_assert(ours::cuda_attribute::memory_bus_bits == CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
static_assert(ours::cuda_exclusive_process_mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS);

Model& model = *new Model("cuda", "sm_90", {"CUDA_VISIBLE_DEVICES"});

/// A primary context is the address of its count of users.
int context_users[64];
thread_local std::vector<CUcontext> context_stack;

int device_of(CUcontext context) {
  require(context != nullptr && *reinterpret_cast<int*>(context) > 0, Code::invalid_context);
  return static_cast<int>(reinterpret_cast<int*>(context) - context_users);
}

int current() {
  return device_of(context_stack.empty() ? nullptr : context_stack.back());
}

template <class Body>
CUresult call(Body body) {
  return static_cast<CUresult>(model.call(body));
}

/// For the calls that fail in a thread without a context.
template <class Body>
CUresult in_context(Body body) {
  return call([&] { body(current()); });
}

template <class T = void, class Handle>
T* as(Handle handle) {
  return reinterpret_cast<T*>(handle);
}

/// The double cannot run PTX. It takes only gpuyard's embedded PTX, holds that to the GPU and the
/// driver as the real one would, and compiles the source that the PTX was made from.
std::string code_for_ptx(std::string_view ptx, const Gpu& gpu) {
  const auto table = gpuyard::proving::embedded_ptx();
  const auto entry = std::ranges::find(table, ptx, &ours::PrecompiledPtx::ptx);
  require(entry != table.end(), Code::invalid_value);
  require(entry->capability <= ours::compute_capability(gpu.arch), Code::no_binary_for_gpu);
  require(entry->driver_version <= model.driver_version(), Code::unsupported_ptx_version);

  const std::string option = "--gpu-architecture=" + gpu.arch;
  const std::string key = "the double's PTX " + option + std::string(entry->source);
  if (auto code = ours::load_cached_code(key)) return std::move(*code);
  Compilation compilation{.source = std::string(entry->source)};
  const char* options = option.c_str();
  require(compilation.compile(1, &options, false), Code::invalid_value);
  ours::store_cached_code(key, compilation.code);
  return compilation.code;
}

CUresult copy_batch(CUdeviceptr* to, CUdeviceptr* from, size_t* bytes, size_t count,
                    CUmemcpyAttributes* attributes, size_t* starts, size_t attribute_count,
                    CUstream stream) {
  return in_context([=](int gpu) {
    require(attribute_count > 0 && starts[0] == 0 &&
                attributes[0].srcAccessOrder != CU_MEMCPY_SRC_ACCESS_ORDER_INVALID,
            Code::invalid_value);
    model.copy_batch(gpu, as<void*>(to), as<void*>(from), bytes, count, as<Stream>(stream));
  });
}

CUresult copy_batch_12(CUdeviceptr* to, CUdeviceptr* from, size_t* bytes, size_t count,
                       CUmemcpyAttributes* attributes, size_t* starts, size_t attribute_count,
                       size_t* failed, CUstream stream) {
  *failed = SIZE_MAX;
  return copy_batch(to, from, bytes, count, attributes, starts, attribute_count, stream);
}

CUresult retain_chunk(CUmemGenericAllocationHandle* handle, void* address) {
  return in_context([=](int) {
    Chunk* chunk = model.chunk_at(address);
    require(chunk != nullptr, Code::invalid_value);
    ++chunk->references;
    *handle = reinterpret_cast<CUmemGenericAllocationHandle>(chunk);
  });
}

bool is_at_least(int version) {
  return configured("cuda_version", 13000) >= version;
}

}  // namespace

DEFINE_LIBRARY_HOOKS(model)

EXPORT_IF(is_at_least(11000), cuMemRetainAllocationHandle, retain_chunk)
EXPORT_IF(is_at_least(12080), cuMemcpyBatchAsync, copy_batch_12)
EXPORT_IF(is_at_least(13000), cuMemcpyBatchAsync_v2, copy_batch)

CUresult cuInit(unsigned /*flags*/) {
  return call([] { model.start(); });
}
CUresult cuDriverGetVersion(int* version) {
  return call([=] { *version = model.driver_version(); });
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  return call([=] { *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "refused"; });
}
CUresult cuDeviceGetCount(int* count) {
  return call([=] { *count = model.count(); });
}
CUresult cuDeviceGetName(char* text, int size, CUdevice device) {
  return call([=] { std::snprintf(text, size, "%s", model.gpu(device).name.c_str()); });
}
CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice device) {
  return call([=] { std::snprintf(text, size, "%s", model.gpu(device).pci.c_str()); });
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return call([=] { *bytes = model.gpu(device).memory_bytes; });
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call([&] {
    const Gpu& gpu = model.gpu(device);
    const int capability = ours::compute_capability(gpu.arch);
    std::map<CUdevice_attribute, int> values{
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu.compute_units},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 65536},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, capability / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, capability % 10},
        {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1000 * gpu.clock_mhz},
        {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1000 * gpu.memory_clock_mhz},
        {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, gpu.memory_bus_bits},
        {CU_DEVICE_ATTRIBUTE_INTEGRATED, gpu.integrated ? 1 : 0},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, gpu.exclusive ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : 0}};
    *value = values[attribute];
  });
}
CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return call([=] {
    *can = device != peer && model.gpu(device).reaches_peers && model.gpu(peer).reaches_peers;
  });
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call([=] {
    model.claim(device);
    *context = as<CUctx_st>(&++context_users[device]);
  });
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call([=] {
    // Memory must be freed while its context lives.
    if (--context_users[device] <= 0 && model.gpu(device).used_bytes > 0) std::abort();
  });
}
CUresult cuCtxPushCurrent(CUcontext context) {
  return call([=] {
    device_of(context);
    context_stack.push_back(context);
  });
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  return in_context([=](int) {
    *context = context_stack.back();
    context_stack.pop_back();
  });
}
CUresult cuCtxGetDevice(CUdevice* device) {
  return in_context([=](int gpu) { *device = gpu; });
}
CUresult cuCtxSynchronize() {
  return in_context([](int gpu) { model.synchronize(gpu); });
}
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned /*flags*/) {
  return in_context([=](int gpu) { model.enable_peer(gpu, device_of(peer)); });
}
CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return in_context([=](int gpu) {
    *total = model.gpu(gpu).memory_bytes;
    *free = model.gpu(gpu).free_bytes();
  });
}
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return in_context(
      [=](int gpu) { *address = reinterpret_cast<CUdeviceptr>(model.allocate(gpu, bytes)); });
}
CUresult cuMemFree(CUdeviceptr address) {
  return in_context([=](int) { model.release(as(address), false); });
}
CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return in_context([=](int) { *address = model.allocate_pinned(bytes); });
}
CUresult cuMemFreeHost(void* address) {
  return in_context([=](int) { model.release_pinned(address); });
}
CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  return in_context([=](int) { model.address_range(as(address), as<void*>(base), bytes); });
}
CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr base) {
  return in_context([=](int) { model.export_handle(as(base), handle->reserved); });
}
CUresult cuIpcOpenMemHandle(CUdeviceptr* base, CUipcMemHandle handle, unsigned /*flags*/) {
  return in_context([&](int gpu) { *as<void*>(base) = model.open_handle(gpu, handle.reserved); });
}
CUresult cuIpcCloseMemHandle(CUdeviceptr base) {
  return in_context([=](int) { model.release(as(base), true); });
}
CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return call([=] {
    require(attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, Code::not_supported);
    *static_cast<int*>(value) = model.owner_of(as(address));
  });
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* chunk, size_t bytes,
                     const CUmemAllocationProp* properties, unsigned long long /*flags*/) {
  return call(
      [=] { *as<Chunk*>(chunk) = model.create_chunk(bytes, properties->requestedHandleTypes); });
}
CUresult cuMemRelease(CUmemGenericAllocationHandle chunk) {
  return call([=] { model.release_chunk(as<Chunk>(chunk)); });
}
CUresult cuMemExportToShareableHandle(void* shareable, CUmemGenericAllocationHandle chunk,
                                      CUmemAllocationHandleType type,
                                      unsigned long long /*flags*/) {
  return call([=] { model.export_chunk(as<Chunk>(chunk), type, shareable); });
}
CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* chunk, void* shareable,
                                        CUmemAllocationHandleType type) {
  return call([=] {
    *as<Chunk*>(chunk) =
        type == CU_MEM_HANDLE_TYPE_FABRIC
            ? model.import_fabric_chunk(shareable)
            : model.import_chunk(static_cast<int>(reinterpret_cast<intptr_t>(shareable)));
  });
}
CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t /*alignment*/,
                             CUdeviceptr /*wish*/, unsigned long long /*flags*/) {
  return call([=] { *as<void*>(address) = model.reserve(bytes); });
}
CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  return call([=] { model.unreserve(as(address), bytes); });
}
CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t /*offset*/,
                  CUmemGenericAllocationHandle chunk, unsigned long long /*flags*/) {
  return call([=] { model.map(as(address), bytes, as<Chunk>(chunk)); });
}
CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  return call([=] { model.unmap(as(address), bytes); });
}
CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* access,
                        size_t count) {
  return call([=] {
    require(count == 1 && access->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
                access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
            Code::invalid_value);
    model.set_access(as(address), bytes, access->location.id);
  });
}
CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location,
                        CUdeviceptr address) {
  return call([=] { *flags = model.access(as(address), location->id); });
}
CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return in_context([=](int gpu) { *stream = as<CUstream_st>(model.make_stream(gpu)); });
}
CUresult cuStreamDestroy(CUstream stream) {
  return in_context([=](int gpu) { model.destroy_stream(gpu, as<Stream>(stream)); });
}
CUresult cuStreamSynchronize(CUstream stream) {
  return in_context([=](int gpu) { model.synchronize(gpu, as<Stream>(stream)); });
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return in_context([=](int gpu) { model.upload(gpu, as(to), from, bytes, as<Stream>(stream)); });
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return in_context([=](int gpu) { model.download(gpu, to, as(from), bytes, as<Stream>(stream)); });
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return in_context(
      [=](int gpu) { model.copy(gpu, as(to), gpu, as(from), gpu, bytes, as<Stream>(stream)); });
}
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream) {
  return in_context([=](int gpu) {
    model.copy(gpu, as(to), device_of(to_context), as(from), device_of(from_context), bytes,
               as<Stream>(stream));
  });
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream) {
  return in_context([=](int gpu) { model.fill(gpu, as(to), byte, bytes, as<Stream>(stream)); });
}
CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return in_context([=](int gpu) { *event = as<CUevent_st>(new Event{gpu}); });
}
CUresult cuEventDestroy(CUevent event) {
  return in_context([=](int) { delete as<Event>(event); });
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return in_context([=](int gpu) { model.record(gpu, *as<Event>(event), as<Stream>(stream)); });
}
CUresult cuEventQuery(CUevent event) {
  return in_context([=](int) { model.query(*as<Event>(event)); });
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return in_context(
      [=](int) { *milliseconds = Model::milliseconds(*as<Event>(start), *as<Event>(end)); });
}
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return in_context([=](int gpu) {
    const std::string_view text = static_cast<const char*>(image);
    const std::string code = text.starts_with("//") ? code_for_ptx(text, model.gpu(gpu)) : "";
    *module = as<CUmod_st>(model.load(gpu, code.empty() ? image : code.data()));
  });
}
CUresult cuModuleUnload(CUmodule module) {
  return in_context([=](int) { delete as<Module>(module); });
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return in_context(
      [=](int) { *function = as<CUfunc_st>(Model::find(*as<Module>(module), name)); });
}
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
  return in_context([=](int gpu) {
    require(grid_y * grid_z * block_y * block_z == 1 && shared_bytes == 0 && extra == nullptr,
            Code::invalid_value);
    model.launch(gpu, *as<Function>(function), grid_x, block_x, arguments, as<Stream>(stream));
  });
}
