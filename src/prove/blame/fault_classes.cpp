#include "prove/blame/fault_classes.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.hpp"
#include "prove/check.hpp"
#include "prove/targets.hpp"

namespace gpuyard::proving::blame {
namespace {

/// Each entry is a class, and the checks that look for it. prove has none for the last two.
constexpr auto classes = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"bad or slow GPU memory", "memory-bandwidth memory-integrity"},
    {"wrong or slow arithmetic", "fp32 fp64 solve"},
    {"wrong or slow matrix units", "matrix-bf16 matrix-fp16 matrix-tf32 matrix-fp8"},
    {"silent corruption in one compute unit", "compute-units"},
    {"bad PCIe links to the host", "host-to-device device-to-host"},
    {"bad links between GPUs", "peer-copy"},
    {"collectives that hang or are slow", "all-reduce"},
    {"bad RDMA adapters", "rdma-loopback"},
    {"heat and power under a long load", "burn-in"},
    {"cables and switches between nodes, which gpuyard fleet prove tests", ""},
    {"the host's CPUs, memory and disks", ""},
});

std::string coverage(bool any, bool whole) {
  return !any ? "no" : whole ? "yes" : "partly";
}

/// The gaps that name no check of prove are the doctor's.
FaultClass reported_faults(const Proof& proof) {
  const auto is_doctors = [](const Unchecked& gap) {
    return std::ranges::count(all_checks(), gap.id, &Check::name) == 0;
  };
  const Diagnosis& diagnosis = proof.diagnosis;
  const bool examined = !proof.inventory.gpus.empty() || !proof.inventory.nics.empty();
  return {"faults that the drivers and the kernel log report",
          coverage(examined, diagnosis.unchecked.empty() &&
                                 std::ranges::none_of(diagnosis.not_covered, is_doctors)),
          examined ? std::vector<std::string>{"doctor"} : std::vector<std::string>()};
}

}  // namespace

void describe(JsonFields& field, FaultClass& fault_class) {
  field.required("name", fault_class.name);
  field.required("covered", fault_class.covered);
  field("checks", fault_class.checks);
}

std::vector<FaultClass> fault_classes(const Proof& proof) {
  std::set<std::string_view> judged;
  std::set<std::string_view> incomplete;
  for (const CheckResult& result : proof.checks) {
    // A check of the CPU device says nothing about a GPU.
    const bool on_cpu =
        !result.nic && device_of(proof, result.device).device_class != DeviceClass::gpu;
    if (!on_cpu) (result.verdict == Verdict::unknown ? incomplete : judged).insert(result.name);
  }
  for (const Unchecked& gap : proof.diagnosis.not_covered) incomplete.insert(gap.id);
  const bool all_gpus = proof.untested.empty() && proof.level != ProveLevel::smoke;

  std::vector<FaultClass> all{reported_faults(proof)};
  for (const auto& [name, checks] : classes) {
    FaultClass& one = all.emplace_back(FaultClass{std::string(name)});
    bool whole = all_gpus;
    for (const auto check : words(checks)) {
      if (judged.contains(check)) one.checks.emplace_back(check);
      whole = whole && judged.contains(check) && !incomplete.contains(check);
    }
    one.covered = coverage(!one.checks.empty(), whole);
  }
  return all;
}

}  // namespace gpuyard::proving::blame
