#include "node/cdi.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "host/parse.hpp"
#include "node/units.hpp"
#include "node/vendor.hpp"

namespace gpuyard::node {
namespace {

/// The first release that lets a device's name start with a digit.
constexpr const char* cdi_version = "0.5.0";

struct NamedFiles {
  std::string name;
  std::vector<std::string> files;
};

/// Only paths are given. The runtime looks up the numbers, which change from boot to boot.
Json edits_for(const std::vector<std::string>& files) {
  const auto node_of = [](const std::string& file) { return Json::object({{"path", file}}); };
  return Json::object({{"deviceNodes", Json::array(files, node_of)}});
}

/// A vendor with a container toolkit writes its own spec, which also mounts its libraries.
const VendorTraits& vendor_without_spec(const Inventory& inventory) {
  std::vector<std::string> names;
  for (const GpuVendor* vendor : vendors()) {
    const VendorTraits& traits = vendor->traits();
    if (!traits.cdi_command.empty()) continue;
    names.emplace_back(traits.display_name);
    for (const Gpu& gpu : inventory.gpus) {
      if (gpu.vendor == traits.id && !gpu.units.empty() &&
          !device_files(gpu, gpu.units[0]).empty()) {
        return traits;
      }
    }
  }
  throw Unavailable(
      fmt::format("no {} GPU is ready for compute; see gpuyard doctor", join(names, " or ")));
}

/// Returns each word of a JSON or YAML text that holds `piece`, from the piece on.
std::set<std::string> words_from(const std::string& text, std::string_view piece) {
  std::set<std::string> found;
  for (auto at = text.find(piece); at != std::string::npos;
       at = text.find(piece, at + piece.size()))
    found.insert(
        text.substr(at, std::min<std::size_t>(text.find_first_of(" \t\r\n\"',:]}", at) - at, 200)));
  return found;
}

/// A vendor's own spec mounts the driver's libraries by their full version.
std::optional<std::string> other_driver_in(const std::string& text, const VendorTraits& traits,
                                           const Gpu& gpu) {
  if (traits.libraries.empty() || !gpu.driver_version) return std::nullopt;
  const std::string stem = fmt::format("{}.so.", traits.libraries.front().name);
  auto files = words_from(text, stem);
  std::erase_if(files,
                [&](const std::string& file) { return !contains(file.substr(stem.size()), "."); });
  if (files.empty() || files.contains(stem + *gpu.driver_version)) return std::nullopt;
  return fmt::format("it mounts {}, and the driver is {}", *files.begin(), *gpu.driver_version);
}

/// Other tools number the devices in their own order, so names are compared only in a spec of ours.
std::optional<std::string> moved_device_in(const std::string& text,
                                           const Inventory& inventory) try {
  const Json spec = Json::parse(text, "the spec");
  const Json current = cdi_spec(inventory);
  if (spec["cdiVersion"] != current["cdiVersion"] ||
      spec["containerEdits"] != current["containerEdits"])
    return std::nullopt;
  for (const Json& device : spec["devices"].items()) {
    for (const Json& now : current["devices"].items()) {
      const auto files = [](const Json& one) { return words_from(one.dump(), "/dev/"); };
      if (device["name"] == now["name"] && files(device) != files(now))
        return fmt::format("its device {} no longer has the files of that GPU",
                           device["name"].dump());
    }
  }
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;  // It is YAML, or has another shape.
}

}  // namespace

std::vector<std::string> installed_cdi_specs(const Root& root) {
  std::vector<std::string> paths;
  for (const std::string directory : {"/etc/cdi/", "/run/cdi/"}) {
    for (const std::string& name : host::names_in(root, directory)) {
      if (name.ends_with(".json") || name.ends_with(".yaml")) paths.push_back(directory + name);
    }
  }
  return paths;
}

std::optional<std::string> stale_part_of(const std::string& text, Vendor vendor,
                                         const Inventory& inventory) {
  const std::string kind = cdi_kind(vendor);
  const auto gpu = std::ranges::find_if(
      inventory.gpus, [&](const Gpu& one) { return one.vendor == vendor && !one.units.empty(); });
  // The specs of Kubernetes' device plugins have longer kinds, and are written anew at each start.
  const bool of_kind = contains(text, ' ' + kind) || contains(text, '"' + kind + '"');
  if (!of_kind || gpu == inventory.gpus.end()) return std::nullopt;
  const VendorTraits& traits = traits_of(vendor);
  if (!traits.cdi_command.empty()) return other_driver_in(text, traits, *gpu);

  std::set<std::string> files;
  for (const Gpu& one : inventory.gpus) {
    for (const Unit& unit : one.units) files.insert(own_device_file(one, unit));
  }
  if (files.contains("")) return std::nullopt;
  for (const std::string& file : words_from(text, "/dev/dri/renderD")) {
    if (!files.contains(file))
      return fmt::format("it names {}, which no longer belongs to a GPU", file);
  }
  return moved_device_in(text, inventory);
}

std::string cdi_kind(Vendor vendor) {
  return fmt::format("{}.com/gpu", to_string(vendor));
}

Json cdi_spec(const Inventory& inventory) {
  require_whole_view(inventory);
  const VendorTraits& traits = vendor_without_spec(inventory);
  std::vector<NamedFiles> devices;
  std::vector<NamedFiles> by_uuid;
  NamedFiles all{"all"};
  for (const Gpu& gpu : inventory.gpus) {
    for (const Unit& unit : gpu.units) {
      const auto files = device_files(gpu, unit);
      if (gpu.vendor != traits.id || files.empty()) continue;
      devices.push_back({std::to_string(devices.size()), files});
      if (unit.uuid) by_uuid.push_back({*unit.uuid, files});
      all.files.insert(all.files.end(), files.begin(), files.end());
    }
  }
  for (const NamedFiles& device : by_uuid) {
    if (std::ranges::count(by_uuid, device.name, &NamedFiles::name) == 1) devices.push_back(device);
  }
  devices.push_back(std::move(all));

  const auto device_json = [](const NamedFiles& device) {
    return Json::object({{"name", device.name}, {"containerEdits", edits_for(device.files)}});
  };
  return Json::object({{"cdiVersion", cdi_version},
                       {"kind", cdi_kind(traits.id)},
                       {"devices", Json::array(devices, device_json)},
                       {"containerEdits", edits_for({std::string(traits.shared_device_file)})}});
}

}  // namespace gpuyard::node
