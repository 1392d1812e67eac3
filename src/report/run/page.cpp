#include "report/run/page.hpp"

#include <algorithm>

#include "base/statistics.hpp"
#include "base/text.hpp"
#include "report/run/timeline.hpp"

namespace gpuyard::report {
namespace {

using measure::RunRecord;

const char* tone_of(Validity validity) {
  if (validity == Validity::valid) return "pass";
  return validity == Validity::invalid ? "fail" : "unknown";
}

const char* heading_of(Validity validity) {
  if (validity == Validity::valid) return "Valid: the clocks held";
  return validity == Validity::invalid ? "Invalid: do not trust this run"
                                       : "Inconclusive: nothing shows that the clocks held";
}

std::string amount(std::optional<double> value, std::string_view unit) {
  return value ? fmt::format("{:.0f}{}", *value, unit) : "–";
}

std::string lock_text(const std::optional<LockedGpu>& lock) {
  if (!lock) return "not locked";
  return fmt::format("{} at {}", to_string(lock->hold),
                     lock->core_mhz ? amount(lock->core_mhz, " MHz") : to_string(lock->target));
}

Html banner(const RunRecord& record) {
  Html lines;
  for (const auto& reason : record.measurement.reasons) lines.add("<p>{}</p>", reason);
  for (const auto& warning : record.warnings) lines.add("<p>Warning: {}</p>", warning);

  std::vector<double> times;
  int status = 0;
  for (const measure::TimedRun& run : record.runs) {
    times.push_back(run.seconds);
    status = run.status.shell_code();
  }
  if (status != 0) lines.add("<p>The command failed, with status {}.</p>", status);
  const std::string duration = times.empty()
                                   ? ""
                                   : fmt::format("{}, {}{:.3f} s · ", counted(times.size(), "run"),
                                                 times.size() > 1 ? "median " : "", median(times));
  const Validity validity = record.measurement.validity;
  return Html(
      R"(<div class="verdict {}"><h1>{}</h1>{}<p class="faint"><code>{}</code><br>{}{} · {}</p></div>)",
      tone_of(validity), heading_of(validity), lines, join(record.command, " "), duration,
      record.conditions.host.name.value_or("unknown host"), record.started.value_or(""));
}

Html gpu_table(const std::vector<MeasuredGpu>& gpus) {
  Html rows;
  for (const auto& [gpu, lock, verdict, samples] : gpus) {
    rows.add(
        R"(<tr><td class="tight">{}</td><td class="tight toned {}">{}</td><td class="tight">{}</td>)",
        to_string(gpu.pci), verdict.idle ? "" : tone_of(verdict.validity),
        verdict.idle ? "idle" : to_string(verdict.validity), lock_text(lock));
    for (const std::string& text :
         {amount(verdict.lowest_mhz, " MHz"), amount(verdict.mean_mhz, " MHz"),
          amount(verdict.peak_power_w, " W"), amount(verdict.peak_temperature_c, " °C"),
          amount(verdict.energy_j, " J"), amount(verdict.new_ecc_uncorrected, "")}) {
      rows.add(R"(<td class="number">{}</td>)", text);
    }
    rows.add("</tr>");
  }
  const bool has_target = std::ranges::any_of(gpus, [](const MeasuredGpu& measured) {
    return measured.lock && (measured.lock->core_mhz || measured.verdict.busy_samples > 0);
  });
  Html headings;
  for (const char* heading :
       {"lowest busy", "mean busy", "peak power", "hottest", "energy", "uncorrected errors"}) {
    headings.add(R"(<th class="number">{}</th>)", heading);
  }
  return Html(
      R"(<h2>GPUs</h2><div class="scroll"><table><tr><th>GPU</th><th>verdict</th><th>clock</th>{}</tr>{}</table></div>)"
      R"(<p class="faint">In the charts below, red marks where a busy GPU's clock deviated. Dashed lines mark the power cap and the start of each run.{}</p>)",
      headings, rows,
      has_target ? " The green band shows the clocks that count as on target." : "");
}

/// Returns "key: value, key: value" for the members of a description that have a value.
std::string listed(const Json& object) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : object.members()) {
    if (value.is_null()) continue;
    std::string text = value.dump();
    if (text.starts_with('{')) text = '(' + listed(value) + ')';
    if (text.starts_with('"')) text = value.as<std::string>();
    if (const auto number = parse_double(text); number && text == value.dump())
      text = fmt::format("{:g}", *number);
    std::string name = key;
    std::ranges::replace(name, '_', ' ');
    parts.push_back(fmt::format("{}: {}", name, text));
  }
  return join(parts, ", ");
}

Html gpu_section(const RunRecord& record, std::size_t index) {
  const MeasuredGpu& measured = record.measurement.gpus[index];
  std::string restoring;
  if (const auto& lock = measured.lock) {
    restoring = lock->earlier
                    ? "; before the lock: " + *lock->earlier
                    : "; the driver cannot read a lock, so restoring is a reset to the default";
  }
  const Html chart(R"(<div class="scroll">{}</div>)", draw_timeline(record, index));
  return Html(R"(<h2>{} <span class="faint">{}</span></h2><p class="faint">{}{}</p>{})",
              to_string(measured.gpu.pci), measured.gpu.name.value_or(""),
              listed(to_json(record.conditions.gpus.at(index))), restoring,
              measured.verdict.idle && record.measurement.gpus.size() > 1
                  ? Html("<details><summary>This GPU was idle</summary>{}</details>", chart)
                  : chart);
}

Html conditions_table(const RunRecord& record) {
  const MeasurementResult& result = record.measurement;
  Html rows;
  const auto add = [&](const char* heading, const Json& members) {
    rows.add("<tr><th>{}</th><td>{}</td></tr>", heading, listed(members));
  };
  add("host", to_json(record.conditions.host));
  if (record.has_rules) add("rules", to_json(result.options.rules));
  if (record.has_sampler) {
    add("sampler", to_json(result.cost).set("interval_seconds", result.options.interval.count()));
  }
  return Html("<h2>Conditions</h2><table>{}</table>", rows);
}

}  // namespace

std::string run_page(const RunRecord& record) {
  const std::vector<MeasuredGpu>& gpus = record.measurement.gpus;
  Html body = banner(record);
  if (!gpus.empty()) body.add("{}", gpu_table(gpus));
  for (const bool faulty : {true, false}) {
    for (std::size_t index = 0; index < gpus.size(); ++index) {
      if ((gpus[index].verdict.validity == Validity::invalid) != faulty) continue;
      body.add("{}", gpu_section(record, index));
    }
  }
  body.add("{}", conditions_table(record));
  return Html::page(fmt::format("gpuyard run: {}", to_string(record.measurement.validity)), body);
}

}  // namespace gpuyard::report
