#include "node_model.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/text.hpp"
#include "kube/api/yaml.hpp"

namespace gpuyard::simulation {
namespace {

kube_api::Ref ref_of(const Json& pod, const char* subresource = "") {
  return {kinds::pod, text_at(pod, "metadata.namespace"), text_at(pod, "metadata.name"),
          subresource};
}

std::string label_of(const Json& pod, const char* key) {
  return value_of(labels_from(at(pod, "metadata.labels")), key);
}

std::string component_of(const Json& pod) {
  return label_of(pod, "app.kubernetes.io/component");
}

bool is_ready(const Json& pod) {
  return kube_operator::condition_holds(pod, "Ready") &&
         !pod["metadata"].contains("deletionTimestamp");
}

bool fits(const Json& spec, const Labels& labels) {
  const auto holds = [&](const Json& expression) {
    return labels.contains(text_at(expression, "key")) ==
           (text_at(expression, "operator") == "Exists");
  };
  const auto term_holds = [&](const Json& term) {
    return std::ranges::all_of(term["matchExpressions"].items(), holds);
  };
  const Json& terms =
      at(spec,
         "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms");
  return kube_operator::selects(labels_from(spec["nodeSelector"]), labels) &&
         (terms.is_null() || std::ranges::any_of(terms.items(), term_holds));
}

kube::PartitionModes modes_of(const Machine& machine) {
  return {{{"0000:05:00.0", machine.compute, machine.memory},
           {"0000:26:00.0", machine.compute, machine.memory}}};
}

}  // namespace

Json yaml(const std::string& text) {
  return kube_api::parse_yaml(text, "the test").at(0);
}

std::vector<std::string> Machine::jobs() const {
  std::vector<std::string> found;
  for (const Json& pod : pods) {
    if (label_of(pod, "holds") == "gpu") found.push_back(text_at(pod, "metadata.name"));
  }
  return found;
}

bool Machine::repels(const Json& tolerations, std::string_view effect) const {
  return std::ranges::any_of(at(node, "spec.taints").items(), [&](const Json& taint) {
    const auto tolerates = [&](const Json& toleration) {
      return toleration["key"].is_null() || toleration["key"] == taint["key"];
    };
    return text_at(taint, "effect") == effect &&
           std::ranges::none_of(tolerations.items(), tolerates);
  });
}

void Machine::unload() {
  EXPECT_THAT(jobs(), ::testing::IsEmpty())
      << "the driver of " << name() << " was unloaded under a pod";
  driver.clear();
  ++unloads;
}

void Machine::load(std::string new_driver) {
  driver = std::move(new_driver);
  compute = "spx";
  memory = next_memory;
}

void NodeModel::place_daemons(const Json& daemon_set, const Machines& machines) {
  const std::string name = text_at(daemon_set, "metadata.name");
  const Json& pattern = at(daemon_set, "spec.template");
  const Json& tolerations = at(pattern, "spec.tolerations");
  const std::string revision = kube_operator::digest(pattern.dump());
  std::map<std::string, int> counts;
  for (const auto& [node, machine] : machines) {
    const std::string pod_name = fmt::format("{}-{}", name, node);
    const auto pod = std::ranges::find_if(
        machine.pods, [&](const Json& one) { return text_at(one, "metadata.name") == pod_name; });
    const bool may_stay =
        fits(pattern["spec"], machine.labels()) && !machine.repels(tolerations, "NoExecute");
    const bool should_run = may_stay && !machine.repels(tolerations);
    counts["desiredNumberScheduled"] += should_run ? 1 : 0;
    if (pod == machine.pods.end()) {
      if (!should_run) continue;
      const Json owner = kube_operator::picked(daemon_set["metadata"], {"name", "uid"})
                             .set("apiVersion", "apps/v1")
                             .set("kind", "DaemonSet")
                             .set("controller", true);
      const Json metadata =
          object({{"name", pod_name},
                  {"labels", Json(at(pattern, "metadata.labels")).set("revision", revision)},
                  {"ownerReferences", list({owner})}});
      client_.create(
          {kinds::pod, space},
          object({{"metadata", metadata}, {"spec", Json(pattern["spec"]).set("nodeName", node)}}));
    } else if (!may_stay || (should_run && label_of(*pod, "revision") != revision)) {
      client_.remove(ref_of(*pod));
    } else if (should_run) {
      ++counts["currentNumberScheduled"];
      ++counts["updatedNumberScheduled"];
      counts["numberAvailable"] += is_ready(*pod) ? 1 : 0;
    }
  }
  Json status = object({{"observedGeneration", at(daemon_set, "metadata.generation")}});
  for (const char* key : {"desiredNumberScheduled", "currentNumberScheduled",
                          "updatedNumberScheduled", "numberAvailable"}) {
    status.set(key, counts[key]);
  }
  if (kube_operator::covers(daemon_set["status"], status)) return;
  client_.patch({kinds::daemon_set, space, name, "status"}, object({{"status", status}}));
}

void NodeModel::run_pod(const Json& pod, Machine& machine) {
  if (pod["metadata"].contains("deletionTimestamp")) {
    client_.remove(ref_of(pod), object({{"gracePeriodSeconds", 0}}));
    return;
  }
  if (text_at(pod, "status.phase") != "Pending") return;
  const std::string component = component_of(pod);
  const Json& container = at(pod, "spec.containers").at(0);
  Json status = yaml("{phase: Running, conditions: [{type: Ready, status: 'True'}]}");
  if (component == "agent" && !agent_status.is_null()) status = agent_status;
  if (component == "reboot") {
    EXPECT_THAT(machine.jobs(), ::testing::IsEmpty())
        << machine.name() << " was rebooted under a pod";
    machine.next_memory = machine.memory;  // A reboot does not unload the driver.
    machine.load(machine.modprobe_file.empty() ? "host" : "");
    kmm_.rebooted(machine.name());
    client_.patch({kinds::node, "", machine.name(), "status"},
                  yaml(fmt::format("status: {{nodeInfo: {{bootID: boot{}}}}}", ++machine.boots)));
  } else if (component == "modprobe") {
    const auto command = container.get<std::vector<std::string>>("command");
    machine.modprobe_file = contains(command.at(2), "printf") ? command.at(3) : "";
    status = yaml("phase: Succeeded");
  } else if (component == "image-check") {
    const bool pulled = kmm_.registry.contains(text_at(container, "image"));
    status =
        yaml(fmt::format("{{phase: {}, containerStatuses: [{{name: image-check, image: i, {}}}]}}",
                         pulled ? "Succeeded" : "Pending",
                         pulled ? "imageID: id, state: {terminated: {exitCode: 0}}"
                                : "state: {waiting: {reason: ErrImagePull, message: not found}}"));
  }
  if (!kube_operator::covers(pod["status"], status)) {
    client_.patch(ref_of(pod, "status"), object({{"status", status}}));
  }
}

kube::PartitionResult NodeModel::set_partitions(const kube::PartitionRequest& request,
                                                Machine& machine) {
  using Answer = kube::PartitionResult::Outcome;
  const kube::CardModes& wanted = request.cards.at(0);
  if (wanted.compute == "qpx") return {request.id, Answer::failed, "the driver offers no QPX"};
  if (wanted.compute != machine.compute || wanted.memory != machine.memory) {
    EXPECT_THAT(machine.jobs(), ::testing::IsEmpty())
        << machine.name() << " was partitioned under a pod";
  }
  machine.next_memory = wanted.memory;
  if (wanted.memory != machine.memory) {
    if (!request.may_reload_driver) return {request.id, Answer::reload_needed, "KMM must reload"};
    EXPECT_EQ(machine.driver, "host") << "the agent was allowed to replace KMM's driver";
    machine.unload();
    machine.load("host");
  }
  machine.compute = wanted.compute;
  return {request.id, Answer::applied, ""};
}

void NodeModel::run_agent(Machine& machine) {
  std::vector<Json> agents = machine.pods;
  std::erase_if(agents, [](const Json& pod) { return component_of(pod) != "agent"; });
  // An agent that is being deleted still answers kubelet.
  EXPECT_LE(agents.size(), 1U) << "two agents offer the GPUs of " << machine.name();
  std::erase_if(agents, [](const Json& pod) { return !is_ready(pod); });

  const Labels before = labels_from(at(machine.node, "metadata.annotations"));
  Labels after = before;
  if (!agents.empty() && !machine.driver.empty()) {
    const std::string command = at(agents[0], "spec.containers").at(0)["command"].dump();
    const auto request = kube::read_message<kube::PartitionRequest>(before);
    const auto result = kube::read_message<kube::PartitionResult>(before);
    if (request && (!result || result->id != request->id) &&
        contains(command, "--set-partitions")) {
      kube::write_message(after, set_partitions(*request, machine));
    }
    kube::write_message(after, modes_of(machine));
    const auto test = kube::read_message<kube::TestRequest>(before);
    const auto verdict = kube::read_message<kube::TestResult>(before);
    if (test && (!verdict || verdict->id != test->id) && contains(command, "--test-runner")) {
      ++tests;
      kube::write_message(after,
                          kube::TestResult{test->id, test_verdict, "replace", "ECC errors", "/r"});
    }
  }
  const kube_api::Ref node{kinds::node, "", machine.name()};
  const Json units = std::to_string(agents.empty() ? 0 : machine.units());
  if (at(machine.node, "status.allocatable")["amd.com/gpu"] != units) {
    client_.patch(
        {node.kind, "", node.name, "status"},
        object({{"status", object({{"allocatable", object({{"amd.com/gpu", units}})}})}}));
  }
  std::erase_if(after, [&](const auto& one) { return value_of(before, one.first) == one.second; });
  if (after.empty()) return;
  client_.patch(
      node, object({{"metadata", object({{"annotations", kube_operator::labels_json(after)}})}}));
}

void NodeModel::tick(Machines& machines) {
  std::set<std::string> owners;
  for (const Json& daemon_set : client_.list({kinds::daemon_set, space})) {
    owners.insert(text_at(daemon_set, "metadata.uid"));
    place_daemons(daemon_set, machines);
  }
  for (auto& [name, machine] : machines) {
    for (const Json& pod : machine.pods) {
      const bool orphan =
          component_of(pod) == "agent" &&
          !owners.contains(text_at(at(pod, "metadata.ownerReferences").at(0), "uid"));
      if (orphan) client_.remove(ref_of(pod));
      run_pod(pod, machine);
    }
    run_agent(machine);
  }
}

}  // namespace gpuyard::simulation
