#include "kube/operator/pods.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "kube/operator/names.hpp"

namespace gpuyard::kube_operator {
namespace {

/// A container's termination message is the end of its log, whose last lines have the error.
std::string last_lines(const std::string& log) {
  auto all = lines(trim(log));
  if (all.size() > 2) all.erase(all.begin(), all.end() - 2);
  return join({all.begin(), all.end()}, " ").substr(0, 400);
}

std::string trouble_of_container(const Json& container) {
  const Json& state = container["state"];
  const std::string reason = text_at(state, "waiting.reason");
  const Json& end =
      reason == "CrashLoopBackOff" ? at(container, "lastState.terminated") : state["terminated"];
  if (const auto code = number_at(end, "exitCode"); code != 0) {
    const std::string message = last_lines(text_at(end, "message"));
    return fmt::format("it exits with status {}: {}", code,
                       message.empty() ? text_at(end, "reason") : message);
  }
  if (reason.empty() || reason == "ContainerCreating" || reason == "PodInitializing") return "";
  return fmt::format("{}: {}", reason, text_at(state, "waiting.message").substr(0, 400));
}

}  // namespace

Json trim_pod(const Json& pod) {
  const Json& status = pod["status"];
  std::string trouble;
  bool pulled = false;
  for (const Json all = joined(status["initContainerStatuses"], status["containerStatuses"]);
       const Json& container : all.items()) {
    if (trouble.empty()) trouble = trouble_of_container(container);
    pulled = pulled || !text_at(container, "imageID").empty();
  }
  bool unschedulable = false;
  for (const Json& condition : status["conditions"].items()) {
    if (text_at(condition, "reason") != "Unschedulable") continue;
    unschedulable = true;
    trouble = text_at(condition, "message").substr(0, 400);
  }
  // kubelet explains here a pod that it has refused or evicted.
  if (trouble.empty()) trouble = text_at(status, "message").substr(0, 400);
  const Json& metadata = pod["metadata"];
  return without_blanks(
      object({{"metadata", picked(metadata, {"creationTimestamp", "deletionTimestamp"})},
              {"config", metadata["labels"][names::config_label]},
              {"component", metadata["labels"][names::component]},
              {"node", at(pod, "spec.nodeName")},
              {"phase", status["phase"]},
              {"ready", condition_holds(pod, "Ready")},
              {"pulled", pulled},
              {"unschedulable", unschedulable},
              {"trouble", trouble}}));
}

PodState read_pod(const Json& trimmed) {
  const std::string config_id = text_at(trimmed, "config");
  const std::string due = text_at(trimmed, "metadata.deletionTimestamp");
  return {.name = text_at(trimmed, "metadata.name"),
          .uid = text_at(trimmed, "metadata.uid"),
          .node = text_at(trimmed, "node"),
          .config_id = config_id,
          .component = config_id.empty() ? "" : text_at(trimmed, "component"),
          .phase = text_at(trimmed, "phase"),
          .created = text_at(trimmed, "metadata.creationTimestamp"),
          .deletion_due = due,
          .ready = trimmed["ready"] == Json(true) && due.empty(),
          .image_pulled = trimmed["pulled"] == Json(true),
          .unschedulable = trimmed["unschedulable"] == Json(true),
          .trouble = text_at(trimmed, "trouble")};
}

}  // namespace gpuyard::kube_operator
