#include "measure/record.hpp"

#include <fmt/format.h>

#include <array>

#include "base/finding_json.hpp"
#include "clock_lock/lock_json.hpp"
#include "node/inventory_json.hpp"
#include "telemetry/sample_fields.hpp"

namespace gpuyard {

void from_text(std::string_view text, Validity& validity) {
  for (const Validity known : {Validity::valid, Validity::inconclusive, Validity::invalid}) {
    validity = known;
    if (text == to_string(known)) return;
  }
  throw InputError(
      fmt::format("'{}' is not a run's verdict: expected valid, inconclusive or invalid", text));
}

void describe(JsonFields& field, ValidityRules& rules) {
  field("tolerance", rules.tolerance);
  field("samples_in_a_row", rules.samples_in_a_row);
  field("busy_percent", rules.busy_percent);
  field("settling_seconds", rules.settling);
  field("least_busy_samples", rules.least_busy_samples);
}

void describe(JsonFields& field, SamplerCost& cost) {
  field("samples", cost.samples);
  field("missed", cost.missed);
  field("cpu_seconds", cost.cpu_seconds);
  field("wall_seconds", cost.wall_seconds);
}

}  // namespace gpuyard

namespace gpuyard::measure {
namespace {

using telemetry::describe_rounded;

constexpr auto restoration_names =
    std::to_array<std::string_view>({"read-back", "reset", "left-alone", "failed"});

void describe_fault(JsonFields& field, GpuVerdict::Fault& fault) {
  describe_rounded(field, "from_seconds", fault.from_seconds);
  describe_rounded(field, "to_seconds", fault.to_seconds);
  describe_rounded(field, "worst_mhz", fault.worst_mhz);
  field.converted("causes", fault.causes, telemetry::throttle_names, telemetry::throttle_causes);
}

void describe_verdict(JsonFields& field, GpuVerdict& verdict) {
  field("validity", verdict.validity);
  field("idle", verdict.idle);
  field("reasons", verdict.reasons);
  field.objects("faults", verdict.faults, describe_fault);
  field("busy_samples", verdict.busy_samples);
  describe_rounded(field, "lowest_mhz", verdict.lowest_mhz);
  describe_rounded(field, "mean_mhz", verdict.mean_mhz);
  describe_rounded(field, "highest_mhz", verdict.highest_mhz);
  describe_rounded(field, "energy_j", verdict.energy_j);
  describe_rounded(field, "peak_power_w", verdict.peak_power_w);
  describe_rounded(field, "peak_temperature_c", verdict.peak_temperature_c);
  describe_rounded(field, "new_ecc_corrected", verdict.new_ecc_corrected);
  describe_rounded(field, "new_ecc_uncorrected", verdict.new_ecc_uncorrected);
  describe_rounded(field, "new_pcie_replays", verdict.new_pcie_replays);
}

/// `conditions` is null for a measurement that is not part of a run record.
void describe_gpus(JsonFields& fields, std::vector<MeasuredGpu>& gpus,
                   std::vector<GpuConditions>* conditions, WithSamples samples) {
  std::size_t index = 0;
  fields.objects("gpus", gpus, [&](JsonFields& field, MeasuredGpu& measured) {
    field.required("pci", measured.gpu.pci);
    field("vendor", measured.gpu.vendor);
    field.hex_id("device_id", measured.gpu.device_id);
    field("name", measured.gpu.name);
    field("uuid", measured.gpu.uuid);
    if (conditions != nullptr) {
      field("conditions", field.reading() ? conditions->emplace_back() : conditions->at(index++));
    } else {
      field.computed("conditions", {});
    }
    field("lock", measured.lock);
    describe_verdict(field, measured.verdict);
    if (samples == WithSamples::yes) field("samples", measured.samples);
  });
}

void describe_summary(JsonFields& field, MeasurementResult& result) {
  field("validity", result.validity);
  field("reasons", result.reasons);
  field("locked", result.locked);
  describe_rounded(field, "energy_j", result.energy_j);
  field("rules", result.options.rules);
  field.object("sampler", [&](JsonFields& sampler) {
    sampler("interval_seconds", result.options.interval);
    describe(sampler, result.cost);
  });
}

void describe_measurement(JsonFields& field, MeasurementResult& result, WithSamples samples) {
  describe_summary(field, result);
  describe_gpus(field, result.gpus, nullptr, samples);
}

void describe_run(JsonFields& field, TimedRun& run) {
  field("start_seconds", run.start_seconds);
  field.required("seconds", run.seconds);
  field.require("exit_status");
  field.converted(
      "exit_status", run.status, [](const ExitStatus& status) { return status.shell_code(); },
      [](const Json& code) { return ExitStatus{.code = code.as<int>()}; });
}

}  // namespace

std::string_view to_string(Restoration restoration) {
  return restoration_names.at(static_cast<std::size_t>(restoration));
}

void from_text(std::string_view text, Restoration& restoration) {
  restoration = parse_enum<Restoration>(restoration_names, text, "restoration");
}

void describe(JsonFields& field, CpuConditions& cpu) {
  field("model", cpu.model);
  field("count", cpu.count);
  field("governor", cpu.governor);
  field("max_mhz", cpu.max_mhz);
}

void describe(JsonFields& field, HostConditions& host) {
  field("name", host.name);
  field("os", host.os);
  field("kernel", host.kernel);
  field("machine", host.machine);
  field("address", host.address);
  field("cpu", host.cpu);
}

void describe(JsonFields& field, GpuConditions& gpu) {
  field("driver", gpu.driver);
  field("driver_version", gpu.driver_version);
  field("library_version", gpu.library_version);
  field("firmware", gpu.firmware);
  field("power_cap_w", gpu.power_cap_w);
  field("ecc", gpu.ecc);
  field("persistence", gpu.persistence);
  field("compute_partition", gpu.compute_partition);
  field("memory_partition", gpu.memory_partition);
}

void describe(JsonFields& field, RunRecord& record) {
  field.schema("the record");
  field("gpuyard", record.version);
  field("command", record.command);
  field("started", record.started);
  field.require("validity");
  describe_summary(field, record.measurement);
  if (field.lacks("rules")) record.has_rules = false;
  if (field.lacks("sampler")) record.has_sampler = false;
  field("restored", record.restored);
  field("restoration", record.restoration);
  field("warnings", record.warnings);
  describe(field, record.measurement.diagnosis);
  field.objects("runs", record.runs, describe_run);
  field("host", record.conditions.host);
  describe_gpus(field, record.measurement.gpus, &record.conditions.gpus, WithSamples::yes);
}

RunRecord read_record(const std::filesystem::path& path) {
  const Json document = Json::parse(read_user_text(path, 256U << 20U), path.native());
  require_known_schema(document, path.native());
  if (!document.contains("validity") || !document.contains("runs") || !document.contains("gpus")) {
    throw InputError(fmt::format(
        "{} is not a record of `gpuyard run --record`{}", path.native(),
        document.contains("checks") ? "; those of `prove` go to `gpuyard fleet compare`" : ""));
  }
  try {
    return from_json<RunRecord>(document);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} is damaged: {}", path.native(), error.what()));
  }
}

Json measurement_json(const MeasurementResult& result, WithSamples samples) {
  JsonFields fields;
  describe_measurement(fields, const_cast<MeasurementResult&>(result), samples);
  return fields.take();
}

MeasurementResult read_measurement(const Json& json, WithSamples samples) {
  JsonFields fields(json);
  MeasurementResult result;
  describe_measurement(fields, result, samples);
  return result;
}

}  // namespace gpuyard::measure
