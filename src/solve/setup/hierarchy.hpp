#pragma once

#include "solve/host/matrix.hpp"

namespace gpuyard::solve {

struct Level {
  MatrixPointer matrix;
  /// Zero for a row that is only rounding noise.
  Array<double> inverse_diagonal;
  /// An upper bound for the spectrum of the matrix, scaled by inverse_diagonal.
  double eigenvalue_bound = 1;
  /// From the next level, and to it. The coarsest has neither.
  MatrixPointer interpolation;
  MatrixPointer restriction;
};

/// What a preconditioner applies. Jacobi and Chebyshev have one level, and no inverse.
struct Hierarchy {
  std::vector<Level> levels;
  MatrixPointer coarse_inverse;  ///< where the last level is small enough
  /// Chebyshev's polynomial needs a spectrum near the real axis. Otherwise damped Jacobi smooths.
  bool real_spectrum = true;
};

/// A coarser level and the way up from it, as another library built them.
struct Coarsening {
  MatrixPointer interpolation;
  MatrixPointer matrix;
};

/// Grows a hierarchy from the finest level down. Every member is collective.
class HierarchyBuilder {
 public:
  HierarchyBuilder(MatrixPointer matrix, bool real_spectrum);

  [[nodiscard]] const Level& coarsest() const { return hierarchy_.levels.back(); }
  [[nodiscard]] std::size_t depth() const { return hierarchy_.levels.size(); }

  void add(const Coarsening& coarsening, MatrixPointer restriction);

  /// Adds the Galerkin product as the next level. For one process only.
  void add_product(const MatrixPointer& interpolation, const MatrixPointer& restriction,
                   int block_size);

  Hierarchy finish(bool invert_coarsest) &&;

 private:
  void add_level(MatrixPointer matrix);

  Hierarchy hierarchy_;
  /// For each row of the coarsest level, the size of the terms that its diagonal was summed from.
  Array<double> magnitudes_;
};

/// Smoothed aggregation, for one process.
Hierarchy aggregate(const MatrixPointer& matrix, bool real_spectrum,
                    const std::vector<std::vector<double>>& near_null_space);

/// The hierarchy of `matrix` with the interpolation of `earlier`, whose own matrix had the same
/// pattern. For one process.
Hierarchy refresh(const Hierarchy& earlier, const MatrixPointer& matrix, bool real_spectrum);

/// Jacobi, with 1 for a zero on the diagonal; or with `identity`, no preconditioner.
Hierarchy diagonal_only(const MatrixPointer& matrix, bool identity);

/// Its cycle is the exact transpose of the original's.
Hierarchy transpose(const Hierarchy& hierarchy);

}  // namespace gpuyard::solve
