#pragma once

#include <set>

#include "kube/api/client.hpp"
#include "kube/common/node_protocol.hpp"
#include "kube/operator/objects.hpp"

namespace gpuyard::simulation {

using kube_operator::at;
using kube_operator::Labels;
using kube_operator::labels_from;
using kube_operator::list;
using kube_operator::object;
using kube_operator::text_at;
using kube_operator::value_of;
namespace kinds = kube_api::kinds;

inline constexpr const char* space = "kube-amd-gpu";

/// A Machine is what is true of a synthetic node with two MI300X, whatever the API server says.
struct Machine {
  Json node;  ///< This and the pods are as they were at the start of the tick.
  std::vector<Json> pods;

  std::string driver = "host";  ///< This is "host", the image that KMM has loaded, or "".
  std::string parameters;
  std::string compute = "spx";
  std::string memory = "nps1";
  std::string next_memory = "nps1";  ///< This takes effect when the driver is loaded.
  std::string modprobe_file;
  int boots = 0;
  int unloads = 0;

  [[nodiscard]] std::string name() const { return text_at(node, "metadata.name"); }
  [[nodiscard]] Labels labels() const { return labels_from(at(node, "metadata.labels")); }
  [[nodiscard]] int units() const { return driver.empty() ? 0 : compute == "cpx" ? 16 : 2; }

  /// Returns the names of the test's pods that hold the driver.
  [[nodiscard]] std::vector<std::string> jobs() const;

  /// Returns whether the node has a taint with this effect that these do not tolerate.
  [[nodiscard]] bool repels(const Json& tolerations, std::string_view effect) const;
  [[nodiscard]] bool repels(const Json& tolerations) const {
    return repels(tolerations, "NoSchedule") || repels(tolerations, "NoExecute");
  }

  /// Fails the test if a job has the driver.
  void unload();
  void load(std::string new_driver);
};

using Machines = std::map<std::string, Machine>;

Json yaml(const std::string& text);

}  // namespace gpuyard::simulation
