#include <fmt/format.h>

#include <filesystem>

#include "base/shared_library.hpp"
#include "device/hip/api.hpp"
#include "device/stream/compiler.hpp"
#include "device/stream/device.hpp"
#include "device/stream/toolkit.hpp"
#include "device/vendor_quirks.hpp"

namespace gpuyard::detail {
namespace {

Reading<SharedLibrary> open_runtime() {
  const std::vector<std::string> names{"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6",
                                       "libamdhip64.so.5"};
  // A second runtime beside PyTorch's would know none of its memory.
  if (auto loaded = SharedLibrary::already_loaded(names)) return *loaded;
  for (const auto& name : toolkit_candidates(Api::hip, names)) {
    // A release that is there and broken is reported, not quietly replaced by another.
    auto library = SharedLibrary::open({name});
    if (!library.is(Absence::Cause::missing)) return library;
  }
  return Absence{Absence::Cause::missing, "libamdhip64.so is not installed"};
}

const HipCalls& hip() {
  static const HipCalls loaded = [] {
    const SharedLibrary library = *open_runtime();
    HipCalls calls{};
    GPUYARD_HIP_CALLS(GPUYARD_BIND_CALL)
    GPUYARD_HIP_OPTIONAL_CALLS(GPUYARD_BIND_OPTIONAL_CALL)
    return calls;
  }();
  return loaded;
}

std::string describe_hip_status(Status status) {
  hip().clear_error();  // or the host program would later take it for its own
  return fmt::format("{} (HIP error {})", hip().error_text(status), status);
}

class HipDevice final : public StreamDevice {
 public:
  explicit HipDevice(const DeviceInfo& description) : StreamDevice(description, hip()) {}

 private:
  [[nodiscard]] int enter() const override {
    int earlier = 0;
    check(hip().get_device(&earlier), "read the current device");
    if (earlier != info.id.index) check(hip().set_device(info.id.index), "become current");
    return earlier;
  }

  void leave(int earlier) const noexcept override {
    if (earlier != info.id.index) hip().set_device(earlier);
  }

  [[nodiscard]] Status enable_peer(const StreamDevice& peer) const override {
    const Status status = hip().enable_peer(peer.info.id.index, 0);
    if (status != 0) hip().clear_error();
    return status;
  }

  Status copy_between(void* to, const StreamDevice& to_device, void* from,
                      const StreamDevice& from_device, std::size_t bytes,
                      Handle stream) const override {
    return hip().copy_peer(to, to_device.info.id.index, from, from_device.info.id.index, bytes,
                           stream);
  }

  Status copy_batch(void** to, void** from, std::size_t* bytes, std::size_t count,
                    Handle stream) const override {
    if (hip().copy_batch == nullptr) return status_not_supported;
    std::size_t first = 0;
    std::size_t failed = 0;
    const Status status =
        hip().copy_batch(to, from, bytes, count, nullptr, &first, 0, &failed, stream);
    if (status != 0) hip().clear_error();
    return status;
  }

  void release_retained(Handle chunk) const override {
    if (runtime_version() >= hip_counts_retained_chunks) StreamDevice::release_retained(chunk);
  }

  Status import_chunk(Handle* chunk, int fd) const override {
    return runtime_version() >= hip_imports_descriptor_by_value
               ? StreamDevice::import_chunk(chunk, fd)
               : hip().chunk_import(chunk, &fd, handle_type_file_descriptor);
  }

  [[nodiscard]] int runtime_version() const {
    int version = 0;
    check(hip().version(&version), "read the runtime's version");
    return version;
  }

  [[nodiscard]] std::string describe(Status status) const override {
    return describe_hip_status(status);
  }
};

DeviceInfo describe_hip_device(int index) {
  // The spare ones take the overflow, should a release ever fill a longer struct.
  std::array<HipProperties, 4> room{};
  const HipProperties& properties = room.front();
  int version = 0;
  Status status = hip().properties(room.data(), index);
  if (status == 0) status = hip().version(&version);
  if (status != 0) {
    throw Unavailable(
        fmt::format("cannot describe hip:{}: {}", index, describe_hip_status(status)));
  }
  int integrated = 0;
  if (hip().attribute(&integrated, hip_attribute_integrated, index) != 0) hip().clear_error();
  // Code built for the bare architecture runs under every setting of its features.
  const std::string arch(properties.arch, std::strcspn(properties.arch, ":"));
  return {.id = {Api::hip, index},
          .name = properties.name[0] != '\0' ? properties.name : "AMD " + arch,
          .vendor = vendor_of_api(Api::hip),
          .arch = arch,
          .runtime = fmt::format("HIP {}.{}", version / 10000000, version / 100000 % 100),
          .pci = pci_address_of(hip(), index),
          .memory_bytes = properties.memory_bytes,
          .max_allocation_bytes = properties.memory_bytes,
          .cache_bytes = static_cast<std::uint64_t>(properties.l2_cache_size),
          .compute_units = properties.multiprocessor_count,
          .max_group_size = properties.max_threads_per_block,
          .fp64 = true,
          .shares_host_memory = integrated != 0,
          .compiles = find_hiprtc(arch).has_value(),
          .clock_mhz = if_positive(properties.clock_khz / 1000),
          .memory_clock_mhz = if_positive(properties.memory_clock_khz / 1000),
          .memory_bus_bits = if_positive(properties.memory_bus_bits)};
}

}  // namespace

Backend hip_backend() {
  return {[] { return list_stream_devices(hip(), describe_hip_status, describe_hip_device); },
          [](const DeviceInfo& info) -> std::shared_ptr<DeviceImpl> {
            return std::make_shared<HipDevice>(info);
          },
          [](void* address) { return owner_of_address(hip(), describe_hip_status, address); }};
}

std::string hip_runtime_path() {
  return open_runtime()
      .map([](const SharedLibrary& library) { return library.path(); })
      .value_or("");
}

Reading<Compiler> find_hiprtc(const std::string& arch, const std::string& runtime_path) {
  const auto runtime = runtime_path.empty() ? open_runtime() : SharedLibrary::open({runtime_path});
  if (!runtime) return runtime.absence();
  // The compiler must be of the runtime's release. Early ROCm 5 has it inside the runtime.
  const auto directory = std::filesystem::path(runtime->path()).parent_path();
  const SharedLibrary library =
      SharedLibrary::open({directory / "libhiprtc.so", directory / "libhiprtc.so.7",
                           directory / "libhiprtc.so.6", directory / "libhiprtc.so.5"})
          .value_or(*runtime);
  CompilerCalls calls{};
  if (!library.try_bind(calls.version, {"hiprtcVersion"})) {
    return Absence{Absence::Cause::missing,
                   fmt::format("libhiprtc.so is not in {}; install it", directory.native())};
  }
  GPUYARD_HIPRTC_CALLS(GPUYARD_BIND_CALL)
  return Compiler{library.path(), calls, {"--gpu-architecture=" + arch, "-O3"}};
}

}  // namespace gpuyard::detail
