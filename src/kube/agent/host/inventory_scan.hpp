#pragma once

#include <map>
#include <set>

#include "gpuyard/finding.hpp"
#include "kube/agent/host/cdi_specs.hpp"
#include "node/kubernetes.hpp"

namespace gpuyard::kube {

/// A scan is the host, read in full. That takes thousands of reads, so it is done seldom.
struct InventoryScan {
  Inventory inventory;
  Diagnosis diagnosis;
  bool timed_out = false;  ///< At least one read timed out.
  /// An earlier scan could schedule these GPUs, and this one cannot. The inventory keeps them as
  /// they were, so that they count as unhealthy and the others keep their numbers.
  std::set<PciAddress> lost;

  std::map<PciAddress, Json> facts;  ///< These are what each GPU's vendor needs for its labels.
  CdiSpecs cdi_specs;
  std::optional<std::string> containerd_config_without_cdi;
  bool of_this_machine = false;  ///< This is false for a snapshot or a synthetic node.

  [[nodiscard]] node::DescribedGpu described(const Gpu& gpu) const;
};

/// Reads the host, and ends within a minute. `earlier` may be empty.
InventoryScan scan_node(const Root& root, const InventoryScan& earlier);

/// Returns a number that changes when GPUs, drivers, device files, partitions or CDI specs come or
/// go. It asks no GPU, so it is cheap and cannot hang.
std::size_t fingerprint(const Root& root);

/// Returns whether any of these GPUs is read through a vendor's library, which is slow to start.
bool needs_vendor_library(const std::vector<Gpu>& gpus);

}  // namespace gpuyard::kube
