// What happens to drivers and jobs, case by case.

#include <fmt/format.h>

#include <csignal>

#include "base/text.hpp"
#include "kube/operator/names.hpp"
#include "support/places.hpp"
#include "world.hpp"

namespace gpuyard::simulation {
namespace {

namespace names = kube_operator::names;

constexpr const char* automatic = "upgradePolicy: {rebootRequired: false}";
constexpr const char* version_label = "kmm.node.kubernetes.io/version-module.kube-amd-gpu.gpus";

class Driver : public World {
 protected:
  /// Brings the node "a" to driver 1, with a job.
  void install(const std::string& more = automatic) {
    add_node("a", "6.8.0-50-generic+");
    edit("driver: {image: r/d, version: '1', " + more + '}');
    ASSERT_UNTIL(ready());
    ASSERT_EQ(machine().driver, image("1"));
    machine().unloads = 0;
    add_job("job", "a");
  }

  static std::string image(const std::string& version) {
    return "r/d:ubuntu-24.04-6.8.0-50-generic-" + version;
  }
  Machine& machine() { return machines.at("a"); }

  void expect_untouched() {
    idle();
    EXPECT_THAT(machine().jobs(), ElementsAre("job"));
    EXPECT_EQ(machine().unloads, 0);
    EXPECT_EQ(most_down, 0);
  }

  /// Brings the node "a" to where AMD's operator would have it, with a job and no operator.
  void install_as_amd();
};

TEST_F(Driver, OneNodeIsUpgradedOnlyOnceItsImageExists) {
  ASSERT_NO_FATAL_FAILURE(install());
  machine().compute = "cpx";
  edit("driver: {version: bad}, testRunner: {enable: true}");
  ASSERT_CONDITION("Error",
                   "DriverBuildFailed: KMM could not build or find the image " + image("bad"));
  expect_untouched();
  EXPECT_THAT(events(), HasSubstr("DriverBuildFailed"));

  nodes.test_verdict = Verdict::fail;
  edit("driver: {version: '2'}");
  ASSERT_CONDITION("Error", "verdict is fail and whose action is replace: ECC errors");
  EXPECT_EQ(state("a"), "Upgrade-Failed");
  EXPECT_TRUE(cordoned("a"));

  nodes.test_verdict = Verdict::pass;
  patch_node("a", "metadata: {annotations: {gpuyard.io/test-request: again}}");
  ASSERT_UNTIL(ready() && !cordoned("a"));
  EXPECT_EQ(machine().driver, image("2"));
  EXPECT_EQ(machine().compute, "cpx");
  EXPECT_EQ(nodes.tests, 2);

  // KMM has credited the abandoned image with the later build's success.
  add_job("job", "a");
  machine().unloads = most_down = 0;
  edit("driver: {version: bad}");
  ASSERT_CONDITION("Error", "as built, but it cannot be pulled");
  expect_untouched();
}

TEST_F(Driver, ABuildThatWasAbandonedIsNotTakenForALaterOne) {
  ASSERT_NO_FATAL_FAILURE(install());
  kmm.builds_stall = true;
  for (const std::string repository : {"r/e", "r/f"}) {
    edit("driver: {image: " + repository + '}');
    ASSERT_CONDITION("Ready", "waits for the image " + repository);
    idle(Seconds(0.2));
  }
  edit("driver: {image: r/d}");
  ASSERT_UNTIL(ready());
  edit("driver: {version: '3'}");
  ASSERT_CONDITION("Ready", "waits for the image " + image("3"));
  idle(Seconds(0.2));
  kmm.builds_stall = false;
  ASSERT_UNTIL(ready() && machine().driver == image("3"));
}

TEST_F(Driver, NewParametersAreStagedAndWithNoPolicyWaitToBeAsked) {
  ASSERT_NO_FATAL_FAILURE(install("blacklist: true"));
  edit("driver: {kernelModuleConfig: {parameters: [noretry=0]}}");
  ASSERT_CONDITION("Ready", "waits for an administrator");
  expect_untouched();
  edit("driver: {kernelModuleConfig: null}");
  ASSERT_UNTIL(ready());
  expect_untouched();
  EXPECT_EQ(machine().modprobe_file, "/host/etc/modprobe.d/blacklist-amdgpu.conf");

  edit("driver: {kernelModuleConfig: {parameters: [noretry=0]}}");
  ASSERT_CONDITION("Ready", "waits for an administrator");
  label("a", names::upgrade_state, "upgrade-required");
  ASSERT_UNTIL(machine().parameters == "noretry=0" && ready());
  EXPECT_EQ(machine().boots, 0);

  remove_config();
  ASSERT_UNTIL(config().is_null());
  EXPECT_THAT(traces("a"), IsEmpty());
  EXPECT_EQ(machine().modprobe_file, "");
  EXPECT_EQ(machine().driver, "");
}

TEST_F(Driver, StaysUnderAJobWhateverIsTaintedDeselectedOrDeleted) {
  ASSERT_NO_FATAL_FAILURE(install());
  taint("a", true);
  ASSERT_CONDITION("NodesTainted", "a (maintenance=true:NoSchedule)");
  EXPECT_TRUE(ready());
  taint("a", true, "NoExecute");
  ASSERT_CONDITION("Error",
                   "NodeTainted: a taint keeps the agent off a (maintenance=true:NoExecute)");
  taint("a", false);
  label("a", names::driver_os, "no-such-system");
  ASSERT_CONDITION("UnsupportedNodes", "there is no driver for a");
  label("a", names::driver_os, Json());
  edit("selector: {pool: other}");
  ASSERT_CONDITION("DriverInUse", "a (default/job)");
  edit("selector: null");
  ASSERT_UNTIL(ready());

  EXPECT_THAT(run_operator("--uninstall").out,
              HasSubstr("Left behind: pods still use the driver on a (default/job)"));
  EXPECT_TRUE(config().is_null());
  expect_untouched();

  end_job("job");
  ASSERT_UNTIL(traces("a").empty() && client.list({names::kmm_module}).empty());
  EXPECT_THAT(client.list({kinds::config_map, space}), IsEmpty());
}

TEST_F(Driver, ADrainEvictsNothingWhileOneHolderCannotLeave) {
  ASSERT_NO_FATAL_FAILURE(install());
  add_job("transcoder", "a", "ReplicaSet", "volumes: [{name: v, hostPath: {path: /dev/dri/}}]");
  add_job("daemon", "a", "DaemonSet");
  add_job("bare", "a", "");
  const kube_api::Kind budget{"policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"};
  client.apply({budget, "default", "job"},
               yaml("spec: {minAvailable: 1, selector: {matchLabels: {job: transcoder}}}"), "test");
  client.create({kinds::pod, "default"}, yaml(R"({metadata: {name: nic}, spec: {nodeName: a,
      containers: [{name: c, image: i, resources: {limits: {amd.com/nic: 1}}}]}})"));
  edit("driver: {version: '2'}");
  ASSERT_CONDITION("Ready", "default/daemon (it belongs to a DaemonSet");
  EXPECT_THAT(condition("Ready"), HasSubstr("default/bare (nothing would start it again"));
  end_job("daemon");
  end_job("bare");
  ASSERT_CONDITION("Ready",
                   "1 pod to leave: default/transcoder (its disruption budget allows no eviction)");
  EXPECT_THAT(machine().jobs(), ElementsAre("job", "transcoder"));
  client.remove({budget, "default", "job"});
  ASSERT_UNTIL(ready());
  EXPECT_THAT(machine().jobs(), IsEmpty());
  EXPECT_TRUE(client.find({kinds::pod, "default", "nic"}));
}

TEST_F(Driver, GoingFromTheHostsOwnAndBackIsStaged) {
  add_node("a");
  edit("driver: {enable: false}");
  ASSERT_UNTIL(ready());
  add_job("job", "a");
  edit("driver: {enable: true, image: r/d, version: '1'}");
  ASSERT_CONDITION("Ready", "waits for its GPU pods to end");
  expect_untouched();
  EXPECT_EQ(at(machine().node, "status.allocatable")["amd.com/gpu"], Json("2"));
  end_job("job");
  ASSERT_UNTIL(ready() && machine().driver == image("1"));

  add_job("job", "a");
  edit("driver: {enable: false, upgradePolicy: {}}");
  ASSERT_UNTIL(ready() && client.list({names::kmm_module}).empty());
  EXPECT_EQ(machine().driver, "host");
  EXPECT_EQ(machine().boots, 1);

  edit("driver: {enable: true, upgradePolicy: {rebootRequired: false}}");
  ASSERT_UNTIL(ready() && machine().driver == image("1"));
  edit("driver: {enable: false}");
  ASSERT_CONDITION("Ready", "load the host's driver or reboot the node");
  machine().load("host");
  ASSERT_UNTIL(ready());
}

void Driver::install_as_amd() {
  stop_operator(SIGTERM);
  add_node("a");
  machine().driver = "";
  kmm.registry.insert(image("6.3.3"));
  label("a", version_label, "6.3.3");
  edit(std::string("driver: {image: r/d, kernelModuleConfig: {parameters: [noretry=0]}, ") +
       automatic + '}');
  const std::string owner = fmt::format(
      "{{ownerReferences: [{{apiVersion: amd.com/v1alpha1, kind: DeviceConfig, name: gpus, uid: "
      "'{}', "
      "controller: true}}]}}",
      text_at(config(), "metadata.uid"));
  client.apply({names::kmm_module, space, "gpus"}, yaml("metadata: " + owner + R"(
spec:
  selector: {feature.node.kubernetes.io/amd-gpu: "true"}
  tolerations: [{key: amd-gpu-driver-upgrade, operator: Equal, value: "true", effect: NoSchedule}]
  moduleLoader:
    serviceAccountName: amd-gpu-operator-kmm-module-loader
    container:
      version: 6.3.3
      modprobe: {moduleName: amdgpu, firmwarePath: firmwareDir/updates, args: {},
                 modulesLoadingOrder: [amdgpu, amdttm, amdkcl], parameters: [noretry=0]}
      kernelMappings:
        - literal: 6.8.0-50-generic
          containerImage: "r/d:ubuntu-24.04-${KERNEL_FULL_VERSION}-6.3.3")"),
               "manager");
  for (const char* name : {"gpus-device-plugin", "gpus-node-labeller"}) {
    client.apply({kinds::daemon_set, space, name}, yaml("metadata: " + owner + R"(
spec:
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {none: none}, containers: [{name: c, image: i}]}})"),
                 "manager");
  }
  ASSERT_UNTIL(machine().driver == image("6.3.3"));
  add_job("job", "a");
}

TEST_F(Driver, TakingOverFromAmdsOperatorChangesNothingOnANode) {
  ASSERT_NO_FATAL_FAILURE(install_as_amd());

  const auto versions = [&] {
    return at(client.get({kinds::node, "", "a"}), "metadata.resourceVersion").dump() +
           config().dump() + Json(client.list({names::kmm_module})).dump() +
           Json(client.list({kinds::daemon_set})).dump();
  };
  idle(Seconds(0.1));
  const std::string before = versions();
  const std::string dry_run =
      "gpuyard-kube operator --dry-run --image example.com/gpuyard:0.2.0 --namespaces kube-amd-gpu "
      "--no-discovery";
  type("kubernetes-from-amd.md", dry_run);
  EXPECT_THAT(run_operator("--dry-run").out,
              AllOf(HasSubstr("create    DaemonSet kube-amd-gpu/gpus-agent"),
                    HasSubstr("delete    DaemonSet kube-amd-gpu/gpus-device-plugin"),
                    HasSubstr("change    Module kube-amd-gpu/gpus"), Not(HasSubstr("drain")),
                    Not(HasSubstr("reload"))));
  EXPECT_EQ(versions(), before);
  edit("driver: {version: '7', upgradePolicy: {rebootRequired: true}}");
  type("kubernetes-from-amd.md", dry_run + " | grep -vE '^(create|change|delete)'");
  EXPECT_THAT(
      run_operator("--dry-run").out,
      AllOf(HasSubstr("drain     Node a: evicts default/job\n"), HasSubstr("reboot    Node a\n"),
            HasSubstr("reload    Node a: from the driver 6.3.3 to the driver 7\n")));
  edit(
      "driver: {version: null, upgradePolicy: {rebootRequired: false}}, configManager: {enable: "
      "true}");
  label("a", names::profile, "default");
  EXPECT_THAT(run_operator("--dry-run").out,
              HasSubstr("Node a: it is drained and partitioned if its GPUs differ"));
  for (const char* key : {"amd.com/gpu.driver-version", "beta.amd.com/gpu.vram.192G",
                          "amd.com/gpu.rack", "beta.amd.com/gpu.firmware.MEC.feat.49"}) {
    label("a", key, "1");
  }

  start_operator();
  ASSERT_UNTIL(ready());
  expect_untouched();
  EXPECT_FALSE(client.find({kinds::daemon_set, space, "gpus-device-plugin"}));
  EXPECT_EQ(at(machine().node, "metadata.annotations")[names::agent_labels],
            Json("amd.com/gpu.driver-version,beta.amd.com/gpu.vram.192G"));
  EXPECT_THAT(
      at(client.get({names::kmm_module, space, "gpus"}), "metadata.ownerReferences").items(),
      IsEmpty());

  // A new version has the in-tree driver removed, and taking that edit back reloads nothing.
  edit("driver: {version: '7', upgradePolicy: {enable: false}}");
  ASSERT_CONDITION("Ready", "waits for an administrator");
  edit("driver: {version: 6.3.3, upgradePolicy: {enable: true}}");
  ASSERT_UNTIL(ready());
  expect_untouched();

  // A parameter that AMD's operator had set can be taken away.
  edit("driver: {kernelModuleConfig: null}");
  ASSERT_UNTIL(machine().parameters.empty() && ready());
  EXPECT_EQ(machine().driver, image("6.3.3"));

  // The reboot brings the in-tree driver back, which must not pass for the new one.
  edit("driver: {version: '7', upgradePolicy: {rebootRequired: true}}");
  ASSERT_UNTIL(machine().boots == 1 && ready());
  EXPECT_EQ(machine().driver, image("7"));
}

TEST_F(Driver, UnderAmdsForkOfKmmTakingOverReloadsNothingAndAPodChecksImages) {
  const kube_api::Ref definition{
      {"apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions"},
      "",
      "moduleimagesconfigs.kmm.sigs.x-k8s.io"};
  const Json spec = kube_operator::picked(client.get(definition), {"spec"});
  stop_operator(SIGTERM);
  client.remove(definition);
  ASSERT_UNTIL(!client.find(definition));
  kmm.is_amds_fork = true;
  install_as_amd();
  start_operator();
  EXPECT_TRUE(until([&] { return ready(); }));
  taint("a", true);
  expect_untouched();
  taint("a", false);

  kmm.builds_stall = true;
  edit("driver: {version: '2'}");
  EXPECT_THAT(await("Ready", "ErrImagePull"), HasSubstr("waits for the image " + image("2")));
  expect_untouched();
  kmm.builds_stall = false;
  EXPECT_TRUE(until([&] { return ready() && client.list({kinds::pod}).size() == 1; }));
  EXPECT_EQ(machine().driver, image("2"));
  client.apply(definition, spec, "test");
}

}  // namespace
}  // namespace gpuyard::simulation
