#pragma once

#include "kube/operator/children.hpp"
#include "kube/operator/node.hpp"
#include "kube/operator/settings.hpp"

/// These functions build the manifests of the pods that a DeviceConfig runs.
namespace gpuyard::kube_operator {

/// AgentContext holds what shapes the agent's pod beyond the DeviceConfig and the chart.
struct AgentContext {
  bool has_module = false;  ///< KMM still has a driver on the nodes, whatever the spec says.
  bool has_amd_nodes = false;
};

std::string agent_name(const ConfigName& config);

/// Returns the name of the pod in which KMM loads or unloads the node's driver.
std::string kmm_worker_name(const ConfigName& config, const Node& node);

Child agent_daemon_set(const DeviceConfig& config, const OperatorSettings& settings,
                       const AgentContext& context = {});
std::vector<std::string> command_of(const Child& daemon_set);
Json agent_tolerations(const DeviceConfig& config, const OperatorSettings& settings);

/// Returns whether the labels, of a node or a selector, include one that marks AMD's GPUs.
bool names_amd_gpus(const Labels& labels);

/// Returns whether the DeviceConfig's selector needs a label that Node Feature Discovery would set.
bool needs_discovery(const DeviceConfig& config);

/// Returns the DaemonSet that sets those labels on every node that no DeviceConfig holds yet. One
/// DaemonSet serves all DeviceConfigs, so it has the `tolerations` of all.
Child discovery_daemon_set(const DeviceConfig& config, const OperatorSettings& settings,
                           const Json& tolerations);

Child metrics_service(const DeviceConfig& config, const MetricsSpec& metrics);
Child service_monitor(const DeviceConfig& config, const MetricsSpec& metrics, const Json& endpoint);

/// Returns a pod that reboots the node, unless the node's boot id has changed in the meantime.
Child reboot_pod(const DeviceConfig& config, const OperatorSettings& settings, const Node& node);

/// Returns a pod that writes or removes a file of /etc/modprobe.d that blacklists the driver. It
/// leaves alone a file that neither this operator nor AMD's has written.
Child modprobe_pod(const DeviceConfig& config, const OperatorSettings& settings, const Node& node,
                   const std::string& file, bool present);

/// Returns a pod that does nothing but have one of the DeviceConfig's nodes pull a driver image.
Child image_check_pod(const DeviceConfig& config, const std::string& image);

}  // namespace gpuyard::kube_operator
