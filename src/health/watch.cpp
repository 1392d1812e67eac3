#include "health/watch.hpp"

#include <fmt/format.h>

#include "health/judge.hpp"
#include "health/rule.hpp"

namespace gpuyard::health {
namespace {

/// A healthy GPU under load sits at its power limit, so that cause is not among these.
constexpr Throttle::Set faulty_causes{1U << Throttle::thermal | 1U << Throttle::memory_thermal |
                                      1U << Throttle::regulator_thermal | 1U << Throttle::hardware};
constexpr double maximum_hot_share = 0.05;
constexpr double maximum_silent_share = 0.1;

/// Under an unknown load, a short spell of heat proves nothing. An ongoing watch judges the last
/// few minutes, so that a GPU whose cooling was mended recovers.
constexpr double minimum_heat_seconds = 60;
constexpr double heat_window_seconds = 600;

}  // namespace

void GpuWatch::add(const Sample& sample) {
  const bool stays_lost =
      span_ != Span::ongoing && absence_ && absence_->cause == Absence::Cause::lost;
  // A sampler that has just started has not read the GPU yet, and what the last one said stands.
  const bool not_read_yet = sample.absence && sample.seconds == 0 && absence_ &&
                            sample.absence->cause == Absence::Cause::missing;
  if (!stays_lost && !not_read_yet) absence_ = sample.absence;
  count_errors(sample);
  track_silence(sample);
  if (!sample.absence) track_heat(sample);
}

void GpuWatch::track_silence(const Sample& sample) {
  const bool speaks = sample.temperature_c || sample.hotspot_temperature_c;
  has_temperature_ = has_temperature_ || speaks;
  if (!has_temperature_) return;
  silent_now_ = !speaks;
  ++samples_;
  silent_samples_ += speaks ? 0 : 1;
}

/// During a reset the counters cannot be read, and the last count stands.
void GpuWatch::count_errors(const Sample& sample) {
  counts_now_ = sample.ecc_uncorrected.has_value();
  counters_stopped_ = last_count_ && !counts_now_ && !sample.absence;
  if (!sample.ecc_uncorrected) return;

  const double count = *sample.ecc_uncorrected;
  const double before = last_count_.value_or(span_ == Span::burn_in ? count : 0);
  uncorrectable_ = span_ == Span::ongoing ? count : uncorrectable_ + std::max(count - before, 0.0);
  last_count_ = count;
}

void GpuWatch::track_heat(const Sample& sample) {
  const bool first = !std::exchange(sampled_, true);
  // A burn-in starts at rest, and its load never lets up.
  const bool at_rest = span_ == Span::burn_in ? first : ThrottleTracker::is_at_rest(sample);
  const auto [flagged, counted] = throttling_.add(sample, at_rest);

  bool reported = sample.throttling.has_value();
  for (std::size_t cause = 0; cause < Throttle::count; ++cause) {
    reported = reported || (faulty_causes[cause] && sample.throttled_seconds[cause]);
  }
  if (!reported) return;

  const double age = sample.seconds - heat_.from_seconds;
  if (span_ == Span::ongoing && (age > heat_window_seconds || age < 0)) {
    earlier_heat_ = std::exchange(heat_, {});
  }
  if (heat_.samples++ == 0) heat_.from_seconds = sample.seconds;
  heat_.to_seconds = sample.seconds;
  heat_.hot_samples += ((flagged | counted) & faulty_causes).any() ? 1 : 0;
}

const GpuWatch::Heat& GpuWatch::judged_heat() const {
  const bool too_short = heat_.to_seconds - heat_.from_seconds < minimum_heat_seconds;
  return too_short && span_ != Span::burn_in ? earlier_heat_ : heat_;
}

std::optional<double> GpuWatch::hot_share() const {
  const Heat& heat = judged_heat();
  if (heat.samples == 0) return std::nullopt;
  return static_cast<double>(heat.hot_samples) / static_cast<double>(heat.samples);
}

bool GpuWatch::has_stuck_flag() const {
  return (throttling_.stuck_flags() & faulty_causes).any();
}

Diagnosis GpuWatch::diagnosis() const {
  node::Observations seen;
  if (absence_ && !(counts_now_ && CheckContext::is_not_offered(*absence_))) {
    observe_absence(gpu_, *absence_, seen);
  }
  const node::ErrorCounters counters{
      {{.uncorrectable = static_cast<std::uint64_t>(uncorrectable_)}}};
  if (auto symptom = memory_symptom(gpu_, counters, 0))
    seen.symptoms.push_back(std::move(*symptom));
  if (counters_stopped_) {
    seen.gaps.push_back({Fault::uncorrectable_errors,
                         gpu_,
                         {Absence::Cause::failed, "its error counters can no longer be read"}});
  }

  if (const auto share = hot_share(); share && *share > maximum_hot_share) {
    seen.symptoms.push_back(
        {.fault = Fault::thermal_slowdown,
         .gpu = gpu_,
         .evidence = fmt::format(
             "heat or a signal from the board slowed it for {:.0f}% of the time", 100 * *share)});
  }
  if (span_ == Span::burn_in) note_blind_spots(seen);
  return judge(seen);
}

/// A burn-in passes only what it could watch.
void GpuWatch::note_blind_spots(node::Observations& seen) const {
  const auto leave = [&](std::string reason, bool expected = false) {
    const auto cause = expected ? Absence::Cause::unsupported : Absence::Cause::missing;
    seen.gaps.push_back({Fault::thermal_slowdown, gpu_, {cause, std::move(reason)}, expected});
  };
  const double silent_share = static_cast<double>(silent_samples_) /
                              static_cast<double>(std::max<std::size_t>(samples_, 1));
  if (!has_temperature_) {
    leave("it reported no temperature, and could not be watched");
  } else if (silent_now_ || silent_share > maximum_silent_share) {
    leave(fmt::format("its sensors stopped, and gave nothing for {:.0f}% of the time",
                      100 * silent_share));
  } else if (has_stuck_flag()) {
    leave(
        "a thermal or board throttle flag was set throughout, even at idle, so it cannot be "
        "trusted");
  } else if (!hot_share()) {
    leave("its driver does not report throttling", true);
  }
}

bool NodeWatch::update(const Sampler& sampler) {
  std::map<PciAddress, GpuWatch> current;
  std::vector<std::string> seen;
  for (std::size_t index = 0; const Gpu& gpu : sampler.gpus()) {
    current.insert(watches_.extract(gpu.pci));
    GpuWatch& watch = current.try_emplace(gpu.pci, gpu.pci, GpuWatch::Span::ongoing).first->second;
    watch.add(sampler.latest(index++));

    const Diagnosis diagnosis = watch.diagnosis();
    for (const Finding& finding : diagnosis.findings)
      seen.push_back(to_string(gpu.pci) + finding.id);
    for (const Unchecked& gap : diagnosis.unchecked)
      seen.push_back(to_string(gpu.pci) + '?' + gap.id);
  }
  watches_ = std::move(current);
  return std::exchange(seen_, seen) != seen;
}

Diagnosis NodeWatch::added_to(Diagnosis examined) const {
  for (const auto& [address, watch] : watches_) merge(examined, watch.diagnosis());
  return examined;
}

}  // namespace gpuyard::health
