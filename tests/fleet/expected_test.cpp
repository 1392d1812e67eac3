// What a node should have, and which checks it should have run.

#include "fleet/compare_fixture.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Expected : public Compare {
 protected:
  Expected() : Compare(4) {}

  /// Fills the fleet with nodes of four NICs, of which gpu03 is spoilt.
  void spoil_third(const std::function<void(Proof&)>& spoil, int count = 6) {
    fleet_.fill(count, [&](int number, Proof& proof) {
      add_nics(proof, 4);
      if (number == 3) spoil(proof);
    });
  }
};

TEST_F(Expected, ANodeThatLacksAGpuFailsByName) {
  spoil_third([](Proof&) {});
  EXPECT_EQ(compare({"--strict"}).status, 0);
  spoil_third(remove_last_gpu);
  const Outcome outcome = compare({"--html", out_ / "page", "--csv", out_ / "csv"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out,
              HasSubstr("gpu03: node: gpus: it has 3 GPUs, and comparable nodes have 4"));
  EXPECT_THAT(outcome.out, HasSubstr("FAIL: 1 of 6 nodes failed: gpu03."));
  EXPECT_THAT(outliers(compare()), ElementsAre("gpu03 node peers"))
      << "its links are no second fault";
  EXPECT_THAT(out_.read("page"), HasSubstr("<title>gpu03, inventory: fail</title>"));
  EXPECT_THAT(out_.read("csv"), HasSubstr("gpu03,node,,,gpus,3,GPUs,,,fail,peers,"));
}

TEST_F(Expected, AShortageIsSeenAmongTwoNodesAndWhenMostNodesShareIt) {
  fleet_.fill(2, [](int number, Proof& proof) {
    if (number == 1) remove_last_gpu(proof);
  });
  EXPECT_THAT(outliers(compare()), ElementsAre("gpu01 node peers"));
  fleet_.fill(8, [](int number, Proof& proof) {
    if (number <= 6) remove_last_gpu(proof);
  });
  EXPECT_THAT(compare({}).out, HasSubstr("6 of 8 nodes failed: gpu[01-06]."));
}

TEST_F(Expected, ANodeThatShowsNoGpuAtAllFailsUnlessItsRunNeverLooked) {
  spoil_third([](Proof& proof) {
    while (!proof.devices.empty()) remove_last_gpu(proof);
  });
  EXPECT_THAT(compare({}).out, HasSubstr("it has 0 GPUs, and comparable nodes have 4"));
  spoil_third([](Proof& proof) {
    proof = {.inventory = {.host = proof.inventory.host}, .interrupted = true};
  });
  EXPECT_EQ(compare().status, 3);
  spoil_third([](Proof& proof) {
    proof = {
        .inventory = {.host = proof.inventory.host},
        .diagnosis = {.unchecked = {{.id = "inventory", .reason = {Absence::Cause::timed_out}}}}};
  });
  EXPECT_EQ(compare().status, 3);
}

TEST_F(Expected, AShortageInAnInventoryThatWasNotReadWholeIsOnlyUnknown) {
  spoil_third([](Proof& proof) {
    remove_last_gpu(proof);
    proof.inventory.unread.push_back({Absence::Cause::denied, "/sys/bus/pci/devices"});
    proof.inventory.incomplete = proof.inventory.unread.back();
  });
  EXPECT_EQ(compare().status, 3) << compare({});
}

TEST_F(Expected, TheBaselineShowsWhatEveryNodeLacks) {
  SyntheticFleet accepted(4);
  accepted.fill(3);
  fleet_.fill(4, [](int, Proof& proof) { remove_last_gpu(proof); });
  EXPECT_EQ(compare().status, 0);
  EXPECT_THAT(outliers(compare({"--json", "--baseline", accepted.path()})),
              ElementsAre("gpu01 node baseline", "gpu02 node baseline", "gpu03 node baseline",
                          "gpu04 node baseline"));
}

TEST_F(Expected, NodesOfAnotherModelAreNoMeasureAndHalfTheGpusMayBeByDesign) {
  const auto halve_some = [](bool other_model) {
    return [other_model](int number, Proof& proof) {
      if (number > 4) return;
      for (int count = 0; count < 2; ++count) remove_last_gpu(proof);
      for (Gpu& gpu : proof.inventory.gpus) {
        if (other_model) gpu.device_id = std::uint16_t{0x74a5};
      }
      for (CheckResult& result : proof.checks) *result.value *= other_model ? 1.05 : 1;
    };
  };
  fleet_.fill(8, halve_some(true));
  EXPECT_THAT(outliers(compare()), IsEmpty());
  fleet_.fill(8, halve_some(false));
  const Outcome outcome = compare({});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.out,
              HasSubstr("unknown: gpu[01-04]: it has 2 GPUs, and comparable nodes have 4"));
  EXPECT_EQ(compare({"--baseline", fleet_.path()}).status, 0);
}

TEST_F(Expected, AGpuWithoutItsLinksIsNamedAndHeldToTheLinksOfOtherNodes) {
  double factor = 0.25;
  const auto cut_links = [&](Proof& proof) {
    const PciAddress cut = proof.inventory.gpus[1].pci;
    std::erase_if(proof.inventory.links,
                  [&](const Link& link) { return link.from == cut || link.to == cut; });
    for (CheckResult& result : proof.checks) {
      if (result.peer && (result.device.index == 1 || result.peer->index == 1))
        *result.value *= factor;
    }
  };
  spoil_third(cut_links);
  const Outcome outcome = compare();
  EXPECT_EQ(outcome.status, 1);
  const Json first = outcome.json()["outliers"].at(0);
  EXPECT_EQ(first["detail"], "GPU 1 has 0 links to other GPUs, and comparable nodes have 3")
      << outcome;
  EXPECT_EQ(first["serial"], "SN-gpu03-1");
  EXPECT_EQ(outliers(outcome).size(), 7);
  factor = 0.75;  // which is above the threshold
  spoil_third(cut_links);
  EXPECT_THAT(outliers(compare()), Contains("gpu03 hip:1 to hip:0 peers"));
}

TEST_F(Expected, OneLinkOfABundleCounts) {
  fleet_.fill(4, [](int number, Proof& proof) {
    for (Link& link : proof.inventory.links) link.count = 6U;
    if (number == 2) proof.inventory.links.front().count = 5U;
  });
  EXPECT_THAT(outliers(compare()), ElementsAre("gpu02 GPU 0 peers", "gpu02 GPU 1 peers"));
}

TEST_F(Expected, LostMemoryFailsAndWhatEccReservesDoesNot) {
  spoil_third([](Proof& proof) { *proof.inventory.gpus[2].vram_bytes /= 2; });
  EXPECT_THAT(compare({}).out,
              HasSubstr("GPU 2 has 96 GiB of memory, and comparable nodes have 192"));
  spoil_third([](Proof& proof) { *proof.inventory.gpus[2].vram_bytes -= 12ULL << 30U; });
  EXPECT_EQ(compare().status, 0);
}

TEST_F(Expected, AMissingNicADownPortAndASlowPortEachFail) {
  spoil_third([](Proof& proof) { proof.inventory.nics.pop_back(); });
  EXPECT_THAT(compare({}).out, HasSubstr("it has 3 RDMA NICs, and comparable nodes have 4"));
  EXPECT_EQ(outliers(compare()).size(), 1);
  spoil_third([](Proof& proof) { proof.inventory.nics[1].ports[0].state = std::string("down"); });
  EXPECT_THAT(compare({}).out,
              HasSubstr("it has 3 active RDMA ports, and comparable nodes have 4"));
  spoil_third([](Proof& proof) { proof.inventory.nics[1].ports[0].rate_gbit_per_s = 200.0; });
  EXPECT_THAT(outliers(compare()), ElementsAre("gpu03 mlx5_1 peers"));
}

TEST_F(Expected, ANicThatHasTrainedDownKeepsItsPeers) {
  fleet_.fill(4, [](int number, Proof& proof) {
    add_nics(proof, 1);
    if (number == 3) proof.inventory.nics[0].pcie.speed_gt_per_s = 2.5;
    proof.checks.push_back({.name = "rdma-loopback",
                            .verdict = Verdict::pass,
                            .value = number == 3 ? 3.2 : 47,
                            .unit = "GB/s",
                            .nic = "mlx5_0"});
  });
  EXPECT_THAT(outliers(compare()), ElementsAre("gpu03 mlx5_0 peers"));
}

TEST_F(Expected, ASpareNicAndAPortThatNoNodeHasCabledAreNoFault) {
  fleet_.fill(6, [](int number, Proof& proof) {
    add_nics(proof, number == 3 ? 5 : 4);
    proof.inventory.nics[0].ports[0].state = std::string("down");
  });
  EXPECT_EQ(compare().status, 0) << compare({});
}

TEST_F(Expected, ARecordFromBeforeNicsWereListedDoesNotLackThem) {
  spoil_third([](Proof&) {});
  Json record = Json::parse(fleet_.directory.read("gpu03/record.json"), "the record");
  Json::Object inventory = record["inventory"].members();
  std::erase_if(inventory, [](const Json::Member& member) { return member.first == "nics"; });
  fleet_.directory.write("gpu03/record.json", record.set("inventory", inventory).dump());
  EXPECT_EQ(compare().status, 0) << compare({});
}

TEST_F(Expected, NicsJoinTheDrift) {
  spoil_third([](Proof& proof) {
    proof.inventory.nics[1].firmware = std::string("28.39.1002");
    proof.inventory.nics[2].pcie.width = 8U;
    proof.inventory.nics[3].nearest_gpu = proof.inventory.gpus[1].pci;
  });
  const Json document = compare().json();
  std::vector<std::string> found;
  for (const Json& drift : document["drift"].items()) {
    found.push_back(fmt::format("{} {} {}", drift.get<std::string>("property"),
                                drift.get<std::string>("model"),
                                drift["values"].at(1).get<std::string>("value")));
  }
  EXPECT_THAT(found, ElementsAre("nic-firmware mlx5_1 28.39.1002", "nic-nearest-gpu mlx5_3 GPU 1",
                                 "nic-width mlx5_2 x8"));
}

TEST_F(Expected, ANodeWithoutARecordIsUnknownByName) {
  fleet_.fill(3);
  fleet_.save(fleet_.make("gpu04.example.org"));
  for (const char* all : {"gpu[01-04]", "gpu01 gpu02\r\ngpu03.example.org, gpu04\r\n", "4"}) {
    EXPECT_EQ(compare({"--nodes", all}).status, 0) << all;
  }
  const Outcome outcome = compare({"--nodes", "gpu[01-06]", "--junit", out_ / "junit"});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.out, HasSubstr("2 of 6 nodes could not be judged: gpu[05-06]."));
  EXPECT_THAT(out_.read("junit"), HasSubstr("name=\"gpu06\""));
  EXPECT_THAT(compare({"--nodes", "6"}).out, HasSubstr("Only 4 of the 6 expected nodes"));
  EXPECT_EQ(compare({"--nodes", "gpu[01-"}).status, 2);
  EXPECT_EQ(compare({"--nodes", " "}).status, 2);
}

TEST_F(Expected, ANodeThatLacksACheckOfItsPeersIsUnknown) {
  spoil_third([](Proof& proof) {
    std::erase_if(proof.checks,
                  [](const auto& result) { return result.name == "memory-integrity"; });
  });
  Outcome outcome = compare({});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.out, HasSubstr("unknown: gpu03: it has no result for memory-integrity"));
  spoil_third([](Proof& proof) { proof.checks.pop_back(); });
  EXPECT_THAT(compare({}).out,
              HasSubstr("it has 11 results for peer-copy, and comparable nodes have 12"));
}

TEST_F(Expected, OneNodeThatWasTestedMoreCastsNoDoubtOnTheRest) {
  fleet_.fill(4, [](int number, Proof& proof) {
    if (number == 3) return;
    std::erase_if(proof.checks, [](const auto& result) { return result.name == "solve"; });
  });
  EXPECT_EQ(compare().status, 0);
}

TEST_F(Expected, WhatNodesDidNotCoverIsCountedAndIsUnknownUnderStrict) {
  spoil_third([](Proof& proof) { proof.diagnosis.not_covered.push_back({.id = "kernel-log"}); });
  const Outcome outcome = compare({});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("not covered: kernel-log on gpu03"));
  EXPECT_THAT(outcome.out, HasSubstr("no outlier. 1 check is not covered on some nodes."));
  EXPECT_EQ(compare({"--strict"}).status, 3);
}

TEST_F(Expected, AGpuThatSomeoneElseWasUsingIsUnknownAndNoOutlier) {
  spoil_third([](Proof& proof) {
    proof.busy = {proof.inventory.gpus[0].pci};
    scale(proof, "fp32", 0.2, 0);
  });
  EXPECT_EQ(compare().status, 3) << compare({});
}

TEST_F(Expected, ASmokeRecordIsUnknownAndItsSpeedsAreNoOutliers) {
  spoil_third([](Proof& proof) {
    proof.level = ProveLevel::smoke;
    scale(proof, "transfer", 0.01);
    scale(proof, "fp64", 0.8);
  });
  const Outcome outcome = compare({});
  EXPECT_EQ(outcome.status, 3) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("unknown: gpu03: its record is of the smoke level"));
}

TEST_F(Expected, LikeNodesAreTheReferenceOfAnUnlistedGpuAndItsOwnNodeIsNot) {
  const auto save = [&](const std::string& host, const char* verdict) {
    std::string checks;
    for (int index = 0; index < 4; ++index) {
      checks += fmt::format(R"({}{{"name": "fp32", "device": "hip:{}", "device_class": "gpu",
        "verdict": "unknown", "unreferenced": true, "value": 100}})",
                            index > 0 ? "," : "", index);
    }
    fleet_.directory.write(host + ".json", fmt::format(R"({{"schema": 1, "verdict": "unknown",
      "passes_with_references": {}, "host": {{"name": "{}"}}, "checks": [{}]}})",
                                                       verdict, host, checks));
    return compare({});
  };
  EXPECT_THAT(save("a", "true").out,
              HasSubstr("no threshold, no baseline and too few comparable nodes"));
  EXPECT_EQ(save("b", "true").status, 0);
  EXPECT_THAT(save("c", "false").out, HasSubstr("1 of 3 nodes could not be judged: c."));
}

}  // namespace
}  // namespace gpuyard::testing
