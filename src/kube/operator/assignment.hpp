#pragma once

#include "kube/operator/config/device_config.hpp"
#include "kube/operator/node.hpp"
#include "kube/operator/problem.hpp"
#include "kube/operator/settings.hpp"

namespace gpuyard::kube_operator {

/// An Assignment is a DeviceConfig with its nodes.
struct Assignment {
  DeviceConfig config;
  /// The objects of a refused DeviceConfig stay as they are, because a wrong edit must not take
  /// GPUs away.
  std::optional<Problem> refusal;
  std::vector<Node*> selected;
  /// These are the selected nodes that no other DeviceConfig has, or still has to release.
  std::vector<Node*> nodes;
  /// This maps each selected node that belongs to another DeviceConfig to that one's key().
  Labels skipped;

  [[nodiscard]] bool active() const { return !refusal && !config.deleting(); }
};

/// Assigns nodes to the DeviceConfigs, which are returned oldest first. Where selectors overlap,
/// the DeviceConfig that holds the node keeps it, or else the older one gets it. The other one
/// skips that node, and is refused only if it is left with none.
std::vector<Assignment> assign(std::vector<DeviceConfig> configs, std::vector<Node>& nodes,
                               const OperatorSettings& settings);

/// Returns the key() of the DeviceConfig that holds the node, or "".
std::string holder_of(const Node& node);

}  // namespace gpuyard::kube_operator
