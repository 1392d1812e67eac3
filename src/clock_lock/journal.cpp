#include "clock_lock/journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

namespace gpuyard::clock_lock {
namespace {

constexpr std::string_view suffix = ".json";

/// Root writes these clocks to the driver, so a number beyond 16 bits is refused.
void describe_mhz(JsonFields& field, std::string_view key, std::optional<unsigned>& mhz) {
  field.converted(key, mhz, to_json<std::optional<unsigned>>, from_json<std::uint16_t>);
}

void describe_state(JsonFields& field, std::string_view key, node::ClockState& state,
                    node::LockMethod method) {
  const bool has_level =
      method != node::LockMethod::locked_clocks && method != node::LockMethod::application_clocks;
  field.object(key, [&](JsonFields& member) {
    member.null_if_empty("level", state.level);
    if (member.reading() && (has_level ? !node::is_level(state.level) : !state.level.empty())) {
      throw InputError(fmt::format("'{}' is not a valid performance level", state.level));
    }
    describe_mhz(member, "min_mhz", state.min_mhz);
    describe_mhz(member, "max_mhz", state.max_mhz);
    describe_mhz(member, "memory_mhz", state.memory_mhz);
  });
}

}  // namespace

void describe(JsonFields& field, JournalEntry& entry) {
  node::LockPlan& plan = entry.plan;
  field.schema("the journal");
  field.required("pci", entry.pci);
  field("device_id", entry.device_id);
  field("uuid", entry.uuid);
  field.required("holder", entry.holder);
  field.required("method", plan.method);
  describe_state(field, "earlier", plan.earlier, plan.method);
  describe_state(field, "wanted", plan.wanted, plan.method);
  describe_mhz(field, "core_mhz", plan.core_mhz);
  describe_mhz(field, "memory_mhz", plan.memory_mhz);
  describe_state(field, "seen", entry.seen, plan.method);
  field.required("writing", entry.writing);
}

Journal::Journal(const Root& root, StateDirectory directory)
    : directory_(std::move(directory)),
      prefix_(fmt::format("journal-{}-{}-", boot_id(root), scope_of(root))) {}

std::string Journal::name_of(const PciAddress& gpu) const {
  return fmt::format("{}{}{}", prefix_, to_string(gpu), suffix);
}

std::string Journal::path_of(const PciAddress& gpu) const {
  return directory_.path() / name_of(gpu);
}

std::vector<PciAddress> Journal::gpus() const {
  std::vector<PciAddress> found;
  for (const std::string& name : directory_.names()) {
    if (!name.starts_with(prefix_) || !name.ends_with(suffix)) continue;
    const auto size = name.size() - prefix_.size() - suffix.size();
    if (const auto pci = PciAddress::parse(name.substr(prefix_.size(), size)))
      found.push_back(*pci);
  }
  std::ranges::sort(found);
  return found;
}

std::optional<JournalEntry> Journal::find(const PciAddress& gpu) const {
  const UniqueFd file = directory_.open(name_of(gpu), O_RDONLY);
  if (!file && errno == ENOENT) return std::nullopt;
  if (!file) throw_errno("cannot open " + path_of(gpu));
  try {
    auto entry = from_json<JournalEntry>(directory_.read(file.get(), name_of(gpu)));
    if (entry.pci != gpu) throw InputError("it belongs to another GPU");
    return entry;
  } catch (const InputError& error) {
    throw Error(
        fmt::format("its journal cannot be used ({}); set its clocks by hand, then remove {}",
                    error.what(), path_of(gpu)));
  }
}

void Journal::save(const JournalEntry& entry) const {
  directory_.write(name_of(entry.pci), to_json(entry));
}

void Journal::remove(const PciAddress& gpu) const {
  directory_.remove(name_of(gpu));
}

}  // namespace gpuyard::clock_lock
