#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpuyard::testing {

/// The partition modes of one MI300X, with the rules and errors of Linux 6.13's amdgpu_gfx.c,
/// amdgpu_gmc.c and aqua_vanjaram.c.
struct AmdgpuPartitions {
  static std::vector<std::string> files();

  [[nodiscard]] std::string read(std::string_view file) const;

  /// Returns 0 or an errno.
  int write(std::string_view file, std::string_view text);

  /// The module is removed and loaded. It starts in the compute mode that its memory mode implies.
  void reload();

  std::string compute = "SPX";
  std::string memory = "NPS1";
  std::string requested_memory;  ///< The driver keeps one request for a whole hive.
  bool kfd_in_use = false;
};

}  // namespace gpuyard::testing
