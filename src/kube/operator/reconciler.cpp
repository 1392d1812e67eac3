#include "kube/operator/reconciler.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "kube/common/log.hpp"
#include "kube/operator/causes.hpp"
#include "kube/operator/names.hpp"
#include "kube/operator/status.hpp"
#include "kube/operator/workloads.hpp"

namespace gpuyard::kube_operator {
namespace {

/// A deletion waits this long for agents to stop and for KMM to unload. The operator goes on
/// clearing the nodes after that.
constexpr std::int64_t deletion_seconds = 120;

bool has_finalizer(const DeviceConfig& config) {
  return std::ranges::count(at(config.source, "metadata.finalizers").items(),
                            Json(names::finalizer)) > 0;
}

/// Returns whether the DeviceConfig may still need the shared objects. A refused one keeps them.
bool lives_on(const Assignment& assignment) {
  return !assignment.config.deleting() && (assignment.active() || has_finalizer(assignment.config));
}

Json tolerations_for_discovery(const std::vector<Assignment>& all) {
  Json tolerations;
  for (const Assignment& one : all) {
    if (lives_on(one) && needs_discovery(one.config)) {
      tolerations = joined(tolerations, one.config.agent.tolerations);
    }
  }
  return tolerations;
}

void set_finalizer(Cluster& cluster, const DeviceConfig& config, bool present) {
  if (has_finalizer(config) == present ||
      cluster.api.pretend({"change", config.ref().describe(),
                           present ? "add the finalizer" : "remove the finalizer"})) {
    return;
  }
  const Json answer = write_finalizer(cluster.api.client, config.ref(), config.source, present);
  kube_api::Mirror& mirror = cluster.configs_of(config.kind);
  if (!present && at(config.source, "metadata.finalizers").items().size() == 1) {
    mirror.forget(config.space, config.name);
  } else {
    mirror.remember(answer);
  }
}

}  // namespace

Json write_finalizer(const kube_api::Client& client, const kube_api::Ref& config,
                     const Json& source, bool present) {
  Json::Array finalizers = at(source, "metadata.finalizers").items();
  std::erase(finalizers, Json(names::finalizer));
  if (present) finalizers.emplace_back(names::finalizer);
  const Json metadata =
      picked(source["metadata"], {"resourceVersion"}).set("finalizers", finalizers);
  return client.patch(config, object({{"metadata", metadata}}));
}

std::string machine_configs_left(const std::vector<std::string>& names) {
  return fmt::format(
      "the MachineConfig {0} stays, since deleting it reboots every node of its "
      "pool; when that suits you, run: oc delete machineconfig {0}",
      join(names, " "));
}

Outcome Reconciler::pass() {
  const OperatorSettings& settings = workspace_.settings;
  workspace_.outcome = Outcome::settled;
  workspace_.nodes.clear();
  for (const auto& node : cluster_.nodes.objects()) workspace_.nodes.push_back(read_node(*node));
  cluster_.begin_pass();
  const auto all = assign(cluster_.device_configs(), workspace_.nodes, settings);
  const auto discoverer = std::ranges::find_if(all, [&](const Assignment& one) {
    return settings.discovery && lives_on(one) && needs_discovery(one.config) && can_run(one);
  });

  summaries_.clear();
  for (auto one = all.begin(); one != all.end(); ++one) {
    const DeviceConfig& config = one->config;
    Findings findings{.refusal = one->refusal};
    const bool finished = workspace_.attempt(findings.problems, [&] {
      if (config.deleting() && has_finalizer(config)) finalize(config, discoverer == all.end());
      if (!one->active()) return;
      std::vector<Child> shared;
      if (one == discoverer) {
        shared.push_back(discovery_daemon_set(config, settings, tolerations_for_discovery(all)));
      }
      serve(*one, shared, findings);
    });
    findings.incomplete = findings.incomplete || !finished;
    if (!config.deleting() || !findings.problems.empty()) report(*one, findings);
  }
  // Last, so that a discovery that is being deleted starts no pods on the freed nodes.
  release_nodes(all);
  return workspace_.outcome;
}

/// Returns whether the DeviceConfig has run before, or can now.
bool Reconciler::can_run(const Assignment& assignment) {
  Findings unused;
  return has_finalizer(assignment.config) || !ConfigPass(workspace_, assignment, unused).refusal();
}

void Reconciler::serve(const Assignment& assignment, const std::vector<Child>& shared,
                       Findings& findings) {
  ConfigPass config_pass(workspace_, assignment, findings);
  findings.refusal = config_pass.refusal();
  if (findings.refusal) return;
  set_finalizer(cluster_, assignment.config, true);
  config_pass.run(shared);
}

void Reconciler::report(const Assignment& assignment, Findings& findings) {
  const DeviceConfig& config = assignment.config;
  const Children* children = cluster_.children_of(config.space);
  if (children != nullptr) {
    findings.agents = children->find(config, kube_api::kinds::daemon_set, agent_name(config));
  }
  if (!assignment.refusal && !assignment.skipped.empty()) {
    std::vector<std::string> nodes;
    nodes.reserve(assignment.skipped.size());
    for (const auto& [node, owner] : assignment.skipped) {
      nodes.push_back(fmt::format("{} (of {})", node, owner));
    }
    findings.notices["NodesSkipped"] = {
        "SelectorOverlap",
        fmt::format(
            "{} is skipped, since a node can have only one DeviceConfig; correct its labels",
            some_of(nodes, 10))};
  }
  if (const auto left = driver_in_use(config, workspace_.nodes))
    findings.notices["DriverInUse"] = *left;

  std::vector<Problem> news = findings.refusal ? std::vector{*findings.refusal} : findings.problems;
  for (const auto& [type, notice] : findings.notices) news.push_back(notice);
  if (cluster_.api.dry_run()) {
    if (!config.ignored.empty()) news.push_back({"FieldsIgnored", some_of(config.ignored, 60)});
    for (const auto& [reason, message] : news) {
      cluster_.api.pretend(
          {"report", config.ref().describe(), fmt::format("{}: {}", reason, message)});
    }
    return;
  }
  // The operator may post events only where it serves DeviceConfigs.
  if (children != nullptr) workspace_.events.post_new(config, news);
  const Json status = make_status(assignment, findings, seconds_now());
  // Work that this pass has not reached, such as the start of an upgrade, may contradict Ready.
  if (summaries_.emplace_back(assignment, status).ready && findings.incomplete) return;
  std::vector<Problem> logged;
  workspace_.attempt(logged, [&] { write_status(assignment, findings, status); });
}

void Reconciler::release_nodes(const std::vector<Assignment>& all) {
  std::map<std::string, const Assignment*> by_key;
  std::set<std::string> ids_in_use;
  for (const auto& assignment : all) {
    by_key[assignment.config.key()] = &assignment;
    if (!assignment.config.deleting()) ids_in_use.insert(assignment.config.id());
  }
  std::vector<Problem> logged;
  for (auto& node : workspace_.nodes) {
    const std::string key = holder_of(node);
    if (key.empty()) continue;
    if (const auto holder = by_key.find(key); holder != by_key.end()) {
      const DeviceConfig& config = holder->second->config;
      const bool keeps = holder->second->refusal || selects(config.selector, node.labels);
      if (keeps && !config.deleting()) continue;
    }
    const bool next = std::ranges::any_of(all, [&](const Assignment& other) {
      return other.active() && selects(other.config.selector, node.labels);
    });
    workspace_.attempt(logged, [&] { release_.free(node, next); });
    workspace_.wait();  // for the agent to stop, or to give the node to another
    const auto holder = ConfigName::parse(holder_of(node));
    if (holder && node.has(holder->version_label())) ids_in_use.insert(holder->id());
  }
  for (auto& space : cluster_.children) {
    workspace_.attempt(logged, [&] { space.second.prune_drivers(ids_in_use); });
  }
}

void Reconciler::finalize(const DeviceConfig& config, bool undiscover) {
  Children* children = cluster_.children_of(config.space);
  try {
    if (children != nullptr) {
      children->prune(config, {}, true);
      DriverImages(config, *children).check({});
    }
  } catch (const kube_api::ApiError& error) {
    // A namespace that is being deleted takes our Role first, and its other objects as well.
    if (error.status != 403) throw;
  }
  const auto left = driver_in_use(config, workspace_.nodes);
  // KMM needs the chart's service account for as long as it unloads.
  const bool has_module =
      children != nullptr && at(children->find(names::kmm_module, config.name),
                                "metadata.labels")[names::config_label] == Json(config.id());
  const std::string key = config.key();
  bool done = !has_module || left;
  for (auto& node : workspace_.nodes) {
    const bool held = holder_of(node) == key;
    const bool in_use = node.annotations.contains(names::driver_in_use);
    if (held ? !in_use || node.annotations.contains(names::modprobe_written)
             : has_module && node.ready && node.has(config.ready_label())) {
      done = false;
    } else if (undiscover && node.annotations.contains(names::discovery_labels)) {
      done = release_.undiscover(node) && done;
    }
  }
  const bool overdue = text_at(config.source, "metadata.deletionTimestamp") <
                       timestamp(seconds_now() - deletion_seconds);
  if (!done && !overdue) return workspace_.wait();

  const Events& events = workspace_.events;
  if (left) events.post(config, *left, true);
  if (!done) {
    events.post(
        config,
        {"DeletionUnfinished",
         fmt::format("after {} seconds, an agent has not stopped or KMM has not unloaded the "
                     "driver; look at the pods and the Module {} in {}",
                     deletion_seconds, config.name, config.space)},
        true);
  }
  if (const auto written = workspace_.machine_configs.written(); !written.empty()) {
    events.post(config, {"MachineConfigLeft", machine_configs_left(written)}, true);
  }
  set_finalizer(cluster_, config, false);
  statuses_.erase(key);
  workspace_.labels_seen.erase(key);
  workspace_.events.forget(config);
  kube::log_line(key + " is gone");
}

void Reconciler::write_status(const Assignment& assignment, const Findings& findings,
                              const Json& status) {
  const DeviceConfig& config = assignment.config;
  const auto fingerprint = [&](const Json& stored) {
    // Made at time 0, since a change that the server does not keep is new in every pass.
    return digest(make_status(assignment, findings, 0).dump() + stored["status"].dump());
  };
  if (equivalent(status, config.source["status"])) return;
  if (value_of(statuses_, config.key()) == fingerprint(config.source)) return;
  kube_api::Ref ref = config.ref();
  ref.subresource = "status";
  const Json patch = list({object({{"op", "test"},
                                   {"path", "/metadata/uid"},
                                   {"value", at(config.source, "metadata.uid")}}),
                           object({{"op", "add"}, {"path", "/status"}, {"value", status}})});
  const Json answer = cluster_.api.client.patch(ref, patch, kube_api::PatchType::json);
  cluster_.configs_of(config.kind).remember(answer);
  statuses_[config.key()] = equivalent(status, answer["status"]) ? "" : fingerprint(answer);
}

}  // namespace gpuyard::kube_operator
