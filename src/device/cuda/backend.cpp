#include <fmt/format.h>

#include "base/shared_library.hpp"
#include "device/cuda/api.hpp"
#include "device/stream/compiler.hpp"
#include "device/stream/device.hpp"
#include "device/vendor_quirks.hpp"

namespace gpuyard::detail {
namespace {

const CudaCalls& cuda() {
  static const CudaCalls loaded = [] {
    const SharedLibrary library = *SharedLibrary::open({"libcuda.so.1"});
    CudaCalls calls{};
    GPUYARD_CUDA_CALLS(GPUYARD_BIND_CALL)
    GPUYARD_CUDA_OPTIONAL_CALLS(GPUYARD_BIND_OPTIONAL_CALL)
    return calls;
  }();
  return loaded;
}

std::string describe_cuda_status(Status status) {
  const char* text = nullptr;
  cuda().error_text(status, &text);
  return fmt::format("{} (CUDA error {})", text != nullptr ? text : "unknown error", status);
}

/// Works in the primary context, which CUDA's runtime API and so PyTorch and PETSc use too.
class CudaDevice final : public StreamDevice {
 public:
  explicit CudaDevice(const DeviceInfo& description) : StreamDevice(description, cuda()) {
    if (const Status status = cuda().context_retain(&context_, info.id.index)) {
      throw Unavailable(
          fmt::format("cannot open {}: {}", to_string(info.id), describe_cuda_status(status)));
    }
  }
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  ~CudaDevice() override {
    if (!was_stalled()) cuda().context_release(info.id.index);
  }

 private:
  static Handle context_of(const StreamDevice& device) {
    return static_cast<const CudaDevice&>(device).context_;
  }

  [[nodiscard]] int enter() const override {
    check(cuda().context_push(context_), "use its context");
    return 0;
  }

  void leave(int /*earlier*/) const noexcept override {
    Handle popped = nullptr;
    cuda().context_pop(&popped);
  }

  [[nodiscard]] Status enable_peer(const StreamDevice& peer) const override {
    return cuda().enable_peer(context_of(peer), 0);
  }

  Status copy_between(void* to, const StreamDevice& to_device, void* from,
                      const StreamDevice& from_device, std::size_t bytes,
                      Handle stream) const override {
    return cuda().copy_peer(to, context_of(to_device), from, context_of(from_device), bytes,
                            stream);
  }

  Status copy_batch(void** to, void** from, std::size_t* bytes, std::size_t count,
                    Handle stream) const override {
    CudaCopyAttributes attributes{.source_access_order = cuda_access_in_stream_order};
    std::size_t first = 0;
    std::size_t failed = 0;
    if (cuda().copy_batch != nullptr) {
      return cuda().copy_batch(to, from, bytes, count, &attributes, &first, 1, stream);
    }
    if (cuda().copy_batch_12 == nullptr) return status_not_supported;
    return cuda().copy_batch_12(to, from, bytes, count, &attributes, &first, 1, &failed, stream);
  }

  [[nodiscard]] std::string describe(Status status) const override {
    return describe_cuda_status(status);
  }

  Handle context_ = nullptr;
};

DeviceInfo describe_cuda_device(int index) {
  const auto require = [&](Status status) {
    if (status == 0) return;
    throw Unavailable(
        fmt::format("cannot describe cuda:{}: {}", index, describe_cuda_status(status)));
  };
  const auto attribute = [&](int which) {
    int value = 0;
    require(cuda().attribute(&value, which, index));
    return value;
  };
  const auto optional_attribute = [&](int which) {
    int value = 0;
    return cuda().attribute(&value, which, index) == 0 ? value : 0;
  };
  std::array<char, 256> name{};
  std::size_t memory = 0;
  int version = 0;
  require(cuda().name(name.data(), name.size() - 1, index));
  require(cuda().total_memory(&memory, index));
  require(cuda().version(&version));
  const auto arch = fmt::format("sm_{}{}", attribute(cuda_attribute::capability_major),
                                attribute(cuda_attribute::capability_minor));
  return {
      .id = {Api::cuda, index},
      .name = name.data(),
      .vendor = vendor_of_api(Api::cuda),
      .arch = arch,
      .runtime = fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10),
      .pci = pci_address_of(cuda(), index),
      .memory_bytes = memory,
      .max_allocation_bytes = memory,
      .cache_bytes = static_cast<std::uint64_t>(attribute(cuda_attribute::l2_cache_size)),
      .compute_units = attribute(cuda_attribute::multiprocessor_count),
      .max_group_size = attribute(cuda_attribute::max_threads_per_block),
      .fp64 = true,
      .shares_host_memory = attribute(cuda_attribute::integrated) != 0,
      .compiles = find_nvrtc(arch, version).has_value(),
      .clock_mhz = if_positive(optional_attribute(cuda_attribute::clock_khz) / 1000),
      .memory_clock_mhz = if_positive(optional_attribute(cuda_attribute::memory_clock_khz) / 1000),
      .memory_bus_bits = if_positive(optional_attribute(cuda_attribute::memory_bus_bits)),
      .exclusive = optional_attribute(cuda_attribute::compute_mode) == cuda_exclusive_process_mode};
}

}  // namespace

Backend cuda_backend() {
  return {[] { return list_stream_devices(cuda(), describe_cuda_status, describe_cuda_device); },
          [](const DeviceInfo& info) -> std::shared_ptr<DeviceImpl> {
            return std::make_shared<CudaDevice>(info);
          },
          [](void* address) { return owner_of_address(cuda(), describe_cuda_status, address); }};
}

}  // namespace gpuyard::detail
