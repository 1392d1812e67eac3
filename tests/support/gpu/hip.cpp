// libamdhip64.so on the model, with hipRTC inside it as in ROCm 5.2, and the check of gpuyard's
// declarations against the real headers.

#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#include <hip/library_types.h>

#include <cstdio>
#include <cstdlib>

#include "device/hip/api.hpp"
#include "device/stream/blas_api.hpp"
#include "support/gpu/compiler.hpp"
#include "support/gpu/library_hooks.hpp"
#include "support/gpu/model.hpp"
#include "support/gpu/same_abi.hpp"

#if HIP_VERSION_MAJOR >= 6
#include <hip/hip_deprecated.h>

#undef hipGetDeviceProperties
using Properties = hipDeviceProp_tR0000;
extern "C" hipError_t hipGetDeviceProperties(Properties* properties, int device);
#else
using Properties = hipDeviceProp_t;
#endif

// ROCm 7.1 added this call. hip_declarations.cpp holds gpuyard's declaration to a header that has
// it.
#if HIP_VERSION < 70100000
extern "C" hipError_t hipMemcpyBatchAsync(void**, void**, size_t*, size_t, void*, size_t*, size_t,
                                          size_t*, hipStream_t);
#endif

namespace {

using namespace gpuyard::testing::gpu;
namespace ours = gpuyard::detail;

namespace runtime {
using Calls = ours::HipCalls;
GPUYARD_HIP_CALLS(CHECK_CALL)
GPUYARD_HIP_OPTIONAL_CALLS(CHECK_CALL)
}  // namespace runtime
namespace compiler {
using Calls = ours::CompilerCalls;
GPUYARD_HIPRTC_CALLS(CHECK_CALL)
}  // namespace compiler

#define CHECK_FIELD(our_name, their_name)                                                      \
  static_assert(offsetof(ours::HipProperties, our_name) == offsetof(Properties, their_name) && \
                sizeof(ours::HipProperties::our_name) == sizeof(Properties::their_name));
CHECK_FIELD(name, name)
CHECK_FIELD(memory_bytes, totalGlobalMem)
CHECK_FIELD(max_threads_per_block, maxThreadsPerBlock)
CHECK_FIELD(multiprocessor_count, multiProcessorCount)
CHECK_FIELD(l2_cache_size, l2CacheSize)
CHECK_FIELD(arch, gcnArchName)
CHECK_FIELD(clock_khz, clockRate)
CHECK_FIELD(memory_clock_khz, memoryClockRate)
CHECK_FIELD(memory_bus_bits, memoryBusWidth)
CHECK_MEMBER(ours::MemoryLocation, type, hipMemLocation, type)
CHECK_MEMBER(ours::MemoryLocation, id, hipMemLocation, id)
CHECK_MEMBER(ours::MemoryAccess, location, hipMemAccessDesc, location)
CHECK_MEMBER(ours::MemoryAccess, flags, hipMemAccessDesc, flags)
static_assert(ours::pointer_attribute_device_ordinal == HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(ours::handle_type_file_descriptor == hipMemHandleTypePosixFileDescriptor);
static_assert(ours::location_device == hipMemLocationTypeDevice);
static_assert(ours::access_read_write == hipMemAccessFlagsProtReadWrite);
static_assert(ours::status_invalid_value == hipErrorInvalidValue);
static_assert(ours::status_not_supported == hipErrorNotSupported);
static_assert(ours::hip_attribute_integrated == hipDeviceAttributeIntegrated);
static_assert(ours::hipblas_constants.fp32 == HIP_R_32F &&
              ours::hipblas_constants.fp16 == HIP_R_16F);
static_assert(ours::status_out_of_memory == hipErrorOutOfMemory);
static_assert(ours::status_no_device == hipErrorNoDevice);
static_assert(ours::status_not_ready == hipErrorNotReady);
static_assert(ours::status_peer_already_enabled == hipErrorPeerAccessAlreadyEnabled);
static_assert(ours::stream_non_blocking == hipStreamNonBlocking);
static_assert(ours::pinned_portable == hipHostMallocPortable);

Model& model = *new Model("hip", "gfx90a", {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"});
thread_local int current = 0;

template <class Body>
hipError_t call(Body body) {
  return static_cast<hipError_t>(model.call([&] {
    model.start();
    body();
  }));
}

template <class T, class Handle>
T* as(Handle handle) {
  return reinterpret_cast<T*>(handle);
}

template <class Body>
hiprtcResult with(hiprtcProgram program, Body body) {
  body(*as<Compilation>(program));
  return HIPRTC_SUCCESS;
}

int runtime_version() {
  static const int version = configured("hip_version", 50221153);
  return version;
}

hipError_t copy_batch(void** to, void** from, size_t* bytes, size_t count, void* /*attributes*/,
                      size_t* /*starts*/, size_t /*attribute_count*/, size_t* failed,
                      hipStream_t stream) {
  *failed = SIZE_MAX;
  return call([=] { model.copy_batch(current, to, from, bytes, count, as<Stream>(stream)); });
}

}  // namespace

DEFINE_LIBRARY_HOOKS(model)

EXPORT_IF(runtime_version() >= 70100000, hipMemcpyBatchAsync, copy_batch)

hipError_t hipInit(unsigned /*flags*/) {
  return call([] {});
}
hipError_t hipRuntimeGetVersion(int* version) {
  return call([=] { *version = runtime_version(); });
}
const char* hipGetErrorString(hipError_t error) {
  return error == hipErrorOutOfMemory ? "out of memory" : "refused";
}
hipError_t hipGetLastError() {
  return hipSuccess;
}
hipError_t hipGetDeviceCount(int* count) {
  return call([=] { *count = model.count(); });
}
hipError_t hipGetDeviceProperties(Properties* properties, int device) {
  return call([=] {
    *properties = {};
    model.gpu(device).name.copy(properties->name, sizeof(properties->name) - 1);
    std::snprintf(properties->gcnArchName, sizeof(properties->gcnArchName), "%s:xnack-",
                  model.gpu(device).arch.c_str());
    properties->totalGlobalMem = model.gpu(device).memory_bytes;
    properties->maxThreadsPerBlock = 1024;
    properties->multiProcessorCount = model.gpu(device).compute_units;
    properties->clockRate = 1000 * model.gpu(device).clock_mhz;
    properties->memoryClockRate = 1000 * model.gpu(device).memory_clock_mhz;
    properties->memoryBusWidth = model.gpu(device).memory_bus_bits;
    properties->l2CacheSize = 65536;
  });
}
// As in ROCm 6, the unsuffixed call above leaves `integrated` at zero.
hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  return call([=] {
    require(attribute == hipDeviceAttributeIntegrated, Code::invalid_value);
    *value = model.gpu(device).integrated ? 1 : 0;
  });
}
hipError_t hipDeviceGetPCIBusId(char* text, int size, int device) {
  return call([=] { std::snprintf(text, size, "%s", model.gpu(device).pci.c_str()); });
}
hipError_t hipDeviceCanAccessPeer(int* can, int device, int peer) {
  return call([=] {
    *can = device != peer && model.gpu(device).reaches_peers && model.gpu(peer).reaches_peers;
  });
}
hipError_t hipGetDevice(int* device) {
  return call([=] { *device = current; });
}
hipError_t hipSetDevice(int device) {
  return call([=] {
    model.gpu(device);
    current = device;
  });
}
hipError_t hipDeviceSynchronize() {
  return call([] { model.synchronize(current); });
}
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned /*flags*/) {
  return call([=] { model.enable_peer(current, peer); });
}
hipError_t hipMemGetInfo(size_t* free, size_t* total) {
  return call([=] {
    *total = model.gpu(current).memory_bytes;
    *free = model.gpu(current).free_bytes();
  });
}
hipError_t hipMalloc(void** address, size_t bytes) {
  return call([=] { *address = model.allocate(current, bytes); });
}
hipError_t hipFree(void* address) {
  return call([=] { model.release(address, false); });
}
hipError_t hipHostMalloc(void** address, size_t bytes, unsigned /*flags*/) {
  return call([=] { *address = model.allocate_pinned(bytes); });
}
hipError_t hipHostFree(void* address) {
  return call([=] { model.release_pinned(address); });
}
hipError_t hipMemGetAddressRange(hipDeviceptr_t* base, size_t* bytes, hipDeviceptr_t address) {
  return call([=] { model.address_range(address, base, bytes); });
}
hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t* handle, void* base) {
  return call([=] { model.export_handle(base, handle->reserved); });
}
hipError_t hipIpcOpenMemHandle(void** base, hipIpcMemHandle_t handle, unsigned /*flags*/) {
  return call([&] { *base = model.open_handle(current, handle.reserved); });
}
hipError_t hipIpcCloseMemHandle(void* base) {
  return call([=] { model.release(base, true); });
}
hipError_t hipPointerGetAttribute(void* value, hipPointer_attribute attribute, void* address) {
  return call([=] {
    require(attribute == HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, Code::not_supported);
    *static_cast<int*>(value) = model.owner_of(address);
  });
}
hipError_t hipMemCreate(hipMemGenericAllocationHandle_t* chunk, size_t bytes,
                        const hipMemAllocationProp* properties, unsigned long long /*flags*/) {
  return call(
      [=] { *as<Chunk*>(chunk) = model.create_chunk(bytes, properties->requestedHandleType); });
}
// Up to ROCm 7.2 this follows a null pointer for memory from hipMalloc, and counts no reference.
hipError_t hipMemRetainAllocationHandle(hipMemGenericAllocationHandle_t* handle, void* address) {
  return call([=] {
    const bool is_repaired = runtime_version() >= 71200000;
    Chunk* chunk = model.chunk_at(address);
    if (chunk == nullptr && !is_repaired) std::abort();
    require(chunk != nullptr, Code::invalid_value);
    if (is_repaired) ++chunk->references;
    *as<Chunk*>(handle) = chunk;
  });
}
hipError_t hipMemRelease(hipMemGenericAllocationHandle_t chunk) {
  return call([=] { model.release_chunk(as<Chunk>(chunk)); });
}
hipError_t hipMemExportToShareableHandle(void* shareable, hipMemGenericAllocationHandle_t chunk,
                                         hipMemAllocationHandleType type,
                                         unsigned long long /*flags*/) {
  return call([=] { model.export_chunk(as<Chunk>(chunk), type, shareable); });
}
hipError_t hipMemImportFromShareableHandle(hipMemGenericAllocationHandle_t* chunk, void* shareable,
                                           hipMemAllocationHandleType /*type*/) {
  return call([=] {
    *as<Chunk*>(chunk) = model.import_chunk(
        runtime_version() >= 70100000 ? static_cast<int>(reinterpret_cast<intptr_t>(shareable))
                                      : *static_cast<int*>(shareable));
  });
}
hipError_t hipMemAddressReserve(void** address, size_t bytes, size_t /*alignment*/, void* /*wish*/,
                                unsigned long long /*flags*/) {
  return call([=] { *address = model.reserve(bytes); });
}
hipError_t hipMemAddressFree(void* address, size_t bytes) {
  return call([=] { model.unreserve(address, bytes); });
}
hipError_t hipMemMap(void* address, size_t bytes, size_t /*offset*/,
                     hipMemGenericAllocationHandle_t chunk, unsigned long long /*flags*/) {
  return call([=] { model.map(address, bytes, as<Chunk>(chunk)); });
}
hipError_t hipMemUnmap(void* address, size_t bytes) {
  return call([=] { model.unmap(address, bytes); });
}
hipError_t hipMemSetAccess(void* address, size_t bytes, const hipMemAccessDesc* access,
                           size_t count) {
  return call([=] {
    require(count == 1 && access->location.type == hipMemLocationTypeDevice &&
                access->flags == hipMemAccessFlagsProtReadWrite,
            Code::invalid_value);
    model.set_access(address, bytes, access->location.id);
  });
}
hipError_t hipMemGetAccess(unsigned long long* flags, const hipMemLocation* location,
                           void* address) {
  return call([=] { *flags = model.access(address, location->id); });
}
hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned /*flags*/) {
  return call([=] { *stream = as<ihipStream_t>(model.make_stream(current)); });
}
hipError_t hipStreamDestroy(hipStream_t stream) {
  return call([=] { model.destroy_stream(current, as<Stream>(stream)); });
}
hipError_t hipStreamSynchronize(hipStream_t stream) {
  return call([=] { model.synchronize(current, as<Stream>(stream)); });
}
// ROCm 7 has made `from` const.
using UploadSource = std::conditional_t<(HIP_VERSION_MAJOR >= 7), const void*, void*>;
hipError_t hipMemcpyHtoDAsync(void* to, UploadSource from, size_t bytes, hipStream_t stream) {
  return call([=] { model.upload(current, to, from, bytes, as<Stream>(stream)); });
}
hipError_t hipMemcpyDtoHAsync(void* to, void* from, size_t bytes, hipStream_t stream) {
  return call([=] { model.download(current, to, from, bytes, as<Stream>(stream)); });
}
hipError_t hipMemcpyDtoDAsync(void* to, void* from, size_t bytes, hipStream_t stream) {
  return call([=] { model.copy(current, to, current, from, current, bytes, as<Stream>(stream)); });
}
hipError_t hipMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                              size_t bytes, hipStream_t stream) {
  return call(
      [=] { model.copy(current, to, to_device, from, from_device, bytes, as<Stream>(stream)); });
}
hipError_t hipMemsetD8Async(void* to, unsigned char byte, size_t bytes, hipStream_t stream) {
  return call([=] { model.fill(current, to, byte, bytes, as<Stream>(stream)); });
}
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned /*flags*/) {
  return call([=] { *event = as<ihipEvent_t>(new Event{current}); });
}
hipError_t hipEventDestroy(hipEvent_t event) {
  return call([=] { delete as<Event>(event); });
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return call([=] { model.record(current, *as<Event>(event), as<Stream>(stream)); });
}
hipError_t hipEventQuery(hipEvent_t event) {
  return call([=] { model.query(*as<Event>(event)); });
}
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
  return call([=] { *milliseconds = Model::milliseconds(*as<Event>(start), *as<Event>(end)); });
}
hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  return call([=] { *module = as<ihipModule_t>(model.load(current, image)); });
}
hipError_t hipModuleUnload(hipModule_t module) {
  return call([=] { delete as<Module>(module); });
}
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  return call([=] { *function = as<ihipModuleSymbol_t>(Model::find(*as<Module>(module), name)); });
}
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared_bytes, hipStream_t stream,
                                 void** arguments, void** extra) {
  return call([=] {
    require(grid_y * grid_z * block_y * block_z == 1 && shared_bytes == 0 && extra == nullptr,
            Code::invalid_value);
    model.launch(current, *as<Function>(function), grid_x, block_x, arguments, as<Stream>(stream));
  });
}

// The compiler's strings have gained a const over the releases, so their type is the header's.
template <class Function>
struct LastParameter;
template <class Last>
struct LastParameter<hiprtcResult(hiprtcProgram, int, Last)> {
  using Type = Last;
};
using Strings = LastParameter<decltype(hiprtcCompileProgram)>::Type;

hiprtcResult hiprtcVersion(int* major, int* minor) {
  *major = 9;
  *minor = 0;
  return HIPRTC_SUCCESS;
}
hiprtcResult hiprtcCreateProgram(hiprtcProgram* program, const char* source, const char* /*name*/,
                                 int /*count*/, Strings /*headers*/, Strings /*names*/) {
  *program = reinterpret_cast<hiprtcProgram>(new Compilation{.source = source});
  return HIPRTC_SUCCESS;
}
hiprtcResult hiprtcDestroyProgram(hiprtcProgram* program) {
  return with(*program, [](Compilation& job) { delete &job; });
}
hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int count, Strings options) {
  return as<Compilation>(program)->compile(count, options, true) ? HIPRTC_SUCCESS
                                                                 : HIPRTC_ERROR_COMPILATION;
}
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t* size) {
  return with(program, [=](Compilation& job) { *size = job.log.size(); });
}
hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char* text) {
  return with(program, [=](Compilation& job) { job.log.copy(text, job.log.size()); });
}
hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t* size) {
  return with(program, [=](Compilation& job) { *size = job.code.size(); });
}
hiprtcResult hiprtcGetCode(hiprtcProgram program, char* bytes) {
  return with(program, [=](Compilation& job) { job.code.copy(bytes, job.code.size()); });
}
