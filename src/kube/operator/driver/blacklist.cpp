#include "kube/operator/driver/blacklist.hpp"

#include <fmt/format.h>

#include <set>

#include "base/base64.hpp"
#include "base/text.hpp"
#include "kube/common/log.hpp"
#include "kube/operator/names.hpp"
#include "kube/operator/workloads.hpp"

namespace gpuyard::kube_operator {
namespace {

constexpr const char* role_label = "machineconfiguration.openshift.io/role";

/// Returns the text of an Ignition file, decoded well enough to search it for words.
std::string contents_of(const Json& file) try {
  const std::string source = text_at(file, "contents.source");
  const std::size_t encoded = source.find(";base64,");
  return encoded == std::string::npos ? source : from_base64(source.substr(encoded + 8));
} catch (const InputError&) {
  return "";
}

bool blacklists_driver(const Json& machine_config) {
  const auto says_so = [](const std::string& text) {
    return contains(text, "blacklist") && contains(text, names::driver_module);
  };
  const auto file_does = [&](const Json& file) {
    const std::string path = text_at(file, "path");
    return contains(path, "/modprobe.d/") && (says_so(path) || says_so(contents_of(file)));
  };
  return std::ranges::any_of(at(machine_config, "spec.config.storage.files").items(), file_does) ||
         std::ranges::any_of(at(machine_config, "spec.kernelArguments").items(),
                             [&](const Json& argument) { return says_so(argument.dump()); });
}

Json summary_of(const Json& machine_config) {
  return object({{"metadata", picked(machine_config["metadata"], {"name", "labels"})},
                 {"blacklists", blacklists_driver(machine_config)}});
}

bool pool_selects(const Json& pool, const Node& node) {
  const Json& selector = at(pool, "spec.nodeSelector");
  const auto holds = [&](const Json& expression) {
    const std::string key = text_at(expression, "key");
    const std::string test = text_at(expression, "operator");
    const bool listed = node.has(key) &&
                        std::ranges::count(expression["values"].items(), Json(node.label(key))) > 0;
    if (test == "In" || test == "NotIn") return listed == (test == "In");
    return node.has(key) == (test == "Exists");
  };
  return !without_blanks(selector).members().empty() &&
         selects(labels_from(selector["matchLabels"]), node.labels) &&
         std::ranges::all_of(selector["matchExpressions"].items(), holds);
}

std::string label(const Json& machine_config, const char* key) {
  return value_of(labels_from(at(machine_config, "metadata.labels")), key);
}

bool is_ours(const Json& machine_config) {
  return label(machine_config, names::managed_by) == names::manager;
}

Json manifest(const std::string& role) {
  const Json file = object(
      {{"path", names::blacklist_file},
       {"mode", 0644},
       {"overwrite", true},
       {"contents",
        object({{"source", "data:text/plain;base64," +
                               to_base64(fmt::format("blacklist {}\n", names::driver_module))}})}});
  const Json ignition = object({{"ignition", object({{"version", "3.2.0"}})},
                                {"storage", object({{"files", list({file})}})}});
  const Json labels = object({{role_label, role}, {names::managed_by, names::manager}});
  return object(
      {{"metadata", object({{"labels", labels}})}, {"spec", object({{"config", ignition}})}});
}

}  // namespace

const PodState* keep_modprobe_file(Children& children, const DeviceConfig& config,
                                   const OperatorSettings& settings, Node& node,
                                   const std::string& file) {
  static const PodState starting;
  const std::string written = node.annotation(names::modprobe_written);
  const PodState* pod = children.pod_on(node.name, "modprobe");
  if (written == file) {
    // The pod goes only now, so that its success is never lost with a failed write of the Node.
    if (pod != nullptr) children.remove_pod(pod->name);
    return nullptr;
  }
  const bool present = written.empty();
  const Child wanted = modprobe_pod(config, settings, node, present ? file : written, present);
  if (pod == nullptr) {
    children.start_pod(wanted);
  } else if (pod->name != wanted.name) {
    children.remove_pod(pod->name);
  } else if (pod->phase == "Succeeded") {
    set_or_erase(node.annotations, names::modprobe_written, present ? file : "");
  } else {
    return pod;
  }
  return &starting;
}

void MachineConfigs::read() {
  if (!stale_.passed()) return;
  configs_.clear();
  // The large, rendered ones have no role.
  api_.client.for_each({names::machine_config}, {role_label},
                       [&](const Json& one) { configs_.push_back(summary_of(one)); });
  try {
    pools_ = api_.client.list({names::machine_config_pool});
  } catch (const kube_api::ApiError& error) {
    if (error.status != 404) throw;
  }
  stale_ = Deadline::after(Seconds(1));
}

std::string MachineConfigs::pool_of(const Node& node) const {
  // A node of both roles, as in a single-node cluster, is in the master pool.
  if (node.has("node-role.kubernetes.io/master") ||
      node.has("node-role.kubernetes.io/control-plane")) {
    return "master";
  }
  for (const Json& pool : pools_) {
    std::string name = text_at(pool, "metadata.name");
    if (name != "master" && name != "worker" && pool_selects(pool, node)) return name;
  }
  return "worker";
}

std::string MachineConfigs::provide(const DeviceConfig& config, const std::vector<Node*>& nodes,
                                    bool single_node, std::vector<Problem>& problems) try {
  read();
  std::set<std::string> pools;
  for (const Node* node : nodes) pools.insert(pool_of(*node));
  const auto& named = config.driver.machine_config_pools;
  std::vector<std::string> found;
  for (const auto& pool : pools) {
    const bool allowed =
        named.empty() ? pool != "master" || single_node : std::ranges::count(named, pool) > 0;
    if (const std::string name = provide(pool, allowed); !name.empty()) {
      found.push_back(fmt::format("{}: {}", pool, name));
    } else {
      problems.push_back(
          {"MachineConfigRefused",
           fmt::format(
               "a MachineConfig would reboot every node of the pool {}; to allow that, name "
               "the pools in the annotation, as in {}={}",
               pool, names::blacklist_annotation, join({pools.begin(), pools.end()}, ","))});
    }
  }
  return join(found, "; ");
} catch (const kube_api::ApiError& error) {
  if (error.status == 403) {
    problems.push_back(
        {"MachineConfigRefused",
         fmt::format("the annotation {} needs the right to write MachineConfigs; run "
                     "helm upgrade with --set machineConfigs=true",
                     names::blacklist_annotation)});
  } else if (error.status == 404) {
    problems.push_back(
        {"MachineConfigMissing",
         fmt::format("this cluster has no MachineConfigs; blacklist {} in its NodePool",
                     names::driver_module)});
  } else {
    throw;
  }
  return "";
}

std::string MachineConfigs::provide(const std::string& pool, bool allowed) {
  for (const Json& known : configs_) {
    if (label(known, role_label) == pool && known["blacklists"] == Json(true)) {
      return text_at(known, "metadata.name") + (is_ours(known) ? "" : " (the site's own)");
    }
  }
  if (!allowed) return "";
  for (const std::string& name : {std::string(names::blacklist_machine_config),
                                  fmt::format("{}-{}", names::blacklist_machine_config, pool)}) {
    const kube_api::Ref ref{names::machine_config, "", name};
    const auto live = api_.client.find(ref);
    if (live && (!is_ours(*live) || label(*live, role_label) != pool)) continue;
    if (api_.pretend({"create", ref.describe(), ""})) {
      api_.pretend({"reboot", "every node of the pool " + pool, "for that MachineConfig"});
      return name;
    }
    configs_.push_back(summary_of(api_.client.apply(ref, manifest(pool), names::manager)));
    kube::log_line(fmt::format("applied {}, which reboots the {} nodes", ref.describe(), pool));
    return name;
  }
  throw Error(
      fmt::format("the MachineConfigs {0} and {0}-{1} exist, and neither blacklists {2} on the "
                  "{1} nodes; rename one of them, or add the blacklist to it",
                  names::blacklist_machine_config, pool, names::driver_module));
}

std::vector<std::string> MachineConfigs::written() const try {
  std::vector<std::string> found;
  api_.client.for_each({names::machine_config},
                       {fmt::format("{}={}", names::managed_by, names::manager)},
                       [&](const Json& one) { found.push_back(text_at(one, "metadata.name")); });
  return found;
} catch (const kube_api::ApiError& error) {
  if (error.status != 403 && error.status != 404) throw;
  return {};
}

}  // namespace gpuyard::kube_operator
