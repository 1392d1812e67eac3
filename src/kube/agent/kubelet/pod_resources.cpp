#include "kube/agent/kubelet/pod_resources.hpp"

#include <fmt/format.h>
#include <pod_resources.grpc.pb.h>

#include <algorithm>
#include <set>

#include "base/file.hpp"
#include "kube/agent/kubelet/unix_grpc.hpp"

namespace gpuyard::kube {
namespace {

constexpr std::size_t max_checkpoint_bytes = std::size_t{16} << 20U;

const Device* device_of(const Holding& holding, const NodeState& node_state) {
  const Device* device = node_state.find(holding.id);
  if (device == nullptr || holding.resource.empty()) return device;
  // Another plugin may call a device of its own by the same id.
  const std::string domain = fmt::format("{}.com/", to_string(node_state.gpu_of(*device).vendor));
  return holding.resource.starts_with(domain) ? device : nullptr;
}

}  // namespace

std::vector<Holding> list_holdings(const std::filesystem::path& directory) {
  const v1::PodList list =
      call<v1::PodResourcesLister>(directory / "kubelet.sock", &v1::PodResourcesLister::Stub::List,
                                   v1::ListRequest(), Deadline::after(Seconds(2)));
  std::vector<Holding> holdings;
  for (const auto& pod : list.pods()) {
    for (const auto& container : pod.containers()) {
      const auto add = [&](const std::string& resource, const std::string& id) {
        holdings.push_back({resource, id, pod.space(), pod.name(), container.name()});
      };
      for (const auto& devices : container.devices()) {
        for (const auto& id : devices.ids()) add(devices.resource_name(), id);
      }
      for (const auto& claim : container.claims()) {
        for (const auto& device : claim.devices()) {
          if (device.driver_name() == dra_driver_name) add("", device.device_name());
        }
      }
    }
  }
  return holdings;
}

std::vector<Holding> read_checkpoint(const std::filesystem::path& plugin_directory) {
  const auto file = plugin_directory / "kubelet_internal_checkpoint";
  const auto text = read_file(file, max_checkpoint_bytes);
  if (text.is(Absence::Cause::missing)) return {};
  const Json checkpoint = Json::parse(*text, file.native());
  std::vector<Holding> holdings;
  for (const Json& entry : checkpoint["Data"]["PodDeviceEntries"].items()) {
    for (const auto& [numa_node, ids] : entry["DeviceIDs"].members()) {
      for (const Json& id : ids.items()) {
        holdings.push_back({entry.get<std::string>("ResourceName"), id.as<std::string>(), "uid",
                            entry.get<std::string>("PodUID"),
                            entry.get<std::string>("ContainerName")});
      }
    }
  }
  return holdings;
}

std::vector<Tenant> tenants_of(const std::vector<Holding>& holdings, const NodeState& node_state) {
  std::set<Tenant> tenants;
  for (const Holding& holding : holdings) {
    if (const Device* device = device_of(holding, node_state)) {
      tenants.insert({device, holding.space, holding.pod, holding.container});
    }
  }
  return {tenants.begin(), tenants.end()};
}

void withhold_renamed_devices(NodeState& node_state, const std::vector<Holding>& holdings,
                              int replicas) {
  for (const Holding& holding : holdings) {
    const Device* held = device_of(holding, node_state);
    if (held == nullptr || !held->withheld.empty()) continue;
    const bool same_id = holding.resource.empty() ||
                         std::ranges::count(replica_ids(*held, replicas), holding.id) > 0;
    if (holding.resource == held->resource && same_id) continue;
    node_state.withhold(
        node_state.devices[static_cast<std::size_t>(held - node_state.devices.data())],
        {.id = "held-under-another-name",
         .severity = Severity::warning,
         .gpu = node_state.gpu_of(*held).pci,
         .evidence =
             fmt::format("the pod {}/{} still holds it as {} of {}", holding.space, holding.pod,
                         holding.id, holding.resource.empty() ? "a DRA claim" : holding.resource),
         .consequence = "No other pod gets it until that pod ends.",
         .fix = "Wait for the pod, or delete it.",
         .action = Action::none});
  }
}

}  // namespace gpuyard::kube
