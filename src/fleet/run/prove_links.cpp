#include <fmt/format.h>

#include <algorithm>

#include "fleet/compare/network.hpp"
#include "fleet/run/stages.hpp"
#include "prove/figures.hpp"
#include "prove/schedule.hpp"

namespace gpuyard::fleet {
namespace {

using Round = std::vector<LinkResult>;

/// Each of up to 16 rails is sampled both ways, for twice the sample time.
Seconds link_timeout(const Campaign& campaign) {
  return Seconds(600 + 64 * campaign.options.prove.sample_seconds);
}

/// The receiver starts first, and its invitation goes to the sender by way of this process.
class LinkTest final : public Activity {
 public:
  LinkTest(const Campaign& campaign, LinkResult link)
      : campaign_(campaign),
        link_(std::move(link)),
        receiver_(campaign.send(link_.to, request("receive"), link_timeout(campaign))) {
    host = link_.from;
  }

  std::optional<std::string> advance() override {
    for (const Json& message : receiver_.poll()) {
      if (!message.contains("invitation") || sender_) continue;
      Json sending = request("send");
      for (const auto& [key, value] : message.members()) sending.set(key, value);
      sender_ = campaign_.send(link_.from, sending, link_timeout(campaign_));
    }
    for (const Json& message : sender_ ? sender_->poll() : std::vector<Json>()) {
      if (!message.contains("link")) continue;
      JsonFields outcome(message["link"]);
      describe_outcome(outcome, link_);
      link_.transport_chosen = !campaign_.options.transport.empty();
      if (link_.verdict == Verdict::fail && !campaign_.interrupted() &&
          receiver_.failure().empty()) {
        campaign_.directory.save(link_);  // at once, in case this process is killed
      }
    }
    // A transfer fails too when its receiver is cancelled, which says nothing of the link. The
    // sender reports a rail as failed only if the receiver still answered afterwards.
    const bool rail_failed = link_.verdict == Verdict::fail && !link_.rails.empty();
    if (!receiver_.failure().empty() && link_.verdict != Verdict::pass && !rail_failed) {
      link_.rails.clear();
      link_.verdict = Verdict::unknown;
      link_.detail = link_.to + ": " + receiver_.failure();
    } else if (!sender_ || !sender_->over() ||
               (link_.verdict == Verdict::pass && !receiver_.over() &&
                !receiver_deadline_.passed())) {
      if (link_.verdict == Verdict::pass)
        receiver_deadline_ = std::min(receiver_deadline_, Deadline::after(Seconds(10)));
      return std::nullopt;
    } else if (link_.verdict == Verdict::unknown && !sender_->failure().empty()) {
      link_.detail = link_.from + ": " + sender_->failure();
    }
    if (link_.verdict == Verdict::pass || rail_failed || !campaign_.interrupted())
      campaign_.directory.save(link_);
    return fmt::format(
        "{} to {}: {}", link_.from, link_.to,
        link_.verdict == Verdict::pass
            ? fmt::format(
                  "{} GB/s over {}{}", proving::figure(link_.speed().value_or(0)), link_.transport,
                  link_.rails.empty() ? ""
                                      : " on the slowest of " + counted(link_.rails.size(), "rail"))
            : fmt::format("{}: {}", to_string(link_.verdict), link_.detail));
  }

 private:
  [[nodiscard]] Json request(const char* task) const {
    const CampaignOptions& options = campaign_.options;
    return Json::document({{"task", task},
                           {"transport", options.transport},
                           {"interface", options.interface},
                           {"seconds", 2 * options.prove.sample_seconds},
                           {"patience_seconds", link_timeout(campaign_).count()}});
  }

  const Campaign& campaign_;
  LinkResult link_;
  SupervisedJob receiver_;
  std::optional<SupervisedJob> sender_;
  Deadline receiver_deadline_ = Deadline::never();
};

/// A Planner chooses the pairs. It saves each link as unknown as soon as it is planned.
class Planner {
 public:
  Planner(const Campaign& campaign, const std::vector<Candidate>& candidates)
      : campaign_(campaign), candidates_(candidates) {
    std::set<std::string_view> chosen;
    for (const auto& [host, obstacle] : candidates) {
      chosen.insert(host);
      usable_.push_back(obstacle.empty() && campaign.directory.has_finished(host));
    }
    // An earlier run may have had other nodes, and so other pairs.
    for (const LinkResult& link : campaign.directory.links()) {
      if (link.verdict == Verdict::unknown && chosen.contains(link.from) &&
          chosen.contains(link.to)) {
        campaign.directory.forget(link);
      }
    }
  }

  /// Pairs are drawn from all the nodes, up or not, so that a resumed run has the same ones.
  [[nodiscard]] Round regular(std::size_t number) const {
    Round round;
    for (const auto& [a, b] : proving::pairs_of_round(candidates_.size(), number - 1))
      add(round, number, a, b);
    return round;
  }

  /// Pairs each node that has met only bad or absent nodes with one that is known to be healthy.
  [[nodiscard]] Round deciding(std::size_t number) const {
    const std::vector<LinkResult> links = campaign_.directory.links();
    std::set<std::string> unanswered;
    for (const LinkResult& link : links) {
      if (link.verdict == Verdict::unknown) unanswered.insert({link.from, link.to});
    }
    std::set<std::string> tested;
    std::set<std::string> in_doubt;
    std::set<std::string> at_fault;
    for (const auto& [rail, of_rail] :
         split_by_rail(links, campaign_.options.network_threshold_gb_per_s)) {
      const Network network(of_rail, campaign_.options.min_effect);
      for (const auto& [host, ends] : network.ends) {
        tested.emplace(host);
        if (!network.is_healthy(host))
          (network.is_at_fault(host) ? at_fault : in_doubt).emplace(host);
      }
    }
    std::vector<std::size_t> healthy;
    std::vector<std::size_t> undecided;
    for (std::size_t index = 0; index < candidates_.size(); ++index) {
      const std::string& host = candidates_[index].host;
      if (!usable_[index] || unanswered.contains(host)) continue;
      if (in_doubt.contains(host) || !tested.contains(host)) {
        undecided.push_back(index);
      } else if (!at_fault.contains(host)) {
        healthy.push_back(index);
      }
    }
    Round round;
    for (const std::size_t index : undecided) {
      for (auto other = healthy.begin(); other != healthy.end(); ++other) {
        if (!add(round, number, std::min(index, *other), std::max(index, *other))) continue;
        healthy.erase(other);
        break;
      }
    }
    return round;
  }

 private:
  bool add(Round& round, std::size_t number, std::size_t a, std::size_t b) const {
    const LinkResult link{.from = candidates_[a].host,
                          .to = candidates_[b].host,
                          .round = static_cast<int>(number),
                          .detail = "the run ended before this transfer started"};
    if (!usable_[a] || !usable_[b] || campaign_.directory.has_measured(link.from, link.to))
      return false;
    campaign_.directory.save(link);
    round.push_back(link);
    return true;
  }

  const Campaign& campaign_;
  const std::vector<Candidate>& candidates_;
  std::vector<bool> usable_;
};

void run_round(const Campaign& campaign, const Round& round, const std::string& title) {
  if (round.empty() || campaign.interrupted()) return;
  campaign.say("Transfers, " + title);
  campaign.drive(
      round.size(), static_cast<std::size_t>(campaign.options.parallel + 1) / 2,
      [&](std::size_t index) { return std::make_unique<LinkTest>(campaign, round[index]); });
}

}  // namespace

void prove_links(const Campaign& campaign, const std::vector<Candidate>& candidates) {
  const std::size_t count = std::min(proving::round_count(candidates.size()),
                                     static_cast<std::size_t>(campaign.options.rounds));
  if (count == 0) return;
  const Planner planner(campaign, candidates);
  std::vector<Round> rounds(count);
  for (std::size_t index = 0; index < count; ++index) rounds[index] = planner.regular(index + 1);
  for (std::size_t index = 0; index < count; ++index)
    run_round(campaign, rounds[index], fmt::format("round {} of {}", index + 1, count));
  for (std::size_t number = count + 1; !campaign.interrupted(); ++number) {
    const Round round = planner.deciding(number);
    if (round.empty()) return;
    run_round(campaign, round, "one more round for the nodes that are still undecided");
  }
}

}  // namespace gpuyard::fleet
