#include "python/pytest.hpp"
#include "transfer/system/servers.hpp"

namespace gpuyard::testing {
namespace {

using PythonOnOwnHost = transfer::testing::OnOwnHost;

TEST_F(PythonOnOwnHost, OffloadsFromFiredrake) {
  NEEDS(exists(tool_directory("firedrake") / ".recipe"), "Firedrake, from `scripts/install all`");
  expect_pass(pytest("test_firedrake.py", {}, "firedrake"));
}

TEST(PythonWheel, WorksInANewEnvironment) {
  NEEDS(exists(tool_directory("portable") / ".recipe"),
        "the toolchain of `scripts/install package`");
  expect_pass(pytest("test_wheel.py"), Seconds(3000));
}

/// PYTEST_ADDOPTS="-k push" picks one of the suites, which share the one installation.
TEST(PythonEngines, RunOnGpuyardAsTheGuideInstallsIt) {
  NEEDS(exists(tool_directory("model") / ".recipe"), "the engines of `scripts/install engines`");
  const transfer::testing::Host host;
  NEEDS(static_cast<bool>(host), "network namespaces and iproute2");
  const ScratchDirectory environment;
  ProcessSpec suites =
      pytest("engines", {{"PYTHONPATH", std::nullopt}, {"GPUYARD_TRANSFER_ADDRESS", std::nullopt}});
  ProcessSpec install = suites;
  install.argv = {source_directory() / "tests/python/engines/install.sh", environment.path()};
  ASSERT_NO_FATAL_FAILURE(expect_pass(install, Seconds(2400)));
  ASSERT_FALSE(HasFailure());

  const transfer::testing::Host::Visit visit(host);
  suites.argv.front() = environment / "bin/python";
  expect_pass(suites, Seconds(3000));
}

}  // namespace
}  // namespace gpuyard::testing
