#pragma once

#include "kube/operator/config_pass.hpp"
#include "kube/operator/metrics.hpp"
#include "kube/operator/release.hpp"

namespace gpuyard::kube_operator {

/// The Reconciler compares the whole cluster with what the DeviceConfigs ask for, and writes the
/// differences. It keeps its state on the objects, so it can be stopped between any two writes.
class Reconciler {
 public:
  Reconciler(Cluster& cluster, const OperatorSettings& settings)
      : cluster_(cluster),
        workspace_(cluster, settings),
        release_(cluster, settings, workspace_.holders) {}

  /// Reconciles once, in time proportional to nodes times DeviceConfigs. Throws Unavailable.
  Outcome pass();

  [[nodiscard]] int node_count() const { return static_cast<int>(workspace_.nodes.size()); }
  [[nodiscard]] const std::vector<ConfigSummary>& summaries() const { return summaries_; }

 private:
  bool can_run(const Assignment& assignment);
  void serve(const Assignment& assignment, const std::vector<Child>& shared, Findings& findings);
  void report(const Assignment& assignment, Findings& findings);
  void write_status(const Assignment& assignment, const Findings& findings, const Json& status);
  void release_nodes(const std::vector<Assignment>& all);
  void finalize(const DeviceConfig& config, bool undiscover);

  Cluster& cluster_;
  Workspace workspace_;
  Release release_;
  std::vector<ConfigSummary> summaries_;
  /// This maps each DeviceConfig to a digest of the last status sent and of what the server kept,
  /// which is less under AMD's CRD.
  Labels statuses_;
};

/// Adds or removes the operator's finalizer, and returns the DeviceConfig as the server then has
/// it.
Json write_finalizer(const kube_api::Client& client, const kube_api::Ref& config,
                     const Json& source, bool present);

/// Says that these MachineConfigs stay, and how to remove them.
std::string machine_configs_left(const std::vector<std::string>& names);

}  // namespace gpuyard::kube_operator
