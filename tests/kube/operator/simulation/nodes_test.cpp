// Partitions, several DeviceConfigs, and the causes that the status names.

#include <fmt/format.h>

#include "base/text.hpp"
#include "kube/operator/names.hpp"
#include "world.hpp"

namespace gpuyard::simulation {
namespace {

namespace names = kube_operator::names;

class Nodes : public World {
 protected:
  [[nodiscard]] std::string profile_state() const {
    return value_of(machines.at("a").labels(), names::profile_state);
  }

  void warn(const Json& subject, const char* kind, const char* reason, const char* message) {
    const Json involved =
        kube_operator::picked(subject["metadata"], {"name", "namespace", "uid"}).set("kind", kind);
    client.create({kinds::event, space},
                  object({{"metadata", object({{"generateName", "warning-"}})},
                          {"involvedObject", involved},
                          {"type", "Warning"},
                          {"reason", reason},
                          {"message", message},
                          {"lastTimestamp", utc_timestamp()}}));
  }
};

TEST_F(Nodes, AProfileIsAppliedAfterADrainAndThroughKmmsReload) {
  add_node("a");
  edit(
      "driver: {image: r/d, version: '1', upgradePolicy: {}}, configManager: {enable: true, "
      "config: {name: "
      "profiles}}");
  ASSERT_UNTIL(ready());
  add_job("job", "a");
  label("a", names::profile, "cpx");
  ASSERT_CONDITION("Error",
                   "PartitionFailed: the partition profile has failed on a (the profile cpx cannot "
                   "be used: the ConfigMap profiles does not exist)");
  EXPECT_EQ(profile_state(), "failure");
  EXPECT_EQ(most_down, 0);

  const auto profile = [](const char* compute, const char* memory) {
    return object({{"profiles", list({object({{"computePartition", compute},
                                              {"memoryPartition", memory},
                                              {"numGPUsAssigned", 2}})})}});
  };
  const Json profiles =
      object({{"gpu-config-profiles",
               object({{"cpx", profile("CPX", "NPS4")}, {"qpx", profile("QPX", "NPS4")}})}});
  client.apply({kinds::config_map, space, "profiles"},
               object({{"data", object({{"config.json", profiles.pretty()}})}}), "test");
  ASSERT_UNTIL(profile_state() == "success" && ready());
  const Machine& machine = machines.at("a");
  EXPECT_EQ(machine.compute + machine.memory, "cpxnps4");
  EXPECT_THAT(machine.driver, HasSubstr("r/d"));
  EXPECT_EQ(machine.boots, 0);
  EXPECT_EQ(at(machine.node, "status.allocatable")["amd.com/gpu"], Json("16"));
  EXPECT_FALSE(cordoned("a"));

  // A profile that has failed is not tried again and again.
  label("a", names::profile, "qpx");
  ASSERT_CONDITION("Error", "the driver offers no QPX");
  ASSERT_UNTIL(!cordoned("a"));
  add_job("next", "a");
  idle();
  EXPECT_THAT(machine.jobs(), ElementsAre("next"));
}

TEST_F(Nodes, AMislabelledOneIsSkippedAlone) {
  for (const char* name : {"a", "b", "c"}) add_node(name);
  label("a", "pool-a", "");
  label("b", "pool-b", "");
  edit("selector: {pool-a: ''}, driver: {image: r/d, version: '1'}", "a");
  edit("selector: {pool-b: ''}, driver: {enable: false}", "b");
  ASSERT_UNTIL(ready("a") && ready("b"));
  add_job("job", "a");
  label("a", "pool-b", "");
  label("c", "pool-b", "");
  EXPECT_THAT(await("NodesSkipped", "SelectorOverlap", "b"),
              HasSubstr("a (of amd.com/kube-amd-gpu/a)"));
  ASSERT_UNTIL(at(machines.at("c").node, "status.allocatable")["amd.com/gpu"] == Json("2") &&
               ready("b"));

  label("a", "pool-a", Json());
  EXPECT_THAT(await("Ready", "WaitingForRelease", "b"),
              HasSubstr("a (from amd.com/kube-amd-gpu/a)"));
  end_job("job");
  ASSERT_UNTIL(ready("b") && machines.at("a").driver.empty());
}

TEST_F(Nodes, AReadyAgentThatOffersNoGpuIsNotReady) {
  add_node("a");
  machines.at("a").driver = "";
  edit("driver: {enable: false}");
  ASSERT_CONDITION("Ready", "WaitingForGPUs: no node offers a GPU");
  client.patch(
      {kinds::node, "", "a", "status"},
      yaml(
          "status: {conditions: [{type: GPUProblem, status: 'True', message: amdgpu is missing}]}"),
      kube_api::PatchType::strategic);
  ASSERT_CONDITION("Error", "NoGPUsOffered: no node offers a GPU; a reports: amdgpu is missing");
  machines.at("a").load("host");
  ASSERT_UNTIL(ready());
}

TEST_F(Nodes, TheStatusAnEventAndTheMetricsSayWhyAnAgentDoesNotRun) {
  add_node("a");
  nodes.agent_status = yaml("phase: Pending");
  edit("driver: {enable: false}");
  const kube_api::Ref agent{kinds::pod, space, "gpus-agent-a"};
  ASSERT_UNTIL(client.find(agent).has_value());
  warn(client.get(agent), "Pod", "DNSConfigForming", "Nameserver limits were exceeded");
  idle();
  EXPECT_THAT(condition("Ready"), HasSubstr("WaitingForAgents"));
  warn(client.get(agent), "Pod", "FailedCreatePodSandBox",
       R"(no runtime for "nvidia" is configured)");
  ASSERT_CONDITION("Error",
                   R"(AgentNotStarted: the pod gpus-agent-a on a (no runtime for "nvidia")");

  nodes.agent_status = yaml(R"({phase: Running, containerStatuses: [{name: agent, image: i,
      state: {waiting: {reason: CrashLoopBackOff}},
      lastState: {terminated: {exitCode: 3, message: "gpuyard: DRA needs CDI\n"}}}]})");
  ASSERT_CONDITION(
      "Error",
      "AgentFailing: the pod gpus-agent-a on a (it exits with status 3: gpuyard: DRA needs CDI)");
  EXPECT_THAT(events(), AllOf(HasSubstr("AgentNotStarted"), HasSubstr("AgentFailing")));
  EXPECT_THAT(testing::run_program({"curl", "-fsS", "http://127.0.0.1:8081/metrics"}).out,
              AllOf(HasSubstr("gpuyard_operator_leader 1"),
                    HasSubstr(R"(deviceconfig="gpus",reason="AgentFailing"} 0)"),
                    HasSubstr(R"(deviceconfig="gpus",state="Host-Driver"} 1)")));

  edit("devicePlugin: {devicePluginArguments: {replicas: '2', require-clean: 'true'}}");
  ASSERT_CONDITION("Error",
                   "ValidationError: the agent would refuse its flags: --require-clean cannot go "
                   "with --replicas");
  EXPECT_THAT(client.get({kinds::daemon_set, space, "gpus-agent"}).dump(),
              Not(HasSubstr("--replicas")));
}

}  // namespace
}  // namespace gpuyard::simulation
