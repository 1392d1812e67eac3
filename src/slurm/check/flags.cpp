// Flags= decides which of the *_VISIBLE_DEVICES variables a job gets.

#include <fmt/format.h>

#include <set>

#include "base/text.hpp"
#include "node/vendor.hpp"
#include "slurm/check/review.hpp"

namespace gpuyard::slurm {
namespace {

using Flags = std::set<std::string>;

const Flags environment_flags{"amd_gpu_env", "nvidia_gpu_env", "intel_gpu_env", "opencl_env",
                              "no_gpu_env"};
const Flags other_flags{"countonly", "explicit", "one_sharing", "all_sharing", "env_uuid"};

std::string text_of(const Flags& flags) {
  return flags.empty() ? "none" : join({flags.begin(), flags.end()}, ",");
}

/// The line's environment flags; nothing if it has one that Slurm does not know.
std::optional<Flags> read_flags(Review& review, const ResourceLine& line) {
  Flags found;
  const Setting* setting = line.statement->find("flags");
  if (setting == nullptr) return found;
  const std::string value = to_lower(setting->value);
  for (const auto piece : split(value, ',')) {
    const std::string flag(piece);
    if (environment_flags.contains(flag)) found.insert(flag);
    if (flag.empty() || environment_flags.contains(flag) || other_flags.contains(flag)) continue;
    review.error(setting->place, "flag-unknown", fmt::format("Slurm has no flag '{}'", flag),
                 "Slurm ignores it silently, and may set every vendor's variable.",
                 "Write " +
                     (line.units.empty() ? "amd_gpu_env or nvidia_gpu_env"
                                         : vendor_flag(line.units[0].gpu->vendor)) +
                     '.');
    return std::nullopt;
  }
  if (found.contains("no_gpu_env") && found.size() > 1) {
    review.error(setting->place, "flags-differ",
                 "no_gpu_env is combined with another environment flag", slurmd_stops,
                 "Remove no_gpu_env.");
  }
  return found;
}

void check_vendor(Review& review, const ResourceLine& line, const Flags& flags, Vendor vendor) {
  const std::string wanted = vendor_flag(vendor);
  if (flags.contains(wanted)) return;
  const bool constrained = review.constrains_devices().value_or(false);
  const Setting* setting = line.statement->find("flags");
  // With all variables set, AMD's runtime filters twice. Confinement hides that, by numbering from
  // 0.
  const bool harmless =
      constrained || (flags.empty() && node::traits_of(vendor).visibility.size() < 2);
  review.report(setting != nullptr ? setting->place : line.place(), "vendor-flag-missing",
                harmless ? Severity::warning : Severity::error,
                fmt::format("the line has no {}; its flags are {}", wanted, text_of(flags)),
                flags.empty() ? "Slurm sets every vendor's variable. Unless devices are confined, "
                                "AMD's runtime then filters twice, and finds no GPU."
                              : "A job is not told which GPU is its own.",
                fmt::format("Put Flags={} on every line.", wanted));
}

void check_confinement(Review& review, std::size_t vendors) {
  const auto constrained = review.constrains_devices();
  if (constrained.value_or(false) || review.inventory.gpus.empty()) return;
  if (!review.slurm_conf && vendors < 2) {
    return review.diagnosis.not_covered.push_back(
        {.id = "devices-unconstrained",
         .reason = {Absence::Cause::missing, "slurm.conf and cgroup.conf were not read"},
         .remedy = "Pass --slurm-conf FILE."});
  }
  Place place = review.gpus_place();
  std::string evidence = "no cgroup.conf was found beside slurm.conf";
  if (review.cgroup_conf && review.slurm_conf) {
    const bool has_plugin = review.has_cgroup_plugin();
    const ConfigFile& file = has_plugin ? *review.cgroup_conf : *review.slurm_conf;
    const Setting* setting = global_setting(file, has_plugin ? "constraindevices" : "taskplugin");
    place = setting != nullptr ? setting->place : Place{file.path};
    evidence =
        has_plugin
            ? "cgroup.conf does not have ConstrainDevices=yes, or its CgroupPlugin is disabled"
            : "TaskPlugin does not list task/cgroup, without which ConstrainDevices does nothing";
  }
  review.report(
      place, "devices-unconstrained",
      constrained && vendors > 1 ? Severity::error : Severity::warning, evidence,
      vendors > 1 ? "Unconfined, both vendors share one numbering, and jobs select the wrong GPU."
                  : "A job can open every GPU.",
      "Put ConstrainDevices=yes in cgroup.conf, and TaskPlugin=task/cgroup in slurm.conf.");
}

}  // namespace

void check_flags(Review& review) {
  // A line without environment flags takes those of the line before.
  std::optional<Flags> current;
  std::set<Vendor> vendors;
  std::set<Vendor> judged;
  for (const ResourceLine& line : review.gpus) {
    for (const Schedulable& one : line.units) vendors.insert(one.gpu->vendor);
    const auto flags = read_flags(review, line);
    if (!flags) continue;
    if (current && !flags->empty() && *flags != *current) {
      review.error(line.statement->find("flags")->place, "flags-differ",
                   fmt::format("its flags are {}, and those of the line before are {}",
                               text_of(*flags), text_of(*current)),
                   slurmd_stops,
                   "Give all of a node's GPUs the same flags; with both vendors, "
                   "Flags=amd_gpu_env,nvidia_gpu_env.");
    }
    if (!current || !flags->empty()) current = flags;
    for (const Schedulable& one : line.units) {
      if (review.auto_detect == nullptr && judged.insert(one.gpu->vendor).second)
        check_vendor(review, line, *current, one.gpu->vendor);
    }
  }
  check_confinement(review, vendors.size());
}

}  // namespace gpuyard::slurm
