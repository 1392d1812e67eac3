// A capture that is partial, repacked or wrong must neither pass for a healthy node nor raise an
// error that its node did not have.

#include <gmock/gmock.h>

#include "support/cli.hpp"
#include "support/findings.hpp"
#include "support/needs.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Captures : public ::testing::Test {
 protected:
  void drop_links() const {
    std::vector<std::filesystem::path> links;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(node_.path())) {
      if (entry.is_symlink()) links.push_back(entry.path());
    }
    for (const auto& link : links) std::filesystem::remove(link);
  }

  SyntheticNode node_{"node1", {.cores_per_socket = 1, .threads_per_core = 1}};
  ScratchDirectory out_;
};

TEST_F(Captures, OneThatHasLostItsLinksKeepsItsFaultsAndNeverPasses) {
  const std::string counters = node_.add(AmdCard{}) + "/ras/umc_err_count";
  drop_links();
  EXPECT_EQ(diagnose(node_.root()).verdict(), Verdict::unknown);
  node_.write(counters, "ue: 2\nce: 0");
  EXPECT_THAT(troubles(node_.root()), ::testing::Contains("error ecc-errors 0000:11:00.0"));
}

TEST_F(Captures, OneWithoutDevicesOrDriversIsUnknown) {
  node_.add(NvidiaCard{});
  node_.remove("/dev");
  node_.remove("/gpuyard");
  node_.write("/dev/disk/by-dname/sda", "");
  EXPECT_THAT(troubles(node_.root()), ElementsAre("unknown device-missing"));

  out_.write("sys/bus/pci/devices/0000:01:00.0/vendor", "0x10de\n");
  out_.write("sys/bus/pci/devices/0000:01:00.0/class", "0x030200\n");
  EXPECT_THAT(troubles(Root::open(out_.path())), ElementsAre("unknown gpu-unbound 0000:01:00.0"));
}

TEST_F(Captures, ADirectoryThatIsNoHostIsRefusedByName) {
  out_.write("note.txt", "see the attachment");
  out_.write("node7/sys/class/drm/version", "");
  for (const char* command : {"list", "doctor", "prove"}) {
    const Outcome outcome = run_gpuyard({command, "--root", out_.path()});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, ::testing::AllOf(HasSubstr(out_.path().native()),
                                              HasSubstr("not a host's file system"),
                                              HasSubstr("'node7' inside it is one")));
  }
}

TEST_F(Captures, AnArchiveMayHoldANoteBesideTheHost) {
  node_.add(NvidiaCard{});
  out_.write("ticket/note.txt", "see the attachment");
  ASSERT_EQ(run_program({"cp", "-a", node_.path(), out_ / "ticket/node7"}).status, 0);
  ASSERT_EQ(run_program({"tar", "-czf", out_ / "ticket.tgz", "-C", out_ / "ticket", "."}).status,
            0);
  EXPECT_THAT(run_gpuyard({"list", "--root", out_ / "ticket.tgz"}).out, HasSubstr("H100"));
}

TEST_F(Captures, ANodeWithNoUsableGpuNeverPasses) {
  node_.add(NvidiaCard{.driver = "vfio-pci"});
  EXPECT_THAT(troubles(node_.root()), ElementsAre("unknown no-usable-gpu"));
  node_.add(NvidiaCard{});
  EXPECT_THAT(troubles(node_.root()), IsEmpty());
}

TEST_F(Captures, TooFewGpusFailTheNodeAndOneOnAnotherDriverDoesNotCount) {
  node_.add(NvidiaCard{});
  node_.add(NvidiaCard{.driver = "vfio-pci"});
  EXPECT_EQ(run_gpuyard({"doctor", "--root", node_.path(), "--expect-gpus", "1"}).status, 0);
  const Outcome outcome = run_gpuyard({"doctor", "--root", node_.path(), "--expect-gpus", "2"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("the node has 1 GPU, and should have 2"));
}

TEST_F(Captures, AGpuThatOnlyItsDriverStillListsIsLost) {
  node_.add(NvidiaCard{});
  node_.remove(node_.add(NvidiaCard{}));
  node_.remove("/sys/bus/pci/devices/0000:13:00.0");
  EXPECT_THAT(troubles(node_.root()), ElementsAre("error gpu-lost 0000:13:00.0"));
}

TEST_F(Captures, NoHealthyMachineOfTheCorpusHasAnError) {
  NEEDS_CORPUS();
  int machines = 0;
  for (const auto& file : std::filesystem::directory_iterator(corpus_directory() / "machines")) {
    const std::string name = file.path().filename();
    // The MI300X node lacks a partition.
    if (!name.ends_with(".xz") || name.starts_with("mi300x")) continue;
    EXPECT_THAT(troubles(Root::open(file.path())),
                ::testing::Each(::testing::Not(::testing::StartsWith("error"))))
        << name;
    ++machines;
  }
  EXPECT_GE(machines, 10);
}

}  // namespace
}  // namespace gpuyard::testing
