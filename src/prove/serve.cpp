// The part of a job that runs in the helper.

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "base/helper.hpp"
#include "device/list.hpp"
#include "health/pcie_speed.hpp"
#include "host/parse.hpp"
#include "prove/embedded_ptx.hpp"
#include "prove/host_link.hpp"
#include "prove/worker.hpp"

namespace gpuyard::proving {
namespace {

/// Pinned memory is then allocated beside the GPU, or copies would also measure the link between
/// the sockets. Where the job owns none of those CPUs, it stays where it is.
void move_to_numa_node(unsigned number) {
  const auto list =
      Root::live().text(fmt::format("/sys/devices/system/node/node{}/cpulist", number));
  cpu_set_t allowed;
  if (!list || ::sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t near;
  CPU_ZERO(&near);
  for (const unsigned cpu : host::parse_number_list(*list).value_or(std::vector<unsigned>())) {
    if (cpu < CPU_SETSIZE && CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &near);
  }
  if (CPU_COUNT(&near) > 0) ::sched_setaffinity(0, sizeof(near), &near);
}

void send(const StepReply& reply) {
  send_reply(to_json(reply));
}

volatile std::sig_atomic_t was_suspended = 0;

/// Reads each subject's links to the host. The best reading counts, since a link takes a moment to
/// leave its idle speed.
void observe_host_links(const StepRequest& step, std::vector<HostLink>& best) {
  for (std::size_t index = 0; index < best.size(); ++index) {
    const auto& gpu = step.subjects[index].gpu;
    if (!gpu) continue;
    HostLink link = read_host_link(Root::live(), *gpu);
    if (link.total_gt_per_s() >= best[index].total_gt_per_s()) best[index] = std::move(link);
  }
}

StepOutcome run_check(const JobRequest& job, const StepRequest& step,
                      std::map<DeviceId, Subject>& open_devices) {
  const Check& check = find_check(step.check);
  Trial trial{
      .nic = step.nic,
      .seconds = step.seconds,
      .report = [](double sample,
                   const std::string& method) { send({.sample = sample, .method = method}); },
      .smoke = job.smoke,
      .seed = job.seed,
      .pulse_phase = job.pulse_phase,
      .announce = [](const Activity& activity) { send({.activity = activity}); },
      .broken_libraries = job.broken_libraries};
  const bool copies = check.scope == Check::Scope::host_link || check.scope == Check::Scope::pair;
  std::vector<HostLink> links(step.subjects.size());
  for (const SubjectRequest& wanted : step.subjects) {
    Subject& subject = open_devices.try_emplace(wanted.id, wanted.id, wanted.limits).first->second;
    subject.under_load = nullptr;
    trial.subjects.push_back(&subject);
  }
  // The first subject drives a copy, and so times it.
  if (copies) trial.subject().under_load = [&] { observe_host_links(step, links); };

  CheckOutput output = check.run(trial);
  const bool sure = output.doubt.empty();
  StepOutcome outcome{.verdict = sure ? Verdict::pass : Verdict::unknown,
                      .detail = sure ? output.verified : output.doubt + "; " + output.verified,
                      .samples = std::move(output.samples),
                      .method = std::move(output.method),
                      .gaps = std::move(output.gaps),
                      .votes = std::move(output.votes)};
  if (check.scope == Check::Scope::host_link && !links.front().hops.empty()) {
    if (const auto& gpu = step.subjects.front().gpu) {
      outcome.diagnosis = health::judge_loaded_link(*gpu, links.front().hops);
    }
  }
  for (const HostLink& link : links) {
    if (!link.gb_per_s || !check.is_speed) continue;
    outcome.pcie_gb_per_s =
        std::min(*link.gb_per_s, outcome.pcie_gb_per_s.value_or(*link.gb_per_s));
    if (link.hidden_limit && check.scope == Check::Scope::host_link) {
      outcome.gaps.push_back({*link.hidden_limit, "Check the link on the hypervisor."});
    }
  }
  return outcome;
}

StepOutcome run_step(const JobRequest& job, const StepRequest& step,
                     std::map<DeviceId, Subject>& open_devices) try {
  was_suspended = 0;
  return run_check(job, step, open_devices);
} catch (const NotCovered& gap) {
  return {.verdict = std::nullopt, .gaps = {{gap.what(), gap.remedy}}};
} catch (const LeftOut& reason) {
  return {.verdict = std::nullopt, .detail = reason.what()};
} catch (const Timeout& error) {
  if (was_suspended == 0) return {Verdict::fail, error.what()};
  return {Verdict::unknown, fmt::format("{}, but the run was suspended meanwhile", error.what())};
} catch (const Unavailable& error) {
  return {Verdict::unknown, error.what()};
} catch (const OutOfDeviceMemory& error) {
  return {Verdict::unknown, fmt::format("{}; is the device in use?", error.what())};
} catch (const Error& error) {
  return {Verdict::fail, error.what()};
} catch (const std::bad_alloc&) {
  return {Verdict::unknown, "the host has too little free memory"};
}

}  // namespace

void serve_checks(const Json& request) {
  // A terminal and Slurm signal every process. The caller decides, and the helper ends with it.
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, SIG_IGN);
  std::signal(SIGCONT, [](int) { was_suspended = 1; });
  const auto job = from_json<JobRequest>(request);
  detail::restrict_process_to(job.visible_as);
  detail::use_precompiled(embedded_ptx());
  if (job.numa_node) move_to_numa_node(*job.numa_node);
  send({.pid = ::getpid()});
  std::map<DeviceId, Subject> open_devices;
  for (const StepRequest& step : job.steps) send({.outcome = run_step(job, step, open_devices)});
}

}  // namespace gpuyard::proving
