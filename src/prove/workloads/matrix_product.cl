// The kernels of the burn-in.

#define ROWS 8

// c = a b, of n by n floats in rows. A work item keeps eight rows of two vectors in registers, and
// its neighbours take the neighbouring vectors, so that their loads coalesce.
KERNEL matrix_product(GLOBAL f32v* RESTRICT c, GLOBAL const float* RESTRICT a,
                      GLOBAL const f32v* RESTRICT b, u32 n) {
  const u32 width = n / LANES_32;
  const u32 across = width / 2;
  const u32 column = GLOBAL_ID % across;
  const u32 top = GLOBAL_ID / across * ROWS;
  if (top >= n) return;

  f32v left[ROWS], right[ROWS];
  _Pragma("unroll") for (u32 row = 0; row < ROWS; ++row) left[row] = right[row] = (f32v)(0.0f);
  for (u32 k = 0; k < n; ++k) {
    const f32v b_left = b[k * width + column];
    const f32v b_right = b[k * width + column + across];
    _Pragma("unroll") for (u32 row = 0; row < ROWS; ++row) {
      const float factor = a[(top + row) * n + k];
      left[row] = b_left * factor + left[row];
      right[row] = b_right * factor + right[row];
    }
  }
  _Pragma("unroll") for (u32 row = 0; row < ROWS; ++row) {
    c[(top + row) * width + column] = left[row];
    c[(top + row) * width + column + across] = right[row];
  }
}

// The report is the number of elements that differ, then the index of one of them.
KERNEL count_differences(GLOBAL u32* report, GLOBAL const float* found,
                         GLOBAL const float* expected, u32 count) {
  FOR_EACH(i, count) {
    if (found[i] != expected[i] && ATOMIC_ADD(report, 1u) == 0) report[1] = i;
  }
}
