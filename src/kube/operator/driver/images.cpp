#include "kube/operator/driver/images.hpp"

#include <fmt/format.h>

#include <array>

#include "base/text.hpp"
#include "kube/operator/driver/revision.hpp"
#include "kube/operator/workloads.hpp"

namespace gpuyard::kube_operator {

DriverImages::DriverImages(const DeviceConfig& config, Children& children)
    : config_(config), children_(children), reported_(children.serves(names::kmm_images)) {
  const Json module = children.find(names::kmm_module, config.name);
  builds_abandoned_ = at(module, "metadata.annotations").contains(names::abandoned_builds);
  const Json report = children.find(names::kmm_images, config.name);
  for (const Json& entry : at(report, "status.imagesStates").items()) {
    states_[text_at(entry, "image")] = text_at(entry, "status");
  }
}

bool DriverImages::needs_pod(const std::string& image) const {
  return !reported_ || (builds_abandoned_ && value_of(states_, image) == "Exists");
}

bool DriverImages::exists(const std::string& image) const {
  if (!needs_pod(image)) return value_of(states_, image) == "Exists";
  const PodState* pod = children_.pod(image_check_pod(config_, image).name);
  return pod != nullptr && pod->image_pulled;
}

std::set<std::string> DriverImages::unfinished(const Json& module,
                                               const std::vector<Node*>& nodes) const {
  std::set<std::string> kernels;
  for (const Node* node : nodes) kernels.insert(kernel_of(*node));
  std::set<std::string> found;
  for (const auto& kernel : kernels) {
    const std::string image =
        expand_image(text_at(mapping_for(module, kernel), "containerImage"), config_, kernel);
    if (reported_ && !image.empty() && value_of(states_, image) != "Exists") found.insert(image);
  }
  return found;
}

void DriverImages::check(const std::set<std::string>& images) {
  std::set<std::string> wanted;
  for (const auto& image : images) {
    if (!needs_pod(image)) continue;
    const Child pod = image_check_pod(config_, image);
    wanted.insert(pod.name);
    children_.start_pod(pod);
  }
  const std::string id = config_.id();
  for (const auto& [name, pod] : children_.pods()) {
    if (pod.component == "image-check" && pod.config_id == id && !wanted.contains(name)) {
      children_.remove_pod(name);
    }
  }
}

bool DriverImages::works_on_images(const PodState& pod) const {
  if (!pod.component.empty())
    return pod.component == "image-check" && pod.config_id == config_.id();
  return std::ranges::any_of(std::array{"-pull-pod-", "-build-", "-sign-"}, [&](const char* role) {
    return pod.name.starts_with(config_.name + role);
  });
}

std::string DriverImages::pod_trouble() const {
  for (const auto& [name, pod] : children_.pods()) {
    if (!pod.trouble.empty() && works_on_images(pod)) {
      return fmt::format(" (the pod {}: {})", name, pod.trouble);
    }
  }
  return "";
}

/// Names a failed build, with the command that shows its log, or returns "".
std::string DriverImages::failed_build(const Api& api, bool openshift) const try {
  const kube_api::Selector of_module{"kmm.node.kubernetes.io/module.name=" + config_.name};
  for (const auto& [name, pod] : children_.pods()) {
    const bool builds = pod.component.empty() && !contains(name, "-pull-pod-");
    if (!openshift && builds && pod.phase == "Failed" && works_on_images(pod)) {
      return fmt::format("the pod {0} has failed; read `kubectl logs -n {1} {0}`", name,
                         config_.space);
    }
  }
  if (!openshift) return "";
  for (const Json& build : api.client.list({names::build, config_.space}, of_module)) {
    const std::string phase = text_at(build, "status.phase");
    if (phase != "Failed" && phase != "Error" && phase != "Cancelled") continue;
    return fmt::format("the Build {0} has failed; read `oc logs -n {1} build/{0}`",
                       text_at(build, "metadata.name"), config_.space);
  }
  return "";
} catch (const kube_api::ApiError& error) {
  if (error.status != 404) throw;
  return "";
}

std::optional<Problem> DriverImages::failure(const Api& api, bool openshift,
                                             const std::set<std::string>& images) const {
  for (const auto& image : images) {
    const PodState* check = children_.pod(image_check_pod(config_, image).name);
    if (reported_ && check != nullptr && !check->image_pulled && !check->trouble.empty()) {
      return Problem{
          "DriverBuildFailed",
          fmt::format("KMM reports the image {0} as built, but it cannot be pulled ({1}); to "
                      "have it built, run: kubectl delete -n {2} modulebuildsignconfigs/{3} "
                      "moduleimagesconfigs/{3}",
                      image, check->trouble, config_.space, config_.name)};
    }
    const bool given_up = value_of(states_, image) == "DoesNotExist";
    if (exists(image) || (reported_ && !given_up)) continue;
    std::string build = failed_build(api, openshift);
    if (build.empty() && !given_up) continue;
    if (build.empty()) {
      build = fmt::format("read the log of KMM's {} {}-build-* in {}", openshift ? "Build" : "pod",
                          config_.name, config_.space);
    }
    return Problem{"DriverBuildFailed",
                   fmt::format("KMM could not build or find the image {}, so no node is given it: "
                               "{}, and then correct the driver's version or build settings",
                               image, build)};
  }
  if (std::ranges::all_of(images, [&](const std::string& image) { return exists(image); })) {
    return std::nullopt;
  }
  for (const auto& [name, pod] : children_.pods()) {
    if (!pod.unschedulable || !works_on_images(pod)) continue;
    return Problem{"DriverImageBlocked",
                   fmt::format("the pod {}, which the driver's image waits for, has no node to run "
                               "on: {} Lift the taint of one node until the image exists",
                               name, pod.trouble)};
  }
  return std::nullopt;
}

}  // namespace gpuyard::kube_operator
