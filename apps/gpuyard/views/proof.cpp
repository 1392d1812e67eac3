#include "views/proof.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/table.hpp"
#include "base/text.hpp"
#include "prove/blame/suspects.hpp"
#include "prove/coverage.hpp"
#include "prove/figures.hpp"
#include "prove/targets.hpp"

namespace gpuyard::cli {
namespace {

using namespace proving;

/// "1311", or "1280 - 1311".
std::string span_of(const std::vector<double>& values, std::string (*format)(double)) {
  if (values.empty()) return "-";
  const auto [least, most] = std::ranges::minmax(values);
  return format(least) == format(most) ? format(least) : format(least) + " - " + format(most);
}

std::string devices_table(const Proof& proof) {
  Table table({"device", "address", "name", ">memory", "runtime"});
  for (const DeviceInfo& device : proof.devices) {
    table.add({to_string(device.id), card_of(proof.inventory, device), device.name,
               format_bytes(device.memory_bytes), device.runtime});
  }
  return table.render();
}

std::string checks_table(const Proof& proof) {
  Table table({"check", ">value", "unit", ">of peak", ">passed", "verdict"});
  for (const auto& results : group_by_check(proof)) {
    std::vector<double> values;
    std::vector<double> shares;
    Verdict verdict = Verdict::pass;
    for (const CheckResult* result : results) {
      if (result->value) values.push_back(*result->value);
      if (result->value && result->peak) shares.push_back(*result->value / *result->peak);
      verdict = worse(verdict, result->verdict);
    }
    const auto passed = std::ranges::count(results, Verdict::pass, &CheckResult::verdict);
    table.add({results.front()->name, span_of(values, figure), results.front()->unit,
               span_of(shares, percent), fmt::format("{}/{}", passed, results.size()),
               std::string(to_string(verdict))});
  }
  return table.render();
}

std::string causes(const Proof& proof) {
  std::string text;
  const auto suspects = blame::find_suspects(proof);
  for (const blame::Suspect& suspect : suspects) {
    text += fmt::format("part: {}: {}{}{}\n", printable(suspect.label()), suspect.evidence,
                        suspect.alternatives.empty() ? "" : "; ", printable(suspect.or_else()));
  }
  const auto repeated = blame::repeated_failures(proof, suspects);
  for (const CheckResult& result : proof.checks) {
    if (result.verdict == Verdict::pass || repeated.contains(&result)) continue;
    text += fmt::format("{}: {} on {}: {}\n", to_string(result.verdict), result.name,
                        place_of(result), result.detail);
  }
  std::map<std::string_view, std::vector<std::string>> untested;
  for (const UntestedGpu& gpu : proof.untested) untested[gpu.reason].push_back(to_string(gpu.pci));
  for (const auto& [reason, gpus] : untested)
    text += fmt::format("not tested: {}: {}\n", join(gpus, ", "), reason);
  for (const Finding& finding : proof.diagnosis.findings) {
    if (finding.severity == Severity::info) continue;
    const std::string device = finding.gpu ? to_string(*finding.gpu) : finding.nic.value_or("");
    text += fmt::format(
        "{}: {}: {}{} (`gpuyard doctor` has the fix)\n", to_string(finding.severity), finding.id,
        device.empty() ? "" : printable(device) + ": ", printable(finding.evidence));
  }
  for (const CoverageLine& gap : coverage_lines(proof)) {
    text += fmt::format("not covered: {}: {}.{}\n", gap.id, printable(gap.reason),
                        gap.remedy.empty() ? "" : ' ' + gap.remedy);
  }
  if (proof.verdict == Verdict::fail && proof.clocks) {
    for (const auto& reason : proof.clocks->reasons) text += fmt::format("clocks: {}\n", reason);
  }
  // Why an API has no devices matters only if nothing was tested.
  for (const std::string& note : proof.notes) {
    const bool of_an_api = DeviceId::parse(note.substr(0, note.find(':')) + ":0").has_value();
    if (proof.devices.empty() || !of_an_api) text += note + '\n';
  }
  return text;
}

}  // namespace

std::string proof_text(const Proof& proof) {
  std::vector<std::string> parts;
  if (!proof.checks.empty()) parts = {checks_table(proof)};
  if (!proof.checks.empty() && !proof.devices.empty())
    parts.insert(parts.begin(), devices_table(proof));
  if (std::string text = causes(proof); !text.empty()) parts.push_back(std::move(text));
  parts.push_back(
      fmt::format("{}: {}\n", to_upper(to_string(proof.verdict)), printable(proof.summary)));
  return join(parts, "\n");
}

}  // namespace gpuyard::cli
