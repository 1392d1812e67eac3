#include "kube/agent/host/host_watch.hpp"

#include "base/text.hpp"
#include "health/judge.hpp"
#include "health/kernel_log.hpp"

namespace gpuyard::kube {

HostWatch::HostWatch(Root root, const AgentOptions& options)
    : root_(std::move(root)),
      poll_interval_(options.poll_interval),
      wants_samples_(options.allocator != Allocator::none || options.labels || options.condition ||
                     options.metrics_address) {}

bool HostWatch::scan_is_old() const {
  if (!scan_ || !scan_logger_.failure().empty()) return true;
  // A change of partitions takes several steps, so a scan that saw one begin is soon repeated. Each
  // scan of a hung GPU leaves a stuck thread behind, and starting a vendor's library is slow.
  const auto& gpus = scan_->inventory.gpus;
  const Seconds period(scan_->timed_out                             ? 1800
                       : hardware_was_changing_                     ? 1
                       : needs_vendor_library(gpus) || gpus.empty() ? 120
                                                                    : 15);
  return since_scan_began_.seconds() >= period.count();
}

void HostWatch::start_scan_if_due() {
  const std::size_t hardware = fingerprint(root_);
  const bool hardware_changed = scan_ && hardware != scanned_fingerprint_;
  if (!hardware_changed && !health_changed_ && !scan_is_old()) return;

  scanned_fingerprint_ = hardware;
  hardware_was_changing_ = hardware_changed;
  health_changed_ = false;
  since_scan_began_ = {};
  scanning_.emplace([root = root_, earlier = scan_] {
    return earlier ? scan_node(root, *earlier) : scan_node(root, {});
  });
}

void HostWatch::collect_scan() {
  if (!scanning_ || !scanning_->wait(Deadline::after(Seconds(1) - scanning_->age()))) return;
  auto call = std::move(*scanning_);
  scanning_.reset();
  scan_logger_.attempt([&] {
    scan_ = std::make_shared<const InventoryScan>(call.take());
    if (!wants_samples_) return;
    follow_scanned_gpus();
    subscribe_to_events();
  });
}

// AMD's faults show in its counters and in the kernel log, which a scan reads every few seconds.
// Scans through a vendor's library are rare, so such a driver's own events are watched as well.
void HostWatch::subscribe_to_events() {
  // A GPU that was lost comes back only through a reset or a reload, which ends its earlier faults.
  std::erase_if(events_, [&](const node::LogEvent& event) {
    return event.device && scan_->lost.contains(*event.device);
  });
  std::vector<Gpu> gpus = scan_->inventory.gpus;
  std::erase_if(gpus,
                [](const Gpu& gpu) { return gpu.units.empty() || !needs_vendor_library({gpu}); });
  if (subscription_ || gpus.empty() || !scan_->of_this_machine) return;
  events_logger_.attempt([&] { subscription_.emplace(root_, gpus, Deadline::after(Seconds(20))); });
}

Diagnosis HostWatch::judge_events() {
  const auto take = [&] {
    if (!subscription_) return;
    for (node::LogEvent& event : subscription_->take(Deadline::after(Seconds(0.001)))) {
      events_.push_back(std::move(event));
    }
  };
  if (subscription_ && !events_logger_.attempt(take)) subscription_.reset();
  health::LogTally tally(scan_->inventory);
  for (const node::LogEvent& event : events_) tally.add(event);
  return health::judge({.symptoms = tally.symptoms("")});
}

void HostWatch::follow_scanned_gpus() {
  std::vector<Gpu> gpus = scan_->inventory.gpus;
  std::erase_if(gpus, [](const Gpu& gpu) { return gpu.units.empty(); });
  std::string identity = std::to_string(scan_->lost.size());
  for (const Gpu& gpu : gpus) {
    identity += to_string(gpu.pci) + gpu.sysfs_path.value_or("");
    for (const Unit& unit : gpu.units) identity += join(device_files(gpu, unit), "");
  }
  if (sampler_ && identity == sampled_) return;

  // The helper is worth its memory only to keep a vendor's library out of this process.
  const bool in_process = !needs_vendor_library(gpus) || !scan_->of_this_machine;
  sampler_.emplace(
      root_, std::move(gpus),
      SamplerOptions{.interval = poll_interval_, .history = 0, .in_process = in_process});
  sampled_ = std::move(identity);
  subscription_.reset();
  sampler_->wait_for_first_samples(Deadline::after(Seconds(2)));
}

HostState HostWatch::poll() {
  if (!scanning_) start_scan_if_due();
  collect_scan();

  HostState state{scan_};
  if (sampler_) {
    health_changed_ = watch_.update(*sampler_) || health_changed_;
    for (std::size_t index = 0; const Gpu& gpu : sampler_->gpus()) {
      state.samples[gpu.pci] = sampler_->latest(index++);
    }
  }
  if (!scan_) return state;
  state.diagnosis = watch_.added_to(scan_->diagnosis);
  health::merge(state.diagnosis, judge_events());
  return state;
}

}  // namespace gpuyard::kube
