#include "../system/bed.hpp"

namespace gpuyard::testing {
namespace {

class Seeds : public ::testing::TestWithParam<int> {};

TEST_P(Seeds, HarmNoJob) {
  NEEDS_KUBERNETES();
  const Outcome outcome =
      Bed(Cluster::Parts::api)
          .run("GPUYARD_SEEDS=$(seq " + std::to_string(GetParam()) + ' ' +
               std::to_string(GetParam() + 9) + ") simulate --gtest_filter='Random*'");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

INSTANTIATE_TEST_SUITE_P(Simulation, Seeds, ::testing::Values(10, 20, 30));

}  // namespace
}  // namespace gpuyard::testing
