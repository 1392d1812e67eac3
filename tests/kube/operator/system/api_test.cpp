// The operator against a real API server, with synthetic Node objects. No controller runs, so all
// that is made or deleted here is the operator's own doing.

#include "bed.hpp"
#include "kube/manual.hpp"

namespace gpuyard::testing {
namespace {

void expect_machine_configs_only_when_asked(Bed& bed) {
  bed("kubectl annotate $io gpuyard.io/blacklist=true");
  ASSERT_SOON(bed, "condition Error message $io | grep -o machineConfigs=true",
              "machineConfigs=true");
  EXPECT_EQ(bed("kubectl get mc -o name"), "");
  bed("install_chart --reuse-values --set machineConfigs=true; kubectl label node single a=b");
  ASSERT_SOON(bed, "condition Blacklisted message $io", "master: amdgpu-module-blacklist");
  EXPECT_EQ(bed("field '.spec.config.storage.files[0].contents.source' mc amdgpu-module-blacklist |"
                "cut -d, -f2 | base64 -d"),
            "blacklist amdgpu");
  bed(R"(kubectl create -f - <<END
{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig,
 metadata: {name: theirs, labels: {machineconfiguration.openshift.io/role: gpu}},
 spec: {kernelArguments: [modprobe.blacklist=amdgpu]}}
---
{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfigPool, metadata: {name: gpu},
 spec: {nodeSelector: {matchLabels: {pool: gpu}}}}
END
    sleep 1; make_node worker 'Red Hat Enterprise Linux CoreOS 414.92' 5.14.0-284.el9_2.x86_64 'pool: gpu')");
  EXPECT_SOON(bed, "condition Blacklisted message $io",
              "gpu: theirs (the site's own); master: amdgpu-module-blacklist");

  // With a second node, the control plane is rebooted only if it is named.
  bed("kubectl delete mc amdgpu-module-blacklist; sleep 1; kubectl label node single a-");
  ASSERT_SOON(bed, "condition Error reason $io", "MachineConfigRefused");
  bed("kubectl annotate --overwrite $io gpuyard.io/blacklist=gpu,master");
  ASSERT_SOON(bed, "condition Error status $io", "False");
}

TEST(Operator, ServesTheFirstOperatorsSampleOnOpenShift) {
  NEEDS_KUBERNETES();
  NEEDS_CORPUS();
  Bed bed(Cluster::Parts::api);
  const std::string keys = bed(R"(
    kubectl create -f "$corpus/machineconfig.crd.yaml" >&2
    open_kind imageregistry.operator.openshift.io Config configs Cluster
    open_kind machineconfiguration.openshift.io MachineConfigPool machineconfigpools Cluster
    kubectl create namespace openshift-amd-gpu >&2
    make_node single 'Red Hat Enterprise Linux CoreOS 414.92' 5.14.0-284.el9_2.x86_64 \
      'node-role.kubernetes.io/master: "", node-role.kubernetes.io/worker: "", amd.com/gpu: theirs'
    node_keys single
    install_chart --set operator.replicas=0
    SERVED=kube-amd-gpu,openshift-amd-gpu start_operator operator
    kubectl apply -f "$corpus/deviceconfig-amd.io.yaml" >&2)");
  ASSERT_SOON(bed, "condition Error reason $io", "KMMMissing");
  const std::string message =
      "oc get -n openshift-amd-gpu deviceconfigs.amd.io -o "
      "jsonpath='{.items[0].status.conditions[0].message}' | fmt -w 100";
  expect_shown("openshift.md", message, bed("oc() { kubectl \"$@\"; }; " + message));
  // KMM has tolerations from 2.3.
  bed(R"(sed 's/^\( *\)tolerations:$/\1formerly:/' "$corpus/kmm-module.crd.yaml" | kubectl create -f -)");
  ASSERT_SOON(bed, "condition Error reason $io", "RegistryMissing");
  // The fix is the command in the message.
  bed(R"(echo '{apiVersion: imageregistry.operator.openshift.io/v1, kind: Config, metadata: {name: cluster}}' |
      kubectl create -f -
    fix=$(condition Error message $io); eval "kubectl ${fix#*run: oc }")");
  ASSERT_SOON(bed, "condition Error reason $io", "KMMTooOld");
  EXPECT_EQ(bed("kubectl get -n openshift-amd-gpu ds -o name | grep -c agent || true"), "0");
  EXPECT_THAT(bed("field '.items[*].reason' -n openshift-amd-gpu events"), HasSubstr("KMMTooOld"));
  bed(R"(kubectl replace -f "$corpus/kmm-module.crd.yaml")");
  // No mirror shows a new schema, so a change of the Node saves waiting for the next idle pass.
  ASSERT_SOON(bed,
              "kubectl label --overwrite node single poke=$RANDOM >&2; condition Ready reason $io",
              "WaitingForDriver");
  bed("kubectl label node single poke-");

  EXPECT_EQ(bed("field '..kernelMappings[0].containerImage' -n openshift-amd-gpu module "
                "dc-internal-registry"),
            "image-registry.openshift-image-registry.svc:5000/$MOD_NAMESPACE/"
            "amd_gpu_kmm_modules:el9-6.1.1-$KERNEL_VERSION");
  EXPECT_THAT(bed("field .data.dockerfile -n openshift-amd-gpu cm dockerfile-dc-internal-registry"),
              HasSubstr("FROM ${DTK_AUTO}"));
  expect_machine_configs_only_when_asked(bed);
  bed("kubectl label node single "
      "kmm.node.kubernetes.io/openshift-amd-gpu.dc-internal-registry.ready=");
  EXPECT_SOON(bed, "field .status.driver $io",
              R"({"availableNumber":1,"desiredNumber":2,"nodesMatchingSelectorNumber":2})");

  bed(R"(kubectl apply -f "$corpus/deviceconfig-amd.com.yaml"
    sed s/openshift-amd-gpu/default/ "$corpus/deviceconfig-amd.io.yaml" | kubectl apply -f -)");
  EXPECT_SOON(bed, "condition Error reason $com", "SelectorOverlap");
  EXPECT_SOON(bed, "condition Error reason deviceconfigs.amd.io/dc-internal-registry",
              "NamespaceNotServed");
  bed("kubectl delete $com; kubectl create -n openshift-amd-gpu configmap theirs");

  // A second replica takes over, finds all as it should be, and writes nothing.
  EXPECT_EQ(bed(R"(sleep 1; before=$(writes)
    SERVED=kube-amd-gpu,openshift-amd-gpu start_operator operator2 --lease 4; sleep 0.5
    grep leading /run/kube/operator2.log || true
    kill $(cat /run/kube/operator.pid); wait_for grep -q leading /run/kube/operator2.log
    sleep 1.2; echo $(($(writes) - before)))"),
            "0");

  bed("kubectl delete $io --timeout=60s; kmm openshift-amd-gpu.dc-internal-registry");
  EXPECT_EQ(
      bed("kubectl get -n openshift-amd-gpu ds,cm,svc,modules,mc -o name"),
      "configmap/theirs\nmachineconfig.machineconfiguration.openshift.io/amdgpu-module-blacklist\n"
      "machineconfig.machineconfiguration.openshift.io/theirs");
  EXPECT_THAT(bed("field '.items[*].message' -n openshift-amd-gpu events"),
              HasSubstr("the MachineConfig amdgpu-module-blacklist stays"));
  EXPECT_EQ(bed("node_keys single"), keys);
}

TEST(Operator, ServesAMixedFleet) {
  NEEDS_KUBERNETES();
  NEEDS_CORPUS();
  Bed bed(Cluster::Parts::api);
  const std::string keys = bed(R"(
    kubectl create -f "$corpus/kmm-module.crd.yaml" >&2
    open_kind monitoring.coreos.com ServiceMonitor servicemonitors Namespaced
    make_node a 'Ubuntu 22.04.4 LTS' 5.15.0-94-generic
    make_node b 'AlmaLinux 9.6 (Sage Margay)' 5.14.0-570.el9_6.x86_64
    make_node odd 'Talos (v1.9.0)' 6.12.5-talos
    node_keys a; node_keys odd
    install_chart --set operator.replicas=0
    kubectl create -n kube-amd-gpu configmap dockerfile-test-deviceconfig-ubuntu-22.04 >&2
    start_operator operator
    kubectl apply -f "$corpus/deviceconfig-amd.com.yaml" >&2)");
  ASSERT_SOON(bed, "condition Error message $com | grep -o 'is not this DeviceConfig'",
              "is not this DeviceConfig");
  // The edit comes first, since it would be an upgrade once the nodes have a driver.
  bed(R"(kubectl patch $com --type merge -p 'spec: {
      driver: {imageSign: {keySecret: {name: key}, certSecret: {name: certificate}},
        imageRegistryTLS: {insecure: true}, imageBuild: {baseImageRegistryTLS: {insecure: true}},
        kernelModuleConfig: {loadArgs: [-v], parameters: [noretry=0]}, tolerations: [{key: a, operator: Exists}]},
      metricsExporter: {enable: true, serviceType: NodePort, nodePort: 32500,
        resource: {requests: {cpu: "0.5"}}, prometheus: {serviceMonitor: {enable: true}}}}'
    kubectl wait $com --for 'jsonpath={.status.observedGeneration}=2' --timeout=90s
    kubectl delete -n kube-amd-gpu configmap dockerfile-test-deviceconfig-ubuntu-22.04)");
  ASSERT_SOON(bed, "kmm kube-amd-gpu.test-deviceconfig; condition Ready message $com",
              "the agent is ready on 0 of 2 nodes, but not on a, b");
  EXPECT_THAT(bed("condition GPUDriverUnsupported message node odd"), HasSubstr("Talos"));
  EXPECT_THAT(bed("condition UnsupportedNodes message $com"), HasSubstr("odd"));
  EXPECT_EQ(bed("field '..filesToSign[*]' -n kube-amd-gpu module test-deviceconfig"),
            "/opt/lib/modules/5.14.0-570.el9_6.x86_64/extra/*.ko "
            "/opt/lib/modules/5.15.0-94-generic/extra/*.ko");
  EXPECT_EQ(bed("field '.items[*].spec.endpoints[0].port' -A servicemonitors"), "exporter-port");

  const std::string agents = "-n kube-amd-gpu ds/test-deviceconfig-agent";
  bed("kubectl set image " + agents + " agent=tampered");
  EXPECT_SOON(bed, "field ..containers[0].image " + agents, "localhost/gpuyard:test");
  // The server spells 0.5 CPUs as 500m, which must not look like drift in every pass.
  EXPECT_EQ(bed("sleep 1; before=$(writes); kubectl label node b a=b >&2; sleep 1.5; echo "
                "$(($(writes) - before))"),
            "1");

  bed(R"(kubectl patch $com --type merge -p 'spec: {driver: {version: "a b"}}')");
  EXPECT_SOON(bed, "condition Error reason $com", "ValidationError");
  EXPECT_EQ(bed("field ..container.version -n kube-amd-gpu module test-deviceconfig | cut -d_ -f1"),
            "30.20.1");

  bed(R"(kubectl patch $com --type merge -p 'spec: {driver: {version: 30.20.1}}')");
  bed("kubectl label node b feature.node.kubernetes.io/amd-gpu=false --overwrite");
  EXPECT_SOON(bed, "node_keys b | grep -cE 'gpuyard|version-module|upgrade-state' || true", "0");
  bed("kubectl delete $com --timeout=60s; kmm kube-amd-gpu.test-deviceconfig");
  EXPECT_EQ(bed("node_keys a; node_keys odd"), keys);
}

TEST(Operator, MergesTheChartWithEachDeviceConfigAndSaysWhatHoldsANodeUp) {
  NEEDS_KUBERNETES();
  Bed bed(Cluster::Parts::api);
  bed(R"(make_node a Debian 6 'pool: a'
    install_chart --set operator.replicas=0
    start_operator operator --agent '{"imagePullSecrets": [{"name": "pull"}], "args": ["--pulse=3"]}'
    for pool in a b; do kubectl create -f - <<END
{apiVersion: amd.com/v1alpha1, kind: DeviceConfig, metadata: {name: $pool, namespace: kube-amd-gpu}, spec: {
 selector: {pool: $pool, feature.node.kubernetes.io/amd-gpu: "true"},
 driver: {enable: false, upgradePolicy: {podDeletionPolicy: {gracePeriodSeconds: -2}}},
 commonConfig: {imageRegistrySecrets: [{name: pull}]},
 devicePlugin: {devicePluginArguments: {pulse: "5"},
  devicePluginTolerations: [{key: pool-$pool, operator: Exists}]}}}
END
    done)");
  const std::string config = "-n kube-amd-gpu deviceconfigs.amd.com/a";
  ASSERT_SOON(bed, "condition Ready reason " + config, "WaitingForAgents");
  EXPECT_EQ(bed("field '..imagePullSecrets[*].name' -n kube-amd-gpu ds/a-agent"), "pull");
  EXPECT_EQ(bed("field '..command[*]' -n kube-amd-gpu ds/a-agent | grep -o 'pulse=.'"), "pulse=5");
  EXPECT_SOON(
      bed, "field '..tolerations[*].key' -n kube-amd-gpu ds/a-discovery | grep -o pool-. | xargs",
      "pool-a pool-b");

  bed(R"(kubectl patch node a --subresource status -p 'status: {conditions: [{type: GPUProblem, status: "True"}]}')");
  EXPECT_SOON(bed, "condition GPUProblems message " + config,
              "the agent has found an error on a; each Node's condition GPUProblem has the fix");

  // The DaemonSet controller tells only in an event that a quota refuses its pods.
  bed(R"(kubectl patch -n kube-amd-gpu ds/a-agent --subresource status -p 'status: {desiredNumberScheduled: 1}'
    kubectl create -f - <<END
{apiVersion: v1, kind: Event, metadata: {name: e, namespace: kube-amd-gpu}, type: Warning,
 reason: FailedCreate, message: "exceeded quota: critical", involvedObject: {kind: DaemonSet,
 namespace: kube-amd-gpu, name: a-agent, uid: '$(field .metadata.uid -n kube-amd-gpu ds/a-agent)'}}
END
  )");
  EXPECT_SOON(bed,
              "condition Error message " + config + " | grep -o 'a-agent;\\|exceeded.*' | xargs",
              "a-agent; exceeded quota: critical");

  bed(R"(kill $(cat /run/kube/operator.pid); start_operator operator --agent '{"args": ["--require-claen"]}')");
  EXPECT_SOON(bed, "condition Error message " + config + " | grep -o -- --require-claen",
              "--require-claen");
  EXPECT_THAT(bed("field '..command[*]' -n kube-amd-gpu ds/a-agent"), Not(HasSubstr("claen")));
}

}  // namespace
}  // namespace gpuyard::testing
