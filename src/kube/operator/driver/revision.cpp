#include "kube/operator/driver/revision.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"

namespace gpuyard::kube_operator {
namespace {

constexpr std::string_view suffix_mark = "_r";
constexpr std::size_t suffix_digits = 8;
constexpr std::size_t suffix_size = suffix_mark.size() + suffix_digits;
constexpr std::size_t max_label_size = 63;

std::string replaced(std::string text, std::string_view mark, const std::string& value) {
  for (auto at = text.find(mark); at != std::string::npos;
       at = text.find(mark, at + value.size())) {
    text.replace(at, mark.size(), value);
  }
  return text;
}

/// Returns the settings that the node's version label stands for, or "" if they are unknown.
std::string recorded_settings(const Node& node, const std::string& revision) {
  const std::string note = node.annotation(names::driver_settings);
  return note.starts_with(revision + ' ') ? note.substr(revision.size() + 1) : "";
}

}  // namespace

std::string kernel_of(const Node& node) {
  return node.kernel.substr(0, node.kernel.size() - (node.kernel.ends_with('+') ? 1 : 0));
}

const Json& mapping_for(const Json& module, const std::string& kernel) {
  static const Json none;
  for (const Json& mapping : at(module, "spec.moduleLoader.container.kernelMappings").items()) {
    // The only expression that either operator writes matches every kernel.
    if (text_at(mapping, "literal") == kernel || mapping.contains("regexp")) return mapping;
  }
  return none;
}

std::string expand_image(std::string image, const ConfigName& config, const std::string& kernel) {
  const std::string xyz = kernel.substr(0, kernel.find_first_not_of("0123456789."));
  auto parts = split(xyz, '.');
  parts.resize(3);
  const std::string full = replaced(kernel, "+", "_");
  // A name comes before those that it starts with.
  for (const auto& [variable, value] : std::vector<std::pair<const char*, std::string>>{
           {"MOD_NAMESPACE", config.space},
           {"MOD_NAME", config.name},
           {"KERNEL_FULL_VERSION", full},
           {"KERNEL_VERSION", full},
           {"KERNEL_XYZ", fmt::format("{}.{}.{}", parts[0], parts[1], parts[2])},
           {"KERNEL_X", std::string(parts[0])},
           {"KERNEL_Y", std::string(parts[1])},
           {"KERNEL_Z", std::string(parts[2])}}) {
    image = replaced(image, fmt::format("${{{}}}", variable), value);
    image = replaced(image, fmt::format("${}", variable), value);
  }
  return image;
}

std::string revision_of(const Json& module) {
  return text_at(module, "spec.moduleLoader.container.version");
}

std::string driver_version(const std::string& revision) {
  const std::size_t mark = revision.rfind(suffix_mark);
  const bool suffixed = mark != std::string::npos && mark + suffix_size == revision.size();
  return suffixed ? revision.substr(0, mark) : revision;
}

const std::string& LoadSettings::of(const Node& node) {
  const std::string kernel = kernel_of(node);
  const auto [entry, fresh] = by_kernel_.try_emplace(kernel);
  if (!fresh) return entry->second;
  const Json& mapping = mapping_for(module_, kernel);
  if (mapping.is_null()) return entry->second;

  // The version ends a tag of amd.com, and starts one of amd.io.
  const std::string version = driver_version(revision_of(module_));
  std::string image = expand_image(text_at(mapping, "containerImage"), config_, kernel);
  if (image.ends_with('-' + version)) image.resize(image.size() - version.size());
  image = replaced(image, ':' + version + '-', ":-");

  const Json& modprobe = at(module_, "spec.moduleLoader.container.modprobe");
  const bool insecure = at(mapping, "registryTLS.insecure") == Json(true) ||
                        at(mapping, "registryTLS.insecureSkipTLSVerify") == Json(true);
  const Json settings =
      list({image, insecure, mapping["inTreeModulesToRemove"], modprobe["moduleName"],
            modprobe["modulesLoadingOrder"], modprobe["parameters"], modprobe.contains("args"),
            at(modprobe, "args.load"), at(modprobe, "args.unload")});
  return entry->second = digest(settings.dump());
}

void LoadSettings::record(Node& node) {
  const std::string revision = node.label(config_.version_label());
  if (revision.empty()) {
    node.annotations.erase(names::driver_settings);
  } else if (revision == revision_of(module_) || recorded_settings(node, revision).empty()) {
    // Of an earlier revision that was never recorded, only the version is taken to differ.
    node.annotations[names::driver_settings] = revision + ' ' + of(node);
  }
}

bool LoadSettings::are_loaded_on(const Node& node) {
  const std::string loaded = recorded_settings(node, node.label(config_.version_label()));
  return !loaded.empty() && loaded == of(node);
}

std::string choose_revision(const ConfigName& config, const Json& wanted,
                            const std::vector<Node*>& nodes, bool module_exists) {
  const std::string version = revision_of(wanted);
  const std::string label = config.version_label();
  LoadSettings settings(config, wanted);
  std::map<std::string, int> holders;
  std::set<std::string> unsafe;
  for (const Node* node : nodes) {
    const std::string revision = node->label(label);
    if (revision.empty()) continue;
    if (driver_version(revision) == version) ++holders[revision];
    const std::string loaded = recorded_settings(*node, revision);
    if (module_exists && !loaded.empty() && loaded != settings.of(*node)) unsafe.insert(revision);
  }
  std::erase_if(holders, [&](const auto& held) { return unsafe.contains(held.first); });
  if (!holders.empty()) {
    return std::ranges::max_element(holders, {}, [](const auto& held) { return held.second; })
        ->first;
  }
  std::string revision = version;
  while (unsafe.contains(revision)) {
    revision = fmt::format("{}{}{}", version.substr(0, max_label_size - suffix_size), suffix_mark,
                           digest(revision).substr(0, suffix_digits));
  }
  return revision;
}

}  // namespace gpuyard::kube_operator
