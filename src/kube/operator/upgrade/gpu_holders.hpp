#pragma once

#include <set>

#include "kube/api/client.hpp"

namespace gpuyard::kube_operator {

/// GpuHolders finds the pods that keep AMD's driver in use: those that have a GPU as a resource, by
/// a claim or by a CDI name, and those that mount its device files from the host.
class GpuHolders {
 public:
  explicit GpuHolders(kube_api::Client client) : client_(std::move(client)) {}

  /// Lists the pods of a node that have not ended.
  [[nodiscard]] std::vector<Json> pods_on(const std::string& node) const;

  [[nodiscard]] bool holds_gpu(const Json& pod) const;

  /// Lists a node's holders, as "namespace/name".
  [[nodiscard]] std::vector<std::string> on(const std::string& node) const;

  /// Returns whether a node had a holder a moment ago. One list of all pods answers for all nodes,
  /// and is taken so seldom that it costs a small share of the time on a cluster of any size.
  bool busy(const std::string& node);

 private:
  [[nodiscard]] bool claims_gpu(const Json& pod) const;

  kube_api::Client client_;
  std::set<std::string> busy_nodes_;
  Deadline stale_ = Deadline::after(Seconds(0));
};

/// Returns "namespace/name".
std::string name_of_pod(const Json& pod);

}  // namespace gpuyard::kube_operator
