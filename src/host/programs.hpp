#pragma once

#include "gpuyard/deadline.hpp"
#include "gpuyard/root.hpp"

namespace gpuyard::host {

/// Runs one of the host's own programs, by chroot if the host is mounted in a container, and
/// returns its standard output. Throws Unavailable if the root is not this machine, Error with the
/// program's last words if it fails, and Timeout.
std::string run_on_host(const Root& root, std::vector<std::string> command, Deadline deadline);

}  // namespace gpuyard::host
