// The chart, and the real programs in pods, on a real kubelet over a synthetic host.

#include "bed.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard::testing {
namespace {

constexpr const char* own_files = "/dev/dri/card0 /dev/dri/renderD128 /dev/kfd";

class Chart : public ::testing::Test {
 protected:
  void SetUp() override {
    NEEDS_KUBERNETES();
    NEEDS_CORPUS();
    host.add(AmdCard{});
    // Discovery runs as no particular user.
    permissions(host.path(), std::filesystem::perms(0755));
    bed.emplace(Cluster::Parts::node_and_image);
  }

  void install(const std::string& flags = "") {
    (*bed)(R"(kubectl create -f "$corpus/kmm-module.crd.yaml"
      open_kind kmm.sigs.x-k8s.io ModuleImagesConfig moduleimagesconfigs Namespaced v1beta1
      install_chart --set agent.hostRoot=)" +
           host.path() + ' ' + flags);
  }

  SyntheticNode host;
  std::optional<Bed> bed;
};

void expect_the_agent_confined(Bed& bed) {
  bed(R"(make_node other Debian 6
    pod=$(field '.items[0].metadata.name' -n kube-amd-gpu pods -l app.kubernetes.io/component=agent)
    token=$(kubectl create token -n kube-amd-gpu gpuyard-agent \
      --bound-object-kind Pod --bound-object-name "$pod" )
    echo "$token" >/run/kube/agent.token
    kubeconfig "token: $token" >/run/kube/agent.conf)");
  const auto refusal = [&](const std::string& command) {
    return bed.run("kubectl --kubeconfig /run/kube/agent.conf " + command).err;
  };
  EXPECT_EQ(refusal("label node node1 amd.com/gpu.test=1 --dry-run=server"), "");
  EXPECT_THAT(refusal("label node other amd.com/gpu.test=1"), HasSubstr("its own Node"));
  EXPECT_THAT(refusal("label node node1 operator.gpuyard.io/config-"), HasSubstr("own labels"));
  EXPECT_EQ(refusal("annotate node node1 gpuyard.io/test-result=x --dry-run=server"), "");
  EXPECT_THAT(refusal("annotate node node1 gpuyard.io/test-request=x"),
              HasSubstr("own annotations"));
  EXPECT_THAT(refusal("annotate node node1 a=b"), HasSubstr("own annotations"));
  EXPECT_THAT(refusal("cordon node1"), HasSubstr("spec"));
  // kubectl would first read the subresource, which an agent may not.
  const auto patch_status = [&](const std::string& status) {
    return bed(R"(curl -sS --cacert /run/kube/ca.crt --oauth2-bearer $(cat /run/kube/agent.token) \
      -X PATCH -H 'Content-Type: application/merge-patch+json' \
      'https://127.0.0.1/api/v1/nodes/node1/status?dryRun=All' -d '{"status": )" +
               status + "}'");
  };
  EXPECT_THAT(patch_status(R"({"allocatable": {"amd.com/gpu": "0"}})"),
              HasSubstr(R"("amd.com/gpu": "0")"));
  for (const char* status : {R"({"capacity": {"a/b": "1"}})", R"({"allocatable": {"cpu": "99"}})",
                             R"({"allocatable": {"amd.com/new": "1"}})"}) {
    EXPECT_THAT(patch_status(status), HasSubstr("only the condition")) << status;
  }
  EXPECT_THAT(refusal("get secrets"), HasSubstr("forbidden"));
  bed("kubectl delete node other");
}

/// The API server, kubelet and the operator are each killed in the middle of the upgrade.
void expect_an_upgrade_to_survive_restarts_and_keep_to_budgets(Bed& run) {
  const std::string kmm = "kmm kube-amd-gpu.test-deviceconfig; ";
  const std::string waiting = "field .status.nodeModuleStatus.node1.message $com";
  run(R"(kubectl label pod job app=job; kubectl wait --for condition=Ready pod/job
    kubectl create pdb job --selector app=job --min-available 1
    image=$(field .status.nodeModuleStatus.node1.containerImage $com)
    kubectl create -f - <<END
{apiVersion: kmm.sigs.x-k8s.io/v1beta1, kind: ModuleImagesConfig, metadata: {name: test-deviceconfig,
 namespace: kube-amd-gpu}, status: {imagesStates: [{status: Exists, image: '$image'},
 {status: Exists, image: '${image/30.20.1/31}'}]}}
END
    kubectl patch $com --type merge -p 'spec: {driver: {version: "31",
      upgradePolicy: {rebootRequired: false, nodeDrainPolicy: {force: true}}}}')");
  ASSERT_SOON(run, waiting,
              "waiting for 1 pod to leave: default/job (its disruption budget allows no eviction)");
  EXPECT_EQ(run("field '.spec.taints[*].key' node node1"), "amd-gpu-driver-upgrade");

  run("restart_server apiserver; kubectl get pod job; kubectl delete pdb job");
  ASSERT_SOON(run, waiting, "waiting for KMM to unload the driver");
  EXPECT_EQ(run("kubectl get pods -o name"), "pod/bystander");

  run("kubectl delete -n gpuyard pods --all --force; restart_server kubelet");
  ASSERT_SOON(run,
              "kubectl label node node1 "
              "kmm.node.kubernetes.io/kube-amd-gpu.test-deviceconfig.ready- >&2; " +
                  waiting,
              "waiting for KMM to load 31");
  run("kubectl cordon node1");
  ASSERT_SOON(run, kmm + "upgrade_state node1", "Upgrade-Complete");
  EXPECT_EQ(run("field '.spec.taints[*].key' node node1"), "node.kubernetes.io/unschedulable");
  EXPECT_EQ(
      run("kubectl uncordon node1 >&2; gpu_pod next 'limits: {amd.com/gpu: 1}'; gpu_files next"),
      own_files);
}

TEST_F(Chart, GivesAPodItsGpuUnderEachSampleAfterAnUpgradeAndByDra) {
  Bed& run = *bed;
  const std::string keys = run("node_keys node1");
  install("--set operator.leaseSeconds=5 --set 'namespaces={kube-amd-gpu,openshift-amd-gpu}'");
  run(R"(kubectl apply -f "$corpus/deviceconfig-amd.io.yaml"; gpu_pod io 'limits: {amd.com/gpu: 1}')");
  EXPECT_EQ(run("gpu_files io"), own_files);
  EXPECT_SOON(
      run,
      "field '.items[*].metadata.labels.app\\.kubernetes\\.io/component' -n openshift-amd-gpu pods",
      "agent");
  EXPECT_SOON(run, "condition Ready status $io", "True");
  EXPECT_THAT(
      run("curl -fsS $(field '.items[0].status.podIP' -n openshift-amd-gpu pods):9110/metrics"),
      HasSubstr("gpu_nodes_total"));
  run("kubectl delete pod io; kubectl delete $io --timeout=90s");
  EXPECT_EQ(run("node_keys node1"), keys);

  run(R"(kubectl apply -f "$corpus/deviceconfig-amd.com.yaml")");
  ASSERT_SOON(run, "kmm kube-amd-gpu.test-deviceconfig; condition Ready status $com", "True");
  EXPECT_EQ(run("gpu_pod job 'limits: {amd.com/gpu: 1}'; gpu_pod bystander ''; gpu_files job"),
            own_files);
  EXPECT_EQ(run("gpu_files bystander"), "");
  EXPECT_EQ(run("condition FieldsIgnored message $com"), "");
  expect_the_agent_confined(run);
  ASSERT_NO_FATAL_FAILURE(expect_an_upgrade_to_survive_restarts_and_keep_to_budgets(run));

  EXPECT_EQ(run(R"(kubectl delete pod next bystander >&2
    kubectl patch $com --type merge >&2 \
      -p 'spec: {draDriver: {enable: true}, devicePlugin: {enableDevicePlugin: false}}'
    kubectl wait --for condition=Ready $com --timeout=90s >&2
    kubectl create -f - >&2 <<END
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: gpu},
 spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.amd.com}}]}}}
END
    gpu_pod dra 'claims: [{name: gpu}]' 'resourceClaims: [{name: gpu, resourceClaimName: gpu}]'
    gpu_files dra)"),
            own_files);

  // The claim holds the driver, which uninstalling therefore leaves and names.
  EXPECT_THAT(run("helm uninstall -n gpuyard gpuyard 2>&1"),
              HasSubstr("Left behind: pods still use the driver on node1 (default/dra)"));
  EXPECT_SOON(run,
              "kubectl get -A -o name deviceconfigs.amd.com,ds,modules,jobs; kubectl get -n "
              "gpuyard -o name leases,pods",
              "module.kmm.sigs.x-k8s.io/test-deviceconfig");
}

}  // namespace
}  // namespace gpuyard::testing
