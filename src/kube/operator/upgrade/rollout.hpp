#pragma once

#include "kube/operator/driver/module.hpp"
#include "kube/operator/upgrade/node_work.hpp"
#include "kube/operator/upgrade/profiles.hpp"
#include "kube/operator/upgrade/progress.hpp"

namespace gpuyard::kube_operator {

struct RolloutContext {
  const DeviceConfig& config;
  const DriverPlan& plan;
  NodeWork& work;
  Profiles profiles;
  Json agent_tolerations;
  /// This many nodes have left the DeviceConfig in the middle of their work, and are still tainted.
  int leaving_unavailable = 0;
  bool module_loads_driver = false;  ///< A Module exists, or will, that loads the GPU driver.
  std::int64_t now = 0;
  Seconds step_timeout{3600};

  /// Returns the revision that the node should have, or "" for the host's own driver.
  [[nodiscard]] std::string target(const Node& node) const;

  /// Returns whether KMM has loaded the revision that the node's label asks for.
  [[nodiscard]] bool loaded(const Node& node) const;
};

/// A Rollout decides which of a DeviceConfig's nodes get a new driver or new partitions, and when.
/// steps.hpp has what then happens to each.
class Rollout {
 public:
  /// The policy's limits are counted over `nodes`.
  Rollout(const RolloutContext& context, const std::vector<Node*>& nodes);

  /// Returns the node in its next state.
  [[nodiscard]] Node advance(Node node);

  /// This maps each node that needs work which has not started to what it waits for.
  [[nodiscard]] const Labels& waiting() const { return waiting_; }

  /// A Forecast says what will be done to a node once its turn comes.
  struct Forecast {
    std::string action;  ///< This is "reload", "partition" or "report".
    std::string detail;
    NodeWork::Drain drain;
  };
  [[nodiscard]] std::optional<Forecast> forecast(Node node) const;

 private:
  /// Returns false if the node's driver needs a staged change.
  bool settle_driver(Node& node) const;
  void start_upgrade(Node& node);
  void start_partitioning(Node& node, std::vector<kube::CardModes> modes);
  void start(Node& node, Progress& progress);

  /// Returns the modes that the node's profile asks for, if it lacks them and they are worth a try.
  std::vector<kube::CardModes> review_profile(Node& node) const;

  [[nodiscard]] bool has_profile(const Node& node) const;
  [[nodiscard]] bool automatic(const Node& node) const;
  [[nodiscard]] bool in_service(const Node& node) const;
  [[nodiscard]] std::string obstacle(const Node& node) const;

  const RolloutContext& context_;
  const DeviceConfig& config_;
  const UpgradePolicy& policy_;
  std::string id_;
  std::string version_label_;
  std::string ready_label_;
  Labels waiting_;
  int active_ = 0;
  int failed_ = 0;
  int unavailable_ = 0;
  int max_unavailable_ = 0;
};

/// Gives a node the label by which the DeviceConfig's Module selects it. A node that the agent
/// could not run on gets it only if it has the driver already.
void select_for_driver(Node& node, const DeviceConfig& config, const Json& agent_tolerations);

/// Sets AMD's state label of the partition profile to "failure", and notes why. `modes` are those
/// that were tried, which are not tried again while the label stays.
void fail_profile(Node& node, const std::vector<kube::CardModes>& modes, const std::string& why);

/// Returns why the node's profile has failed, or "".
std::string profile_failure(const Node& node);

}  // namespace gpuyard::kube_operator
