#pragma once

#include <set>

#include "kube/agent/cluster/own_node.hpp"
#include "kube/agent/cluster/slices.hpp"

namespace gpuyard::kube {

/// The reporter does all of the agent's reading from the API server and writing to it.
class Reporter {
 public:
  /// `changed` is called, on other threads, when the Node or the slices have changed.
  Reporter(const kube_api::Client& client, const AgentOptions& options,
           const std::function<void()>& changed);

  [[nodiscard]] std::optional<NodeFacts> node(Deadline deadline) const {
    return node_.facts(deadline);
  }

  /// Returns why DRA cannot work here, as far as is known.
  [[nodiscard]] std::optional<Finding> dra_obstacle() const;

  /// Brings allocatable counts, labels, annotations, conditions, events and slices up to the node's
  /// state. One that fails is logged, holds up no other, and is tried again next time. For one
  /// thread at a time.
  void report(const NodeState& node_state);

 private:
  void report_losses(const NodeState& node_state);
  void report_modes(const NodeState& node_state);
  void report_tests(const NodeState& node_state);

  const AgentOptions& options_;
  OwnNode node_;
  std::optional<Slices> slices_;
  std::map<std::string, int> available_;  ///< These are the counts by resource, as last reported.
  std::set<std::string> posted_tests_;    ///< These are the encoded results that were posted.
  RetryLogger modes_{"publish the partition modes"};
  RetryLogger tests_{"publish the result of a test"};
  RetryLogger losses_{"lower the Node's allocatable count"};
  RetryLogger labels_{"label the Node"};
  RetryLogger condition_{"set the Node's condition"};
  RetryLogger events_{"post events"};
  RetryLogger publishing_{"publish the ResourceSlices"};
};

/// Takes the labels of `options.owner` off the Node, and the conditions, annotations and slices too
/// unless the options say that this agent has none. Throws Error.
void remove_reports(const kube_api::Client& client, const AgentOptions& options);

}  // namespace gpuyard::kube
