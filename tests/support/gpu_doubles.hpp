#pragma once

// Sets up the doubles of CUDA and HIP in support/gpu/. A test that uses them says
// `NEEDS gpu_doubles` in its CMakeLists.txt.

#include <gtest/gtest.h>

#include "gpuyard/device.hpp"
#include "support/cli.hpp"

namespace gpuyard::testing {

struct DoubleGpu {
  Api api = Api::hip;
  std::string pci;
  std::string name = "Double";
  std::size_t memory_bytes = 256U << 20U;
  double speed = 1;  ///< of its simulated clock
  /// "flip" a bit of what the step wrote, "skip" the step, make it ten times as "slow", "fail" for
  /// good, "crash" or "hang". In a kernel, `faulty_unit` may be a "wrong unit" or an "idle unit".
  std::string fault;
  /// A kernel's name, "upload", "download", "copy", "peer copy", a library's step such as
  /// "gemm bf16" or "all-reduce", or the driver's "start".
  std::string fault_in;
  std::string arch;  ///< The default is sm_90 or gfx90a.
  std::string uuid;  ///< A MIG instance's starts with "MIG-".
  int compute_units = 1;
  int faulty_unit = 0;
  int clock_mhz = 0;
  int memory_clock_mhz = 0;
  int memory_bus_bits = 0;
  bool integrated = false;
  bool exclusive = false;  ///< The lock files go into the directory GPUYARD_GPU_LOCKS.
  bool reaches_peers = true;
  std::size_t taken_bytes = 0;  ///< Another process holds this much of the memory.
};

/// Whether the double was built, which takes the vendor's header.
bool have_double(Api api);

/// The environment in which a program sees exactly these CUDA and HIP devices. A test may add
/// "cuda_version" or "hip_version" to its JSON, which decide the calls that the driver has, or
/// "compiler_fails": 1.
Variables double_variables(const std::vector<DoubleGpu>& gpus);

/// Gives this process and its children two GPUs of each API, for good. It must come before the
/// process first uses CUDA or HIP.
void use_doubles();

/// A test to run on each kind of device: "cpu" (PoCL), "cuda" and "hip" (the doubles). Where
/// GPUYARD_TEST_GPU is set, the last two are the machine's real GPUs.
class OnEveryDevice : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  [[nodiscard]] const Device& device() const { return device_.value(); }

 private:
  std::optional<Device> device_;
};

#define ON_DEVICES(Suite, ...)                                      \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values(__VA_ARGS__), \
                           [](const auto& test) { return test.param; })
#define ON_EVERY_DEVICE(Suite) ON_DEVICES(Suite, "cpu", "cuda", "hip")

}  // namespace gpuyard::testing
