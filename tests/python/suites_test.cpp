#include "python/pytest.hpp"
#include "support/gpu_doubles.hpp"
#include "support/synthetic_node.hpp"
#include "transfer/system/servers.hpp"

namespace gpuyard::testing {
namespace {

/// The real NIXL listens on every address, so these get a network of their own.
using Python = transfer::testing::OnOwnHost;

TEST(PythonPackage, ReadsNodesAndSolves) {
  SyntheticNode node;
  node.add(mi300x());
  remove(node.on_disk("/dev/kfd"));  // something for the doctor to find
  expect_pass(pytest("test_package.py", {{"SYNTHETIC_NODE", node.path()}}));
}

TEST_F(Python, Transfers) {
  expect_pass(pytest("test_transfer.py"));
}

TEST_F(Python, TransfersDeviceMemory) {
  NEEDS(have_double(Api::cuda), "NVIDIA's cuda.h");
  expect_pass(pytest("test_device_memory.py", double_variables({{Api::cuda, "0000:11:00.0"}})));
}

TEST_F(Python, MovesScatteredPagesOnOldAndNewDrivers) {
  NEEDS(have_double(Api::cuda) && have_double(Api::hip), "both vendors' headers");
  expect_pass(pytest("test_kv_cache.py", double_variables({{Api::cuda, "0000:11:00.0"},
                                                           {Api::cuda, "0000:12:00.0"},
                                                           {Api::hip, "0000:21:00.0"},
                                                           {Api::hip, "0000:22:00.0"}})));
}

TEST_F(Python, FacadeAnswersAsNixlDoes) {
  NEEDS_PROGRAM("etcd");
  const transfer::testing::EtcdServer etcd({.endpoints = {endpoint}});
  expect_pass(pytest("test_nixl_differential.py", {{"TEST_ETCD", endpoint}}));
}

TEST_F(Python, FacadeNeverWaitsForASickPeer) {
  expect_pass(pytest("test_step_loop.py"));
}

TEST_F(Python, CompanionWinsOverNixl) {
  expect_pass(pytest("test_companion.py"));
}

TEST_F(Python, FacadeGoesBeyondNixl) {
  expect_pass(pytest("test_nixl_facade.py"));
}

}  // namespace
}  // namespace gpuyard::testing
