#pragma once

#include "kube/operator/api.hpp"
#include "kube/operator/config/device_config.hpp"
#include "kube/operator/problem.hpp"

namespace gpuyard::kube_operator {

/// Events posts the events of DeviceConfigs. An event that cannot be posted is only logged.
class Events {
 public:
  explicit Events(Api api) : api_(std::move(api)) {}

  void post(const DeviceConfig& config, const Problem& what, bool warning) const;

  /// Posts as warnings those of the problems that the DeviceConfig did not have at the last call,
  /// and that its stored status does not have either.
  void post_new(const DeviceConfig& config, const std::vector<Problem>& problems);

  void forget(const DeviceConfig& config) { posted_.erase(config.key()); }

 private:
  Api api_;
  std::map<std::string, std::vector<Problem>> posted_;
};

}  // namespace gpuyard::kube_operator
