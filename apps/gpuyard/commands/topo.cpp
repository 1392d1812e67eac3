#include "host_options.hpp"
#include "node/inventory_json.hpp"
#include "views/inventory.hpp"

namespace gpuyard::cli::commands {

void topo(Command& program) {
  Command command =
      program.add("topo", "Show how the GPUs are connected: links, hives, NUMA nodes and NICs",
                  "  gpuyard topo\n"
                  "  gpuyard topo --json --root node7.tar.gz");
  auto& host = command.arguments<HostOptions>();
  host.declare(command);
  command.on_run([&host](const Output& output) {
    const Inventory inventory = host.inventory();
    warn_of_gaps(inventory);
    output.result(node::topology_json(inventory), topology_table(inventory) + nic_table(inventory));
    return 0;
  });
}

}  // namespace gpuyard::cli::commands
