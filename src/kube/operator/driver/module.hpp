#pragma once

#include "kube/operator/children.hpp"
#include "kube/operator/node.hpp"

namespace gpuyard::kube_operator {

/// A DriverPlan says how KMM is to install the out-of-tree driver on a DeviceConfig's nodes.
struct DriverPlan {
  std::string version;
  std::string revision;  ///< This is the Module's version, which revision.hpp explains.
  /// These are the Dockerfiles and then the Module, if any node needs them.
  std::vector<Child> children;
  Labels images;       ///< This maps each node that gets the driver to its image.
  Labels unsupported;  ///< This maps each other node to the reason and the remedy.
  bool uses_internal_registry = false;
  bool taints_unload = false;  ///< The Module had to keep tolerations that some taints get past.
};

struct ModuleContext {
  bool openshift = false;
  /// KMM before 2.4, and the fork in AMD's chart, reload the driver on every node when the Module's
  /// tolerations change.
  bool tolerations_are_fixed = false;
  Json live;  ///< This is the Module as it stands, which may be that of AMD's operator.
  /// These nodes have left the DeviceConfig, and keep its driver until their pods have ended.
  std::vector<Node*> leaving;
  /// KMM has not reported these images of the live Module as built.
  std::set<std::string> unfinished_images;
};

/// Plans the driver. Applying the plan makes KMM build images, and reloads no node's driver.
DriverPlan plan_driver(const DeviceConfig& config, const std::vector<Node*>& nodes,
                       const ModuleContext& context);

Json module_selector(const ConfigName& config);

/// Returns whether a Module loads the GPU driver. With its driver turned off, AMD's operator has
/// made Modules that load nothing.
bool loads_driver(const Json& module);

}  // namespace gpuyard::kube_operator
