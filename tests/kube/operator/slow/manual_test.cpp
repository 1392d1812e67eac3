// The manual's commands, as they stand in its pages, with the real programs in pods.

#include "kube/manual.hpp"

#include <fmt/format.h>

#include "../system/bed.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard::testing {
namespace {

class Manual : public ::testing::Test {
 protected:
  void SetUp() override {
    NEEDS_KUBERNETES();
    card = host.add(AmdCard{});
    permissions(host.path(), std::filesystem::perms(0755));
    bed.emplace(Cluster::Parts::node_and_image);
    (*bed)(R"(for name in example.com/gpuyard:0.2.0 docker.io/rocm/dev-ubuntu-24.04:6.4.3; do
      ctr -n k8s.io images tag localhost/gpuyard:test $name; done)");
  }

  /// Runs the page's first block of commands that holds `text`. The node already has the image, and
  /// the agent is pointed at the synthetic host.
  std::string follow(const std::string& page, const std::string& text) {
    const std::string all = read_user_text(source_directory() / "docs" / page, 1U << 20U);
    const std::size_t start = all.rfind("```sh\n", all.find(text)) + std::size("```sh");
    return (*bed)(fmt::format(R"(cd $(mktemp -dp /run/kube); ln -s "$OLDPWD"/{{deploy,examples}} .
      podman() {{ :; }}
      helm() {{ command helm "$@" $([ $1 != install ] || echo --set agent.hostRoot={}) 2>&1; }}
      {})",
                              host.path(), all.substr(start, all.find("```", start) - start)));
  }

  void type(const std::string& command, int occurrence = 0) {
    expect_shown("kubernetes.md", command, (*bed)(command), occurrence);
  }

  const std::string gpus = " -n kube-amd-gpu deviceconfigs.amd.com/gpus";
  SyntheticNode host;
  std::string card;
  std::optional<Bed> bed;
};

TEST_F(Manual, InstallsFindsAFaultAndUninstalls) {
  Bed& run = *bed;
  const std::string keys = run("node_keys node1");
  follow("kubernetes.md", "helm install gpuyard deploy");
  EXPECT_EQ(run("field '.status.allocatable.amd\\.com/gpu' node node1"), "1");
  type("kubectl get deviceconfigs.amd.com -A");

  host.write(card + "/ras/umc_err_count", "ue: 1\nce: 0");
  ASSERT_SOON(run, "condition Error message" + gpus + " | grep -o umc", "umc");
  type("kubectl get deviceconfigs.amd.com -A", 1);
  type("kubectl get" + gpus + " -o jsonpath='{.status.conditions[0].message}' | fmt -w 100");

  EXPECT_THAT(follow("kubernetes.md", "helm uninstall gpuyard -n kube-amd-gpu\n"),
              HasSubstr("Nothing is left on the nodes."));
  EXPECT_EQ(run("node_keys node1"), keys);
}

/// AMD's controller and labeller are stand-ins that only sleep. Its plugin is our agent on the
/// host.
TEST_F(Manual, TakesOverFromAmdsChartUnderAJobAndGoesBack) {
  Bed& run = *bed;
  run(R"(kubectl create namespace kube-amd-gpu
    kubectl create -f deploy/helm/gpuyard/crds
    wait_for kubectl apply -f examples/kubernetes/deviceconfig-in-tree.yaml
    kubectl label node node1 feature.node.kubernetes.io/amd-gpu=true amd.com/gpu.driver-version=6.2.4
    kubectl create -n kube-amd-gpu deployment amd-gpu-operator-gpu-operator-charts-controller-manager \
      --image localhost/pause:1
    kubectl create -f - <<END
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: gpus-node-labeller, namespace: kube-amd-gpu,
  ownerReferences: [{apiVersion: amd.com/v1alpha1, kind: DeviceConfig, name: gpus, controller: true,
   uid: '$(field .metadata.uid -n kube-amd-gpu deviceconfigs.amd.com/gpus)'}]},
 spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
  spec: {containers: [{name: c, image: "localhost/pause:1"}]}}}}
END
    gpuyard-kube agent --no-labels --no-condition --owner amd --root )" +
      host.path() + R"( &>/dev/null &
    gpu_pod job 'limits: {amd.com/gpu: 1}'; gpu_files job; kill $!)");

  follow("kubernetes-from-amd.md", "--replicas 0");
  ASSERT_SOON(run, "condition Ready status" + gpus, "True");
  EXPECT_EQ(run("kubectl get -n kube-amd-gpu ds -o name"), "daemonset.apps/gpus-agent");
  EXPECT_SOON(run, R"(field '.metadata.labels.amd\.com/gpu\.driver-version' node node1)",
              "6.14.14");
  run("gpu_pod second 'limits: {amd.com/gpu: 1}'");
  EXPECT_SOON(run, "condition PodScheduled reason pod second", "Unschedulable");

  follow("kubernetes-from-amd.md", "helm uninstall gpuyard -n kube-amd-gpu --no-hooks");
  EXPECT_EQ(run("field .status.phase pod job"), "Running");
  EXPECT_EQ(run("kubectl get -n kube-amd-gpu -o name ds,deviceconfigs.amd.com"),
            "deviceconfig.amd.com/gpus");
  EXPECT_THAT(run("node_keys node1"),
              ::testing::AllOf(Not(HasSubstr("amd.com/gpu.")), Not(HasSubstr("GPUProblem"))));
}

}  // namespace
}  // namespace gpuyard::testing
