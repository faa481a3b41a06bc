// Forward pooling, a window at a time: for global pooling and other large windows. Short runs are
// reduced as reals and joined as doubles, so that a sum's error does not grow with the window.

enum { RUN_TERMS = TWI_LONGEST_SUM * LANES, BLOCK = TWI_WINDOW_CHANNELS, READ_AHEAD_BYTES = 6144 };

// The cells of a window that has some. `at` is the first, and the steps are in elements.
typedef struct box {
  int64_t at, slices, slice_step, rows, row_step, pixels;
} box;

// Results on their way out, with the offset in the data of each maximum, or -1.
typedef struct partials {
  double *totals;
  int64_t *offsets;
} partials;

static void clear_partials(reduction how, partials t, int64_t count) {
  for (int64_t i = 0; i < count; i++) t.totals[i] = identity_of(how);
  if (how == ARGMAX) memset(t.offsets, -1, (size_t)count * sizeof *t.offsets);
}

// Whether `value` replaces `best`, which came before it, as a window's maximum.
TWI_INLINE bool beats_maximum(double value, double best) {
  return !(value <= best) & (best == best);
}

TWI_INLINE double join(reduction how, double total, double part) {
  return how == SUM ? total + part : beats_maximum(part, total) ? part : total;
}

// Joins result `from` to result `into`. Either may have the earlier cells of the window.
static void join_results(reduction how, partials t, int64_t into, int64_t from) {
  const double total = t.totals[into], part = t.totals[from];
  t.totals[into] = join(how, total, part);
  if (how != ARGMAX || beats_maximum(total, part)) return;
  if (beats_maximum(part, total) || (uint64_t)t.offsets[from] < (uint64_t)t.offsets[into])
    t.offsets[into] = t.offsets[from];
}

// ---- One channel: vectors lie along the window's rows

TWI_INLINE real reduce_lanes(reduction how, vreal v) {
#pragma GCC unroll 4
  for (int bytes = V_BYTES / 2; bytes >= (int)sizeof(real); bytes /= 2)
    v = combine(how, v, (vreal)v_swap_runs((vf32)v, bytes));
  return v[0];
}

TWI_INLINE vreal reduce_run(reduction how, bool plain, reader in, int64_t at, int64_t count) {
  const int64_t end = at + count;
  vreal total = v_splat(identity_of(how));
  if (count % LANES)
    total =
        v_select(first_lanes(count % LANES), read_clipped(plain, in, end - count % LANES), total);
  for (; plain && at + 4 * LANES <= end; at += 4 * LANES) {
    const vreal low = combine(how, read_vector(plain, in, at), read_vector(plain, in, at + LANES));
    const vreal high = combine(how, read_vector(plain, in, at + 2 * LANES),
                               read_vector(plain, in, at + 3 * LANES));
    total = combine(how, total, combine(how, low, high));
  }
  for (; at + LANES <= end; at += LANES) total = combine(how, total, read_vector(plain, in, at));
  return total;
}

// Lane i of the result is for the run at source + i * step. Reads whole vectors.
TWI_INLINE vreal reduce_short_runs(reduction how, const real *source, int64_t count, int64_t step) {
  const int64_t last = (count - 1) & -(int64_t)LANES;
  vreal totals[LANES];
  // One run after another, which is the order that the processor prefetches best.
  UNROLLED for (int i = 0; i < LANES; i++, source += step) {
    vreal total = v_splat(identity_of(how));
    int64_t at = 0;
#pragma GCC unroll 1
    for (; at + LANES < last; at += 2 * LANES) {
      prefetch_beyond(source + at, READ_AHEAD_BYTES);
      if (V_BYTES >= TWI_CACHE_LINE) prefetch_beyond(source + at + LANES, READ_AHEAD_BYTES);
      total = combine(how, total, combine(how, v_load(source + at), v_load(source + at + LANES)));
    }
    if (at < last) {
      prefetch_beyond(source + at, READ_AHEAD_BYTES);
      total = combine(how, total, v_load(source + at));
    }
    prefetch_beyond(source + last, READ_AHEAD_BYTES);
    totals[i] = combine(how, total, with_identity_after(how, count - last, v_load(source + last)));
  }
  UNROLLED for (int stage = 0; stage < __builtin_ctz(LANES); stage++) {
    const int run = 1 << stage;
    UNROLLED for (int i = 0; i < LANES; i++) {
      if (i % (2 * run)) continue;
      exchange_runs(&totals[i], &totals[i + run], run);
      totals[i] = combine(how, totals[i], totals[i + run]);
    }
  }
  return totals[0];
}

TWI_INLINE double reduce_box(reduction how, bool plain, reader in, box b) {
  double total = identity_of(how);
  vreal pending = v_splat(identity_of(how));
  int64_t terms = 0;
  for (int64_t slice = 0; slice < b.slices; slice++) {
    for (int64_t row = 0; row < b.rows; row++) {
      const int64_t at = b.at + slice * b.slice_step + row * b.row_step;
      for (int64_t done = 0; done < b.pixels; done += RUN_TERMS) {
        const int64_t count = twi_min(RUN_TERMS, b.pixels - done);
        pending = combine(how, pending, reduce_run(how, plain, in, at + done, count));
        if (how != SUM || (terms += twi_round_up(count, LANES)) < RUN_TERMS) continue;
        total += reduce_lanes(how, pending);
        pending = (vreal){0};
        terms = 0;
      }
    }
  }
  return how == SUM ? total + reduce_lanes(how, pending) : reduce_lanes(how, pending);
}

// Reduces `count` windows of one shape, `step` elements apart.
TWI_INLINE void reduce_boxes_as(reduction how, bool plain, reader in, box b, int64_t step,
                                int64_t count, double *totals) {
  if (b.slices == 1 && b.rows == 1 && b.pixels <= RUN_TERMS) {
    int64_t i = 0;
    for (; plain && b.pixels <= 32 * LANES && i + LANES <= count &&
           b.at + LANES * step + b.pixels + LANES <= in.count;
         i += LANES, b.at += LANES * step) {
      const vreal results = reduce_short_runs(how, (const real *)in.data + b.at, b.pixels, step);
      typedef double vtotals __attribute__((vector_size(LANES * sizeof(double))));
      const vtotals widened = __builtin_convertvector(results, vtotals);
      memcpy(totals + i, &widened, sizeof widened);
    }
    for (; i < count; i++, b.at += step)
      totals[i] = reduce_lanes(how, reduce_run(how, plain, in, b.at, b.pixels));
  } else {
    for (int64_t i = 0; i < count; i++, b.at += step) totals[i] = reduce_box(how, plain, in, b);
  }
}

// Where a maximum lies cannot be guessed, so a branch is taken only once for several vectors.
static int64_t find_maximum(reader in, box b, real maximum) {
  enum { AT_ONCE = 256 };
  const vreal lanes = __builtin_convertvector((vsigned_offsets)lane_numbers(), vreal);
  for (int64_t slice = 0; slice < b.slices; slice++) {
    for (int64_t row = 0; row < b.rows; row++) {
      const int64_t at = b.at + slice * b.slice_step + row * b.row_step;
      for (int64_t first = 0; first < b.pixels; first += AT_ONCE) {
        const int64_t count = twi_min(AT_ONCE, b.pixels - first);
        vreal least = v_splat(NOWHERE), places = lanes;
        for (int64_t done = 0; done < count; done += LANES, places += (real)LANES)
          least = least_index(least, v_splat(maximum), read_clipped(false, in, at + first + done),
                              places);
        const real place = -reduce_lanes(MAX, -least);
        if (place < (real)count) return at + first + (int64_t)place;
      }
    }
  }
  return -1;
}

static void reduce_boxes(reduction how, reader in, box b, int64_t step, int64_t count, partials t) {
  if (how == SUM && is_plain(in)) {
    reduce_boxes_as(SUM, true, in, b, step, count, t.totals);
  } else if (how == SUM) {
    reduce_boxes_as(SUM, false, in, b, step, count, t.totals);
  } else if (!reads_halves(in)) {
    reduce_boxes_as(MAX, true, in, b, step, count, t.totals);
  } else {
    reduce_boxes_as(MAX, false, in, b, step, count, t.totals);
  }
  for (int64_t i = 0; how == ARGMAX && i < count; i++, b.at += step)
    t.offsets[i] = find_maximum(in, b, (real)t.totals[i]);
}

// ---- Several channels: vectors lie across them

// Folds `rows` rows of `length` elements, `step` apart, and joins the result to the partials.
static void fold_into_partials(reduction how, reader in, int64_t at, int64_t rows, int64_t step,
                               int64_t length, partials t) {
  _Alignas(V_BYTES) real values[BLOCK], indices[BLOCK];
  run_folds(how, &in,
            &(fold){values, indices, at, length, 1, 0, 0, {1, 0, rows, step, 0, 1}, 0, 0});
  if (how == SUM) {
    for (int64_t i = 0; i < length; i++) t.totals[i] += values[i];
  } else if (how == MAX) {
    for (int64_t i = 0; i < length; i++) t.totals[i] = join(MAX, t.totals[i], values[i]);
  } else {
    for (int64_t i = 0; i < length; i++) {
      const bool beats = beats_maximum(values[i], t.totals[i]) | (t.offsets[i] < 0);
      t.totals[i] = beats ? values[i] : t.totals[i];
      t.offsets[i] = beats ? at + i + (int32_t)indices[i] * step : t.offsets[i];
    }
  }
}

// Reduces `count` of a window's `channels`. `t` has room for BLOCK results.
static void reduce_channels(reduction how, reader in, box b, int64_t channels, int64_t count,
                            partials t) {
  // Few channels fill the vectors by taking a group of pixels as one.
  const int64_t group = channels < 4 * LANES ? twi_min(4 * LANES / channels, b.pixels) : 1;
  const int64_t groups = b.pixels / group, rest = b.pixels % group, step = group * channels;
  // Rows that lie far apart are each a stream for the prefetcher, which follows only so many.
  const int64_t at_once = step > 16 * LANES ? 8 : 64;
  clear_partials(how, t, group * count);
  for (int64_t slice = 0; slice < b.slices; slice++) {
    for (int64_t row = 0; row < b.rows; row++) {
      const int64_t at = b.at + slice * b.slice_step + row * b.row_step;
      for (int64_t done = 0; done < groups; done += at_once) {
        fold_into_partials(how, in, at + done * step, twi_min(at_once, groups - done), step,
                           group * count, t);
      }
      if (rest) fold_into_partials(how, in, at + groups * step, 1, 0, rest * count, t);
    }
  }
  for (int64_t i = count; i < group * count; i++) join_results(how, t, i % count, i);
}

// ---- Walking the windows

// Items run through the channel blocks, then the columns, then the rows of the output.
typedef struct window_cursor {
  row_cursor row;
  int64_t column, block;
} window_cursor;

// False if the window has no cell.
static bool find_box(const twi_pooling *p, const window_cursor *cursor, box *b) {
  const twi_span cells[3] = {twi_window_cells(&p->axes[0], cursor->row.slice),
                             twi_window_cells(&p->axes[1], cursor->row.row),
                             twi_window_cells(&p->axes[2], cursor->column)};
  b->row_step = p->axes[2].size * p->channels;
  b->slice_step = p->axes[1].size * b->row_step;
  b->at = (cursor->row.plane * p->axes[0].size + cells[0].begin) * b->slice_step +
          cells[1].begin * b->row_step + cells[2].begin * p->channels + cursor->block * BLOCK;
  b->slices = twi_span_length(cells[0]);
  b->rows = twi_span_length(cells[1]);
  b->pixels = twi_span_length(cells[2]);
  return b->slices && b->rows && b->pixels;
}

// With one channel: how many windows from the cursor on have one shape, and how far apart they are.
static int64_t count_alike(const twi_pooling *p, const window_cursor *cursor, int64_t *step) {
  const twi_window_axis *axis = &p->axes[2];
  if (twi_plane_outputs(p) == 1) {
    *step = twi_plane_inputs(p);
    return p->planes - cursor->row.plane;
  }
  *step = axis->stride;
  return twi_windows_inside(axis, cursor->column);
}

static void skip_items(const twi_pooling *p, window_cursor *cursor, int64_t items) {
  if (twi_plane_outputs(p) == 1) {
    cursor->row.plane += items;
  } else if (++cursor->block * BLOCK >= p->channels) {
    cursor->block = 0;
    if ((cursor->column += items) < p->axes[2].windows) return;
    cursor->column = 0;
    next_row(&cursor->row);
  }
}

static void finish_windows(const twi_pooling_job *job, const window_cursor *cursor, int64_t at,
                           partials t, int64_t count) {
  const twi_pooling *p = job->pooling;
  if (p->type == TW_POOL_AVG) {
    const int64_t windows[3] = {cursor->row.slice, cursor->row.row, cursor->column};
    double divisor = 1;
    for (int i = 0; i < 3; i++)
      divisor *= (double)twi_window_divisor(&p->axes[i], windows[i], p->counts_padding);
    for (int64_t i = 0; i < count; i++) t.totals[i] /= divisor;
  }
  for (int64_t i = 0; p->power > 1 && i < count; i++)
    t.totals[i] = p->power == 2 ? sqrt(t.totals[i]) : cbrt(t.totals[i]);
  if (job->target) convert_results(job, at, t.totals, TW_FLOAT64, count);
  if (reduction_of(job) != ARGMAX) return;
  const int64_t inputs = twi_plane_inputs(p), size = twi_dtype_size(twi_record_dtype(p));
  const int64_t step = twi_plane_outputs(p) == 1 ? inputs : 0;
  for (int64_t i = 0, plane = cursor->row.plane * inputs; i < count; i++, plane += step) {
    twi_store_bits(job->record + (at + i) * size, size,
                   (uint64_t)(t.offsets[i] < 0 ? -1 : t.offsets[i] - plane));
  }
}

static void pool_windows(void *argument, int64_t item, int64_t end, int32_t worker) {
  (void)worker;
  const twi_pooling_job *job = argument;
  const twi_pooling *p = job->pooling;
  const reduction how = reduction_of(job);
  const reader in = data_reader(job);
  const int64_t blocks = twi_ceil_div(p->channels, BLOCK), pixel = item / blocks;
  window_cursor cursor = {
      cursor_at(pixel / p->axes[2].windows, p->axes[0].windows, p->axes[1].windows),
      pixel % p->axes[2].windows, item % blocks};
  double totals[BLOCK];
  int64_t offsets[BLOCK];
  const partials t = {totals, offsets};
  for (int64_t at = pixel * p->channels + cursor.block * BLOCK; item < end;) {
    int64_t step = 0, items = 1, count = twi_min(BLOCK, p->channels - cursor.block * BLOCK);
    if (p->channels == 1)
      count = items = twi_min(count_alike(p, &cursor, &step), twi_min(end - item, BLOCK));
    box b;
    if (!find_box(p, &cursor, &b)) {
      clear_partials(how, t, count);
    } else if (p->channels == 1) {
      reduce_boxes(how, in, b, step, count, t);
    } else {
      reduce_channels(how, in, b, p->channels, count, t);
    }
    finish_windows(job, &cursor, at, t, count);
    skip_items(p, &cursor, items);
    item += items;
    at += count;
  }
}
