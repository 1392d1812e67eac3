// The whole agent, in this process, against a stand-in for kubelet and with no API server.

#include "kube/agent/agent.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "kube/agent/cluster/own_node.hpp"
#include "kube/agent/metrics.hpp"
#include "kube/agent/support/fake_kubelet.hpp"
#include "kube/agent/support/nodes.hpp"
#include "support/amdgpu/node.hpp"
#include "support/errors.hpp"
#include "support/nvml/model.hpp"

namespace gpuyard::kube {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string amd = "amd.com/gpu";
const std::string first = "0000:11:00.0";
const std::string second = "0000:13:00.0";

class RunningAgent : public ::testing::Test {
 protected:
  RunningAgent() {
    options.kubelet_directory = kubelet.directory();
    options.plugin_directory = kubelet.directory() / "device-plugins";
    options.pod_resources_directory = kubelet.directory() / "pod-resources";
    options.cdi_directory = scratch / "cdi";
  }

  std::jthread start(const Root& root) {
    return std::jthread(
        [this, root](const std::stop_token& stop) { run_agent(root, options, stop); });
  }

  testing::ScratchDirectory scratch;
  // Whoever runs the tests may have a cluster.
  testing::ScopedVariable no_cluster[3]{
      {"KUBECONFIG", {}}, {"KUBERNETES_SERVICE_HOST", {}}, {"HOME", scratch.path()}};
  testing::SyntheticNode node;
  testing::FakeKubelet kubelet;
  AgentOptions options{.node_name = "node1", .poll_interval = Seconds(0.05)};
};

TEST_F(RunningAgent, GrantsOwnFilesOnlyAndOutlastsKubelet) {
  testing::add_two_hives(node);
  options.replicas = 2;
  const auto agent = start(node.root());
  kubelet.await_healthy(amd, 16);
  kubelet.restart();
  EXPECT_THAT(kubelet.allocate(amd, {second + "::0", second + "::1"}),
              ElementsAre("/dev/dri/card1", "/dev/dri/renderD129", "/dev/kfd"));
  EXPECT_ERROR(kubelet.allocate(amd, {"0000:99:00.0"}), Error, "no amd.com/gpu called 0000:99");
}

TEST_F(RunningAgent, EachKindOfFaultTakesOnlyItsGpu) {
  const auto directories = testing::add_two_hives(node);
  const auto agent = start(node.root());
  kubelet.await_healthy(amd, 8);
  node.write(directories[0] + "/ras/umc_err_count", "ue: 1\nce: 0");
  node.write(directories[7] + "/ras/umc_err_count", "ue: 0\nce: 90");
  EXPECT_THAT(kubelet.await_healthy(amd, 7), ElementsAre(first));
  EXPECT_ERROR(kubelet.allocate(amd, {first}), Error, "uncorrectable errors: 1");

  node.remove(directories[1]);
  node.remove("/sys/class/kfd/kfd/topology/nodes/4");
  node.remove("/dev/dri/renderD131");
  node.write_bytes(directories[4] + "/config", std::string(64, '\xff'));
  node.remove(directories[5] + "/driver");
  node.write(directories[5] + "/uevent",
             "PCI_CLASS=38000\nPCI_ID=1002:740F\nPCI_SLOT_NAME=0000:1b:00.0");
  EXPECT_THAT(
      kubelet.await_healthy(amd, 2),
      ElementsAre(first, second, "0000:17:00.0", "0000:19:00.0", "0000:1b:00.0", "0000:15:00.0"));

  node.write(directories[0] + "/ras/umc_err_count", "ue: 0\nce: 0");
  kubelet.await_healthy(amd, 3);
  EXPECT_THAT(kubelet.allocate(amd, {first}), ::testing::SizeIs(3));
}

TEST_F(RunningAgent, FollowsADriverThatLoadsLateAndNewPartitions) {
  options.mixed_names = true;
  const auto agent = start(node.root());
  const std::string directory = node.add(testing::mi300x("CPX"));
  kubelet.await_healthy("amd.com/cpx_nps1", 8);

  for (unsigned unit = 3; unit < 10; ++unit) {
    node.remove(fmt::format("/sys/class/kfd/kfd/topology/nodes/{}", unit));
  }
  node.write(directory + "/current_compute_partition", "SPX");
  EXPECT_THAT(kubelet.await_healthy("amd.com/spx_nps1", 1), ElementsAre());
  EXPECT_THAT(kubelet.await_healthy("amd.com/cpx_nps1", 0), ElementsAre());
}

TEST_F(RunningAgent, AHungGpuHoldsUpNoOther) {
  NEEDS_SANDBOX();
  testing::AmdgpuNode served({testing::AmdFamily::mi200, testing::AmdFamily::mi200});
  options.metrics_address = "0";
  const auto agent = start(served.files().root());
  kubelet.await_healthy(amd, 2);
  served.hang(0);
  EXPECT_THAT(kubelet.await_healthy(amd, 1), ElementsAre(served.address(0)));
  served.hang(std::nullopt);
  EXPECT_THAT(kubelet.await_healthy(amd, 2), ElementsAre());
}

/// The live host is a synthetic one, with two GPUs that only the NVML double knows.
class AgentOnNvidia : public RunningAgent {
 protected:
  void SetUp() override {
    NEEDS_NVML_DOUBLE();
    NEEDS_SANDBOX();
    sandbox_.emplace();
    model_.emplace(2);
    testing::add_nvidia_cdi_spec(node, 2);
    sandbox_->bind(node.on_disk("/etc"), "/etc");
    for (const char* name : {"null", "nvidiactl", "nvidia0", "nvidia1"}) {
      node.device(std::string("/dev/") + name, 1, 3);
    }
    sandbox_->bind(node.on_disk("/dev"), "/dev");
  }

  std::optional<testing::Sandbox> sandbox_;
  std::optional<testing::NvmlModel> model_;
};

TEST_F(AgentOnNvidia, AnXidEventWithholdsOnlyAGpuThatIsAtFault) {
  const testing::NvmlModel& model = *model_;
  const auto agent = start(Root::live());
  kubelet.await_healthy("nvidia.com/gpu", 2);
  model[0].pending_xid = 13;  // An application caused this one.
  model[1].pending_xid = 48;
  EXPECT_THAT(kubelet.await_healthy("nvidia.com/gpu", 1), ElementsAre(HasSubstr("GPU-2000")));
}

TEST_F(AgentOnNvidia, TheToolkitWritesASpecThatIsMissing) {
  std::filesystem::rename(node.on_disk("/etc/cdi/nvidia.yaml"), scratch / "spec");
  permissions(scratch.write("bin/nvidia-ctk",
                            fmt::format("#!/bin/sh\n[ \"$*\" = 'cdi generate' ] && cat {}",
                                        (scratch / "spec").native())),
              std::filesystem::perms::owner_all);
  const testing::ScopedVariable path("PATH", (scratch / "bin").native() + ":/usr/bin");
  options.cdi_directory = "/var/run/cdi";
  const auto agent = start(Root::live());
  EXPECT_THAT(kubelet.await_healthy("nvidia.com/gpu", 2), ElementsAre());
}

TEST_F(AgentOnNvidia, AGpuWhoseHealthCannotBeReadIsNotOffered) {
  (*model_)->init_error = 999;
  node.add(testing::NvidiaCard{});
  sandbox_->bind(node.on_disk("/sys"), "/sys");
  sandbox_->bind(node.on_disk("/proc/driver"), "/proc/driver");
  const NodeState node_state = testing::state_of(Root::live());
  EXPECT_THAT(node_state.devices.at(0).withheld, HasSubstr("NVML"));
  EXPECT_NE(gpu_condition(node_state)["status"], Json("False"));
}

TEST_F(AgentOnNvidia, NvmlTellsOfAHungGpu) {
  const testing::NvmlModel& model = *model_;
  const auto agent = start(Root::live());
  kubelet.await_healthy("nvidia.com/gpu", 2);
  model[1].hung = true;
  EXPECT_THAT(kubelet.await_healthy("nvidia.com/gpu", 1),
              ElementsAre(::testing::StartsWith("GPU-")));
  model[1].hung = false;
  EXPECT_THAT(kubelet.await_healthy("nvidia.com/gpu", 2), ElementsAre());
}

TEST_F(RunningAgent, CdiNamesAlsoGoAsAnAnnotation) {
  node.add(testing::AmdCard{});
  options.cdi = true;
  const auto agent = start(node.root());
  EXPECT_THAT(
      kubelet.allocate(amd, {first}),
      ElementsAre("amd.com/gpu=gpu-0-128", "cdi.k8s.io/amd.com_gpu: amd.com/gpu=gpu-0-128"));
  EXPECT_THAT(scratch.read("cdi/gpuyard-amd.json"), HasSubstr("/dev/dri/renderD128"));
}

TEST_F(RunningAgent, LeftoversKeepAGpuFromTheNextPodButNotFromItsOwn) {
  const auto directories = testing::add_two_hives(node);
  node.write("/sys/class/kfd/kfd/topology/nodes/2/gpu_id", "1002");
  node.write("/sys/class/kfd/kfd/topology/nodes/3/gpu_id", "1003");
  node.write("/sys/class/kfd/kfd/proc/4242/vram_1002", "4096");
  node.write("/sys/class/kfd/kfd/proc/4242/vram_1003", "0");
  node.write(directories[2] + "/mem_info_vram_used", "297000000");
  kubelet.set_pod("trainer", {first});
  options.require_clean = true;
  const auto agent = start(node.root());
  kubelet.await_healthy(amd, 8);

  kubelet.set_pod("trainer", {});
  EXPECT_ERROR(kubelet.pre_start(amd, {first}), Error, "process 4242");
  EXPECT_THAT(kubelet.await_healthy(amd, 7), ElementsAre(first));
  node.write(directories[1] + "/mem_info_vram_used", "9000000000");
  EXPECT_THAT(kubelet.await_healthy(amd, 6), ElementsAre(first, second));
  node.remove("/sys/class/kfd/kfd/proc/4242");
  EXPECT_THAT(kubelet.await_healthy(amd, 7), ElementsAre(second));
  kubelet.pre_start(amd, {first});
}

TEST_F(RunningAgent, AGpuThatIsHeldUnderAnotherNameOrIdIsWithheld) {
  testing::add_two_hives(node);
  kubelet.set_pod("old", {first});
  options.name_per_model = true;
  {
    const auto agent = start(node.root());
    EXPECT_THAT(kubelet.await_healthy("amd.com/mi210", 7), ElementsAre(first));
    EXPECT_ERROR(kubelet.allocate("amd.com/mi210", {first}), Error, "default/old still holds it");
  }
  options.name_per_model = false;
  options.replicas = 2;
  const auto agent = start(node.root());
  EXPECT_THAT(kubelet.await_healthy(amd, 14), ElementsAre(first + "::0", first + "::1"));
  kubelet.set_pod("old", {first + "::1"});
  EXPECT_THAT(kubelet.await_healthy(amd, 16), ElementsAre());
}

TEST_F(RunningAgent, KubeletsCheckpointTellsOfHoldersWhenItsSocketDoesNot) {
  testing::add_two_hives(node);
  options.pod_resources_directory = scratch / "none";
  options.name_per_model = true;
  const auto checkpoint = kubelet.directory() / "device-plugins/kubelet_internal_checkpoint";
  replace_file(checkpoint, R"({"Data": {"PodDeviceEntries": [{"PodUID": "u", "ContainerName": "c",
    "ResourceName": "amd.com/gpu", "DeviceIDs": {"0": ["0000:13:00.0"]}}]}, "Checksum": 1})");
  const auto agent = start(node.root());
  EXPECT_THAT(kubelet.await_healthy("amd.com/mi210", 7), ElementsAre(second));
  replace_file(checkpoint, "{");
  EXPECT_THAT(kubelet.await_healthy("amd.com/mi210", 0), ::testing::SizeIs(8));
}

TEST_F(RunningAgent, ASharedGpuIsCountedOnceAndNamesEveryTenant) {
  testing::add_two_hives(node);
  kubelet.set_pod("a", {first + "::0", second + "::0"});
  kubelet.set_pod("b\"", {first + "::1"});
  const NodeState node_state = testing::state_of(node.root());
  const std::string text = metrics_text(
      node_state, tenants_of(list_holdings(options.pod_resources_directory), node_state), options);
  EXPECT_THAT(text, ContainsRegex(R"(gpu_health\{gpu_id="0"[^}]*pod="",[^}]*\} 1)"));
  EXPECT_THAT(text, ContainsRegex(R"(gpu_health\{gpu_id="1"[^}]*namespace="default",pod="a")"));
  EXPECT_THAT(text, ContainsRegex(R"(gpuyard_device_allocated\{gpu_id="0"[^}]*pod="b\\"")"));
}

TEST_F(RunningAgent, RefusesOptionsThatCannotWork) {
  const auto with = [&](auto change) {
    AgentOptions changed = options;
    change(changed);
    run_agent(node.root(), changed, {});
  };
  EXPECT_ERROR(with([](auto& o) { o.node_name = "a,b=c"; }), InputError, "--node-name");
  EXPECT_ERROR(with([](auto& o) { o.metrics_prefix = "a-"; }), InputError, "metric's name");
  EXPECT_ERROR(with([](auto& o) { o.metrics_address = "port"; }), InputError,
               "not a valid address");
  EXPECT_ERROR(with([](auto& o) { o.replicas = 2, o.require_clean = true; }), InputError, "shared");
  EXPECT_ERROR(with([](auto& o) { o.allocator = Allocator::dra; }), Unavailable, "KUBECONFIG");
}

}  // namespace
}  // namespace gpuyard::kube
