// These kernels recompute a hierarchy for new values of its finest matrix. The matrices and all
// sums are double. `real` is the type in which the cycle stores its interpolations.

// A Row is one row of a matrix in CSR or block CSR.
typedef struct {
  u32 first_index;
  u32 blocks;
  u32 first_value;
} Row;

FUNCTION Row row_of(GLOBAL const u32* offsets, u32 block, u32 row) {
  const u32 node = block == 1 ? row : row / block;
  Row result;
  result.first_index = offsets[node];
  result.blocks = offsets[node + 1] - result.first_index;
  result.first_value = (result.first_index * block + (row - node * block) * result.blocks) * block;
  return result;
}

#if ON_CPU && defined(__clang__)
#define SCALAR_LOOP _Pragma("clang loop vectorize(disable) unroll(disable)")
#define PREFETCH(address) __builtin_prefetch((const void*)(u64)(address))
#else
#define SCALAR_LOOP
#define PREFETCH(address)
#endif

// Runs `body` with the `column` of each entry of a row, and its `place` among the values.
// clang-format off
#define FOR_ENTRIES(row, indices, block, body)                                 \
  if (block == 1) {                                                            \
    SCALAR_LOOP for (u32 j = 0; j < row.blocks; ++j) {                         \
      const u32 place = row.first_value + j, column = indices[place];          \
      body                                                                     \
    }                                                                          \
  } else {                                                                     \
    for (u32 j = 0; j < row.blocks; ++j) {                                     \
      SCALAR_LOOP for (u32 c = 0; c < block; ++c) {                            \
        const u32 place = row.first_value + j * block + c;                     \
        const u32 column = indices[row.first_index + j] + c;                   \
        body                                                                   \
      }                                                                        \
    }                                                                          \
  }
// clang-format on

#define NOWHERE 0xffffffffu

// Returns the place of a column among the values, or NOWHERE. The row must be sorted.
FUNCTION u32 place_of(Row row, GLOBAL const u32* indices, u32 block, u32 column) {
  if (row.blocks == 0) return NOWHERE;
  u32 low = 0;
  for (u32 length = row.blocks; length > 1; length -= length / 2) {
    if (indices[row.first_index + low + length / 2] <= column) low += length / 2;
  }
  const u32 within = column - indices[row.first_index + low];
  return within < block ? row.first_value + low * block + within : NOWHERE;
}

// ---- A sparse product C = X Y whose pattern is known. Two of these make a coarse matrix.
//
// The rows of Y that other ranks own come from a border. `y_ghosts` renumbers the ghost columns of
// Y as those of C. No work item writes what another does, so the result is repeatable.

#define Y_COLUMN(t) \
  (y_indices[t] < own_columns ? y_indices[t] : y_ghosts[y_indices[t] - own_columns])

// clang-format off
#if ON_CPU
// A work item adds up a row in a dense array of its own, which is zero before and after. The rows
// that a restriction reads lie in more short runs than a processor can follow by itself.
#define MULTIPLY_ROWS                                                                           \
  GLOBAL double* RESTRICT dense = dense_rows + (u64)GLOBAL_ID * columns;                        \
  const u32 prefetched = 2 * rows < y_rows && x_block == 1 ? x_offsets[rows] : 0;               \
  FOR_EACH(i, rows) {                                                                           \
    const Row x_row = row_of(x_offsets, x_block, i);                                            \
    FOR_ENTRIES(x_row, x_indices, x_block, {                                                    \
      const double weight = x_values[place];                                                    \
      if (place + 32 < prefetched && x_indices[place + 16] < y_rows) {                          \
        PREFETCH(y_offsets + x_indices[place + 32]);                                            \
        const u32 ahead = y_offsets[x_indices[place + 16]];                                     \
        PREFETCH(y_indices + ahead); PREFETCH(y_values + ahead); PREFETCH(y_values + ahead + 8);\
      }                                                                                         \
      if (column < y_rows) {                                                                    \
        const u32 end = y_offsets[column + 1];                                                  \
        SCALAR_LOOP for (u32 t = y_offsets[column]; t < end; ++t) {                             \
          dense[Y_COLUMN(t)] += weight * y_values[t];                                           \
        }                                                                                       \
      } else {                                                                                  \
        const u32 end = border_offsets[column - y_rows + 1];                                    \
        SCALAR_LOOP for (u32 t = border_offsets[column - y_rows]; t < end; ++t) {               \
          dense[border_indices[t]] += weight * border_values[t];                                \
        }                                                                                       \
      }                                                                                         \
    })                                                                                          \
    const Row c_row = row_of(c_offsets, c_block, i);                                            \
    FOR_ENTRIES(c_row, c_indices, c_block, { c_values[place] = dense[column]; dense[column] = 0; }) \
  }
#else
// `lanes` neighbouring work items share a row. Each sums whole entries, by searching the sorted
// rows of Y for its column, so that all of them read the same memory at the same time.
#define MULTIPLY_ROWS                                                                           \
  for (u32 i = GLOBAL_ID / lanes; i < rows; i += GLOBAL_SIZE / lanes) {                         \
    const Row x_row = row_of(x_offsets, x_block, i);                                            \
    const Row c_row = row_of(c_offsets, c_block, i);                                            \
    for (u32 k = GLOBAL_ID % lanes; k < c_row.blocks * c_block; k += lanes) {                   \
      const u32 wanted = c_indices[c_row.first_index + k / c_block] + k % c_block;              \
      double sum = 0;                                                                           \
      FOR_ENTRIES(x_row, x_indices, x_block, {                                                  \
        const double weight = x_values[place];                                                  \
        if (column < y_rows) {                                                                  \
          u32 t = y_offsets[column];                                                            \
          u32 length = y_offsets[column + 1] - t;                                               \
          for (; length > 1; length -= length / 2) {                                            \
            if (Y_COLUMN(t + length / 2) <= wanted) t += length / 2;                            \
          }                                                                                     \
          if (length == 1 && Y_COLUMN(t) == wanted) sum += weight * y_values[t];                \
        } else {                                                                                \
          const u32 end = border_offsets[column - y_rows + 1];                                  \
          for (u32 t = border_offsets[column - y_rows]; t < end; ++t) {                         \
            if (border_indices[t] == wanted) sum += weight * border_values[t];                  \
          }                                                                                     \
        }                                                                                       \
      })                                                                                        \
      c_values[c_row.first_value + k] = sum;                                                    \
    }                                                                                           \
  }
#endif

#define SPARSE_PRODUCT(name, x_type, y_type)                                                    \
  KERNEL name(GLOBAL double* RESTRICT c_values, GLOBAL const u32* RESTRICT c_offsets,           \
              GLOBAL const u32* RESTRICT c_indices, u32 c_block, u32 rows, u32 columns,         \
              GLOBAL const u32* RESTRICT x_offsets, GLOBAL const u32* RESTRICT x_indices,       \
              GLOBAL const x_type* RESTRICT x_values, u32 x_block,                              \
              GLOBAL const u32* RESTRICT y_offsets, GLOBAL const u32* RESTRICT y_indices,       \
              GLOBAL const y_type* RESTRICT y_values, u32 y_rows, u32 own_columns,              \
              GLOBAL const u32* RESTRICT y_ghosts, GLOBAL const u32* RESTRICT border_offsets,   \
              GLOBAL const u32* RESTRICT border_indices,                                        \
              GLOBAL const y_type* RESTRICT border_values, GLOBAL double* RESTRICT dense_rows,  \
              u32 lanes) {                                                                      \
    MULTIPLY_ROWS                                                                               \
  }

SPARSE_PRODUCT(multiply_by_interpolation, double, real)
SPARSE_PRODUCT(multiply_by_restriction, real, double)
// clang-format on

// A row's magnitude is the size of the terms that make up its diagonal.
KERNEL restrict_magnitudes(GLOBAL double* RESTRICT coarse, GLOBAL const u32* offsets,
                           GLOBAL const u32* indices, GLOBAL const real* values,
                           GLOBAL const double* RESTRICT fine, u32 rows) {
  FOR_EACH(i, rows) {
    double sum = 0;
    SCALAR_LOOP for (u32 k = offsets[i]; k < offsets[i + 1]; ++k) {
      sum += fine[indices[k]] * values[k] * values[k];
    }
    coarse[i] = sum;
  }
}

// ---- The smoothers. Each work item leaves the maxima of `Maxima` in refresh.cpp, in their order.

#define MAXIMA 7

// Computes the smoother's weights, and flags the coupled rows, as the host's set-up does.
KERNEL examine_rows(GLOBAL double* RESTRICT maxima, GLOBAL double* RESTRICT weights,
                    GLOBAL double* RESTRICT magnitudes, GLOBAL u32* RESTRICT coupled,
                    GLOBAL const u32* offsets, GLOBAL const u32* indices,
                    GLOBAL const double* values, u32 block, u32 rows,
                    GLOBAL const double* row_weights, u32 weighted, u32 finest, u32 damped,
                    double noise, double negligible_coupling) {
  double row_sum = 0, largest = 0, least = 1e300, negative = 0, zero = 0, positive = 0;
  FOR_EACH(i, rows) {
    const Row row = row_of(offsets, block, i);
    double diagonal = 0, sum = 0;
    FOR_ENTRIES(row, indices, block, {
      sum += fabs(values[place]);
      diagonal = column == i ? values[place] : diagonal;
    })
    const double size = fabs(diagonal);
    if (finest) magnitudes[i] = weighted ? size / fabs(row_weights[i]) : size;
    double weight = size <= (finest ? 0 : noise * magnitudes[i]) ? 0 : 1 / diagonal;
    if (damped && sum * fabs(weight) > 2) weight *= 2 / (sum * fabs(weight));
    weights[i] = weight;
    coupled[i] = sum - size > negligible_coupling * size;
    if (sum * fabs(weight) > row_sum) row_sum = sum * fabs(weight);
    if (fabs(weight) > largest) largest = fabs(weight);
    if (weight != 0 && fabs(weight) < least) least = fabs(weight);
    if (diagonal < 0) negative = 1;
    if (diagonal == 0) zero = 1;
    if (diagonal > 0) positive = 1;
  }
  GLOBAL double* own = maxima + GLOBAL_ID * MAXIMA;
  own[0] = row_sum;
  own[1] = largest;
  own[2] = -least;
  own[3] = negative;
  own[4] = zero;
  own[5] = positive;
  own[6] = 0;
}

// Flags a row that differs from its column by more than `limit`. With `flow`, only the entries
// between coupled rows count. An entry in a ghost column is taken to be symmetric.
KERNEL find_asymmetry(GLOBAL double* RESTRICT maxima, GLOBAL const u32* coupled,
                      GLOBAL const u32* offsets, GLOBAL const u32* indices,
                      GLOBAL const double* values, u32 block, u32 rows,
                      GLOBAL const double* row_weights, u32 weighted, u32 flow, double limit) {
  FOR_EACH(i, rows) {
    if (flow && !coupled[i]) continue;
    const Row row = row_of(offsets, block, i);
    double difference = 0, size = 0;
    FOR_ENTRIES(row, indices, block, {
      const double value = weighted ? values[place] * row_weights[i] : values[place];
      double image = value;
      if (column != i && column < rows) {
        const u32 across = place_of(row_of(offsets, block, column), indices, block, i);
        image = across == NOWHERE ? 0 : values[across];
        if (weighted) image *= row_weights[column];
      }
      if (flow && (column == i || (column < rows && !coupled[column]))) continue;
      difference += fabs(value - image);
      size += fabs(value) + fabs(image);
    })
    if (difference > limit * size) maxima[GLOBAL_ID * MAXIMA + 6] = 1;
  }
}

KERNEL fold_maxima(GLOBAL double* maxima, u32 items) {
  FOR_EACH(k, MAXIMA) {
    double most = maxima[k];
    for (u32 item = 1; item < items; ++item) most = fmax(most, maxima[item * MAXIMA + k]);
    maxima[k] = most;
  }
}

// diag(left) A diag(right) is symmetric, and has the eigenvalues of diag(weights) A.
KERNEL start_lanczos(GLOBAL double* RESTRICT left, GLOBAL double* RESTRICT right,
                     GLOBAL double* RESTRICT start, GLOBAL const double* weights,
                     GLOBAL const double* row_weights, u32 weighted, u64 first_row, u32 rows) {
  FOR_EACH(i, rows) {
    right[i] = sqrt(fabs(weighted ? weights[i] / row_weights[i] : weights[i]));
    left[i] = right[i] > 0 ? weights[i] / right[i] : 0;
    u64 bits = (first_row + i + 1) * 0x9e3779b97f4a7c15UL;
    bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93UL;
    start[i] = right[i] > 0 ? (double)(bits >> 40) / 8388608 - 1 : 0;
  }
}
