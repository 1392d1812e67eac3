#pragma once

// These functions condense a comparison to plain text, for the terminal and the report alike.

#include "fleet/comparison.hpp"

namespace gpuyard::fleet {

/// A NodeProblem is a set of nodes that did not pass for the same cause.
struct NodeProblem {
  Verdict verdict;
  std::string hosts;  ///< The text is a host list, such as "gpu[01-04]".
  std::string cause;
};

/// Returns the nodes that did not pass, apart from those whose only fault is an outlier.
std::vector<NodeProblem> node_problems(const Comparison& comparison);

/// Returns the parts that the failed nodes' own runs named, and the fewest devices that explain the
/// outliers that only the fleet shows. They are in the order of their hosts.
std::vector<FaultyPart> faulty_parts(const Comparison& comparison);

/// Returns the outliers without the pairs of GPUs that repeat an earlier pair's host and check.
std::vector<Outlier> distinct_outliers(const Comparison& comparison);

/// Returns "gpu[01-04]", or "gpu07 (0000:43:00.0)" if only a few GPUs have the variant.
std::string hosts_of(const Drift::Variant& variant);

}  // namespace gpuyard::fleet
