#pragma once

// Every function here is collective.

#include "solve/host/matrix.hpp"
#include "solve/setup/coloring.hpp"
#include "solve/setup/spectrum.hpp"

namespace gpuyard::solve {

/// Chebyshev's polynomial needs a spectrum near the real axis, so a level with convective rows is
/// smoothed by multicolour Gauss-Seidel.
enum class Smoother { chebyshev, gauss_seidel, jacobi };

struct Level {
  MatrixPointer matrix;
  /// The inverse diagonal is zero in a row that is only rounding noise.
  Array<double> inverse_diagonal;
  /// This bounds the spectrum of the matrix once its rows are scaled by inverse_diagonal.
  EigenvalueBound eigenvalue_bound;
  Smoother smoother = Smoother::chebyshev;
  /// Chebyshev's polynomial damps the eigenvalues from the bound divided by this up to the bound.
  double smoothed_span = 11;
  std::shared_ptr<const Coloring> coloring;  ///< Only Gauss-Seidel has a colouring.
  /// These lead from the next level and to it. The coarsest level has neither.
  MatrixPointer interpolation;
  MatrixPointer restriction;
  /// This is the pattern of matrix * interpolation, without values. The device fills it again
  /// whenever the matrix gets new values.
  MatrixPointer half_product;
};

/// A Hierarchy is what a preconditioner applies. Jacobi and Chebyshev have one level and no
/// inverse.
struct Hierarchy {
  std::vector<Level> levels;
  MatrixPointer coarse_inverse;  ///< The inverse is null if the last level is too large.
  /// The coarse levels are those of the finest matrix with its rows scaled by these weights, if
  /// there are any. The first restriction includes them.
  std::shared_ptr<const Array<double>> row_weights;
};

/// A Coarsening is an interpolation, with the block size of the level below it.
struct Coarsening {
  MatrixPointer interpolation;
  int block_size = 1;
};

/// A HierarchyBuilder grows a hierarchy from the finest level down.
class HierarchyBuilder {
 public:
  /// Unless the matrix is `symmetric`, every level is searched for convective rows. With `sorted`,
  /// the interpolations and half products have sorted rows, as a GPU's refresh needs.
  HierarchyBuilder(MatrixPointer matrix, bool symmetric, bool sorted);

  [[nodiscard]] const Level& coarsest() const { return hierarchy_.levels.back(); }
  [[nodiscard]] bool sorted() const { return sorted_; }
  [[nodiscard]] std::size_t depth() const { return hierarchy_.levels.size(); }

  /// Returns convective_rows() of the coarsest level, which is empty for a symmetric matrix.
  [[nodiscard]] const Array<std::uint8_t>& convective() const { return convective_; }

  /// Adds the Galerkin product with this interpolation as the next level.
  void add(const Coarsening& coarsening);

  /// Returns what add() has been given so far.
  [[nodiscard]] const std::vector<Coarsening>& coarsenings() const { return coarsenings_; }

  Hierarchy finish(bool invert_coarsest) &&;

 private:
  void add_level(MatrixPointer matrix);

  Hierarchy hierarchy_;
  std::vector<Coarsening> coarsenings_;
  bool symmetric_;
  bool sorted_;
  Array<std::uint8_t> convective_;
  /// For each row of the coarsest level, this is the size of the terms that make up its diagonal.
  Array<double> magnitudes_;
};

/// Adds levels by smoothed aggregation until the coarsest is small, or does not coarsen.
void aggregate(HierarchyBuilder& builder, const std::vector<std::vector<double>>& near_null_space);

/// Turns the hierarchy of diag(weights) * matrix into the equivalent preconditioner for `matrix`.
Hierarchy unscale(Hierarchy scaled, const MatrixPointer& matrix, Array<double> weights);

/// Returns Jacobi, with 1 for a zero on the diagonal, or with `identity` no preconditioner.
Hierarchy diagonal_only(const MatrixPointer& matrix, bool identity);

/// Returns the hierarchy whose cycle is the exact transpose of the original's.
Hierarchy transpose(const Hierarchy& hierarchy, bool sorted);

}  // namespace gpuyard::solve
