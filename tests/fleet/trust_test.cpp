// Which record stands for a node, and what becomes of the files of an earlier comparison.

#include "fleet/compare_fixture.hpp"
#include "support/places.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Trust : public Compare {
 protected:
  /// Saves a record of the host "ubuntu". Each `machine` has GPUs of its own, and 0 has no UUIDs.
  void save(const std::string& file, const std::string& started, Verdict verdict, int machine = 1) {
    Proof proof = fleet_.make("ubuntu");
    proof.started = started;
    proof.checks.front().verdict = verdict;
    for (Gpu& gpu : proof.inventory.gpus) {
      gpu.uuid = fmt::format("{}-{}", *gpu.uuid, machine);
      if (machine == 0) gpu.uuid = {};
    }
    fleet_.save(proof, file);
  }

  static constexpr const char* monday = "2026-02-02T10:00:00Z";
  static constexpr const char* tuesday = "2026-02-03T10:00:00Z";
};

TEST_F(Trust, APassOfAWrongClockHidesNoFailure) {
  save("first.json", "2199-01-01T10:00:00Z", Verdict::pass);
  EXPECT_THAT(compare({}).out, HasSubstr("which is in the future"));
  EXPECT_EQ(compare().status, 3);
  save("second.json", monday, Verdict::fail);
  EXPECT_EQ(compare().status, 1);
  save("first.json", tuesday, Verdict::pass);
  EXPECT_EQ(compare().status, 0);
  for (const char* reset_clock : {"1970-01-01T00:05:00Z", ""}) {
    save("second.json", reset_clock, Verdict::fail);
    EXPECT_EQ(compare().status, 1) << reset_clock;
  }
}

TEST_F(Trust, ALaterRunThatDidNotFinishOutranksAPass) {
  save("first.json", monday, Verdict::pass);
  fleet_.save({.started = tuesday,
               .inventory = {.host = {.name = std::string("ubuntu")}},
               .interrupted = true},
              "second.json");
  EXPECT_EQ(compare().status, 3);
  save("third.json", "2026-02-04T10:00:00Z", Verdict::pass);
  EXPECT_EQ(compare().status, 0) << compare({});
}

TEST_F(Trust, AFailedCheckIsAnsweredOnlyByRepeatingIt) {
  save("first.json", monday, Verdict::fail);
  Proof retry = fleet_.make("ubuntu");
  retry.started = tuesday;
  for (Gpu& gpu : retry.inventory.gpus) *gpu.uuid += "-1";
  std::erase_if(retry.checks, [](const CheckResult& result) { return result.name != "fp32"; });
  fleet_.save(retry, "second.json");
  const Outcome outcome = compare({});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.out, HasSubstr("its latest run did not repeat memory-bandwidth\n"));

  Proof first = fleet_.make("ubuntu");
  first.inventory = retry.inventory;
  first.diagnosis.findings = {{.id = "gpu-lost", .gpu = first.inventory.gpus[0].pci}};
  fleet_.save(first, "first.json");
  EXPECT_THAT(compare({}).out, HasSubstr("did not repeat device-to-host, fp64"));
}

TEST_F(Trust, ACloneWithoutItsDriverIsNotTakenForAnOlderRun) {
  save("broken.json", monday, Verdict::fail, 0);
  save("1.json", tuesday, Verdict::pass, 1);
  Outcome outcome = compare({});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.out, HasSubstr("broken.json has the same host name and did not pass"));
  save("2.json", tuesday, Verdict::pass, 2);
  EXPECT_THAT(compare({}).out, ::testing::ContainsRegex("1 of 3 nodes failed: .*/broken.json"));
  save("broken.json", "2026-02-04T10:00:00Z", Verdict::unknown, 0);
  save("2.json", tuesday, Verdict::fail, 2);
  EXPECT_EQ(compare().status, 1) << "nor does it hide the other clones";
}

TEST_F(Trust, OneMachineUnderTwoNamesAndOneGpuListedTwiceAreUnknown) {
  fleet_.fill(6, [](int number, Proof& proof) {
    for (Gpu& gpu : proof.inventory.gpus) *gpu.uuid += std::to_string(std::min(number, 5));
    if (number == 1) proof.checks[1] = proof.checks[0];
  });
  const Outcome outcome = compare({"--nodes", "6"});
  EXPECT_THAT(outcome.out,
              HasSubstr("unknown: gpu06: one of its GPUs is also in the record of gpu05"));
  EXPECT_THAT(outcome.out, HasSubstr("unknown: gpu01: it has 1 result for memory-bandwidth"));
}

TEST_F(Trust, TheFilesAreWrittenAlthoughNobodyReadsTheOutput) {
  save("record.json", monday, Verdict::fail);
  run_program({"bash", "-c", R"(exec > >(:); wait $!; "$0" fleet compare "$1" --junit "$2")",
               build_directory() / "bin/gpuyard", fleet_.path(), out_ / "junit"});
  EXPECT_THAT(out_.read("junit"), HasSubstr("<failure"));
}

TEST_F(Trust, AnEarlierPassDoesNotOutliveAComparisonThatErrs) {
  const std::vector<std::string> files{"--junit",     out_ / "junit", "--html",
                                       out_ / "page", "--csv",        out_ / "csv"};
  save("record.json", monday, Verdict::pass);
  ASSERT_EQ(compare(files).status, 0);
  EXPECT_THAT(out_.read("csv"), HasSubstr(",pass,,SN-ubuntu-0\r\n"));
  remove(fleet_.directory / "record.json");
  EXPECT_EQ(compare(files).status, 2);
  EXPECT_THAT(out_.read("junit"), HasSubstr("<error"));
  EXPECT_THAT(out_.read("page"), HasSubstr("UNKNOWN"));
  EXPECT_THAT(out_.read("csv"), Not(HasSubstr("pass")));
}

TEST_F(Trust, NoOutputReplacesARecord) {
  save("record.json", monday, Verdict::pass);
  const std::string record = fleet_.directory.read("record.json");
  const Outcome outcome = compare({"--csv", fleet_.directory / "record.json"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("is one of the inputs"));
  EXPECT_EQ(fleet_.directory.read("record.json"), record);
}

}  // namespace
}  // namespace gpuyard::testing
