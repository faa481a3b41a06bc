// The parts of cpu/lines.h that all of its kernels share.
#include "cpu/lines.h"

// Both ways pair the lanes alike, so a row's result does not depend on the rows beside it.
TWI_INLINE void fold_lanes(twi_reduction how, vreal *results, const vreal *rows, int64_t count) {
  if (count == 1) {
    vreal all = rows[0];
    UNROLLED for (int stage = 0; stage < __builtin_ctz(LANES); stage++) {
      const int bytes = REAL_BITS == 32 && stage < 2 ? 8 >> stage : REAL_BYTES << stage;
      all = v_combine(how, all, (vreal)v_swap_runs((vf32)all, bytes));
    }
    results[0] = all;
    return;
  }
  for (; count > 0; count -= LANES, rows += LANES) {
    vreal square[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) square[i] = rows[twi_min(i, count - 1)];
    UNROLLED for (int stage = 0; stage < __builtin_ctz(LANES); stage++) {
      const int run = 1 << stage;
      UNROLLED for (int i = 0; i < LANES; i++) {
        if (i % (2 * run)) continue;
        exchange_runs(&square[i], &square[i + run], run);
        square[i] = v_combine(how, square[i], square[i + run]);
      }
    }
    *results++ = square[0];
  }
}

void FOR_REAL(twi_fold_lanes)(twi_reduction how, vreal *results, const vreal *rows, int64_t count) {
  switch (how) {
    case TWI_REDUCE_PRODUCT: fold_lanes(TWI_REDUCE_PRODUCT, results, rows, count); break;
    case TWI_REDUCE_MAX: fold_lanes(TWI_REDUCE_MAX, results, rows, count); break;
    case TWI_REDUCE_MIN: fold_lanes(TWI_REDUCE_MIN, results, rows, count); break;
    default: fold_lanes(TWI_REDUCE_SUM, results, rows, count);
  }
}

TWI_INLINE void reduce(twi_reduction how, per_line *results, const real *terms, twi_tile tile) {
  REDUCE_LINES(how, 1, results, at, tile, term[0] = load_at(terms, at));
}

void FOR_REAL(twi_reduce_lines)(twi_reduction how, per_line *results, const real *terms,
                                const twi_tile *tile) {
  switch (how) {
    case TWI_REDUCE_PRODUCT: reduce(TWI_REDUCE_PRODUCT, results, terms, *tile); break;
    case TWI_REDUCE_MAX: reduce(TWI_REDUCE_MAX, results, terms, *tile); break;
    case TWI_REDUCE_MIN: reduce(TWI_REDUCE_MIN, results, terms, *tile); break;
    default: reduce(TWI_REDUCE_SUM, results, terms, *tile);
  }
}
