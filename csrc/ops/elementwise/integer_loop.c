// The functions of integers that vectors do not help, and the rare ones of unsigned integers.
#include "ops/elementwise/loops.h"

TWI_INLINE twi_any_integer integer_at(const char *row, tw_dtype dtype, int64_t i) {
  return twi_widen_integer((uint64_t)twi_load_integer(row + i * twi_dtype_size(dtype), dtype),
                           dtype);
}

TWI_INLINE void apply(twi_function function, tw_dtype result, tw_dtype first, tw_dtype last,
                      void *const *rows, int32_t inputs, int64_t count) {
  char *results = rows[0];
  const char *a = rows[1], *b = rows[inputs];
  for (int64_t i = 0; i < count; i++) {
    twi_store_bits(results + i * twi_dtype_size(result), twi_dtype_size(result),
                   twi_integer_function(function, integer_at(a, first, i), integer_at(b, last, i)));
  }
}

void twi_integer_loop(void *const *rows, int64_t count, const void *params) {
  const twi_formula *formula = params;
  const twi_function function = formula->function;
  const tw_dtype *dtypes = formula->dtypes;
  // Division is common, and three times as fast with its choices made outside the loop.
  const bool divides = function == TWI_FN_FLOOR_DIVIDE || function == TWI_FN_REMAINDER;
  if (divides && dtypes[0] == TW_INT32) {
    apply(function, TW_INT32, TW_INT32, TW_INT32, rows, 2, count);
  } else if (divides && dtypes[0] == TW_INT64) {
    apply(function, TW_INT64, TW_INT64, TW_INT64, rows, 2, count);
  } else {
    apply(function, dtypes[0], dtypes[1], dtypes[formula->inputs], rows, formula->inputs, count);
  }
}
