#include "kube_operator/agent_arguments.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace gpuyard::kube_operator {
namespace {

/// "--a-b" of "--a_b=c".
std::string flag_of(const std::string& argument) {
  std::string flag = argument.substr(0, argument.find('='));
  std::ranges::replace(flag, '_', '-');
  return flag;
}

}  // namespace

std::vector<std::string> with_defaults(std::vector<std::string> command,
                                       const std::vector<std::string>& defaults) {
  std::set<std::string> given;
  for (const auto& argument : command) given.insert(flag_of(argument));
  given.erase("--exclude");
  // A word that is no flag is the value of the one before it.
  for (bool keep = true; const auto& argument : defaults) {
    if (argument.starts_with("--")) keep = !given.contains(flag_of(argument));
    if (keep) command.push_back(argument);
  }
  return command;
}

std::string argument_conflict(const DeviceConfig& config, const Settings& settings) {
  const std::string line =
      join(with_defaults(config.agent.arguments, settings.agent.arguments), " ") + ' ';
  const bool shared = contains(line, "--replicas") && !contains(line, "--replicas=1 ") &&
                      !contains(line, "--replicas 1 ");
  if (!shared || !contains(line, "--require-clean ")) return "";
  return "require-clean cannot go with replicas, since a shared GPU is never clean; take one out "
         "of spec.devicePlugin.devicePluginArguments or the chart's agent.args";
}

}  // namespace gpuyard::kube_operator
