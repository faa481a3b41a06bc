// Small windows over many channels, forward and backward. A pixel's channels fill whole vectors, so
// each result goes from the input to the output in one step, and memory streams without a pause.

// ---- Forward, with at most two spatial axes

// To record, `scratch` has room for `room` indices and then as many values.
static void pool_pixel_row(const twi_pooling_job *job, const row_cursor *cursor, patch part,
                           real *scratch) {
  const twi_pooling *p = job->pooling;
  const twi_window_axis *axis = &p->axes[2];
  const reduction how = reduction_of(job);
  const reader in = data_reader(job);
  const twi_span rows = twi_window_cells(&p->axes[1], cursor->row);
  const int64_t channels = p->channels, row_step = axis->size * channels;
  const int64_t room = twi_max(channels, TWI_PIXEL_MAXIMA);
  const int64_t most = how == ARGMAX ? room / channels : INT64_MAX;
  // The processor keeps up by itself with 2x2 windows, or with pixels that are mostly read again.
  const bool has_one_row = twi_span_length(rows) == 1;
  const bool prefetches = in.count >= PREFETCHED_ELEMENTS && axis->stride > 1 &&
                          (has_one_row || twi_span_length(rows) * axis->kernel > 4);
  fold f = {.indices = scratch,
            .length = channels,
            .step = axis->stride * channels,
            .pitch = channels,
            .ahead = prefetches ? 2048 << has_one_row : 0,
            .set = {twi_span_length(rows), row_step, 0, channels, (real)row_step, (real)channels}};
  for (int64_t column = part.column; column < part.end_column; column += f.count) {
    const twi_span cells = twi_window_cells(axis, column);
    const int64_t at = (part.row * axis->windows + column) * channels;
    const int64_t in_plane = rows.begin * row_step + cells.begin * channels;
    f.values = job->target ? (real *)job->target + at : scratch + room;
    f.at = cursor->plane * p->axes[1].size * row_step + in_plane;
    f.count = twi_min(twi_windows_inside(axis, column), twi_min(part.end_column - column, most));
    f.set.rows = twi_span_length(cells);
    if (p->type == TW_POOL_AVG) {
      f.divisor = row_divisor(p, 0, cursor->row) *
                  (real)twi_window_divisor(axis, column, p->counts_padding);
    }
    run_folds(how, &in, &f);
    for (int64_t i = 0; how == ARGMAX && i < f.count; i++)
      write_record(job, at + i * channels, f.indices + i * channels, channels, channels,
                   in_plane + i * f.step, 1);
  }
}

static void pool_pixels(void *argument, int64_t begin, int64_t end, int32_t worker) {
  const twi_pooling_job *job = argument;
  const twi_window_axis *axes = job->pooling->axes;
  for (int64_t item = begin; item < end; item++) {
    patch part = patch_of(&job->schedule->tiling, item, axes[2].windows);
    row_cursor cursor = cursor_at(part.row, 1, axes[1].windows);
    for (; part.row < part.end_row; part.row++, next_row(&cursor))
      pool_pixel_row(job, &cursor, part, (real *)worker_scratch(job, worker));
  }
}

// ---- Backward: each cell collects from the few windows that read it

// The rows of windows that read a row of cells.
typedef struct window_rows {
  int64_t count, at[TWI_MOST_PIXEL_TERMS];
  int64_t newest;  // the last of `at`, which the rows before did not bring into the cache
  real scales[TWI_MOST_PIXEL_TERMS];
} window_rows;

static void list_window_rows(const twi_pooling *p, const row_cursor *cursor, window_rows *rows) {
  const twi_span slices = twi_cell_windows(&p->axes[0], cursor->slice);
  const twi_span in_slice = twi_cell_windows(&p->axes[1], cursor->row);
  rows->count = rows->newest = 0;
  for (int64_t slice = slices.begin; slice < slices.end; slice++) {
    const int64_t first = (cursor->plane * p->axes[0].windows + slice) * p->axes[1].windows;
    for (int64_t row = in_slice.begin; row < in_slice.end; row++, rows->count++) {
      rows->newest = rows->at[rows->count] = (first + row) * p->axes[2].windows * p->channels;
      rows->scales[rows->count] = p->type == TW_POOL_AVG ? 1 / row_divisor(p, slice, row) : 1;
    }
  }
}

// A cell's gradient. `offset` is its index in the plane, and `scales` has one for each window.
TWI_INLINE void collect_cell(reduction how, real *target, const real *grads, const int32_t *record,
                             const window_rows *rows, twi_span windows, const real *scales,
                             int64_t channels, int64_t offset, bool streams) {
  for (int64_t next = 0; next < channels; next += TWI_PIXEL_VECTORS * LANES) {
    const int64_t first = twi_min(next, channels - TWI_PIXEL_VECTORS * LANES);
    const voffsets own = lane_numbers() + (uint32_t)(offset + first);
    vreal sums[TWI_PIXEL_VECTORS] = {{0}};
    const int64_t newest = rows->newest + windows.begin * channels + first;
    for (int i = 0; i < TWI_PIXEL_VECTORS * V_BYTES; i += TWI_CACHE_LINE) {
      if (!streams) prefetch_beyond(target + first, 2048 + i);
      prefetch_beyond(grads + newest, 1024 + i);
      if (how == MAX) prefetch_beyond(record + newest, 1024 + i);
    }
    for (int64_t row = 0; row < rows->count; row++) {
      int64_t at = rows->at[row] + windows.begin * channels + first;
      for (int64_t window = 0; window < twi_span_length(windows); window++, at += channels) {
        for (int i = 0; i < TWI_PIXEL_VECTORS; i++) {
          const vreal grad = v_load(grads + at + i * LANES);
          if (how == SUM) {
            sums[i] += grad * (rows->scales[row] * scales[window]);
          } else {
            voffsets maxima;
            memcpy(&maxima, record + at + i * LANES, sizeof maxima);
            const vmask is_ours =
                __builtin_convertvector(maxima == own + (uint32_t)(i * LANES), vmask);
            sums[i] += (vreal)((vmask)grad & is_ours);
          }
        }
      }
    }
    if (streams) {
      for (int i = 0; i < TWI_PIXEL_VECTORS; i++)
        v_stream_by_16(target + first + i * LANES, (vu32)sums[i]);
    } else {
      for (int i = 0; i < TWI_PIXEL_VECTORS; i++) v_store(target + first + i * LANES, sums[i]);
    }
  }
}

// `spans` and `scales` have the windows of each of the patch's columns, and their factors.
TWI_INLINE void collect_patch(reduction how, const twi_pooling_job *job, patch part,
                              const twi_span *spans, const real *scales, bool streams) {
  const twi_pooling *p = job->pooling;
  const real *grads = (const real *)job->output_grad;
  const int32_t *record = (const int32_t *)job->record;
  const int64_t channels = p->channels, columns = part.end_column - part.column;
  row_cursor cursor = cursor_at(part.row, p->axes[0].size, p->axes[1].size);
  for (; part.row < part.end_row; part.row++, next_row(&cursor)) {
    window_rows rows;
    list_window_rows(p, &cursor, &rows);
    const int64_t at = (part.row * p->axes[2].size + part.column) * channels;
    const int64_t offset = at - cursor.plane * twi_plane_inputs(p);
    real *target = (real *)job->target + at;
    for (int64_t i = 0; i < columns; i++) {
      collect_cell(how, target + i * channels, grads, record, &rows, spans[i],
                   scales + (spans[i].begin - spans->begin), channels, offset + i * channels,
                   streams);
    }
  }
}

static void collect_pixels(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const twi_pooling_job *job = argument;
  const twi_pooling *p = job->pooling;
  twi_span spans[TWI_PIXEL_COLUMNS] = {{0, 0}};
  real scales[TWI_PIXEL_COLUMNS + TWI_MOST_PIXEL_TERMS];
  // Only if no vector moves back, to be written twice.
  const bool streams = job->may_stream && !(p->channels % (TWI_PIXEL_VECTORS * LANES));
  for (int64_t item = begin; item < end; item++) {
    const patch part = patch_of(&job->schedule->tiling, item, p->axes[2].size);
    const int64_t columns = part.end_column - part.column;
    for (int64_t i = 0; i < columns; i++) spans[i] = twi_cell_windows(&p->axes[2], part.column + i);
    for (int64_t window = spans->begin; window < spans[columns - 1].end; window++) {
      const int64_t divisor = twi_window_divisor(&p->axes[2], window, p->counts_padding);
      scales[window - spans->begin] = p->type == TW_POOL_AVG ? 1 / (real)divisor : 1;
    }
    if (p->type == TW_POOL_MAX) {
      collect_patch(MAX, job, part, spans, scales, streams);
    } else {
      collect_patch(SUM, job, part, spans, scales, streams);
    }
  }
  if (streams) v_stream_fence();
}
