#pragma once

#include "machine.hpp"

namespace gpuyard::simulation {

/// A KmmModel acts as OpenShift's Kernel Module Management 2.6 does, by its source:
///
/// - A Module targets the nodes that it selects, and whose every taint it tolerates. It is taken
///   off all others, and off those whose kernel, less a final plus sign, has no mapping.
/// - A node whose version label equals the Module's gets the Module's present settings as soon as
///   their image exists, and any difference is a reload. A node with another version keeps its
///   settings, and one with no label is unloaded.
/// - Images are pulled and built by pods that tolerate nothing.
/// - There is one build for each Module and kernel. It is replaced only if the Dockerfile's text
///   changes, and its result is credited to every image that was ever asked for.
///
/// With `is_amds_fork` it acts as the KMM of AMD's chart does, which stems from 2.2. That one
/// reports no images, counts the tolerations among a node's settings, and disregards taints for a
/// Module whose service account is AMD's.
///
/// A build fails if its image's name contains "bad".
class KmmModel {
 public:
  explicit KmmModel(kube_api::Client client) : client_(std::move(client)) {}

  void tick(Machines& machines);

  /// Forgets what was loaded on a node that has rebooted.
  void rebooted(const std::string& node);

  std::set<std::string> registry;
  bool is_amds_fork = false;
  bool builds_stall = false;

 private:
  struct Request {
    std::string image;
    std::string kernel;
    std::string config_map;
    std::string result;  ///< This is "", "Exists" or "DoesNotExist".
  };
  struct Build {
    std::string image;
    std::string dockerfile;
    std::string result;
  };
  struct NodeConfig {
    std::string worker_version;
    Json wanted;
    std::string wanted_version;
    Json loaded;
    std::string loaded_version;
  };
  struct ModuleState {
    Labels images;
    Labels reported;
    std::vector<Request> requests;
    std::map<std::string, Build> builds;
    std::map<std::string, NodeConfig> nodes;
  };

  void configure(const Json& module, ModuleState& state, const Machine& machine, bool can_schedule);
  void build(ModuleState& state, bool can_schedule);
  void report(const std::string& name, ModuleState& state);
  void work(const std::string& name, NodeConfig& config, Machine& machine);

  kube_api::Client client_;
  std::map<std::string, ModuleState> modules_;
};

}  // namespace gpuyard::simulation
