#include "prove/burn_watch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/json_fields.hpp"
#include "base/text.hpp"
#include "health/judge.hpp"
#include "node/query.hpp"
#include "node/sensors.hpp"
#include "prove/check.hpp"
#include "prove/figures.hpp"
#include "prove/hardware.hpp"
#include "prove/targets.hpp"

namespace gpuyard::proving {
namespace {

void worsen(CheckResult& result, Verdict verdict, const std::string& cause) {
  if (verdict <= result.verdict) return;
  result.verdict = verdict;
  result.detail = cause + "; " + result.detail;
}

}  // namespace

void BurnLog::add(const Sample& sample) {
  judge_.add(sample);
  watch_.add(sample);
}

void BurnLog::judge(CheckResult& result, Diagnosis known) const {
  const GpuVerdict seen = judge_.verdict();
  const auto hot_share = watch_.hot_share();
  std::vector<std::string> facts;
  const auto state = [&](std::string_view name, std::optional<double> value, const char* unit) {
    facts.push_back(value ? fmt::format("{} {:.0f}{}", name, *value, unit)
                          : fmt::format("{} not reported", name));
  };
  state("peak temperature", seen.peak_temperature_c, " °C");
  state("peak power", seen.peak_power_w, " W");
  if (seen.peak_power_w && power_limit_w_) {
    facts.back() += fmt::format(", which is {} of its limit of {:.0f} W",
                                percent(*seen.peak_power_w / *power_limit_w_), *power_limit_w_);
  } else {
    state("power limit", power_limit_w_, " W");
  }
  state("throttling by heat", hot_share ? std::optional(100 * *hot_share) : std::nullopt, "%");
  state("corrected memory errors", seen.new_ecc_corrected, "");
  state("PCIe replays", seen.new_pcie_replays, "");
  if (watch_.has_stuck_flag())
    facts.emplace_back("a throttle flag was set throughout, even at idle, and was not counted");
  result.detail += "; " + join(facts, ", ");

  health::merge(known, diagnosis());
  const health::GpuHealth health = health::health_of(known, gpu_);
  worsen(result, health.verdict, "the GPU " + health.reason);
}

BurnWatch::BurnWatch(const Root& root, const std::vector<Gpu>& gpus) {
  if (gpus.empty()) return;
  const auto settings =
      node::query_gpus(node::settings_query, root, gpus, Deadline::after(Seconds(10)));
  for (std::size_t index = 0; index < gpus.size(); ++index) {
    const auto known = settings.at(index).map(from_json<node::GpuSettings>).value_or({});
    logs_.emplace_back(gpus[index].pci, known.power_cap_w);
  }
  const auto log = [this](std::size_t gpu, const Sample& sample) {
    const std::scoped_lock lock(mutex_);
    logs_[gpu].add(sample);
  };
  sampler_.emplace(root, gpus, SamplerOptions{Seconds(0.2), 0, log});
  sampler_->wait_for_first_samples(Deadline::after(Seconds(5)));
}

void BurnWatch::judge_device(const Proof& proof, const DeviceInfo& device,
                             CheckResult& result) const {
  if (device.device_class != DeviceClass::gpu) return;
  const Gpu* gpu = gpu_of(proof.inventory, device);
  const auto log = gpu ? std::ranges::find(logs_, gpu->pci, &BurnLog::gpu) : logs_.end();
  if (log == logs_.end())
    worsen(result, Verdict::unknown, "it could not be watched, since the inventory lacks it");
  else
    log->judge(result, proof.diagnosis);
}

void BurnWatch::stop() {
  if (sampler_) sampler_->stop();
}

void BurnWatch::judge(Proof& proof) {
  const std::scoped_lock lock(mutex_);
  for (const BurnLog& log : logs_) health::merge(proof.diagnosis, log.diagnosis());
  for (CheckResult& result : proof.checks) {
    if (!find_check(result.name).watched || result.nic) continue;
    for (const DeviceId& id : devices_of(result)) judge_device(proof, device_of(proof, id), result);
  }
}

}  // namespace gpuyard::proving
