#pragma once

#include "kube/operator/objects.hpp"

namespace gpuyard::kube_operator {

/// A PodState holds what the operator needs of a pod in a served namespace: its own pods and KMM's.
struct PodState {
  std::string name;
  std::string uid;
  std::string node;
  std::string config_id;  ///< This and `component` are empty unless the pod is the operator's.
  std::string component;
  std::string phase;
  std::string created;       ///< This and the next time are in RFC 3339, which sorts as text.
  std::string deletion_due;  ///< This is empty unless the pod is being deleted.
  bool ready = false;
  bool image_pulled = false;
  bool unschedulable = false;
  std::string trouble;  ///< This says why a container does not run, if the pod's status tells.
};

/// Trims a pod for the mirror, to what read_pod() takes.
Json trim_pod(const Json& pod);
PodState read_pod(const Json& trimmed);

}  // namespace gpuyard::kube_operator
