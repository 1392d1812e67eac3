#pragma once

namespace gpuyard {

/// Catches SIGINT, SIGTERM and SIGHUP once each, so that a second one still ends the process. nohup
/// keeps its effect. Returns a descriptor that is readable once one has come.
int end_on_signals();

/// Whether one of them has come since end_on_signals().
bool asked_to_end();

}  // namespace gpuyard
