// The activations and their gradients, each one map.
#include "call/step.h"
#include "cpu/formulas.h"
#include "cpu/reduce.h"
#include "math/activations.h"
#include "ops/activation/state.h"

enum { DATA, GAMMA, OUTPUT = GAMMA };

// A longer row comes from memory, which the processor fetches too late while it also computes.
enum { CACHED_ROW = 8192 };

// The rows are the result, `x`, and going backward `head`.
#define DEFINE_LOOP(name, inputs, ...)                                     \
  static void name(void *const *rows, int64_t count, const void *params) { \
    const vreal slope __attribute__((unused)) =                            \
        v_constant(((const twi_activating *)params)->slope);               \
    real *results = rows[0];                                               \
    const real *data = rows[1], *heads = rows[inputs];                     \
    const int64_t ahead = count > CACHED_ROW ? 2048 : 0;                   \
    for (int64_t i = 0; i < count; i += LANES) {                           \
      prefetch_beyond(results + i, ahead);                                 \
      prefetch_beyond(data + i, ahead);                                    \
      if ((inputs) > 1) prefetch_beyond(heads + i, ahead);                 \
      const vreal x = load_up_to(data + i, count - i);                     \
      const vreal head __attribute__((unused)) =                           \
          (inputs) == 1 ? x : load_up_to(heads + i, count - i);            \
      store_up_to(results + i, __VA_ARGS__, count - i);                    \
    }                                                                      \
  }
#define DEFINE_LOOPS(name, result, gradient) \
  DEFINE_LOOP(forward_##name, 1, result) DEFINE_LOOP(backward_##name, 2, gradient)
TWI_ACTIVATIONS(DEFINE_LOOPS)

DEFINE_LOOP(gamma_terms, 2, twi_slope_gradient(x, head))
// Their last input is gamma.
DEFINE_MAP(forward_prelu, 2, twi_leaky(x[0], x[1]))
DEFINE_MAP(backward_prelu, 3, v_where(x[0] > 0, x[1], x[2] * x[1]))

#define ENTRY(name, ...) {forward_##name, backward_##name},
static twi_map_fn *const loops[][2] = {TWI_ACTIVATIONS(ENTRY){forward_prelu, backward_prelu}};

TWI_INLINE twi_map map_of(const twi_activating *state, bool is_backward) {
  return REAL_MAP(loops[state->type][is_backward], 1 + is_backward + (state->type == TWI_ACT_PRELU),
                  state);
}

void FOR_REAL(twi_activation_map)(const twi_activating *state, twi_map *map) {
  *map = map_of(state, false);
}

tw_status FOR_REAL(twi_cpu_activation)(twi_run *run) {
  const twi_activating *state = TWI_STATE_OF(run, twi_activating);
  const twi_map map = map_of(state, false);
  twi_array arrays[3];
  arrays[0] = run->outputs[0];
  arrays[1] = run->inputs[DATA];
  if (state->type == TWI_ACT_PRELU)
    arrays[2] = twi_along_channels(state, run->inputs[GAMMA], &arrays[1]);
  return TWI_ISA(twi_cpu_map)(&run->team, &map, arrays, run->req);
}

// The gradient of gamma comes first, as that of the data may overwrite the head.
tw_status FOR_REAL(twi_cpu_activation_backward)(twi_run *run) {
  const twi_activating *state = TWI_STATE_OF(run, twi_activating);
  const twi_array *data = &run->inputs[twi_gradient_reads_output(state->type) ? OUTPUT : DATA];
  const twi_array *head = &run->inputs[run->step->op->input_count - 1];
  twi_array arrays[4] = {run->outputs[0], *data, *head};
  if (state->type == TWI_ACT_PRELU) {
    arrays[3] = twi_along_channels(state, run->inputs[GAMMA], data);
    if (twi_is_present(&run->outputs[GAMMA])) {
      const twi_array terms[] = {twi_along_channels(state, run->outputs[GAMMA], data), *data,
                                 *head};
      TWI_TRY(twi_is_present(head)
                  ? TWI_ISA(twi_cpu_reduce)(&run->team, TWI_REDUCE_SUM,
                                            &REAL_MAP(gamma_terms, 2, state), terms, run->req)
                  : twi_copy_or_clear(run, terms, NULL));
    }
  }
  if (!twi_is_present(arrays)) return TW_OK;
  if (!twi_is_present(head)) return twi_copy_or_clear(run, arrays, NULL);
  const twi_map map = map_of(state, true);
  return TWI_ISA(twi_cpu_map)(&run->team, &map, arrays, run->req);
}
