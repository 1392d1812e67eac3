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

std::vector<std::string> leftovers(const kube_api::Client& client) {
  std::vector<Node> nodes;
  std::set<std::string> holders;
  client.for_each({kube_api::kinds::node}, {}, [&](const Json& node) {
    holders.insert(holder_of(
        nodes.emplace_back(read_node(trim_node(node).set("metadata", node["metadata"])))));
  });
  std::vector<std::string> left;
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
  if (!configs.empty()) {
    Operator replica(client, settings);
    const std::jthread running([&](const std::stop_token& done) { replica.run(done); });
    const Deadline deadline = Deadline::after(longest_uninstall);
    while (!configs.empty() && !deadline.passed()) {
      if (!kube_api::pause_until(Deadline::after(Seconds(0.5)), stop))
        throw Error("the uninstallation was interrupted; run it again");
      configs = served_configs(client, settings);
    }
  }
  // With the operator gone, a finalizer would keep a DeviceConfig, and its namespace, for ever.
  for (const auto& [ref, source] : configs) write_finalizer(client, ref, source, false);
  discard_lease(client, settings.lease_namespace);
  return leftovers(client);
}

}  // namespace gpuyard::kube_operator
