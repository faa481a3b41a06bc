// The direct kernel, whose vectors run along the pixels and whose weights are read where they lie.
#pragma once

#include "ops/convolution/cpu/bands.h"

// Some filters, and a block of their terms.
typedef struct tiling {
  const offsets *terms, *last;
  const real *source, *weights, *bias;
  real *target;
  int64_t weight_stride, target_stride;
  vreal *partial;  // the sums of earlier blocks; it moves on from tile to tile
  bool resumes, finishes;
  twi_activation activation;
} tiling;

enum { MOST_VECTORS = 4 };

#define EACH_SUM \
  UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int v = 0; v < vectors; v++)

// `rows` filters by `vectors` vectors of outputs, again and again until `end`.
TWI_INLINE void correlate_tiles(tiling *t, const offsets *place, const offsets *end, const int rows,
                                const int vectors) {
  for (; place < end; place += vectors) {
    vreal sums[TWI_DIRECT_ROWS][MOST_VECTORS];
    const real *sources[MOST_VECTORS], *weights[TWI_DIRECT_ROWS];
    UNROLLED for (int v = 0; v < vectors; v++) {
      sources[v] = moved(t->source, place[v].source);
      PIN(sources[v]);
    }
    UNROLLED for (int row = 0; row < rows; row++) {
      weights[row] = t->weights + row * t->weight_stride;
      PIN(weights[row]);
    }
    EACH_SUM sums[row][v] = v_splat(t->bias[row]);
    for (const offsets *term = t->terms, *last = t->last; term < last; term++) {
      vreal inputs[MOST_VECTORS];
      UNROLLED for (int v = 0; v < vectors; v++) inputs[v] =
          v_load(moved(sources[v], term->source));
      EACH_SUM sums[row][v] =
          v_fma(v_splat(*moved(weights[row], term->other)), inputs[v], sums[row][v]);
    }
    vreal *partial = t->partial;
    if (t->resumes) EACH_SUM sums[row][v] += partial[row * vectors + v];
    if (t->resumes || !t->finishes) t->partial += (int64_t)rows * vectors;
    if (!t->finishes) {
      EACH_SUM partial[row * vectors + v] = sums[row][v];
      continue;
    }
    if (t->activation == TWI_RELU) {
      EACH_SUM sums[row][v] = twi_relu(sums[row][v]);
    } else if (TWI_UNLIKELY(t->activation)) {
      vreal spilled[TWI_DIRECT_ROWS * MOST_VECTORS];
      EACH_SUM spilled[row * vectors + v] = sums[row][v];
      activate(t->activation, spilled, (int64_t)rows * vectors);
      EACH_SUM sums[row][v] = spilled[row * vectors + v];
    }
    const int64_t stride = t->target_stride;
    real *targets[MOST_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) targets[v] = moved(t->target, place[v].other);
    EACH_SUM {
      // The processor does not fetch ahead for so many streams of stores.
      if (v * V_BYTES % TWI_CACHE_LINE == 0)
        __builtin_prefetch(moved(targets[v] + row * stride, 512), 1);
      v_store(targets[v] + row * stride, sums[row][v]);
    }
  }
}

// The shapes of tile, as rows and vectors. The sums of the widest fill most of the registers.
#define NARROW_TILES(f)                                                                           \
  f(1, 1) f(1, 2) f(1, 3) f(1, 4) f(2, 1) f(2, 2) f(2, 3) f(2, 4) f(4, 1) f(4, 2) f(4, 3) f(6, 1) \
      f(6, 2)
#if V_REGISTERS == 32
#define EACH_TILE(f) NARROW_TILES(f) f(4, 4) f(6, 3) f(6, 4)
#else
#define EACH_TILE NARROW_TILES
#endif
#define DEFINE_TILE(rows, vectors)                                                               \
  static void tiles_##rows##_by_##vectors(tiling *t, const offsets *place, const offsets *end) { \
    correlate_tiles(t, place, end, rows, vectors);                                               \
  }
#define LIST_TILE(rows, vectors) [(rows) / 2][(vectors) - 1] = tiles_##rows##_by_##vectors,

EACH_TILE(DEFINE_TILE)
static void (*const tile_kernels[4][MOST_VECTORS])(tiling *, const offsets *,
                                                   const offsets *) = {EACH_TILE(LIST_TILE)};

// Computes the next few of `filters`, and returns how many.
TWI_INLINE int64_t correlate_rows(tiling *t, int64_t filters, const offsets *places,
                                  int64_t count) {
  const int64_t rows = filters >= 6 && filters != 8 ? 6 : filters >= 4 ? 4 : twi_min(filters, 2);
  const int64_t widest = V_REGISTERS == 32 || rows < 4 ? 4 : rows == 4 ? 3 : 2;
  int64_t rest = widest == 3 ? count % 3 : count & (widest - 1);
  // A tile of one vector is slow, so it takes one more from its neighbour.
  const bool borrows = rest == 1 && count > 1 && widest > 2;
  const offsets *end = places + count, *narrow = end - rest - borrows * widest;
  if (narrow > places) tile_kernels[rows / 2][widest - 1](t, places, narrow);
  if (borrows) tile_kernels[rows / 2][widest - 2](t, narrow, narrow + widest - 1), rest = 2;
  if (rest) tile_kernels[rows / 2][rest - 1](t, end - rest, end);
  return rows;
}

// The last vector of a row overlaps the one before it, so that none reaches past the row.
static int64_t list_places(offsets *places, const twi_schedule *s, box n) {
  const int64_t step = s->bands.axes[1].step, target_step = s->part.axes[1].target_stride;
  if (s->bands.joins_rows) n = (box){0, 1, twi_max((n.rows - 1) * step + n.columns, LANES)};
  int64_t count = 0;
  for (int64_t row = 0; row < n.rows; row++) {
    for (int64_t i = 0; i < n.columns; i += LANES) {
      const int64_t column = twi_min(i, n.columns - LANES);
      places[count++] = (offsets){(int32_t)((row * step + column) * REAL_BYTES),
                                  (int32_t)((row * target_step + column) * REAL_BYTES)};
    }
  }
  return count;
}

// Copies all but the padding, which `staged` holds already.
static void stage_band(real *staged, const twi_schedule *s, const real *source,
                       const int64_t *first, int64_t channels) {
  const twi_band_axis *a = s->bands.axes;
  int64_t tap[3];
  for (tap[0] = 0; tap[0] < a[0].phases; tap[0]++) {
    for (tap[1] = 0; tap[1] < a[1].phases; tap[1]++) {
      for (tap[2] = 0; tap[2] < a[2].phases; tap[2]++, staged += a[2].phase_stride) {
        view to = {staged, s->bands.channel_stride, a[1].step, 1}, from = {.data = (real *)source};
        box n = {channels, a[1].extent, a[2].extent};
        if (find_tap(&s->part, first, tap, &to, &from, &n)) copy_box(to, from, n, false);
      }
    }
  }
}

// The maxima of `n` sums, in windows of `height` rows by two columns. It reads up to two vectors
// past the sums.
static void pool_sums(view to, view sums, box n, int64_t height) {
  const int64_t below = (height - 1) * sums.row, width = n.columns / 2;
  for (int64_t channel = 0; channel < n.channels; channel++) {
    const real *upper = sums.data + channel * sums.channel;
    real *target = to.data + channel * to.channel;
    for (int64_t row = 0; row < n.rows;
         row += height, upper += height * sums.row, target += to.row) {
      for (int64_t i = 0; i < width; i += LANES) {
        const real *at = upper + 2 * i;
        const vreal low = v_max_or_nan(v_load(at), v_load(at + below));
        const vreal high = v_max_or_nan(v_load(at + LANES), v_load(at + LANES + below));
        const vreal evens = v_evens(low, high);
        const vreal odds = v_evens((vreal)v_swap_runs((vf32)low, REAL_BYTES),
                                   (vreal)v_swap_runs((vf32)high, REAL_BYTES));
        store_up_to(target + i, v_order_evens(v_max_or_nan(evens, odds)), width - i);
      }
    }
  }
}

// A task, and where its parts of scratch are.
typedef struct band {
  const job *job;
  band_task task;
  const offsets *places;
  int64_t place_count;
  real *sums;
} band;

// The task's filters of one group, with the weights that `t` starts at.
TWI_INLINE void correlate_block(const band *b, tiling t, int64_t group) {
  const job *j = b->job;
  const twi_correlation *c = &j->schedule->part;
  const twi_bands *bands = &j->schedule->bands;
  const int64_t first = group * c->filters + b->task.filter, filters = b->task.filters;
  const int32_t pooled = j->schedule->pooled_axes;
  const int64_t *at = b->task.first;
  view to = target_view(c, j->target + b->task.sample * c->target_sample,
                        (int64_t[]){at[0], at[1] >> (pooled > 1), at[2] >> (pooled > 0)});
  to.data += first * to.channel;
  box n = {0, b->task.rows, b->task.columns};
  for (int64_t done = 0; done < filters;) {
    t.bias = t.resumes ? no_bias : j->bias + (first + done) * j->bias_step;
    t.target = bands->joins_rows ? b->sums + n.channels * t.target_stride : to.data;
    const int64_t rows = correlate_rows(&t, filters - done, b->places, b->place_count);
    done += rows;
    t.weights += (done < filters) * rows * t.weight_stride;
    if (!t.finishes) continue;
    n.channels += rows;
    if (bands->joins_rows) {
      // Sums wait until there are enough to transpose, if that is what the target needs.
      if (to.channel == 1 && n.channels < LANES && done < filters) continue;
      const view sums = {b->sums, t.target_stride, bands->axes[1].step, 1};
      if (pooled) {
        pool_sums(to, sums, n, pooled);
      } else {
        copy_box(to, sums, n, j->adds);
      }
    }
    to.data += n.channels * to.channel;
    n.channels = 0;
  }
}

static void correlate_directly(void *argument, int64_t begin, int64_t end, int32_t worker) {
  const job *j = argument;
  const twi_schedule *s = j->schedule;
  const twi_correlation *c = &s->part;
  const twi_bands *bands = &s->bands;
  offsets places[TWI_MOST_BAND_VECTORS];
  offsets *terms = (offsets *)(j->scratch + worker * j->pass->thread_bytes);
  real *staged = moved((real *)terms, bands->table_bytes);
  band b = {j, {.band = -1}, places, .sums = moved(staged, bands->source_bytes)};
  tiling t = {.weight_stride = c->weight_filter,
              .target_stride = bands->joins_rows ? bands->sums_stride : c->target_filter,
              .partial = (vreal *)moved(b.sums, bands->sums_bytes),
              .activation = j->activation};
  list_terms(terms, s, 1);
  for (int64_t number = begin; number < end; number++) {
    const int64_t previous = b.task.band;
    const band_task *task = (b.task = find_task(s, number), &b.task);
    if (task->band != previous) {
      b.place_count = list_places(places, s, (box){0, task->rows, task->columns});
      if (number == begin || !twi_has_no_padding(c)) memset(staged, 0, (size_t)bands->source_bytes);
    }
    const real *source =
        j->source + task->sample * c->source_sample + task->group * c->channels * c->source_channel;
    for (int i = 0; !bands->source_bytes && i < 3; i++)
      source += c->axes[i].start * c->axes[i].source_stride + task->first[i] * bands->axes[i].step;
    // Several groups have one block of channels each. With no channels, a block gives the bias.
    for (int64_t channel = 0; channel < c->channels || !channel; channel += bands->channels_each) {
      const int64_t channels = twi_min(bands->channels_each, c->channels - channel);
      const offsets *last = terms + channels * twi_count_taps(c);
      const real *block = source + channel * c->source_channel;
      if (bands->source_bytes) stage_band(staged, s, block, task->first, task->groups * channels);
      for (int64_t group = task->group; group < task->group + task->groups; group++) {
        t.source = (bands->source_bytes ? staged : block) +
                   (group - task->group) * channels * bands->channel_stride;
        t.weights = j->weights + group * c->weight_group + task->filter * c->weight_filter +
                    channel * c->weight_channel;
        t.last = terms;
        do {
          t.terms = t.last;
          t.last += twi_min(last - t.terms, TWI_CHAIN_TERMS);
          t.resumes = channel || t.terms > terms;
          t.finishes = t.last == last && channel + channels == c->channels;
          correlate_block(&b, t, group);
        } while (t.last < last);
      }
    }
  }
}
