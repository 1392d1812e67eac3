#pragma once

#include "base/json.hpp"

namespace gpuyard {

enum class JsonKind { null, boolean, integer, real, string, array, object };

/// For code that walks a document whose shape it does not know.
JsonKind kind_of(const Json& json);

}  // namespace gpuyard
