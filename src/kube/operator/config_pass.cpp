#include "kube/operator/config_pass.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "kube/common/log.hpp"
#include "kube/operator/causes.hpp"
#include "kube/operator/driver/revision.hpp"
#include "kube/operator/workloads.hpp"

namespace gpuyard::kube_operator {
namespace {

/// KMM follows Nodes and Modules through separate caches, so it may see a later write first.
constexpr Seconds cache_lag{2};

/// Returns the event for a step that takes a node out of service or returns it, if this is one.
std::optional<Problem> milestone(const Node& before, const Node& after) {
  const auto earlier = Progress::of(before);
  const auto later = Progress::of(after);
  if (later && !earlier) {
    return later->is_upgrade()
               ? Problem{"UpgradeStarted",
                         fmt::format("draining {} to change its driver", after.name)}
               : Problem{"PartitionStarted",
                         fmt::format("draining {} for the profile {}", after.name, later->profile)};
  }
  if (later && earlier && later->step == Progress::Step::reboot && earlier->step != later->step) {
    return Problem{"RebootNeeded", fmt::format("{} is drained, and is to be rebooted", after.name)};
  }
  if (earlier && !later) return Problem{"NodeReturned", after.name + " is back in service"};
  return std::nullopt;
}

}  // namespace

Workspace::Workspace(Cluster& mirrors, const OperatorSettings& options)
    : cluster(mirrors),
      settings(options),
      holders(mirrors.api.client),
      machine_configs(mirrors.api),
      events(mirrors.api),
      arguments(options.agent_program) {}

bool Workspace::attempt(std::vector<Problem>& problems, const std::function<void()>& work) try {
  work();
  return true;
} catch (const Unavailable&) {
  throw;  // nothing else will go through either
} catch (const Error& error) {
  const auto* refusal = dynamic_cast<const kube_api::ApiError*>(&error);
  if (refusal != nullptr && refusal->status == 409) {
    wait();  // the mirror was behind
    return false;
  }
  outcome = Outcome::failed;
  if (problems.size() < 3) {
    kube::log_line(error.what());
    problems.push_back({"ReconcileError", error.what()});
  }
  return false;
}

ConfigPass::ConfigPass(Workspace& workspace, const Assignment& assignment, Findings& findings)
    : workspace_(workspace),
      cluster_(workspace.cluster),
      settings_(workspace.settings),
      assignment_(assignment),
      config_(assignment.config),
      findings_(findings),
      children_(cluster_.children.at(config_.space)),
      synced_(children_.synced()),
      images_(config_, children_),
      module_{.openshift = cluster_.openshift,
              .tolerations_are_fixed = !children_.serves(names::kmm_images),
              .live = children_.find(config_, names::kmm_module, config_.name)},
      tolerations_(agent_tolerations(config_, settings_)) {
  const std::string key = config_.key();
  const std::string label = config_.version_label();
  for (Node& node : workspace.nodes) {
    if (node.has(label) && holder_of(node) == key && !selects(config_.selector, node.labels)) {
      module_.leaving.push_back(&node);
    }
  }
  module_.unfinished_images = images_.unfinished(module_.live, assignment.nodes);
}

Child ConfigPass::agents() const {
  const bool amd = std::ranges::any_of(
      assignment_.nodes, [](const Node* node) { return names_amd_gpus(node->labels); });
  // A node on its way back to the host's driver has its partitions restored after the Module is
  // gone.
  const bool upgrading = std::ranges::any_of(assignment_.nodes, [](const Node* node) {
    return node->annotations.contains(names::upgrade_progress);
  });
  return agent_daemon_set(
      config_, settings_,
      {.has_module = loads_driver(module_.live) || upgrading, .has_amd_nodes = amd});
}

std::optional<Problem> ConfigPass::refusal() const {
  const bool amd_io = config_.kind == names::amd_io;
  if (!synced_) {
    return Problem{"NoAccess",
                   fmt::format("the operator cannot read the namespace {} yet; if this lasts, run "
                               "helm upgrade to restore its Role there",
                               config_.space)};
  }
  if (const auto why = workspace_.arguments.refusal(command_of(agents())); !why.empty()) {
    return Problem{
        "ValidationError",
        fmt::format("the agent would refuse its flags: {}; correct the chart's agent.args{}", why,
                    amd_io ? "" : " or spec.devicePlugin.devicePluginArguments")};
  }
  if (config_.driver.out_of_tree && !children_.serves(names::kmm_module)) {
    return Problem{
        "KMMMissing",
        fmt::format("an out-of-tree driver needs the Kernel Module Management (KMM) operator; "
                    "install it, or set {} to use the driver that the nodes have",
                    amd_io ? "spec.useInTreeDrivers: true" : "spec.driver.enable: false")};
  }
  if (loads_driver(module_.live) && revision_of(module_.live).empty()) {
    return Problem{
        "ModuleUnversioned",
        fmt::format("the Module {0} has no version, so KMM can only change its driver on "
                    "all nodes at once; drain the GPU nodes, and then run: kubectl delete "
                    "modules.kmm.sigs.x-k8s.io -n {1} {0}",
                    config_.name, config_.space)};
  }
  if (config_.agent.allocator == Allocator::dra && cluster_.device_class.objects().empty()) {
    return Problem{"DeviceClassMissing",
                   fmt::format("DRA needs Kubernetes 1.34 and the DeviceClass {}; run helm upgrade "
                               "to create that class",
                               names::dra_driver)};
  }
  return std::nullopt;
}

std::optional<Problem> ConfigPass::missing_registry() const {
  const auto registry = cluster_.registry.find("", "cluster");
  const std::string state = registry ? text_at(*registry, "spec.managementState") : "";
  if (!findings_.driver.uses_internal_registry || state == "Managed" || state == "Unmanaged") {
    return std::nullopt;
  }
  return Problem{
      "RegistryMissing",
      fmt::format("OpenShift's internal registry, where the driver image goes, is off; set {}, or "
                  "turn it on. docs/openshift.md shows how on a single node. Where the default "
                  "storage class offers ReadWriteMany, "
                  "run: oc patch configs.imageregistry.operator.openshift.io cluster --type merge "
                  "--patch '{}'",
                  config_.kind == names::amd_io ? "spec.driversImage" : "spec.driver.image",
                  R"({"spec":{"managementState":"Managed","rolloutStrategy":"Recreate",)"
                  R"("replicas":1,"storage":{"pvc":{"claim":""}}}})")};
}

/// Prepares the nodes that have the live Module's driver for a change of that Module. Returns
/// whether it may be changed now.
bool ConfigPass::claim_nodes() {
  if (module_.live.is_null()) return true;
  LoadSettings settings(config_, module_.live);
  const std::string label = config_.version_label();
  bool labelled = false;
  for (const auto* nodes : {&assignment_.nodes, &std::as_const(module_.leaving)}) {
    for (Node* node : *nodes) {
      if (!node->has(label)) continue;
      Node wanted = *node;
      select_for_driver(wanted, config_, tolerations_);
      settings.record(wanted);
      labelled = labelled || wanted.labels != node->labels;
      cluster_.update(*node, wanted);
    }
  }
  if (at(module_.live, "spec.selector") == module_selector(config_) || cluster_.api.dry_run()) {
    return true;
  }
  // The Module is about to select by our label, and KMM unloads a node that it sees without it.
  auto& seen =
      workspace_.labels_seen.try_emplace(config_.key(), Deadline::after(cache_lag)).first->second;
  if (labelled) seen = Deadline::after(cache_lag);
  return seen.passed();
}

/// Applies the Module and its Dockerfiles. Returns false if the nodes must be left as they are.
bool ConfigPass::apply_driver() try {
  if (!claim_nodes()) {
    findings_.incomplete = true;
    workspace_.wait();
    return false;
  }
  if (!config_.driver.out_of_tree) return true;
  findings_.driver = plan_driver(config_, assignment_.nodes, module_);
  findings_.refusal = missing_registry();
  if (findings_.refusal) return false;
  for (const Child& child : findings_.driver.children) children_.apply(config_, child);
  if (findings_.driver.taints_unload) {
    findings_.notices["TaintsUnloadDriver"] = {
        "KMMTooOld",
        fmt::format("this KMM unloads the driver from a node that gets a taint which the Module {} "
                    "does not tolerate, and would reload every node if the tolerations changed; "
                    "upgrade KMM to 2.4 or later",
                    config_.name)};
  }
  return true;
} catch (const kube_api::ApiError& error) {
  if (!contains(error.what(), "field not declared in schema")) throw;
  findings_.refusal = {"KMMTooOld",
                       fmt::format("this KMM does not know all fields of the Module; upgrade it to "
                                   "2.3 or later: {}",
                                   error.what())};
  return false;
}

std::vector<Child> ConfigPass::workloads() {
  std::vector<Child> wanted{agents()};
  if (!config_.metrics) return wanted;
  const MetricsSpec& metrics = *config_.metrics;
  wanted.push_back(metrics_service(config_, metrics));
  if (!metrics.monitor_endpoint) return wanted;
  if (children_.serves(names::service_monitor)) {
    wanted.push_back(service_monitor(config_, metrics, *metrics.monitor_endpoint));
  } else {
    findings_.problems.push_back(
        {"PrometheusOperatorMissing",
         "a ServiceMonitor needs the Prometheus operator; install it, or turn "
         "spec.metricsExporter.prometheus.serviceMonitor off"});
  }
  return wanted;
}

void ConfigPass::run(const std::vector<Child>& shared) {
  for (const Child& child : shared) children_.apply(config_, child);
  if (!apply_driver()) return;
  std::vector<Child> wanted = workloads();
  for (const Child& child : wanted) children_.apply(config_, child);
  wanted.insert(wanted.end(), shared.begin(), shared.end());
  const std::vector<Child>& driver = findings_.driver.children;
  wanted.insert(wanted.end(), driver.begin(), driver.end());

  const auto has_driver = [label = config_.version_label()](const Node* node) {
    return node->has(label) || node->annotations.contains(names::upgrade_progress);
  };
  const bool in_use =
      !module_.leaving.empty() || std::ranges::any_of(assignment_.nodes, has_driver);
  inherit_labels();
  children_.prune(config_, wanted, driver.empty() && in_use);

  tend_nodes();
  explain_agents(assignment_, children_, workspace_.nodes, settings_, findings_);
  explain_offer(assignment_, children_, cluster_.api.client, findings_);
  // No mirror shows when a ResourceSlice arrives.
  if (findings_.no_offer && findings_.agents_ready > 0 && config_.agent.allocator == Allocator::dra)
    workspace_.wait();
  explain_nodes(assignment_, children_, images_.pod_trouble(), settings_.step_timeout, findings_);
  if (!modprobe_failures_.empty()) {
    findings_.problems.push_back(
        {"BlacklistFailed", fmt::format("the pod {} cannot change /etc/modprobe.d; correct that, "
                                        "and delete the pod to try again",
                                        some_of(modprobe_failures_, 3))});
  }
  if (config_.driver.machine_config) {
    // Only where another driver will take the place of the blacklisted one.
    std::vector<Node*> nodes = assignment_.nodes;
    std::erase_if(nodes,
                  [&](const Node* node) { return !findings_.driver.images.contains(node->name); });
    findings_.blacklist = workspace_.machine_configs.provide(
        config_, nodes, workspace_.nodes.size() == 1, findings_.problems);
  }
}

/// The agent changes only its own labels, so it is given those of AMD's labeller before that goes.
void ConfigPass::inherit_labels() {
  const std::string labeller = config_.name + "-node-labeller";
  if (children_.find(config_, kube_api::kinds::daemon_set, labeller).is_null()) return;
  for (Node* node : assignment_.nodes) cluster_.update(*node, with_amds_labels_inherited(*node));
}

void ConfigPass::tend_nodes() {
  const DriverPlan& plan = findings_.driver;
  ClusterWork work({.api = cluster_.api,
                    .config = config_,
                    .settings = settings_,
                    .children = children_,
                    .holders = workspace_.holders,
                    .plan = plan,
                    .images = images_,
                    .only_node = workspace_.nodes.size() == 1});
  RolloutContext context{
      .config = config_,
      .plan = plan,
      .work = work,
      .agent_tolerations = tolerations_,
      .module_loads_driver = !plan.children.empty() || loads_driver(module_.live),
      .now = seconds_now(),
      .step_timeout = settings_.step_timeout};
  const std::string key = config_.key();
  for (const Node& node : workspace_.nodes) {
    if (has_upgrade_taint(node) && holder_of(node) == key &&
        !selects(config_.selector, node.labels))
      ++context.leaving_unavailable;
  }
  if (const auto& manager = config_.config_manager; manager && !manager->config_map.empty()) {
    context.profiles = Profiles(manager->config_map,
                                children_.find(kube_api::kinds::config_map, manager->config_map));
  }
  Rollout rollout(context, assignment_.nodes);
  LoadSettings settings(config_, plan.children.empty() ? module_.live : plan.children.back().body);

  std::set<std::string> awaited;  // by a staged upgrade
  std::set<std::string> unloaded;
  for (Node* node : assignment_.nodes) {
    findings_.incomplete |= !workspace_.attempt(findings_.problems, [&] {
      if (cluster_.api.dry_run()) forecast(rollout, work, *node);
      Node wanted = rollout.advance(*node);
      settings.record(wanted);
      tend(*node, std::move(wanted));
    });
    const auto progress = Progress::of(*node);
    // A failed step is not polled for, since the mirrors show what could still complete it.
    if (progress && !progress->failed) workspace_.wait();
    if (const auto image = plan.images.find(node->name); image != plan.images.end()) {
      const bool staged = progress || node->label(config_.version_label()) != plan.revision;
      if (staged) awaited.insert(image->second);
      if (staged || !node->has(config_.ready_label())) unloaded.insert(image->second);
    }
  }
  if (work.waits_for_pods()) workspace_.wait();
  findings_.waiting = rollout.waiting();
  const std::string image_trouble = images_.pod_trouble();
  for (auto& [name, why] : findings_.waiting) {
    if (why.starts_with("the image ")) why += image_trouble;
  }
  images_.check(awaited);
  if (auto failure = images_.failure(cluster_.api, cluster_.openshift, unloaded)) {
    findings_.problems.push_back(std::move(*failure));
  }
}

void ConfigPass::forecast(const Rollout& rollout, const ClusterWork& work, const Node& node) const {
  const auto coming = rollout.forecast(node);
  if (!coming) return;
  const Api& api = cluster_.api;
  const std::string name = "Node " + node.name;
  if (coming->drain.evict)
    api.pretend({"drain", name, work.describe_drain(node, coming->drain.reboot)});
  if (coming->drain.reboot) api.pretend({"reboot", name, ""});
  api.pretend({coming->action, name, coming->detail});
}

void ConfigPass::tend(Node& node, Node wanted) {
  const DriverPlan& plan = findings_.driver;
  wanted.labels[names::config_label] = config_.id();
  wanted.annotations[names::held_by] = config_.key();
  wanted.annotations.erase(names::driver_in_use);
  if (auto left = wanted.annotations.extract(names::modprobe_left)) {
    // Writing the file again, or removing it, is right whether or not it is still there.
    if (!config_.driver.blacklist) wanted.annotations[names::modprobe_written] = left.mapped();
  }
  set_or_erase(wanted.conditions, names::unsupported_condition,
               value_of(plan.unsupported, node.name));

  const char* file = cluster_.openshift ? names::openshift_modprobe_file : names::modprobe_file;
  const bool blacklisted = config_.driver.blacklist && plan.images.contains(node.name);
  const PodState* pod =
      keep_modprobe_file(children_, config_, settings_, wanted, blacklisted ? file : "");
  if (pod != nullptr && !pod->trouble.empty()) {
    modprobe_failures_.push_back(fmt::format("{} on {} ({})", pod->name, node.name, pod->trouble));
  }
  write(node, wanted);
}

void ConfigPass::write(Node& node, const Node& wanted) {
  const auto event = milestone(node, wanted);
  const std::string before = node.label(names::upgrade_state);
  try {
    cluster_.update(node, wanted);
  } catch (const kube_api::ApiError& error) {
    if (error.status == 404) return;  // the node has left the cluster
    if (error.status != 409 && has_upgrade_taint(node) != has_upgrade_taint(wanted)) {
      Node marked = node;
      marked.labels[names::upgrade_state] =
          has_upgrade_taint(wanted) ? states::cordon_failed : states::uncordon_failed;
      cluster_.update(node, marked);
    }
    throw;
  }
  const std::string after = node.label(names::upgrade_state);
  if (after != before && !after.empty() && !cluster_.api.dry_run()) {
    kube::log_line(fmt::format("{}: {}", node.name, after));
  }
  if (event) workspace_.events.post(config_, *event, false);
}

}  // namespace gpuyard::kube_operator
