#pragma once

#include "kube/agent/cluster/labels.hpp"
#include "kube/api/mirror.hpp"

namespace gpuyard::kube {

/// Returns the changes to a Node's metadata that make `wanted` its labels; null if there are none.
/// The annotation `ledger` lists the keys that are ours. Any other key that is set is left alone.
Json label_changes(const Json& metadata, const Labels& wanted, const std::string& ledger);

inline constexpr const char* problem_condition = "GPUProblem";

/// Returns the problem_condition, without its type and its times.
Json gpu_condition(const NodeState& node_state);

/// Returns one line that says all of a finding, short enough for an event.
std::string sentence_of(const Finding& finding);

/// This class stands for the agent's own Node object. Each write is made only if it would change
/// something, and throws Error.
class OwnNode {
 public:
  /// `changed` is called, on another thread, when something that the agent reads has changed.
  OwnNode(const kube_api::Client& client, const AgentOptions& options,
          std::function<void()> changed);

  /// Returns nothing until the API server has shown the Node. Waits until the deadline for its
  /// first answer.
  [[nodiscard]] std::optional<NodeFacts> facts(Deadline deadline) const;

  void set_labels(const Labels& labels);

  /// Sets these annotations in one patch. An empty text takes one away.
  void set_annotations(const Annotations& annotations);

  /// Sets the condition of this type, or takes it away if `condition` is null.
  void set_condition(const char* type, Json condition);

  /// Posts a test's verdict and action as an event and as the Node's test_condition.
  void post_test_result(const TestResult& result);

  /// Does nothing unless the Node shows more than `count`: only kubelet raises it.
  void lower_allocatable(const std::string& resource, int count);

  /// Posts an event for each warning or error that is new, and for each that has gone.
  void post_events(const std::vector<Finding>& findings);

 private:
  [[nodiscard]] kube_api::Object object() const;
  void post_event(std::string_view type, const std::string& reason, const std::string& message);

  kube_api::Client client_;
  std::string name_;
  std::string ledger_;
  std::map<std::string, Finding> announced_;  ///< The key is the GPU and the finding's id.
  kube_api::Mirror mirror_;
};

}  // namespace gpuyard::kube
