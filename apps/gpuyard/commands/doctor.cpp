#include "gpuyard/doctor.hpp"

#include <algorithm>

#include "base/finding_json.hpp"
#include "base/text.hpp"
#include "host_options.hpp"
#include "slurm/check/check.hpp"
#include "views/diagnosis.hpp"

namespace gpuyard::cli {
namespace {

struct DoctorArguments {
  HostOptions host;
  DoctorOptions options;
  std::vector<std::string> skipped;
  bool strict = false;
};

int run_doctor(const DoctorArguments& arguments, const Output& output) {
  const Deadline deadline = arguments.host.deadline();
  const Root root = arguments.host.root();
  auto [inventory, diagnosis] = examine(root, deadline, arguments.options);
  const Diagnosis of_slurm = slurm::check_installed_configuration(root, inventory, deadline);
  std::ranges::copy(of_slurm.findings, std::back_inserter(diagnosis.findings));
  std::ranges::copy(of_slurm.unchecked, std::back_inserter(diagnosis.unchecked));
  std::ranges::stable_sort(diagnosis.findings, std::greater(), &Finding::severity);

  const auto skipped = [&](const auto& item) {
    return std::ranges::count(arguments.skipped, item.id) > 0;
  };
  std::erase_if(diagnosis.findings, skipped);
  std::erase_if(diagnosis.unchecked, skipped);
  for (Finding& finding : diagnosis.findings) {
    if (arguments.strict && finding.severity == Severity::warning)
      finding.severity = Severity::error;
  }
  const std::string host = inventory.host.name ? " on " + *inventory.host.name : "";
  output.result(
      diagnosis_json(diagnosis).set("host", Json::object({{"name", inventory.host.name}})),
      diagnosis_text(diagnosis, counted(inventory.gpus.size(), "GPU") + host));
  return exit_status(diagnosis.verdict());
}

}  // namespace

namespace commands {

void doctor(Command& program) {
  Command command = program.add("doctor", "Find out why a GPU does not work, and how to mend it",
                                "  gpuyard doctor\n"
                                "  gpuyard doctor --root node7.tar.gz\n"
                                "  gpuyard doctor --deadline 20 --skip runtime-missing");
  auto& arguments = command.arguments<DoctorArguments>();
  arguments.host.declare(command);
  command.option("--user", arguments.options.user, "Judge this user's access to the devices")
      .value_name("NAME");
  command.option("--skip", arguments.skipped, "Leave out findings with these ids")
      .value_name("LIST")
      .comma_separated();
  command.flag("--strict", arguments.strict, "Count warnings as errors");
  command.on_run([&arguments](const Output& output) { return run_doctor(arguments, output); });
}

}  // namespace commands
}  // namespace gpuyard::cli
