#pragma once

#include "health/driver_events.hpp"
#include "health/watch.hpp"
#include "host/guard.hpp"
#include "kube/agent/host/inventory_scan.hpp"
#include "kube/agent/options.hpp"
#include "kube/common/log.hpp"

namespace gpuyard::kube {

struct HostState {
  std::shared_ptr<const InventoryScan> scan;  ///< This is null until the first scan has ended.
  Diagnosis diagnosis;  ///< The diagnosis is the scan's, with what the samples have shown since.
  std::map<PciAddress, Sample> samples;
};

/// A host watch keeps a HostState current. It takes the latest samples at every poll, and scans the
/// node when anything has changed or the last scan has grown old. A slow scan holds up no poll.
class HostWatch {
 public:
  HostWatch(Root root, const AgentOptions& options);

  HostState poll();

  /// Returns whether a scan is under way, so that the next poll should come soon.
  [[nodiscard]] bool is_scanning() const { return scanning_.has_value(); }

 private:
  [[nodiscard]] bool scan_is_old() const;
  void start_scan_if_due();
  void collect_scan();
  void follow_scanned_gpus();
  void subscribe_to_events();
  [[nodiscard]] Diagnosis judge_events();

  Root root_;
  Seconds poll_interval_;
  bool wants_samples_;

  std::shared_ptr<const InventoryScan> scan_;
  std::optional<host::GuardedCall<InventoryScan>> scanning_;
  RetryLogger scan_logger_{"read the node"};
  Stopwatch since_scan_began_;
  std::size_t scanned_fingerprint_ = 0;
  bool health_changed_ = false;
  bool hardware_was_changing_ = false;

  std::optional<Sampler> sampler_;
  std::string sampled_;  ///< This text identifies the GPUs that the sampler was given.
  health::NodeWatch watch_;

  std::optional<health::DriverEvents> subscription_;
  std::vector<node::LogEvent> events_;
  RetryLogger events_logger_{"watch the driver's events"};
};

}  // namespace gpuyard::kube
