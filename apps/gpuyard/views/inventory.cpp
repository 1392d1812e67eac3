#include "views/inventory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/table.hpp"
#include "base/text.hpp"
#include "node/vendor.hpp"
#include "output.hpp"

namespace gpuyard::cli {
namespace {

std::string no_gpu() {
  return fmt::format("No {} GPU found.\n", node::vendor_names());
}

template <class T>
std::string cell(const Reading<T>& reading) {
  return reading ? fmt::format("{}", *reading) : "-";
}

std::string name_of(const Gpu& gpu) {
  const std::string id = gpu.device_id ? fmt::format(" {:04x}", *gpu.device_id) : "";
  return gpu.name.value_or(to_upper(to_string(gpu.vendor)) + " GPU" + id);
}

/// "1", "8 CPX/NPS4", "7 MIG".
std::string units_of(const Gpu& gpu) {
  if (gpu.units.empty()) return "-";
  std::string text = std::to_string(gpu.units.size());
  if (gpu.compute_partition) text += ' ' + *gpu.compute_partition;
  if (gpu.memory_partition) text += '/' + *gpu.memory_partition;
  return text;
}

std::string state_of(const Gpu& gpu) {
  std::vector<std::string> notes;
  if (gpu.driverless) notes.emplace_back("no driver");
  if (gpu.unresponsive)
    notes.emplace_back(gpu.unresponsive->cause == Absence::Cause::lost ? "lost" : "not answering");
  if (gpu.hidden) notes.emplace_back("hidden by cgroup");
  if (gpu.asleep) notes.emplace_back("asleep");
  if (gpu.virtual_function) notes.emplace_back("virtual function");
  return join(notes, ", ");
}

struct RouteLabel {
  const char* mark;
  const char* meaning;
};

/// In the order of Route.
constexpr std::array<RouteLabel, 7> route_labels{{{".", ""},
                                                  {"XGMI", "Infinity Fabric"},
                                                  {"NV", "NVLink, with the number of links"},
                                                  {"SWITCH", "PCIe, below one root port"},
                                                  {"NODE", "PCIe, within a NUMA node"},
                                                  {"SYS", "PCIe, across NUMA nodes"},
                                                  {"?", "not known"}}};

std::string mark_of(const Inventory& inventory, const Gpu& from, const Gpu& to, Route route) {
  const Link* link = inventory.link_between(from.pci, to.pci);
  const std::string count = link != nullptr && link->count ? cell(link->count) : "";
  return route_labels.at(static_cast<std::size_t>(route)).mark + count;
}

}  // namespace

std::string gpu_table(const Inventory& inventory) {
  if (inventory.gpus.empty()) return no_gpu();
  const bool any_state =
      std::ranges::any_of(inventory.gpus, [](const Gpu& gpu) { return !state_of(gpu).empty(); });
  Table table({">GPU", "PCI", "NAME", "DRIVER", "ARCH", ">MEMORY", ">NUMA", "UNITS",
               any_state ? "STATE" : ""});
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    table.add({std::to_string(index), to_string(gpu.pci), name_of(gpu), cell(gpu.driver),
               cell(gpu.arch), cell(gpu.vram_bytes.map(format_bytes)), cell(gpu.numa_node),
               units_of(gpu), state_of(gpu)});
  }
  return table.render();
}

std::string nic_table(const Inventory& inventory) {
  if (inventory.nics.empty()) return "";
  Table table(
      {"NIC", ">PORT", "PCI", "STATE", ">GBIT/S", "LINK", "FIRMWARE", ">LANES", ">NEAREST GPU"});
  for (const Nic& nic : inventory.nics) {
    const auto gpu = std::ranges::find(inventory.gpus, nic.nearest_gpu, &Gpu::pci);
    for (const NicPort& port : nic.ports) {
      table.add({nic.name, std::to_string(port.number), nic.pci ? to_string(*nic.pci) : "-",
                 cell(port.state), cell(port.rate_gbit_per_s), cell(port.link_layer),
                 cell(nic.firmware), cell(nic.pcie.width),
                 gpu != inventory.gpus.end() ? std::to_string(gpu - inventory.gpus.begin()) : "-"});
    }
  }
  return '\n' + table.render();
}

std::string unit_table(const Inventory& inventory) {
  if (inventory.gpus.empty()) return "";
  Table table(
      {">GPU", ">UNIT", "DEVICE FILE", ">KFD NODE", ">CUS", ">MEMORY", ">NUMA", "UUID", ""});
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    for (std::size_t place = 0; place < gpu.units.size(); ++place) {
      const Unit& unit = gpu.units[place];
      const auto files = device_files(gpu, unit);
      table.add({std::to_string(index), std::to_string(place), files.empty() ? "-" : files.front(),
                 cell(unit.kfd_node), cell(unit.compute_units),
                 cell(unit.vram_bytes.map(format_bytes)), cell(unit.numa_node), cell(unit.uuid),
                 unit.mig ? unit.mig->profile.value_or("") : ""});
    }
  }
  return '\n' + table.render();
}

std::string topology_table(const Inventory& inventory) {
  if (inventory.gpus.empty()) return no_gpu();
  std::vector<std::string> headings{">GPU", "PCI"};
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    headings.push_back(std::to_string(index));
  }
  headings.insert(headings.end(), {">NUMA", "HIVE"});

  Table table(headings);
  std::set<Route> shown;
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& from = inventory.gpus[index];
    std::vector<std::string> row{std::to_string(index), to_string(from.pci)};
    for (const Gpu& to : inventory.gpus) {
      const Route route = route_between(inventory, from, to);
      if (route != Route::self) shown.insert(route);
      row.push_back(mark_of(inventory, from, to, route));
    }
    row.insert(row.end(), {cell(from.numa_node), cell(from.hive)});
    table.add(std::move(row));
  }
  std::string legend;
  for (const Route route : shown) {
    const auto& [mark, meaning] = route_labels.at(static_cast<std::size_t>(route));
    legend += fmt::format("{:7} {}\n", mark, meaning);
  }
  return table.render() + (legend.empty() ? "" : '\n' + legend);
}

void warn_of_gaps(const Inventory& inventory) {
  for (const Absence& reason : inventory.unread) Output::warning("not read: " + reason.detail);
  if (inventory.hidden_units > 0) {
    Output::warning("this process's cgroup hides " + counted(inventory.hidden_units, "unit"));
  }
}

}  // namespace gpuyard::cli
