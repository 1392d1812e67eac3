#include "fleet/summary.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "host/host_list.hpp"

namespace gpuyard::fleet {
namespace {

using Outliers = std::vector<const Outlier*>;

/// Returns both GPUs of "hip:2 to hip:5", and any other device as it is.
std::vector<std::string_view> ends_of(const Outlier& outlier) {
  const auto parts = words(outlier.device);
  if (parts.size() == 3 && DeviceId::parse(parts[0]) && DeviceId::parse(parts[2]))
    return {parts[0], parts[2]};
  return {outlier.device};
}

bool is_explained_by_its_run(const Node& node, const Outlier& outlier) {
  return !node.suspects.empty() && std::ranges::any_of(node.results, [&](const Result& result) {
    return result.verdict == Verdict::fail && result.device == outlier.device &&
           result.series->check == outlier.check;
  });
}

/// A pair's address is that of its first GPU.
std::string_view address_of(const Node& node, std::string_view device, const Outlier& outlier) {
  if (ends_of(outlier).front() == device) return outlier.pci;
  const auto own = std::ranges::find(node.results, device, &Result::device);
  return own != node.results.end() ? own->pci : std::string_view();
}

FaultyPart part_behind(const Node& node, std::string_view device, const Outliers& explained) {
  const Outlier& first = *explained.front();
  FaultyPart part{.host = node.host,
                  .name = device == "node" ? "the node's " + first.check : std::string(device),
                  .evidence = fmt::format("{}: {}", first.check, first.detail)};
  if (explained.size() > 1)
    part.evidence += fmt::format(", and {}", counted(explained.size() - 1, "more outlier"));
  const auto ends = ends_of(first);
  const bool one_pair =
      ends.size() == 2 && std::ranges::all_of(explained, [&](const Outlier* one) {
        const auto others = ends_of(*one);
        return std::is_permutation(ends.begin(), ends.end(), others.begin(), others.end());
      });
  if (one_pair) {
    part.name = fmt::format("the link between {} and {}", ends[0], ends[1]);
  } else if (const auto address = address_of(node, device, first); !address.empty()) {
    const auto gpu =
        std::ranges::find(node.serials, address, &decltype(node.serials)::value_type::first);
    if (gpu != node.serials.end()) part.name = fmt::format("GPU {}", gpu - node.serials.begin());
    part.name += fmt::format(" at {}", address);
    part.serial = node.serial_at(address);
  }
  return part;
}

/// Names the device that has the most of the outliers, until none is left.
void add_parts_behind(const Node& node, Outliers left, std::vector<FaultyPart>& parts) {
  while (!left.empty()) {
    std::map<std::string_view, Outliers> by_device;
    for (const Outlier* outlier : left) {
      for (const auto end : ends_of(*outlier)) by_device[end].push_back(outlier);
    }
    const auto worst =
        std::ranges::max_element(by_device, {}, [](const auto& one) { return one.second.size(); });
    parts.push_back(part_behind(node, worst->first, worst->second));
    std::erase_if(left, [&](const Outlier* one) {
      return std::ranges::count(ends_of(*one), worst->first) > 0;
    });
  }
}

}  // namespace

std::vector<FaultyPart> faulty_parts(const Comparison& comparison) {
  std::map<std::string_view, Outliers> by_host;
  for (const Outlier& outlier : comparison.outliers) by_host[outlier.host].push_back(&outlier);
  std::vector<FaultyPart> parts;
  for (const NodeOutcome& outcome : comparison.nodes) {
    if (outcome.verdict != Verdict::fail) continue;
    const Node& node = *outcome.node;
    for (const FaultyPart& suspect : node.suspects) parts.emplace_back(suspect).host = node.host;
    Outliers left = by_host[node.host];
    std::erase_if(left, [&](const Outlier* one) { return is_explained_by_its_run(node, *one); });
    add_parts_behind(node, std::move(left), parts);
  }
  return parts;
}

std::vector<Outlier> distinct_outliers(const Comparison& comparison) {
  std::set<std::pair<std::string_view, std::string_view>> seen;
  std::vector<Outlier> distinct;
  for (const Outlier& outlier : comparison.outliers) {
    if (ends_of(outlier).size() == 1 || seen.emplace(outlier.host, outlier.check).second)
      distinct.push_back(outlier);
  }
  return distinct;
}

std::vector<NodeProblem> node_problems(const Comparison& comparison) {
  std::vector<NodeProblem> all;
  for (const Verdict verdict : {Verdict::fail, Verdict::unknown}) {
    std::map<std::string_view, std::vector<std::string>> hosts_by_cause;
    for (const NodeOutcome& outcome : comparison.nodes) {
      if (outcome.verdict != verdict || (verdict == Verdict::fail && !outcome.other_fault))
        continue;
      hosts_by_cause[outcome.cause].push_back(outcome.node->host);
    }
    for (auto& [cause, hosts] : hosts_by_cause) {
      all.push_back({verdict, compress_host_list(std::move(hosts)), std::string(cause)});
    }
  }
  return all;
}

std::string hosts_of(const Drift::Variant& variant) {
  std::string text = compress_host_list(variant.hosts);
  if (variant.gpus.empty() || variant.gpus.size() > 8) return text;
  std::vector<std::string> gpus = variant.gpus;
  if (variant.hosts.size() == 1) {
    for (std::string& gpu : gpus) gpu.erase(0, variant.hosts[0].size() + 1);
  }
  return fmt::format("{} ({})", text, join(gpus, ", "));
}

}  // namespace gpuyard::fleet
