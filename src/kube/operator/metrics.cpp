#include "kube/operator/metrics.hpp"

#include "base/text.hpp"
#include "http/prometheus.hpp"
#include "kube/operator/upgrade/progress.hpp"

namespace gpuyard::kube_operator {
namespace {

http::MetricLabels labels_of(const ConfigName& config) {
  return {{"group", std::string(split(config.kind.api_version, '/').front())},
          {"deviceconfig_namespace", config.space},
          {"deviceconfig", config.name}};
}

}  // namespace

ConfigSummary::ConfigSummary(const Assignment& assignment, const Json& status)
    : name(static_cast<const ConfigName&>(assignment.config)) {
  for (const Json& condition : status["conditions"].items()) {
    const std::string type = text_at(condition, "type");
    const bool holds = text_at(condition, "status") == "True";
    if (type == "Error") error = holds;
    if (type != "Ready") continue;
    ready = holds;
    reason = text_at(condition, "reason");
  }
  const std::string key = name.key();
  for (const Node* node : assignment.selected) {
    if (holder_of(*node) != key) continue;
    const auto progress = Progress::of(*node);
    const std::string state = node->label(names::upgrade_state);
    ++nodes[progress && !progress->is_upgrade() ? "Partitioning"
            : state.empty()                     ? "Host-Driver"
                                                : state];
  }
}

void OperatorMetrics::set_leading(bool leading) {
  const std::lock_guard lock(mutex_);
  leading_ = leading;
  configs_.clear();
}

void OperatorMetrics::add_pass(Seconds took, bool failed, std::vector<ConfigSummary> configs) {
  const std::lock_guard lock(mutex_);
  ++passes_;
  failed_passes_ += failed ? 1 : 0;
  busy_ += took;
  configs_ = std::move(configs);
}

std::string OperatorMetrics::text() const {
  using http::MetricType;
  const std::lock_guard lock(mutex_);
  http::PrometheusWriter page("gpuyard_operator_");
  page.begin("leader", MetricType::gauge, "Whether this replica is the one that acts");
  page.add({}, leading_ ? 1 : 0);
  page.begin("passes_total", MetricType::counter, "Passes over the cluster");
  page.add({}, passes_);
  page.begin("failed_passes_total", MetricType::counter, "Passes in which a request failed");
  page.add({}, failed_passes_);
  page.begin("pass_seconds_total", MetricType::counter, "Time spent in passes");
  page.add({}, busy_.count());

  page.begin("deviceconfig_ready", MetricType::gauge, "Whether a DeviceConfig is Ready, and why");
  for (const auto& config : configs_) {
    auto labels = labels_of(config.name);
    labels.emplace_back("reason", config.reason);
    page.add(labels, config.ready ? 1 : 0);
  }
  page.begin("deviceconfig_error", MetricType::gauge, "Whether a DeviceConfig needs attention");
  for (const auto& config : configs_) page.add(labels_of(config.name), config.error ? 1 : 0);
  page.begin("nodes", MetricType::gauge, "A DeviceConfig's nodes in each state");
  for (const auto& config : configs_) {
    for (const auto& [state, count] : config.nodes) {
      auto labels = labels_of(config.name);
      labels.emplace_back("state", state);
      page.add(labels, count);
    }
  }
  return page.text();
}

}  // namespace gpuyard::kube_operator
