// The agent's answers to the operator's requests, a step at a time and with no API server.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <thread>

#include "kube/agent/requests/partition_setter.hpp"
#include "kube/agent/requests/test_runner.hpp"
#include "kube/agent/support/nodes.hpp"
#include "support/amdgpu/node.hpp"
#include "support/gpu_doubles.hpp"

namespace gpuyard::kube {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using Outcome = PartitionResult::Outcome;

template <class Message>
NodeFacts node_with(const Message& message) {
  NodeFacts facts;
  write_message(facts.annotations, message);
  return facts;
}

std::vector<Tenant> tenant_of(const NodeState& node_state, std::size_t device) {
  return {{&node_state.devices.at(device), "default", "trainer", "main"}};
}

class PartitionRequests : public ::testing::Test {
 protected:
  void SetUp() override {
    NEEDS_SANDBOX();
    node_.emplace(std::vector(2, testing::AmdFamily::mi300x));
    setter_.emplace(node_->files().root(), options_);
  }

  /// Polls as the agent does, until the request has its result.
  NodeState answer(const PartitionRequest& request, bool with_tenant = false) {
    for (const auto end = Deadline::after(Seconds(60)); !end.passed();) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      if (setter_->is_changing()) continue;
      NodeState state = testing::state_of(node_->files().root());
      setter_->update(state, node_with(request),
                      with_tenant ? tenant_of(state, 0) : std::vector<Tenant>{});
      if (state.partition_result && state.partition_result->id == request.id) return state;
      EXPECT_FALSE(state.devices.at(0).available());
    }
    throw Timeout("the request has no result");
  }

  [[nodiscard]] PartitionRequest request(const char* id, const char* compute,
                                         const char* memory) const {
    return {id, {{node_->address(0), compute, memory}, {node_->address(1), compute, memory}}};
  }

  testing::ScratchDirectory journal_;
  AgentOptions options_{.set_partitions = true, .journal_directory = journal_.path()};
  std::optional<testing::AmdgpuNode> node_;
  std::optional<PartitionSetter> setter_;
};

TEST_F(PartitionRequests, TheNewUnitsAreOfferedOnceTheyAreReadBack) {
  const NodeState state = answer(request("1", "dpx", ""));
  EXPECT_EQ(state.partition_result->outcome, Outcome::applied);
  EXPECT_EQ(std::ranges::count_if(state.devices, &Device::available), 4);
  EXPECT_EQ(partition_modes(state.scan->inventory).cards, request("", "dpx", "nps1").cards);
  EXPECT_THAT(journal_.read("partitions.json"), HasSubstr("SPX"));

  EXPECT_EQ(answer(request("2", "cpx", "nps4")).partition_result->outcome, Outcome::reload_needed);
  node_->reload_driver();
  EXPECT_EQ(answer(request("3", "cpx", "nps4")).devices.size(), 16U);
}

TEST_F(PartitionRequests, NothingIsWrittenUnderAPodOrForAModeThatCannotWork) {
  const auto held = answer(request("1", "cpx", ""), true).partition_result;
  EXPECT_EQ(held->outcome, Outcome::failed);
  EXPECT_THAT(held->message, HasSubstr("default/trainer holds a GPU"));
  EXPECT_EQ(answer(request("2", "spx", "nps1"), true).partition_result->outcome, Outcome::applied);
  EXPECT_THAT(answer(request("3", "tpx", "")).partition_result->message,
              HasSubstr("choose one of"));
  EXPECT_EQ(node_->write_count(), 0);
}

/// The real `prove` runs one short check on two HIP doubles, on a synthetic live host.
class TestRequests : public ::testing::Test {
 protected:
  void SetUp() override {
    NEEDS(testing::have_double(Api::hip), "HIP's headers");
    NEEDS_SANDBOX();
    for (const char* pci : {"0000:11:00.0", "0000:13:00.0"}) {
      directories_.push_back(node_.add(testing::AmdCard{.pci = pci}));
      gpus_.push_back({.pci = pci, .memory_bytes = 4U << 20U});
    }
    node_.device("/dev/null", 1, 3);
    sandbox_.emplace().bind(node_.on_disk("/sys"), "/sys");
    sandbox_->bind(node_.on_disk("/dev"), "/dev");
    runner_.emplace(Root::live(), options_);
  }

  void install_program() {
    std::string script = "#!/bin/sh\n";
    for (const auto& [name, value] : testing::double_variables(gpus_)) {
      if (value) script += fmt::format("export {}='{}'\n", name, *value);
    }
    const auto peaks =
        scratch_.write("peaks.json", R"({"schema": 1, "models": [{"model": "The double",
      "names": ["Double"], "compute_units": 1, "peaks": {"fp32": 28000}}]})");
    script += fmt::format(R"(exec {}/bin/gpuyard "$@" --check fp32 --sample-time 0.001 --peaks {})",
                          testing::build_directory().native(), peaks.native());
    permissions(scratch_.write("gpuyard", script), std::filesystem::perms::owner_all);
  }

  /// Polls as the agent does, until the runner has started a test and ended it.
  NodeState run_test(const NodeFacts& facts, bool with_tenant = false) {
    install_program();
    const NodeState idle = testing::state_of(node_.root());
    for (const auto end = Deadline::after(Seconds(120)); !end.passed();) {
      NodeState state = idle;
      runner_->update(state, facts, with_tenant ? tenant_of(state, 0) : std::vector<Tenant>{});
      if (!runner_->is_busy()) return state;
      EXPECT_FALSE(state.devices.at(1).available());
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    throw Timeout("the test has no result");
  }

  testing::SyntheticNode node_;
  std::vector<std::string> directories_;
  std::vector<testing::DoubleGpu> gpus_;
  testing::ScratchDirectory scratch_;
  AgentOptions options_{.test_runner = true,
                        .test_unhealthy = true,
                        .record_directory = scratch_ / "records",
                        .gpuyard_program = scratch_ / "gpuyard"};
  std::optional<testing::Sandbox> sandbox_;
  std::optional<TestRunner> runner_;
};

TEST_F(TestRequests, AGpuThatFailsIsWithheldThroughARestartUntilItPasses) {
  gpus_[1].fault = "flip";
  gpus_[1].fault_in = "download";
  const TestResult failed = run_test(node_with(TestRequest{"a"})).test_results.at(0);
  EXPECT_EQ(failed.verdict, Verdict::fail) << failed.message;
  EXPECT_NE(failed.action, "none");
  EXPECT_THAT(failed.record, StartsWith(scratch_.path()));

  // The Node keeps only the last result, which may be of a test that left this GPU out.
  runner_.emplace(Root::live(), options_);
  NodeFacts facts = node_with(TestRequest{"later"});
  write_message(facts.annotations, TestResult{"later", Verdict::unknown});
  const NodeState restarted = run_test(facts);
  EXPECT_TRUE(restarted.test_results.empty());
  EXPECT_TRUE(restarted.devices[0].available());
  EXPECT_THAT(restarted.devices[1].withheld, HasSubstr("failed the check fp32"));

  gpus_[1].fault = "";
  const NodeState mended = run_test(node_with(TestRequest{"b"}));
  EXPECT_EQ(mended.test_results.at(0).verdict, Verdict::pass) << mended.test_results[0].message;
  EXPECT_TRUE(mended.devices[1].available());
}

TEST_F(TestRequests, ATestThatLeavesOutAPodsGpuOrCannotRunIsNoPass) {
  const TestResult partial = run_test(node_with(TestRequest{"a"}), true).test_results.at(0);
  EXPECT_EQ(partial.verdict, Verdict::unknown);
  EXPECT_THAT(partial.message, HasSubstr("pods hold 0000:11:00.0"));

  options_.gpuyard_program = scratch_ / "missing";
  const TestResult absent = run_test(node_with(TestRequest{"b"})).test_results.at(1);
  EXPECT_EQ(absent.verdict, Verdict::unknown);
  EXPECT_THAT(absent.message, HasSubstr("could not be run"));
}

TEST_F(TestRequests, AGpuThatTurnsUnhealthyIsTestedOnce) {
  EXPECT_TRUE(run_test({}).test_results.empty());
  node_.write(directories_[1] + "/ras/umc_err_count", "ue: 1\nce: 0");
  const TestResult result = run_test({}).test_results.at(0);
  EXPECT_EQ(result.verdict, Verdict::fail);
  EXPECT_EQ(result.action, "reboot");
  EXPECT_EQ(run_test({}).test_results.size(), 1U);
}

}  // namespace
}  // namespace gpuyard::kube
