// Forward pooling, a tile at a time. For each row of the output, the input rows that its windows
// read are folded into one, which lies between margins of the identity. A sweep along the folded
// rows then meets no borders, and with a table of each vector's offsets it is one loop for all
// rows.

typedef struct tile {
  reduction how;
  reader in;
  bool spans_planes;  // it holds several, all whole
  int64_t last_read;  // where the last row that was folded starts
  // The same for all tiles whose `columns`, `margin` and `length` are.
  int64_t columns, margin, length;  // the last two in elements of a folded row
  int64_t vectors_per_row;
  bool has_margins;
  bool in_place;           // a fold of one row may be left where it is in the data
  const real *source;      // the folded rows, wherever they are
  real *scratch, *folded;  // the second is placed so that the data in each row is aligned
  real *folded_indices, *results, *result_indices;
  real *column_table;  // by element: an average's divisor, or the index where the window starts
  real *row_divisors;
  int64_t *row_origins;  // the offset in the plane from which a row's indices count
  twi_vector_offsets *vectors;
} tile;

// ---- Preparing a column of tiles

static void list_vectors(const twi_pooling_job *job, tile *t) {
  const twi_tiling *tiling = &job->schedule->tiling;
  const int32_t channels = (int32_t)job->pooling->channels, pitch = (int32_t)tiling->pitch;
  const int32_t stride = (int32_t)job->pooling->axes[2].stride;
  const int32_t width = (int32_t)t->columns * channels;
  twi_vector_offsets *vector = t->vectors;
  if (stride == 1 || channels == 1) {
    for (int32_t i = 0; i < width; i += LANES)
      *vector++ = (twi_vector_offsets){i * stride, i, 0, i};
  } else {
    // A vector that overruns its pixel writes lanes that the next one replaces.
    for (int32_t pixel = 0; pixel < width; pixel += channels) {
      for (int32_t i = 0; i < channels; i += LANES)
        *vector++ = (twi_vector_offsets){pixel * stride + i, pixel + i, 0, pixel + i};
    }
  }
  t->vectors_per_row = vector - t->vectors;
  twi_vector_offsets *end = t->vectors + tiling->rows * t->vectors_per_row;
  typedef int32_t offset_fields __attribute__((vector_size(sizeof(twi_vector_offsets))));
  const offset_fields down = {pitch, width, 1, 0};
  for (int64_t step = t->vectors_per_row, i = 0; i < step; i++) {
    offset_fields fields = *(const offset_fields *)&t->vectors[i];
    for (twi_vector_offsets *below = vector + i; below < end; below += step)
      *(offset_fields *)below = fields += down;
  }
  // A sweep takes several vectors at a time, and may do the last one again.
  for (int i = 0; i < TWI_SWEEP_VECTORS - 1; i++) end[i] = end[-1];
}

static void prepare_tile(const twi_pooling_job *job, tile *t, int64_t first_column) {
  const reduction how = t->how;
  const twi_pooling *p = job->pooling;
  const twi_tiling *tiling = &job->schedule->tiling;
  list_vectors(job, t);
  // Lanes past a row's end are thrown away. For a sum they are cleared too, or subnormals slow it.
  if (t->has_margins || how != MAX)
    fill_vectors(t->scratch, identity_of(how), tiling->folded_count);
  t->folded = t->scratch + (-t->margin & (LANES - 1));
  t->in_place = tiling->rows == 1 && !t->has_margins && is_plain(t->in) &&
                (how != ARGMAX || twi_is_unused(&p->axes[1]));
  if (how == ARGMAX) {
    fill_vectors(t->folded_indices, t->in_place ? 0 : NOWHERE, tiling->folded_count);
    real *entry = t->column_table;
    for (int64_t column = 0; column < t->columns; column++) {
      const int32_t start = (int32_t)(column * p->axes[2].stride * p->channels);
      for (int32_t i = 0; i < (int32_t)p->channels; i++) *entry++ = (real)(start + i);
    }
    fill_vectors(entry, 0, LANES);
  } else if (p->type == TW_POOL_AVG) {
    fill_vectors(t->row_divisors, 1, tiling->rows);
    for (int64_t column = 0; column < t->columns; column++) {
      const int64_t divisor =
          twi_window_divisor(&p->axes[2], first_column + column, p->counts_padding);
      fill_vectors(t->column_table + column * p->channels, (real)divisor, p->channels);
    }
    fill_vectors(t->column_table + t->columns * p->channels, 1, LANES);
  }
}

// ---- Across rows

// Makes `f->count` folded rows from `row` on, `apart` rows from each other. All have the shape of
// the one at the cursor. `start` is the offset in an input row of the first element to read.
static void fold_alike(const twi_pooling_job *job, tile *t, fold *f, const row_cursor *cursor,
                       int64_t row, int64_t apart, int64_t start) {
  const twi_pooling *p = job->pooling;
  const twi_span slices = twi_window_cells(&p->axes[0], cursor->slice);
  const twi_span rows = twi_window_cells(&p->axes[1], cursor->row);
  const int64_t pitch = job->schedule->tiling.pitch, first = row * pitch + t->margin;
  const int64_t in_plane = slices.begin * f->set.slice_step + rows.begin * f->set.row_step + start;
  f->values = t->folded + first;
  f->indices = t->folded_indices + first;
  f->at = cursor->plane * p->axes[0].size * f->set.slice_step + in_plane;
  f->pitch = apart * pitch;
  f->set.slices = twi_span_length(slices);
  f->set.rows = twi_span_length(rows);
  t->source = t->folded;
  if (t->in_place && f->set.slices * f->set.rows == 1 &&
      f->at + job->schedule->tiling.folded_count <= t->in.count) {
    t->source = (const real *)job->data + f->at;
  } else if (f->length) {
    run_folds(t->how, &t->in, f);
  }
  t->last_read = last_row_of(f);
  if (t->how == ARGMAX) {
    const int64_t step = t->spans_planes ? 0 : f->step;
    for (int64_t i = 0; i < f->count; i++)
      t->row_origins[row + i * apart] = in_plane + i * step - t->margin;
  } else if (p->type == TW_POOL_AVG) {
    const real divisor = row_divisor(p, cursor->slice, cursor->row);
    for (int64_t i = 0; i < f->count; i++) t->row_divisors[row + i * apart] = divisor;
  }
}

// Rows are alike down the inside of a plane or, if planes are small, from one plane to the next.
static void fold_tile(const twi_pooling_job *job, tile *t, row_cursor *cursor, int64_t rows,
                      int64_t start) {
  const twi_pooling *p = job->pooling;
  const int64_t row_step = p->axes[2].size * p->channels, slice_step = p->axes[1].size * row_step;
  fold f = {.length = t->length,
            .ahead = t->in.count < PREFETCHED_ELEMENTS ? 0 : 6000,
            .set = {0, slice_step, 0, row_step, (real)slice_step, (real)row_step}};
  if (t->spans_planes) {
    const int64_t plane_rows = cursor->slices * cursor->rows;
    f.count = rows / plane_rows;
    f.step = p->axes[0].size * slice_step;
    for (int64_t row = 0; row < plane_rows; row++, next_row(cursor))
      fold_alike(job, t, &f, cursor, row, plane_rows, start);
    cursor->plane += f.count - 1;
    return;
  }
  f.step = twi_min(p->axes[1].stride, p->axes[1].size) * row_step;
  for (int64_t row = 0; row < rows; row += f.count) {
    f.count = twi_min(twi_windows_inside(&p->axes[1], cursor->row), rows - row);
    fold_alike(job, t, &f, cursor, row, 1, start);
    cursor->row += f.count - 1;
    next_row(cursor);
  }
}

// ---- Along rows

// How far apart the windows in a vector's lanes start.
typedef enum spacing { ADJACENT, EVERY_OTHER, STRIDED } spacing;

// For the first two spacings.
TWI_INLINE vreal load_spaced(spacing apart, const real *source) {
  return apart == ADJACENT ? v_load(source) : v_evens(v_load(source), v_load(source + LANES));
}

TWI_INLINE vreal in_order(spacing apart, vreal v) {
  return apart == EVERY_OTHER ? v_order_evens(v) : v;
}

// Lowers `least` to `index` where `value` is its window's maximum.
TWI_INLINE vreal least_index(vreal least, vreal maxima, vreal value, vreal index) {
  return v_min((vreal)((vmask)index | ~((value == maxima) | (value != value))), least);
}

// The least index at which the windows of a vector hold their maxima.
TWI_INLINE vreal find_indices(spacing apart, const real *values, const real *indices, vreal maxima,
                              int64_t reach, int64_t channels, int64_t stride) {
  vreal least = v_splat(NOWHERE), shift = {0};
  for (int64_t tap = 0; apart != STRIDED && tap < reach; tap += channels, shift += (real)channels) {
    least = least_index(least, maxima, load_spaced(apart, values + tap),
                        load_spaced(apart, indices + tap) + shift);
  }
  for (int64_t tap = 0; apart == STRIDED && tap < reach; tap += COLUMNS) {
    vreal value[COLUMNS], index[COLUMNS];
    load_columns(value, values + tap, stride);
    load_columns(index, indices + tap, stride);
    UNROLLED for (int i = 0; i < COLUMNS; i++, shift += 1) {
      if (tap + i < reach) least = least_index(least, maxima, value[i], index[i] + shift);
    }
  }
  return least;
}

// Of the first `count` columns, or of all if there are fewer.
TWI_INLINE vreal reduce_columns(reduction how, const real *source, int64_t stride, int64_t count) {
  vreal columns[COLUMNS];
  load_columns(columns, source, stride);
  UNROLLED for (int i = 1; i < COLUMNS; i++) {
    if (i < count) columns[0] = combine(how, columns[0], columns[i]);
  }
  return columns[0];
}

// One sweep over a tile: `source` is its folded rows, and `target` has room for a vector more.
typedef struct sweep {
  const real *source;
  real *target;
  int64_t rows;
  prefetcher ahead;
} sweep;

TWI_INLINE void sweep_as(reduction how, spacing apart, const twi_pooling *p, const tile *t,
                         sweep s) {
  const int64_t channels = p->channels, stride = p->axes[2].stride,
                reach = p->axes[2].kernel * channels;
  const real *column_table = t->column_table, *row_divisors = t->row_divisors;
  const bool averages = how == SUM && p->type == TW_POOL_AVG;
  const int count = how == ARGMAX || apart == STRIDED ? 1 : TWI_SWEEP_VECTORS;
  const twi_vector_offsets *end = t->vectors + s.rows * t->vectors_per_row;
  if (count == 1) s.ahead.lines = twi_ceil_div(s.ahead.lines, TWI_SWEEP_VECTORS);
  for (const twi_vector_offsets *vectors = t->vectors; vectors < end; vectors += count) {
    prefetch_step(&s.ahead);
    for (int i = 0; i < count * V_BYTES; i += TWI_CACHE_LINE)
      prefetch_beyond(s.target + vectors->target, 1024 + i);
    const real *sources[TWI_SWEEP_VECTORS];
    vreal total[TWI_SWEEP_VECTORS];
    for (int i = 0; i < count; i++) {
      sources[i] = s.source + vectors[i].source;
      total[i] = apart == STRIDED ? reduce_columns(how, sources[i], stride, reach)
                                  : load_spaced(apart, sources[i]);
    }
    for (int64_t tap = channels; apart != STRIDED && tap < reach; tap += channels) {
      for (int i = 0; i < count; i++)
        total[i] = combine(how, total[i], load_spaced(apart, sources[i] + tap));
    }
    for (int64_t tap = COLUMNS; apart == STRIDED && tap < reach; tap += COLUMNS)
      total[0] = combine(how, total[0], reduce_columns(how, sources[0] + tap, stride, reach - tap));
    if (how == ARGMAX) {
      const vreal indices = find_indices(apart, sources[0], t->folded_indices + vectors->source,
                                         total[0], reach, channels, stride);
      v_store(t->result_indices + vectors->target,
              in_order(apart, indices) + v_load(column_table + vectors->column));
    }
    for (int i = 0; i < count; i++) total[i] = in_order(apart, total[i]);
    for (int i = 0; averages && i < count; i++)
      total[i] /= v_load(column_table + vectors[i].column) * row_divisors[vectors[i].row];
    for (int i = 0; i < count; i++) v_store(s.target + vectors[i].target, total[i]);
  }
}

TWI_INLINE void sweep_any_spacing(reduction how, const twi_pooling *p, const tile *t,
                                  const sweep *s) {
  if (p->channels > 1 || p->axes[2].stride == 1) {
    sweep_as(how, ADJACENT, p, t, *s);
  } else if (p->axes[2].stride == 2) {
    sweep_as(how, EVERY_OTHER, p, t, *s);
  } else {
    sweep_as(how, STRIDED, p, t, *s);
  }
}

static __attribute__((noinline)) void run_sweep(const twi_pooling_job *job, const tile *t,
                                                sweep *s) {
  const twi_pooling *p = job->pooling;
  switch (t->how) {
    case SUM: sweep_any_spacing(SUM, p, t, s); break;
    case MAX: sweep_any_spacing(MAX, p, t, s); break;
    default: sweep_any_spacing(ARGMAX, p, t, s);
  }
}

// ---- Walking the tiles

// How many cache lines of new data the next tile reads, for each step of this one's sweep.
static int64_t lines_ahead(const twi_pooling_job *job, const tile *t) {
  if (t->in.count < PREFETCHED_ELEMENTS) return 0;
  const twi_window_axis *axis = &job->pooling->axes[1];
  const int64_t new_rows = twi_min(axis->stride, twi_min(axis->kernel, axis->size));
  const int64_t rows = job->schedule->tiling.across > 1 ? 1 : new_rows;
  const int64_t bytes = rows * t->length * twi_dtype_size(t->in.dtype);
  return twi_ceil_div(bytes * TWI_SWEEP_VECTORS, t->vectors_per_row * TWI_CACHE_LINE);
}

static void pool_tiles(const twi_pooling_job *job, tile *t, patch part, int64_t start) {
  const twi_pooling *p = job->pooling;
  const twi_tiling *tiling = &job->schedule->tiling;
  const int64_t width = t->columns * p->channels, lines = lines_ahead(job, t), end = part.end_row;
  const int64_t row_step = p->axes[2].size * p->channels;
  const bool is_one_axis = p->axes[0].size == 1 && p->axes[1].size == 1;
  const bool fills_vectors = t->vectors_per_row * LANES == width;
  row_cursor cursor = cursor_at(part.row, p->axes[0].windows, p->axes[1].windows);
  for (int64_t row = part.row; row < end; row += tiling->rows) {
    const int64_t rows = twi_min(tiling->rows, end - row);
    const int64_t at = (row * p->axes[2].windows + part.column) * p->channels;
    fold_tile(job, t, &cursor, rows, start);
    const int64_t next = t->last_read + (is_one_axis && end - part.row == 1 ? t->length : row_step);
    // A sweep may overrun into later rows of this block, which are yet to be written.
    const bool has_room = tiling->across == 1 && (end - row - rows) * width >= LANES;
    const bool is_direct = job->target && stores_reals(job) && p->power == 1 &&
                           (has_room || (fills_vectors && rows == tiling->rows));
    sweep s = {t->source,
               is_direct ? (real *)job->target + at : t->results,
               rows,
               {(uintptr_t)job->data + (uintptr_t)(next * twi_dtype_size(p->dtype)), lines}};
    run_sweep(job, t, &s);
    if (p->power > 1) take_roots(t->results, rows * width, p->power);
    if (job->target && !is_direct) write_results(job, at, t->results, rows * width);
    for (int64_t i = 0; t->how == ARGMAX && i < rows; i++)
      write_record(job, at + i * width, t->result_indices + i * width, width, (rows - i) * width,
                   t->row_origins[i], 0);
  }
}

static void pool_patch(const twi_pooling_job *job, tile *t, patch part) {
  const twi_pooling *p = job->pooling;
  const twi_window_axis *axis = &p->axes[2];
  const int64_t columns = part.end_column - part.column, left = twi_window_start(axis, part.column);
  const int64_t span = (columns - 1) * axis->stride + axis->kernel;
  const twi_span cells = twi_clip_span(left, left + span, axis->size);
  const int64_t length = twi_span_length(cells) * p->channels;
  const int64_t margin = length ? (cells.begin - left) * p->channels : 0;
  if (columns != t->columns || margin != t->margin || length != t->length) {
    t->columns = columns;
    t->margin = margin;
    t->length = length;
    t->has_margins = twi_span_length(cells) != span;
    prepare_tile(job, t, part.column);
  }
  pool_tiles(job, t, part, cells.begin * p->channels);
}

static void pool_rows(void *argument, int64_t begin, int64_t end, int32_t worker) {
  const twi_pooling_job *job = argument;
  const twi_tiling *tiling = &job->schedule->tiling;
  char *scratch = worker_scratch(job, worker);
  const twi_window_axis *axes = job->pooling->axes;
  tile t = {
      .how = reduction_of(job),
      .in = data_reader(job),
      .spans_planes = tiling->rows >= 2 * axes[0].windows * axes[1].windows,
      .scratch = (real *)scratch,
      .folded_indices = (real *)(scratch + tiling->folded_indices),
      .results = (real *)(scratch + tiling->results),
      .result_indices = (real *)(scratch + tiling->result_indices),
      .column_table = (real *)(scratch + tiling->column_table),
      .row_divisors = (real *)(scratch + tiling->row_table),
      .row_origins = (int64_t *)(scratch + tiling->row_table),
      .vectors = (twi_vector_offsets *)(scratch + tiling->vector_table),
  };
  for (int64_t item = begin; item < end; item++)
    pool_patch(job, &t, patch_of(tiling, item, axes[2].windows));
}
