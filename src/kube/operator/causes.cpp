#include "kube/operator/causes.hpp"

#include <fmt/format.h>

#include "kube/operator/upgrade/rollout.hpp"
#include "kube/operator/workloads.hpp"

namespace gpuyard::kube_operator {
namespace {

using Lines = std::vector<std::string>;

constexpr std::size_t most_named = 5;

/// Adds one problem for all the items, if there are any. `text` has {} where they go.
void report(Findings& findings, const char* reason, const Lines& items, const std::string& text) {
  if (items.empty()) return;
  findings.problems.push_back(
      {reason, fmt::format(fmt::runtime(text), some_of(items, most_named))});
}

std::string taint_remedy(const DeviceConfig& config) {
  return fmt::format(
      "lift the taint, or add a toleration to {}the chart's agent.tolerations",
      config.kind == names::amd_com ? "spec.devicePlugin.devicePluginTolerations or " : "");
}

/// Returns why the API server refuses a DaemonSet's pods, or "". The event outlives the refusal, so
/// it counts only while pods are missing and none has been created since.
std::string refusal_of_pods(const Children& children, const Json& daemon_set,
                            const std::string& component) {
  const Json warning = children.warning(text_at(daemon_set, "metadata.uid"));
  if (text_at(warning, "reason") != "FailedCreate" ||
      number_at(daemon_set, "status.currentNumberScheduled") >=
          number_at(daemon_set, "status.desiredNumberScheduled")) {
    return "";
  }
  const bool created_since = std::ranges::any_of(children.pods(), [&](const auto& entry) {
    return entry.second.component == component && entry.second.created > text_at(warning, "time");
  });
  return created_since ? "" : text_at(warning, "message").substr(0, 600);
}

/// kubelet reports a missing runtime or volume only as an event. A first mount often fails and then
/// succeeds, so that failure counts only once it has lasted.
std::string why_not_started(const Children& children, const PodState& pod) {
  const Json warning = children.warning(pod.uid);
  const bool young = pod.created > timestamp(seconds_now() - 30);
  return young && text_at(warning, "reason") == "FailedMount" ? "" : text_at(warning, "message");
}

/// Sorts the pods of a component that are not ready by the kind of their trouble.
void explain_pods(const DeviceConfig& config, const Children& children,
                  const std::string& component, Findings& findings) {
  const std::string name = fmt::format("{}-{}", config.name, component);
  const Json daemon_set = children.find(config, kube_api::kinds::daemon_set, name);
  if (const auto why = refusal_of_pods(children, daemon_set, component); !why.empty()) {
    findings.problems.push_back(
        {"AgentRefused",
         fmt::format("the API server refuses the pods of the DaemonSet {}; allow them in the "
                     "namespace {}, or change the chart's agent values: {}",
                     name, config.space, why)});
  }
  const std::string id = config.id();
  Lines failing;
  Lines not_started;
  for (const auto& [pod_name, pod] : children.pods()) {
    if (pod.config_id != id || pod.component != component || pod.ready ||
        !pod.deletion_due.empty()) {
      continue;
    }
    const bool pending = pod.phase == "Pending";
    std::string why = pod.trouble;
    if (why.empty() && pending) why = why_not_started(children, pod);
    if (why.empty()) continue;
    (pending ? not_started : failing)
        .push_back(
            fmt::format("{} on {} ({})", pod_name, pod.node.empty() ? "no node" : pod.node, why));
  }
  report(findings, "AgentFailing", failing,
         "the pod {} keeps failing; read `kubectl logs --previous -n " + config.space + " POD`");
  report(findings, "AgentNotStarted", not_started,
         "the pod {} cannot start; correct the node, or the chart's image and agent values");
}

/// With no node selected, a GPU node may be hiding behind a taint that keeps discovery off it.
Lines undiscovered(const std::vector<Node>& nodes, const Json& tolerations) {
  Lines tainted;
  for (const Node& node : nodes) {
    const std::string taint = blocking_taint(node, tolerations);
    if (!taint.empty() && !taint.starts_with("node-role.kubernetes.io/")) {
      tainted.push_back(fmt::format("{} ({})", node.name, taint));
    }
  }
  return tainted;
}

/// Returns whether one of the nodes has published a device. The first one nearly always has, which
/// saves listing the slices of the whole cluster.
bool any_has_slices(const kube_api::Client& client, const std::vector<const Node*>& nodes) {
  std::set<std::string> publishers;
  const auto read = [&](const std::string& fields) {
    client.for_each({kube_api::kinds::resource_slice}, {.fields = fields}, [&](const Json& slice) {
      if (!at(slice, "spec.devices").items().empty())
        publishers.insert(text_at(slice, "spec.nodeName"));
    });
  };
  if (nodes.empty()) return false;
  const std::string of_driver = fmt::format("spec.driver={}", names::dra_driver);
  read(of_driver + ",spec.nodeName=" + nodes.front()->name);
  if (publishers.empty()) read(of_driver);
  return std::ranges::any_of(nodes,
                             [&](const Node* node) { return publishers.contains(node->name); });
}

}  // namespace

void explain_offer(const Assignment& assignment, const Children& children,
                   const kube_api::Client& client, Findings& findings) {
  const Allocator allocator = assignment.config.agent.allocator;
  if (allocator == Allocator::none) return;
  std::vector<const Node*> serving;
  for (const Node* node : assignment.nodes) {
    const PodState* agent = children.pod_on(node->name, "agent");
    if (agent == nullptr || !agent->ready) continue;
    if (node->offers_nvidia_gpus || (allocator == Allocator::plugin && node->allocatable_gpus > 0))
      return;
    serving.push_back(node);
  }
  if (allocator == Allocator::dra && any_has_slices(client, serving)) return;

  // A node that is being upgraded or partitioned is expected to offer nothing.
  bool all_faulty = !serving.empty();
  Lines causes;
  for (const Node* node : serving) {
    all_faulty = all_faulty && node->gpu_problem && !Progress::of(*node);
    const std::string cause = value_of(node->conditions, names::agent_condition);
    if (!cause.empty()) causes.push_back(fmt::format("{} reports: {}", node->name, cause));
  }
  const std::string message =
      "no node offers a GPU; " +
      (causes.empty()
           ? "if this lasts, check that the GPUs are not all excluded, and read the agent's log"
           : some_of(causes, 2));
  findings.no_offer = {"WaitingForGPUs", message};
  if (all_faulty) findings.problems.push_back({"NoGPUsOffered", message});
}

void explain_agents(const Assignment& assignment, const Children& children,
                    const std::vector<Node>& nodes, const OperatorSettings& settings,
                    Findings& findings) {
  const DeviceConfig& config = assignment.config;
  const Json tolerations = agent_tolerations(config, settings);
  Lines kept_off;
  Lines at_risk;
  for (const Node* node : assignment.nodes) {
    const PodState* pod = children.pod_on(node->name, "agent");
    if (pod != nullptr && pod->ready) {
      ++findings.agents_ready;
    } else if (!node->conditions.contains(names::unsupported_condition)) {
      findings.without_agent.push_back(node->name +
                                       (node->ready ? "" : " (the node is not ready)"));
    }
    if (const std::string taint = blocking_taint(*node, tolerations); !taint.empty()) {
      (pod == nullptr ? kept_off : at_risk).push_back(fmt::format("{} ({})", node->name, taint));
    }
  }
  const std::string remedy = taint_remedy(config);
  report(findings, "NodeTainted", kept_off, "a taint keeps the agent off {}; " + remedy);
  if (!at_risk.empty()) {
    findings.notices["NodesTainted"] = {
        "AgentWouldNotReturn",
        fmt::format("a taint would keep a new agent off {}, which is therefore not upgraded; {}",
                    some_of(at_risk, most_named), remedy)};
  }
  explain_pods(config, children, "agent", findings);
  if (assignment.selected.empty() && settings.discovery && needs_discovery(config)) {
    explain_pods(config, children, "discovery", findings);
    report(findings, "NodeTainted", undiscovered(nodes, tolerations),
           "no GPU node was found, but a taint keeps discovery off {}; " + remedy);
  }
}

void explain_nodes(const Assignment& assignment, const Children& children,
                   const std::string& image_trouble, Seconds step_timeout, Findings& findings) {
  const DeviceConfig& config = assignment.config;
  const std::string long_ago =
      timestamp(seconds_now() - static_cast<std::int64_t>(step_timeout.count()));
  std::map<std::string_view, const Json*> earlier;
  for (const auto& [name, entry] : at(config.source, "status.nodeModuleStatus").members()) {
    earlier[name] = &entry;
  }
  Lines failed;
  Lines workers;
  Lines overdue;
  Lines profiles;
  for (const Node* node : assignment.nodes) {
    const auto progress = Progress::of(*node);
    const std::string state = node->label(names::upgrade_state);
    if (state.ends_with("-Failed") || state == states::timed_out) {
      const std::string detail = progress ? ", waiting for " + progress->waiting_for : "";
      failed.push_back(fmt::format("{} ({}{})", node->name, state, detail));
    }
    const PodState* worker = children.pod(kmm_worker_name(config, *node));
    if (worker != nullptr && !worker->trouble.empty()) {
      workers.push_back(fmt::format("{} ({})", worker->name, worker->trouble));
    }
    // No step's timeout covers a first installation, or a driver that is changed by hand.
    const bool loading = !progress && (state == states::installing || state == states::upgrading);
    const Json* entry = earlier[node->name];
    if (loading && entry != nullptr && text_at(*entry, "status") == state &&
        text_at(*entry, "lastTransitionTime") < long_ago) {
      overdue.push_back(node->name);
    }
    if (const std::string why = profile_failure(*node); !why.empty()) {
      profiles.push_back(fmt::format("{} ({})", node->name, why));
    }
  }
  report(findings, "UpgradeFailed", failed,
         fmt::format("the upgrade has failed on {{}}; to try again, label the node {}={}",
                     names::upgrade_state, states::requested));
  report(findings, "DriverNotLoaded", workers,
         "KMM's pod {} cannot load or unload the driver; read its log and the node's kernel log");
  if (!overdue.empty()) {
    findings.problems.push_back(
        {"DriverNotLoaded",
         fmt::format("KMM has not loaded the driver on {} within {:g} seconds{}; read the log of "
                     "KMM's controller, and of its pods in {}",
                     some_of(overdue, most_named), step_timeout.count(), image_trouble,
                     config.space)});
  }
  report(findings, "PartitionFailed", profiles,
         fmt::format(
             "the partition profile has failed on {{}}; to try again, remove the node's label {}",
             names::profile_state));
}

std::optional<Problem> driver_in_use(const ConfigName& config, const std::vector<Node>& nodes) {
  const std::string key = config.key();
  Lines users;
  for (const Node& node : nodes) {
    const std::string pods = node.annotation(names::driver_in_use);
    if (!pods.empty() && holder_of(node) == key)
      users.push_back(fmt::format("{} ({})", node.name, pods));
  }
  if (users.empty()) return std::nullopt;
  return Problem{"DriverInUse",
                 fmt::format("pods still use the driver on {}, so the Module {}/{} keeps it loaded "
                             "there. Once they have ended, the operator unloads it, and so does "
                             "`gpuyard-kube operator --uninstall`",
                             some_of(users, 20), config.space, config.name)};
}

}  // namespace gpuyard::kube_operator
