#include "clock_lock/lock_manager.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "node/units.hpp"
#include "node/vendor.hpp"

namespace gpuyard::clock_lock {
namespace {

using Missing = StateDirectory::Missing;

std::string not_restored(const PciAddress& pci, const std::exception& error) {
  return fmt::format("GPU {} was NOT restored: {}", to_string(pci), error.what());
}

void throw_if_any(const std::vector<std::string>& failures) {
  if (failures.empty()) return;
  throw Error(join(failures, "\n") + "\nThe journal is kept: run `gpuyard clocks recover`.");
}

LockedGpu locked_gpu(const LockRequest& request, const node::LockPlan& plan) {
  const bool readable = plan.method != node::LockMethod::locked_clocks;
  return {request.pci,
          request.target,
          plan.method == node::LockMethod::determinism ? ClockHold::capped : ClockHold::pinned,
          plan.core_mhz,
          plan.memory_mhz,
          std::string(to_string(plan.method)),
          readable ? std::optional(describe(plan.earlier)) : std::nullopt};
}

bool is_same_gpu(const JournalEntry& entry, const Gpu& gpu) {
  const auto& methods = node::traits_of(gpu.vendor).lock_methods;
  // A sleeping GPU's UUID is not read.
  return std::ranges::count(methods, entry.plan.method) > 0 &&
         entry.device_id == gpu.device_id.optional() &&
         (!entry.uuid || !gpu.uuid || *entry.uuid == *gpu.uuid);
}

}  // namespace

LockManager::LockManager(Root root, std::optional<unsigned> caller)
    : root_(std::move(root)), caller_(caller) {}

const Journal& LockManager::journal() {
  if (journal_) return *journal_;
  auto directory = StateDirectory::journal(root_, Missing::make);
  if (!directory) throw Error("the journal's directory vanished while it was made");
  return journal_.emplace(root_, std::move(*directory));
}

const Inventory& LockManager::inventory() {
  if (inventory_) return *inventory_;
  return inventory_.emplace(read_inventory(root_, Deadline::after(Seconds(60))));
}

const Gpu& LockManager::find_gpu(const PciAddress& pci) {
  const Gpu* gpu = inventory().find(pci);
  if (gpu == nullptr) throw Error("it is not on this host");
  return *gpu;
}

FileLock LockManager::take_file_lock(const PciAddress& pci) {
  auto taken = FileLock::take(root_, pci);
  if (taken) return std::move(*taken);
  const auto lock_record = read_lock_record(root_, pci);
  throw Error("it is held by " + (lock_record ? describe(lock_record->holder) : "another gpuyard"));
}

void LockManager::undo(Change& change, LockReport& report) {
  const std::string name = to_string(change.entry().pci);
  if (const auto foreign = change.undo()) {
    report.left_alone.push_back(name);
    report.warnings.push_back(fmt::format(
        "something else set GPU {} to \"{}\" while it was locked, so it was left that way", name,
        describe(*foreign)));
  } else {
    report.restored.push_back(name);
  }
}

void LockManager::undo_journalled(const JournalEntry& entry, FileLock& file_lock,
                                  LockReport& report) {
  const Gpu& gpu = find_gpu(entry.pci);
  if (is_same_gpu(entry, gpu)) {
    Change change(journal(), node::open_clock_control(root_, gpu), entry, true);
    undo(change, report);
  } else {
    journal().remove(entry.pci);
    report.warnings.push_back(
        fmt::format("another GPU is now at {}, so it was left alone", to_string(entry.pci)));
  }
  file_lock.withdraw();
}

std::vector<std::string> LockManager::recover_all(LockReport& report) {
  std::vector<std::string> failures;
  for (const PciAddress& pci : journal().gpus()) {
    try {
      auto file_lock = FileLock::take(root_, pci);
      if (!file_lock) continue;
      const auto entry = journal().find(pci);
      if (entry && !entry->holder.until_unlock) undo_journalled(*entry, *file_lock, report);
    } catch (const Error& error) {
      failures.push_back(not_restored(pci, error));
    }
  }
  return failures;
}

LockReport LockManager::recover() {
  LockReport report;
  throw_if_any(recover_all(report));
  return report;
}

void LockManager::prepare(const LockRequest& request, const Holder& holder, LockReport& report) {
  const Gpu& gpu = find_gpu(request.pci);
  if (gpu.hidden) throw Error("it is hidden from this job");
  if (caller_ && (gpu.compute_partition == std::string("MIG") ||
                  node::has_hidden_partitions(inventory(), gpu))) {
    throw Error("other jobs may have partitions of it, so only root may lock it");
  }
  if (std::ranges::count(held_, request.pci, &Held::pci) > 0) throw Error("it is named twice");
  auto control = node::open_clock_control(root_, gpu);
  FileLock taken = take_file_lock(request.pci);

  const auto left = journal().find(request.pci);
  const auto lock_record = read_lock_record(root_, request.pci);
  if ((left && left->holder.until_unlock) || (lock_record && lock_record->holder.until_unlock)) {
    throw Error(fmt::format("it is held by {}; `gpuyard clocks unlock` ends that lock",
                            describe(left ? left->holder : lock_record->holder)));
  }
  if (left) {
    undo_journalled(*left, taken, report);
  } else if (lock_record && lock_record->lock) {
    report.warnings.push_back(
        fmt::format("GPU {} was left locked by {}, whose journal is in another state directory",
                    to_string(request.pci), describe(lock_record->holder)));
  }
  node::LockPlan plan = control->plan(request.target);
  taken.post(holder, std::nullopt);
  JournalEntry entry{gpu.pci, gpu.device_id.optional(), gpu.uuid.optional(), holder,
                     std::move(plan)};
  held_.push_back(
      {gpu.pci, std::move(taken), Change(journal(), std::move(control), std::move(entry), false)});
}

LockReport LockManager::lock(const std::vector<LockRequest>& requests, Holder holder) {
  if (!held_.empty()) throw Error("this guardian already holds a lock");
  if (caller_) holder.uid = *caller_;
  LockReport report;
  for (auto& failure : recover_all(report)) report.warnings.push_back(std::move(failure));

  const LockRequest* current = nullptr;
  try {
    // Every GPU is claimed and planned before any is changed.
    for (const LockRequest& request : requests) prepare(*(current = &request), holder, report);
    for (std::size_t index = 0; index < requests.size(); ++index) {
      current = &requests[index];
      Held& held = held_[index];
      held.change.apply();
      held.lock = locked_gpu(*current, held.change.entry().plan);
      held.file_lock.post(holder, held.lock);
      report.locked.push_back(held.lock);
    }
  } catch (const Error& error) {
    const auto& target = current->target;
    std::string message =
        fmt::format("cannot lock GPU {} at {}{}: {}", to_string(current->pci), to_string(target),
                    target.kind == ClockTarget::Kind::mhz ? " MHz" : "", error.what());
    try {
      release();
    } catch (const Error& worse) {
      message += fmt::format("\n{}", worse.what());
    }
    throw Error(message);
  }
  for (const auto& name : std::exchange(report.restored, {})) {
    report.warnings.push_back(fmt::format("GPU {} was restored after a run that was killed", name));
  }
  return report;
}

LockReport LockManager::release() {
  LockReport report;
  std::vector<std::string> failures;
  for (Held& held : std::exchange(held_, {})) {
    try {
      undo(held.change, report);
      held.file_lock.withdraw();
    } catch (const Error& error) {
      failures.push_back(not_restored(held.pci, error));
    }
  }
  throw_if_any(failures);
  return report;
}

LockReport LockManager::keep() {
  for (Held& held : held_) {
    held.change.hold_until_unlock();
    held.file_lock.post(held.change.entry().holder, held.lock);
  }
  held_.clear();
  return {};
}

LockReport LockManager::unlock(const std::vector<PciAddress>& gpus) {
  LockReport report;
  std::vector<std::string> failures;
  for (const PciAddress& pci : gpus) {
    try {
      if (!read_lock_record(root_, pci) && !journal().find(pci)) continue;
      FileLock taken = take_file_lock(pci);
      const auto entry = journal().find(pci);
      const auto lock_record = read_lock_record(root_, pci);
      if (entry && entry->holder.until_unlock && caller_ && entry->holder.uid != *caller_) {
        throw Error("it is held by " + describe(entry->holder));
      }
      if (entry) {
        undo_journalled(*entry, taken, report);
      } else if (lock_record && lock_record->holder.until_unlock) {
        throw Error("its journal is not here; set GPUYARD_STATE_DIR as it was for the lock");
      } else {
        taken.withdraw();
      }
    } catch (const Error& error) {
      failures.push_back(not_restored(pci, error));
    }
  }
  if (!failures.empty()) throw Error(join(failures, "\n"));
  return report;
}

}  // namespace gpuyard::clock_lock
