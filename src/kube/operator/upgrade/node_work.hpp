#pragma once

#include "kube/operator/node.hpp"

namespace gpuyard::kube_operator {

/// NodeWork is what a rollout needs beyond the Node object. Each function is idempotent.
class NodeWork {
 public:
  enum class Agent { absent, present, ready };

  struct Drain {
    bool evict = false;   ///< Without this, a drain only looks.
    bool reboot = false;  ///< The pods without GPUs must leave too.
  };

  virtual ~NodeWork() = default;

  /// Returns whether a pod holds one of the node's GPUs. The answer may be a few seconds old.
  virtual bool busy(const Node& node) = 0;

  /// Evicts the pods that must leave, but none while one of them cannot be evicted. Returns what
  /// still blocks the drain, or "".
  virtual std::string drain(const Node& node, Drain how) = 0;

  virtual bool image_exists(const Node& node) = 0;

  /// Returns nothing unless a pod of KMM is loading or unloading the node's driver. The text is
  /// then what that pod reports, as " (the pod ...)", or "".
  virtual std::optional<std::string> kmm_worker(const Node& node) = 0;

  virtual Agent agent(const Node& node) = 0;
  virtual std::int64_t offered_gpus(const Node& node) = 0;
  virtual void request_reboot(const Node& node) = 0;
  virtual void end_reboot(const Node& node) = 0;
};

}  // namespace gpuyard::kube_operator
