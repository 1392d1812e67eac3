#include <fmt/format.h>

#include "base/signals.hpp"
#include "compare_flags.hpp"
#include "destinations.hpp"
#include "fleet/run/campaign.hpp"
#include "fleet/run/protocol.hpp"
#include "host/host_list.hpp"
#include "prove_options.hpp"
#include "status_line.hpp"

namespace gpuyard::cli::commands {
namespace {

using namespace gpuyard::fleet;

void declare_compare(Command& fleet) {
  struct Arguments {
    std::vector<std::string> places;
    std::optional<std::string> peaks;
    std::optional<std::string> nodes;
    CompareFlags compare_flags;
  };
  Command command = fleet.add(
      "compare", "Compare the records of many nodes, and find outliers and configuration drift",
      "  gpuyard fleet compare results --nodes 'gpu[01-32]' --html report.html\n"
      "  gpuyard fleet compare today --baseline accepted --csv today.csv");
  auto& arguments = command.arguments<Arguments>();
  command
      .option("DIR", arguments.places,
              "Records of `gpuyard prove`, or directories that hold them at any depth")
      .required();
  command.option("--html", arguments.compare_flags.html, "Write an HTML report to this file")
      .value_name("FILE");
  command.option("--csv", arguments.compare_flags.csv, "Write every result to this CSV file")
      .value_name("FILE");
  command
      .option("-w,--nodes,--nodelist", arguments.nodes,
              "The nodes that must have a record: a host list, or their number")
      .value_name("HOSTS");
  arguments.compare_flags.declare(command);
  command
      .option("--peaks", arguments.peaks,
              "Read your own peak speeds and thresholds from this JSON file")
      .value_name("FILE");
  command.on_run([&arguments](const Output& output) {
    CompareFlags& flags = arguments.compare_flags;
    if (arguments.nodes) flags.expect(*arguments.nodes);
    const std::vector<std::filesystem::path> places(arguments.places.begin(),
                                                    arguments.places.end());
    flags.refuse_to_replace_inputs(places, arguments.peaks);
    flags.withdraw_reports();
    flags.withdraw_junit();
    flags.prepare(arguments.peaks);
    return flags.compare(places, output);
  });
}

struct ProveArguments {
  bool slurm = false;
  bool kubernetes = false;
  SlurmOptions slurm_options;
  KubernetesOptions kubernetes_options;
  std::string hosts;
  std::string again;
  std::string program;
  std::string out = "gpuyard-fleet";
  std::optional<int> expect_gpus;
  CampaignOptions campaign;
  CheckOptions checks;
  CompareFlags compare_flags;
};

std::unique_ptr<Scheduler> make_scheduler(ProveArguments& arguments) {
  auto& slurm = arguments.slurm_options;
  auto& kubernetes = arguments.kubernetes_options;
  slurm.hosts = kubernetes.hosts = expand_host_list(arguments.hosts);
  slurm.program = kubernetes.program = arguments.program;
  if (!arguments.slurm && !arguments.kubernetes)
    throw InputError("choose a scheduler with --slurm or --kubernetes");
  // All of a cluster, by accident, would be a long wait for everybody.
  if (slurm.hosts.empty() && slurm.partition.empty() && kubernetes.selector.empty()) {
    throw InputError(fmt::format("choose the nodes with --nodes or {}",
                                 arguments.slurm ? "--partition" : "--selector"));
  }
  if (arguments.slurm) return slurm_scheduler(slurm);
  if (kubernetes.image.empty()) {
    throw InputError(
        "name an --image that holds gpuyard and the GPUs' runtime: HIP, CUDA or OpenCL");
  }
  return kubernetes_scheduler(kubernetes);
}

int prove_fleet(ProveArguments& arguments, const Output& output) {
  CampaignOptions& options = arguments.campaign;
  options.prove = arguments.checks.options();
  if (arguments.expect_gpus)
    options.prove.expect_gpus = static_cast<unsigned>(*arguments.expect_gpus);
  options.prove.progress = Output::progress;
  options.prove.interrupted = asked_to_end;
  options.directory = arguments.out;
  options.again = expand_host_list(arguments.again);
  CompareFlags& compare_flags = arguments.compare_flags;
  options.min_effect = compare_flags.min_effect();
  options.network_threshold_gb_per_s = compare_flags.network_threshold_gb_per_s;
  compare_flags.html = options.directory / "report.html";
  compare_flags.csv = options.directory / "results.csv";
  // The directory's own files stay true until the run is let in, so they are withdrawn only then.
  options.on_begin = [&] { compare_flags.withdraw_reports(); };
  compare_flags.refuse_to_replace_inputs({options.directory}, options.prove.peaks_file);
  compare_flags.withdraw_junit();
  const auto scheduler = make_scheduler(arguments);
  prepare_directory(options.directory);
  compare_flags.prepare(options.prove.peaks_file);
  end_on_signals();

  {
    const StatusLine waiting("Waiting for the nodes");
    run_campaign(*scheduler, options);
  }
  Output::progress("");
  const int status = compare_flags.compare({options.directory}, output);
  Output::progress(fmt::format("Wrote {} and results.csv", *compare_flags.html));
  if (asked_to_end())
    Output::progress("The run was interrupted. Repeat the same command to resume it.");
  return status;
}

void declare_schedulers(Command& command, ProveArguments& arguments) {
  const Option slurm = command.flag("--slurm", arguments.slurm, "Run on the nodes through Slurm");
  const Option kubernetes =
      command.flag("--kubernetes", arguments.kubernetes, "Run on the nodes as Kubernetes Jobs")
          .excludes(slurm);
  command
      .option("-w,--nodes,--nodelist", arguments.hosts,
              "Test the nodes in this host list, such as 'gpu[01-32]'")
      .value_name("HOSTS");
  command
      .option("-p,--partition", arguments.slurm_options.partition,
              "Slurm: test the nodes of this partition")
      .value_name("NAME")
      .excludes(kubernetes);
  command
      .option("--salloc", arguments.slurm_options.job_options,
              "Slurm: pass this option to salloc, as in --salloc=--reservation=new")
      .value_name("OPTION")
      .excludes(kubernetes);
  const auto for_jobs = [&](const char* names, std::string& target, const char* value,
                            const std::string& help) {
    command.option(names, target, "Kubernetes: " + help).value_name(value).excludes(slurm);
  };
  auto& jobs = arguments.kubernetes_options;
  for_jobs("-l,--selector", jobs.selector, "LABELS", "test the nodes that have these labels");
  for_jobs("--image", jobs.image, "IMAGE", "the image that holds gpuyard and the GPU runtime");
  for_jobs("-n,--namespace", jobs.name_space, "NAME", "the namespace in which the Jobs run");
  for_jobs("--pod-spec", jobs.pod_spec_file, "FILE",
           "a YAML file with more fields for each pod's spec");
  for_jobs("--kubeconfig", jobs.kubeconfig, "FILE", "as for kubectl");
  for_jobs("--context", jobs.context, "NAME", "as for kubectl");
  command.option("--program", arguments.program, "The path of gpuyard on the nodes")
      .value_name("PATH");
}

void declare_prove(Command& fleet) {
  Command command = fleet.add(
      "prove", "Prove many nodes and the links between them, and compare them",
      "  gpuyard fleet prove --slurm --partition new --level burn-in --out delivery\n"
      "  gpuyard fleet prove --slurm --nodes 'gpu[01-32]' --again gpu07 --out delivery\n"
      "  gpuyard fleet prove --kubernetes --selector rack=7 --image example.org/gpuyard-rocm");
  auto& arguments = command.arguments<ProveArguments>();
  CampaignOptions& options = arguments.campaign;
  declare_schedulers(command, arguments);
  command
      .option("-o,--out", arguments.out,
              "Write the results to this directory, and resume a run that it already holds")
      .value_name("DIR");
  command
      .option("--again", arguments.again,
              "Test these nodes again, although they already have results")
      .value_name("HOSTS");
  command
      .option("--rounds", options.rounds,
              "The number of rounds of transfers between pairs of nodes; 0 skips them")
      .value_name("N")
      .between(0, 1000);
  command
      .option("--transport", options.transport,
              "The transport between nodes (default: the fastest that both have)")
      .one_of({"verbs", "ucx", "tcp"});
  command.option("--interface", options.interface, "The network interface for tcp, such as ib0")
      .value_name("NAME");
  command.option("--parallel", options.parallel, "Test at most this many nodes at once")
      .value_name("N")
      .between(1, 400);
  command
      .option("--wait", options.wait_seconds,
              "Give up on a node whose job has not started after this long")
      .value_name("SECONDS")
      .between(1, 30 * 86400);
  command
      .option("--silence", options.silence_seconds,
              "Give up on a node that sends nothing for this long")
      .value_name("SECONDS")
      .between(1, 86400);
  command
      .option("--expect-gpus", arguments.expect_gpus,
              "Fail a node that has fewer than this many GPUs")
      .value_name("N")
      .between(1, 1024);
  arguments.checks.declare(command);
  arguments.compare_flags.declare(command);
  command.on_run([&arguments](const Output& output) { return prove_fleet(arguments, output); });
}

}  // namespace

void fleet(Command& program) {
  Command command =
      program.add("fleet", "Test many nodes, and find those that differ from the rest");
  declare_prove(command);
  declare_compare(command);
  command.add("serve", "What `fleet prove` runs on each node; not for use by hand")
      .on_run([](const Output&) {
        serve_request(proof_report);
        return 0;
      });
}

}  // namespace gpuyard::cli::commands
