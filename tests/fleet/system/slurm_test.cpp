// `gpuyard fleet prove` on a real Slurm, whose nodes are network namespaces with GPU doubles.

#include <gmock/gmock.h>

#include "support/gpu_doubles.hpp"
#include "support/needs.hpp"
#include "support/scratch.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class FleetOnSlurm : public ::testing::Test {
 protected:
  void SetUp() override {
    NEEDS_ROOT();
    for (const char* program : {"slurmctld", "slurmd", "srun", "munged", "ip", "tc"})
      NEEDS_PROGRAM(program);
    NEEDS(have_double(Api::hip), "the HIP double");
  }

  /// In `commands`, `prove OPTIONS` is the command under test, and the working directory is
  /// scratch. A node first runs the shell file of its own name, if there is one.
  Outcome on_cluster(int nodes, const std::string& commands) {
    permissions(directory_.write("program", R"sh(#!/bin/sh
      cd "${0%/*}"
      echo "$(hostname) $SLURM_GPUS_ON_NODE $SLURM_CPUS_ON_NODE" >>started
      if [ -f "$(hostname)" ]; then . "./$(hostname)"; fi
      exec "$GPUYARD" "$@")sh"),
                std::filesystem::perms::owner_all);
    Variables variables = double_variables({gpu_at(1), second_gpu()});
    variables["GPUYARD"] = build_directory() / "bin/gpuyard";
    variables["DIRECTORY"] = directory_.path();
    return run_program(
        {source_directory() / "tests/system/slurm-cluster", std::to_string(nodes), R"(
      cd "$DIRECTORY"
      flags=(fleet prove --slurm --program "$PWD/program" --out out --sample-time 0.01 --transport tcp)
      prove() { "$GPUYARD" "${flags[@]}" "$@" && echo "status 0" || echo "status $?"; }
      )" + commands},
        variables);
  }

  static DoubleGpu gpu_at(double speed) {
    return {.pci = "00ee:00:00.0", .memory_bytes = 4U << 20U, .speed = speed};
  }

  static DoubleGpu second_gpu() { return {.pci = "00ee:01:00.0", .memory_bytes = 4U << 20U}; }

  [[nodiscard]] Json record(const std::string& host) const {
    return Json::parse(directory_.read("out/nodes/" + host + "/record.json"), host);
  }

  ScratchDirectory directory_;
};

TEST_F(FleetOnSlurm, FindsTheSlowGpuAndTheSlowNetworkAndCallsTheDownNodeUnknown) {
  directory_.write(
      "gpu2", "export GPUYARD_GPU_DOUBLES='" +
                  *double_variables({gpu_at(0.85), second_gpu()})["GPUYARD_GPU_DOUBLES"] + "'");
  const Outcome outcome = on_cluster(4, R"sh(
    for node in gpu1 gpu2 gpu4; do tc qdisc add dev $node root tbf rate 2gbit burst 4m latency 50ms; done
    tc qdisc add dev gpu3 root tbf rate 250mbit burst 1m latency 50ms
    prove --partition all --check memory-bandwidth --rounds 9 --least-effect 25 >links
    "$GPUYARD" fleet compare out/nodes || true
    echo "left: $(squeue -h -t pending,running | wc -l)")sh");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("outlier: gpu2: hip:0 at 00ee:00:00.0: memory-bandwidth"))
      << outcome;
  EXPECT_THAT(outcome.out,
              HasSubstr("1 of 5 nodes failed: gpu2. 1 of 5 nodes could not be judged: absent."));
  EXPECT_THAT(outcome.out, HasSubstr("unknown: absent: It did not finish: Slurm reports it as"));
  EXPECT_THAT(outcome.out, HasSubstr("left: 0"));
  EXPECT_THAT(directory_.read("links"), HasSubstr("outlier: gpu3: network: all 3 of its links"));
  EXPECT_THAT(directory_.read("links"), HasSubstr("1 of 5 nodes failed: gpu3."));
  EXPECT_THAT(directory_.read("links"), HasSubstr("status 1"));
  EXPECT_THAT(directory_.read("started"), HasSubstr("gpu1 2 4\n")) << "all its GPUs and CPUs";
  EXPECT_EQ(record("gpu4")["gpus_tested"], 2);
  EXPECT_THAT(directory_.read("out/nodes/gpu4/report.html"), HasSubstr("UNKNOWN: gpu4"))
      << "only the fleet is a reference for the double";
  EXPECT_THAT(directory_.read("out/results.csv"), HasSubstr("gpu1,link to gpu4,,tcp,network,"));
}

TEST_F(FleetOnSlurm, ANodeWithFewerGpusThanItsAllocationFails) {
  directory_.write("gpu1", "export GPUYARD_GPU_DOUBLES='" +
                               *double_variables({gpu_at(1)})["GPUYARD_GPU_DOUBLES"] + "'");
  const Outcome outcome = on_cluster(1, "prove --nodes gpu1 --check memory-integrity");
  EXPECT_THAT(outcome.out, HasSubstr("Slurm allocated 2 GPUs, and the job finds 1"));
  EXPECT_TRUE(exists(directory_ / "out/nodes/gpu1/vendor-archive.tar.gz"));
  EXPECT_THAT(outcome.out, HasSubstr("status 1"));
}

TEST_F(FleetOnSlurm, GivesUpOnNodesThatDoNotAnswerAndResumesWithThoseAlone) {
  directory_.write("gpu2", "echo 'gpuyard-fleet: {}'; exec sleep 300");
  directory_.write("gpu3", "echo no such library >&2; exit 127");
  const Outcome outcome = on_cluster(4, R"(
    flags+=(--nodes 'gpu[1-4]' --check memory-bandwidth --rounds 0)
    sbatch -Q -o /dev/null -w gpu4 --wrap 'sleep 300'
    wait_for sh -c 'squeue -h -t running | grep -q .'
    prove --wait 10 --silence 8 >first
    squeue -h -t pending,running -o "left: %j" >>first
    scancel --name wrap; rm gpu2 gpu3 started
    prove >second; sort started | cut -c1-4 | xargs >>second; rm started
    prove --again gpu3 >third; cut -c1-4 started >>third
    prove --level quick)");
  ASSERT_EQ(outcome.status, 0) << outcome;
  const std::string first = directory_.read("first");
  EXPECT_THAT(first, HasSubstr("gpu2: It did not finish: it sent nothing for 8 s"));
  EXPECT_THAT(first, HasSubstr("gpu3: It did not finish: its job could not start"));
  EXPECT_THAT(first, HasSubstr("no such library"));
  EXPECT_THAT(first, HasSubstr("gpu4: It did not finish: its job did not start within 10 s"));
  EXPECT_THAT(first, ::testing::EndsWith("status 3\nleft: wrap\n"));
  EXPECT_THAT(directory_.read("second"), HasSubstr("status 0\ngpu2 gpu3 gpu4\n")) << outcome;
  EXPECT_THAT(directory_.read("third"), HasSubstr("status 0\ngpu3\n"));
  EXPECT_THAT(outcome.err, HasSubstr("holds a run whose level is \"standard\", not \"quick\""));
  EXPECT_THAT(outcome.out, HasSubstr("status 2"));
}

TEST_F(FleetOnSlurm, AnInterruptedBurnInKeepsWhatPassedAndLeavesNoJob) {
  const Outcome outcome = on_cluster(1, R"sh(
    "$GPUYARD" "${flags[@]}" --nodes gpu1 --check memory-integrity,burn-in --duration 300 &
    wait_for grep -q '"verdict": "pass"' out/nodes/gpu1/record.json
    kill $!; wait $! || echo "status $?"
    echo "left: $(squeue -h -t pending,running | wc -l)")sh");
  EXPECT_THAT(outcome.out, HasSubstr("status 3\nleft: 0")) << outcome;
  EXPECT_THAT(outcome.out,
              HasSubstr("gpu1: The run was interrupted when 2 of 4 checks had passed"));
  EXPECT_EQ(record("gpu1")["interrupted"], true);
  EXPECT_THAT(record("gpu1")["checks"].dump(), Not(HasSubstr("\"fail\"")));
}

}  // namespace
}  // namespace gpuyard::testing
