#include "kube/operator/release.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "kube/common/log.hpp"
#include "kube/operator/assignment.hpp"
#include "kube/operator/driver/blacklist.hpp"
#include "kube/operator/driver/module.hpp"
#include "kube/operator/upgrade/progress.hpp"

namespace gpuyard::kube_operator {
namespace {

void remove_listed_labels(Node& node, const char* annotation) {
  for (const std::string keys = value_of(node.annotations, annotation);
       auto key : split(keys, ',')) {
    // An agent writes that list, and must not reach through us a label that it may not touch.
    for (const char* prefix :
         {"amd.com/gpu.", "beta.amd.com/gpu.", "nvidia.com/gpu.", "gpuyard.io/",
          "metricsexporter.amd.com.gpu.", names::pci_feature, names::gpu_feature,
          names::virtual_gpu_feature, names::nvidia_feature}) {
      if (key.starts_with(prefix)) node.labels.erase(std::string(key));
    }
  }
  node.annotations.erase(annotation);
}

}  // namespace

bool Release::still_runs(const Node& node, const char* component) const {
  // A dead node's pods stay for ever, so one that is well past its grace period counts as gone.
  const std::string long_ago = timestamp(seconds_now() - 30);
  return node.ready && std::ranges::any_of(cluster_.children, [&](const auto& space) {
           const PodState* pod = space.second.pod_on(node.name, component);
           return pod != nullptr && (pod->deletion_due.empty() || pod->deletion_due >= long_ago);
         });
}

bool Release::remove_modprobe_file(Node& wanted, const ConfigName& holder, Children& children) {
  DeviceConfig config;
  static_cast<ConfigName&>(config) = holder;
  const std::string file = wanted.annotation(names::modprobe_written);
  try {
    const PodState* pod = keep_modprobe_file(children, config, settings_, wanted, "");
    if (pod == nullptr) return true;
    const bool overdue = !pod->created.empty() && pod->created < timestamp(seconds_now() - 60);
    if (!overdue && pod->phase != "Failed" && wanted.ready) return false;
  } catch (const kube_api::ApiError& error) {
    // The server refuses the pod once the chart's account is gone, or the namespace is going.
    if (error.status != 403 || file.empty()) throw;
    kube::log_line(error.what());
  }
  if (wanted.annotations.erase(names::modprobe_written) > 0) {
    kube::log_line(fmt::format("cannot remove /etc/modprobe.d/{} from {}; remove it yourself", file,
                               wanted.name));
    wanted.annotations[names::modprobe_left] = file;
  }
  return false;
}

bool Release::remove_driver(Node& wanted, const ConfigName& holder, const Children* children,
                            bool next) {
  if (children != nullptr && !children->synced()) return false;
  const bool loaded =
      wanted.has(holder.ready_label()) &&
      (children == nullptr || loads_driver(children->find(names::kmm_module, holder.name)));
  if (loaded && wanted.has(holder.version_label())) {
    if (wanted.annotations.contains(names::driver_in_use) && holders_.busy(wanted.name))
      return false;
    if (const auto pods = holders_.on(wanted.name); !pods.empty()) {
      wanted.annotations[names::driver_in_use] = some_of(pods, 3);
      return false;
    }
  }
  withdraw_driver(wanted, holder);
  return !loaded || !next;
}

void Release::free(Node& node, bool next) {
  const auto holder = ConfigName::parse(holder_of(node));
  Children* children = holder ? cluster_.children_of(holder->space) : nullptr;
  Node wanted = node;
  if (auto progress = Progress::of(node); progress || node.has(names::config_label)) {
    if (const PodState* pod =
            children != nullptr ? children->pod_on(node.name, "reboot") : nullptr) {
      children->remove_pod(pod->name);
    }
    if (progress) progress->end(wanted);
    wanted.labels.erase(names::config_label);
    wanted.labels.erase(names::agent_paused);
    cluster_.update(node, wanted);
    wanted = node;
  }
  if (still_runs(node, "agent")) return;
  remove_listed_labels(wanted, names::agent_labels);
  wanted.conditions.clear();
  for (const char* annotation :
       {kube::PartitionModes::annotation, kube::PartitionResult::annotation,
        kube::TestRequest::annotation, kube::TestResult::annotation, names::profile_failure}) {
    wanted.annotations.erase(annotation);
  }
  const bool file_gone =
      !holder || children == nullptr || remove_modprobe_file(wanted, *holder, *children);
  const bool driver_gone = !holder || remove_driver(wanted, *holder, children, next);
  if (file_gone && driver_gone) wanted.annotations.erase(names::held_by);
  cluster_.update(node, wanted);
}

bool Release::undiscover(Node& node) {
  if (still_runs(node, "discovery")) return false;
  Node wanted = node;
  remove_listed_labels(wanted, names::discovery_labels);
  cluster_.update(node, wanted);
  return true;
}

}  // namespace gpuyard::kube_operator
