#pragma once

#include <optional>
#include <string>
#include <vector>

#include "health/judge.hpp"
#include "kube/agent/host/host_watch.hpp"
#include "kube/agent/names.hpp"
#include "kube/common/node_protocol.hpp"

namespace gpuyard::kube {

/// A Device is a whole GPU or a partition, as Kubernetes knows it.
struct Device {
  std::string id;    ///< kubelet uses this id, such as "0000:03:00.0", "amdgpu_xcp_3" or a UUID.
  std::string name;  ///< DRA and CDI use this name, such as "gpu-0-128". Not every vendor has one.
  /// An example is "amd.com/gpu". Empty if the device plugin does not offer it.
  std::string resource;
  std::string cdi_name;  ///< The name is empty if the device is handed over as device files.
  std::size_t gpu = 0;   ///< This is the GPU's index in the inventory.
  std::size_t unit = 0;
  std::string withheld;  ///< This says why no pod may have the device.
  bool dirty = false;    ///< No pod has the device, and yet it is occupied.

  [[nodiscard]] bool available() const { return withheld.empty() && !dirty; }
};

/// These facts are what the API server says of this node.
struct NodeFacts {
  std::string uid;
  std::string runtime;  ///< An example is "containerd://1.7.24".
  std::string exclude;  ///< This is the annotation that excludes GPUs.
  Annotations annotations;
};

/// The node state is all that the agent has to say at one moment. Everything that it serves is
/// derived from this.
struct NodeState {
  std::shared_ptr<const InventoryScan> scan;
  Diagnosis diagnosis;
  std::map<PciAddress, Sample> samples;
  std::vector<Device> devices;  ///< Excluded devices are left out.
  /// These are the findings of health/ and the agent's own, the gravest first.
  std::vector<Finding> findings;
  bool dra_registered = false;  ///< kubelet has accepted the DRA driver.
  /// These are the last results of this run of the agent. A test without an id was not asked for.
  std::optional<PartitionResult> partition_result;
  std::vector<TestResult> test_results;

  [[nodiscard]] const Gpu& gpu_of(const Device& device) const {
    return scan->inventory.gpus[device.gpu];
  }
  [[nodiscard]] const Unit& unit_of(const Device& device) const {
    return gpu_of(device).units[device.unit];
  }

  /// Takes an id, with or without a replica's ending, or a name. Null if there is none.
  [[nodiscard]] const Device* find(std::string_view id) const;

  [[nodiscard]] health::GpuHealth health_of(const Gpu& gpu) const {
    return health::health_of(diagnosis, gpu.pci);
  }

  /// Replaces a finding of the same id and GPU.
  void report(Finding finding);

  /// Keeps the device from pods, and reports why.
  void withhold(Device& device, Finding finding);
};

NodeState make_node_state(HostState host, const AgentOptions& options, const NodeFacts& node);

/// Returns the ids under which kubelet counts a device: its own, or "<id>::0", "<id>::1" and so on.
std::vector<std::string> replica_ids(const Device& device, int replicas);

/// Returns whether a container runtime is known to ignore CDI devices, which it does without an
/// error.
bool runtime_lacks_cdi(std::string_view runtime);
Finding no_cdi_finding(const std::string& runtime, std::string consequence, Severity severity);

}  // namespace gpuyard::kube
