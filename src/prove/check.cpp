#include "prove/check.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace gpuyard::proving {

void Trial::in_library(std::string_view library, const std::function<void()>& call) const {
  if (const auto broken = broken_libraries.find(library); broken != broken_libraries.end()) {
    throw Unavailable(broken->second);
  }
  announce({.library = std::string(library)});
  try {
    call();
  } catch (const Error&) {
    announce({});
    throw;
  }
  announce({});
}

void Trial::close_library(std::string_view library,
                          const std::function<void()>& call) const noexcept {
  try {
    in_library(library, call);
  } catch (const std::exception&) {
    return;  // the caller has gone, and nobody waits for the result
  }
}

double Check::seconds(const ProveOptions& options) const {
  if (duration == Duration::sample) return options.sample_seconds;
  return options.level == ProveLevel::smoke ? options.sample_seconds : options.burn_in_seconds;
}

const std::vector<Check>& all_checks() {
  static const std::vector<Check> sorted = [] {
    std::vector<Check> found;
    for (const auto& entry : checks::all()) found.push_back(entry.function());
    std::ranges::sort(found, {}, [](const Check& c) { return std::pair(c.position, c.name); });
    return found;
  }();
  return sorted;
}

const Check& find_check(std::string_view name) {
  std::vector<std::string> names;
  for (const Check& check : all_checks()) {
    if (check.name == name) return check;
    names.emplace_back(check.name);
  }
  throw InputError(fmt::format("'{}' is not a check; the checks are {}", name, join(names, ", ")));
}

std::vector<const Check*> choose_checks(const ProveOptions& options) {
  const auto& names = options.checks;
  for (const auto& name : names) (void)find_check(name);
  std::vector<const Check*> chosen;
  for (const Check& check : all_checks()) {
    // The smoke level is the last enumerator, and so includes every check.
    if (names.empty() ? check.level <= options.level : std::ranges::count(names, check.name) > 0) {
      chosen.push_back(&check);
    }
  }
  return chosen;
}

bool runs_burn_in(const ProveOptions& options) {
  return options.level != ProveLevel::smoke &&
         std::ranges::count(choose_checks(options), Check::Duration::burn_in, &Check::duration) > 0;
}

}  // namespace gpuyard::proving
