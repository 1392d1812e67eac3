#include "kube/agent/kubelet/plugin_service.hpp"

#include <device_plugin.grpc.pb.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "kube/agent/cdi_files.hpp"
#include "kube/agent/host/leftovers.hpp"
#include "kube/agent/kubelet/unix_grpc.hpp"
#include "kube/agent/preference.hpp"

namespace gpuyard::kube {
namespace {

namespace api = ::v1beta1;

using Ids = google::protobuf::RepeatedPtrField<std::string>;

api::DevicePluginOptions plugin_options(const AgentOptions& options) {
  api::DevicePluginOptions message;
  message.set_pre_start_required(options.require_clean);
  message.set_get_preferred_allocation_available(true);
  return message;
}

api::DeviceList device_list(const NodeState& node_state, const std::string& resource,
                            int replicas) {
  api::DeviceList list;
  for (const Device& device : node_state.devices) {
    if (device.resource != resource) continue;
    const auto& of_card = node_state.gpu_of(device).numa_node;
    const auto& numa_node = of_card ? of_card : node_state.unit_of(device).numa_node;
    for (auto& id : replica_ids(device, replicas)) {
      auto& entry = *list.add_devices();
      entry.set_id(std::move(id));
      entry.set_health(device.available() ? "Healthy" : "Unhealthy");
      if (numa_node) entry.mutable_topology()->add_nodes()->set_id(*numa_node);
    }
  }
  return list;
}

void watch(const Context& context, const std::string& resource, const grpc::ServerContext& call,
           grpc::ServerWriter<api::DeviceList>& stream) {
  // gRPC's synchronous API does not announce a cancellation, so it is polled for.
  constexpr Seconds poll_interval{0.25};
  std::optional<std::string> sent;
  for (Latest<NodeState>::Pointer seen; !call.IsCancelled();) {
    const auto node_state = context.node_state.after(seen, {}, Deadline::after(poll_interval));
    if (std::exchange(seen, node_state) == node_state) continue;
    const api::DeviceList list = device_list(*node_state, resource, context.options.replicas);
    std::string bytes = list.SerializeAsString();
    if (bytes != sent && !stream.Write(list)) return;
    sent = std::move(bytes);
  }
}

api::IdsByContainer prefer(const NodeState& node_state, const api::PreferenceRequest& request) {
  const auto views = [](const Ids& ids) {
    return std::vector<std::string_view>(ids.begin(), ids.end());
  };
  api::IdsByContainer reply;
  for (const auto& container : request.containers()) {
    auto& ids = *reply.add_containers();
    const auto size = static_cast<std::size_t>(std::max(container.size(), 0));
    for (auto& id : preferred_ids(node_state, views(container.available()),
                                  views(container.must_include()), size)) {
      ids.add_ids(std::move(id));
    }
  }
  return reply;
}

const Device& device_of(const NodeState& node_state, const std::string& resource,
                        const std::string& id) {
  const Device* device = node_state.find(id);
  if (device == nullptr || device->resource != resource) {
    throw InputError(fmt::format("this node has no {} called {}", resource, id));
  }
  return *device;
}

void grant(const NodeState& node_state, const std::string& resource, const Ids& ids,
           api::Allocation::Container& container) {
  std::set<std::string> files;
  std::set<std::string> cdi_names;
  for (const auto& id : ids) {
    const Device& device = device_of(node_state, resource, id);
    if (!device.withheld.empty()) {
      throw Error(fmt::format("GPU {} is withheld: {}", id, device.withheld));
    }
    if (device.cdi_name.empty()) {
      for (auto& file : pod_device_files(node_state, device)) files.insert(std::move(file));
    } else {
      cdi_names.insert(device.cdi_name);
    }
  }
  for (const auto& path : files) {
    auto& file = *container.add_devices();
    file.set_container_path(path);
    file.set_host_path(path);
    file.set_permissions("rw");
  }
  if (cdi_names.empty()) return;
  for (const auto& name : cdi_names) container.add_cdi_devices()->set_name(name);
  // Before Kubernetes 1.29 kubelet drops those, and only an annotation reaches the runtime.
  std::string key = resource;
  std::ranges::replace(key, '/', '_');
  (*container.mutable_annotations())["cdi.k8s.io/" + key] =
      join({cdi_names.begin(), cdi_names.end()}, ",");
}

api::Allocation allocate(const NodeState& node_state, const std::string& resource,
                         const api::IdsByContainer& request) {
  api::Allocation reply;
  for (const auto& container : request.containers()) {
    grant(node_state, resource, container.ids(), *reply.add_containers());
  }
  return reply;
}

/// A pod can be admitted before a poll has seen what the last one left. An error from Allocate
/// would fail that pod for good; after one from here, kubelet tries again.
void check_before_start(const Context& context, const std::string& resource, const Ids& ids) {
  if (!context.options.require_clean) return;
  const auto node_state = context.node_state.get();
  for (const auto& id : ids) {
    require_clean(context.root, *node_state, device_of(*node_state, resource, id),
                  context.options.idle_memory_mib);
  }
}

class PluginService final : public api::DevicePlugin::Service {
 public:
  PluginService(const Context& context, std::string resource, std::function<void(bool)> watching)
      : context_(context), resource_(std::move(resource)), watching_(std::move(watching)) {}

  grpc::Status GetDevicePluginOptions(grpc::ServerContext* /*call*/, const api::Empty* /*request*/,
                                      api::DevicePluginOptions* reply) override {
    return status_of([&] { *reply = plugin_options(context_.options); });
  }

  grpc::Status ListAndWatch(grpc::ServerContext* call, const api::Empty* /*request*/,
                            grpc::ServerWriter<api::DeviceList>* stream) override {
    watching_(true);
    grpc::Status status = status_of([&] { watch(context_, resource_, *call, *stream); });
    watching_(false);
    return status;
  }

  grpc::Status GetPreferredAllocation(grpc::ServerContext* /*call*/,
                                      const api::PreferenceRequest* request,
                                      api::IdsByContainer* reply) override {
    return status_of([&] { *reply = prefer(*context_.node_state.get(), *request); });
  }

  grpc::Status Allocate(grpc::ServerContext* /*call*/, const api::IdsByContainer* request,
                        api::Allocation* reply) override {
    return status_of([&] { *reply = allocate(*context_.node_state.get(), resource_, *request); });
  }

  grpc::Status PreStartContainer(grpc::ServerContext* /*call*/, const api::DeviceIds* request,
                                 api::Empty* /*reply*/) override {
    return status_of([&] { check_before_start(context_, resource_, request->ids()); });
  }

 private:
  const Context& context_;
  const std::string resource_;
  const std::function<void(bool)> watching_;
};

}  // namespace

std::shared_ptr<grpc::Service> make_plugin_service(const Context& context, std::string resource,
                                                   std::function<void(bool begins)> watching) {
  return std::make_shared<PluginService>(context, std::move(resource), std::move(watching));
}

void register_plugin(const Context& context, const std::filesystem::path& kubelet_socket,
                     const std::string& resource, const std::string& endpoint) {
  api::RegisterRequest request;
  request.set_version("v1beta1");
  request.set_endpoint(endpoint);
  request.set_resource_name(resource);
  *request.mutable_options() = plugin_options(context.options);
  call<api::Registration>(kubelet_socket, &api::Registration::Stub::Register, request,
                          Deadline::after(Seconds(10)));
}

}  // namespace gpuyard::kube
