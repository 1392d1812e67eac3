#pragma once

#include "kube/operator/names.hpp"
#include "kube/operator/objects.hpp"

namespace gpuyard::kube_operator {

struct UpgradePolicy {
  bool enabled = false;  ///< If this is false, a node is upgraded only when its label asks for it.
  int max_parallel = 1;  ///< 0 means no limit.
  int max_unavailable = 25;
  bool unavailable_in_percent = true;
  bool reboot = false;

  bool evict_bare_pods = false;  ///< No controller would recreate a bare pod.
  bool evict_daemons = false;
  int drain_seconds = 300;  ///< 0 means no limit.
  int grace_seconds = -1;   ///< -1 means the pod's own grace period.
  std::vector<std::string> spared_namespaces;
};

struct DriverSpec {
  bool out_of_tree = false;
  bool blacklist = false;  ///< This is AMD's field, which writes a modprobe file on each node.
  /// Our annotation asks for MachineConfigs. It may name pools, which allows `master`.
  bool machine_config = false;
  std::vector<std::string> machine_config_pools;
  std::string version;  ///< If this is empty, a default is used.
  std::string image;    ///< If this is empty, a default is used.
  std::string secret;
  Json registry_tls;
  std::string key_secret;
  std::string certificate_secret;

  bool from_source_image = false;
  std::string source_repository = names::driver_source_repository;
  std::string repository_url = "https://repo.radeon.com";
  std::string package_url;
  std::string key_url;
  std::string base_registry;
  Json base_registry_tls;

  std::vector<std::string> load_arguments;
  std::vector<std::string> unload_arguments;
  std::vector<std::string> parameters;
  Json tolerations;
  UpgradePolicy upgrade;
};

enum class Allocator { plugin, dra, none };

struct AgentSpec {
  Allocator allocator = Allocator::plugin;
  bool labels = true;
  std::vector<std::string> arguments;
  std::string plugin_directory;
  std::string pod_resources_directory;
  std::string runtime_class;
  bool host_network = false;
  bool update_on_delete = false;
  int max_unavailable = 1;
  Labels annotations;
  Json tolerations;
  Json pull_secrets;
  Json resources;
};

struct MetricsSpec {
  int port = 5000;
  bool on_host_port = false;  ///< AMD's operator serves this port on the node too.
  std::string service_name;
  std::string port_name = "exporter-port";
  Labels service_labels;
  std::string service_type = "ClusterIP";
  int node_port = 0;
  Labels service_annotations;
  std::optional<Json> monitor_endpoint;  ///< This is set if a ServiceMonitor is wanted.
  Labels monitor_labels;
};

struct ConfigManagerSpec {
  std::string config_map;  ///< If this is empty, the built-in profiles are used.
  Labels selector;
};

struct TestRunnerSpec {
  std::string record_directory;
  Labels selector;  ///< These nodes are tested after an upgrade.
};

/// A ConfigName identifies a DeviceConfig, whether or not that still exists.
struct ConfigName {
  kube_api::Kind kind;
  std::string space;
  std::string name;

  /// Parses the result of key(). Returns nothing for any other text.
  static std::optional<ConfigName> parse(std::string_view key);

  [[nodiscard]] kube_api::Ref ref() const { return {kind, space, name}; }
  [[nodiscard]] std::string key() const;  ///< Returns "amd.com/namespace/name".
  [[nodiscard]] std::string id() const;   ///< Returns an id that fits into a label.

  /// These return the names of KMM's labels. The operator sets the first to have a version loaded,
  /// and KMM sets the others once it is loaded.
  [[nodiscard]] std::string version_label() const;
  [[nodiscard]] std::string ready_label() const;
  [[nodiscard]] std::string ready_version_label() const;

  /// Returns whether the namespace and the name are short enough for KMM's labels.
  [[nodiscard]] bool fits_kmm() const;
};

/// A DeviceConfig of either API group is read into this type, with defaults filled in.
struct DeviceConfig : ConfigName {
  Json source;
  /// This says why the spec is refused. If it is set, the members below are incomplete.
  std::string invalid;
  std::vector<std::string> ignored;

  Labels selector;
  DriverSpec driver;
  AgentSpec agent;
  std::optional<MetricsSpec> metrics;
  std::optional<ConfigManagerSpec> config_manager;
  std::optional<TestRunnerSpec> test_runner;

  [[nodiscard]] bool deleting() const { return source["metadata"].contains("deletionTimestamp"); }

  /// Returns the metadata of an object that this DeviceConfig creates: the operator's labels and
  /// the owner reference. The component "driver" has no owner, since garbage collection of a Module
  /// would unload a driver that is in use.
  [[nodiscard]] Json child_metadata(const std::string& component) const;
};

/// Reads a DeviceConfig. A wrong spec sets `invalid` instead of throwing.
DeviceConfig read_device_config(const kube_api::Kind& kind, const Json& source, bool openshift);

class SpecReader;
void read_amd_com_spec(SpecReader& spec, DeviceConfig& config);
void read_amd_io_spec(SpecReader& spec, DeviceConfig& config, bool openshift);

/// Reads a driver version, and checks that it is valid in labels, image tags and URLs.
std::string read_version(SpecReader& spec, const std::string& path);

}  // namespace gpuyard::kube_operator
