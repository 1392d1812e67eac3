// The `ucx` transport on real verbs: Soft-RoCE in a Linux guest.

#include <gmock/gmock.h>

#include "base/shell.hpp"
#include "support/gpu_doubles.hpp"
#include "support/linux_guest.hpp"

namespace gpuyard::testing {
namespace {

TEST(SoftRoce, CarriesTransfers) {
  NEEDS_LINUX_GUEST();
  const auto ucx = tool_directory("ucx") / "lib/libucp.so.0";
  NEEDS(exists(ucx), "conda-forge's UCX");
  NEEDS(have_double(Api::hip), "HIP's header");
  // Debian's UCX 1.13 never connects on Soft-RoCE, so it stands for a fabric that drops packets.
  const Outcome outcome = LinuxGuest().run("newest=" + shell_quote(ucx.native()) + R"sh(
    cases() { transfer_verbs_cases --gtest_color=no --gtest_filter="$1.*"; }
    GPUYARD_UCX_LIBRARY=$newest cases Verbs &&
      GPUYARD_UCX_LIBRARY=$newest cases VerbsWithoutGpuDirect && cases BrokenVerbs
  )sh");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, ::testing::Not(::testing::HasSubstr("invalid configuration")));
  EXPECT_THAT(outcome.out, ::testing::HasSubstr("[  PASSED  ] 4 tests."));
  EXPECT_THAT(outcome.out, ::testing::HasSubstr("OK ] VerbsWithoutGpuDirect."));
  EXPECT_THAT(outcome.out, ::testing::HasSubstr("OK ] BrokenVerbs."));
}

}  // namespace
}  // namespace gpuyard::testing
