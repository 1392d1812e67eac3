#include "solve/device/cycle.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gpuyard::solve {
namespace {

/// Scaling by a power of two rounds nothing.
double power_of_two_below(double value) {
  return std::isnormal(value) ? std::ldexp(1.0, std::ilogb(value)) : 1;
}

/// Returns the length of the longest vector that any matrix multiplies on this level.
std::size_t capacity(const Hierarchy& hierarchy, std::size_t depth) {
  const Level& level = hierarchy.levels[depth];
  std::size_t most = level.matrix->csr.columns;
  for (const auto& reader : {level.restriction ? level.restriction : hierarchy.coarse_inverse,
                             depth > 0 ? hierarchy.levels[depth - 1].interpolation : nullptr}) {
    if (reader) most = std::max(most, reader->csr.columns);
  }
  return most;
}

}  // namespace

std::optional<double> single_precision_scale(double least, double most) {
  constexpr double widest_span = 1e16;
  if (!(most / least <= widest_span)) return std::nullopt;
  return power_of_two_below(std::sqrt(most) * std::sqrt(least));
}

std::optional<double> single_precision_scale(const Hierarchy& hierarchy) {
  double most = 0;
  double least = INFINITY;
  for (const Level& level : hierarchy.levels) {
    for (const double weight : level.inverse_diagonal) {
      most = std::max(most, std::abs(weight));
      if (weight != 0) least = std::min(least, std::abs(weight));
    }
  }
  const Communicator& ranks = hierarchy.levels.front().matrix->ranks();
  most = ranks.largest(most);
  return single_precision_scale(-ranks.largest(-least), most);
}

// Chebyshev's iteration is Saad's Algorithm 12.1. Gauss-Seidel
// starts and ends with one step of damped Jacobi, which comes free with the restriction.
std::vector<Cycle::Step> Cycle::steps_of(std::size_t depth) const {
  const DeviceLevel& level = hierarchy.levels[depth];
  // A step costs little on a coarse level, and a V-cycle loses most of its strength there.
  const std::size_t count = static_cast<std::size_t>(degree_) + std::min<std::size_t>(depth, 2);
  const double bound = level.eigenvalue_bound.value;
  if (level.smoother == Smoother::jacobi) return {{1, 0, 1}};
  if (level.smoother == Smoother::gauss_seidel) return {{1, 0, 1.4 / bound}};
  const double centre = bound * (1 + 1 / level.smoothed_span) / 2;
  const double radius = bound - centre;
  std::vector<Step> steps{{1, 0, 1 / centre}};
  for (double rho = radius / centre; steps.size() < count;) {
    const double next = 1 / (2 * centre / radius - rho);
    steps.push_back({1 + next * rho, -next * rho, 2 * next / radius});
    rho = next;
  }
  return steps;
}

DeviceMatrix::Upload Cycle::load(Hierarchy from, int degree, Real real, double matrix_scale,
                                 bool keep_exact) {
  degree_ = degree;
  hierarchy.real = real;
  hierarchy.matrix_scale = matrix_scale;
  hierarchy.levels.resize(from.levels.size());
  const auto assign_transfer = [&](DeviceMatrix& to, const MatrixPointer& matrix, double scale) {
    if (matrix) {
      to.assign(context_, *matrix, real, scale, false);
    } else {
      to = {};
    }
  };

  auto finest_upload = DeviceMatrix::Upload::nothing;
  for (std::size_t depth = 0; depth < from.levels.size(); ++depth) {
    Level& host = from.levels[depth];
    const std::size_t vector_bytes = capacity(from, depth) * bytes_of(real);
    DeviceLevel& level = hierarchy.levels[depth];
    assign_transfer(level.restriction, std::exchange(host.restriction, nullptr), 1);
    if (depth == 0 && (keep_exact || real == Real::fp64)) {
      if (!level.matrix.empty()) level.exact.widen(level.matrix);
      level.matrix = {};
      finest_upload = level.exact.assign(context_, *host.matrix, Real::fp64, 1);
      level.matrix.derive(level.exact, real, matrix_scale);
    } else {
      level.exact = {};
      const auto upload = level.matrix.assign(context_, *host.matrix, real, matrix_scale);
      if (depth == 0) finest_upload = upload;
    }
    assign_transfer(level.interpolation, host.interpolation, 1);
    host.matrix = nullptr;
    context_.store_scaled(level.weights, host.inverse_diagonal, real, 1 / matrix_scale);
    for (Allocation* vector : {&level.b, &level.x, &level.spare}) {
      context_.resize(*vector, vector_bytes);
    }
    level.smoother = host.smoother;
    level.smoothed_span = host.smoothed_span;
    level.eigenvalue_bound = host.eigenvalue_bound;
    if (host.coloring && !(level.coloring && level.coloring->rows == host.coloring->rows)) {
      level.coloring = nullptr;
      context_.store(level.colored_rows, host.coloring->rows);
    }
    level.coloring = host.coloring;
  }
  assign_transfer(hierarchy.coarse_inverse, from.coarse_inverse, 1 / matrix_scale);
  context_.queue.finish();
  return finest_upload;
}

void Cycle::smooth(DeviceLevel& level, const Step& step) {
  level.matrix.apply("smooth", level.spare, level.x,
                     {level.b, level.weights, step.of_x, step.of_previous, step.of_residual});
  std::swap(level.x, level.spare);
}

void Cycle::relax(DeviceLevel& level, bool backward) const {
  for (int sweep = 0; level.coloring && sweep < degree_; ++sweep) {
    level.matrix.relax(level.x, {level.b, level.weights}, level.colored_rows,
                       level.coloring->starts, backward);
  }
}

// On entry b is set, and x has had the first step of smoothing.
void Cycle::descend(std::size_t depth) {
  DeviceLevel& level = hierarchy.levels[depth];
  const bool coarsest = depth + 1 == hierarchy.levels.size();
  if (coarsest && !hierarchy.coarse_inverse.empty()) {
    hierarchy.coarse_inverse.apply("multiply", level.x, level.b, {});
    return;
  }
  const std::vector<Step> steps = steps_of(depth);
  for (std::size_t index = 1; index < steps.size(); ++index) {
    Step step = steps[index];
    if (index == 1) step.of_previous = 0;  // the start was zero, and is stored nowhere
    smooth(level, step);
  }
  if (coarsest && !level.coloring) return;
  relax(level, false);

  if (!coarsest) {
    DeviceLevel& below = hierarchy.levels[depth + 1];
    level.matrix.apply("residual", level.spare, level.x, {level.b});
    level.restriction.apply(
        "restrict_and_start", below.x, level.spare,
        {below.b, below.weights, 0, 0, steps_of(depth + 1).front().of_residual});
    descend(depth + 1);
    level.interpolation.apply("multiply_add", level.x, below.x, {});
  }
  relax(level, true);
  for (const Step& step : steps) smooth(level, step);
}

void Cycle::apply(const Buffer& z, const Buffer& r, double norm) {
  DeviceLevel& top = hierarchy.levels.front();
  const Index rows = top.matrix.pattern().rows;
  const double size = power_of_two_below(norm);
  context_.sweep(hierarchy.real, "enter_cycle", rows, 3,
                 {top.x, top.b, top.weights, r, rows, 1 / size, steps_of(0).front().of_residual});
  descend(0);
  context_.sweep(hierarchy.real, "widen", rows, 1, {z, top.x, rows, size * hierarchy.matrix_scale});
}

}  // namespace gpuyard::solve
