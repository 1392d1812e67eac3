#include "slurm/generate/cluster_gres.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "base/text.hpp"
#include "host/host_list.hpp"
#include "host/parse.hpp"

namespace gpuyard::slurm {
namespace {

bool is_node_name(std::string_view name) {
  const std::string lower = to_lower(name);
  return !name.empty() && lower != "default" && lower != "all" &&
         lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == std::string::npos;
}

std::string commented(std::string_view text) {
  std::string comment;
  for (const auto line : lines(text)) comment += fmt::format("#   {}\n", line);
  return comment;
}

}  // namespace

std::optional<std::string> node_name(std::string_view host_name) {
  const std::string_view name = host_name.substr(0, host_name.find('.'));
  return is_node_name(name) ? std::optional(std::string(name)) : std::nullopt;
}

void ClusterGres::add(const std::vector<std::string>& names, const NodeGres& node,
                      const std::string& source) {
  for (const auto& name : names) {
    if (!is_node_name(name)) {
      throw InputError(fmt::format(
          "'{}' is not a valid node name: use letters, digits, '-', '_' and '.'", printable(name)));
    }
    const auto [earlier, added] = sources_.emplace(name, source);
    if (added) continue;
    throw InputError(earlier->second == source
                         ? fmt::format("the node {} is named twice", name)
                         : fmt::format("{} and {} are both the node {}; leave one out",
                                       earlier->second, source, name));
  }
  const auto append_names = [&](std::vector<std::string>& list) {
    list.insert(list.end(), names.begin(), names.end());
  };
  const std::string key = fmt::format("{}\n{}\n{}\n{}", join(node.lines, "\n"), node.gres,
                                      node.shape, join(node.excluded, " "));
  append_names(kinds_.try_emplace(key, Kind{node}).first->second.names);
  for (const auto& warning : node.warnings) append_names(names_by_warning_[warning]);
  for (const Finding& finding : node.diagnosis.findings) {
    findings_.emplace_back(compress_host_list(names), finding);
  }
  lists_unfit_gpu_ = lists_unfit_gpu_ || !node.unfit_gpus.empty();
}

/// Nodes are alike if they have the same model of GPU and the same CPUs. Of two numbers of GPUs
/// that are equally common among them, the greater is taken for the right one.
std::vector<std::string> ClusterGres::missing_gpu_warnings() const {
  std::map<std::string, std::map<std::size_t, std::vector<std::string>>> groups;
  for (const auto& [key, kind] : kinds_) {
    auto& names = groups[kind.node.model + kind.node.shape][kind.node.gpus];
    names.insert(names.end(), kind.names.begin(), kind.names.end());
  }
  std::vector<std::string> warnings;
  for (const auto& [key, by_count] : groups) {
    const std::size_t usual = std::ranges::max_element(by_count, {}, [](const auto& entry) {
                                return std::pair(entry.second.size(), entry.first);
                              })->first;
    for (const auto& [count, names] : by_count) {
      // A number that no board has is suspect even where most nodes have it.
      const bool odd = !std::has_single_bit(count) && count + 1 == by_count.rbegin()->first;
      if (count >= usual && !odd) continue;
      const auto& [wanted, like] = count < usual ? *by_count.find(usual) : *by_count.rbegin();
      warnings.push_back(
          fmt::format("{}: only {}, fewer than the {} of the comparable {}; see gpuyard doctor "
                      "--expect-gpus {}",
                      compress_host_list(names), counted(count, "GPU"), wanted,
                      compress_host_list(like), wanted));
    }
  }
  return warnings;
}

GresFiles ClusterGres::files(bool name_nodes) const {
  std::map<std::string, const NodeGres*, decltype(&host::natural_less)> by_hosts(
      host::natural_less);
  for (const auto& [key, kind] : kinds_) by_hosts[compress_host_list(kind.names)] = &kind.node;

  GresFiles files{.warnings = missing_gpu_warnings(),
                  .findings = findings_,
                  .lists_unfit_gpu = lists_unfit_gpu_};
  std::set<std::string> values;
  std::set<std::string> gres_types{"gpu"};
  std::string node_lines;
  std::string device_lines;
  for (const auto& [hosts, kind] : by_hosts) {
    values.insert(kind->gres);
    gres_types.insert(kind->gres_types.begin(), kind->gres_types.end());
    files.has_shards = files.has_shards || kind->has_shards;
    files.gres_by_hosts.emplace_back(hosts, kind->gres);
    node_lines += fmt::format("NodeName={} {}{}Gres={}\n", hosts, kind->shape,
                              kind->shape.empty() ? "" : " ", kind->gres);
    const std::string start = name_nodes ? fmt::format("NodeName={} ", hosts) : "";
    device_lines += '\n';
    for (const auto& file : kind->excluded)
      device_lines += fmt::format("{}{}\n", exclusion_mark, file);
    for (const auto& line : kind->lines) device_lines += fmt::format("{}{}\n", start, line);
  }
  if (values.size() == 1) files.gres = *values.begin();
  for (const auto& [name, source] : sources_) files.nodes.push_back(name);
  if (files.has_shards) gres_types.insert("shard");
  files.slurm_conf =
      fmt::format("GresTypes={}\n{}{}", join({gres_types.begin(), gres_types.end()}, ","),
                  files.has_shards ? "SelectType=select/cons_tres\n" : "", node_lines);
  files.gres_conf =
      "# Written by gpuyard slurm gres. Drain a node before its number of GPUs changes.\n"
      "# Merge into slurm.conf:\n" +
      commented(files.slurm_conf) +
      "# To keep jobs from each other's GPUs, cgroup.conf needs:\n#   ConstrainDevices=yes\n"
      "# and slurm.conf needs:\n#   TaskPlugin=task/cgroup\n" +
      device_lines;
  for (const auto& [warning, names] : names_by_warning_) {
    files.warnings.push_back(name_nodes ? fmt::format("{}: {}", compress_host_list(names), warning)
                                        : warning);
  }
  return files;
}

}  // namespace gpuyard::slurm
