// Seeded sequences of edits, taints, failed builds, jobs and restarts of the operator. The seed
// fixes the sequence, and the timing against the operator still varies. GPUYARD_SEEDS lists others.

#include <fmt/format.h>

#include <csignal>
#include <random>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "kube/operator/names.hpp"
#include "world.hpp"

namespace gpuyard::simulation {
namespace {

namespace names = kube_operator::names;

class Random : public World, public ::testing::WithParamInterface<unsigned> {
 protected:
  std::string pick(const std::vector<std::string>& choices) {
    return choices.at(random() % choices.size());
  }

  void schedule_job(const std::string& node) {
    const Machine& machine = machines.at(node);
    const auto offered = at(machine.node, "status.allocatable")["amd.com/gpu"];
    const bool has_room = offered == Json(std::to_string(machine.units())) &&
                          std::ssize(machine.jobs()) < machine.units();
    if (has_room && !machine.repels(Json())) add_job(fmt::format("job{}", ++job_count), node);
  }

  std::string random_edit() {
    return pick({"driver: {version: '" + pick({"1", "2", "3"}) + "'}",
                 "driver: {version: '" + pick({"2", "3", "bad"}) + "'}",
                 "driver: {image: " + pick({"r/d", "r/e"}) + '}',
                 "driver: {kernelModuleConfig: {parameters: [" + pick({"", "a=1", "a=2"}) + "]}}",
                 "driver: {upgradePolicy: {rebootRequired: " + pick({"true", "false"}) + "}}",
                 "driver: {upgradePolicy: {enable: " + pick({"true", "true", "false"}) + "}}",
                 "driver: {enable: " + pick({"true", "true", "false"}) + '}',
                 "driver: {blacklist: " + pick({"true", "false"}) + '}',
                 "testRunner: {enable: " + pick({"true", "false"}) + '}'});
  }

  /// Does one thing, and says what.
  std::string act() {
    const std::string node = pick({"a", "b", "c"});
    const bool on = random() % 3 == 0;
    switch (random() % 12) {
      case 0:
        taint(node, on);
        return fmt::format("taint {} {}", node, on);
      case 1:
        stop_operator(SIGKILL);
        start_operator();
        return "restart";
      case 2:
        label(node, names::gpu_feature, on ? "false" : "true");
        return fmt::format("deselect {} {}", node, on);
      case 3: {
        const std::string profile = pick({"default", "cpx_nps1_all", "cpx_nps4_all"});
        label(node, names::profile, profile);
        return profile + ' ' + node;
      }
      case 4:
        for (const auto& job : machines.at(node).jobs()) end_job(job);
        return "end the jobs of " + node;
      case 5:
        kmm.builds_stall = on;
        return fmt::format("stall builds {}", on);
      default:
        const std::string spec = random_edit();
        edit(spec);
        return spec;
    }
  }

  /// A node is done when it is in service as the spec wants it, or the status says why not.
  bool done(const std::string& node) {
    const Machine& machine = machines.at(node);
    const Json live = config();
    const std::string waits = text_at(at(live, "status.nodeModuleStatus")[node], "message");
    for (const char* cause : {"an administrator", "load the host's driver"}) {
      if (contains(waits, cause)) return true;
    }
    if (contains(condition("Error"), "DriverBuildFailed")) return true;
    const bool others_hold_it_up = contains(waits, "its turn") && most_down_now() == limit;
    if (others_hold_it_up && std::ranges::any_of(machines, [&](const auto& other) {
          return cordoned(other.first) && done(other.first);
        })) {
      return true;
    }
    if (cordoned(node) || !waits.empty() || condition("Ready").empty()) return false;
    if (at(live, "spec.driver.enable") == Json(false)) return !contains(machine.driver, "r/");
    const auto parameters =
        at(live, "spec.driver.kernelModuleConfig.parameters").as<std::vector<std::string>>();
    return machine.driver == fmt::format("{}:ubuntu-24.04-{}-{}",
                                         text_at(live, "spec.driver.image"),
                                         text_at(machine.node, "status.nodeInfo.kernelVersion"),
                                         text_at(live, "spec.driver.version")) &&
           machine.parameters == join(parameters, " ") &&
           at(machine.node, "status.allocatable")["amd.com/gpu"] ==
               Json(std::to_string(machine.units()));
  }

  [[nodiscard]] int most_down_now() const {
    return static_cast<int>(
        std::ranges::count_if(machines, [&](const auto& one) { return cordoned(one.first); }));
  }

  std::mt19937 random{GetParam()};
  const int limit = 1 + static_cast<int>(GetParam() % 2);
  int job_count = 0;
};

TEST_P(Random, SequenceHarmsNoJobAndEndsReadyOrWithACause) {
  add_node("a");
  add_node("b");
  add_node("c", "6.8.0-51-generic");
  edit(fmt::format(
      "driver: {{image: r/d, version: '1', upgradePolicy: {{rebootRequired: false, "
      "maxParallelUpgrades: 0, maxUnavailableNodes: {}}}}}, configManager: {{enable: true}}",
      limit));
  // A node that is deselected goes to this DeviceConfig, and must never be served by both.
  edit(fmt::format("selector: {{{}: 'false'}}, driver: {{enable: false}}", names::gpu_feature),
       "rival");
  ASSERT_UNTIL(ready());
  std::string history;
  for (int step = 0; step < 30; ++step) {
    history += act() + '\n';
    for (auto ticks = random() % 10; ticks > 0; --ticks) {
      tick();
      schedule_job(pick({"a", "b", "c"}));
    }
    EXPECT_LE(most_down, limit);
    ASSERT_FALSE(HasFailure()) << history;
  }
  kmm.builds_stall = false;
  for (const char* node : {"a", "b", "c"}) {
    taint(node, false);
    label(node, names::gpu_feature, "true");
  }
  const bool ended = until([&] {
    for (const auto& [name, machine] : machines) {
      for (const auto& job : machine.jobs()) end_job(job);
    }
    return done("a") && done("b") && done("c");
  });
  EXPECT_TRUE(ended) << history;
  EXPECT_LE(most_down, limit) << history;

  remove_config();
  remove_config("rival");
  ASSERT_UNTIL(config().is_null() && config("rival").is_null() &&
               client.list({names::kmm_module}).empty());
  for (const auto& [name, machine] : machines) {
    EXPECT_FALSE(cordoned(name));
    EXPECT_THAT(traces(name), ::testing::Each(::testing::StartsWith(names::profile))) << history;
  }
}

std::vector<unsigned> seeds() {
  std::vector<unsigned> all;
  for (const std::string listed = environment("GPUYARD_SEEDS").value_or("2 19");
       const auto word : words(listed)) {
    all.push_back(parse_integer<unsigned>(word).value());
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(RandomSeeds, Random, ::testing::ValuesIn(seeds()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace gpuyard::simulation
