#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/text.hpp"
#include "support/amdgpu/node.hpp"
#include "support/places.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class Partition : public ::testing::Test {
 protected:
  void SetUp() override {
    NEEDS_SANDBOX();
    node_.emplace(std::vector(2, AmdFamily::mi300x));
  }

  Outcome partition(std::vector<std::string> flags, const Variables& variables = {}) {
    flags.insert(flags.begin(), "partition");
    return node_->gpuyard(flags, variables);
  }

  /// Returns each GPU's modes and number of units.
  std::string modes() {
    std::vector<std::string> all;
    const Json listing = partition({"--json"}).json();
    for (const Json& gpu : listing["gpus"].items()) {
      all.push_back(fmt::format("{} {} {}", gpu.get<std::string>("compute"),
                                gpu.get<std::string>("memory"), gpu.get<int>("units")));
    }
    return join(all, ", ");
  }

  /// Runs the command on the sandbox's live host, where modprobe is this script.
  Outcome with_modprobe(const std::string& script, std::vector<std::string> flags) {
    node_->sandbox().cover("/var/lib");
    node_->go_live();
    permissions(programs_.write("modprobe", "#!/bin/sh\n" + script),
                std::filesystem::perms::owner_all);
    flags.insert(flags.begin(), {build_directory() / "bin/gpuyard", "partition"});
    return run_program(flags, {{"PATH", programs_.path().native() + ":/usr/bin"}});
  }

  std::optional<AmdgpuNode> node_;
  ScratchDirectory programs_;
};

TEST_F(Partition, AComputeModeIsJournalledFirstReadBackAndUndone) {
  const auto journal = node_->files().on_disk("/var/lib/gpuyard/partitions.json");
  node_->set_hooks({.before_write = [&](const auto&) { return exists(journal) ? 0 : EIO; }});
  EXPECT_EQ(partition({"--compute", "cpx", "--gpus", "1"}).status, 0);
  EXPECT_EQ(modes(), "SPX NPS1 1, CPX NPS1 8");
  EXPECT_EQ(partition({"--compute", "cpx", "--gpus", "1"}).status, 0);
  EXPECT_EQ(node_->write_count(), 1);
  EXPECT_EQ(partition({"--undo"}).status, 0);
  EXPECT_EQ(modes(), "SPX NPS1 1, SPX NPS1 1");
}

TEST_F(Partition, WhatCannotWorkIsRefusedBeforeAnyWrite) {
  const auto refusal = [&](const std::vector<std::string>& flags) {
    const Outcome outcome = partition(flags);
    EXPECT_EQ(outcome.status, 2) << outcome;
    return outcome.err;
  };
  EXPECT_THAT(refusal({"--compute", "tpx"}), HasSubstr("choose one of SPX, DPX, QPX, CPX"));
  EXPECT_THAT(refusal({"--memory", "nps2"}), HasSubstr("it has NPS1, NPS4"));
  EXPECT_THAT(refusal({"--memory", "nps4"}), HasSubstr("no compute mode 'SPX' under NPS4"));
  EXPECT_THAT(refusal({"--compute", "cpx", "--memory", "nps4", "--gpus", "0"}), HasSubstr("hive"));
  EXPECT_THAT(refusal({"--undo"}), HasSubstr("has been journalled"));
  EXPECT_THAT(partition({"--compute", "cpx"}, {{"GPUYARD_READ_ONLY", "1"}}).err,
              HasSubstr("GPUYARD_READ_ONLY"));

  node_->files().write("/sys/class/kfd/kfd/topology/nodes/3/gpu_id", "1003");
  node_->files().write("/sys/class/kfd/kfd/proc/4242/vram_1003", "4096");
  EXPECT_THAT(partition({"--compute", "cpx"}).err, HasSubstr("process 4242 uses GPU 0000:13:00.0"));
  EXPECT_EQ(node_->write_count(), 0);
}

TEST_F(Partition, ARefusedOrIgnoredWritePutsTheOtherGpusBack) {
  node_->edit(1, [](AmdgpuDriver& driver) { driver.partitions.kfd_in_use = true; });
  const Outcome refused = partition({"--compute", "dpx"});
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, AllOf(HasSubstr("still uses"), HasSubstr("have their earlier modes")));
  EXPECT_EQ(modes(), "SPX NPS1 1, SPX NPS1 1");

  node_->set_hooks({.before_write = [](const auto& write) {
    return write.gpu == 1 ? AmdgpuNode::swallowed : 0;
  }});
  const Outcome ignored = partition({"--compute", "dpx"});
  EXPECT_EQ(ignored.status, 1);
  EXPECT_THAT(ignored.err, HasSubstr("but reads back 'SPX/NPS1'"));
  EXPECT_EQ(modes(), "SPX NPS1 1, SPX NPS1 1");
}

TEST_F(Partition, AMemoryModeIsNotDoneUntilTheDriverWasReloaded) {
  const std::vector<std::string> flags{"--compute", "cpx", "--memory", "nps4", "--no-reload"};
  EXPECT_EQ(partition(flags).status, 3);
  EXPECT_EQ(modes(), "SPX NPS1 1, SPX NPS1 1");
  node_->reload_driver();
  EXPECT_EQ(partition(flags).status, 0);
  EXPECT_EQ(modes(), "CPX NPS4 8, CPX NPS4 8");

  EXPECT_EQ(partition({"--undo"}).status, 3);
  node_->reload_driver();
  EXPECT_EQ(modes(), "SPX NPS1 1, SPX NPS1 1");
}

TEST_F(Partition, ARequestThatTheDriverStillHoldsIsNotReportedAsUndone) {
  EXPECT_EQ(partition({"--compute", "cpx", "--memory", "nps4", "--no-reload"}).status, 3);
  for (const Outcome& outcome : {partition({"--undo"}), partition({"--compute", "dpx"})}) {
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err,
                HasSubstr("will set NPS4 on GPU 0000:11:00.0 when it is next unloaded"));
  }
  // The request does not outlast a reboot.
  node_->files().write("/proc/sys/kernel/random/boot_id", "the next boot");
  EXPECT_EQ(partition({"--undo"}).status, 0);
}

TEST_F(Partition, AnInterruptedChangeIsNotCarriedOverToOtherGpus) {
  EXPECT_EQ(partition({"--compute", "cpx"}).status, 0);
  const std::string file = "/var/lib/gpuyard/partitions.json";
  Json journal = Json::parse(*node_->files().root().read(file), file);
  EXPECT_EQ(partition({"--undo"}).status, 0);
  node_->files().write(file, journal.set("state", "started").dump());
  EXPECT_EQ(partition({"--compute", "dpx", "--gpus", "0"}).status, 0);
  EXPECT_EQ(modes(), "DPX NPS1 2, SPX NPS1 1");
}

TEST_F(Partition, TheHostsDriverIsReloadedForAMemoryMode) {
  const Outcome outcome =
      with_modprobe(fmt::format("[ $1 = --remove ] || echo 1 >{}", AmdgpuNode::reload_switch),
                    {"--compute", "cpx", "--memory", "nps4"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(modes(), "CPX NPS4 8, CPX NPS4 8");
}

TEST_F(Partition, ADriverThatCannotBeUnloadedIsAFailureThatNamesThePendingMode) {
  const Outcome outcome = with_modprobe("echo Module amdgpu is in use. >&2; exit 1",
                                        {"--compute", "cpx", "--memory", "nps4"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("is in use"), HasSubstr("keeps the requested memory")));
}

}  // namespace
}  // namespace gpuyard::testing
