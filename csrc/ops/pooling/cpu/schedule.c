// Chooses a pooling's method, cuts its work into items and lays out its scratch. Costs are rough
// counts of vector operations, as doubles, which cannot overflow.
#include "cpu/simd.h"
#include "ops/pooling/cpu/pooling.h"

enum {
  TILE_BYTES = 4096,        // of folded rows: they stay in the first-level cache
  BAND_BYTES = 16384,       // of a max pooling's gradient, cleared and filled while it is in cache
  CHUNK_COST = 1 << 16,     // some tens of microseconds
  LONGEST_FOLD = 4096,      // cells of one axis that a tile holds for one window
  WIDEST_WINDOW = 1 << 15,  // elements of a folded row under one window
  EXACT_INDICES = 1 << 24,  // the whole numbers that a float holds
  LARGEST_PLANE = 1024,     // cells, each of which TWI_BY_PLANES makes a vector
  PLANE_OVERRUN = 4,        // vectors that a transposition may write past its tile
  SLIDING_OVERLAP = 32,     // windows over one cell, below which TWI_BY_SLIDING never pays
  SLIDING_START = 400,      // the cost of one of its items
  SLIDING_BAND = 1 << 14,   // elements
};

static int64_t real_size(const twi_pooling *p) { return p->dtype == TW_FLOAT64 ? 8 : 4; }
static int64_t lanes_of(const twi_pooling *p) {
  return p->dtype == TW_FLOAT64 ? V64_LANES : V32_LANES;
}

static int64_t vectors_for(const twi_pooling *p, int64_t elements) {
  return (elements + lanes_of(p) - 1) >> __builtin_ctzll((uint64_t)lanes_of(p));
}

static int64_t whole_vectors(const twi_pooling *p, int64_t elements) {
  return vectors_for(p, elements) * lanes_of(p);
}

static int64_t cells_read(const twi_window_axis *axis) { return twi_min(axis->kernel, axis->size); }
static int64_t rows_read(const twi_pooling *p) {
  return cells_read(&p->axes[0]) * cells_read(&p->axes[1]);
}

static int64_t per_chunk(double cost) { return (int64_t)(CHUNK_COST / cost) + 1; }

static void set_work(twi_pooling_schedule *schedule, double cost) {
  schedule->work = cost < 0x1p62 ? (int64_t)cost : INT64_MAX;
}

// Appends room for `count` things to a worker's scratch, and returns its offset.
static int64_t reserve(twi_pooling_schedule *schedule, int64_t count, int64_t size) {
  const int64_t offset = schedule->worker_bytes;
  const int64_t end = twi_add_saturated(offset, twi_mul_saturated(count, size));
  schedule->worker_bytes = twi_pad_to_line(end);
  return offset;
}

// Equal tiles of at most `columns`, rounded up to whole vectors if a pixel is one element.
static void cut_columns(const twi_pooling *p, twi_tiling *tiling, int64_t all, int64_t columns) {
  tiling->columns = all;
  tiling->across = 1;
  if (all <= columns) return;
  columns = twi_ceil_div(all, twi_ceil_div(all, columns));
  tiling->columns = twi_min(p->channels == 1 ? whole_vectors(p, columns) : columns, all);
  tiling->across = twi_ceil_div(all, tiling->columns);
}

// `row_elements` is the most that a row takes of any buffer, and `row_cost` is for one tile's
// width.
static void cut_rows(const twi_pooling *p, twi_pooling_schedule *schedule, int64_t row_elements,
                     double row_cost) {
  twi_tiling *tiling = &schedule->tiling;
  // With one axis the rows share nothing, so long ones are best read from end to end.
  const bool goes_across = tiling->across > 1 && tiling->all_rows == p->planes;
  const int64_t wanted = goes_across ? 1 : twi_min(per_chunk(row_cost), tiling->all_rows);
  const int64_t fitting = TILE_BYTES / (row_elements * real_size(p));
  tiling->rows = tiling->across == 1 ? twi_max(twi_min(fitting, wanted), 1) : 1;
  tiling->block_rows = wanted;
  const bool is_one_block = wanted == tiling->all_rows;
  schedule->items = (is_one_block ? 1 : twi_ceil_div(tiling->all_rows, wanted)) * tiling->across;
  schedule->chunk = is_one_block || goes_across ? per_chunk(row_cost * (double)wanted) : 1;
  set_work(schedule, row_cost * (double)tiling->all_rows * (double)tiling->across);
}

// Small planes go several to a tile, and whole. Such a tile may be twice the usual size.
static void align_to_planes(twi_pooling_schedule *schedule, int64_t plane_rows) {
  twi_tiling *tiling = &schedule->tiling;
  const int64_t rows = twi_min(2 * tiling->rows, tiling->block_rows);
  if (tiling->rows == 1 || rows < 2 * plane_rows) return;
  tiling->rows = rows - rows % plane_rows;
  if (tiling->block_rows == tiling->all_rows) return;
  tiling->block_rows -= tiling->block_rows % tiling->rows;
  schedule->items = twi_ceil_div(tiling->all_rows, tiling->block_rows);
}

// ---- By pixels, in both directions

static bool has_wide_plain_pixels(const twi_pooling *p, bool adds) {
  return p->channels >= TWI_PIXEL_VECTORS * lanes_of(p) && p->channels <= WIDEST_WINDOW &&
         !twi_is_half(p->dtype) && p->power == 1 && !adds;
}

// Each of the result's `rows` by `columns` pixels is made from `terms` others.
static void schedule_pixels(const twi_pooling *p, twi_pooling_schedule *schedule, int64_t rows,
                            int64_t columns, int64_t terms) {
  schedule->method = TWI_BY_PIXELS;
  schedule->tiling.all_rows = rows;
  cut_columns(p, &schedule->tiling, columns, TWI_PIXEL_COLUMNS);
  cut_rows(p, schedule, p->channels,
           (double)(schedule->tiling.columns * vectors_for(p, p->channels) * (terms + 1)));
}

// ---- Forward

// Whether reading each window's cells costs little more than folding one axis at a time would.
static bool pixels_pay(const twi_pooling *p) {
  const twi_window_axis *axes = p->axes;
  const int64_t rows = cells_read(&axes[1]), columns = cells_read(&axes[2]);
  if (!twi_is_unused(&axes[0]) || rows * columns > TWI_MOST_PIXEL_TERMS) return false;
  return rows * columns <= (rows + 2) * twi_min(axes[2].stride, columns) + columns + 2;
}

// Whether a window's sum, taken one axis after another in float32, would lose accuracy.
static bool has_long_sums(const twi_pooling *p) {
  return p->type != TW_POOL_MAX && p->dtype != TW_FLOAT64 &&
         rows_read(p) + cells_read(&p->axes[2]) > TWI_LONGEST_SUM;
}

static bool rows_can_do(const twi_pooling *p, bool records) {
  const twi_window_axis *axes = p->axes;
  const int64_t reach = twi_max(axes[2].kernel, axes[2].stride);
  if (rows_read(p) > LONGEST_FOLD || reach > LONGEST_FOLD || has_long_sums(p)) return false;
  if (p->channels > WIDEST_WINDOW || reach * p->channels > WIDEST_WINDOW) return false;
  const int64_t rows_apart = (cells_read(&axes[0]) - 1) * axes[1].size + cells_read(&axes[1]) - 1;
  return !records || rows_apart * axes[2].size * p->channels < EXACT_INDICES / 2;
}

// Returns the cost of a whole row of the output.
static double schedule_rows(const twi_pooling *p, bool records, twi_pooling_schedule *schedule) {
  const twi_window_axis *axis = &p->axes[2];
  const int64_t channels = p->channels, size = real_size(p);
  twi_tiling *tiling = &schedule->tiling;
  // Neighbouring tiles both fold the cells that they share, so those should be few.
  const int64_t cells = twi_max(2 * TILE_BYTES / (size * channels), 4 * axis->kernel);
  cut_columns(p, tiling, axis->windows, twi_whole_strides(axis, cells - axis->kernel) + 1);
  const int64_t width = tiling->columns * channels;
  const int64_t span = ((tiling->columns - 1) * axis->stride + axis->kernel) * channels;
  const bool by_pixel = axis->stride > 1 && channels > 1;
  const int64_t vectors =
      by_pixel ? tiling->columns * vectors_for(p, channels) : vectors_for(p, width);
  const int64_t per_tap = channels > 1 ? 1 : axis->stride <= 2 ? axis->stride : 3;
  const double cost = (double)(8 + (rows_read(p) + 1) * vectors_for(p, span) +
                               vectors * (2 + axis->kernel * per_tap));
  tiling->pitch = whole_vectors(p, span);
  tiling->all_rows = p->planes * p->axes[0].windows * p->axes[1].windows;
  cut_rows(p, schedule, tiling->pitch, cost);
  align_to_planes(schedule, p->axes[0].windows * p->axes[1].windows);

  const int64_t overrun = lanes_of(p) * (channels == 1 ? axis->stride : 1);
  const int64_t results = tiling->rows * width + lanes_of(p);
  const bool has_tables = records || p->type == TW_POOL_AVG;
  tiling->folded_count = tiling->rows * tiling->pitch + overrun + lanes_of(p);
  reserve(schedule, tiling->folded_count, size);
  tiling->folded_indices = records ? reserve(schedule, tiling->folded_count, size) : 0;
  tiling->results = reserve(schedule, results, size);
  tiling->result_indices = records ? reserve(schedule, results, size) : 0;
  tiling->column_table = has_tables ? reserve(schedule, width + lanes_of(p), size) : 0;
  tiling->row_table = has_tables ? reserve(schedule, tiling->rows, sizeof(int64_t)) : 0;
  tiling->vector_table =
      reserve(schedule, tiling->rows * vectors + TWI_SWEEP_VECTORS, sizeof(twi_vector_offsets));
  return cost * (double)tiling->across;
}

// For all of its channels.
static double window_cost(const twi_pooling *p) {
  const double run = (double)vectors_for(p, cells_read(&p->axes[2]) * p->channels);
  const double rows = (double)rows_read(p);
  if (p->channels == 1) return 12 + rows * (4 + run);
  return 200 + (double)p->channels + rows * (40 + run + (double)vectors_for(p, p->channels) * 3);
}

// An item is one window of up to `channels` channels.
static void schedule_windows(const twi_pooling *p, twi_pooling_schedule *schedule,
                             twi_pooling_method method, int64_t channels, double cost) {
  const int64_t blocks = twi_ceil_div(p->channels, channels);
  schedule->method = method;
  schedule->worker_bytes = 0;
  schedule->items = p->planes * twi_plane_outputs(p) / p->channels * blocks;
  // With no tables to set up, small chunks share out better.
  schedule->chunk = per_chunk(4 * cost / (double)blocks);
  set_work(schedule, cost / (double)blocks * (double)schedule->items);
}

static void schedule_forward(const twi_pooling *p, bool records, bool adds,
                             twi_pooling_schedule *schedule) {
  const int64_t cells = rows_read(p) * cells_read(&p->axes[2]);
  schedule->method = TWI_BY_ROWS;
  if (!twi_is_float(p->dtype)) {
    schedule_windows(p, schedule, TWI_AS_INTEGERS, 1,
                     (double)p->channels * (16 + 4 * (double)cells));
  } else if (has_wide_plain_pixels(p, adds) && pixels_pay(p) && rows_can_do(p, records)) {
    if (records) reserve(schedule, 2 * twi_max(p->channels, TWI_PIXEL_MAXIMA), real_size(p));
    schedule_pixels(p, schedule, p->planes * p->axes[1].windows, p->axes[2].windows, cells);
  } else if (!rows_can_do(p, records) ||
             schedule_rows(p, records, schedule) > window_cost(p) * (double)p->axes[2].windows) {
    schedule_windows(p, schedule, TWI_BY_WINDOWS, TWI_WINDOW_CHANNELS, window_cost(p));
  }
}

// ---- Backward

// Routing does the same work however much windows overlap, so for max it wins sooner.
static bool collecting_pays(const twi_pooling *p) {
  if (p->type != TW_POOL_MAX) return twi_windows_per_cell(p) <= TWI_MOST_PIXEL_TERMS;
  return twi_windows_per_cell(p) <= 4 && twi_record_dtype(p) == TW_INT32;
}

static void schedule_spreading(const twi_pooling *p, twi_pooling_schedule *schedule) {
  const twi_window_axis *axis = &p->axes[2];
  const int64_t channels = p->channels, size = real_size(p), lanes = lanes_of(p);
  const bool evenly = twi_spreads_evenly(p);
  const int64_t taps =
      evenly ? twi_whole_strides(axis, axis->kernel - 1) + 1 : twi_most_windows(axis, 1);
  twi_tiling *tiling = &schedule->tiling;
  schedule->method = TWI_BY_SPREADING;
  cut_columns(p, tiling, axis->size,
              twi_max(2 * TILE_BYTES / (size * channels), twi_min(4 * taps, LONGEST_FOLD)));
  const int64_t width = tiling->columns * channels;
  const int64_t windows = evenly ? twi_whole_strides(axis, tiling->columns) + taps
                                 : twi_most_windows(axis, tiling->columns);
  const int64_t rows = twi_most_windows(&p->axes[0], 1) * twi_most_windows(&p->axes[1], 1);
  // An absurd pitch is refused for want of memory; until then it must not overflow.
  tiling->pitch =
      whole_vectors(p, twi_min(twi_mul_saturated(windows, channels), INT64_MAX / 32)) + lanes;
  const double cost = 8 + (double)rows * (double)(8 + vectors_for(p, tiling->pitch)) +
                      (double)vectors_for(p, width) * (double)(taps + 2);
  tiling->all_rows = p->planes * p->axes[0].size * p->axes[1].size;
  cut_rows(p, schedule, tiling->pitch, cost);
  tiling->folded_count = tiling->pitch + lanes;
  reserve(schedule, tiling->folded_count, size);
  tiling->results = reserve(schedule, width + lanes, size);
  tiling->column_table = reserve(schedule, tiling->pitch, size);
}

static void schedule_routing(const twi_pooling *p, bool adds, twi_pooling_schedule *schedule) {
  int32_t first = 0;
  while (first < 2 && p->axes[first].size == 1 && p->axes[first].windows == 1) first++;
  const twi_window_axis *axis = &p->axes[first];
  const int64_t inputs = twi_plane_inputs(p), layer = inputs / axis->size;
  const int64_t band = BAND_BYTES / real_size(p);
  // Windows that straddle two bands are looked at for both, so those should be few.
  // Every band looks at a single window's outputs, so it should have at least as many cells.
  const int64_t least = axis->windows > 1 ? 4 * axis->kernel : twi_plane_outputs(p) / layer + 1;
  const int64_t thickness = twi_min(twi_max(band / layer, least), axis->size);
  schedule->method = TWI_BY_ROUTING;
  schedule->routing.axis = first;
  schedule->routing.thickness = thickness;
  schedule->routing.bands = twi_ceil_div(axis->size, thickness);
  schedule->routing.planes = twi_max(twi_min(band / inputs, p->planes), 1);
  schedule->items = twi_ceil_div(p->planes, schedule->routing.planes) * schedule->routing.bands;
  const double cost =
      (double)p->planes * (double)(vectors_for(p, inputs) + 2 * twi_plane_outputs(p));
  schedule->chunk = per_chunk(cost / (double)schedule->items);
  set_work(schedule, cost);
  if (adds || twi_is_half(p->dtype))
    reserve(schedule, schedule->routing.planes * thickness * layer, real_size(p));
}

// ---- By planes, in both directions

// The share of the chosen method's cost below which this one is faster, as measured.
static double break_even(const twi_pooling *p, twi_pooling_pass pass) {
  if (p->channels > 1 || !twi_is_float(p->dtype) || pass == TWI_POOLING_RECORD) return 0;
  if (pass == TWI_POOLING_BACKWARD) return p->type == TW_POOL_MAX ? 0 : 1.5;
  if (twi_plane_outputs(p) == 1 || has_long_sums(p)) return 0;
  return p->type == TW_POOL_MAX ? 0.5 : 0.85;
}

// Replaces the schedule if that pays.
static void consider_planes(const twi_pooling *p, twi_pooling_schedule *schedule) {
  const int64_t inputs = twi_plane_inputs(p), outputs = twi_plane_outputs(p);
  if (!inputs || twi_max(inputs, outputs) > LARGEST_PLANE) return;
  const bool backward = schedule->pass == TWI_POOLING_BACKWARD;
  // For one group: a vector's worth of planes.
  int64_t vectors = backward ? outputs : inputs, most_vectors = twi_max(vectors, lanes_of(p));
  int64_t group_cost = 3 * vectors + 2 * (backward ? inputs : outputs), steps = 0;
  for (int i = 2; i >= 0; i--) {
    const twi_window_axis *axis = &p->axes[i];
    if (twi_is_unused(axis)) continue;
    const int64_t lines = vectors / (backward ? axis->windows : axis->size);
    const int64_t results = backward ? axis->size : axis->windows;
    vectors = lines * results;
    group_cost += vectors + lines * axis->windows * cells_read(axis) / 2;
    most_vectors = twi_max(most_vectors, vectors);
    steps += results;
  }
  const int64_t all_groups = vectors_for(p, p->planes);
  const double cost = (double)group_cost * (double)all_groups;
  if (most_vectors > LARGEST_PLANE ||
      cost >= break_even(p, schedule->pass) * (double)schedule->work)
    return;

  const int64_t groups = twi_min(twi_max(2 * TILE_BYTES / V_BYTES / most_vectors, 1), all_groups);
  schedule->method = TWI_BY_PLANES;
  schedule->planes.groups = groups;
  schedule->planes.tile_vectors = groups * most_vectors + PLANE_OVERRUN;
  schedule->planes.steps = twi_max(steps, 1);
  schedule->items = twi_ceil_div(all_groups, groups);
  schedule->chunk = per_chunk((double)(group_cost * groups));
  set_work(schedule, cost);
  schedule->worker_bytes = 0;
  reserve(schedule, 2 * schedule->planes.tile_vectors + vectors_for(p, outputs), V_BYTES);
}

// ---- By sliding, in both directions

// Replaces the schedule if that pays.
static void consider_sliding(const twi_pooling *p, twi_pooling_schedule *schedule) {
  const bool backward = schedule->pass == TWI_POOLING_BACKWARD;
  const int64_t overlap = twi_windows_per_cell(p);
  if (overlap < SLIDING_OVERLAP || !twi_plane_inputs(p) || !twi_is_float(p->dtype)) return;
  if (backward && p->type == TW_POOL_MAX) return;
  int32_t first = 0;
  while (twi_is_unused(&p->axes[first])) first++;
  double layer = (double)p->channels, per_element = 3;
  for (int32_t i = 2; i >= first; i--) {
    per_element += (layer < 8 ? 5 : 2) * (schedule->pass == TWI_POOLING_RECORD ? 2 : 1);
    if (i > first) layer *= (double)twi_max(p->axes[i].size, p->axes[i].windows);
  }
  const twi_window_axis *axis = &p->axes[first];
  const double length = (double)twi_max(axis->size, axis->windows);
  const double cost = (double)p->planes * (SLIDING_START + layer * length * per_element);
  if (cost >= (double)schedule->work) return;

  // Neighbouring bands both reduce what they share, so that should be little.
  const int64_t reach = twi_max((int64_t)(SLIDING_BAND / layer), 4 * cells_read(axis));
  const int64_t results = backward ? axis->size : axis->windows;
  const int64_t thickness = twi_min(backward ? reach : reach / axis->stride + 1, results);
  const int64_t terms = backward
                            ? twi_most_windows(axis, thickness)
                            : twi_min((thickness - 1) * axis->stride + axis->kernel, axis->size);
  schedule->method = TWI_BY_SLIDING;
  schedule->sliding.axis = first;
  schedule->sliding.thickness = thickness;
  schedule->sliding.bands = twi_ceil_div(results, thickness);
  schedule->sliding.room = (int64_t)layer * twi_max(terms, thickness);
  schedule->items = p->planes * schedule->sliding.bands;
  schedule->chunk = per_chunk(cost / (double)schedule->items);
  set_work(schedule, cost);
  schedule->worker_bytes = 0;
  reserve(schedule, schedule->sliding.room, schedule->pass == TWI_POOLING_RECORD ? 32 : 16);
}

static void note_reach(const twi_pooling *p, twi_pooling_schedule *schedule) {
  const bool by_rows = schedule->method == TWI_BY_ROWS,
             by_planes = schedule->method == TWI_BY_PLANES;
  schedule->reach.items = by_rows ? schedule->tiling.across : 1;
  schedule->reach.parts = by_rows     ? schedule->tiling.block_rows
                          : by_planes ? schedule->planes.groups * lanes_of(p)
                                      : 1;
  schedule->reach.per_plane = by_rows     ? p->axes[0].windows * p->axes[1].windows
                              : by_planes ? 1
                                          : twi_plane_outputs(p);
}

void TWI_ISA(twi_cpu_schedule_pooling)(const twi_pooling *pooling, twi_pooling_pass pass, bool adds,
                                       int32_t threads, twi_pooling_schedule *schedule) {
  schedule->pass = pass;
  schedule->has_wide_record = twi_record_dtype(pooling) == TW_INT64;
  schedule->worker_bytes = 0;
  if (pass != TWI_POOLING_BACKWARD) {
    schedule_forward(pooling, pass == TWI_POOLING_RECORD, adds, schedule);
  } else if (has_wide_plain_pixels(pooling, adds) && collecting_pays(pooling)) {
    const twi_window_axis *axes = pooling->axes;
    schedule_pixels(pooling, schedule, pooling->planes * axes[0].size * axes[1].size, axes[2].size,
                    twi_windows_per_cell(pooling));
  } else if (pooling->type == TW_POOL_MAX) {
    schedule_routing(pooling, adds, schedule);
  } else {
    schedule_spreading(pooling, schedule);
  }
  consider_planes(pooling, schedule);
  consider_sliding(pooling, schedule);
  if (pass != TWI_POOLING_BACKWARD) note_reach(pooling, schedule);
  schedule->scratch_bytes =
      twi_mul_saturated(schedule->worker_bytes, schedule->items > schedule->chunk ? threads : 1);
}
