#include "kube/operator/config/device_config.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "kube/operator/config/spec_reader.hpp"

namespace gpuyard::kube_operator {
namespace {

/// KMM's longest label has room for no more.
constexpr std::size_t max_kmm_name = 39;
/// Leaves room for "-metrics-exporter" in the name of a Service.
constexpr std::size_t max_name = 46;

std::string_view group_of(const kube_api::Kind& kind) {
  return split(kind.api_version, '/').front();
}

bool is_label_value(std::string_view text) {
  const auto alphanumeric = [](unsigned char c) { return c < 128 && std::isalnum(c) != 0; };
  const auto allowed = [&](char c) { return alphanumeric(c) || c == '.' || c == '-' || c == '_'; };
  return text.empty() || (text.size() <= 63 && alphanumeric(text.front()) &&
                          alphanumeric(text.back()) && std::ranges::all_of(text, allowed));
}

std::string annotation_of(const DeviceConfig& config, const char* key) {
  return to_lower(trim(value_of(labels_from(at(config.source, "metadata.annotations")), key)));
}

void read_blacklist(DeviceConfig& config, bool openshift) {
  DriverSpec& driver = config.driver;
  const std::string value = annotation_of(config, names::blacklist_annotation);
  driver.machine_config = !value.empty() && value != "false";
  if (driver.machine_config && value != "true") {
    for (const auto pool : split(value, ',')) driver.machine_config_pools.emplace_back(trim(pool));
  }
  constexpr const char* in_use = "the in-tree driver is the one in use";
  if (driver.blacklist && !driver.out_of_tree) {
    config.ignored.push_back(fmt::format("spec.driver.blacklist ({})", in_use));
    driver.blacklist = false;
  }
  if (driver.machine_config && !(openshift && driver.out_of_tree)) {
    config.ignored.push_back(
        fmt::format("{} ({})", names::blacklist_annotation,
                    driver.out_of_tree
                        ? "a MachineConfig needs OpenShift; KMM unloads the in-tree driver instead"
                        : in_use));
    driver.machine_config = false;
  }
}

void check_names(const DeviceConfig& config) {
  if (config.name.size() > max_name) {
    throw InputError(fmt::format("the name is longer than the limit of {} characters", max_name));
  }
  if (config.driver.out_of_tree && !config.fits_kmm()) {
    throw InputError(fmt::format(
        "namespace and name together are longer than KMM's limit of {} characters", max_kmm_name));
  }
}

}  // namespace

std::optional<ConfigName> ConfigName::parse(std::string_view key) {
  const auto parts = split(key, '/');
  for (const auto& kind : {names::amd_com, names::amd_io}) {
    if (parts.size() == 3 && parts[0] == group_of(kind) && !parts[1].empty() && !parts[2].empty()) {
      return ConfigName{kind, std::string(parts[1]), std::string(parts[2])};
    }
  }
  return std::nullopt;
}

std::string ConfigName::key() const {
  return fmt::format("{}/{}/{}", group_of(kind), space, name);
}

std::string ConfigName::id() const {
  return digest(key());
}

std::string ConfigName::version_label() const {
  return fmt::format("kmm.node.kubernetes.io/version-module.{}.{}", space, name);
}

std::string ConfigName::ready_label() const {
  return fmt::format("kmm.node.kubernetes.io/{}.{}.ready", space, name);
}

std::string ConfigName::ready_version_label() const {
  return fmt::format("kmm.node.kubernetes.io/{}.{}.version.ready", space, name);
}

bool ConfigName::fits_kmm() const {
  return space.size() + name.size() <= max_kmm_name;
}

Json DeviceConfig::child_metadata(const std::string& component) const {
  const Json owner = object({{"apiVersion", kind.api_version},
                             {"kind", kind.name},
                             {"name", name},
                             {"uid", at(source, "metadata.uid")},
                             {"controller", true}});
  Json metadata = object({{"labels", object({{"app.kubernetes.io/name", "gpuyard"},
                                             {names::managed_by, names::manager},
                                             {names::component, component},
                                             {names::config_label, id()}})}});
  if (component != "driver" && !source.is_null()) metadata.set("ownerReferences", list({owner}));
  return metadata;
}

std::string read_version(SpecReader& spec, const std::string& path) {
  std::string version = spec.text(path);
  if (!is_label_value(version)) {
    spec.refuse(path, "a version has at most 63 letters, digits, dots, dashes and underscores");
  }
  return version;
}

DeviceConfig read_device_config(const kube_api::Kind& kind, const Json& source, bool openshift) {
  DeviceConfig config;
  config.kind = kind;
  config.space = text_at(source, "metadata.namespace");
  config.name = text_at(source, "metadata.name");
  config.source = source;
  try {
    SpecReader spec(source["spec"], "spec");
    config.selector = spec.labels("selector");
    if (config.selector.empty()) {
      config.selector = {{kind == names::amd_io ? names::pci_feature : names::gpu_feature, "true"}};
    }
    if (kind == names::amd_io) {
      read_amd_io_spec(spec, config, openshift);
    } else {
      read_amd_com_spec(spec, config);
    }
    read_blacklist(config, openshift);
    config.agent.runtime_class = annotation_of(config, names::runtime_class_annotation);
    check_names(config);
    for (auto& path : spec.unread()) config.ignored.push_back(std::move(path));
  } catch (const InputError& error) {
    config.invalid = error.what();
  }
  return config;
}

}  // namespace gpuyard::kube_operator
