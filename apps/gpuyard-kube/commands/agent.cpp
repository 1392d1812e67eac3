#include "kube/agent/agent.hpp"

#include <malloc.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "command.hpp"
#include "host/machine.hpp"
#include "kube/common/agent_flags.hpp"
#include "node/kubernetes.hpp"
#include "signals.hpp"

namespace gpuyard::cli::commands {
namespace {

struct AgentArguments {
  kube::AgentOptions options;
  std::optional<std::string> root;
  std::string allocator = "plugin";
  std::string naming = "single";
  double poll_interval_seconds = options.poll_interval.count();
  bool no_labels = false;
  bool no_condition = false;
  bool remove = false;
  bool check = false;
  std::string kubelet_directory = options.kubelet_directory;
  std::optional<std::string> plugin_directory;
  std::optional<std::string> pod_resources_directory;
  std::string cdi_directory = options.cdi_directory;
  std::string journal_directory = options.journal_directory;
  std::string record_directory = options.record_directory;
};

/// As kubelet names its Node.
std::string default_node_name() {
  if (auto name = environment("NODE_NAME"); name && !name->empty()) return *name;
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return to_lower(name.data());
}

kube::AgentOptions options_of(const AgentArguments& arguments) {
  kube::AgentOptions options = arguments.options;
  if (options.node_name.empty()) options.node_name = default_node_name();
  options.allocator = arguments.allocator == "plugin" ? kube::Allocator::plugin
                      : arguments.allocator == "dra"  ? kube::Allocator::dra
                                                      : kube::Allocator::none;
  options.mixed_names = arguments.naming == "mixed";
  options.poll_interval = Seconds(arguments.poll_interval_seconds);
  options.labels = !arguments.no_labels;
  options.condition = !arguments.no_condition;
  options.kubelet_directory = arguments.kubelet_directory;
  options.plugin_directory = arguments.plugin_directory;
  options.gpuyard_program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("gpuyard");
  options.pod_resources_directory =
      arguments.pod_resources_directory.value_or(options.kubelet_directory / "pod-resources");
  options.cdi_directory = arguments.cdi_directory;
  options.journal_directory = arguments.journal_directory;
  options.record_directory = arguments.record_directory;
  return options;
}

int serve_node(const AgentArguments& arguments) {
  const kube::AgentOptions options = options_of(arguments);
  if (arguments.check) {
    kube::check_options(options);
    return 0;
  }
  if (arguments.remove) {
    kube::remove_agent(options);
    return 0;
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started
  ::mallopt(M_ARENA_MAX, 1);  // the threads mostly sleep, and an arena each would only cost memory
  const Root root = Root::open_or_live(arguments.root);
  if (!root.is_live() && host::is_this_machine(root)) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started
    ::setenv(node::driver_root_variable, root.location().c_str(), 0);
  }
  kube::run_agent(root, options, stop_on_signals());
  std::_Exit(0);  // a thread may still be reading a GPU, and must not see statics destroyed
}

void declare_offer(Command& command, AgentArguments& arguments) {
  kube::AgentOptions& options = arguments.options;
  command
      .option("--allocator", arguments.allocator,
              "Offer AMD's GPUs through the device plugin, through DRA, or not at all")
      .one_of({"plugin", "dra", "none"});
  command
      .option("--resource-naming-strategy,--resource_naming_strategy", arguments.naming,
              "Offer all GPUs as amd.com/gpu, or give each kind of partition its own name")
      .one_of({"single", "mixed"});
  command.flag("--name-per-model", options.name_per_model,
               "Give each model its own resource name, such as amd.com/mi210");
  command
      .option("--exclude", options.exclude,
              "Do not offer these GPUs, given by PCI address, UUID or index")
      .value_name("LIST")
      .comma_separated();
  command.option("--replicas", options.replicas, "Let this many containers share each device")
      .value_name("N")
      .between(1, kube::max_replicas);
  command.flag("--cdi", options.cdi, "Hand over AMD's GPUs by CDI name, not as device files");
  command.flag("--require-clean", options.require_clean,
               "Withhold a GPU while it has leftover processes or memory");
  command
      .option("--idle-memory", options.idle_memory_mib,
              "Count a GPU as clean with up to this much memory in use")
      .value_name("MIB")
      .between(0, 1e9);
  command
      .option("--pulse", arguments.poll_interval_seconds, "Check the GPUs' health at this interval")
      .value_name("SECONDS")
      .between(0.05, 3600);
}

void declare_reports(Command& command, AgentArguments& arguments) {
  kube::AgentOptions& options = arguments.options;
  command.flag("--no-labels", arguments.no_labels, "Set no GPU labels");
  command
      .option("--labels", options.label_kinds,
              "Set only these of AMD's labels, such as vram,family")
      .value_name("LIST")
      .comma_separated();
  command.flag("--feature-labels", options.feature_labels,
               "Also set the labels of Node Feature Discovery that DeviceConfigs select by");
  command.flag("--no-condition", arguments.no_condition, "Write no condition and no events");
  command
      .option("--owner", options.owner,
              "Own the labels under this name, so that two agents can share a node")
      .value_name("NAME");
  command.flag("--remove", arguments.remove,
               "Remove the agent's labels, conditions and ResourceSlices, and exit");
  command
      .option("--metrics", options.metrics_address,
              "Serve /metrics here; a bare port is on loopback")
      .value_name("[IP:]PORT");
  command
      .option("--metrics-prefix", options.metrics_prefix,
              "Put this prefix before the names of AMD's metrics")
      .value_name("TEXT");
  command
      .option("--cluster-name", options.cluster_name,
              "Give the metrics' label cluster_name this value")
      .value_name("NAME");
  command.option("--probes", options.probes_address, "Serve /healthz and /readyz here")
      .value_name("[IP:]PORT");
}

void declare_requests(Command& command, AgentArguments& arguments) {
  kube::AgentOptions& options = arguments.options;
  command.flag("--set-partitions", options.set_partitions,
               "Set the partition modes that the operator asks for");
  command.flag("--test-runner", options.test_runner, "Run prove when the Node asks for a test");
  command.flag("--test-unhealthy", options.test_unhealthy,
               "Run prove on a GPU that turns unhealthy");
  command
      .option("--journal-dir", arguments.journal_directory,
              "Journal changes of partition modes in this directory")
      .value_name("DIR");
  command
      .option("--record-dir", arguments.record_directory,
              "Keep the records of tests in this directory")
      .value_name("DIR");
}

void declare_places(Command& command, AgentArguments& arguments) {
  command
      .option("--root", arguments.root, "Read the host where its / is mounted, or from a snapshot")
      .value_name("DIR|ARCHIVE");
  command
      .option("--node-name", arguments.options.node_name,
              "Report on this Node (default: NODE_NAME, or the host name)")
      .value_name("NAME");
  command
      .option("--kubeconfig", arguments.options.kubeconfig,
              "Use this kubeconfig (default: KUBECONFIG, ~/.kube/config or the pod's account)")
      .value_name("FILE");
  command
      .option("--kubelet-dir", arguments.kubelet_directory,
              "Use this directory as kubelet's --root-dir")
      .value_name("DIR");
  command
      .option("--plugin-dir", arguments.plugin_directory,
              "Register the plugin here (default: /var/lib/kubelet/device-plugins)")
      .value_name("DIR");
  command
      .option("--pod-resources-dir", arguments.pod_resources_directory,
              "Find kubelet's pod-resources socket here (default: below --kubelet-dir)")
      .value_name("DIR");
  command.option("--cdi-dir", arguments.cdi_directory, "Write CDI specs into this directory")
      .value_name("DIR");
}

}  // namespace

void agent(Command& program) {
  Command command =
      program.add("agent", "Offer this node's GPUs to pods, and report on them",
                  "  gpuyard-kube agent --root /host --metrics 0.0.0.0:5000\n"
                  "  gpuyard-kube agent --resource-naming-strategy mixed --exclude 7\n"
                  "  gpuyard-kube agent --allocator dra");
  auto& arguments = command.arguments<AgentArguments>();
  declare_offer(command, arguments);
  declare_reports(command, arguments);
  declare_requests(command, arguments);
  declare_places(command, arguments);
  command.flag("--check", arguments.check, "Check the other flags, and exit");
  command.on_run([&arguments](const Output&) { return serve_node(arguments); });
}

}  // namespace gpuyard::cli::commands
