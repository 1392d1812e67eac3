#include "kube/operator/events.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "kube/common/log.hpp"

namespace gpuyard::kube_operator {

void Events::post(const DeviceConfig& config, const Problem& what, bool warning) const try {
  if (api_.dry_run()) return;
  kube::log_line(fmt::format("{}: {}: {}", config.key(), what.reason, what.message));
  const std::string now = timestamp(seconds_now());
  const Json subject = object({{"apiVersion", config.kind.api_version},
                               {"kind", config.kind.name},
                               {"namespace", config.space},
                               {"name", config.name},
                               {"uid", at(config.source, "metadata.uid")}});
  api_.client.create({kube_api::kinds::event, config.space},
                     object({{"metadata", object({{"generateName", config.name + '-'}})},
                             {"involvedObject", subject},
                             {"type", warning ? "Warning" : "Normal"},
                             {"reason", what.reason},
                             {"message", printable(what.message.substr(0, 2000))},
                             {"source", object({{"component", names::manager}})},
                             {"firstTimestamp", now},
                             {"lastTimestamp", now},
                             {"count", 1}}));
} catch (const kube_api::ApiError& error) {
  kube::log_line(error.what());
}

void Events::post_new(const DeviceConfig& config, const std::vector<Problem>& problems) {
  const auto [entry, first_call] = posted_.try_emplace(config.key());
  for (const Problem& problem : problems) {
    const auto same = [&](const Problem& other) { return other.message == problem.message; };
    const auto says_it = [&](const Json& condition) {
      return contains(text_at(condition, "message"), printable(problem.message));
    };
    const bool known =
        first_call ? std::ranges::any_of(at(config.source, "status.conditions").items(), says_it)
                   : std::ranges::any_of(entry->second, same);
    if (!known) post(config, problem, true);
  }
  entry->second = problems;
}

}  // namespace gpuyard::kube_operator
