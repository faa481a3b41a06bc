// The gradient of the sums: each cell gets the weights of the windows that read it. For a row of
// cells, the rows of those windows are added into one, which is then spread along the row. Every
// cell is written once, and neighbouring rows with the same windows are worked out once.

typedef struct weight_reader {
  reader grads, outputs;  // the second with a power of 0, unless the pooling is Lp
} weight_reader;

typedef struct strip {
  weight_reader in;
  int64_t first_cell, cells;
  twi_span windows;  // that read those cells
  int64_t margin;    // the zeros before the first of them in a folded row, in elements
  int64_t segment_count;
  real *folded, *results, *products;
  real *column_scales;  // by element of `windows`
  int64_t *repeats;     // how many rows of the result each folded row serves
  twi_segment *segments;
} strip;

// ---- Preparing a column of tiles

static void list_segments(const twi_window_axis *axis, strip *s) {
  twi_segment *segment = s->segments;
  for (int64_t cell = s->first_cell, end = cell + s->cells; cell < end; segment++) {
    const twi_span windows = twi_cell_windows(axis, cell);
    int64_t next = end;
    if (windows.end < axis->windows) next = twi_min(next, twi_window_start(axis, windows.end));
    if (windows.begin < windows.end)
      next = twi_min(next, twi_window_start(axis, windows.begin) + axis->kernel);
    *segment =
        (twi_segment){next - cell, windows.begin - s->windows.begin, twi_span_length(windows)};
    cell = next;
  }
  s->segment_count = segment - s->segments;
}

static void prepare_strip(const twi_pooling_job *job, strip *s, int64_t first_cell) {
  const twi_pooling *p = job->pooling;
  const twi_window_axis *axis = &p->axes[2];
  s->first_cell = first_cell;
  s->cells = twi_min(job->plan->tiling.columns, axis->size - first_cell);
  s->windows = (twi_span){twi_cell_windows(axis, first_cell).begin,
                          twi_cell_windows(axis, first_cell + s->cells - 1).end};
  s->margin = 0;
  if (!twi_spreads_evenly(p)) {
    list_segments(axis, s);
  } else if (twi_span_length(s->windows)) {
    // A folded row starts with the earliest window that could read a cell of the first stride.
    const int64_t earliest =
        twi_whole_strides(axis, first_cell + axis->pad) - twi_whole_strides(axis, axis->kernel - 1);
    s->margin = (s->windows.begin - earliest) * p->channels;
  }
  fill_vectors(s->folded, 0, job->plan->tiling.folded_count);

  // Only windows that reach past the data have divisors of their own.
  const bool averages = p->type == TW_POOL_AVG;
  const int64_t length = twi_span_length(s->windows) * p->channels;
  fill_vectors(s->column_scales, averages ? 1 / (real)axis->kernel : 1, length);
  for (int64_t window = s->windows.begin; averages && window < s->windows.end; window++) {
    const int64_t inside = count_inside(axis, window);
    if (inside > 1) {
      window += inside - 1;
      continue;
    }
    const real scale = 1 / (real)twi_window_divisor(axis, window, p->counts_padding);
    real *scales = s->column_scales + (window - s->windows.begin) * p->channels;
    for (int64_t i = 0; i < p->channels; i++) scales[i] = scale;
  }
}

// ---- Across rows

TWI_INLINE vreal read_weights(bool plain, bool is_last, weight_reader in, int64_t at) {
  const vreal grads =
      plain && !is_last ? read_vector(plain, in.grads, at) : read_clipped(plain, in.grads, at);
  if (plain || !in.outputs.power) return grads;
  const vreal divisors = read_clipped(false, in.outputs, at);
  return v_select((vmask)(divisors == 0), (vreal){0}, grads / divisors);
}

TWI_INLINE void add_weights(bool plain, bool is_first, real *sums, weight_reader in, int64_t at,
                            const real *scales, real scale, int64_t length) {
  int64_t i = 0;
  for (; i < length - LANES; i += LANES) {
    const vreal term = read_weights(plain, false, in, at + i) * (v_load(scales + i) * scale);
    v_store(sums + i, is_first ? term : v_load(sums + i) + term);
  }
  vreal term = read_weights(plain, true, in, at + i) * (v_load(scales + i) * scale);
  term = (vreal)((vmask)term & first_lanes(length - i));
  v_store(sums + i, is_first ? term : v_load(sums + i) + term);
}

// Makes folded row `slot` for the cursor's row of cells, and the same for `planes` planes in all.
TWI_INLINE void fold_weights_as(bool plain, const twi_pooling_job *job, const strip *s,
                                const row_cursor *cursor, int64_t slot, int64_t planes) {
  const twi_pooling *p = job->pooling;
  const weight_reader in = s->in;
  const real *scales = s->column_scales;
  const twi_span depths = twi_cell_windows(&p->axes[0], cursor->depth);
  const twi_span heights = twi_cell_windows(&p->axes[1], cursor->height);
  const int64_t length = twi_span_length(s->windows) * p->channels, step = twi_plane_outputs(p);
  const int64_t pitch =
      cursor->depths * cursor->heights * (planes > 1 ? job->plan->tiling.pitch : 0);
  real *sums = s->folded + slot * job->plan->tiling.pitch + s->margin;
  bool is_first = true;
  for (int64_t depth = depths.begin; length && depth < depths.end; depth++) {
    const int64_t slice = (cursor->plane * p->axes[0].windows + depth) * p->axes[1].windows;
    for (int64_t height = heights.begin; height < heights.end; height++, is_first = false) {
      const real scale = p->type == TW_POOL_AVG ? 1 / row_divisor(p, depth, height) : 1;
      const int64_t at = ((slice + height) * p->axes[2].windows + s->windows.begin) * p->channels;
      for (int64_t i = 0; i < planes; i++)
        add_weights(plain, is_first, sums + i * pitch, in, at + i * step, scales, scale, length);
    }
  }
  for (int64_t i = 0; is_first && i < planes; i++) fill_vectors(sums + i * pitch, 0, length);
}

static void fold_weights(const twi_pooling_job *job, const strip *s, const row_cursor *cursor,
                         int64_t slot, int64_t planes) {
  if (is_plain(s->in.grads) && !s->in.outputs.power) {
    fold_weights_as(true, job, s, cursor, slot, planes);
  } else {
    fold_weights_as(false, job, s, cursor, slot, planes);
  }
}

// Fills a tile, for at most `rows` rows of cells, and returns how many folded rows it has.
static int64_t fold_distinct_rows(const twi_pooling_job *job, const strip *s, row_cursor *cursor,
                                  int64_t rows) {
  int64_t made = 0;
  for (twi_span previous = {0, 0}; rows; rows--, next_row(cursor)) {
    const twi_span heights = twi_cell_windows(&job->pooling->axes[1], cursor->height);
    if (made && cursor->height && heights.begin == previous.begin && heights.end == previous.end) {
      s->repeats[made - 1]++;
      continue;
    }
    if (made == job->plan->tiling.rows) break;
    previous = heights;
    fold_weights(job, s, cursor, made, 1);
    s->repeats[made++] = 1;
  }
  return made;
}

// ---- Along rows

TWI_INLINE vreal add_taps(const real *first, int64_t taps, int64_t step) {
  vreal sum = {0};
  for (int64_t i = 0; i < taps; i++) sum += v_load(first + i * step);
  return sum;
}

TWI_INLINE void spread_stride_1(real *cells, const real *weights, int64_t count, int64_t kernel,
                                int64_t channels) {
  for (int64_t i = 0; i < count; i += 2 * LANES) {
    vreal low = v_load(weights + i), high = v_load(weights + i + LANES);
    for (int64_t tap = channels; tap < kernel * channels; tap += channels) {
      low += v_load(weights + i + tap);
      high += v_load(weights + i + tap + LANES);
    }
    v_store(cells + i, low);
    v_store(cells + i + LANES, high);
  }
}

// The even cells of a padded row share their windows with the odd ones that follow them, and have
// one more if the kernel is odd.
TWI_INLINE void spread_stride_2(real *cells, const real *weights, int64_t count, int64_t kernel,
                                bool starts_odd) {
  for (int64_t i = 0; i < count; i += 2 * LANES, weights += LANES) {
    const vreal odd = add_taps(weights + (kernel & 1), kernel >> 1, 1);
    const vreal even = add_taps(weights + starts_odd, (kernel + 1) >> 1, 1);
    const vreal first = starts_odd ? odd : even, second = starts_odd ? even : odd;
    v_store(cells + i, v_zip_low(first, second));
    v_store(cells + i + LANES, v_zip_high(first, second));
  }
}

// A vector that overruns its cells writes lanes that the next one replaces.
TWI_INLINE void spread_segments(real *cells, const real *weights, const twi_segment *segments,
                                int64_t count, int64_t channels) {
  for (const twi_segment *segment = segments; segment < segments + count; segment++) {
    const twi_segment s = *segment;
    const real *first = weights + s.first_window * channels;
    if (channels == 1) {
      fill_vectors(cells, add_taps(first, s.windows, 1)[0], s.cells);
    } else {
      // Backwards, so that the overrun into the segment's next cell comes before that cell's own.
      for (int64_t i = (channels - 1) & -(int64_t)LANES; i >= 0; i -= LANES) {
        const vreal sum = add_taps(first + i, s.windows, channels);
        for (int64_t cell = 0; cell < s.cells; cell++) v_store(cells + cell * channels + i, sum);
      }
    }
    cells += s.cells * channels;
  }
}

static void spread(const twi_pooling_job *job, const strip *s, int64_t rows) {
  const twi_window_axis axis = job->pooling->axes[2];
  const int64_t channels = job->pooling->channels, pitch = job->plan->tiling.pitch;
  const int64_t count = s->cells * channels;
  const bool evenly = twi_spreads_evenly(job->pooling);
  const bool starts_odd = (s->first_cell + axis.pad) & 1;
  const real *weights = s->folded;
  real *cells = s->results;
  for (int64_t row = 0; row < rows; row++, weights += pitch, cells += count) {
    if (!evenly) {
      spread_segments(cells, weights, s->segments, s->segment_count, channels);
    } else if (axis.stride == 1) {
      spread_stride_1(cells, weights, count, axis.kernel, channels);
    } else {
      spread_stride_2(cells, weights, count, axis.kernel, starts_odd);
    }
  }
}

// ---- Results

// Lp's factor of x^(p - 1). A cell with no weight gets 0 even if it is not finite.
static void multiply_by_data(const twi_pooling_job *job, real *products, const real *weights,
                             int64_t at, int64_t count) {
  reader in = data_reader(job);
  in.power--;
  for (int64_t i = 0; i < count; i += LANES) {
    const vreal weight = v_load(weights + i);
    v_store(products + i,
            v_select((vmask)(weight == 0), weight, weight * read_clipped(false, in, at + i)));
  }
}

TWI_INLINE void write_cells(const twi_pooling_job *job, const strip *s, int64_t at,
                            const real *cells, int64_t count) {
  if (job->pooling->power > 1) {
    multiply_by_data(job, s->products, cells, at, count);
    cells = s->products;
  }
  write_results(job, at, cells, count);
}

static void spread_rows(const twi_pooling_job *job, const strip *s, int64_t row, int64_t end) {
  const twi_pooling *p = job->pooling;
  const int64_t count = s->cells * p->channels, row_step = p->axes[2].size * p->channels;
  row_cursor cursor = cursor_at(row, p->axes[0].size, p->axes[1].size);
  int64_t at = row * row_step + s->first_cell * p->channels;
  while (row < end) {
    const int64_t made = fold_distinct_rows(job, s, &cursor, end - row);
    spread(job, s, made);
    for (int64_t i = 0; i < made; i++) {
      for (int64_t repeat = s->repeats[i]; repeat; repeat--, row++, at += row_step)
        write_cells(job, s, at, s->results + i * count, count);
    }
  }
}

// For small planes, of which a tile holds several whole ones.
static void spread_planes(const twi_pooling_job *job, const strip *s, int64_t row, int64_t end) {
  const twi_pooling *p = job->pooling;
  const int64_t plane_rows = p->axes[0].size * p->axes[1].size, width = s->cells * p->channels;
  row_cursor cursor = cursor_at(row, p->axes[0].size, p->axes[1].size);
  for (int64_t rows; row < end; row += rows) {
    rows = twi_min(job->plan->tiling.rows, end - row);
    const int64_t planes = rows / plane_rows;
    for (int64_t i = 0; i < plane_rows; i++, next_row(&cursor))
      fold_weights(job, s, &cursor, i, planes);
    cursor.plane += planes - 1;
    spread(job, s, rows);
    write_cells(job, s, row * width, s->results, rows * width);
  }
}

static void spread_blocks(void *argument, int64_t begin, int64_t end, int32_t worker) {
  const twi_pooling_job *job = argument;
  const twi_tiling *tiling = &job->plan->tiling;
  char *scratch = worker_scratch(job, worker);
  const twi_pooling *p = job->pooling;
  const int64_t outputs = p->planes * twi_plane_outputs(p);
  strip s = {
      .in = {{job->output_grad, outputs, p->dtype, 1},
             {job->output, outputs, p->dtype, p->power - 1}},
      .folded = (real *)scratch,
      .results = (real *)(scratch + tiling->results),
      .products = (real *)(scratch + tiling->result_places),
      .column_scales = (real *)(scratch + tiling->column_table),
      .repeats = (int64_t *)(scratch + tiling->row_table),
      .segments = (twi_segment *)(scratch + tiling->steps),
  };
  for (int64_t item = begin; item < end; item++) {
    const int64_t row = item / tiling->across * tiling->block_rows;
    if (item == begin || tiling->across > 1)
      prepare_strip(job, &s, item % tiling->across * tiling->columns);
    const int64_t end_row = twi_min(row + tiling->block_rows, tiling->all_rows);
    if (tiling->rows >= 2 * p->axes[0].size * p->axes[1].size) {
      spread_planes(job, &s, row, end_row);
    } else {
      spread_rows(job, &s, row, end_row);
    }
  }
}
