#include "kmm_model.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "base/text.hpp"
#include "kube/operator/names.hpp"

namespace gpuyard::simulation {
namespace {

namespace names = kube_operator::names;

constexpr const char* module_finalizer = "kmm.node.kubernetes.io/module-finalizer";

std::string with_variable(std::string text, const std::string& variable, const std::string& value) {
  for (const std::string& mark : {"${" + variable + '}', '$' + variable}) {
    if (const auto place = text.find(mark); place != std::string::npos) {
      text.replace(place, mark.size(), value);
    }
  }
  return text;
}

Json find_mapping(const Json& container, const std::string& kernel) {
  for (const Json& mapping : container["kernelMappings"].items()) {
    if (mapping["literal"] == Json(kernel) || mapping.contains("regexp")) return mapping;
  }
  return {};
}

}  // namespace

void KmmModel::configure(const Json& module, ModuleState& state, const Machine& machine,
                         bool can_schedule) {
  const std::string name = text_at(module, "metadata.name");
  const Json& container = at(module, "spec.moduleLoader.container");
  NodeConfig& config = state.nodes[machine.name()];
  // KMM's own copy of the version label is removed before it gets a new value.
  const std::string asked = value_of(
      machine.labels(), fmt::format("kmm.node.kubernetes.io/version-module.{}.{}", space, name));
  if (config.worker_version != asked)
    config.worker_version = config.worker_version.empty() ? asked : "";

  std::string kernel = text_at(machine.node, "status.nodeInfo.kernelVersion");
  if (kernel.ends_with('+')) kernel.pop_back();
  const Json mapping = find_mapping(container, kernel);
  const bool heeds_taints =
      !is_amds_fork ||
      !text_at(module, "spec.moduleLoader.serviceAccountName").starts_with("amd-gpu-operator");
  if (module["metadata"].contains("deletionTimestamp") || mapping.is_null() ||
      !kube_operator::selects(labels_from(at(module, "spec.selector")), machine.labels()) ||
      (heeds_taints && machine.repels(at(module, "spec.tolerations")))) {
    config.wanted = Json();
    return;
  }
  std::string image = with_variable(text_at(mapping, "containerImage"), "MOD_NAMESPACE", space);
  image =
      with_variable(with_variable(image, "KERNEL_FULL_VERSION", kernel), "KERNEL_VERSION", kernel);
  std::string& image_state = state.images[image];
  if (image_state.empty() && can_schedule) {
    image_state = registry.contains(image) ? "Exists" : "NeedsBuilding";
  }
  if (!image_state.empty() && image_state != "Exists") {
    auto request = std::ranges::find(state.requests, image, &Request::image);
    if (request == state.requests.end()) request = state.requests.insert(request, {image, kernel});
    request->config_map = text_at(mapping, "build.dockerfileConfigMap.name");
    if (!request->result.empty()) image_state = request->result;
  }
  if (config.worker_version.empty()) config.wanted = Json();
  if (config.worker_version != text_at(container, "version") || image_state != "Exists") return;
  config.wanted_version = config.worker_version;
  config.wanted = object({{"image", image},
                          {"inTree", mapping["inTreeModulesToRemove"]},
                          {"insecure", at(mapping, "registryTLS.insecure")},
                          {"tolerations", is_amds_fork ? at(module, "spec.tolerations") : Json()},
                          {"modprobe", container["modprobe"]}});
}

void KmmModel::build(ModuleState& state, bool can_schedule) {
  for (auto& [kernel, build] : state.builds) {
    if (!build.result.empty() || !can_schedule || builds_stall) continue;
    build.result = contains(build.image, "bad") ? "DoesNotExist" : "Exists";
    if (build.result == "Exists") registry.insert(build.image);
  }
  for (Request& request : state.requests) {
    const auto found = state.builds.find(request.kernel);
    if (found != state.builds.end() && !found->second.result.empty() &&
        request.result != "Exists") {
      request.result = found->second.result;
    }
  }
  for (const Request& request : state.requests) {
    if (request.result == "Exists") continue;
    const auto config_map = client_.find({kinds::config_map, space, request.config_map});
    if (!config_map) continue;
    const std::string text = text_at(*config_map, "data.dockerfile");
    const auto [build, fresh] =
        state.builds.try_emplace(request.kernel, Build{request.image, text});
    if (!fresh && build->second.dockerfile != text) state.builds.erase(build);
  }
  std::erase_if(state.builds, [](const auto& build) { return build.second.result == "Exists"; });
}

void KmmModel::report(const std::string& name, ModuleState& state) {
  if (is_amds_fork || state.reported == state.images) return;
  const Json states = Json::array(state.images, [](const auto& image) {
    return object({{"image", image.first}, {"status", image.second}});
  });
  client_.apply({names::kmm_images, space, name},
                object({{"status", object({{"imagesStates", states}})}}), "kmm");
  state.reported = state.images;
}

void KmmModel::work(const std::string& name, NodeConfig& config, Machine& machine) {
  const std::string image = text_at(config.wanted, "image");
  if (!config.loaded.is_null() && !kube_operator::equivalent(config.loaded, config.wanted)) {
    machine.unload();
    config.loaded = Json();
  } else if (config.loaded.is_null() && !config.wanted.is_null() && registry.contains(image)) {
    // While a driver is in place, modprobe does nothing and reports success.
    if (!machine.driver.empty() && !config.wanted["inTree"].is_null()) machine.unload();
    if (machine.driver.empty()) {
      machine.load(image);
      machine.parameters =
          join(at(config.wanted, "modprobe.parameters").as<std::vector<std::string>>(), " ");
    }
    config.loaded = config.wanted;
    config.loaded_version = config.wanted_version;
  }
  const std::string prefix = fmt::format("kmm.node.kubernetes.io/{}.{}.", space, name);
  const bool ready = !config.loaded.is_null();
  if (ready == machine.labels().contains(prefix + "ready")) return;
  const Json labels =
      object({{prefix + "ready", ready ? Json("") : Json()},
              {prefix + "version.ready", ready ? Json(config.loaded_version) : Json()}});
  client_.patch({kinds::node, "", machine.name()},
                object({{"metadata", object({{"labels", labels}})}}));
}

void KmmModel::rebooted(const std::string& node) {
  for (auto& [name, state] : modules_) state.nodes[node].loaded = Json();
}

void KmmModel::tick(Machines& machines) {
  const bool can_schedule = std::ranges::any_of(
      machines, [](const auto& machine) { return !machine.second.repels(Json()); });
  for (const Json& module : client_.list({names::kmm_module, space})) {
    const std::string name = text_at(module, "metadata.name");
    const auto set_finalizers = [&](const Json& finalizers) {
      client_.patch({names::kmm_module, space, name},
                    object({{"metadata", object({{"finalizers", finalizers}})}}));
    };
    const bool deleted = module["metadata"].contains("deletionTimestamp");
    if (!deleted && !module["metadata"].contains("finalizers"))
      set_finalizers(list({module_finalizer}));
    ModuleState& state = modules_[name];
    for (const auto& [node, machine] : machines) configure(module, state, machine, can_schedule);
    build(state, can_schedule);
    report(name, state);
    for (auto& [node, machine] : machines) work(name, state.nodes[node], machine);
    const auto in_use = [](const auto& node) { return !node.second.loaded.is_null(); };
    if (deleted && std::ranges::none_of(state.nodes, in_use)) {
      set_finalizers(list({}));
      if (!is_amds_fork) client_.remove({names::kmm_images, space, name});
      modules_.erase(name);
    }
  }
}

}  // namespace gpuyard::simulation
