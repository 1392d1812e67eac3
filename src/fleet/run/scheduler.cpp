#include "fleet/run/scheduler.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "gpuyard/error.hpp"
#include "host/parse.hpp"

namespace gpuyard::fleet {

std::vector<Candidate> choose_candidates(std::vector<Candidate> known,
                                         const std::vector<std::string>& hosts,
                                         std::string_view scheduler) {
  std::map<std::string, Candidate> chosen;
  for (const auto& host : hosts)
    chosen[host] = {host, fmt::format("{} has no such node", scheduler)};
  bool any = false;
  for (const Candidate& candidate : known) {
    if (!hosts.empty() && !chosen.contains(candidate.host)) continue;
    chosen[candidate.host] = candidate;
    any = true;
  }
  if (!any) throw InputError(fmt::format("{} has no node that matches the selection", scheduler));
  known.clear();
  for (auto& [host, candidate] : chosen) known.push_back(std::move(candidate));
  std::ranges::stable_sort(known, host::natural_less, &Candidate::host);
  return known;
}

}  // namespace gpuyard::fleet
