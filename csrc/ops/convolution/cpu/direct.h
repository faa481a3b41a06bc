// The direct kernel, for depthwise layers and any other with enough pixels to fill its vectors.
//
// It copies a band of the source with its padding, after which each term is a fixed distance from
// the first. So a table of offsets stands for the patches, and each input is copied once rather
// than once a tap. An output's terms are summed in one order, whatever its band and tile.
#pragma once

#include "ops/convolution/cpu/boxes.h"

// For a term: its source and its weight. For a vector of outputs: its source and its target.
typedef struct offsets {
  int32_t source, other;
} offsets;

typedef struct tiling {
  const offsets *terms;
  int64_t term_count, weight_stride, target_stride;
  const real *source, *weights, *bias;
  real *target;
  twi_activation activation;
} tiling;

// Longer chains of additions would lose too much.
enum { CHAIN_TERMS = 256, MOST_VECTORS = 4 };

static __attribute__((noinline)) void activate(twi_activation activation, vreal *x, int count) {
  (activation == TWI_SIGMOID ? sigmoid_vectors : tanh_vectors)(x, count);
}

#define EACH_SUM \
  UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int v = 0; v < vectors; v++)

// `rows` filters by `vectors` vectors of outputs, again and again until `end`.
TWI_INLINE void correlate_tiles(const tiling *t, const offsets *place, const offsets *end,
                                const int rows, const int vectors) {
  const offsets *const last = t->terms + t->term_count;
  const real *weights[TWI_DIRECT_ROWS];
  UNROLLED for (int row = 0; row < rows; row++) weights[row] = t->weights + row * t->weight_stride;
  for (; place < end; place += vectors) {
    vreal sums[TWI_DIRECT_ROWS][MOST_VECTORS], totals[TWI_DIRECT_ROWS * MOST_VECTORS];
    const real *sources[MOST_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) sources[v] = t->source + place[v].source;
    EACH_SUM sums[row][v] = v_splat(t->bias[row]);
    for (const offsets *term = t->terms; term < last;) {
      const bool is_first = term == t->terms;
      const offsets *stop = term + twi_min(last - term, CHAIN_TERMS);
      do {
        vreal inputs[MOST_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) inputs[v] = v_load(sources[v] + term->source);
        EACH_SUM sums[row][v] = v_fma(v_splat(weights[row][term->other]), inputs[v], sums[row][v]);
      } while (++term < stop);
      if (!is_first) EACH_SUM sums[row][v] += totals[row * vectors + v];
      if (term == last) break;
      EACH_SUM totals[row * vectors + v] = sums[row][v], sums[row][v] = (vreal){0};
      __asm__("" : : "r"(totals) : "memory");  // or the totals would compete for the registers
    }
    if (t->activation == TWI_RELU) {
      EACH_SUM sums[row][v] = twi_relu(sums[row][v]);
    } else if (TWI_UNLIKELY(t->activation)) {
      EACH_SUM totals[row * vectors + v] = sums[row][v];
      activate(t->activation, totals, rows * vectors);
      EACH_SUM sums[row][v] = totals[row * vectors + v];
    }
    real *target = t->target;
    const int64_t target_stride = t->target_stride;
    int64_t targets[MOST_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) targets[v] = place[v].other;
    EACH_SUM v_store(target + row * target_stride + targets[v], sums[row][v]);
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
#define DEFINE_TILE(rows, vectors)                                               \
  static void tiles_##rows##_by_##vectors(const tiling *t, const offsets *place, \
                                          const offsets *end) {                  \
    correlate_tiles(t, place, end, rows, vectors);                               \
  }
#define LIST_TILE(rows, vectors) [(rows) / 2][(vectors) - 1] = tiles_##rows##_by_##vectors,

EACH_TILE(DEFINE_TILE)
static void (*const tile_kernels[4][MOST_VECTORS])(const tiling *, const offsets *,
                                                   const offsets *) = {EACH_TILE(LIST_TILE)};

// Computes the next few of `filters`, and returns how many.
TWI_INLINE int64_t correlate_rows(const tiling *t, int64_t filters, const offsets *places,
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

static void list_terms(offsets *terms, const twi_correlation *c, const twi_bands *b) {
  int64_t count = 1;
  terms[0] = (offsets){0, 0};
  for (int i = 2; i >= 0; count *= c->axes[i--].taps) {
    const twi_band_axis *band = &b->axes[i];
    for (int32_t tap = 1, phase = 0, shift = 0; tap < c->axes[i].taps; tap++) {
      if (++phase == band->period) phase = 0, shift += band->shift;
      const int32_t source = phase * band->phase_stride + shift;
      const int32_t weight = (int32_t)(tap * c->axes[i].weight_stride);
      for (int64_t k = 0; k < count; k++)
        terms[tap * count + k] = (offsets){terms[k].source + source, terms[k].other + weight};
    }
  }
  for (int64_t channel = 1; channel < c->channels; channel++) {
    const int32_t source = (int32_t)(channel * b->channel_stride);
    const int32_t weight = (int32_t)(channel * c->weight_channel);
    for (int64_t k = 0; k < count; k++)
      terms[channel * count + k] = (offsets){terms[k].source + source, terms[k].other + weight};
  }
}

// The last vector of a row overlaps the one before it, so that none reaches past the row.
static int64_t list_places(offsets *places, const twi_schedule *s, box n) {
  const int64_t step = s->bands.axes[1].step, target_step = s->part.axes[1].target_stride;
  if (s->bands.joins_rows) n = (box){0, 1, twi_max((n.rows - 1) * step + n.columns, LANES)};
  int64_t count = 0;
  for (int64_t row = 0; row < n.rows; row++) {
    for (int64_t i = 0; i < n.columns; i += LANES) {
      const int64_t column = twi_min(i, n.columns - LANES);
      places[count++] =
          (offsets){(int32_t)(row * step + column), (int32_t)(row * target_step + column)};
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

static const real no_bias[TWI_DIRECT_ROWS];

// Tasks are numbered by sample, band, run of groups and run of filters.
static void correlate_bands(void *argument, int64_t begin, int64_t end, int32_t worker) {
  const job *j = argument;
  const twi_schedule *s = j->schedule;
  const twi_correlation *c = &s->part;
  const twi_bands *b = &s->bands;
  offsets places[TWI_MOST_BAND_VECTORS];
  offsets *terms = (offsets *)(j->scratch + worker * j->pass->thread_bytes);
  tiling t = {terms, c->channels * twi_count_taps(c), c->weight_filter,
              b->joins_rows ? b->sums_stride : c->target_filter, .activation = j->activation};
  real *staged = (real *)((char *)terms + twi_pad_to_line(8 * t.term_count));
  real *sums = staged + twi_pad_to_line(b->source_elements * REAL_BYTES) / REAL_BYTES;
  if (t.term_count) list_terms(terms, c, b);
  int64_t place_count = 0, listed_band = -1;
  for (int64_t task = begin; task < end; task++) {
    int64_t sample = task, first[3], counts[3], band = 0;
    const int64_t first_filter = take_digit(&sample, b->filter_runs) * b->filters_each;
    const int64_t first_group = take_digit(&sample, b->group_runs) * b->groups_each;
    for (int i = 2; i >= 0; i--) {
      const int64_t index = take_digit(&sample, b->axes[i].bands);
      first[i] = index * b->axes[i].each;
      counts[i] = index + 1 < b->axes[i].bands ? b->axes[i].each : c->axes[i].outputs - first[i];
      band = band * b->axes[i].bands + index;
    }
    box n = {0, counts[1], counts[2]};
    if (band != listed_band) {
      place_count = list_places(places, s, n);
      memset(staged, 0, (size_t)b->source_elements * REAL_BYTES);
      listed_band = band;
    }
    const int64_t groups = twi_min(b->groups_each, c->groups - first_group);
    const real *source =
        j->source + sample * c->source_sample + first_group * c->channels * c->source_channel;
    if (!b->source_elements) {
      for (int i = 0; i < 3; i++)
        source += c->axes[i].start * c->axes[i].source_stride + first[i] * b->axes[i].step;
    } else if (t.term_count && (task == begin || !first_filter)) {
      stage_band(staged, s, source, first, groups * c->channels);
    }
    view to = target_view(c, j->target + sample * c->target_sample, first);
    to.data += (first_group * c->filters + first_filter) * to.channel;
    const int64_t end_filter = twi_min(first_filter + b->filters_each, c->filters);
    for (int64_t group = first_group; group < first_group + groups; group++) {
      t.source = (b->source_elements ? staged : source) +
                 (group - first_group) * c->channels * b->channel_stride;
      for (int64_t filter = first_filter, rows; filter < end_filter; filter += rows) {
        t.weights = j->weights + group * c->weight_group + filter * c->weight_filter;
        t.bias = j->bias ? j->bias + group * c->filters + filter : no_bias;
        t.target = b->joins_rows ? sums + n.channels * t.target_stride : to.data;
        rows = correlate_rows(&t, end_filter - filter, places, place_count);
        n.channels += rows;
        // Sums wait until there are enough to transpose, if that is what the target needs.
        const bool is_last = filter + rows == end_filter && group + 1 == first_group + groups;
        if (b->joins_rows && !is_last && to.channel == 1 && n.channels < LANES) continue;
        if (b->joins_rows)
          copy_box(to, (view){sums, t.target_stride, b->axes[1].step, 1}, n, j->adds);
        to.data += n.channels * to.channel;
        n.channels = 0;
      }
    }
  }
}

static tw_status correlate_directly(twi_team *team, job *j) {
  const twi_bands *b = &j->schedule->bands;
  int64_t tasks = j->schedule->part.samples * b->group_runs * b->filter_runs;
  for (int i = 0; i < 3; i++) tasks *= b->axes[i].bands;
  return twi_parallel_for(team, tasks, b->tasks_each, correlate_bands, j);
}
