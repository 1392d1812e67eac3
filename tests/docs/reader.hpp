#pragma once

#include "docs/transcript.hpp"
#include "support/amdgpu/node.hpp"
#include "support/gpu_doubles.hpp"

#define NEEDS_READER() \
  NEEDS_SANDBOX();     \
  NEEDS(have_double(Api::hip), "the HIP double")

namespace gpuyard::testing {

/// Types the examples, in order, on a throwaway system with two simulated MI300X. Both are busy,
/// and the second throttles above 2,000 MHz. Each outcome has standard error merged into its `out`.
/// tests/system/as-a-reader describes the system.
std::vector<Outcome> type_as_a_reader(const std::vector<Example>& examples);

/// Returns the help of the program, and of each of its commands.
std::vector<std::string> help_texts(std::vector<std::string> arguments = {});

}  // namespace gpuyard::testing
