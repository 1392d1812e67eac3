// The `ucx` transport on real verbs: Soft-RoCE in a Linux guest.

#include <gmock/gmock.h>

#include "support/linux_guest.hpp"

namespace gpuyard::testing {
namespace {

TEST(SoftRoce, CarriesTransfers) {
  NEEDS_LINUX_GUEST();
  // A process loads only one UCX, and the second suite needs a faulty one.
  const Outcome outcome = LinuxGuest().run(R"sh(
    transfer_verbs_cases --gtest_filter='Verbs.*' &&
      transfer_verbs_cases --gtest_filter='BrokenVerbs.*'
  )sh");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, ::testing::HasSubstr("[  PASSED  ] 4 tests."));
  EXPECT_THAT(outcome.out, ::testing::HasSubstr("[  PASSED  ] 1 test."));
}

}  // namespace
}  // namespace gpuyard::testing
