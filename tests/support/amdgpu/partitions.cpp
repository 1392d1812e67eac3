#include "support/amdgpu/partitions.hpp"

#include <cerrno>
#include <utility>

#include "base/text.hpp"

namespace gpuyard::testing {

std::vector<std::string> AmdgpuPartitions::files() {
  return {"current_compute_partition", "available_compute_partition", "current_memory_partition",
          "available_memory_partition"};
}

std::string AmdgpuPartitions::read(std::string_view file) const {
  if (file == "current_compute_partition") return compute + '\n';
  if (file == "current_memory_partition") return memory + '\n';
  if (file == "available_memory_partition") return "NPS1, NPS4\n";
  return memory == "NPS1" ? "SPX, DPX, QPX, CPX\n" : "QPX, CPX\n";
}

int AmdgpuPartitions::write(std::string_view file, std::string_view text) {
  if (file == "current_memory_partition") {
    const std::string mode = to_upper(text.substr(0, 4));
    if (mode != "NPS1" && mode != "NPS4") return EINVAL;
    if (mode != memory) requested_memory = mode;  // The present mode does not cancel a request.
    return 0;
  }
  if (file != "current_compute_partition") return EACCES;
  const std::string mode = to_upper(text.substr(0, 3));
  if (!mode.ends_with("PX") || !contains(read("available_compute_partition"), mode)) return EINVAL;
  if (mode == compute) return 0;
  if (kfd_in_use) return EBUSY;
  compute = mode;
  return 0;
}

void AmdgpuPartitions::reload() {
  if (!requested_memory.empty()) memory = std::exchange(requested_memory, "");
  compute = memory == "NPS1" ? "SPX" : "QPX";
}

}  // namespace gpuyard::testing
