#pragma once

#include "kmm_model.hpp"

namespace gpuyard::simulation {

/// A NodeModel plays the DaemonSet controller, each node's kubelet, and the agent's side of
/// kube/common/node_protocol.hpp.
class NodeModel {
 public:
  NodeModel(kube_api::Client client, KmmModel& kmm) : client_(std::move(client)), kmm_(kmm) {}

  void tick(Machines& machines);

  Verdict test_verdict = Verdict::pass;
  int tests = 0;
  /// If this is set, it is the status that a new agent's pod gets instead of running.
  Json agent_status;

 private:
  void place_daemons(const Json& daemon_set, const Machines& machines);
  void run_pod(const Json& pod, Machine& machine);
  void run_agent(Machine& machine);
  kube::PartitionResult set_partitions(const kube::PartitionRequest& request, Machine& machine);

  kube_api::Client client_;
  KmmModel& kmm_;
};

}  // namespace gpuyard::simulation
