#include "prove/rdma/ports.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "host/parse.hpp"
#include "node/pcie.hpp"

namespace gpuyard::proving::rdma {
namespace {

/// Headers and flow control take the rest of a PCIe link, at a payload of 256 bytes.
constexpr double pcie_payload_fraction = 0.85;

/// Adds the interface, and those that it is built on as a bond, a bridge or a VLAN.
void add_with_lower(const Root& root, const std::string& interface, std::set<std::string>& all) {
  if (!all.insert(interface).second) return;
  constexpr std::string_view prefix = "lower_";
  for (const std::string& name : host::names_in(root, "/sys/class/net/" + interface)) {
    if (name.starts_with(prefix)) add_with_lower(root, name.substr(prefix.size()), all);
  }
}

/// Only the route with the lowest metric is in use: a RoCE rail often has one of its own too. The
/// routes of IPv6 count if IPv4 has none.
std::set<std::string> default_route_interfaces(const Root& root) {
  std::vector<std::pair<std::uint32_t, std::string>> routes;
  const std::string ipv4 = root.read("/proc/net/route").value_or("");
  for (const auto line : lines(ipv4)) {
    const auto field = words(line);  // interface, destination, ..., metric, mask
    if (field.size() < 8 || field[1] != "00000000" || field[7] != "00000000") continue;
    routes.emplace_back(parse_integer<std::uint32_t>(field[6]).value_or(0), field[0]);
  }
  const std::string ipv6 = routes.empty() ? root.read("/proc/net/ipv6_route").value_or("") : "";
  for (const auto line : lines(ipv6)) {
    const auto field = words(line);  // destination, its length, ..., metric, ..., interface
    if (field.size() < 10 || field[1] != "00" || field[9] == "lo") continue;
    routes.emplace_back(parse_integer<std::uint32_t>(field[5], 16).value_or(0), field[9]);
  }
  std::set<std::string> interfaces;
  if (!routes.empty()) add_with_lower(root, std::ranges::min(routes).second, interfaces);
  return interfaces;
}

/// A RoCE port names its network interface. An InfiniBand port has those of its PCI function.
bool carries_any(const Root& root, const PortName& port, const std::set<std::string>& interfaces) {
  if (const auto own = root.text(port.directory() + "/gid_attrs/ndevs/0")) {
    return interfaces.contains(*own);
  }
  const std::string directory = port.device_directory() + "/device/net";
  return std::ranges::any_of(host::names_in(root, directory), [&](const std::string& name) {
    return interfaces.contains(name) &&
           root.number(fmt::format("{}/{}/dev_port", directory, name)).value_or(0) + 1 ==
               port.number;
  });
}

/// Only a channel adapter, which is "1: CA", lets a program connect two queue pairs by itself. EFA
/// and usNIC have no reliable connections, and iWARP makes them only through TCP.
bool has_reliable_connections(const Root& root, const PortName& port) {
  return root.text(port.device_directory() + "/node_type").value_or("1:").starts_with("1:");
}

/// A virtual function shares the port of its adapter, which is tested in its place.
bool is_beside_its_adapter(const Root& root, const Nic& nic) {
  return nic.virtual_function && root.exists(nic.sysfs_path.value_or("") + "/physfn/infiniband");
}

}  // namespace

PortChoice choose_ports(const Root& root, const Inventory& inventory,
                        const std::vector<std::string>& wanted) {
  const auto is_wanted = [&](const std::string& name) {
    return std::ranges::count(wanted, name) > 0;
  };
  std::set<std::string> absent(wanted.begin(), wanted.end());
  absent.erase("all");
  absent.erase("none");
  const auto routed = wanted.empty() && !inventory.nics.empty() ? default_route_interfaces(root)
                                                                : std::set<std::string>();
  PortChoice choice;
  for (const Nic& nic : inventory.nics) {
    for (const NicPort& port : nic.ports) {
      const PortName name{nic.name, port.number};
      const std::string numbered = fmt::format("{}:{}", nic.name, port.number);
      const bool asked = is_wanted("all") || is_wanted(nic.name) || is_wanted(numbered);
      if (!port.is_active() || (wanted.empty() ? is_beside_its_adapter(root, nic) : !asked))
        continue;
      if (!has_reliable_connections(root, name)) {
        choice.notes.push_back(fmt::format(
            "{} was not tested: it offers no reliable-connection (RC) queue pairs.", name.text()));
      } else if (!routed.empty() && carries_any(root, name, routed)) {
        choice.notes.push_back(
            fmt::format("{} was not tested: it carries the default route. `--nic all` includes it.",
                        name.text()));
      } else {
        choice.chosen.push_back(name);
        absent.erase(nic.name);
        absent.erase(numbered);
      }
    }
  }
  if (absent.empty()) return choice;
  throw Unavailable(fmt::format(
      "'{}' is not an active RDMA port with reliable connections; `gpuyard list` shows the ports",
      *absent.begin()));
}

const Nic* find_nic(const Inventory& inventory, const PortName& port) {
  const auto found = std::ranges::find(inventory.nics, port.device, &Nic::name);
  return found != inventory.nics.end() ? &*found : nullptr;
}

std::optional<double> peak_gb_per_s(const Inventory& inventory, const PortName& port) {
  const Nic* nic = find_nic(inventory, port);
  if (nic == nullptr || !nic->pci) return std::nullopt;
  const auto own = std::ranges::find(nic->ports, port.number, &NicPort::number);
  if (own == nic->ports.end() || !(own->rate_gbit_per_s.value_or(0) > 0)) return std::nullopt;
  const double of_port = *own->rate_gbit_per_s / 8;
  if (!nic->pcie.width || !nic->pcie.speed_gt_per_s) return of_port;
  const double speed = *nic->pcie.speed_gt_per_s;
  const double encoding = speed < 8 ? 8.0 / 10 : 128.0 / 130;
  return std::min(of_port, *nic->pcie.width * speed * encoding / 8 * pcie_payload_fraction);
}

bool shares_a_switch(const Root& root, const PortName& port, const std::optional<PciAddress>& gpu) {
  if (!gpu) return false;
  const auto bridges_of = [&](const std::string& link) {
    return node::bridges_in(root.resolve(link).value_or(""));
  };
  const auto of_nic = bridges_of(port.device_directory() + "/device");
  const auto of_gpu = bridges_of("/sys/bus/pci/devices/" + to_string(*gpu));
  return !of_nic.empty() && !of_gpu.empty() && of_nic.front() == of_gpu.front();
}

NearPort::NearPort(const PortName& port) {
  ::sched_getaffinity(0, sizeof(allowed_), &allowed_);
  const auto list = Root::live().text(port.device_directory() + "/device/local_cpulist");
  cpu_set_t near{};
  for (const unsigned cpu :
       host::parse_number_list(list.value_or("")).value_or(std::vector<unsigned>())) {
    if (cpu < CPU_SETSIZE && CPU_ISSET(cpu, &allowed_)) CPU_SET(cpu, &near);
  }
  if (CPU_COUNT(&near) > 0) ::sched_setaffinity(0, sizeof(near), &near);
}

NearPort::~NearPort() {
  ::sched_setaffinity(0, sizeof(allowed_), &allowed_);
}

}  // namespace gpuyard::proving::rdma
