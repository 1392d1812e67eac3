#pragma once

#include "kube/operator/children.hpp"
#include "kube/operator/node.hpp"
#include "kube/operator/problem.hpp"
#include "kube/operator/settings.hpp"

/// There are two ways to keep the in-tree driver from loading at boot.
namespace gpuyard::kube_operator {

/// AMD's field driver.blacklist puts a file on each GPU node, and reboots nothing. This function
/// takes one step towards the node having `file` in /etc/modprobe.d, or none if `file` is "". It
/// notes the result in the node's annotations, which the caller writes. Returns the pod that does
/// the work, if that is not done.
const PodState* keep_modprobe_file(Children& children, const DeviceConfig& config,
                                   const OperatorSettings& settings, Node& node,
                                   const std::string& file);

/// Our own annotation asks for MachineConfigs. Creating or deleting one reboots every node of its
/// pool, so the operator never deletes one. It reads them only when a DeviceConfig asks, because
/// the chart grants nothing on them by default.
class MachineConfigs {
 public:
  explicit MachineConfigs(Api api) : api_(std::move(api)) {}

  /// Ensures that the pool of each node has such a MachineConfig, the operator's or the user's.
  /// Returns their names, and adds to `problems` what it cannot or may not do.
  std::string provide(const DeviceConfig& config, const std::vector<Node*>& nodes, bool single_node,
                      std::vector<Problem>& problems);

  /// Returns the names of those that the operator has written, as far as it may read them.
  [[nodiscard]] std::vector<std::string> written() const;

 private:
  void read();
  [[nodiscard]] std::string pool_of(const Node& node) const;
  std::string provide(const std::string& pool, bool allowed);

  Api api_;
  std::vector<Json> configs_;
  std::vector<Json> pools_;
  Deadline stale_ = Deadline::after(Seconds(0));
};

}  // namespace gpuyard::kube_operator
