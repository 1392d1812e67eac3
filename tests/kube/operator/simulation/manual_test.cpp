// An administrator types the manual's commands, and must see what the manual shows.

#include <csignal>

#include "kube/operator/names.hpp"
#include "world.hpp"

namespace gpuyard::simulation {
namespace {

class Manual : public World {
 protected:
  static constexpr const char* drivers = "kubernetes-drivers.md";
  static constexpr const char* partitions = "kubernetes-partitions.md";
  static constexpr const char* message =
      "kubectl get -n kube-amd-gpu deviceconfigs.amd.com/gpus -o "
      "jsonpath='{.status.conditions[0].message}' | fmt -w 100";

  void upgrade();
  void partition();
};

void Manual::upgrade() {
  const std::string states = "kubectl get nodes -L operator.amd.com/gpu-driver-upgrade-state";
  const std::string patch =
      "kubectl patch -n kube-amd-gpu deviceconfigs.amd.com/gpus --type merge -p 'spec: {driver: "
      "{version: ";
  add_job("notebook", "gpu07", "");
  type(drivers, patch + R"("31.30"}}')");
  ASSERT_CONDITION("Ready", "default/notebook");
  type(drivers, states);
  type(drivers, message);
  end_job("notebook");
  ASSERT_UNTIL(ready());
  type(drivers, states, 1);

  type(drivers, patch + R"("bad"}}')");
  ASSERT_CONDITION("Error", "DriverBuildFailed");
  type(drivers, message, 1);
  edit("driver: {version: '31.30'}");
}

void Manual::partition() {
  const std::string label = "kubectl label --overwrite node gpu07 dcm.amd.com/gpu-config-profile=";
  type(partitions,
       "kubectl patch -n kube-amd-gpu deviceconfigs.amd.com/gpus --type merge -p 'spec: "
       "{configManager: {enable: true}}'");
  type(partitions, label + "cpx_nps4_all");
  ASSERT_UNTIL(machines.at("gpu07").compute == "cpx" && ready() && !cordoned("gpu07"));
  type(partitions, "kubectl get nodes -L dcm.amd.com/gpu-config-profile-state");
  type(partitions, label + "cpx");
  ASSERT_CONDITION("Error", "PartitionFailed");
  type(partitions, message);
}

TEST_F(Manual, ShowsWhatAnUpgradeAProfileAndAnUninstallationPrint) {
  add_node("gpu07");
  add_node("gpu08");
  edit(
      "driver: {version: '30.30', image: example.com/drivers/amdgpu, blacklist: true, "
      "upgradePolicy: {maxParallelUpgrades: 2, rebootRequired: false}}");
  ASSERT_UNTIL(ready());
  ASSERT_NO_FATAL_FAILURE(upgrade());
  ASSERT_NO_FATAL_FAILURE(partition());

  // The chart is gone, and with it the account of the pod that would remove the modprobe file.
  add_job("trainer", "gpu08");
  stop_operator(SIGTERM);
  const kube_api::Ref account{
      {"v1", "ServiceAccount", "serviceaccounts"}, space, kube_operator::names::driver_account};
  client.remove(account);
  const std::string uninstall =
      "gpuyard-kube operator --uninstall --image example.com/gpuyard:0.2.0 --namespaces "
      "kube-amd-gpu --lease-namespace kube-amd-gpu";
  type("kubernetes.md", uninstall + " 2>uninstall.log");
  client.apply(account, {}, "test");
  EXPECT_EQ(machines.at("gpu08").jobs().size(), 1U);

  // KMM's model stands still during this second run.
  end_job("trainer");
  EXPECT_THAT(
      testing::run_program({"sh", "-c", uninstall}).out,
      HasSubstr("KMM has not yet unloaded the driver of the Module kube-amd-gpu/gpus from gpu08"));
  ASSERT_UNTIL(client.list({kube_operator::names::kmm_module}).empty());
  EXPECT_THAT(traces("gpu08"), ElementsAre(kube_operator::names::modprobe_left));
}

}  // namespace
}  // namespace gpuyard::simulation
