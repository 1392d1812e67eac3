#include "bed.hpp"

namespace gpuyard::testing {
namespace {

TEST(Simulation, NoScenarioOrSeedHarmsAJob) {
  NEEDS_KUBERNETES();
  const Outcome outcome = Bed(Cluster::Parts::api).run("simulate");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

}  // namespace
}  // namespace gpuyard::testing
