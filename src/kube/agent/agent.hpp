#pragma once

#include <stop_token>

#include "gpuyard/root.hpp"
#include "kube/agent/options.hpp"

namespace gpuyard::kube {

/// Throws InputError for options that the agent would refuse.
void check_options(const AgentOptions& options);

/// Serves the node until a stop is requested. It outlasts any failure of kubelet, the API server or
/// a GPU. Throws InputError for options that do not fit, and Unavailable where DRA cannot work.
void run_agent(const Root& root, const AgentOptions& options, const std::stop_token& stop);

/// Takes away what an agent with these options has written to the API server.
void remove_agent(const AgentOptions& options);

}  // namespace gpuyard::kube
