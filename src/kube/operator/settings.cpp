#include "kube/operator/settings.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "kube/operator/config/spec_reader.hpp"

namespace gpuyard::kube_operator {

AgentSettings parse_agent_settings(const std::string& text) {
  const Json values = Json::parse(text, "--agent");
  SpecReader reader(values, "agent");
  AgentSettings agent;
  agent.host_root = reader.directory("hostRoot", agent.host_root);
  agent.kubelet_directory = reader.directory("kubeletDir", agent.kubelet_directory);
  agent.image_pull_policy = reader.text("imagePullPolicy");
  agent.runtime_class = reader.text("runtimeClassName");
  agent.priority_class = reader.text("priorityClassName", agent.priority_class);
  agent.test_image = reader.text("testImage");
  agent.host_port = reader.flag("metricsHostPort", false);
  agent.ipv6 = reader.flag("ipv6", false);
  agent.arguments = reader.get<std::vector<std::string>>("args");
  agent.environment = reader.items("env");
  agent.resources = reader.members("resources");
  agent.tolerations = reader.items("tolerations");
  agent.pull_secrets = reader.items("imagePullSecrets");
  if (const auto unknown = reader.unread(); !unknown.empty()) {
    throw InputError(fmt::format("--agent: {} is not a known setting", join(unknown, ", ")));
  }
  return agent;
}

}  // namespace gpuyard::kube_operator
