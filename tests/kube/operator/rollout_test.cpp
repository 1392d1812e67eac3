#include "kube/operator/upgrade/rollout.hpp"

#include <random>
#include <set>

#include "fixtures.hpp"
#include "kube/operator/workloads.hpp"

namespace gpuyard::kube_operator {
namespace {

/// Nodes with a model of KMM, the agent and one GPU job each. Every step() is a new Rollout, as
/// after a restart of the operator.
class World : public NodeWork {
 public:
  World(int count, const std::string& policy)
      : config(config_from("driver: {upgradePolicy: {" + policy + "}}")) {
    for (int i = 0; i < count; ++i) nodes.push_back(gpu_node(std::to_string(i)));
    run("1", 5);
    for (const auto& node : nodes) jobs.insert(node.name);
  }

  void step(const std::string& version) {
    plan.version = plan.revision = config.driver.version = version;
    for (const auto& node : nodes) plan.images[node.name] = "image";
    const RolloutContext context{.config = config,
                                 .plan = plan,
                                 .work = *this,
                                 .agent_tolerations = agent_tolerations(config, {}),
                                 .module_loads_driver = true,
                                 .now = ++now,
                                 .step_timeout = Seconds(100)};
    Rollout rollout(context, pointers(nodes));
    for (auto& node : nodes) node = rollout.advance(node);
    most_tainted = std::max(most_tainted, std::ranges::count_if(nodes, has_upgrade_taint));
  }

  void kmm(Node& node) {
    const std::string wanted = node.label(config.version_label());
    std::string& driver = drivers[node.name];
    if (wanted == driver) return;
    if (!driver.empty()) {
      EXPECT_FALSE(jobs.contains(node.name)) << "the driver was pulled from under a job";
      EXPECT_TRUE(has_upgrade_taint(node));
      driver.clear();
      node.labels.erase(config.ready_label());
    } else if (wanted != "unloadable") {
      driver = wanted;
      node.labels[config.ready_label()] = "";
    }
  }

  void run(const std::string& version, int steps) {
    while (steps-- > 0) {
      step(version);
      for (auto& node : nodes) kmm(node);
    }
  }

  [[nodiscard]] std::vector<std::string> states() const {
    std::vector<std::string> all;
    all.reserve(nodes.size());
    for (const auto& node : nodes) all.push_back(node.label(names::upgrade_state));
    return all;
  }

  bool busy(const Node& node) override { return jobs.contains(node.name); }
  std::string drain(const Node& node, Drain how) override {
    if (!busy(node)) return "";
    if (how.evict && budget_allows) jobs.erase(node.name);
    return "a job";
  }
  bool image_exists(const Node& /*node*/) override { return plan.version != "unbuilt"; }
  std::optional<std::string> kmm_worker(const Node& /*node*/) override { return std::nullopt; }
  Agent agent(const Node& node) override {
    return node.has(config.ready_label()) && !node.has(names::agent_paused) ? Agent::ready
                                                                            : Agent::absent;
  }
  std::int64_t offered_gpus(const Node& node) override {
    return drivers[node.name] == "lossy" ? 7 : 8;
  }
  void request_reboot(const Node& node) override { reboots.insert(node.name); }
  void end_reboot(const Node& node) override { reboots.erase(node.name); }

  DeviceConfig config;
  DriverPlan plan;
  std::vector<Node> nodes;
  Labels drivers;
  std::set<std::string> jobs;
  std::set<std::string> reboots;
  bool budget_allows = true;
  std::int64_t now = 0;
  std::ptrdiff_t most_tainted = 0;
};

using ::testing::Each;

TEST(Rollout, KeepsToTheTighterLimit) {
  for (const auto& [policy, most] :
       std::map<std::string, int>{{"maxUnavailableNodes: 8", 1},
                                  {"maxParallelUpgrades: 0", 2},
                                  {"maxParallelUpgrades: 3, maxUnavailableNodes: 100%", 3},
                                  {"maxParallelUpgrades: 0, maxUnavailableNodes: 100%", 8}}) {
    World world(8, "rebootRequired: false, " + policy);
    EXPECT_THAT(world.states(), Each("Install-Complete"));
    world.run("2", 120);
    EXPECT_THAT(world.states(), Each("Upgrade-Complete"));
    EXPECT_EQ(world.most_tainted, most) << policy;
  }
}

TEST(Rollout, ConvergesInAnyOrderOfEvents) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    std::minstd_rand random(seed + 1);
    World world(4, "rebootRequired: false, maxParallelUpgrades: 2, maxUnavailableNodes: 2");
    std::string version = "2";
    for (int i = 0; i < 90; ++i) {
      if (random() % 12 == 0) version = std::to_string(1 + random() % 3);
      world.budget_allows = random() % 3 != 0;
      world.step(version);
      world.kmm(world.nodes[random() % 4]);
    }
    world.budget_allows = true;
    world.run(version, 60);
    EXPECT_LE(world.most_tainted, 2) << seed;
    for (const auto& node : world.nodes) {
      EXPECT_EQ(world.drivers[node.name], version) << seed;
      EXPECT_TRUE(node.taints.empty() && node.annotations.empty()) << seed;
    }
  }
}

TEST(Rollout, LeavesTheCordonsOfOthers) {
  World world(2, "rebootRequired: false");
  world.nodes[0].cordoned = true;
  world.nodes[0].taints = {object({{"key", names::upgrade_taint}})};
  world.run("2", 30);
  // The cordoned node uses up maxUnavailableNodes.
  EXPECT_THAT(world.states(), ElementsAre("Upgrade-Complete", "Upgrade-Not-Started"));
  EXPECT_TRUE(world.nodes[0].cordoned && has_upgrade_taint(world.nodes[0]));
}

TEST(Rollout, AFailedDrainGivesTheNodeBackUntilItIsRetried) {
  World world(2, "rebootRequired: false, nodeDrainPolicy: {timeoutSeconds: 5}");
  world.budget_allows = false;
  world.run("2", 10);
  world.budget_allows = true;
  world.run("2", 10);
  EXPECT_THAT(world.states(), ElementsAre("Drain-Failed", "Upgrade-Not-Started"));
  EXPECT_TRUE(world.nodes[0].taints.empty() && world.jobs.size() == 2);
  world.nodes[0].labels[names::upgrade_state] = "upgrade-required";
  world.run("2", 30);
  EXPECT_THAT(world.states(), Each("Upgrade-Complete"));
}

TEST(Rollout, ABadDriverStopsAtOneNodeAndCanBeRolledBack) {
  for (const auto& [version, state] :
       Labels{{"unloadable", "Upgrade-Timed-Out"}, {"lossy", "Upgrade-Failed"}}) {
    World world(2, "rebootRequired: false");
    world.run(version, 300);
    EXPECT_THAT(world.states(), ElementsAre(state, "Upgrade-Not-Started"));
    EXPECT_TRUE(has_upgrade_taint(world.nodes[0]));
    world.run("1", 20);
    EXPECT_THAT(world.states(), Each("Upgrade-Complete"));
    EXPECT_EQ(world.drivers["0"], "1");
    EXPECT_TRUE(world.jobs.contains("1"));
  }
}

TEST(Rollout, GoesOnOnceAnAdministratorAcceptsANodeThatLostAGpu) {
  World world(2, "rebootRequired: false");
  world.run("lossy", 120);
  world.nodes[0].annotations.erase(names::upgrade_progress);
  world.nodes[0].taints.clear();
  world.run("lossy", 3);
  EXPECT_EQ(world.states().at(0), "Upgrade-Complete");
  EXPECT_TRUE(has_upgrade_taint(world.nodes[1]));
}

TEST(Rollout, DrainsNoNodeForAMemoryModeWhileItsDriverCouldNotBeReloaded) {
  World world(1, "enable: false");
  world.config.config_manager.emplace();
  Node& node = world.nodes[0];
  kube::write_message(node.annotations, kube::PartitionModes{{{"a", "spx", "nps1"}}});
  node.labels[names::profile] = "cpx_nps4_all";
  world.run("2", 5);
  EXPECT_EQ(world.most_tainted, 0);
  world.run("1", 1);
  EXPECT_EQ(world.most_tainted, 1);

  // The version changes again just as the agent has asked for the reload.
  world.run("1", 3);
  const auto request = kube::read_message<kube::PartitionRequest>(node.annotations);
  ASSERT_TRUE(request);
  kube::write_message(
      node.annotations,
      kube::PartitionResult{request->id, kube::PartitionResult::Outcome::reload_needed});
  world.run("2", 6);
  EXPECT_TRUE(node.taints.empty() && !node.has(names::agent_paused));
  EXPECT_EQ(world.drivers["0"], "1");
}

TEST(Rollout, LoadsOnlyAfterTheReboot) {
  World world(1, "enable: true");
  world.run("2", 10);
  EXPECT_THAT(world.states(), ElementsAre("Reboot-In-Progress"));
  EXPECT_THAT(world.reboots, ElementsAre("0"));
  world.run("2", 100);
  EXPECT_THAT(world.states(), ElementsAre("Reboot-Failed"));
  EXPECT_TRUE(world.reboots.empty() && world.drivers["0"].empty());
  world.nodes[0].boot_id = "another";
  world.run("2", 10);
  EXPECT_THAT(world.states(), ElementsAre("Upgrade-Complete"));
}

TEST(Rollout, TouchesNoNodeWithoutTheImage) {
  World world(2, "rebootRequired: false");
  world.run("unbuilt", 300);
  EXPECT_EQ(world.most_tainted, 0);
  EXPECT_EQ(world.jobs.size(), 2U);
}

TEST(Rollout, LiftsItsTaintFromADriverlessNodeWhileAnImageIsBuilt) {
  World world(1, "rebootRequired: false");
  world.run("unloadable", 10);
  for (int i = 0; i < 10; ++i) world.step("unbuilt");
  EXPECT_TRUE(world.nodes[0].taints.empty());
  EXPECT_TRUE(world.nodes[0].has(names::agent_paused));
}

TEST(Rollout, DrainsAgainForAPodThatCameAfterTheDrain) {
  World world(1, "rebootRequired: false");
  while (!world.nodes[0].has(names::agent_paused)) world.run("2", 1);
  world.jobs.insert("0");
  world.budget_allows = false;
  world.run("2", 10);
  EXPECT_EQ(world.drivers["0"], "1");
  world.budget_allows = true;
  world.run("2", 20);
  EXPECT_THAT(world.states(), ElementsAre("Upgrade-Complete"));
}

TEST(Rollout, ResumesAnUpgradeThatTheFirstReleaseStored) {
  World world(1, "rebootRequired: false");
  Node& node = world.nodes[0];
  world.jobs.clear();
  node.labels.erase(world.config.version_label());
  node.taints = {object({{"key", names::upgrade_taint}, {"effect", "NoSchedule"}})};
  node.annotations[names::upgrade_progress] =
      R"({"step":"unload","target":"2","started":1,"since":2,"gpus":8,"bootId":"","tainted":true,)"
      R"("overdue":false,"waitingFor":"KMM to unload the driver"})";
  world.run("2", 10);
  EXPECT_THAT(world.states(), ElementsAre("Upgrade-Complete"));
  EXPECT_TRUE(node.taints.empty() && world.drivers["0"] == "2");
}

std::vector<kube::CardModes> resolved(const std::string& profile) {
  const Json data = object({{"config.json", R"({"gpu-config-profiles": {"p": )" + profile + "}}"}});
  return Profiles("c", object({{"data", data}}))
      .resolve("p", {{"a", "spx", "nps1"}, {"b", "spx", "nps1"}, {"c", "spx", "nps1"}});
}

TEST(Profiles, GiveTheirGroupsToTheCardsInOrder) {
  using Modes = kube::CardModes;
  EXPECT_THAT(resolved(R"({"skippedGPUs": {"ids": [1]}, "profiles": [
                  {"computePartition": "CPX", "memoryPartition": "NPS1", "numGPUsAssigned": 1},
                  {"computePartition": "dpx", "memoryPartition": "NPS1"}]})"),
              ElementsAre(Modes{"a", "cpx", "nps1"}, Modes{"c", "dpx", "nps1"}));
  EXPECT_THAT(Profiles().resolve("cpx_nps4_all", {{"a", "spx", "nps1"}}),
              ElementsAre(Modes{"a", "cpx", "nps4"}));
  EXPECT_ERROR(Profiles().resolve("cpx_nps4_all", {{"mi210", "", ""}}), InputError,
               "mi210 cannot be partitioned");
}

TEST(Profiles, ThatDoNotFitAreRefusedWithTheCause) {
  const std::string cpx = R"({"computePartition": "CPX", "memoryPartition": "NPS4")";
  for (const auto& [profile, cause] :
       Labels{{R"({"profiles": [)" + cpx + R"(, "numGPUsAssigned": 8}]})",
               "assigns 8 GPUs, and the node has 3"},
              {R"({"profiles": [)" + cpx + R"(, "numGPUsAssigned": 2}]})", "assigns 2 GPUs"},
              {R"({"skippedGPUs": {"ids": [3]}, "profiles": [)" + cpx + "}]}", "skips GPU 3"},
              {R"({"profiles": [{"computePartition": "XPX"}]})", "computePartition is \"XPX\""},
              {R"({"profiles": [)" + cpx + R"(, "numGPUsAssigned": 1},
               {"computePartition": "SPX", "memoryPartition": "NPS1"}]})",
               "one memoryPartition"},
              {R"({"profiles": []})", "is empty"},
              {R"({"profiles": [)", "config.json of the ConfigMap c"}}) {
    EXPECT_ERROR(resolved(profile), InputError, cause);
  }
}

TEST(Rollout, WaitsWhenItIsSwitchedOff) {
  World world(1, "enable: false");
  world.run("2", 10);
  EXPECT_THAT(world.states(), ElementsAre("Upgrade-Not-Started"));
  EXPECT_EQ(world.drivers["0"], "1");
}

}  // namespace
}  // namespace gpuyard::kube_operator
