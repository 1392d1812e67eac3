#pragma once

#include "kube/operator/children.hpp"
#include "kube/operator/node.hpp"
#include "kube/operator/settings.hpp"

namespace gpuyard::kube_operator {

/// A Cluster holds the mirrors of all that the operator watches. `changed` is called from many
/// threads.
struct Cluster {
  Cluster(Api server, const OperatorSettings& settings, const std::function<void()>& changed);

  /// Returns whether all cluster-scoped collections have been read.
  [[nodiscard]] bool synced() const;

  /// Finds out whether this is OpenShift, and reads the pods. Each pass starts with this.
  void begin_pass();

  /// Returns the DeviceConfigs of both API groups.
  [[nodiscard]] std::vector<DeviceConfig> device_configs() const;
  kube_api::Mirror& configs_of(const kube_api::Kind& kind) {
    return kind == names::amd_io ? amd_io : amd_com;
  }

  /// Returns null for a namespace that is not served.
  Children* children_of(const std::string& space);

  /// Writes what differs between `node` and `wanted`, if anything.
  void update(Node& node, const Node& wanted) { write_node(api, nodes, node, wanted); }

  Api api;
  kube_api::Mirror nodes;
  kube_api::Mirror amd_com;
  kube_api::Mirror amd_io;
  kube_api::Mirror registry;
  kube_api::Mirror device_class;
  std::map<std::string, Children> children;  ///< The key is the namespace.
  bool openshift = false;

 private:
  Deadline next_look_for_openshift_ = Deadline::after(Seconds(0));
};

}  // namespace gpuyard::kube_operator
