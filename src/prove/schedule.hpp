#pragma once

#include <functional>
#include <set>

#include "gpuyard/inventory.hpp"
#include "prove/check.hpp"

namespace gpuyard::proving {

struct Step {
  const Check* check;
  DeviceId device;
  std::optional<DeviceId> peer;
};

/// The steps that one helper process runs, and the hardware that they need to themselves.
struct Job {
  std::vector<Step> steps;
  std::set<std::string> resources;
};

/// Each device's own checks, then its link to the host, then the pairs in rounds, and last what
/// loads the whole node. Those jobs name no resources, so run them apart from the others.
std::vector<Job> plan_jobs(const Inventory& inventory, const std::vector<DeviceInfo>& devices,
                           const std::vector<const Check*>& checks);

/// How many rounds it takes for each of `count` to meet each other one.
constexpr std::size_t round_count(std::size_t count) {
  return count < 2 ? 0 : count + count % 2 - 1;
}

/// Pairs of 0..count-1 in which nobody appears twice. No pair is in two rounds.
std::vector<std::pair<std::size_t, std::size_t>> pairs_of_round(std::size_t count,
                                                                std::size_t round);

/// Every pair, round by round.
std::vector<std::pair<std::size_t, std::size_t>> pairs_in_rounds(std::size_t count);

/// Runs each job in a thread as soon as none of its resources is in use or wanted by an earlier
/// job. `run` must not throw.
void run_together(const std::vector<Job>& jobs, const std::function<void(const Job&)>& run);

}  // namespace gpuyard::proving
