#pragma once

#include "transfer/transports/ucx/context.hpp"

namespace gpuyard::transfer::detail {

/// UcxLanes describes the transports and devices that UCX has chosen for one endpoint.
struct UcxLanes {
  std::string names;      ///< An example is "rc_mlx5/mlx5_0:1, tcp/eth0".
  bool has_rdma = false;  ///< NVLink counts as RDMA, since no CPU does its copying.
  /// These are the memory domains of the RDMA lanes, at this end and at the peer's.
  UcxDomains local_domains = 0;
  UcxDomains remote_domains = 0;
};

UcxLanes lanes_of(const UcxApi& api, ucp_ep_h endpoint);

}  // namespace gpuyard::transfer::detail
