#include "slurm/check/check.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/environment.hpp"
#include "base/finding_json.hpp"
#include "base/text.hpp"
#include "host/guard.hpp"
#include "host/host_list.hpp"
#include "node/host.hpp"
#include "node/inventory_json.hpp"
#include "node/slurm_files.hpp"
#include "slurm/check/review.hpp"

namespace gpuyard::slurm {
namespace {

/// The host lists of a file's NodeName lines.
std::vector<const Setting*> host_lists(const ConfigFile& config, bool only_with_gres) {
  std::vector<const Setting*> lists;
  for (const Statement& statement : config.statements) {
    const Setting& first = statement.settings.front();
    if (first.key != "nodename" || to_lower(first.value) == "default") continue;
    if (only_with_gres && statement.find("gres") == nullptr) continue;
    if (lists.empty() || lists.back()->value != first.value) lists.push_back(&first);
  }
  return lists;
}

/// A capture may have no host name. That does no harm if the files describe one kind of node.
std::string only_node(const Review& review) {
  auto lists = host_lists(review.gres_conf, false);
  if (lists.empty() && review.slurm_conf) lists = host_lists(*review.slurm_conf, true);
  if (lists.empty() && review.slurm_conf) lists = host_lists(*review.slurm_conf, false);
  if (lists.empty()) return "";
  const auto names = expand_setting(*lists[0], max_host_list_names);
  lists_node(*lists[0], "");  // This refuses an invalid host list.
  if (lists.size() > 1 || names.empty()) {
    throw InputError(
        "the files describe several nodes, and this one has no name; pass --node NAME");
  }
  return names[0];
}

void choose_node(Review& review, const std::optional<std::string>& asked) {
  const auto& host = review.inventory.host.name.optional();
  auto name = asked;
  if (!name)
    name =
        own_node_name(review.root, host, review.slurm_conf ? *review.slurm_conf : review.gres_conf);
  review.name_is_slurmds = !asked && name && name == environment("SLURMD_NODENAME");
  review.name_is_guessed = !name && host;
  if (!name) name = host ? host->substr(0, host->find('.')) : only_node(review);
  review.node_name = *name;
}

/// Without the node's name, the lines that are meant for it cannot be told from the others.
void doubt_name(Review& review) {
  const auto lists = host_lists(review.gres_conf, false);
  const auto has_node = [&](const Setting* list) { return lists_node(*list, review.node_name); };
  if (!review.name_is_guessed || !review.gpus.empty() || review.auto_detect != nullptr ||
      lists.empty() || std::ranges::any_of(lists, has_node) || review.inventory.gpus.empty()) {
    return;
  }
  review.incomplete = true;
  review.diagnosis.unchecked.push_back(
      {.id = "gpu-left-out",
       .reason = {
           Absence::Cause::missing,
           fmt::format("no line of {} is for '{}'; pass --node with the name that Slurm uses",
                       review.gres_conf.path, review.node_name)}});
}

void read_files(Review& review, const CheckRequest& request) {
  std::string cluster;
  if (request.slurm_conf) {
    review.slurm_conf = read_config(request.source, *request.slurm_conf);
    if (const Setting* name = global_setting(*review.slurm_conf, "clustername"))
      cluster = to_lower(name->value);
    const std::string cgroup =
        std::filesystem::path(*request.slurm_conf).replace_filename("cgroup.conf");
    if (file_exists(request.source, cgroup))
      review.cgroup_conf = read_config(request.source, cgroup, cluster);
  }
  review.gres_conf = request.needs_gres_conf || file_exists(request.source, request.gres_conf)
                         ? read_config(request.source, request.gres_conf, cluster)
                         : ConfigFile{.path = request.gres_conf};
  // The snapshots of release 0.1.0, which do not say where the files were, blanked TaskPlugin.
  review.task_plugin_recorded = !request.source ||
                                !request.source->exists(node::saved_path("runtimes")) ||
                                request.source->exists(node::saved_path("slurm"));
  auto& findings = review.diagnosis.findings = review.gres_conf.findings;
  for (const auto* other : {&review.slurm_conf, &review.cgroup_conf}) {
    if (*other)
      findings.insert(findings.end(), (*other)->findings.begin(), (*other)->findings.end());
  }
}

/// A host with neither slurmd nor a configuration has no gap.
Diagnosis without_configuration(const Root& root, const Absence& reason) {
  if (reason.cause == Absence::Cause::missing && !node::find_slurmd(root)) return {};
  return {
      .not_covered = {{.id = "slurm",
                       .reason = reason,
                       .remedy = "Run doctor on the node as root, or pass --slurm-conf FILE."}}};
}

Json check_installed(const Root& root, const Json& message) {
  const auto named = message.get<std::optional<std::string>>("slurm_conf");
  Reading<std::string> path;
  Diagnosis diagnosis;
  try {
    path = named ? Reading(*named) : node::find_slurm_conf(root);
    if (path) {
      CheckRequest request{.source = named ? Source() : root,
                           .gres_conf = std::filesystem::path(*path).replace_filename("gres.conf"),
                           .node = message.get<std::optional<std::string>>("node"),
                           .needs_gres_conf = false};
      if (file_exists(request.source, *path) || !file_exists(request.source, request.gres_conf))
        request.slurm_conf = *path;
      diagnosis =
          check_configuration(root, node::inventory_from_json(message["inventory"]), request);
    } else {
      diagnosis = without_configuration(root, path.absence());
    }
  } catch (const InputError& error) {
    path = Absence{Absence::Cause::failed, error.what()};
    diagnosis = {.unchecked = {{.id = "slurm", .reason = path.absence()}}};
  }
  return Json::object({{"slurm_conf", path.optional()},
                       {"reason", to_json(path.absence())},
                       {"diagnosis", to_json(diagnosis)}});
}

}  // namespace

Finding& Review::report(const Place& place, std::string id, Severity severity, std::string evidence,
                        std::string consequence, std::string fix) {
  if (std::ranges::count(finding_ids(), id) == 0) throw std::logic_error("unlisted finding " + id);
  return diagnosis.findings.emplace_back(finding_at(
      place, std::move(id), severity, std::move(evidence), std::move(consequence), std::move(fix)));
}

Finding& Review::error(const Place& place, std::string id, std::string evidence,
                       std::string consequence, std::string fix) {
  return report(place, std::move(id), Severity::error, std::move(evidence), std::move(consequence),
                std::move(fix));
}

Place Review::gpus_place() const {
  if (!gpus.empty()) return gpus.back().place();
  return auto_detect != nullptr ? auto_detect->place : Place{gres_conf.path};
}

bool Review::expects_gpus() const {
  const auto gres = node ? parse_gres(node->value("gres")) : std::nullopt;
  return gres && std::ranges::any_of(*gres, [](const GresCount& entry) {
           return entry.name == "gpu" && entry.count > 0;
         });
}

bool Review::has_cgroup_plugin() const {
  const Setting* plugins = slurm_conf ? global_setting(*slurm_conf, "taskplugin") : nullptr;
  return plugins != nullptr ? contains(to_lower(plugins->value), "cgroup") : !task_plugin_recorded;
}

std::optional<bool> Review::constrains_devices() const {
  if (!cgroup_conf) return std::nullopt;
  const Setting* plugin = global_setting(*cgroup_conf, "cgroupplugin");
  if (!has_cgroup_plugin() || (plugin != nullptr && to_lower(plugin->value) == "disabled"))
    return false;
  const Setting* setting = global_setting(*cgroup_conf, "constraindevices");
  const std::string value = setting != nullptr ? to_lower(setting->value) : "";
  return value == "yes" || value == "true" || value == "1" || value == "up";
}

Diagnosis check_configuration(const Root& root, const Inventory& inventory,
                              const CheckRequest& request) {
  Review review{root, inventory};
  read_files(review, request);
  choose_node(review, request.node);
  if (review.slurm_conf) review.node = find_node(*review.slurm_conf, review.node_name);
  for (const auto rule : {read_lines, doubt_name, check_plugin, check_devices, check_flags,
                          check_cores, check_links, check_totals, check_cgroup_conf}) {
    rule(review);
  }
  std::ranges::stable_sort(review.diagnosis.findings, {}, [&](const Finding& finding) {
    return std::tuple(finding.file != request.gres_conf, finding.file, finding.line);
  });
  for (Finding& finding : review.diagnosis.findings) {
    finding.action = finding.severity == Severity::info ? Action::none : Action::reconfigure;
  }
  return review.diagnosis;
}

InstallationCheck check_installed_configuration(const Root& root, const Inventory& inventory,
                                                const Installation& installation,
                                                Deadline deadline) try {
  if (installation.slurm_conf && !file_exists({}, *installation.slurm_conf))
    throw InputError(
        fmt::format("cannot read {}: there is no such file", *installation.slurm_conf));
  // Slurm's files often lie on a network file system, so they are read under the deadline.
  const Json reply =
      host::read_in_thread({.function = check_installed}, root,
                           Json::object({{"inventory", node::inventory_json(inventory)},
                                         {"slurm_conf", installation.slurm_conf},
                                         {"node", installation.node}}),
                           deadline);
  const auto path = reply.get<std::optional<std::string>>("slurm_conf");
  return {path ? Reading(*path) : from_json<Absence>(reply["reason"]),
          from_json<Diagnosis>(reply["diagnosis"])};
} catch (const Timeout& error) {
  const Absence reason{Absence::Cause::timed_out, error.what()};
  return {reason, {.unchecked = {{.id = "slurm", .reason = reason}}}};
}

std::span<const std::string_view> finding_ids() {
  static const std::vector<std::string_view> ids = words(
      "autodetect-empty autodetect-invalid autodetect-plugin-missing byte-order-mark cores-far "
      "cores-invalid cores-not-socket cores-out-of-range count-differs count-mismatch "
      "device-missing device-order devices-unconstrained duplicate-device file-and-multiplefiles "
      "file-missing flag-unknown flags-differ gpu-left-out gpus-merged gres-invalid "
      "gres-type-missing key-repeated kfd-as-gpu line-ends links-invalid links-with-cores "
      "include-wildcard node-repeated "
      "not-a-device not-a-gpu shards-need-cons-tres share-without-gpu slurm space-in-list syntax "
      "type-differs type-unused types-mixed unknown-key vendor-flag-missing wrong-device-file");
  return ids;
}

}  // namespace gpuyard::slurm
