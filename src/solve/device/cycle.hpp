#pragma once

#include "solve/device/level.hpp"

namespace gpuyard::solve {

/// A Cycle holds a hierarchy on the device and applies it as one V-cycle. On one process it only
/// launches kernels: two, then 2 * degree + 2 for each Chebyshev level, and one for the coarsest.
class Cycle {
 public:
  explicit Cycle(Context& context) : context_(context) {}

  /// Uploads what differs from the last hierarchy, and returns what it uploaded of the finest
  /// matrix. With `keep_exact` the device also keeps that matrix in double. load() lets go of
  /// each level as soon as the device has it, and does not communicate.
  DeviceMatrix::Upload load(Hierarchy from, int degree, Real real, double matrix_scale,
                            bool keep_exact);

  /// Sets z = M r, in doubles. `norm` is about the size of r, and the same on every rank.
  void apply(const Buffer& z, const Buffer& r, double norm);

  DeviceHierarchy hierarchy;

 private:
  struct Step {
    double of_x;
    double of_previous;
    double of_residual;
  };

  [[nodiscard]] std::vector<Step> steps_of(std::size_t depth) const;
  void relax(DeviceLevel& level, bool backward) const;
  void descend(std::size_t depth);
  static void smooth(DeviceLevel& level, const Step& step);

  Context& context_;
  int degree_ = 1;
};

}  // namespace gpuyard::solve
