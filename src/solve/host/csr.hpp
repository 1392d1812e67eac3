#pragma once

#include <span>

#include "gpuyard/solve.hpp"
#include "solve/host/array.hpp"

namespace gpuyard::solve {

/// The most rows, and the most entries, of a matrix or of one rank's part.
inline constexpr std::size_t max_entries = INT32_MAX;

/// Compressed sparse rows.
struct Csr {
  std::size_t columns = 0;
  Array<Index> offsets{0};
  Array<Index> indices;
  Array<double> values;

  [[nodiscard]] std::size_t rows() const { return offsets.size() - 1; }
  [[nodiscard]] SparseMatrixView view() const { return {offsets, indices, values}; }

  /// Calls `visit(column, value)` for each entry of a row.
  template <class Visit>
  void for_row(std::size_t row, Visit visit) const {
    for (Index k = offsets[row], end = offsets[row + 1]; k < end; ++k) visit(indices[k], values[k]);
  }
};

/// The offset of a row that follows so many entries. Throws Unavailable past max_entries.
Index offset_after(std::size_t entries);

struct Entry {
  Index row;
  Index column;
  double value;
};

/// Both give sorted rows, in which repeated entries have been added up. A view is checked first,
/// and throws InputError.
Csr from_entries(std::size_t rows, std::size_t columns, std::span<const Entry> entries);
Csr from_view(const SparseMatrixView& view, std::size_t columns);

Csr transpose(const Csr& matrix);

void sort_rows(Csr& matrix);
void multiply(const Csr& matrix, std::span<const double> x, std::span<double> y);
Array<double> diagonal(const Csr& matrix);

/// The norm of A - transpose(A) over that of A, both without the diagonal, within the square part
/// of a matrix whose rows are sorted.
double asymmetry(const Csr& matrix);

/// The 7-point Laplacian on an n by n by n grid with zero on the boundary.
Csr poisson(std::size_t n);

}  // namespace gpuyard::solve
