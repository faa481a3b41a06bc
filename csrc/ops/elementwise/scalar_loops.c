// The rare functions and dtypes, which are compiled once and choose their function at each element.
#include "ops/elementwise/loops.h"

TWI_INLINE char *element(void *const *rows, const twi_formula *formula, int operand, int64_t i) {
  return (char *)rows[operand] + i * twi_dtype_size(formula->dtypes[operand]);
}

TWI_INLINE twi_any_integer integer_at(void *const *rows, const twi_formula *formula, int operand,
                                      int64_t i) {
  const tw_dtype dtype = formula->dtypes[operand];
  return twi_widen_integer((uint64_t)twi_load_integer(element(rows, formula, operand, i), dtype),
                           dtype);
}

void twi_integer_loop(void *const *rows, int64_t count, const void *params) {
  const twi_formula *formula = params;
  for (int64_t i = 0; i < count; i++) {
    const uint64_t bits = twi_integer_function(formula->function, integer_at(rows, formula, 1, i),
                                               integer_at(rows, formula, formula->inputs, i));
    twi_store_bits(element(rows, formula, 0, i), twi_dtype_size(formula->dtypes[0]), bits);
  }
}

void twi_library_loop(void *const *rows, int64_t count, const void *params) {
  const twi_formula *formula = params;
  const tw_dtype dtype = twi_computed_in(formula->dtypes[0]);
  for (int64_t i = 0; i < count; i++) {
    double a, b;
    twi_cast(&a, TW_FLOAT64, element(rows, formula, 1, i), dtype);
    twi_cast(&b, TW_FLOAT64, element(rows, formula, formula->inputs, i), dtype);
    twi_cast_double(element(rows, formula, 0, i), dtype,
                    twi_library_function(formula->function, a, b, dtype));
  }
}
