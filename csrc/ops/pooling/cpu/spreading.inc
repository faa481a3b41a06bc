// The gradient of the sums: each cell gets the weights of the windows that read it. For a row of
// cells, the rows of those windows are added into one, which is then spread along the row. Every
// cell is written once, and neighbouring rows with the same windows are worked out once.

// What the rows of a patch share.
typedef struct strip {
  weight_reader in;
  int64_t first_cell, cells;
  twi_span windows;     // that read those cells
  int64_t margin;       // the zeros before the first of them in the folded row, in elements
  bool has_row_scales;  // otherwise `column_scales` hold all of an average's factor
  real *folded, *results;
  real *column_scales;  // by element of `windows`
} strip;

// Given the windows that read a cell: the next cell that others read, or `end`.
TWI_INLINE int64_t segment_end(const twi_window_axis *axis, twi_span windows, int64_t end) {
  if (windows.end < axis->windows) end = twi_min(end, twi_window_start(axis, windows.end));
  if (windows.begin == windows.end) return end;
  return twi_min(end, twi_window_start(axis, windows.begin) + axis->kernel);
}

static bool has_one_divisor(const twi_window_axis *axis, bool counts_padding) {
  return twi_window_divisor(axis, 0, counts_padding) == axis->kernel &&
         twi_window_divisor(axis, axis->windows - 1, counts_padding) == axis->kernel;
}

static void prepare_strip(const twi_pooling_job *job, strip *s, patch part) {
  const twi_pooling *p = job->pooling;
  const twi_window_axis *axis = &p->axes[2];
  s->first_cell = part.column;
  s->cells = part.end_column - part.column;
  s->windows = (twi_span){twi_cell_windows(axis, part.column).begin,
                          twi_cell_windows(axis, part.end_column - 1).end};
  s->margin = 0;
  if (twi_spreads_evenly(p) && twi_span_length(s->windows)) {
    // A folded row starts with the earliest window that could read a cell of the first stride.
    const int64_t earliest = twi_whole_strides(axis, part.column + axis->pad) -
                             twi_whole_strides(axis, axis->kernel - 1);
    s->margin = (s->windows.begin - earliest) * p->channels;
  }
  fill_vectors(s->folded, 0, job->schedule->tiling.folded_count);

  // Only windows that reach past the data have divisors of their own.
  const bool averages = p->type == TW_POOL_AVG;
  const int64_t length = twi_span_length(s->windows) * p->channels;
  const real shared = s->has_row_scales ? 1 : row_divisor(p, 0, 0);
  fill_vectors(s->column_scales, averages ? 1 / (shared * (real)axis->kernel) : 1, length);
  for (int64_t window = s->windows.begin; averages && window < s->windows.end; window++) {
    const int64_t inside = twi_windows_inside(axis, window);
    if (inside > 1) {
      window += inside - 1;
      continue;
    }
    const real scale = 1 / (shared * (real)twi_window_divisor(axis, window, p->counts_padding));
    real *scales = s->column_scales + (window - s->windows.begin) * p->channels;
    for (int64_t i = 0; i < p->channels; i++) scales[i] = scale;
  }
}

// ---- Across rows

// Adds up the weights of the given rows of windows, of which there are some, in the folded row.
TWI_INLINE void fold_weights(bool plain, const twi_pooling *p, const strip *s, int64_t plane,
                             twi_span slices, twi_span rows) {
  const int64_t length = twi_span_length(s->windows) * p->channels;
  const vmask last_lanes = first_lanes(((length - 1) & (LANES - 1)) + 1);
  const real *scales = s->column_scales;
  real *sums = s->folded + s->margin;
  bool is_first = true;
  for (int64_t slice = slices.begin; slice < slices.end; slice++) {
    for (int64_t row = rows.begin; row < rows.end; row++, is_first = false) {
      const int64_t number = (plane * p->axes[0].windows + slice) * p->axes[1].windows + row;
      const int64_t at = (number * p->axes[2].windows + s->windows.begin) * p->channels;
      const real scale = s->has_row_scales ? 1 / row_divisor(p, slice, row) : 1;
      if (plain) prefetch_beyond(s->in.grads.data + at * REAL_BYTES, 1024);
      int64_t i = 0;
      for (; i < length - LANES; i += LANES) {
        const vreal term = read_weights(plain, false, s->in, at + i) * (v_load(scales + i) * scale);
        v_store(sums + i, is_first ? term : v_load(sums + i) + term);
      }
      vreal term = read_weights(plain, true, s->in, at + i) * (v_load(scales + i) * scale);
      term = (vreal)((vmask)term & last_lanes);
      v_store(sums + i, is_first ? term : v_load(sums + i) + term);
    }
  }
}

// ---- Along rows

// `count` cells to write. Vectors may overrun them, but only within `room`.
typedef struct cell_row {
  real *cells;
  int64_t count, room;
} cell_row;

TWI_INLINE void put(cell_row row, int64_t at, vreal v) {
  prefetch_beyond(row.cells + at, 2048);
  if (!TWI_UNLIKELY(at + LANES > row.room)) {
    v_store(row.cells + at, v);
  } else if (at < row.room) {
    store_some(row.cells + at, v, row.room - at);
  }
}

TWI_INLINE void put_between(cell_row row, int64_t begin, int64_t end, real value) {
  begin = twi_max(begin, 0);
  end = twi_min(end, row.count);
  if (begin >= end) return;
  const vreal v = v_splat(value);
  put(row, begin, v);
  int64_t i = begin + LANES - (int64_t)((uintptr_t)(row.cells + begin) / sizeof(real) % LANES);
  for (; i + LANES < end; i += 2 * LANES) {
    if (i + 2 * LANES > row.room) break;
    prefetch_beyond(row.cells + i, 2048);
    v_store(row.cells + i, v);
    v_store(row.cells + i + LANES, v);
  }
  for (; i < end; i += LANES) put(row, i, v);
}

TWI_INLINE vreal add_taps(const real *first, int64_t taps, int64_t step) {
  vreal sum = {0};
  for (int64_t i = 0; i < taps; i++) sum += v_load(first + i * step);
  return sum;
}

TWI_INLINE void spread_stride_1(cell_row row, const real *weights, int64_t kernel,
                                int64_t channels) {
  for (int64_t i = 0; i < row.count; i += 2 * LANES) {
    vreal low = v_load(weights + i), high = v_load(weights + i + LANES);
    for (int64_t tap = channels; tap < kernel * channels; tap += channels) {
      low += v_load(weights + i + tap);
      high += v_load(weights + i + tap + LANES);
    }
    put(row, i, low);
    put(row, i + LANES, high);
  }
}

// The even cells of a padded row share their windows with the odd ones that follow them, and have
// one more if the kernel is odd.
TWI_INLINE void spread_stride_2(cell_row row, const real *weights, int64_t kernel,
                                bool starts_odd) {
  for (int64_t i = 0; i < row.count; i += 2 * LANES, weights += LANES) {
    const vreal odd = add_taps(weights + (kernel & 1), kernel >> 1, 1);
    const vreal even = add_taps(weights + starts_odd, (kernel + 1) >> 1, 1);
    const vreal first = starts_odd ? odd : even, second = starts_odd ? even : odd;
    put(row, i, v_zip_low(first, second));
    put(row, i + LANES, v_zip_high(first, second));
  }
}

// The first `early` cells of each stride have `taps` windows, and the others lack the oldest. The
// first stride starts at `at`, which is not positive.
TWI_INLINE void spread_strides(cell_row row, const real *weights, int64_t at, int64_t stride,
                               int64_t taps, int64_t early) {
  const vmask early_lanes = first_lanes(twi_min(early, LANES));
  for (; at < row.count; weights += LANES) {
    real lates[LANES], earlies[LANES];
    const vreal late = add_taps(weights + 1, taps - 1, 1);
    v_store(lates, late);
    v_store(earlies, late + v_load(weights));
    for (int i = 0; i < LANES && at < row.count; i++, at += stride) {
      if (stride <= LANES && at >= 0) {
        put(row, at, v_select(early_lanes, v_splat(earlies[i]), v_splat(lates[i])));
      } else {
        put_between(row, at, at + early, earlies[i]);
        put_between(row, at + early, at + stride, lates[i]);
      }
    }
  }
}

// A segment is a run of pixels that the same windows read. A vector that overruns its cells writes
// lanes that the next one replaces.
TWI_INLINE void spread_segments(cell_row row, const strip *s, const twi_window_axis *axis,
                                int64_t channels) {
  for (int64_t at = 0, pixel = s->first_cell; at < row.count;) {
    const twi_span span = twi_cell_windows(axis, pixel);
    const int64_t windows = twi_span_length(span);
    pixel = segment_end(axis, span, s->first_cell + s->cells);
    const real *first = s->folded + (span.begin - s->windows.begin) * channels;
    const int64_t end = (pixel - s->first_cell) * channels;
    // Pixels narrower than a vector repeat after whole vectors, which are then copied.
    const int64_t period = LANES * channels;
    const int64_t by_pixels = channels < LANES && end - at > 4 * period ? at + period : end;
    // Backwards, so that the overrun into the segment's next cell comes before that cell's own.
    for (int64_t i = (channels - 1) & -(int64_t)LANES; i >= 0; i -= LANES) {
      const vreal sum = add_taps(first + i, windows, channels);
      for (int64_t cell = at + i; cell < by_pixels; cell += channels) put(row, cell, sum);
    }
    for (int64_t i = at; by_pixels < end && i < by_pixels; i += LANES) {
      const vreal pattern = v_load(row.cells + i);
      for (int64_t copy = i + period; copy < end; copy += period) put(row, copy, pattern);
    }
    at = end;
  }
}

// ---- Results

static void convert_cells(const twi_pooling_job *job, int64_t at, const real *cells,
                          int64_t count) {
  if (job->pooling->power == 1) {
    write_results(job, at, cells, count);
    return;
  }
  real products[TWI_BLOCK];
  for (int64_t done = 0; done < count; done += TWI_BLOCK) {
    const int64_t part = twi_min(count - done, TWI_BLOCK);
    multiply_by_data(job, products, cells + done, at + done, part);
    write_results(job, at + done, products, part);
  }
}

// The first two are cheaper to run again than to copy, for a row that repeats the one before.
typedef enum spreader { STRIDE_1, STRIDE_2, ANY_STRIDE, SEGMENTS } spreader;

// `p` and `s` are copies, which the compiler knows that no store changes.
TWI_INLINE void spread_patch(spreader how, const twi_pooling_job *job, const twi_pooling p,
                             const strip s, patch part) {
  const twi_window_axis axis = p.axes[2];
  const int64_t count = s.cells * p.channels, row_step = axis.size * p.channels;
  const int64_t phase = (s.first_cell + axis.pad) % axis.stride;
  const int64_t taps = (axis.kernel - 1) / axis.stride + 1, end = part.end_row * row_step;
  const bool is_direct = stores_reals(job) && p.power == 1;
  real *target = (real *)job->target;
  row_cursor cursor = cursor_at(part.row, p.axes[0].size, p.axes[1].size);
  twi_span slices = twi_cell_windows(&p.axes[0], cursor.slice);
  cell_row row = {s.results, count, count + LANES};
  for (int64_t at = part.row * row_step + s.first_cell * p.channels; at < end; next_row(&cursor)) {
    if (!cursor.row) slices = twi_cell_windows(&p.axes[0], cursor.slice);
    const twi_span rows = twi_cell_windows(&p.axes[1], cursor.row);
    const bool is_read =
        twi_span_length(slices) && twi_span_length(rows) && twi_span_length(s.windows);
    if (is_read && are_plain(s.in)) {
      fold_weights(true, &p, &s, cursor.plane, slices, rows);
    } else if (is_read) {
      fold_weights(false, &p, &s, cursor.plane, slices, rows);
    }
    const int64_t alike = segment_end(&p.axes[1], rows, p.axes[1].size) - cursor.row;
    for (int64_t i = 0; i < alike && at < end; i++, at += row_step) {
      const real *before = row.cells;
      // Whole rows may overrun into later ones of their patch, which are yet to be written.
      if (is_direct) row = (cell_row){target + at, count, count == row_step ? end - at : count};
      if (!is_read) {
        put_between(row, 0, count, 0);
      } else if (how == STRIDE_1) {
        spread_stride_1(row, s.folded, axis.kernel, p.channels);
      } else if (how == STRIDE_2 && axis.kernel == 2 && !phase) {
        spread_stride_2(row, s.folded, 2, false);  // the commonest, with its loops unrolled
      } else if (how == STRIDE_2) {
        spread_stride_2(row, s.folded, axis.kernel, phase);
      } else if (i) {
        copy_results(row.cells, before, count);
      } else if (how == ANY_STRIDE) {
        spread_strides(row, s.folded, -phase, axis.stride, taps,
                       axis.kernel - (taps - 1) * axis.stride);
      } else {
        spread_segments(row, &s, &axis, p.channels);
      }
      if (!is_direct) convert_cells(job, at, row.cells, count);
    }
    cursor.row += alike - 1;
  }
}

static void spread_gradients(void *argument, int64_t begin, int64_t end, int32_t worker) {
  const twi_pooling_job *job = argument;
  const twi_pooling *p = job->pooling;
  const twi_tiling *tiling = &job->schedule->tiling;
  char *scratch = worker_scratch(job, worker);
  strip s = {
      .in = weight_reader_of(job),
      .has_row_scales =
          p->type == TW_POOL_AVG && !(has_one_divisor(&p->axes[0], p->counts_padding) &&
                                      has_one_divisor(&p->axes[1], p->counts_padding)),
      .folded = (real *)scratch,
      .results = (real *)(scratch + tiling->results),
      .column_scales = (real *)(scratch + tiling->column_table),
  };
  for (int64_t item = begin; item < end; item++) {
    const patch part = patch_of(tiling, item, p->axes[2].size);
    if (item == begin || tiling->across > 1) prepare_strip(job, &s, part);
    if (!twi_spreads_evenly(p)) {
      spread_patch(SEGMENTS, job, *p, s, part);
    } else if (p->axes[2].stride == 1) {
      spread_patch(STRIDE_1, job, *p, s, part);
    } else if (p->axes[2].stride == 2) {
      spread_patch(STRIDE_2, job, *p, s, part);
    } else {
      spread_patch(ANY_STRIDE, job, *p, s, part);
    }
  }
}
