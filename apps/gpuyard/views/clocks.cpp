#include "views/clocks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/statistics.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "node/vendor.hpp"
#include "telemetry/sample_fields.hpp"

namespace gpuyard::cli {
namespace {

std::string clock_text(const LockedGpu& lock) {
  return fmt::format("{} at {}", to_string(lock.hold),
                     lock.core_mhz ? whole(lock.core_mhz, " MHz") : to_string(lock.target));
}

std::string_view hold_text(const clock_lock::ClockStatus& status) {
  if (!status.ability) return "unknown";
  return status.ability->hold == ClockHold::none ? "neither" : to_string(status.ability->hold);
}

std::string range_text(const clock_lock::ClockStatus& status) {
  const auto steps = status.ability.value_or(node::LockAbility{}).steps_mhz;
  if (steps.empty() ||
      (status.lock_record && node::traits_of(status.gpu.vendor).lock_hides_clock_range))
    return "-";
  return steps.size() == 1 ? std::to_string(steps[0])
                           : fmt::format("{}-{}", steps.front(), steps.back());
}

std::string lock_record_text(const clock_lock::LockRecord& lock_record) {
  const std::string state = lock_record.lock ? clock_text(*lock_record.lock) : "being locked";
  return lock_record.abandoned ? fmt::format("was left {} by {}; run `gpuyard clocks recover`",
                                             state, describe(lock_record.holder))
                               : fmt::format("is {} by {}", state, describe(lock_record.holder));
}

std::string times_text(const std::vector<measure::TimedRun>& runs) {
  std::vector<double> times(runs.size());
  std::ranges::transform(runs, times.begin(), &measure::TimedRun::seconds);
  if (times.size() == 1) return fmt::format("{:.3f} s", times[0]);
  return fmt::format("{} runs, median {:.3f} s ({:.3f} to {:.3f})", times.size(), median(times),
                     std::ranges::min(times), std::ranges::max(times));
}

}  // namespace

std::string whole(Sample::Value value, std::string_view unit) {
  return value ? fmt::format("{:.0f}{}", *value, unit) : "-";
}

std::string sparkline(std::span<const Sample::Value> values, double top) {
  constexpr std::array blocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::string line;
  for (const Sample::Value& value : values) {
    const double share = top > 0 ? std::clamp(value.value_or(0) / top, 0.0, 1.0) : 0;
    line += value ? blocks.at(static_cast<std::size_t>(share * 7.4)) : " ";
  }
  return line;
}

std::string status_table(const std::vector<clock_lock::ClockStatus>& gpus,
                         const std::vector<Gpu>& visible) {
  if (gpus.empty()) return "No GPU is visible to this job.\n";
  Table table({">#", "pci", "name", "lock type", "MHz", "settings", "method"});
  std::string notices;
  for (const auto& status : gpus) {
    const auto place = std::ranges::find(visible, status.gpu.pci, &Gpu::pci);
    table.add({place == visible.end() ? "-" : std::to_string(place - visible.begin()),
               to_string(status.gpu.pci), status.gpu.name.value_or("-"),
               std::string(hold_text(status)), range_text(status), status.settings.value_or("-"),
               status.how});
    if (status.lock_record) {
      notices += fmt::format("GPU {} {}\n", to_string(status.gpu.pci),
                             lock_record_text(*status.lock_record));
    }
  }
  return table.render() + (notices.empty() ? "" : '\n' + notices);
}

Json status_json(const clock_lock::ClockStatus& status) {
  const auto& lock_record = status.lock_record;
  return Json::object(
      {{"pci", to_string(status.gpu.pci)},
       {"name", status.gpu.name},
       {"hold", status.ability ? Json(to_string(status.ability->hold)) : Json()},
       {"how", status.how},
       {"steps_mhz", status.ability ? Json(status.ability->steps_mhz) : Json()},
       {"settings", status.settings},
       {"lock", lock_record ? to_json(lock_record->lock) : Json()},
       {"holder", lock_record
                      ? to_json(lock_record->holder).set("abandoned", lock_record->abandoned)
                      : Json()}});
}

std::string lock_line(const LockedGpu& lock) {
  return fmt::format(
      "GPU {} is {}{}", to_string(lock.pci), clock_text(lock),
      lock.memory_mhz ? fmt::format(", its memory at {} MHz", *lock.memory_mhz) : "");
}

std::string run_summary(const measure::RunRecord& record) {
  const MeasurementResult& result = record.measurement;
  std::string text =
      fmt::format("gpuyard: {}, {}{}", to_string(result.validity), times_text(record.runs),
                  result.energy_j ? whole(result.energy_j, " J").insert(0, ", ") : "");
  for (const auto& reason : result.reasons) text += "\n  " + reason;
  Table table({"  GPU", "verdict", "clock", ">lowest", ">mean", ">peak power", ">hottest"});
  bool any = false;
  for (const MeasuredGpu& measured : result.gpus) {
    const GpuVerdict& verdict = measured.verdict;
    if (verdict.busy_samples == 0) continue;
    any = true;
    table.add({"  " + to_string(measured.gpu.pci), std::string(to_string(verdict.validity)),
               measured.lock ? clock_text(*measured.lock) : "not locked",
               whole(verdict.lowest_mhz, " MHz"), whole(verdict.mean_mhz, " MHz"),
               whole(verdict.peak_power_w, " W"), whole(verdict.peak_temperature_c, " C")});
  }
  if (any) text += '\n' + table.render();
  text = std::string(trim(text));
  // The exit status does not show this verdict, so the last line does.
  if (result.validity == Validity::inconclusive)
    text += "\ngpuyard: inconclusive: nothing shows that a GPU's clocks held during this run";
  return text;
}

std::string calibration_table(const std::vector<measure::Calibration>& gpus) {
  Table table({"pci", ">sustains", "tried"});
  for (const auto& gpu : gpus) {
    std::vector<std::string> trials;
    trials.reserve(gpu.trials.size());
    for (const auto& trial : gpu.trials) {
      trials.push_back(fmt::format("{} {}", trial.mhz, trial.sustained ? "held" : "fell"));
    }
    table.add({to_string(gpu.pci), whole(gpu.sustained_mhz, " MHz"),
               gpu.sustained_mhz ? join(trials, ", ") : gpu.reason});
  }
  return table.render();
}

Json calibration_json(const measure::Calibration& gpu) {
  const auto trial_json = [](const measure::Calibration::Trial& trial) {
    return Json::object({{"mhz", trial.mhz},
                         {"sustained", trial.sustained},
                         {"mean_mhz", telemetry::rounded(trial.mean_mhz)}});
  };
  return Json::object({{"pci", to_string(gpu.pci)},
                       {"sustained_mhz", gpu.sustained_mhz},
                       {"reason", gpu.sustained_mhz ? Json() : Json(gpu.reason)},
                       {"trials", Json::array(gpu.trials, trial_json)}});
}

}  // namespace gpuyard::cli
