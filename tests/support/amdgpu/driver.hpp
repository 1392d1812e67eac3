#pragma once

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "support/amdgpu/partitions.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard::testing {

/// Only `mi300x` shows the files of its partition modes.
enum class AmdFamily {
  mi200,
  mi300,
  mi355,
  rdna2,
  rdna3,
  rdna4,
  phoenix,
  polaris,
  mi300_vf,
  mi300x
};

/// One synthetic GPU under amdgpu, with the rules and errors of Linux 6.12's power management.
class AmdgpuDriver {
 public:
  struct Range {
    unsigned min = 0;
    unsigned max = 0;

    bool operator==(const Range&) const = default;
  };

  /// All that a write can change, also what no file shows.
  struct Settings {
    std::string level = "auto";
    Range range;   ///< committed through pp_od_clk_voltage
    Range staged;  ///< what the next commit would take
    Range forced;  ///< by a level or a mask, on all but Instinct
    unsigned memory_max = 0;

    bool operator==(const Settings&) const = default;
  };

  explicit AmdgpuDriver(AmdFamily family);

  [[nodiscard]] AmdCard card() const;
  [[nodiscard]] std::vector<std::string> files() const;
  [[nodiscard]] std::string read(std::string_view file);

  /// Returns 0 or an errno.
  int write(std::string_view file, std::string_view text);

  [[nodiscard]] Settings settings() const;
  [[nodiscard]] unsigned core_mhz() const;

  AmdgpuPartitions partitions;
  unsigned activity = 0;
  unsigned power_limited_mhz = 0;  ///< holds a busy GPU down, and counts as throttling
  unsigned sagging_mhz = 0;        ///< holds it down with no reason given

 private:
  [[nodiscard]] bool is_instinct() const;
  [[nodiscard]] unsigned allowed_mhz() const;
  [[nodiscard]] bool throttled() const;
  int write_level(const std::string& level);
  int write_mask(const std::vector<std::string_view>& indices);
  int stage(bool top, unsigned mhz);
  int commit();
  int write_overdrive(const std::vector<std::string_view>& command);
  [[nodiscard]] std::string overdrive_table() const;
  [[nodiscard]] std::string level_table() const;
  std::string metrics_table();

  AmdFamily family_;
  std::vector<unsigned> levels_;
  Range limits_;
  Settings now_;  ///< on Instinct a staged end of 0 means the committed one
  unsigned staged_memory_ = 0;
  std::uint32_t cycles_ = 0xffffff00;  // both wrap within a test
  std::uint32_t throttled_cycles_ = 0xfffffff0;
  std::uint64_t energy_ = 1ULL << 40U;
};

std::ostream& operator<<(std::ostream& stream, const AmdgpuDriver::Settings& settings);

}  // namespace gpuyard::testing
