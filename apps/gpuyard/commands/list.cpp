#include "host_options.hpp"
#include "node/inventory_json.hpp"
#include "views/inventory.hpp"

namespace gpuyard::cli::commands {

void list(Command& program) {
  struct Arguments {
    HostOptions host;
    bool units = false;
  };
  Command command = program.add("list", "Show the GPUs, their partitions and the RDMA devices",
                                "  gpuyard list\n"
                                "  gpuyard list --units --root node7.tar.gz");
  auto& arguments = command.arguments<Arguments>();
  arguments.host.declare(command);
  command.flag("--units", arguments.units,
               "Also list each schedulable unit (a GPU or a partition) with its device file");
  command.on_run([&arguments](const Output& output) {
    const Inventory inventory = arguments.host.inventory();
    warn_of_gaps(inventory);
    output.result(node::inventory_json(inventory),
                  gpu_table(inventory) + (arguments.units ? unit_table(inventory) : "") +
                      nic_table(inventory));
    return 0;
  });
}

}  // namespace gpuyard::cli::commands
