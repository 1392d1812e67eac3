#pragma once

#include "kube/operator/config/device_config.hpp"
#include "kube/operator/node.hpp"

/// KMM reloads the driver, at once and with no drain, on every node whose version label equals the
/// Module's version whenever the image or a modprobe setting changes. It leaves the other nodes
/// alone. So the Module's version is a revision: the driver's version, with a suffix where that is
/// needed to keep new settings from the nodes that have the old ones.
namespace gpuyard::kube_operator {

/// Returns the node's kernel as KMM matches it, which is without a plus sign at its end.
std::string kernel_of(const Node& node);

/// Returns the Module's mapping for a kernel, or null.
const Json& mapping_for(const Json& module, const std::string& kernel);

/// Fills in the variables of an image's name, as KMM does.
std::string expand_image(std::string image, const ConfigName& config, const std::string& kernel);

std::string revision_of(const Json& module);

/// Returns the driver's version that a revision stands for.
std::string driver_version(const std::string& revision);

/// LoadSettings digests what a Module has KMM load on a node, apart from the driver's version.
class LoadSettings {
 public:
  LoadSettings(ConfigName config, Json module)
      : config_(std::move(config)), module_(std::move(module)) {}

  /// Returns "" if the Module has no mapping for the node.
  const std::string& of(const Node& node);

  /// Notes on the node which settings its version label stands for. The note outlasts the Module's
  /// change to another revision, and tells whether it is safe to change back.
  void record(Node& node);

  /// Returns whether the node's note says that its driver was loaded with these settings.
  bool are_loaded_on(const Node& node);

 private:
  ConfigName config_;
  Json module_;
  Labels by_kernel_;
};

/// Returns a revision under which `wanted`, whose version is the driver's, reloads none of the
/// nodes. It is one that nodes already have wherever their settings allow. Unless a Module exists,
/// KMM has no settings to compare with, and so all of them do.
std::string choose_revision(const ConfigName& config, const Json& wanted,
                            const std::vector<Node*>& nodes, bool module_exists);

}  // namespace gpuyard::kube_operator
