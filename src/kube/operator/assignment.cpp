#include "kube/operator/assignment.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace gpuyard::kube_operator {
namespace {

std::optional<Problem> own_fault(const DeviceConfig& config, const OperatorSettings& settings) {
  if (!settings.namespaces.contains(config.space)) {
    // Whoever may write a DeviceConfig can load a kernel module.
    const std::vector listed(settings.namespaces.begin(), settings.namespaces.end());
    return Problem{
        "NamespaceNotServed",
        fmt::format("DeviceConfigs are served only in {}; move this one there, or add {} to "
                    "the chart's namespaces",
                    join(listed, ", "), config.space)};
  }
  if (!config.invalid.empty()) return Problem{"ValidationError", config.invalid};
  return std::nullopt;
}

class ConflictResolver {
 public:
  explicit ConflictResolver(const std::vector<Assignment>& all) {
    for (const auto& assignment : all) by_key_[assignment.config.key()] = &assignment.config;
  }

  /// Refuses the assignment, or gives it its nodes.
  void judge(Assignment& assignment) {
    const std::string key = assignment.config.key();
    for (const Node* node : assignment.selected) {
      const std::string rival = owner_of(*node);
      if (!rival.empty() && rival != key) assignment.skipped[node->name] = rival;
    }
    if (!assignment.skipped.empty() && assignment.skipped.size() == assignment.selected.size()) {
      const auto& [node, rival] = *assignment.skipped.begin();
      return refuse(assignment, fmt::format("the node {} belongs to {}", node, rival));
    }
    for (const DeviceConfig* earlier : accepted_) {
      if (assignment.selected.empty() && selects(earlier->selector, assignment.config.selector)) {
        return refuse(assignment, "every node that it can select belongs to " + earlier->key());
      }
    }
    accepted_.push_back(&assignment.config);
    for (Node* node : assignment.selected) {
      if (assignment.skipped.contains(node->name)) continue;
      promised_[node] = key;
      const std::string holder = holder_of(*node);
      if (holder.empty() || holder == key) assignment.nodes.push_back(node);
    }
  }

 private:
  /// Returns the node's holder if that still selects the node, or else its next holder.
  [[nodiscard]] std::string owner_of(const Node& node) const {
    const auto holder = by_key_.find(holder_of(node));
    if (holder != by_key_.end() && !holder->second->deleting() &&
        selects(holder->second->selector, node.labels)) {
      return holder->first;
    }
    const auto promised = promised_.find(&node);
    return promised == promised_.end() ? "" : promised->second;
  }

  static void refuse(Assignment& assignment, const std::string& why) {
    assignment.refusal = {"SelectorOverlap", why + "; a node can have only one DeviceConfig"};
  }

  std::map<std::string, const DeviceConfig*> by_key_;
  std::vector<const DeviceConfig*> accepted_;
  std::map<const Node*, std::string> promised_;
};

}  // namespace

std::string holder_of(const Node& node) {
  return value_of(node.annotations, names::held_by);
}

std::vector<Assignment> assign(std::vector<DeviceConfig> configs, std::vector<Node>& nodes,
                               const OperatorSettings& settings) {
  std::multimap<std::string, DeviceConfig*> by_age;
  for (auto& config : configs) {
    by_age.emplace(text_at(config.source, "metadata.creationTimestamp"), &config);
  }
  std::vector<Assignment> all;
  for (const auto& [created, config] : by_age) {
    Assignment& assignment = all.emplace_back(Assignment{.config = std::move(*config)});
    assignment.refusal = own_fault(assignment.config, settings);
    for (auto& node : nodes) {
      if (selects(assignment.config.selector, node.labels)) assignment.selected.push_back(&node);
    }
  }
  ConflictResolver resolver(all);
  for (auto& assignment : all) {
    if (assignment.active()) resolver.judge(assignment);
  }
  return all;
}

}  // namespace gpuyard::kube_operator
