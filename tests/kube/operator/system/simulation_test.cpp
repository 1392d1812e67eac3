#include <fmt/format.h>

#include <future>

#include "base/environment.hpp"
#include "bed.hpp"

namespace gpuyard::testing {
namespace {

/// A scenario mostly waits for the operator's next pass, so several clusters share the scenarios.
TEST(Simulation, NoScenarioOrSeedHarmsAJob) {
  NEEDS_KUBERNETES();
  // Several writers of one page would lose each other's output.
  const int shards = environment_flag("GPUYARD_UPDATE_DOCS") ? 1 : 4;
  std::vector<std::future<Outcome>> outcomes;
  outcomes.reserve(shards);
  for (int shard = 0; shard < shards; ++shard) {
    outcomes.push_back(std::async(std::launch::async, [=] {
      return Bed(Cluster::Parts::api)
          .run(fmt::format("GTEST_TOTAL_SHARDS={} GTEST_SHARD_INDEX={} simulate", shards, shard));
    }));
  }
  for (auto& future : outcomes) {
    const Outcome outcome = future.get();
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
}

}  // namespace
}  // namespace gpuyard::testing
