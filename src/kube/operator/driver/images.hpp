#pragma once

#include "kube/operator/driver/module.hpp"
#include "kube/operator/problem.hpp"

namespace gpuyard::kube_operator {

/// DriverImages knows which of a DeviceConfig's driver images exist. KMM reports that from 2.4, in
/// a ModuleImagesConfig. Under an older KMM, and once a build has been abandoned, a pod
/// of the operator tries to pull the image.
class DriverImages {
 public:
  DriverImages(const DeviceConfig& config, Children& children);

  [[nodiscard]] bool exists(const std::string& image) const;

  /// Returns those of the Module's images for these nodes that KMM has not reported as built.
  [[nodiscard]] std::set<std::string> unfinished(const Json& module,
                                                 const std::vector<Node*>& nodes) const;

  /// Runs a pod for each of these images that needs one, and removes the others' pods.
  void check(const std::set<std::string>& images);

  /// Returns why one of these images will not come to exist without help, if that is known.
  [[nodiscard]] std::optional<Problem> failure(const Api& api, bool openshift,
                                               const std::set<std::string>& images) const;

  /// Returns what a pod that pulls or builds an image reports, as " (the pod ...)", or "".
  [[nodiscard]] std::string pod_trouble() const;

 private:
  [[nodiscard]] bool needs_pod(const std::string& image) const;
  [[nodiscard]] bool works_on_images(const PodState& pod) const;
  [[nodiscard]] std::string failed_build(const Api& api, bool openshift) const;

  const DeviceConfig& config_;
  Children& children_;
  bool reported_;
  bool builds_abandoned_ = false;
  Labels states_;  ///< This maps each image to the state that KMM reports.
};

}  // namespace gpuyard::kube_operator
