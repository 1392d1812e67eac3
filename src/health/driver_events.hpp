#pragma once

#include "base/helper.hpp"
#include "node/log_events.hpp"

namespace gpuyard::health {

/// This class collects the faults that the GPUs' drivers report from its construction on. They need
/// no privilege, and stand in for the kernel log. The drivers are asked in the helper process.
class DriverEvents {
 public:
  /// Returns once the subscriptions stand. Throws Timeout, or Error if the helper fails.
  DriverEvents(const Root& root, const std::vector<Gpu>& gpus, Deadline deadline);

  /// Returns the events so far, each kind once, and waits briefly for any that are on their way.
  /// Throws Error if the helper has failed.
  std::vector<node::LogEvent> take();

  /// Does the same, and waits only until the deadline.
  std::vector<node::LogEvent> take(Deadline settled);

 private:
  HelperCall call_;
};

/// This is the helper's side of DriverEvents. It returns when the caller has gone.
void serve_driver_events(const Json& request);

}  // namespace gpuyard::health
