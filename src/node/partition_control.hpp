#pragma once

#include "gpuyard/inventory.hpp"

namespace gpuyard::node {

/// These are a GPU's partition modes, in upper case, such as "CPX" and "NPS4".
struct PartitionMode {
  std::string compute;
  std::string memory;

  bool operator==(const PartitionMode&) const = default;
};

/// This interface holds a vendor's rules and writes for partition modes. A write may hang in the
/// driver, and throws Error if the driver refuses it.
class PartitionControl {
 public:
  PartitionControl() = default;
  PartitionControl(const PartitionControl&) = delete;
  PartitionControl& operator=(const PartitionControl&) = delete;
  virtual ~PartitionControl() = default;

  /// Throws InputError, which names the modes that would work, unless the GPU can have `wanted`.
  virtual void require_possible(const Root& root, const Gpu& gpu,
                                const PartitionMode& wanted) const = 0;

  /// The mode takes effect at once, and the GPU's units change with it.
  virtual void set_compute_mode(const Root& root, const Gpu& gpu,
                                const std::string& mode) const = 0;

  /// The mode takes effect, on the GPU's whole hive, when the driver is next loaded. That also
  /// resets the compute mode of every GPU.
  virtual void request_memory_mode(const Root& root, const Gpu& gpu,
                                   const std::string& mode) const = 0;
};

}  // namespace gpuyard::node
