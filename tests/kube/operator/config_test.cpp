#include "base/file.hpp"
#include "fixtures.hpp"
#include "kube/operator/agent_arguments.hpp"
#include "kube/operator/assignment.hpp"
#include "kube/operator/workloads.hpp"
#include "support/places.hpp"

namespace gpuyard::kube_operator {
namespace {

TEST(Spec, NamesWhatIsSwitchedOnAndNotActedOn) {
  const auto config = config_from(
      "driver: {enable: false, version: '1', blacklist: true}, testRunner: {enabel: true, image: "
      "x},"
      "devicePlugin: {devicePluginImage: x, enableNodeLabeler: true,"
      "devicePluginArguments: {pulse: '5', v: '5'}}, configManager: {enable: false, image: x},"
      "remediationWorkflow: {enable: true, ttl: 5}, driver.version: '2'");
  EXPECT_EQ(config.invalid, "");
  EXPECT_THAT(
      config.ignored,
      ElementsAre("spec.driver.blacklist (the in-tree driver is the one in use)",
                  "spec.remediationWorkflow.enable", "spec.testRunner.enabel",
                  "spec.devicePlugin.devicePluginImage", "spec.devicePlugin.enableNodeLabeler",
                  "spec.devicePlugin.devicePluginArguments.v", "spec.driver.version"));
}

TEST(Spec, IgnoresNothingOfTheDefaultsOfAmdsChart) {
  const std::string update = "upgradePolicy: {upgradeStrategy: RollingUpdate, maxUnavailable: 1}";
  const auto config = config_from(
      "driver: {enable: false, blacklist: false, image: docker.io/me/driver, version: '6.4',"
      " imageRegistryTLS: {insecure: false}, upgradePolicy: {enable: true, rebootRequired: true,"
      " nodeDrainPolicy: {force: true}, podDeletionPolicy: {force: true}}},"
      "commonConfig: {initContainerImage: 'busybox:1.36', utilsContainer: {imageRegistrySecret: {},"
      " image: 'docker.io/rocm/gpu-operator-utils:v1.4.0', imagePullPolicy: IfNotPresent}},"
      "devicePlugin: {devicePluginImage: 'rocm/k8s-device-plugin:latest', nodeLabellerArguments: "
      "[], " +
      update +
      "}, metricsExporter: {enable: true, serviceType: ClusterIP, nodePort: 32500, config: {},"
      " image: 'rocm/device-metrics-exporter:v1.4.0', rbacConfig: {enable: false, disableHttps: "
      "false},"
      " prometheus: {serviceMonitor: {enable: false, interval: 30s}}, " +
      update +
      "}, testRunner: {enable: false, logsLocation: {hostPath: /var/log/x}},"
      "remediationWorkflow: {autoStartWorkflow: true, ttlForFailedWorkflows: 24h}");
  EXPECT_EQ(config.invalid, "");
  EXPECT_THAT(config.ignored, ElementsAre());
}

TEST(Spec, RefusesAWrongValueByItsPath) {
  for (const auto& [spec, message] : std::vector<std::pair<std::string, std::string>>{
           {"driver: {version: '1; reboot'}", "spec.driver.version: a version has"},
           {"driver: {image: 'host:5000/a:tag'}", "spec.driver.image: leave out the tag"},
           {"driver: {enable: 'yes'}", "spec.driver.enable: expected true or false"},
           {"driver: {driverType: vf-passthrough}", "not supported; use container"},
           {"driver: {imageSign: {keySecret: {name: k}}}", "needs both"},
           {"driver: {upgradePolicy: {maxUnavailableNodes: 120%}}", "maxUnavailableNodes"},
           {"draDriver: {enable: true}, devicePlugin: {enableDevicePlugin: true}", "excludes"},
           {"devicePlugin: {devicePluginArguments: {replicas: many}}", "replicas: expected"},
           {"devicePlugin: {devicePluginArguments: {replicas: '129'}}", "from 1 to 128"},
           {"devicePlugin: {devicePluginArguments: {exclude: '0, mi210'}}",
            "exclude: 'mi210' is not a valid name"},
           {"devicePlugin: {kubeletSocketPath: relative}", "absolute path"},
           {"metricsExporter: {enable: true, port: 70000}", "between 1 and 65535"},
           {"selector: {a: true}", "spec.selector: expected a string"}}) {
    EXPECT_THAT(config_from(spec).invalid, HasSubstr(message)) << spec;
  }
  EXPECT_EQ(config_from("driver: {image: 'host:5000/a'}").invalid, "");
  const std::string long_name = "namespace: ns, name: " + std::string(38, 'a');
  EXPECT_THAT(config_from("", names::amd_com, false, long_name).invalid, HasSubstr("KMM's limit"));
}

TEST(Spec, TakesTheValuesThatTurnSomethingOffInAmdsOperator) {
  const auto config = config_from(
      "driver: {upgradePolicy: {nodeDrainPolicy: {gracePeriodSeconds: -2}}},"
      "devicePlugin: {devicePluginArguments: {pulse: '0'}}");
  EXPECT_EQ(config.invalid, "");
  EXPECT_THAT(config.ignored, ElementsAre("spec.devicePlugin.devicePluginArguments.pulse"));
  EXPECT_THAT(config.agent.arguments, ElementsAre());
}

TEST(Spec, TheExamplesUseOnlyWhatIsActedOn) {
  for (const char* name :
       {"deviceconfig-in-tree.yaml", "deviceconfig-kmm.yaml", "deviceconfig-nvidia.yaml"}) {
    const std::string text =
        read_user_text(testing::source_directory() / "examples/kubernetes" / name, 4096);
    const auto config =
        read_device_config(names::amd_com, kube_api::parse_yaml(text, name).at(0), false);
    EXPECT_EQ(config.invalid, "");
    EXPECT_THAT(config.ignored, ElementsAre());
  }
}

TEST(Spec, NothingIsUpgradedOrRebootedUnasked) {
  const auto plain = config_from("driver: {blacklist: true}", names::amd_com, true).driver;
  EXPECT_FALSE(plain.upgrade.enabled || plain.upgrade.reboot || plain.machine_config);
  EXPECT_TRUE(config_from("driver: {upgradePolicy: {enable: true}}").driver.upgrade.reboot);
  const std::string annotated =
      "name: a, namespace: b, annotations: {gpuyard.io/blacklist: 'True'}";
  EXPECT_TRUE(config_from("", names::amd_io, true, annotated).driver.machine_config);
  EXPECT_FALSE(
      config_from("useInTreeDrivers: true", names::amd_io, true, annotated).driver.machine_config);
}

TEST(Spec, MetricsThatShouldBeGuardedStayOff) {
  const auto config = config_from("metricsExporter: {enable: true, rbacConfig: {enable: true}}");
  EXPECT_FALSE(config.metrics);
  EXPECT_THAT(config.ignored, ElementsAre(HasSubstr("metrics stay off")));
}

TEST(Spec, ReachesTheAgent) {
  const auto config = config_from(
      "devicePlugin: {enableNodeLabeller: false, kubeletSocketPath: /k/plugins/,"
      "devicePluginArguments: {resource_naming_strategy: mixed, cdi: 'true', replicas: '4'}},"
      "metricsExporter: {enable: true, port: 5001}");
  const OperatorSettings settings{.agent =
                                      parse_agent_settings(R"({"args": ["--name-per-model"]})")};
  const Json body = agent_daemon_set(config, settings).body;
  EXPECT_THAT(
      at(body, "spec.template.spec.containers").at(0).get<std::vector<std::string>>("command"),
      ::testing::IsSupersetOf({"--no-labels", "--plugin-dir=/k/plugins", "--cdi",
                               "--resource-naming-strategy=mixed", "--replicas=4",
                               "--metrics=0.0.0.0:5001", "--name-per-model"}));
  EXPECT_ERROR(parse_agent_settings(R"({"arg": ["x"]})"), InputError,
               "agent.arg is not a known setting");
}

TEST(Spec, OverridesTheChartsFlags) {
  EXPECT_THAT(
      with_defaults({"--pulse=5", "--resource-naming-strategy=mixed", "--exclude=0"},
                    {"--pulse", "2", "--resource_naming_strategy=single", "--exclude", "1"}),
      ElementsAre("--pulse=5", "--resource-naming-strategy=mixed", "--exclude=0", "--exclude",
                  "1"));
}

Json agent_pod(const DeviceConfig& config, const std::string& values, AgentContext context = {}) {
  const OperatorSettings settings{.image = "plain", .agent = parse_agent_settings(values)};
  return at(agent_daemon_set(config, settings, context).body, "spec.template.spec");
}

TEST(AgentPod, KeepsThePluginDirectoryWhereverKubeletsIs) {
  EXPECT_THAT(agent_pod(config_from(""), R"({"kubeletDir": "/k0s"})").dump(),
              AllOf(HasSubstr("--plugin-dir=/var/lib/kubelet/device-plugins"),
                    HasSubstr("--pod-resources-dir=/k0s/pod-resources")));
}

TEST(AgentPod, GetsTheChartsRuntimeClassOnlyWithoutAmdsGpus) {
  const std::string values = R"({"runtimeClassName": "nvidia"})";
  const std::string own_pool = "driver: {enable: false}, selector: {pool: a}";
  const Json nvidia = agent_pod(config_from(own_pool), values);
  EXPECT_EQ(text_at(nvidia, "runtimeClassName"), "nvidia");
  EXPECT_THAT(nvidia.dump(), HasSubstr(R"("name":"NVIDIA_VISIBLE_DEVICES","value":"all")"));
  EXPECT_FALSE(agent_pod(config_from(own_pool), values, {.has_amd_nodes = true})
                   .contains("runtimeClassName"));
  EXPECT_FALSE(
      agent_pod(config_from("driver: {enable: false}"), values).contains("runtimeClassName"));
  const auto annotated =
      config_from(own_pool, names::amd_com, false,
                  "name: a, namespace: b, annotations: {gpuyard.io/runtime-class: own}");
  EXPECT_EQ(text_at(agent_pod(annotated, values), "runtimeClassName"), "own");
}

TEST(AgentPod, HasOnlyTheMountsAndPortsThatAreAskedFor) {
  const std::string values = R"({"testImage": "with-rocm"})";
  EXPECT_THAT(
      agent_pod(config_from("driver: {enable: false}"), values).dump(),
      AllOf(Not(HasSubstr("/host/sys")), Not(HasSubstr("--test")), Not(HasSubstr("with-rocm"))));
  EXPECT_THAT(agent_pod(config_from("driver: {enable: false}, configManager: {enable: true},"
                                    "testRunner: {enable: true, logsLocation: {hostPath: /logs}}"),
                        values)
                  .dump(),
              AllOf(HasSubstr("/host/sys"), HasSubstr("--set-partitions"),
                    HasSubstr("--record-dir=/logs"), HasSubstr("with-rocm")));
  const auto first_api = config_from("", names::amd_io);
  EXPECT_THAT(agent_pod(first_api, "{}").dump(), Not(HasSubstr("hostPort")));
  EXPECT_THAT(agent_pod(first_api, R"({"metricsHostPort": true})").dump(),
              HasSubstr(R"("hostPort":9110)"));
}

TEST(Spec, TheMetricsServiceIsSpeltAsAmds) {
  const auto config = config_from("metricsExporter: {enable: true}");
  const Json service = metrics_service(config, config.metrics.value()).body;
  EXPECT_EQ(text_at(at(service, "spec.ports").at(0), "name"), "exporter-port");
  EXPECT_EQ(at(service, "metadata.labels")["app.kubernetes.io/service"],
            Json("gpus-metrics-exporter"));
}

TEST(Spec, DraLeavesNvidiasGpusTheirPlugin) {
  const Json body = agent_daemon_set(config_from("draDriver: {enable: true}"), {}).body;
  EXPECT_THAT(at(body, "spec.template.spec.volumes").dump(),
              HasSubstr("/var/lib/kubelet/device-plugins"));
}

class Overlap : public ::testing::Test {
 protected:
  /// The refusals of two DeviceConfigs, the older first.
  std::string refusals(const std::string& older, const std::string& newer) {
    const auto make = [](const std::string& selector, const std::string& name) {
      return config_from("selector: {" + selector + "}", names::amd_com, false,
                         "namespace: ns, name: " + name + ", creationTimestamp: " + name);
    };
    all = assign({make(newer, "b"), make(older, "a")}, nodes, {.namespaces = {"ns"}});
    return (all[0].refusal ? all[0].refusal->reason : "-") + ' ' +
           (all[1].refusal ? all[1].refusal->reason : "-");
  }

  std::vector<Node> nodes{{.name = "n", .labels = {{"rack", "r"}, {"model", "m"}}}};
  std::vector<Assignment> all;
};

TEST_F(Overlap, TheNewerIsRefused) {
  EXPECT_EQ(refusals("rack: r", "model: m"), "- SelectorOverlap");
  EXPECT_EQ(refusals("rack: none", "rack: none, model: m"), "- SelectorOverlap");
  EXPECT_EQ(refusals("rack: r", "rack: s"), "- -");
}

TEST_F(Overlap, OfOneNodeSkipsOnlyThatNode) {
  nodes.push_back({.name = "other", .labels = {{"model", "m"}}});
  EXPECT_EQ(refusals("rack: r", "model: m"), "- -");
  EXPECT_EQ(all[1].skipped, (Labels{{"n", "amd.com/ns/a"}}));
  EXPECT_THAT(all[1].nodes, ElementsAre(&nodes[1]));
}

TEST_F(Overlap, AnEditCannotTakeANodeFromItsHolder) {
  nodes[0].annotations[names::held_by] = "amd.com/ns/b";
  EXPECT_EQ(refusals("rack: r", "model: m"), "SelectorOverlap -");
}

TEST_F(Overlap, ANodeChangesHandsOnlyOnceItIsFree) {
  nodes[0].annotations[names::held_by] = "amd.com/ns/b";
  EXPECT_EQ(refusals("rack: r", "model: other"), "- -");
  EXPECT_EQ(all[0].selected.size(), 1U);
  EXPECT_TRUE(all[0].nodes.empty());
}

}  // namespace
}  // namespace gpuyard::kube_operator
