#pragma once

// The doubles of the CUDA and HIP runtimes export these for the doubles of libraries, which stand
// in for kernels with functions of the host.

#include <cstddef>
#include <functional>

extern "C" {

/// Returns where the host holds these bytes of device memory, or null if they are not allocated.
char* gpuyard_double_memory(const void* address, std::size_t bytes);

/// Returns Model::counter(), for tests.
std::size_t gpuyard_double_counter(const char* name);

/// Queues a step that a GPU's `fault_in` can name. `work` returns a byte that it wrote. Returns 0,
/// or the runtime's error.
int gpuyard_double_enqueue(void* stream, const char* name, double seconds,
                           const std::function<char*()>& work);
}

/// Defines them in a runtime's double, whose Model is `model`.
#define DEFINE_LIBRARY_HOOKS(model)                                                     \
  char* gpuyard_double_memory(const void* address, std::size_t bytes) {                 \
    char* found = nullptr;                                                              \
    (model).call([&] { found = (model).host_address(address, bytes); });                \
    return found;                                                                       \
  }                                                                                     \
  std::size_t gpuyard_double_counter(const char* name) {                                \
    std::size_t count = 0;                                                              \
    (model).call([&] { count = (model).counter(name); });                               \
    return count;                                                                       \
  }                                                                                     \
  int gpuyard_double_enqueue(void* stream, const char* name, double seconds,            \
                             const std::function<char*()>& work) {                      \
    return (model).call(                                                                \
        [&] { (model).enqueue(static_cast<Stream*>(stream), {name, seconds, work}); }); \
  }
