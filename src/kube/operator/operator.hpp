#pragma once

#include "kube/operator/leader.hpp"
#include "kube/operator/metrics.hpp"
#include "kube/operator/settings.hpp"

namespace gpuyard::kube_operator {

/// An Operator is one replica of the operator.
class Operator {
 public:
  Operator(const kube_api::Client& client, OperatorSettings settings);

  /// Runs the replica until a stop is requested.
  void run(const std::stop_token& stop);

  /// These answer the health probes, and are thread-safe. A replica that waits to lead is ready
  /// too.
  [[nodiscard]] bool ready() const { return leader_.connected() && !syncing_; }
  [[nodiscard]] bool alive() const { return !stuck_after_.load().passed(); }
  [[nodiscard]] std::string metrics() const { return metrics_.text(); }

 private:
  void lead(const std::stop_token& stop);

  kube_api::Client client_;
  OperatorSettings settings_;
  Leader leader_;
  OperatorMetrics metrics_;
  std::atomic<bool> syncing_ = false;
  std::atomic<Deadline> stuck_after_{Deadline::never()};
};

/// Makes one pass that writes nothing, and returns what the operator would do to the cluster as it
/// stands. Throws Unavailable if the cluster cannot be read.
std::vector<Change> dry_run(const kube_api::Client& client, const OperatorSettings& settings);

/// Deletes the DeviceConfigs of the served namespaces, and waits until their nodes are cleared. It
/// does that work itself if no replica does. Returns a sentence for each thing that stays.
std::vector<std::string> uninstall(const kube_api::Client& client, const OperatorSettings& settings,
                                   const std::stop_token& stop);

}  // namespace gpuyard::kube_operator
