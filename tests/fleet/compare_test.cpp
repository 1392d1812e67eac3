// `gpuyard fleet compare` on synthetic records.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "fleet/compare_fixture.hpp"
#include "support/places.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

TEST(Outliers, OneSlowNodeOf32IsNamedAndNoOtherIs) {
  std::mt19937 random(7);
  std::normal_distribution noise(1.0, 0.02);
  int missed = 0;
  int accused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<double> values(32);
    for (double& value : values) value = noise(random);
    values[0] *= 0.85;
    const double limit = fleet::Spread(values).limit(fleet::CompareOptions().min_effect);
    missed += values[0] >= limit ? 1 : 0;
    accused += *std::min_element(values.begin() + 1, values.end()) < limit ? 1 : 0;
  }
  EXPECT_LE(missed, 20) << "its own noise can hide it, once in some hundreds";
  EXPECT_LE(accused, 1);
}

TEST_F(Compare, AHealthyFleetPasses) {
  fleet_.fill(32);
  const Outcome outcome = compare({});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("PASS: 32 nodes passed, with no outlier.\n"));
}

TEST_F(Compare, TheReportBreaksAHostListOnlyBetweenItsNames) {
  fleet_.fill(12, [](int number, Proof& proof) {
    if (number == 3 || number == 7) scale(proof, "fp64", 0.85);
  });
  compare({"--html", out_ / "page"});
  EXPECT_THAT(out_.read("page"), HasSubstr("2 of 12 nodes failed: gpu[03,<wbr>07]."));
}

TEST_F(Compare, NamesTheSlowGpusThatTheirOwnNodeCannotSee) {
  fleet_.fill(32, [](int number, Proof& proof) {
    if (number == 7) scale(proof, "fp64", 0.85);
    if (number == 9) scale(proof, "fp32", 1.3);
    if (number == 11) scale(proof, "transfer", 0.5);
  });
  const Outcome outcome = compare({"--json", "--html", out_ / "page"});
  EXPECT_EQ(outcome.status, 1) << outcome;
  EXPECT_THAT(outliers(outcome), ElementsAre("gpu07 hip:0 peers", "gpu07 hip:1 peers"));
  const Json first = outcome.json()["outliers"].at(0);
  EXPECT_EQ(first["check"], "fp64");
  EXPECT_NEAR(first.get<double>("value") / first.get<double>("median"), 0.85, 0.05);
  EXPECT_THAT(out_.read("page"), HasSubstr("<title>gpu07, fp64: fail</title>"));
  EXPECT_THAT(out_.read("page"), HasSubstr("<title>gpu07, fp32: pass</title>"));
  EXPECT_EQ(compare({"--least-effect", "25"}).status, 0);
}

TEST(Parts, OneGpuOrLinkIsNamedForAllTheOutliersThatItExplains) {
  SyntheticFleet fleet(8, 0.005);
  const auto slow_pairs = [](Proof& proof, double factor, int gpu, std::optional<int> other) {
    for (CheckResult& result : proof.checks) {
      const std::set ends{result.device.index, result.peer.value_or(result.device).index};
      if (result.peer && ends.contains(gpu) && ends.contains(other.value_or(gpu)))
        *result.value *= factor;
    }
  };
  fleet.fill(8, [&](int number, Proof& proof) {
    if (number == 2) slow_pairs(proof, 0.4, 2, {});  // the node's own run sees this one
    if (number == 4) slow_pairs(proof, 0.85, 6, {});
    if (number == 6) slow_pairs(proof, 0.85, 1, 5);
  });
  const Json document = run_gpuyard({"fleet", "compare", fleet.path(), "--json"}).json();
  std::vector<std::string> parts;
  for (const Json& part : document["parts"].items())
    parts.push_back(part["host"].dump() + part["name"].dump() + part["serial"].dump());
  EXPECT_THAT(parts, ElementsAre(R"("gpu02""GPU 2 at 0000:15:00.0""SN-gpu02-2")",
                                 R"("gpu04""GPU 6 at 0000:1d:00.0""SN-gpu04-6")",
                                 AllOf(HasSubstr("gpu06\"\"the link between"), HasSubstr("hip:1"),
                                       HasSubstr("hip:5"))));
  EXPECT_EQ(document["outliers"].items().size(), 30);
  EXPECT_THAT(run_gpuyard({"fleet", "compare", fleet.path()}).out,
              HasSubstr("and 27 more slow pairs of GPUs, which --json lists\npart: gpu02: GPU 2"));
}

TEST_F(Compare, ANodeThatFailedByItselfKeepsItsCause) {
  fleet_.fill(4, [](int number, Proof& proof) {
    if (number != 2) return;
    proof.checks[0].verdict = Verdict::fail;
    proof.checks[0].value.reset();
    proof.checks[0].detail = "it hung";
  });
  const Outcome outcome = compare({});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out,
              HasSubstr("fail: gpu02: 1 of 18 checks failed. memory-bandwidth on hip:0: it hung"));
}

TEST_F(Compare, AUniformlySlowDeliveryFailsOnTheFloorEvenInBareRecords) {
  for (const char* host : {"a", "b", "c"}) {
    fleet_.directory.write(fmt::format("{}.json", host),
                           fmt::format(R"({{"schema": 1, "verdict": "pass",
      "host": {{"name": "{}"}},
      "inventory": {{"gpus": [{{"pci": "0000:11:00.0", "vendor": "amd", "device_id": "74a1"}}]}},
      "checks": [{{"name": "memory-bandwidth", "device": "hip:0", "device_class": "gpu",
                   "pci": "0000:11:00.0", "verdict": "pass", "value": 2000, "unit": "GB/s"}}]}})",
                                       host));
  }
  EXPECT_THAT(outliers(compare()), ElementsAre("a hip:0 floor", "b hip:0 floor", "c hip:0 floor"));
  const auto lenient =
      out_.write("peaks", R"({"schema": 1, "least_fractions": {"memory-bandwidth": 0.3}})");
  EXPECT_EQ(compare({"--peaks", lenient}).status, 0);
}

TEST_F(Compare, ARecordNeedsFourFieldsAndNothingElseIsGuessed) {
  const auto save = [&](const char* host, double value, const char* more = "") {
    fleet_.directory.write(
        fmt::format("{}.json", host),
        fmt::format(R"({{"schema": 1, "verdict": "pass", "host": {{"name": "{}"}},
      "checks": [{{"name": "fp32", "device": "gpu0", "verdict": "pass", "value": {}}}]{}}})",
                    host, value, more));
  };
  for (const char* host : {"a", "b", "c"}) save(host, 100);
  const Outcome outcome = compare();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.json()["groups"].at(0)["model"], "an unknown device");
  EXPECT_TRUE(outcome.json()["groups"].at(0)["floor"].is_null());
  save("d", 50);
  EXPECT_THAT(outliers(compare()), ElementsAre("d gpu0 peers"));

  save("d", 100, R"(, "inventory": {"gpus": [{"pci": "11:00.0", "device_id": "74a1"}]})");
  EXPECT_EQ(compare().status, 0) << compare({});
  EXPECT_THAT(compare({}).out, Not(HasSubstr("74a1")));
  save("d", 100, R"(, "inventory": {"gpus": [{"uuid": "GPU-1"}]})");
  EXPECT_EQ(compare().status, 0) << compare({});
  save("d", 100, R"(, "inventory": {"gpus": [{"pci": "eleven"}]})");
  EXPECT_THAT(compare({}).out, HasSubstr("\"inventory.gpus[0].pci\": "));
}

TEST_F(Compare, OtherModelsPartitionsAndMethodsAreNoPeers) {
  fleet_.fill(12, [](int number, Proof& proof) {
    if (number > 3) return;
    scale(proof, "fp64", 0.7);
    for (Gpu& gpu : proof.inventory.gpus) {
      if (number == 1) gpu.name = std::string("Another");
      if (number == 2) gpu.compute_partition = std::string("DPX");
    }
    for (CheckResult& result : proof.checks) result.method = number == 3 ? "own kernel" : "";
  });
  EXPECT_THAT(outliers(compare()), IsEmpty());
}

TEST_F(Compare, HalfAFleetThatIsSlowIsNoPass) {
  fleet_.fill(16,
              [](int number, Proof& proof) { scale(proof, "fp64", number % 2 == 0 ? 1 : 0.7); });
  const Outcome outcome = compare({});
  EXPECT_EQ(outcome.status, 3) << outcome;
  EXPECT_THAT(
      outcome.out,
      HasSubstr("UNKNOWN: Of 16 nodes, none is an outlier. fp64 on AMD Instinct MI300X scatters"));
}

TEST_F(Compare, ManySlowNodesDoNotHideInTheScatterThatTheyCause) {
  const auto with_slow = [&](int count) {
    fleet_.fill(
        32, [&](int number, Proof& proof) { scale(proof, "fp32", number <= count ? 0.85 : 1); });
    return compare({});
  };
  EXPECT_THAT(with_slow(13).out, HasSubstr("13 of 32 nodes failed: gpu[01-13]."));
  const Outcome most = with_slow(22);
  EXPECT_EQ(most.status, 3) << most;
  EXPECT_THAT(most.out, HasSubstr("the fleet may be of two kinds"));
}

TEST(Outliers, ANoisyFleetIsNotTakenForTwoKinds) {
  std::mt19937 random(7);
  std::normal_distribution noise(1.0, 0.06);
  int refitted = 0;
  for (int trial = 0; trial < 300; ++trial) {
    fleet::Fleet all;
    const auto* series = all.pool->keep({"fp32", "GFLOP/s", "a model", "", true});
    all.nodes.resize(64, {.verdict = Verdict::pass});
    for (auto& node : all.nodes)
      node.results = {{series, "hip:0", "", noise(random), {}, Verdict::pass}};
    const fleet::Group group = fleet::compare(all, {}).groups.at(0);
    refitted += group.scattered || group.limit != group.spread.limit(0.1) ? 1 : 0;
  }
  EXPECT_LE(refitted, 3);
}

TEST_F(Compare, ListsDriftAsHostLists) {
  fleet_.fill(12, [](int number, Proof& proof) {
    for (Gpu& gpu : proof.inventory.gpus) {
      if (number >= 3 && number <= 5) gpu.firmware = std::string("old");
      if (number == 8) gpu.driver_version = std::string("6.8.5");
      if (number == 9) gpu.memory_partition = std::string("NPS4");
    }
    if (number == 12) proof.inventory.gpus[1].pcie.width = 8U;
  });
  const Outcome outcome = compare();
  EXPECT_EQ(outcome.status, 0) << outcome;
  std::vector<std::string> found;
  const Json document = outcome.json();
  for (const Json& drift : document["drift"].items()) {
    found.push_back(drift.get<std::string>("property") + ' ' +
                    drift["values"].at(1).get<std::string>("hosts"));
  }
  EXPECT_THAT(found, ElementsAre("driver gpu08", "firmware gpu[03-05]", "link-width gpu12",
                                 "partition-mode gpu09"));
  const Outcome strict = compare({"--strict"});
  EXPECT_EQ(strict.status, 1);
  EXPECT_THAT(strict.out, HasSubstr("gpu[01-02,06-12]"));
  EXPECT_THAT(strict.out, HasSubstr("gpu12 (0000:"));
  EXPECT_THAT(strict.out, HasSubstr("which --strict does not allow"));
}

TEST_F(Compare, ABaselineShowsWhatAllNodesLostTogether) {
  SyntheticFleet accepted(2, 0.02, 2);
  accepted.fill(13);
  const auto against_it = [&](double factor) {
    fleet_.fill(12, [&](int, Proof& proof) { scale(proof, "fp64", factor); });
    EXPECT_EQ(compare().status, 0);
    return compare({"--baseline", accepted.path(), "--json"});
  };
  const Outcome same = against_it(1);
  EXPECT_EQ(same.status, 0) << same;
  EXPECT_THAT(same.out, HasSubstr("Only the baseline has gpu13"));
  EXPECT_EQ(compare({"--baseline", accepted.path(), "--strict"}).status, 3);
  EXPECT_EQ(compare({"--baseline", accepted.path(), "--strict", "--nodes", "gpu[01-12]"}).status,
            0);
  const Outcome slightly = against_it(0.93);
  EXPECT_EQ(slightly.status, 1);
  EXPECT_THAT(slightly.out, HasSubstr("The median of fp64"));
  EXPECT_THAT(outliers(against_it(0.8)), ::testing::Contains("gpu05 hip:1 baseline"));
}

TEST_F(Compare, SinglesOutTheNodeOrTheLinkBehindBadTransfers) {
  fleet_.fill(3);
  link(3, [](int, int b) { return b == 3 ? 6.0 : 23.0; });
  EXPECT_THAT(outliers(compare()), ElementsAre("gpu03 network peers"));
  fleet_.fill(6);
  link(6, [](int a, int b) { return a == 2 && b == 5 ? 6.0 : 22 + 0.1 * a; });
  EXPECT_THAT(outliers(compare()), ElementsAre("gpu02 link to gpu05 peers"));
  link(6, [](int a, int b) { return a == 4 || b == 4 ? std::nullopt : std::optional(23.0); });
  EXPECT_THAT(outliers(compare()), ElementsAre("gpu04 network peers"));
}

TEST_F(Compare, TheLatestTransferOfAPairStands) {
  fleet_.fill(2);
  const auto save = [&](const char* file, Verdict verdict, const char* started) {
    const fleet::LinkResult one{"gpu01", "gpu02", 1, verdict, 23.0, 23.0, "ucx", "", started};
    fleet_.directory.write(file, to_json(one).dump());
    return compare().status;
  };
  EXPECT_EQ(save("b.json", Verdict::fail, "2026-01-31T12:00:00Z"), 1);
  EXPECT_EQ(save("a.json", Verdict::pass, "2026-02-01T12:00:00Z"), 0);
  EXPECT_EQ(save("c.json", Verdict::fail, "2026-02-02T12:00:00Z"), 1);
}

TEST_F(Compare, MachinesThatShareANameAreEachJudged) {
  for (const std::string name : {"localhost.localdomain", "ubuntu"}) {
    for (int number = 1; number <= 4; ++number) {
      Proof proof = fleet_.make(name);
      scale(proof, "fp32", number == 2 ? 0.8 : 1);
      for (Gpu& gpu : proof.inventory.gpus) {
        if (name == "ubuntu") gpu.uuid = fmt::format("{}-{}", *gpu.uuid, number);
      }
      fleet_.save(proof, fmt::format("{}.json", number));
    }
    const Outcome outcome = compare({});
    EXPECT_THAT(outcome.out, ::testing::ContainsRegex("1 of 4 nodes failed: .*/2.json")) << name;
  }
}

TEST_F(Compare, ADirectoryThatIsOnlyLinkedIsNotMissedInSilence) {
  fleet_.fill(3);
  out_.write("record.json", proof_record(fleet_.make("gpu04")));
  create_directory_symlink(fleet_.directory / "gpu01", fleet_.directory / "latest");
  EXPECT_EQ(compare().status, 0);
  create_directory_symlink(out_.path(), fleet_.directory / "gpu04");
  const Outcome outcome = compare({});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.out, HasSubstr("gpu04 was left out: it is a link to a directory"));
  const Json both = compare({fleet_.directory / "gpu04", "--json"}).json();
  EXPECT_THAT(both["unreadable"].items(), IsEmpty());
  EXPECT_EQ(both["nodes"].items().size(), 4);
}

TEST_F(Compare, AFileOfMillionsOfValuesIsRefusedUnparsed) {
  fleet_.fill(3);
  fleet_.directory.write("many.json", std::string(2'000'001, ','));
  EXPECT_THAT(compare({}).out, HasSubstr("many.json was left out: it has more than the limit"));
}

TEST_F(Compare, ItsOwnOutputAndThePeaksMayLieAmongTheRecords) {
  fleet_.fill(3);
  fleet_.directory.write("peaks.json", R"({"schema": 1})");
  const Outcome outcome = run_program(
      {"sh", "-c", R"(cd "$1"; "$0" fleet compare . --peaks peaks.json --json >summary.json)",
       build_directory() / "bin/gpuyard", fleet_.path()});
  EXPECT_EQ(outcome.status, 0) << outcome << fleet_.directory.read("summary.json");
}

TEST_F(Compare, AFileThatCannotBeWrittenIsRefusedBeforeTheVerdict) {
  fleet_.fill(3);
  const Outcome outcome = compare({"--junit", out_ / "absent/junit.xml"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, HasSubstr("cannot write the JUnit file"));
}

TEST_F(Compare, BadFilesAreNamedAndDoNotStopTheRest) {
  fleet_.fill(4);
  const std::string good = fleet_.directory.read("gpu01/record.json");
  fleet_.directory.write("cut.json", good.substr(0, 500));
  fleet_.directory.write("a/b/newer.json", R"({"schema": 2})");
  fleet_.directory.write("deep.json", std::string(100000, '['));
  fleet_.directory.write("other.json", R"({"schema": 1, "gpus": []})");
  fleet_.directory.write("typed.json", R"({"schema": 1, "verdict": "pass", "checks": [7]})");
  ASSERT_EQ(::mkfifo((fleet_.directory / "pipe.json").c_str(), 0600), 0);
  create_directory_symlink(fleet_.directory.path(), fleet_.directory / "a/loop");
  const Outcome outcome = compare();
  EXPECT_EQ(outcome.status, 3) << outcome;
  EXPECT_EQ(outcome.json()["nodes"].items().size(), 4);
  EXPECT_EQ(outcome.json()["unreadable"].items().size(), 6);
  EXPECT_THAT(compare({}).out, HasSubstr("newer.json was left out: it has schema 2"));

  Proof slow = fleet_.make("gpu05");
  scale(slow, "fp32", 0.7);
  fleet_.save(slow);
  EXPECT_EQ(compare().status, 1);
  EXPECT_THAT(run_gpuyard({"fleet", "compare", out_.path()}).err, HasSubstr("there is no record"));
  EXPECT_EQ(run_gpuyard({"fleet", "compare", out_ / "absent"}).status, 2);
}

TEST_F(Compare, TheLatestRecordOfAHostStandsAndALeftOutGpuIsUnknown) {
  fleet_.fill(4, [](int number, Proof& proof) { scale(proof, "fp32", number == 2 ? 0.7 : 1); });
  Proof repaired = fleet_.make("gpu02");
  repaired.started = "2026-02-01T08:00:00Z";
  fleet_.save(repaired, "again.json");
  EXPECT_EQ(compare().status, 0);
  repaired.untested.push_back({.reason = "a cgroup hides it", .excluded = true});
  fleet_.save(repaired, "again.json");
  EXPECT_THAT(compare({}).out, HasSubstr("unknown: gpu02: its run left out 1 GPU"));
}

TEST_F(Compare, ARecordAndALinkOfTheFirstSchemaStillOpen) {
  const Outcome outcome =
      run_gpuyard({"fleet", "compare", source_directory() / "tests/fleet/samples", "--json"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  const Json document = outcome.json();
  EXPECT_EQ(document["nodes"].at(0)["host"], "gpu01");
  EXPECT_EQ(document["groups"].at(0)["model"], "AMD Instinct MI300X");
  EXPECT_DOUBLE_EQ(document["groups"].at(0).get<double>("floor"), 2915);
  EXPECT_EQ(document["links"].at(0)["transport"], "ucx");
}

TEST_F(Compare, NamesStayTextInEveryOutput) {
  for (const char* name :
       {"=cmd|'/c calc'!A0", "<script>\x1b[2J\xef\xbf\xbf", " +1;@x", "a,\"b\"\n=c"}) {
    Proof proof = fleet_.make(name);
    scale(proof, "fp32", 0.1);
    fleet_.save(proof, fmt::format("{}.json", std::string_view(name).size() +
                                                  static_cast<unsigned char>(name[0]) * 100UL));
  }
  const Outcome outcome =
      compare({"--html", out_ / "page", "--csv", out_ / "csv", "--junit", out_ / "xml"});
  for (const std::string& text :
       {outcome.out, out_.read("page"), out_.read("csv"), out_.read("xml")}) {
    EXPECT_THAT(text, Not(HasSubstr("\x1b")));
  }
  EXPECT_THAT(out_.read("page"), Not(HasSubstr("<script")));
  const Outcome parsed = run_program({"python3", "-c", R"(
import csv, sys, xml.etree.ElementTree as xml
print(*sorted({row["host"][:8] for row in csv.DictReader(open(sys.argv[1], newline=""))}), sep="|")
print(len(xml.parse(sys.argv[2]).findall(".//failure"))))",
                                      out_ / "csv", out_ / "xml"});
  EXPECT_EQ(parsed.out, " '+1;'@x|'=cmd|'/|<script>|a,\"b\"\\x0\n5\n") << parsed;
}

}  // namespace
}  // namespace gpuyard::testing
