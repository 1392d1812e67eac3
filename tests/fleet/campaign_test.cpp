// What a run does with more nodes than a test's Slurm can have. Their answers are synthetic.

#include "fleet/run/campaign.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/base64.hpp"
#include "fleet/run/protocol.hpp"
#include "host/host_list.hpp"
#include "prove/record.hpp"
#include "support/cli.hpp"
#include "support/synthetic_fleet.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::HasSubstr;

struct EndedJob final : fleet::RemoteJob {
  explicit EndedJob(const Json& message)
      : output(fmt::format("{}{}\n", fleet::message_marker, message.dump())) {}
  Update poll() override { return {std::exchange(output, ""), true}; }

  std::string output;
};

/// This stands for the end of the coordinator's process.
struct Killed : std::exception {};

class Campaign : public ::testing::Test, public fleet::Scheduler {
 protected:
  /// The text of the comparison that follows the run.
  std::string run(std::string hosts, std::vector<std::string> again = {}) {
    hosts_ = std::move(hosts);
    jobs_ = 0;
    try {
      run_campaign(*this,
                   {.directory = fleet_.path(), .again = std::move(again), .rounds = rounds_});
    } catch (const Killed&) {
      jobs_left_ = -1;
    }
    return run_gpuyard({"fleet", "compare", fleet_.path()}).out;
  }

  std::vector<fleet::Candidate> candidates() override {
    std::vector<fleet::Candidate> all;
    for (const auto& host : expand_host_list(hosts_))
      all.push_back({host, host_list_contains(down_, host) ? "it is down" : ""});
    return all;
  }

  std::unique_ptr<fleet::RemoteJob> start(const fleet::JobSpec& spec) override {
    if (jobs_left_-- == 0) throw Killed();
    ++jobs_;
    return std::make_unique<EndedJob>(
        answer(spec.host, Json::parse(from_base64(spec.request), "")));
  }

  void refresh() override {}
  bool interrupt(const std::string& /*run*/) override { return false; }
  void cancel(const std::string& /*run*/) override {}

  Json answer(const std::string& host, const Json& request) {
    if (request["task"] == "prove") {
      Proof proof = fleet_.make(host);
      pulse_phases_.push_back(request.get<double>("pulse_phase"));
      proof.started = "2199-01-01T00:00:00Z";  // the coordinator's clock counts
      proof.interrupted = host == dies_after_failing_;
      proof.verdict = proof.interrupted ? Verdict::fail : Verdict::pass;
      Json message = Json::object({{"record", proving::record_json(proof)}, {"report", ""}});
      if (!proof.interrupted) message.set("last", true);
      return message;
    }
    if (!links_answer_) return Json::object();
    if (request["task"] == "receive") return Json::object({{"invitation", host}, {"last", true}});
    const bool slow = host_list_contains(slow_, host) ||
                      host_list_contains(slow_, request.get<std::string>("invitation"));
    Json link = Json::object(
        {{"verdict", "pass"}, {"outward_gb_per_s", slow ? 6.0 : 23.0}, {"inward_gb_per_s", 23.0}});
    if (by_rail_) {
      link.set("rails", Json::Array{Json(link).set("name", "mlx5_0").set("outward_gb_per_s", 23.0),
                                    Json(link).set("name", "mlx5_1")});
    }
    return Json::object({{"link", link}, {"last", true}});
  }

  SyntheticFleet fleet_{1, 0.001};
  std::string hosts_;
  std::string slow_;
  std::string down_;
  std::string dies_after_failing_;
  bool links_answer_ = true;
  int rounds_ = 3;
  int jobs_ = 0;
  int jobs_left_ = -1;  ///< The coordinator is killed once it has started this many jobs.
  bool by_rail_ = false;
  std::vector<double> pulse_phases_;
};

TEST_F(Campaign, ARackWithASlowSwitchIsNamedAndItsPartnersAreNot) {
  slow_ = "gpu[05-12]";
  EXPECT_THAT(run("gpu[01-32]"), HasSubstr("FAIL: 8 of 32 nodes failed: gpu[05-12].\n"));
  run("gpu[01-32]");
  EXPECT_EQ(jobs_, 0);
}

TEST_F(Campaign, EvenOneRoundTellsWhichEndOfALinkIsBad) {
  rounds_ = 1;
  slow_ = "gpu3";
  EXPECT_THAT(run("gpu[1-8]"), HasSubstr("FAIL: 1 of 8 nodes failed: gpu3.\n"));
}

TEST_F(Campaign, ANodeWhosePartnerIsDownGetsAnother) {
  rounds_ = 1;
  down_ = "gpu8";
  slow_ = "gpu1";
  EXPECT_THAT(run("gpu[1-8]"), HasSubstr("1 of 8 nodes failed: gpu1."));
}

TEST_F(Campaign, RepeatingANodeAloneDoesNotForgiveItsLinks) {
  slow_ = "gpu3";
  run("gpu[1-6]");
  const std::string alone = run("gpu3", {"gpu3"});
  EXPECT_THAT(alone, HasSubstr("UNKNOWN: "));
  EXPECT_THAT(alone, HasSubstr("resume the run with both of its nodes"));
  slow_ = "";
  EXPECT_THAT(run("gpu[1-6]"), HasSubstr("PASS: 6 nodes passed"));
}

TEST_F(Campaign, ResumingWithMoreNodesLeavesNoPairOfTheOldPlanUnknown) {
  links_answer_ = false;
  EXPECT_THAT(run("gpu[1-6]"), HasSubstr("UNKNOWN: "));
  links_answer_ = true;
  EXPECT_THAT(run("gpu[1-8]"), HasSubstr("PASS: 8 nodes passed"));
}

TEST_F(Campaign, AFailureOfAnUnfinishedNodeStandsUntilItIsRepeatedOnPurpose) {
  dies_after_failing_ = "gpu2";
  run("gpu[1-4]");
  dies_after_failing_ = "";
  EXPECT_THAT(run("gpu[1-4]"), HasSubstr("1 of 4 nodes failed: gpu2."));
  EXPECT_THAT(run("gpu[1-4]", {"gpu2"}), HasSubstr("PASS: 4 nodes passed"));
}

TEST_F(Campaign, OneMoreRoundTellsWhoseRailIsBad) {
  rounds_ = 1;
  by_rail_ = true;
  slow_ = "gpu3";
  const std::string text = run("gpu[1-8]");
  EXPECT_THAT(text, HasSubstr("outlier: gpu3: mlx5_1: network: all 2 of its links are bad"));
  EXPECT_THAT(text, HasSubstr("FAIL: 1 of 8 nodes failed: gpu3.\n"));
}

TEST_F(Campaign, ARunThatIsKilledAtAnyStepDoesNotPassUntilItIsResumed) {
  rounds_ = 1;
  run("gpu[1-2]");
  for (int step = 0; step < 4; ++step) {
    jobs_left_ = step;
    EXPECT_THAT(run("gpu[1-2]", {"gpu1", "gpu2"}), HasSubstr("UNKNOWN: ")) << step;
    EXPECT_THAT(run("gpu[1-2]"), HasSubstr("PASS: 2 nodes passed")) << step;
  }
}

TEST_F(Campaign, ANodeThatIsDrainedOnResumingDoesNotPassWithItsNetworkUntested) {
  links_answer_ = false;
  run("gpu[1-2]");
  links_answer_ = true;
  down_ = "gpu2";
  EXPECT_THAT(run("gpu[1-2]"), HasSubstr("unknown: gpu[1-2]: network: no transfer was measured"));
  EXPECT_THAT(run("gpu[1-4]"), HasSubstr("1 of 4 nodes could not be judged: gpu2."));
  down_ = "";
  EXPECT_THAT(run("gpu[1-4]"), HasSubstr("PASS: 4 nodes passed"));
}

TEST_F(Campaign, NoTwoNodesPulseTogether) {
  rounds_ = 0;
  run("gpu[01-16]");
  std::ranges::sort(pulse_phases_);
  ASSERT_EQ(pulse_phases_.size(), 16);
  pulse_phases_.push_back(pulse_phases_.front() + 1);
  for (std::size_t index = 0; index < 16; ++index) {
    EXPECT_GT(pulse_phases_[index + 1] - pulse_phases_[index], 0.4 / 16);
  }
}

TEST_F(Campaign, TheDirectoryOfAnEarlierReleaseIsResumed) {
  rounds_ = 0;
  fleet_.directory.write("plan.json", R"({"schema": 1, "kind": "fleet-plan", "id": "0123abcd",
    "settings": {"level": "standard", "checks": [], "devices": [], "allow_cpu": false,
      "sample_seconds": 0.5, "burn_in_seconds": 600.0, "deadline_seconds": 120.0, "lock": null,
      "peaks": null}})");
  EXPECT_THAT(run("gpu[1-3]"), HasSubstr("PASS: 3 nodes passed"));
}

}  // namespace
}  // namespace gpuyard::testing
