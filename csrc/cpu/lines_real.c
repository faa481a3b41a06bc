// The parts of cpu/lines.h that all of its kernels share.
#include "cpu/lines.h"

void FOR_REAL(twi_run_tiles)(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const line_job *job = argument;
  const int64_t length = job->lines.length, inner = job->lines.inner, width = job->lines_per_tile;
  if (inner == 1) {
    for (int64_t line = begin * width; line < end * width; line += width) {
      const twi_tile tile = {twi_min(width, job->lines.outer - line), length, length, true};
      job->task(job->params, &tile, line * length, line);
    }
    return;
  }
  const int64_t across = twi_ceil_div(inner, width);
  int64_t outer = begin / across, column = begin % across * width;
  for (int64_t i = begin; i < end; i++) {
    const twi_tile tile = {length, twi_min(width, inner - column), inner, false};
    job->task(job->params, &tile, outer * length * inner + column, outer * inner + column);
    column += width;
    if (column >= inner) column = 0, outer++;
  }
}

tw_status FOR_REAL(twi_for_each_tile)(twi_team *team, const twi_lines *lines, tile_task *task,
                                      const void *params) {
  const int64_t outer = lines->outer, length = lines->length, inner = lines->inner;
  // A small array is spared the divisions.
  const bool is_small = outer * length * inner <= ROW_TILE;
  if (is_small && inner == 1 && outer <= MOST_ROWS) {
    task(params, &(twi_tile){outer, length, length, true}, 0, 0);
    return TW_OK;
  }
  if (is_small && inner > 1 && inner <= TWI_BLOCK) {
    const twi_tile tile = {length, inner, inner, false};
    for (int64_t i = 0; i < outer; i++) task(params, &tile, i * length * inner, i * inner);
    return TW_OK;
  }
  line_job job = {*lines, lines_per_tile(*lines), task, params};
  const int64_t chunk = twi_max(LINES_CHUNK / (length * job.lines_per_tile), 1);
  return twi_parallel_for(team, count_tiles(&job), chunk, FOR_REAL(twi_run_tiles), &job);
}

// Both ways pair the lanes alike, so a row's result does not depend on the rows beside it.
TWI_INLINE void fold_lanes(int how, vreal *results, const vreal *rows, int64_t count) {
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

void FOR_REAL(twi_fold_lanes)(int how, vreal *results, const vreal *rows, int64_t count) {
  switch (how) {
    case FOLD_PEAK: fold_lanes(FOLD_PEAK, results, rows, count); break;
    case TWI_REDUCE_PRODUCT: fold_lanes(TWI_REDUCE_PRODUCT, results, rows, count); break;
    case TWI_REDUCE_MAX: fold_lanes(TWI_REDUCE_MAX, results, rows, count); break;
    case TWI_REDUCE_MIN: fold_lanes(TWI_REDUCE_MIN, results, rows, count); break;
    default: fold_lanes(TWI_REDUCE_SUM, results, rows, count);
  }
}

TWI_INLINE void reduce(twi_reduction how, per_line *results, const real *terms,
                       const twi_tile *tile) {
  REDUCE_LINES(how, 1, results, at, tile, term[0] = load_at(terms, at));
}

void FOR_REAL(twi_reduce_lines)(twi_reduction how, per_line *results, const real *terms,
                                const twi_tile *tile) {
  switch (how) {
    case TWI_REDUCE_PRODUCT: reduce(TWI_REDUCE_PRODUCT, results, terms, tile); break;
    case TWI_REDUCE_MAX: reduce(TWI_REDUCE_MAX, results, terms, tile); break;
    case TWI_REDUCE_MIN: reduce(TWI_REDUCE_MIN, results, terms, tile); break;
    default: reduce(TWI_REDUCE_SUM, results, terms, tile);
  }
}
