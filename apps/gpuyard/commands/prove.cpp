#include "gpuyard/prove.hpp"

#include <fmt/format.h>

#include "base/file.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "destinations.hpp"
#include "measure_options.hpp"
#include "node/host.hpp"
#include "prove/blame/archive.hpp"
#include "prove/check.hpp"
#include "prove/judge.hpp"
#include "prove/record.hpp"
#include "prove_options.hpp"
#include "status_line.hpp"
#include "views/proof.hpp"

namespace gpuyard::cli::commands {
namespace {

struct Arguments {
  CheckOptions checks;
  GpuOptions gpus;
  std::optional<std::string> junit;
  std::string out = "gpuyard-report";
  std::optional<int> expect_gpus;
  bool strict = false;
};

/// Outputs holds the files that a run writes.
class Outputs {
 public:
  /// An earlier run's pass must not outlive this run, even if it hangs or the disk is full. So the
  /// earlier files go first of all. The record is kept aside until this run has one with a verdict.
  explicit Outputs(const Arguments& arguments)
      : directory_(arguments.out), junit_(arguments.junit) {
    require_distinct({directory_ / "record.json", page(), junit_},
                     {arguments.checks.peaks_file(), arguments.gpus.location});
    prepare_directory(directory_);
    claim_ = claim_directory(directory_);
    std::error_code ignored;
    if (!exists(set_aside(), ignored)) rename(directory_ / "record.json", set_aside(), ignored);
    for (const char* name : {"record.json", "report.html"}) remove(directory_ / name, ignored);
    rename(archive(), archive().native() + ".earlier", ignored);
    if (!junit_) return;
    if (junit_is_file()) std::filesystem::resize_file(*junit_, 0, ignored);
    require_writable(*junit_, "the JUnit file");
  }

  void checkpoint(const Proof& proof) {
    replace_file(directory_ / "record.json", proof_record(proof));
    replace_file(directory_ / "report.html", proof_report(proof));
    if (junit_ && junit_is_file()) write_user_file(*junit_, proof_junit(proof));
    written_ = true;
  }

  void finish(const Proof& proof) {
    checkpoint(proof);
    if (junit_ && !junit_is_file()) write_user_file(*junit_, proof_junit(proof));
    std::error_code ignored;
    rename(set_aside(), directory_ / "record.json.earlier", ignored);
  }

  /// Records an error that came before the run could say anything itself.
  void fail(const Error& error) try {
    if (written_) return;
    Proof proof{.started = utc_timestamp(),
                .inventory = {.host = node::read_host(Root::live())},
                .interrupted = true,
                .error = error.what()};
    proving::conclude(proof);
    checkpoint(proof);
  } catch (const Error&) {
    return;  // the first error is the one to report
  }

  [[nodiscard]] std::filesystem::path archive() const {
    return directory_ / proving::blame::archive_name;
  }
  [[nodiscard]] std::filesystem::path page() const { return directory_ / "report.html"; }

 private:
  [[nodiscard]] std::filesystem::path set_aside() const {
    return directory_ / "record.json.previous";
  }

  /// A pipe, a device or a standard stream gets only the last version.
  [[nodiscard]] bool junit_is_file() const {
    const std::string name = junit_.value_or("");
    std::error_code ignored;
    const auto status = std::filesystem::status(name, ignored);
    const bool stream =
        name.starts_with("/dev/std") || name.starts_with("/dev/fd/") || name.starts_with("/proc/");
    return !stream && (is_regular_file(status) || !exists(status));
  }

  std::filesystem::path directory_;
  std::optional<std::string> junit_;
  UniqueFd claim_;
  bool written_ = false;
};

Proof prove_into(Outputs& outputs, const Arguments& arguments) try {
  ProveOptions options = arguments.checks.options();
  if (arguments.expect_gpus) options.expect_gpus = static_cast<unsigned>(*arguments.expect_gpus);
  options.strict = arguments.strict;
  options.root = arguments.gpus.root();
  if (!arguments.gpus.names.empty()) {
    for (const Gpu& gpu : arguments.gpus.choose(options.root, GpuUse::observe))
      options.devices.push_back(to_string(gpu.pci));
  }
  options.progress = Output::progress;
  options.interrupted = asked_to_end;
  options.checkpoint = [&](const Proof& proof) { outputs.checkpoint(proof); };
  end_on_signals();
  const StatusLine status(
      proving::runs_burn_in(options)
          ? fmt::format("Proving this node, with a burn-in of {:g} s", options.burn_in_seconds)
          : "Proving this node");
  return gpuyard::prove(options);
} catch (const Error& error) {
  outputs.fail(error);
  throw;
}

int run(const Arguments& arguments, const Output& output) {
  Outputs outputs(arguments);
  const Proof proof = prove_into(outputs, arguments);
  outputs.finish(proof);
  if (proof.verdict == Verdict::fail) {
    replace_file(outputs.archive(),
                 proving::blame::vendor_archive(arguments.gpus.root(), proof, proof_report(proof)));
    Output::progress(fmt::format("Wrote {} for the vendor", outputs.archive().native()));
  }
  if (!proof.checks.empty()) Output::progress("");
  output.result(proving::record_json(proof), proof_text(proof));
  if (proof.devices.empty() && !proof.nics_only && !proof.replayed && !proof.interrupted) {
    Output::progress(
        arguments.checks.options().allow_cpu
            ? "There is no CPU device either; install PoCL and the OpenCL loader for one."
            : "Add --allow-cpu to run the checks on the CPU.");
  }
  Output::progress(fmt::format("Wrote {} and record.json", outputs.page().native()));
  return exit_status(proof.verdict);
}

}  // namespace

void prove(Command& program) {
  Command command =
      program.add("prove", "Test that the GPUs compute correctly, at full speed",
                  "  gpuyard prove --out results/$(hostname)\n"
                  "  gpuyard prove --gpus 0 --check memory-bandwidth\n"
                  "  gpuyard prove --level burn-in --duration 3600 --junit junit.xml\n"
                  "  gpuyard prove --allow-cpu");
  auto& arguments = command.arguments<Arguments>();
  command.option("-o,--out", arguments.out, "Write record.json and report.html to this directory")
      .value_name("DIR");
  command.option("--junit", arguments.junit, "Also write the results as JUnit XML")
      .value_name("FILE");
  command
      .option("--expect-gpus", arguments.expect_gpus,
              "Fail if the node has fewer than this many GPUs")
      .value_name("N")
      .between(1, 1024);
  command.flag("--strict", arguments.strict,
               "Make the verdict unknown if any check is not covered");
  arguments.gpus.declare_gpus(command);
  arguments.checks.declare(command);
  command.root_option(arguments.gpus.location);
  command.on_run([&arguments](const Output& output) { return run(arguments, output); });
}

}  // namespace gpuyard::cli::commands
