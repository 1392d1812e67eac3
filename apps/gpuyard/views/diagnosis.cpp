#include "views/diagnosis.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace gpuyard::cli {
namespace {

/// "2 errors (gpu-unbound, secure-boot)", or nothing.
void tally(const Diagnosis& diagnosis, Severity severity, std::vector<std::string>& parts) {
  std::vector<std::string> ids;
  std::size_t count = 0;
  for (const Finding& finding : diagnosis.findings) {
    if (finding.severity != severity) continue;
    ++count;
    if (std::ranges::count(ids, finding.id) == 0) ids.push_back(finding.id);
  }
  if (count > 0)
    parts.push_back(fmt::format("{} ({})", counted(count, to_string(severity)), join(ids, ", ")));
}

std::string location_of(const Finding& finding) {
  std::string place;
  if (finding.file) place += "  " + *finding.file;
  if (finding.line) place += fmt::format(":{}", *finding.line);
  if (finding.gpu) place += "  " + to_string(*finding.gpu);
  if (finding.nic) place += "  " + *finding.nic;
  return printable(place);
}

/// Returns the text with the finding's own GPU as "<GPU>", so that it can serve for several.
std::string generalized(std::string text, const Finding& finding) {
  const std::string address = finding.gpu ? to_string(*finding.gpu) : "";
  for (auto at = text.find(address); !address.empty() && at != std::string::npos;
       at = text.find(address))
    text.replace(at, address.size(), "<GPU>");
  return text;
}

/// Returns whether two findings say the same of two GPUs, though perhaps with other evidence.
bool are_alike(const Finding& a, const Finding& b) {
  return a.gpu && b.gpu && !a.nic && !b.nic && a.id == b.id && a.severity == b.severity &&
         a.action == b.action && a.file == b.file && a.line == b.line &&
         generalized(a.consequence, a) == generalized(b.consequence, b) &&
         generalized(a.fix, a) == generalized(b.fix, b);
}

std::string findings_text(const std::vector<const Finding*>& alike) {
  const Finding& first = *alike.front();
  const auto shown = [&](const std::string& text) {
    return printable(alike.size() > 1 ? generalized(text, first) : text);
  };
  const bool same_evidence = std::ranges::all_of(alike, [&](const Finding* one) {
    return generalized(one->evidence, *one) == generalized(first.evidence, first);
  });
  std::string places = location_of(first);
  std::string seen = same_evidence ? "  seen:   " + shown(first.evidence) + '\n' : "";
  for (const Finding* one : alike) {
    const std::string address = one->gpu ? to_string(*one->gpu) : "";
    if (one != &first) places += "  " + address;
    if (!same_evidence)
      seen += fmt::format("  seen:   {}: {}\n", address, printable(one->evidence));
  }
  return fmt::format("\n{}: {}{}\n{}  effect: {}\n  fix:    {}\n{}", to_string(first.severity),
                     first.id, places, seen, shown(first.consequence), shown(first.fix),
                     first.action ? fmt::format("  action: {}\n", to_string(*first.action)) : "");
}

/// The GPUs that lack the same check are listed together.
std::string not_covered_text(const std::vector<Unchecked>& gaps) {
  std::string text;
  for (const Unchecked& gap : gaps) {
    if (&*std::ranges::find(gaps, gap.id, &Unchecked::id) != &gap) continue;
    std::string gpus;
    for (const Unchecked& same : gaps) {
      if (same.id == gap.id && same.gpu) gpus += "  " + to_string(*same.gpu);
    }
    text += fmt::format("\nnot covered: {}{}\n  why:    {}\n", gap.id, gpus,
                        printable(gap.reason.detail));
    if (!gap.remedy.empty()) text += fmt::format("  cover:  {}\n", printable(gap.remedy));
  }
  return text;
}

}  // namespace

std::string diagnosis_text(const Diagnosis& diagnosis, std::string_view subject) {
  std::vector<std::string> parts;
  tally(diagnosis, Severity::error, parts);
  tally(diagnosis, Severity::warning, parts);
  if (!diagnosis.unchecked.empty())
    parts.push_back(counted(diagnosis.unchecked.size(), "check") + " unknown");
  if (parts.empty()) parts.emplace_back("no fault found");
  if (!diagnosis.not_covered.empty()) {
    parts.push_back(counted(diagnosis.not_covered.size(), "check") + " not covered");
  }
  std::string text = fmt::format("{}: {}: {}\n", to_upper(to_string(diagnosis.verdict())),
                                 printable(subject), join(parts, ", "));
  std::vector<std::vector<const Finding*>> groups;
  for (const Finding& finding : diagnosis.findings) {
    const auto group = std::ranges::find_if(
        groups, [&](const auto& alike) { return are_alike(*alike.front(), finding); });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(&finding);
  }
  for (const auto& alike : groups) text += findings_text(alike);
  for (const Unchecked& gap : diagnosis.unchecked) {
    text += fmt::format("\nunknown: {}{}\n  why:    {}\n", gap.id,
                        gap.gpu ? "  " + to_string(*gap.gpu) : "", printable(gap.reason.detail));
  }
  return text + not_covered_text(diagnosis.not_covered);
}

}  // namespace gpuyard::cli
