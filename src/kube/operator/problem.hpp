#pragma once

#include <string>

namespace gpuyard::kube_operator {

/// A Problem has the reason and the message of a status condition or an event. The message names
/// the object, and says what to do.
struct Problem {
  std::string reason;
  std::string message;
};

}  // namespace gpuyard::kube_operator
