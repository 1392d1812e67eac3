#include "device/batch_copier.hpp"

#include <fmt/format.h>

#include <bit>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "device/stream/device.hpp"

namespace gpuyard {
namespace {

/// So few copies are not worth compiling a kernel for.
constexpr std::size_t few_copies = 4;
/// A longer copy is divided among groups.
constexpr std::size_t max_row_bytes = 64U << 10U;

/// Returns the gather kernel, which all the copiers of a device share.
std::shared_ptr<const Kernel> kernel_of(const Device& device) {
  static std::mutex mutex;
  static std::map<DeviceId, std::weak_ptr<const Kernel>> kernels;
  const std::scoped_lock lock(mutex);
  auto kernel = kernels[device.info().id].lock();
  if (!kernel) kernel = std::make_shared<Kernel>(device.compile(gather_kernel).kernel("gather"));
  kernels[device.info().id] = kernel;
  return kernel;
}

}  // namespace

BatchCopier::BatchCopier(Device device, std::function<void(const std::string&)> warn)
    : device_(std::move(device)), warn_(std::move(warn)), queue_(device_.make_queue()) {}

void BatchCopier::upload(const Buffer& to, const std::byte* from) {
  if (to.size() > 0) copies_.push_back({to, {}, const_cast<std::byte*>(from)});
}

void BatchCopier::download(std::byte* to, const Buffer& from) {
  if (from.size() > 0) copies_.push_back({{}, from, to});
}

void BatchCopier::copy(const Buffer& to, const Buffer& from) {
  if (to.size() != from.size()) {
    throw InputError(fmt::format("cannot copy {} bytes into {}", from.size(), to.size()));
  }
  if (to.size() > 0) copies_.push_back({to, from});
}

void BatchCopier::run(Deadline deadline) {
  const auto copies = std::exchange(copies_, {});
  if (copies.empty()) return;
  try {
    enqueue(copies);
  } catch (const Error&) {
    finish(deadline);  // the copies before the one that failed are still running
    throw;
  }
  finish(deadline);
}

void BatchCopier::finish(Deadline deadline) try {
  queue_.finish(deadline);
} catch (const Timeout&) {
  rows_ = {};  // the kernel may yet read these, and a stalled device frees nothing
  throw;
}

void BatchCopier::enqueue(const std::vector<Copy>& copies) {
  const bool has_addresses = device_.info().id.api != Api::opencl;
  if (has_addresses && copies.size() > few_copies &&
      (enqueue_in_driver(copies) || enqueue_in_kernel(copies))) {
    return;
  }
  for (const auto& [to, from, host] : copies) {
    if (host == nullptr) {
      queue_.copy(to, from);
    } else if (to.size() > 0) {
      queue_.upload(to, host);
    } else {
      queue_.download(host, from);
    }
  }
}

bool BatchCopier::enqueue_in_driver(const std::vector<Copy>& copies) {
  if (!driver_batches_) return false;
  std::vector<void*> targets;
  std::vector<void*> sources;
  std::vector<std::size_t> sizes;
  for (const Copy& copy : copies) {
    targets.push_back(copy.target());
    sources.push_back(copy.source());
    sizes.push_back(copy.bytes());
  }
  const auto device = detail::open_stream_device(device_.info().id);
  const detail::StreamDevice::Current current(*device);
  const detail::Status status = device->copy_batch(targets.data(), sources.data(), sizes.data(),
                                                   copies.size(), queue_.stream());
  driver_batches_ = status != detail::status_not_supported;
  if (driver_batches_) device->check(status, "copy a batch");
  return driver_batches_;
}

bool BatchCopier::enqueue_in_kernel(const std::vector<Copy>& copies) {
  const DeviceInfo& info = device_.info();
  const auto decline = [&](std::string_view why) {
    warn_(
        fmt::format("{} makes a driver call for each descriptor, which is slow: its driver has "
                    "no batched copy, and {}",
                    to_string(info.id), why));
    return false;
  };
  // A kernel that touched memory which is not mapped for its device would end the whole context.
  const auto is_foreign = [&](const Buffer& buffer) {
    return buffer.size() > 0 && buffer.memory()->device->info.id != info.id;
  };
  std::vector<std::uint64_t> rows;
  for (const Copy& copy : copies) {
    if (is_foreign(copy.to) || is_foreign(copy.from)) {
      return decline("its kernels cannot reach the other GPU's memory");
    }
    for (std::size_t done = 0; done < copy.bytes(); done += max_row_bytes) {
      rows.insert(rows.end(), {reinterpret_cast<std::uintptr_t>(copy.target()) + done,
                               reinterpret_cast<std::uintptr_t>(copy.source()) + done,
                               std::min(max_row_bytes, copy.bytes() - done)});
    }
  }
  if (!kernel_compiles_) return false;
  try {
    if (!kernel_) kernel_ = kernel_of(device_);
  } catch (const Error& error) {
    kernel_compiles_ = false;
    return decline(fmt::format("the gather kernel is not available: {}", error.what()));
  }
  const std::size_t bytes = std::span(rows).size_bytes();
  // Freeing pinned memory waits for the whole device, so the table seldom grows.
  if (rows_.size() < bytes) {
    rows_ = device_.allocate_pinned(std::bit_ceil(std::max<std::size_t>(bytes, 64U << 10U)));
  }
  std::memcpy(rows_.data(), rows.data(), bytes);
  const Buffer no_base = device_.borrow(nullptr, 0);
  const Buffer table = device_.borrow(rows_.data(), bytes);
  const auto group_size = static_cast<std::size_t>(std::min(256, info.max_group_size));
  queue_.launch(*kernel_, {rows.size() / 3, group_size}, {no_base, no_base, table});
  return true;
}

BatchCopier& BatchCopiers::of(const Device& device) {
  return copiers_.try_emplace(device.info().id, device, warn_).first->second;
}

void BatchCopiers::run(const std::function<void()>& collect, Deadline deadline) try {
  collect();
  for (auto& [id, copier] : copiers_) copier.run(deadline);
} catch (...) {
  for (auto& [id, copier] : copiers_) copier.clear();
  throw;
}

}  // namespace gpuyard
