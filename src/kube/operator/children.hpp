#pragma once

#include <set>

#include "kube/api/mirror.hpp"
#include "kube/operator/api.hpp"
#include "kube/operator/config/device_config.hpp"
#include "kube/operator/pods.hpp"

namespace gpuyard::kube_operator {

/// A Child is an object that a DeviceConfig needs in its namespace.
struct Child {
  kube_api::Kind kind;
  std::string name;
  Json body;
};

/// Children tracks one served namespace: the objects that its DeviceConfigs have created, and the
/// pods, images and warnings that show how those fare.
class Children {
 public:
  /// `options` provides the callbacks of the mirrors.
  Children(Api api, std::string space, const kube_api::MirrorOptions& options);

  /// Returns false until each kind has been read, as when the namespace or the operator's Role in
  /// it is missing.
  [[nodiscard]] bool synced() const;
  [[nodiscard]] bool serves(const kube_api::Kind& kind) const;

  /// Returns the object, whoever it belongs to, or null.
  [[nodiscard]] Json find(const kube_api::Kind& kind, const std::string& name) const;

  /// Returns the object, or null unless it belongs to this DeviceConfig. What AMD's operator made
  /// for the DeviceConfig belongs to it too.
  [[nodiscard]] Json find(const DeviceConfig& config, const kube_api::Kind& kind,
                          const std::string& name) const;

  /// Applies the object if it is missing or has drifted. If a foreign object has its name, this
  /// leaves that alone and throws Error.
  void apply(const DeviceConfig& config, const Child& child);

  /// Deletes the DeviceConfig's objects that are not wanted, and the DaemonSets of AMD's operator.
  /// With `spare_driver` it leaves the Module and its Dockerfiles.
  void prune(const DeviceConfig& config, const std::vector<Child>& wanted, bool spare_driver);

  /// Deletes the Modules and Dockerfiles of the DeviceConfigs whose ids are not listed.
  void prune_drivers(const std::set<std::string>& ids_in_use);

  /// Takes the view of the pods that the next functions answer from. Each pass calls this once.
  void read_pods();
  [[nodiscard]] const std::map<std::string, PodState>& pods() const { return pods_; }
  [[nodiscard]] const PodState* pod(const std::string& name) const;

  /// Returns the pod of an agent or of discovery on a node, preferring a ready one, or null.
  [[nodiscard]] const PodState* pod_on(const std::string& node, const std::string& component) const;

  /// Creates a pod that runs once, unless it exists.
  void start_pod(const Child& pod);
  void remove_pod(const std::string& name);

  /// Returns the newest event that reports a failure of the object with this uid, or null. It has
  /// the members "reason", "message" and "time".
  [[nodiscard]] Json warning(const std::string& uid) const;

 private:
  struct Followed {
    kube_api::Kind kind;
    std::unique_ptr<kube_api::Mirror> mirror;
  };

  [[nodiscard]] kube_api::Mirror& mirror(const kube_api::Kind& kind) const;
  void remove(const kube_api::Kind& kind, const Json& live);
  Json take_over_module(const kube_api::Ref& ref, const Json& wanted, const Json& applied);

  Api api_;
  std::string space_;
  std::vector<Followed> followed_;
  /// This maps each object's path to a digest of what was last applied and of what the server
  /// stored, which may be spelt differently.
  Labels settled_;
  std::map<std::string, PodState> pods_;  ///< The key is the name.
  std::map<std::pair<std::string, std::string>, const PodState*> by_node_and_component_;
  std::map<std::string, kube_api::Object> warnings_;  ///< The key is the object's uid.
};

}  // namespace gpuyard::kube_operator
