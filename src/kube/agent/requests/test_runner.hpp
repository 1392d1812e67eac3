#pragma once

#include <set>

#include "host/guard.hpp"
#include "kube/agent/kubelet/pod_resources.hpp"

namespace gpuyard::kube {

/// A TestRunner runs `gpuyard prove` when the Node asks for it, and on a GPU that turns unhealthy.
/// It never tests a GPU that a pod holds.
class TestRunner {
 public:
  TestRunner(Root root, const AgentOptions& options) : root_(std::move(root)), options_(options) {}

  /// Takes the next step, and puts the results into the state. It withholds the GPUs under test,
  /// from one poll before the test starts, and those that have failed until they pass a later test.
  void update(NodeState& node_state, const NodeFacts& node, const std::vector<Tenant>& tenants);

  /// Returns whether a test is about to start or is running.
  [[nodiscard]] bool is_busy() const { return test_.has_value(); }

 private:
  struct Test {
    std::string id;  ///< This is empty unless the test was asked for.
    std::set<PciAddress> gpus;
    std::set<PciAddress> left_out;  ///< Pods hold these GPUs.
  };

  void recall_failures(const NodeFacts& node);
  void store_failures() const;
  [[nodiscard]] std::optional<Test> next_test(const NodeState& node_state, const NodeFacts& node,
                                              const std::set<PciAddress>& held);
  void start(Test& test, const std::set<PciAddress>& held);
  void finish(const Test& test, TestResult result);
  void note_failures(const std::string& record_file, const std::set<PciAddress>& tested);
  void withhold(NodeState& node_state) const;

  Root root_;
  const AgentOptions& options_;
  bool recalled_ = false;
  std::string answered_id_;
  std::set<PciAddress> tested_while_unhealthy_;
  std::map<PciAddress, std::string> failures_;  ///< The value says which check failed, and how.
  std::optional<Test> test_;
  std::optional<host::GuardedCall<TestResult>> run_;
  std::vector<TestResult> results_;
};

}  // namespace gpuyard::kube
