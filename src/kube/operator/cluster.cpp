#include "kube/operator/cluster.hpp"

#include "kube/common/log.hpp"

namespace gpuyard::kube_operator {
namespace {

kube_api::MirrorOptions options(const std::function<void()>& changed,
                                Json (*trim)(const Json&) = nullptr, const std::string& name = "") {
  return {.selector = {.fields = name.empty() ? "" : "metadata.name=" + name},
          .trim = trim,
          .on_change = changed,
          .on_error = kube::log_line};
}

Json trim_config(const Json& config) {
  return picked(config, {"spec", "status"})
      .set("metadata",
           picked(config["metadata"], {"annotations", "creationTimestamp", "deletionTimestamp",
                                       "finalizers", "generation"}));
}

Json trim_registry(const Json& registry) {
  return object({{"spec", picked(registry["spec"], {"managementState"})}});
}

}  // namespace

Cluster::Cluster(Api server, const OperatorSettings& settings, const std::function<void()>& changed)
    : api(std::move(server)),
      nodes(api.client, {kube_api::kinds::node}, options(changed, trim_node)),
      amd_com(api.client, {names::amd_com}, options(changed, trim_config)),
      amd_io(api.client, {names::amd_io}, options(changed, trim_config)),
      registry(api.client, {names::registry_config}, options(changed, trim_registry, "cluster")),
      device_class(api.client, {names::device_class},
                   options(changed, nullptr, names::dra_driver)) {
  for (const auto& space : settings.namespaces) {
    children.try_emplace(space, api, space, options(changed));
  }
}

bool Cluster::synced() const {
  return std::ranges::all_of(
      std::initializer_list<const kube_api::Mirror*>{&nodes, &amd_com, &amd_io, &registry,
                                                     &device_class},
      [](const auto* mirror) { return mirror->wait_until_synced(Deadline::after(Seconds(0))); });
}

void Cluster::begin_pass() {
  if (!openshift && next_look_for_openshift_.passed()) {
    openshift = api.client.serves(names::machine_config.api_version);
    next_look_for_openshift_ = Deadline::after(Seconds(10));
  }
  openshift = openshift || registry.served();
  for (auto& [space, tracked] : children) tracked.read_pods();
}

Children* Cluster::children_of(const std::string& space) {
  const auto found = children.find(space);
  return found == children.end() ? nullptr : &found->second;
}

std::vector<DeviceConfig> Cluster::device_configs() const {
  std::vector<DeviceConfig> configs;
  for (const auto& [kind, mirror] :
       {std::pair{names::amd_com, &amd_com}, {names::amd_io, &amd_io}}) {
    for (const auto& source : mirror->objects()) {
      configs.push_back(read_device_config(kind, *source, openshift));
    }
  }
  return configs;
}

}  // namespace gpuyard::kube_operator
