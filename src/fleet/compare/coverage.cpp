// This file finds the nodes that were tested less than the others. What did not run has not passed.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "fleet/comparison.hpp"

namespace gpuyard::fleet {
namespace {

using Counts = std::map<std::string_view, std::size_t>;

/// A Tested is a node with the number of its results in each check.
struct Tested {
  NodeOutcome* outcome;
  Counts counts;
};

/// Returns how many results of each check at least two nodes, and a quarter of all, have. So one
/// node that was given a longer test casts no doubt on the rest, unless there is only one other.
Counts usual_counts(const std::vector<const Tested*>& nodes) {
  std::map<std::string_view, std::vector<std::size_t>> all;
  for (const Tested* node : nodes) {
    for (const auto& [check, count] : node->counts) all[check].push_back(count);
  }
  const std::size_t rank = std::max<std::size_t>(nodes.size() > 2 ? 1 : 0, (nodes.size() - 1) / 4);
  Counts usual;
  for (auto& [check, counts] : all) {
    std::ranges::sort(counts, std::greater());
    if (rank < counts.size()) usual[check] = counts[rank];
  }
  return usual;
}

void require_checks(const std::vector<const Tested*>& like_nodes) {
  const Counts usual = usual_counts(like_nodes);
  for (const Tested* node : like_nodes) {
    std::vector<std::string> lacking;
    for (const auto& [check, count] : usual) {
      if (!node->counts.contains(check)) lacking.emplace_back(check);
    }
    if (lacking.empty()) continue;
    node->outcome->worsen(
        Verdict::unknown,
        fmt::format("it has no result for {}, which comparable nodes have", join(lacking, ", ")));
  }
}

void require_results(const std::vector<const Tested*>& like_nodes) {
  const Counts usual = usual_counts(like_nodes);
  for (const Tested* node : like_nodes) {
    for (const auto& [check, count] : node->counts) {
      const auto wanted = usual.find(check);
      if (wanted == usual.end() || count >= wanted->second) continue;
      node->outcome->add({check, {}, Verdict::unknown});
      node->outcome->worsen(Verdict::unknown,
                            fmt::format("it has {} for {}, and comparable nodes have {}",
                                        counted(count, "result"), check, wanted->second));
    }
  }
}

}  // namespace

void judge_coverage(Comparison& comparison) {
  std::set<std::string_view> networked;
  for (const LinkResult& link : comparison.fleet->links) networked.insert({link.from, link.to});
  std::set<std::string_view> owed_a_transfer;
  for (const auto& [path, plan] : comparison.fleet->plans) {
    owed_a_transfer.insert(plan.network_hosts.begin(), plan.network_hosts.end());
  }

  std::vector<Tested> all;
  for (NodeOutcome& outcome : comparison.nodes) {
    const Node& node = *outcome.node;
    if (node.results.empty()) continue;  // it is unknown already, and is no measure for the others
    Counts& counts = all.emplace_back(Tested{&outcome}).counts;
    std::set<std::pair<std::string_view, std::string_view>> distinct;
    for (const Result& result : node.results) {
      if (distinct.emplace(result.series->check, result.device).second)
        ++counts[result.series->check];
    }
    if (networked.contains(node.host)) {
      counts[network_check] = 1;
    } else if (owed_a_transfer.contains(node.host)) {
      outcome.worsen(Verdict::unknown,
                     "network: no transfer was measured; resume the run when this node and another "
                     "are both available");
    }
  }

  // Partitions multiply the results, but need the same checks. A single GPU has no pairs to check.
  using Kind = std::tuple<std::string_view, std::size_t, std::string_view>;
  std::map<Kind, std::vector<const Tested*>> by_model;
  std::map<Kind, std::vector<const Tested*>> by_layout;
  for (const Tested& node : all) {
    const Equipment& equipment = node.outcome->node->equipment;
    by_model[{node.outcome->model, equipment.gpus == 1 ? 1 : 0, ""}].push_back(&node);
    by_layout[{node.outcome->model, equipment.gpus, equipment.layout}].push_back(&node);
  }
  for (const auto& [kind, nodes] : by_model) require_checks(nodes);
  for (const auto& [kind, nodes] : by_layout) require_results(nodes);
}

}  // namespace gpuyard::fleet
