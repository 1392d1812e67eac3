#include "kube/operator/upgrade/progress.hpp"

#include <algorithm>
#include <array>

namespace gpuyard::kube_operator {
namespace {

constexpr std::array<std::string_view, 9> step_names{
    "drain", "stop", "reboot", "unload", "load", "start", "partition", "verify", "test"};

bool is_upgrade_taint(const Json& taint) {
  return text_at(taint, "key") == names::upgrade_taint;
}

}  // namespace

std::optional<Progress> Progress::of(const Node& node) {
  const auto stored = node.annotations.find(names::upgrade_progress);
  if (stored == node.annotations.end()) return std::nullopt;
  Json json;
  try {
    json = Json::parse(stored->second, names::upgrade_progress);
  } catch (const InputError&) {
    // Someone has edited it. Starting again from the drain is safe at any point.
    json = object({{"since", seconds_now()}, {"tainted", has_upgrade_taint(node)}});
  }
  const auto index = std::ranges::find(step_names, text_at(json, "step")) - step_names.begin();
  const auto step = static_cast<Step>(index % std::ssize(step_names));
  const auto flag = [&](const char* key) { return at(json, key) == Json(true); };
  const auto modes = kube::read_message<kube::PartitionModes>(
      {{kube::PartitionModes::annotation, at(json, "modes").dump()}});
  return Progress{.step = step,
                  .profile = text_at(json, "profile"),
                  .target = text_at(json, "target"),
                  .started = number_at(json, "started"),
                  .since = number_at(json, "since"),
                  .gpus = number_at(json, "gpus"),
                  .modes = modes ? modes->cards : std::vector<kube::CardModes>(),
                  .boot_id = text_at(json, "bootId"),
                  .requested = flag("requested"),
                  .committed = flag("committed") || step > Step::stop,
                  .reloading = flag("reloading"),
                  .tainted = flag("tainted"),
                  .failed = flag("overdue"),
                  .waiting_for = text_at(json, "waitingFor")};
}

void Progress::store(Node& node) const {
  node.annotations[names::upgrade_progress] =
      object({{"step", step_names.at(static_cast<std::size_t>(step))},
              {"profile", profile},
              {"target", target},
              {"started", started},
              {"since", since},
              {"gpus", gpus},
              {"modes", Json::parse(kube::encode(kube::PartitionModes{modes}), "the modes")},
              {"bootId", boot_id},
              {"requested", requested},
              {"committed", committed},
              {"reloading", reloading},
              {"tainted", tainted},
              {"overdue", failed},
              {"waitingFor", waiting_for}})
          .dump();
}

void Progress::cordon(Node& node) {
  if (has_upgrade_taint(node)) return;
  node.taints.push_back(
      object({{"key", names::upgrade_taint}, {"value", "true"}, {"effect", "NoSchedule"}}));
  tainted = true;
}

void Progress::uncordon(Node& node) {
  if (std::exchange(tainted, false)) std::erase_if(node.taints, is_upgrade_taint);
}

void Progress::end(Node& node) {
  uncordon(node);
  node.labels.erase(names::agent_paused);
  node.annotations.erase(names::upgrade_progress);
  node.annotations.erase(kube::PartitionRequest::annotation);
  if (step == Step::test) node.annotations.erase(kube::TestRequest::annotation);
}

bool has_upgrade_taint(const Node& node) {
  return std::ranges::any_of(node.taints, is_upgrade_taint);
}

void withdraw_driver(Node& node, const ConfigName& config) {
  node.labels.erase(config.version_label());
  node.labels.erase(names::driver_label);
  node.labels.erase(names::upgrade_state);
  node.annotations.erase(names::driver_settings);
  node.annotations.erase(names::driver_in_use);
}

}  // namespace gpuyard::kube_operator
