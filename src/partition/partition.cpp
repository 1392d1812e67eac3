#include "partition/partition.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "host/guard.hpp"
#include "host/machine.hpp"
#include "host/programs.hpp"
#include "node/kubernetes.hpp"
#include "node/units.hpp"
#include "node/vendor.hpp"
#include "partition/journal.hpp"

namespace gpuyard::partition {
namespace {

using node::PartitionControl;
using node::PartitionMode;

const PartitionControl* control_of(const Gpu& gpu) {
  return node::vendor_of(gpu.vendor).partition_control();
}

std::string text_of(const PartitionMode& mode) {
  return mode.memory.empty() ? mode.compute : mode.compute + '/' + mode.memory;
}

bool memory_differs(const Modes& now, const Modes& wanted) {
  return std::ranges::any_of(
      now, [&](const auto& gpu) { return wanted.at(gpu.first).memory != gpu.second.memory; });
}

bool same_gpus(const Modes& one, const Modes& other) {
  return std::ranges::equal(one, other, {}, &Modes::value_type::first, &Modes::value_type::first);
}

/// Returns the mode that every GPU is to have, of which `wanted` names only some.
Modes completed(Modes modes, const Modes& wanted) {
  for (const auto& [address, mode] : wanted) {
    if (mode == PartitionMode{}) continue;
    const auto found = modes.find(address);
    if (found == modes.end()) {
      throw InputError(
          fmt::format("this node has no GPU {} that can be partitioned; `gpuyard "
                      "partition` lists those that can",
                      to_string(address)));
    }
    if (!mode.compute.empty()) found->second.compute = to_upper(mode.compute);
    if (!mode.memory.empty()) found->second.memory = to_upper(mode.memory);
  }
  return modes;
}

void require_one_memory_mode_per_hive(const Inventory& inventory, const Modes& wanted) {
  std::map<std::uint64_t, PciAddress> first_of_hive;
  for (const Gpu& gpu : inventory.gpus) {
    if (!gpu.hive || !wanted.contains(gpu.pci)) continue;
    const PciAddress& first = first_of_hive.try_emplace(*gpu.hive, gpu.pci).first->second;
    if (wanted.at(first).memory == wanted.at(gpu.pci).memory) continue;
    throw InputError(fmt::format(
        "GPUs {} and {} are in one xGMI hive, so they cannot have the memory modes {} and {}",
        to_string(first), to_string(gpu.pci), wanted.at(first).memory, wanted.at(gpu.pci).memory));
  }
}

void require_idle(const Root& root, const Gpu& gpu) {
  const auto& conventions = node::vendor_of(gpu.vendor).kubernetes();
  const Json facts = conventions.read_facts(root, gpu);
  for (std::size_t unit = 0; unit < gpu.units.size(); ++unit) {
    const auto use = conventions.read_occupancy(root, {gpu, facts}, unit);
    if (!use || use->processes.empty()) continue;
    throw Error(fmt::format("process {} uses GPU {}; drain the node first. Nothing was changed",
                            join(use->processes, ", "), to_string(gpu.pci)));
  }
}

/// A ModeChange is one run of set_modes(). Its inventory follows the driver.
class ModeChange {
 public:
  ModeChange(Root root, ChangeOptions options)
      : root_(std::move(root)),
        options_(std::move(options)),
        deadline_(Deadline::after(options_.timeout)),
        journal_(options_.journal_directory),
        earlier_(journal_.read()),
        inventory_(read_inventory(root_, deadline_)),
        before_(modes_of(inventory_)) {
    node::require_whole_view(inventory_);
  }

  [[nodiscard]] Modes modes_before_last_change() const {
    if (!earlier_) throw InputError("no change of partition modes has been journalled");
    return earlier_->before;
  }

  Change run(const Modes& asked) {
    // The reload that the last change waited for has reset the compute modes of other GPUs too.
    const bool resumes =
        earlier_ && (earlier_->state == "awaits-reload" || earlier_->state == "started") &&
        same_gpus(earlier_->wanted, before_) && same_gpus(earlier_->before, before_);
    const bool reloaded = resumes && !memory_differs(before_, earlier_->wanted) &&
                          memory_differs(earlier_->before, earlier_->wanted);
    const Modes wanted = completed(reloaded ? earlier_->wanted : before_, asked);
    Journal::Entry entry{resumes ? earlier_->before : before_, wanted, "started",
                         root_.text("/proc/sys/kernel/random/boot_id").value_or("")};
    if (resumes && earlier_->state == "awaits-reload" && earlier_->boot_id == entry.boot_id) {
      require_no_other_request(earlier_->wanted, wanted);
    }
    Change change{.before = before_};
    if (wanted != before_) {
      require_possible(wanted);
      journal_.write(entry);
      try {
        change.reload_needed = !apply(wanted, change.warnings);
      } catch (const Timeout&) {
        throw;  // The driver may still be at work, so nothing more is written to it.
      } catch (const Error& error) {
        const std::string outcome = roll_back();
        entry.state = memory_requested_ ? "awaits-reload" : "failed";
        journal_.write(entry);
        throw Error(fmt::format("{}. {}", error.what(), outcome));
      }
    }
    entry.state = change.reload_needed ? "awaits-reload" : "done";
    if (wanted != before_ || resumes) journal_.write(entry);
    change.after = inventory_;
    return change;
  }

 private:
  /// Asking the driver for its present memory mode does not withdraw a request for another one.
  void require_no_other_request(const Modes& requested, const Modes& wanted) const {
    for (const auto& [address, mode] : requested) {
      const std::string& present = before_.at(address).memory;
      if (mode.memory == present || wanted.at(address).memory != present) continue;
      throw Error(fmt::format(
          "the driver will set {} on GPU {} when it is next unloaded, and cannot withdraw that "
          "request. "
          "Reload the driver or reboot, and then repeat this command. Nothing was changed",
          mode.memory, to_string(address)));
    }
  }

  void require_possible(const Modes& wanted) const {
    require_one_memory_mode_per_hive(inventory_, wanted);
    const bool reloads = memory_differs(before_, wanted);
    std::vector<const Gpu*> affected;
    for (const Gpu& gpu : inventory_.gpus) {
      const bool changes = wanted.contains(gpu.pci) && wanted.at(gpu.pci) != before_.at(gpu.pci);
      if (changes) control_of(gpu)->require_possible(root_, gpu, wanted.at(gpu.pci));
      if (changes || (reloads && control_of(gpu) != nullptr)) affected.push_back(&gpu);
    }
    for (const Gpu* gpu : affected) require_idle(root_, *gpu);
  }

  /// Returns false if the change must wait for a reload of the driver.
  bool apply(const Modes& wanted, std::vector<std::string>& warnings) {
    if (memory_differs(before_, wanted)) {
      for (const auto& [address, mode] : wanted) {
        if (mode.memory == before_.at(address).memory) continue;
        write(&PartitionControl::request_memory_mode, address, mode.memory);
        memory_requested_ = true;
      }
      if (!options_.may_reload_driver || !host::is_this_machine(root_)) return false;
      reload_driver(inventory_.find(wanted.begin()->first)->vendor);
      if (memory_differs(modes_of(inventory_), wanted)) {
        throw Error("the driver was loaded again, but did not take the new memory mode");
      }
    }
    set_compute_modes(wanted);
    read_back(wanted, warnings);
    return true;
  }

  void write(void (PartitionControl::*member)(const Root&, const Gpu&, const std::string&) const,
             const PciAddress& address, const std::string& mode) const {
    host::GuardedCall<void> call([member, root = root_, gpu = *inventory_.find(address), mode] {
      (control_of(gpu)->*member)(root, gpu, mode);
    });
    if (!call.wait(deadline_)) {
      throw Timeout(fmt::format("the driver has not finished setting {} on GPU {}", mode,
                                to_string(address)));
    }
    call.take();
  }

  void set_compute_modes(const Modes& wanted) {
    for (const auto& [address, mode] : modes_of(inventory_)) {
      const std::string& compute = wanted.at(address).compute;
      if (mode.compute != compute) write(&PartitionControl::set_compute_mode, address, compute);
    }
    inventory_ = read_inventory(root_, deadline_);
  }

  /// The GPUs of a hive are reset together after the driver has loaded, which can take minutes.
  void reload_driver(Vendor vendor) {
    const std::string module(node::traits_of(vendor).kernel_module);
    host::run_on_host(root_, {"modprobe", "--remove", module}, deadline_);
    memory_requested_ = false;
    host::run_on_host(root_, {"modprobe", module}, deadline_);
    while (true) {
      inventory_ = read_inventory(root_, deadline_);
      const Modes now = modes_of(inventory_);
      const auto is_back = [&](const auto& gpu) {
        return now.contains(gpu.first) && !now.at(gpu.first).memory.empty() &&
               !inventory_.find(gpu.first)->units.empty();
      };
      if (std::ranges::all_of(before_, is_back)) return;
      if (deadline_.remaining() < Seconds(5)) {
        throw Timeout(fmt::format("not every GPU has come back since {} was loaded again", module));
      }
      std::this_thread::sleep_for(std::chrono::seconds(1));
    }
  }

  void read_back(const Modes& wanted, std::vector<std::string>& warnings) const {
    Modes now = modes_of(inventory_);
    for (const auto& [address, mode] : wanted) {
      if (now[address] != mode) {
        throw Error(fmt::format("the driver accepted {} on GPU {}, but reads back '{}'",
                                text_of(mode), to_string(address), text_of(now[address])));
      }
      const Gpu& gpu = *inventory_.find(address);
      const std::size_t units = gpu.units.size();
      const std::size_t expected = node::vendor_of(gpu.vendor).expected_units(gpu).value_or(units);
      const std::string count =
          fmt::format("GPU {} has {} in {}, where {} are expected", to_string(address),
                      counted(units, "unit"), mode.compute, expected);
      // Linux can run out of numbers for DRM devices, and a node then lacks its last partitions.
      if (units > 0 && units < expected && units + 2 >= expected && expected > 4) {
        warnings.push_back(count);
      } else if (units == 0 || units != expected) {
        throw Error(count);
      }
    }
  }

  /// Returns a sentence that says in which state the GPUs are left.
  std::string roll_back() {
    if (memory_requested_) {
      return "The driver keeps the requested memory mode, which takes effect when it is next "
             "unloaded";
    }
    try {
      inventory_ = read_inventory(root_, deadline_);
      if (modes_of(inventory_).size() == before_.size() &&
          !memory_differs(modes_of(inventory_), before_)) {
        set_compute_modes(before_);
      }
      if (modes_of(inventory_) == before_) return "The GPUs have their earlier modes";
    } catch (const Error& error) {
      return fmt::format("The earlier modes could not be put back: {}", error.what());
    }
    return "The GPUs do not have their earlier modes; `gpuyard partition --undo` sets those";
  }

  Root root_;
  ChangeOptions options_;
  Deadline deadline_;
  Journal journal_;
  std::optional<Journal::Entry> earlier_;
  Inventory inventory_;
  Modes before_;
  bool memory_requested_ = false;
};

}  // namespace

Modes modes_of(const Inventory& inventory) {
  Modes modes;
  for (const Gpu& gpu : inventory.gpus) {
    if (!gpu.compute_partition || !gpu.sysfs_path || control_of(gpu) == nullptr) continue;
    modes[gpu.pci] = {*gpu.compute_partition, gpu.memory_partition.value_or("")};
  }
  return modes;
}

Change set_modes(const Root& root, const Modes& wanted, const ChangeOptions& options) {
  require_permission_to_change("change partition modes");
  return ModeChange(root, options).run(wanted);
}

Change undo_last_change(const Root& root, const ChangeOptions& options) {
  require_permission_to_change("change partition modes");
  ModeChange change(root, options);
  return change.run(change.modes_before_last_change());
}

}  // namespace gpuyard::partition
