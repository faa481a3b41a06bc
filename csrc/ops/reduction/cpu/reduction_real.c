// Reductions of floats, and the indices of extremes, a tile of lines at a time.
#include "call/step.h"
#include "cpu/lines.h"
#include "ops/reduction/state.h"

// Where a tile of the dense input lies in the input as it is.
TWI_INLINE const real *locate(const twi_run *run, const twi_tile **tile, twi_tile *room,
                              int64_t first, int64_t first_line) {
  const twi_reducing *state = TWI_STATE_OF(run, twi_reducing);
  const real *data = (const real *)run->inputs[0].data;
  if (!run->inputs[0].strides) return data + first;
  *room = **tile;
  room->stride = room->lines_are_rows ? state->outer_stride : state->length_stride;
  *tile = room;
  const int64_t inner = state->lines.inner;
  return data + first_line / inner * state->outer_stride + first_line % inner;
}

static void reduce_tile(const void *params, const twi_tile *tile, int64_t first,
                        int64_t first_line) {
  const twi_run *run = params;
  const twi_reducing *state = TWI_STATE_OF(run, twi_reducing);
  twi_tile strided;
  const real *x = locate(run, &tile, &strided, first, first_line);
  per_line totals;
  FOR_REAL(twi_reduce_lines)(state->how, &totals, x, tile);
  FOR_EACH_LINE_VECTOR(i, tile) {
    vreal total = totals.vectors[i];
    if (state->how == TWI_REDUCE_MEAN) total /= (real)state->lines.length;
    store_lines((real *)run->outputs[0].data + first_line, tile, i, total);
  }
}

tw_status FOR_REAL(twi_cpu_reduction)(twi_run *run) {
  const twi_reducing *state = TWI_STATE_OF(run, twi_reducing);
  if (state->by_lines)
    return FOR_REAL(twi_for_each_tile)(&run->team, &state->lines, reduce_tile, run);
  const twi_array arrays[] = {twi_with_axes_kept(state, run->outputs[0], run->inputs[0].ndim),
                              run->inputs[0]};
  return TWI_ISA(twi_cpu_reduce)(&run->team, state->how, NULL, arrays, TW_REQ_WRITE);
}

// The first position that holds the extreme or a NaN is the one whose negation is largest.
static void search_tile(const void *params, const twi_tile *tile, int64_t first,
                        int64_t first_line) {
  const twi_run *run = params;
  twi_tile strided;
  const real *x = locate(run, &tile, &strided, first, first_line);
  per_line extremes, found;
  FOR_REAL(twi_reduce_lines)(TWI_STATE_OF(run, twi_reducing)->how, &extremes, x, tile);
  vreal lanes;
  for (int i = 0; i < LANES; i++) lanes[i] = (real)i;
  REDUCE_LINES(TWI_REDUCE_MAX, 1, &found, at, tile, {
    const vreal value = load_at(x, at);
    const vreal negated = at.lines_are_rows ? (real)-at.column - lanes : v_splat((real)-at.row);
    term[0] = v_where((value == of_line(&extremes, at)) | (value != value), negated,
                      v_constant(-INFINITY));
  });
  // Only a race with another thread's writes leaves a line with no match.
  int64_t *indices = (int64_t *)run->outputs[0].data + first_line;
  for (int64_t i = 0; i < twi_tile_lines(tile); i++)
    indices[i] = (int32_t)(found.of[i] > -INFINITY ? -found.of[i] : 0);
}

tw_status FOR_REAL(twi_cpu_find_extremes)(twi_run *run) {
  return FOR_REAL(twi_for_each_tile)(&run->team, &TWI_STATE_OF(run, twi_reducing)->lines,
                                     search_tile, run);
}
