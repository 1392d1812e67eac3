#include "solve/setup/galerkin.hpp"

#include <gtest/gtest.h>

#include "problems.hpp"

namespace gpuyard::solve {
namespace {

/// Each fine row takes from two coarse ones. The first and the last coarse rows serve none.
Csr interpolation_for(const Csr& matrix) {
  const auto coarse = static_cast<Index>(matrix.rows() / 5);
  std::vector<Entry> entries;
  for (Index row = 0; row < matrix.rows(); ++row) {
    entries.push_back({row, 1 + row / 5 % coarse, 1});
    entries.push_back({row, 1 + row * 7 % coarse, 0.01 * (row % 13)});
  }
  return from_entries(matrix.rows(), coarse + 2, entries);
}

void expect_product(const Csr& found, const Galerkin& factors) {
  ASSERT_EQ(found.rows(), factors.restriction.rows());
  const auto x = wavy(found.columns);
  const auto expected =
      times(factors.restriction, times(factors.matrix, times(factors.interpolation, x)));
  EXPECT_LT(relative_difference(times(found, x), expected), 1e-13);
  EXPECT_EQ(from_view(found.view(), found.columns).values.size(), found.values.size())
      << "a row names a column twice";
}

TEST(Galerkin, ActsAsItsThreeFactorsDo) {
  for (const Index side : {4, 70}) {  // the larger is shared among threads
    const Csr matrix = Grid2d{.side = side, .wind = 3}.matrix();
    const Csr interpolation = interpolation_for(matrix);
    const Csr restriction = transpose(interpolation);
    const Galerkin factors{restriction, matrix, interpolation};
    expect_product(product(factors), factors);
  }
}

TEST(Galerkin, NewValuesFitThePatternOfOnesThatWereZero) {
  const Csr earlier_matrix = Grid2d{.side = 70, .across = 0}.matrix();
  const Csr matrix = Grid2d{.side = 70, .across = 2, .wind = 1}.matrix();
  const Csr interpolation = interpolation_for(matrix);
  const Csr restriction = transpose(interpolation);
  Csr earlier = product({restriction, earlier_matrix, interpolation});
  sort_rows(earlier);

  const Galerkin factors{restriction, matrix, interpolation};
  const Csr refreshed = product_like(earlier, factors);
  expect_product(refreshed, factors);
  EXPECT_EQ(refreshed.indices, earlier.indices);
}

}  // namespace
}  // namespace gpuyard::solve
