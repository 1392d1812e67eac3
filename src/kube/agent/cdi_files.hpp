#pragma once

#include <filesystem>

#include "kube/agent/node_state.hpp"

namespace gpuyard::kube {

/// Returns the host's paths of all that a container needs for a device. The vendor's shared file
/// comes first.
std::vector<std::string> pod_device_files(const NodeState& node_state, const Device& device);

/// Writes a CDI spec of `kind`, whose devices are called `prefix` and their name, unless the file
/// already says that.
void write_cdi_spec(const std::filesystem::path& file, std::string_view kind,
                    const std::string& prefix, const NodeState& node_state,
                    const std::vector<const Device*>& devices);

/// Has the vendor's toolkit on the host write the spec for devices that no spec names, as older
/// toolkits do not by themselves. A file that the agent did not write is left alone. Throws Error.
void generate_missing_cdi_specs(const Root& root, const NodeState& node_state,
                                const std::filesystem::path& directory);

}  // namespace gpuyard::kube
