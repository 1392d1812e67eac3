#include <fmt/format.h>

#include <thread>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "command.hpp"
#include "http/metrics_server.hpp"
#include "kube/operator/operator.hpp"
#include "signals.hpp"

namespace gpuyard::cli::commands {
namespace {

struct OperatorArguments {
  std::string image;
  std::vector<std::string> namespaces;
  std::string agent = "{}";
  bool no_discovery = false;
  bool dry_run = false;
  bool uninstall = false;
  double step_seconds = 3600;
  double lease_seconds = 15;
  std::string lease_namespace;
  std::string kubeconfig;
  std::optional<std::string> probes;
};

kube_operator::OperatorSettings settings_of(const OperatorArguments& arguments,
                                            const std::string& home) {
  kube_operator::OperatorSettings settings{
      .image = std::string(trim(arguments.image)),
      .agent = kube_operator::parse_agent_settings(arguments.agent),
      .agent_program = "/proc/self/exe",
      .discovery = !arguments.no_discovery,
      .step_timeout = Seconds(arguments.step_seconds),
      .lease_namespace = arguments.lease_namespace.empty() ? home : arguments.lease_namespace,
      .lease_span = Seconds(arguments.lease_seconds)};
  if (settings.image.empty())
    throw InputError("--image is empty; give the image that the agents are to run");
  for (const auto& space : arguments.namespaces) {
    if (!trim(space).empty()) settings.namespaces.emplace(trim(space));
  }
  if (settings.namespaces.empty()) settings.namespaces.insert(home);
  return settings;
}

void print_changes(const Output& output, const std::vector<kube_operator::Change>& changes) {
  std::string text = changes.empty() ? "The operator would change nothing.\n" : "";
  for (const auto& [action, object, detail] : changes) {
    text += fmt::format("{:<9} {}{}{}\n", action, object, detail.empty() ? "" : ": ", detail);
  }
  const Json listed = Json::array(changes, [](const kube_operator::Change& change) {
    return Json::object({{"action", change.action},
                         {"object", change.object},
                         {"detail", change.detail.empty() ? Json() : Json(change.detail)}});
  });
  output.result(Json::document({{"changes", listed}}), text);
}

void print_leftovers(const Output& output, const std::vector<std::string>& leftovers) {
  std::string text = leftovers.empty() ? "Nothing is left on the nodes.\n" : "";
  for (const auto& sentence : leftovers) text += fmt::format("Left behind: {}\n", sentence);
  output.result(Json::document({{"left", leftovers}}), text);
}

int run_operator(const OperatorArguments& arguments, const Output& output) {
  const kube_api::Client client(kube_api::load_config(arguments.kubeconfig));
  const auto settings = settings_of(arguments, client.config().default_namespace);
  if (arguments.dry_run) {
    print_changes(output, kube_operator::dry_run(client, settings));
    return 0;
  }
  require_permission_to_change("run the operator, except with --dry-run");
  const std::stop_token stop = stop_on_signals();
  if (arguments.uninstall) {
    print_leftovers(output, kube_operator::uninstall(client, settings, stop));
    return 0;
  }
  kube_operator::Operator replica(client, settings);

  std::optional<http::MetricsServer> probes;
  std::jthread serving;
  if (arguments.probes) {
    probes.emplace(*arguments.probes, [&] { return replica.metrics(); });
    probes->add_probe("/healthz", [&] { return replica.alive() ? "" : "a pass is stuck"; });
    probes->add_probe("/readyz", [&] {
      return replica.ready() ? "" : "the operator has not read the cluster yet";
    });
    serving = std::jthread([&](const std::stop_token& done) { probes->serve(done); });
  }
  replica.run(stop);
  return 0;
}

}  // namespace

void operator_(Command& program) {
  Command command = program.add(
      "operator", "Serve DeviceConfigs: run the agent on their nodes, and manage their drivers",
      "  gpuyard-kube operator --image example.com/gpuyard:0.2.0 --namespaces kube-amd-gpu "
      "--dry-run\n"
      "  gpuyard-kube operator --image example.com/gpuyard:0.2.0 --namespaces kube-amd-gpu "
      "--uninstall");
  auto& arguments = command.arguments<OperatorArguments>();
  command.option("--image", arguments.image, "Run the agents from this image")
      .required()
      .value_name("IMAGE");
  command
      .option("--namespaces", arguments.namespaces,
              "Serve the DeviceConfigs of these namespaces (default: the operator's own)")
      .comma_separated()
      .value_name("LIST");
  command
      .option("--agent", arguments.agent,
              "Give the agents these settings, as under `agent` in the chart's values")
      .value_name("JSON");
  command.flag("--no-discovery", arguments.no_discovery,
               "Leave finding GPU nodes to Node Feature Discovery");
  command
      .option("--step-timeout", arguments.step_seconds,
              "Allow a node this long for each step of an upgrade after the drain")
      .between(1, 1e7)
      .value_name("SECONDS");
  command
      .option("--lease", arguments.lease_seconds, "Take over from a dead replica after this time")
      .between(2, 3600)
      .value_name("SECONDS");
  command
      .option("--lease-namespace", arguments.lease_namespace,
              "Keep the Lease in this namespace (default: the operator's own)")
      .value_name("NAME");
  command
      .option("--kubeconfig", arguments.kubeconfig,
              "Use this kubeconfig (default: KUBECONFIG, ~/.kube/config or the pod's account)")
      .value_name("FILE");
  command.option("--probes", arguments.probes, "Serve /metrics, /healthz and /readyz here")
      .value_name("HOST:PORT");
  const Option dry_run =
      command.flag("--dry-run", arguments.dry_run,
                   "Print what would be created, changed, drained or rebooted, and change nothing");
  command
      .flag("--uninstall", arguments.uninstall,
            "Delete the served DeviceConfigs, clear their nodes, and name what stays")
      .excludes(dry_run);
  command.on_run([&arguments](const Output& output) { return run_operator(arguments, output); });
}

}  // namespace gpuyard::cli::commands
