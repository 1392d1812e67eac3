#include "kube/operator/upgrade/rollout.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kube/operator/driver/revision.hpp"
#include "kube/operator/upgrade/steps.hpp"

namespace gpuyard::kube_operator {
namespace {

using Cards = std::vector<kube::CardModes>;

std::string digest_of(const Cards& modes) {
  return digest(kube::encode(kube::PartitionModes{modes}));
}

Cards current_modes(const Node& node) {
  auto modes = kube::read_message<kube::PartitionModes>(node.annotations);
  return modes ? std::move(modes->cards) : Cards();
}

bool changes_memory(const Cards& cards, const Cards& wanted) {
  return std::ranges::any_of(wanted, [&](const kube::CardModes& one) {
    const auto card = std::ranges::find(cards, one.pci, &kube::CardModes::pci);
    return card != cards.end() && card->memory != one.memory;
  });
}

}  // namespace

std::string RolloutContext::target(const Node& node) const {
  if (plan.images.contains(node.name)) return plan.revision;
  // A node that no driver can be built for keeps the one that it has.
  return plan.unsupported.contains(node.name) ? node.label(config.version_label()) : "";
}

bool RolloutContext::loaded(const Node& node) const {
  // Only newer releases of KMM say which version is ready.
  const std::string ready = node.label(config.ready_version_label());
  return node.has(config.ready_label()) &&
         (ready.empty() || ready == node.label(config.version_label()));
}

void select_for_driver(Node& node, const DeviceConfig& config, const Json& agent_tolerations) {
  if (node.has(config.ready_label()) ||
      blocking_taint(node, joined(agent_tolerations, config.driver.tolerations)).empty()) {
    node.labels[names::driver_label] = config.id();
  }
}

void fail_profile(Node& node, const Cards& modes, const std::string& why) {
  node.labels[names::profile_state] = "failure";
  node.annotations[names::profile_failure] = digest_of(modes) + ' ' + why;
}

std::string profile_failure(const Node& node) {
  const std::string note = node.annotation(names::profile_failure);
  return note.substr(note.find(' ') + 1);
}

Rollout::Rollout(const RolloutContext& context, const std::vector<Node*>& nodes)
    : context_(context),
      config_(context.config),
      policy_(config_.driver.upgrade),
      id_(config_.id()),
      version_label_(config_.version_label()),
      ready_label_(config_.ready_label()),
      unavailable_(context.leaving_unavailable) {
  for (const Node* node : nodes) {
    const auto progress = Progress::of(*node);
    if (progress) ++(progress->failed ? failed_ : active_);
    if (progress || !node->ready || node->cordoned) ++unavailable_;
  }
  const int share = (policy_.max_unavailable * static_cast<int>(nodes.size()) + 99) / 100;
  max_unavailable_ = std::max(1, policy_.unavailable_in_percent ? share : policy_.max_unavailable);
}

/// Returns whether the node's driver may be changed, and its pods evicted, without being asked for.
bool Rollout::automatic(const Node& node) const {
  if (node.label(names::upgrade_state) == states::requested) return true;
  // A DeviceConfig that names no version has asked for no change of version.
  const std::string current = node.label(version_label_);
  const bool unasked = config_.driver.version.empty() && !current.empty() &&
                       !context_.target(node).empty() &&
                       driver_version(current) != context_.plan.version;
  return policy_.enabled && !unasked;
}

/// Returns whether a node without KMM's driver may be giving the host's own to pods.
bool Rollout::in_service(const Node& node) const {
  return node.allocatable_gpus > 0 ||
         (node.label(names::config_label) == id_ && !node.has(names::agent_paused));
}

/// Returns what keeps the work on a node from starting now, or "".
std::string Rollout::obstacle(const Node& node) const {
  if (const auto taint = blocking_taint(node, context_.agent_tolerations); !taint.empty()) {
    return fmt::format("the taint {} to be lifted, since the agent would not come back", taint);
  }
  if (!node.ready) return "the node to be ready";
  const bool room = failed_ < max_unavailable_ &&
                    (policy_.max_parallel == 0 || active_ < policy_.max_parallel) &&
                    (node.cordoned || unavailable_ < max_unavailable_);
  return room ? ""
              : "its turn (the upgradePolicy's limits also count failed, cordoned and unready "
                "nodes)";
}

void Rollout::start(Node& node, Progress& progress) {
  ++active_;
  if (!node.cordoned) ++unavailable_;
  progress.started = progress.since = context_.now;
  progress.cordon(node);
  progress.store(node);
}

bool Rollout::settle_driver(Node& node) const {
  const std::string target = context_.target(node);
  const std::string current = node.label(version_label_);
  const std::string state = node.label(names::upgrade_state);
  const bool never_loaded = state == states::installing && !node.has(ready_label_);
  if (target.empty()) {
    if (!current.empty() && context_.module_loads_driver && !never_loaded) return false;
    withdraw_driver(node, config_);
    return true;
  }
  if (current == target) {
    if (state == states::installed || state == states::upgraded) return true;
    const bool first = state.empty() || state == states::installing;
    node.labels[names::upgrade_state] = context_.loaded(node)
                                            ? (first ? states::installed : states::upgraded)
                                            : (first ? states::installing : states::upgrading);
    return true;
  }
  if (!never_loaded && (!current.empty() || in_service(node) || context_.work.busy(node))) {
    return false;
  }
  // No pod has a GPU of this node or can get one, so there is nothing to drain.
  node.labels[version_label_] = target;
  node.labels[names::upgrade_state] = states::installing;
  return true;
}

void Rollout::start_upgrade(Node& node) {
  const std::string target = context_.target(node);
  const bool requested = node.label(names::upgrade_state) == states::requested;
  const std::string ask =
      fmt::format("label the node {}={}", names::upgrade_state, states::requested);
  std::string why;
  if (!target.empty() && !context_.work.image_exists(node)) {
    why = fmt::format("the image {} to exist", value_of(context_.plan.images, node.name));
  } else if (!automatic(node) && node.has(version_label_)) {
    why = fmt::format(
        "an administrator, since no upgradePolicy asks for this; {} to have it "
        "drained and its driver changed",
        ask);
  } else {
    why = obstacle(node);
    // Even with no policy, a node gets its first driver once it is idle.
    if (why.empty() && !automatic(node) && context_.work.busy(node)) {
      why = fmt::format("its GPU pods to end; {} to have them evicted", ask);
    }
  }
  if (!why.empty()) {
    waiting_[node.name] = why;
    if (!requested) node.labels[names::upgrade_state] = states::waiting;
    return;
  }
  Progress progress{.target = target,
                    .gpus = context_.work.offered_gpus(node),
                    .modes = current_modes(node),
                    .requested = requested};
  std::erase_if(progress.modes, [](const kube::CardModes& card) { return card.compute.empty(); });
  start(node, progress);
  node.labels[names::upgrade_state] = states::started;
}

bool Rollout::has_profile(const Node& node) const {
  const auto& manager = config_.config_manager;
  return manager && !node.label(names::profile).empty() && selects(manager->selector, node.labels);
}

Cards Rollout::review_profile(Node& node) const {
  const std::string profile = node.label(names::profile);
  if (!has_profile(node)) {
    if (node.annotations.erase(names::profile_failure) > 0) node.labels.erase(names::profile_state);
    return {};
  }
  const Cards cards = current_modes(node);
  if (cards.empty()) return {};  // the agent has not told yet
  Cards wanted;
  try {
    wanted = context_.profiles.resolve(profile, cards);
  } catch (const InputError& error) {
    fail_profile(node, {}, error.what());
    return {};
  }
  const std::string note = node.annotation(names::profile_failure);
  if (has_modes(cards, wanted)) {
    node.labels[names::profile_state] = "success";
    wanted.clear();
  } else if (node.label(names::profile_state) != "failure" ||
             (!note.empty() && !note.starts_with(digest_of(wanted)))) {
    node.labels.erase(names::profile_state);
  } else {
    if (note.empty()) fail_profile(node, wanted, "AMD's config manager has failed to apply it");
    return {};
  }
  node.annotations.erase(names::profile_failure);
  return wanted;
}

void Rollout::start_partitioning(Node& node, Cards modes) {
  std::string why = obstacle(node);
  if (context_.work.agent(node) != NodeWork::Agent::ready) why = "the agent to be ready";
  if (node.label(version_label_) != context_.target(node) &&
      changes_memory(current_modes(node), modes)) {
    why = "its driver's upgrade, since a new memory mode needs KMM to load the driver again";
  }
  if (!why.empty()) {
    waiting_.try_emplace(node.name, why);
    return;
  }
  // How many units the new modes make is the agent's to find out, but there must be some.
  Progress progress{.profile = node.label(names::profile),
                    .target = node.label(version_label_),
                    .gpus = std::min<std::int64_t>(context_.work.offered_gpus(node), 1),
                    .modes = std::move(modes)};
  start(node, progress);
}

Node Rollout::advance(Node node) {
  if (context_.plan.images.contains(node.name)) {
    select_for_driver(node, config_, context_.agent_tolerations);
  }
  if (auto progress = Progress::of(node)) {
    Steps(context_, node, *progress).advance();
    return node;
  }
  const bool was_in_service = in_service(node);
  if (!settle_driver(node)) start_upgrade(node);
  if (node.annotations.contains(names::upgrade_progress)) return node;

  // The agent must not offer a driver that KMM is about to replace.
  const bool gets_driver =
      context_.plan.images.contains(node.name) || context_.plan.unsupported.contains(node.name);
  const bool paused = node.has(version_label_)
                          ? node.label(names::upgrade_state) == states::installing
                          : gets_driver && !was_in_service;
  set_or_erase(node.labels, names::agent_paused, paused ? "true" : "");
  if (Cards modes = review_profile(node); !modes.empty())
    start_partitioning(node, std::move(modes));
  return node;
}

std::optional<Rollout::Forecast> Rollout::forecast(Node node) const {
  const auto progress = Progress::of(node);
  if (progress ? progress->is_upgrade() : !settle_driver(node)) {
    const auto driver = [](const std::string& revision) {
      return revision.empty() ? "the host's own driver" : "the driver " + revision;
    };
    const bool evicts = progress || automatic(node);
    const std::string change = fmt::format("from {} to {}", driver(node.label(version_label_)),
                                           driver(context_.target(node)));
    if (evicts) return Forecast{"reload", change, {.evict = true, .reboot = policy_.reboot}};
    return node.has(version_label_)
               ? Forecast{"report", "it waits for an administrator to go " + change}
               : Forecast{"reload", change + ", once no pod has one of its GPUs"};
  }
  const Cards modes = progress ? progress->modes : review_profile(node);
  if (modes.empty() && has_profile(node) && current_modes(node).empty()) {
    // Before a takeover there is no agent to publish the modes.
    return Forecast{.action = "report",
                    .detail = fmt::format(
                        "it is drained and partitioned if its GPUs differ from the profile {}",
                        node.label(names::profile))};
  }
  if (modes.empty()) return std::nullopt;
  return Forecast{
      .action = "partition", .detail = "to " + describe_modes(modes), .drain = {.evict = true}};
}

}  // namespace gpuyard::kube_operator
