// The kernels of elementwise operators, and their loops over bools.
#include <inttypes.h>

#include "cpu/reduce.h"
#include "ops/elementwise/loops.h"

tw_status TWI_ISA(twi_cpu_elementwise)(twi_run *run) {
  twi_map map;
  run->step->op->map(run->step, &map);
  twi_array arrays[TWI_MAX_OPERANDS];
  arrays[0] = run->outputs[0];
  for (int32_t i = 1; i < map.operands; i++) arrays[i] = run->inputs[i - 1];
  return TWI_ISA(twi_cpu_map)(&run->team, &map, arrays, run->req);
}

tw_status TWI_ISA(twi_cpu_check_exponents)(twi_run *run) {
  int64_t least;
  const twi_array arrays[] = {{.data = (char *)&least, .count = 1, .dtype = TW_INT64},
                              run->inputs[1]};
  TWI_TRY(TWI_ISA(twi_cpu_reduce)(&run->team, TWI_REDUCE_MIN, NULL, arrays, TW_REQ_WRITE));
  if (least >= 0) return TW_OK;
  return TWI_FAIL(run->step, TW_VALUE_ERROR,
                  "integers cannot be raised to negative powers, and x2 holds %" PRId64, least);
}

#define DEFINE_LOOP(function, inputs, ...)                                             \
  static void logic_##function(void *const *rows, int64_t count, const void *params) { \
    (void)params;                                                                      \
    uint8_t *results = rows[0], *first = rows[1], *last = rows[inputs];                \
    _Pragma("omp simd") for (int64_t i = 0; i < count; i++) {                          \
      const uint8_t a = first[i], b __attribute__((unused)) = last[i];                 \
      results[i] = __VA_ARGS__;                                                        \
    }                                                                                  \
  }
TWI_LOGIC(DEFINE_LOOP)

twi_map_fn *TWI_ISA(twi_logic_loop)(twi_function function) {
#define CASE(function, ...) TWI_FUNCTION_CASE(function, , logic_##function)
  switch (function) {
    TWI_LOGIC(CASE)
    default: return NULL;
  }
}
