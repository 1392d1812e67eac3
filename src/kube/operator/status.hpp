#pragma once

#include "kube/operator/assignment.hpp"
#include "kube/operator/findings.hpp"

namespace gpuyard::kube_operator {

/// Returns the whole `status`. Its only timestamps are those of changes, so it stays the same until
/// something changes.
Json make_status(const Assignment& assignment, const Findings& findings, std::int64_t now);

}  // namespace gpuyard::kube_operator
