#include "transfer/network.hpp"

#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <filesystem>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "transfer/wire/socket.hpp"

namespace gpuyard::transfer::detail {
namespace {

using Names = std::vector<std::string>;

const std::filesystem::path& rdma_devices() {
  static const std::filesystem::path directory = "/sys/class/infiniband";
  return directory;
}

Names names_in(const std::filesystem::path& directory) {
  Names names;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(directory, error)) {
    names.push_back(entry.path().filename());
  }
  return names;
}

Names comma_separated(std::string_view text) {
  Names items;
  for (const auto item : split(text, ',')) {
    if (!trim(item).empty()) items.emplace_back(trim(item));
  }
  return items;
}

void append_new(Names& to, const Names& more) {
  for (const std::string& name : more) {
    if (std::ranges::count(to, name) == 0) to.push_back(name);
  }
}

struct InterfaceAddress {
  std::string interface;
  std::string address;
  bool is_loopback;
};

/// Returns the addresses of the interfaces that are up.
std::vector<InterfaceAddress> host_addresses() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::vector<InterfaceAddress> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || (entry->ifa_flags & IFF_UP) == 0) continue;
    auto text = numeric_host(entry->ifa_addr,
                             family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
    // A link-local address means nothing without the name of the peer's own interface.
    if (contains(text, "%")) continue;
    found.push_back({entry->ifa_name, std::move(text), (entry->ifa_flags & IFF_LOOPBACK) != 0});
  }
  return found;
}

Names addresses_of_interfaces(const Names& interfaces) {
  const auto all = host_addresses();
  Names addresses;
  for (const std::string& interface : interfaces) {
    for (const auto& one : all) {
      if (one.interface == interface) append_new(addresses, {one.address});
    }
  }
  return addresses;
}

/// Returns every interface that has an address, except loopback. The fastest comes first, and
/// bridges come last, since most lead only to this host's containers.
Names ranked_interfaces() {
  std::vector<std::pair<std::pair<bool, int>, std::string>> ranked;
  for (const auto& one : host_addresses()) {
    if (one.is_loopback) continue;
    const std::string directory = "/sys/class/net/" + one.interface;
    const auto speed = parse_integer<int>(trim(read_file(directory + "/speed", 64).value_or("")));
    const bool is_bridge = !names_in(directory + "/bridge").empty();
    ranked.push_back({{is_bridge, -speed.value_or(0)}, one.interface});
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });
  Names interfaces;
  for (const auto& [rank, interface] : ranked) append_new(interfaces, {interface});
  return interfaces;
}

/// Returns the interfaces behind an entry of a device list, such as "eth0" or "mlx5_0:1".
Names interfaces_of_device(const std::string& entry) {
  const std::string name = entry.substr(0, entry.find(':'));
  if (!is_rdma_device(name)) return {name};
  const auto device = rdma_devices() / name;
  Names interfaces = names_in(device / "device/net");
  // The table of GIDs also names a RoCE port's bond and VLANs, which have the addresses.
  for (const std::string& port : names_in(device / "ports")) {
    if (entry != name && entry.substr(name.size() + 1) != port) continue;
    const auto table = device / "ports" / port / "gid_attrs/ndevs";
    for (const std::string& index : names_in(table)) {
      append_new(interfaces, comma_separated(read_file(table / index, 64).value_or("")));
    }
  }
  return interfaces;
}

ListeningPlaces places_on_devices(Names devices, const char* source) {
  const std::string listed = join(devices, ",");
  const bool excludes = devices.front().starts_with('^');
  if (excludes) devices.front().erase(0, 1);
  Names interfaces;
  for (const std::string& device : devices) append_new(interfaces, interfaces_of_device(device));
  if (excludes) {
    Names others = ranked_interfaces();
    std::erase_if(others,
                  [&](const auto& name) { return std::ranges::count(interfaces, name) > 0; });
    interfaces = others;
  }
  if (Names hosts = addresses_of_interfaces(interfaces); !hosts.empty()) return {std::move(hosts)};
  // InfiniBand often has no IP at all, and peers still need a connection for keys and
  // notifications.
  const bool names_rdma = !excludes && std::ranges::any_of(devices, [](const std::string& device) {
    return is_rdma_device(device.substr(0, device.find(':')));
  });
  return {{names_rdma ? "" : "127.0.0.1"},
          fmt::format("{} is '{}', which leads to no IP address, so this agent listens {}; name an "
                      "interface there or in GPUYARD_TRANSFER_ADDRESS",
                      source, listed, names_rdma ? "on every interface" : "only on loopback")};
}

std::vector<UniqueFd> listen_at_port(const Names& hosts, std::uint16_t port) {
  std::vector<UniqueFd> sockets;
  for (const std::string& host : hosts) {
    try {
      sockets.push_back(listen_tcp(host, sockets.empty() ? port : port_of(sockets.front().get())));
    } catch (const InputError&) {
      // An IPv6 address cannot be bound while it is tentative, and the interface's IPv4 one serves.
      if (sockets.empty() || !contains(host, ":")) throw;
    }
  }
  return sockets;
}

}  // namespace

bool has_rdma_device() {
  // The directory also holds rdma_cm, which is there even on a host without any device.
  return std::ranges::any_of(names_in("/dev/infiniband"),
                             [](const std::string& name) { return name.starts_with("uverbs"); });
}

std::string why_rdma_is_out_of_reach() {
  if (has_rdma_device()) return "";
  Names devices = names_in(rdma_devices());
  std::ranges::sort(devices);
  for (const std::string& device : devices) {
    const auto ports = rdma_devices() / device / "ports";
    for (const std::string& port : names_in(ports)) {
      if (!contains(read_file(ports / port / "state", 64).value_or(""), ": ACTIVE")) continue;
      return fmt::format(
          "{} is active, but /dev/infiniband has no file for it, so pass that directory into the "
          "container or load ib_uverbs",
          device);
    }
  }
  return "";
}

bool is_rdma_device(const std::string& name) {
  return std::ranges::count(names_in(rdma_devices()), name) > 0;
}

std::pair<std::uint16_t, std::uint16_t> parse_port_range(std::string_view text) {
  if (trim(text).empty()) return {};
  const auto ends = split(text, '-');
  const std::uint16_t first = parse_integer<std::uint16_t>(trim(ends.front())).value_or(0);
  const std::uint16_t last = parse_integer<std::uint16_t>(trim(ends.back())).value_or(0);
  if (ends.size() > 2 || first == 0 || last < first) {
    throw InputError(fmt::format(
        "GPUYARD_TRANSFER_PORTS is '{}', which is not a port or a range such as 5600-5699",
        printable(text)));
  }
  return {first, last};
}

ListeningPlaces choose_listening_places(const std::string& address, const Names& devices) {
  Names hosts;
  for (const std::string& place : comma_separated(address)) {
    const Names own = addresses_of_interfaces({place});
    append_new(hosts, own.empty() ? Names{place} : own);
  }
  if (!hosts.empty()) return {hosts};
  const Names chosen =
      devices.empty() ? comma_separated(environment("UCX_NET_DEVICES").value_or("")) : devices;
  if (chosen.empty() || chosen == Names{"all"}) return {{""}};
  return places_on_devices(chosen, devices.empty() ? "UCX_NET_DEVICES" : "the device list");
}

std::vector<UniqueFd> listen_at(const Names& hosts, std::uint16_t first_port,
                                std::uint16_t last_port, Identity& identity) {
  // The port that the kernel picks at the first address may be taken at the second.
  const int attempts = first_port == 0 ? 16 : std::max(1, last_port - first_port + 1);
  std::vector<UniqueFd> sockets;
  for (int attempt = 0; sockets.empty(); ++attempt) {
    try {
      sockets = listen_at_port(
          hosts, static_cast<std::uint16_t>(first_port == 0 ? 0 : first_port + attempt));
    } catch (const PortTaken&) {
      if (attempt + 1 < attempts) continue;
      if (last_port <= first_port) throw;
      throw Unavailable(fmt::format(
          "every port from {} to {} is taken; each agent on a host needs one of its own",
          first_port, last_port));
    }
  }
  identity.port = port_of(sockets.front().get());
  for (const UniqueFd& socket : sockets) {
    const std::string host = address_of(socket.get());
    if (host == "::" || host == "0.0.0.0") {
      identity.addresses = addresses_of_interfaces(ranked_interfaces());
      continue;
    }
    if (&socket == &sockets.front()) identity.own_address = host;
    if (!is_loopback(host)) identity.addresses.push_back(host);
  }
  return sockets;
}

Names without_own(const Names& addresses) {
  const auto own = host_addresses();
  Names others = addresses;
  std::erase_if(others, [&](const std::string& address) {
    return std::ranges::count(own, address, &InterfaceAddress::address) > 0;
  });
  return others.empty() ? addresses : others;
}

}  // namespace gpuyard::transfer::detail
