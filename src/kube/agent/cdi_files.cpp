#include "kube/agent/cdi_files.hpp"

#include <fmt/format.h>

#include <set>

#include "base/environment.hpp"
#include "base/file.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "host/programs.hpp"
#include "node/vendor.hpp"

namespace gpuyard::kube {

std::vector<std::string> pod_device_files(const NodeState& node_state, const Device& device) {
  auto files = device_files(node_state.gpu_of(device), node_state.unit_of(device));
  const auto shared = node::traits_of(node_state.gpu_of(device).vendor).shared_device_file;
  if (!shared.empty()) files.emplace(files.begin(), shared);
  return files;
}

void write_cdi_spec(const std::filesystem::path& file, std::string_view kind,
                    const std::string& prefix, const NodeState& node_state,
                    const std::vector<const Device*>& devices) {
  const auto node_of = [](const std::string& path) {
    return Json::object({{"path", path}, {"permissions", "rw"}});
  };
  const auto entry_of = [&](const Device* device) {
    const Json nodes = Json::array(pod_device_files(node_state, *device), node_of);
    return Json::object({{"name", prefix + device->name},
                         {"containerEdits", Json::object({{"deviceNodes", nodes}})}});
  };
  // containerd 1.7.0 reads no later version.
  const std::string text =
      Json::object(
          {{"cdiVersion", "0.5.0"}, {"kind", kind}, {"devices", Json::array(devices, entry_of)}})
          .pretty();
  if (read_file(file, text.size()) == text) return;
  create_directories(file.parent_path());
  replace_file(file, text, 0644);
}

void generate_missing_cdi_specs(const Root& root, const NodeState& node_state,
                                const std::filesystem::path& directory) {
  constexpr std::string_view mark = "# Written by gpuyard's agent, with the vendor's toolkit.\n";
  std::set<Vendor> lacking;
  for (const Finding& finding : node_state.findings) {
    if (finding.id != "cdi-spec-missing" || !finding.gpu) continue;
    lacking.insert(node_state.scan->inventory.find(*finding.gpu)->vendor);
  }
  for (const Vendor vendor : lacking) {
    // A newer toolkit writes the same name, so that the two can never conflict.
    const auto file = directory / fmt::format("{}.yaml", to_string(vendor));
    const auto present = read_file(file, Root::max_file_bytes);
    if (!present.is(Absence::Cause::missing) && !present.value_or("").starts_with(mark)) continue;
    require_permission_to_change("write " + file.native());
    // Without its last word, which names a file, the command prints the spec.
    const auto command = words(node::traits_of(vendor).cdi_command);
    const std::string spec =
        host::run_on_host(root, {command.begin(), command.end() - 1}, Deadline::after(Seconds(60)));
    create_directories(directory);
    replace_file(file, std::string(mark) + spec, 0644);
  }
}

}  // namespace gpuyard::kube
