#pragma once

#include <set>

#include "base/json.hpp"
#include "gpuyard/deadline.hpp"

namespace gpuyard::kube_operator {

/// AgentSettings holds what the installer, rather than a DeviceConfig, decides about the agent's
/// pods.
struct AgentSettings {
  std::string host_root = "/";
  std::string kubelet_directory = "/var/lib/kubelet";
  std::string image_pull_policy;
  std::string runtime_class;  ///< This applies to the DeviceConfigs that have no AMD GPUs.
  std::string test_image;     ///< The agent runs this image where it is a test runner.
  std::string priority_class = "system-node-critical";
  bool ipv6 = false;
  bool host_port = false;  ///< The metrics of amd.io are also served on a port of the node.
  std::vector<std::string> arguments;
  Json environment;
  Json resources;
  Json tolerations;
  Json pull_secrets;
};

/// Parses the chart's `agent` values, given as JSON. Throws InputError.
AgentSettings parse_agent_settings(const std::string& text);

struct OperatorSettings {
  std::set<std::string> namespaces;  ///< DeviceConfigs are served in these namespaces.
  std::string image;                 ///< This image holds gpuyard-kube.
  AgentSettings agent;
  /// This is gpuyard-kube itself, which checks the agents' flags. If it is empty, nothing does.
  std::string agent_program;
  bool discovery = true;       ///< The operator finds GPU nodes, as Node Feature Discovery would.
  Seconds step_timeout{3600};  ///< This applies to each step of an upgrade after the drain.

  std::string lease_namespace;
  Seconds lease_span{15};
};

}  // namespace gpuyard::kube_operator
