#include "prove/blame/suspects.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <bit>
#include <random>

#include "prove/blame/cover.hpp"
#include "prove/judge.hpp"
#include "prove/record.hpp"
#include "support/synthetic_fleet.hpp"

namespace gpuyard::testing {
namespace {

using namespace proving::blame;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

/// The node is synthetic. Its eight GPUs are linked, and lie in pairs below four PCIe switches.
class Suspects : public ::testing::Test {
 protected:
  Suspects() {
    const auto bridge = [](int bus, int device) {
      return PciAddress::parse(fmt::format("0000:{:02x}:{:02x}.0", bus, device))
          .value_or(PciAddress());
    };
    for (int index = 0; Gpu & gpu : proof_.inventory.gpus) {
      const int bus = 0xa0 + index / 2 * 2;
      gpu.bridges = {bridge(0, index / 2), bridge(bus, 0), bridge(bus + 1, index % 2)};
      gpu.numa_node = static_cast<unsigned>(index++ / 4);
    }
  }

  void fail(std::string_view check, const std::function<bool(int from, int to)>& chosen) {
    for (CheckResult& result : proof_.checks) {
      if (result.name != check ||
          !chosen(result.device.index, result.peer.value_or(result.device).index))
        continue;
      result.verdict = Verdict::fail;
      result.detail = "too slow";
    }
  }

  void fail_all_reduce() {
    CheckResult result{
        .name = "all-reduce", .device = proof_.devices.front().id, .verdict = Verdict::fail};
    for (const DeviceInfo& device : proof_.devices) result.group.push_back(device.id);
    proof_.checks.push_back(result);
  }

  [[nodiscard]] std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const Suspect& suspect : find_suspects(proof_)) all.push_back(suspect.part.name);
    return all;
  }

  Proof proof_ = SyntheticFleet().make("n1");
};

TEST_F(Suspects, AHealthyNodeHasNone) {
  EXPECT_THAT(names(), IsEmpty());
}

TEST_F(Suspects, OneGpuStandsForFourteenPairs) {
  fail("peer-copy", [](int from, int to) { return from == 3 || to == 3; });
  const auto suspects = find_suspects(proof_);
  ASSERT_EQ(suspects.size(), 1);
  EXPECT_THAT(suspects[0].part.name, StartsWith("GPU 3 at "));
  EXPECT_EQ(suspects[0].evidence, "14 failed results of peer-copy");
  EXPECT_EQ(repeated_failures(proof_, suspects).size(), 13);

  proving::conclude(proof_);
  EXPECT_THAT(proof_.summary, HasSubstr("The part to check is GPU 3 at "));
  EXPECT_THAT(proof_report(proof_), HasSubstr("SN-n1-3"));
  EXPECT_THAT(proof_report(proof_), HasSubstr("lists 13 more failed pairs"));
  EXPECT_THAT(proof_report(proof_), HasSubstr("SN-n1-7"))
      << "the inventory has every serial number";
  const auto stored = proving::read_record(proving::record_json(proof_));
  EXPECT_EQ(stored.suspects.at(0).part, suspects[0].part);
  EXPECT_EQ(stored.suspects.at(0).part.serial, "SN-n1-3");
}

TEST_F(Suspects, AGpuMayBeSlowInOneDirectionAndOnMostPairs) {
  fail("peer-copy", [](int from, int to) { return from == 3 && to != 0; });
  EXPECT_THAT(names(), ElementsAre(StartsWith("GPU 3")));
}

TEST_F(Suspects, BadCablesAreNotPutDownToTheGpuThatTheyShare) {
  fail("peer-copy", [](int from, int to) { return from + to == 7 && from * to == 10; });
  EXPECT_THAT(names(), ElementsAre("the xGMI link between GPU 2 and GPU 5"));
  fail("peer-copy", [](int from, int to) { return from == 6 && to == 2; });
  EXPECT_THAT(names(), ElementsAre("the xGMI link between GPU 2 and GPU 5",
                                   "the xGMI link between GPU 2 and GPU 6"));
}

TEST_F(Suspects, SlowCopiesToTheHostNameALinkASwitchOrACpu) {
  fail("host-to-device", [](int gpu, int) { return gpu == 4; });
  EXPECT_THAT(names(), ElementsAre(StartsWith("the PCIe link of GPU 4")));
  EXPECT_THAT(find_suspects(proof_).at(0).alternatives, ElementsAre(StartsWith("GPU 4")));
  fail("host-to-device", [](int gpu, int) { return gpu == 5; });
  EXPECT_THAT(names(), ElementsAre("the PCIe switch at 0000:a4:00.0"));
  fail("host-to-device", [](int gpu, int) { return gpu >= 4; });
  EXPECT_THAT(names(), ElementsAre("the CPU and memory of NUMA node 1"));
}

TEST_F(Suspects, PairsOverPcieFollowTheTree) {
  proof_.inventory.links.clear();
  const Proof healthy = proof_;
  fail("peer-copy", [](int from, int to) { return from / 4 != to / 4; });
  EXPECT_THAT(names(), ElementsAre("the link between the CPU sockets"));

  proof_ = healthy;
  fail("peer-copy", [](int from, int to) { return (from / 2 == 1) != (to / 2 == 1); });
  fail("device-to-host", [](int gpu, int) { return gpu / 2 == 1; });
  EXPECT_THAT(names(), ElementsAre("the PCIe switch at 0000:a2:00.0"));

  proof_ = healthy;
  fail("peer-copy", [](int from, int to) { return from == 6 || to == 6; });
  EXPECT_THAT(names(), ElementsAre(StartsWith("GPU 6"))) << "its link carried the host's copies";
  fail("host-to-device", [](int gpu, int) { return gpu == 6; });
  EXPECT_THAT(names(), ElementsAre(StartsWith("the PCIe link of GPU 6")));
}

TEST_F(Suspects, SeparateFaultsAreEachNamed) {
  fail("peer-copy",
       [](int from, int to) { return from == 1 || to == 1 || (from == 4 && to == 5); });
  fail("fp32", [](int gpu, int) { return gpu == 7; });
  EXPECT_THAT(names(), UnorderedElementsAre(StartsWith("GPU 1"), StartsWith("GPU 7"),
                                            "the xGMI link between GPU 4 and GPU 5"));
}

TEST_F(Suspects, WhatFailsEverywhereIsNoSingleGpusFault) {
  const Proof healthy = proof_;
  fail("peer-copy", [](int, int) { return true; });
  EXPECT_THAT(names(), ElementsAre("the fabric that joins the GPUs"));
  proof_ = healthy;
  fail("fp64", [](int, int) { return true; });
  EXPECT_THAT(names(), ElementsAre(StartsWith("what all GPUs share")));
}

TEST_F(Suspects, ACollectiveFollowsTheOtherFailures) {
  fail_all_reduce();
  EXPECT_THAT(names(), ElementsAre("the fabric that joins the GPUs"));
  fail("peer-copy", [](int from, int to) { return from == 0 && to == 1; });
  EXPECT_THAT(names(), ElementsAre("the xGMI link between GPU 0 and GPU 1"));
}

TEST_F(Suspects, AnErrorOfTheHardwareNamesItsGpuAndASettingDoesNot) {
  const PciAddress gpu = proof_.inventory.gpus[2].pci;
  proof_.diagnosis.findings = {
      {.id = "device-permission", .gpu = gpu, .action = Action::reconfigure}};
  EXPECT_THAT(names(), IsEmpty());
  proof_.diagnosis.findings.push_back(
      {.id = "uncorrectable", .gpu = gpu, .action = Action::replace});
  fail("host-to-device", [](int index, int) { return index == 2; });
  EXPECT_THAT(names(), ElementsAre(StartsWith("GPU 2")));
}

TEST_F(Suspects, TheReportSaysWhichClassesOfFaultTheRunCovered) {
  const auto covered = [&](std::string_view word) {
    for (const FaultClass& one : fault_classes(proof_)) {
      if (one.name.find(word) != std::string::npos) return one.covered;
    }
    return std::string();
  };
  EXPECT_EQ(covered("GPU memory"), "yes");
  EXPECT_EQ(covered("kernel log"), "yes");
  EXPECT_EQ(covered("long load"), "no");
  EXPECT_THAT(proof_report(proof_), HasSubstr("heat and power under a long load"));
  proof_.checks.front().verdict = Verdict::unknown;
  proof_.diagnosis.not_covered = {{.id = "kernel-log"}, {.id = "peer-copy"}};
  for (const char* word : {"GPU memory", "kernel log", "between GPUs"})
    EXPECT_EQ(covered(word), "partly") << word;
  for (DeviceInfo& device : proof_.devices) device.device_class = DeviceClass::cpu;
  EXPECT_EQ(covered("arithmetic"), "no");
}

TEST(Cover, IsAsSmallAsTheBestOfAllSubsets) {
  constexpr unsigned numbers = 9;
  std::mt19937 random(5);
  for (int trial = 0; trial < 200; ++trial) {
    std::set<Numbers> sets;
    while (sets.size() < 10)
      sets.insert({random() % numbers, random() % numbers, random() % numbers});
    const auto covers = [&](unsigned mask) {
      return std::ranges::all_of(sets, [&](const Numbers& set) {
        return std::ranges::any_of(set,
                                   [&](std::size_t number) { return (mask >> number & 1U) != 0; });
      });
    };
    int fewest = numbers;
    for (unsigned mask = 0; mask < 1U << numbers; ++mask) {
      if (covers(mask)) fewest = std::min(fewest, std::popcount(mask));
    }
    unsigned found = 0;
    for (const std::size_t number : smallest_cover(sets)) found |= 1U << number;
    ASSERT_TRUE(covers(found));
    ASSERT_EQ(std::popcount(found), fewest);
  }
}

}  // namespace
}  // namespace gpuyard::testing
