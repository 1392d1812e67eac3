#include <algorithm>

#include "base/file.hpp"
#include "base/finding_json.hpp"
#include "base/text.hpp"
#include "doctor/diagnose.hpp"
#include "host/kernel_log.hpp"
#include "host_options.hpp"
#include "views/diagnosis.hpp"

namespace gpuyard::cli {
namespace {

struct DoctorArguments {
  HostOptions host;
  DoctorOptions options;
  slurm::Installation slurm;
  doctor::Policy policy;
  std::optional<std::string> kernel_log;
  std::optional<int> expected_gpus;
};

int run_doctor(const DoctorArguments& arguments, const Output& output) {
  const Deadline deadline = arguments.host.deadline();
  const Root root = arguments.host.root();
  DoctorOptions options = arguments.options;
  if (const auto count = arguments.expected_gpus)
    options.expected_gpus = static_cast<unsigned>(*count);
  if (const auto& file = arguments.kernel_log) {
    options.kernel_log = KernelLog{*file, read_user_text(*file, host::max_kernel_log_bytes)};
  }
  const auto [inventory, diagnosis, slurm_conf] =
      doctor::diagnose(root, deadline, options, arguments.slurm, arguments.policy);

  const std::string host = inventory.host.name ? " on " + *inventory.host.name : "";
  std::string text = diagnosis_text(diagnosis, counted(inventory.gpus.size(), "GPU") + host);
  if (!slurm_conf)
    text += "\nSlurm was not checked: " + printable(slurm_conf.absence().detail) + ".\n";
  const Json slurm =
      Json::object({{"checked", slurm_conf.has_value()},
                    {"slurm_conf", slurm_conf.optional()},
                    {"reason", slurm_conf ? Json() : Json(slurm_conf.absence().detail)}});
  output.result(diagnosis_json(diagnosis)
                    .set("host", Json::object({{"name", inventory.host.name}}))
                    .set("slurm", slurm),
                text);
  return exit_status(diagnosis.verdict());
}

}  // namespace

namespace commands {

void doctor(Command& program) {
  Command command =
      program.add("doctor", "Find out why a GPU does not work, and how to fix it",
                  "  gpuyard doctor\n"
                  "  gpuyard doctor --root node7.tar.gz\n"
                  "  gpuyard doctor --expect-gpus 8 --deadline 20 --skip runtime-missing");
  auto& arguments = command.arguments<DoctorArguments>();
  arguments.host.declare(command);
  command
      .option("--user", arguments.options.user,
              "Check whether this user can open the GPUs' device files")
      .value_name("NAME");
  command
      .option("--skip", arguments.policy.skipped, "Ignore the findings and checks with these ids")
      .value_name("LIST")
      .comma_separated();
  command
      .option("--expect-gpus", arguments.expected_gpus,
              "Fail if the node has fewer than this many GPUs")
      .value_name("N")
      .between(1, 4096);
  command.flag("--strict", arguments.policy.strict,
               "Count warnings as errors, and checks that are not covered as unknown");
  command
      .option("--kernel-log", arguments.kernel_log,
              "Read this saved output of dmesg or journalctl -k instead of the host's kernel log")
      .value_name("FILE");
  command
      .option(
          "--slurm-conf", arguments.slurm.slurm_conf,
          "Check this slurm.conf and the files beside it, instead of those that slurmd would find")
      .value_name("FILE");
  command
      .option("--node", arguments.slurm.node, "The node's name in Slurm (default: the host name)")
      .value_name("NAME");
  command.on_run([&arguments](const Output& output) { return run_doctor(arguments, output); });
}

}  // namespace commands
}  // namespace gpuyard::cli
