#pragma once

#include "base/array.h"
#include "ops/pooling/window.h"
#include "runtime/team.h"

typedef enum twi_pooling_pass {
  TWI_POOLING_FORWARD,
  TWI_POOLING_RECORD,  // forward, for a max pooling that also notes where its maxima are
  TWI_POOLING_BACKWARD,
} twi_pooling_pass;

// Each has the file of its name. docs/pooling.md has the measurements that earn them.
typedef enum twi_pooling_method {
  TWI_BY_ROWS,       // forward, a tile at a time and one axis after another
  TWI_BY_WINDOWS,    // forward, for large windows
  TWI_BY_PIXELS,     // forward and backward, for small windows over many channels
  TWI_BY_PLANES,     // forward and for the sums' gradients, for many small planes
  TWI_BY_SPREADING,  // backward, for the sums
  TWI_BY_ROUTING,    // backward, for max
  TWI_AS_INTEGERS,   // forward, for 64-bit integers
  TWI_BY_SLIDING,    // forward and for the sums' gradients, for long windows that overlap much
} twi_pooling_method;

enum {
  TWI_SWEEP_VECTORS = 4,      // that TWI_BY_ROWS reduces at once along a row
  TWI_WINDOW_CHANNELS = 512,  // that TWI_BY_WINDOWS reduces at once
  // For TWI_BY_PIXELS:
  TWI_PIXEL_VECTORS = 4,     // the least that a pixel must fill
  TWI_PIXEL_COLUMNS = 128,   // the widest tile
  TWI_PIXEL_MAXIMA = 1024,   // that are recorded at once, if a pixel has fewer
  TWI_MOST_PIXEL_TERMS = 16  // of one result: more are more streams than a prefetcher follows
};

// For one vector of a tile's results: its offsets in the folded rows and in the results, its row,
// and its offset in that row.
typedef struct twi_vector_offsets {
  int32_t source, target, row, column;
} twi_vector_offsets;

// A tile is `rows` rows of `columns` pixels of the result. It has several rows only if they are
// whole. An item is a block of `block_rows` rows, one tile wide.
typedef struct twi_tiling {
  int64_t columns, across, rows, block_rows, all_rows;
  int64_t pitch;  // the elements from one folded row to the next
  int64_t folded_count;
  // Offsets in a worker's scratch, which starts with the folded rows.
  int64_t folded_indices, results, result_indices, column_table, row_table, vector_table;
} twi_tiling;

// A pass's method, its work cut into items, and its scratch.
typedef struct twi_pooling_schedule {
  twi_pooling_pass pass;
  twi_pooling_method method;
  bool has_wide_record;
  int64_t items, chunk;
  int64_t worker_bytes, scratch_bytes;
  int64_t work;  // in about quarter nanoseconds
  // Going forward with one channel: `items` items together read `parts` parts of the data, of which
  // each plane has `per_plane`.
  struct {
    int64_t items, parts, per_plane;
  } reach;
  union {
    twi_tiling tiling;
    struct {
      // An item is `groups` vectors' worth of planes. `steps` counts the results along all axes.
      int64_t groups, tile_vectors, steps;
    } planes;
    struct {
      // An item is `planes` whole planes, or one of `bands` bands of `thickness` cells of `axis`.
      int64_t planes, bands, thickness;
      int32_t axis;
    } routing;
    struct {
      // An item is one of a plane's `bands` bands of `thickness` results along `axis`. Each of a
      // worker's buffers has `room` elements.
      int64_t bands, thickness, room;
      int32_t axis;
    } sliding;
  };
} twi_pooling_schedule;

// What binding works out.
typedef struct twi_pooling_state {
  twi_pooling pooling;      // first, because the GPU kernels read it as the whole state
  tw_dtype gradient_dtype;  // TW_NO_DTYPE going forward
  bool finds_maxima;
  int64_t scratch_bytes, work;
  int64_t block_items, block_bytes;  // for strided data that is copied a block at a time; else 0

  // For a dilated pooling these are worked out for each phase, as it runs.
  twi_pooling for_backward;  // with the dtype of the gradient
  twi_pooling_schedule forward, backward;
  int64_t record_bytes;  // at the start of the scratch, when backward has to make its own record
} twi_pooling_state;

// The arrays are dense.
typedef struct twi_pooling_job {
  const twi_pooling *pooling;
  const twi_pooling_schedule *schedule;
  const char *data, *output, *output_grad;
  char *record;
  char *target;  // the output or the data's gradient; NULL if only the record is wanted
  char *scratch;
  bool adds;
  bool may_stream;  // the target is best written past the cache, and is aligned to 16 bytes
  twi_span items;   // unless this is empty, only these run, as worker 0. They start a chunk.
} twi_pooling_job;

// For a pass whose result is not empty. Only the scratch depends on `threads`.
typedef void twi_pooling_scheduler(const twi_pooling *pooling, twi_pooling_pass pass, bool adds,
                                   int32_t threads, twi_pooling_schedule *schedule);
TWI_DECLARE_KERNEL(twi_pooling_scheduler, twi_cpu_schedule_pooling);

// For strided data with channels first: see blocks.c. The first may leave block_items at 0.
void twi_choose_blocks(twi_pooling_state *state, const twi_array *data, int32_t threads);
tw_status twi_pool_by_blocks(twi_team *team, const twi_pooling_state *state,
                             const twi_pooling_job *job, const twi_array *data);

// The first also serves the half floats and the integers.
typedef tw_status twi_pooling_kernel(twi_team *team, const twi_pooling_job *job);
TWI_DECLARE_KERNEL(twi_pooling_kernel, twi_cpu_pooling_f32);
TWI_DECLARE_KERNEL(twi_pooling_kernel, twi_cpu_pooling_f64);
TWI_DECLARE_KERNEL(twi_pooling_kernel, twi_cpu_slide_pooling);

// Whether an axis only makes up the number three, as the first ones do in 1-D and 2-D pooling.
TWI_INLINE bool twi_is_unused(const twi_window_axis *axis) {
  return axis->size == 1 && axis->windows == 1 && axis->kernel == 1 && !axis->pad;
}

// Whether the backward pass along a row can treat neighbouring cells alike, a vector at a time. It
// then adds every window that could read a cell, so enough of those must exist.
TWI_INLINE bool twi_spreads_evenly(const twi_pooling *pooling) {
  const twi_window_axis *width = &pooling->axes[2];
  return (width->stride == 1 || pooling->channels == 1) &&
         width->kernel / 8 <= width->windows * width->stride;
}

// How many windows from this one on lie wholly inside the data; 1 if this one does not.
TWI_INLINE int64_t twi_windows_inside(const twi_window_axis *axis, int64_t window) {
  const int64_t start = twi_window_start(axis, window);
  if (start < 0 || start + axis->kernel > axis->size) return 1;
  return twi_min(twi_whole_strides(axis, axis->size - axis->kernel - start) + 1,
                 axis->windows - window);
}
