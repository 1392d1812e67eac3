#include "kube/agent/host/inventory_scan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "health/examine.hpp"
#include "health/judge.hpp"
#include "host/machine.hpp"
#include "host/parse.hpp"
#include "kube/agent/host/containerd.hpp"
#include "node/vendor.hpp"

namespace gpuyard::kube {
namespace {

void read_facts(const Root& root, const InventoryScan& earlier, InventoryScan& scan) {
  for (const Gpu& gpu : scan.inventory.gpus) {
    const auto before = earlier.facts.find(gpu.pci);
    // This thread has no guard against a hang, so it reads only what the examination just could.
    const bool reuse =
        before != earlier.facts.end() && (scan.timed_out || scan.lost.contains(gpu.pci));
    scan.facts[gpu.pci] =
        reuse ? before->second : node::vendor_of(gpu.vendor).kubernetes().read_facts(root, gpu);
  }
}

/// Keeps what an earlier scan knew of the GPUs that are gone, or that could not be read this time.
void remember(const InventoryScan& earlier, InventoryScan& scan) {
  for (const Gpu& before : earlier.inventory.gpus) {
    if (before.units.empty()) continue;
    Gpu* now = scan.inventory.find(before.pci);
    if (now != nullptr && now->driver == std::string("vfio-pci")) continue;  // A guest has it.

    if (now == nullptr || now->units.empty()) {
      if (now == nullptr) now = &scan.inventory.gpus.emplace_back();
      *now = before;
      scan.lost.insert(before.pci);
      continue;
    }
    // With its old path, the sampler notices a GPU that has left the bus before its driver has.
    if (!now->sysfs_path) now->sysfs_path = before.sysfs_path;
    if ((now->asleep || scan.timed_out) && now->units.size() == before.units.size()) {
      // The GPU's names must not change just because they could not be read.
      for (const auto field : {&Gpu::name, &Gpu::uuid, &Gpu::serial, &Gpu::compute_partition,
                               &Gpu::memory_partition}) {
        if (before.*field) now->*field = before.*field;
      }
    }
  }
  std::ranges::sort(scan.inventory.gpus, {}, &Gpu::pci);
}

}  // namespace

node::DescribedGpu InventoryScan::described(const Gpu& gpu) const {
  static const Json none;
  const auto found = facts.find(gpu.pci);
  return {gpu, found != facts.end() ? found->second : none};
}

bool needs_vendor_library(const std::vector<Gpu>& gpus) {
  return std::ranges::any_of(
      gpus, [](const Gpu& gpu) { return node::traits_of(gpu.vendor).reads_through_library; });
}

InventoryScan scan_node(const Root& root, const InventoryScan& earlier) {
  // A stuck helper would keep the pod from ending just as a stuck thread does, so the helper is not
  // worth its memory here.
  auto [inventory, diagnosis] = health::examine_in_thread(root, Deadline::after(Seconds(30)));
  const bool timed_out = health::first_timeout(diagnosis) != nullptr;
  if (timed_out && inventory.gpus.empty()) {
    InventoryScan stale = earlier;
    stale.diagnosis.unchecked = std::move(diagnosis.unchecked);
    stale.timed_out = true;
    return stale;
  }

  InventoryScan scan{std::move(inventory), std::move(diagnosis), timed_out};
  health::keep_node_faults(scan.diagnosis);
  remember(earlier, scan);
  for (const Gpu& gpu : scan.inventory.gpus) {
    if (scan.lost.contains(gpu.pci))
      health::merge(scan.diagnosis, health::judge_vanished(root, gpu));
  }
  read_facts(root, earlier, scan);
  scan.cdi_specs = CdiSpecs(root, scan.inventory);
  scan.containerd_config_without_cdi = containerd_config_without_cdi(root);
  scan.of_this_machine = host::is_this_machine(root);
  return scan;
}

std::size_t fingerprint(const Root& root) {
  std::string seen;
  const auto list = [&](const std::string& directory) {
    seen += join(host::names_in(root, directory), " ") + '\n';
  };
  for (const char* directory : {"/sys/bus/pci/devices", "/dev", "/dev/dri"}) list(directory);
  for (const node::GpuVendor* vendor : node::vendors()) {
    list(fmt::format("/sys/bus/pci/drivers/{}", vendor->traits().kernel_module));
    seen += vendor->fingerprint(root) + '\n';
  }
  for (const auto& file : CdiSpecs::spec_files(root)) seen += root.read(file).value_or("") + '\n';
  return std::hash<std::string>()(seen);
}

}  // namespace gpuyard::kube
