#include "measure/clock_judge.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "base/text.hpp"
#include "telemetry/sample_fields.hpp"

namespace gpuyard {
namespace measure {
namespace {

/// A throttled clock has fallen when it is this far down. Less is a sensor's jitter.
constexpr double least_fall = 0.02;
constexpr std::size_t most_faults = 100;
constexpr std::size_t most_reasons = 3;

std::string throttle_text(Throttle::Set causes) {
  constexpr std::array<const char*, Throttle::count> phrases{
      "its power limit",
      "its thermal limit",
      "its memory's thermal limit",
      "a regulator's thermal limit",
      "a slowdown signal from the board",
      "sync boost",
      "a limit that the driver does not name"};
  std::vector<std::string> found;
  for (std::size_t cause = 0; cause < Throttle::count; ++cause) {
    if (causes[cause]) found.emplace_back(phrases[cause]);
  }
  return join(found, " and ");
}

}  // namespace

Judge::Judge(const PciAddress& gpu, const ClockExpectation& expected, const ValidityRules& rules,
             std::optional<Seconds> interval, std::optional<double> locked_memory_mhz)
    : name_("GPU " + to_string(gpu)),
      expected_(expected),
      rules_(rules),
      longest_gap_seconds_(interval ? 5 + 2 * interval->count()
                                    : std::numeric_limits<double>::infinity()),
      memory_mhz_(locked_memory_mhz) {}

void Judge::add(const Sample& sample) {
  const double since = std::exchange(last_seconds_, sample.seconds).value_or(sample.seconds);
  if (sample.seconds - since > longest_gap_seconds_ && !blind_spot_) {
    blind_spot_ = fmt::format("gave no sample from {:.2f} s to {:.2f} s", since, sample.seconds);
  }
  const bool asleep = sample.absence && sample.absence->cause == Absence::Cause::asleep;
  const bool busy = sample.activity_percent >= rules_.busy_percent;
  if (!asleep && (!sample.activity_percent || (busy && !sample.core_mhz))) {
    const bool hung = sample.absence && sample.absence->cause == Absence::Cause::timed_out;
    if (hung && !hang_)
      hang_ = fmt::format("hung at {:.2f} s: {}", sample.seconds, sample.absence->detail);
    if ((++blind_in_a_row_ >= rules_.samples_in_a_row || hung || read_samples_ == 0) &&
        !blind_spot_) {
      blind_spot_ = sample.absence ? fmt::format("could not be read at {:.2f} s: {}",
                                                 sample.seconds, sample.absence->detail)
                                   : fmt::format("does not report its {}",
                                                 sample.activity_percent ? "clock" : "activity");
    }
    keep_totals(sample);
    return;
  }
  // A first read that fails alone, as while a driver starts, hides nothing.
  if (read_samples_++ == 0 && blind_in_a_row_ == 1) blind_spot_.reset();
  blind_in_a_row_ = 0;

  const auto [flagged, grown] =
      throttling_.add(sample, health::ThrottleTracker::is_at_rest(sample));
  keep_totals(sample);
  if (!busy || !sample.core_mhz) {
    interrupt();
    return;
  }
  ever_busy_ = true;
  if (!busy_since_) busy_since_ = sample.seconds;
  if (Seconds(sample.seconds - *busy_since_) < rules_.settling) return;

  // A counter that grew did so between two samples, and may explain either.
  if (!pending_.empty()) pending_.back().causes |= grown;
  pending_.push_back({.seconds = sample.seconds,
                      .mhz = *sample.core_mhz,
                      .memory_mhz = sample.memory_mhz,
                      .causes = grown | flagged,
                      .counted = grown.any()});
  while (Seconds(sample.seconds - pending_.front().seconds) > rules_.settling) {
    judge(pending_.front());
    pending_.pop_front();
  }
}

void Judge::keep_totals(const Sample& sample) {
  const auto add_growth = [&](Sample::Value Sample::* field, std::optional<double>& total) {
    const Sample::Value& now = sample.*field;
    if (!now) return;
    // A counter that went down was reset.
    total = total.value_or(0) + std::max(0.0, *now - (previous_.*field).value_or(*now));
    previous_.*field = now;
  };
  add_growth(&Sample::energy_j, verdict_.energy_j);
  add_growth(&Sample::ecc_corrected, verdict_.new_ecc_corrected);
  add_growth(&Sample::ecc_uncorrected, verdict_.new_ecc_uncorrected);
  add_growth(&Sample::pcie_replays, verdict_.new_pcie_replays);
  verdict_.peak_power_w = std::max(verdict_.peak_power_w, sample.power_w);
  verdict_.peak_temperature_c = std::max(verdict_.peak_temperature_c, telemetry::hottest_c(sample));
}

void Judge::interrupt() {
  // Activity is an average, so it still looks high for a while after the clock has gone to rest.
  if (rules_.settling > Seconds(0)) pending_.clear();
  for (const Point& point : pending_) judge(point);
  pending_.clear();
  busy_since_.reset();
  slow_memory_in_a_row_ = 0;
  close_stretch();
}

void Judge::judge_memory_clock(const Point& point) {
  if (!expected_.locked || !point.memory_mhz) return;
  const double mhz = *point.memory_mhz;
  const double best = std::max(memory_mhz_.value_or(mhz), mhz);
  memory_mhz_ = best;
  slow_memory_in_a_row_ = mhz < best * (1 - rules_.tolerance) ? slow_memory_in_a_row_ + 1 : 0;
  if (slow_memory_in_a_row_ < std::max(rules_.samples_in_a_row, 1U) || memory_fall_) return;
  memory_fall_ =
      fmt::format("was locked, and its memory clock fell from {:.0f} to {:.0f} MHz at {:.2f} s",
                  best, mhz, point.seconds);
}

void Judge::judge(const Point& point) {
  judge_memory_clock(point);
  ++verdict_.busy_samples;
  counted_samples_ += point.counted ? 1 : 0;
  sum_mhz_ += point.mhz;
  verdict_.lowest_mhz = std::min(verdict_.lowest_mhz.value_or(point.mhz), point.mhz);
  verdict_.highest_mhz = std::max(verdict_.highest_mhz.value_or(point.mhz), point.mhz);
  if (expected_.locked && !expected_.core_mhz) expected_.core_mhz = point.mhz;

  // Without a target, a GPU is measured against its own best and its own mean.
  const double best = expected_.core_mhz.value_or(*verdict_.highest_mhz);
  const double usual =
      expected_.core_mhz.value_or(sum_mhz_ / static_cast<double>(verdict_.busy_samples));
  const bool throttled = point.causes.any() && point.mhz < best * (1 - least_fall);
  const bool strays = std::abs(point.mhz - usual) > usual * rules_.tolerance;
  if (!throttled && !strays) return close_stretch();

  GpuVerdict::Fault& span = stretch_.span;
  if (stretch_.samples++ == 0) {
    span = {.from_seconds = point.seconds, .worst_mhz = point.mhz};
    stretch_.expected_mhz = throttled ? best : usual;
  }
  span.to_seconds = point.seconds;
  span.causes |= point.causes;
  if (std::abs(point.mhz - stretch_.expected_mhz) >
      std::abs(span.worst_mhz - stretch_.expected_mhz)) {
    span.worst_mhz = point.mhz;
  }
  stretch_.strays_in_a_row = strays ? stretch_.strays_in_a_row + 1 : 0;
  stretch_.strayed = stretch_.strayed || stretch_.strays_in_a_row >= rules_.samples_in_a_row;
  stretch_.throttled = stretch_.throttled || throttled;
}

void Judge::close_stretch() {
  const Stretch stretch = std::exchange(stretch_, {});
  if (stretch.throttled || (stretch.strayed && expected_.core_mhz)) {
    if (fault_count_ < most_faults) verdict_.faults.push_back(stretch.span);
    if (fault_count_ < most_reasons) verdict_.reasons.push_back(name_ + ' ' + describe(stretch));
    ++fault_count_;
  } else if (stretch.strayed && !unsteady_) {
    unsteady_ = "was not locked, and " + describe(stretch);
  }
}

std::string Judge::describe(const Stretch& stretch) const {
  const auto& span = stretch.span;
  const double off = stretch.expected_mhz > 0 ? span.worst_mhz / stretch.expected_mhz - 1 : 1;
  return fmt::format(
      "ran at {:.0f} MHz, {:.0f}% {} its {} {:.0f} MHz, from {:.2f} s to {:.2f} s ({}): {}",
      span.worst_mhz, std::abs(off) * 100, off < 0 ? "below" : "above",
      expected_.core_mhz ? "target of" : "earlier", stretch.expected_mhz, span.from_seconds,
      span.to_seconds, counted(stretch.samples, "sample"),
      span.causes.any() && off < 0 ? "throttled by " + throttle_text(span.causes)
                                   : "the driver reports no throttling");
}

std::optional<std::string> Judge::doubt() const {
  if (blind_spot_) return blind_spot_;
  if (verdict_.busy_samples < std::max(rules_.least_busy_samples, 1U)) {
    if (!ever_busy_) return "was never busy";
    return fmt::format("was busy for {} after settling, and {} are needed",
                       counted(verdict_.busy_samples, "sample"), rules_.least_busy_samples);
  }
  if (unsteady_) return unsteady_;
  if (!target_known_ && counted_samples_ * 2 > verdict_.busy_samples) {
    return "was throttled for most of the run, so its clock depends on heat and power; lock it "
           "lower";
  }
  return std::nullopt;
}

GpuVerdict Judge::verdict() const {
  Judge ended = *this;
  for (const Point& point : pending_) ended.judge(point);
  ended.close_stretch();

  const auto doubt = ended.doubt();
  GpuVerdict verdict = std::move(ended.verdict_);
  verdict.idle = verdict.busy_samples == 0 && !blind_spot_;
  if (verdict.busy_samples > 0) {
    verdict.mean_mhz = ended.sum_mhz_ / static_cast<double>(verdict.busy_samples);
  }
  if (ended.fault_count_ > most_reasons) {
    verdict.reasons.push_back(fmt::format("{} deviated from its target clock {}", name_,
                                          counted(ended.fault_count_ - most_reasons, "more time")));
  }
  for (const auto& fault : {ended.memory_fall_, hang_}) {
    if (fault) verdict.reasons.push_back(name_ + ' ' + *fault);
  }
  if (const double errors = verdict.new_ecc_uncorrected.value_or(0); errors > 0 && !verdict.idle) {
    verdict.reasons.push_back(
        fmt::format("{} had {} during the run", name_,
                    counted(static_cast<std::size_t>(errors), "new uncorrectable error")));
  }
  if (!verdict.reasons.empty()) {
    verdict.validity = Validity::invalid;
  } else if (doubt) {
    verdict.reasons.push_back(name_ + ' ' + *doubt);
  } else {
    verdict.validity = Validity::valid;
  }
  return verdict;
}

}  // namespace measure

std::string_view to_string(Validity validity) {
  constexpr std::array names{"valid", "inconclusive", "invalid"};
  return names.at(static_cast<std::size_t>(validity));
}

GpuVerdict judge_samples(const PciAddress& gpu, const std::vector<Sample>& samples,
                         const ClockExpectation& expected, const ValidityRules& rules) {
  measure::Judge judge(gpu, expected, rules);
  for (const Sample& sample : samples) judge.add(sample);
  return judge.verdict();
}

}  // namespace gpuyard
