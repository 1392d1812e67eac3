#pragma once

// How the coordinator and `gpuyard fleet serve` talk. The request is JSON in a variable, in base64
// so that no engine expands it. Each answer is one line of output: the marker, and a JSON object.

#include <functional>

#include "base/json.hpp"
#include "gpuyard/prove.hpp"

namespace gpuyard::fleet {

inline constexpr const char* request_variable = "GPUYARD_FLEET_REQUEST";
inline constexpr std::string_view message_marker = "gpuyard-fleet: ";

/// What decides a node's results. The text of the peaks file goes along.
Json prove_settings(const ProveOptions& options);

/// The node's side: does what the variable asks.
void serve_request();

/// The two ends of a transfer between nodes. The first hands out the invitation that the second
/// needs, and the second returns a link's "verdict", speeds, "transport" and "detail".
void receive_link_test(const Json& request, const std::function<void(const std::string&)>& invite);
Json run_link_test(const Json& request);

}  // namespace gpuyard::fleet
