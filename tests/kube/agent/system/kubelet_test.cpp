// The agent beside a real kubelet, containerd and API server. The GPUs are synthetic, so what is
// asserted is the device files that a pod finds. A cluster takes seconds to start, so each test
// tells several stories in one.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "kube/agent/support/nodes.hpp"
#include "kube/manual.hpp"
#include "support/cluster.hpp"

namespace gpuyard {
namespace {

using testing::Cluster;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

std::string of_node(const std::string& path) {
  return "kubectl get node node1 -o 'jsonpath=" + path + "'";
}

const std::string problem =
    R"sh(kubectl get node node1 -o jsonpath='{..conditions[?(@.type=="GPUProblem")].message}' | fmt -w 100)sh";
const std::string allocatable =
    R"(kubectl get node node1 -o jsonpath='{.status.allocatable.amd\.com/gpu}')";
const std::string condition =
    of_node(R"({range .status.conditions[?(@.type=="GPUProblem")]}{.status} {.reason}{end})");
const std::string published =
    "kubectl get resourceslices -o 'jsonpath={.items[*].spec.devices[*].name}' | wc -w";

/// A Story is one use of a cluster, with a synthetic host and an agent of its own.
class Story {
 public:
  explicit Story(Cluster& cluster) : kube(cluster) {}

  void plugin_gives_each_pod_its_own_gpus();
  void cdi_serves_both_vendors_and_a_dirty_gpu_waits();
  void dra_gives_a_claim_its_own_partitions();
  void a_lost_gpu_leaves_the_count_without_waiting_for_kubelet();
  void requests_are_answered_on_the_node();
  void the_node_is_kept_current_and_the_labels_of_others_stay();

  /// Stops the agent, if one runs.
  void stop_agent() {
    kube(R"(pid=$(cat /run/kube/agent.pid); kill $pid || true; wait_for test ! -e /proc/$pid/exe)");
  }

 private:
  std::string agent(const std::string& flags) {
    return fmt::format("gpuyard-kube agent --kubeconfig /run/kube/agent.conf --root {} {}",
                       node.path(), flags);
  }

  void launch_agent(const std::string& flags) {
    kube(agent(flags) + " &>>/run/kube/agent.log & echo $! >/run/kube/agent.pid");
  }

  void start_agent(const std::string& flags) {
    launch_agent("--pulse 0.3 --metrics 5000 " + flags);
    kube("wait_for curl -fsS 127.0.0.1:5000/readyz");
  }

  void type(const std::string& command, int occurrence = 0) {
    testing::expect_shown("kubernetes-agent.md", command, kube(command), occurrence);
  }

  Cluster& kube;
  testing::SyntheticNode node;
};

void Story::plugin_gives_each_pod_its_own_gpus() {
  const auto directories = testing::add_two_hives(node);
  start_agent("");
  ASSERT_SOON(kube, allocatable, "8");
  type(allocatable);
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
  // The counter shows the error first, and the scan that follows adds its block.
  EXPECT_SOON(kube, problem + " | grep -o umc", "umc");
  type(allocatable, 1);
  type(problem);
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

void Story::cdi_serves_both_vendors_and_a_dirty_gpu_waits() {
  const std::string directory = node.add(testing::AmdCard{});
  for (int count = 0; count < 2; ++count) node.add(testing::NvidiaCard{});
  testing::add_nvidia_cdi_spec(node, 2);
  kube("install -D -t /run/cdi " + node.on_disk("/etc/cdi/nvidia.yaml").native());
  // With so slow a poll, only the check before the container's start can see the leftovers.
  launch_agent("--cdi --require-clean --exclude 1 --pulse 3600");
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

void Story::dra_gives_a_claim_its_own_partitions() {
  node.add(testing::mi300x("DPX"));
  const std::string directory = node.add(testing::mi300x("DPX"));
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
  EXPECT_SOON(kube, allocatable, "0");  // The plugin has gone with the last story.

  // kubelet deletes the slices as it starts.
  kube("restart_server kubelet");
  ASSERT_SOON(kube, "grep -c 'published 4 devices' /run/kube/agent.log", "2");
  // kubelet's checkpoint still lists the pods of the last story, which have ended.
  EXPECT_THAT(kube("sed -n '/cannot ask kubelet/,$p' /run/kube/agent.log"),
              ::testing::Not(HasSubstr("still holds")));
  stop_agent();
  start_agent("--allocator dra");
  EXPECT_EQ(claim("second"),
            "/dev/dri/card8 /dev/dri/card9 /dev/dri/renderD136 /dev/dri/renderD137 /dev/kfd");
  kube("kubectl delete pod first --now --wait=false");
  EXPECT_SOON(kube, "ls /run/cdi | wc -l", "1");

  node.write(directory + "/ras/umc_err_count", "ue: 1\nce: 0");
  EXPECT_SOON(kube, published, "2");
}

void Story::a_lost_gpu_leaves_the_count_without_waiting_for_kubelet() {
  const auto directories = testing::add_two_hives(node);
  kube(
      R"(kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node1"},
    "status": {"allocatable": {"amd.com/gpu": "1000"}}}')");
  launch_agent("--pulse 0.1 --replicas 125 --kubelet-dir /run/none");
  ASSERT_SOON(kube, condition, "False NoProblem");
  EXPECT_EQ(kube(allocatable), "1k");
  node.write(directories[1] + "/ras/umc_err_count", "ue: 1\nce: 0");
  EXPECT_SOON(kube, allocatable, "875");

  // kubelet has the last word, whether its count is higher or lower. Events and the condition are
  // written after the count, so each shows that the agent has had its chance.
  const auto kubelet_counts = [&](const std::string& count) {
    kube("kubectl patch node node1 --subresource status -p 'status: {allocatable: {amd.com/gpu: " +
         count + "}}'");
  };
  kubelet_counts("1k");
  kube("kubectl annotate node node1 gpuyard.io/exclude=99");
  EXPECT_SOON(kube, "kubectl get events -o custom-columns=:reason | grep Exclude",
              "ExcludeUnmatched");
  EXPECT_EQ(kube(allocatable), "1k");
  kubelet_counts("0");
  node.write(directories[2] + "/ras/umc_err_count", "ue: 3\nce: 0");
  EXPECT_SOON(kube, of_node("{..message}") + " | grep -o 'errors: 3'", "errors: 3");
  EXPECT_EQ(kube(allocatable), "0");
}

void Story::requests_are_answered_on_the_node() {
  const auto directories = testing::add_two_hives(node);
  node.write(directories[1] + "/ras/umc_err_count", "ue: 1\nce: 0");
  launch_agent("--pulse 0.1 --test-runner --set-partitions");
  // The Node may exclude GPUs, so the agent must not even try to reach kubelet without it.
  ASSERT_SOON(kube, "grep -c 'waiting for the Node' /run/kube/agent.log", "1");
  EXPECT_EQ(kube.run("grep kubelet.sock /run/kube/agent.log | grep register").status, 1);

  kube(
      R"(kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node1"}}')");
  type("kubectl annotate --overwrite node node1 gpuyard.io/test-request=first");
  EXPECT_SOON(
      kube,
      of_node(R"({range .status.conditions[?(@.type=="GPUTestFailed")]}{.status} {.reason}{end})"),
      "True GpuTestFailed");
  EXPECT_SOON(kube,
              "kubectl get events -o custom-columns=:message | grep -o '^FAIL (action: reboot)'",
              "FAIL (action: reboot)");
  type(
      "kubectl get events --field-selector reason=GpuTestFailed -o jsonpath='{..message}' | fmt -w "
      "100");
  EXPECT_THAT(kube("cat /var/log/amd-test-runner/*first/record.json"), HasSubstr("ecc-errors"));

  const kube::PartitionRequest request{"7", {{"0000:11:00.0", "cpx", ""}}};
  kube(fmt::format("kubectl annotate node node1 '{}={}'", kube::PartitionRequest::annotation,
                   encode(request)));
  EXPECT_SOON(kube, of_node("{.metadata.annotations}") + " | grep -o 'that can be partitioned'",
              "that can be partitioned");
}

void Story::the_node_is_kept_current_and_the_labels_of_others_stay() {
  const auto directories = testing::add_two_hives(node);
  for (const auto& directory : directories) {
    node.write(directory + "/product_name",
               "Aldebaran/MI200 [Instinct MI210], with a very long name");
  }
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

/// Tells the stories in one cluster, and runs `reset` between them.
void tell(Cluster::Parts parts, const std::string& reset,
          std::initializer_list<void (Story::*)()> stories) {
  Cluster kube(parts);
  kube(R"(kubectl create -f tests/kube/agent/system/agent_rbac.yaml
    kubeconfig_of kube-system agent >/run/kube/agent.conf)");
  for (const auto part : stories) {
    if (part != *stories.begin()) kube(reset + "; rm /run/kube/agent.log");
    Story story(kube);
    (story.*part)();
    ASSERT_FALSE(::testing::Test::HasFailure()) << kube.run("cat /run/kube/agent.log").out;
    story.stop_agent();
  }
}

TEST(RealKubernetes, EachPodGetsItsOwnGpusByCdiThePluginAndDra) {
  NEEDS_KUBERNETES();
  tell(Cluster::Parts::node, "kubectl delete pods --all --now; rm -f /run/cdi/*",
       {&Story::cdi_serves_both_vendors_and_a_dirty_gpu_waits,
        &Story::plugin_gives_each_pod_its_own_gpus, &Story::dra_gives_a_claim_its_own_partitions});
}

TEST(RealKubernetes, TheAgentKeepsItsNodeCurrentAndAnswersRequests) {
  NEEDS_KUBERNETES();
  tell(Cluster::Parts::api, "kubectl delete nodes,events --all --wait=false",
       {&Story::a_lost_gpu_leaves_the_count_without_waiting_for_kubelet,
        &Story::requests_are_answered_on_the_node,
        &Story::the_node_is_kept_current_and_the_labels_of_others_stay});
}

}  // namespace
}  // namespace gpuyard
