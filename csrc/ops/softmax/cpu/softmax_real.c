// Softmax and its gradient, each in a few passes over a tile of lines.
#include "call/step.h"
#include "cpu/lines.h"
#include "math/functions.h"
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
static real *hide(const twi_run *run, real *target, const real *source, const twi_tile *tile,
                  int64_t first, int64_t first_line, real filler) {
  const char *limits = run->step->scratch_bytes ? run->scratch : run->inputs[LIMIT].data;
  if (TWI_STATE_OF(run, twi_softmax)->has_mask) {
    fill_masked(target, source, tile, limits + first, filler);
  } else {
    fill_past_lengths(target, source, tile, (const double *)limits + first_line, filler);
  }
  return target;
}

// exp(x * scale), for x <= 0 and scale > 0.
#if REAL_BITS == 32 && \
    (defined(TWI_SIMD_AVX512) || defined(TWI_SIMD_AVX2) || defined(TWI_SIMD_NEON))
// Softmax is bound by this, which takes 9 multiplications and comparisons where the other form
// takes 13. It is within 4e-7 if the scale is 1, and needs a fused multiply-add. The constants hold
// the scale, whose range binding limits.
typedef struct exponential {
  real rate, step, series[6];
} exponential;

TWI_INLINE exponential exponential_for(double scale) {
  const real s = (real)scale, square = s * s, unit = (real)(1 / HEADROOM);
  return (exponential){(real)(M_LOG2E * scale),
                       (real)(M_LN2 / scale),
                       {unit, 0.999999745f * unit * s, 0.499991502f * unit * square,
                        0.166676357f * unit * s * square, 0.0418979308f * unit * square * square,
                        0.00829031478f * unit * s * square * square}};
}

// At the clamp the power is exactly zero.
TWI_INLINE vreal scaled_exp(const exponential *of, vreal x) {
  enum { BIAS = EXPONENT_BIAS + HEADROOM_BITS };
  x = v_max(v_splat(-BIAS * of->step), x);
  const vreal rounder = v_constant(ROUNDER + BIAS), rounded = v_fma(x, v_splat(of->rate), rounder);
  const vreal rest = v_fma(rounder - rounded, v_splat(of->step), x);
  return twi_polynomial(rest, of->series, TWI_COUNT(of->series)) *
         twi_power_of_two(v_bits(rounded));
}
#else
typedef real exponential;
TWI_INLINE exponential exponential_for(double scale) { return (real)scale; }
TWI_INLINE vreal scaled_exp(const exponential *of, vreal x) { return twi_exp_nonpositive(x * *of); }
#endif

// A tile's elements, laid out as in the data or else with each row padded to whole vectors.
typedef struct held {
  real *data;
  int64_t stride, least_lanes;
} held;

TWI_INLINE place place_of(held elements, place at) {
  at.offset = at.row * elements.stride + at.column;
  at.lanes = twi_max(at.lanes, elements.least_lanes);
  return at;
}

static void write_linear(real *y, const held *given, const twi_tile *tile, const per_line *factors,
                         const per_line *addends) {
  const held x = {given->data, given->stride, given->least_lanes};
  FOR_EACH_VECTOR(at, tile, {
    const vreal value = load_at(x.data, place_of(x, at));
    store_at(y, at, v_fma(value, of_line(factors, at), of_line(addends, at)));
  });
}

static void forward(const twi_run *run, const twi_tile *tile, int64_t first, int64_t first_line,
                    const real *data, real *y) {
  const twi_softmax *state = TWI_STATE_OF(run, twi_softmax);
  const real *x = data, scale = (real)fabs(state->scale);
  const bool is_log = state->is_log;
  const int64_t ahead = next_tile(tile);
  const exponential power = exponential_for(fabs(state->scale));
  per_line peaks, sums[2], *factors = &peaks, *addends = sums;
  if (state->scale < 0) {
    FOR_EACH_LINE_VECTOR(i, tile) {
      factors->vectors[i] = v_constant(-1);
      addends->vectors[i] = v_constant(0);
    }
    write_linear(y, &(held){(real *)x, tile->stride, 0}, tile, factors, addends);
    x = y;
  }
  if (has_limits(run)) x = hide(run, y, x, tile, first, first_line, -INFINITY);
  // Aligned whole vectors are quicker to store, and to load again, than the result's own memory.
  _Alignas(V_BYTES) real buffer[ROW_TILE + MOST_ROWS * LANES];
  const int64_t padded = (tile->columns + LANES - 1) & -LANES;
  const held powers = tile->rows * padded <= TWI_COUNT(buffer) ? (held){buffer, padded, LANES}
                                                               : (held){y, tile->stride, 0};
  // Subtracting each line's peak keeps the exponentials in range. A NaN shows in their sum.
  REDUCE_LINES(FOLD_PEAK, 1, &peaks, at, tile, term[0] = load_at(x, at));
  if (is_log) {
    // The peaks' ones are counted apart, or they would round away a result that is near zero.
    REDUCE_LINES(TWI_REDUCE_SUM, 2, sums, at, tile, {
      fetch_ahead(data, at, ahead);
      fetch_ahead(y, at, 0);
      const vreal below_peak = load_at(x, at) - of_line(&peaks, at);
      term[0] = v_where(below_peak == 0, v_constant(0), scaled_exp(&power, below_peak));
      term[1] = v_where(below_peak == 0, v_constant(1), v_constant(0));
      store_at(powers.data, place_of(powers, at), below_peak);
    });
  } else {
    REDUCE_LINES(TWI_REDUCE_SUM, 1, sums, at, tile, {
      fetch_ahead(data, at, ahead);
      fetch_ahead(y, at, 0);
      term[0] = scaled_exp(&power, load_at(x, at) - of_line(&peaks, at));
      store_at(powers.data, place_of(powers, at), term[0]);
    });
  }
  FOR_EACH_LINE_VECTOR(i, tile) {
    const vreal sum = sums[0].vectors[i];
    factors->vectors[i] = is_log ? v_splat(scale) : 1 / sum;
    addends->vectors[i] = is_log ? -twi_log1p(sum + (sums[1].vectors[i] - 1)) : v_constant(0);
  }
  write_linear(y, &(held){powers.data, powers.stride, powers.least_lanes}, tile, factors, addends);
  if (has_limits(run)) hide(run, y, y, tile, first, first_line, is_log ? -INFINITY : 0);
}

// The gradient is scale * y * (head - sum(head * y)), and that of the logarithm is
// scale * (head - exp(y) * sum(head)).
static void backward(const twi_run *run, const twi_tile *tile, int64_t first, int64_t first_line,
                     const real *y, const real *given, real *grad) {
  const twi_softmax *state = TWI_STATE_OF(run, twi_softmax);
  const real scale = (real)state->scale;
  const real *head = has_limits(run) ? hide(run, grad, given, tile, first, first_line, 0) : given;
  const bool is_log = state->is_log;
  const int64_t ahead = next_tile(tile);
  const exponential power = exponential_for(1);
  per_line sums;
  REDUCE_LINES(TWI_REDUCE_SUM, 1, &sums, at, tile, {
    fetch_ahead(grad, at, 0);
    term[0] = is_log ? load_at(head, at) : load_at(head, at) * load_at(y, at);
  });
  FOR_EACH_VECTOR(at, tile, {
    fetch_ahead(y, at, ahead);
    fetch_ahead(given, at, ahead);
    const vreal result = load_at(y, at), slope = load_at(head, at), sum = of_line(&sums, at);
    store_at(
        grad, at,
        (is_log ? v_fma(-scaled_exp(&power, result), sum, slope) : result * (slope - sum)) * scale);
  });
  if (has_limits(run)) hide(run, grad, grad, tile, first, first_line, 0);
}

// ---- Rows that would leave most lanes empty are turned into columns.

enum { TURNED_LENGTH = LANES < 4 ? 1 : LANES / 4 + 1 };

TWI_INLINE bool is_turned(const twi_run *run, const twi_tile *tile) {
  return tile->columns <= TURNED_LENGTH && tile->lines_are_rows && tile->rows >= LANES &&
         !has_limits(run);
}

TWI_INLINE twi_tile turned(const twi_tile *tile) {
  return (twi_tile){tile->columns, tile->rows, MOST_ROWS, false};
}

static real *turn(real *target, const real *source, const twi_tile *tile) {
  const int64_t rows = tile->rows, columns = tile->columns;
  for (int64_t i = 0; i < columns; i++) {
    for (int64_t row = 0; row < rows; row++)
      target[i * MOST_ROWS + row] = source[row * columns + i];
  }
  return target;
}

static void turn_back(real *target, const real *source, const twi_tile *tile) {
  const int64_t rows = tile->rows, columns = tile->columns;
  for (int64_t i = 0; i < columns; i++) {
    for (int64_t row = 0; row < rows; row++)
      target[row * columns + i] = source[i * MOST_ROWS + row];
  }
}

static void forward_tile(const void *params, const twi_tile *tile, int64_t first,
                         int64_t first_line) {
  const twi_run *run = params;
  const real *x = (const real *)run->inputs[DATA].data + first;
  real *y = (real *)run->outputs[0].data + first;
  if (!is_turned(run, tile)) {
    forward(run, tile, first, first_line, x, y);
    return;
  }
  _Alignas(V_BYTES) real lines[TURNED_LENGTH * MOST_ROWS];
  const twi_tile columns = turned(tile);
  forward(run, &columns, first, first_line, turn(lines, x, tile), lines);
  turn_back(y, lines, tile);
}

static void backward_tile(const void *params, const twi_tile *tile, int64_t first,
                          int64_t first_line) {
  const twi_run *run = params;
  const real *y = (const real *)run->inputs[OUTPUT].data + first;
  const real *head = (const real *)run->inputs[OUTPUT_GRAD].data + first;
  real *grad = (real *)run->outputs[0].data + first;
  if (!is_turned(run, tile)) {
    backward(run, tile, first, first_line, y, head, grad);
    return;
  }
  _Alignas(V_BYTES) real results[TURNED_LENGTH * MOST_ROWS], lines[TURNED_LENGTH * MOST_ROWS];
  const twi_tile columns = turned(tile);
  backward(run, &columns, first, first_line, turn(results, y, tile), turn(lines, head, tile),
           lines);
  turn_back(grad, lines, tile);
}

TWI_INLINE tw_status run_tiles(twi_run *run, tile_task *task) {
  if (run->step->scratch_bytes) {
    twi_array whole_mask = run->outputs[0];
    whole_mask.data = run->scratch;
    whole_mask.dtype = TW_BOOL;
    TWI_TRY(twi_copy_or_clear(run, &whole_mask, &run->inputs[LIMIT]));
  }
  return FOR_REAL(twi_for_each_tile)(&run->team, &TWI_STATE_OF(run, twi_softmax)->lines, task, run);
}

tw_status FOR_REAL(twi_cpu_softmax)(twi_run *run) { return run_tiles(run, forward_tile); }

tw_status FOR_REAL(twi_cpu_softmax_backward)(twi_run *run) {
  if (!twi_is_present(&run->inputs[OUTPUT_GRAD])) return twi_copy_or_clear(run, run->outputs, NULL);
  return run_tiles(run, backward_tile);
}
