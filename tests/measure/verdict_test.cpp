#include <gmock/gmock.h>

#include <random>

#include "clock_lock/requests.hpp"
#include "measure/clock_judge.hpp"
#include "measure/compare.hpp"
#include "support/errors.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr PciAddress address{.bus = 3};
constexpr ClockExpectation at_1900{.locked = true, .core_mhz = 1900};
constexpr ClockExpectation unlocked;

/// Samples a tenth of a second apart.
struct Trace {
  Trace& add(int count, double mhz, double activity, bool counted = false,
             Throttle::Set flags = {}) {
    for (int index = 0; index < count; ++index) {
      Sample& sample =
          samples.emplace_back(Sample{.seconds = 0.1 * static_cast<double>(samples.size()),
                                      .core_mhz = mhz,
                                      .activity_percent = activity,
                                      .throttling = flags});
      sample.throttled_seconds[Throttle::power] = throttled += counted ? 0.05 : 0;
    }
    return *this;
  }
  Trace& busy(int count, double mhz = 1900) { return add(count, mhz, 100); }
  Trace& idle(int count) { return add(count, 132, 0); }

  [[nodiscard]] GpuVerdict judge(const ClockExpectation& expected,
                                 const ValidityRules& rules = {}) const {
    return judge_samples(address, samples, expected, rules);
  }
  [[nodiscard]] Validity validity(const ClockExpectation& expected,
                                  const ValidityRules& rules = {}) const {
    return judge(expected, rules).validity;
  }

  std::vector<Sample> samples;
  double throttled = 0;
};

TEST(Judge, ThreeStraysInARowAreInvalidAndTheReasonSaysWhichWhenAndWhy) {
  const GpuVerdict verdict = Trace().busy(10).busy(3, 1500).busy(10).judge(at_1900);
  EXPECT_EQ(verdict.validity, Validity::invalid);
  EXPECT_THAT(
      verdict.reasons,
      ElementsAre("GPU 0000:03:00.0 ran at 1500 MHz, 21% below its target of 1900 MHz, from "
                  "1.00 s to 1.20 s (3 samples): the driver reports no throttling"));
  EXPECT_EQ(Trace().busy(10).busy(3, 2100).validity(at_1900), Validity::invalid);
}

TEST(Judge, BothLimitsAreExactAndSettable) {
  const Trace twice = Trace().busy(10).busy(2, 1500).busy(1).busy(2, 1500).busy(10);
  EXPECT_EQ(twice.validity(at_1900), Validity::valid);
  EXPECT_EQ(twice.validity(at_1900, {.samples_in_a_row = 2}), Validity::invalid);
  EXPECT_EQ(Trace().busy(20, 1768).validity(at_1900), Validity::valid);
  EXPECT_EQ(Trace().busy(20, 1766).validity(at_1900), Validity::invalid);
  EXPECT_EQ(Trace().busy(20, 1766).validity(at_1900, {.tolerance = 0.1}), Validity::valid);
}

TEST(Judge, ThrottlingCountsOnlyWithAFall) {
  EXPECT_EQ(Trace().busy(10).add(5, 1900, 100, true).busy(5).validity(at_1900), Validity::valid);
  for (const auto& expected : {at_1900, unlocked}) {
    const GpuVerdict verdict = Trace().busy(10).add(1, 1830, 100, true).busy(10).judge(expected);
    EXPECT_EQ(verdict.validity, Validity::invalid);
    EXPECT_THAT(verdict.reasons, ElementsAre(HasSubstr("throttled by its power limit")));
  }
  EXPECT_EQ(Trace().busy(10).busy(1, 1830).add(1, 1900, 100, true).validity(at_1900),
            Validity::invalid)
      << "the counter shows a dip one sample late";
}

TEST(Judge, AFlagThatIsSetAtRestSaysNothing) {
  const auto hot = Throttle::Set().set(Throttle::thermal);
  EXPECT_EQ(Trace().idle(2).add(20, 1830, 100, false, hot).validity(at_1900), Validity::invalid);
  EXPECT_EQ(Trace().add(2, 132, 0, false, hot).add(20, 1830, 100, false, hot).validity(at_1900),
            Validity::valid);
}

TEST(Judge, IdleAndSettlingTimeAreNotHeldAgainstIt) {
  const Trace trace = Trace().idle(10).busy(4, 800).busy(20).add(4, 132, 70).idle(10);
  EXPECT_EQ(trace.validity(at_1900, {.settling = Seconds(0.45)}), Validity::valid);
  EXPECT_EQ(trace.validity(at_1900, {.settling = Seconds(0)}), Validity::invalid);
}

TEST(Judge, WhatWasNotSeenIsInconclusive) {
  EXPECT_THAT(Trace().idle(20).judge(at_1900).reasons, ElementsAre(HasSubstr("never busy")));
  EXPECT_EQ(Trace().busy(5).validity(at_1900), Validity::inconclusive);
  EXPECT_EQ(Trace().validity(at_1900, {.least_busy_samples = 0}), Validity::inconclusive);

  Trace blind = Trace().busy(30);
  for (std::size_t index = 20; index < 25; ++index) blind.samples[index].core_mhz.reset();
  EXPECT_THAT(blind.judge(at_1900).reasons, ElementsAre(HasSubstr("does not report its clock")));

  measure::Judge judge(address, at_1900, {}, Seconds(0.1));
  const Trace steady = Trace().busy(30);
  for (const Sample& sample : steady.samples) judge.add(sample);
  EXPECT_EQ(judge.verdict().validity, Validity::valid);
  judge.add({.seconds = 60, .core_mhz = 1900, .activity_percent = 100});
  EXPECT_THAT(judge.verdict().reasons, ElementsAre(HasSubstr("no sample from 2.90 s to 60.00 s")));
}

TEST(Judge, WithoutALockOnlyASteadyClockIsValid) {
  EXPECT_EQ(Trace().busy(20, 2100).validity(unlocked), Validity::valid);
  EXPECT_EQ(Trace().busy(20, 2100).busy(5, 1500).validity(unlocked), Validity::inconclusive);
  EXPECT_EQ(Trace().add(20, 1500, 100, true).validity(unlocked), Validity::inconclusive);
  EXPECT_EQ(Trace().add(20, 900, 100, true).validity({.locked = true}), Validity::inconclusive);
  EXPECT_EQ(Trace().busy(20, 1095).busy(5, 900).validity({.locked = true}), Validity::invalid);
}

TEST(Judge, ManyFaultsTakeBoundedRoom) {
  Trace trace;
  for (int dip = 0; dip < 500; ++dip) trace.busy(5).busy(3, 1000);
  const GpuVerdict verdict = trace.judge(at_1900);
  EXPECT_EQ(verdict.faults.size(), 100U);
  EXPECT_THAT(verdict.reasons,
              AllOf(::testing::SizeIs(4), ::testing::Contains(HasSubstr("497 more"))));
}

TEST(Compare, SaysFasterSlowerSameOrAmbiguous) {
  const auto outcome = [](const std::vector<double>& b) {
    return to_string(
        measure::compare_times({1.00, 1.001, 1.002, 1.003, 1.004, 1.005, 1.006}, b, 0.02).outcome);
  };
  EXPECT_EQ(outcome({0.9, 0.91, 0.92, 0.9}), "faster");
  EXPECT_EQ(outcome({1.1, 1.11, 1.12}), "slower");
  EXPECT_EQ(outcome({1.01, 1.0, 1.005, 1.002}), "same");
  EXPECT_EQ(outcome({0.7, 1.4, 0.8, 1.3, 1.0}), "ambiguous");
  EXPECT_EQ(outcome({2, 2}), "ambiguous");
  EXPECT_EQ(outcome({0.9, 0.91, 0.92, 0.9, 0.9, 0.91, 30}), "faster") << "one disturbed run";
}

TEST(Compare, TheIntervalHoldsTheTruthAsOftenAsItSays) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> noise(0, 0.1);
  for (const std::size_t runs : {3U, 4U, 5U, 10U}) {
    int held = 0;
    double confidence = 0;
    for (int trial = 0; trial < 1000; ++trial) {
      std::vector<double> a(runs), b(runs);
      for (double& time : a) time = noise(random);
      for (double& time : b) time = 1.2 * noise(random);
      const auto result = measure::compare_times(a, b, 0.02);
      held += result.low <= 1.2 && result.high >= 1.2 ? 1 : 0;
      confidence = result.confidence.value();
    }
    EXPECT_NEAR(held / 1000.0, confidence, 0.035) << runs;
  }
}

class Choice : public ::testing::Test {
 protected:
  std::vector<int> buses(std::string_view list, GpuUse use = GpuUse::observe) const {
    std::vector<int> found;
    for (const Gpu& gpu : choose_gpus(read_inventory(node.root()), list, use))
      found.push_back(gpu.pci.bus);
    return found;
  }

  SyntheticNode node;
  ScopedVariable cleared[3]{
      {"CUDA_VISIBLE_DEVICES", {}}, {"HIP_VISIBLE_DEVICES", {}}, {"ROCR_VISIBLE_DEVICES", {}}};
};

TEST_F(Choice, TakesIndicesAddressesAndUuids) {
  for (const char* pci : {"0000:63:00.0", "0000:03:00.0", "0000:43:00.0"})
    node.add(AmdCard{.pci = pci});
  node.add(AmdCard{.pci = "0000:73:00.0", .driver = "vfio-pci"});
  EXPECT_THAT(buses(""), ElementsAre(0x03, 0x43, 0x63));
  EXPECT_THAT(buses("2, 03:00.0,GPU-E3AA000000000043,2"), ElementsAre(0x63, 0x03, 0x43));
  EXPECT_ERROR(buses("3"), InputError, "this job sees 3 GPUs");
  EXPECT_ERROR(buses("GPU-e3aa"), InputError, "matches 3 GPUs");
  EXPECT_ERROR(buses("0,,1"), InputError, "'' is not");
}

TEST_F(Choice, FollowsTheJobsVariablesInTheRuntimesOrder) {
  for (const char* pci : {"0000:63:00.0", "0000:03:00.0", "0000:43:00.0"})
    node.add(AmdCard{.pci = pci});
  const ScopedVariable rocr("ROCR_VISIBLE_DEVICES", "2,0");
  EXPECT_THAT(buses(""), ElementsAre(0x43, 0x63));
  EXPECT_THAT(buses("1"), ElementsAre(0x63));
  const ScopedVariable hip("HIP_VISIBLE_DEVICES", "1,7,0");
  EXPECT_THAT(buses(""), ElementsAre(0x63));
}

TEST_F(Choice, APartOfAGpuMayBeWatchedButNotLocked) {
  node.add(mi300x("DPX"));
  const ScopedVariable part("ROCR_VISIBLE_DEVICES", "1");
  EXPECT_EQ(buses("").size(), 1U);
  EXPECT_ERROR(buses("", GpuUse::lock), InputError, "only a part");
  const ScopedVariable whole("ROCR_VISIBLE_DEVICES", "0,1");
  EXPECT_EQ(buses("", GpuUse::lock).size(), 1U);
  node.make_unreadable("/sys/class/kfd/kfd/topology/nodes/3/properties", EPERM);
  EXPECT_ERROR(buses("", GpuUse::lock), InputError, "only a part");
}

TEST(Targets, AreOneForAllOrOneEach) {
  const std::vector<Gpu> gpus(2);
  EXPECT_EQ(clock_lock::lock_requests(gpus, " 1900 MHz").at(1).target.mhz, 1900U);
  EXPECT_EQ(to_string(clock_lock::lock_requests(gpus, "1900,MAX").at(1).target), "max");
  EXPECT_ERROR(clock_lock::lock_requests(gpus, "1,2,3"), InputError, "not a valid clock");
  EXPECT_ERROR(clock_lock::lock_requests(gpus, "max,max,max"), InputError, "3 clocks");
  EXPECT_ERROR(clock_lock::lock_requests(gpus, "1.9GHz"), InputError, "whole MHz");
  EXPECT_ERROR(clock_lock::lock_requests({}, "max"), Unavailable, "no GPU");
}

TEST(Judge, AFallOfTheMemoryClockUnderALockIsInvalid) {
  Trace trace = Trace().busy(20);
  for (Sample& sample : trace.samples) sample.memory_mhz = 800;
  trace.samples[10].memory_mhz = trace.samples[11].memory_mhz = 167;
  EXPECT_EQ(trace.validity(at_1900), Validity::valid);
  trace.samples[12].memory_mhz = 167;
  EXPECT_THAT(trace.judge(at_1900).reasons, ElementsAre(HasSubstr("from 800 to 167 MHz")));
  EXPECT_EQ(trace.validity(at_1900), Validity::invalid);
  EXPECT_EQ(trace.validity(unlocked), Validity::valid);
}

TEST(Judge, ANewUncorrectableErrorOrAHangIsInvalid) {
  Trace trace = Trace().busy(20);
  for (Sample& sample : trace.samples) sample.ecc_uncorrected = 0;
  Trace hung = trace;
  trace.samples.back().ecc_uncorrected = 1;
  hung.samples.back() = {.seconds = 2, .absence = Absence{Absence::Cause::timed_out, "no answer"}};
  EXPECT_EQ(trace.validity(unlocked), Validity::invalid);
  EXPECT_EQ(hung.validity(unlocked), Validity::invalid);
}

TEST(Compare, MeasuredClocksMustAgreeWhateverWasAskedFor) {
  const auto differences = [](double mhz, double memory_mhz) {
    const auto at = [](double core, double memory) {
      measure::RunRecord record;
      record.conditions.gpus.emplace_back();
      record.measurement.gpus.push_back(
          {.verdict = {.mean_mhz = core},
           .samples = {{.memory_mhz = memory, .activity_percent = 99}}});
      return record;
    };
    return measure::differing_conditions(at(1500, 800), at(mhz, memory_mhz));
  };
  EXPECT_THAT(differences(1490, 800), ElementsAre());
  EXPECT_THAT(differences(1200, 800), ElementsAre(HasSubstr("1500 MHz against 1200 MHz")));
  EXPECT_THAT(differences(1500, 400), ElementsAre(HasSubstr("memory clock")));
}

}  // namespace
}  // namespace gpuyard::testing
