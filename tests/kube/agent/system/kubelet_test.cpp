// The agent beside a real kubelet, containerd and API server. The GPUs are synthetic, so what is
// asserted is the device files that a pod finds. A cluster takes seconds to start, so each test
// tells a long story.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "kube/agent/support/nodes.hpp"
#include "support/cluster.hpp"

namespace gpuyard {
namespace {

using testing::Cluster;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

std::string of_node(const std::string& path) {
  return "kubectl get node node1 -o 'jsonpath=" + path + "'";
}

const std::string allocatable = of_node(R"({.status.allocatable.amd\.com/gpu})");
const std::string condition =
    of_node(R"({range .status.conditions[?(@.type=="GPUProblem")]}{.status} {.reason}{end})");
const std::string published =
    "kubectl get resourceslices -o 'jsonpath={.items[*].spec.devices[*].name}' | wc -w";

class RealKubernetes : public ::testing::Test {
 protected:
  void SetUp() override { NEEDS_KUBERNETES(); }

  void TearDown() override {
    if (cluster && HasFailure()) std::cerr << cluster->run("cat /run/kube/agent.log").out;
  }

  Cluster& start_cluster(Cluster::Parts parts) {
    cluster.emplace(parts)(R"(
      kubectl create -f tests/kube/agent/system/agent_rbac.yaml
      kubeconfig_of kube-system agent >/run/kube/agent.conf)");
    return *cluster;
  }

  std::string agent(const std::string& flags) {
    return fmt::format("gpuyard-kube agent --kubeconfig /run/kube/agent.conf --root {} {}",
                       node.path(), flags);
  }

  void start_agent(const std::string& flags) {
    (*cluster)(agent("--pulse 0.3 --metrics 5000 " + flags) + R"( &>>/run/kube/agent.log &
      echo $! >/run/kube/agent.pid
      wait_for curl -fsS 127.0.0.1:5000/readyz)");
  }

  void stop_agent() {
    (*cluster)(R"(pid=$(cat /run/kube/agent.pid); kill $pid; wait_for test ! -e /proc/$pid/exe)");
  }

  testing::SyntheticNode node;
  std::optional<Cluster> cluster;
};

TEST_F(RealKubernetes, ThePluginGivesEachPodItsOwnGpus) {
  const auto directories = testing::add_two_hives(node);
  Cluster& kube = start_cluster(Cluster::Parts::node);
  start_agent("");
  ASSERT_SOON(kube, allocatable, "8");
  EXPECT_EQ(kube("gpu_pod none ''; gpu_pod one 'limits: {amd.com/gpu: 1}'; gpu_files one"),
            "/dev/dri/card0 /dev/dri/renderD128 /dev/kfd");
  EXPECT_EQ(kube("gpu_files none"), "");
  const std::string metrics = kube("curl -fsS 127.0.0.1:5000/metrics");
  EXPECT_THAT(metrics, ContainsRegex(R"(gpu_total_vram\{gpu_id="0"[^}]*namespace="default",)"
                                     R"(pod="one",container="main"\} 65536)"));

  kube("restart_server kubelet");
  ASSERT_SOON(kube, "grep -c 'registered amd.com/gpu' /run/kube/agent.log", "2");
  // The first hive is broken into, so four GPUs come from the second.
  EXPECT_EQ(kube("gpu_pod four 'limits: {amd.com/gpu: 4}'; gpu_files four"),
            "/dev/dri/card4 /dev/dri/card5 /dev/dri/card6 /dev/dri/card7 /dev/dri/renderD132 "
            "/dev/dri/renderD133 /dev/dri/renderD134 /dev/dri/renderD135 /dev/kfd");

  node.write(directories[1] + "/ras/umc_err_count", "ue: 1\nce: 0");
  EXPECT_SOON(kube, allocatable, "7");
  EXPECT_SOON(kube, condition, "True EccErrors");
  node.remove(directories[2]);
  EXPECT_SOON(kube, allocatable, "6");
  EXPECT_EQ(kube("gpu_pod last 'limits: {amd.com/gpu: 1}'; gpu_files last"),
            "/dev/dri/card3 /dev/dri/renderD131 /dev/kfd");
  EXPECT_THAT(kube("kubectl describe node node1"),
              ContainsRegex("Warning +GpuLost .* GPU 0000:15:00.0: .*it is gone from the PCI bus"));
  EXPECT_EQ(kube("kubectl get pod one -o 'jsonpath={.status.phase}'"), "Running");

  // The three pods hold all six healthy GPUs under their old name.
  stop_agent();
  start_agent("--name-per-model");
  EXPECT_EQ(
      kube("curl -fsS 127.0.0.1:5000/metrics | grep -c 'gpuyard_device_available.* 1$' || true"),
      "0");
  kube("kubectl delete pod four --now --wait=false");
  EXPECT_SOON(kube, "curl -fsS 127.0.0.1:5000/metrics | grep -c 'gpuyard_device_available.* 1$'",
              "4");
}

TEST_F(RealKubernetes, CdiServesBothVendorsAndADirtyGpuWaits) {
  const std::string directory = node.add(testing::AmdCard{});
  for (int count = 0; count < 2; ++count) node.add(testing::NvidiaCard{});
  testing::add_nvidia_cdi_spec(node, 2);
  Cluster& kube = start_cluster(Cluster::Parts::node);
  kube("install -D -t /run/cdi " + node.on_disk("/etc/cdi/nvidia.yaml").native());
  // With so slow a poll, only the check before the container's start can see the leftovers.
  kube(agent("--cdi --require-clean --exclude 1 --pulse 3600") + " &>/run/kube/agent.log &");
  ASSERT_SOON(kube, of_node(R"({.status.allocatable.nvidia\.com/gpu})"), "1");
  EXPECT_EQ(kube("gpu_pod green 'limits: {nvidia.com/gpu: 1}'; gpu_files green"),
            "/dev/nvidia1 /dev/nvidiactl");

  node.write(directory + "/mem_info_vram_used", "9000000000");
  kube("gpu_pod red 'limits: {amd.com/gpu: 1}'");
  EXPECT_SOON(kube, "kubectl describe pod red | grep -o -m1 'is not clean'", "is not clean");
  node.write(directory + "/mem_info_vram_used", "0");
  kube("kubectl annotate pod red poke=kubelet");
  EXPECT_EQ(kube("gpu_files red"), "/dev/dri/card0 /dev/dri/renderD128 /dev/kfd");
}

TEST_F(RealKubernetes, DraGivesAClaimItsOwnPartitions) {
  node.add(testing::mi300x("DPX"));
  const std::string directory = node.add(testing::mi300x("DPX"));
  Cluster& kube = start_cluster(Cluster::Parts::node);
  start_agent("--allocator dra");
  ASSERT_SOON(kube, published, "4");
  EXPECT_EQ(kube("grep -oE -m1 'registered|published' /run/kube/agent.log"), "registered");
  kube("sed '/^---/,$d' examples/kubernetes/dra.yaml | kubectl create -f -");
  const auto claim = [&](const std::string& pod) {
    return kube(
        fmt::format("gpu_pod {0} 'claims: [{{name: gpu}}]' 'resourceClaims: [{{name: gpu, "
                    "resourceClaimTemplateName: two-close-gpus}}]'; gpu_files {0}",
                    pod));
  };
  EXPECT_EQ(claim("first"),
            "/dev/dri/card0 /dev/dri/card1 /dev/dri/renderD128 /dev/dri/renderD129 /dev/kfd");
  EXPECT_THAT(kube("curl -fsS 127.0.0.1:5000/metrics"),
              ContainsRegex(R"(gpuyard_device_allocated\{[^}]*amdgpu_xcp_1[^}]*pod="first")"));
  EXPECT_EQ(kube(allocatable), "");

  // kubelet deletes the slices as it starts.
  kube("restart_server kubelet");
  ASSERT_SOON(kube, "grep -c 'published 4 devices' /run/kube/agent.log", "2");
  stop_agent();
  start_agent("--allocator dra");
  EXPECT_EQ(claim("second"),
            "/dev/dri/card8 /dev/dri/card9 /dev/dri/renderD136 /dev/dri/renderD137 /dev/kfd");
  kube("kubectl delete pod first --now --wait=false");
  EXPECT_SOON(kube, "ls /run/cdi | wc -l", "1");

  node.write(directory + "/ras/umc_err_count", "ue: 1\nce: 0");
  EXPECT_SOON(kube, published, "2");
}

TEST_F(RealKubernetes, ALostGpuLeavesTheCountWithoutWaitingForKubelet) {
  const auto directories = testing::add_two_hives(node);
  Cluster& kube = start_cluster(Cluster::Parts::api);
  kube(
      R"(kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node1"},
    "status": {"allocatable": {"amd.com/gpu": "1000"}}}')");
  kube(agent("--pulse 0.1 --replicas 125 --kubelet-dir /run/none") + " &>/run/kube/agent.log &");
  ASSERT_SOON(kube, condition, "False NoProblem");
  EXPECT_EQ(kube(allocatable), "1k");
  node.write(directories[1] + "/ras/umc_err_count", "ue: 1\nce: 0");
  EXPECT_SOON(kube, allocatable, "875");

  // kubelet has the last word, whether its count is higher or lower. The condition is written after
  // the count, so it shows that the agent has had its chance.
  const auto kubelet_counts = [&](const std::string& count) {
    kube("kubectl patch node node1 --subresource status -p 'status: {allocatable: {amd.com/gpu: " +
         count + "}}'");
  };
  kubelet_counts("1k");
  node.write(directories[1] + "/ras/umc_err_count", "ue: 2\nce: 0");
  EXPECT_SOON(kube, of_node("{..message}") + " | grep -o 'errors: 2'", "errors: 2");
  EXPECT_EQ(kube(allocatable), "1k");
  kubelet_counts("0");
  node.write(directories[2] + "/ras/umc_err_count", "ue: 3\nce: 0");
  EXPECT_SOON(kube, of_node("{..message}") + " | grep -o 'errors: 3'", "errors: 3");
  EXPECT_EQ(kube(allocatable), "0");
}

TEST_F(RealKubernetes, RequestsAreAnsweredOnTheNode) {
  const auto directories = testing::add_two_hives(node);
  node.write(directories[1] + "/ras/umc_err_count", "ue: 1\nce: 0");
  Cluster& kube = start_cluster(Cluster::Parts::api);
  kube(agent("--pulse 0.1 --test-runner --set-partitions --record-dir /var/log/tests") +
       " &>/run/kube/agent.log &");
  // The Node may exclude GPUs, so the agent must not even try to reach kubelet without it.
  ASSERT_SOON(kube, "grep -c 'waiting for the Node' /run/kube/agent.log", "1");
  EXPECT_EQ(kube.run("grep kubelet.sock /run/kube/agent.log | grep register").status, 1);

  kube(
      R"(kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node1"}}'
    kubectl annotate node node1 gpuyard.io/test-request=first)");
  EXPECT_SOON(
      kube,
      of_node(R"({range .status.conditions[?(@.type=="GPUTestFailed")]}{.status} {.reason}{end})"),
      "True GpuTestFailed");
  EXPECT_SOON(kube,
              "kubectl get events -o custom-columns=:message | grep -o '^FAIL (action: reboot)'",
              "FAIL (action: reboot)");
  EXPECT_THAT(kube("cat /var/log/tests/*first/record.json"), HasSubstr("ecc-errors"));

  const kube::PartitionRequest request{"7", {{"0000:11:00.0", "cpx", ""}}};
  kube(fmt::format("kubectl annotate node node1 '{}={}'", kube::PartitionRequest::annotation,
                   encode(request)));
  EXPECT_SOON(kube, of_node("{.metadata.annotations}") + " | grep -o 'that can be partitioned'",
              "that can be partitioned");
}

TEST_F(RealKubernetes, TheNodeIsKeptCurrentAndOthersLabelsAreLeftAlone) {
  const auto directories = testing::add_two_hives(node);
  for (const auto& directory : directories) {
    node.write(directory + "/product_name",
               "Aldebaran/MI200 [Instinct MI210], with a very long name");
  }
  Cluster& kube = start_cluster(Cluster::Parts::api);
  kube(R"(kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node1",
    "labels": {"amd.com/gpu": "true", "amd.com/gpu.family": "mine"}},
    "status": {"nodeInfo": {"containerRuntimeVersion": "containerd://1.6.20~ds1"}}}')");
  const std::string before = kube(of_node("{.metadata.labels}{.metadata.annotations}"));

  start_agent("--allocator none");
  EXPECT_SOON(kube, of_node(R"({.metadata.labels.amd\.com/gpu\.product-name})"),
              "Aldebaran_MI200_Instinct_MI210_with_a_very_lon");
  EXPECT_SOON(kube, condition, "False NoProblem");
  const std::string vram = of_node(R"({.metadata.labels.beta\.amd\.com/gpu\.vram\.64G})");
  kube("kubectl label node node1 beta.amd.com/gpu.vram.64G-; restart_server apiserver");
  node.remove("/sys/class/kfd/kfd/topology/nodes/9");
  EXPECT_SOON(kube, vram, "7");
  EXPECT_SOON(kube, of_node(R"({.metadata.labels.metricsexporter\.amd\.com\.gpu\.7\.state})"),
              "unhealthy");
  kube("kubectl annotate node node1 gpuyard.io/exclude=7");
  EXPECT_SOON(kube, "kubectl get events -o custom-columns=:reason | grep Lost | sort | xargs",
              "GpuLost GpuLostResolved");
  kube("kubectl annotate node node1 gpuyard.io/exclude-");
  EXPECT_SOON(kube, "kubectl get events -o custom-columns=:reason | grep -cx GpuLost", "2");

  const std::string writes =
      "kubectl get --raw /metrics | grep -E '^apiserver_request_total.*\"(nodes|events)\"' |"
      "grep -E 'PATCH|POST'";
  const std::string settled = kube("sleep 1;" + writes);
  EXPECT_EQ(kube("sleep 1.5;" + writes), settled);
  stop_agent();

  const auto refusal = kube.run(agent("--allocator dra"));
  EXPECT_EQ(refusal.status, 3) << refusal;
  EXPECT_THAT(refusal.err, HasSubstr("containerd://1.6.20~ds1 ignores CDI"));
  EXPECT_THAT(kube(of_node("{.status.conditions}")), HasSubstr("ignores CDI"));
  EXPECT_EQ(kube(published), "0");

  kube(agent("--remove"));
  EXPECT_EQ(kube(of_node("{.metadata.labels}{.metadata.annotations}{.status.conditions}")), before);
  EXPECT_THAT(kube("kubectl create serviceaccount default; "
                   "for name in dra prove rocm-smi rocminfo; do "
                   "kubectl create --dry-run=server -f examples/kubernetes/$name.yaml; done"),
              HasSubstr("pod/rocminfo created"));
}

}  // namespace
}  // namespace gpuyard
