// The solver's kernels, compiled once with `real` as float and once as double. Scalars are always
// passed as double.

// ---- A matrix's rows times a vector, each fused with what follows it.
//
// Block CSR keeps CSR's order of values, and has one offset for a row of blocks and one index for
// a block. `lanes` work items share a row.

#if ON_CPU && defined(__clang__)
// A row is too short to repay the set-up of a vectorised or unrolled loop.
#define SCALAR_LOOP _Pragma("clang loop vectorize(disable) unroll(disable)")
#else
#define SCALAR_LOOP
#endif

FUNCTION real row_product(GLOBAL const u32* RESTRICT offsets, GLOBAL const u32* RESTRICT indices,
                          GLOBAL const real* RESTRICT values, GLOBAL const real* RESTRICT x,
                          u32 row, u32 block, u32 lane, u32 lanes) {
  real sum = 0;
  if (block == 1) {
    const u32 end = offsets[row + 1];
    u32 k = offsets[row] + lane;
#if ON_CPU
    // Four terms at a time keep a long row from waiting for each addition in turn.
    SCALAR_LOOP for (; k + 4 <= end; k += 4) {
      GLOBAL const real* value = values + k;
      GLOBAL const u32* index = indices + k;
      sum += (value[0] * x[index[0]] + value[1] * x[index[1]]) +
             (value[2] * x[index[2]] + value[3] * x[index[3]]);
    }
#endif
    SCALAR_LOOP for (; k < end; k += lanes) sum += values[k] * x[indices[k]];
    return sum;
  }
  const u32 first = offsets[row / block];
  const u32 blocks = offsets[row / block + 1] - first;
  GLOBAL const real* own = values + (first * block + row % block * blocks) * block;
#if ON_CPU
  for (u32 j = 0; j < blocks; ++j) {
    GLOBAL const real* part = x + indices[first + j];
    real term = 0;
    SCALAR_LOOP for (u32 c = 0; c < block; ++c) term += own[j * block + c] * part[c];
    sum += term;
  }
#else
  for (u32 k = lane; k < blocks * block; k += lanes) {
    sum += own[k] * x[indices[first + k / block] + k % block];
  }
#endif
  return sum;
}

// A launch covers `rows` rows. They are either all the rows, or those from `first` on in `listed`.
#define ROW_AT(k) (has_list ? listed[first + (k)] : (k))

// clang-format off
#if ON_CPU
#define FOR_EACH_PRODUCT(finish)                                                                \
  if (block == 1 && !has_list) {                                                                \
    FOR_EACH(i, rows) { const real ax = row_product(offsets, indices, values, x, i, 1, 0, 1); finish; } \
  } else {                                                                                      \
    FOR_EACH(k, rows) {                                                                         \
      const u32 i = ROW_AT(k);                                                                  \
      const real ax = row_product(offsets, indices, values, x, i, block, 0, 1);                 \
      finish;                                                                                   \
    }                                                                                           \
  }
#else
// Neighbouring lanes load neighbouring entries. Then the first items of the group finish a row
// each, so that their loads and stores coalesce too.
#define FOR_EACH_PRODUCT(finish)                                                                \
  SHARED real partial[256];                                                                     \
  const u32 group_rows = GROUP_SIZE / lanes;                                                    \
  const u32 own = GROUP_ID * group_rows + LOCAL_ID / lanes;                                     \
  partial[LOCAL_ID % lanes * group_rows + LOCAL_ID / lanes] =                                   \
      own < rows ? row_product(offsets, indices, values, x, ROW_AT(own), block, LOCAL_ID % lanes, lanes) : 0; \
  BARRIER();                                                                                    \
  const u32 finished = GROUP_ID * group_rows + LOCAL_ID;                                        \
  if (LOCAL_ID < group_rows && finished < rows) {                                               \
    const u32 i = ROW_AT(finished);                                                             \
    real ax = 0;                                                                                \
    for (u32 lane = 0; lane < lanes; ++lane) ax += partial[lane * group_rows + LOCAL_ID];       \
    finish;                                                                                     \
  }
#endif

#define PRODUCT(name, finish)                                                                   \
  KERNEL name(GLOBAL real* RESTRICT y, GLOBAL const u32* RESTRICT offsets,                      \
              GLOBAL const u32* RESTRICT indices, GLOBAL const real* RESTRICT values,           \
              GLOBAL const real* RESTRICT x, GLOBAL const u32* RESTRICT listed, u32 has_list,   \
              u32 first, u32 rows, u32 block, u32 lanes, GLOBAL real* RESTRICT b,               \
              GLOBAL const real* RESTRICT weights, double of_x, double of_y,                    \
              double of_residual) {                                                             \
    const real alpha = of_x, beta = of_y, gamma = of_residual;                                  \
    FOR_EACH_PRODUCT(finish)                                                                    \
  }

PRODUCT(multiply, y[i] = ax)
PRODUCT(multiply_add, y[i] += ax)
PRODUCT(residual, y[i] = b[i] - ax)
// One step of Chebyshev's three-term recurrence. y holds the step before x, and gets the next.
PRODUCT(smooth, y[i] = alpha * x[i] + (beta != 0 ? beta * y[i] : 0) + gamma * weights[i] * (b[i] - ax))
// The coarse right-hand side, and the first step of smoothing it from zero.
PRODUCT(restrict_and_start, b[i] = ax; y[i] = gamma * weights[i] * ax)
// clang-format on

// This relaxes one colour of Gauss-Seidel. No listed row reads another, so x is updated in place.
KERNEL relax(GLOBAL real* x, GLOBAL const u32* RESTRICT offsets, GLOBAL const u32* RESTRICT indices,
             GLOBAL const real* RESTRICT values, u32 block, GLOBAL const real* RESTRICT b,
             GLOBAL const real* RESTRICT weights, GLOBAL const u32* RESTRICT listed, u32 first,
             u32 count) {
  FOR_EACH(k, count) {
    const u32 i = listed[first + k];
    const real ax = row_product(offsets, indices, values, x, i, block, 0, 1);
    x[i] += weights[i] * (b[i] - ax);
  }
}

// ---- Between the Krylov method's doubles and the cycle's reals.

KERNEL enter_cycle(GLOBAL real* RESTRICT x, GLOBAL real* RESTRICT b,
                   GLOBAL const real* RESTRICT weights, GLOBAL const double* RESTRICT r, u32 count,
                   double scale, double first_weight) {
  const real gamma = first_weight;
  FOR_EACH(i, count) {
    const real scaled = r[i] * scale;
    b[i] = scaled;
    x[i] = gamma * weights[i] * scaled;
  }
}

KERNEL widen(GLOBAL double* RESTRICT to, GLOBAL const real* RESTRICT from, u32 count,
             double scale) {
  FOR_EACH(i, count) to[i] = from[i] * scale;
}

KERNEL narrow(GLOBAL real* RESTRICT to, GLOBAL const double* RESTRICT from, u32 count,
              double scale) {
  FOR_EACH(i, count) to[i] = from[i] * scale;
}

KERNEL touch_pages(GLOBAL u32* words, u32 pages) {
  FOR_EACH(page, pages) words[(u64)page * 1024] = 0;
}

KERNEL gather(GLOBAL real* RESTRICT to, GLOBAL const real* RESTRICT from,
              GLOBAL const u32* RESTRICT entries, u32 count) {
  FOR_EACH(i, count) to[i] = from[entries[i]];
}

// ---- Vectors of doubles. A basis holds its columns `count` apart.

#if REAL_IS_DOUBLE

KERNEL axpby(GLOBAL double* y, GLOBAL const double* x, u32 count, double a, double b) {
  if (b == 0) {
    FOR_EACH(i, count) y[i] = a * x[i];
  } else {
    FOR_EACH(i, count) y[i] = a * x[i] + b * y[i];
  }
}

KERNEL multiply_entries(GLOBAL double* y, GLOBAL const double* x, GLOBAL const double* factors,
                        u32 count) {
  FOR_EACH(i, count) y[i] = x[i] * factors[i];
}

KERNEL divide_entries(GLOBAL double* y, GLOBAL const double* x, GLOBAL const double* factors,
                      u32 count) {
  FOR_EACH(i, count) y[i] = x[i] / factors[i];
}

KERNEL add_columns(GLOBAL double* RESTRICT y, GLOBAL const double* RESTRICT basis, u32 count,
                   GLOBAL const double* RESTRICT factors, u32 columns) {
  FOR_EACH(i, count) {
    double sum = y[i];
    for (u32 column = 0; column < columns; ++column) {
      sum += factors[column] * basis[(u64)column * count + i];
    }
    y[i] = sum;
  }
}

// Each group leaves one partial sum for each column. The host adds them, in a fixed order.
KERNEL dot_columns(GLOBAL double* RESTRICT sums, GLOBAL const double* basis, GLOBAL const double* x,
                   u32 count, u32 columns) {
#if !ON_CPU
  SHARED double partial[256];
#endif
  for (u32 column = 0; column < columns; ++column) {
    GLOBAL const double* own = basis + (u64)column * count;
    double sum = 0;
    FOR_EACH(i, count) sum += own[i] * x[i];
#if !ON_CPU
    partial[LOCAL_ID] = sum;
    BARRIER();
    if (LOCAL_ID < 16) {
      for (u32 other = LOCAL_ID + 16; other < GROUP_SIZE; other += 16) sum += partial[other];
      partial[LOCAL_ID] = sum;
    }
    BARRIER();
    if (LOCAL_ID == 0) {
      for (u32 other = 1; other < 16; ++other) sum += partial[other];
    }
    BARRIER();
#endif
    if (LOCAL_ID == 0) sums[GROUP_ID * columns + column] = sum;
  }
}

#endif
