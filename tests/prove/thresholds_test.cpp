// The thresholds of listed and unlisted models, and a site's own file.

#include <gmock/gmock.h>

#include "prove/judge.hpp"
#include "prove/threshold.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace gpuyard::proving {
namespace {

using ::testing::HasSubstr;

constexpr std::uint16_t h100 = 0x2330;
constexpr std::uint16_t a100 = 0x20b2;
constexpr std::uint16_t mi300x = 0x74a1;

/// Returns a node whose GPUs are all joined by this many links, or by none.
Proof board(std::uint16_t device_id, int count, unsigned links) {
  const bool amd = device_id >= 0x7000;
  Proof proof;
  for (int index = 0; index < count; ++index) {
    const PciAddress pci{0, static_cast<std::uint8_t>(index + 1), 0, 0};
    for (const Gpu& other : proof.inventory.gpus) {
      if (links == 0) break;
      proof.inventory.links.push_back(
          {other.pci, pci, amd ? Link::Kind::xgmi : Link::Kind::nvlink, {}, links});
    }
    proof.inventory.gpus.push_back(
        {.pci = pci, .vendor = amd ? Vendor::amd : Vendor::nvidia, .device_id = device_id});
    proof.devices.push_back({.id = {amd ? Api::hip : Api::cuda, index}, .pci = pci});
  }
  return proof;
}

/// Returns the lowest speed that passes on the first `count` GPUs, or zero if there is none.
double floor_of(const Proof& proof, const char* check, std::size_t count = 1,
                const Peaks& peaks = Peaks::load({}), std::string_view method = "") {
  SubjectNames names;
  for (std::size_t index = 0; index < count; ++index)
    names.group.push_back(to_string(proof.devices.at(index).id));
  const auto subjects = find_hardware(names, proof.inventory, proof.devices);
  return threshold_of(peaks, check, subjects, proof.inventory, {}, method)
      .value_or(Threshold{})
      .speed();
}

TEST(Thresholds, AreThePublishedPassMarksLessATenth) {
  struct Mark {
    std::uint16_t device_id;
    unsigned links;
    const char* check;
    std::size_t gpus;
    double published;
  };
  for (const Mark& mark : std::initializer_list<Mark>{{0x738c, 1, "memory-bandwidth", 1, 910},
                                                      {0x740f, 1, "memory-bandwidth", 1, 1115},
                                                      {0x740c, 1, "peer-copy", 2, 30},
                                                      {0x74a0, 1, "memory-bandwidth", 1, 3250},
                                                      {0x74a0, 1, "peer-copy", 2, 80},
                                                      {mi300x, 1, "memory-bandwidth", 1, 3885},
                                                      {mi300x, 1, "peer-copy", 2, 33.9},
                                                      {mi300x, 1, "all-reduce", 8, 304},
                                                      {mi300x, 1, "matrix-bf16", 1, 552e3},
                                                      {h100, 18, "host-to-device", 1, 48},
                                                      {h100, 18, "peer-copy", 2, 335},
                                                      {h100, 18, "all-reduce", 8, 460},
                                                      {a100, 12, "device-to-host", 1, 21},
                                                      {a100, 12, "peer-copy", 2, 238}}) {
    EXPECT_NEAR(floor_of(board(mark.device_id, 8, mark.links), mark.check, mark.gpus),
                0.9 * mark.published, 1e-6)
        << std::hex << mark.device_id << ' ' << mark.check;
  }
}

TEST(Thresholds, ExistForEveryCommonModelByItsName) {
  for (const char* name :
       {"AMD Instinct MI300A", "AMD Instinct MI308X", "AMD Instinct MI350X", "AMD Instinct MI355X",
        "NVIDIA A100 80GB PCIe", "NVIDIA A100-PCIE-40GB", "NVIDIA H100 NVL", "NVIDIA H200 NVL",
        "NVIDIA H200", "NVIDIA GH200 480GB", "NVIDIA B200", "NVIDIA GB200", "NVIDIA B300 SXM6 AC",
        "NVIDIA L40S", "NVIDIA L4", "NVIDIA A10", "Tesla V100-SXM2-32GB"}) {
    const Proof proof{.devices = {{.name = name}}};
    for (const char* check : {"memory-bandwidth", "fp32", "host-to-device", "device-to-host"}) {
      EXPECT_GT(floor_of(proof, check), 0) << name << ' ' << check;
    }
  }
  EXPECT_EQ(floor_of({.devices = {{.name = "AMD Instinct MI1000"}}}, "fp32"), 0);
}

TEST(Thresholds, ADerivedPeakIsTheDataSheetsForKnownChips) {
  const auto peak = [](const char* check, const char* arch, int units, int mhz, int memory_mhz,
                       int bits) {
    const Proof proof{.devices = {{.arch = arch,
                                   .compute_units = units,
                                   .clock_mhz = mhz,
                                   .memory_clock_mhz = memory_mhz,
                                   .memory_bus_bits = bits}}};
    return floor_of(proof, check) / 0.4;
  };
  EXPECT_NEAR(peak("fp32", "sm_90", 132, 1980, 2619, 5120), 66900, 50);
  EXPECT_NEAR(peak("fp32", "sm_80", 108, 1410, 1593, 5120), 19500, 50);
  EXPECT_NEAR(peak("fp32", "gfx942", 304, 2100, 1300, 8192), 163400, 50);
  EXPECT_NEAR(peak("memory-bandwidth", "sm_90", 132, 1980, 2619, 5120), 3350, 5);
  EXPECT_NEAR(peak("memory-bandwidth", "gfx942", 304, 2100, 1300, 8192), 5300, 30);
  EXPECT_NEAR(peak("memory-bandwidth", "gfx1100", 48, 2500, 1249, 384), 960, 5);
}

TEST(Thresholds, APairIsHeldToTheLinksThatItShouldHave) {
  const double whole = floor_of(board(h100, 8, 18), "peer-copy", 2);
  Proof sick = board(h100, 8, 18);
  sick.inventory.links.front().count = 4U;
  EXPECT_EQ(floor_of(sick, "peer-copy", 2), whole);
  std::erase_if(sick.inventory.links,
                [&](const Link& link) { return link.from == sick.inventory.gpus[0].pci; });
  EXPECT_EQ(floor_of(sick, "peer-copy", 2), whole);

  EXPECT_NEAR(floor_of(board(h100, 4, 6), "peer-copy", 2), whole / 3, 1e-6) << "a board of four";
  EXPECT_LT(floor_of(board(h100, 2, 0), "peer-copy", 2), 10) << "a guest without links";
  EXPECT_GT(floor_of(board(0x2331, 2, 0), "peer-copy", 2), 5) << "PCIe cards";
}

TEST(Thresholds, TheRingAndPartOfABoardHaveLowerOnes) {
  const Proof node = board(h100, 8, 18);
  EXPECT_EQ(floor_of(node, "all-reduce", 8, Peaks::load({}), own_ring), 180);
  EXPECT_EQ(floor_of(node, "all-reduce", 4), 225);
  EXPECT_EQ(floor_of(board(0x2331, 4, 0), "all-reduce", 4), 0);
}

TEST(Thresholds, ALinkThatOpenClCannotUseIsNoFailure) {
  Proof proof = board(h100, 2, 18);
  for (DeviceInfo& device : proof.devices) device.id.api = Api::opencl;
  proof.checks.push_back({.name = "peer-copy",
                          .device = proof.devices[0].id,
                          .peer = proof.devices[1].id,
                          .verdict = Verdict::pass,
                          .value = 27,
                          .method = std::string(staged_copy)});
  judge_speeds(proof, Peaks::load({}));
  EXPECT_EQ(proof.checks[0].verdict, Verdict::unknown);
  EXPECT_THAT(proof.checks[0].detail, HasSubstr("install NVRTC"));
}

TEST(SitePeaks, MergeCheckByCheckAndAreCheckedForSlips) {
  const testing::ScratchDirectory directory;
  const auto load = [&](const std::string& members) {
    return Peaks::load(
        directory.write("peaks.json", "\xef\xbb\xbf{\"schema\": 1,\r\n" + members + "}"));
  };
  const Proof node = board(mi300x, 1, 0);
  const Peaks own =
      load(R"("models": [{"model": "X", "pci_ids": ["0x1002:0x74A1"], "peaks": {"fp64": 1000}}])");
  EXPECT_DOUBLE_EQ(floor_of(node, "fp64", 1, own), 550);
  EXPECT_EQ(floor_of(node, "fp32", 1, own), floor_of(node, "fp32"));
  EXPECT_EQ(floor_of(node, "memory-bandwidth", 1,
                     load(R"("least_fractions": {"memory-bandwidth": 0.9})")),
            0.9 * 5300);

  EXPECT_ERROR(load(R"("least_fraction": {})"), InputError, "\"least_fraction\" is not one of");
  EXPECT_ERROR(load(R"("least_fractions": {"fp46": 0.5})"), InputError, "'fp46' is not a check");
  EXPECT_ERROR(load(R"("least_fractions": {"fp64": 80})"), InputError, "a fraction from 0 to 1");
  EXPECT_ERROR(load(R"("models": [{"model": "X"}])"), InputError, "to identify it");
  EXPECT_ERROR(load(R"("models": [{"model": "X", "pci_ids": ["74a1"]}])"), InputError,
               "not a valid PCI id");
  EXPECT_ERROR(Peaks::load(directory.write("bare.json", "{}")), InputError, "needs the member");
}

}  // namespace
}  // namespace gpuyard::proving
