#include "kube/agent/cluster/reporter.hpp"

#include "kube/agent/kubelet/pod_resources.hpp"
#include "kube/agent/requests/partition_setter.hpp"

namespace gpuyard::kube {

Reporter::Reporter(const kube_api::Client& client, const AgentOptions& options,
                   const std::function<void()>& changed)
    : options_(options), node_(client, options, changed) {
  if (options.allocator == Allocator::dra) slices_.emplace(client, options.node_name, changed);
}

std::optional<Finding> Reporter::dra_obstacle() const {
  const Deadline now = Deadline::after(Seconds(0));
  const std::string consequence = "The DRA driver refuses to start.";
  if (const auto facts = node(now); facts && runtime_lacks_cdi(facts->runtime)) {
    Finding finding = no_cdi_finding(facts->runtime, consequence, Severity::error);
    finding.fix += " Or use --allocator=plugin.";
    return finding;
  }
  if (!slices_ || !slices_->wait_until_synced(now) || slices_->served()) return std::nullopt;
  return Finding{.id = "dra-unsupported",
                 .evidence = "the API server does not serve resource.k8s.io/v1",
                 .consequence = consequence,
                 .fix = "Use Kubernetes 1.34 or later, or --allocator=plugin."};
}

/// kubelet writes the same count, but up to 10 seconds later, and fails for good each pod that the
/// scheduler sends meanwhile. Each loss is written once, so that no quarrel with kubelet can last.
void Reporter::report_losses(const NodeState& node_state) {
  std::map<std::string, int> available;
  for (const Device& device : node_state.devices) {
    if (!device.resource.empty() && device.available()) {
      available[device.resource] += options_.replicas;
    }
  }
  for (const auto& [resource, before] : available_) {
    if (available[resource] < before) node_.lower_allocatable(resource, available[resource]);
  }
  available_ = std::move(available);
}

void Reporter::report_modes(const NodeState& node_state) {
  const PartitionModes modes = partition_modes(node_state.scan->inventory);
  Annotations annotations{{PartitionModes::annotation, modes.cards.empty() ? "" : encode(modes)}};
  if (node_state.partition_result) write_message(annotations, *node_state.partition_result);
  node_.set_annotations(annotations);
}

void Reporter::report_tests(const NodeState& node_state) {
  std::set<std::string> current;
  for (const TestResult& result : node_state.test_results) {
    const std::string text = *current.insert(encode(result)).first;
    if (posted_tests_.contains(text)) continue;
    if (options_.condition) node_.post_test_result(result);
    if (!result.id.empty()) node_.set_annotations({{TestResult::annotation, text}});
    posted_tests_.insert(text);
  }
  posted_tests_ = std::move(current);
}

void Reporter::report(const NodeState& node_state) {
  const auto facts = node(Deadline::after(Seconds(0)));
  if (facts) losses_.attempt([&] { report_losses(node_state); });
  // A pod that is scheduled before kubelet knows the driver fails once, and then waits a minute.
  if (const bool refused = dra_obstacle().has_value();
      slices_ && facts && (node_state.dra_registered || refused)) {
    publishing_.attempt(
        [&] { slices_->publish(refused ? Json::Array() : dra_devices(node_state), facts->uid); });
  }
  // A host that could not be read keeps its labels: taking them would evict pods.
  if (!node_state.scan->timed_out || !node_state.scan->inventory.gpus.empty()) {
    labels_.attempt([&] { node_.set_labels(node_labels(node_state, options_)); });
  }
  if (!facts) return;
  if (options_.owner == AgentOptions().owner) modes_.attempt([&] { report_modes(node_state); });
  tests_.attempt([&] { report_tests(node_state); });
  if (!options_.condition) return;
  condition_.attempt([&] { node_.set_condition(problem_condition, gpu_condition(node_state)); });
  events_.attempt([&] { node_.post_events(node_state.findings); });
}

void remove_reports(const kube_api::Client& client, const AgentOptions& options) {
  // A mirror would wait in silence for what this call fails on at once.
  (void)client.get({kube_api::kinds::node, "", options.node_name});
  OwnNode node(client, options, [] {});
  (void)node.facts(Deadline::after(Seconds(30)));
  node.set_labels({});
  if (options.owner == AgentOptions().owner) {
    node.set_annotations({{PartitionModes::annotation, ""},
                          {PartitionResult::annotation, ""},
                          {TestResult::annotation, ""}});
  }
  if (options.condition) {
    for (const char* type : {problem_condition, test_condition}) node.set_condition(type, {});
  }
  if (options.allocator == Allocator::none) return;
  try {
    const std::string fields =
        "spec.nodeName=" + options.node_name + ",spec.driver=" + dra_driver_name;
    for (const Json& slice : client.list({kube_api::kinds::resource_slice}, {.fields = fields})) {
      client.remove(
          {kube_api::kinds::resource_slice, "", slice["metadata"].get<std::string>("name")});
    }
  } catch (const kube_api::ApiError& error) {
    // An agent that may not see slices has made none.
    if (options.allocator == Allocator::dra || (error.status != 403 && error.status != 404)) throw;
  }
}

}  // namespace gpuyard::kube
