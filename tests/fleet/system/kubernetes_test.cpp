// `gpuyard fleet prove` on a real Kubernetes with one kubelet.

#include <gmock/gmock.h>

#include "support/cluster.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::HasSubstr;

TEST(FleetOnKubernetes, RunsAJobWithAllTheNodesGpusAndAccountsForTheOtherNodes) {
  NEEDS_KUBERNETES();
  Cluster cluster(Cluster::Parts::node_and_image);
  const ScratchDirectory directory;
  directory.write("pod.yaml", "terminationGracePeriodSeconds: 7\n");
  const std::string prove = "cd " + directory.path().native() + R"(
    prove() { gpuyard fleet prove --kubernetes -l rack=7 -o out "$@" && echo "status 0" || echo "status $?"; }
    )";
  cluster(R"(
    kubectl label node node1 rack=7
    kubectl patch node node1 --subresource status --type merge -p '{"status": {"capacity": {"amd.com/gpu": "8"}}}'
    kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node2", "labels": {"rack": "7"}}}'
    kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}}')");
  ASSERT_SOON(cluster, R"(kubectl get node node1 -o 'jsonpath={.status.allocatable.amd\.com/gpu}')",
              "8");

  const std::string waited = cluster(prove + R"(
    kubectl cordon node1
    prove --image localhost/gpuyard:test
    kubectl uncordon node1
    prove --image localhost/busybox:1)");
  EXPECT_THAT(waited, HasSubstr("node1: It did not finish: it is cordoned in Kubernetes"));
  EXPECT_THAT(waited, HasSubstr("node1: It did not finish: its job could not start"));
  EXPECT_THAT(waited, HasSubstr("executable file not found"));

  const std::string ran = cluster(prove + R"(
    kubectl get jobs --watch-only -o 'jsonpath={.spec.template.spec.containers[0].resources} {.spec.template.spec.terminationGracePeriodSeconds}{"\n"}' >jobs 2>&1 &
    prove --image localhost/gpuyard:test --pod-spec pod.yaml 2>&1
    prove --image localhost/gpuyard:test 2>&1)");
  EXPECT_THAT(ran, HasSubstr("[1/1] node1: unknown: No GPU is visible here."));
  EXPECT_THAT(ran, HasSubstr("node2: It did not finish: Kubernetes reports it as not ready"));
  EXPECT_THAT(ran, HasSubstr("2 of 2 nodes could not be judged: node[1-2]."));
  EXPECT_THAT(ran, HasSubstr("Finished earlier: node1"));
  EXPECT_THAT(directory.read("jobs"), HasSubstr(R"({"limits":{"amd.com/gpu":"8"}} 7)"));
  const Json record = Json::parse(directory.read("out/nodes/node1/record.json"), "the record");
  EXPECT_EQ(record["host"]["name"], "node1") << "and not the pod's name";
  EXPECT_EQ(record["interrupted"], false);
  EXPECT_SOON(cluster, "kubectl get jobs,pods -o name | wc -l", "0");
}

}  // namespace
}  // namespace gpuyard::testing
