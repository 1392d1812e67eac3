#include "fleet/run/campaign.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <list>

#include "base/text.hpp"
#include "fleet/run/errand.hpp"
#include "fleet/run/folder.hpp"
#include "fleet/run/protocol.hpp"
#include "node/host_list.hpp"
#include "prove/report/words.hpp"
#include "prove/schedule.hpp"

namespace gpuyard::fleet {
namespace {

using node::compress_host_list;

constexpr Seconds time_for_short_checks{1800};
constexpr Seconds time_for_a_link{600};
constexpr Seconds time_to_hand_in{15};
constexpr double seconds_between_reminders = 30;

/// Work on a node, or on a pair of them.
class Activity {
 public:
  virtual ~Activity() = default;
  /// The line that reports its end, once it has ended.
  virtual std::optional<std::string> advance() = 0;

  std::string host;
  std::string latest;  ///< of its progress
};

struct Campaign {
  Engine& engine;
  const CampaignOptions& options;
  Json settings = prove_settings(options.prove);
  RunFolder folder{options.folder, settings};

  [[nodiscard]] bool interrupted() const {
    return options.prove.interrupted && options.prove.interrupted();
  }

  void say(const std::string& line) const {
    if (options.prove.progress) options.prove.progress(printable(line));
  }

  [[nodiscard]] Errand send(const std::string& host, const Json& request,
                            Seconds longest_run) const {
    return {engine,
            {folder.id(), host, "", request["task"] == Json("prove"), Seconds(options.wait_seconds),
             longest_run},
            request,
            Seconds(options.silence_seconds)};
  }

  /// Runs `count` activities, at most `width` at a time.
  void drive(std::size_t count, std::size_t width,
             const std::function<std::unique_ptr<Activity>(std::size_t)>& begin) const;
};

class NodeTest final : public Activity {
 public:
  NodeTest(const Campaign& campaign, const std::string& name)
      : folder_(campaign.folder),
        errand_(campaign.send(name,
                              Json::document({{"task", "prove"}, {"settings", campaign.settings}}),
                              time_allowed(campaign.options.prove))) {
    host = name;
  }

  std::optional<std::string> advance() override {
    for (const Json& message : errand_.poll()) {
      if (message.contains("progress")) latest = message.get<std::string>("progress");
      if (!message.contains("record")) continue;
      const Json& record = message["record"];
      folder_.save(host, record, message.get<std::string>("report"));
      outcome_ = record.get<std::string>("verdict") + ": " + record.get<std::string>("summary");
    }
    if (!errand_.over()) return std::nullopt;
    if (errand_.failure().empty()) return host + ": " + outcome_;
    folder_.save_unfinished(host, errand_.failure());
    return host + ": unknown: " + errand_.failure();
  }

 private:
  static Seconds time_allowed(const ProveOptions& options) {
    const bool burns =
        options.level == ProveLevel::burn_in || std::ranges::count(options.checks, "burn-in") > 0;
    return time_for_short_checks +
           Seconds(100 * options.sample_seconds + (burns ? options.burn_in_seconds : 0));
  }

  const RunFolder& folder_;
  Errand errand_;
  std::string outcome_;
};

/// The receiver starts first, and its invitation goes to the sender by way of this process.
class LinkTest final : public Activity {
 public:
  LinkTest(const Campaign& campaign, LinkResult link)
      : campaign_(campaign),
        link_(std::move(link)),
        receiver_(campaign.send(link_.to, request("receive"), time_for_a_link)) {
    host = link_.from;
  }

  std::optional<std::string> advance() override {
    for (const Json& message : receiver_.poll()) {
      if (!message.contains("invitation") || sender_) continue;
      sender_ = campaign_.send(link_.from, request("send").set("invitation", message["invitation"]),
                               time_for_a_link);
    }
    for (const Json& message : sender_ ? sender_->poll() : std::vector<Json>()) {
      Json merged = link_json(link_);
      for (const auto& [key, value] : message["link"].members()) merged.set(key, value);
      link_ = link_from_json(merged);
    }
    // A transfer fails too when its receiver is cancelled, which says nothing of the link.
    if (!receiver_.failure().empty() && link_.verdict != Verdict::pass) {
      link_.verdict = Verdict::unknown;
      link_.detail = link_.to + ": " + receiver_.failure();
    } else if (!sender_ || !sender_->over() ||
               (link_.verdict == Verdict::pass && !receiver_.over() && !parting_.passed())) {
      if (link_.verdict == Verdict::pass)
        parting_ = std::min(parting_, Deadline::after(Seconds(10)));
      return std::nullopt;
    } else if (link_.verdict == Verdict::unknown) {
      link_.detail = link_.from + ": " + sender_->failure();
    }
    if (link_.verdict == Verdict::pass || !campaign_.interrupted()) campaign_.folder.save(link_);
    return fmt::format(
        "{} to {}: {}", link_.from, link_.to,
        link_.speed()
            ? fmt::format("{} GB/s by {}", proving::figure(*link_.speed()), link_.transport)
            : fmt::format("{}: {}", to_string(link_.verdict), link_.detail));
  }

 private:
  [[nodiscard]] Json request(const char* task) const {
    const CampaignOptions& options = campaign_.options;
    return Json::document({{"task", task},
                           {"transport", options.transport},
                           {"interface", options.interface},
                           {"seconds", 2 * options.prove.sample_seconds},
                           {"patience_seconds", time_for_a_link.count()}});
  }

  const Campaign& campaign_;
  LinkResult link_;
  Errand receiver_;
  std::optional<Errand> sender_;
  Deadline parting_ = Deadline::never();
};

void Campaign::drive(std::size_t count, std::size_t width,
                     const std::function<std::unique_ptr<Activity>(std::size_t)>& begin) const {
  std::list<std::unique_ptr<Activity>> running;
  std::size_t begun = 0;
  std::size_t ended = 0;
  Stopwatch quiet;
  Deadline last_call = Deadline::never();
  while (!last_call.passed()) {
    while (begun < count && running.size() < width && !interrupted())
      running.push_back(begin(begun++));
    if (running.empty()) return;
    if (interrupted() && last_call == Deadline::never()) {
      last_call = Deadline::after(engine.interrupt(folder.id()) ? time_to_hand_in : Seconds(0));
    }
    engine.refresh();
    std::erase_if(running, [&](const auto& activity) {
      const auto line = activity->advance();
      if (line) say(fmt::format("[{}/{}] {}", ++ended, count, *line));
      if (line) quiet = {};
      return line.has_value();
    });
    if (quiet.seconds() < seconds_between_reminders || running.empty()) continue;
    quiet = {};
    std::vector<std::string> hosts;
    for (const auto& activity : running) hosts.push_back(activity->host);
    const Activity& first = *running.front();
    say("Waiting for " + compress_host_list(hosts) +
        (first.latest.empty() ? "" : fmt::format("; {} is at {}", first.host, first.latest)));
  }
  engine.cancel(folder.id());  // all at once, and not one after another
}

void prove_nodes(const Campaign& campaign, const std::vector<Candidate>& candidates) {
  std::vector<std::string> finished;
  std::vector<std::string> wanted;
  for (const auto& [host, obstacle] : candidates) {
    if (campaign.folder.has_finished(host)) {
      finished.push_back(host);
      continue;
    }
    campaign.folder.save_unfinished(
        host, obstacle.empty() ? "the run ended before its answer" : obstacle);
    if (obstacle.empty()) {
      wanted.push_back(host);
    } else {
      campaign.say(fmt::format("{}: unknown: {}", host, obstacle));
    }
  }
  if (!finished.empty()) campaign.say("Finished earlier: " + compress_host_list(finished));
  if (!wanted.empty()) campaign.say("Proving " + compress_host_list(wanted));
  campaign.drive(
      wanted.size(), static_cast<std::size_t>(campaign.options.parallel),
      [&](std::size_t index) { return std::make_unique<NodeTest>(campaign, wanted[index]); });
}

/// Pairs are drawn from all the nodes, up or not, so that a resumed run has the same ones.
void prove_links(const Campaign& campaign, const std::vector<Candidate>& candidates) {
  std::vector<bool> usable;
  usable.reserve(candidates.size());
  for (const auto& [host, obstacle] : candidates)
    usable.push_back(obstacle.empty() && campaign.folder.has_finished(host));
  const std::size_t rounds = std::min(proving::round_count(candidates.size()),
                                      static_cast<std::size_t>(campaign.options.rounds));
  std::vector<std::vector<LinkResult>> plan(rounds);
  for (std::size_t round = 0; round < rounds; ++round) {
    for (const auto& [a, b] : proving::pairs_of_round(candidates.size(), round)) {
      const LinkResult link{.from = candidates[a].host,
                            .to = candidates[b].host,
                            .round = static_cast<int>(round + 1),
                            .detail = "the run ended before its turn"};
      if (!usable[a] || !usable[b] || campaign.folder.has_measured(link.from, link.to)) continue;
      campaign.folder.save(link);
      plan[round].push_back(link);
    }
  }
  for (const auto& links : plan) {
    if (links.empty() || campaign.interrupted()) continue;
    campaign.say(fmt::format("Transfers, round {} of {}", links.front().round, rounds));
    campaign.drive(
        links.size(), static_cast<std::size_t>(campaign.options.parallel + 1) / 2,
        [&](std::size_t index) { return std::make_unique<LinkTest>(campaign, links[index]); });
  }
}

}  // namespace

void run_campaign(Engine& engine, const CampaignOptions& options) {
  const std::vector<Candidate> candidates = engine.candidates();
  for (const auto& host : options.again) {
    if (std::ranges::count(candidates, host, &Candidate::host) > 0) continue;
    throw InputError(fmt::format("--again names {}, which is not among the chosen nodes", host));
  }
  const Campaign campaign{engine, options};
  engine.cancel(campaign.folder.id());
  for (const auto& host : options.again) campaign.folder.set_aside(host);
  prove_nodes(campaign, candidates);
  prove_links(campaign, candidates);
  engine.cancel(campaign.folder.id());
}

}  // namespace gpuyard::fleet
