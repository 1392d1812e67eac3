#include <fmt/format.h>

#include <algorithm>

#include "fleet/comparison.hpp"
#include "prove/check.hpp"
#include "prove/figures.hpp"

namespace gpuyard::fleet {
namespace {

using proving::figure;
using proving::percent;

/// Orders this release's checks as prove does, and puts unknown checks after them.
std::size_t position_of(const Series& series) {
  const auto& all = proving::all_checks();
  return static_cast<std::size_t>(std::ranges::find(all, series.check, &proving::Check::name) -
                                  all.begin());
}

bool is_speed(const Series& series) {
  const auto& all = proving::all_checks();
  const std::size_t position = position_of(series);
  return position < all.size() ? all[position].is_speed : series.unit.ends_with("/s");
}

/// The speed of an unknown result, such as that of a GPU in use, says nothing about the hardware.
std::optional<double> judged_speed(const Result& result) {
  return result.verdict != Verdict::unknown ? result.value : std::nullopt;
}

bool needs_reference(const Series& series) {
  const auto& all = proving::all_checks();
  const std::size_t position = position_of(series);
  return series.on_gpu && position < all.size() &&
         all[position].reference == proving::Check::Reference::required;
}

std::vector<std::pair<const Series*, Group>> make_groups(const Fleet& fleet) {
  struct Gathered {
    std::vector<double> values;
    std::optional<double> threshold;
    const Node* first_node = nullptr;
    bool spans_nodes = false;
  };
  std::map<const Series*, Gathered> gathered;
  for (const Node& node : fleet.nodes) {
    for (const Result& result : node.results) {
      const auto speed = judged_speed(result);
      if (!speed) continue;
      Gathered& found = gathered[result.series];
      if (found.values.empty()) found.first_node = &node;
      found.spans_nodes = found.first_node != &node;
      found.values.push_back(*speed);
      found.threshold = std::max(found.threshold, result.threshold);
    }
  }
  std::vector<std::pair<const Series*, Group>> groups;
  for (auto& [series, found] : gathered) {
    if (!is_speed(*series)) continue;
    const Spread spread(found.values);
    groups.emplace_back(series, Group{.series = *series,
                                      .values = std::move(found.values),
                                      .spread = spread,
                                      .threshold = found.threshold,
                                      .spans_nodes = found.spans_nodes,
                                      .needs_reference = needs_reference(*series)});
  }
  std::ranges::sort(groups, {}, [](const auto& entry) {
    return std::tuple<std::size_t, const Series&>(position_of(*entry.first), *entry.first);
  });
  return groups;
}

void set_limit(Group& group, double min_effect) {
  const Spread& all = group.spread;
  if (all.count < min_peers) return;
  group.limit = all.limit(min_effect);
  const auto fast = Spread::of_faster_kind(group.values, min_effect);
  if (fast && 2 * fast->count > all.count) {
    group.limit = std::max(*group.limit, fast->limit(min_effect));
  } else if (group.series.on_gpu && all.count >= min_for_scatter) {
    group.scattered = fast || all.sigma > min_effect * all.median;
  }
}

/// A Baseline holds the speeds of an accepted earlier run.
class Baseline {
 public:
  explicit Baseline(const Fleet* fleet) {
    if (fleet == nullptr) return;
    for (const auto& [series, group] : make_groups(*fleet)) spreads_.emplace(*series, group.spread);
    for (const Node& node : fleet->nodes) nodes_[node.host] = &node;
  }

  [[nodiscard]] const Spread* spread_of(const Series& series) const {
    const auto found = spreads_.find(series);
    return found != spreads_.end() ? &found->second : nullptr;
  }

  [[nodiscard]] std::optional<double> value_of(const Node& node, const Result& result) const {
    const auto found = nodes_.find(node.host);
    if (found == nodes_.end()) return std::nullopt;
    for (const Result& earlier : found->second->results) {
      if (earlier.device == result.device && *earlier.series == *result.series)
        return earlier.value;
    }
    return std::nullopt;
  }

 private:
  std::map<Series, Spread> spreads_;
  std::map<std::string_view, const Node*> nodes_;
};

std::optional<Outlier> judge(const Node& node, const Result& result, double value,
                             const Group& group, const Baseline& baseline, double min_effect) {
  const auto below = [&](std::string_view against, double reference, std::string_view whose) {
    return Outlier{node.host,
                   std::string(result.device),
                   std::string(result.pci),
                   group.series.check,
                   group.series.unit,
                   value,
                   group.spread.median,
                   against,
                   reference,
                   fmt::format("{} {} is {} of {} {}", figure(value), group.series.unit,
                               percent(value / reference), whose, figure(reference))};
  };
  if (group.limit && value < *group.limit) {
    return below("peers", group.spread.median, "the fleet's median of");
  }
  if (result.threshold && value < *result.threshold)
    return below("floor", *result.threshold, "the threshold of");
  const Spread* before = baseline.spread_of(group.series);
  if (before == nullptr || value >= before->limit(min_effect)) return std::nullopt;
  // A device that was accepted as it is has not regressed.
  const double earlier =
      std::min(before->median, baseline.value_of(node, result).value_or(before->median));
  if (value >= earlier * (1 - min_effect)) return std::nullopt;
  return below("baseline", earlier, "the baseline's");
}

bool lacks_reference(const Result& result, const Group& group) {
  return (result.needs_reference || group.needs_reference) && !result.threshold &&
         !group.baseline_median && !(group.limit && group.spans_nodes);
}

}  // namespace

void judge_speeds(Comparison& comparison, const CompareOptions& options) {
  const Baseline baseline(options.baseline);
  for (auto& [series, group] : make_groups(*comparison.fleet)) {
    set_limit(group, options.min_effect);
    if (const Spread* before = baseline.spread_of(*series)) {
      group.baseline_median = before->median;
      group.regressed = group.spread.has_fallen_from(*before, options.min_effect);
    }
    comparison.group_index[series] = comparison.groups.size();
    comparison.groups.push_back(std::move(group));
  }

  for (NodeOutcome& outcome : comparison.nodes) {
    const auto& results = outcome.node->results;
    outcome.other_fault = outcome.verdict == Verdict::fail &&
                          std::ranges::count(results, Verdict::fail, &Result::verdict) == 0;
    for (const Result& result : results) {
      bool other_fault = result.verdict == Verdict::fail;
      Cell cell{.check = result.series->check, .verdict = result.verdict};
      const auto speed = judged_speed(result);
      if (const Group* group = comparison.group_of(result); group != nullptr && speed) {
        if (group->spread.median > 0) cell.of_median = *speed / group->spread.median;
        if (auto outlier =
                judge(*outcome.node, result, *speed, *group, baseline, options.min_effect)) {
          cell.verdict = Verdict::fail;
          other_fault = false;
          outcome.worsen(Verdict::fail, fmt::format("{} on {}: {}", outlier->check, outlier->device,
                                                    outlier->detail));
          comparison.outliers.push_back(std::move(*outlier));
        } else if (lacks_reference(result, *group)) {
          cell.verdict = worse(cell.verdict, Verdict::unknown);
          outcome.worsen(
              Verdict::unknown,
              fmt::format("{} on {} has no threshold, no baseline and too few comparable nodes",
                          cell.check, group->series.model));
        }
      }
      if (result.verdict > outcome.verdict) {
        outcome.worsen(result.verdict,
                       fmt::format("{} on {} did not pass", cell.check, result.device));
      }
      outcome.other_fault = outcome.other_fault || other_fault;
      outcome.add(cell);
    }
  }
}

}  // namespace gpuyard::fleet
