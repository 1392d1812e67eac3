#pragma once

#include <string>
#include <utility>
#include <vector>

#include "transfer/metadata/blob.hpp"

namespace gpuyard::transfer::detail {

/// Returns whether /dev/infiniband has the file of an RDMA device.
bool has_rdma_device();

/// Returns why this process cannot use the host's active RDMA devices, as in a container that was
/// not given their files. Returns "" if it can, or if the host has none.
std::string why_rdma_is_out_of_reach();

/// Returns whether `name` is that of an RDMA device, such as "mlx5_0".
bool is_rdma_device(const std::string& name);

/// Parses GPUYARD_TRANSFER_PORTS, which is a port or a range such as "5600-5699". Returns zeros for
/// an empty text. Throws InputError.
std::pair<std::uint16_t, std::uint16_t> parse_port_range(std::string_view text);

struct ListeningPlaces {
  std::vector<std::string> hosts;  ///< The one host "" stands for every address.
  std::string warning;             ///< This says why the deployment's choice could not be followed.
};

/// Returns where an agent listens: at `address`, or else on the interfaces of `devices` or of
/// UCX_NET_DEVICES, or else everywhere.
ListeningPlaces choose_listening_places(const std::string& address,
                                        const std::vector<std::string>& devices);

/// Listens at all `hosts` on the first port of the range that is free at each, and enters the
/// addresses and the port in `identity`. Port 0 stands for any port. Throws as listen_tcp() does.
std::vector<UniqueFd> listen_at(const std::vector<std::string>& hosts, std::uint16_t first_port,
                                std::uint16_t last_port, Identity& identity);

/// Returns a peer's addresses without those that this host has too, such as Docker's bridge, unless
/// no other is left.
std::vector<std::string> without_own(const std::vector<std::string>& addresses);

}  // namespace gpuyard::transfer::detail
