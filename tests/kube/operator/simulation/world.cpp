#include "world.hpp"

#include <fmt/format.h>

#include <csignal>
#include <future>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "kube/manual.hpp"
#include "kube/operator/names.hpp"

namespace gpuyard::simulation {
namespace {

namespace names = kube_operator::names;

kube_api::Config test_bed() {
  if (environment("KUBECONFIG") != "/run/kube/admin.conf") throw Error("this is not the test bed");
  return kube_api::load_config();
}

}  // namespace

World::World() : client(test_bed()), kmm(client), nodes(client, kmm) {}

void World::SetUp() {
  start_operator();
}

void World::TearDown() {
  if (HasFailure()) {
    std::cerr << file_tail(log_.get(), 6000) << config()["status"].pretty();
    for (const auto& [name, machine] : machines) {
      std::cerr << kube_operator::picked(machine.node["metadata"],
                                         {"name", "labels", "annotations"})
                       .pretty();
    }
  }
  stop_operator(SIGTERM);
  for (const auto& kind : {names::amd_com, names::kmm_module, names::kmm_images, kinds::daemon_set,
                           kinds::config_map, kinds::event, kinds::pod, kinds::node}) {
    if (kind == names::kmm_images && kmm.is_amds_fork) continue;
    for (const Json& one : client.list({kind})) {
      const kube_api::Ref ref{kind, text_at(one, "metadata.namespace"),
                              text_at(one, "metadata.name")};
      if (ref.space.starts_with("kube-") && ref.space != space) continue;
      if (one["metadata"].contains("finalizers"))
        client.patch(ref, yaml("metadata: {finalizers: []}"));
      client.remove(ref, object({{"gracePeriodSeconds", 0}}));
    }
  }
}

std::vector<std::string> World::operator_command() {
  return {"gpuyard-kube",
          "operator",
          "--kubeconfig=/run/kube/operator.conf",
          "--image=localhost/gpuyard:test",
          "--lease-namespace=gpuyard",
          std::string("--namespaces=") + space,
          "--no-discovery"};
}

void World::start_operator() {
  std::vector<std::string> argv = operator_command();
  argv.emplace_back("--probes=127.0.0.1:8081");
  operator_.emplace(ProcessSpec{.argv = argv, .descriptors = {{2, log_.get()}}});
}

void World::stop_operator(int signal) {
  if (!operator_) return;
  operator_->signal(signal);
  EXPECT_TRUE(operator_->wait(Deadline::after(Seconds(30))));
  operator_.reset();
  // The next replica need not wait for a killed one's Lease to expire.
  client.remove({kinds::lease, "gpuyard", names::manager});
}

testing::Outcome World::run_operator(const std::string& flag) {
  std::vector<std::string> argv = operator_command();
  argv.push_back(flag);
  return run_beside(argv);
}

testing::Outcome World::run_beside(const std::vector<std::string>& argv) {
  auto outcome = std::async(std::launch::async, [&] { return testing::run_program(argv); });
  while (outcome.wait_for(Seconds(0)) != std::future_status::ready) tick();
  return outcome.get();
}

void World::type(const std::string& page, const std::string& command, int occurrence) {
  const testing::Outcome outcome =
      run_beside({"bash", "-o", "pipefail", "-c", "cd /run/kube; " + command});
  EXPECT_EQ(outcome.status, 0) << command << outcome;
  testing::expect_shown(page, command, outcome.out + outcome.err, occurrence);
}

void World::add_node(const std::string& name, const std::string& kernel) {
  client.create({kinds::node}, yaml(fmt::format(R"(
    metadata: {{name: {}, labels: {{{}: "true"}}}}
    status:
      conditions: [{{type: Ready, status: "True"}}]
      nodeInfo: {{osImage: Ubuntu 24.04.1 LTS, kernelVersion: {}, architecture: amd64, bootID: boot0}})",
                                                name, names::gpu_feature, kernel)));
  // No node controller runs to lift the taint that a new Node gets.
  patch_node(name, "spec: {taints: null}");
  look();
}

void World::patch_node(const std::string& name, const std::string& patch) {
  client.patch({kinds::node, "", name}, yaml(patch));
}

void World::label(const std::string& node, const std::string& key, const Json& value) {
  client.patch({kinds::node, "", node},
               object({{"metadata", object({{"labels", object({{key, value}})}})}}));
}

void World::taint(const std::string& node, bool present, const char* effect) try {
  Json live = client.get({kinds::node, "", node});
  Json::Array taints = at(live, "spec.taints").items();
  std::erase_if(taints, [](const Json& one) { return text_at(one, "key") == "maintenance"; });
  if (present)
    taints.push_back(object({{"key", "maintenance"}, {"value", "true"}, {"effect", effect}}));
  client.replace({kinds::node, "", node}, live.set("spec", object({{"taints", taints}})));
} catch (const kube_api::ApiError& error) {
  if (error.status != 409) throw;
  taint(node, present, effect);
}

void World::edit(const std::string& spec, const std::string& name) {
  Json body = yaml("spec: {" + spec + '}');
  if (!config(name).is_null()) {
    client.patch({names::amd_com, space, name}, body);
    return;
  }
  body.set("apiVersion", names::amd_com.api_version).set("kind", "DeviceConfig");
  client.create({names::amd_com, space}, body.set("metadata", object({{"name", name}})));
}

void World::remove_config(const std::string& name) {
  client.remove({names::amd_com, space, name});
}

void World::add_job(const std::string& name, const std::string& node, const std::string& owner,
                    const std::string& spec) {
  const std::string owners =
      owner.empty()
          ? "[]"
          : fmt::format("[{{apiVersion: apps/v1, kind: {}, name: x, uid: x, controller: true}}]",
                        owner);
  client.create({kinds::pod, "default"},
                yaml(fmt::format(R"(
    metadata: {{name: {}, labels: {{holds: gpu, job: {}}}, ownerReferences: {}}}
    spec: {{nodeName: {}, containers: [{{name: c, image: i, resources: {{{}}}}}], {}}})",
                                 name, name, owners, node,
                                 spec.empty() ? "limits: {amd.com/gpu: 1}" : "", spec)));
  look();
}

void World::end_job(const std::string& name) {
  client.remove({kinds::pod, "default", name}, object({{"gracePeriodSeconds", 0}}));
}

void World::look() {
  for (const Json& node : client.list({kinds::node})) {
    Machine& machine = machines[text_at(node, "metadata.name")];
    machine.node = node;
    machine.pods.clear();
  }
  for (const Json& pod : client.list({kinds::pod})) {
    const std::string node = text_at(pod, "spec.nodeName");
    (node.empty() ? machines.begin()->second : machines.at(node)).pods.push_back(pod);
  }
}

void World::tick() {
  look();
  const auto down = [&](const auto& machine) { return cordoned(machine.first); };
  most_down = std::max(most_down, static_cast<int>(std::ranges::count_if(machines, down)));
  try {
    kmm.tick(machines);
    nodes.tick(machines);
  } catch (const kube_api::ApiError& error) {
    // The operator has deleted something since the look.
    if (error.status != 404) throw;
  }
  kube_api::pause_until(Deadline::after(Seconds(0.02)), {});
}

bool World::until(const std::function<bool()>& holds) {
  const Deadline deadline = Deadline::after(Seconds(60));
  do {
    tick();
    look();
    if (!holds()) continue;
    look();  // The status may have told of a write that came after the last look.
    return true;
  } while (!deadline.passed() && !HasFailure());
  return false;
}

void World::idle(Seconds span) {
  for (const Deadline end = Deadline::after(span); !end.passed();) tick();
}

Json World::config(const std::string& name) const {
  return client.find({names::amd_com, space, name}).value_or(Json());
}

std::string World::condition(const char* type, const std::string& name) const {
  const Json live = config(name);
  for (const Json& one : at(live, "status.conditions").items()) {
    if (text_at(one, "type") == type &&
        one["observedGeneration"] == at(live, "metadata.generation")) {
      return text_at(one, "reason") + ": " + text_at(one, "message");
    }
  }
  return "";
}

bool World::ready(const std::string& name) const {
  return condition("Ready", name).starts_with("OperatorReady");
}

std::string World::await(const char* type, const std::string& text, const std::string& name) {
  std::string found;
  (void)until([&] { return contains(found = condition(type, name), text); });
  return found;
}

std::string World::events() const {
  std::string text;
  for (const Json& event :
       client.list({kinds::event, space}, {.fields = "involvedObject.kind=DeviceConfig"})) {
    text += fmt::format("{}: {}\n", text_at(event, "reason"), text_at(event, "message"));
  }
  return text;
}

std::string World::state(const std::string& node) const {
  return value_of(machines.at(node).labels(), names::upgrade_state);
}

bool World::cordoned(const std::string& node) const {
  return contains(at(machines.at(node).node, "spec.taints").dump(), names::upgrade_taint);
}

std::vector<std::string> World::traces(const std::string& node) const {
  std::vector<std::string> keys;
  for (const char* part : {"labels", "annotations"}) {
    for (const auto& member : machines.at(node).node["metadata"][part].members()) {
      if (member.first != names::gpu_feature) keys.push_back(member.first);
    }
  }
  return keys;
}

}  // namespace gpuyard::simulation
