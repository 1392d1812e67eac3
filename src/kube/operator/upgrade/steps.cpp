#include "kube/operator/upgrade/steps.hpp"

#include <fmt/format.h>

namespace gpuyard::kube_operator {
namespace {

const char* state_of(const Progress& progress) {
  using Step = Progress::Step;
  if (progress.step == Step::drain) return progress.failed ? states::drain_failed : states::started;
  if (progress.step == Step::reboot) {
    return progress.failed ? states::reboot_failed : states::rebooting;
  }
  if (!progress.failed) return states::upgrading;
  return progress.step <= Step::load ? states::timed_out : states::failed;
}

/// Returns the agent's result if it answers the request that is on the node.
template <class Request, class Result>
std::optional<Result> answer_on(const Node& node) {
  const auto request = kube::read_message<Request>(node.annotations);
  auto result = kube::read_message<Result>(node.annotations);
  if (!request || !result || result->id != request->id) return std::nullopt;
  return result;
}

}  // namespace

Steps::Steps(const RolloutContext& context, Node& node, Progress& progress)
    : context_(context),
      policy_(context.config.driver.upgrade),
      work_(context.work),
      node_(node),
      progress_(progress),
      version_label_(context.config.version_label()) {}

bool Steps::may_evict() const {
  return policy_.enabled || progress_.requested || progress_.committed || !progress_.is_upgrade();
}

/// The driver applies a new memory mode only as it is unloaded, so a reboot would lose that mode.
bool Steps::may_reboot() const {
  return policy_.reboot && (policy_.enabled || progress_.requested) && progress_.is_upgrade() &&
         !progress_.reloading;
}

std::string Steps::request_id() const {
  return fmt::format("{}-{}", context_.now, node_.version);
}

void Steps::advance() {
  const Step before = progress_.step;
  const bool goes_on = progress_.is_upgrade() ? review_upgrade() : review_partitioning();
  if (goes_on && progress_.step == before) work();
  if (!node_.annotations.contains(names::upgrade_progress)) return;
  progress_.store(node_);
  if (progress_.is_upgrade()) node_.labels[names::upgrade_state] = state_of(progress_);
}

bool Steps::review_upgrade() {
  const std::string target = context_.target(node_);
  const std::string current = node_.label(version_label_);
  const std::string state = node_.label(names::upgrade_state);
  const bool requested = state == states::requested;
  const bool retry = progress_.failed && (progress_.target != target || state.empty() || requested);
  progress_.requested = progress_.requested || requested;

  if (!progress_.committed) {
    // The old driver is untouched, so the node can simply go back to work.
    const bool allowed = policy_.enabled || progress_.requested || current.empty();
    if (current == target || retry || !allowed || (!target.empty() && !work_.image_exists(node_))) {
      const bool still_asked = progress_.requested && (requested || !progress_.failed);
      progress_.end(node_);
      node_.labels[names::upgrade_state] = current == target ? states::upgraded
                                           : still_asked     ? states::requested
                                                             : states::waiting;
      return false;
    }
    progress_.target = target;
    return !progress_.failed;
  }
  // A node that has loaded a driver is finished with that one, and then waits like any other.
  const bool wrong_label =
      progress_.step >= Step::load &&
      current != (progress_.step == Step::load && !progress_.reloading ? target : progress_.target);
  if (retry || wrong_label) {
    progress_.reloading = false;
    enter(Step::drain);
  }
  if (progress_.step < Step::load && !progress_.reloading) progress_.target = target;
  return true;
}

bool Steps::review_partitioning() {
  const bool changed =
      !context_.config.config_manager || node_.label(names::profile) != progress_.profile;
  const bool retry = progress_.failed && node_.label(names::profile_state) != "failure";
  if (retry || (changed && (!progress_.committed || progress_.failed))) {
    work_.end_reboot(node_);
    progress_.end(node_);
    return false;
  }
  return true;
}

void Steps::enter(Step step) {
  if (progress_.step == Step::reboot) work_.end_reboot(node_);
  if (progress_.step == Step::test) node_.annotations.erase(kube::TestRequest::annotation);
  node_.annotations.erase(kube::PartitionRequest::annotation);
  if (step == Step::partition && progress_.modes.empty()) step = Step::verify;
  progress_.step = step;
  progress_.since = context_.now;
  progress_.failed = false;
  progress_.waiting_for.clear();
  progress_.committed = progress_.committed || step > Step::stop;
  progress_.cordon(node_);
  if (step != Step::drain) {
    set_or_erase(node_.labels, names::agent_paused, step <= Step::load ? "true" : "");
  }
  if (step == Step::reboot) progress_.boot_id = node_.boot_id;
  if (step == Step::load) node_.labels[version_label_] = progress_.target;
  if (step == Step::partition) {
    kube::write_message(node_.annotations,
                        kube::PartitionRequest{.id = request_id(),
                                               .cards = progress_.modes,
                                               .may_reload_driver = !node_.has(version_label_)});
  }
  if (step == Step::test) kube::write_message(node_.annotations, kube::TestRequest{request_id()});
}

void Steps::wait_for(std::string what) {
  const bool draining = progress_.step == Step::drain;
  const double limit = draining ? policy_.drain_seconds : context_.step_timeout.count();
  if (limit > 0 && static_cast<double>(context_.now - progress_.since) > limit) {
    return fail(std::move(what));
  }
  progress_.waiting_for = std::move(what);
}

void Steps::fail(std::string waiting_for) {
  progress_.waiting_for = std::move(waiting_for);
  progress_.failed = true;
  if (!progress_.is_upgrade()) {
    fail_profile(node_, progress_.modes, "it has waited too long for " + progress_.waiting_for);
    if (!progress_.committed) progress_.end(node_);
  } else if (!progress_.committed) {
    progress_.uncordon(node_);
    node_.labels.erase(names::agent_paused);
  }
}

void Steps::finish() {
  progress_.end(node_);
  if (!progress_.is_upgrade()) {
    node_.annotations.erase(names::profile_failure);
    // If the label names another profile by now, the next pass takes that one on.
    const bool current = node_.label(names::profile) == progress_.profile;
    set_or_erase(node_.labels, names::profile_state, current ? "success" : "");
  } else if (progress_.target.empty()) {
    withdraw_driver(node_, context_.config);
  } else {
    node_.labels[names::upgrade_state] = states::upgraded;
  }
}

void Steps::work() {
  switch (progress_.step) {
    case Step::drain:
      return drain();
    case Step::stop:
      return stop();
    case Step::reboot:
      return reboot();
    case Step::unload:
      return unload();
    case Step::load:
      return load();
    default:
      break;
  }
  const bool has_driver = !node_.has(version_label_) || context_.loaded(node_);
  if (!has_driver || work_.agent(node_) != NodeWork::Agent::ready) {
    return wait_for("the agent to be ready");
  }
  if (progress_.step == Step::start) return start();
  if (progress_.step == Step::partition) return partition();
  return progress_.step == Step::verify ? verify() : test();
}

void Steps::drain() {
  if (!has_upgrade_taint(node_)) {
    // The pods are looked at only after the taint is in force.
    progress_.cordon(node_);
    return;
  }
  std::string remaining = work_.drain(node_, {.evict = may_evict(), .reboot = may_reboot()});
  if (remaining.empty()) {
    return enter(progress_.is_upgrade() || progress_.reloading ? Step::stop : Step::partition);
  }
  if (may_evict()) return wait_for(std::move(remaining));
  progress_.end(node_);
  node_.labels[names::upgrade_state] = states::waiting;
}

void Steps::stop() {
  if (work_.agent(node_) != NodeWork::Agent::absent) return wait_for("the agent to stop");
  // A pod may have been bound just as the taint came, or may tolerate the taint.
  if (!work_.drain(node_, {.reboot = may_reboot()}).empty()) return enter(Step::drain);

  // KMM cannot reload the host's own driver.
  if (progress_.reloading && progress_.target.empty()) return enter(Step::reboot);
  if (progress_.reloading && progress_.target != context_.target(node_)) {
    // KMM loads only the Module's revision, which has changed. The upgrade therefore comes first.
    if (!progress_.is_upgrade()) return progress_.end(node_);
    progress_.reloading = false;
  }
  node_.labels.erase(version_label_);
  enter(may_reboot() ? Step::reboot : Step::unload);
}

void Steps::reboot() {
  if (node_.boot_id == progress_.boot_id) {
    // A node that reboots long after we gave up would surprise its administrator.
    const bool asks = may_reboot() && !progress_.failed;
    asks ? work_.request_reboot(node_) : work_.end_reboot(node_);
    return wait_for(may_reboot() ? "the node to reboot" : "an administrator to reboot the node");
  }
  work_.end_reboot(node_);
  if (!node_.ready) return wait_for("the node to be ready");
  enter(node_.has(version_label_) ? Step::start : Step::unload);
}

void Steps::unload() {
  // Seeing the ready label go is what makes its return mean the new driver.
  const auto worker = work_.kmm_worker(node_);
  if (context_.module_loads_driver && (node_.has(context_.config.ready_label()) || worker)) {
    return wait_for("KMM to unload the driver" + worker.value_or(""));
  }
  if (work_.agent(node_) != NodeWork::Agent::absent) return wait_for("the agent to stop");
  progress_.target = context_.target(node_);
  enter(progress_.target.empty() ? Step::start : Step::load);
}

void Steps::load() {
  if (context_.loaded(node_)) return enter(Step::start);
  if (progress_.target != context_.target(node_)) return enter(Step::stop);
  // KMM's pods that pull and build tolerate no taint, and this may be the cluster's only node. It
  // offers no GPU meanwhile.
  const bool exists = work_.image_exists(node_);
  exists ? progress_.cordon(node_) : progress_.uncordon(node_);
  wait_for(fmt::format("KMM to {}load {}{}", exists ? "" : "build and ", progress_.target,
                       work_.kmm_worker(node_).value_or("")));
}

void Steps::start() {
  // Once KMM has unloaded its driver, nothing but a reboot loads the host's own.
  if (!node_.has(version_label_) && progress_.gpus > 0 && work_.offered_gpus(node_) == 0) {
    return wait_for("the node to offer a GPU; load the host's driver or reboot the node");
  }
  enter(Step::partition);
}

void Steps::partition() {
  using Answer = kube::PartitionResult::Outcome;
  if (!node_.annotations.contains(kube::PartitionRequest::annotation))
    return enter(Step::partition);
  const auto result = answer_on<kube::PartitionRequest, kube::PartitionResult>(node_);
  const std::string wanted = describe_modes(progress_.modes);
  if (!result) return wait_for("the agent to set the partition modes " + wanted);
  const auto modes = kube::read_message<kube::PartitionModes>(node_.annotations);
  const bool applied = result->outcome == Answer::applied;
  if (applied && modes && has_modes(modes->cards, progress_.modes)) return enter(Step::verify);
  if (result->outcome == Answer::reload_needed && !std::exchange(progress_.reloading, true)) {
    return enter(Step::drain);
  }
  const std::string cause = applied ? "the cards read back in other modes" : result->message;
  if (progress_.is_upgrade()) {
    return fail(fmt::format("the partition modes {} to be restored: {}", wanted, cause));
  }
  // The agent offers the cards as they are now, so the node can go back to work.
  progress_.end(node_);
  fail_profile(node_, progress_.modes, cause);
}

void Steps::verify() {
  if (const std::int64_t gpus = work_.offered_gpus(node_); gpus < progress_.gpus) {
    return wait_for(fmt::format("{} GPUs; the node offers {}", progress_.gpus, gpus));
  }
  const auto& runner = context_.config.test_runner;
  if (progress_.is_upgrade() && runner && selects(runner->selector, node_.labels)) {
    return enter(Step::test);
  }
  finish();
}

void Steps::test() {
  if (!context_.config.test_runner) return finish();
  if (!node_.annotations.contains(kube::TestRequest::annotation)) return enter(Step::test);
  const auto result = answer_on<kube::TestRequest, kube::TestResult>(node_);
  if (!result) return wait_for("the test of its GPUs");
  if (result->verdict == Verdict::pass) return finish();
  fail(fmt::format("its GPUs to pass the test, whose verdict is {} and whose action is {}: {}{}",
                   to_string(result->verdict), result->action.empty() ? "none" : result->action,
                   result->message.substr(0, 400),
                   result->record.empty() ? "" : "; the record is " + result->record));
}

}  // namespace gpuyard::kube_operator
