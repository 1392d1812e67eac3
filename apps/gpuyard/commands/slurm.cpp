#include <fmt/format.h>

#include <set>

#include "base/file.hpp"
#include "base/finding_json.hpp"
#include "destinations.hpp"
#include "host/host_list.hpp"
#include "host_options.hpp"
#include "slurm/check/check.hpp"
#include "slurm/generate/cluster_gres.hpp"
#include "slurm/generate/merge.hpp"
#include "status_line.hpp"
#include "views/diagnosis.hpp"

namespace gpuyard::cli {
namespace {

struct GresArguments {
  std::vector<std::string> snapshots;
  std::vector<std::string> roots;
  HostOptions host;  ///< for its deadline, since there may be several roots
  std::optional<std::string> nodes;
  std::optional<std::string> out;
  std::string sockets = "package";
  int shards = 0;
  bool no_type = false;
  bool no_cores = false;
  slurm::GresOptions options;
};

slurm::GresOptions options_of(const GresArguments& arguments) {
  slurm::GresOptions options = arguments.options;
  if (arguments.no_type) options.type = "";
  options.cores = !arguments.no_cores;
  options.shards_per_unit = static_cast<unsigned>(arguments.shards);
  if (arguments.sockets == "numa") options.sockets = slurm::SocketKind::numa;
  if (arguments.sockets == "l3") options.sockets = slurm::SocketKind::l3;
  return options;
}

/// A capture that has no host name goes by its file's.
std::string name_of(const Inventory& inventory, const std::filesystem::path& location,
                    bool needed) {
  const auto file =
      location.has_filename() ? location.filename() : location.parent_path().filename();
  const std::string host = inventory.host.name.value_or(needed ? file.native() : "");
  if (const auto name = slurm::node_name(host)) return *name;
  if (!needed) return std::string(slurm::unnamed_node);
  throw InputError(fmt::format("{}: '{}' is not a valid node name", location.native(), host));
}

/// A stream has no neighbours and no earlier text.
slurm::Site site_of_output(const std::optional<std::string>& file) {
  return file && !is_stream(*file) ? slurm::Site::beside({}, *file) : slurm::Site();
}

/// Returns the files beside gres.conf that belong to Slurm, and those that slurm.conf includes.
NamedFiles other_slurm_files(const std::string& gres_conf) {
  std::set<std::string> files;
  for (const char* name : {"slurm.conf", "cgroup.conf"})
    files.insert(std::filesystem::path(gres_conf).replace_filename(name));
  const slurm::Site site = site_of_output(gres_conf);
  for (const slurm::Statement& statement : site.slurm_conf.statements)
    files.insert(statement.place().file);
  return {files.begin(), files.end()};
}

slurm::ClusterGres describe_nodes(const GresArguments& arguments,
                                  const std::vector<std::string>& locations) {
  const bool many = locations.size() > 1;
  if (many && arguments.nodes)
    throw InputError("--nodes applies one snapshot to many hosts; give one");
  const auto names = expand_host_list(arguments.nodes.value_or(""));
  if (arguments.nodes && names.empty()) throw InputError("--nodes names no host");

  slurm::GresOptions options = options_of(arguments);
  const slurm::Site destination = site_of_output(arguments.out);
  slurm::ClusterGres cluster;
  StatusLine status("");
  for (std::size_t number = 0; const auto& location : locations) {
    status.set(fmt::format("Reading node {} of {}", ++number, locations.size()));
    const Root root = host::open_root(location, arguments.host.deadline());
    try {
      const Examination examination = arguments.host.examination(root);
      const Inventory& inventory = examination.inventory;
      const slurm::Site installed = slurm::Site::installed_on(root);
      const slurm::Site& site = destination.slurm_conf.statements.empty() ? installed : destination;
      const auto known = slurm::own_node_name(
          root, inventory.host.name.optional(),
          site.slurm_conf.statements.empty() ? destination.gres_conf : site.slurm_conf);
      const auto nodes = arguments.nodes
                             ? names
                             : std::vector{known ? *known : name_of(inventory, location, many)};
      options.configured = destination.gpus_of(nodes[0]);
      if (options.configured.count_by_type.empty())
        options.configured = installed.gpus_of(nodes[0]);
      cluster.add(nodes, slurm::describe_node(root, examination, options), location);
    } catch (const Unavailable& error) {
      throw Unavailable((many ? location + ": " : "") + error.what());
    }
  }
  return cluster;
}

slurm::GresFiles generate(const GresArguments& arguments) {
  std::vector<std::string> locations = arguments.roots;
  locations.insert(locations.end(), arguments.snapshots.begin(), arguments.snapshots.end());
  if (locations.empty()) locations.emplace_back("/");
  require_distinct({arguments.out}, {locations.begin(), locations.end()});
  if (arguments.out) {
    require_system_file_writable(*arguments.out, "gres.conf");
    require_distinct({arguments.out}, other_slurm_files(*arguments.out));
  }

  const slurm::ClusterGres cluster = describe_nodes(arguments, locations);
  const bool name_nodes = locations.size() > 1 || arguments.nodes;
  if (!arguments.out) return cluster.files(name_nodes);
  slurm::GresFiles files;
  update_system_file(*arguments.out, [&](const std::string& text) {
    // Another node may have written its own lines meanwhile, so the site is read again.
    files = slurm::merge_gres_conf(site_of_output(arguments.out), text, cluster, name_nodes);
    return files.gres_conf;
  });
  return files;
}

int run_gres(const GresArguments& arguments, const Output& output) {
  const slurm::GresFiles files = generate(arguments);
  for (const auto& warning : files.warnings) Output::warning(warning);
  const auto finding_json = [](const auto& found) {
    return to_json(found.second).set("hosts", found.first);
  };
  const auto group_json = [](const auto& group) {
    return Json::object({{"names", group.first}, {"gres", group.second}});
  };
  output.result(Json::document({{"gres_conf", files.gres_conf},
                                {"gres", files.gres},
                                {"slurm_conf", files.slurm_conf},
                                {"nodes", Json::array(files.gres_by_hosts, group_json)},
                                {"warnings", files.warnings},
                                {"findings", Json::array(files.findings, finding_json)}}),
                arguments.out ? files.slurm_conf : files.gres_conf);
  return exit_status(files.lists_unfit_gpu ? Verdict::fail : Verdict::pass);
}

void declare_gres(Command& parent) {
  Command command = parent.add("gres", "Write gres.conf, and the lines of slurm.conf that match it",
                               "  sudo gpuyard slurm gres -o /etc/slurm/gres.conf\n"
                               "  gpuyard slurm gres snapshots/*.tar.gz\n"
                               "  gpuyard slurm gres --root template.tar.gz --nodes 'gpu[1-20]'");
  auto& arguments = command.arguments<GresArguments>();
  command.option("SNAPSHOT", arguments.snapshots,
                 "Write the controller's gres.conf for the nodes in these snapshots");
  command
      .option("--root", arguments.roots,
              "Read a snapshot, or a directory of host files, instead of this host")
      .value_name("DIR|ARCHIVE");
  arguments.host.declare_deadline(command);
  command
      .option("--nodes", arguments.nodes,
              "Use this node, or the one snapshot, as the template for all of these hosts")
      .value_name("HOSTS");
  command
      .option("-o,--out", arguments.out,
              "Merge the lines into this gres.conf, and print the lines for slurm.conf")
      .value_name("FILE");
  const auto type = command
                        .option("--type", arguments.options.type,
                                "Write this as Type= instead of the GPU's model")
                        .value_name("NAME");
  command.flag("--no-type", arguments.no_type, "Write no Type=").excludes(type);
  command
      .option("--exclude", arguments.options.excluded,
              "Leave out GPUs, by index, PCI address, UUID or device file")
      .value_name("LIST")
      .comma_separated();
  command.option("--shards", arguments.shards, "Let this many jobs share each GPU or partition")
      .value_name("N")
      .between(0, 1024);
  command.flag("--no-cores", arguments.no_cores, "Write no Cores=");
  command
      .option("--sockets", arguments.sockets,
              "What Slurm counts as a socket; see its numa_node_as_socket and l3cache_as_socket")
      .one_of({"package", "numa", "l3"});
  command.flag("--card-files", arguments.options.card_files,
               "Confine each AMD GPU's /dev/dri/cardN as well");
  command.on_run([&arguments](const Output& output) { return run_gres(arguments, output); });
}

void declare_check(Command& parent) {
  struct Arguments {
    HostOptions host;
    slurm::CheckRequest request;
  };
  Command command =
      parent.add("check", "Compare a gres.conf with the node",
                 "  gpuyard slurm check /etc/slurm/gres.conf --slurm-conf /etc/slurm/slurm.conf\n"
                 "  gpuyard slurm check gres.conf --root node7.tar.gz --node gpu7");
  auto& arguments = command.arguments<Arguments>();
  command.option("GRES_CONF", arguments.request.gres_conf, "The gres.conf to check").required();
  command
      .option("--slurm-conf", arguments.request.slurm_conf,
              "Also check this slurm.conf, and the cgroup.conf beside it")
      .value_name("FILE");
  command
      .option("--node", arguments.request.node, "The node's name in Slurm (default: the host name)")
      .value_name("NAME");
  arguments.host.declare(command);
  command.on_run([&arguments](const Output& output) {
    const Root root = arguments.host.root();
    const Diagnosis diagnosis = slurm::check_configuration(
        root, read_inventory(root, arguments.host.deadline()), arguments.request);
    output.result(diagnosis_json(diagnosis),
                  diagnosis_text(diagnosis, arguments.request.gres_conf));
    return exit_status(diagnosis.verdict());
  });
}

}  // namespace

namespace commands {

void slurm(Command& program) {
  Command command = program.add("slurm", "Write or check Slurm's configuration of the GPUs");
  declare_gres(command);
  declare_check(command);
}

}  // namespace commands
}  // namespace gpuyard::cli
