#include <fmt/format.h>

#include <thread>

#include "kube/common/log.hpp"
#include "kube/operator/causes.hpp"
#include "kube/operator/operator.hpp"
#include "kube/operator/reconciler.hpp"

namespace gpuyard::kube_operator {
namespace {

/// This is longer than a deletion waits, and shorter than Helm waits for a hook.
constexpr Seconds longest_uninstall{180};

struct StoredConfig {
  kube_api::Ref ref;
  Json source;
};

std::vector<StoredConfig> served_configs(const kube_api::Client& client,
                                         const OperatorSettings& settings) {
  std::vector<StoredConfig> found;
  for (const auto& kind : {names::amd_com, names::amd_io}) {
    if (!client.serves(kind.api_version)) continue;
    for (Json& source : client.list({kind})) {
      kube_api::Ref ref{kind, text_at(source, "metadata.namespace"),
                        text_at(source, "metadata.name")};
      if (settings.namespaces.contains(ref.space))
        found.push_back({std::move(ref), std::move(source)});
    }
  }
  return found;
}

std::vector<Node> list_nodes(const kube_api::Client& client) {
  std::vector<Node> nodes;
  client.for_each({kube_api::kinds::node}, {}, [&](const Json& node) {
    nodes.push_back(read_node(trim_node(node).set("metadata", node["metadata"])));
  });
  return nodes;
}

/// Lists the operator's Modules. Each is named as its DeviceConfig was.
std::vector<Json> own_modules(const kube_api::Client& client, const OperatorSettings& settings) {
  std::vector<Json> modules;
  if (!client.serves(names::kmm_module.api_version)) return modules;
  const kube_api::Selector ours{fmt::format("{}={}", names::managed_by, names::manager)};
  for (const auto& space : settings.namespaces) {
    client.for_each({names::kmm_module, space}, ours,
                    [&](const Json& one) { modules.push_back(one); });
  }
  return modules;
}

ConfigName name_of_module(const Json& module) {
  return {names::amd_com, text_at(module, "metadata.namespace"), text_at(module, "metadata.name")};
}

/// Returns whether a node or a Module can still be cleared. Its DeviceConfig may be gone already,
/// as when an earlier run left a driver in use, or when someone has removed the finalizer.
bool more_to_clear(const kube_api::Client& client, const OperatorSettings& settings) {
  const std::vector<Node> nodes = list_nodes(client);
  for (const Json& module : own_modules(client, settings)) {
    const std::string label = name_of_module(module).version_label();
    const auto uses_it = [&](const Node& node) { return node.has(label); };
    if (!module["metadata"].contains("deletionTimestamp") && std::ranges::none_of(nodes, uses_it))
      return true;
  }
  const GpuHolders pods(client);
  return std::ranges::any_of(nodes, [&](const Node& node) {
    const auto holder = ConfigName::parse(holder_of(node));
    if (!holder || !settings.namespaces.contains(holder->space)) return false;
    return !node.annotations.contains(names::driver_in_use) || pods.on(node.name).empty();
  });
}

/// Names each Module that the operator has deleted, and whose driver KMM still has on a node.
std::vector<std::string> drivers_not_unloaded(const kube_api::Client& client,
                                              const OperatorSettings& settings,
                                              const std::vector<Node>& nodes) {
  std::vector<std::string> left;
  for (const Json& module : own_modules(client, settings)) {
    const ConfigName config = name_of_module(module);
    std::vector<std::string> loaded;
    for (const Node& node : nodes) {
      if (node.has(config.ready_label()) && !node.has(config.version_label()))
        loaded.push_back(node.name);
    }
    if (loaded.empty()) continue;
    left.push_back(
        fmt::format("KMM has not yet unloaded the driver of the Module {}/{} from {}; it "
                    "needs the service account {} in that namespace to do so",
                    config.space, config.name, some_of(loaded, 20),
                    text_at(module, "spec.moduleLoader.serviceAccountName")));
  }
  return left;
}

std::vector<std::string> leftovers(const kube_api::Client& client,
                                   const OperatorSettings& settings) {
  const std::vector<Node> nodes = list_nodes(client);
  std::vector<std::string> left = drivers_not_unloaded(client, settings, nodes);
  std::set<std::string> holders;
  std::map<std::string, std::vector<std::string>> blacklisted;
  for (const Node& node : nodes) {
    holders.insert(holder_of(node));
    blacklisted[node.annotation(names::modprobe_left)].push_back(node.name);
  }
  blacklisted.erase("");
  for (const auto& [file, where] : blacklisted) {
    left.push_back(
        fmt::format("/etc/modprobe.d/{} still keeps {} from loading on {}; remove that file, and "
                    "then the Node's annotation {}",
                    file, names::driver_module, some_of(where, 20), names::modprobe_left));
  }
  for (const auto& key : holders) {
    const auto holder = ConfigName::parse(key);
    if (!holder) continue;
    const auto in_use = driver_in_use(*holder, nodes);
    left.push_back(in_use ? in_use->message
                          : fmt::format("some nodes still have the labels of {}, which their "
                                        "annotation {} names",
                                        key, names::held_by));
  }
  if (const auto written = MachineConfigs(Api(client)).written(); !written.empty()) {
    left.push_back(machine_configs_left(written));
  }
  return left;
}

/// The chart's replicas renew their Lease until they are stopped, so it is left to garbage
/// collection. Where the chart is gone already, the Lease is deleted at once.
void discard_lease(const kube_api::Client& client, const std::string& space) try {
  constexpr kube_api::Kind account{"v1", "ServiceAccount", "serviceaccounts"};
  const auto installed = client.find({account, space, names::manager});
  if (!installed) {
    client.remove({kube_api::kinds::lease, space, names::manager});
    return;
  }
  const Json owner = picked((*installed)["metadata"], {"name", "uid"})
                         .set("apiVersion", account.api_version)
                         .set("kind", account.name);
  client.patch({kube_api::kinds::lease, space, names::manager},
               object({{"metadata", object({{"ownerReferences", list({owner})}})}}));
} catch (const kube_api::ApiError& error) {
  if (error.status != 404) throw;
}

}  // namespace

std::vector<std::string> uninstall(const kube_api::Client& client, const OperatorSettings& settings,
                                   const std::stop_token& stop) {
  auto configs = served_configs(client, settings);
  for (const auto& [ref, source] : configs) {
    kube::log_line(
        fmt::format("deleting {}, whose spec is {}", ref.describe(), source["spec"].dump()));
    client.remove(ref);
  }
  const auto unfinished = [&] { return !configs.empty() || more_to_clear(client, settings); };
  if (unfinished()) {
    Operator replica(client, settings);
    const std::jthread running([&](const std::stop_token& done) { replica.run(done); });
    const Deadline deadline = Deadline::after(longest_uninstall);
    while (unfinished() && !deadline.passed()) {
      if (!kube_api::pause_until(Deadline::after(Seconds(0.5)), stop))
        throw Error("the uninstallation was interrupted; run it again");
      configs = served_configs(client, settings);
    }
  }
  // With the operator gone, a finalizer would keep a DeviceConfig, and its namespace, for ever.
  for (const auto& [ref, source] : configs) write_finalizer(client, ref, source, false);
  discard_lease(client, settings.lease_namespace);
  return leftovers(client, settings);
}

}  // namespace gpuyard::kube_operator
