#pragma once

#include "kube/operator/assignment.hpp"
#include "kube/operator/findings.hpp"

/// These functions name the causes of a DeviceConfig not being ready, from what the cluster's other
/// controllers report.
namespace gpuyard::kube_operator {

/// Finds out why agents do not run, and counts those that do. `nodes` are all of the cluster's.
void explain_agents(const Assignment& assignment, const Children& children,
                    const std::vector<Node>& nodes, const OperatorSettings& settings,
                    Findings& findings);

/// Finds out whether any node offers a GPU, and why none does. A ready agent is no evidence of
/// that, since it also waits for a driver that is missing.
void explain_offer(const Assignment& assignment, const Children& children,
                   const kube_api::Client& client, Findings& findings);

/// Finds the nodes whose driver, upgrade or partition profile has failed. `image_trouble` is what a
/// pod that works on the images reports.
void explain_nodes(const Assignment& assignment, const Children& children,
                   const std::string& image_trouble, Seconds step_timeout, Findings& findings);

/// Names the nodes that have left the DeviceConfig and still have its driver, if there are any.
std::optional<Problem> driver_in_use(const ConfigName& config, const std::vector<Node>& nodes);

}  // namespace gpuyard::kube_operator
