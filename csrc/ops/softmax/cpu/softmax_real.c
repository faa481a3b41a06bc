// Softmax and its gradient, each in a few passes over a tile of lines.
#include "call/step.h"
#include "cpu/lines.h"
#include "ops/softmax/state.h"

// Copies a tile, or leaves it in place, with `filler` for the elements past each line's length.
static void fill_past_lengths(real *target, const real *source, const twi_tile *tile,
                              const double *lengths, real filler) {
  for (int64_t row = 0; row < tile->rows; row++) {
    real *to = target + row * tile->stride;
    const real *from = source + row * tile->stride;
    const int64_t columns = tile->columns;
    if (tile->lines_are_rows) {
      const int64_t length = (int64_t)lengths[row];
      if (to != from) copy_reals(to, from, length);
      for (int64_t i = length; i < columns; i += LANES)
        store_up_to(to + i, v_splat(filler), columns - i);
      continue;
    }
#pragma omp simd
    for (int64_t i = 0; i < columns; i++) {
      const real kept = from[i];
      to[i] = (double)row < lengths[i] ? kept : filler;
    }
  }
}

// The same where the mask is false. Rows that follow each other are taken as one.
static void fill_masked(real *target, const real *source, const twi_tile *tile, const char *mask,
                        real filler) {
  const int64_t joined = tile->stride == tile->columns ? tile->rows : 1;
  const int64_t count = joined * tile->columns;
  for (int64_t row = 0; row < tile->rows; row += joined) {
    const int64_t first = row * tile->stride;
#pragma omp simd
    for (int64_t i = first; i < first + count; i++) {
      const real kept = source[i];
      target[i] = mask[i] ? kept : filler;
    }
  }
}

TWI_INLINE bool has_limits(const twi_run *run) { return twi_is_present(&run->inputs[LIMIT]); }

// Puts `filler` in place of the elements that take no part. Returns `target`.
static real *hide(const twi_run *run, real *target, const real *source, twi_tile tile,
                  int64_t first, int64_t first_line, real filler) {
  const char *limits = run->step->scratch_bytes ? run->scratch : run->inputs[LIMIT].data;
  if (TWI_STATE_OF(run, twi_softmax)->has_mask) {
    fill_masked(target, source, &tile, limits + first, filler);
  } else {
    fill_past_lengths(target, source, &tile, (const double *)limits + first_line, filler);
  }
  return target;
}

static void forward_tile(const void *params, twi_tile tile, int64_t first, int64_t first_line) {
  const twi_run *run = params;
  const twi_softmax *state = TWI_STATE_OF(run, twi_softmax);
  const real *data = (const real *)run->inputs[DATA].data + first, scale = (real)state->scale;
  real *y = (real *)run->outputs[0].data + first;
  const real *x =
      has_limits(run) ? hide(run, y, data, tile, first, first_line, -INFINITY * scale) : data;
  const bool is_log = state->is_log;
  per_line peaks, sums;
  // Subtracting each line's peak keeps the exponentials in range.
  FOR_REAL(twi_reduce_lines)(scale > 0 ? TWI_REDUCE_MAX : TWI_REDUCE_MIN, &peaks, x, &tile);
  REDUCE_LINES(TWI_REDUCE_SUM, 1, &sums, at, tile, {
    fetch_next_tile(data, tile, at);
    fetch_next_tile(y, tile, at);
    const vreal exponent = (load_at(x, at) - of_line(&peaks, at)) * scale;
    term[0] = twi_exp_nonpositive(exponent);
    store_at(y, at, is_log ? exponent : term[0]);
  });
  // Softmax multiplies by 1 / sum, and its logarithm adds -log(sum).
  per_line *factors = &peaks, *addends = &sums;
  FOR_EACH_LINE_VECTOR(i, tile) {
    factors->vectors[i] = is_log ? v_constant(1) : 1 / sums.vectors[i];
    addends->vectors[i] = is_log ? -twi_log(sums.vectors[i]) : v_constant(0);
  }
  FOR_EACH_VECTOR(
      at, tile, store_at(y, at, v_fma(load_at(y, at), of_line(factors, at), of_line(addends, at))));
  if (has_limits(run)) hide(run, y, y, tile, first, first_line, is_log ? -INFINITY : 0);
}

// The gradient is scale * y * (head - sum(head * y)), and that of the logarithm is
// scale * (head - exp(y) * sum(head)).
static void backward_tile(const void *params, twi_tile tile, int64_t first, int64_t first_line) {
  const twi_run *run = params;
  const twi_softmax *state = TWI_STATE_OF(run, twi_softmax);
  const real *y = (const real *)run->inputs[OUTPUT].data + first, scale = (real)state->scale;
  const real *given = (const real *)run->inputs[OUTPUT_GRAD].data + first;
  real *grad = (real *)run->outputs[0].data + first;
  const real *head = has_limits(run) ? hide(run, grad, given, tile, first, first_line, 0) : given;
  const bool is_log = state->is_log;
  per_line sums;
  if (is_log) {
    FOR_REAL(twi_reduce_lines)(TWI_REDUCE_SUM, &sums, head, &tile);
  } else {
    REDUCE_LINES(TWI_REDUCE_SUM, 1, &sums, at, tile, term[0] = load_at(head, at) * load_at(y, at));
  }
  FOR_EACH_VECTOR(at, tile, {
    fetch_next_tile(y, tile, at);
    fetch_next_tile(given, tile, at);
    fetch_next_tile(grad, tile, at);
    const vreal result = load_at(y, at), slope = load_at(head, at), sum = of_line(&sums, at);
    store_at(grad, at,
             (is_log ? v_fma(-twi_exp_nonpositive(result), sum, slope) : result * (slope - sum)) *
                 scale);
  });
  if (has_limits(run)) hide(run, grad, grad, tile, first, first_line, 0);
}

TWI_INLINE tw_status run_tiles(twi_run *run, tile_task *task) {
  if (run->step->scratch_bytes) {
    twi_array whole_mask = run->outputs[0];
    whole_mask.data = run->scratch;
    whole_mask.dtype = TW_BOOL;
    TWI_TRY(twi_copy_or_clear(run, &whole_mask, &run->inputs[LIMIT]));
  }
  return for_each_tile(&run->team, TWI_STATE_OF(run, twi_softmax)->lines, task, run);
}

tw_status FOR_REAL(twi_cpu_softmax)(twi_run *run) { return run_tiles(run, forward_tile); }

tw_status FOR_REAL(twi_cpu_softmax_backward)(twi_run *run) {
  if (!twi_is_present(&run->inputs[OUTPUT_GRAD])) return twi_copy_or_clear(run, run->outputs, NULL);
  return run_tiles(run, backward_tile);
}
