#include "gpuyard/gpu_choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "node/host.hpp"
#include "node/units.hpp"
#include "node/vendor.hpp"
#include "node/visibility.hpp"

namespace gpuyard {
namespace {

struct Visible {
  std::vector<const Gpu*> gpus;
  std::map<const Gpu*, bool> partly;
};

Visible visible_gpus(const Inventory& inventory) {
  const VisibilityVariables variables = node::own_visibility_variables();
  std::vector<node::VisibleDevice> devices;
  for (const auto* vendor : node::vendors()) {
    const auto own = node::visible_devices(inventory, vendor->traits().id, variables).devices;
    devices.insert(devices.end(), own.begin(), own.end());
  }

  Visible visible;
  for (const node::VisibleDevice& device : devices) {
    if (visible.partly.contains(device.gpu)) continue;
    visible.gpus.push_back(device.gpu);
    const bool lacks_a_unit = std::ranges::any_of(device.gpu->units, [&](const Unit& unit) {
      return std::ranges::find(devices, &unit, &node::VisibleDevice::unit) == devices.end();
    });
    visible.partly[device.gpu] = device.unit != nullptr && (device.unit->mig || lacks_a_unit);
  }
  if (variables.values().empty()) std::ranges::sort(visible.gpus, {}, &Gpu::pci);
  return visible;
}

const Gpu& find_named(const Inventory& inventory, const Visible& visible, std::string_view name) {
  // AMD's unique id can be all digits, but no index is that long.
  if (const auto index = parse_integer<std::size_t>(name); index && name.size() < 6) {
    if (*index < visible.gpus.size()) return *visible.gpus[*index];
    throw InputError(fmt::format("there is no GPU {}: this job sees {}", *index,
                                 counted(visible.gpus.size(), "GPU")));
  }
  const auto address = PciAddress::parse(name);
  const std::string uuid =
      to_lower(name).starts_with("gpu-") ? std::string(name) : fmt::format("GPU-{}", name);
  std::vector<const Gpu*> found;
  for (const Gpu& gpu : inventory.gpus) {
    if (address == gpu.pci || (uuid.size() >= 8 && node::uuid_starts_with(gpu.uuid, uuid))) {
      found.push_back(&gpu);
    }
  }
  if (found.size() > 1) {
    throw InputError(
        fmt::format("'{}' matches {} GPUs; give more of the UUID", name, found.size()));
  }
  if (found.empty()) {
    throw InputError(fmt::format(
        "'{}' is not the index, UUID or PCI address of a GPU here; see `gpuyard list`", name));
  }
  if (found[0]->hidden) {
    throw InputError(fmt::format("GPU {} is hidden from this job", to_string(found[0]->pci)));
  }
  return *found[0];
}

}  // namespace

std::vector<Gpu> choose_gpus(const Inventory& inventory, std::string_view list, GpuUse use) {
  Visible visible = visible_gpus(inventory);
  std::vector<const Gpu*> chosen;
  if (trim(list).empty()) {
    chosen = visible.gpus;
  } else {
    for (const auto name : split(list, ',')) {
      const Gpu* gpu = &find_named(inventory, visible, trim(name));
      if (std::ranges::find(chosen, gpu) == chosen.end()) chosen.push_back(gpu);
    }
  }
  std::vector<Gpu> gpus;
  gpus.reserve(chosen.size());
  for (const Gpu* gpu : chosen) {
    if (use == GpuUse::lock &&
        (visible.partly[gpu] || node::has_hidden_partitions(inventory, *gpu))) {
      throw PartialGpu(fmt::format(
          "this job has only a part of GPU {}, and all its partitions share one clock; ask for the "
          "whole GPU, or run without a lock",
          to_string(gpu->pci)));
    }
    gpus.push_back(*gpu);
  }
  return gpus;
}

}  // namespace gpuyard
