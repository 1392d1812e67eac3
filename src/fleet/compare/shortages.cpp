// This file fails the nodes that have fewer GPUs, links or NICs, or less memory, than they should.

#include <fmt/format.h>

#include <algorithm>

#include "fleet/comparison.hpp"
#include "prove/figures.hpp"

namespace gpuyard::fleet {
namespace {

constexpr std::string_view inventory_row = "inventory";

std::string_view most_common_model(const Fleet& fleet) {
  std::map<std::string_view, std::size_t> counts{{"", 0}};
  for (const Node& node : fleet.nodes) {
    if (!node.equipment.model.empty()) ++counts[node.equipment.model];
  }
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

/// A Census holds the amounts of a fleet, by the kind of node.
class Census {
 public:
  explicit Census(const Fleet& fleet) : usual_model_(most_common_model(fleet)) {
    for (const Node& node : fleet.nodes) {
      nodes_[node.host] = &node;
      for (const Amount& amount : node.equipment.amounts) {
        amounts_[topic(model_of(node), node, amount)].push_back(amount.value);
      }
    }
    for (auto& [topic, values] : amounts_) std::ranges::sort(values, std::greater());
  }

  [[nodiscard]] std::string_view model_of(const Node& node) const {
    return node.equipment.model.empty() ? usual_model_ : node.equipment.model;
  }

  /// Returns the most that a quarter of the like nodes have. So a node with a spare NIC fails no
  /// other, and a fault that most nodes share is still seen.
  [[nodiscard]] std::optional<double> usual(const Node& node, const Amount& amount) const {
    const auto found = amounts_.find(topic(model_of(node), node, amount));
    if (found == amounts_.end()) return std::nullopt;
    return found->second[(found->second.size() - 1) / 4];
  }

  /// Servers are sold with four GPUs and with eight, but never with seven.
  [[nodiscard]] bool may_be_by_design(const Node& node, const Amount& amount) const {
    const auto found = amounts_.find(topic(model_of(node), node, amount));
    if (amount.check != gpus_check || found == amounts_.end()) return false;
    const std::vector<double>& values = found->second;
    const std::size_t alike = std::ranges::equal_range(values, amount.value, std::greater()).size();
    return 2 * amount.value <= usual(node, amount) && alike >= min_peers &&
           4 * alike >= values.size();
  }

  /// Returns what the node of the same name has here, unless it has another model of GPU.
  [[nodiscard]] std::optional<double> own(const Node& node, const Amount& amount) const {
    const auto found = nodes_.find(node.host);
    if (found == nodes_.end()) return std::nullopt;
    const Equipment& earlier = found->second->equipment;
    if (!node.equipment.model.empty() && node.equipment.model != earlier.model) return std::nullopt;
    for (const Amount& other : earlier.amounts) {
      if (other.check == amount.check && other.key == amount.key && other.device == amount.device)
        return other.value;
    }
    return std::nullopt;
  }

 private:
  /// A topic is a model of GPU, a number of GPUs, a check and a key.
  using Topic = std::tuple<std::string_view, std::size_t, std::string_view, std::string_view>;

  static Topic topic(std::string_view model, const Node& node, const Amount& amount) {
    return {model, amount.check == gpus_check ? 0 : node.equipment.gpus, amount.check, amount.key};
  }

  std::string_view usual_model_;
  std::map<Topic, std::vector<double>> amounts_;  ///< The largest amount comes first.
  std::map<std::string_view, const Node*> nodes_;
};

struct Shortage {
  const Amount* amount;
  double reference;
  std::string_view against;
  std::string doubt;  ///< The text says why the shortage may be no fault.

  [[nodiscard]] double missing() const { return reference - amount->value; }
};

std::optional<Shortage> find_shortage(const Node& node, const Amount& amount, const Census& peers,
                                      const std::optional<Census>& baseline) {
  const auto short_of = [&](std::optional<double> reference, std::string_view against,
                            bool by_design) -> std::optional<Shortage> {
    if (!reference || amount.value >= *reference * (1 - amount.tolerance)) return std::nullopt;
    return Shortage{&amount, *reference, against,
                    by_design ? "if that is by design, compare the two kinds of node separately"
                    : amount.certain ? ""
                                     : "some of its inventory could not be read"};
  };
  const auto earlier = baseline ? baseline->own(node, amount) : std::nullopt;
  if (auto shortage = short_of(earlier, "baseline", false)) return shortage;
  const bool by_design = peers.may_be_by_design(node, amount);
  if (by_design && earlier) return std::nullopt;
  if (auto shortage = short_of(peers.usual(node, amount), "peers", by_design)) return shortage;
  if (!baseline || earlier) return std::nullopt;
  return short_of(baseline->usual(node, amount), "baseline",
                  baseline->may_be_by_design(node, amount));
}

/// A link has two ends, so a GPU that loses its links takes one from each of the others. Only the
/// GPUs that have lost the most are named. A node that lacks a GPU lacks its links too,
/// and one that lacks a NIC lacks its ports.
void keep_causes(std::vector<Shortage>& shortages) {
  std::map<std::string_view, double> most;
  for (const Shortage& shortage : shortages) {
    most[shortage.amount->check] = std::max(most[shortage.amount->check], shortage.missing());
  }
  std::erase_if(shortages, [&](const Shortage& shortage) {
    const std::string_view check = shortage.amount->check;
    if (check == ports_check) return most[nics_check] >= shortage.missing();
    return check == gpu_links_check && (most[gpus_check] > 0 || shortage.missing() < most[check]);
  });
}

void report(Comparison& comparison, NodeOutcome& outcome, const Shortage& shortage) {
  const Amount& amount = *shortage.amount;
  const bool of_peers = shortage.against == "peers";
  const std::string detail = fmt::format(
      "{} has {:g} {}, and {} {:g}", amount.device == "node" ? "it" : amount.device, amount.value,
      amount.unit, of_peers ? "comparable nodes have" : "the baseline has", shortage.reference);
  const Verdict verdict = shortage.doubt.empty() ? Verdict::fail : Verdict::unknown;
  outcome.add({inventory_row, amount.value / shortage.reference, verdict});
  outcome.worsen(verdict, shortage.doubt.empty() ? detail : detail + "; " + shortage.doubt);
  if (verdict != Verdict::fail) return;
  comparison.outliers.push_back({outcome.node->host, std::string(amount.device),
                                 std::string(amount.pci), std::string(amount.check),
                                 std::string(amount.unit), amount.value,
                                 of_peers ? std::optional(shortage.reference) : std::nullopt,
                                 shortage.against, shortage.reference, detail});
}

/// A pair whose links are down is routed over PCIe, and so lands in a series of its own. It is held
/// to the series that the same pair has on `intact`, a like node with all its links.
void hold_pairs_to_usual_links(Comparison& comparison, NodeOutcome& outcome, const Node& intact) {
  std::map<std::pair<std::string_view, std::string_view>, const Result*> usual;
  for (const Result& result : intact.results)
    usual[{result.series->check, result.device}] = &result;
  for (const Result& result : outcome.node->results) {
    const auto same = usual.find({result.series->check, result.device});
    if (same == usual.end() || same->second->series == result.series || !result.value) continue;
    if (const Group* own = comparison.group_of(result);
        own == nullptr || result.value < std::max(own->limit, result.threshold)) {
      continue;  // it is no speed, or is an outlier already
    }
    const Group* group = comparison.group_of(*same->second);
    if (group == nullptr || *result.value >= std::max(group->limit, group->threshold)) continue;
    const double median = group->spread.median;
    outcome.add({result.series->check, *result.value / median, Verdict::fail});
    comparison.outliers.push_back(
        {outcome.node->host, std::string(result.device), std::string(result.pci),
         result.series->check, result.series->unit, result.value, median, "peers", median,
         fmt::format("{} {} is {} of the {} that the same GPUs reach on comparable nodes",
                     proving::figure(*result.value), result.series->unit,
                     proving::percent(*result.value / median), proving::figure(median))});
  }
}

}  // namespace

void judge_equipment(Comparison& comparison, const Fleet* baseline) {
  const Census peers(*comparison.fleet);
  std::optional<Census> accepted;
  if (baseline != nullptr) accepted.emplace(*baseline);

  const auto kind_of = [](const NodeOutcome& outcome) {
    return std::tuple(outcome.model, outcome.node->equipment.gpus, outcome.node->equipment.layout);
  };
  std::map<decltype(kind_of(comparison.nodes.front())), const Node*> intact;
  std::vector<NodeOutcome*> short_of_links;
  // A shortage is often the cause of slow speeds, so it is listed before them.
  auto slow = std::exchange(comparison.outliers, {});
  for (NodeOutcome& outcome : comparison.nodes) {
    const Node& node = *outcome.node;
    outcome.model = peers.model_of(node);
    if (node.equipment.amounts.empty()) continue;
    std::vector<Shortage> shortages;
    for (const Amount& amount : node.equipment.amounts) {
      if (auto shortage = find_shortage(node, amount, peers, accepted))
        shortages.push_back(*std::move(shortage));
    }
    keep_causes(shortages);
    for (const Shortage& shortage : shortages) report(comparison, outcome, shortage);
    if (shortages.empty()) {
      outcome.add({.check = inventory_row});
      if (outcome.verdict == Verdict::pass) intact.emplace(kind_of(outcome), &node);
    } else if (shortages.front().amount->check == gpu_links_check &&
               shortages.front().doubt.empty()) {
      short_of_links.push_back(&outcome);
    }
  }
  std::ranges::move(slow, std::back_inserter(comparison.outliers));
  for (NodeOutcome* outcome : short_of_links) {
    const auto like = intact.find(kind_of(*outcome));
    if (like != intact.end()) hold_pairs_to_usual_links(comparison, *outcome, *like->second);
  }
}

}  // namespace gpuyard::fleet
