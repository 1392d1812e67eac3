#pragma once

#include "solve/host/csr.hpp"

namespace gpuyard::solve {

/// The factors of a coarse matrix, restriction * matrix * interpolation. It is formed row by row,
/// so that no product of two of them, which is larger than all three, is ever stored.
struct Galerkin {
  const Csr& restriction;
  const Csr& matrix;
  const Csr& interpolation;
};

/// The rows of the result are not sorted. Its pattern depends on the factors' patterns alone.
Csr product(const Galerkin& factors);

/// The same, but faster, in the pattern of an earlier product of factors with the same patterns.
Csr product_like(const Csr& earlier, const Galerkin& factors);

}  // namespace gpuyard::solve
