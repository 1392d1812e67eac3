#pragma once

#include "kube/api/yaml.hpp"
#include "kube/operator/config/device_config.hpp"
#include "kube/operator/node.hpp"
#include "support/cli.hpp"
#include "support/errors.hpp"

namespace gpuyard::kube_operator {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

inline DeviceConfig config_from(const std::string& spec,
                                const kube_api::Kind& kind = names::amd_com, bool openshift = false,
                                const std::string& metadata = "name: gpus, namespace: ns") {
  const std::string text = "{metadata: {" + metadata + "}, spec: {" + spec + "}}";
  return read_device_config(kind, kube_api::parse_yaml(text, "the test").front(), openshift);
}

inline Node gpu_node(const std::string& name, const std::string& os_image = "Ubuntu 22.04.4 LTS",
                     const std::string& kernel = "5.15.0-94-generic") {
  return {.name = name,
          .labels = {{names::gpu_feature, "true"}, {names::pci_feature, "true"}},
          .ready = true,
          .os_image = os_image,
          .kernel = kernel,
          .architecture = "amd64",
          .boot_id = "boot"};
}

inline std::vector<Node*> pointers(std::vector<Node>& nodes) {
  std::vector<Node*> all;
  all.reserve(nodes.size());
  for (auto& node : nodes) all.push_back(&node);
  return all;
}

}  // namespace gpuyard::kube_operator
