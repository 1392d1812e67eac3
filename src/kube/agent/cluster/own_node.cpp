#include "kube/agent/cluster/own_node.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"

namespace gpuyard::kube {
namespace {

namespace kinds = kube_api::kinds;

constexpr const char* exclude_annotation = "gpuyard.io/exclude";

std::string text_or_empty(const Json& value) {
  return value.as<std::optional<std::string>>().value_or("");
}

Json our_conditions(const Json& node) {
  Json ours = Json::object();
  for (const Json& condition : node["status"]["conditions"].items()) {
    const auto type = condition.get<std::string>("type");
    if (type == problem_condition || type == test_condition) ours.set(type, condition);
  }
  return ours;
}

/// Without kubelet's heartbeats, which would wake the agent for nothing.
Json trim_node(const Json& node) {
  const Json& metadata = node["metadata"];
  const Json runtime = node["status"]["nodeInfo"]["containerRuntimeVersion"];
  return Json::object({{"metadata", Json::object({{"labels", metadata["labels"]},
                                                  {"annotations", metadata["annotations"]}})},
                       {"runtime", runtime},
                       {"allocatable", node["status"]["allocatable"]},
                       {"conditions", our_conditions(node)}});
}

/// The server writes 2000 as "2k".
int count_of(const Json& quantity) {
  const std::string text = text_or_empty(quantity);
  const int number = parse_integer<std::int16_t>(text.substr(0, text.find('k'))).value_or(0);
  return text.ends_with('k') ? number * 1000 : number;
}

/// "ecc-errors" gives "EccErrors".
std::string reason_of(const Finding& finding) {
  std::string reason;
  for (const auto word : split(finding.id, '-')) {
    if (!word.empty()) reason.append(to_upper(word.substr(0, 1))).append(word.substr(1));
  }
  return reason;
}

std::string shortened(std::string text) {
  constexpr std::size_t longest = 1000;
  if (text.size() <= longest) return text;
  std::size_t end = longest - 3;
  while ((static_cast<unsigned char>(text[end]) & 0xc0U) == 0x80U) --end;  // within a character
  return text.erase(end) + "...";
}

std::string subject_of(const Finding& finding) {
  return finding.gpu ? fmt::format("GPU {}: ", to_string(*finding.gpu)) : "";
}

Json condition_of(const char* status, const std::string& reason, const std::string& message) {
  return Json::object(
      {{"status", status}, {"reason", reason}, {"message", shortened(printable(message))}});
}

}  // namespace

std::string sentence_of(const Finding& finding) {
  return shortened(printable(fmt::format("{}{}. {} Fix: {}", subject_of(finding), finding.evidence,
                                         finding.consequence, finding.fix)));
}

Json label_changes(const Json& metadata, const Labels& wanted, const std::string& ledger) {
  const Json& labels = metadata["labels"];
  const std::string listed = text_or_empty(metadata["annotations"][ledger]);
  const auto earlier = split(listed, ',');
  const std::set<std::string_view> ours(earlier.begin(), earlier.end());

  Json changes = Json::object();
  std::vector<std::string> keys;
  for (const auto& [key, value] : wanted) {
    if (labels.contains(key) && !ours.contains(key)) continue;
    keys.push_back(key);
    if (labels[key] != Json(value)) changes.set(key, value);
  }
  for (const auto key : ours) {
    if (labels.contains(key) && !wanted.contains(std::string(key))) changes.set(key, nullptr);
  }
  if (changes.members().empty() && join(keys, ",") == listed) return {};
  const Json list = keys.empty() ? Json() : Json(join(keys, ","));
  return Json::object({{"labels", changes}, {"annotations", Json::object({{ledger, list}})}});
}

Json gpu_condition(const NodeState& node_state) {
  std::vector<std::string> errors;
  for (const Finding& finding : node_state.findings) {
    if (finding.severity == Severity::error) errors.push_back(sentence_of(finding));
  }
  if (!errors.empty())
    return condition_of("True", reason_of(node_state.findings[0]), join(errors, " "));
  const InventoryScan& scan = *node_state.scan;
  if (scan.inventory.gpus.empty() && !scan.timed_out) {
    return condition_of("Unknown", "NoGpu", "no GPU was found");
  }
  if (const auto& gaps = node_state.diagnosis.unchecked; !gaps.empty()) {
    return condition_of("Unknown", "Unchecked",
                        fmt::format("{} was not checked: {}", gaps[0].id, gaps[0].reason.detail));
  }
  for (const Device& device : node_state.devices) {
    const Gpu& gpu = node_state.gpu_of(device);
    if (node_state.health_of(gpu).observed || gpu.asleep) continue;
    return condition_of("Unknown", "Unchecked",
                        fmt::format("the health of GPU {} cannot be read", to_string(gpu.pci)));
  }
  return condition_of("False", "NoProblem",
                      "no error was found on " + counted(scan.inventory.gpus.size(), "GPU"));
}

OwnNode::OwnNode(const kube_api::Client& client, const AgentOptions& options,
                 std::function<void()> changed)
    : client_(client),
      name_(options.node_name),
      ledger_(options.owner == "agent" ? "gpuyard.io/labels"
                                       : "gpuyard.io/labels-" + options.owner),
      mirror_(client, {kinds::node},
              {.selector = {.fields = "metadata.name=" + name_},
               .trim = trim_node,
               .on_change = std::move(changed),
               .on_error = [](const std::string& reason) { log_line(reason); }}) {}

kube_api::Object OwnNode::object() const {
  if (auto node = mirror_.find("", name_)) return node;
  if (!mirror_.served()) throw Unavailable("the API server has not answered");
  throw Unavailable(fmt::format("there is no Node {}; check --node-name", name_));
}

std::optional<NodeFacts> OwnNode::facts(Deadline deadline) const {
  const auto node = mirror_.wait_until_synced(deadline) ? mirror_.find("", name_) : nullptr;
  if (!node) return std::nullopt;
  const Json& metadata = (*node)["metadata"];
  NodeFacts facts{text_or_empty(metadata["uid"]), text_or_empty((*node)["runtime"]),
                  text_or_empty(metadata["annotations"][exclude_annotation])};
  for (const auto& [key, value] : metadata["annotations"].members()) {
    facts.annotations[key] = text_or_empty(value);
  }
  return facts;
}

void OwnNode::set_labels(const Labels& labels) {
  Json metadata = (*object())["metadata"];
  // With the version, a label that someone has just set is not taken for ours.
  for (int tries = 1;; ++tries) {
    Json changes = label_changes(metadata, labels, ledger_);
    if (changes.is_null()) return;
    changes.set("resourceVersion", metadata["resourceVersion"]);
    try {
      return mirror_.remember(
          client_.patch({kinds::node, "", name_}, Json::object({{"metadata", changes}})));
    } catch (const kube_api::ApiError& error) {
      if (error.status != 409 || tries == 5) throw;
    }
    metadata = client_.get({kinds::node, "", name_})["metadata"];
  }
}

void OwnNode::set_annotations(const Annotations& annotations) {
  const Json now = (*object())["metadata"]["annotations"];
  Json changes = Json::object();
  for (const auto& [key, text] : annotations) {
    if (text_or_empty(now[key]) != text) changes.set(key, text.empty() ? Json() : Json(text));
  }
  if (changes.members().empty()) return;
  mirror_.remember(
      client_.patch({kinds::node, "", name_},
                    Json::object({{"metadata", Json::object({{"annotations", changes}})}})));
}

void OwnNode::post_test_result(const TestResult& result) {
  const bool passed = result.verdict == Verdict::pass;
  const bool failed = result.verdict == Verdict::fail;
  const char* reason = passed ? "GpuTestPassed" : failed ? "GpuTestFailed" : "GpuTestInconclusive";
  const std::string message =
      fmt::format("{} (action: {}): {}{}", to_upper(to_string(result.verdict)), result.action,
                  result.message, result.record.empty() ? "" : ". The record is " + result.record);
  // A test of one unhealthy GPU says nothing in favour of the whole node.
  if (failed || !result.id.empty()) {
    set_condition(test_condition, condition_of(passed   ? "False"
                                               : failed ? "True"
                                                        : "Unknown",
                                               reason, message));
  }
  post_event(passed ? "Normal" : "Warning", reason, shortened(printable(message)));
}

void OwnNode::set_condition(const char* type, Json condition) {
  const Json now = (*object())["conditions"][type];
  const auto same = [&](const char* key) { return now[key] == condition[key]; };
  if (same("status") && same("reason") && same("message")) return;
  if (condition.is_null()) {
    condition = Json::object({{"type", type}, {"$patch", "delete"}});
  } else {
    const Json time = utc_timestamp();
    const Json since = same("status") ? now["lastTransitionTime"] : time;
    condition.set("type", type).set("lastHeartbeatTime", time).set("lastTransitionTime", since);
  }
  const Json status = Json::object({{"conditions", Json::Array{condition}}});
  mirror_.remember(client_.patch({kinds::node, "", name_, "status"},
                                 Json::object({{"status", status}}),
                                 kube_api::PatchType::strategic));
}

void OwnNode::lower_allocatable(const std::string& resource, int count) {
  if (count_of((*object())["allocatable"][resource]) <= count) return;
  const Json allocatable = Json::object({{resource, std::to_string(count)}});
  mirror_.remember(
      client_.patch({kinds::node, "", name_, "status"},
                    Json::object({{"status", Json::object({{"allocatable", allocatable}})}})));
}

void OwnNode::post_event(std::string_view type, const std::string& reason,
                         const std::string& message) {
  // `kubectl describe node` finds events by the name as the uid, since kubelet posts them so.
  const Json node = Json::object({{"kind", "Node"}, {"name", name_}, {"uid", name_}});
  const std::string time = utc_timestamp();
  client_.create(
      {kinds::event, "default"},
      Json::object({{"metadata", Json::object({{"generateName", name_ + "-gpu-"}})},
                    {"involvedObject", node},
                    {"type", type},
                    {"reason", reason},
                    {"message", message},
                    {"source", Json::object({{"component", "gpuyard"}, {"host", name_}})},
                    {"firstTimestamp", time},
                    {"lastTimestamp", time},
                    {"count", 1}}));
}

void OwnNode::post_events(const std::vector<Finding>& findings) {
  std::set<std::string> present;
  for (const Finding& finding : findings) {
    if (finding.severity == Severity::info) continue;
    const std::string key = subject_of(finding) + finding.id;
    present.insert(key);
    if (announced_.contains(key)) continue;
    post_event("Warning", reason_of(finding), sentence_of(finding));
    announced_[key] = finding;
  }
  std::erase_if(announced_, [&](const auto& entry) {
    if (present.contains(entry.first)) return false;
    post_event("Normal", reason_of(entry.second) + "Resolved",
               entry.first + " is no longer present");
    return true;
  });
}

}  // namespace gpuyard::kube
