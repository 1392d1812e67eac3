#pragma once

#include "kube/operator/driver/images.hpp"
#include "kube/operator/settings.hpp"
#include "kube/operator/upgrade/gpu_holders.hpp"
#include "kube/operator/upgrade/node_work.hpp"

namespace gpuyard::kube_operator {

/// ClusterWork does a rollout's work on pods. It lists users' pods for one node at a time, so the
/// operator keeps none of them in memory.
class ClusterWork final : public NodeWork {
 public:
  struct Parts {
    const Api& api;
    const DeviceConfig& config;
    const OperatorSettings& settings;
    Children& children;
    GpuHolders& holders;
    const DriverPlan& plan;
    const DriverImages& images;
    bool only_node = false;  ///< The cluster has no other node for the pods.
  };

  explicit ClusterWork(const Parts& parts) : parts_(parts) {}

  bool busy(const Node& node) override;
  std::string drain(const Node& node, Drain how) override;
  bool image_exists(const Node& node) override;
  std::optional<std::string> kmm_worker(const Node& node) override;
  Agent agent(const Node& node) override;
  std::int64_t offered_gpus(const Node& node) override;
  void request_reboot(const Node& node) override;
  void end_reboot(const Node& node) override;

  /// Returns the pods that a drain would have to evict, for a dry run.
  [[nodiscard]] std::string describe_drain(const Node& node, bool reboot) const;

  /// Returns whether a user's pod has held something up. No mirror shows when that ends.
  [[nodiscard]] bool waits_for_pods() const { return waits_for_pods_; }

 private:
  [[nodiscard]] std::vector<Json> must_leave(const Node& node, bool reboot) const;
  [[nodiscard]] std::string why_not_evictable(const Json& pod) const;
  [[nodiscard]] std::string evict(const Json& pod, bool only_ask) const;

  Parts parts_;
  bool waits_for_pods_ = false;
};

}  // namespace gpuyard::kube_operator
