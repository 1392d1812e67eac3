#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "fleet/comparison.hpp"
#include "host/host_list.hpp"
#include "prove/figures.hpp"

namespace gpuyard::fleet {
namespace {

using proving::figure;
using proving::percent;

void weigh_groups(Comparison& comparison, const CompareOptions& options) {
  std::set<std::string> unjudged;
  bool shares_a_series = false;
  for (const Group& group : comparison.groups) {
    if (group.scattered) {
      comparison.doubts.push_back(fmt::format(
          "{} on {} scatters from {} to {} {}, so a slow device could hide; the fleet may be of "
          "two kinds.",
          group.series.check, group.series.model, figure(std::ranges::min(group.values)),
          figure(std::ranges::max(group.values)), group.series.unit));
    }
    if (!group.limit && !group.threshold && !group.baseline_median)
      unjudged.insert(group.series.check);
    shares_a_series = shares_a_series || group.baseline_median;
  }
  if (!unjudged.empty()) {
    comparison.notes.push_back(fmt::format(
        "Some results of {} had no threshold, and fewer than two peers to be compared with.",
        join({unjudged.begin(), unjudged.end()}, ", ")));
  }
  if (options.baseline != nullptr && !shares_a_series) {
    comparison.doubts.emplace_back("The baseline has no speed of the same check and model.");
  }
}

void account_for_files(Comparison& comparison, const CompareOptions& options) {
  const Fleet& fleet = *comparison.fleet;
  const Fleet* baseline = options.baseline;
  if (fleet.nodes.size() < options.expected_nodes) {
    comparison.doubts.push_back(fmt::format("Only {} of the {} expected nodes have a record.",
                                            fleet.nodes.size(),
                                            options.expected_nodes.value_or(0)));
  }
  for (const auto& [path, plan] : fleet.plans) {
    if (plan.finished) continue;
    comparison.doubts.push_back(fmt::format(
        "The run of {} has not finished; repeat its `gpuyard fleet prove` to resume it.",
        path.native()));
  }
  for (const Unreadable& file : fleet.unreadable) {
    comparison.doubts.push_back(
        fmt::format("{} was left out: {}.", file.path.native(), file.reason));
  }
  for (const auto& path : fleet.superseded) {
    comparison.notes.push_back(fmt::format(
        "{} was skipped: another record of the same host is used instead.", path.native()));
  }
  if (baseline == nullptr) return;
  for (const Unreadable& file : baseline->unreadable) {
    comparison.doubts.push_back(
        fmt::format("{} of the baseline was left out: {}.", file.path.native(), file.reason));
  }
  std::set<std::string> absent;
  for (const Node& node : baseline->nodes) absent.insert(node.host);
  for (const Node& node : fleet.nodes) absent.erase(node.host);
  if (!absent.empty()) {
    const bool is_doubt = options.strict && !options.expected_nodes;
    (is_doubt ? comparison.doubts : comparison.notes)
        .push_back(fmt::format("Only the baseline has {}.",
                               compress_host_list({absent.begin(), absent.end()})));
  }
}

void add_serial_numbers(Comparison& comparison) {
  std::map<std::string_view, const Node*> nodes;
  for (const Node& node : comparison.fleet->nodes) nodes[node.host] = &node;
  for (Outlier& outlier : comparison.outliers) {
    const auto node = nodes.find(outlier.host);
    if (node != nodes.end()) outlier.serial = node->second->serial_at(outlier.pci);
  }
}

void conclude(Comparison& comparison, const CompareOptions& options) {
  std::vector<std::string> sentences;
  Verdict verdict = comparison.doubts.empty() ? Verdict::pass : Verdict::unknown;
  const std::string all = counted(comparison.nodes.size(), "node");
  for (const Verdict grade : {Verdict::fail, Verdict::unknown}) {
    const auto hosts = comparison.hosts_with(grade);
    if (hosts.empty()) continue;
    verdict = worse(verdict, grade);
    sentences.push_back(fmt::format("{} of {} {}: {}.", hosts.size(), all,
                                    grade == Verdict::fail ? "failed" : "could not be judged",
                                    compress_host_list(hosts)));
  }
  const bool none_stands_out = sentences.empty();
  if (!comparison.outliers.empty()) verdict = Verdict::fail;
  for (const Group& group : comparison.groups) {
    if (!group.regressed) continue;
    verdict = Verdict::fail;
    sentences.push_back(fmt::format(
        "The median of {} on {} is {} of the baseline's.", group.series.check, group.series.model,
        percent(group.spread.median / group.baseline_median.value_or(1))));
  }
  if (!comparison.drift.empty()) {
    std::set<std::string> properties;
    for (const Drift& drift : comparison.drift) properties.insert(drift.property);
    sentences.push_back("There is drift in " + join({properties.begin(), properties.end()}, ", ") +
                        (options.strict ? ", which --strict does not allow." : "."));
    if (options.strict) verdict = Verdict::fail;
  }
  if (const auto count = comparison.fleet->unreadable.size(); count > 0) {
    sentences.push_back(counted(count, "file") + " could not be read.");
  } else if (!comparison.doubts.empty()) {
    sentences.push_back(comparison.doubts.front());
  }
  if (const auto count = comparison.not_covered.size(); count > 0) {
    sentences.push_back(fmt::format("{} {} not covered on some nodes.", counted(count, "check"),
                                    count == 1 ? "is" : "are"));
  }
  const auto tested_a_gpu = [](const Node& node) {
    return std::ranges::any_of(node.results, [](const Result& r) { return r.series->on_gpu; });
  };
  if (std::ranges::none_of(comparison.fleet->nodes, tested_a_gpu)) {
    sentences.emplace_back("No GPU was tested.");
  }
  if (comparison.nodes.empty()) {
    sentences.insert(sentences.begin(), "No record could be read.");
  } else if (none_stands_out) {
    sentences.insert(sentences.begin(), verdict == Verdict::pass ? all + " passed, with no outlier."
                                        : verdict == Verdict::fail
                                            ? "The fleet of " + all + " fails as a whole."
                                            : "Of " + all + ", none is an outlier.");
  }
  comparison.verdict = verdict;
  comparison.summary = join(sentences, " ");
}

}  // namespace

void NodeOutcome::add(const Cell& cell) {
  const auto same = std::ranges::find(cells, cell.check, &Cell::check);
  if (same == cells.end()) return cells.push_back(cell);
  same->verdict = worse(same->verdict, cell.verdict);
  if (cell.of_median && (!same->of_median || cell.of_median < same->of_median)) {
    same->of_median = cell.of_median;
  }
}

void NodeOutcome::worsen(Verdict to, const std::string& why) {
  if (to <= verdict) return;
  verdict = to;
  cause = why;
}

const Group* Comparison::group_of(const Result& result) const {
  const auto found = group_index.find(result.series);
  return found != group_index.end() ? &groups[found->second] : nullptr;
}

std::vector<std::string> Comparison::hosts_with(Verdict wanted) const {
  std::vector<std::string> hosts;
  for (const NodeOutcome& outcome : nodes) {
    if (outcome.verdict == wanted) hosts.push_back(outcome.node->host);
  }
  return hosts;
}

Comparison compare(const Fleet& fleet, const CompareOptions& options) {
  Comparison comparison{.fleet = &fleet};
  for (const Node& node : fleet.nodes) {
    NodeOutcome& outcome = comparison.nodes.emplace_back(NodeOutcome{&node, Verdict::pass});
    outcome.worsen(node.verdict, node.summary.empty()
                                     ? "its record gives this verdict, and no reason"
                                     : node.summary);
    for (const std::string& doubt : node.doubts) outcome.worsen(Verdict::unknown, doubt);
    for (const auto id : node.not_covered) {
      comparison.not_covered[std::string(id)].push_back(node.host);
      if (options.strict) {
        outcome.worsen(Verdict::unknown, fmt::format("under --strict, {} must be covered", id));
      }
    }
    for (const auto id : std::set(node.findings.begin(), node.findings.end())) {
      comparison.findings[std::string(id)].push_back(node.host);
    }
  }
  account_for_files(comparison, options);
  judge_speeds(comparison, options);
  judge_equipment(comparison, options.baseline);
  judge_links(comparison, options);
  judge_coverage(comparison);
  add_serial_numbers(comparison);
  weigh_groups(comparison, options);
  comparison.drift = find_drift(fleet, options.baseline);
  conclude(comparison, options);
  return comparison;
}

}  // namespace gpuyard::fleet
