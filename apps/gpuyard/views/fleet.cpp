#include "views/fleet.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/table.hpp"
#include "base/text.hpp"
#include "fleet/summary.hpp"
#include "host/host_list.hpp"
#include "prove/figures.hpp"

namespace gpuyard::cli {
namespace {

using namespace fleet;
using proving::figure;

constexpr std::size_t max_lines = 40;

std::string groups_table(const Comparison& comparison) {
  if (comparison.groups.empty()) return "";
  Table table({"check", "hardware", ">results", ">lowest", ">median", ">limit", "unit"});
  for (const Group& group : comparison.groups) {
    const auto limit = std::max(group.limit, group.threshold);
    table.add({group.series.check, group.series.model, std::to_string(group.values.size()),
               figure(std::ranges::min(group.values)), figure(group.spread.median),
               limit > 0 ? figure(limit.value_or(0)) : "-", group.series.unit});
  }
  return table.render();
}

std::string drift_table(const Comparison& comparison) {
  if (comparison.drift.empty()) return "";
  Table table({"drift in", "value", "hosts"});
  for (const Drift& drift : comparison.drift) {
    std::string label = drift.property + (drift.model.empty() ? "" : " of " + drift.model);
    for (const auto& variant : drift.variants) {
      table.add({std::exchange(label, ""), variant.value, hosts_of(variant)});
    }
    if (drift.baseline) table.add({"", *drift.baseline, "in the baseline"});
  }
  return table.render();
}

template <class Items, class Line>
std::string listed(const Items& items, Line line) {
  std::string text;
  std::size_t count = 0;
  for (const auto& item : items) {
    if (++count <= max_lines) text += printable(line(item)) + '\n';
  }
  if (count > max_lines)
    text += fmt::format("and {} more, which --json lists\n", count - max_lines);
  return text;
}

std::string causes(const Comparison& comparison) {
  const auto part = [](const FaultyPart& one) {
    return fmt::format("part: {}: {}{}", one.host, one.name,
                       one.serial.empty() ? "" : " (serial " + one.serial + ')');
  };
  const auto outliers = distinct_outliers(comparison);
  const std::size_t repeated = comparison.outliers.size() - outliers.size();
  const auto outlier = [](const Outlier& one) {
    return fmt::format("outlier: {}: {}{}{}: {}", one.host, one.device,
                       one.pci.empty() ? "" : " at " + one.pci,
                       one.check == one.device ? "" : ": " + one.check, one.detail);
  };
  const auto problem = [](const NodeProblem& one) {
    return fmt::format("{}: {}: {}", to_string(one.verdict), one.hosts, one.cause);
  };
  const auto finding = [](const auto& one) {
    return fmt::format("finding: {} on {}", one.first, compress_host_list(one.second));
  };
  const auto gap = [](const auto& one) {
    return fmt::format("not covered: {} on {}; a node's report says how to cover it", one.first,
                       compress_host_list(one.second));
  };
  return listed(outliers, outlier) +
         (repeated > 0 ? fmt::format("and {} of GPUs, which --json lists\n",
                                     counted(repeated, "more slow pair"))
                       : "") +
         listed(faulty_parts(comparison), part) + listed(node_problems(comparison), problem) +
         listed(comparison.doubts, [](const std::string& doubt) { return "unknown: " + doubt; }) +
         listed(comparison.findings, finding) + listed(comparison.not_covered, gap) +
         listed(comparison.notes, [](const std::string& note) { return "note: " + note; });
}

}  // namespace

std::string comparison_text(const Comparison& comparison) {
  std::vector<std::string> parts{groups_table(comparison), drift_table(comparison),
                                 causes(comparison),
                                 fmt::format("{}: {}\n", to_upper(to_string(comparison.verdict)),
                                             printable(comparison.summary))};
  std::erase(parts, "");
  return join(parts, "\n");
}

}  // namespace gpuyard::cli
