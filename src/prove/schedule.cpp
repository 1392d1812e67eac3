#include "prove/schedule.hpp"

#include <algorithm>
#include <future>
#include <map>

#include "prove/targets.hpp"

namespace gpuyard::proving {
namespace {

/// GPUs below one root port share its lanes to the host.
std::string host_link_of(const Inventory& inventory, const DeviceInfo& device) {
  const Gpu* gpu = gpu_of(inventory, device);
  if (gpu == nullptr || gpu->bridges.empty()) return card_of(inventory, device);
  return to_string(gpu->bridges.front());
}

std::set<std::string> pair_resources(const Inventory& inventory, const DeviceInfo& a,
                                     const DeviceInfo& b) {
  std::set<std::string> resources{card_of(inventory, a), card_of(inventory, b)};
  const Gpu* first = gpu_of(inventory, a);
  const Gpu* second = gpu_of(inventory, b);
  if (first == nullptr || second == nullptr) return resources;
  const Route route = route_between(inventory, *first, *second);
  if (route == Route::xgmi || route == Route::nvlink) return resources;
  resources.insert({host_link_of(inventory, a), host_link_of(inventory, b)});
  if (route == Route::cross_numa) resources.insert("the link between the sockets");
  return resources;
}

/// One device stands for each physical GPU, since its partitions share its links.
std::vector<DeviceInfo> one_for_each_gpu(const Inventory& inventory,
                                         std::vector<DeviceInfo> devices) {
  std::set<std::string> cards;
  std::erase_if(devices, [&](const DeviceInfo& device) {
    return !cards.insert(card_of(inventory, device)).second;
  });
  return devices;
}

}  // namespace

std::vector<std::pair<std::size_t, std::size_t>> pairs_of_round(std::size_t count,
                                                                std::size_t round) {
  // The circle method: the last seat stays, and the others rotate. An odd count has one sit out.
  const std::size_t seats = count + count % 2;
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
  for (std::size_t table = 0; table < seats / 2; ++table) {
    const std::size_t a = (round + table) % (seats - 1);
    const std::size_t b = table == 0 ? seats - 1 : (round + seats - 1 - table) % (seats - 1);
    if (b < count) pairs.emplace_back(std::min(a, b), std::max(a, b));
  }
  return pairs;
}

std::vector<std::pair<std::size_t, std::size_t>> pairs_in_rounds(std::size_t count) {
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
  for (std::size_t round = 0; round < round_count(count); ++round) {
    std::ranges::copy(pairs_of_round(count, round), std::back_inserter(pairs));
  }
  return pairs;
}

std::vector<Job> plan_jobs(const Inventory& inventory, const std::vector<DeviceInfo>& devices,
                           const std::vector<const Check*>& checks) {
  const auto steps_of = [&](Check::Scope scope, const DeviceInfo& device,
                            std::optional<DeviceId> peer = std::nullopt) {
    std::vector<Step> steps;
    for (const Check* check : checks) {
      if (check->scope != scope || (check->needs_fp64 && !device.fp64)) continue;
      steps.push_back({check, device.id, peer});
      if (peer) steps.push_back({check, *peer, device.id});
    }
    return steps;
  };

  std::vector<Job> jobs;
  jobs.reserve(devices.size());
  for (const auto& device : devices) {
    jobs.push_back({steps_of(Check::Scope::device, device), {card_of(inventory, device)}});
  }
  auto cards = one_for_each_gpu(inventory, devices);
  for (const auto& device : cards) {
    jobs.push_back({steps_of(Check::Scope::host_link, device),
                    {card_of(inventory, device), host_link_of(inventory, device)}});
  }
  std::erase_if(cards, [](const auto& device) { return device.device_class != DeviceClass::gpu; });
  for (const auto& [a, b] : pairs_in_rounds(cards.size())) {
    jobs.push_back({steps_of(Check::Scope::pair, cards[a], cards[b].id),
                    pair_resources(inventory, cards[a], cards[b])});
  }
  for (const auto& device : devices) jobs.push_back({steps_of(Check::Scope::whole_node, device)});
  std::erase_if(jobs, [](const Job& job) { return job.steps.empty(); });
  return jobs;
}

void run_together(const std::vector<Job>& jobs, const std::function<void(const Job&)>& run) {
  std::map<std::string, std::shared_future<void>> last_user;
  std::vector<std::shared_future<void>> all;
  for (const Job& job : jobs) {
    std::vector<std::shared_future<void>> earlier;
    for (const auto& resource : job.resources) {
      if (last_user.contains(resource)) earlier.push_back(last_user[resource]);
    }
    all.emplace_back(std::async(std::launch::async, [&run, &job, earlier] {
      for (const auto& other : earlier) other.wait();
      run(job);
    }));
    for (const auto& resource : job.resources) last_user[resource] = all.back();
  }
  for (const auto& job : all) job.get();
}

}  // namespace gpuyard::proving
