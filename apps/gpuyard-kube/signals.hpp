#pragma once

#include <stop_token>

namespace gpuyard::cli {

/// SIGTERM or SIGINT requests the stop, and a second one ends the process. SIGPIPE is ignored.
/// Call it once, before any other thread starts.
std::stop_token stop_on_signals();

}  // namespace gpuyard::cli
