#include "node/cdi.hpp"

#include "base/environment.hpp"
#include "base/file.hpp"
#include "destinations.hpp"
#include "host_options.hpp"

namespace gpuyard::cli::commands {
namespace {

void prepare_spec_file(const std::filesystem::path& file, const HostOptions& host) {
  require_distinct({file}, {host.location});
  std::error_code ignored;  // the check below names the failure
  if (file.has_parent_path() && !exists(file.parent_path(), ignored)) {
    require_permission_to_change("write " + file.native());
    create_directories(file.parent_path(), ignored);
  }
  require_system_file_writable(file, "the spec");
}

}  // namespace

void cdi(Command& program) {
  struct Arguments {
    HostOptions host;
    std::optional<std::string> out;
  };
  Command command = program.add("cdi", "Offer the AMD GPUs to Podman, Docker and Apptainer",
                                "  sudo gpuyard cdi -o /etc/cdi/amd.json\n"
                                "  podman run --device amd.com/gpu=0 IMAGE");
  auto& arguments = command.arguments<Arguments>();
  command
      .option("-o,--out", arguments.out,
              "Write the CDI spec to this file, and create its directory")
      .value_name("FILE");
  arguments.host.declare(command);
  command.on_run([&arguments](const Output& output) {
    if (arguments.out) prepare_spec_file(*arguments.out, arguments.host);
    const Json spec = node::cdi_spec(arguments.host.inventory());
    Json document = Json::document();
    for (const auto& [key, value] : spec.members()) document.set(key, value);
    if (arguments.out)
      update_system_file(*arguments.out, [&](const auto&) { return spec.pretty(); });
    output.result(document, arguments.out ? "Wrote " + *arguments.out +
                                                ". Ask for amd.com/gpu=0, or amd.com/gpu=all.\n"
                                          : spec.pretty());
    return 0;
  });
}

}  // namespace gpuyard::cli::commands
