// Whole nodes: those that are healthy but unusual, and those that lack something.

#include <fmt/format.h>

#include <fstream>
#include <thread>

#include "base/text.hpp"
#include "prove/shared_memory.hpp"
#include "prove_run.hpp"
#include "support/amdgpu/sandbox.hpp"
#include "support/nvml/model.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::StartsWith;

using Nodes = ProveRun;

TEST_F(Nodes, AnUnlistedModelGetsADerivedPeakOrIsUnknown) {
  const std::vector<std::string> flags{"--check", "memory-bandwidth"};
  const Outcome unlisted = prove_on({{.name = "New"}, {.name = "New"}}, flags);
  EXPECT_EQ(unlisted.status, 3) << unlisted;
  EXPECT_EQ(record()["checks"].at(0)["unreferenced"], true);
  EXPECT_EQ(record()["passes_with_references"], true);
  EXPECT_THAT(unlisted.out,
              HasSubstr("the entry 'The double' of --peaks matches no tested device"));

  for (const Api api : {Api::hip, Api::cuda}) {
    prove_on({{.api = api, .name = "New", .memory_clock_mhz = 100, .memory_bus_bits = 256}}, flags);
    EXPECT_THAT(results(),
                ElementsAre(AllOf(StartsWith("pass"),
                                  HasSubstr("derived from a bus of 256 bits at 100 MHz"))));
    EXPECT_DOUBLE_EQ(record()["checks"].at(0).get<double>("peak"), 6.4);
  }
}

TEST_F(Nodes, ExclusiveProcessModePasses) {
  const DoubleGpu gpu{.api = Api::cuda, .exclusive = true};
  const Outcome outcome = prove_on({gpu, gpu}, {"--level", "smoke"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(gaps("transfer"), AllOf(SizeIs(2), Each(HasSubstr("exclusive-process mode"))));
}

TEST_F(Nodes, ASlowGpuThatSomeoneElseUsesIsUnknown) {
  NEEDS_NVML_DOUBLE();
  const NvmlModel model(1);
  const DoubleGpu slow{.api = Api::cuda, .pci = model.address(0), .speed = 0.4};
  EXPECT_EQ(prove_on({slow}, {"--check", "fp32"}).status, 1);
  model[0].activity = 100;
  EXPECT_EQ(prove_on({slow}, {"--check", "fp32"}).status, 3);
  EXPECT_THAT(results(), ElementsAre(HasSubstr("another process is using the GPU")));
}

TEST_F(Nodes, EachMigInstanceIsTestedInAProcessOfItsOwn) {
  NEEDS_NVML_DOUBLE();
  const NvmlModel model(2);
  model[0].mig_instances = 2;
  const Json inventory = run_gpuyard({"list", "--json"}).json();
  std::vector<DoubleGpu> gpus;
  for (const Json& gpu : inventory["gpus"].items()) {
    for (const Json& unit : gpu["units"].items()) {
      gpus.push_back({.api = Api::cuda,
                      .pci = gpu.get<std::string>("pci"),
                      .uuid = unit.get<std::string>("uuid")});
    }
  }
  ASSERT_THAT(gpus, SizeIs(3));
  gpus[1].fault = "flip";
  gpus[1].fault_in = "triad";
  const std::vector<std::string> flags{"--check", "memory-bandwidth,peer-copy", "--level", "smoke"};
  const Outcome all = prove_on(gpus, flags);
  EXPECT_THAT(results(), ElementsAre(StartsWith("pass"), StartsWith("pass"), StartsWith("fail")))
      << all;

  variables_["CUDA_VISIBLE_DEVICES"] = gpus[0].uuid;
  EXPECT_EQ(prove_on(gpus, flags).status, 0);
  EXPECT_THAT(results(), SizeIs(1));

  variables_["CUDA_VISIBLE_DEVICES"] = gpus[0].uuid + ',' + gpus[1].uuid;
  EXPECT_EQ(prove_on(gpus, flags).status, 1);
  gpus.erase(gpus.begin() + 1);
  EXPECT_EQ(prove_on(gpus, flags).status, 3) << "a named instance is missing";
}

TEST_F(Nodes, FewerGpusThanExpectedOrAllocatedFail) {
  EXPECT_EQ(prove_on({{}, {}}, {"--check", "fp32", "--expect-gpus", "2"}).status, 0);
  const Outcome short_of_one = prove_on({{}, {}}, {"--check", "fp32", "--expect-gpus", "3"});
  EXPECT_EQ(short_of_one.status, 1) << short_of_one;
  EXPECT_THAT(short_of_one.out, HasSubstr("gpus-missing"));

  variables_["SLURM_GPUS_ON_NODE"] = "2";
  EXPECT_EQ(prove_on({{}, {}}, {"--check", "fp32"}).status, 0);
  const Outcome allocated = prove_on({{}}, {"--check", "fp32"});
  EXPECT_EQ(allocated.status, 1) << allocated;
  EXPECT_THAT(allocated.out, HasSubstr("Slurm allocated 2 GPUs"));
}

/// Returns the id of the first child of `parent` that runs checks.
std::string wait_for_worker(pid_t parent) {
  const Root host = Root::live();
  for (const Deadline deadline = Deadline::after(Seconds(120)); !deadline.passed();) {
    for (const std::string& pid : host.list("/proc").value_or({})) {
      if (contains(host.read("/proc/" + pid + "/cmdline").value_or(""), "run_checks") &&
          contains(host.read("/proc/" + pid + "/status").value_or(""),
                   fmt::format("PPid:\t{}\n", parent))) {
        return pid;
      }
    }
    std::this_thread::sleep_for(Seconds(0.05));
  }
  return "";
}

/// Each test runs with the sysfs of a synthetic host, whose links are PCIe 5 x16.
class SyntheticHost : public ProveRun {
 protected:
  void SetUp() override {
    ProveRun::SetUp();
    NEEDS_SANDBOX();
    sandbox_.emplace().bind(node_.on_disk("/sys"), "/sys");
  }

  /// Adds an MI300X whose copies run at this speed, and returns its directory.
  std::string add_gpu(double gb_per_s, const std::string& mode = "SPX") {
    AmdCard card = mi300x(mode);
    card.pci = gpus_.empty() ? "0000:11:00.0" : "0000:21:00.0";
    card.hive = 1;
    gpus_.push_back({.pci = card.pci, .name = "AMD Instinct MI300X", .speed = gb_per_s / 20});
    return node_.add(card);
  }

  SyntheticNode node_;
  std::vector<DoubleGpu> gpus_;
  std::optional<Sandbox> sandbox_;
};

TEST_F(SyntheticHost, ALinkOfTheWrongGenerationFailsUnlessTheSlotIsThatOld) {
  const std::string gpu = add_gpu(26);
  node_.write(gpu + "/current_link_speed", "16.0 GT/s PCIe");
  const Outcome slow = prove_on(gpus_, {"--check", "host-to-device"});
  EXPECT_EQ(slow.status, 1) << slow;
  EXPECT_THAT(record()["findings"].dump(), HasSubstr("16 GT/s"));

  node_.write(gpu + "/../max_link_speed", "16.0 GT/s PCIe");
  const Outcome old_slot = prove_on(gpus_, {"--check", "host-to-device"});
  EXPECT_EQ(old_slot.status, 0) << old_slot;
  EXPECT_EQ(record()["checks"].at(0).get<double>("peak"), 32);
}

TEST_F(SyntheticHost, AGuestWithEightLanesPasses) {
  const std::string gpu = add_gpu(26);
  node_.write(gpu + "/current_link_width", "8");
  for (const char* file :
       {"max_link_width", "max_link_speed", "current_link_width", "current_link_speed"}) {
    std::filesystem::remove(node_.on_disk(gpu).parent_path() / file);
  }
  const Outcome outcome = prove_on(gpus_, {"--check", "host-to-device"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(gaps("host-to-device"), ElementsAre(HasSubstr("a port that is not visible")));
}

TEST_F(SyntheticHost, ASlowCopyIsMeasuredAgainAlone) {
  add_gpu(55);
  add_gpu(10);
  const Outcome outcome = prove_on(gpus_, {"--check", "host-to-device"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("[alone] hip:1"), ::testing::Not(HasSubstr("[alone] hip:0"))));
}

TEST_F(SyntheticHost, LinkedGpusThatCannotReachEachOtherFail) {
  add_gpu(48);
  add_gpu(48);
  EXPECT_EQ(prove_on(gpus_, {"--check", "peer-copy"}).status, 0);
  EXPECT_EQ(record()["checks"].at(0)["method"], "direct");
  gpus_[1].reaches_peers = false;
  EXPECT_EQ(prove_on(gpus_, {"--check", "peer-copy"}).status, 1);
  EXPECT_THAT(results(), Each(HasSubstr("linked, but cannot reach each other's memory")));
}

TEST_F(SyntheticHost, ChoosingAGpuExcusesNoneOfItsPartitions) {
  add_gpu(55, "QPX");
  const Outcome outcome = prove_on(gpus_, {"--check", "host-to-device", "--gpus", "0"});
  EXPECT_EQ(outcome.status, 3) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("only 1 of its 4 partitions"));
  EXPECT_EQ(prove_on(gpus_, {"--check", "host-to-device", "--device", "hip:0"}).status, 0);
}

TEST_F(SyntheticHost, AnApplicationsFaultInOurOwnWorkerFailsTheGpu) {
  NEEDS_NVML_DOUBLE();
  const NvmlModel model(1);
  const auto log = directory_.write("kmsg", "6,1,1,-;Linux version 6.8.0\n");
  sandbox_->bind(log, "/dev/kmsg");
  const auto status_with_xid = [&](bool from_worker) {
    Process process(command({{.api = Api::cuda, .pci = model.address(0)}},
                            {"--check", "burn-in", "--duration", "3"}));
    const auto worker = wait_for_worker(process.pid());
    std::ofstream(log, std::ios::app)
        << fmt::format("3,{0},{0},-;NVRM: Xid (PCI:{1}): 31, pid={2}, name={3}, MMU Fault\n",
                       from_worker ? 3 : 2, model.address(0).substr(0, 10),
                       from_worker ? worker : "1", from_worker ? "gpuyard-helper" : "python");
    return process.wait(Deadline::after(Seconds(120))).value().shell_code();
  };
  EXPECT_EQ(status_with_xid(false), 0);
  EXPECT_EQ(status_with_xid(true), 1);
  EXPECT_THAT(record()["findings"].dump(), HasSubstr("in gpuyard's own worker"));
}

TEST_F(SyntheticHost, AnApuTakesOnlyWhatTheHostCanSpare) {
  sandbox_->bind(directory_.write("meminfo", "MemTotal: 99999999 kB\nMemAvailable: 4096 kB\n"),
                 "/proc/meminfo");
  const Outcome outcome =
      prove_on({{.memory_bytes = 16U << 20U, .integrated = true}}, {"--check", "memory-integrity"});
  EXPECT_THAT(results(), ElementsAre(HasSubstr("intact from 2 MiB of 16 MiB"))) << outcome;
  EXPECT_THAT(gaps("memory-integrity"), SizeIs(1));
}

TEST(HostMemory, IsBoundedByEveryCgroupAboveTheProcessAndSharedBetweenApus) {
  constexpr std::uint64_t gib = 1U << 30U;
  SyntheticNode node;
  for (int count = 0; count < 4; ++count) node.add(AmdCard{.device_id = 0x74a0});
  node.write("/proc/meminfo", "MemAvailable:   419430400 kB");
  EXPECT_EQ(proving::spare_host_bytes(node.root()), 400 * gib);
  node.write("/proc/self/cgroup", "0::/job/step");
  node.write("/sys/fs/cgroup/job/step/memory.max", "max");
  node.write("/sys/fs/cgroup/job/memory.max", std::to_string(64 * gib));
  node.write("/sys/fs/cgroup/job/memory.current", std::to_string(10 * gib));
  node.write("/sys/fs/cgroup/job/memory.stat", "anon 1\ninactive_file " + std::to_string(6 * gib));
  EXPECT_EQ(proving::spare_host_bytes(node.root()), 60 * gib);

  Proof proof{.inventory = read_inventory(node.root())};
  for (const Gpu& gpu : proof.inventory.gpus) proof.devices.push_back({.pci = gpu.pci});
  EXPECT_EQ(proving::memory_share(proof, proof.devices[0], 400 * gib, false), 50 * gib)
      << "an MI300A is known by its id, whatever HIP says";
}

}  // namespace
}  // namespace gpuyard::testing
