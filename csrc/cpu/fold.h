// Reducing a short run of `real` in registers. cpu/reduce.h has what kernels call.
#pragma once

#include "cpu/formulas.h"
#include "math/reduction.h"

// A run goes through this many independent vectors. To bound a sum's error, each of their lanes
// takes at most FOLD_DEPTH terms.
enum { FOLD_CHAINS = 4, FOLD_DEPTH = 8 };

TWI_INLINE int64_t longest_run(twi_reduction how) {
  const bool is_exact = how == TWI_REDUCE_MAX || how == TWI_REDUCE_MIN;
  return is_exact ? INT64_MAX : FOLD_CHAINS * FOLD_DEPTH * LANES;
}

// A maximum that may pass over a NaN, and takes a third of the steps. Where `how` is an int, it is
// this or a twi_reduction.
#define FOLD_PEAK (TWI_REDUCE_MIN + 1)

TWI_INLINE vreal v_combine(int how, vreal a, vreal b) {
  switch (how) {
    case FOLD_PEAK: return v_max(b, a);
    case TWI_REDUCE_PRODUCT: return a * b;
    case TWI_REDUCE_MAX: return v_max_or_nan(a, b);
    case TWI_REDUCE_MIN: return v_where(a != a, a, v_min(a, b));
    default: return a + b;
  }
}

TWI_INLINE vreal v_empty_total(int how) {
  return v_constant(twi_empty_total(how == FOLD_PEAK ? TWI_REDUCE_MAX : how, REAL_DTYPE).real);
}

TWI_INLINE real fold_run(twi_reduction how, const real *x, int64_t count) {
  const vreal empty = v_empty_total(how);
  vreal all = empty;
  int64_t i = 0;
  if (count >= FOLD_CHAINS * LANES) {
    vreal parts[FOLD_CHAINS];
    UNROLLED for (int c = 0; c < FOLD_CHAINS; c++, i += LANES) parts[c] = v_load(x + i);
    while (i + FOLD_CHAINS * LANES <= count) {
      UNROLLED for (int c = 0; c < FOLD_CHAINS; c++, i += LANES) {
        parts[c] = v_combine(how, v_load(x + i), parts[c]);
      }
    }
    all = v_combine(how, v_combine(how, parts[0], parts[1]), v_combine(how, parts[2], parts[3]));
  }
  for (; i + LANES <= count; i += LANES) all = v_combine(how, v_load(x + i), all);
  if (i < count) {
    const vi32 is_term = v_iota_i32() < (int32_t)(count - i) * (REAL_BYTES / 4);
    all = v_combine(how, all, v_where(is_term, load_some(x + i, count - i), empty));
  }
  // A NaN is looked for beside the steps across the lanes, where it would lengthen each.
  const bool has_nan = v_anywhere(all != all);
  UNROLLED for (int stage = __builtin_ctz(LANES) - 1; stage >= 0; stage--) {
    const vreal other = (vreal)v_swap_runs((vf32)all, REAL_BYTES << stage);
    all = how == TWI_REDUCE_MAX   ? v_max(other, all)
          : how == TWI_REDUCE_MIN ? v_min(other, all)
                                  : v_combine(how, other, all);
  }
  return TWI_UNLIKELY(has_nan) ? NAN : all[0];
}
