#pragma once

#include "kube/operator/cluster.hpp"
#include "kube/operator/upgrade/gpu_holders.hpp"

namespace gpuyard::kube_operator {

/// A Release removes from nodes what the operator and its pods wrote. It evicts nothing: a driver
/// stays for as long as a pod holds it, and the node's annotation names those pods.
class Release {
 public:
  Release(Cluster& cluster, const OperatorSettings& settings, GpuHolders& holders)
      : cluster_(cluster), settings_(settings), holders_(holders) {}

  /// Stops the node's agent, removes what the agent wrote once it is gone, and then has KMM unload
  /// the driver. Call this again for as long as the node has a holder. If another DeviceConfig is
  /// `next`, the node stays held until the driver is really gone.
  void free(Node& node, bool next);

  /// Does the same for the labels that discovery has set. Returns whether they are gone.
  bool undiscover(Node& node);

 private:
  /// Returns whether the component's pod still runs, in which case it would write its labels again.
  [[nodiscard]] bool still_runs(const Node& node, const char* component) const;

  /// Each of these changes `wanted`, and returns whether its part is gone from the node.
  bool remove_modprobe_file(Node& wanted, const ConfigName& holder, Children& children);
  bool remove_driver(Node& wanted, const ConfigName& holder, const Children* children, bool next);

  Cluster& cluster_;
  const OperatorSettings& settings_;
  GpuHolders& holders_;
};

}  // namespace gpuyard::kube_operator
