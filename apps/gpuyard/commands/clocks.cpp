#include "views/clocks.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "clock_lock/guardian.hpp"
#include "clock_lock/requests.hpp"
#include "measure/workload.hpp"
#include "measure_options.hpp"

namespace gpuyard::cli {
namespace {

void add_show(Command& parent) {
  Command command =
      parent.add("show", "Show which GPUs' clocks can be locked, how, and who holds a lock",
                 "  gpuyard clocks show");
  auto& options = command.arguments<GpuOptions>();
  options.declare(command);
  command.on_run([&options](const Output& output) {
    const Root root = options.root();
    const Inventory inventory = read_inventory(root, options.deadline());
    const auto gpus =
        clock_lock::read_clock_status(root, options.choose(inventory, GpuUse::observe));
    const auto note = clock_lock::integrated_gpu_note(root);
    output.result(Json::document({{"gpus", Json::array(gpus, status_json)}, {"note", note}}),
                  (note && gpus.empty() ? "" : status_table(gpus, choose_gpus(inventory))) +
                      (note ? "Note: " + *note + '\n' : ""));
    return 0;
  });
}

void warn_without_persistence(const Root& root, const std::vector<Gpu>& gpus) {
  const auto conditions = measure::read_conditions(root, gpus);
  for (std::size_t index = 0; index < gpus.size(); ++index) {
    if (conditions.gpus[index].persistence != false) continue;
    Output::warning(
        fmt::format("GPU {} is not in persistence mode, so its driver may drop the lock "
                    "while it is idle",
                    to_string(gpus[index].pci)));
  }
}

void add_lock(Command& parent) {
  struct Arguments {
    std::string target;
    GpuOptions gpus;
  };
  Command command = parent.add("lock", "Lock clocks until `gpuyard clocks unlock`",
                               "  gpuyard clocks lock 1900\n  gpuyard clocks lock base --gpus 0,1");
  auto& arguments = command.arguments<Arguments>();
  command
      .option("CLOCK", arguments.target,
              "The clock in MHz, or max, or base; give one for all GPUs, or one for each")
      .required();
  arguments.gpus.declare(command);
  command.on_run([&arguments](const Output& output) {
    const Root root = arguments.gpus.root();
    const auto gpus = arguments.gpus.choose(root, GpuUse::lock);
    ClockLock lock(root, clock_lock::lock_requests(gpus, arguments.target));
    lock.keep();
    for (const auto& warning : lock.warnings()) Output::warning(warning);
    warn_without_persistence(root, gpus);
    std::string text;
    for (const LockedGpu& gpu : lock.gpus()) text += lock_line(gpu) + '\n';
    output.result(Json::document({{"gpus", to_json(lock.gpus())}}), text);
    return 0;
  });
}

int print_restored(const clock_lock::LockReport& report, const Output& output,
                   std::string_view none) {
  for (const auto& warning : report.warnings) Output::warning(warning);
  std::string text;
  for (const auto& gpu : report.restored) text += fmt::format("GPU {} is restored\n", gpu);
  output.result(Json::document({{"restored", report.restored}, {"warnings", report.warnings}}),
                text.empty() && report.warnings.empty() ? none : text);
  return 0;
}

void add_unlock(Command& parent) {
  Command command = parent.add("unlock", "Restore the clocks that `gpuyard clocks lock` changed",
                               "  gpuyard clocks unlock\n  gpuyard clocks unlock --gpus 0");
  auto& options = command.arguments<GpuOptions>();
  auto& job = command.arguments<std::optional<std::uint64_t>>();
  command.option("--job", job, "Unlock only the GPUs that this Slurm job locked").value_name("ID");
  options.declare(command);
  command.on_run([&options, &job](const Output& output) {
    const Root root = options.root();
    auto gpus = job && options.names.empty() ? read_inventory(root, options.deadline()).gpus
                                             : options.choose(root, GpuUse::observe);
    std::erase_if(gpus, [&](const Gpu& gpu) {
      const auto lock_record = clock_lock::read_lock_record(root, gpu.pci);
      return job && (!lock_record || lock_record->holder.slurm_job != job);
    });
    return print_restored(clock_lock::unlock_clocks(root, gpus), output, "No GPU was locked.\n");
  });
}

void add_recover(Command& parent) {
  Command command = parent.add("recover", "Restore the clocks that a killed run left locked",
                               "  gpuyard clocks recover");
  auto& location = command.arguments<std::optional<std::string>>();
  command.root_option(location);
  command.on_run([&location](const Output& output) {
    return print_restored(clock_lock::recover_clocks(Root::open_or_live(location)), output,
                          "Nothing was left locked.\n");
  });
}

struct CalibrateArguments {
  GpuOptions gpus;
  MeasureOptions measure;
  std::vector<std::string> command;
};

std::vector<measure::Calibration> search(const CalibrateArguments& arguments) {
  const Root root = arguments.gpus.root();
  auto gpus = arguments.gpus.choose(root, GpuUse::lock);
  const auto guardian = std::make_shared<clock_lock::Guardian>(root);
  measure::become_sudo_caller();
  if (measure::start_failure(arguments.command[0])) {
    throw InputError(fmt::format("cannot run '{}'", arguments.command[0]));
  }
  // A lock that a killed run left would pass for the GPU's whole range.
  guardian->recover();
  for (Gpu& gpu : gpus) gpu.asleep = false;  // they are about to be woken anyway

  measure::Workload workload(arguments.command);
  return measure::calibrate(clock_lock::read_clock_status(root, gpus), [&](const auto& requests) {
    std::vector<std::string> targets;
    targets.reserve(requests.size());
    for (const LockRequest& request : requests) targets.push_back(to_string(request.target));
    Output::progress(fmt::format("gpuyard: trying {} MHz", join(targets, ", ")));

    ClockLock lock(guardian, requests);
    Measurement measurement(root, gpus, lock.gpus(), arguments.measure.get());
    const ExitStatus status = workload.run(measure::Workload::Results::to_standard_error);
    MeasurementResult result = measurement.finish();
    lock.release();
    for (const auto& warning : lock.warnings()) Output::warning(warning);
    if (!status.ok()) throw Error("calibration stopped: the command " + status.describe());
    return result;
  });
}

void add_calibrate(Command& parent) {
  Command command = parent.add("calibrate", "Find the highest clock that a command sustains",
                               "  gpuyard clocks calibrate --gpus 0 -- ./benchmark --size 4096");
  auto& arguments = command.arguments<CalibrateArguments>();
  arguments.gpus.declare(command);
  arguments.measure.declare(command);
  command
      .option("COMMAND", arguments.command,
              "The command, given after --; it runs about eight times")
      .required();
  command.on_run([&arguments](const Output& output) {
    const auto gpus = search(arguments);
    std::optional<unsigned> common;
    std::vector<std::string> names, targets;
    for (const auto& gpu : gpus) {
      if (!gpu.sustained_mhz) continue;
      common = std::min(common.value_or(*gpu.sustained_mhz), *gpu.sustained_mhz);
      names.push_back(to_string(gpu.pci));
      targets.push_back(std::to_string(*gpu.sustained_mhz));
    }
    const std::string advice = common
                                   ? fmt::format("\nUse: gpuyard run --gpus {} --lock {} -- ...\n",
                                                 join(names, ","), join(targets, ","))
                                   : "";
    output.result(
        Json::document({{"sustained_mhz", common}, {"gpus", Json::array(gpus, calibration_json)}}),
        calibration_table(gpus) + advice);
    return common ? 0 : 3;
  });
}

}  // namespace

namespace commands {

void clocks(Command& program) {
  Command command = program.add("clocks", "Show, lock, restore and calibrate GPU clocks");
  command.errors_are_failures();
  add_show(command);
  add_lock(command);
  add_unlock(command);
  add_recover(command);
  add_calibrate(command);
}

}  // namespace commands
}  // namespace gpuyard::cli
