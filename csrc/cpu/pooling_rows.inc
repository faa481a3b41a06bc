// Forward pooling, a tile at a time. For each row of the output, the input rows that its windows
// read are folded into one, which lies between margins of the identity. A sweep along the folded
// rows then meets no borders, and a table of spots hides from it where one row ends.

typedef struct tile {
  // The same for all tiles whose `columns`, `margin` and `length` are.
  int64_t columns, margin, length;  // the last two in elements of a folded row
  int64_t spots_per_row;
  real *folded, *folded_places, *results, *result_places;
  real *column_table;  // by element: an average's divisor, or the place where the window starts
  real *row_divisors;
  int64_t *row_origins;  // the offset in the plane from which a row's places count
  twi_spot *spots;
} tile;

// ---- Preparing a column of tiles

static void list_spots(const twi_pooling_job *job, tile *t) {
  const twi_tiling *tiling = &job->plan->tiling;
  const int32_t channels = (int32_t)job->pooling->channels, pitch = (int32_t)tiling->pitch;
  const int32_t stride = (int32_t)job->pooling->axes[2].stride;
  const int32_t width = (int32_t)t->columns * channels;
  twi_spot *spot = t->spots;
  if (stride == 1 || channels == 1) {
    for (int32_t i = 0; i < width; i += LANES) *spot++ = (twi_spot){i * stride, i, 0, i};
  } else {
    // A vector that overruns its pixel writes lanes that the next one replaces.
    for (int32_t pixel = 0; pixel < width; pixel += channels) {
      for (int32_t i = 0; i < channels; i += LANES)
        *spot++ = (twi_spot){pixel * stride + i, pixel + i, 0, pixel + i};
    }
  }
  t->spots_per_row = spot - t->spots;
  const twi_spot *end = t->spots + tiling->rows * t->spots_per_row;
  for (int32_t row = 1; spot < end; row++) {
    for (const twi_spot *top = t->spots; top < t->spots + t->spots_per_row; top++)
      *spot++ = (twi_spot){top->source + row * pitch, top->target + row * width, row, top->column};
  }
  for (int i = 1; i < TWI_SWEEP_VECTORS; i++) *spot++ = end[-1];
}

static void prepare_tile(const twi_pooling_job *job, reduction how, tile *t, int64_t first_column) {
  const twi_pooling *p = job->pooling;
  const twi_tiling *tiling = &job->plan->tiling;
  list_spots(job, t);
  fill_vectors(t->folded, identity_of(how), tiling->folded_count);
  if (how == ARGMAX) {
    fill_vectors(t->folded_places, NOWHERE, tiling->folded_count);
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

// `start` is the offset in an input row of the first element to read.
TWI_INLINE void fold_tile_as(reduction how, bool plain, const twi_pooling_job *job, const tile *t,
                             row_cursor *shared_cursor, int64_t rows, int64_t start) {
  const twi_pooling *p = job->pooling;
  const reader in = data_reader(job);
  const twi_window_axis height_axis = p->axes[1];
  const int64_t pitch = job->plan->tiling.pitch, length = t->length;
  const int64_t row_step = p->axes[2].size * p->channels, slice_step = height_axis.size * row_step;
  const bool averages = how == SUM && p->type == TW_POOL_AVG;
  real *values = t->folded + t->margin, *places = t->folded_places + t->margin;
  row_set set = {0, slice_step, 0, row_step, (real)slice_step, (real)row_step};
  row_cursor cursor = *shared_cursor;
  for (int64_t row = 0; row < rows;) {
    const twi_span slices = twi_window_cells(&p->axes[0], cursor.depth);
    const int64_t plane = cursor.plane * p->axes[0].size * slice_step;
    const int64_t slice = plane + slices.begin * slice_step + start;
    set.slices = length ? twi_span_length(slices) : 0;
    const int64_t end = twi_min(cursor.heights, cursor.height + rows - row);
    for (int64_t height = cursor.height; height < end; height++, row++) {
      const twi_span cells = twi_window_cells(&height_axis, height);
      const int64_t at = slice + cells.begin * row_step;
      set.rows = twi_span_length(cells);
      if (TWI_UNLIKELY(!set.rows || !set.slices)) {
        fill_vectors(values, identity_of(how), length);
        if (how == ARGMAX) fill_vectors(places, NOWHERE, length);
      } else {
        fold_rows(how, plain, values, places, in, at, set, length);
      }
      if (averages) t->row_divisors[row] = row_divisor(p, cursor.depth, height);
      if (how == ARGMAX) t->row_origins[row] = at - plane - t->margin;
      values += pitch;
      places += pitch;
    }
    cursor.height = end - 1;
    next_row(&cursor);
  }
  *shared_cursor = cursor;
}

static void fold_tile(const twi_pooling_job *job, reduction how, const tile *t, row_cursor *cursor,
                      int64_t rows, int64_t start) {
  const bool plain = is_plain(data_reader(job));
  if (how == ARGMAX) {
    fold_tile_as(ARGMAX, REAL_DTYPE == TW_FLOAT64, job, t, cursor, rows, start);
  } else if (how == MAX && (plain || REAL_DTYPE == TW_FLOAT64)) {
    fold_tile_as(MAX, true, job, t, cursor, rows, start);
  } else if (how == MAX) {
    fold_tile_as(MAX, false, job, t, cursor, rows, start);
  } else if (plain) {
    fold_tile_as(SUM, true, job, t, cursor, rows, start);
  } else {
    fold_tile_as(SUM, false, job, t, cursor, rows, start);
  }
}

// ---- Along rows

// How far apart the windows in a vector's lanes start.
typedef enum spacing { ADJACENT, EVERY_OTHER, STRIDED } spacing;

TWI_INLINE vreal load_spaced(spacing apart, const real *source, int64_t stride) {
  if (apart == ADJACENT) return v_load(source);
  if (apart == STRIDED) return v_load_strided(source, stride);
  return v_evens(v_load(source), v_load(source + LANES));
}

TWI_INLINE vreal in_order(spacing apart, vreal v) {
  return apart == EVERY_OTHER ? v_order_evens(v) : v;
}

// The least place at which the windows of a spot hold their maxima.
TWI_INLINE vreal find_places(spacing apart, const real *values, const real *places, vreal maxima,
                             int64_t reach, int64_t channels, int64_t stride) {
  vreal least = v_splat(NOWHERE), shift = {0};
  for (int64_t tap = 0; tap < reach; tap += channels, shift += (real)channels) {
    const vreal value = load_spaced(apart, values + tap, stride);
    const vmask holds = (vmask)((value == maxima) | (value != value));
    const vreal place = load_spaced(apart, places + tap, stride) + shift;
    least = v_min((vreal)((vmask)place | ~holds), least);
  }
  return least;
}

TWI_INLINE void sweep_as(reduction how, spacing apart, const twi_pooling *p, tile t, int64_t rows) {
  const int64_t channels = p->channels, stride = p->axes[2].stride;
  const int64_t reach = p->axes[2].kernel * channels;
  const bool averages = how == SUM && p->type == TW_POOL_AVG;
  const int count = how == ARGMAX || apart == STRIDED ? 1 : TWI_SWEEP_VECTORS;
  const twi_spot *end = t.spots + rows * t.spots_per_row;
  for (const twi_spot *spots = t.spots; spots < end; spots += count) {
    const real *sources[TWI_SWEEP_VECTORS];
    vreal total[TWI_SWEEP_VECTORS];
    for (int i = 0; i < count; i++) {
      sources[i] = t.folded + spots[i].source;
      total[i] = load_spaced(apart, sources[i], stride);
    }
    for (int64_t tap = channels; tap < reach; tap += channels) {
      for (int i = 0; i < count; i++)
        total[i] = combine(how, total[i], load_spaced(apart, sources[i] + tap, stride));
    }
    if (how == ARGMAX) {
      const vreal places = find_places(apart, sources[0], t.folded_places + spots->source, total[0],
                                       reach, channels, stride);
      v_store(t.result_places + spots->target,
              in_order(apart, places) + v_load(t.column_table + spots->column));
    }
    for (int i = 0; i < count; i++) total[i] = in_order(apart, total[i]);
    for (int i = 0; averages && i < count; i++)
      total[i] /= v_load(t.column_table + spots[i].column) * t.row_divisors[spots[i].row];
    for (int i = 0; i < count; i++) v_store(t.results + spots[i].target, total[i]);
  }
}

TWI_INLINE void sweep_any_spacing(reduction how, const twi_pooling *p, const tile *t,
                                  int64_t rows) {
  if (p->channels > 1 || p->axes[2].stride == 1) {
    sweep_as(how, ADJACENT, p, *t, rows);
  } else if (p->axes[2].stride == 2) {
    sweep_as(how, EVERY_OTHER, p, *t, rows);
  } else {
    sweep_as(how, STRIDED, p, *t, rows);
  }
}

static void sweep(const twi_pooling *p, reduction how, const tile *t, int64_t rows) {
  switch (how) {
    case SUM: sweep_any_spacing(SUM, p, t, rows); break;
    case MAX: sweep_any_spacing(MAX, p, t, rows); break;
    default: sweep_any_spacing(ARGMAX, p, t, rows);
  }
}

// ---- Results

static void take_roots(real *sums, int64_t count, int32_t power) {
  if (power == 2) {
    for (int64_t i = 0; i < count; i += LANES) v_store(sums + i, v_sqrt(v_load(sums + i)));
  } else {
    for (int64_t i = 0; i < count; i++) sums[i] = (real)twi_lp_root(sums[i], power);
  }
}

static void write_record(const twi_pooling_job *job, const tile *t, int64_t at, int64_t rows) {
  const int64_t width = t->columns * job->pooling->channels;
  const bool is_narrow = twi_record_dtype(job->pooling) == TW_INT32;
  for (int64_t row = 0; row < rows; row++, at += width) {
    const real *places = t->result_places + row * width;
    const int64_t origin = t->row_origins[row];
    if (is_narrow) {
      uint32_t *record = (uint32_t *)job->record + at;
#pragma omp simd
      for (int64_t i = 0; i < width; i++)
        record[i] = places[i] < NOWHERE ? (uint32_t)origin + (uint32_t)(int32_t)places[i] : ~0u;
    } else {
      int64_t *record = (int64_t *)job->record + at;
      for (int64_t i = 0; i < width; i++)
        record[i] = places[i] < NOWHERE ? origin + (int32_t)places[i] : -1;
    }
  }
}

static void pool_block(const twi_pooling_job *job, tile *t, int64_t first_row,
                       int64_t first_column) {
  const twi_pooling *p = job->pooling;
  const twi_tiling *tiling = &job->plan->tiling;
  const twi_window_axis *axis = &p->axes[2];
  const reduction how = reduction_of(job);
  const int64_t columns = twi_min(tiling->columns, axis->windows - first_column);
  const int64_t left = twi_window_start(axis, first_column);
  const twi_span cells =
      twi_clip_span(left, left + (columns - 1) * axis->stride + axis->kernel, axis->size);
  const int64_t length = twi_span_length(cells) * p->channels;
  const int64_t margin = length ? (cells.begin - left) * p->channels : 0;
  if (columns != t->columns || margin != t->margin || length != t->length) {
    t->columns = columns;
    t->margin = margin;
    t->length = length;
    prepare_tile(job, how, t, first_column);
  }
  row_cursor cursor = cursor_at(first_row, p->axes[0].windows, p->axes[1].windows);
  const int64_t end = twi_min(first_row + tiling->block_rows, tiling->all_rows);
  for (int64_t row = first_row; row < end; row += tiling->rows) {
    const int64_t rows = twi_min(tiling->rows, end - row), count = rows * columns * p->channels;
    const int64_t at = (row * axis->windows + first_column) * p->channels;
    fold_tile(job, how, t, &cursor, rows, cells.begin * p->channels);
    sweep(p, how, t, rows);
    if (p->power > 1) take_roots(t->results, count, p->power);
    if (job->target) write_results(job, at, t->results, count);
    if (how == ARGMAX) write_record(job, t, at, rows);
  }
}

static void pool_blocks(void *argument, int64_t begin, int64_t end, int32_t worker) {
  const twi_pooling_job *job = argument;
  const twi_tiling *tiling = &job->plan->tiling;
  char *scratch = worker_scratch(job, worker);
  tile t = {
      .folded = (real *)scratch,
      .folded_places = (real *)(scratch + tiling->folded_places),
      .results = (real *)(scratch + tiling->results),
      .result_places = (real *)(scratch + tiling->result_places),
      .column_table = (real *)(scratch + tiling->column_table),
      .row_divisors = (real *)(scratch + tiling->row_table),
      .row_origins = (int64_t *)(scratch + tiling->row_table),
      .spots = (twi_spot *)(scratch + tiling->steps),
  };
  for (int64_t item = begin; item < end; item++) {
    pool_block(job, &t, item / tiling->across * tiling->block_rows,
               item % tiling->across * tiling->columns);
  }
}
