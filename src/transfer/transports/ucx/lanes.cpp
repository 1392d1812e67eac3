// Only an endpoint's printed description has its lanes in every release of UCX, in lines such as
// "#  lane[0]:  3:rc_verbs/rxe0:1.0 md[2]  -> md[2]/ib/sysdev[255] rma_bw#0 am".

#include "transfer/transports/ucx/lanes.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/text.hpp"

namespace gpuyard::transfer::detail {
namespace {

std::string description_of(const UcxApi& api, ucp_ep_h endpoint) {
  char* text = nullptr;
  std::size_t bytes = 0;
  FILE* stream = ::open_memstream(&text, &bytes);
  if (stream == nullptr) return "";
  api.ucp_ep_print_info(endpoint, stream);
  std::fclose(stream);
  const std::shared_ptr<char> owner(text, std::free);
  return {text, bytes};
}

/// Returns the bit of the first "md[N]" in `text`, or every bit if there is none.
UcxDomains domain_in(std::string_view text) {
  constexpr std::string_view opening = "md[";
  const std::size_t start = text.find(opening);
  if (start == std::string_view::npos) return UINT64_MAX;
  text.remove_prefix(start + opening.size());
  const unsigned index = parse_integer<unsigned>(text.substr(0, text.find(']'))).value_or(64);
  return index < 64 ? UcxDomains{1} << index : UINT64_MAX;
}

bool is_copied_by_a_cpu(const std::string& lane) {
  return contains(" tcp self sysv posix cma knem xpmem cuda_copy rocm_copy gdr_copy ",
                  " " + lane.substr(0, lane.find('/')) + " ");
}

}  // namespace

UcxLanes lanes_of(const UcxApi& api, ucp_ep_h endpoint) {
  const std::string description = description_of(api, endpoint);
  UcxLanes lanes;
  std::vector<std::string> names;
  for (const auto line : lines(description)) {
    const auto parts = words(line);
    if (parts.size() < 3 || !parts[1].starts_with("lane[") || !contains(parts[2], "/")) continue;
    const auto lane = parts[2].substr(parts[2].find(':') + 1);
    const std::string name(lane.substr(0, lane.rfind('.')));
    if (std::ranges::count(names, name) == 0) names.push_back(name);
    if (is_copied_by_a_cpu(name)) continue;
    const std::size_t arrow = std::min(line.find("->"), line.size());
    lanes.has_rdma = true;
    lanes.local_domains |= domain_in(line.substr(0, arrow));
    lanes.remote_domains |= domain_in(line.substr(arrow));
  }
  lanes.names = join(names, ", ");
  return lanes;
}

}  // namespace gpuyard::transfer::detail
