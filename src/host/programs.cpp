#include "host/programs.hpp"

#include <fmt/format.h>

#include "base/process.hpp"
#include "base/text.hpp"
#include "host/machine.hpp"

namespace gpuyard::host {

std::string run_on_host(const Root& root, std::vector<std::string> command, Deadline deadline) {
  const std::string name = join(command, " ");
  if (!is_this_machine(root)) {
    throw Unavailable(
        fmt::format("cannot run `{}`: {} is not this machine", name, root.location().native()));
  }
  if (!root.is_live()) command.insert(command.begin(), {"chroot", root.location()});
  command.front() = find_program(command.front()).value_or(command.front());
  Captured result = capture({.argv = std::move(command)}, deadline);
  if (result.status.ok()) return std::move(result.out);
  const auto said = lines(trim(result.err));
  throw Error(fmt::format("`{}` {}{}{}", name, result.status.describe(), said.empty() ? "" : ": ",
                          said.empty() ? "" : said.back()));
}

}  // namespace gpuyard::host
