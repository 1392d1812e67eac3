#pragma once

#include "kube/agent/node_state.hpp"

namespace gpuyard::kube {

inline constexpr const char* dra_driver_name = "gpu.amd.com";

/// A Tenant is a container that holds a device, through the device plugin or through DRA.
struct Tenant {
  const Device* device;  ///< The device belongs to the NodeState.
  std::string space;
  std::string pod;
  std::string container;

  auto operator<=>(const Tenant&) const = default;
};

/// A Holding is one device of a container, under the names by which kubelet booked it.
struct Holding {
  std::string resource;  ///< This is empty for a device of a DRA claim.
  std::string id;
  std::string space;
  std::string pod;
  std::string container;
};

/// Asks kubelet's pod-resources socket in `directory`, and waits for at most two seconds. Throws
/// Error.
std::vector<Holding> list_holdings(const std::filesystem::path& directory);

/// Reads the checkpoint that kubelet keeps beside its plugins' sockets. It has no DRA claims, names
/// a pod only by its uid, and may still list one that has ended. Throws Error.
std::vector<Holding> read_checkpoint(const std::filesystem::path& plugin_directory);

std::vector<Tenant> tenants_of(const std::vector<Holding>& holdings, const NodeState& node_state);

/// kubelet books each id of each resource apart, so it would give out again a device that a pod
/// holds under another name. This function withholds every such device.
void withhold_renamed_devices(NodeState& node_state, const std::vector<Holding>& holdings,
                              int replicas);

}  // namespace gpuyard::kube
