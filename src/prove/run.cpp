#include "prove/run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "base/text.hpp"
#include "clock_lock/requests.hpp"
#include "gpuyard/doctor.hpp"
#include "health/judge.hpp"
#include "health/load_watch.hpp"
#include "host/guard.hpp"
#include "node/host.hpp"
#include "prove/embedded_ptx.hpp"
#include "prove/gpu_count.hpp"
#include "prove/hardware.hpp"
#include "prove/judge.hpp"
#include "prove/mig.hpp"
#include "prove/rdma/ports.hpp"
#include "prove/targets.hpp"

namespace gpuyard::proving {
namespace {

constexpr Seconds watch_timeout{30};

/// Runs a call that may wait for a hung driver, and leaves it behind once the run is interrupted.
template <class T>
T unless_interrupted(const ProveOptions& options, std::function<T()> work) {
  host::GuardedCall<T> call(std::move(work));
  while (!call.wait(Deadline::after(Seconds(0.05)))) {
    if (options.interrupted && options.interrupted()) {
      throw Unavailable("the run was interrupted while it waited for the driver");
    }
  }
  return call.take();
}

/// The links' counters are watched under load, which says more than a second at rest.
Examination examine_node(const ProveOptions& options, std::optional<unsigned> expected_gpus) {
  const Deadline deadline = Deadline::after(Seconds(options.deadline_seconds));
  return unless_interrupted<Examination>(options, [root = options.root, deadline, expected_gpus] {
    return examine(root, deadline, {.expected_gpus = expected_gpus, .watch_counters = false});
  });
}

std::optional<ClockLock> lock_clocks(const ProveOptions& options, const Proof& proof) {
  if (!options.lock) return std::nullopt;
  std::vector<std::string> addresses;
  for (const Gpu& gpu : tested_gpus(proof)) addresses.push_back(to_string(gpu.pci));
  if (addresses.empty()) throw Unavailable("there is no GPU to test, and so none to lock");
  const auto gpus = choose_gpus(proof.inventory, join(addresses, ","), GpuUse::lock);
  return ClockLock(options.root, clock_lock::lock_requests(gpus, *options.lock));
}

/// A container may hide other processes, but not the load that they put on a GPU.
bool is_in_use(const Sample& sample, bool at_rest) {
  constexpr double busy_percent = 20;
  return sample.process_count > 0.0 || (at_rest && sample.activity_percent >= busy_percent);
}

bool is_of_a_nic(const Check* check) {
  return check->scope == Check::Scope::nic;
}

std::size_t count_failures(const Proof& proof) {
  return static_cast<std::size_t>(
      std::ranges::count(proof.checks, Verdict::fail, &CheckResult::verdict) +
      std::ranges::count(proof.diagnosis.findings, Severity::error, &Finding::severity));
}

bool is_result_of(const CheckResult& result, const CheckStep& step) {
  return result.name == step.check->name && devices_of(result) == step.devices;
}

}  // namespace

Run::Run(const ProveOptions& options)
    : options_(options),
      checks_(choose_checks(options)),
      peaks_(Peaks::load(options.peaks_file)),
      evidence_{.started = utc_timestamp(),
                .replayed = !options.root.is_live(),
                .inventory = {.host = node::read_host(options.root)},
                .level = options.level,
                .strict = options.strict,
                .seed = options.seed.value_or(std::random_device()() % 1'000'000)} {}

Proof Run::prove() {
  checkpoint();
  try {
    examine_and_test();
  } catch (const Error& error) {
    if (!interrupted()) {
      evidence_.error = error.what();
      checkpoint();
      throw;
    }
    evidence_.notes.emplace_back(error.what());  // the signal may have ended a helper too
  }
  return judged(interrupted());
}

void Run::examine_and_test() {
  auto [inventory, diagnosis] = examine_node(options_, options_.expect_gpus);
  if (!inventory.host.name) inventory.host = evidence_.inventory.host;
  evidence_.inventory = std::move(inventory);
  evidence_.diagnosis = std::move(diagnosis);
  if (evidence_.replayed) {
    for (const Gpu& gpu : evidence_.inventory.gpus) {
      evidence_.untested.push_back({gpu.pci, "the node is replayed from a snapshot"});
    }
    return;
  }
  checkpoint_if_failures_changed();
  find_targets();
  test_under_watch();
  // The load may have brought a link down, or made the driver log a fault.
  if (!tested_gpus(evidence_).empty() && !interrupted()) {
    health::merge(evidence_.diagnosis, examine_node(options_, std::nullopt).diagnosis);
  }
}

void Run::find_targets() {
  const auto list = unless_interrupted<DeviceList>(
      options_, [inventory = evidence_.inventory, seconds = options_.deadline_seconds] {
        DeviceList found = probe_devices(seconds);
        list_mig_instances(inventory, seconds, found);
        prefer_cuda_by_embedded_ptx(found);
        return found;
      });
  evidence_.devices = choose_devices(list, options_);
  evidence_.untested =
      find_untested(evidence_.inventory, list, evidence_.devices, options_.devices);
  evidence_.notes.insert(evidence_.notes.end(), list.notes.begin(), list.notes.end());
  count_against_expectations(options_, list, evidence_);
}

void Run::test_under_watch() {
  std::optional<ClockLock> lock = lock_clocks(options_, evidence_);
  const std::vector<Gpu> gpus = tested_gpus(evidence_);
  std::optional<Measurement> monitor;
  if (!gpus.empty()) {
    monitor.emplace(options_.root, gpus, lock ? lock->gpus() : std::vector<LockedGpu>());
    // Until the measurement ends, a checkpoint knows the locks from here.
    MeasurementResult& so_far = evidence_.clocks.emplace(MeasurementResult{});
    for (std::size_t index = 0; index < gpus.size(); ++index) {
      if (is_in_use(monitor->sampler().latest(index), true))
        evidence_.busy.push_back(gpus[index].pci);
      if (lock) so_far.gpus.push_back({gpus[index], lock->gpus().at(index)});
    }
  }
  run_checks();
  if (monitor) {
    const MeasurementResult& clocks = evidence_.clocks.emplace(monitor->finish());
    health::merge(evidence_.diagnosis, clocks.diagnosis);
    // Our own processes have ended by now, so any other came during the checks.
    for (const MeasuredGpu& measured : clocks.gpus) {
      if (!measured.samples.empty() && is_in_use(measured.samples.back(), false)) {
        evidence_.busy.push_back(measured.gpu.pci);
      }
    }
  }
  checkpoint_if_failures_changed();
  if (!lock) return;
  try {
    lock->release();
  } catch (const Error& error) {
    evidence_.restore_failure = error.what();  // the results are still worth their record
  }
  evidence_.notes.insert(evidence_.notes.end(), lock->warnings().begin(), lock->warnings().end());
}

void Run::run_checks() {
  rdma::PortChoice ports;
  if (std::ranges::any_of(checks_, is_of_a_nic)) {
    ports = rdma::choose_ports(options_.root, evidence_.inventory, options_.nics);
    evidence_.notes.insert(evidence_.notes.end(), ports.notes.begin(), ports.notes.end());
  }
  evidence_.nics_only = std::ranges::all_of(checks_, is_of_a_nic);
  const std::vector<CheckJob> jobs =
      plan_jobs(evidence_.inventory, evidence_.devices, checks_, ports.chosen);
  Workers& workers =
      workers_.emplace(options_, evidence_, jobs, [this] { checkpoint_if_failures_changed(); });
  std::size_t steps = 0;
  for (const CheckJob& job : jobs) steps += job.steps.size();
  if (options_.progress && steps > 0) {
    options_.progress(fmt::format("Running {} on {}", counted(steps, "check"),
                                  counted(evidence_.devices.size(), "device")));
  }

  const auto watched = std::ranges::find(jobs, true, &CheckJob::watched);
  const std::vector<CheckJob> short_jobs(jobs.begin(), watched);
  run_stage(short_jobs, workers);
  if (watched == jobs.end() || interrupted()) return;
  // The smoke level's load is too short for sensors to say anything about it.
  if (options_.level != ProveLevel::smoke)
    burn_watch_.emplace(options_.root, tested_gpus(evidence_));
  run_stage({watched, jobs.end()}, workers);
  if (burn_watch_) burn_watch_->stop();
}

void Run::run_stage(const std::vector<CheckJob>& jobs, Workers& workers) {
  if (jobs.empty()) return;
  checkpoint();
  const Inventory& inventory = evidence_.inventory;
  std::optional<health::LoadWatch> watch;
  if (!inventory.gpus.empty() || !inventory.nics.empty()) {
    watch.emplace(options_.root, inventory, Deadline::after(watch_timeout));
  }
  run_together(jobs, [&](const CheckJob& job) { workers.run(job); });
  if (!jobs.front().watched) repeat_slow_copies(jobs, workers);
  if (!watch) return;
  for (const auto& [pid, killed] : workers.processes()) {
    watch->add_worker(pid);
    if (killed) watch->note_killed(pid);
  }
  health::merge(evidence_.diagnosis, watch->finish(Deadline::after(watch_timeout)));
  checkpoint_if_failures_changed();
}

// Copies may share a link that the inventory does not show. So a slow one is measured again with
// nothing beside it, before it fails.
void Run::repeat_slow_copies(const std::vector<CheckJob>& jobs, Workers& workers) {
  if (count_gpus(evidence_.inventory, evidence_.devices) < 2) return;
  const Proof so_far = judged(false);
  for (CheckJob job : jobs) {
    std::erase_if(job.steps, [&](const CheckStep& step) {
      const Check::Scope scope = step.check->scope;
      return (scope != Check::Scope::host_link && scope != Check::Scope::pair) ||
             std::ranges::none_of(so_far.checks, [&](const CheckResult& result) {
               return result.verdict == Verdict::fail && result.value && is_result_of(result, step);
             });
    });
    workers.run(job);
  }
}

Proof Run::judged(bool unfinished) {
  Proof proof = evidence_;
  proof.interrupted = unfinished;
  if (workers_) workers_->add_results_to(proof);
  if (burn_watch_) burn_watch_->judge(proof);
  judge_speeds(proof, peaks_);
  conclude(proof);
  proof.seconds = watch_.seconds();
  return proof;
}

void Run::checkpoint() {
  if (!options_.checkpoint) return;
  const Proof proof = judged(true);
  saved_failures_ = count_failures(proof);
  options_.checkpoint(proof);
}

void Run::checkpoint_if_failures_changed() try {
  if (!options_.checkpoint) return;
  const std::scoped_lock lock(checkpoint_mutex_);
  if (count_failures(judged(true)) != saved_failures_) checkpoint();
} catch (const Error&) {
  return;  // a full disk is no result of the running check, and the last save will report it
}

}  // namespace gpuyard::proving
