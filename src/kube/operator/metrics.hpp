#pragma once

#include <mutex>

#include "kube/operator/assignment.hpp"

namespace gpuyard::kube_operator {

/// A ConfigSummary holds what the operator's metrics say about one DeviceConfig.
struct ConfigSummary {
  ConfigSummary(const Assignment& assignment, const Json& status);

  ConfigName name;
  bool ready = false;
  bool error = false;
  std::string reason;
  std::map<std::string, int> nodes;  ///< This counts the DeviceConfig's nodes in each state.
};

/// OperatorMetrics holds the operator's own metrics. It is thread-safe.
class OperatorMetrics {
 public:
  /// A replica that does not lead says nothing about the DeviceConfigs.
  void set_leading(bool leading);
  void add_pass(Seconds took, bool failed, std::vector<ConfigSummary> configs);

  /// Returns the page in Prometheus's text format.
  [[nodiscard]] std::string text() const;

 private:
  mutable std::mutex mutex_;
  bool leading_ = false;
  double passes_ = 0;
  double failed_passes_ = 0;
  Seconds busy_{0};
  std::vector<ConfigSummary> configs_;
};

}  // namespace gpuyard::kube_operator
