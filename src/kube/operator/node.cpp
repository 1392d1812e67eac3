#include "kube/operator/node.hpp"

#include <fmt/format.h>

#include <set>

#include "base/text.hpp"
#include "kube/common/node_protocol.hpp"
#include "kube/operator/names.hpp"

namespace gpuyard::kube_operator {
namespace {

/// Returns the differences as a merge patch has them, with null for a key that is gone.
Json::Object changes(const Labels& before, const Labels& after) {
  Json::Object changed;
  for (const auto& [key, value] : before) {
    if (!after.contains(key)) changed.emplace_back(key, nullptr);
  }
  for (const auto& [key, value] : after) {
    const auto earlier = before.find(key);
    if (earlier == before.end() || earlier->second != value) changed.emplace_back(key, value);
  }
  return changed;
}

Json condition_change(const Json::Member& change) {
  const auto& [type, message] = change;
  if (message.is_null()) return object({{"type", type}, {"$patch", "delete"}});
  return object({{"type", type},
                 {"status", "True"},
                 {"reason", "NoDriverBuild"},
                 {"message", message},
                 {"lastTransitionTime", utc_timestamp()}});
}

Json members_containing(const Json& members, std::string_view piece) {
  Json::Object kept;
  for (const auto& member : members.members()) {
    if (contains(member.first, piece)) kept.push_back(member);
  }
  return kept;
}

bool tolerates(const Json& toleration, const Json& taint) {
  const auto matches = [&](const char* key) {
    const std::string wanted = text_at(toleration, key);
    return wanted.empty() || wanted == text_at(taint, key);
  };
  return matches("key") && matches("effect") &&
         (text_at(toleration, "operator") == "Exists" ||
          text_at(toleration, "value") == text_at(taint, "value"));
}

/// Lists the changes of labels and taints, which are those that other controllers act on.
std::string describe_changes(const Node& node, const Node& wanted) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : changes(node.labels, wanted.labels)) {
    parts.push_back(value.is_null() ? fmt::format("remove the label {}", key)
                                    : fmt::format("label {}={}", key, value.as<std::string>()));
  }
  if (node.taints != wanted.taints) {
    parts.push_back(fmt::format("{} the taint {}",
                                wanted.taints.size() > node.taints.size() ? "add" : "remove",
                                names::upgrade_taint));
  }
  return parts.empty() ? "gpuyard's annotations and conditions" : join(parts, ", ");
}

}  // namespace

std::string blocking_taint(const Node& node, const Json& tolerations) {
  for (const Json& taint : node.taints) {
    const std::string key = text_at(taint, "key");
    const std::string value = text_at(taint, "value");
    const std::string effect = text_at(taint, "effect");
    const auto covers_it = [&](const Json& toleration) { return tolerates(toleration, taint); };
    if (effect == "PreferNoSchedule" || key.starts_with("node.kubernetes.io/") ||
        std::ranges::any_of(tolerations.items(), covers_it)) {
      continue;
    }
    return fmt::format("{}{}{}:{}", key, value.empty() ? "" : "=", value, effect);
  }
  return "";
}

Node with_amds_labels_inherited(Node node) {
  const auto is_amds = [](std::string_view key) {
    if (key.starts_with("metricsexporter.amd.com.gpu.")) return true;
    if (key.starts_with("beta.")) key.remove_prefix(key.find('.') + 1);
    if (!key.starts_with("amd.com/gpu.")) return false;
    constexpr std::array kinds{"compute-memory-partition",
                               "compute-partitioning-supported",
                               "cu-count",
                               "device-id",
                               "driver-src-version",
                               "driver-version",
                               "family",
                               "firmware",
                               "memory-partitioning-supported",
                               "product-name",
                               "simd-count",
                               "vram"};
    // The agent cannot tell the versions of the firmware's features, so it would remove those.
    return !contains(key, ".feat.") && std::ranges::count(kinds, split(key, '.')[2]) > 0;
  };
  const std::string listed = node.annotation(names::agent_labels);
  std::set<std::string> keys;
  for (const auto key : split(listed, ',')) keys.emplace(key);
  keys.erase("");
  for (const auto& [key, value] : node.labels) {
    if (is_amds(key)) keys.insert(key);
  }
  set_or_erase(node.annotations, names::agent_labels, join({keys.begin(), keys.end()}, ","));
  return node;
}

Json trim_node(const Json& node) {
  Json::Array conditions;
  for (const auto& condition : at(node, "status.conditions").items()) {
    const std::string type = text_at(condition, "type");
    if (type == names::unsupported_condition) {
      conditions.push_back(picked(condition, {"type", "message"}));
    } else if (type == names::agent_condition && text_at(condition, "status") != "False") {
      conditions.push_back(picked(condition, {"type", "status", "message"}));
    } else if (type == "Ready" || type == names::agent_condition || type == kube::test_condition) {
      conditions.push_back(picked(condition, {"type", "status"}));
    }
  }
  const Json& metadata = node["metadata"];
  return object(
      {{"metadata",
        object({{"labels", metadata["labels"]},
                {"annotations", members_containing(metadata["annotations"], "gpuyard.io/")}})},
       {"spec", picked(node["spec"], {"taints", "unschedulable"})},
       {"status",
        object({{"conditions", conditions},
                {"allocatable", members_containing(at(node, "status.allocatable"), ".com/")},
                {"nodeInfo", picked(at(node, "status.nodeInfo"),
                                    {"osImage", "kernelVersion", "architecture", "bootID"})}})}});
}

bool is_gpu_resource(std::string_view name) {
  // The GPUs' names vary with the model and the partitions. AMD's network operator has the others.
  return name.starts_with("amd.com/") && !contains(name, "nic");
}

Node read_node(const Json& node) {
  Node result{.name = text_at(node, "metadata.name"),
              .version = text_at(node, "metadata.resourceVersion"),
              .labels = labels_from(at(node, "metadata.labels")),
              .annotations = labels_from(at(node, "metadata.annotations")),
              .taints = at(node, "spec.taints").items(),
              .ready = condition_holds(node, "Ready"),
              .cordoned = at(node, "spec.unschedulable") == Json(true),
              .gpu_problem = condition_holds(node, names::agent_condition),
              .os_image = text_at(node, "status.nodeInfo.osImage"),
              .kernel = text_at(node, "status.nodeInfo.kernelVersion"),
              .architecture = text_at(node, "status.nodeInfo.architecture"),
              .boot_id = text_at(node, "status.nodeInfo.bootID")};
  for (const auto& condition : at(node, "status.conditions").items()) {
    const std::string type = text_at(condition, "type");
    if (type != "Ready") result.conditions[type] = text_at(condition, "message");
  }
  for (const auto& [resource, count] : labels_from(at(node, "status.allocatable"))) {
    if (resource.starts_with("nvidia.com/") && count != "0") result.offers_nvidia_gpus = true;
    if (!is_gpu_resource(resource)) continue;
    const bool thousands = count.ends_with('k');  // as the server writes 1000
    result.allocatable_gpus +=
        std::int64_t{parse_integer<int>(count.substr(0, count.find('k'))).value_or(0)} *
        (thousands ? 1000 : 1);
  }
  return result;
}

void write_node(const Api& api, kube_api::Mirror& nodes, Node& node, const Node& wanted) {
  if (node.labels == wanted.labels && node.annotations == wanted.annotations &&
      node.taints == wanted.taints && node.conditions == wanted.conditions) {
    return;
  }
  if (api.dry_run()) {
    api.pretend({"change", "Node " + node.name, describe_changes(node, wanted)});
    node = wanted;
    return;
  }
  const kube_api::Client& client = api.client;
  const auto take = [&](const Json& answer) {
    nodes.remember(answer);
    node = read_node(*nodes.trimmed(answer));
  };
  const Json labels = changes(node.labels, wanted.labels);
  const Json annotations = changes(node.annotations, wanted.annotations);
  const bool taints_differ = node.taints != wanted.taints;

  // Conditions go first, since the annotations say whether there is more to clear away.
  if (const auto conditions = changes(node.conditions, wanted.conditions); !conditions.empty()) {
    take(client.patch(
        {kube_api::kinds::node, "", node.name, "status"},
        object({{"metadata", object({{"resourceVersion", node.version}})},
                {"status", object({{"conditions", Json::array(conditions, condition_change)}})}}),
        kube_api::PatchType::strategic));
  }
  if (labels.members().empty() && annotations.members().empty() && !taints_differ) return;
  Json patch = object({{"metadata", without_blanks(object({{"resourceVersion", node.version},
                                                           {"labels", labels},
                                                           {"annotations", annotations}}))}});
  if (taints_differ) patch.set("spec", object({{"taints", wanted.taints}}));
  take(client.patch({kube_api::kinds::node, "", node.name}, patch));
}

}  // namespace gpuyard::kube_operator
