// The `ucx` transport on real verbs: Soft-RoCE in a Linux guest.

#include <gmock/gmock.h>

#include "base/shell.hpp"
#include "support/linux_guest.hpp"

namespace gpuyard::testing {
namespace {

TEST(SoftRoce, CarriesTransfers) {
  NEEDS_LINUX_GUEST();
  const auto ucx = tool_directory("ucx") / "lib/libucp.so.0";
  NEEDS(exists(ucx), "conda-forge's UCX");
  // Debian's UCX 1.13 never connects on Soft-RoCE, so it stands for a fabric that drops packets.
  const Outcome outcome =
      LinuxGuest().run("GPUYARD_UCX_LIBRARY=" + shell_quote(ucx.native()) + R"sh( \
    transfer_verbs_cases --gtest_color=no --gtest_filter='Verbs.*' &&
      transfer_verbs_cases --gtest_color=no --gtest_filter='BrokenVerbs.*'
  )sh");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, ::testing::Not(::testing::HasSubstr("invalid configuration")));
  EXPECT_THAT(outcome.out, ::testing::HasSubstr("[  PASSED  ] 4 tests."));
  EXPECT_THAT(outcome.out, ::testing::HasSubstr("[  PASSED  ] 1 test."));
}

}  // namespace
}  // namespace gpuyard::testing
