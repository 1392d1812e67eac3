#include "kube/agent/kubelet/dra_driver.hpp"

#include <dra.grpc.pb.h>
#include <fmt/format.h>
#include <plugin_registration.grpc.pb.h>

#include <algorithm>

#include "kube/agent/cdi_files.hpp"
#include "kube/agent/host/leftovers.hpp"
#include "kube/agent/kubelet/pod_resources.hpp"
#include "kube/agent/kubelet/unix_grpc.hpp"

namespace gpuyard::kube {
namespace {

namespace dra = ::k8s::io::kubelet::pkg::apis::dra::v1;
namespace registry = ::pluginregistration;

using Claim = dra::Claims::Claim;

constexpr std::string_view claim_kind = "gpu.amd.com/claim";

std::filesystem::path spec_of(const Context& context, const Claim& claim) {
  const std::string& uid = claim.uid();
  if (uid.empty() || uid.find_first_not_of("0123456789abcdef-") != std::string::npos) {
    throw InputError(fmt::format("'{}' is not the uid of a claim", uid));
  }
  return context.options.cdi_directory / fmt::format("gpuyard-claim-{}.json", uid);
}

/// What the scheduler chose for the claim from this driver.
std::vector<Json> results_of(const kube_api::Client& client, const Claim& claim) {
  const Json object = client.get({kube_api::kinds::resource_claim, claim.space(), claim.name()});
  if (object["metadata"]["uid"] != Json(claim.uid())) throw Error("the claim has been replaced");
  if (object["status"]["allocation"].is_null()) throw Error("the claim is not allocated");
  std::vector<Json> results = object["status"]["allocation"]["devices"]["results"].items();
  std::erase_if(results, [](const Json& one) { return one["driver"] != Json(dra_driver_name); });
  return results;
}

const Device& usable_device(const Context& context, const NodeState& node_state,
                            const Json& result) {
  const auto name = result.get<std::string>("device");
  const Device* device = node_state.find(name);
  if (device == nullptr || result["pool"] != Json(context.options.node_name)) {
    throw Error(fmt::format("this node no longer has the GPU {}", name));
  }
  // An administrator's claim is for looking at a GPU, busy or broken.
  if (result["adminAccess"] == Json(true)) return *device;
  if (!device->withheld.empty()) {
    throw Error(fmt::format("GPU {} is withheld: {}", name, device->withheld));
  }
  if (context.options.require_clean) {
    require_clean(context.root, node_state, *device, context.options.idle_memory_mib);
  }
  return *device;
}

void prepare(const Context& context, const kube_api::Client& client, const Claim& claim,
             dra::Prepared::Result& reply) {
  const auto spec = spec_of(context, claim);
  const auto results = results_of(client, claim);
  const std::string prefix = claim.uid() + '-';
  // kubelet asks again after a restart, when the claim's own pods may be using the GPUs.
  if (!results.empty() && !exists(spec)) {
    const auto node_state = context.node_state.get();
    std::vector<const Device*> devices;
    for (const Json& result : results) {
      const Device* device = &usable_device(context, *node_state, result);
      if (std::ranges::count(devices, device) == 0) devices.push_back(device);
    }
    write_cdi_spec(spec, claim_kind, prefix, *node_state, devices);
    log_line(fmt::format("prepared the claim {}/{}", claim.space(), claim.name()));
  }
  for (const Json& result : results) {
    auto& device = *reply.add_devices();
    // "gpu/large" is one choice within the request "gpu", which is what a container names.
    const auto request = result.get<std::string>("request");
    device.add_request_names(request.substr(0, request.find('/')));
    device.set_pool_name(result.get<std::string>("pool"));
    device.set_device_name(result.get<std::string>("device"));
    device.add_cdi_device_ids(fmt::format("{}={}{}", claim_kind, prefix, device.device_name()));
  }
}

/// The failure of one claim is reported in that claim's result, and does not fail the call.
template <class Reply, class Work>
grpc::Status for_each_claim(const dra::Claims& claims, Reply& reply, Work work) {
  for (const Claim& claim : claims.claims()) {
    auto& result = (*reply.mutable_claims())[claim.uid()];
    try {
      work(claim, result);
    } catch (const std::exception& error) {
      log_line(fmt::format("the claim {}/{}: {}", claim.space(), claim.name(), error.what()));
      result.set_error(error.what());
    }
  }
  return grpc::Status::OK;
}

class DraService final : public dra::DRAPlugin::Service {
 public:
  DraService(const Context& context, const kube_api::Client& client)
      : context_(context), client_(client) {}

  grpc::Status NodePrepareResources(grpc::ServerContext* /*call*/, const dra::Claims* claims,
                                    dra::Prepared* reply) override {
    return for_each_claim(*claims, *reply, [&](const Claim& claim, auto& result) {
      prepare(context_, client_, claim, result);
    });
  }

  grpc::Status NodeUnprepareResources(grpc::ServerContext* /*call*/, const dra::Claims* claims,
                                      dra::Unprepared* reply) override {
    return for_each_claim(*claims, *reply, [&](const Claim& claim, auto& /*result*/) {
      std::filesystem::remove(spec_of(context_, claim));
    });
  }

 private:
  const Context& context_;
  const kube_api::Client& client_;
};

/// kubelet finds this service by its socket, and learns from it where the DraService is.
class RegistrationService final : public registry::Registration::Service {
 public:
  using Answered = std::function<void(const registry::RegistrationStatus&)>;

  RegistrationService(std::string endpoint, Answered answered)
      : endpoint_(std::move(endpoint)), answered_(std::move(answered)) {}

  grpc::Status GetInfo(grpc::ServerContext* /*call*/, const registry::Empty* /*request*/,
                       registry::PluginInfo* info) override {
    info->set_type("DRAPlugin");
    info->set_name(dra_driver_name);
    info->set_endpoint(endpoint_);
    info->add_supported_versions("v1.DRAPlugin");
    return grpc::Status::OK;
  }

  grpc::Status NotifyRegistrationStatus(grpc::ServerContext* /*call*/,
                                        const registry::RegistrationStatus* status,
                                        registry::Empty* /*reply*/) override {
    return status_of([&] { answered_(*status); });
  }

 private:
  const std::string endpoint_;
  const Answered answered_;
};

}  // namespace

DraDriver::DraDriver(const Context& context, const kube_api::Client& client,
                     std::function<void()> answered)
    : context_(context),
      client_(client),
      answered_(std::move(answered)),
      service_socket_(absolute(context.options.kubelet_directory) / "plugins" / dra_driver_name /
                      "dra.sock"),
      registration_socket_(context.options.kubelet_directory / "plugins_registry" /
                           fmt::format("{}-reg.sock", dra_driver_name)) {
  complaint_.set("kubelet has not yet found the DRA driver");
}

void DraDriver::keep_serving() {
  if (registration_ && exists(registration_socket_) && exists(service_socket_)) return;
  registration_.reset();
  service_.reset();
  create_directories(service_socket_.parent_path());
  service_.emplace(service_socket_, std::make_shared<DraService>(context_, client_));
  const auto answered = [this](const registry::RegistrationStatus& status) {
    const std::string refusal = "kubelet refuses the DRA driver: " + status.error();
    log_line(status.registered() ? "registered the DRA driver with kubelet" : refusal);
    complaint_.set(status.registered() ? "" : refusal);
    answered_();
  };
  registration_.emplace(registration_socket_,
                        std::make_shared<RegistrationService>(service_socket_, answered));
}

std::string DraDriver::complaint() const {
  return *complaint_.get();
}

}  // namespace gpuyard::kube
