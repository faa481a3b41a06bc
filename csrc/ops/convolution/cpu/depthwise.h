// The depthwise kernel, for groups of one channel and one filter. A vector holds a pixel of several
// groups, so every load is aligned, and no stride or narrow plane leaves a lane idle.
#pragma once

#include "ops/convolution/cpu/bands.h"

enum { TILE_PIXELS = TWI_DEPTHWISE_TILE, RUN_PIXELS = TWI_DEPTHWISE_COLUMNS };

// The padding stays from the last task, unless that had another band.
static void stage_pixels(real *staged, const job *j, const band_task *task, bool is_new_band) {
  if (is_new_band) memset(staged, 0, (size_t)j->schedule->bands.source_bytes);
  const twi_correlation *c = &j->schedule->part;
  const twi_band_axis *bands = j->schedule->bands.axes;
  view from = {
      (real *)j->source + task->sample * c->source_sample + task->group * c->source_channel,
      c->source_channel, c->axes[1].source_stride, c->axes[2].source_stride};
  view to = {staged, 1, (int64_t)bands[2].extent * LANES, LANES};
  twi_range inside[3];
  for (int i = 1; i < 3; i++) {
    const twi_tap_axis *a = &c->axes[i];
    const int64_t start = a->start + task->first[i] * a->stride;
    inside[i] = twi_inside(start, 1, bands[i].extent, a->size);
    if (!inside[i].count) return;
    from.data += (start + inside[i].first) * a->source_stride;
  }
  to.data += inside[1].first * to.row + inside[2].first * to.column;
  copy_box(to, from, (box){task->groups, inside[1].count, inside[2].count}, false);
}

// Rows [row, row + n->rows) of a task's target, as many as make a run. Rows that follow each other
// are as good as one, so the box that it returns may be a single row.
TWI_INLINE view find_run_of_rows(const job *j, const band_task *task, int64_t row, box *n,
                                 int64_t *rows) {
  const twi_correlation *c = &j->schedule->part;
  view to = target_view(c, j->target + task->sample * c->target_sample, task->first);
  to.data += task->group * to.channel + row * to.row;
  *rows = twi_min(task->rows - row, twi_quotient(RUN_PIXELS, task->columns));
  const bool is_flat = to.row == task->columns * to.column;
  *n = (box){task->groups, is_flat ? 1 : *rows, task->columns * (is_flat ? *rows : 1)};
  return to;
}

// One row of outputs.
typedef struct pixel_row {
  vreal bias, *results;  // which has room for a whole last tile
  const real *source, *weights;
  const offsets *terms, *last;
  int64_t columns, step, weight_step;
  bool rectifies;
} pixel_row;

// A `width` above 1 says that each row of the kernel has so many taps, and that they and the
// outputs lie on neighbouring pixels. One load then serves several taps.
TWI_INLINE void correlate_row(const pixel_row *r, const int width) {
  for (int64_t column = 0; column < r->columns; column += TILE_PIXELS) {
    const real *source = r->source + column * r->step;
    vreal sums[TILE_PIXELS];
    UNROLLED for (int i = 0; i < TILE_PIXELS; i++) sums[i] = r->bias;
    for (const offsets *term = r->terms; term < r->last; term += width) {
      const real *inputs = moved(source, term->source), *first = moved(r->weights, term->other);
      vreal weights[5];
      UNROLLED for (int t = 0; t < width; t++) weights[t] = v_load(first + t * r->weight_step);
      UNROLLED for (int64_t i = 0; i < TILE_PIXELS + width - 1; i++) {
        const vreal input = v_load(inputs + i * (width > 1 ? LANES : r->step));
        UNROLLED for (int t = 0; t < width; t++) {
          if (i >= t && i - t < TILE_PIXELS) sums[i - t] = v_fma(weights[t], input, sums[i - t]);
        }
      }
    }
    vreal *results = r->results + column;
    if (r->rectifies) UNROLLED for (int i = 0; i < TILE_PIXELS; i++) sums[i] = twi_relu(sums[i]);
    UNROLLED for (int i = 0; i < TILE_PIXELS; i++) results[i] = sums[i];
  }
}

static void correlate_depthwise(void *argument, int64_t begin, int64_t end, int32_t worker) {
  const job *j = argument;
  const twi_schedule *s = j->schedule;
  const twi_correlation *c = &s->part;
  const twi_tap_axis *down = &c->axes[1], *across = &c->axes[2];
  offsets *terms = (offsets *)(j->scratch + worker * j->pass->thread_bytes);
  real *staged = moved((real *)terms, s->bands.table_bytes);
  vreal weights[TWI_CHAIN_TERMS], results[RUN_PIXELS + TILE_PIXELS];
  const int64_t all_taps = c->weight_group;
  const int64_t width = across->stride == 1 && across->dilation == 1 ? across->taps : 1;
  pixel_row r = {.weights = (real *)(weights + c->weight_offset),
                 .step = s->bands.axes[2].step,
                 .weight_step = across->weight_stride * LANES,
                 .rectifies = j->activation == TWI_RELU};
  list_terms(terms, s, LANES);
  for (int64_t number = begin, previous = -1; number < end; number++) {
    const band_task task = find_task(s, number);
    stage_pixels(staged, j, &task, task.band != previous);
    previous = task.band;
    if (task.groups < LANES) memset(weights, 0, (size_t)all_taps * V_BYTES);
    copy_box((view){(real *)weights, 1, 0, LANES},
             (view){(real *)j->weights - c->weight_offset + task.group * all_taps, all_taps, 0, 1},
             (box){task.groups, 1, all_taps}, false);
    if (j->bias_step) r.bias = load_up_to(j->bias + task.group, task.groups);
    r.columns = task.columns;
    for (int64_t row = 0, rows; row < task.rows; row += rows) {
      box n;
      const view to = find_run_of_rows(j, &task, row, &n, &rows);
      for (int64_t i = 0; i < rows; i++) {
        // Rows of taps that see only padding are left out.
        const int64_t top = down->start + (task.first[1] + row + i) * down->stride;
        const twi_range live = twi_inside(top, down->dilation, down->taps, down->size);
        r.terms = terms + (live.count ? live.first * across->taps : 0);
        r.last = r.terms + live.count * across->taps;
        r.source = staged + (row + i) * s->bands.axes[1].step;
        r.results = results + i * task.columns;
        width == 3   ? correlate_row(&r, 3)
        : width == 5 ? correlate_row(&r, 5)
                     : correlate_row(&r, 1);
      }
      if (j->activation > TWI_RELU) activate(j->activation, results, rows * task.columns);
      copy_box(to, (view){(real *)results, 1, task.columns * LANES, LANES}, n, j->adds);
    }
  }
}

// The weight's gradient, which goes to j->weights. Each task is a run of groups.
static void sum_depthwise(void *argument, int64_t begin, int64_t end, int32_t worker) {
  enum { AT_ONCE = 5 };
  const job *j = argument;
  const twi_schedule *s = j->schedule;
  const int64_t taps = twi_count_taps(&s->part);
  offsets *terms = (offsets *)(j->scratch + worker * s->thread_bytes);
  real *staged = moved((real *)terms, s->bands.table_bytes);
  double totals[TWI_CHAIN_TERMS][LANES];
  vreal heads[RUN_PIXELS] = {0};
  list_terms(terms, s, LANES);
  for (int64_t run = begin, previous = -1; run < end; run++) {
    memset(totals, 0, (size_t)taps * sizeof *totals);
    band_task task = {0};
    for (int64_t number = run; number < count_tasks(s); number += s->bands.group_runs) {
      task = find_task(s, number);
      stage_pixels(staged, j, &task, task.band != previous);
      previous = task.band;
      for (int64_t row = 0, rows; row < task.rows; row += rows) {
        box n;
        const view from = find_run_of_rows(j, &task, row, &n, &rows);
        copy_box((view){(real *)heads, 1, task.columns * LANES, LANES}, from, n, false);
        for (int64_t tap = 0; tap < taps; tap += AT_ONCE) {
          const real *sources[AT_ONCE];
          vreal sums[AT_ONCE] = {0};
          UNROLLED for (int t = 0; t < AT_ONCE; t++) sources[t] =
              moved(staged, terms[twi_min(tap + t, taps - 1)].source);
          const vreal *head = heads;
          for (int64_t i = row; i < row + rows; i++) {
            int64_t at = i * s->bands.axes[1].step;
            for (int64_t k = 0; k < task.columns; k++, head++, at += s->bands.axes[2].step)
              UNROLLED for (int t = 0; t < AT_ONCE; t++) sums[t] =
                  v_fma(*head, v_load(sources[t] + at), sums[t]);
          }
          UNROLLED for (int t = 0; t < AT_ONCE; t++) {
            if (tap + t < taps) add_to_doubles(totals[tap + t], sums[t]);
          }
        }
      }
    }
    real *gradient = (real *)j->weights + task.group * taps;
    for (int64_t group = 0; group < task.groups; group++) {
      for (int64_t tap = 0; tap < taps; tap++, gradient++)
        *gradient = (real)totals[tap][group] + (j->adds ? *gradient : 0);
    }
  }
}
