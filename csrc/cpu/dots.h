// Dot products of one row with a vector's worth of contiguous columns.
#pragma once

#include "base/dtype.h"
#include "cpu/real.h"

// The most terms in one call. A longer sum adds up the results of several.
enum { DOT_BLOCK_INNER = 256 * LANES };

// `count` elements from number `index` on, and zeros after them. Only float32 widens half floats.
TWI_INLINE vreal load_column(const char *column, const tw_dtype dtype, int64_t index,
                             int64_t count) {
  const char *source = column + index * twi_dtype_size(dtype);
  if (REAL_BITS == 64 || dtype == REAL_DTYPE)
    return count == LANES ? v_load((const real *)source)
                          : v_load_partial((const real *)source, count);
  vhalf halves = {0};
  if (count == LANES) halves = v_load_halves(source);
  if (count < LANES) memcpy(&halves, source, (size_t)count * 2);
  return (vreal)(dtype == TW_FLOAT16 ? v_from_float16(halves) : v_from_bfloat16(halves));
}

// The dot products of `x` with 1 to LANES columns of `dtype`, in as many lanes.
TWI_INLINE vreal dot_columns(const real *x, const void *right, const tw_dtype dtype, int64_t stride,
                             int64_t columns, int64_t inner) {
  enum { AT_ONCE = LANES < 8 ? LANES : 8 };  // more pointers would not fit in the registers
  const int64_t whole = inner & -LANES;
  vreal sums[LANES];
  UNROLLED for (int first = 0; first < LANES; first += AT_ONCE) {
    const char *from[AT_ONCE];
    vreal *sum = sums + first;
    UNROLLED for (int i = 0; i < AT_ONCE; i++) sum[i] = (vreal){0};
    if (first && first >= columns) break;
    UNROLLED for (int i = 0; i < AT_ONCE; i++) {
      from[i] =
          (const char *)right + twi_min(first + i, columns - 1) * stride * twi_dtype_size(dtype);
    }
    for (int64_t k = 0; k < whole; k += LANES) {
      const vreal values = v_load(x + k);
      UNROLLED for (int i = 0; i < AT_ONCE; i++) {
        sum[i] = v_fma(values, load_column(from[i], dtype, k, LANES), sum[i]);
      }
    }
    const int64_t rest = inner & (LANES - 1);
    if (!rest) continue;
    const vreal values = v_load_partial(x + whole, rest);
    UNROLLED for (int i = 0; i < AT_ONCE; i++) {
      sum[i] = v_fma(values, load_column(from[i], dtype, whole, rest), sum[i]);
    }
  }
  return sum_each(sums);
}
