// Singles out the node, or else the link, behind slow and failed transfers.

#include <fmt/format.h>

#include <algorithm>

#include "fleet/comparison.hpp"
#include "prove/report/words.hpp"

namespace gpuyard::fleet {
namespace {

using proving::figure;
using proving::percent;

/// Networks are shared, and paths through them differ.
constexpr double least_effect_factor = 3;

struct Ends {
  std::vector<const LinkResult*> links;  ///< those with a verdict
  std::optional<double> best;
};

class LinkJudge {
 public:
  LinkJudge(Comparison& comparison, const CompareOptions& options)
      : comparison_(comparison), ends_(ends_of(*comparison.fleet)) {
    for (NodeOutcome& outcome : comparison.nodes) outcomes_[outcome.node->host] = &outcome;
    const auto spread = spread_of(ends_);
    if (!spread) return;
    const double least_effect = std::min(0.9, least_effect_factor * options.least_effect);
    Group group{.series = {std::string(network_check), "GB/s", "between nodes"}, .spread = *spread};
    for (const LinkResult& link : comparison.fleet->links) {
      if (link.speed()) group.values.push_back(*link.speed());
    }
    median_ = spread->median;
    if (spread->count >= 3) limit_ = group.limit = spread->limit(least_effect);
    if (const auto before =
            options.baseline != nullptr ? spread_of(ends_of(*options.baseline)) : std::nullopt) {
      group.baseline_median = before->median;
      group.regressed = spread->median < before->limit(least_effect);
    }
    comparison.groups.push_back(std::move(group));
  }

  void judge() {
    std::set<std::string_view> blamed;
    for (const auto& [host, ends] : ends_) {
      if (ends.links.size() < 2 ||
          !std::ranges::all_of(ends.links, [&](const auto* link) { return is_bad(*link); })) {
        continue;
      }
      blamed.insert(host);
      const std::string cause =
          ends.best ? "the best " + shortfall(*ends.best) : ends.links[0]->detail;
      add_outlier(host, "network", ends.best,
                  fmt::format("all {} of its links are bad: {}", ends.links.size(), cause));
      mark(host, ends.best, Verdict::fail, "network: " + comparison_.outliers.back().detail);
    }
    for (const LinkResult& link : comparison_.fleet->links) {
      if (blamed.contains(link.from) || blamed.contains(link.to)) continue;
      if (link.verdict == Verdict::unknown) {
        comparison_.doubts.push_back(fmt::format("The link from {} to {} was not measured: {}.",
                                                 link.from, link.to, link.detail));
      } else if (is_bad(link)) {
        add_outlier(link.from, "link to " + link.to, link.speed(),
                    link.verdict == Verdict::fail ? link.detail : shortfall(*link.speed()));
      }
      const Verdict verdict = is_bad(link) ? Verdict::fail : link.verdict;
      for (const auto* host : {&link.from, &link.to}) {
        mark(*host, link.speed(), verdict,
             fmt::format("network: the link from {} to {} {}", link.from, link.to,
                         is_bad(link) ? "is bad" : "was not measured"));
      }
    }
  }

 private:
  static std::map<std::string_view, Ends> ends_of(const Fleet& fleet) {
    std::map<std::string_view, Ends> all;
    for (const LinkResult& link : fleet.links) {
      if (link.verdict == Verdict::unknown) continue;
      for (const auto* host : {&link.from, &link.to}) {
        Ends& ends = all[*host];
        ends.links.push_back(&link);
        ends.best = std::max(ends.best, link.speed());
      }
    }
    return all;
  }

  /// One bad node spoils many links, but no healthy node's best one.
  static std::optional<Spread> spread_of(const std::map<std::string_view, Ends>& all) {
    std::vector<double> best;
    for (const auto& [host, ends] : all) {
      if (ends.best) best.push_back(*ends.best);
    }
    return best.empty() ? std::nullopt : std::optional(Spread(best));
  }

  [[nodiscard]] bool is_bad(const LinkResult& link) const {
    return link.verdict == Verdict::fail || (link.speed() && link.speed() < limit_);
  }

  [[nodiscard]] std::string shortfall(double speed) const {
    return fmt::format("{} GB/s is {} of the fleet's median of {}", figure(speed),
                       percent(speed / median_.value_or(speed)), figure(median_.value_or(speed)));
  }

  void add_outlier(std::string_view host, std::string device, std::optional<double> speed,
                   std::string detail) {
    comparison_.outliers.push_back({std::string(host), std::move(device), "",
                                    std::string(network_check), "GB/s", speed, median_, "peers",
                                    median_, std::move(detail)});
  }

  void mark(std::string_view host, std::optional<double> speed, Verdict verdict,
            const std::string& cause) {
    if (!outcomes_.contains(host)) return;
    const auto share = speed && median_ > 0 ? std::optional(*speed / *median_) : std::nullopt;
    outcomes_[host]->add({network_check, share, verdict});
    outcomes_[host]->worsen(verdict, cause);
  }

  Comparison& comparison_;
  std::map<std::string_view, Ends> ends_;
  std::map<std::string_view, NodeOutcome*> outcomes_;
  std::optional<double> median_;
  std::optional<double> limit_;
};

}  // namespace

void judge_links(Comparison& comparison, const CompareOptions& options) {
  LinkJudge(comparison, options).judge();
}

}  // namespace gpuyard::fleet
