#include "kube/operator/agent_arguments.hpp"

#include <algorithm>
#include <set>

#include "base/process.hpp"
#include "base/text.hpp"
#include "gpuyard/error.hpp"

namespace gpuyard::kube_operator {
namespace {

/// Returns "--a-b" for "--a_b=c".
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
  // A word that is not a flag is the value of the one before it.
  for (bool keep = true; const auto& argument : defaults) {
    if (argument.starts_with("--")) keep = !given.contains(flag_of(argument));
    if (keep) command.push_back(argument);
  }
  return command;
}

std::string ArgumentChecker::refusal(const std::vector<std::string>& command) {
  if (program_.empty()) return "";
  if (const auto known = refusals_.find(command); known != refusals_.end()) return known->second;
  std::vector<std::string> argv = command;
  argv.at(0) = program_;
  // The flag comes first, so that a flag which lacks its value cannot take it for one.
  argv.insert(argv.begin() + 2, "--check");
  const Captured answer =
      capture({.argv = argv, .environment = {{"NODE_NAME", "node"}}}, Deadline::after(Seconds(60)));
  std::string why;
  if (answer.status.signal != 0)
    throw Error("checking the agent's flags: it " + answer.status.describe());
  if (!answer.status.ok()) {
    // The error is "gpuyard: CAUSE", and may be followed by a hint to ask for help.
    why = answer.err.substr(0, answer.err.find("\nTry "));
    why = trim(std::string_view(why).substr(why.find(':') + 1));
  }
  return refusals_[command] = why;
}

}  // namespace gpuyard::kube_operator
