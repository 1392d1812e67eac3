#include "kube/agent/metrics.hpp"

#include <algorithm>
#include <set>

#include "health/metrics.hpp"
#include "node/vendor.hpp"
#include "telemetry/metrics.hpp"

namespace gpuyard::kube {
namespace {

using telemetry::MetricLabels;

Sample sample_of(const NodeState& node_state, const Gpu& gpu) {
  const auto found = node_state.samples.find(gpu.pci);
  return found != node_state.samples.end() ? found->second : Sample{.absence = Absence{}};
}

/// gpu_health must agree with what kubelet is told, also where the obstacle is a fault of the node.
std::optional<bool> is_healthy(const NodeState& node_state, const Gpu& gpu) {
  const health::GpuHealth health = node_state.health_of(gpu);
  if (health.obstacle) return false;
  return health.verdict == Verdict::pass && !node_state.samples.contains(gpu.pci)
             ? std::nullopt
             : health.is_healthy();
}

MetricLabels with_tenant(MetricLabels labels, const Tenant& tenant) {
  labels.insert(
      labels.end(),
      {{"namespace", tenant.space}, {"pod", tenant.pod}, {"container", tenant.container}});
  return labels;
}

/// These are the labels that AMD's dashboards select by.
MetricLabels labels_of(const Inventory& inventory, const Gpu& gpu, std::size_t unit,
                       const AgentOptions& options) {
  MetricLabels labels = telemetry::gpu_labels(inventory, gpu);
  // In a pod, the kernel gives the pod's name for the host's.
  for (auto& [name, value] : labels) {
    if (name == "hostname") value = options.node_name;
  }
  labels.insert(labels.end(),
                {{"gpu_partition_id", std::to_string(unit)},
                 {"gpu_compute_partition_type", gpu.compute_partition.value_or("")},
                 {"gpu_memory_partition_type", gpu.memory_partition.value_or("")},
                 {"card_series", gpu.name.value_or("")},
                 {"card_vendor", std::string(node::traits_of(gpu.vendor).display_name)},
                 {"driver_version", gpu.driver_version.value_or("")},
                 {"vbios_version", gpu.firmware.value_or("")},
                 {"cluster_name", options.cluster_name}});
  return labels;
}

std::string card_readings(const NodeState& node_state, const std::vector<Tenant>& tenants,
                          const AgentOptions& options) {
  const Inventory& inventory = node_state.scan->inventory;
  std::vector<telemetry::LabelledSample> samples;
  for (const Gpu& gpu : inventory.gpus) {
    std::set<Tenant> holders;
    for (const Tenant& one : tenants) {
      if (node_state.gpu_of(*one.device).pci != gpu.pci) continue;
      holders.insert({nullptr, one.space, one.pod, one.container});
    }
    samples.push_back({gpu, sample_of(node_state, gpu),
                       with_tenant(labels_of(inventory, gpu, 0, options),
                                   holders.size() == 1 ? *holders.begin() : Tenant{}),
                       is_healthy(node_state, gpu)});
  }
  return telemetry::prometheus_text(samples, options.metrics_prefix);
}

/// Returns the activity of each of the unit's compute dies, under its index. Where the driver does
/// not tell the dies apart, the whole card's activity stands under an empty index.
std::map<std::string, double> activity_of(const Sample& sample, std::size_t unit,
                                          std::size_t units) {
  const auto& dies = sample.details.die_activity_percent;
  const auto count =
      static_cast<std::size_t>(std::ranges::find(dies, Sample::Value()) - dies.begin());
  std::map<std::string, double> activity;
  for (std::size_t die = 0; die < count / units; ++die) {
    activity[std::to_string(die)] = dies.at(unit * (count / units) + die).value_or(0);
  }
  if (activity.empty() && sample.activity_percent) activity[""] = *sample.activity_percent;
  return activity;
}

/// AMD's dashboards take usage and jobs from this metric, so each tenant of a unit gets a series.
std::string unit_activity(const NodeState& node_state, const std::vector<Tenant>& tenants,
                          const AgentOptions& options) {
  http::PrometheusWriter page(options.metrics_prefix);
  page.begin("gpu_gfx_busy_instantaneous", http::MetricType::gauge,
             "Activity of a GPU's or a partition's compute die in percent.");
  const Inventory& inventory = node_state.scan->inventory;
  for (const Gpu& gpu : inventory.gpus) {
    const Sample sample = sample_of(node_state, gpu);
    for (std::size_t unit = 0; unit < gpu.units.size(); ++unit) {
      std::vector<Tenant> holders;
      std::ranges::copy_if(tenants, std::back_inserter(holders), [&](const Tenant& tenant) {
        return &node_state.unit_of(*tenant.device) == &gpu.units[unit];
      });
      if (holders.empty()) holders.emplace_back();
      for (const Tenant& holder : holders) {
        for (const auto& [die, percent] : activity_of(sample, unit, gpu.units.size())) {
          MetricLabels labels = with_tenant(labels_of(inventory, gpu, unit, options), holder);
          labels.emplace_back("xcc_index", die);
          page.add(labels, percent);
        }
      }
    }
  }
  return page.text();
}

}  // namespace

std::string metrics_text(const NodeState& node_state, const std::vector<Tenant>& tenants,
                         const AgentOptions& options) {
  http::PrometheusWriter page;
  const auto begin = [&](std::string_view name, std::string_view help) {
    page.begin(name, http::MetricType::gauge, help);
  };
  const auto add = [&](MetricLabels labels, bool value) {
    labels.emplace_back("hostname", options.node_name);
    page.add(labels, value ? 1 : 0);
  };
  const auto device_labels = [](const Device& device) {
    return MetricLabels{{"gpu_id", std::to_string(device.gpu)},
                        {"gpu_partition_id", std::to_string(device.unit)},
                        {"device", device.id},
                        {"resource", device.resource}};
  };

  begin("gpuyard_device_available", "1 if pods may have this GPU or partition, and else 0.");
  for (const Device& device : node_state.devices) add(device_labels(device), device.available());
  begin("gpuyard_device_allocated", "A container that has this GPU or partition.");
  for (const Tenant& tenant : tenants)
    add(with_tenant(device_labels(*tenant.device), tenant), true);

  health::add_finding_metrics(page, node_state.findings, options.node_name);
  health::add_nic_metrics(page, node_state.scan->inventory.nics, options.node_name);
  return card_readings(node_state, tenants, options) + unit_activity(node_state, tenants, options) +
         page.text();
}

}  // namespace gpuyard::kube
