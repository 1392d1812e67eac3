#include "solve/setup/hierarchy.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "solve/host/parallel.hpp"
#include "solve/host/product.hpp"
#include "solve/setup/coarse_inverse.hpp"
#include "solve/setup/spectrum.hpp"
#include "solve/setup/symmetry.hpp"

namespace gpuyard::solve {
namespace {

std::shared_ptr<Matrix> multiply_by_interpolation(const Level& level, bool sorted) {
  const Matrix& matrix = *level.matrix;
  const auto multiply = [&](const Csr& right, std::vector<std::uint64_t> ghosts) {
    Csr rows = product(matrix.csr, right, matrix.block_size, matrix.block_size);
    if (sorted) sort_rows(rows);
    return std::make_shared<Matrix>(std::move(rows), std::move(ghosts), 1, matrix.ranks());
  };
  if (matrix.ranks().size() == 1) return multiply(level.interpolation->csr, {});
  const auto [right, columns] = with_ghost_rows(*level.interpolation, matrix);
  return multiply(right, columns.ghosts);
}

MatrixPointer without_values(const std::shared_ptr<Matrix>& matrix) {
  matrix->csr.values = Array<double>();
  return matrix;
}

}  // namespace

HierarchyBuilder::HierarchyBuilder(MatrixPointer matrix, bool symmetric, bool sorted)
    : symmetric_(symmetric), sorted_(sorted) {
  add_level(std::move(matrix));
}

void HierarchyBuilder::add_level(MatrixPointer matrix) {
  Array<double> entries = diagonal(matrix->csr);
  const bool finest = hierarchy_.levels.empty();
  magnitudes_.resize(entries.size());
  parallel_for(entries.size(), [&](std::size_t first, std::size_t last) {
    for (std::size_t row = first; row < last; ++row) {
      if (finest) magnitudes_[row] = std::abs(entries[row]);
      const bool is_noise = std::abs(entries[row]) <= noise_level * magnitudes_[row];
      entries[row] = is_noise ? 0 : 1 / entries[row];
    }
  });
  if (!symmetric_) convective_ = convective_rows(*matrix, coupled_rows(*matrix));
  const bool has_flow = std::ranges::find(convective_, 1) != convective_.end();

  Level level{std::move(matrix), std::move(entries)};
  if (level.matrix->ranks().largest(has_flow ? 1 : 0) > 0) {
    damp_by_row_sums(level.matrix->csr, level.inverse_diagonal);
    level.eigenvalue_bound = {2};
    level.smoother = Smoother::gauss_seidel;
    level.coloring = std::make_shared<Coloring>(color_rows(level.matrix->csr));
  } else {
    level.eigenvalue_bound = eigenvalue_bound(*level.matrix, level.inverse_diagonal);
  }
  hierarchy_.levels.push_back(std::move(level));
}

void HierarchyBuilder::add(const Coarsening& coarsening) {
  coarsenings_.push_back(coarsening);
  Level& level = hierarchy_.levels.back();
  level.interpolation = coarsening.interpolation;
  level.restriction = transpose(*coarsening.interpolation);
  const Matrix& restriction = *level.restriction;
  const Array<double> finer = restriction.completed(std::move(magnitudes_));
  magnitudes_ = Array<double>(restriction.rows());
  parallel_for(magnitudes_.size(), [&](std::size_t first, std::size_t last) {
    for (std::size_t row = first; row < last; ++row) {
      double sum = 0;
      restriction.csr.for_row(row, [&](Index column, double w) { sum += w * w * finer[column]; });
      magnitudes_[row] = sum;
    }
  });

  // On several ranks each multiplies its own fine rows, which gives terms of others' rows too.
  const Matrix& interpolation = *level.interpolation;
  const Communicator& ranks = interpolation.ranks();
  const int block_size = coarsening.block_size;
  // The more nodes the next level keeps, the less of the spectrum it leaves to the smoother.
  const double nodes =
      ranks.total(static_cast<double>(level.matrix->rows())) / level.matrix->block_size;
  if (12 * ranks.total(static_cast<double>(restriction.rows())) / block_size > nodes) {
    level.smoothed_span = 6;
  }
  const auto half = multiply_by_interpolation(level, sorted_);
  const Csr own_restriction = ranks.size() > 1 ? transpose(interpolation.csr) : Csr();
  Csr coarse = product(ranks.size() > 1 ? own_restriction : restriction.csr, half->csr, block_size,
                       level.matrix->block_size);
  level.half_product = without_values(half);
  // The device finds blocks, and Mirror finds entries, only in sorted rows.
  const bool sorted = block_size > 1 || !symmetric_;
  if (ranks.size() > 1) {
    return add_level(sum_over_ranks(std::move(coarse), interpolation.columns(), half->columns(),
                                    block_size, sorted, ranks));
  }
  if (sorted) sort_rows(coarse);
  add_level(whole_matrix(std::move(coarse), block_size));
}

Hierarchy HierarchyBuilder::finish(bool invert_coarsest) && {
  if (invert_coarsest) hierarchy_.coarse_inverse = coarse_inverse(*coarsest().matrix, magnitudes_);
  return std::move(hierarchy_);
}

Hierarchy unscale(Hierarchy scaled, const MatrixPointer& matrix, Array<double> weights) {
  Level& finest = scaled.levels.front();
  finest.matrix = matrix;
  for (std::size_t row = 0; row < weights.size(); ++row)
    finest.inverse_diagonal[row] *= weights[row];
  MatrixPointer& reader = finest.restriction ? finest.restriction : scaled.coarse_inverse;
  if (reader) reader = scale_columns(*reader, weights);
  scaled.row_weights = std::make_shared<Array<double>>(std::move(weights));
  return scaled;
}

Hierarchy diagonal_only(const MatrixPointer& matrix, bool identity) {
  Array<double> weights = diagonal(matrix->csr);
  for (double& weight : weights) weight = identity || weight == 0 ? 1 : 1 / weight;
  return {.levels = {{matrix, std::move(weights), {2}, Smoother::jacobi}}};
}

Hierarchy transpose(const Hierarchy& hierarchy, bool sorted) {
  Hierarchy result = hierarchy;
  for (Level& level : result.levels) level.matrix = transpose(*level.matrix);
  if (result.coarse_inverse) result.coarse_inverse = transpose(*result.coarse_inverse);
  if (result.row_weights && result.levels.size() > 1) {
    result.levels.front().interpolation = transpose(*hierarchy.levels.front().restriction);
    result.levels.front().restriction = transpose(*hierarchy.levels.front().interpolation);
  }
  for (Level& level : result.levels) {
    if (level.interpolation) {
      level.half_product = without_values(multiply_by_interpolation(level, sorted));
    }
  }
  return result;
}

}  // namespace gpuyard::solve
