// Every kernel goes through the vendors' real compilers, which need no GPU.

#include "base/text.hpp"
#include "device/batch_copier.hpp"
#include "device/dialect.hpp"
#include "device/stream/compiler.hpp"
#include "prove/embedded_ptx.hpp"
#include "prove/workloads/matrix_product.hpp"
#include "prove/workloads/unit_work.hpp"
#include "solve/device/context.hpp"
#include "support/cli.hpp"
#include "support/errors.hpp"
#include "support/needs.hpp"
#include "support/scratch.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

struct Source {
  std::string_view text;
  Defines defines;
  const char* last_kernel;
};

std::vector<Source> all_sources() {
  return {{gather_kernel, {}, "gather"},
          {proving::workload_kernels, {}, "multiply_add_64"},
          {proving::matrix_product_kernels, {}, "count_differences"},
          {proving::unit_kernels, {}, "unit_transcendental"},
          {solve::solver_kernels, solve::kernel_defines(solve::Real::fp32), "gather"},
          {solve::solver_kernels, solve::kernel_defines(solve::Real::fp64), "dot_columns"},
          {solve::refresh_kernels, solve::kernel_defines(solve::Real::fp32), "start_lanczos"}};
}

struct Target {
  Api api;
  const char* arch;
  const char* toolkit;                    ///< in the tools directory; empty for the distribution's
  std::vector<const char*> instructions;  ///< The code of compute-units has each of these.
};

class RealCompiler : public ::testing::TestWithParam<Target> {
 protected:
  std::string compile(const Target& target, std::string_view source, const Defines& defines = {}) {
    const std::string toolkit = *target.toolkit != '\0' ? tool_directory(target.toolkit) : "";
    const ScopedVariable home(target.api == Api::cuda ? "CUDA_HOME" : "ROCM_PATH", toolkit);
    // conda-forge's ROCm needs its own, newer libstdc++. NVRTC must work without such help.
    const bool conda = target.api == Api::hip && !toolkit.empty();
    const ScopedVariable libraries("LD_LIBRARY_PATH", conda ? toolkit + "/lib" : "");
    const ScopedVariable cache("XDG_CACHE_HOME", cache_.path());
    const DeviceInfo device{.id = {target.api, 0}, .fp64 = true};
    return detail::compile_in_helper(
        {target.api, target.arch, 13000, detail::with_prelude(device, source, defines)});
  }

  static bool is_installed(const Target& target) {
    return *target.toolkit != '\0' ? exists(tool_directory(target.toolkit))
                                   : std::filesystem::exists("/usr/include/hip/hiprtc.h");
  }

  static std::string output_of(std::vector<std::string> argv) {
    const Outcome outcome = run_program(std::move(argv));
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out;
  }

  std::string disassemble(Api api, std::string_view code) const {
    // Older releases of hipRTC put a header before the code object.
    const auto file = cache_.write("code", code.substr(code.find("\177ELF")));
    if (api == Api::cuda) return output_of({tool_directory("ptxas") / "bin/nvdisasm", file});
    return output_of({"llvm-objdump-19", "--disassemble", file});
  }

  ScratchDirectory cache_;
};

constexpr const char* nvidia = "nvidia/nvidia/cu13";
constexpr std::string_view empty_kernel = "KERNEL nothing() {}";

TEST_P(RealCompiler, CompilesEveryKernel) {
  NEEDS(is_installed(GetParam()), "the vendor's compiler");
  for (const Source& source : all_sources()) {
    const std::string code = compile(GetParam(), source.text, source.defines);
    EXPECT_THAT(code, ::testing::AnyOf(StartsWith("\177ELF"), StartsWith("__CLANG_OFFLOAD")));
    EXPECT_THAT(code, HasSubstr(source.last_kernel));
  }
}

TEST_P(RealCompiler, TheUnitsWorkHasTheMatrixInstructionsAndReadsTheUnitsId) {
  NEEDS(is_installed(GetParam()) && exists(tool_directory("ptxas")), "the vendor's tools");
  NEEDS_PROGRAM("llvm-objdump-19");
  const std::string listing =
      disassemble(GetParam().api, compile(GetParam(), proving::unit_kernels));
  for (const char* instruction : GetParam().instructions) {
    EXPECT_TRUE(contains(listing, instruction)) << instruction;
  }
}

// From sm_90 on, ptxas makes fp16 instructions of an fp8 mma, after converting its operands.
INSTANTIATE_TEST_SUITE_P(
    , RealCompiler,
    ::testing::Values(
        Target{Api::cuda,
               "sm_80",
               nvidia,
               {"SR_VIRTUALSMID", "HMMA.16816.F32 ", "HMMA.16816.F32.BF16", "HMMA.1688.F32.TF32",
                "MUFU.SIN", "DFMA"}},
        Target{Api::cuda, "sm_89", nvidia, {"QMMA.16832.F32.E4M3"}},
        Target{Api::cuda,
               "sm_90",
               nvidia,
               {"SR_VIRTUALSMID", "HMMA.16816.F32.BF16", "HMMA.1688.F32.TF32", "E4M3"}},
        Target{Api::cuda,
               "sm_100",
               nvidia,
               {"SR_VIRTUALSMID", "HMMA.16816.F32.BF16", "HMMA.1688.F32.TF32", "E4M3"}},
        Target{
            Api::hip,
            "gfx90a",
            "",
            {"HW_REG_HW_ID", "v_mfma_f32_16x16x16f16", "v_mfma_f32_16x16x16bf16_1k", "v_sin_f32"}},
        Target{
            Api::hip,
            "gfx942",
            "rocm",
            {"HW_REG_HW_ID", "HW_REG_XCC_ID", "v_mfma_f32_16x16x16_f16", "v_mfma_f32_16x16x16_bf16",
             "v_mfma_f32_16x16x8_xf32", "v_mfma_f32_16x16x32_fp8_fp8"}},
        Target{Api::hip, "gfx1011", "rocm", {"HW_REG_HW_ID1"}}),
    [](const auto& test) { return test.param.arch; });

// ptxas also refuses an instruction that is newer than the PTX's stamp.
TEST_F(RealCompiler, PtxasTakesAllTheEmbeddedPtx) {
  NEEDS(exists(tool_directory("ptxas")) && !proving::embedded_ptx().empty(), "ptxas and NVRTC");
  for (const detail::PrecompiledPtx& entry : proving::embedded_ptx()) {
    EXPECT_THAT(std::string(entry.ptx),
                HasSubstr(entry.driver_version == 11000 ? ".version 7.0" : ".version 8.4"));
    for (const int capability : {80, 90, 100}) {
      if (capability < entry.capability) continue;
      output_of({tool_directory("ptxas") / "bin/ptxas", "-arch=sm_" + std::to_string(capability),
                 "-o", cache_ / "cubin", cache_.write("kernels.ptx", entry.ptx)});
      if (!contains(entry.source, "__CUDA_ARCH__") || entry.capability < 80) continue;
      EXPECT_TRUE(contains(disassemble(Api::cuda, cache_.read("cubin")), "HMMA.16816.F32.BF16"));
    }
  }
}

TEST_F(RealCompiler, TheHelperUsesTheLibraryThatTheCallerNames) {
  NEEDS(exists(tool_directory(nvidia)), "NVRTC");
  const ScopedVariable home("CUDA_HOME", std::nullopt);
  const ScopedVariable cache("XDG_CACHE_HOME", cache_.path());
  EXPECT_THAT(detail::compile_in_helper({Api::cuda, "sm_90", 13000,
                                         "extern \"C\" __global__ void nothing() {}",
                                         tool_directory(nvidia) / "lib/libnvrtc.so.13"}),
              StartsWith("ELF"));
}

TEST_F(RealCompiler, AGpuNewerThanNvrtcGetsPtxAndTheCacheIsUsed) {
  const Target future{Api::cuda, "sm_990", nvidia};
  NEEDS(is_installed(future), "NVRTC");
  EXPECT_THAT(compile(future, empty_kernel), HasSubstr(".entry nothing"));
  const auto entry = std::filesystem::directory_iterator(cache_ / "gpuyard/kernels")->path();
  const auto written = last_write_time(entry);
  EXPECT_THAT(compile(future, empty_kernel), HasSubstr(".entry nothing"));
  EXPECT_EQ(last_write_time(entry), written);
  EXPECT_ERROR(compile(future, "KERNEL f() {\nmisspelt; }"), Error, "kernels(2)");
}

TEST_F(RealCompiler, AGpuNewerThanHiprtcIsAnErrorAndNoCrash) {
  const Target future{Api::hip, "gfx950", "rocm"};
  NEEDS(is_installed(future), "conda-forge's hipRTC");
  EXPECT_ERROR(compile(future, empty_kernel), Error, "gfx950");
}

}  // namespace
}  // namespace gpuyard::testing
