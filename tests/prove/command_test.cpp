// `gpuyard prove` as a user runs it, on the CPU device and on doubles with faults.

#include <gmock/gmock.h>

#include "gpuyard/inventory.hpp"
#include "prove_run.hpp"
#include "support/amdgpu/sandbox.hpp"
#include "support/nvml/model.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Prove : public ProveRun {
 protected:
  void SetUp() override {}

  Outcome prove(std::vector<std::string> arguments, const Variables& variables = {}) {
    arguments.insert(arguments.begin(),
                     {"prove", "--out", directory_ / "out", "--sample-time", "0.001"});
    return run_gpuyard(arguments, variables);
  }
};

using ProveDoubles = ProveRun;

TEST_F(Prove, WithoutAGpuIsUnknownUnlessTheCpuIsAllowed) {
  NEEDS_OR_SKIPS(read_inventory(Root::live()).gpus.empty(), "a machine without a GPU");
  const Outcome refused = prove({}, double_variables({}));
  EXPECT_EQ(refused.status, 3) << refused;
  EXPECT_EQ(record()["verdict"], "unknown");
  EXPECT_THAT(refused.err, HasSubstr("--allow-cpu"));

  const Outcome allowed = prove({"--allow-cpu", "--json"}, double_variables({}));
  NEEDS(!record()["devices"].items().empty(), "PoCL");
  ASSERT_EQ(allowed.status, 0) << allowed;
  EXPECT_EQ(allowed.json(), record());
  EXPECT_THAT(record().get<std::string>("summary"), HasSubstr("No GPU was tested"));
  EXPECT_THAT(directory_.read("out/report.html"), HasSubstr("No GPU was tested"));
  EXPECT_EQ(checks_with("pass").at(0)["name"], "memory-bandwidth");
  for (const Json& check : checks_with("pass")) {
    EXPECT_EQ(check["device_class"], "cpu");
    EXPECT_GT(check.get<double>("value"), 0);
  }
}

TEST_F(Prove, RunsNothingForAReplayedNodeAndKeepsItsNamesText) {
  SyntheticNode node("<b>host</b>");
  node.write(node.add(AmdCard{}) + "/product_name", "<script>x</script>\x1b[2J");
  node.add(AmdCard{.partitions = 0, .driver = ""});
  const Outcome outcome = prove({"--root", node.path(), "--allow-cpu"},
                                double_variables({{.fault = "crash", .fault_in = "start"}}));
  EXPECT_EQ(outcome.status, 1) << "a GPU without a driver is a fault, whatever was run" << outcome;
  EXPECT_TRUE(record()["checks"].items().empty());
  EXPECT_TRUE(record()["notes"].items().empty()) << "no runtime was even loaded";
  EXPECT_EQ(record()["inventory"]["gpus"].items().size(), 2);
  EXPECT_THAT(record()["findings"].dump(), HasSubstr("gpu-unbound"));
  EXPECT_THAT(directory_.read("out/report.html"), HasSubstr("gpu-unbound"));
  const std::string page = directory_.read("out/report.html");
  EXPECT_THAT(page, HasSubstr("&#60;script&#62;x"));
  for (const auto* markup : {"<script", "<b>", "\x1b"}) EXPECT_THAT(page, Not(HasSubstr(markup)));
}

TEST_F(Prove, BadUsageNamesTheCause) {
  const auto refusal = [](const Outcome& outcome) {
    return std::to_string(outcome.status) + ' ' + outcome.err;
  };
  EXPECT_THAT(refusal(prove({"--check", "triad"})), HasSubstr("2 gpuyard: 'triad' is not a check"));
  EXPECT_THAT(refusal(prove({"--device", "gpu"})),
              HasSubstr("2 gpuyard: 'gpu' is not a valid device"));
  EXPECT_THAT(refusal(prove({"--device", "hip:99"})),
              HasSubstr("3 gpuyard: there is no device hip:99"));
  EXPECT_THAT(refusal(prove({"--deadline", "nan"})), HasSubstr("2 gpuyard: --deadline"));
  EXPECT_THAT(refusal(run_gpuyard({"prove", "--out", directory_.write("file", "")})),
              HasSubstr("2 gpuyard: cannot write into"));
}

TEST_F(ProveDoubles, PassesHealthyGpusOfBothVendors) {
  const Outcome outcome = prove_on({{Api::hip}, {Api::hip}, {Api::cuda}});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(record()["gpus_tested"], 3);
  std::map<std::string, int> counts;
  for (const Json& check : checks_with("pass")) ++counts[check.get<std::string>("name")];
  for (const auto* name :
       {"memory-bandwidth", "memory-integrity", "fp32", "fp64", "host-to-device", "device-to-host",
        "solve", "transfer", "compute-units", "matrix-bf16", "matrix-fp16"}) {
    EXPECT_EQ(counts[name], 3) << name;
  }
  EXPECT_EQ(counts["peer-copy"], 6);
  EXPECT_EQ(counts["matrix-fp8"], 1) << "gfx90a has no fp8";
  EXPECT_EQ(counts["all-reduce"], 1);
  EXPECT_THAT(outcome.err, HasSubstr("hip:0 to hip:1 peer-copy: 20.0 GB/s")) << "the double's rate";
  EXPECT_THAT(outcome.out, HasSubstr("PASS"));
}

TEST_F(ProveDoubles, ASlowGpuFails) {
  const Outcome outcome = prove_on({{}, {.speed = 0.7}}, {"--check", "memory-bandwidth"});
  EXPECT_EQ(outcome.status, 1) << outcome;
  ASSERT_EQ(checks_with("fail").size(), 1);
  EXPECT_EQ(checks_with("fail")[0]["device"], "hip:1");
  EXPECT_THAT(outcome.out, HasSubstr("70% of its peers'"));

  EXPECT_THAT(prove_on({{.name = "AMD Instinct MI210"}}, {"--check", "memory-bandwidth"}).out,
              HasSubstr("of the published peak of 1600"));
}

TEST_F(ProveDoubles, ACrashFailsThatCheckAndTheOthersStillRun) {
  const Outcome outcome = prove_on({{.api = Api::cuda, .fault = "crash", .fault_in = "triad"}},
                                   {"--check", "memory-bandwidth,fp64"});
  EXPECT_EQ(outcome.status, 1) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("memory-bandwidth on cuda:0: the check crashed"));
  EXPECT_THAT(outcome.out, HasSubstr("SIGSEGV"));
  EXPECT_EQ(checks_with("pass").at(0)["name"], "fp64");
}

TEST_F(ProveDoubles, AHangFailsAtTheDeadlineAndSparesTheOtherGpu) {
  prove_on({{}}, {"--check", "memory-bandwidth"});  // so that the deadline need not cover compiling
  const Outcome outcome = prove_on({{.fault = "hang", .fault_in = "triad"}, {}},
                                   {"--check", "memory-bandwidth,peer-copy", "--deadline", "10"});
  EXPECT_EQ(outcome.status, 1) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("memory-bandwidth on hip:0: the check hung"));
  EXPECT_EQ(checks_with("pass").at(0)["device"], "hip:1");
  EXPECT_EQ(checks_with("unknown").size(), 2) << "no copy involves the hung GPU";
}

TEST_F(ProveDoubles, LocksMonitorsAndDoubtsALockThatDidNotHold) {
  NEEDS_NVML_DOUBLE();
  NEEDS_SANDBOX();
  const Sandbox sandbox;
  const NvmlModel model(1);
  model[0].activity = 100;
  const auto locked = [&] {
    ProcessSpec spec = command({{.api = Api::cuda, .pci = model.address(0), .speed = 300}},
                               {"--lock", "max", "--check", "memory-bandwidth", "--peaks",
                                directory_.write("none.json", R"({"schema": 1})")});
    *std::ranges::find(spec.argv, "0.001") = "2";
    return run_program(spec.argv, spec.environment);
  };
  const Outcome held = locked();
  EXPECT_EQ(held.status, 0) << held;
  EXPECT_EQ(record()["clocks"]["locked"], true);
  EXPECT_EQ(record()["clocks"]["validity"], "valid");

  model[0].power_limited_mhz = 900;
  const Outcome throttled = locked();
  EXPECT_EQ(throttled.status, 3) << throttled;
  EXPECT_THAT(throttled.out, HasSubstr("The locked clocks did not hold"));
  EXPECT_EQ(model[0].settings, NvmlGpu::Settings{});
}

TEST_F(ProveDoubles, TakesGpusAsRunAndMonitorDo) {
  NEEDS_NVML_DOUBLE();
  const NvmlModel model(2);
  std::vector<DoubleGpu> gpus(2, {.api = Api::cuda});
  gpus[0].pci = model.address(0);
  gpus[1].pci = model.address(1);
  const Outcome outcome = prove_on(gpus, {"--gpus", "1", "--check", "fp32"});
  ASSERT_EQ(record()["checks"].items().size(), 1) << outcome;
  EXPECT_EQ(record()["checks"].at(0)["pci"], model.address(1));
  EXPECT_EQ(prove_on(gpus, {"--gpus", "2"}).status, 2);
}

struct Fault {
  const char* check;
  const char* fault;
  const char* step;
  const char* cause;
};

class ProveFault : public ProveDoubles, public ::testing::WithParamInterface<Fault> {};

TEST_P(ProveFault, FailsWithItsCauseAndNoValue) {
  const auto [check, fault, step, cause] = GetParam();
  const Outcome outcome = prove_on({{.fault = fault, .fault_in = step}, {}}, {"--check", check});
  EXPECT_EQ(outcome.status, 1) << outcome;
  ASSERT_EQ(checks_with("fail").size(), 1) << outcome;
  const Json failed = checks_with("fail")[0];
  EXPECT_EQ(failed["device"], "hip:0");
  EXPECT_TRUE(failed["value"].is_null());
  EXPECT_THAT(failed.get<std::string>("detail"), HasSubstr(cause));
  EXPECT_THAT(directory_.read("out/report.html"), HasSubstr(cause));
}

INSTANTIATE_TEST_SUITE_P(
    , ProveFault,
    ::testing::Values(
        Fault{"memory-bandwidth", "flip", "triad", "wrong result"},
        Fault{"memory-integrity", "flip", "write_pattern", "1 bit flipped"},
        Fault{"memory-integrity", "skip", "verify_pattern", "did not notice"},
        Fault{"fp32", "flip", "multiply_add_32", "wrong result"},
        Fault{"fp64", "flip", "multiply_add_64", "wrong result"},
        Fault{"solve", "skip", "smooth", "wrong result"},
        Fault{"host-to-device", "flip", "upload", "1 bit flipped"},
        Fault{"device-to-host", "flip", "download", "1 bit flipped"},
        Fault{"matrix-bf16", "flip", "gemm bf16", "GPU 0 is wrong in bf16"},
        Fault{"matrix-fp16", "skip", "gemm fp16", "GPU 0 is wrong in fp16"},
        Fault{"compute-units", "flip", "unit_integer", "unit 0 of GPU 0 is wrong in integer"},
        Fault{"compute-units", "skip", "unit_bf16", "did not run all of its work in bf16"},
        Fault{"all-reduce", "flip", "all-reduce", "rank 0 (hip:0) has 1 wrong sum"},
        Fault{"all-reduce", "skip", "verify_sums", "did not notice"},
        Fault{"peer-copy", "flip", "peer copy", "1 bit flipped"}));

}  // namespace
}  // namespace gpuyard::testing
