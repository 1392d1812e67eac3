#pragma once

#include "gpuyard/doctor.hpp"

namespace gpuyard::doctor {

/// As examine(), without the helper process. A read that hangs leaves a thread of the caller stuck,
/// and on the live host NVML may be loaded into it.
Examination examine_in_thread(const Root& root, Deadline deadline);

}  // namespace gpuyard::doctor
