#include <fmt/format.h>

#include "host_options.hpp"
#include "petsc/tools/recipe.hpp"
#include "petsc/tools/trial.hpp"
#include "solve/ledger.hpp"
#include "status_line.hpp"

namespace gpuyard::cli::commands {
namespace {

struct Arguments {
  std::string backend = "auto";
  std::vector<std::string> targets;
  HostOptions host;
  std::optional<std::string> plugin;
  std::optional<std::string> device;
};

int configure(const Arguments& arguments, const Output& output) {
  const Root root = arguments.host.root();
  const Inventory inventory = read_inventory(root, arguments.host.deadline());
  const auto recipe =
      petsc_tools::make_recipe(root, inventory, arguments.backend, arguments.targets);
  const auto variable = [](const auto& entry) {
    return Json::object({{"name", entry.first}, {"value", entry.second}});
  };
  output.result(Json::document({{"gpu_arch", recipe.backend},
                                {"architectures", recipe.architectures},
                                {"package_manager", recipe.package_manager},
                                {"packages", recipe.packages},
                                {"environment", Json::array(recipe.environment, variable)},
                                {"configure_options", recipe.configure_options},
                                {"run_options", recipe.run_options}}),
                recipe_text(recipe));
  return 0;
}

int check(const Arguments& arguments, const Output& output) {
  const StatusLine status("Compiling and running a PETSc program");
  const auto [version, plugin, ledger] =
      petsc_tools::try_plugin(arguments.plugin, arguments.device);
  const bool offloaded = ledger.get<bool>("offloaded");
  output.result(Json::document({{"verdict", offloaded ? "pass" : "unknown"},
                                {"petsc_version", version},
                                {"plugin", plugin.native()},
                                {"ledger", ledger}}),
                fmt::format("PETSc {} with {}\n{}{}\n", version, plugin.native(),
                            gpuyard::solve::ledger_text(ledger),
                            offloaded ? "PASS: the solve was offloaded, and its residual verified."
                                      : "UNKNOWN: the plugin loads, but no device did the work. "
                                        "--device cpu tries the CPU device."));
  return offloaded ? 0 : 3;
}

}  // namespace

void petsc(Command& program) {
  Command group = program.add("petsc", "Check the PETSc plugin, or plan a GPU build of PETSc");
  group.errors_are_failures();
  auto& arguments = group.arguments<Arguments>();

  Command command =
      group.add("configure", "Print how to build a PETSc with GPU support of its own",
                "  gpuyard petsc configure\n  gpuyard petsc configure --root gpu-node.tar.gz");
  command.option("--gpu-arch", arguments.backend, "The GPU back end to configure PETSc with")
      .one_of({"auto", "none", "cuda", "hip"});
  command
      .option("--target", arguments.targets,
              "The GPU architectures, such as gfx942 (default: those of the node)")
      .value_name("LIST")
      .comma_separated();
  arguments.host.declare(command);
  command.on_run([&arguments](const Output& output) { return configure(arguments, output); });

  command = group.add(
      "check", "Compile and run a small solve through the plugin, and show its ledger",
      "  gpuyard petsc check --device cpu\n"
      "  PETSC_DIR=/opt/petsc gpuyard petsc check --plugin build/petsc/lib/libgpuyard_petsc.so");
  command
      .option("--plugin", arguments.plugin,
              "The plugin to check (default: the one installed with gpuyard)")
      .value_name("FILE");
  command
      .option("--device", arguments.device,
              "The device to use: hip:N, cuda:N, opencl:N, a PCI address, or cpu")
      .value_name("DEVICE");
  command.on_run([&arguments](const Output& output) { return check(arguments, output); });
}

}  // namespace gpuyard::cli::commands
