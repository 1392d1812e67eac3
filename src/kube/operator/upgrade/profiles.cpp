#include "kube/operator/upgrade/profiles.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "kube/operator/objects.hpp"

namespace gpuyard::kube_operator {
namespace {

using Cards = std::vector<kube::CardModes>;

std::string mode_of(const Json& group, const char* key, const std::vector<std::string>& known) {
  const std::string given = group.get<std::optional<std::string>>(key).value_or("");
  std::string mode = to_lower(trim(given));
  if (std::ranges::count(known, mode) > 0) return mode;
  throw InputError(fmt::format("{} is \"{}\"; use {}", key, given, to_upper(join(known, ", "))));
}

Cards without_skipped(const Json& profile, const Cards& cards) {
  std::set<std::size_t> skipped;
  for (const Json& id : at(profile, "skippedGPUs.ids").items()) {
    const auto index = id.as<std::size_t>();
    if (index >= cards.size()) {
      throw InputError(
          fmt::format("it skips GPU {}, and the node has {}", index, counted(cards.size(), "GPU")));
    }
    skipped.insert(index);
  }
  Cards kept;
  for (std::size_t index = 0; index < cards.size(); ++index) {
    if (!skipped.contains(index)) kept.push_back(cards[index]);
  }
  return kept;
}

/// The groups take the cards in order. One group may have no count, and takes those that are left.
std::vector<std::size_t> group_sizes(const Json::Array& groups, std::size_t cards) {
  if (groups.empty()) throw InputError("its list \"profiles\" is empty");
  std::vector<std::size_t> sizes;
  std::size_t assigned = 0;
  for (const Json& group : groups) {
    assigned +=
        sizes.emplace_back(group.get<std::optional<unsigned>>("numGPUsAssigned").value_or(0));
  }
  const auto open = std::ranges::count(sizes, 0U);
  if (open > 1) throw InputError("only one of its groups may lack numGPUsAssigned");
  if (assigned > cards || (open == 0 && assigned < cards)) {
    throw InputError(fmt::format("it assigns {}, and the node has {} that it does not skip",
                                 counted(assigned, "GPU"), cards));
  }
  std::ranges::replace(sizes, std::size_t{0}, cards - assigned);
  return sizes;
}

Cards assign_modes(const Json& profile, const Cards& all) {
  Cards cards = without_skipped(profile, all);
  const Json::Array& groups = profile["profiles"].items();
  const auto sizes = group_sizes(groups, cards.size());
  auto card = cards.begin();
  std::set<std::string> memory_modes;
  for (std::size_t index = 0; index < groups.size(); ++index) {
    const auto compute =
        mode_of(groups[index], "computePartition", {"spx", "dpx", "tpx", "qpx", "cpx"});
    const auto memory = mode_of(groups[index], "memoryPartition", {"nps1", "nps2", "nps4", "nps8"});
    memory_modes.insert(memory);
    for (std::size_t left = sizes[index]; left > 0; --left, ++card) {
      // A card without modes is whole, which is what SPX and NPS1 mean.
      if ((card->compute.empty() && compute != "spx") ||
          (card->memory.empty() && memory != "nps1")) {
        throw InputError(fmt::format("the GPU {} cannot be partitioned that way", card->pci));
      }
      if (!card->compute.empty()) card->compute = compute;
      if (!card->memory.empty()) card->memory = memory;
    }
  }
  if (memory_modes.size() > 1) throw InputError("its groups must all have one memoryPartition");
  return cards;
}

}  // namespace

Profiles::Profiles(const std::string& name, const Json& config_map)
    : source_("the ConfigMap " + name) {
  const Json& data = config_map["data"];
  if (!data.contains("config.json")) {
    fault_ = source_ + (config_map.is_null() ? " does not exist" : " has no key config.json");
    return;
  }
  try {
    auto text = data.get<std::string>("config.json");
    profiles_ = Json::parse(text, "config.json of " + source_)["gpu-config-profiles"];
    if (profiles_.members().empty()) fault_ = source_ + " has no \"gpu-config-profiles\"";
  } catch (const InputError& error) {
    fault_ = error.what();
  }
}

Json Profiles::find(const std::string& profile) const {
  if (!fault_.empty()) throw InputError(fault_);
  if (!source_.empty()) {
    if (profiles_.contains(profile)) return profiles_[profile];
    std::vector<std::string> known;
    for (const auto& member : profiles_.members()) known.push_back(member.first);
    throw InputError(fmt::format("{} has only {}", source_, some_of(known, 10)));
  }
  const std::string name = profile == "default" ? "spx_nps1_all" : profile;
  const auto parts = split(name, '_');
  if (parts.size() != 3 || parts[2] != "all") {
    throw InputError("use a name such as cpx_nps4_all, or set spec.configManager.config.name");
  }
  const Json group = object({{"computePartition", parts[0]}, {"memoryPartition", parts[1]}});
  return object({{"profiles", list({group})}});
}

Cards Profiles::resolve(const std::string& profile, const Cards& cards) const try {
  return assign_modes(find(profile), cards);
} catch (const InputError& error) {
  throw InputError(fmt::format("the profile {} cannot be used: {}", profile, error.what()));
}

bool has_modes(const Cards& cards, const Cards& wanted) {
  return std::ranges::all_of(
      wanted, [&](const kube::CardModes& one) { return std::ranges::count(cards, one) > 0; });
}

std::string describe_modes(const Cards& cards) {
  std::map<std::string, int> counts;
  for (const auto& card : cards) ++counts[to_upper(card.compute + '/' + card.memory)];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [modes, count] : counts) parts.push_back(fmt::format("{} x {}", count, modes));
  return join(parts, " and ");
}

}  // namespace gpuyard::kube_operator
