#include "solve/device/context.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "solve/host/array.hpp"
#include "solve/host/parallel.hpp"

namespace gpuyard::solve {
namespace {

template <class T>
Array<T> scaled(std::span<const double> values, double scale) {
  Array<T> result(values.size());
  parallel_for(values.size(), [&](std::size_t first, std::size_t last) {
    for (std::size_t i = first; i < last; ++i) result[i] = static_cast<T>(values[i] * scale);
  });
  return result;
}

}  // namespace

Defines kernel_defines(Real real) {
  const bool wide = real == Real::fp64;
  return {{"real", wide ? "double" : "float"}, {"REAL_IS_DOUBLE", wide ? "1" : "0"}};
}

Context::Context(const Device& chosen, const Communicator& communicator,
                 std::optional<std::uint64_t> limit_bytes)
    : device(chosen), ranks(communicator), queue(chosen.make_queue()), limit_bytes_(limit_bytes) {
  if (!device.info().fp64) {
    throw Unavailable(fmt::format("{} has no double precision", device.info().name));
  }
}

void Context::load_kernels(Real real) {
  if (!programs_.contains(real)) {
    programs_.emplace(real, device.compile(solver_kernels, kernel_defines(real)));
  }
}

const Kernel& Context::kernel(Real real, const std::string& name) {
  auto found = kernels_.find({real, name});
  if (found == kernels_.end()) {
    load_kernels(real);
    found = kernels_.emplace(std::pair(real, name), programs_.at(real).kernel(name)).first;
  }
  return found->second;
}

Allocation Context::reserve(std::size_t bytes) {
  if (limit_bytes_ && *used_bytes_ + bytes > *limit_bytes_) {
    throw OutOfDeviceMemory(
        fmt::format("out of device memory: {} would hold more than its limit of {}",
                    to_string(device.info().id), format_bytes(*limit_bytes_)));
  }
  const Buffer buffer = device.allocate(bytes);
  *used_bytes_ += bytes;
  return {buffer, {nullptr, [used = used_bytes_, bytes](void*) { *used -= bytes; }}};
}

Allocation Context::allocate(std::size_t bytes) {
  Allocation allocation = reserve(bytes);
  queue.fill(allocation, 0);  // OpenCL finds out only now whether there is room
  return allocation;
}

void Context::resize(Allocation& allocation, std::size_t bytes) {
  if (allocation.size() == bytes) return;
  allocation = {};
  allocation = allocate(bytes);
}

void Context::store(Allocation& to, const void* from, std::size_t bytes) {
  if (to.size() != bytes) {
    to = {};
    to = reserve(bytes);
  }
  queue.upload(to, from);
  queue.finish();
}

void Context::store_scaled(Allocation& to, std::span<const double> values, Real real,
                           double scale) {
  const std::size_t bytes = values.size() * bytes_of(real);
  if (real == Real::fp32) return store(to, scaled<float>(values, scale).data(), bytes);
  store(to, scale == 1 ? values.data() : scaled<double>(values, scale).data(), bytes);
}

void Context::sweep(Real real, const std::string& name, std::size_t count, double flops_each,
                    std::initializer_list<KernelArgument> arguments) {
  attempt([&] { queue.launch(kernel(real, name), device.grid_for(count), arguments); });
  flops += flops_each * static_cast<double>(count);
}

void Context::agree() const {
  ranks.together([&] {
    if (failure_) std::rethrow_exception(failure_);
  });
}

}  // namespace gpuyard::solve
