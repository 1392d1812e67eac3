#include <gmock/gmock.h>

#include "kube/agent/cluster/own_node.hpp"
#include "kube/agent/cluster/slices.hpp"
#include "kube/agent/support/nodes.hpp"
#include "kube/common/agent_flags.hpp"
#include "support/cli.hpp"
#include "support/errors.hpp"
#include "support/needs.hpp"

namespace gpuyard::kube {
namespace {

using node::label_value;
using testing::AmdCard;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Key;
using testing::mi300x;
using ::testing::Not;
using testing::NvidiaCard;
using testing::state_of;
using Tally = std::map<std::string, int>;

Tally available(const NodeState& node_state) {
  Tally tally;
  for (const Device& device : node_state.devices)
    tally[device.resource] += device.available() ? 1 : 0;
  return tally;
}

std::vector<std::string> problems(const NodeState& node_state) {
  std::vector<std::string> ids;
  for (const Finding& finding : node_state.findings) {
    if (finding.severity != Severity::info) ids.push_back(finding.id);
  }
  return ids;
}

class AgentState : public ::testing::Test {
 protected:
  testing::SyntheticNode node;
};

TEST_F(AgentState, NamesFollowTheStrategy) {
  for (const auto& card : {AmdCard{}, mi300x("SPX"), mi300x("CPX")}) node.add(card);
  node.add(NvidiaCard{});
  testing::add_nvidia_cdi_spec(node, 1);
  EXPECT_EQ(available(state_of(node.root(), {.mixed_names = true})),
            (Tally{{"amd.com/gpu", 1},
                   {"amd.com/spx_nps1", 1},
                   {"amd.com/cpx_nps1", 8},
                   {"nvidia.com/gpu", 1}}));
  EXPECT_EQ(available(state_of(node.root(), {.name_per_model = true})),
            (Tally{{"amd.com/mi210", 1},
                   {"amd.com/mi300x", 1},
                   {"amd.com/mi300x_cpx", 8},
                   {"nvidia.com/h100", 1}}));

  const NodeState single = state_of(node.root());
  EXPECT_EQ(available(single), (Tally{{"amd.com/gpu", 2}, {"nvidia.com/gpu", 1}}));
  EXPECT_THAT(gpu_condition(single).dump(), HasSubstr("--resource-naming-strategy=mixed"));
  EXPECT_EQ(single.devices[2].id, "0000:15:00.0");
  EXPECT_EQ(single.devices[3].id, "amdgpu_xcp_10");
  EXPECT_EQ(single.devices[3].name, "gpu-10-138");
}

TEST_F(AgentState, RealCapturesOfferEveryUnit) {
  NEEDS_CORPUS();
  for (const auto& [name, count] :
       {std::pair{"mi210-x8-two-hives", 8}, std::pair{"mi300x-x8-cpx", 63}}) {
    const auto capture = testing::corpus_directory() / "machines" / (std::string(name) + ".tar.xz");
    EXPECT_EQ(available(state_of(Root::open(capture))), (Tally{{"amd.com/gpu", count}}));
  }
}

TEST_F(AgentState, ExcludedGpusAreNeitherOfferedNorComplainedOf) {
  const auto directories = testing::add_two_hives(node);
  node.write(directories[0] + "/ras/umc_err_count", "ue: 2\nce: 0");
  const NodeState node_state = state_of(node.root(), {.exclude = {"11:00.0", "7"}},
                                        {.exclude = " GPU-E3AA000000000013,\r\n0000:15:00.0 "});
  EXPECT_EQ(node_state.devices.size(), 4U);
  EXPECT_EQ(node_state.devices[0].id, "0000:17:00.0");
  EXPECT_THAT(problems(node_state), ElementsAre());
  EXPECT_THAT(problems(state_of(node.root(), {.exclude = {"0", "9"}})),
              ElementsAre("exclude-unmatched"));
  EXPECT_ERROR(require_gpu_names({"0,mi210"}), InputError, "'mi210' is not a valid name for a GPU");
}

TEST_F(AgentState, NvidiaGpusNeedASpecAndARuntimeThatReadsIt) {
  node.add(NvidiaCard{.minor = 1});
  node.add(NvidiaCard{.minor = 0});
  testing::add_nvidia_cdi_spec(node, 1);
  const NodeState node_state = state_of(node.root(), {}, {.runtime = "containerd://2.1.4"});
  EXPECT_THAT(problems(node_state), ElementsAre("cdi-spec-missing"));
  EXPECT_FALSE(node_state.devices[0].available());
  EXPECT_EQ(node_state.devices[1].cdi_name, "nvidia.com/gpu=0");
  EXPECT_EQ(node_state.devices[1].id, "GPU-5ad1c0de-0000-4000-8000-000000000000");

  const NodeState old = state_of(node.root(), {}, {.runtime = "containerd://1.6.20~ds1"});
  EXPECT_EQ(available(old), (Tally{{"nvidia.com/gpu", 0}}));
  EXPECT_THAT(problems(old), ElementsAre("runtime-lacks-cdi"));

  node.write("/etc/cdi/nvidia.yaml", "kind: nvidia.com/gpu\ndevices: [");
  EXPECT_THAT(state_of(node.root()).devices[1].withheld, HasSubstr("/etc/cdi/nvidia.yaml"));
}

TEST_F(AgentState, AMigInstanceGetsTheCdiDeviceOfItsOwnCapabilities) {
  node.add(NvidiaCard{.mig_instances = 2});
  node.write("/var/run/cdi/nvidia.json",
             "\xef\xbb\xbf"
             R"({"kind": "nvidia.com/gpu", "devices": [
    {"name": "0", "containerEdits": {"deviceNodes": [{"path": "/dev/nvidia0"}]}},
    {"name": "0:1", "containerEdits": {"deviceNodes": [{"path": "/dev/nvidia0"},
      {"path": "/dev/nvidia-caps/nvidia-cap21"}, {"path": "/dev/nvidia-caps/nvidia-cap22"}]}}]})");
  const NodeState node_state = state_of(node.root());
  ASSERT_EQ(node_state.devices.size(), 2U);
  EXPECT_FALSE(node_state.devices[0].available());
  EXPECT_EQ(node_state.devices[1].cdi_name, "nvidia.com/gpu=0:1");
}

TEST_F(AgentState, AmdFallsBackToDeviceFilesWhereCdiIsIgnored) {
  node.add(AmdCard{});
  for (const auto& [runtime, name] : {std::pair{"containerd://1.6.36", ""},
                                      {"cri-o://1.22.5", ""},
                                      {"containerd://1.7.24-k3s1", "amd.com/gpu=gpu-0-128"},
                                      {"cri-o://1.31.0", "amd.com/gpu=gpu-0-128"}}) {
    const NodeState node_state = state_of(node.root(), {.cdi = true}, {.runtime = runtime});
    EXPECT_EQ(node_state.devices.at(0).cdi_name, name) << runtime;
    EXPECT_TRUE(node_state.devices[0].available());
  }
}

TEST_F(AgentState, WithholdsWhatContainerdCannotHandOverWithCdiTurnedOff) {
  node.add(AmdCard{});
  const auto found = [&](const std::string& config, const std::string& runtime) {
    node.write("/etc/containerd/config.toml", config);
    return problems(state_of(node.root(), {.allocator = Allocator::dra}, {.runtime = runtime}));
  };
  const std::string off = "imports = []\n# enable_cdi = true\n  enable_cdi = false";
  EXPECT_THAT(found(off, "containerd://1.7.24"), ElementsAre("cdi-disabled"));
  EXPECT_THAT(found(off, "containerd://2.0.0"), ElementsAre());
  EXPECT_THAT(found("\tenable_cdi = true # GPUs\r\n", "containerd://1.7.24"), ElementsAre());
  const std::string imports = "imports = [\"conf.d/*\"]";
  EXPECT_THAT(found(imports, "containerd://1.7.24"), ElementsAre("cdi-disabled"));
  EXPECT_FALSE(
      state_of(node.root(), {.allocator = Allocator::dra}, {.runtime = "containerd://1.7.24"})
          .devices.at(0)
          .available());
  node.write("/etc/containerd/conf.d/nvidia.toml", "enable_cdi = true");
  EXPECT_THAT(found(imports, "containerd://1.7.24"), ElementsAre());
}

TEST_F(AgentState, DraDevicesCarryAmdsAttributes) {
  node.add(mi300x("DPX"));
  node.write("/sys/module/amdgpu/version", "6.14.14.30100100");
  const auto devices = dra_devices(state_of(node.root(), {.allocator = Allocator::dra}));
  ASSERT_EQ(devices.size(), 2U);
  const Json& attributes = devices[1]["attributes"];
  EXPECT_EQ(devices[1]["name"], Json("gpu-1-129"));
  EXPECT_EQ(attributes["type"]["string"], Json("amdgpu-partition"));
  EXPECT_EQ(attributes["parentDeviceID"], devices[0]["attributes"]["parentDeviceID"]);
  EXPECT_EQ(attributes["driverVersionFull"]["string"], Json("6.14.14.30100100"));
  EXPECT_EQ(attributes["driverVersion"]["version"], Json("6.14.14"));
  EXPECT_EQ(attributes["resource.kubernetes.io/pcieRoot"]["string"], Json("pci0000:10"));
  EXPECT_EQ(devices[1]["capacity"]["simdUnits"]["value"], Json("608"));
}

TEST_F(AgentState, TheConditionIsUnknownWithoutAGpuAndIgnoresTheHostsUsers) {
  EXPECT_EQ(gpu_condition(state_of(node.root()))["status"], Json("Unknown"));
  node.add(AmdCard{});
  node.set_access("/dev/kfd", 105, 0660);
  EXPECT_EQ(gpu_condition(state_of(node.root()))["status"], Json("False"));
  node.add(AmdCard{.driver = ""});
  EXPECT_EQ(gpu_condition(state_of(node.root()))["reason"], Json("GpuUnbound"));
}

TEST_F(AgentState, OneModelGetsPlainLabelsAndSeveralGetCounts) {
  testing::add_two_hives(node);
  EXPECT_THAT(node_labels(state_of(node.root()), {}),
              IsSupersetOf(Labels{{"amd.com/gpu.vram", "64G"},
                                  {"beta.amd.com/gpu.vram", "64G"},
                                  {"beta.amd.com/gpu.vram.64G", "8"},
                                  {"amd.com/gpu.product-name", "AMD_Instinct_MI210"},
                                  {"amd.com/gpu.family", "AI"},
                                  {"amd.com/gpu.simd-count", "416"},
                                  {"amd.com/gpu.driver-version", "6.14.14"}}));
  node.add(mi300x("SPX"));
  node.add(NvidiaCard{});
  const NodeState node_state = state_of(node.root());
  const Labels labels = node_labels(node_state, {});
  EXPECT_THAT(labels, IsSupersetOf(Labels{{"amd.com/gpu.vram.192G", "1"},
                                          {"beta.amd.com/gpu.device-id.740f", "8"},
                                          {"nvidia.com/gpu.product", "NVIDIA-H100-80GB-HBM3"}}));
  EXPECT_THAT(labels, Not(Contains(Key("amd.com/gpu.vram"))));
  EXPECT_THAT(labels, Not(Contains(Key("amd.com/gpu.compute-memory-partition"))));
  EXPECT_THAT(node_labels(node_state, {.label_kinds = {"vram"}}),
              Not(Contains(Key("amd.com/gpu.family"))));
}

TEST_F(AgentState, FirmwareIsCountedByBlockAndVersion) {
  for (const char* mec : {"0x000000b1\n", "0x000000b1\n", "0x000000b2\n"}) {
    const std::string directory = node.add(AmdCard{}) + "/fw_version/";
    node.write(directory + "mec_fw_version", mec);
    node.write(directory + "sdma_fw_version", "0x00000018\n");
    node.write(directory + "vce_fw_version", "0x00000000\n");
  }
  const NodeState node_state = state_of(node.root());
  Labels labels = node_labels(node_state, {.label_kinds = {"firmware"}});
  labels.erase("gpuyard.io/render-gid");
  EXPECT_EQ(labels, (Labels{{"beta.amd.com/gpu.firmware.MEC.fw.177", "2"},
                            {"beta.amd.com/gpu.firmware.MEC.fw.178", "1"},
                            {"beta.amd.com/gpu.firmware.SDMA0.fw.24", "3"}}));
  EXPECT_THAT(node_labels(node_state, {.label_kinds = {"vram"}}),
              Not(Contains(Key(HasSubstr("firmware")))));
}

TEST_F(AgentState, FeatureLabelsNeedNoDriver) {
  node.add(AmdCard{.driver = ""});
  EXPECT_EQ(node_labels(state_of(node.root()), {.feature_labels = true}),
            (Labels{{"feature.node.kubernetes.io/amd-gpu", "true"},
                    {"feature.node.kubernetes.io/amd-gpu-mi210", "true"},
                    {"feature.node.kubernetes.io/pci-1002.present", "true"}}));
}

TEST_F(AgentState, AnIntegratedGpuBringsNoDeviceConfig) {
  node.add(AmdCard{.device_id = 0x15bf, .driver = ""});
  EXPECT_THAT(node_labels(state_of(node.root()), {.feature_labels = true}),
              Not(Contains(Key("feature.node.kubernetes.io/amd-gpu"))));
}

TEST(LabelValue, IsValidWhateverTheText) {
  EXPECT_EQ(label_value("Navi 31 [Radeon RX 7900 XT/7900 XTX]"),
            "Navi_31_Radeon_RX_7900_XT_7900_XTX");
  EXPECT_EQ(label_value(" (Radeon\xe2\x84\xa2) -\n"), "Radeon");
  EXPECT_EQ(label_value("abc def", 4), "abc");
  EXPECT_EQ(label_value("//"), "");
}

TEST(LabelChanges, TouchOnlyWhatTheLedgerLists) {
  const Json metadata = Json::parse(
      R"({"labels": {"old": "1", "stale": "1", "theirs": "1", "also-theirs": "1"},
          "annotations": {"ledger": "old,stale"}})",
      "the test");
  EXPECT_EQ(label_changes(metadata, {{"new", "2"}, {"old", "2"}, {"theirs", "2"}}, "ledger").dump(),
            R"({"labels":{"new":"2","old":"2","stale":null},"annotations":{"ledger":"new,old"}})");
  EXPECT_EQ(label_changes(metadata, {{"old", "1"}, {"stale", "1"}}, "ledger"), Json());
  EXPECT_EQ(label_changes(metadata, {}, "another's ledger"), Json());
}

}  // namespace
}  // namespace gpuyard::kube
