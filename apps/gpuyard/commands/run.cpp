#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "base/file.hpp"
#include "base/text.hpp"
#include "clock_lock/guardian.hpp"
#include "clock_lock/requests.hpp"
#include "clock_lock/status.hpp"
#include "destinations.hpp"
#include "gpuyard/version.hpp"
#include "measure/workload.hpp"
#include "measure_options.hpp"
#include "views/clocks.hpp"

namespace gpuyard::cli::commands {
namespace {

constexpr int invalid_status = 75;
constexpr int own_failure_status = 125;

struct Arguments {
  std::optional<std::string> lock;
  std::optional<std::string> record;
  int repeat = 1;
  GpuOptions gpus;
  MeasureOptions measure;
  std::vector<std::string> command;
};

void warn_of_left_locks(const Root& root, const std::vector<Gpu>& gpus,
                        measure::RunRecord& record) {
  for (const Gpu& gpu : gpus) {
    const auto lock_record = clock_lock::read_lock_record(root, gpu.pci);
    if (!lock_record || !lock_record->abandoned) continue;
    record.warnings.push_back(
        fmt::format("GPU {} was left locked by a run that was killed; run `gpuyard clocks recover`",
                    to_string(gpu.pci)));
  }
}

void time_runs(measure::Workload& workload, int count, const Sampler& sampler,
               measure::RunRecord& record) {
  do {
    const double start = sampler.seconds();
    const ExitStatus status = workload.run();
    record.runs.push_back({start, sampler.seconds() - start, status});
  } while (std::ssize(record.runs) < count && record.runs.back().status.ok() &&
           measure::Workload::interruption() == 0);
}

void release(ClockLock& lock, const clock_lock::Guardian& guardian, measure::RunRecord& record) {
  using enum measure::Restoration;
  try {
    lock.release();
    const bool readable = std::ranges::all_of(
        lock.gpus(), [](const LockedGpu& gpu) { return gpu.earlier.has_value(); });
    record.restoration = guardian.left_any_alone() ? left_alone : readable ? read_back : reset;
  } catch (const Error& error) {
    Output::error(error.what());
    record.restoration = failed;
  }
  record.restored = record.restoration == read_back || record.restoration == reset;
  record.warnings = lock.warnings();
}

/// A full disk must not cost the verdict too.
bool save(const std::string& file, const Json& document) try {
  write_user_file(file, document.dump() + '\n');
  return true;
} catch (const Error& error) {
  Output::error(error.what());
  return false;
}

int exit_status_of(const measure::RunRecord& record, int repeat) {
  const ExitStatus& last = record.runs.back().status;
  if (record.restoration == measure::Restoration::failed) return own_failure_status;
  if (last.signal == SIGINT && measure::Workload::interruption() == SIGINT) {
    // A shell leaves its loop only if its child dies of the signal too.
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
  if (!last.ok()) return last.shell_code();
  if (std::ssize(record.runs) < repeat) return 128 + measure::Workload::interruption();
  return record.measurement.validity == Validity::invalid ? invalid_status : 0;
}

int measure(const Arguments& arguments, const Output& output) {
  const Root root = arguments.gpus.root();
  if (const auto note = clock_lock::integrated_gpu_note(root)) Output::warning(*note);
  Examination examination = arguments.gpus.examination(root);
  health::keep_node_faults(examination.diagnosis);
  const auto gpus =
      arguments.gpus.choose(examination.inventory, arguments.lock ? GpuUse::lock : GpuUse::observe);
  const auto requests = arguments.lock ? clock_lock::lock_requests(gpus, *arguments.lock)
                                       : std::vector<LockRequest>();
  // The guardian keeps root. Nothing after this needs it.
  const auto guardian = arguments.lock ? std::make_shared<clock_lock::Guardian>(root) : nullptr;
  measure::become_sudo_caller();

  if (arguments.record) {
    NamedFiles inputs(arguments.command.begin(), arguments.command.end());
    for (const std::string& word : arguments.command)  // A word may be --input=FILE.
      inputs.emplace_back(word.substr(word.find('=') + 1));
    inputs.insert(inputs.end(),
                  {arguments.gpus.location, find_program(arguments.command[0]), "/dev/stdin"});
    require_distinct({arguments.record}, inputs);
    require_writable(*arguments.record, "the record");
  }
  if (const auto status = measure::start_failure(arguments.command[0])) {
    Output::error(
        fmt::format("cannot run '{}': {}", arguments.command[0],
                    *status == 127 ? "there is no such program" : "it is not executable"));
    return *status;
  }
  measure::RunRecord record{
      .command = arguments.command, .started = utc_timestamp(), .version = std::string(version())};
  std::optional<ClockLock> lock;
  if (guardian) {
    for (const LockedGpu& gpu : lock.emplace(guardian, requests).gpus()) {
      Output::progress("gpuyard: " + lock_line(gpu));
    }
  } else {
    warn_of_left_locks(root, gpus, record);
  }
  const bool recorded = arguments.record || output.wants_json();
  if (recorded) record.conditions = measure::read_conditions(root, gpus);

  MeasurementOptions options = arguments.measure.get();
  if (!recorded) options.history = 0;
  options.diagnosis = std::move(examination.diagnosis);
  Measurement measurement(root, gpus, lock ? lock->gpus() : std::vector<LockedGpu>(), options);
  measure::Workload workload(arguments.command);
  time_runs(workload, arguments.repeat, measurement.sampler(), record);
  record.measurement = measurement.finish();
  if (lock) release(*lock, *guardian, record);

  const Json document = recorded ? to_json(record) : Json();
  const bool saved = !arguments.record || save(*arguments.record, document);
  for (const auto& warning : record.warnings) Output::warning(warning);
  for (const Finding& finding : record.measurement.diagnosis.findings) {
    if (finding.severity != Severity::info) Output::warning(health::summary_of(finding));
  }
  Output::progress(run_summary(record));
  if (output.wants_json()) output.result(document, "");
  if (!saved) return own_failure_status;
  return exit_status_of(record, arguments.repeat);
}

}  // namespace

void run(Command& program) {
  Command command = program.add(
      "run", "Run a command, lock clocks if asked, and judge its timing",
      "  gpuyard run -- ./benchmark\n"
      "  gpuyard run --lock base --gpus 0 --repeat 10 --record a.json -- ./benchmark --size "
      "4096\n\n"
      "Exit status: the command's; 75 if it succeeded and the run is invalid; 125 if gpuyard "
      "failed.");
  auto& arguments = command.arguments<Arguments>();
  command
      .option("--lock", arguments.lock,
              "Lock the core clock; give one clock for all GPUs, or one for each")
      .value_name("MHZ|max|base");
  command.option("--record", arguments.record, "Save the verdict, samples and conditions as JSON")
      .value_name("FILE");
  command
      .option("--repeat", arguments.repeat,
              "Run the command this many times, for `gpuyard compare`")
      .value_name("N")
      .between(1, 1000);
  arguments.gpus.declare(command);
  arguments.measure.declare(command);
  command.option("COMMAND", arguments.command, "The command and its arguments, after --")
      .required();
  command.on_run([&arguments](const Output& output) { return measure(arguments, output); },
                 own_failure_status);
}

}  // namespace gpuyard::cli::commands
