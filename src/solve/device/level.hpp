#pragma once

#include "solve/device/matrix.hpp"
#include "solve/setup/border.hpp"

namespace gpuyard::solve {

/// A DeviceLevel is one level of a hierarchy on the device.
struct DeviceLevel {
  DeviceMatrix matrix;  ///< The cycle uses this matrix, in its own precision.
  /// This is the matrix in double. It is empty until a whole solve or a refresh needs it.
  DeviceMatrix exact;
  DeviceMatrix interpolation;
  DeviceMatrix restriction;
  Smoother smoother = Smoother::chebyshev;
  EigenvalueBound eigenvalue_bound;
  double smoothed_span = 1;
  Allocation weights;
  Allocation b;
  Allocation x;
  Allocation spare;
  std::shared_ptr<const Coloring> coloring;
  Allocation colored_rows;
};

/// A DeviceHierarchy is what the cycle applies, and what a refresh recomputes.
struct DeviceHierarchy {
  std::vector<DeviceLevel> levels;
  DeviceMatrix coarse_inverse;
  Real real = Real::fp64;
  /// The cycle's matrices are multiplied by this power of two, to fit single precision's range.
  double matrix_scale = 1;
};

/// Returns the matrix_scale for inverse diagonals from `least` to `most` in size, or nothing if
/// they span too much for single precision.
std::optional<double> single_precision_scale(double least, double most);

/// Does the same for a hierarchy on the host. The function is collective.
std::optional<double> single_precision_scale(const Hierarchy& hierarchy);

}  // namespace gpuyard::solve
