// The chart's defaults on a synthetic NVIDIA node, with the real programs in pods.

#include "../../agent/support/nodes.hpp"
#include "../system/bed.hpp"

namespace gpuyard::testing {
namespace {

TEST(Chart, ServesAnNvidiaNodeAndCanBeUninstalledFirst) {
  NEEDS_KUBERNETES();
  SyntheticNode host;
  host.add(NvidiaCard{});
  add_nvidia_cdi_spec(host, 1);
  host.write("/etc/containerd/config.toml",
             "[plugins.\"io.containerd.grpc.v1.cri\"]\n  enable_cdi = true");
  permissions(host.path(), std::filesystem::perms(0755));
  Bed bed(Cluster::Parts::node_and_image);
  const std::string keys = bed("node_keys node1");
  const std::string nvidia = "-n kube-amd-gpu deviceconfigs.amd.com/nvidia";
  bed("install -D -t /run/cdi " + host.on_disk("/etc/cdi/nvidia.yaml").native() +
      "; install_chart --set agent.hostRoot=" + host.path() + R"(
    kubectl apply -f examples/kubernetes/deviceconfig-in-tree.yaml
    kubectl apply -f examples/kubernetes/deviceconfig-nvidia.yaml)");
  ASSERT_SOON(bed, "condition Ready status " + nvidia, "True");
  EXPECT_EQ(bed("condition Ready reason -n kube-amd-gpu deviceconfigs.amd.com/gpus"), "NoNodes");
  // The host has no NVML, so the GPU's health is not known.
  ASSERT_SOON(bed, "condition GPUProblem status node node1", "Unknown");

  // The agent may answer a request under the chart's account and admission policy.
  bed("kubectl patch " + nvidia + R"( --type merge -p 'spec: {testRunner: {enable: true}}'
    kubectl annotate node node1 gpuyard.io/test-request=1)");
  ASSERT_SOON(bed, "condition GPUTestFailed reason node node1", "GpuTestInconclusive");
  EXPECT_EQ(bed("ls /var/log/amd-test-runner/*/record.json | wc -l"), "1");
  EXPECT_EQ(bed("gpu_pod job 'limits: {nvidia.com/gpu: 1}'; gpu_files job"),
            "/dev/nvidia0 /dev/nvidiactl");

  EXPECT_EQ(bed(R"(helm uninstall -n gpuyard gpuyard --no-hooks --wait >&2
    gpuyard-kube operator --uninstall --image none --namespaces kube-amd-gpu --lease-namespace gpuyard)"),
            "Nothing is left on the nodes.");
  EXPECT_EQ(bed("node_keys node1"), keys);
  EXPECT_EQ(bed("kubectl get -A -o name deviceconfigs.amd.com,daemonsets,pods"), "pod/job");
  EXPECT_EQ(bed("kubectl get -n gpuyard -o name leases"), "");
}

}  // namespace
}  // namespace gpuyard::testing
