#pragma once

#include <map>
#include <string>
#include <vector>

namespace gpuyard::kube_operator {

/// Appends to `command` those of the installer's arguments whose flags it lacks, since the agent
/// refuses a repeated flag. Flags that take lists are combined.
std::vector<std::string> with_defaults(std::vector<std::string> command,
                                       const std::vector<std::string>& defaults);

/// An ArgumentChecker asks the agent itself whether it takes a command line, because an agent that
/// refuses its flags leaves a node without GPUs.
class ArgumentChecker {
 public:
  explicit ArgumentChecker(std::string program) : program_(std::move(program)) {}

  /// Returns why the agent would refuse `command`, or "". Each command line is run only once.
  std::string refusal(const std::vector<std::string>& command);

 private:
  std::string program_;
  std::map<std::vector<std::string>, std::string> refusals_;
};

}  // namespace gpuyard::kube_operator
