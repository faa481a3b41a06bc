// Walks two arrays of one shape in the order that suits memory, a tile at a time.
#include "cpu/copy.h"

#include "base/memory.h"
#include "cpu/row.h"
#include "cpu/simd.h"
#include "cpu/transpose.h"
#include "math/layout.h"

enum { TARGET, SOURCE, OPERANDS };

// A square tile of this side reuses every cache line of a transposed source before it is evicted.
enum { TILE_SIDE = 64 };

// Where the source is contiguous across the rows, a tile of this many rows of this length is
// transposed in a buffer. Its extra line spreads a column over the sets of the cache.
enum { BUFFERED_ROWS = 128, BUFFERED_BYTES = 256, BUFFER_STEP = BUFFERED_BYTES + TWI_CACHE_LINE };

// sides[0] is the row that twi_transfer_row takes, and sides[1] the other side of a tile.
typedef struct copy_job {
  twi_row target, source;
  twi_write_mode mode;
  bool is_buffered;
  int64_t lead;  // the first tile of a row is this much shorter, so that the others start a line
  twi_side sides[2];
  twi_layout layout;
} copy_job;

// Turns round the axes along which the target runs backwards.
static void write_forwards(copy_job *job) {
  for (int32_t i = 0; i < job->layout.rank; i++) {
    twi_axis *axis = &job->layout.axes[i];
    if (axis->steps[TARGET] >= 0) continue;
    job->target.data += axis->steps[TARGET] * (axis->count - 1);
    job->source.data += axis->steps[SOURCE] * (axis->count - 1);
    axis->steps[TARGET] *= -1;
    axis->steps[SOURCE] *= -1;
  }
}

// The axis, other than the row, along which the source is densest, if it beats the row; else 0.
static int32_t denser_source_axis(const twi_layout *layout) {
  int32_t best = 0;
  for (int32_t i = 1; i < layout->rank; i++) {
    const int64_t step = twi_abs(layout->axes[i].steps[SOURCE]);
    if (step && step < twi_abs(layout->axes[best].steps[SOURCE])) best = i;
  }
  return best;
}

static void choose_tiles(copy_job *job, int64_t chunk_elements) {
  twi_axis *row = &job->layout.axes[0], *column = &job->layout.axes[1];
  const int32_t denser = denser_source_axis(&job->layout);
  if (denser) twi_layout_swap(&job->layout, 1, denser);
  const int64_t source_size = twi_dtype_size(job->source.dtype);
  job->is_buffered = denser && column->steps[SOURCE] == source_size &&
                     twi_min(row->count, column->count) >= TWI_SHORT_ROW;
  job->lead = 0;
  int64_t length = chunk_elements;
  if (job->is_buffered) {
    length = BUFFERED_BYTES / source_size;
    const int64_t past_line = (int64_t)((uintptr_t)job->target.data % TWI_CACHE_LINE);
    if (row->count > 2 * length) job->lead = past_line / twi_dtype_size(job->target.dtype) % length;
    row->count += job->lead;
  } else if (row->count < TWI_SHORT_ROW && column->count > row->count) {
    twi_layout_swap(&job->layout, 0, 1);
    length = TWI_BLOCK;
  } else if (denser) {
    length = column->count < TWI_SHORT_ROW ? TWI_BLOCK : TILE_SIDE;
  }
  job->target.step = row->steps[TARGET];
  job->source.step = row->steps[SOURCE];
  twi_axis_tile(row, OPERANDS, length, &job->sides[0]);
  const int64_t rows = job->is_buffered ? BUFFERED_ROWS
                       : denser         ? TILE_SIDE
                                        : chunk_elements / job->sides[0].size;
  twi_axis_tile(column, OPERANDS, rows, &job->sides[1]);
}

static __attribute__((noinline)) void copy_through_buffer(const copy_job *job, twi_row target,
                                                          twi_row source, const int64_t *extent) {
  _Alignas(TWI_CACHE_LINE) char buffer[BUFFERED_ROWS * BUFFER_STEP];
  const int64_t size = twi_dtype_size(source.dtype), step = job->sides[1].axis.steps[TARGET];
  TWI_ISA(twi_transpose_tile)(buffer, BUFFER_STEP, source.data, source.step, extent[0], extent[1],
                              size);
  // Passing twi_transfer_row its structs would wait for the stores of the row before.
  const bool is_plain = target.dtype == source.dtype && target.step == size;
  for (int64_t row = 0; row < extent[1]; row++) {
    char *to = target.data + row * step, *from = buffer + row * BUFFER_STEP;
    for (int i = 0; job->mode != TWI_STREAM && i <= BUFFERED_BYTES; i += TWI_CACHE_LINE)
      prefetch_beyond(to, 4 * step + i);
    if (is_plain && job->mode == TWI_STREAM) {
      TWI_ISA(twi_stream_row)(to, from, extent[0] * size);
    } else if (is_plain && job->mode == TWI_STORE) {
      memcpy(to, from, (size_t)(extent[0] * size));
    } else {
      TWI_ISA(twi_transfer_row)((twi_row){to, target.step, target.dtype},
                                (twi_row){from, size, source.dtype}, extent[0], job->mode);
    }
  }
}

// `across` is the axis from row to row.
TWI_INLINE void copy_rows(twi_row target, twi_row source, const twi_axis *across,
                          const int64_t *extent, twi_write_mode mode) {
  for (int64_t row = 0; row < extent[1]; row++) {
    TWI_ISA(twi_transfer_row)(target, source, extent[0], mode);
    target.data += across->steps[TARGET];
    source.data += across->steps[SOURCE];
  }
}

static void copy_tiles(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const copy_job *job = argument;
  twi_cursor at;
  twi_cursor_start(&at, &job->layout, OPERANDS, begin);
  for (; begin < end; begin++, twi_cursor_advance(&at, OPERANDS, 1)) {
    const int64_t earlier = at.index[0] ? job->lead : 0;
    const int64_t extent[2] = {twi_side_extent(&job->sides[0], at.index[0]) - (job->lead - earlier),
                               twi_side_extent(&job->sides[1], at.index[1])};
    twi_row target = job->target, source = job->source;
    target.data += at.offsets[TARGET] - earlier * target.step;
    source.data += at.offsets[SOURCE] - earlier * source.step;
    if (job->is_buffered) {
      copy_through_buffer(job, target, source, extent);
    } else {
      copy_rows(target, source, &job->sides[1].axis, extent, job->mode);
    }
  }
  if (job->mode == TWI_STREAM) v_stream_fence();
}

static tw_status copy_by_tiles(twi_team *team, const twi_array *target, const twi_array *source,
                               copy_job *job) {
  const int64_t widest = twi_max(twi_dtype_size(target->dtype), twi_dtype_size(source->dtype));
  const int64_t chunk_elements = TWI_CHUNK_BYTES / widest;
  twi_layout *layout = &job->layout;
  twi_layout_init(layout, target, (const twi_array[]){*target, *source}, OPERANDS);
  write_forwards(job);
  twi_layout_sort(layout, TARGET);
  twi_layout_merge(layout, OPERANDS);
  twi_layout_pad(layout, 2);
  const twi_axis *row = &layout->axes[0], *across = &layout->axes[1];
  // Choosing tiles would take longer than copying a few short rows.
  if (layout->rank == 2 && target->count <= TWI_BLOCK && across->count <= row->count &&
      across->count < TWI_SHORT_ROW) {
    copy_rows((twi_row){job->target.data, row->steps[TARGET], target->dtype},
              (twi_row){job->source.data, row->steps[SOURCE], source->dtype}, across,
              (const int64_t[]){row->count, across->count}, job->mode);
    return TW_OK;
  }
  choose_tiles(job, chunk_elements);
  const twi_side *sides = job->sides;
  const bool whole_lines = job->is_buffered ? sides[1].axis.steps[TARGET] % TWI_CACHE_LINE == 0 &&
                                                  layout->axes[0].count > 2
                                            : sides[0].size > TWI_BLOCK;
  if (job->mode == TWI_STORE && whole_lines && !target->strides &&
      twi_streaming_pays(target->data, twi_array_bytes(target))) {
    job->mode = TWI_STREAM;
  }
  const int64_t tiles_per_chunk = twi_max(chunk_elements / (sides[0].size * sides[1].size), 1);
  return twi_parallel_for(team, twi_layout_count(layout), tiles_per_chunk, copy_tiles, job);
}

tw_status TWI_ISA(twi_cpu_copy)(twi_team *team, const twi_array *target, const twi_array *source,
                                int32_t req) {
  if (!target->count) return TW_OK;
  if (req != TW_REQ_ADD && target->dtype == source->dtype && twi_same_layout(target, source))
    return TW_OK;
  copy_job job;
  job.target = (twi_row){target->data, twi_dtype_size(target->dtype), target->dtype};
  job.source = (twi_row){source->data, twi_dtype_size(source->dtype), source->dtype};
  job.mode = req == TW_REQ_ADD ? TWI_ACCUMULATE : TWI_STORE;
  if (target->strides || source->strides || source->count != target->count ||
      target->count > TWI_CHUNK_BYTES / 8) {
    return copy_by_tiles(team, target, source, &job);
  }
  TWI_ISA(twi_transfer_row)(job.target, job.source, target->count, job.mode);
  return TW_OK;
}
