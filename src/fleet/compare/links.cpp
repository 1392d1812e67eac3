// Singles out the node's port, or else the link, behind slow and failed transfers.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "fleet/compare/network.hpp"
#include "prove/figures.hpp"

namespace gpuyard::fleet {
namespace {

using proving::figure;
using proving::percent;

using Outcomes = std::map<std::string_view, NodeOutcome*>;

/// Release 0.1.0 did not record whether UCX had used TCP, but the speed can show it.
constexpr double least_rdma_fraction_of_port = 0.02;

std::string series_name(const std::string& rail, const std::vector<LinkResult>& links) {
  std::set<std::string> transports;
  for (const LinkResult& link : links) {
    if (link.speed())
      transports.insert(link.transport.empty() ? "an unknown transport" : link.transport);
  }
  return fmt::format("{}between nodes, over {}", rail.empty() ? "" : rail + ' ',
                     join({transports.begin(), transports.end()}, " and "));
}

class RailJudge {
 public:
  RailJudge(Comparison& comparison, const Outcomes& outcomes, const std::string& rail,
            double min_effect)
      : comparison_(comparison),
        outcomes_(outcomes),
        rail_(rail),
        links_(comparison.links.at(rail)),
        network_(links_, min_effect) {
    if (network_.spread) median_ = network_.spread->median;
  }

  /// `before` is the same rail in the baseline.
  void add_group(const Network& before) {
    if (!network_.spread) return;
    Group group{.series = {std::string(network_check), "GB/s", series_name(rail_, links_)},
                .spread = *network_.spread,
                .limit = network_.limit};
    for (const LinkResult& link : links_) {
      if (const auto speed = link.speed()) group.values.push_back(*speed);
      group.threshold = std::max(group.threshold, link.threshold);
    }
    if (before.spread) {
      group.baseline_median = before.spread->median;
      group.regressed = median_ < before.tentative_limit;
    }
    comparison_.rail_groups[rail_] = comparison_.groups.size();
    comparison_.groups.push_back(std::move(group));
  }

  void judge() {
    const std::string on_rail = rail_.empty() ? "" : " on " + rail_;
    std::set<std::string_view> blamed;
    for (const auto& [host, ends] : network_.ends) {
      if (!network_.is_at_fault(host)) continue;
      blamed.insert(host);
      const LinkResult& best = **std::ranges::max_element(ends.links, {}, &LinkResult::speed);
      Outlier& outlier = add_outlier(host, rail_.empty() ? "network" : rail_, best);
      outlier.detail =
          fmt::format("all {} of its links are bad: {}{}", ends.links.size(),
                      best.verdict == Verdict::pass ? "the best " : "", outlier.detail);
      mark(host, ends.best, Verdict::fail, fmt::format("network{}: {}", on_rail, outlier.detail));
    }
    for (const LinkResult& link : links_) {
      if (blamed.contains(link.from) || blamed.contains(link.to)) continue;
      if (link.verdict == Verdict::unknown) {
        comparison_.doubts.push_back(fmt::format("The link from {} to {}{} was not measured: {}.",
                                                 link.from, link.to, on_rail, link.detail));
      } else if (network_.is_bad(link)) {
        add_outlier(link.from, link_name(link.to, rail_), link);
      }
      const Verdict verdict = network_.is_bad(link) ? Verdict::fail : link.verdict;
      for (const auto* host : {&link.from, &link.to}) {
        mark(*host, link.speed(), verdict,
             fmt::format("network: the link from {} to {}{} {}", link.from, link.to, on_rail,
                         network_.is_bad(link) ? "is bad" : "was not measured"));
      }
    }
    for (const auto& [host, ends] : network_.ends) {
      if (network_.is_healthy(host)) continue;
      mark(host, {}, Verdict::unknown,
           fmt::format("network{}: it was paired only with bad nodes", on_rail));
    }
  }

 private:
  Outlier& add_outlier(std::string_view host, std::string device, const LinkResult& link) {
    const auto speed = link.speed();
    const bool of_peers = !speed || speed < network_.limit || speed >= link.threshold;
    const auto reference = of_peers ? median_ : link.threshold;
    std::string detail = link.detail;
    if (speed && reference && link.verdict == Verdict::pass) {
      detail =
          fmt::format("{} GB/s over {} is {} of {} {}", figure(*speed), link.transport,
                      percent(*speed / *reference),
                      of_peers ? "the fleet's median of" : "the threshold of", figure(*reference));
    }
    return comparison_.outliers.emplace_back(
        Outlier{std::string(host), std::move(device), "", std::string(network_check), "GB/s", speed,
                median_, of_peers ? "peers" : "floor", reference, std::move(detail)});
  }

  void mark(std::string_view host, std::optional<double> speed, Verdict verdict,
            const std::string& cause) {
    const auto found = outcomes_.find(host);
    if (found == outcomes_.end()) return;
    const double median = median_.value_or(0);
    const auto share = speed && median > 0 ? std::optional(*speed / median) : std::nullopt;
    found->second->add({network_check, share, verdict});
    found->second->worsen(verdict, cause);
  }

  Comparison& comparison_;
  const Outcomes& outcomes_;
  const std::string& rail_;
  const std::vector<LinkResult>& links_;
  Network network_;
  std::optional<double> median_;
};

/// A transfer over TCP says nothing about the RDMA network that the nodes were bought with.
void doubt_fallbacks(Comparison& comparison, const Outcomes& outcomes) {
  bool tcp_was_chosen = false;
  for (const LinkResult& link : comparison.fleet->links) {
    const auto from = outcomes.find(link.from);
    const auto to = outcomes.find(link.to);
    const auto speed = link.speed();
    if (!speed || !link.rails.empty() || from == outcomes.end() || to == outcomes.end()) continue;
    const Equipment& sender = from->second->node->equipment;
    const Equipment& receiver = to->second->node->equipment;
    if (!sender.has_rdma_ports || !receiver.has_rdma_ports) continue;
    if (link.transport_chosen && link.transport == tcp_transport) {
      tcp_was_chosen = true;
      continue;
    }
    const bool is_tcp = contains(to_lower(link.transport), tcp_transport);
    const auto port = std::min(sender.slowest_port_gb_per_s, receiver.slowest_port_gb_per_s);
    if (!is_tcp && *speed >= least_rdma_fraction_of_port * port.value_or(0)) continue;
    for (NodeOutcome* outcome : {from->second, to->second}) {
      outcome->add({network_check, {}, Verdict::unknown});
      outcome->worsen(Verdict::unknown,
                      is_tcp ? "network: it has RDMA ports, but its transfers fell back to TCP; "
                               "`--transport verbs` says why, and `--transport tcp` accepts TCP"
                             : "network: its transfers were too slow to have used its RDMA ports");
    }
  }
  if (tcp_was_chosen) {
    comparison.notes.emplace_back(
        "TCP was chosen, so the RDMA ports were not tested between nodes.");
  }
}

}  // namespace

std::string link_name(std::string_view other_host, std::string_view rail) {
  return fmt::format("link to {}{}{}", other_host, rail.empty() ? "" : " on ", rail);
}

void judge_links(Comparison& comparison, const CompareOptions& options) {
  Outcomes outcomes;
  for (NodeOutcome& outcome : comparison.nodes) outcomes[outcome.node->host] = &outcome;
  doubt_fallbacks(comparison, outcomes);

  comparison.links = split_by_rail(comparison.fleet->links, options.network_threshold_gb_per_s);
  LinksByRail earlier;
  if (options.baseline != nullptr) earlier = split_by_rail(options.baseline->links);
  for (const auto& [rail, links] : comparison.links) {
    const Network before(earlier[rail], options.min_effect);
    RailJudge judge(comparison, outcomes, rail, options.min_effect);
    judge.add_group(before);
    judge.judge();
  }
  if (options.network_threshold_gb_per_s && comparison.links.empty()) {
    comparison.doubts.emplace_back(
        "There is no transfer between nodes to compare with --network-floor.");
  }
}

}  // namespace gpuyard::fleet
