// What is run where, and how it is judged, on synthetic nodes with made-up results.

#include "prove/judge.hpp"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <atomic>
#include <latch>

#include "prove/schedule.hpp"
#include "prove/targets.hpp"
#include "support/scratch.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard::proving {
namespace {

using testing::AmdCard;
using ::testing::HasSubstr;
using ::testing::Not;

/// A HIP device for every unit of these cards.
Proof node_of(const std::vector<AmdCard>& cards) {
  testing::SyntheticNode node;
  for (const auto& card : cards) node.add(card);
  Proof proof{.inventory = read_inventory(node.root())};
  for (const Gpu& gpu : proof.inventory.gpus) {
    PciAddress pci = gpu.pci;
    for (const Unit& unit : gpu.units) {
      proof.devices.push_back({.id = {Api::hip, static_cast<int>(proof.devices.size())},
                               .name = "AMD Radeon Graphics",
                               .vendor = "amd",
                               .pci = pci,
                               .compute_units = static_cast<int>(*unit.compute_units),
                               .fp64 = true});
      ++pci.function;
    }
  }
  return proof;
}

/// Judges one result of `check` for each value, on the devices in order.
Proof judged(Proof proof, const char* check, const std::vector<double>& values,
             const Peaks& peaks = Peaks::load({})) {
  for (const double value : values) {
    proof.checks.push_back({.name = check,
                            .device = proof.devices.at(proof.checks.size()).id,
                            .verdict = Verdict::pass,
                            .value = value,
                            .unit = "GB/s"});
  }
  judge_speeds(proof, peaks);
  conclude(proof);
  return proof;
}

const AmdCard mi210;
const AmdCard unlisted{.device_id = 0x1234};

TEST(Judge, HalfSpeedFailsAgainstThePublishedPeakEvenIfAllAreSlow) {
  EXPECT_EQ(judged(node_of({mi210}), "memory-bandwidth", {1350}).verdict, Verdict::pass);
  const Proof slow = judged(node_of({mi210, mi210}), "memory-bandwidth", {675, 675});
  EXPECT_EQ(slow.verdict, Verdict::fail);
  EXPECT_THAT(slow.summary, HasSubstr("675 GB/s is 42% of the published peak of 1600"));
}

TEST(Judge, AnUnlistedModelFailsAgainstItsPeersButDoesNotPassByThem) {
  const Proof proof = judged(node_of({unlisted, unlisted, unlisted, mi210}), "memory-bandwidth",
                             {100, 98, 75, 1350});
  EXPECT_TRUE(proof.checks[1].unreferenced);
  EXPECT_FALSE(proof.passes_with_references);
  EXPECT_THAT(proof.checks[2].detail, HasSubstr("76% of its peers' 99.0"));
  EXPECT_FALSE(proof.checks[3].peer_median);

  const Proof alone = judged(node_of({unlisted}), "memory-bandwidth", {1});
  EXPECT_EQ(alone.verdict, Verdict::unknown);
  const Proof other = judged(node_of({unlisted}), "fp64", {1});
  EXPECT_EQ(other.verdict, Verdict::pass);
  EXPECT_THAT(other.summary, HasSubstr("1 check is not covered"));
  EXPECT_EQ(judged(node_of({unlisted}), "burn-in", {1}).diagnosis.not_covered.size(), 0);
}

TEST(Judge, AnImpossibleSpeedIsUnknownAndDoesNotFailItsPeer) {
  const Proof proof = judged(node_of({mi210, mi210}), "memory-bandwidth", {1350, 5e6});
  EXPECT_EQ(proof.checks[0].verdict, Verdict::pass);
  EXPECT_EQ(proof.verdict, Verdict::unknown);
  EXPECT_THAT(proof.summary, HasSubstr("impossibly fast"));
}

TEST(Judge, ALockedClockLowersTheThreshold) {
  Proof proof = node_of({mi210});
  EXPECT_EQ(judged(proof, "fp32", {20000}).verdict, Verdict::fail);
  proof.clocks.emplace(MeasurementResult{})
      .gpus.push_back({proof.inventory.gpus[0], LockedGpu{.core_mhz = 850}});
  EXPECT_EQ(judged(proof, "fp32", {20000}).verdict, Verdict::pass);
  EXPECT_EQ(judged(proof, "fp32", {10000}).verdict, Verdict::fail);
}

TEST(Judge, OnlyAPartitionIsAllowedItsShareOfThePeak) {
  const Proof partition = judged(node_of({testing::mi300x("CPX")}), "fp64", {9000});
  EXPECT_DOUBLE_EQ(partition.checks[0].peak.value(), 81700.0 / 8);
  EXPECT_EQ(partition.verdict, Verdict::pass);
  EXPECT_EQ(judged(node_of({{.compute_units = 52}}), "fp64", {11000}).verdict, Verdict::fail);
}

TEST(Judge, ADoctorsErrorFailsOnlyAGpuThatWasTested) {
  Proof proof = node_of({mi210, mi210});
  proof.diagnosis.findings = {{.id = "ecc-errors", .gpu = proof.inventory.gpus[1].pci}};
  EXPECT_THAT(judged(proof, "fp32", {40000, 40000}).summary, HasSubstr("has the fault ecc-errors"));
  proof.devices.pop_back();
  EXPECT_EQ(judged(proof, "fp32", {40000}).verdict, Verdict::pass);
}

TEST(Judge, WhatTheDoctorCouldNotReadOfTheNodeLeavesItUnknown) {
  Proof proof = node_of({mi210});
  proof.diagnosis.unchecked = {
      {.id = "kernel-log", .reason = {Absence::Cause::malformed, "garbage"}}};
  EXPECT_THAT(judged(proof, "fp32", {40000}).summary, HasSubstr("checked for kernel-log: garbage"));
  proof.diagnosis.unchecked = {{.id = "inventory", .reason = {Absence::Cause::missing, "no GPU"}}};
  EXPECT_EQ(judged(proof, "fp32", {40000}).verdict, Verdict::pass);
}

Proof with_untested(Proof proof, const DeviceList& list) {
  proof.untested = find_untested(proof.inventory, list, proof.devices, {});
  return judged(proof, "fp32", std::vector<double>(proof.devices.size(), 40000));
}

TEST(Targets, AGpuThatCannotBeTestedMakesTheVerdictUnknown) {
  const Proof unbound = with_untested(node_of({mi210, {.partitions = 0, .driver = ""}}), {});
  EXPECT_EQ(unbound.verdict, Verdict::unknown);
  EXPECT_THAT(unbound.summary, HasSubstr("no driver is bound"));

  Proof bare = node_of({mi210});
  bare.devices = {{.device_class = DeviceClass::cpu}};
  bare = with_untested(bare, {.failures = {{Api::hip, "hip: libamdhip64.so is not installed"}}});
  EXPECT_EQ(bare.verdict, Verdict::unknown) << "the CPU's pass is not the GPU's";
  EXPECT_THAT(bare.summary, HasSubstr("libamdhip64.so is not installed). No GPU was tested."));
}

TEST(Targets, AGpuThatTheJobCannotSeeDoesNot) {
  Proof proof = node_of({mi210, mi210});
  proof.devices.pop_back();
  const testing::ScopedVariable visible("ROCR_VISIBLE_DEVICES", "0");
  proof = with_untested(proof, {});
  EXPECT_EQ(proof.verdict, Verdict::pass);
  EXPECT_THAT(proof.untested.at(0).reason, HasSubstr("ROCR_VISIBLE_DEVICES=0"));
}

std::vector<CheckJob> plan(const Proof& proof, const char* check) {
  return plan_jobs(proof.inventory, proof.devices, {&find_check(check)});
}

bool clash(const CheckJob& a, const CheckJob& b) {
  return std::ranges::any_of(a.resources,
                             [&](const auto& name) { return b.resources.contains(name); });
}

TEST(Schedule, OnlyWhatSharesHardwareTakesTurns) {
  Proof proof = node_of({testing::mi300x("DPX"), testing::mi300x("DPX"), testing::mi300x("DPX")});
  proof.inventory.gpus[1].bridges = proof.inventory.gpus[0].bridges;
  const auto own = plan(proof, "fp32");
  ASSERT_EQ(own.size(), 6);
  EXPECT_TRUE(clash(own[0], own[1])) << "two partitions of one card";
  EXPECT_FALSE(clash(own[0], own[2]));

  const auto links = plan(proof, "host-to-device");
  ASSERT_EQ(links.size(), 3);
  EXPECT_TRUE(clash(links[0], links[1])) << "two cards below one root port";
  EXPECT_FALSE(clash(links[0], links[2]));

  for (Gpu& gpu : proof.inventory.gpus) gpu.bridges.clear();
  const auto hidden = plan(proof, "host-to-device");
  EXPECT_TRUE(clash(hidden[0], hidden[2])) << "a guest cannot see which links are shared";
}

TEST(Schedule, EveryPairMeetsOnceInRoundsWithoutClashes) {
  EXPECT_TRUE(rc::check([] {
    const auto count = *rc::gen::inRange<std::size_t>(0, 20);
    const auto pairs = pairs_in_rounds(count);
    RC_ASSERT(pairs.size() == count * (count - 1) / 2);
    RC_ASSERT(std::set(pairs.begin(), pairs.end()).size() == pairs.size());
    std::set<std::size_t> busy;
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      if (i % (count / 2) == 0) busy.clear();
      RC_ASSERT(busy.insert(pairs[i].first).second && busy.insert(pairs[i].second).second);
    }
  }));
}

TEST(Schedule, IndependentJobsRunAtOnceAndOthersAfterThem) {
  const std::vector<CheckJob> jobs{{{}, {"a"}}, {{}, {"b"}}, {{}, {"a", "b"}}};
  std::latch both_started(2);
  std::atomic<int> ended = 0;
  run_together(jobs, [&](const CheckJob& job) {
    if (job.resources.size() == 1) {
      both_started.arrive_and_wait();
    } else {
      EXPECT_EQ(ended, 2);
    }
    ++ended;
  });
  EXPECT_EQ(ended, 3);
}

TEST(Report, StartsWithTheVerdictAndNeedsNothingElse) {
  Proof proof = judged(node_of({{.hive = 1}, {.hive = 1}}), "memory-bandwidth", {1350, 600});
  proof.inventory.gpus[0].name = proof.devices[0].name = "<img src=x onerror=alert(1)>";
  const std::string page = proof_report(proof);
  EXPECT_THAT(page, HasSubstr("<body>\n<header class=\"verdict fail\"><h1>FAIL: node1"));
  EXPECT_THAT(page, HasSubstr("aria-label=\"Topology\""));
  EXPECT_THAT(page, HasSubstr("aria-label=\"memory-bandwidth\""));
  for (const auto* outside : {"<img", "<script", "<link", "http:", "https:", "url("}) {
    EXPECT_THAT(page, Not(HasSubstr(outside)));
  }
}

}  // namespace
}  // namespace gpuyard::proving
