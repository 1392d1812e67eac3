#include "prove/vote.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "prove/targets.hpp"

namespace gpuyard::proving {
namespace {

using ByAnswer = std::map<std::string, std::vector<CheckResult*>>;

void count_votes(const Proof& proof, const std::string& question, const ByAnswer& answers) {
  if (answers.size() < 2) return;
  std::size_t voters = 0;
  std::size_t most = 0;
  for (const auto& [answer, results] : answers) {
    voters += results.size();
    most = std::max(most, results.size());
  }
  const bool has_majority = 2 * most > voters;
  for (const auto& [answer, results] : answers) {
    if (has_majority && results.size() == most) continue;
    for (CheckResult* result : results) {
      if (result->verdict == Verdict::fail) continue;
      const std::string label = label_of(proof, device_of(proof, result->device));
      result->verdict = has_majority ? Verdict::fail : Verdict::unknown;
      result->value.reset();
      result->detail =
          has_majority
              ? fmt::format("{} is wrong in {}: {} agree on another result", label, question,
                            counted(most, "comparable GPU"))
              : fmt::format("{} and its comparable GPUs disagree in {}, and none has a majority",
                            label, question);
    }
  }
}

}  // namespace

void hold_vote(const Proof& proof, const std::vector<Ballot>& ballots) {
  // Rounding is a property of the architecture and of the compiler.
  std::map<std::pair<std::string, std::string>, ByAnswer> questions;
  for (const auto& [result, votes] : ballots) {
    if (votes->empty()) continue;
    const DeviceInfo& device = device_of(proof, result->device);
    const std::string kind = join({result->name, device.name, device.arch, device.runtime}, "\n");
    for (const auto& [question, answer] : *votes) {
      questions[{kind, question}][answer].push_back(result);
    }
  }
  for (const auto& [key, answers] : questions) count_votes(proof, key.second, answers);
}

}  // namespace gpuyard::proving
