#pragma once

#include "kube/operator/upgrade/rollout.hpp"

namespace gpuyard::kube_operator {

/// Steps takes one node through the work that a Rollout has started on it.
///
///     an upgrade:      drain, stop the agent, [reboot], unload, load, start the agent,
///                      [partition], verify, [test]
///     new partitions:  drain, partition, verify
///
/// A new memory mode needs the driver loaded again, so the partition step may lead back to the
/// drain once. The driver is only ever unloaded from the stop step, which looks again for pods that
/// hold it.
class Steps {
 public:
  Steps(const RolloutContext& context, Node& node, Progress& progress);

  /// Takes at most one step, and stores the progress on the node.
  void advance();

 private:
  using Step = Progress::Step;

  /// Each of these follows a change of what is wanted, and returns false if that ends the work.
  bool review_upgrade();
  bool review_partitioning();

  void work();
  void drain();
  void stop();
  void reboot();
  void unload();
  void load();
  void start();
  void partition();
  void verify();
  void test();

  void enter(Step step);
  void wait_for(std::string what);
  void fail(std::string waiting_for);
  void finish();

  [[nodiscard]] bool may_evict() const;
  [[nodiscard]] bool may_reboot() const;
  [[nodiscard]] std::string request_id() const;

  const RolloutContext& context_;
  const UpgradePolicy& policy_;
  NodeWork& work_;
  Node& node_;
  Progress& progress_;
  std::string version_label_;
};

}  // namespace gpuyard::kube_operator
