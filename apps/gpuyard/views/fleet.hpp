#pragma once

#include "fleet/comparison.hpp"

namespace gpuyard::cli {

std::string comparison_text(const fleet::Comparison& comparison);

}  // namespace gpuyard::cli
