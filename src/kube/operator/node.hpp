#pragma once

#include "kube/api/mirror.hpp"
#include "kube/operator/api.hpp"
#include "kube/operator/objects.hpp"

namespace gpuyard::kube_operator {

/// Node holds what the operator needs of a Kubernetes Node. To change one, edit a copy and pass
/// both to write_node().
struct Node {
  std::string name;
  std::string version;  ///< This is the resourceVersion.
  Labels labels;
  Labels annotations;  ///< These are only gpuyard's own.
  Json::Array taints;
  Labels conditions;  ///< This holds the message of each of gpuyard's conditions.

  bool ready = false;
  bool cordoned = false;
  bool gpu_problem = false;  ///< The node's agent reports this.
  std::string os_image;
  std::string kernel;
  std::string architecture;
  std::string boot_id;
  std::int64_t allocatable_gpus = 0;  ///< This counts only AMD's GPUs.
  bool offers_nvidia_gpus = false;

  [[nodiscard]] std::string label(const std::string& key) const { return value_of(labels, key); }
  [[nodiscard]] bool has(const std::string& key) const { return labels.contains(key); }
  [[nodiscard]] std::string annotation(const std::string& key) const {
    return value_of(annotations, key);
  }
};

/// Returns a taint, as "key=value:effect", that keeps a new pod with these tolerations off the
/// node, or "". Kubernetes' own taints for a node's state are left out.
std::string blocking_taint(const Node& node, const Json& tolerations);

/// Adds the labels of AMD's labeller and exporter to those that the agent keeps current. They would
/// otherwise show the old driver and partitions for ever.
Node with_amds_labels_inherited(Node node);

/// Trims a Node for the mirror: drops images, heartbeats and all else that is large or changes
/// often.
Json trim_node(const Json& node);

/// Returns whether an extended resource stands for GPUs of AMD.
bool is_gpu_resource(std::string_view name);

Node read_node(const Json& node);

/// Writes what differs, if anything, and updates `node` to what the server then holds. Throws
/// ApiError with status 409 if someone else has changed the Node since it was read.
void write_node(const Api& api, kube_api::Mirror& nodes, Node& node, const Node& wanted);

}  // namespace gpuyard::kube_operator
