#include "measure_options.hpp"

#include "base/text.hpp"
#include "clock_lock/status.hpp"
#include "views/inventory.hpp"

namespace gpuyard::cli {

void GpuOptions::declare(Command& command) {
  declare_gpus(command);
  HostOptions::declare(command);
}

void GpuOptions::declare_gpus(Command& command) {
  command
      .option("--gpus", names,
              "Choose GPUs by index, UUID or PCI address (default: all that this job can see)")
      .value_name("LIST");
}

std::vector<Gpu> GpuOptions::choose(const Inventory& from, GpuUse use) const {
  // An unset variable in `--gpus "$GPUS"` must not come to mean all of them.
  if (!names.empty() && trim(join(names, ",")).empty()) throw InputError("--gpus names no GPU");
  warn_of_gaps(from);
  return choose_gpus(from, join(names, ","), use);
}

std::vector<Gpu> GpuOptions::choose(const Root& from, GpuUse use) const {
  if (const auto note = clock_lock::integrated_gpu_note(from)) Output::warning(*note);
  return choose(read_inventory(from, deadline()), use);
}

void MeasureOptions::declare(Command& command) {
  command.option("--interval", interval_seconds, "The time between samples")
      .value_name("SECONDS")
      .between(0.001, 3600);
  command
      .option("--tolerance", tolerance_percent,
              "How far a busy GPU's clock may deviate from its target")
      .value_name("PERCENT")
      .between(0.1, 100);
  command
      .option("--in-a-row", samples_in_a_row,
              "How many consecutive samples must deviate to make the run invalid")
      .value_name("N")
      .between(1, 1e6);
  command.option("--busy", busy_percent, "Count a GPU as busy from this level of activity")
      .value_name("PERCENT")
      .between(0, 100);
  command
      .option("--settle", settling_seconds, "Ignore the samples within this time of an idle period")
      .value_name("SECONDS")
      .between(0, 600);
}

MeasurementOptions MeasureOptions::get() const {
  return {.interval = Seconds(interval_seconds),
          .rules = {.tolerance = tolerance_percent / 100,
                    .samples_in_a_row = static_cast<unsigned>(samples_in_a_row),
                    .busy_percent = busy_percent,
                    .settling = Seconds(settling_seconds)}};
}

}  // namespace gpuyard::cli
