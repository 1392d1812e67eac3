// Whether gres.conf and slurm.conf agree.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.hpp"
#include "slurm/check/review.hpp"

namespace gpuyard::slurm {
namespace {

/// By type; the empty type stands for none.
using Counts = std::map<std::string, std::uint64_t>;

/// This is slurm.conf, with its line for the node.
struct Definition {
  const ConfigFile& slurm_conf;
  const Statement& node;
};

std::uint64_t total_of(const Counts& counts) {
  std::uint64_t total = 0;
  for (const auto& [type, count] : counts) total += count;
  return total;
}

std::string gres_text(const std::string& name, const Counts& counts) {
  std::vector<std::string> entries;
  for (const auto& [type, count] : counts)
    entries.push_back(fmt::format("{}:{}{}{}", name, type, type.empty() ? "" : ":", count));
  return entries.empty() ? "no " + name : join(entries, ",");
}

Counts offered(const std::vector<ResourceLine>& lines, std::string_view name) {
  Counts counts;
  for (const ResourceLine& line : lines) {
    if (line.name == name) counts[line.type] += line.count();
  }
  return counts;
}

Counts expected(const std::vector<GresCount>& gres, std::string_view name) {
  Counts counts;
  for (const GresCount& entry : gres) {
    if (entry.name == name && entry.count > 0) counts[entry.type] += entry.count;
  }
  return counts;
}

void check_types_are_alike(Review& review) {
  for (const ResourceLine& line : review.gpus) {
    if (line.type.empty() == review.gpus.front().type.empty()) continue;
    review.error(line.place(), "types-mixed",
                 "some of the node's GPUs have a Type=, and some do not", slurmd_stops,
                 "Put Type= on all lines, or on none.");
    return;
  }
}

std::string gres_fix(const Definition& defined, const Counts& have) {
  if (have.empty()) return regenerate;
  const Place& place = defined.node.place();
  return fmt::format(
      "Drain the node, and write Gres={} at {}:{}. If gres.conf is what is wrong, {}",
      gres_text("gpu", have), place.file, place.line, regenerate);
}

void compare_gpus(Review& review, const Definition& defined, const Counts& have,
                  const Counts& want) {
  const std::string evidence = fmt::format("gres.conf gives {}, and slurm.conf expects {}",
                                           gres_text("gpu", have), gres_text("gpu", want));
  const bool by_type = !want.contains("") && review.auto_detect == nullptr;
  const auto unexpected = std::ranges::find_if(
      review.gpus, [&](const ResourceLine& line) { return !want.contains(line.type); });
  if (by_type && !want.empty() && unexpected != review.gpus.end()) {
    review.error(unexpected->place(), "type-differs", evidence, node_invalid,
                 gres_fix(defined, have));
  } else if (total_of(have) != total_of(want) || (by_type && have != want)) {
    review.error(review.gpus_place(), "count-differs", evidence,
                 total_of(have) > total_of(want)
                     ? "The surplus GPUs are never scheduled, and are open to every job."
                     : node_invalid,
                 gres_fix(defined, have));
  } else if (want.contains("") && !have.contains("")) {
    review.report(review.gpus_place(), "type-unused", Severity::info, evidence,
                  "Jobs cannot ask for the type.", gres_fix(defined, have));
  }
}

/// Slurm takes a type that is part of the name it detects, with underscores for spaces.
void check_detected_types(Review& review, const Definition& defined, const Counts& want) {
  for (const auto& [type, count] : want) {
    const auto may_match = [&wanted = type](const Gpu& gpu) {
      std::string name = to_lower(gpu.name.value_or(wanted));
      std::ranges::replace(name, ' ', '_');
      return contains(name, wanted) || gpu.compute_partition == std::string("MIG");
    };
    if (review.inventory.gpus.empty() || std::ranges::any_of(review.inventory.gpus, may_match))
      continue;
    review.report(defined.node.find("gres")->place, "type-differs", Severity::warning,
                  fmt::format("the type {} does not appear in any GPU's name", type),
                  "AutoDetect may match no GPU to it, which makes the node invalid.",
                  "Use part of the name that slurmd -G prints, or list the devices.");
  }
}

void require_gres_type(Review& review, const Definition& defined, const std::string& name) {
  const Setting* types = global_setting(defined.slurm_conf, "grestypes");
  // An excerpt of slurm.conf need not have the line.
  if (types == nullptr && global_setting(defined.slurm_conf, "clustername") == nullptr) return;
  // Slurm compares these names in their letter case.
  const std::string listed = types != nullptr ? types->value : "";
  if (std::ranges::count(split(listed, ','), name) > 0) return;
  review.error(types != nullptr ? types->place : defined.node.place(), "gres-type-missing",
               fmt::format("GresTypes does not list {}", name), "Slurm ignores these resources.",
               fmt::format("Write GresTypes={}{}{} in slurm.conf.", listed,
                           listed.empty() ? "" : ",", name));
}

void check_defined_once(Review& review, const Definition& defined) {
  bool seen = false;
  for (const Statement& statement : defined.slurm_conf.statements) {
    const Setting& hosts = statement.settings.front();
    if (hosts.key != "nodename" || !lists_node(hosts, review.node_name)) continue;
    if (!std::exchange(seen, true)) continue;
    const Place& first = defined.node.place();
    review.error(
        hosts.place, "node-repeated",
        fmt::format("{} is already defined at {}:{}", review.node_name, first.file, first.line),
        slurmd_stops, "Keep one NodeName= line for the node.");
  }
}

/// `name` is shard or mps.
void compare_shares(Review& review, const Definition& defined, const std::string& name,
                    const Counts& want) {
  const Counts have = offered(review.others, name);
  if (have.empty() && want.empty()) return;
  require_gres_type(review, defined, name);
  // With no line of their own, the shares of slurm.conf are spread over the GPUs.
  if (!have.empty() && total_of(have) != total_of(want)) {
    review.error(std::ranges::find(review.others, name, &ResourceLine::name)->place(),
                 "count-differs",
                 fmt::format("gres.conf gives {}, and slurm.conf expects {}", gres_text(name, have),
                             gres_text(name, want)),
                 "slurmd stops, or the node is marked invalid.",
                 fmt::format("Write {}:{} in the node's Gres=.", name, total_of(have)));
  }
  const Setting* select = global_setting(defined.slurm_conf, "selecttype");
  if (select == nullptr || contains(select->value, "cons_tres")) return;
  review.error(select->place, "shards-need-cons-tres", "SelectType=" + select->value,
               "Shares of a GPU cannot be scheduled.", "Write SelectType=select/cons_tres.");
}

}  // namespace

void check_totals(Review& review) {
  check_types_are_alike(review);
  if (!review.slurm_conf) return;
  if (!review.node) {
    if (review.inventory.gpus.empty() && review.name_is_guessed) return;  // such as a login node
    // A dynamic node tells the controller its resources, and has no line in slurm.conf.
    (review.name_is_slurmds ? review.diagnosis.not_covered : review.diagnosis.unchecked)
        .push_back({.id = "count-differs",
                    .reason = {Absence::Cause::missing,
                               fmt::format(
                                   "{} has no node '{}'; pass --node with the name that Slurm uses",
                                   review.slurm_conf->path, review.node_name)}});
    return;
  }
  const Definition defined{*review.slurm_conf, *review.node};
  check_defined_once(review, defined);
  Counts have = offered(review.gpus, "gpu");
  const std::size_t units = schedulable_units(review.inventory).size();
  if (review.auto_detect != nullptr || review.gpus.empty())
    have = units > 0 ? Counts{{"", units}} : Counts();

  const auto gres = parse_gres(defined.node.value("gres"));
  if (!gres) {
    review.error(defined.node.find("gres")->place, "gres-invalid",
                 fmt::format("Gres={} is not name[:type]:count", defined.node.value("gres")),
                 node_invalid, gres_fix(defined, have));
    return;
  }
  if (!have.empty()) require_gres_type(review, defined, "gpu");
  const Counts want = expected(*gres, "gpu");
  if (review.auto_detect != nullptr) check_detected_types(review, defined, want);
  // A hidden GPU would make what AutoDetect finds look too little.
  const bool countable = review.auto_detect == nullptr || review.diagnosis.unchecked.empty();
  if (review.incomplete || !countable) return;
  compare_gpus(review, defined,
               review.auto_detect == nullptr && review.gpus.empty() ? Counts() : have, want);
  for (const char* name : {"shard", "mps"})
    compare_shares(review, defined, name, expected(*gres, name));
}

}  // namespace gpuyard::slurm
