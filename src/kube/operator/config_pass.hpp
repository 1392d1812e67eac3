#pragma once

#include "kube/operator/agent_arguments.hpp"
#include "kube/operator/assignment.hpp"
#include "kube/operator/cluster.hpp"
#include "kube/operator/driver/blacklist.hpp"
#include "kube/operator/events.hpp"
#include "kube/operator/findings.hpp"
#include "kube/operator/upgrade/cluster_work.hpp"
#include "kube/operator/upgrade/rollout.hpp"

namespace gpuyard::kube_operator {

enum class Outcome {
  settled,  ///< There is nothing to do until a mirror changes.
  waiting,  ///< The pass waits for users' pods or for time, which no mirror shows.
  failed,
};

/// A Workspace holds what the parts of a pass share. It lasts for as long as the replica leads.
struct Workspace {
  Workspace(Cluster& mirrors, const OperatorSettings& options);

  /// Runs `work` so that its failure holds up nothing else. Returns whether it succeeded.
  bool attempt(std::vector<Problem>& problems, const std::function<void()>& work);
  void wait() { outcome = std::max(outcome, Outcome::waiting); }

  Cluster& cluster;
  const OperatorSettings& settings;
  GpuHolders holders;
  MachineConfigs machine_configs;
  Events events;
  ArgumentChecker arguments;
  /// This maps each DeviceConfig to the time from which KMM has surely seen its nodes' labels.
  std::map<std::string, Deadline> labels_seen;

  std::vector<Node> nodes;  ///< This and the outcome are those of the current pass.
  Outcome outcome = Outcome::settled;
};

/// A ConfigPass reconciles one DeviceConfig that is neither refused nor being deleted.
class ConfigPass {
 public:
  ConfigPass(Workspace& workspace, const Assignment& assignment, Findings& findings);

  /// Returns why the DeviceConfig cannot work in this cluster, if it cannot. It writes nothing.
  [[nodiscard]] std::optional<Problem> refusal() const;

  /// Writes the DeviceConfig's objects, and the `shared` ones on behalf of all, and then its nodes.
  void run(const std::vector<Child>& shared);

 private:
  [[nodiscard]] Child agents() const;
  [[nodiscard]] std::optional<Problem> missing_registry() const;
  std::vector<Child> workloads();
  bool claim_nodes();
  bool apply_driver();
  void inherit_labels();
  void tend_nodes();
  void tend(Node& node, Node wanted);
  void write(Node& node, const Node& wanted);
  void forecast(const Rollout& rollout, const ClusterWork& work, const Node& node) const;

  Workspace& workspace_;
  Cluster& cluster_;
  const OperatorSettings& settings_;
  const Assignment& assignment_;
  const DeviceConfig& config_;
  Findings& findings_;
  Children& children_;
  /// This is read before any object is, so that a Module which has not arrived yet cannot be taken
  /// for a missing one.
  bool synced_;
  DriverImages images_;
  ModuleContext module_;
  Json tolerations_;
  std::vector<std::string> modprobe_failures_;
};

}  // namespace gpuyard::kube_operator
