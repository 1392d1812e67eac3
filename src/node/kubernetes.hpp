#pragma once

#include <map>

#include "base/json.hpp"
#include "gpuyard/inventory.hpp"

namespace gpuyard::node {

using Labels = std::map<std::string, std::string>;

/// In a container, this variable names where the host's / is mounted. A library of the driver that
/// the container lacks is then loaded from there.
inline constexpr const char* driver_root_variable = "GPUYARD_DRIVER_ROOT";

/// A described GPU is a GPU together with what KubernetesConventions::read_facts() said of it.
struct DescribedGpu {
  const Gpu& gpu;
  const Json& facts;
};

/// An occupancy says what is using a unit at this moment.
struct Occupancy {
  std::vector<std::string> processes;
  std::optional<std::uint64_t> memory_bytes;
};

/// These are the names and labels of a vendor's own Kubernetes tools. The node agent follows them,
/// so that users' selectors and claims keep working. The defaults suit a vendor that has no tools.
class KubernetesConventions {
 public:
  KubernetesConventions() = default;
  KubernetesConventions(const KubernetesConventions&) = delete;
  KubernetesConventions& operator=(const KubernetesConventions&) = delete;
  virtual ~KubernetesConventions() = default;

  /// Reads what the other members need beyond the inventory. Only this vendor interprets the
  /// result.
  [[nodiscard]] virtual Json read_facts(const Root& root, const Gpu& gpu) const;

  /// Returns whether a resource of the vendor's domain, such as "gpu", counts GPUs or partitions.
  [[nodiscard]] virtual bool counts_gpus(std::string_view resource) const;

  /// Returns the id by which kubelet knows a unit. An empty id stands for the PCI address.
  [[nodiscard]] virtual std::string device_id(const DescribedGpu& gpu, std::size_t unit) const;

  /// Returns the unit's name for DRA and for the agent's own CDI spec. A unit without such a name
  /// goes through the device plugin.
  [[nodiscard]] virtual std::string device_name(const Unit& unit) const;

  /// Returns the unit's "attributes" and "capacity" for a ResourceSlice.
  [[nodiscard]] virtual Json dra_device(const DescribedGpu& gpu, std::size_t unit) const;

  /// Returns the name of the GPU's partition mode, such as "cpx_nps4", if the vendor has such
  /// names.
  [[nodiscard]] virtual std::string partition_profile(const Gpu& gpu) const;

  /// Returns whether a path in the vendor's CDI spec grants a GPU or a partition.
  [[nodiscard]] virtual bool is_unit_device_file(std::string_view path) const;

  /// Returns the libraries that must match the host's driver, and that no image can therefore
  /// carry. The key is the name that programs ask for, and the value is a path of this process.
  [[nodiscard]] virtual std::map<std::string, std::string> driver_libraries(const Root& root) const;

  /// Reads the unit's occupancy from files. If this gives nothing, the last sample serves.
  [[nodiscard]] virtual std::optional<Occupancy> read_occupancy(const Root& root,
                                                                const DescribedGpu& gpu,
                                                                std::size_t unit) const;

  /// Returns the kinds of label that `--labels` can choose from.
  [[nodiscard]] virtual std::vector<std::string> label_kinds() const;

  /// Adds the labels for the vendor's working GPUs. An empty `kinds` asks for all of them.
  virtual void add_labels(Labels& labels, const std::vector<DescribedGpu>& gpus,
                          const std::vector<std::string>& kinds) const;

  /// Adds the labels of Node Feature Discovery, which must not wait for a driver.
  virtual void add_feature_labels(Labels& labels, const Gpu& gpu) const;

  /// Adds the label that marks the GPU with this index as unhealthy.
  virtual void add_unhealthy_label(Labels& labels, std::size_t index) const;
};

/// Returns whether an extended resource, named with its domain, counts some vendor's GPUs.
bool is_gpu_resource(std::string_view name);

/// Turns any text into a valid label value of at most `longest` characters.
std::string label_value(std::string_view text, std::size_t longest = 63);

}  // namespace gpuyard::node
