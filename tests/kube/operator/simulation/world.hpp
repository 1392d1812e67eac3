#pragma once

#include <gmock/gmock.h>

#include "base/process.hpp"
#include "node_model.hpp"
#include "support/cli.hpp"

namespace gpuyard::simulation {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

/// A World is the real operator and the real API server, with models of all else. The models check
/// in every tick that no driver is unloaded, no card partitioned and no node rebooted under a job,
/// and that no node has two agents.
class World : public ::testing::Test {
 protected:
  World();
  void SetUp() override;
  void TearDown() override;

  void start_operator();
  void stop_operator(int signal);
  testing::Outcome run_operator(const std::string& flag);

  /// Runs a command that a page of the manual shows, and compares its output as expect_shown()
  /// does.
  void type(const std::string& page, const std::string& command, int occurrence = 0);

  void add_node(const std::string& name, const std::string& kernel = "6.8.0-50-generic");
  void patch_node(const std::string& name, const std::string& patch);
  void label(const std::string& node, const std::string& key, const Json& value);
  void taint(const std::string& node, bool present, const char* effect = "NoSchedule");

  /// Creates the DeviceConfig, or merges `spec` into it.
  void edit(const std::string& spec, const std::string& name = "gpus");
  void remove_config(const std::string& name = "gpus");

  /// Adds a pod that holds the driver. `owner` is its controller's kind, or "" for none. By default
  /// it asks for one GPU.
  void add_job(const std::string& name, const std::string& node,
               const std::string& owner = "ReplicaSet", const std::string& spec = "");
  void end_job(const std::string& name);

  void tick();
  [[nodiscard]] bool until(const std::function<bool()>& holds);
  /// Lets the world run for long enough that the operator has made a few passes.
  void idle(Seconds span = Seconds(0.5));

  [[nodiscard]] Json config(const std::string& name = "gpus") const;
  /// Returns "Reason: message" of a condition, or "" if it is missing or not of the latest spec.
  [[nodiscard]] std::string condition(const char* type, const std::string& name = "gpus") const;
  [[nodiscard]] bool ready(const std::string& name = "gpus") const;
  /// Runs until the condition contains `text`, and returns the condition.
  std::string await(const char* type, const std::string& text, const std::string& name = "gpus");
  /// Returns the DeviceConfigs' events, as lines of "Reason: message".
  [[nodiscard]] std::string events() const;
  [[nodiscard]] std::string state(const std::string& node) const;
  [[nodiscard]] bool cordoned(const std::string& node) const;
  /// Returns the keys of all that the operator and the agent have left on a node.
  [[nodiscard]] std::vector<std::string> traces(const std::string& node) const;

  kube_api::Client client;
  KmmModel kmm;
  NodeModel nodes;
  Machines machines;
  int most_down = 0;  ///< The operator has had at most this many nodes out of service at once.

 private:
  void look();
  /// Runs a program while the models keep working.
  testing::Outcome run_beside(const std::vector<std::string>& argv);
  static std::vector<std::string> operator_command();

  UniqueFd log_ = memory_file();
  std::optional<Process> operator_;
};

}  // namespace gpuyard::simulation

#define ASSERT_UNTIL(holds) ASSERT_TRUE(until([&] { return holds; })) << #holds
#define ASSERT_CONDITION(type, text) ASSERT_THAT(await(type, text), HasSubstr(text))
