#include "node/pcie.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.hpp"
#include "host/parse.hpp"
#include "host/tree/tree.hpp"

namespace gpuyard::node {
namespace {

using Cause = Absence::Cause;

// An extended capability starts with its id in 16 bits, and the next one's offset in the top 12.
constexpr std::size_t first_extended_capability = 0x100;
constexpr std::uint16_t acs_capability = 0x000d;
constexpr std::size_t acs_control_offset = 6;

std::uint16_t word_at(std::string_view config, std::size_t offset) {
  std::uint16_t word = 0;
  std::memcpy(&word, config.data() + offset, sizeof word);
  return word;
}

Reading<double> read_link_speed(const Root& root, const std::string& path) {
  const auto text = host::read_label(root, path);
  if (!text) return text.absence();
  if (text->starts_with("Unknown")) return Absence{Cause::unsupported, path + ": unknown"};
  if (const auto speed = parse_double(split(*text, ' ').front())) return *speed;
  return host::malformed(path, *text, "a speed in GT/s");
}

Reading<unsigned> read_link_width(const Root& root, const std::string& path) {
  auto width = host::narrow<unsigned>(root.number(path), path);
  // Devices without a link of their own, as in virtual machines, show 0, 63 or 255.
  if (width && (*width == 0 || *width > 32)) return Absence{Cause::unsupported, path + ": unknown"};
  return width;
}

}  // namespace

PcieLink read_pcie_link(const Root& root, const std::string& directory) {
  return {read_link_width(root, directory + "/current_link_width"),
          read_link_width(root, directory + "/max_link_width"),
          read_link_speed(root, directory + "/current_link_speed"),
          read_link_speed(root, directory + "/max_link_speed")};
}

Reading<unsigned> read_numa_node(const Root& root, const std::string& directory) {
  const std::string path = directory + "/numa_node";
  if (root.text(path) == std::string("-1")) {
    return Absence{Cause::unsupported, path + ": the firmware names no NUMA node"};
  }
  return host::narrow<unsigned>(root.number(path), path);
}

std::vector<PciAddress> bridges_in(std::string_view sysfs_path) {
  std::vector<PciAddress> bridges;
  for (const auto name : split(host::parent_of(sysfs_path), '/')) {
    if (const auto address = PciAddress::parse(name)) bridges.push_back(*address);
  }
  return bridges;
}

std::vector<std::string> bridge_directories(std::string_view sysfs_path) {
  std::vector<std::string> directories;
  for (auto above = host::parent_of(sysfs_path); PciAddress::parse(host::name_of(above));
       above = host::parent_of(above)) {
    directories.emplace(directories.begin(), above);
  }
  return directories;
}

bool is_emulated_bridge(const Root& root, const std::string& directory) {
  // These are the vendor ids of QEMU's ports and its model of a switch, and of VMware, Amazon,
  // Microsoft and Google.
  constexpr std::array<std::uint64_t, 6> vendors{0x1b36, 0x104c, 0x15ad, 0x1d0f, 0x1414, 0x1ae0};
  return std::ranges::count(vendors, root.number(directory + "/vendor", 16).value_or(0)) > 0;
}

std::vector<PcieHop> read_pcie_path(const Root& root, const std::string& sysfs_path) {
  std::vector<std::string> path = bridge_directories(sysfs_path);
  path.push_back(sysfs_path);
  std::vector<PcieHop> hops;
  while (true) {
    PcieHop& hop = hops.emplace_back(PcieHop{path.back(), read_pcie_link(root, path.back())});
    path.pop_back();
    if (path.empty() || is_emulated_bridge(root, path.back())) return hops;
    hop.port_max_width = read_link_width(root, path.back() + "/max_link_width");
    hop.port_max_speed_gt_per_s = read_link_speed(root, path.back() + "/max_link_speed");
    // A switch is two bridges with no link between them. Recent AMD cards hold one, so their own
    // link always looks whole.
    path.pop_back();
    if (path.size() < 2) return hops;
  }
}

std::vector<std::string> ports_between(const std::string& a, const std::string& b) {
  const auto above_a = bridge_directories(a);
  const auto above_b = bridge_directories(b);
  const auto shared =
      static_cast<std::size_t>(std::ranges::mismatch(above_a, above_b).in1 - above_a.begin());
  std::vector<std::string> ports;
  for (const auto* above : {&above_a, &above_b}) {
    // Below the root port, a switch's upstream and downstream ports alternate.
    for (std::size_t depth = shared; shared >= 2 && depth < above->size(); ++depth) {
      if (depth % 2 == 0) ports.push_back((*above)[depth]);
    }
  }
  return ports;
}

Reading<std::uint16_t> read_acs_control(const Root& root, const std::string& directory) {
  const auto config = root.read(directory + "/config");
  if (!config) return config.absence();
  if (config->size() < first_extended_capability) {
    return Absence{Cause::denied, directory + "/config: only root may read all of it"};
  }
  std::size_t offset = first_extended_capability;
  for (std::size_t left = config->size() / 8; left > 0; --left) {
    if (offset < first_extended_capability || offset + 8 > config->size()) break;
    if (word_at(*config, offset) == acs_capability) {
      return word_at(*config, offset + acs_control_offset);
    }
    offset = word_at(*config, offset + 2) >> 4U & 0xffcU;
  }
  return std::uint16_t{0};
}

std::string config_with_acs_control(std::uint16_t control) {
  std::string config(first_extended_capability + 8, '\0');
  char* const capability = config.data() + first_extended_capability;
  std::memcpy(capability, &acs_capability, sizeof acs_capability);
  std::memcpy(capability + acs_control_offset, &control, sizeof control);
  return config;
}

}  // namespace gpuyard::node
