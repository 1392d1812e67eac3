#include <fmt/format.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "destinations.hpp"
#include "host_options.hpp"
#include "node/vendor.hpp"
#include "setup/plan.hpp"

namespace gpuyard::cli {
namespace {

struct SetupArguments {
  HostOptions host;
  setup::SetupOptions options;
  std::string driver = "dkms";
  std::string access = "group";
  std::optional<std::string> libraries;
  std::optional<std::string> file;
  bool script = false;
  bool apply = false;
  bool undo = false;
};

Json plan_json(const setup::SetupPlan& plan) {
  const auto step_json = [](const setup::Step& step) {
    return Json::object({{"id", step.id}, {"title", step.title}, {"commands", step.commands}});
  };
  return Json::document(
      {{"distribution", plan.distribution.id + '-' + plan.distribution.version},
       {"vendors", Json::array(plan.vendors, [](Vendor vendor) { return to_string(vendor); })},
       {"steps", Json::array(plan.steps, step_json)}});
}

std::string plan_text(const setup::SetupPlan& plan) {
  std::string text =
      fmt::format("The plan for {} {}:\n", plan.distribution.id, plan.distribution.version);
  unsigned number = 0;
  for (const setup::Step& step : plan.steps) {
    text += fmt::format("\n{}. {}\n", ++number, step.title);
    for (const auto& line : step.commands) text += fmt::format("     {}\n", line);
  }
  return text +
         "\nNothing was changed. --apply carries this out, and --script writes it as a shell "
         "script.\n";
}

int run_setup(SetupArguments& arguments, const Output& output) {
  if (arguments.file && !arguments.script)
    throw InputError(
        fmt::format("'{}' is not an option; a file name must follow --script", *arguments.file));
  const Root root = arguments.host.root();
  if ((arguments.apply || arguments.undo) && !root.is_live()) {
    throw InputError(
        "refusing to apply a plan for a snapshot to this machine; leave out --root, or write the "
        "plan with --script and run it on that node");
  }
  if (arguments.undo) {
    const bool undone = setup::undo_setup();
    output.result(Json::document({{"undone", undone}}),
                  undone
                      ? "The set-up is undone. A driver that is loaded stays until the next boot.\n"
                      : "There is no set-up to undo.\n");
    return 0;
  }
  arguments.options.inbox_driver = arguments.driver == "inbox";
  arguments.options.open_to_all = arguments.access == "all";
  if (arguments.libraries) arguments.options.libraries = arguments.libraries == "yes";
  const auto plan =
      setup::make_plan(root, read_inventory(root, arguments.host.deadline()), arguments.options);
  if (arguments.apply) {
    const bool reboot = setup::apply_plan(plan);
    output.result(plan_json(plan).set("applied", true).set("reboot_needed", reboot),
                  reboot ? "The plan was applied. Reboot the node to finish.\n" : "Applied.\n");
  } else if (arguments.script) {
    require_distinct({arguments.file}, {arguments.host.location});
    const std::string script = setup::plan_script(plan);
    if (arguments.file) write_user_file(*arguments.file, script);
    output.result(plan_json(plan).set("script", script),
                  arguments.file
                      ? fmt::format("Wrote {}. Run it as root, with sh.\n", *arguments.file)
                      : script);
  } else {
    output.result(plan_json(plan), plan_text(plan));
  }
  return 0;
}

void declare_plan_options(Command& command, SetupArguments& arguments) {
  setup::SetupOptions& options = arguments.options;
  std::vector<std::string> vendors;
  for (const auto* vendor : node::vendors()) vendors.emplace_back(vendor->traits().name);
  command.option("--vendor", options.vendors, "Plan for this vendor, whichever GPUs the node has")
      .one_of(vendors);
  command
      .option("--distribution", options.distribution,
              "Plan for this distribution, such as rocky-9.6, instead of the node's")
      .value_name("NAME");
  command.option("--kernel", options.kernel, "Build for this kernel instead of the running one")
      .value_name("RELEASE");
  command
      .option("--driver", arguments.driver,
              "Install AMD's DKMS driver, or keep the one in the kernel")
      .one_of({"dkms", "inbox"});
  command.flag("--blacklist", options.blacklist, "Keep amdgpu from loading at boot");
  command.flag("--driver-only", options.driver_only, "Leave out the HIP or CUDA runtime");
  command
      .option("--libraries", arguments.libraries,
              "Install the BLAS and collective libraries (default: yes on data-centre GPUs)")
      .one_of({"yes", "no"});
  command.flag("--fabric-manager", options.fabric_manager,
               "Install Fabric Manager even if no NVSwitch is found, as in an image build");
  command
      .option("--access", arguments.access, "Open AMD's device files to one group, or to all users")
      .one_of({"group", "all"});
  command.option("--group", options.group, "The group that may open AMD's device files")
      .value_name("NAME");
  command.option("--user", options.users, "Add these users to that group")
      .value_name("LIST")
      .comma_separated();
  command
      .option("--driver-version", options.driver_version,
              "AMD's driver version, or NVIDIA's branch")
      .value_name("VERSION");
  command.option("--runtime-version", options.runtime_version, "The version of ROCm or CUDA")
      .value_name("VERSION");
  command
      .option("--repository", options.repository,
              "The URL of a mirror of the vendor's package repository")
      .value_name("URL");
  command.option("--key-url", options.key_url, "The URL of the repository's signing key")
      .value_name("URL");
  command
      .option("--key-fingerprint", options.key_fingerprint,
              "The fingerprint that the signing key must have")
      .value_name("HEX");
}

}  // namespace

namespace commands {

void setup(Command& program) {
  Command command =
      program.add("setup", "Plan, install or remove the GPU driver",
                  "  gpuyard setup\n"
                  "  sudo gpuyard setup --apply --access all\n"
                  "  gpuyard setup --vendor amd --distribution rocky-9.6 --script image.sh");
  command.errors_are_failures();
  auto& arguments = command.arguments<SetupArguments>();
  const auto script = command.flag("--script", arguments.script,
                                   "Write the plan as a shell script, to FILE if given");
  const auto apply =
      command.flag("--apply", arguments.apply, "Apply the plan, or resume one that was interrupted")
          .excludes(script);
  command.flag("--undo", arguments.undo, "Undo the changes that --apply made")
      .excludes(script)
      .excludes(apply);
  command.option("FILE", arguments.file, "The file that --script writes");
  declare_plan_options(command, arguments);
  arguments.host.declare(command);
  command.on_run([&arguments](const Output& output) { return run_setup(arguments, output); });
}

}  // namespace commands
}  // namespace gpuyard::cli
