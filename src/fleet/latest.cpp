// This file decides which of several records stands for a machine. A record is set aside only on
// evidence that a later run of the same machine has answered it.

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <unordered_map>

#include "base/text.hpp"
#include "fleet/records.hpp"
#include "host/parse.hpp"

namespace gpuyard::fleet {
namespace {

/// A Calendar tells which dates a correct clock can have written. New nodes often have none.
class Calendar {
 public:
  [[nodiscard]] bool is_future(const std::string& date) const { return date > latest_; }
  [[nodiscard]] bool is_plausible(const std::string& date) const {
    return date >= "2020" && !is_future(date);
  }

 private:
  static constexpr std::time_t skew_seconds = 600;
  std::string latest_ = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr) + skew_seconds));
};

/// A Machine lists its records with the latest first.
using Machine = std::vector<Node*>;

/// Puts a host's latest record first, and the worse of two that started together.
void sort_by_host(std::vector<Node>& nodes) {
  std::ranges::sort(nodes, [](const Node& a, const Node& b) {
    if (a.host == b.host) {
      return std::tie(a.started, a.verdict, a.path) > std::tie(b.started, b.verdict, b.path);
    }
    return host::natural_less(a.host, b.host) ||
           (!host::natural_less(b.host, a.host) && a.host < b.host);
  });
}

/// Clones of one image share a name, and are told apart by their GPUs. Among clones, a record that
/// identifies no GPU may be any machine's, so it counts as one more.
std::vector<Machine> machines_among(std::span<Node> namesakes) {
  std::vector<Machine> machines;
  std::unordered_map<std::size_t, std::size_t> machine_of_gpu;
  for (Node& node : namesakes) {
    if (node.gpu_ids.empty()) continue;
    const auto known = std::ranges::find_if(
        node.gpu_ids, [&](std::size_t id) { return machine_of_gpu.contains(id); });
    const std::size_t index =
        known != node.gpu_ids.end() ? machine_of_gpu[*known] : machines.size();
    if (index == machines.size()) machines.emplace_back();
    machines[index].push_back(&node);
    for (const std::size_t id : node.gpu_ids) machine_of_gpu.emplace(id, index);
  }
  if (machines.size() <= 1) {
    machines.assign(1, {});
    for (Node& node : namesakes) machines.front().push_back(&node);
    return machines;
  }
  for (Node& node : namesakes) {
    if (node.gpu_ids.empty()) machines.push_back({&node});
  }
  return machines;
}

/// A record without a plausible date may be the latest, so it stands if it is worse.
Node& standing_record(const Machine& machine, const Calendar& calendar) {
  const auto dated = std::ranges::find_if(
      machine, [&](const Node* node) { return calendar.is_plausible(node->started); });
  Node* standing = dated != machine.end() ? *dated : machine.front();
  for (Node* node : machine) {
    if (!calendar.is_plausible(node->started) && node->verdict > standing->verdict) standing = node;
  }
  return *standing;
}

void doubt_if_unanswered(Node& standing, const Node& earlier) {
  if (earlier.verdict <= standing.verdict) return;
  const bool examined = !earlier.equipment.amounts.empty() || !earlier.results.empty();
  if (examined && earlier.gpu_ids.empty() != standing.gpu_ids.empty()) {
    standing.doubts.push_back(
        fmt::format("{} has the same host name and did not pass, and no GPU's UUID shows that it "
                    "is from the same machine; remove that file if it is",
                    earlier.path.native()));
  }
  std::set<std::string_view> failed;
  for (const Result& result : earlier.results) {
    if (result.verdict == Verdict::fail) failed.insert(result.series->check);
  }
  // A fault that only the doctor saw may have been brought on by any of the checks.
  if (failed.empty() && earlier.verdict == Verdict::fail) {
    for (const Result& result : earlier.results) failed.insert(result.series->check);
  }
  if (failed.empty()) return;
  for (const Result& result : standing.results) failed.erase(result.series->check);
  if (failed.empty()) return;
  standing.doubts.push_back(fmt::format("it failed in {}, and its latest run did not repeat {}",
                                        earlier.path.native(),
                                        join({failed.begin(), failed.end()}, ", ")));
}

/// One machine under two names would stand in for a node that has no record. An id that many nodes
/// share identifies nothing, as with some virtual GPUs.
void doubt_shared_gpus(std::vector<Node>& nodes) {
  std::vector<std::pair<std::size_t, Node*>> owners;
  for (Node& node : nodes) {
    for (const std::size_t id : std::set(node.gpu_ids.begin(), node.gpu_ids.end()))
      owners.emplace_back(id, &node);
  }
  std::ranges::sort(owners);
  for (auto first = owners.begin(); first != owners.end();) {
    const auto last = std::find_if(first, owners.end(),
                                   [&](const auto& owner) { return owner.first != first->first; });
    const std::span sharing(std::exchange(first, last), last);
    if (sharing.size() != 2 || 2 * sharing.size() >= nodes.size()) continue;
    for (const auto& [id, node] : sharing) {
      const Node* other = node == sharing[0].second ? sharing[1].second : sharing[0].second;
      node->doubts.push_back(
          fmt::format("one of its GPUs is also in the record of {}", other->host));
    }
  }
}

std::string_view without_domain(std::string_view name) {
  return name.substr(0, name.find('.'));
}

}  // namespace

void keep_latest_of_each_machine(Fleet& fleet) {
  const Calendar calendar;
  sort_by_host(fleet.nodes);
  std::vector<Node> latest;
  for (auto first = fleet.nodes.begin(); first != fleet.nodes.end();) {
    const auto last = std::find_if(first, fleet.nodes.end(),
                                   [&](const Node& node) { return node.host != first->host; });
    const std::vector<Machine> machines = machines_among({std::exchange(first, last), last});
    for (const Machine& machine : machines) {
      Node& node = standing_record(machine, calendar);
      for (const Node* other : machine) {
        if (other == &node) continue;
        doubt_if_unanswered(node, *other);
        fleet.superseded.push_back(other->path);
      }
      if (calendar.is_future(node.started)) {
        node.doubts.push_back(fmt::format(
            "its record is dated {}, which is in the future; set the node's clock", node.started));
      }
      if (machines.size() > 1) node.host += fmt::format(" ({})", node.path.native());
      latest.push_back(std::move(node));
    }
  }
  fleet.nodes = std::move(latest);
  sort_by_host(fleet.nodes);
  doubt_shared_gpus(fleet.nodes);
}

void keep_latest_of_each_link(std::vector<LinkResult>& links) {
  const Calendar calendar;
  using Ends = std::pair<std::string, std::string>;
  std::map<Ends, std::string> latest;
  const auto latest_of = [&](const LinkResult& link) -> std::string& {
    return latest[Ends(std::minmax(link.from, link.to))];
  };
  for (const LinkResult& link : links) {
    if (calendar.is_plausible(link.started))
      latest_of(link) = std::max(latest_of(link), link.started);
  }
  std::erase_if(links, [&](const LinkResult& link) {
    if (calendar.is_plausible(link.started)) return link.started < latest_of(link);
    return link.verdict == Verdict::pass && !latest_of(link).empty();
  });
  std::ranges::sort(
      links, {}, [](const LinkResult& link) { return std::tie(link.round, link.from, link.to); });
}

void require_hosts(Fleet& fleet, const std::vector<std::string>& hosts) {
  std::set<std::string, std::less<>> names;
  std::set<std::string, std::less<>> short_names;
  for (const Node& node : fleet.nodes) {
    names.insert(node.recorded_name);
    short_names.emplace(without_domain(node.recorded_name));
  }
  for (const std::string& host : std::set(hosts.begin(), hosts.end())) {
    if (names.contains(host) || short_names.contains(host) || names.contains(without_domain(host)))
      continue;
    fleet.nodes.push_back(
        {.host = host, .summary = "--nodes names it, and there is no record of it"});
  }
  sort_by_host(fleet.nodes);
}

}  // namespace gpuyard::fleet
