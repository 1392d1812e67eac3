#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "base/base64.hpp"
#include "fleet/run/stages.hpp"
#include "host/host_list.hpp"
#include "prove/check.hpp"

namespace gpuyard::fleet {
namespace {

constexpr Seconds short_checks_timeout{1800};

/// Steps of the golden ratio spread any run of neighbours evenly over the period, so the pulses of
/// one rack never add up.
double pulse_phase(std::size_t index) {
  return std::fmod(static_cast<double>(index) * std::numbers::phi, 1.0);
}

class NodeTest final : public Activity {
 public:
  NodeTest(const Campaign& campaign, const std::string& name, double pulse_phase)
      : directory_(campaign.directory),
        job_(campaign.send(
            name,
            Json::document(
                {{"task", "prove"}, {"settings", campaign.settings}, {"pulse_phase", pulse_phase}}),
            time_allowed(campaign.options.prove))) {
    host = name;
  }

  std::optional<std::string> advance() override {
    for (const Json& message : job_.poll()) {
      if (message.contains("progress")) latest = message.get<std::string>("progress");
      if (message.contains("archive"))
        directory_.save_archive(host, from_base64(message.get<std::string>("archive")));
      if (!message.contains("record")) continue;
      // A new node's clock is often wrong, and the date decides which of its records stands.
      if (started_.empty()) started_ = utc_timestamp();
      const Json record = Json(message["record"]).set("started", started_);
      directory_.save(host, record, message.get<std::string>("report"));
      outcome_ = record.get<std::string>("verdict") + ": " + record.get<std::string>("summary");
    }
    if (!job_.over()) return std::nullopt;
    if (job_.failure().empty()) return host + ": " + outcome_;
    directory_.save_unfinished(host, job_.failure());
    return host + ": " + (directory_.has_failed(host) ? outcome_ : "unknown: " + job_.failure());
  }

 private:
  static Seconds time_allowed(const ProveOptions& options) {
    const bool burns = proving::runs_burn_in(options);
    return short_checks_timeout +
           Seconds(100 * options.sample_seconds + (burns ? options.burn_in_seconds : 0));
  }

  const RunDirectory& directory_;
  SupervisedJob job_;
  std::string started_;
  std::string outcome_;
};

}  // namespace

void prove_nodes(const Campaign& campaign, const std::vector<Candidate>& candidates) {
  std::vector<std::string> finished;
  std::vector<std::string> failed;
  std::vector<std::string> wanted;
  for (const auto& [host, obstacle] : candidates) {
    if (campaign.directory.has_finished(host)) {
      finished.push_back(host);
      continue;
    }
    // A fault that comes and goes must not be lost to a luckier run.
    if (campaign.directory.has_failed(host)) {
      failed.push_back(host);
      continue;
    }
    campaign.directory.save_unfinished(
        host, obstacle.empty() ? "the run ended before the node answered" : obstacle);
    if (obstacle.empty()) {
      wanted.push_back(host);
    } else {
      campaign.say(fmt::format("{}: unknown: {}", host, obstacle));
    }
  }
  if (!finished.empty()) campaign.say("Finished earlier: " + compress_host_list(finished));
  if (!failed.empty())
    campaign.say("These nodes failed earlier, and are repeated only with --again: " +
                 compress_host_list(failed));
  if (!wanted.empty()) campaign.say("Proving " + compress_host_list(wanted));
  campaign.drive(wanted.size(), static_cast<std::size_t>(campaign.options.parallel),
                 [&](std::size_t index) {
                   return std::make_unique<NodeTest>(campaign, wanted[index], pulse_phase(index));
                 });
}

}  // namespace gpuyard::fleet
