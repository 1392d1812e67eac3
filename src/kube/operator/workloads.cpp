#include "kube/operator/workloads.hpp"

#include <fmt/format.h>

#include <array>

#include "kube/operator/agent_arguments.hpp"

namespace gpuyard::kube_operator {
namespace {

namespace kinds = kube_api::kinds;

constexpr int probe_port = 18081;

Json toleration(const char* key) {
  return object({{"key", key}, {"operator", "Exists"}});
}

Json pod_selector(const DeviceConfig& config, const char* component) {
  return object({{names::config_label, config.id()}, {names::component, component}});
}

/// Tolerates the taints that reserve a node for GPU pods or mark work on its GPUs.
Json usual_tolerations() {
  const std::array keys{"amd.com/gpu", "nvidia.com/gpu", names::upgrade_taint, "amd-dcm",
                        "amd-gpu-unhealthy"};
  return Json::array(keys, toleration);
}

Json has_label(const std::string& key, bool present) {
  return object({{"key", key}, {"operator", present ? "Exists" : "DoesNotExist"}});
}

Json unprivileged() {
  return object({{"runAsUser", 65532},
                 {"allowPrivilegeEscalation", false},
                 {"readOnlyRootFilesystem", true},
                 {"capabilities", object({{"drop", list({"ALL"})}})}});
}

/// A node must meet all the expressions of one of the lists.
Json node_affinity(const Json& alternatives) {
  const Json terms = Json::array(alternatives.items(), [](const Json& expressions) {
    return object({{"matchExpressions", expressions}});
  });
  return object({{"nodeAffinity", object({{"requiredDuringSchedulingIgnoredDuringExecution",
                                           object({{"nodeSelectorTerms", terms}})}})}});
}

/// A pod of one container from our image.
class Pod {
 public:
  Pod(const DeviceConfig& config, const OperatorSettings& settings, const char* component)
      : image(settings.image), config_(config), settings_(settings), component_(component) {}

  std::string image;
  std::vector<std::string> command;
  Json container = object();
  Json spec = object();
  Labels annotations;

  void mount(const char* name, const std::string& host_path, const char* type, Json place) {
    volumes_.push_back(
        object({{"name", name}, {"hostPath", object({{"path", host_path}, {"type", type}})}}));
    mounts_.push_back(std::move(place).set("name", name));
  }

  void share(const char* name, const std::string& path) {
    mount(name, path, "DirectoryOrCreate", object({{"mountPath", path}}));
  }

  void add_scratch(const char* name, const char* path) {
    volumes_.push_back(object({{"name", name}, {"emptyDir", object()}}));
    mounts_.push_back(object({{"name", name}, {"mountPath", path}}));
  }

  /// Returns a pod that runs once, whatever the taints. Its name follows from `identity`.
  [[nodiscard]] Child once(const std::string& identity) {
    spec.set("restartPolicy", "Never").set("serviceAccountName", names::driver_account);
    spec.set("automountServiceAccountToken", false);
    spec.set("tolerations", list({object({{"operator", "Exists"}})}));
    return {kinds::pod, fmt::format("gpuyard-{}-{}", component_, digest(identity)),
            object({{"metadata", config_.child_metadata(component_)}, {"spec", finished_spec()}})};
  }

  [[nodiscard]] Json finished_spec() const {
    const AgentSettings& agent = settings_.agent;
    Json whole = container;
    whole.set("name", component_).set("image", image).set("command", command);
    whole.set("imagePullPolicy", agent.image_pull_policy).set("volumeMounts", mounts_);
    whole.set("terminationMessagePolicy", "FallbackToLogsOnError");
    Json result = spec;
    result.set("containers", list({without_blanks(whole)})).set("volumes", volumes_);
    // The server refuses to apply a list that has a name twice.
    result.set("imagePullSecrets", united(agent.pull_secrets, config_.agent.pull_secrets));
    return without_blanks(result);
  }

  [[nodiscard]] Child daemon_set(const Json& strategy) const {
    const Json metadata = config_.child_metadata(component_);
    const Json pod_metadata = without_blanks(
        object({{"labels", metadata["labels"]}, {"annotations", labels_json(annotations)}}));
    return {
        kinds::daemon_set, fmt::format("{}-{}", config_.name, component_),
        object({{"metadata", metadata},
                {"spec",
                 object({{"selector", object({{"matchLabels", pod_selector(config_, component_)}})},
                         {"updateStrategy", strategy},
                         {"template",
                          object({{"metadata", pod_metadata}, {"spec", finished_spec()}})}})}})};
  }

 private:
  const DeviceConfig& config_;
  const OperatorSettings& settings_;
  const char* component_;
  Json::Array volumes_;
  Json::Array mounts_;
};

Pod agent_pod(const DeviceConfig& config, const OperatorSettings& settings, const char* component) {
  Pod pod(config, settings, component);
  pod.command = {"gpuyard-kube", "agent", "--root=/host"};
  const Json node_name = object({{"fieldRef", object({{"fieldPath", "spec.nodeName"}})}});
  pod.container.set("env", list({object({{"name", "NODE_NAME"}, {"valueFrom", node_name}})}));
  pod.container.set("resources", settings.agent.resources);
  pod.spec.set("serviceAccountName", names::agent_account);
  pod.spec.set("tolerations", agent_tolerations(config, settings));
  return pod;
}

Json rolling(Json max_unavailable) {
  return object({{"type", "RollingUpdate"},
                 {"rollingUpdate", object({{"maxUnavailable", std::move(max_unavailable)}})}});
}

void share_kubelet(Pod& pod, const AgentSpec& agent, const std::string& kubelet) {
  pod.command.push_back("--kubelet-dir=" + kubelet);
  const std::string pod_resources = agent.pod_resources_directory.empty()
                                        ? kubelet + "/pod-resources"
                                        : agent.pod_resources_directory;
  pod.command.push_back("--pod-resources-dir=" + pod_resources);
  pod.share("pod-resources", pod_resources);
  // The installer's arguments may ask for CDI too, so its directory is always there.
  pod.share("cdi", "/var/run/cdi");
  if (agent.allocator == Allocator::none) {
    pod.command.emplace_back("--allocator=none");
    return;
  }
  // Under DRA, NVIDIA's GPUs still need this directory, which kubelet's --root-dir does not move.
  const std::string plugins =
      agent.plugin_directory.empty() ? "/var/lib/kubelet/device-plugins" : agent.plugin_directory;
  pod.command.push_back("--plugin-dir=" + plugins);
  pod.share("device-plugins", plugins);
  if (agent.allocator == Allocator::dra) {
    pod.command.emplace_back("--allocator=dra");
    pod.share("plugins", kubelet + "/plugins");
    pod.share("plugins-registry", kubelet + "/plugins_registry");
  }
}

void open_ports(Pod& pod, const DeviceConfig& config, const AgentSettings& settings) {
  const char* address = settings.ipv6 ? "[::]" : "0.0.0.0";
  const int port = probe_port + (config.metrics && config.metrics->port == probe_port ? 1 : 0);
  const auto probe = [&](const char* path, int period) {
    return object({{"httpGet", object({{"path", path}, {"port", port}})},
                   {"periodSeconds", period},
                   {"timeoutSeconds", 5},
                   {"failureThreshold", 6}});
  };
  pod.command.push_back(fmt::format("--probes={}:{}", address, port));
  pod.container.set("livenessProbe", probe("/healthz", 20));
  pod.container.set("readinessProbe", probe("/readyz", 2));
  if (!config.metrics) return;
  pod.command.push_back(fmt::format("--metrics={}:{}", address, config.metrics->port));
  Json declared = object({{"name", "metrics"}, {"containerPort", config.metrics->port}});
  if (config.metrics->on_host_port && settings.host_port) {
    declared.set("hostPort", config.metrics->port);
  }
  pod.container.set("ports", list({declared}));
}

Json metrics_metadata(const DeviceConfig& config, const Labels& more_labels) {
  Json metadata = config.child_metadata("metrics");
  Labels labels = labels_from(metadata["labels"]);
  labels.insert(more_labels.begin(), more_labels.end());
  return metadata.set("labels", labels_json(labels));
}

/// Gives the agent what it needs to set partitions and to run tests, only where it may be asked to.
void allow_requests(Pod& pod, const DeviceConfig& config, const AgentSettings& settings,
                    const AgentContext& context) {
  // A reloaded driver has lost its partition modes, so KMM's nodes need this too.
  if (config.config_manager || config.driver.out_of_tree || context.has_module) {
    pod.command.emplace_back("--set-partitions");
    pod.mount("sys", std::filesystem::path(settings.host_root) / "sys", "Directory",
              object({{"mountPath", "/host/sys"}}));
    pod.share("journal", "/var/lib/gpuyard");
  }
  if (!config.test_runner) return;
  const std::string& records = config.test_runner->record_directory;
  pod.command.insert(pod.command.end(),
                     {"--test-runner", "--test-unhealthy", "--record-dir=" + records});
  pod.share("records", records);
  pod.add_scratch("scratch", "/tmp");
  if (!settings.test_image.empty()) pod.image = settings.test_image;
}

/// NVIDIA's runtime is missing on AMD's nodes, so the chart's runtime class is not for those.
void choose_runtime(Pod& pod, const DeviceConfig& config, const AgentSettings& settings,
                    const AgentContext& context) {
  const bool amd =
      context.has_amd_nodes || config.driver.out_of_tree || names_amd_gpus(config.selector);
  const std::string& own = config.agent.runtime_class;
  const std::string runtime = own.empty() && !amd ? settings.runtime_class : own;
  if (runtime.empty()) return;
  pod.spec.set("runtimeClassName", runtime);
  // Without these variables, NVIDIA's runtime mounts no library.
  for (const auto& [name, value] :
       Labels{{"NVIDIA_VISIBLE_DEVICES", "all"},
              {"NVIDIA_DRIVER_CAPABILITIES", config.test_runner ? "compute,utility" : "utility"}}) {
    const Json environment = pod.container["env"];
    const auto sets_it = [key = name](const Json& entry) { return text_at(entry, "name") == key; };
    if (std::ranges::any_of(environment.items(), sets_it)) continue;
    pod.container.set("env",
                      joined(environment, list({object({{"name", name}, {"value", value}})})));
  }
}

/// The agent waits for a driver that KMM is asked to load. Offering GPUs any sooner would let pods
/// pin the host's driver, which KMM is about to unload.
Json agent_affinity(const DeviceConfig& config) {
  const Json unpaused = has_label(names::agent_paused, false);
  if (!config.fits_kmm()) return node_affinity(list({list({unpaused})}));
  return node_affinity(list({list({unpaused, has_label(config.ready_label(), true)}),
                             list({unpaused, has_label(config.version_label(), false)})}));
}

}  // namespace

Json agent_tolerations(const DeviceConfig& config, const OperatorSettings& settings) {
  return joined(usual_tolerations(), joined(settings.agent.tolerations, config.agent.tolerations));
}

std::vector<std::string> command_of(const Child& daemon_set) {
  const Json& container = at(daemon_set.body, "spec.template.spec.containers").at(0);
  return container.get<std::vector<std::string>>("command");
}

std::string kmm_worker_name(const ConfigName& config, const Node& node) {
  return fmt::format("kmm-worker-{}-{}", node.name, config.name);
}

std::string agent_name(const ConfigName& config) {
  return config.name + "-agent";
}

Child agent_daemon_set(const DeviceConfig& config, const OperatorSettings& settings,
                       const AgentContext& context) {
  const AgentSpec& agent = config.agent;
  Pod pod = agent_pod(config, settings, "agent");
  pod.mount(
      "host", settings.agent.host_root, "Directory",
      object(
          {{"mountPath", "/host"}, {"readOnly", true}, {"mountPropagation", "HostToContainer"}}));
  share_kubelet(pod, agent, settings.agent.kubelet_directory);
  open_ports(pod, config, settings.agent);
  allow_requests(pod, config, settings.agent, context);
  if (!agent.labels) pod.command.emplace_back("--no-labels");
  pod.command.insert(pod.command.end(), agent.arguments.begin(), agent.arguments.end());
  pod.command = with_defaults(pod.command, settings.agent.arguments);
  pod.annotations = agent.annotations;
  pod.container.set("env", joined(pod.container["env"], settings.agent.environment));
  if (!agent.resources.is_null()) pod.container.set("resources", agent.resources);
  // KFD hides its topology from a cgroup that denies the GPUs.
  pod.container.set(
      "securityContext",
      object({{"privileged", true}, {"runAsUser", 0}, {"readOnlyRootFilesystem", true}}));

  pod.spec.set("nodeSelector", labels_json(config.selector).set(names::config_label, config.id()));
  pod.spec.set("priorityClassName", settings.agent.priority_class);
  choose_runtime(pod, config, settings.agent, context);
  if (agent.host_network) pod.spec.set("hostNetwork", true);
  pod.spec.set("affinity", agent_affinity(config));
  return pod.daemon_set(agent.update_on_delete ? object({{"type", "OnDelete"}})
                                               : rolling(agent.max_unavailable));
}

bool names_amd_gpus(const Labels& labels) {
  return labels.contains(names::pci_feature) || labels.contains(names::gpu_feature) ||
         labels.contains(names::virtual_gpu_feature);
}

bool needs_discovery(const DeviceConfig& config) {
  return names_amd_gpus(config.selector) || config.selector.contains(names::nvidia_feature);
}

Child discovery_daemon_set(const DeviceConfig& config, const OperatorSettings& settings,
                           const Json& tolerations) {
  Pod pod = agent_pod(config, settings, "discovery");
  pod.spec.set("tolerations", united(pod.spec["tolerations"], tolerations));
  for (const char* argument : {"--allocator=none", "--no-labels", "--no-condition",
                               "--feature-labels", "--owner=discovery", "--pulse=30"}) {
    pod.command.emplace_back(argument);
  }
  pod.mount("sys", std::filesystem::path(settings.agent.host_root) / "sys", "Directory",
            object({{"mountPath", "/host/sys"}, {"readOnly", true}}));
  pod.container.set("securityContext", unprivileged());
  pod.spec.set("nodeSelector", object({{"kubernetes.io/os", "linux"}}));
  pod.spec.set("affinity", node_affinity(list({list({has_label(names::config_label, false)})})));
  return pod.daemon_set(rolling("25%"));
}

Child metrics_service(const DeviceConfig& config, const MetricsSpec& metrics) {
  Json port =
      object({{"name", metrics.port_name}, {"port", metrics.port}, {"targetPort", "metrics"}});
  if (metrics.node_port != 0) port.set("nodePort", metrics.node_port);
  Json spec = object({{"type", metrics.service_type},
                      {"selector", pod_selector(config, "agent")},
                      {"ports", list({port})}});
  // A node's port must give that node's GPUs.
  if (metrics.service_type == "NodePort") spec.set("externalTrafficPolicy", "Local");
  const Json metadata = metrics_metadata(config, metrics.service_labels)
                            .set("annotations", labels_json(metrics.service_annotations));
  return {kinds::service, metrics.service_name, object({{"metadata", metadata}, {"spec", spec}})};
}

Child service_monitor(const DeviceConfig& config, const MetricsSpec& metrics,
                      const Json& endpoint) {
  const Json spec =
      object({{"selector", object({{"matchLabels", pod_selector(config, "metrics")}})},
              {"endpoints", list({endpoint})}});
  return {names::service_monitor, metrics.service_name,
          object({{"metadata", metrics_metadata(config, metrics.monitor_labels)}, {"spec", spec}})};
}

Child reboot_pod(const DeviceConfig& config, const OperatorSettings& settings, const Node& node) {
  Pod pod(config, settings, "reboot");
  pod.command = {"sh", "-c",
                 "! grep -qxF \"$0\" /proc/sys/kernel/random/boot_id || "
                 "nsenter --target 1 --mount -- systemctl reboot",
                 node.boot_id};
  pod.container.set("securityContext", object({{"privileged", true}, {"runAsUser", 0}}));
  pod.spec = object({{"nodeName", node.name}, {"hostPID", true}});
  return pod.once(node.name + ' ' + node.boot_id);
}

Child modprobe_pod(const DeviceConfig& config, const OperatorSettings& settings, const Node& node,
                   const std::string& file, bool present) {
  // The first line is the one that AMD's operator writes, so either operator knows the file.
  constexpr const char* ours = R"(ours() { grep -q '^# added by gpu operator' "$0"; }; )";
  constexpr const char* write =
      R"(if [ ! -e "$0" ] || ours; )"
      R"(then printf '# added by gpu operator\nblacklist %s\n' "$1" >"$0"; )"
      R"(elif ! grep -q "^blacklist $1" "$0"; )"
      R"(then echo "${0#/host} is not the operator's, and does not blacklist $1"; exit 1; fi)";
  constexpr const char* remove = R"(if [ -e "$0" ] && ours; then rm "$0"; fi)";
  Pod pod(config, settings, "modprobe");
  pod.command = {"sh", "-c", std::string(ours) + (present ? write : remove),
                 "/host/etc/modprobe.d/" + file, names::driver_module};
  pod.mount("modprobe", std::filesystem::path(settings.agent.host_root) / "etc/modprobe.d",
            "DirectoryOrCreate", object({{"mountPath", "/host/etc/modprobe.d"}}));
  pod.container.set("securityContext", object({{"privileged", true}, {"runAsUser", 0}}));
  pod.spec = object({{"nodeName", node.name}});
  return pod.once(fmt::format("{} {} {}", node.name, file, present));
}

Child image_check_pod(const DeviceConfig& config, const std::string& image) {
  OperatorSettings settings{.image = image};
  const std::string& secret = config.driver.secret;
  if (!secret.empty()) settings.agent.pull_secrets = list({object({{"name", secret}})});
  Pod pod(config, settings, "image-check");
  pod.command = {"true"};
  pod.container.set("securityContext", unprivileged());
  pod.spec = object({{"nodeSelector", object({{names::driver_label, config.id()}})}});
  return pod.once(fmt::format("{} {} {}", config.key(), image, secret));
}

}  // namespace gpuyard::kube_operator
