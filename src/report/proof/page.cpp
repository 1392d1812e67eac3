#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "gpuyard/version.hpp"
#include "prove/blame/fault_classes.hpp"
#include "prove/blame/suspects.hpp"
#include "prove/check.hpp"
#include "prove/coverage.hpp"
#include "prove/figures.hpp"
#include "prove/targets.hpp"
#include "report/markup/parts.hpp"
#include "report/proof/drawings.hpp"

namespace gpuyard {
namespace {

using namespace proving;
using namespace report;

Html heading(const Proof& proof) {
  const Host& host = proof.inventory.host;
  std::vector<std::string> facts;
  for (const auto* fact : {&host.os, &host.kernel}) {
    if (*fact) facts.push_back(**fact);
  }
  facts.insert(facts.end(), {proof.started, fmt::format("{:.1f} s", proof.seconds),
                             fmt::format("gpuyard {}", version())});
  return verdict_panel(proof.verdict, host.name.value_or("unnamed host"), proof.summary, facts);
}

Html parts_to_check(const Proof& proof) {
  Html rows;
  for (const blame::Suspect& suspect : blame::find_suspects(proof)) {
    rows.add(
        "<tr><td><span class=part>{}</span><p class=faint>{}</p></td><td "
        "class=tight>{}</td><td>{}</td></tr>\n",
        suspect.part.name, suspect.or_else(), suspect.part.serial.value_or("-"), suspect.evidence);
  }
  return table({"Part", "Serial", "Evidence"}, rows);
}

Html problems(const Proof& proof) {
  const auto repeated = blame::repeated_failures(proof, blame::find_suspects(proof));
  Html rows;
  for (const Verdict verdict : {Verdict::fail, Verdict::unknown}) {
    for (const CheckResult& result : proof.checks) {
      if (result.verdict != verdict || repeated.contains(&result)) continue;
      rows.add("<tr>{}<td class=tight>{}</td><td class=tight>{}</td><td>{}</td></tr>\n",
               verdict_cell(verdict), place_of(result), result.name, result.detail);
    }
  }
  std::map<std::pair<bool, std::string>, std::vector<std::string>> untested;
  for (const UntestedGpu& gpu : proof.untested)
    untested[{gpu.excluded, gpu.reason}].push_back(to_string(gpu.pci));
  for (const auto& [cause, gpus] : untested) {
    rows.add("<tr>{}<td>{}</td><td>all</td><td>not tested: {}</td></tr>\n",
             cause.first ? Html("<td class=\"faint tight\">left out</td>")
                         : verdict_cell(Verdict::unknown),
             join(gpus, ", "), cause.second);
  }
  Html shown = table({"Verdict", "Device", "Check", "Cause"}, rows);
  if (!repeated.empty()) {
    shown.add(R"(<p class=faint>"Every result", below, lists {} with the same cause.</p>)",
              counted(repeated.size(), "more failed pair"));
  }
  return shown;
}

Html findings(const Proof& proof) {
  Html rows;
  for (const Finding& finding : proof.diagnosis.findings) {
    const bool error = finding.severity == Severity::error;
    rows.add(
        "<tr><td class=\"toned tight {}\">{}</td><td class=tight>{}<p class=faint>{}</p></td>"
        "<td>{}<p class=faint>{}</p></td><td class=verbatim>{}</td><td class=tight>{}</td></tr>\n",
        error                                   ? "fail"
        : finding.severity == Severity::warning ? "unknown"
                                                : "",
        to_string(finding.severity), finding.id,
        finding.gpu ? to_string(*finding.gpu) : finding.nic.value_or(""), finding.evidence,
        finding.consequence, finding.fix, finding.action ? to_string(*finding.action) : "-");
  }
  return table({"Severity", "Finding", "Evidence", "Fix", "Action"}, rows);
}

Html gaps(const Proof& proof) {
  Html rows;
  for (const CoverageLine& gap : coverage_lines(proof)) {
    rows.add("<tr><td class=tight>{}</td><td>{}<p class=faint>{}</p></td><td>{}</td></tr>\n",
             gap.id, gap.reason, join(gap.gpus, ", "), gap.remedy);
  }
  return table({"Check", "Why", "How to cover it"}, rows);
}

Html covered_faults(const Proof& proof) {
  Html rows;
  for (const blame::FaultClass& one : blame::fault_classes(proof)) {
    rows.add("<tr><td>{}</td><td class=\"tight {}\">{}</td><td>{}</td></tr>\n", one.name,
             one.covered == "no" ? "faint" : "", one.covered, join(one.checks, ", "));
  }
  return table({"Class of fault", "Covered", "Checks"}, rows);
}

Html clock_table(const Proof& proof) {
  if (!proof.clocks) return {};
  const auto shown = [](const std::optional<double>& value) {
    return value ? figure(*value) : "-";
  };
  Html rows;
  for (const auto& [gpu, lock, verdict, samples] : proof.clocks->gpus) {
    rows.add(
        "<tr><td class=tight>{}</td><td>{}</td><td class=number>{} to {}</td><td "
        "class=number>{}</td>"
        "<td class=number>{}</td><td>{}</td></tr>\n",
        to_string(gpu.pci), lock ? to_string(lock->target) : "no", shown(verdict.lowest_mhz),
        shown(verdict.highest_mhz), shown(verdict.peak_power_w), shown(verdict.peak_temperature_c),
        join(verdict.reasons, "; "));
  }
  return table({"GPU", "Lock", ">Busy MHz", ">Peak W", ">Peak °C", "Remarks"}, rows);
}

Html charts(const Proof& proof) {
  if (proof.checks.empty()) return {};
  Html cards;
  auto checks = group_by_check(proof);
  std::ranges::stable_partition(checks, [](const auto& results) {
    return std::ranges::count(results, Verdict::fail, &CheckResult::verdict) > 0;
  });
  for (const auto& results : checks) {
    const Check& check = find_check(results.front()->name);
    cards.add(
        "<section class=card><h3>{} <span class=faint>{}</span></h3><p "
        "class=faint>{}</p>\n{}</section>\n",
        check.name, check.unit, check.description, draw_check(results));
  }
  return Html(
      R"(<p class=faint>Each bar shows the median, and the line at its end shows the range of the
samples. The solid vertical line is the threshold, and the dashed one is the peak.</p>
<div class=cards>{}</div>)",
      cards);
}

Html all_results(const Proof& proof) {
  if (proof.checks.empty()) return {};
  Html rows;
  for (const CheckResult& result : proof.checks) {
    const auto share = [&](const std::optional<double>& reference) {
      return reference && result.value ? percent(*result.value / *reference) : "-";
    };
    rows.add(
        "<tr>{}<td class=tight>{}</td><td class=tight>{}</td><td class=number>{}</td>"
        "<td class=number>{}</td><td class=number>{}</td><td>{}</td></tr>\n",
        verdict_cell(result.verdict), place_of(result), result.name, value_of(result),
        share(result.peak), share(result.peer_median), result.detail);
  }
  return Html(
      "<details{}><summary>Every result</summary>{}</details>",
      proof.checks.size() <= 24 ? " open" : "",
      table({"Verdict", "Device", "Check", ">Value", ">Of peak", ">Of peers", "Evidence"}, rows));
}

Html devices(const Proof& proof) {
  Html rows;
  for (const DeviceInfo& device : proof.devices) {
    rows.add(
        "<tr><td class=tight>{}</td><td class=tight>{}</td><td>{}</td><td>{}</td>"
        "<td class=tight>{}</td><td>{}</td></tr>\n",
        to_string(device.id), card_of(proof.inventory, device), device.name, device.compute_units,
        format_bytes(device.memory_bytes), device.runtime);
  }
  Html body = table({"Device", "Address", "Name", "Compute units", "Memory", "Runtime"}, rows);
  for (const auto& note : proof.notes) body.add("<p class=faint>{}</p>\n", note);
  return body;
}

Html inventory(const Proof& proof) {
  Html rows;
  for (const Gpu& gpu : proof.inventory.gpus) {
    rows.add(
        "<tr><td class=tight>{}</td><td>{}</td><td>{}</td><td class=tight>{}</td><td>{} {}</td>"
        "<td>{}</td><td>{}</td></tr>\n",
        to_string(gpu.pci), gpu.name.value_or("-"), gpu.arch.value_or("-"),
        gpu.vram_bytes.map(format_bytes).value_or("-"), gpu.driver.value_or("-"),
        gpu.driver_version.value_or(""), gpu.firmware.value_or("-"), gpu.serial.value_or("-"));
  }
  return table({"Address", "Name", "Architecture", "Memory", "Driver", "Firmware", "Serial"}, rows);
}

}  // namespace

std::string proof_report(const Proof& proof) {
  Html body = heading(proof);
  for (const Html& part :
       {section("Parts to check", parts_to_check(proof)),
        section("What did not pass", problems(proof)), section("Findings", findings(proof)),
        section("Topology", draw_topology(proof)),
        section("What this run looked for", covered_faults(proof)),
        section("Not covered", gaps(proof)), section("Checks", charts(proof)), all_results(proof),
        section("Clocks during the checks", clock_table(proof)), section("Devices", devices(proof)),
        section("Inventory", inventory(proof))}) {
    body.add("{}", part);
  }
  return Html::page(fmt::format("{}: {}", to_upper(to_string(proof.verdict)),
                                proof.inventory.host.name.value_or("gpuyard prove")),
                    body);
}

}  // namespace gpuyard
