#include "solve/setup/hierarchy.hpp"

#include <cmath>
#include <utility>

#include "solve/host/parallel.hpp"
#include "solve/setup/coarse_inverse.hpp"
#include "solve/setup/galerkin.hpp"
#include "solve/setup/spectrum.hpp"

namespace gpuyard::solve {

HierarchyBuilder::HierarchyBuilder(MatrixPointer matrix, bool real_spectrum) {
  hierarchy_.real_spectrum = real_spectrum;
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
  Level level{std::move(matrix), std::move(entries)};
  if (!hierarchy_.real_spectrum) damp_by_row_sums(level.matrix->csr, level.inverse_diagonal);
  level.eigenvalue_bound =
      hierarchy_.real_spectrum ? eigenvalue_bound(*level.matrix, level.inverse_diagonal) : 2;
  hierarchy_.levels.push_back(std::move(level));
}

void HierarchyBuilder::add(const Coarsening& coarsening, MatrixPointer restriction) {
  Array<double> finer = std::exchange(magnitudes_, Array<double>(restriction->rows(), 0));
  finer.resize(restriction->csr.columns);
  restriction->complete(finer);
  parallel_for(magnitudes_.size(), [&](std::size_t first, std::size_t last) {
    for (std::size_t row = first; row < last; ++row) {
      double sum = 0;
      restriction->csr.for_row(row, [&](Index column, double w) { sum += w * w * finer[column]; });
      magnitudes_[row] = sum;
    }
  });
  hierarchy_.levels.back().interpolation = coarsening.interpolation;
  hierarchy_.levels.back().restriction = std::move(restriction);
  add_level(coarsening.matrix);
}

void HierarchyBuilder::add_product(const MatrixPointer& interpolation,
                                   const MatrixPointer& restriction, int block_size) {
  Csr coarse = product({restriction->csr, coarsest().matrix->csr, interpolation->csr});
  if (block_size > 1) sort_rows(coarse);  // so that the device finds its blocks
  add({interpolation, whole_matrix(std::move(coarse), block_size)}, restriction);
}

Hierarchy HierarchyBuilder::finish(bool invert_coarsest) && {
  if (invert_coarsest) hierarchy_.coarse_inverse = coarse_inverse(*coarsest().matrix, magnitudes_);
  return std::move(hierarchy_);
}

Hierarchy refresh(const Hierarchy& earlier, const MatrixPointer& matrix, bool real_spectrum) {
  HierarchyBuilder builder(matrix, real_spectrum);
  for (std::size_t depth = 1; depth < earlier.levels.size(); ++depth) {
    const Level& above = earlier.levels[depth - 1];
    const Matrix& stale = *earlier.levels[depth].matrix;
    Csr coarse = product_like(stale.csr, {above.restriction->csr, builder.coarsest().matrix->csr,
                                          above.interpolation->csr});
    builder.add({above.interpolation, whole_matrix(std::move(coarse), stale.block_size)},
                above.restriction);
  }
  return std::move(builder).finish(true);
}

Hierarchy diagonal_only(const MatrixPointer& matrix, bool identity) {
  Array<double> weights = diagonal(matrix->csr);
  for (double& weight : weights) weight = identity || weight == 0 ? 1 : 1 / weight;
  return {.levels = {{matrix, std::move(weights), 2}}, .real_spectrum = false};
}

Hierarchy transpose(const Hierarchy& hierarchy) {
  Hierarchy result = hierarchy;
  for (Level& level : result.levels) level.matrix = transpose(*level.matrix);
  if (result.coarse_inverse) result.coarse_inverse = transpose(*result.coarse_inverse);
  return result;
}

}  // namespace gpuyard::solve
