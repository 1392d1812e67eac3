#include "kube/operator/driver/module.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "kube/operator/driver/revision.hpp"
#include "kube/operator/driver/system.hpp"
#include "kube/operator/names.hpp"

namespace gpuyard::kube_operator {
namespace {

constexpr const char* default_version = "30.30";
/// amd.io's own default, which no kernel after RHEL 9.3's can build.
constexpr const char* first_operator_version = "el9-6.1.1";
/// SUSE has prebuilt this version for both of its releases, and AMD's operator defaults to it.
constexpr const char* suse_version = "31.30";
/// AMD's operator writes `args: {}`, which to KMM is another setting than no `args`. This
/// annotation of a Module keeps that spelling across edits.
constexpr const char* keeps_empty_args = "operator.gpuyard.io/empty-args";

Json named(const std::string& name) {
  return name.empty() ? Json() : object({{"name", name}});
}

/// KMM unloads the driver from a node that has any taint which the Module does not tolerate.
Json every_taint() {
  return list({object({{"operator", "Exists"}})});
}

std::string system_name_of(const Node& node) {
  return node.has(names::driver_os) ? node.label(names::driver_os)
                                    : system_name(node.os_image, node.kernel);
}

/// Systems whose names start with this prefix share one build for each kernel. An update of RHEL or
/// CoreOS changes the node's release before the kernel, and that must reload no driver.
std::string build_prefix(const System& system) {
  if (system.family == System::Family::deb) return system.name;
  return system.name.substr(0, system.name.find('-') + 1);
}

class Planner {
 public:
  Planner(const DeviceConfig& config, const ModuleContext& context, std::string version)
      : config_(config),
        driver_(config.driver),
        context_(context),
        live_(loads_driver(context.live) ? context.live : Json()) {
    plan_.version = std::move(version);
  }

  /// amd.io has one mapping for all kernels, and always builds in the Driver Toolkit.
  void add_to_any_kernel(const Node& node) {
    if (mappings_.empty()) {
      Json mapping = object({{"regexp", "^.+$"}});
      const std::string image =
          !driver_.image.empty()
              ? driver_.image
              : fmt::format("{}/$MOD_NAMESPACE/amd_gpu_kmm_modules:{}-$KERNEL_VERSION",
                            names::internal_registry, plan_.version);
      if (const auto coreos = system_named("coreos-9.0"); coreos && context_.openshift) {
        mapping.set("build", build(*coreos, "dockerfile-" + config_.name, image));
      }
      mappings_[""] = finished(mapping, image, node);
    }
    record(node, mappings_[""]);
  }

  void add_by_kernel(const Node& node) {
    const std::string name = system_name_of(node);
    const std::string kernel = kernel_of(node);
    const auto system = system_named(name);
    if (!system || kernel.empty()) {
      return refuse(node, fmt::format("there is no driver build for \"{}\"",
                                      node.has(names::driver_os) ? name : node.os_image));
    }
    const auto first = systems_.try_emplace(kernel, name).first;
    if (!first->second.starts_with(build_prefix(*system))) {
      return refuse(node, fmt::format("its kernel {} also runs on {}, and KMM tells nodes apart by "
                                      "kernel alone",
                                      kernel, first->second));
    }
    if (!mappings_.contains(kernel)) {
      const std::string image = image_for(*system, node);
      const Json how = build(*system, fmt::format("dockerfile-{}-{}", config_.name, name), image);
      mappings_[kernel] = finished(
          object({{"literal", kernel}, {"build", how}, {"sign", signing(*system, kernel)}}), image,
          node);
    }
    virtual_gpus_ = virtual_gpus_ || node.has(names::virtual_gpu_feature);
    record(node, mappings_[kernel]);
  }

  void refuse(const Node& node, std::string_view why) {
    plan_.unsupported[node.name] = fmt::format(
        "{}; label the node {}={} to use the driver it has, or name a system to build for, such "
        "as ubuntu-24.04",
        why, names::driver_os, names::in_tree);
  }

  /// `holders` are all the nodes that KMM is asked to keep a driver on.
  DriverPlan finish(const std::vector<Node*>& holders) && {
    plan_.revision = plan_.version;
    if (mappings_.empty()) return std::move(plan_);
    for (const Node* node : holders) {
      // KMM unloads the driver from a node whose kernel has no mapping.
      const Json& mapping = mapping_for(live_, kernel_of(*node));
      if (mapping.contains("literal")) mappings_.try_emplace(kernel_of(*node), mapping);
    }
    for (const auto& [name, text] : dockerfiles_) {
      plan_.children.push_back({kube_api::kinds::config_map, name,
                                object({{"metadata", config_.child_metadata("driver")},
                                        {"data", object({{"dockerfile", text}})}})});
    }
    if (!live_.is_null()) choose_in_tree_removal(holders);
    plan_.revision = choose_revision(config_, module().body, holders, !context_.live.is_null());
    plan_.children.push_back(module());
    // The fork of KMM in AMD's chart disregards taints for a Module that has AMD's account.
    plan_.taints_unload =
        tolerations() != every_taint() && !account().starts_with("amd-gpu-operator");
    return std::move(plan_);
  }

 private:
  [[nodiscard]] std::string image_for(const System& system, const Node& node) const {
    const std::string repository =
        !driver_.image.empty()
            ? driver_.image
            : fmt::format("{}/$MOD_NAMESPACE/{}",
                          context_.openshift ? names::internal_registry : "image-registry:5000",
                          names::driver_image);
    const std::string kernel = kernel_of(node);
    std::string image = text_at(mapping_for(live_, kernel), "containerImage");
    if (system.family != System::Family::deb &&
        image.starts_with(repository + ':' + build_prefix(system)) &&
        image.ends_with('-' + plan_.version)) {
      return image;
    }
    // A tag cannot hold the plus sign that some kernels have, and not every KMM replaces it.
    const std::string variable = "${KERNEL_FULL_VERSION}";
    return fmt::format("{}:{}-{}-{}", repository, tag_prefix(system, node.os_image),
                       contains(kernel, "+") ? expand_image(variable, config_, kernel) : variable,
                       plan_.version);
  }

  void record(const Node& node, const Json& mapping) {
    const std::string kernel = kernel_of(node);
    std::string& image = images_[kernel];
    if (image.empty()) image = expand_image(text_at(mapping, "containerImage"), config_, kernel);
    plan_.uses_internal_registry = image.starts_with(names::internal_registry);
    plan_.images[node.name] = image;
  }

  [[nodiscard]] Json finished(Json mapping, const std::string& image, const Node& node) const {
    mapping.set("containerImage", image).set("registryTLS", driver_.registry_tls);
    // With the in-tree module in place, modprobe would do nothing and report success. But AMD's
    // operator does not have it removed, and asking for that now would reload a driver in use.
    const Json& live = mapping_for(live_, kernel_of(node));
    if (!live.is_null()) {
      mapping.set("inTreeModuleToRemove", live["inTreeModuleToRemove"]);
      mapping.set("inTreeModulesToRemove", live["inTreeModulesToRemove"]);
    } else if (!context_.live.is_null() || !node.has(config_.version_label())) {
      mapping.set("inTreeModulesToRemove", list({names::driver_module}));
    }
    return without_blanks(mapping);
  }

  /// A Module from AMD's operator leaves the in-tree driver in place, so after an upgrade's reboot
  /// KMM would report that one as the new version. Each new version therefore has it removed, and a
  /// version that nodes have loaded without that setting stays as it is.
  void choose_in_tree_removal(const std::vector<Node*>& holders) {
    constexpr const char* field = "inTreeModulesToRemove";
    auto chosen = mappings_;
    for (auto& [kernel, mapping] : mappings_) mapping = without_blanks(mapping.set(field, Json()));
    LoadSettings without_removal(config_, module().body);
    std::set<std::string> loaded;
    for (const Node* node : holders) {
      const std::string kernel = config_.kind == names::amd_io ? "" : kernel_of(*node);
      if (driver_version(node->label(config_.version_label())) != plan_.version ||
          !chosen.contains(kernel))
        continue;
      loaded.insert(kernel);
      if (without_removal.are_loaded_on(*node)) chosen[kernel] = mappings_[kernel];
    }
    for (auto& [kernel, mapping] : chosen) {
      if (!loaded.contains(kernel) && !mapping.contains("inTreeModuleToRemove"))
        mapping.set(field, list({names::driver_module}));
    }
    mappings_ = std::move(chosen);
  }

  [[nodiscard]] Json build_arguments(const System& system, bool from_source) const {
    const std::string& registry =
        driver_.base_registry.empty() ? system.registry : driver_.base_registry;
    Labels arguments{{"BASE_IMAGE", registry + '/' + system.image},
                     {"DRIVERS_VERSION", plan_.version}};
    if (from_source) {
      arguments.insert(
          {{"SOURCE_IMAGE_REPO", driver_.source_repository}, {"RHEL_VERSION", system.release}});
    } else if (system.family != System::Family::suse_prebuilt) {
      arguments.insert({{"REPO_URL", driver_.repository_url},
                        {"PACKAGE_REPO_URL", driver_.package_url},
                        {"GPG_KEY_URL", driver_.key_url}});
    }
    if (system.family != System::Family::el && system.family != System::Family::coreos) {
      arguments["RELEASE"] = system.release;
    }
    std::erase_if(arguments, [](const auto& argument) { return argument.second.empty(); });
    return Json::array(arguments, [](const auto& argument) {
      return object({{"name", argument.first}, {"value", argument.second}});
    });
  }

  /// KMM goes on trying an unfinished image that the Module no longer names, and has one build for
  /// each kernel, whose result it credits to every image. A new name for the Dockerfile's ConfigMap
  /// leaves the abandoned image with nothing to build from.
  [[nodiscard]] std::string config_map_name(const std::string& plain, const Json& arguments,
                                            const std::string& image) const {
    std::string earlier;
    for (const Json& mapping : at(live_, "spec.moduleLoader.container.kernelMappings").items()) {
      std::string name = text_at(mapping, "build.dockerfileConfigMap.name");
      if (name != plain && !name.starts_with(plain + '-')) continue;
      if (text_at(mapping, "containerImage") == image &&
          equivalent(at(mapping, "build.buildArgs"), arguments)) {
        return name;
      }
      if (earlier.empty()) earlier = std::move(name);
    }
    if (earlier.empty()) return plain;
    if (context_.unfinished_images.empty()) return earlier;
    return plain + '-' + digest(earlier + arguments.dump() + driver_.image).substr(0, 8);
  }

  /// The user's text goes in as arguments, and never into the Dockerfile. OpenShift's KMM replaces
  /// a build only when the Dockerfile changes, so a comment there follows the arguments and the
  /// repository.
  Json build(const System& system, const std::string& plain_name, const std::string& image) {
    const bool from_source = driver_.from_source_image && system.family == System::Family::coreos;
    const Json arguments = build_arguments(system, from_source);
    const std::string config_map = config_map_name(plain_name, arguments, image);
    dockerfiles_.try_emplace(config_map,
                             fmt::format("# Driver {}, build settings {}\n{}", plan_.version,
                                         digest(arguments.dump() + driver_.image),
                                         dockerfile(system.family, from_source)));
    return without_blanks(object({{"dockerfileConfigMap", named(config_map)},
                                  {"buildArgs", arguments},
                                  {"baseImageRegistryTLS", driver_.base_registry_tls}}));
  }

  [[nodiscard]] Json signing(const System& system, const std::string& kernel) const {
    if (driver_.key_secret.empty()) return {};
    const char* directory =
        system.family == System::Family::suse_prebuilt ? "updates/dkms" : "extra";
    return without_blanks(object(
        {{"keySecret", named(driver_.key_secret)},
         {"certSecret", named(driver_.certificate_secret)},
         {"filesToSign", list({fmt::format("/opt/lib/modules/{}/{}/*.ko", kernel, directory)})},
         {"unsignedImageRegistryTLS", driver_.registry_tls}}));
  }

  [[nodiscard]] Json modprobe(bool empty_args) const {
    // KMM unloads these with the driver. One that stayed would serve the next version too.
    const Json order =
        context_.openshift ? Json() : list({names::driver_module, "amdttm", "amdkcl"});
    Json result = object({{"moduleName", names::driver_module},
                          {"modulesLoadingOrder", order},
                          {"firmwarePath", "firmwareDir/updates"}});
    // What no field of the DeviceConfig sets stays as the nodes have it.
    if (!live_.is_null()) result = at(live_, "spec.moduleLoader.container.modprobe");
    // AMD's operator has this default, without which the driver does not load in a guest.
    const bool guest_default = driver_.parameters.empty() && virtual_gpus_;
    result.set("parameters", guest_default ? list({"ip_block_mask=0x7f"}) : driver_.parameters);
    result.set("args", without_blanks(object({{"load", driver_.load_arguments},
                                              {"unload", driver_.unload_arguments}})));
    result = without_blanks(result);
    if (empty_args && !result.contains("args")) result.set("args", object());
    return result;
  }

  [[nodiscard]] bool has_abandoned_builds() const {
    const auto abandoned = [&](const std::string& image) {
      return std::ranges::none_of(images_, [&](const auto& one) { return one.second == image; });
    };
    return at(live_, "metadata.annotations").contains(names::abandoned_builds) ||
           std::ranges::any_of(context_.unfinished_images, abandoned);
  }

  [[nodiscard]] bool keeps_scheduling() const {
    return context_.tolerations_are_fixed && !live_.is_null();
  }

  [[nodiscard]] Json tolerations() const {
    return keeps_scheduling() ? at(live_, "spec.tolerations") : every_taint();
  }

  [[nodiscard]] std::string account() const {
    const std::string live = text_at(live_, "spec.moduleLoader.serviceAccountName");
    return keeps_scheduling() && !live.empty() ? live : names::driver_account;
  }

  [[nodiscard]] Child module() const {
    const bool empty_args = at(live_, "spec.moduleLoader.container.modprobe.args") == object() ||
                            at(live_, "metadata.annotations").contains(keeps_empty_args);
    const Json container =
        object({{"version", plan_.revision},
                {"modprobe", modprobe(empty_args)},
                {"kernelMappings",
                 Json::array(mappings_, [](const auto& entry) { return entry.second; })}});
    const Json spec = without_blanks(object(
        {{"selector", module_selector(config_)},
         {"imageRepoSecret", named(driver_.secret)},
         {"tolerations", tolerations()},
         {"moduleLoader", object({{"serviceAccountName", account()}, {"container", container}})}}));
    const Json annotations =
        without_blanks(object({{keeps_empty_args, empty_args ? "true" : ""},
                               {names::abandoned_builds, has_abandoned_builds() ? "true" : ""}}));
    const Json metadata = config_.child_metadata("driver").set("annotations", annotations);
    return {names::kmm_module, config_.name, object({{"metadata", metadata}, {"spec", spec}})};
  }

  const DeviceConfig& config_;
  const DriverSpec& driver_;
  const ModuleContext& context_;
  Json live_;  ///< This is null unless the live Module loads the driver.
  DriverPlan plan_;
  bool virtual_gpus_ = false;
  std::map<std::string, Json> mappings_;  ///< by kernel
  Labels systems_;                        ///< by kernel
  Labels images_;                         ///< by kernel
  Labels dockerfiles_;                    ///< by ConfigMap
};

std::string choose_version(const DeviceConfig& config, const std::vector<Node*>& nodes,
                           const Json& live) {
  if (!config.driver.version.empty()) return config.driver.version;
  if (!revision_of(live).empty()) return driver_version(revision_of(live));
  std::map<std::string, int> on_nodes;
  bool recent_kernels = false;
  bool suse = false;
  for (const Node* node : nodes) {
    const std::string revision = node->label(config.version_label());
    if (!revision.empty()) ++on_nodes[driver_version(revision)];
    const std::string release = enterprise_release(node->kernel);
    recent_kernels |= !release.empty() && release != "9.0" && release != "9.2" && release != "9.3";
    const auto system = system_named(system_name_of(*node));
    suse |= system && system->family == System::Family::suse_prebuilt;
  }
  if (!on_nodes.empty()) {
    return std::ranges::max_element(on_nodes, {}, [](const auto& one) { return one.second; })
        ->first;
  }
  if (config.kind == names::amd_io && !recent_kernels) return first_operator_version;
  return suse ? suse_version : default_version;
}

}  // namespace

bool loads_driver(const Json& module) {
  return text_at(module, "spec.moduleLoader.container.modprobe.moduleName") == names::driver_module;
}

Json module_selector(const ConfigName& config) {
  return object({{names::driver_label, config.id()}});
}

DriverPlan plan_driver(const DeviceConfig& config, const std::vector<Node*>& nodes,
                       const ModuleContext& context) {
  Planner planner(config, context, choose_version(config, nodes, context.live));
  const auto has_driver = [label = config.version_label()](const Node* node) {
    return node->has(label) || node->annotations.contains(names::upgrade_progress);
  };
  // A node that has the driver keeps its mapping, whatever joins the cluster.
  std::vector<Node*> in_order = nodes;
  const auto others = std::ranges::stable_partition(in_order, has_driver);
  for (const Node* node : in_order) {
    if (node->label(names::driver_os) == names::in_tree) continue;
    if (!node->architecture.empty() && node->architecture != "amd64") {
      planner.refuse(*node, "AMD packages no driver for " + node->architecture);
    } else if (config.kind == names::amd_io) {
      planner.add_to_any_kernel(*node);
    } else {
      planner.add_by_kernel(*node);
    }
  }
  std::vector<Node*> holders(in_order.begin(), others.begin());
  holders.insert(holders.end(), context.leaving.begin(), context.leaving.end());
  return std::move(planner).finish(holders);
}

}  // namespace gpuyard::kube_operator
