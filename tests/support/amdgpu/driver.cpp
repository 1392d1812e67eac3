#include "support/amdgpu/driver.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "support/amdgpu/metrics_tables.hpp"

namespace gpuyard::testing {
namespace {

using enum AmdFamily;

constexpr unsigned memory_top_mhz = 1300;
constexpr unsigned overclock_mhz = 2900;

struct Chip {
  std::uint16_t device_id;
  unsigned gfx_target_version;
  std::vector<unsigned> levels;
};

Chip chip_of(AmdFamily family) {
  const std::vector<Chip> chips{
      {0x740f, 90010, {500, 1700}},  {0x74a1, 90402, {500, 2100}},
      {0x75a3, 90500, {500, 2400}},  {0x73ff, 100302, {500, 2700}},
      {0x747e, 110001, {500, 2254}}, {0x7550, 120001, {500, 2070}},
      {0x15bf, 110003, {800, 2700}}, {0x67df, 80003, {300, 600, 900, 1145, 1215, 1257, 1300, 1366}},
      {0x74b5, 90402, {500, 2100}},  {0x74a1, 90402, {500, 2100}}};
  return chips.at(static_cast<std::size_t>(family));
}

}  // namespace

AmdgpuDriver::AmdgpuDriver(AmdFamily family)
    : family_(family), levels_(chip_of(family).levels), limits_{levels_.front(), levels_.back()} {
  now_ = {.range = limits_,
          .staged = is_instinct() ? Range{} : limits_,
          .forced = limits_,
          .memory_max = memory_top_mhz};
}

bool AmdgpuDriver::is_instinct() const {
  return family_ == mi200 || family_ == mi300 || family_ == mi355 || family_ == mi300_vf ||
         family_ == AmdFamily::mi300x;
}

AmdCard AmdgpuDriver::card() const {
  if (family_ == AmdFamily::mi300x) return testing::mi300x(partitions.compute);
  const Chip chip = chip_of(family_);
  return {.device_id = chip.device_id, .gfx_target_version = chip.gfx_target_version};
}

std::vector<std::string> AmdgpuDriver::files() const {
  std::vector<std::string> names{"power_dpm_force_performance_level", "pp_od_clk_voltage",
                                 "pp_dpm_sclk", "gpu_busy_percent"};
  if (family_ != polaris) names.emplace_back("gpu_metrics");
  if (family_ == AmdFamily::mi300x) {
    for (auto& name : AmdgpuPartitions::files()) names.push_back(std::move(name));
  }
  return names;
}

AmdgpuDriver::Settings AmdgpuDriver::settings() const {
  Settings all = now_;
  if (all.staged.min == 0) all.staged.min = all.range.min;
  if (all.staged.max == 0) all.staged.max = all.range.max;
  return all;
}

unsigned AmdgpuDriver::allowed_mhz() const {
  return std::min(now_.range.max, now_.forced.max);
}

bool AmdgpuDriver::throttled() const {
  return activity > 0 && power_limited_mhz != 0 && power_limited_mhz < allowed_mhz();
}

unsigned AmdgpuDriver::core_mhz() const {
  if (activity == 0) return 132;  // deep sleep ignores every limit
  if (throttled()) return power_limited_mhz;
  return sagging_mhz != 0 ? sagging_mhz : allowed_mhz();
}

int AmdgpuDriver::write_level(const std::string& level) {
  if (level == now_.level) return 0;
  const bool by_range = level == "manual" || level == "perf_determinism";
  const bool mi300_family = is_instinct() && family_ != mi200;
  if (level == "perf_determinism" && !is_instinct()) return EINVAL;
  if (mi300_family && !by_range && level != "auto") return EINVAL;

  Range wanted = limits_;
  if (level == "high" || level == "profile_peak") {
    wanted.min = limits_.max;
  } else if (level == "low") {
    wanted.max = limits_.min;
  } else if (level == "profile_standard") {
    wanted.min = wanted.max = limits_.max * 3 / 4;
  } else if (!by_range && level != "auto") {
    return EINVAL;
  }
  if (now_.level == "perf_determinism") now_.range.max = limits_.max;
  now_.level = level;
  if (by_range) return 0;  // these levels alone change no clock
  (is_instinct() ? now_.range : now_.forced) = wanted;
  if (family_ == phoenix) now_.range = now_.staged = limits_;
  if (mi300_family) now_.memory_max = memory_top_mhz, staged_memory_ = 0;
  return 0;
}

int AmdgpuDriver::write_mask(const std::vector<std::string_view>& indices) {
  if (now_.level != "manual" || is_instinct() || indices.empty()) return EINVAL;
  Range wanted{limits_.max, limits_.min};
  for (const auto text : indices) {
    const auto index = parse_integer<std::size_t>(text);
    if (!index) return EINVAL;
    const unsigned mhz = levels_[std::min(*index, levels_.size() - 1)];
    wanted = {std::min(wanted.min, mhz), std::max(wanted.max, mhz)};
  }
  now_.forced = wanted;
  return 0;
}

int AmdgpuDriver::stage(bool top, unsigned mhz) {
  const unsigned most = family_ == rdna2 || family_ == rdna3 ? overclock_mhz : limits_.max;
  if (is_instinct() ? (top ? mhz > most : mhz < limits_.min) : (mhz < limits_.min || mhz > most)) {
    return EINVAL;
  }
  if (family_ == rdna2 && (top ? mhz < now_.staged.min : mhz > now_.staged.max)) return EINVAL;
  (top ? now_.staged.max : now_.staged.min) = mhz;
  return 0;
}

int AmdgpuDriver::commit() {
  Range wanted = now_.staged = settings().staged;
  if (now_.level == "perf_determinism") wanted.min = limits_.min;
  if (is_instinct() && now_.level == "manual" ? wanted.min >= wanted.max
                                              : wanted.min > wanted.max) {
    return EINVAL;
  }
  now_.range = wanted;
  if (staged_memory_ != 0) now_.memory_max = staged_memory_;
  return 0;
}

int AmdgpuDriver::write_overdrive(const std::vector<std::string_view>& command) {
  const bool manual = now_.level == "manual" || now_.level == "perf_determinism";
  if (command.empty() || ((is_instinct() || family_ == phoenix) && !manual)) return EINVAL;
  if (command.size() == 1 && command[0] == "c") return commit();
  // RDNA 4 takes only an offset, and GCN only points with a voltage.
  if (command.size() != 3 || family_ == rdna4 || family_ == polaris) return EINVAL;
  const auto mhz = parse_integer<unsigned>(command[2]);
  if (!mhz || (command[1] != "0" && command[1] != "1")) return EINVAL;
  if (command[0] == "s") return stage(command[1] == "1", *mhz);
  if (command[0] != "m" || command[1] != "1" || family_ != mi300 || *mhz > memory_top_mhz) {
    return EINVAL;
  }
  staged_memory_ = *mhz;
  return 0;
}

int AmdgpuDriver::write(std::string_view file, std::string_view text) {
  if (family_ == mi300_vf) return EINVAL;
  if (file.ends_with("_partition")) return partitions.write(file, text);
  if (file == "power_dpm_force_performance_level") return write_level(std::string(trim(text)));
  if (file == "pp_od_clk_voltage") return write_overdrive(words(text));
  return file == "pp_dpm_sclk" ? write_mask(words(text)) : EACCES;
}

std::string AmdgpuDriver::overdrive_table() const {
  if (family_ == rdna4)
    return "OD_SCLK_OFFSET:\n0Mhz\nOD_RANGE:\nSCLK_OFFSET:    -500Mhz       1000Mhz\n";
  if (family_ == polaris) return "OD_SCLK:\n0:  300MHz  750mV\n1:  600MHz  769mV\n";
  // Instinct shows what holds, and the others what is staged.
  const Range shown = is_instinct() ? now_.range : now_.staged;
  std::string text = fmt::format("OD_SCLK:\n0: {}Mhz\n1: {}Mhz\nOD_MCLK:\n0: 900Mhz\n1: {}MHz\n",
                                 shown.min, shown.max, now_.memory_max);
  if (is_instinct()) return text;
  return text + std::string(3, '\0') +
         fmt::format("OD_RANGE:\nSCLK:     {}Mhz       {}Mhz\n", limits_.min,
                     family_ == phoenix ? limits_.max : overclock_mhz);
}

std::string AmdgpuDriver::level_table() const {
  if (family_ != polaris) {
    const Range ends = is_instinct() ? now_.range : limits_;
    return fmt::format("{}: {}Mhz \n1: {}Mhz *\n2: {}Mhz \n", family_ == rdna4 ? "S" : "0",
                       ends.min, core_mhz(), ends.max);
  }
  std::string text;
  for (std::size_t index = 0; index < levels_.size(); ++index) {
    const bool current = levels_[index] == std::max(core_mhz(), limits_.min);
    text += fmt::format("{}: {}Mhz {}\n", index, levels_[index], current ? "*" : "");
  }
  return text;
}

std::string AmdgpuDriver::metrics_table() {
  const auto fill = [this](auto& table) {
    table.hotspot = static_cast<metrics::U16>(40 + activity / 3);
    table.memory_heat = 38;
    table.activity = static_cast<metrics::U16>(activity);
    table.power = static_cast<metrics::U16>(130 + activity * core_mhz() / 340);
    table.memory = static_cast<metrics::U16>(now_.memory_max);
  };
  if (!is_instinct() || family_ == mi200) {
    auto table = metrics::blank<metrics::V1dot3>(1, 3);
    fill(table);
    table.core = static_cast<metrics::U16>(core_mhz());
    table.throttle = throttled() ? 1 : 0;
    return metrics::bytes_of(table);
  }
  auto table = metrics::blank<metrics::V1dot6>(1, 6);
  fill(table);
  std::ranges::fill(table.core, core_mhz());
  table.cycles = cycles_ += 10;
  table.power_cycles = throttled_cycles_ += throttled() ? 5 : 0;
  table.prochot = table.socket_cycles = table.regulator_cycles = table.hbm_cycles = 7;
  table.energy = energy_ += 65536;
  return metrics::bytes_of(table);
}

std::string AmdgpuDriver::read(std::string_view file) {
  if (file == "power_dpm_force_performance_level") return now_.level + '\n';
  if (file.ends_with("_partition")) return partitions.read(file);
  if (file == "pp_od_clk_voltage") return overdrive_table();
  if (file == "pp_dpm_sclk") return level_table();
  return file == "gpu_metrics" ? metrics_table() : fmt::format("{}\n", activity);
}

std::ostream& operator<<(std::ostream& stream, const AmdgpuDriver::Settings& settings) {
  return stream << fmt::format("{} {}-{}, staged {}-{}, forced {}-{}, memory {}", settings.level,
                               settings.range.min, settings.range.max, settings.staged.min,
                               settings.staged.max, settings.forced.min, settings.forced.max,
                               settings.memory_max);
}

}  // namespace gpuyard::testing
