#pragma once

#include "kube/operator/driver/module.hpp"
#include "kube/operator/problem.hpp"

namespace gpuyard::kube_operator {

/// Findings holds what one pass found out about a DeviceConfig.
struct Findings {
  /// A refused DeviceConfig's objects and nodes stay as they are.
  std::optional<Problem> refusal;
  std::vector<Problem> problems;
  /// These are conditions, by type, that are worth knowing and are no error.
  std::map<std::string, Problem> notices;

  DriverPlan driver;
  Labels waiting;  ///< This maps each node whose work has not started to what it waits for.
  Json agents;     ///< This is the agents' DaemonSet, if it exists.
  std::int64_t agents_ready = 0;
  std::vector<std::string> without_agent;  ///< These nodes should have a ready agent, and do not.
  std::optional<Problem> no_offer;         ///< This is set while no node offers a GPU.
  bool incomplete = false;                 ///< The pass has left some of its work to the next one.
  std::string blacklist;                   ///< This names the MachineConfigs in force.
};

}  // namespace gpuyard::kube_operator
