#include "kube/operator/upgrade/cluster_work.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "kube/common/log.hpp"
#include "kube/operator/workloads.hpp"

namespace gpuyard::kube_operator {
namespace {

namespace kinds = kube_api::kinds;

/// Returns the kind of the pod's controller, or "". A static pod's is "Node".
std::string controller_of(const Json& pod) {
  for (const auto& owner : at(pod, "metadata.ownerReferences").items()) {
    if (owner["controller"] == Json(true)) return text_at(owner, "kind");
  }
  return "";
}

bool is_spared(const Json& pod, const UpgradePolicy& policy) {
  return std::ranges::count(policy.spared_namespaces, text_at(pod, "metadata.namespace")) > 0;
}

bool is_stopping(const Json& pod) {
  return pod["metadata"].contains("deletionTimestamp");
}

std::string pods_to_leave(const std::vector<std::string>& pods) {
  return fmt::format("{} to leave: {}", counted(pods.size(), "pod"), some_of(pods, 3));
}

}  // namespace

std::vector<Json> ClusterWork::must_leave(const Node& node, bool reboot) const {
  std::vector<Json> pods = parts_.holders.pods_on(node.name);
  std::erase_if(pods, [&](const Json& pod) {
    if (parts_.holders.holds_gpu(pod)) return false;
    // A reboot ends every pod, and their budgets count too. But emptying a cluster's only node
    // would stop KMM and the registry, which the upgrade needs.
    const std::string controller = controller_of(pod);
    return !reboot || parts_.only_node || controller == "DaemonSet" || controller == "Node" ||
           is_spared(pod, parts_.config.driver.upgrade) ||
           at(pod, "metadata.labels")["app.kubernetes.io/name"] == Json("gpuyard");
  });
  return pods;
}

/// Returns why the policy never evicts the pod, or "".
std::string ClusterWork::why_not_evictable(const Json& pod) const {
  const UpgradePolicy& policy = parts_.config.driver.upgrade;
  const std::string controller = controller_of(pod);
  if (is_stopping(pod)) return "";
  if (controller == "Node") return "a static pod cannot be evicted; remove its manifest";
  if (is_spared(pod, policy)) return "its namespace is in ignoreNamespaces; end it yourself";
  if (controller == "DaemonSet" && !policy.evict_daemons) {
    return "it belongs to a DaemonSet; set ignoreDaemonSets to false to evict it";
  }
  if (controller.empty() && !policy.evict_bare_pods) {
    return "nothing would start it again; set nodeDrainPolicy.force to evict it";
  }
  return "";
}

/// Returns why the server has refused the eviction, or "".
std::string ClusterWork::evict(const Json& pod, bool only_ask) const try {
  if (is_stopping(pod)) return "";
  const Json& metadata = pod["metadata"];
  const int grace_seconds = parts_.config.driver.upgrade.grace_seconds;
  Json options = object({{"preconditions", picked(metadata, {"uid"})}});
  if (grace_seconds >= 0) options.set("gracePeriodSeconds", grace_seconds);
  if (only_ask) options.set("dryRun", list({"All"}));
  parts_.api.client.create(
      {kinds::pod, text_at(metadata, "namespace"), text_at(metadata, "name"), "eviction"},
      object({{"apiVersion", "policy/v1"},
              {"kind", "Eviction"},
              {"metadata", picked(metadata, {"name", "namespace"})},
              {"deleteOptions", options}}));
  if (!only_ask) kube::log_line("evicted " + name_of_pod(pod));
  return "";
} catch (const kube_api::ApiError& error) {
  if (error.status == 404 || error.status == 409) return "";
  return error.disruption_budget ? "its disruption budget allows no eviction" : error.what();
}

std::string ClusterWork::drain(const Node& node, Drain how) {
  const std::vector<Json> pods = must_leave(node, how.reboot);
  if (pods.empty()) return "";
  waits_for_pods_ = true;
  const auto refusals = [&](const auto& why) {
    std::vector<std::string> found;
    for (const Json& pod : pods) {
      const std::string reason = why(pod);
      if (!reason.empty()) found.push_back(fmt::format("{} ({})", name_of_pod(pod), reason));
    }
    return found;
  };
  // An eviction is wasted work if the node cannot be emptied anyway.
  auto remaining = refusals([&](const Json& pod) { return why_not_evictable(pod); });
  if (remaining.empty() && how.evict && !parts_.api.dry_run()) {
    remaining = refusals([&](const Json& pod) { return evict(pod, true); });
    if (remaining.empty()) remaining = refusals([&](const Json& pod) { return evict(pod, false); });
  }
  if (remaining.empty()) remaining = refusals([](const Json&) { return "stopping"; });
  return pods_to_leave(remaining);
}

std::string ClusterWork::describe_drain(const Node& node, bool reboot) const {
  std::vector<std::string> evicted;
  std::vector<std::string> blockers;
  for (const Json& pod : must_leave(node, reboot)) {
    const std::string why = why_not_evictable(pod);
    (why.empty() ? evicted : blockers)
        .push_back(name_of_pod(pod) + (why.empty() ? "" : " (" + why + ')'));
  }
  return fmt::format("evicts {}{}", evicted.empty() ? "no pod" : some_of(evicted, 50),
                     blockers.empty() ? "" : ", after waiting for " + some_of(blockers, 50));
}

bool ClusterWork::busy(const Node& node) {
  const bool found = parts_.holders.busy(node.name);
  waits_for_pods_ = waits_for_pods_ || found;
  return found;
}

bool ClusterWork::image_exists(const Node& node) {
  return parts_.images.exists(value_of(parts_.plan.images, node.name));
}

std::optional<std::string> ClusterWork::kmm_worker(const Node& node) {
  const PodState* pod = parts_.children.pod(kmm_worker_name(parts_.config, node));
  if (pod == nullptr || pod->phase == "Succeeded") return std::nullopt;
  return pod->trouble.empty() ? "" : fmt::format(" (the pod {}: {})", pod->name, pod->trouble);
}

NodeWork::Agent ClusterWork::agent(const Node& node) {
  const PodState* pod = parts_.children.pod_on(node.name, "agent");
  return pod == nullptr ? Agent::absent : pod->ready ? Agent::ready : Agent::present;
}

std::int64_t ClusterWork::offered_gpus(const Node& node) {
  if (parts_.config.agent.allocator != Allocator::dra) return node.allocatable_gpus;
  std::int64_t devices = 0;
  parts_.api.client.for_each(
      {kinds::resource_slice},
      {.fields = fmt::format("spec.nodeName={},spec.driver={}", node.name, names::dra_driver)},
      [&](const Json& slice) { devices += std::ssize(at(slice, "spec.devices").items()); });
  return devices;
}

void ClusterWork::request_reboot(const Node& node) {
  const Child pod = reboot_pod(parts_.config, parts_.settings, node);
  const PodState* live = parts_.children.pod_on(node.name, "reboot");
  // A pod from an earlier boot will do nothing.
  if (live != nullptr && live->name != pod.name) end_reboot(node);
  parts_.children.start_pod(pod);
}

void ClusterWork::end_reboot(const Node& node) {
  if (const PodState* pod = parts_.children.pod_on(node.name, "reboot")) {
    parts_.children.remove_pod(pod->name);
  }
}

}  // namespace gpuyard::kube_operator
