#include "ops/convolution/schedule.h"

#include "cpu/matmul.h"

enum {
  // Of a band's copied source: the best for the direct kernel, for the depthwise one, and the
  // limit.
  DIRECT_BYTES = 64 << 10,
  DEPTHWISE_BYTES = 128 << 10,
  MOST_BAND_BYTES = 512 << 10,
  MOST_PARTIAL_BYTES = 256 << 10,
  // Those two, with the table of terms, the sums, and partial sums rounded up to a tile.
  MOST_THREAD_BYTES = MOST_BAND_BYTES + MOST_PARTIAL_BYTES + (704 << 10),
  // Shorter blocks of terms, smaller bands and shorter runs of filters spend too long copying.
  LEAST_BLOCK_TERMS = 128,
  LEAST_BAND_PIXELS = 512,
  LEAST_RUN_FILTERS = 128,
  POOLED_BAND_PIXELS = 1024,  // so that a tile's sums stay in the first-level cache
  MOST_RUN_WORK = 8 * TWI_LEAST_TASK_WORK,
  PRODUCT_ROWS = 96,
};

static const twi_tap_axis unused_axis = {1, 1, 1, 1, 1, 0, 0, 0, 0};

static int64_t common_divisor(int64_t a, int64_t b) {
  return a == 1 || b == 1 ? 1 : b ? common_divisor(b, a % b) : a;
}

// ---- From a layer to its correlations

// Outputs `first`, first + stride and so on of a transposed axis. They take every few taps of the
// kernel, from its end backwards, and neighbours among them read neighbours in the source.
static void take_phase(twi_correlation *c, twi_tap_axis *axis, int64_t first) {
  const twi_tap_axis a = *axis;
  const int64_t divisor = common_divisor(a.stride, a.dilation);
  const int64_t period = twi_quotient(a.stride, divisor), position = first - a.start;
  int64_t tap = a.stride == 1 ? 0 : a.dilation == 1 ? position % a.stride : 0;
  while (a.stride > 1 && tap < a.taps && (position - tap * a.dilation) % a.stride) tap++;
  const int64_t taps = twi_parts(twi_max(a.taps - tap, 0), period);
  const int64_t last = taps ? tap + (taps - 1) * period : 0, start = position - last * a.dilation;
  const int64_t outputs = twi_parts(a.size - first, a.stride);
  *axis = (twi_tap_axis){
      .size = a.outputs,
      .outputs = outputs,
      .taps = taps,
      .stride = 1,
      .dilation = twi_quotient(a.dilation, divisor),
      .start = start < 0 ? -twi_quotient(-start, a.stride) : twi_quotient(start, a.stride),
      .source_stride = a.target_stride,
      .target_stride = outputs > 1 ? a.source_stride * a.stride : 0,
      .weight_stride = taps > 1 ? -a.weight_stride * period : 0};
  c->target_offset += first * a.source_stride;
  c->weight_offset += last * a.weight_stride;
}

// With one channel to write, as an inverse STFT has, neighbouring phases along the rows can stand
// for filters: they take neighbouring taps from the same source.
static bool has_phases_as_filters(const twi_pass *pass) {
  const twi_correlation *c = &pass->layer.whole;
  return c->groups == 1 && c->channels == 1 && c->axes[2].dilation == 1;
}

// The end of the phases from `first` on that have the same start, and as many taps and outputs.
static int64_t end_of_like_phases(const twi_tap_axis *a, int64_t first) {
  const int64_t tap = (first - a->start) % a->stride, longer = a->taps % a->stride;
  const int64_t end = first + (tap < longer ? longer : a->stride) - tap,
                wider = a->size % a->stride;
  return twi_min(end, first < wider ? wider : twi_min(a->stride, a->size));
}

static int64_t count_phases(const twi_pass *pass, int i) {
  const twi_tap_axis *a = &pass->layer.whole.axes[i];
  const int64_t phases = twi_min(a->stride, a->size);
  if (i < 2 || !has_phases_as_filters(pass)) return phases;
  int64_t runs = 0;
  for (int64_t first = 0; first < phases; first = end_of_like_phases(a, first)) runs++;
  return runs;
}

static void transpose(twi_correlation *c, const twi_pass *pass, int64_t phase) {
  const twi_correlation *whole = &pass->layer.whole;
  c->channels = whole->filters, c->filters = whole->channels;
  c->source_sample = whole->target_sample, c->target_sample = whole->source_sample;
  c->source_channel = whole->target_filter, c->target_filter = whole->source_channel;
  c->weight_channel = whole->weight_filter, c->weight_filter = whole->weight_channel;
  for (int i = 2; i >= 0; i--) {
    const twi_tap_axis *a = &whole->axes[i];
    int64_t first = twi_take_digit(&phase, count_phases(pass, i));
    if (i == 2 && has_phases_as_filters(pass)) {
      int64_t run = first;
      for (first = 0; run; run--) first = end_of_like_phases(a, first);
      c->filters = end_of_like_phases(a, first) - first;
      c->weight_filter = c->target_filter = 1;
    }
    take_phase(c, &c->axes[i], first);
  }
}

static void drop_taps_in_padding(twi_correlation *c) {
  bool has_terms = c->channels;
  for (twi_tap_axis *a = c->axes; a < c->axes + 3; a++) {
    const int64_t reach = (a->outputs - 1) * a->stride;
    const twi_range live = twi_inside(a->start + reach, a->dilation, a->taps, a->size + reach);
    has_terms &= live.count && a->size;
    if (!has_terms) break;
    a->start += live.first * a->dilation;
    a->taps = live.count;
    c->weight_offset += live.first * a->weight_stride;
  }
  if (has_terms) return;
  c->channels = c->weight_offset = c->weight_group = c->weight_filter = 0;
  c->source_sample = c->source_channel = 0;
  for (twi_tap_axis *a = c->axes; a < c->axes + 3; a++)
    *a = (twi_tap_axis){a->outputs, a->outputs, 1, 1, 1, .target_stride = a->target_stride};
}

void twi_simplify_axes(twi_correlation *c) {
  twi_tap_axis *inner = c->axes + 3;
  for (int i = 2; i >= 0; i--) {
    twi_tap_axis a = c->axes[i];
    c->axes[i] = unused_axis;
    if (a.taps == 1) a.dilation = 1;
    if (a.outputs == 1) a.stride = 1;
    if (twi_stays_inside(&a) && (a.taps == 1 || a.outputs == 1)) {
      // What lies between the positions that are read can be stepped over.
      c->source_offset += a.start * a.source_stride;
      a.source_stride *= a.stride * a.dilation;
      a.size = a.taps * a.outputs;
      a.stride = a.dilation = 1;
      a.start = 0;
      if (a.size == 1) continue;
      if (inner < c->axes + 3 && a.taps == 1 && inner->taps == 1 && twi_stays_inside(inner) &&
          a.source_stride == inner->size * inner->source_stride &&
          a.target_stride == inner->size * inner->target_stride) {
        inner->size = inner->outputs *= a.outputs;
        continue;
      }
    }
    *--inner = a;
  }
}

// ---- Bands

// Into bands of about `most` outputs, which start at multiples of `multiple` and have at least so
// many.
static void cut_axis(twi_band_axis *band, int64_t outputs, int64_t most, int64_t multiple) {
  band->bands = twi_parts(outputs, twi_max(most, 1));
  band->each = band->most = (int32_t)twi_parts(outputs, band->bands);
  if (band->bands == 1) return;
  band->each = band->most = (int32_t)twi_round_up(band->each, multiple);
  band->bands = twi_parts(outputs, band->each);
  const int64_t rest = outputs - (band->bands - 1) * band->each;
  if (band->bands == 1) {
    band->each = band->most = (int32_t)outputs;
  } else if (rest < multiple) {
    band->bands--;
    band->most += (int32_t)rest;
  }
}

// Sets an axis's phases, and returns how many more positions than outputs each of them holds.
static int64_t split_into_phases(twi_band_axis *band, const twi_tap_axis *a, bool is_outermost) {
  const int64_t divisor = common_divisor(a->stride, a->dilation);
  const int64_t period = is_outermost ? a->taps : twi_quotient(a->stride, divisor);
  band->phases = (int32_t)twi_min(period, a->taps);
  const int64_t shift = a->taps > period ? twi_quotient(a->dilation, divisor) : 0;
  band->shift = (int32_t)twi_min(shift, MOST_BAND_BYTES);
  return twi_quotient(a->taps - 1, band->phases) * band->shift;
}

// The padding after a row can also be that before the next.
static int64_t shared_padding(const twi_tap_axis *a, int64_t halo) {
  if (a->stride > 1) return 0;
  return twi_max(twi_min(twi_min(-a->start, a->start + a->outputs + halo - a->size), halo), 0);
}

// Lays out the copy of a few channels, which stays in the cache while the filters pass by.
// False if it would be too large.
static bool measure_bands(twi_schedule *s, const twi_pass *pass) {
  const twi_correlation *c = &s->part;
  twi_bands *b = &s->bands;
  twi_band_axis *slices = b->axes, *rows = slices + 1, *columns = slices + 2;
  int64_t halos[3], bytes = pass->element_bytes;  // for each position of a channel
  for (int i = 0; i < 3; i++) {
    halos[i] = split_into_phases(&b->axes[i], &c->axes[i], !i);
    bytes *= b->axes[i].phases;
  }
  const int64_t lanes = pass->lanes, taps = twi_count_taps(c), channels = twi_max(c->channels, 1);
  const int64_t least_terms = twi_max(LEAST_BLOCK_TERMS, channels * taps / TWI_CHAIN_TERMS);
  const int64_t least_channels = twi_min(twi_parts(least_terms, taps), channels);
  const int64_t cached = twi_quotient(DIRECT_BYTES, bytes * least_channels);
  // Rows that end inside a vector, and a band that takes in a short last one, need the other half.
  const int64_t most_positions = TWI_MOST_BAND_VECTORS / 2 * lanes;
  const int64_t best = s->pooled_axes ? twi_min(cached, POOLED_BAND_PIXELS) : cached;
  const int64_t positions = twi_min(twi_max(best, LEAST_BAND_PIXELS), most_positions);
  const int64_t paired_rows = s->pooled_axes == 2 ? 2 : 1;
  cut_axis(columns, c->axes[2].outputs, halos[1] || paired_rows == 2 ? positions / 2 : positions,
           lanes);
  const int64_t shared = columns->bands == 1 ? shared_padding(&c->axes[2], halos[2]) : 0;
  const int64_t pitch = columns->most + halos[2] - shared;
  const int64_t tallest = twi_max(twi_quotient(positions, pitch) - halos[1] / 2, halos[1]);
  const int64_t most_rows = twi_quotient(most_positions, twi_max(pitch, lanes));
  if (paired_rows == 2 && most_rows < 2) return false;
  cut_axis(rows, c->axes[1].outputs,
           twi_min(twi_max(tallest, paired_rows), most_rows) & -paired_rows, paired_rows);
  cut_axis(slices, c->axes[0].outputs, 1, 1);
  const int64_t plane = twi_add_saturated(twi_mul_saturated(rows->most + halos[1], pitch), shared);
  if (twi_mul_saturated(plane, bytes * least_channels) > MOST_BAND_BYTES) return false;
  const int64_t fitting = twi_min(twi_quotient(DIRECT_BYTES + DIRECT_BYTES / 4, plane * bytes),
                                  twi_quotient(TWI_CHAIN_TERMS, taps));
  b->channels_each = twi_parts(channels, twi_parts(channels, twi_max(fitting, least_channels)));
  int64_t stride = plane;
  for (int i = 2; i >= 0; stride *= b->axes[i--].phases) {
    b->axes[i].phase_stride = (int32_t)stride;
    b->axes[i].extent = (int32_t)(b->axes[i].most + halos[i]);
  }
  b->channel_stride = stride;
  slices->step = 0, rows->step = (int32_t)pitch, columns->step = 1;
  rows->shift *= rows->step;
  return true;
}

// The kernel's offsets are 32 bits of bytes.
static bool is_within_reach(int64_t elements) { return elements <= INT32_MAX / 8; }

// A copy pays for itself if each element is read many times, unless the channels lie close together
// and in different sets of the cache.
static bool should_read_in_place(const twi_correlation *c, const twi_bands *b) {
  const twi_tap_axis *a = &c->axes[2];
  return twi_has_no_padding(c) && a->stride == 1 && a->source_stride == 1 &&
         is_within_reach(c->source_sample) &&
         (c->filters * twi_count_taps(c) < 96 ||
          (c->source_channel < 1000 && c->source_channel % 128)) &&
         (!b->joins_rows || b->axes[1].most == 1);
}

static void share_out(twi_bands *b, const twi_correlation *c, int64_t work) {
  b->filter_runs = twi_parts(c->filters, b->filters_each);
  b->group_runs = twi_parts(c->groups, b->groups_each);
  b->tasks_each = twi_quotient(TWI_LEAST_TASK_WORK, work) + 1;
}

// Returns the vectors that one filter computes, or 0 if the direct kernel cannot do this.
static int64_t schedule_direct(twi_schedule *s, const twi_pass *pass, int64_t terms) {
  const twi_correlation *c = &s->part;
  twi_bands *b = &s->bands;
  const twi_band_axis *rows = &b->axes[1], *columns = &b->axes[2];
  if (terms > TWI_LONG_INNER || !is_within_reach(c->weight_group) || !measure_bands(s, pass))
    return 0;
  const int64_t lanes = pass->lanes, size = pass->element_bytes;
  const int64_t apart = rows->most * twi_parts(columns->most, lanes);
  const int64_t joined = twi_parts((rows->most - 1) * rows->step + columns->most, lanes);
  // Joined rows cost a copy of the results, and perhaps one of the source.
  b->joins_rows = columns->most < lanes || joined * (terms + 16) < apart * terms;
  const int64_t vectors = b->joins_rows ? joined : apart;
  b->joins_rows |= pass->adds || s->pooled_axes || c->axes[2].target_stride != 1 ||
                   !is_within_reach(c->target_sample);
  b->sums_stride = (int32_t)(b->joins_rows * joined * lanes);
  const int64_t waiting_rows = TWI_DIRECT_ROWS + (c->target_filter == 1) * lanes;
  const int64_t spare = s->pooled_axes ? 2 * lanes : 0;
  b->sums_bytes = (int32_t)twi_pad_to_line((waiting_rows * b->sums_stride + spare) * size);

  // A filter's sums wait in scratch from one block of terms to the next.
  const bool has_blocks = b->channels_each < c->channels || terms > TWI_CHAIN_TERMS;
  const int64_t partial_bytes = has_blocks * twi_max(vectors, joined) * lanes * size;
  const int64_t work = (terms + 4) * vectors;  // of a filter in a band
  int64_t filters = twi_max(twi_quotient(MOST_RUN_WORK, work), LEAST_RUN_FILTERS);
  const int64_t bands = b->axes[0].bands * rows->bands * columns->bands;
  if (bands < pass->threads) {  // then the threads share the filters
    const int64_t share = twi_parts(c->filters, twi_parts(pass->threads, bands));
    filters = twi_min(filters, twi_max(share, twi_quotient(TWI_LEAST_TASK_WORK, work) + 24));
  }
  if (has_blocks) filters = twi_min(filters, twi_quotient(MOST_PARTIAL_BYTES, partial_bytes));
  filters = twi_parts(c->filters, twi_parts(c->filters, filters));
  b->filters_each = filters < c->filters ? twi_round_up(filters, TWI_DIRECT_ROWS) : filters;
  const int64_t group_bytes = b->channels_each * b->channel_stride * size;
  b->groups_each = has_blocks || filters < c->filters
                       ? 1
                       : twi_min(twi_quotient(DIRECT_BYTES, group_bytes + 1) + 1, c->groups);
  b->source_bytes = (int32_t)twi_pad_to_line(b->groups_each * group_bytes + lanes * size);
  b->table_bytes = (int32_t)twi_pad_to_line(8 * b->channels_each * twi_count_taps(c));
  if (columns->most >= lanes && should_read_in_place(c, b)) {
    b->source_bytes = 0;
    b->channel_stride = c->source_channel;
    for (int i = 0; i < 3; i++) {
      b->axes[i].phases = 1;
      b->axes[i].shift = (int32_t)(c->axes[i].dilation * c->axes[i].source_stride);
      b->axes[i].step = (int32_t)(c->axes[i].stride * c->axes[i].source_stride);
    }
  }
  share_out(b, c, work * b->groups_each * b->filters_each);
  s->thread_bytes = b->table_bytes + b->source_bytes + b->sums_bytes +
                    twi_pad_to_line(b->filters_each * partial_bytes);
  return vectors * bands;
}

bool twi_schedule_depthwise(twi_schedule *s, const twi_pass *pass) {
  const twi_correlation *c = &s->part;
  twi_bands *b = &s->bands;
  const int64_t lanes = pass->lanes, vector_bytes = lanes * pass->element_bytes;
  if (c->channels != 1 || c->filters != 1 || c->groups < 3 || c->weight_group > TWI_CHAIN_TERMS ||
      c->axes[0].size != 1 || !twi_stays_inside(c->axes))
    return false;
  // Where the direct kernel can fill its vectors, half empty ones do not earn two transpositions.
  if (!pass->layer.channels_last && c->axes[2].outputs >= lanes &&
      c->groups < twi_round_up(c->groups, lanes) * 5 / 8)
    return false;
  // With the channels last, a band's lines should stay in the second-level cache for all groups.
  const int64_t pixel_bytes =
      twi_max(vector_bytes, pass->layer.channels_last * c->groups * pass->element_bytes / 4);
  int64_t vectors = 1;
  cut_axis(b->axes, 1, 1, 1);
  for (int i = 2; i >= 0; i--) {
    const twi_tap_axis *a = &c->axes[i];
    twi_band_axis *band = &b->axes[i];
    const int64_t span = (a->taps - 1) * a->dilation + 1;
    const int64_t room = twi_quotient(twi_quotient(DEPTHWISE_BYTES, pixel_bytes), vectors);
    const int64_t most = i == 2 ? TWI_DEPTHWISE_COLUMNS
                                : twi_quotient(twi_max(room - span, 2 * span), a->stride) + 1;
    if (i) cut_axis(band, a->outputs, most, 1);
    const int64_t outputs =
        i == 2 && band->most > 1 ? twi_round_up(band->most, TWI_DEPTHWISE_TILE) : band->most;
    const int64_t extent = twi_add_saturated(twi_mul_saturated(outputs - 1, a->stride), span);
    if (twi_mul_saturated(extent, vectors * vector_bytes) > MOST_BAND_BYTES) return false;
    band->extent = (int32_t)extent;
    band->phases = 1;
    band->shift = (int32_t)(a->dilation * vectors * lanes);
    band->step = (int32_t)(band->most > 1 ? a->stride * vectors * lanes : 0);
    vectors *= extent;
  }
  const int64_t pixels = (int64_t)b->axes[1].most * b->axes[2].most;
  b->groups_each = lanes, b->filters_each = b->channels_each = 1;
  b->table_bytes = (int32_t)twi_pad_to_line(8 * twi_count_taps(c));
  b->source_bytes = (int32_t)twi_pad_to_line((vectors + TWI_DEPTHWISE_TILE) * vector_bytes);
  share_out(b, c, pixels * (twi_count_taps(c) + 12));
  s->thread_bytes = b->table_bytes + b->source_bytes;
  s->method = TWI_DEPTHWISE;
  return true;
}

// ---- Choosing

static int64_t product_bytes(const twi_pass *pass, int64_t rows, int64_t terms, int64_t filters) {
  const int64_t sums =
      twi_mul_saturated(rows, twi_padded_row_bytes(1, filters, pass->element_bytes));
  return twi_add_saturated(sums, twi_product_scratch_bytes(1, terms));
}

// Against the product in `s->method`. Times are in multiply-adds of vectors, and vectors that run
// across the layout cost transpositions.
static bool is_direct_faster(twi_schedule *s, const twi_pass *pass, bool is_packed) {
  const twi_correlation *c = &s->part;
  const int64_t pixels = twi_count_pixels(c), terms = c->channels * twi_count_taps(c);
  if (!terms) return schedule_direct(s, pass, 0);
  const bool channels_last = pass->layer.channels_last, has_all = s->method == TWI_ALL_TAPS;
  const double filters = (double)c->filters, across = (double)twi_parts(c->filters, pass->lanes);
  const double each_weight = is_packed || (has_all && pixels <= TWI_FEW) ? 0 : has_all ? 0.5 : 1.5;
  const double each_pixel = channels_last ? across + 0.3 : 1.05 * across + 0.6;
  const double used = (double)(has_all ? c->channels * twi_count_taps(&pass->layer.whole) : terms);
  const double product =
      300 + (used + 12) * (double)pixels * each_pixel + used * each_weight * filters;
  const double gathered = c->axes[2].stride > 2 ? (double)terms * pass->lanes : 0;
  // With one tap and many channels, every load of a tile comes from the second-level cache.
  const double each_term = terms == c->channels && terms >= 96 ? 1.2 : 1;
  const double each_vector = filters * (each_term * (double)terms + 6) + gathered +
                             channels_last * 12.0 * ((double)c->channels + filters);
  // The table takes time, as does the latency of a lone sum.
  const double most_vectors = (product - 6 * (double)terms) / each_vector;
  if ((double)twi_parts(pixels, pass->lanes) > most_vectors) return false;
  const int64_t vectors = schedule_direct(s, pass, terms);
  return vectors && (double)vectors <= most_vectors;
}

void twi_schedule_phase(const twi_pass *pass, int64_t phase, twi_schedule *s) {
  const twi_correlation *whole = &pass->layer.whole;
  const bool is_transposed = pass->layer.is_transposed;
  twi_correlation *c = &s->part;
  *c = *whole;
  s->pooled_axes = 0;
  if (is_transposed) transpose(c, pass, phase);
  const int64_t all_taps = twi_count_taps(whole), filters = c->filters;
  const int64_t taps_each =
      pass->is_packed ? twi_taps_per_factor(c->channels, all_taps, filters, is_transposed) : 0;
  drop_taps_in_padding(c);
  twi_simplify_axes(c);
  if (twi_schedule_depthwise(s, pass)) return;
  s->method = taps_each == 1                    ? TWI_TAP_BY_TAP
              : !is_transposed || all_taps == 1 ? TWI_ALL_TAPS
                                                : TWI_GATHERED_TAPS;
  if (is_direct_faster(s, pass, taps_each)) {
    s->method = TWI_DIRECT;
    return;
  }
  const int64_t pixels = twi_count_pixels(c);
  if (s->method == TWI_ALL_TAPS && !is_transposed && twi_count_taps(c) < all_taps) {
    *c = *whole;
    twi_simplify_axes(c);
  }
  s->rows_each = pixels > PRODUCT_ROWS ? twi_ceil_div(pixels, twi_ceil_div(pixels, PRODUCT_ROWS))
                                       : twi_quotient(PRODUCT_ROWS, pixels) * pixels;
  s->thread_bytes = product_bytes(pass, s->rows_each, c->channels * twi_count_taps(c), filters);
}

void twi_schedule_pass(twi_pass *pass) {
  const twi_correlation *whole = &pass->layer.whole;
  pass->phases = 1;
  for (int i = 0; pass->layer.is_transposed && i < 3; i++) pass->phases *= count_phases(pass, i);
  if (pass->phases == 1) {
    twi_schedule_phase(pass, 0, &pass->only);
    pass->thread_bytes = pass->only.thread_bytes;
  } else {
    const int64_t terms = whole->filters * twi_count_taps(whole);
    const twi_tap_axis *last = &whole->axes[2];
    const int64_t filters =
        has_phases_as_filters(pass) ? twi_min(last->stride, last->taps) : whole->channels;
    pass->thread_bytes =
        twi_max(product_bytes(pass, PRODUCT_ROWS, terms, filters), MOST_THREAD_BYTES);
  }
}

bool twi_schedule_pooling(twi_pass *pass, int32_t rank) {
  twi_schedule s = {.part = pass->only.part, .method = TWI_DIRECT, .pooled_axes = rank};
  twi_correlation *c = &s.part;
  if (pass->only.method != TWI_DIRECT || pass->layer.channels_last) return false;
  int64_t stride = 1;
  for (int i = 2; i >= 3 - rank; i--) {
    twi_tap_axis *a = &c->axes[i];
    if (a->outputs != pass->layer.whole.axes[i].outputs) return false;  // as when axes were merged
    a->outputs &= -2;
    a->target_stride = stride;
    stride *= a->outputs / 2;
  }
  c->target_filter = stride, c->target_sample = stride * c->groups * c->filters;
  if (!schedule_direct(&s, pass, c->channels * twi_count_taps(c))) return false;
  pass->only = s;
  pass->thread_bytes = s.thread_bytes;
  return true;
}
