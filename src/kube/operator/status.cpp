#include "kube/operator/status.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "kube/operator/upgrade/progress.hpp"

namespace gpuyard::kube_operator {
namespace {

Json counts(std::size_t matching, std::int64_t desired, std::int64_t available) {
  return object({{"nodesMatchingSelectorNumber", matching},
                 {"desiredNumber", desired},
                 {"availableNumber", available}});
}

std::string but_not_on(const std::vector<std::string>& nodes) {
  return nodes.empty() ? "" : ", but not on " + some_of(nodes, 5);
}

class StatusWriter {
 public:
  StatusWriter(const Assignment& assignment, const Findings& findings, std::int64_t now)
      : assignment_(assignment),
        config_(assignment.config),
        findings_(findings),
        before_(config_.source["status"]),
        now_(timestamp(now)) {
    for (const auto& [name, entry] : before_["nodeModuleStatus"].members()) earlier_[name] = &entry;
    const std::string key = config_.key();
    for (const Node* node : assignment.selected) {
      const std::string holder = holder_of(*node);
      if (holder == key) {
        count(*node);
      } else if (!holder.empty() && !assignment.skipped.contains(node->name)) {
        unreleased_.push_back(fmt::format("{} (from {})", node->name, holder));
      }
    }
  }

  Json write() {
    const std::size_t matching = assignment_.selected.size();
    const Json agents = counts(matching, agents_wanted_, agents_available());
    const Json none = counts(matching, 0, 0);
    add_conditions();
    return without_blanks(
        object({{"observedGeneration", at(config_.source, "metadata.generation")},
                {"driver", counts(matching, drivers_wanted_, drivers_loaded_)},
                {"devicePlugin", config_.agent.allocator != Allocator::none ? agents : none},
                {"metricsExporter", config_.metrics ? agents : none},
                {"configManager", config_.config_manager ? agents : Json()},
                {"nodeModuleStatus", modules_},
                {"conditions", conditions_}}));
  }

 private:
  [[nodiscard]] std::int64_t agents_available() const {
    // A DaemonSet does not count the agent of a node that has been tainted since.
    return std::max(number_at(findings_.agents, "status.numberAvailable"), findings_.agents_ready);
  }

  void count(const Node& node) {
    Json entry = object({{"kernelVersion", node.kernel}, {"bootId", node.boot_id}});
    if (node.conditions.contains(names::unsupported_condition)) {
      unsupported_.push_back(node.name);
      entry.set("status", "Unsupported");
      return add_module(node,
                        entry.set("message", node.conditions.at(names::unsupported_condition)));
    }
    ++agents_wanted_;
    if (node.gpu_problem) troubled_.push_back(node.name);
    const auto progress = Progress::of(node);
    const std::string state = node.label(names::upgrade_state);
    std::string waiting_for =
        progress ? progress->waiting_for : value_of(findings_.waiting, node.name);
    if (!waiting_for.empty()) entry.set("message", "waiting for " + waiting_for);
    if (waiting_for.empty()) waiting_for = state == states::upgrading ? "KMM" : "its next step";
    const bool upgrading = progress ? progress->is_upgrade()
                                    : state == states::waiting || state == states::upgrading ||
                                          state == states::requested;
    if (upgrading || progress || findings_.waiting.contains(node.name)) {
      // The nodes under way are named first.
      auto& nodes = upgrading ? to_upgrade_ : to_partition_;
      nodes.insert(progress ? nodes.begin() : nodes.end(),
                   fmt::format("{} waits for {}", node.name, waiting_for));
    }
    if (progress) entry.set("upgradeStartTime", timestamp(progress->started));

    const bool driven =
        config_.driver.out_of_tree && node.label(names::driver_os) != names::in_tree;
    if (driven) {
      ++drivers_wanted_;
      if (node.has(config_.ready_label())) {
        ++drivers_loaded_;
      } else {
        without_driver_.push_back(node.name);
      }
      // Until a node is switched, it keeps the image that it had.
      const bool current = node.label(config_.version_label()) == findings_.driver.revision &&
                           findings_.driver.images.contains(node.name);
      entry.set("containerImage", current ? findings_.driver.images.at(node.name)
                                          : text_at(earlier(node), "containerImage"));
    }
    if (driven || entry.contains("message")) add_module(node, entry.set("status", state));
  }

  [[nodiscard]] const Json& earlier(const Node& node) const {
    static const Json none;
    const auto found = earlier_.find(node.name);
    return found == earlier_.end() ? none : *found->second;
  }

  /// Returns the earlier entry's time, unless the status has changed since.
  [[nodiscard]] std::string since(const Json& earlier, const Json& entry) const {
    const std::string time = text_at(earlier, "lastTransitionTime");
    return !time.empty() && text_at(earlier, "status") == text_at(entry, "status") ? time : now_;
  }

  void add_module(const Node& node, Json entry) {
    entry.set("lastTransitionTime", since(earlier(node), entry));
    modules_.emplace_back(node.name, without_blanks(entry));
  }

  void add(const std::string& type, bool holds, const Problem& why) {
    Json condition = object({{"type", type},
                             {"status", holds ? "True" : "False"},
                             {"reason", why.reason},
                             {"message", why.message},
                             {"observedGeneration", at(config_.source, "metadata.generation")}});
    const auto& all = before_["conditions"].items();
    const auto found =
        std::ranges::find_if(all, [&](const Json& one) { return text_at(one, "type") == type; });
    condition.set("lastTransitionTime", since(found == all.end() ? Json() : *found, condition));
    conditions_.push_back(std::move(condition));
  }

  [[nodiscard]] std::optional<Problem> error() const {
    std::vector<Problem> problems = findings_.problems;
    if (findings_.refusal) problems = {*findings_.refusal};
    if (problems.empty()) return std::nullopt;
    Problem all = problems.front();
    for (std::size_t i = 1; i < problems.size(); ++i)
      all.message += ". Also: " + problems[i].message;
    all.message = printable(all.message.substr(0, 4000));
    return all;
  }

  [[nodiscard]] std::optional<Problem> unfinished() const {
    if (assignment_.selected.empty()) {
      return Problem{"NoNodes", "no node has the labels " + labels_json(config_.selector).dump()};
    }
    if (agents_wanted_ == 0 && !unsupported_.empty()) {
      return Problem{"NoSupportedNodes", "there is no driver for any of the selected nodes"};
    }
    if (!to_upgrade_.empty()) {
      const std::string& revision = findings_.driver.revision;
      return Problem{
          "Upgrading",
          fmt::format("{} is still to be loaded on {}: {}",
                      revision.empty() ? "the host's own driver" : "the driver " + revision,
                      counted(to_upgrade_.size(), "node"), some_of(to_upgrade_, 2))};
    }
    if (!to_partition_.empty()) {
      return Problem{"Partitioning",
                     fmt::format("the partition profile is still to be applied on {}: {}",
                                 counted(to_partition_.size(), "node"), some_of(to_partition_, 2))};
    }
    if (!unreleased_.empty()) {
      return Problem{"WaitingForRelease",
                     fmt::format("{} must first lose the agent and the driver of another "
                                 "DeviceConfig, which waits for the GPU pods there to end",
                                 some_of(unreleased_, 5))};
    }
    if (drivers_loaded_ < drivers_wanted_) {
      return Problem{"WaitingForDriver",
                     fmt::format("KMM has loaded the driver on {} of {} nodes{}", drivers_loaded_,
                                 drivers_wanted_, but_not_on(without_driver_))};
    }
    const auto wanted = std::ssize(assignment_.nodes) - std::ssize(unsupported_);
    const Json& agents = findings_.agents;
    const auto placed = std::min(wanted, number_at(agents, "status.desiredNumberScheduled"));
    const bool current =
        at(agents, "status.observedGeneration") == at(agents, "metadata.generation") &&
        (config_.agent.update_on_delete ||
         number_at(agents, "status.updatedNumberScheduled") >= placed);
    if (current && agents_available() >= wanted) return findings_.no_offer;
    return Problem{"WaitingForAgents",
                   fmt::format("the agent is ready on {} of {} nodes{}", agents_available(), wanted,
                               agents_available() >= wanted ? ", and is being updated"
                                                            : but_not_on(findings_.without_agent))};
  }

  void add_conditions() {
    const Problem fine{"OperatorReady", ""};
    const auto wrong = error();
    const auto not_ready = wrong ? wrong : unfinished();
    add("Ready", !not_ready, not_ready.value_or(fine));
    add("Error", wrong.has_value(), wrong.value_or(fine));
    if (!config_.ignored.empty()) {
      add("FieldsIgnored", true,
          {"NotActedOn", "gpuyard does not act on " + some_of(config_.ignored, 60)});
    }
    for (const auto& [type, notice] : findings_.notices) add(type, true, notice);
    if (!unsupported_.empty()) {
      add("UnsupportedNodes", true,
          {"NoDriverBuild",
           fmt::format("there is no driver for {}; each Node's condition {} says why",
                       some_of(unsupported_, 10), names::unsupported_condition)});
    }
    if (!troubled_.empty()) {
      add("GPUProblems", true,
          {"ReportedByAgent",
           fmt::format("the agent has found an error on {}; each Node's condition {} has the fix",
                       some_of(troubled_, 10), names::agent_condition)});
    }
    if (config_.invalid.empty() && !config_.driver.out_of_tree) {
      add("InTreeDriver", true, {"NoModule", "the nodes use the driver that they have"});
    }
    if (!findings_.blacklist.empty()) {
      add("Blacklisted", true, {"MachineConfigPresent", findings_.blacklist});
    }
  }

  const Assignment& assignment_;
  const DeviceConfig& config_;
  const Findings& findings_;
  const Json& before_;
  std::string now_;
  std::map<std::string_view, const Json*> earlier_;

  std::int64_t agents_wanted_ = 0;
  std::int64_t drivers_wanted_ = 0;
  std::int64_t drivers_loaded_ = 0;
  std::vector<std::string> without_driver_;
  std::vector<std::string> to_upgrade_;
  std::vector<std::string> to_partition_;
  std::vector<std::string> unreleased_;
  std::vector<std::string> unsupported_;
  std::vector<std::string> troubled_;
  Json::Object modules_;
  Json::Array conditions_;
};

}  // namespace

Json make_status(const Assignment& assignment, const Findings& findings, std::int64_t now) {
  return StatusWriter(assignment, findings, now).write();
}

}  // namespace gpuyard::kube_operator
