#pragma once

#include <array>
#include <bitset>
#include <optional>
#include <string>
#include <string_view>

#include "gpuyard/reading.hpp"

namespace gpuyard {

/// This struct lists the reasons why a GPU lowers its own clock.
struct Throttle {
  enum Cause : std::size_t {
    power,  ///< The GPU has reached a limit of power or current.
    thermal,
    memory_thermal,
    regulator_thermal,
    hardware,  ///< The board has given a signal, such as PROCHOT or the power brake.
    sync_boost,
    other,
  };
  static constexpr std::size_t count = other + 1;
  using Set = std::bitset<count>;
};

/// Returns the enumerator's name.
std::string_view to_string(Throttle::Cause cause);

/// A sample describes one GPU at one moment. What the GPU does not report is empty, never zero.
struct Sample {
  using Value = std::optional<double>;

  double seconds = 0;  ///< The time counts from the sampler's start, on the monotonic clock.
  std::optional<Absence> absence;  ///< This says why no sensor was read.

  Value core_mhz;  ///< This is the clock of the slowest die that is awake.
  Value memory_mhz;
  Value activity_percent;
  Value memory_activity_percent;
  Value memory_used_bytes;
  Value encoder_percent;
  Value decoder_percent;
  Value temperature_c;  ///< This is AMD's edge sensor, or NVIDIA's GPU sensor.
  Value hotspot_temperature_c;
  Value memory_temperature_c;
  Value fan_percent;
  Value fan_rpm;
  Value power_w;
  Value energy_j;  ///< This is a running total, so only differences have a meaning.
  Value process_count;
  Value ecc_corrected;
  Value ecc_uncorrected;
  Value pcie_replays;
  Value pcie_recoveries;
  Value pcie_width;
  Value pcie_speed_gt_per_s;
  std::optional<std::string> performance_state;  ///< Examples are NVIDIA's "P0" and AMD's "auto".

  std::optional<Throttle::Set> throttling;  ///< These causes are active now.
  /// Some firmware leaves a cause set for good. This is true where the driver is known not to.
  bool throttling_is_exact = false;
  /// These are running totals by cause, which catch what happens between two samples.
  std::array<Value, Throttle::count> throttled_seconds;

  /// These finer readings are exported as metrics. Records and CSV files do not hold them.
  struct Details {
    Value pcie_traffic_mbit_per_s;
    Value pcie_replay_rollovers;
    Value pcie_naks_sent;
    Value pcie_naks_received;
    std::array<Value, 4> hbm_temperature_c;  ///< Each stack of memory has a sensor.
    /// The compute dies are listed in the order of the partitions that they belong to.
    std::array<Value, 8> die_activity_percent;
  };
  Details details;
};

}  // namespace gpuyard
