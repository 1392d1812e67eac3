#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/statistics.hpp"
#include "base/text.hpp"
#include "health/judge.hpp"
#include "prove/coverage.hpp"
#include "prove/figures.hpp"
#include "prove/judge.hpp"
#include "prove/series.hpp"
#include "prove/threshold.hpp"

namespace gpuyard::proving {
namespace {

/// A Speed is a result that has a value and whose check measures a speed.
struct Speed {
  CheckResult* result;
  double value;
  std::vector<Hardware> subjects;
  bool busy = false;  ///< Another process was using one of the subjects.
};

void spoil(CheckResult& result, Verdict verdict, std::string detail) {
  if (result.verdict != Verdict::pass) return;
  result.verdict = verdict;
  result.detail = std::move(detail);
}

void fail_if_slow(const Speed& speed, double reference, double min_fraction,
                  std::string_view whose) {
  if (speed.value >= min_fraction * reference) return;
  const std::string shortfall = fmt::format(
      "{} is {} of {} {}, and the minimum is {}", value_of(*speed.result),
      percent(speed.value / reference), whose, figure(reference), percent(min_fraction));
  if (speed.busy) {
    spoil(*speed.result, Verdict::unknown, "another process is using the GPU: " + shortfall);
  } else {
    spoil(*speed.result, Verdict::fail, "too slow: " + shortfall);
  }
}

void judge_against(const Threshold& threshold, const Speed& speed) {
  CheckResult& result = *speed.result;
  result.peak = threshold.peak;
  result.floor = threshold.speed();
  const bool derived = !threshold.derived_from.empty();
  fail_if_slow(speed, threshold.peak, threshold.min_fraction,
               derived ? "the derived peak of" : "the published peak of");
  if (speed.value > threshold.ceiling) {
    spoil(result, Verdict::unknown,
          fmt::format("impossibly fast: {} is {} of the peak, so the device's timer is wrong",
                      value_of(result), percent(speed.value / threshold.peak)));
  }
  if (derived) result.detail += "; the peak is derived from " + threshold.derived_from;
}

/// Linked GPUs that copy through the host have not shown that their link works.
void judge_route(const Speed& speed, const Inventory& inventory) {
  CheckResult& result = *speed.result;
  if (!result.peer || result.method != staged_copy || !are_linked(speed.subjects, inventory))
    return;
  if (result.device.api == Api::opencl || result.peer->api == Api::opencl) {
    spoil(result, Verdict::unknown,
          "the link between the GPUs was not tested, since OpenCL cannot use it; install NVRTC or "
          "ROCm's HIP");
  } else {
    spoil(result, Verdict::fail,
          fmt::format("the GPUs are linked, but cannot reach each other's memory: {} through the "
                      "host",
                      value_of(result)));
  }
}

void judge_against_peers(const Peaks& peaks, const std::vector<Speed>& series) {
  if (series.size() < 2) return;
  for (const Speed& speed : series) {
    std::vector<double> others;
    for (const Speed& other : series) {
      if (&other != &speed) others.push_back(other.value);
    }
    const double reference = median(others);
    speed.result->peer_median = reference;
    fail_if_slow(speed, reference, peaks.min_fraction_of_peers(speed.result->name), "its peers'");
  }
}

/// Returns the clock at which a GPU was locked, by this run or by `gpuyard clocks lock`.
std::optional<double> locked_mhz(const Proof& proof, const Gpu* gpu) {
  if (gpu == nullptr || !proof.clocks) return std::nullopt;
  for (const MeasuredGpu& measured : proof.clocks->gpus) {
    if (measured.gpu.pci != gpu->pci || !measured.lock) continue;
    if (const auto target = measured.lock->core_mhz) return *target;
    return measured.verdict.highest_mhz;
  }
  return std::nullopt;
}

Speed speed_of(const Proof& proof, CheckResult& result, double value) {
  Speed speed{&result, value,
              find_hardware(subject_names(proof, result), proof.inventory, proof.devices)};
  speed.busy = std::ranges::any_of(speed.subjects, [&](const Hardware& subject) {
    return subject.gpu != nullptr && std::ranges::count(proof.busy, subject.gpu->pci) > 0;
  });
  SpeedConditions& conditions = result.conditions;
  conditions.locked_mhz = locked_mhz(proof, speed.subjects.front().gpu);
  // A copy that outruns its path shows that a hypervisor has made the path's figures up.
  if (conditions.pcie_gb_per_s < value) conditions.pcie_gb_per_s.reset();
  return speed;
}

/// Deals with a speed that no threshold has judged.
void account_for(const Proof& proof, const Speed& speed, Diagnosis& gaps) {
  CheckResult& result = *speed.result;
  const auto reference = find_check(result.name).reference;
  if (result.floor || result.verdict != Verdict::pass || reference == Check::Reference::unneeded) {
    return;
  }
  if (reference == Check::Reference::required &&
      speed.subjects.front().device_class == SubjectClass::gpu) {
    result.unreferenced = true;
    spoil(result, Verdict::unknown,
          fmt::format("{} has no reference, since no peak is listed or can be derived; give one "
                      "with --peaks, or compare a fleet of such GPUs ({})",
                      value_of(result), result.detail));
  } else {
    gaps.not_covered.push_back(
        gap_in(proof, result,
               {no_threshold_gap, "Give a peak with --peaks, or compare a fleet of nodes."}));
  }
}

void note_unused_entries(Proof& proof, const Peaks& peaks) {
  std::set<const Model*> used;
  for (const DeviceInfo& device : proof.devices) {
    const auto subjects = find_hardware({to_string(device.id)}, proof.inventory, proof.devices);
    const Listing listing = listing_of(peaks, subjects.front());
    used.insert(listing.site.begin(), listing.site.end());
  }
  for (const Model& model : peaks.site_models()) {
    if (used.contains(&model) || proof.devices.empty()) continue;
    proof.notes.push_back(
        fmt::format("the entry '{}' of --peaks matches no tested device", printable(model.name)));
  }
}

}  // namespace

void judge_speeds(Proof& proof, const Peaks& peaks) {
  Diagnosis gaps;
  std::map<Series, std::vector<Speed>> by_series;
  for (CheckResult& result : proof.checks) {
    if (!result.value || !find_check(result.name).is_speed) continue;
    const Speed speed = speed_of(proof, result, *result.value);
    if (proof.level == ProveLevel::smoke) {
      gaps.not_covered.push_back(
          gap_in(proof, result, {"the smoke level judges no speed", "Run --level standard."}));
      continue;
    }
    judge_route(speed, proof.inventory);
    if (const auto threshold = threshold_of(peaks, result.name, speed.subjects, proof.inventory,
                                            result.conditions, result.method)) {
      judge_against(*threshold, speed);
    }
    // An impossible speed, or that of a GPU in use, is no measure for the others.
    if (result.verdict == Verdict::unknown) continue;
    by_series[series_of(result.name, result.unit, result.method, speed.subjects, proof.inventory)]
        .push_back(speed);
  }
  for (const auto& [series, speeds] : by_series) {
    if (!speeds.front().subjects.front().is_software_nic()) judge_against_peers(peaks, speeds);
    for (const Speed& speed : speeds) account_for(proof, speed, gaps);
  }
  health::merge(proof.diagnosis, gaps);
  note_unused_entries(proof, peaks);
}

}  // namespace gpuyard::proving
