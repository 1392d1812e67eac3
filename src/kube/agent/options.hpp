#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "gpuyard/deadline.hpp"

namespace gpuyard::kube {

/// The allocator says how AMD's GPUs reach pods. NVIDIA's go through the plugin unless this is
/// `none`.
enum class Allocator { plugin, dra, none };

struct AgentOptions {
  std::string node_name;
  std::string kubeconfig;
  Allocator allocator = Allocator::plugin;

  bool mixed_names = false;
  bool name_per_model = false;
  std::vector<std::string> exclude;
  int replicas = 1;
  bool cdi = false;
  bool require_clean = false;
  std::uint64_t idle_memory_mib = 1024;
  Seconds poll_interval{1};

  /// These answer the operator's requests, which kube/common/node_protocol.hpp describes.
  bool set_partitions = false;
  bool test_runner = false;
  bool test_unhealthy = false;
  std::filesystem::path journal_directory = "/var/lib/gpuyard";
  std::filesystem::path record_directory = "/var/log/amd-test-runner";
  std::filesystem::path gpuyard_program = "gpuyard";  ///< The tests run this program.

  bool labels = true;
  std::vector<std::string> label_kinds;  ///< An empty list asks for all kinds.
  bool feature_labels = false;
  bool condition = true;
  std::string owner = "agent";

  std::optional<std::string> metrics_address;
  std::string metrics_prefix;
  std::string cluster_name = "default";
  std::optional<std::string> probes_address;

  std::filesystem::path kubelet_directory = "/var/lib/kubelet";
  std::optional<std::filesystem::path> plugin_directory;
  std::filesystem::path pod_resources_directory = "/var/lib/kubelet/pod-resources";
  std::filesystem::path cdi_directory = "/var/run/cdi";

  /// kubelet keeps its plugins' sockets in one fixed directory, whatever its own directory is. Only
  /// a container or a patched kubelet has them below `kubelet_directory`.
  [[nodiscard]] std::filesystem::path find_plugin_directory() const {
    std::error_code ignored;
    const auto below = kubelet_directory / "device-plugins";
    return plugin_directory.value_or(
        exists(below / "kubelet.sock", ignored) ? below : "/var/lib/kubelet/device-plugins");
  }
};

}  // namespace gpuyard::kube
