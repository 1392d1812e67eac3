// --apply runs the very script that --script writes, so both leave the same journal.

#include <fmt/format.h>
#include <unistd.h>

#include "base/environment.hpp"
#include "base/process.hpp"
#include "setup/plan.hpp"

namespace gpuyard::setup {

extern const std::string_view setup_functions;
extern const std::string_view setup_undo;

namespace {

const std::filesystem::path state_directory = "/var/lib/gpuyard/setup";

void require_root(std::string_view action) {
  require_permission_to_change(action);
  if (::geteuid() != 0) throw Error(fmt::format("only root can {}; run it with sudo", action));
}

/// No deadline: killing a package manager does more harm than waiting. Downloads and locks have
/// time limits of their own.
bool script_succeeds(const std::string& script) {
  Process shell({.argv = {"/bin/sh", "-c", script, "gpuyard-setup"},
                 .descriptors = {{STDOUT_FILENO, STDERR_FILENO}}});
  const auto status = shell.wait(Deadline::never());
  return status && status->ok();
}

}  // namespace

std::string plan_script(const SetupPlan& plan) {
  const packages::Distribution& distribution = plan.distribution;
  const char* manager = distribution.uses_apt()                                     ? "apt-get"
                        : distribution.family == packages::Distribution::Family::el ? "dnf"
                                                                                    : "zypper";
  std::vector<std::string> target{"plan_is_for", manager, distribution.major_version()};
  if (plan.kernel) target.push_back(*plan.kernel);

  // The steps are in a function, so that a script that was cut short does nothing.
  std::string script = fmt::format(
      "#!/bin/sh\n# GPU set-up for {} {}, written by gpuyard setup. The plan is main(), at the "
      "end.\n{}\nmain() {{\n  {}\n  begin\n",
      distribution.id, distribution.version, setup_functions, packages::command(target));
  for (const Step& step : plan.steps) {
    script += fmt::format("\n  {}\n", packages::command({"step", step.title}));
    for (const auto& line : step.commands) script += fmt::format("  {}\n", line);
  }
  return script + "}\n\nmain </dev/null\n";
}

bool apply_plan(const SetupPlan& plan) {
  require_root("set up a driver");
  if (!script_succeeds(plan_script(plan))) {
    throw Error(
        "the set-up stopped. Repeat the same command to resume it, or pass --undo to revert what "
        "was done");
  }
  return exists(state_directory / "reboot");
}

bool undo_setup() {
  require_root("undo the set-up");
  if (!exists(state_directory / "journal")) return false;
  if (!script_succeeds(fmt::format("{}{}undo\n", setup_functions, setup_undo))) {
    throw Error("not everything was undone; fix the cause above, and run this again");
  }
  return true;
}

}  // namespace gpuyard::setup
