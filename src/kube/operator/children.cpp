#include "kube/operator/children.hpp"

#include <fmt/format.h>

#include <array>

#include "base/json_kind.hpp"
#include "kube/common/log.hpp"

namespace gpuyard::kube_operator {
namespace {

namespace kinds = kube_api::kinds;

/// This annotation changes when a field is no longer wanted, which the live object cannot show.
constexpr const char* applied_digest = "operator.gpuyard.io/applied";

/// These are in the order of deletion: what uses the driver goes before it.
constexpr std::array child_kinds{kinds::daemon_set, names::service_monitor, kinds::service,
                                 names::kmm_module, kinds::config_map};

Json trim_child(const Json& child) {
  return picked(child, {"spec", "status"})
      .set("data", picked(child["data"], {"dockerfile", "config.json"}))
      .set("metadata", picked(child["metadata"], {"labels", "annotations", "ownerReferences",
                                                  "deletionTimestamp", "generation"}));
}

Json trim_warning(const Json& event) {
  return picked(event, {"reason", "message"})
      .set("object", at(event, "involvedObject.uid"))
      .set("time", event["lastTimestamp"]);
}

std::string config_id_of(const Json& child) {
  return value_of(labels_from(at(child, "metadata.labels")), names::config_label);
}

/// Returns whether AMD's operator made the object for this very DeviceConfig.
bool inherited(const Json& child, const DeviceConfig& config) {
  return std::ranges::any_of(at(child, "metadata.ownerReferences").items(), [&](const Json& owner) {
    return owner["uid"] == at(config.source, "metadata.uid");
  });
}

bool is_driver_kind(const kube_api::Kind& kind) {
  return kind == names::kmm_module || kind == kinds::config_map;
}

std::string fingerprint(const Json& wanted, const Json& live) {
  const Json metadata = picked(live["metadata"], {"labels", "annotations", "ownerReferences"});
  return digest(list({wanted, metadata, live["spec"], live["data"]}).dump());
}

/// Lists the paths at which `live` lacks what `wanted` sets.
void add_differences(const Json& live, const Json& wanted, const std::string& path,
                     std::vector<std::string>& paths) {
  if (covers(live, wanted)) return;
  if (kind_of(live) != JsonKind::object || kind_of(wanted) != JsonKind::object) {
    return paths.push_back(path);
  }
  for (const auto& [key, member] : wanted.members()) {
    add_differences(live[key], member, path.empty() ? key : fmt::format("{}.{}", path, key), paths);
  }
}

Change change_of(const kube_api::Ref& ref, const Json& live, const Json& wanted) {
  if (live.is_null()) return {"create", ref.describe(), ""};
  std::vector<std::string> paths;
  add_differences(live, picked(wanted, {"spec", "data"}), "", paths);
  return {"change", ref.describe(), paths.empty() ? "its metadata" : some_of(paths, 10)};
}

}  // namespace

Children::Children(Api api, std::string space, const kube_api::MirrorOptions& options)
    : api_(std::move(api)), space_(std::move(space)) {
  const auto follow = [&](const kube_api::Kind& kind, Json (*trim)(const Json&),
                          const char* fields = "") {
    kube_api::MirrorOptions own = options;
    own.selector.fields = fields;
    own.trim = trim;
    followed_.push_back(
        {kind, std::make_unique<kube_api::Mirror>(api_.client, kube_api::Ref{kind, space_}, own)});
  };
  for (const auto& kind : child_kinds) follow(kind, trim_child);
  follow(names::kmm_images, [](const Json& images) { return picked(images, {"status"}); });
  follow(kinds::pod, trim_pod);
  // A probe that fails while a container starts is a warning too.
  follow(kinds::event, trim_warning, "type=Warning,reason!=Unhealthy");
}

kube_api::Mirror& Children::mirror(const kube_api::Kind& kind) const {
  return *std::ranges::find(followed_, kind, &Followed::kind)->mirror;
}

bool Children::synced() const {
  return std::ranges::all_of(followed_, [](const Followed& followed) {
    return followed.mirror->wait_until_synced(Deadline::after(Seconds(0)));
  });
}

bool Children::serves(const kube_api::Kind& kind) const {
  return mirror(kind).served();
}

Json Children::find(const kube_api::Kind& kind, const std::string& name) const {
  const auto found = mirror(kind).find(space_, name);
  return found ? *found : Json();
}

Json Children::find(const DeviceConfig& config, const kube_api::Kind& kind,
                    const std::string& name) const {
  Json child = find(kind, name);
  if (config_id_of(child) != config.id() && !inherited(child, config)) return {};
  return child;
}

void Children::apply(const DeviceConfig& config, const Child& child) {
  const kube_api::Ref ref{child.kind, space_, child.name};
  Json metadata = child.body["metadata"];
  metadata.set("annotations",
               Json(metadata["annotations"]).set(applied_digest, digest(child.body.dump())));
  const Json body = Json(child.body).set("metadata", metadata);

  kube_api::Mirror& known = mirror(child.kind);
  Json live = find(child.kind, child.name);
  if (live.is_null()) live = api_.client.find(ref).value_or(Json());
  if (!live.is_null()) {
    if (config_id_of(live) != config.id() && !inherited(live, config)) {
      throw Error(fmt::format("{} exists and is not this DeviceConfig's; rename one of the two",
                              ref.describe()));
    }
    if (live["metadata"].contains("deletionTimestamp")) {
      throw Error(fmt::format("{} is still being deleted", ref.describe()));
    }
    const bool wrongly_owned = child.kind == names::kmm_module && inherited(live, config);
    if (!wrongly_owned &&
        (covers(live, body) || value_of(settled_, ref.path()) == fingerprint(body, live))) {
      return;
    }
  }
  if (api_.pretend(change_of(ref, live, body))) return;
  Json answer = api_.client.apply(ref, body, names::manager);
  if (child.kind == names::kmm_module) answer = take_over_module(ref, body, answer);
  known.remember(answer);
  settled_[ref.path()] = fingerprint(body, *known.trimmed(answer));
  kube::log_line("applied " + ref.describe());
}

/// An apply leaves the fields that another manager has set. In a Module of AMD's operator those are
/// module parameters that the user may remove, and an owner whose deletion would unload the driver.
Json Children::take_over_module(const kube_api::Ref& ref, const Json& wanted, const Json& applied) {
  const bool shared =
      std::ranges::any_of(at(applied, "metadata.managedFields").items(), [](const Json& entry) {
        return text_at(entry, "manager") != names::manager && entry["fieldsV1"].contains("f:spec");
      });
  if (!shared && at(applied, "metadata.ownerReferences").is_null()) return applied;
  const auto put = [](const char* path, const Json& value) {
    return object({{"op", "add"}, {"path", path}, {"value", value}});
  };
  return api_.client.patch(
      ref, list({put("/spec", wanted["spec"]), put("/metadata/ownerReferences", list({}))}),
      kube_api::PatchType::json);
}

void Children::remove(const kube_api::Kind& kind, const Json& live) {
  const Json& metadata = live["metadata"];
  const kube_api::Ref ref{kind, space_, text_at(metadata, "name")};
  if (metadata.contains("deletionTimestamp") || api_.pretend({"delete", ref.describe(), ""}))
    return;
  settled_.erase(ref.path());
  if (api_.client.remove(ref, object({{"preconditions", picked(metadata, {"uid"})}}))) {
    kube::log_line("deleted " + ref.describe());
  }
}

void Children::prune(const DeviceConfig& config, const std::vector<Child>& wanted,
                     bool spare_driver) {
  const std::string id = config.id();
  for (const auto& kind : child_kinds) {
    if (spare_driver && is_driver_kind(kind)) continue;
    for (const auto& live : mirror(kind).objects()) {
      const std::string name = text_at(*live, "metadata.name");
      const bool ours =
          config_id_of(*live) == id || (kind == kinds::daemon_set && inherited(*live, config));
      const auto is_it = [&](const Child& child) {
        return child.kind == kind && child.name == name;
      };
      if (ours && std::ranges::none_of(wanted, is_it)) remove(kind, *live);
    }
  }
}

void Children::prune_drivers(const std::set<std::string>& ids_in_use) {
  for (const auto& kind : {names::kmm_module, kinds::config_map}) {
    for (const auto& live : mirror(kind).objects()) {
      const std::string id = config_id_of(*live);
      if (!id.empty() && !ids_in_use.contains(id)) remove(kind, *live);
    }
  }
}

void Children::read_pods() {
  by_node_and_component_.clear();
  pods_.clear();
  for (const auto& trimmed : mirror(kinds::pod).objects()) {
    const PodState& pod = pods_[text_at(*trimmed, "metadata.name")] = read_pod(*trimmed);
    if (pod.component.empty()) continue;
    const PodState*& chosen = by_node_and_component_[{pod.node, pod.component}];
    if (chosen == nullptr || pod.ready || !chosen->deletion_due.empty()) chosen = &pod;
  }
  warnings_.clear();
  for (const auto& event : mirror(kinds::event).objects()) {
    // kubelet also warns of what stops no pod, such as a long resolv.conf.
    const std::string reason = text_at(*event, "reason");
    if (!reason.starts_with("Failed") && reason != "NetworkNotReady") continue;
    kube_api::Object& newest = warnings_[text_at(*event, "object")];
    if (!newest || text_at(*newest, "time") < text_at(*event, "time")) newest = event;
  }
}

const PodState* Children::pod(const std::string& name) const {
  const auto found = pods_.find(name);
  return found == pods_.end() ? nullptr : &found->second;
}

const PodState* Children::pod_on(const std::string& node, const std::string& component) const {
  const auto found = by_node_and_component_.find({node, component});
  return found == by_node_and_component_.end() ? nullptr : found->second;
}

void Children::start_pod(const Child& pod) {
  const kube_api::Ref ref{kinds::pod, space_, pod.name};
  if (pods_.contains(pod.name) || api_.pretend({"create", ref.describe(), ""})) return;
  mirror(kinds::pod).remember(api_.client.apply(ref, pod.body, names::manager));
  kube::log_line("created " + ref.describe());
}

void Children::remove_pod(const std::string& name) {
  const kube_api::Ref ref{kinds::pod, space_, name};
  if (!pods_.contains(name) || api_.pretend({"delete", ref.describe(), ""})) return;
  api_.client.remove(ref, object({{"gracePeriodSeconds", 0}}));
  mirror(kinds::pod).forget(space_, name);
}

Json Children::warning(const std::string& uid) const {
  const auto found = warnings_.find(uid);
  return found == warnings_.end() ? Json() : *found->second;
}

}  // namespace gpuyard::kube_operator
