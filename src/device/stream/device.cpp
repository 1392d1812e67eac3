#include "device/stream/device.hpp"

#include <fmt/format.h>

#include "device/cuda/precompiled.hpp"
#include "device/stream/compiler.hpp"
#include "device/stream/toolkit.hpp"

namespace gpuyard::detail {
namespace {

struct StreamProgram final : ProgramImpl {
  std::shared_ptr<KernelImpl> kernel(const std::string& name) override {
    auto found = std::make_shared<StreamKernel>(device.get(), name);
    found->module = module;
    const StreamDevice::Current current(*device);
    device->check(device->calls.module_function(&found->function, module.get(), name.c_str()),
                  "find the kernel " + name);
    return found;
  }

  std::shared_ptr<StreamDevice> device;
  std::shared_ptr<void> module;
};

std::string code_for(const DeviceInfo& info, int driver_version, const std::string& source) {
  CompileJob job{info.id.api, info.arch, driver_version, source};
  if (info.id.api == Api::hip) {
    job.library = hip_runtime_path();
  } else if (const auto nvrtc = find_nvrtc(info.arch, driver_version)) {
    job.library = nvrtc->path;
  }
  const auto* entry = find_precompiled(source, compute_capability(info.arch), driver_version);
  if (entry == nullptr) return compile_in_helper(job);
  try {
    if (!job.library.empty()) return compile_in_helper(job);
  } catch (const Error&) {
    return std::string(entry->ptx);  // the source is known to compile, so this NVRTC is broken
  }
  return std::string(entry->ptx);
}

}  // namespace

std::vector<DeviceInfo> list_stream_devices(const StreamCalls& calls,
                                            std::string (*describe_status)(Status),
                                            DeviceInfo (*describe_device)(int index)) {
  int count = 0;
  const Status started = calls.init(0);
  // HIP 5 starts with "invalid device" where it has none, and only the count says which it is.
  const Status counted = calls.device_count(&count);
  if (started == status_no_device || counted == status_no_device) return {};
  if (started != 0 || counted != 0) {
    throw Unavailable("the driver does not start: " +
                      describe_status(started != 0 ? started : counted));
  }
  std::vector<DeviceInfo> devices;
  devices.reserve(static_cast<std::size_t>(count));
  for (int index = 0; index < count; ++index) devices.push_back(describe_device(index));
  return devices;
}

std::shared_ptr<StreamDevice> open_stream_device(const DeviceId& id) {
  if (id.api == Api::opencl) throw Unavailable(to_string(id) + " is not a device of CUDA or HIP");
  return std::static_pointer_cast<StreamDevice>(open_device(id));
}

std::optional<int> owner_of_address(const StreamCalls& calls,
                                    std::string (*describe_status)(Status), void* address) {
  if (calls.pointer_attribute == nullptr || calls.init(0) != 0) return std::nullopt;
  int owner = -1;
  const Status status = calls.pointer_attribute(&owner, pointer_attribute_device_ordinal, address);
  if (status == 0) return owner >= 0 ? std::optional(owner) : std::nullopt;
  const std::string why = describe_status(status);  // this also clears HIP's last error
  if (status != status_invalid_value) return std::nullopt;
  throw Unavailable(fmt::format("the driver knows no GPU memory at {}: {}", address, why));
}

Status StreamDevice::import_chunk(Handle* chunk, int fd) const {
  return calls.chunk_import(chunk, reinterpret_cast<void*>(static_cast<std::intptr_t>(fd)),
                            handle_type_file_descriptor);
}

std::optional<PciAddress> pci_address_of(const StreamCalls& calls, int device) {
  std::array<char, 32> text{};
  if (calls.pci_bus_id(text.data(), text.size() - 1, device) != 0) return std::nullopt;
  return PciAddress::parse(text.data());
}

void StreamDevice::check(Status status, std::string_view action) const {
  if (status == 0) return;
  const auto message =
      fmt::format("{}: cannot {}: {}", to_string(info.id), action, describe(status));
  if (status == status_out_of_memory) throw OutOfDeviceMemory(message);
  throw Error(message);
}

std::shared_ptr<void> StreamDevice::own(Handle handle, std::function<Status(Handle)> release) {
  return {handle, [self = shared_from_this(), release = std::move(release)](Handle owned) mutable {
            // A weak_ptr would keep the deleter, and with it the device, alive.
            const auto device = std::move(self);
            try {
              const Current current(*device);
              if (device->is_stalled()) return;
              device->calls.synchronize();
              release(owned);
            } catch (const Error&) {
              return;  // the driver has shut down, and has taken the resource with it
            }
          }};
}

void StreamDevice::adopt_overdue(Handle event) {
  const std::scoped_lock lock(mutex_);
  overdue_.insert(event);
}

bool StreamDevice::is_stalled() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(overdue_, [&](Handle event) {
    if (calls.event_query(event) == status_not_ready) return false;
    calls.event_destroy(event);
    return true;
  });
  return !overdue_.empty();
}

std::shared_ptr<ProgramImpl> StreamDevice::compile(const std::string& source) {
  int version = 0;
  check(calls.version(&version), "read the driver's version");
  const std::string code = code_for(info, version, source);

  const Current current(*this);
  Handle module = nullptr;
  check(calls.module_load(&module, code.c_str()), "load kernels compiled for " + info.arch);
  auto program = std::make_shared<StreamProgram>();
  program->device = shared_from_this();
  program->module = own(module, calls.module_unload);
  return program;
}

bool StreamDevice::enable_peer_access(const DeviceImpl& peer) {
  int possible = 0;
  check(calls.can_access_peer(&possible, info.id.index, peer.info.id.index), "ask about a peer");
  if (possible == 0) return false;
  const Current current(*this);
  const Status status = enable_peer(static_cast<const StreamDevice&>(peer));
  return status == 0 || status == status_peer_already_enabled;
}

}  // namespace gpuyard::detail
