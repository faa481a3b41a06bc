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

// With a constant length, the compiler takes a vector of rows at a time.
TWI_INLINE void sum_rows(real *restrict y, const real *restrict x, int64_t rows, int64_t length,
                         real divisor) {
  for (int64_t row = 0; row < rows; row++) {
    real sum = 0;
    for (int64_t i = 0; i < length; i++) sum += x[row * length + i];
    y[row] = sum / divisor;
  }
}

// For these, a tile would take longer to set up than to sum.
static void sum_short_lines(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const twi_run *run = argument;
  const twi_reducing *state = TWI_STATE_OF(run, twi_reducing);
  const int64_t length = state->lines.length, inner = state->lines.inner, count = end - begin;
  const real *x = (const real *)run->inputs[0].data + begin * length * inner;
  real *y = (real *)run->outputs[0].data + begin * inner;
  const real divisor = state->how == TWI_REDUCE_MEAN ? (real)length : 1;
  if (inner == 1) {
    switch (length) {
      case 2: sum_rows(y, x, count, 2, divisor); break;
      case 3: sum_rows(y, x, count, 3, divisor); break;
      case 4: sum_rows(y, x, count, 4, divisor); break;
      default: sum_rows(y, x, count, length, divisor);
    }
    return;
  }
  for (int64_t plane = 0; plane < count; plane++, x += length * inner, y += inner) {
    for (int64_t column = 0; column < inner; column += LANES) {
      const int64_t lanes = inner - column;
      vreal even = {0},
            odd = length % 2 ? load_up_to(x + (length - 1) * inner + column, lanes) : even;
      for (int64_t row = 0; row + 1 < length; row += 2) {
        even += load_up_to(x + row * inner + column, lanes);
        odd += load_up_to(x + (row + 1) * inner + column, lanes);
      }
      store_up_to(y + column, divisor == 1 ? even + odd : (even + odd) / divisor, lanes);
    }
  }
}

tw_status FOR_REAL(twi_cpu_reduction)(twi_run *run) {
  const twi_reducing *state = TWI_STATE_OF(run, twi_reducing);
  if (state->is_short)
    return twi_parallel_for(&run->team, state->lines.outer, 8192, sum_short_lines, run);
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
