#include "telemetry/metrics.hpp"

#include <algorithm>
#include <functional>

namespace gpuyard::telemetry {
namespace {

using enum http::MetricType;
using Value = Sample::Value;
using Getter = std::function<Value(const LabelledSample&)>;

struct Metric {
  std::string_view name;
  /// AMD's names break Prometheus's rules for the endings of gauges and counters. Those are
  /// untyped.
  http::MetricType type;
  std::string_view help;  ///< empty to go on with the metric before
  Getter value;
  MetricLabels labels;
};

Getter field(Value Sample::* member, double scale = 1) {
  return [=](const LabelledSample& gpu) {
    return gpu.sample.*member ? Value(*(gpu.sample.*member) * scale) : std::nullopt;
  };
}

Getter detail(Value Sample::Details::* member) {
  return [=](const LabelledSample& gpu) { return gpu.sample.details.*member; };
}

Getter hbm_stack(std::size_t index) {
  return [=](const LabelledSample& gpu) { return gpu.sample.details.hbm_temperature_c.at(index); };
}

Getter throttled_ms(Throttle::Cause cause) {
  return [=](const LabelledSample& gpu) {
    const Value seconds = gpu.sample.throttled_seconds[cause];
    return seconds ? Value(*seconds * 1000) : std::nullopt;
  };
}

constexpr double per_mib = 1.0 / (1 << 20);

Value total_vram(const LabelledSample& gpu) {
  if (!gpu.gpu.vram_bytes) return std::nullopt;
  return static_cast<double>(*gpu.gpu.vram_bytes) * per_mib;
}

Value free_vram(const LabelledSample& gpu) {
  const Value used = field(&Sample::memory_used_bytes, per_mib)(gpu);
  const Value total = total_vram(gpu);
  return used && total ? Value(*total - *used) : std::nullopt;
}

Value health(const LabelledSample& gpu) {
  return gpu.healthy ? Value(*gpu.healthy ? 1 : 0) : std::nullopt;
}

const std::vector<Metric>& metrics() {
  // clang-format off
  static const std::vector<Metric> all{
      {"gpu_health", gauge, "1, or 0 if the GPU has a fault or does not answer.", health},
      {"gpu_clock", gauge, "Clock in MHz.", field(&Sample::core_mhz), {{"clock_index", "0"}, {"clock_type", "system"}}},
      {"gpu_clock", gauge, "", field(&Sample::memory_mhz), {{"clock_index", "0"}, {"clock_type", "memory"}}},
      {"gpu_gfx_activity", gauge, "Activity of the cores in percent.", field(&Sample::activity_percent)},
      {"gpu_umc_activity", gauge, "Activity of the memory controller in percent.", field(&Sample::memory_activity_percent)},
      {"gpu_vcn_activity", gauge, "Activity of the video decoder in percent.", field(&Sample::decoder_percent)},
      {"gpu_encoder_activity", gauge, "Activity of the video encoder in percent.", field(&Sample::encoder_percent)},
      {"gpu_total_vram", gauge, "Memory in MiB.", total_vram},
      {"gpu_used_vram", gauge, "Memory in use in MiB.", field(&Sample::memory_used_bytes, per_mib)},
      {"gpu_free_vram", gauge, "Free memory in MiB.", free_vram},
      {"gpu_power_usage", gauge, "Power in watts.", field(&Sample::power_w)},
      {"gpu_package_power", gauge, "Power in watts, under its name on MI300.", field(&Sample::power_w)},
      {"gpu_average_package_power", gauge, "Power in watts, under its name on MI200.", field(&Sample::power_w)},
      {"gpu_energy_consumed", untyped, "Running total of energy in microjoules.", field(&Sample::energy_j, 1e6)},
      {"gpu_edge_temperature", gauge, "Temperature in Celsius.", field(&Sample::temperature_c)},
      {"gpu_junction_temperature", gauge, "Temperature of the hotspot in Celsius.", field(&Sample::hotspot_temperature_c)},
      {"gpu_memory_temperature", gauge, "Temperature of the memory in Celsius.", field(&Sample::memory_temperature_c)},
      {"gpu_hbm_temperature", gauge, "Temperature of a stack of memory in Celsius.", hbm_stack(0), {{"hbm_index", "0"}}},
      {"gpu_hbm_temperature", gauge, "", hbm_stack(1), {{"hbm_index", "1"}}},
      {"gpu_hbm_temperature", gauge, "", hbm_stack(2), {{"hbm_index", "2"}}},
      {"gpu_hbm_temperature", gauge, "", hbm_stack(3), {{"hbm_index", "3"}}},
      {"gpu_fan_percent", gauge, "Fan speed in percent.", field(&Sample::fan_percent)},
      {"gpu_fan_rpm", gauge, "Fan speed in revolutions per minute.", field(&Sample::fan_rpm)},
      {"gpu_processes", gauge, "Compute processes.", field(&Sample::process_count)},
      {"gpu_ecc_correct_total", counter, "Corrected errors.", field(&Sample::ecc_corrected)},
      {"gpu_ecc_uncorrect_total", counter, "Uncorrected errors.", field(&Sample::ecc_uncorrected)},
      {"pcie_speed", gauge, "Speed of the link in GT/s.", field(&Sample::pcie_speed_gt_per_s)},
      {"pcie_max_speed", gauge, "Top speed of the link in GT/s.", [](const auto& gpu) { return gpu.gpu.pcie.max_speed_gt_per_s.optional(); }},
      {"pcie_width", gauge, "Lanes of the link.", field(&Sample::pcie_width)},
      {"pcie_replay_count", untyped, "Running total of replays.", field(&Sample::pcie_replays)},
      {"pcie_recovery_count", untyped, "Running total of recoveries.", field(&Sample::pcie_recoveries)},
      {"pcie_replay_rollover_count", untyped, "Running total of rollovers of the replay counter.", detail(&Sample::Details::pcie_replay_rollovers)},
      {"pcie_nack_sent_count", untyped, "Running total of NAKs sent.", detail(&Sample::Details::pcie_naks_sent)},
      {"pcie_nack_received_count", untyped, "Running total of NAKs received.", detail(&Sample::Details::pcie_naks_received)},
      {"pcie_bandwidth", gauge, "Traffic on the link in Mb/s.", detail(&Sample::Details::pcie_traffic_mbit_per_s)},
      {"gpu_violation_ppt_residency_accumulated", untyped, "Milliseconds throttled by power.", throttled_ms(Throttle::power)},
      {"gpu_violation_socket_thermal_residency_accumulated", untyped, "Milliseconds throttled by heat.", throttled_ms(Throttle::thermal)},
      {"gpu_violation_hbm_thermal_residency_accumulated", untyped, "Milliseconds throttled by the memory's heat.", throttled_ms(Throttle::memory_thermal)},
      {"gpu_violation_vr_thermal_residency_accumulated", untyped, "Milliseconds throttled by a regulator's heat.", throttled_ms(Throttle::regulator_thermal)},
      {"gpu_violation_processor_hot_residency_accumulated", untyped, "Milliseconds throttled by the board.", throttled_ms(Throttle::hardware)},
  };
  // clang-format on
  return all;
}

}  // namespace

MetricLabels gpu_labels(const Inventory& inventory, const Gpu& gpu) {
  const auto index = std::ranges::find(inventory.gpus, gpu.pci, &Gpu::pci) - inventory.gpus.begin();
  return {{"gpu_id", std::to_string(index)},
          {"gpu_uuid", gpu.uuid.value_or("")},
          {"card_model", gpu.name.value_or("")},
          {"serial_number", gpu.serial.value_or("")},
          {"hostname", inventory.host.name.value_or("")},
          {"pci_address", to_string(gpu.pci)}};
}

std::string prometheus_text(const std::vector<LabelledSample>& gpus, std::string_view prefix) {
  http::PrometheusWriter page(prefix);
  page.begin("gpu_nodes_total", untyped, "GPUs that are watched.");
  page.add({}, static_cast<double>(gpus.size()));
  for (const Metric& metric : metrics()) {
    if (!metric.help.empty()) page.begin(metric.name, metric.type, metric.help);
    for (const LabelledSample& gpu : gpus) {
      const Value value = metric.value(gpu);
      if (!value) continue;
      MetricLabels labels = gpu.labels;
      labels.insert(labels.end(), metric.labels.begin(), metric.labels.end());
      page.add(labels, *value);
    }
  }
  return page.text();
}

}  // namespace gpuyard::telemetry
