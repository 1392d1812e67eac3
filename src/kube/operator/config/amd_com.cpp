// The DeviceConfig of amd.com, from ROCm's GPU operator.

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/json_kind.hpp"
#include "base/text.hpp"
#include "kube/common/agent_flags.hpp"
#include "kube/operator/config/device_config.hpp"
#include "kube/operator/config/spec_reader.hpp"
#include "kube/operator/names.hpp"

namespace gpuyard::kube_operator {
namespace {

using Strings = std::vector<std::string>;

Json read_tls(SpecReader& spec, const std::string& path) {
  Json tls;
  for (const std::string key : {"insecure", "insecureSkipTLSVerify"}) {
    if (spec.flag(fmt::format("{}.{}", path, key), false)) tls.set(key, true);
  }
  return tls;
}

void read_max_unavailable(SpecReader& spec, const std::string& path, UpgradePolicy& policy) {
  const Json& value = spec.take(path);
  if (value.is_null()) return;
  std::string text = kind_of(value) == JsonKind::string ? value.as<std::string>() : value.dump();
  policy.unavailable_in_percent = text.ends_with('%');
  if (policy.unavailable_in_percent) text.pop_back();
  const auto number = parse_integer<int>(trim(text));
  if (!number || *number < 0 || (policy.unavailable_in_percent && *number > 100)) {
    spec.refuse(path, "expected a count, or a percentage such as 25%");
  }
  policy.max_unavailable = *number;
}

UpgradePolicy read_upgrade_policy(SpecReader& spec) {
  const std::string base = "driver.upgradePolicy";
  UpgradePolicy policy;
  if (spec.peek(base).is_null()) return policy;  // nobody asked for upgrades
  policy.enabled = spec.flag(base + ".enable", true);
  policy.max_parallel = spec.number(base + ".maxParallelUpgrades", 1, 0);
  read_max_unavailable(spec, base + ".maxUnavailableNodes", policy);
  policy.reboot = spec.flag(base + ".rebootRequired", true);

  const bool drain = !spec.peek(base + ".nodeDrainPolicy").is_null();
  if (drain) spec.take(base + ".podDeletionPolicy");  // AMD's operator prefers the other one too
  const std::string pods = base + (drain ? ".nodeDrainPolicy" : ".podDeletionPolicy");
  policy.evict_bare_pods = spec.flag(pods + ".force", false);
  policy.drain_seconds = spec.number(pods + ".timeoutSeconds", 300, 0);
  policy.grace_seconds =
      spec.number(pods + ".gracePeriodSeconds", -1, std::numeric_limits<int>::min());
  policy.evict_daemons = !spec.flag(pods + ".ignoreDaemonSets", true);
  policy.spared_namespaces = spec.get<Strings>(pods + ".ignoreNamespaces");
  return policy;
}

void read_driver(SpecReader& spec, DriverSpec& driver) {
  spec.choice("driver.driverType", {"container"});
  driver.out_of_tree = spec.flag("driver.enable", true);
  driver.blacklist = spec.flag("driver.blacklist", false);
  // The policy also governs a change of partitions, and the way back to the host's own driver.
  driver.upgrade = read_upgrade_policy(spec);
  if (!driver.out_of_tree) return;

  driver.version = read_version(spec, "driver.version");
  driver.image = spec.text("driver.image");
  if (driver.image.find_first_of(":@", driver.image.rfind('/') + 1) != std::string::npos) {
    spec.refuse("driver.image", "leave out the tag: it is made from system, kernel and version");
  }
  const Json common = spec.items("commonConfig.imageRegistrySecrets");
  driver.secret = spec.text("driver.imageRegistrySecret.name",
                            common.items().empty() ? "" : text_at(common.at(0), "name"));
  driver.registry_tls = read_tls(spec, "driver.imageRegistryTLS");
  driver.key_secret = spec.text("driver.imageSign.keySecret.name");
  driver.certificate_secret = spec.text("driver.imageSign.certSecret.name");
  if (driver.key_secret.empty() != driver.certificate_secret.empty()) {
    spec.refuse("driver.imageSign", "signing needs both keySecret and certSecret");
  }

  driver.from_source_image = spec.flag("driver.useSourceImage", false);
  driver.source_repository =
      spec.text("driver.imageBuild.sourceImageRepo", driver.source_repository);
  driver.repository_url = spec.text(names::installer_url_field, driver.repository_url);
  driver.package_url = spec.text("driver.imageBuild.packageRepoURL");
  driver.key_url = spec.text("driver.imageBuild.gpgKeyURL");
  driver.base_registry = spec.text("driver.imageBuild.baseImageRegistry");
  driver.base_registry_tls = read_tls(spec, "driver.imageBuild.baseImageRegistryTLS");

  driver.load_arguments = spec.get<Strings>("driver.kernelModuleConfig.loadArgs");
  driver.unload_arguments = spec.get<Strings>("driver.kernelModuleConfig.unloadArgs");
  driver.parameters = spec.get<Strings>("driver.kernelModuleConfig.parameters");
  driver.tolerations = spec.items("driver.tolerations");
}

/// Reads the two arguments of AMD's device plugin, and the agent's own. A wrong value is refused
/// here, and not by each node's agent.
void read_plugin_arguments(SpecReader& spec, AgentSpec& agent) {
  const std::string base = "devicePlugin.devicePluginArguments.";
  const auto add = [&](const std::string& flag, const std::string& value) {
    agent.arguments.push_back("--" + flag + '=' + value);
  };
  if (spec.choice(base + "resource_naming_strategy", {"single", "mixed"}) == "mixed") {
    add("resource-naming-strategy", "mixed");
  }
  if (const auto excluded = spec.text(base + "exclude"); !excluded.empty()) {
    try {
      kube::require_gpu_names({excluded});
    } catch (const InputError& error) {
      spec.refuse(base + "exclude", error.what());
    }
    add("exclude", excluded);
  }
  const auto add_number = [&](const std::string& flag, int most) {
    const std::string value = spec.text(base + flag);
    if (value.empty()) return;
    const int number = parse_integer<int>(value).value_or(0);
    if (number < 1 || number > most) {
      spec.refuse(base + flag, fmt::format("expected a number from 1 to {}", most));
    }
    add(flag, std::to_string(number));
  };
  add_number("replicas", kube::max_replicas);
  // AMD's 0 turns the checks of health off. Left unread, it is reported as ignored.
  if (spec.peek(base + "pulse") != Json("0")) add_number("pulse", 3600);
  for (const std::string flag : {"cdi", "name-per-model", "require-clean"}) {
    if (spec.choice(base + flag, {"false", "true"}) == "true")
      agent.arguments.push_back("--" + flag);
  }
}

void read_agent(SpecReader& spec, AgentSpec& agent) {
  const bool dra = spec.flag("draDriver.enable", false);
  const bool plugin = spec.flag("devicePlugin.enableDevicePlugin", !dra);
  if (dra && plugin) {
    spec.refuse("draDriver.enable",
                "DRA excludes the device plugin; set devicePlugin.enableDevicePlugin to false");
  }
  agent.allocator = dra ? Allocator::dra : plugin ? Allocator::plugin : Allocator::none;
  agent.labels = spec.flag("devicePlugin.enableNodeLabeller", true);
  read_plugin_arguments(spec, agent);
  agent.plugin_directory = spec.directory("devicePlugin.kubeletSocketPath");
  agent.host_network = spec.flag("devicePlugin.hostNetwork", false);

  const std::string policy = dra ? "draDriver.upgradePolicy" : "devicePlugin.upgradePolicy";
  agent.update_on_delete =
      spec.choice(policy + ".upgradeStrategy", {"RollingUpdate", "OnDelete"}) == "OnDelete";
  agent.max_unavailable = std::max(1, spec.number(policy + ".maxUnavailable", 1, 0));

  // One pod does the work of all these, so it goes wherever one of them may.
  for (const char* path :
       {"devicePlugin.devicePluginTolerations", "devicePlugin.nodeLabellerTolerations",
        "metricsExporter.tolerations", "draDriver.tolerations"}) {
    agent.tolerations = joined(agent.tolerations, spec.items(path));
  }
  agent.pull_secrets = spec.items("commonConfig.imageRegistrySecrets");
}

void read_service_monitor(SpecReader& spec, MetricsSpec& metrics) {
  const std::string base = "metricsExporter.prometheus.serviceMonitor.";
  if (!spec.flag(base + "enable", false)) return;
  metrics.monitor_labels = spec.labels(base + "labels");
  metrics.monitor_labels.emplace("app", "amd-device-metrics-exporter");
  metrics.monitor_endpoint =
      without_blanks(object({{"port", metrics.port_name},
                             {"interval", spec.text(base + "interval")},
                             {"honorLabels", spec.flag(base + "honorLabels", true)},
                             {"honorTimestamps", spec.take(base + "honorTimestamps")},
                             {"relabelings", spec.items(base + "relabelings")},
                             {"metricRelabelings", spec.items(base + "metricRelabelings")}}));
}

void read_metrics(SpecReader& spec, DeviceConfig& config) {
  const std::string base = "metricsExporter.";
  if (spec.peek(base + "rbacConfig.enable") == Json(true) &&
      spec.peek(base + "enable") == Json(true)) {
    spec.take("metricsExporter");
    config.ignored.emplace_back(
        "spec.metricsExporter (metrics stay off, as the agent cannot guard them by rbacConfig)");
    return;
  }
  if (!spec.flag(base + "enable", false)) return;
  MetricsSpec& metrics = config.metrics.emplace();
  metrics.port = spec.number(base + "port", metrics.port, 1, 65535);
  metrics.service_name = config.name + "-metrics-exporter";
  metrics.service_type = spec.choice(base + "serviceType", {"ClusterIP", "NodePort"});
  const int node_port = spec.number(base + "nodePort", 0, 0, 65535);
  if (metrics.service_type == "NodePort") metrics.node_port = node_port;
  metrics.service_labels = {{"app.kubernetes.io/service", metrics.service_name}};
  metrics.service_annotations = spec.labels(base + "serviceAnnotations");
  read_service_monitor(spec, metrics);

  AgentSpec& agent = config.agent;
  agent.host_network = spec.flag(base + "hostNetwork", false) || agent.host_network;
  agent.pod_resources_directory = spec.directory(base + "podResourceAPISocketPath");
  agent.annotations = spec.labels(base + "podAnnotations");
  agent.resources = spec.members(base + "resource");
}

void read_config_manager(SpecReader& spec, DeviceConfig& config) {
  if (!spec.flag("configManager.enable", false)) return;
  config.config_manager = {.config_map = spec.text("configManager.config.name"),
                           .selector = spec.labels("configManager.selector")};
  config.agent.tolerations =
      joined(config.agent.tolerations, spec.items("configManager.configManagerTolerations"));
}

void read_test_runner(SpecReader& spec, DeviceConfig& config) {
  if (!spec.flag("testRunner.enable", false)) return;
  config.test_runner = {.record_directory = spec.directory("testRunner.logsLocation.hostPath",
                                                           "/var/log/amd-test-runner"),
                        .selector = spec.labels("testRunner.selector")};
  spec.take("testRunner.logsLocation.mountPath");  // only the pod would see a difference
  config.agent.tolerations = joined(config.agent.tolerations, spec.items("testRunner.tolerations"));
}

void pass_over_stock_value(SpecReader& spec, const std::string& path) {
  std::string text = spec.peek(path) == Json(1) ? "1" : "";
  if (kind_of(spec.peek(path)) == JsonKind::string) text = spec.peek(path).as<std::string>();
  if (text.starts_with("docker.io/")) text.erase(0, text.find('/') + 1);
  if (text.starts_with("rocm/") || text.starts_with("busybox:") || text == "IfNotPresent" ||
      text == "Always" || text == "RollingUpdate" || text == "1") {
    spec.take(path);
  }
}

/// AMD's chart spells out the images and update strategies of the pods that the agent replaces. The
/// user has switched nothing on with those, so only other values are reported as ignored.
void pass_over_stock_values(SpecReader& spec) {
  for (const char* path :
       {"commonConfig.initContainerImage", "commonConfig.utilsContainer.image",
        "commonConfig.utilsContainer.imagePullPolicy", "devicePlugin.devicePluginImage",
        "devicePlugin.devicePluginImagePullPolicy", "devicePlugin.nodeLabellerImage",
        "devicePlugin.nodeLabellerImagePullPolicy"}) {
    pass_over_stock_value(spec, path);
  }
  for (const char* part : {"metricsExporter", "testRunner", "configManager", "draDriver"}) {
    for (const char* field : {"image", "imagePullPolicy", "upgradePolicy.upgradeStrategy",
                              "upgradePolicy.maxUnavailable"}) {
      pass_over_stock_value(spec, fmt::format("{}.{}", part, field));
    }
  }
}

/// A feature with no `enable` is off, although AMD's CRD fills in its other fields. Of those, only
/// one that looks like a misspelt `enable: true` is reported as ignored.
void pass_over_features_not_enabled(SpecReader& spec) {
  for (const char* feature : {"configManager", "draDriver", "metricsExporter",
                              "metricsExporter.prometheus.serviceMonitor",
                              "metricsExporter.rbacConfig", "remediationWorkflow", "testRunner"}) {
    const Json& fields = spec.peek(feature);
    if (kind_of(fields) != JsonKind::object || fields.contains("enable")) continue;
    for (const auto& [key, value] : fields.members()) {
      const bool switches_on = value == Json(true) && to_lower(key).starts_with("en");
      if (!switches_on) spec.take(fmt::format("{}.{}", feature, key));
    }
  }
}

}  // namespace

void read_amd_com_spec(SpecReader& spec, DeviceConfig& config) {
  read_driver(spec, config.driver);
  read_agent(spec, config.agent);
  read_metrics(spec, config);
  read_config_manager(spec, config);
  read_test_runner(spec, config);
  pass_over_stock_values(spec);
  pass_over_features_not_enabled(spec);
}

}  // namespace gpuyard::kube_operator
