#include "partition/partition.hpp"

#include <fmt/format.h>

#include "base/table.hpp"
#include "base/text.hpp"
#include "gpuyard/gpu_choice.hpp"
#include "host_options.hpp"

namespace gpuyard::cli {
namespace {

struct PartitionArguments {
  HostOptions host{.deadline_seconds = 600};
  std::string compute;
  std::string memory;
  std::string gpus;
  bool no_reload = false;
  bool undo = false;
};

partition::Change carry_out(const PartitionArguments& arguments) {
  const Root root = arguments.host.root();
  const bool sets = !arguments.compute.empty() || !arguments.memory.empty();
  if (!sets && !arguments.undo) return {.after = arguments.host.inventory()};
  if (root.kind() == Root::Kind::archive)
    throw InputError("the modes in a snapshot cannot be changed");

  const partition::ChangeOptions options{root.location() / "var/lib/gpuyard", !arguments.no_reload,
                                         Seconds(arguments.host.deadline_seconds)};
  if (arguments.undo) return partition::undo_last_change(root, options);
  const Inventory inventory = arguments.host.inventory();
  partition::Modes wanted;
  if (arguments.gpus.empty()) {
    wanted = partition::modes_of(inventory);
    if (wanted.empty())
      throw InputError("no GPU of this node has partition modes that gpuyard can set");
  } else {
    for (const Gpu& gpu : choose_gpus(inventory, arguments.gpus)) wanted[gpu.pci] = {};
  }
  for (auto& [address, mode] : wanted) mode = {arguments.compute, arguments.memory};
  return partition::set_modes(root, wanted, options);
}

int run_partition(const PartitionArguments& arguments, const Output& output) {
  const partition::Change change = carry_out(arguments);
  const partition::Modes modes = partition::modes_of(change.after);
  Table table({">GPU", "PCI", "COMPUTE", "MEMORY", ">UNITS"});
  Json::Array gpus;
  for (std::size_t index = 0; index < change.after.gpus.size(); ++index) {
    const Gpu& gpu = change.after.gpus[index];
    if (!modes.contains(gpu.pci)) continue;
    table.add({std::to_string(index), to_string(gpu.pci), *gpu.compute_partition,
               gpu.memory_partition.value_or("-"), std::to_string(gpu.units.size())});
    gpus.push_back(Json::object({{"pci", to_string(gpu.pci)},
                                 {"compute", gpu.compute_partition},
                                 {"memory", gpu.memory_partition},
                                 {"units", gpu.units.size()}}));
  }
  for (const std::string& warning : change.warnings) Output::warning(warning);
  std::string text = gpus.empty()
                         ? "No GPU of this node has partition modes that gpuyard can set.\n"
                         : table.render();
  if (change.reload_needed) {
    text +=
        "The new memory mode takes effect when the driver is unloaded; a reboot does not apply "
        "it.\n"
        "Reload amdgpu with modprobe, and then repeat this command.\n";
  }
  output.result(Json::document({{"gpus", gpus}, {"reload_needed", change.reload_needed}}), text);
  return change.reload_needed ? exit_status(Verdict::unknown) : 0;
}

}  // namespace

namespace commands {

void partition(Command& program) {
  Command command = program.add("partition", "Show or set the partition modes of MI300 GPUs",
                                "  gpuyard partition\n"
                                "  sudo gpuyard partition --compute cpx --memory nps4\n"
                                "  sudo gpuyard partition --undo");
  auto& arguments = command.arguments<PartitionArguments>();
  const Option compute = command
                             .option("--compute", arguments.compute,
                                     "Set this compute mode: spx, dpx, tpx, qpx or cpx")
                             .value_name("MODE");
  const Option memory = command
                            .option("--memory", arguments.memory,
                                    "Set this memory mode, such as nps4, and reload the driver")
                            .value_name("MODE");
  const Option gpus =
      command
          .option("--gpus", arguments.gpus,
                  "Change only these GPUs, by index, UUID or PCI address (default: all)")
          .value_name("LIST");
  command.flag("--no-reload", arguments.no_reload,
               "Request the memory mode, and leave reloading the driver to you");
  command.flag("--undo", arguments.undo, "Set the modes from before the last change")
      .excludes(compute)
      .excludes(memory)
      .excludes(gpus);
  arguments.host.declare(command);
  command.errors_are_failures();
  command.on_run([&arguments](const Output& output) { return run_partition(arguments, output); });
}

}  // namespace commands
}  // namespace gpuyard::cli
