#pragma once

#include "host/guard.hpp"
#include "kube/agent/kubelet/pod_resources.hpp"

namespace gpuyard::kube {

/// Returns the modes of every card whose vendor has partition modes that gpuyard can set.
PartitionModes partition_modes(const Inventory& inventory);

/// A PartitionSetter answers the operator's requests for partition modes.
class PartitionSetter {
 public:
  PartitionSetter(Root root, const AgentOptions& options)
      : root_(std::move(root)), options_(options) {}

  /// Takes the next step for the Node's request, and puts the last result into the state. The
  /// devices are withheld for one poll before the change starts, so that no pod can slip in.
  void update(NodeState& node_state, const NodeFacts& node, const std::vector<Tenant>& tenants);

  /// Returns whether a change is under way. GPUs then come and go, so the host must not be judged.
  bool is_changing();

  /// Returns whether a change has started whose end is_changing() has not yet seen.
  [[nodiscard]] bool has_started() const { return change_.has_value(); }

  /// Returns whether the devices are withheld for a request that has no result yet.
  [[nodiscard]] bool is_pending() const { return !announced_id_.empty(); }

 private:
  void start(const PartitionRequest& request);

  Root root_;
  const AgentOptions& options_;
  std::string announced_id_;  ///< The devices are already withheld for this request.
  std::optional<host::GuardedCall<PartitionResult>> change_;
  std::optional<PartitionResult> result_;
};

}  // namespace gpuyard::kube
