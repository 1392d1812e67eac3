#pragma once

#include <filesystem>
#include <map>

#include "node/partition_control.hpp"

/// These functions change the compute and memory partition modes of a node's GPUs.
namespace gpuyard::partition {

using Modes = std::map<PciAddress, node::PartitionMode>;

struct ChangeOptions {
  std::filesystem::path journal_directory;
  /// A new memory mode takes effect only when the driver is loaded again.
  bool may_reload_driver = true;
  Seconds timeout{600};
};

struct Change {
  Modes before;
  Inventory after;  ///< This was read from the driver after the change.
  /// The driver has taken a memory mode and was not reloaded. The same change, asked for again
  /// after a reload, sets the compute modes.
  bool reload_needed = false;
  std::vector<std::string> warnings;
};

/// Returns the modes of the GPUs that can be partitioned.
Modes modes_of(const Inventory& inventory);

/// Journals the present modes, sets the wanted ones and reads them back. A GPU that is not listed,
/// and a mode that is empty, stay as they are. Throws InputError, before any write, for modes that
/// cannot work. Throws Error under GPUYARD_READ_ONLY, if a process uses a GPU that would change, or
/// if the driver refuses; the compute modes that were already set are then put back.
Change set_modes(const Root& root, const Modes& wanted, const ChangeOptions& options);

/// Sets the modes that the GPUs had before the last change.
Change undo_last_change(const Root& root, const ChangeOptions& options);

}  // namespace gpuyard::partition
