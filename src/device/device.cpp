#include "gpuyard/device.hpp"

#include <fmt/format.h>

#include <map>
#include <mutex>
#include <utility>

#include "base/text.hpp"
#include "device/backend.hpp"
#include "device/dialect.hpp"

namespace gpuyard {
namespace {

[[noreturn]] void throw_no_addresses(const DeviceInfo& info) {
  throw Unavailable(
      fmt::format("{} cannot share memory by address; that needs CUDA or HIP", to_string(info.id)));
}

}  // namespace

namespace detail {

Backend backend(Api api) {
  if (api == Api::hip) return hip_backend();
  return api == Api::cuda ? cuda_backend() : opencl_backend();
}

Buffer DeviceImpl::borrow(void* /*address*/, std::size_t /*bytes*/) {
  throw_no_addresses(info);
}

std::string DeviceImpl::export_buffer(const Buffer& /*buffer*/) {
  throw_no_addresses(info);
}

Buffer DeviceImpl::import_buffer(std::string_view /*exported*/) {
  throw_no_addresses(info);
}

std::shared_ptr<DeviceImpl> open_device(const DeviceId& id) {
  // Whoever opens a device shares its context, so that buffers can pass between them.
  static std::mutex mutex;
  static std::map<DeviceId, std::weak_ptr<DeviceImpl>> opened;
  const std::scoped_lock lock(mutex);
  if (auto impl = opened[id].lock()) return impl;

  const Backend backend = detail::backend(id.api);
  const auto devices = backend.list();
  if (id.index < 0 || std::cmp_greater_equal(id.index, devices.size())) {
    throw Unavailable(fmt::format("there is no {}: {} sees {}", to_string(id), to_string(id.api),
                                  counted(devices.size(), "device")));
  }
  auto impl = backend.open(devices[static_cast<std::size_t>(id.index)]);
  opened[id] = impl;
  return impl;
}

}  // namespace detail

Device Device::open(const DeviceId& id) {
  return Device(detail::open_device(id));
}

Device Device::open(std::string_view selector) {
  if (const auto id = DeviceId::parse(selector)) return open(*id);
  const bool cpu = to_lower(selector) == "cpu";
  const DeviceList list = cpu ? DeviceList{detail::opencl_backend().list()} : probe_devices();
  return open(select_devices(list, selector).front().id);
}

const DeviceInfo& Device::info() const {
  return impl_->info;
}

std::optional<std::uint64_t> Device::free_bytes() const {
  return impl_->free_bytes();
}

Buffer Device::allocate(std::size_t bytes) const {
  if (bytes > info().max_allocation_bytes) {
    throw OutOfDeviceMemory(fmt::format("{}: {} is more than its largest allocation, {}",
                                        to_string(info().id), format_bytes(bytes),
                                        format_bytes(info().max_allocation_bytes)));
  }
  return bytes == 0 ? Buffer() : impl_->allocate(bytes);
}

PinnedBuffer Device::allocate_pinned(std::size_t bytes) const {
  return bytes == 0 ? PinnedBuffer() : impl_->allocate_pinned(bytes);
}

Buffer Device::borrow(void* address, std::size_t bytes) const {
  return impl_->borrow(address, bytes);
}

std::string Device::export_buffer(const Buffer& buffer) const {
  if (buffer.memory() == nullptr || buffer.memory()->device != impl_.get()) {
    throw InputError(fmt::format("the buffer to export is not on {}", to_string(info().id)));
  }
  return impl_->export_buffer(buffer);
}

Buffer Device::import_buffer(std::string_view exported) const {
  return impl_->import_buffer(exported);
}

bool Device::enable_peer_access(const Device& peer) const {
  if (peer.impl_ == impl_) return true;
  return peer.info().id.api == info().id.api && impl_->enable_peer_access(*peer.impl_);
}

Queue Device::make_queue() const {
  return Queue(impl_->make_queue());
}

Grid Device::grid_for(std::size_t count) const {
  if (info().device_class == DeviceClass::gpu) {
    return Grid::covering(std::min<std::size_t>(count, 1U << 30U),
                          static_cast<std::size_t>(std::min(256, info().max_group_size)));
  }
  // Long runs for the prefetcher, and several a core in case one core is held up.
  const auto most = static_cast<std::size_t>(info().compute_units) * 16;
  return {std::min(Grid::covering(count, 1024).groups, most), 1};
}

Program Device::compile(std::string_view source, const Defines& defines) const try {
  return Program(impl_->compile(detail::with_prelude(info(), source, defines)));
} catch (const Error& error) {
  throw Unavailable(error.what());  // a compiler's fault says nothing about the device
}

Kernel Program::kernel(const std::string& name) const {
  return Kernel(impl_->kernel(name));
}

Buffer Buffer::slice(std::size_t offset, std::size_t bytes) const {
  if (offset > bytes_ || bytes > bytes_ - offset) {
    throw InputError(
        fmt::format("{} bytes at offset {} lie outside a buffer of {}", bytes, offset, bytes_));
  }
  return {memory_, offset_ + offset, bytes};
}

void* Buffer::address() const {
  if (!memory_ || memory_->device->info.id.api == Api::opencl) return nullptr;
  return static_cast<std::byte*>(memory_->handle) + offset_;
}

}  // namespace gpuyard
