#pragma once

#include <optional>
#include <string>

#include "gpuyard/root.hpp"

namespace gpuyard::kube {

/// Returns the path of containerd's configuration if that certainly does not turn on CDI, which is
/// off by default in containerd 1.7. The file itself may be missing.
std::optional<std::string> containerd_config_without_cdi(const Root& root);

}  // namespace gpuyard::kube
