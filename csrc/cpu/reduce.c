// Cuts a reduction into tiles and tasks. A task takes one tile's worth of results through all their
// terms or, where the results are too few to keep threads busy, through one slice of the terms.
#include "cpu/reduce.h"

#include <stdatomic.h>
#include <string.h>

#include "base/cast.h"
#include "cpu/fill.h"

// Terms for one task; and the totals that may be waiting for their slices to be combined.
enum { CHUNK = 64 * TWI_BLOCK, MOST_SLICE_TOTALS = 8 * TWI_BLOCK };
enum { TILES_BETWEEN_POLLS = 256 };

typedef struct reduce_job {
  twi_team *team;
  atomic_bool is_interrupted;
  twi_reduction how;
  const twi_map *map;
  const twi_array *arrays;
  twi_write_mode mode;
  bool lines_are_rows, reads_in_place;
  int64_t terms;  // for each result
  int64_t slices, tiles_per_slice, reduced_tiles;
  twi_total *slice_totals;  // for each task, a tile's worth
  twi_side sides[2];        // along a tile's rows, and across them
  twi_layout kept, reduced;
} reduce_job;

TWI_INLINE void fold_integers(twi_reduction how, tw_dtype dtype, twi_total *restrict totals,
                              const twi_total *restrict row, const twi_tile *tile) {
  for (int64_t r = 0; r < tile->rows; r++, row += tile->stride) {
    if (tile->lines_are_rows) {
      for (int64_t i = 0; i < tile->columns; i++)
        totals[r].bits = twi_combine(how, dtype, totals[r], row[i]).bits;
    } else {
      for (int64_t i = 0; i < tile->columns; i++)
        totals[i].bits = twi_combine(how, dtype, totals[i], row[i]).bits;
    }
  }
}

static void fold(twi_reduction how, tw_dtype dtype, twi_total *totals, const void *terms,
                 const twi_tile *tile) {
  if (twi_is_float(dtype)) {
    (dtype == TW_FLOAT32 ? TWI_ISA(twi_fold_f32) : TWI_ISA(twi_fold_f64))(how, totals, terms, tile);
    return;
  }
  dtype = dtype == TW_INT64 ? TW_INT64 : TW_UINT64;  // lets the compiler drop the float branch
  switch (how) {
    case TWI_REDUCE_PRODUCT: fold_integers(TWI_REDUCE_PRODUCT, dtype, totals, terms, tile); break;
    case TWI_REDUCE_MAX: fold_integers(TWI_REDUCE_MAX, dtype, totals, terms, tile); break;
    case TWI_REDUCE_MIN: fold_integers(TWI_REDUCE_MIN, dtype, totals, terms, tile); break;
    default: fold_integers(TWI_REDUCE_SUM, dtype, totals, terms, tile);
  }
}

TWI_INLINE const twi_side *kept_side(const reduce_job *job) {
  return &job->sides[job->lines_are_rows];
}

// The slices are few, so that one of a broadcast input can take days. Worker 0 is the caller.
static bool should_stop(reduce_job *job, int32_t worker) {
  if (!worker && twi_check_interrupt(job->team)) {
    job->team->next_check_ns = 0;
    job->is_interrupted = true;
  }
  return job->is_interrupted;
}

// The totals of the results at `kept`, over one slice.
static void fold_slice(reduce_job *job, const twi_cursor *kept, int64_t slice, twi_total *totals,
                       twi_map_buffers *buffers, int32_t worker) {
  const twi_map *map = job->map;
  const int kept_index = job->lines_are_rows;
  twi_map_tile source = {.sides = job->sides};
  source.extents[kept_index] = twi_side_extent(kept_side(job), kept->index[0]);
  const twi_total empty = twi_empty_total(job->how, map->dtypes[0]);
  for (int64_t i = 0; i < source.extents[kept_index]; i++) totals[i] = empty;
  const int64_t first = slice * job->tiles_per_slice;
  twi_cursor at;
  twi_cursor_start(&at, &job->reduced, map->operands, first);
  for (int64_t left = twi_min(job->tiles_per_slice, job->reduced_tiles - first); left; left--) {
    if (!(left % TILES_BETWEEN_POLLS) && should_stop(job, worker)) return;
    source.extents[!kept_index] = twi_side_extent(&job->sides[!kept_index], at.index[0]);
    for (int i = 1; i < map->operands; i++)
      source.data[i] = job->arrays[i].data + kept->offsets[i] + at.offsets[i];
    twi_tile tile = {source.extents[1], source.extents[0], source.extents[0], job->lines_are_rows};
    const void *terms = source.data[1];
    if (job->reads_in_place) {
      tile.stride = job->sides[1].axis.steps[1] / twi_dtype_size(map->dtypes[0]);
    } else {
      terms = TWI_ISA(twi_map_one_tile)(map, job->arrays, &source, buffers, buffers->rows[0]);
    }
    fold(job->how, map->dtypes[0], totals, terms, &tile);
    twi_cursor_advance(&at, map->operands, 1);
  }
}

static void deliver(const reduce_job *job, const twi_cursor *kept, twi_total *totals) {
  const twi_side *side = kept_side(job);
  const int64_t count = twi_side_extent(side, kept->index[0]);
  for (int64_t i = 0; job->how == TWI_REDUCE_MEAN && i < count; i++)
    totals[i].real /= (double)job->terms;
  const twi_array *target = &job->arrays[0];
  TWI_ISA(twi_transfer_row)(
      (twi_row){target->data + kept->offsets[0], side->axis.steps[0], target->dtype},
      (twi_row){(char *)totals, sizeof *totals, twi_total_dtype(job->map->dtypes[0])}, count,
      job->mode);
}

static void run_tasks(void *argument, int64_t begin, int64_t end, int32_t worker) {
  reduce_job *job = argument;
  twi_map_buffers buffers;
  memset(buffers.held, 0, sizeof buffers.held);
  for (int64_t task = begin; task < end && !job->is_interrupted; task++) {
    twi_cursor kept;
    twi_cursor_start(&kept, &job->kept, job->map->operands, task / job->slices);
    twi_total totals[TWI_BLOCK];
    fold_slice(job, &kept, task % job->slices, totals, &buffers, worker);
    if (job->slices == 1) {
      deliver(job, &kept, totals);
    } else {
      memcpy(job->slice_totals + task * kept_side(job)->size, totals,
             (size_t)twi_side_extent(kept_side(job), kept.index[0]) * sizeof *totals);
    }
  }
}

static __attribute__((noinline)) tw_status run_in_slices(twi_team *team, reduce_job *job) {
  twi_total slice_totals[MOST_SLICE_TOTALS];
  job->slice_totals = slice_totals;
  const int64_t kept_tiles = twi_layout_count(&job->kept), width = kept_side(job)->size;
  TWI_TRY(twi_parallel_for(team, kept_tiles * job->slices, 1, run_tasks, job));
  if (job->is_interrupted) return TW_INTERRUPTED;
  for (int64_t i = 0; i < kept_tiles; i++) {
    twi_cursor kept;
    twi_cursor_start(&kept, &job->kept, 1, i);
    twi_total *totals = slice_totals + i * job->slices * width;
    const twi_tile others = {job->slices - 1, twi_side_extent(kept_side(job), kept.index[0]), width,
                             false};
    fold(job->how, twi_total_dtype(job->map->dtypes[0]), totals, totals + width, &others);
    deliver(job, &kept, totals);
  }
  return TW_OK;
}

static void choose_tiles(reduce_job *job) {
  const twi_map *map = job->map;
  const twi_array *source = &job->arrays[1];
  twi_axis *along = job->lines_are_rows ? job->reduced.axes : job->kept.axes,
           *across = job->lines_are_rows ? job->kept.axes : job->reduced.axes;
  const int64_t size = twi_dtype_size(source->dtype);
  job->reads_in_place = !map->function && source->dtype == map->dtypes[0] &&
                        along->steps[1] == size && !((uintptr_t)source->data % (uintptr_t)size);
  // Columns are folded fastest several rows at a time.
  const int64_t room = job->reads_in_place ? CHUNK : TWI_BLOCK;
  const int64_t columns = job->lines_are_rows ? room : twi_min(room / 4, TWI_BLOCK);
  twi_axis_tile(along, map->operands, columns, &job->sides[0]);
  const int64_t rows = room / job->sides[0].size;
  twi_axis_tile(across, map->operands, job->lines_are_rows ? twi_min(rows, TWI_BLOCK) : rows,
                &job->sides[1]);
}

tw_status TWI_ISA(twi_cpu_reduce)(twi_team *team, twi_reduction how, const twi_map *map,
                                  const twi_array *arrays, int32_t req) {
  if (!arrays[0].count) return TW_OK;
  const tw_dtype dtype =
      map ? map->dtypes[0] : twi_terms_dtype(how, arrays[0].dtype, arrays[1].dtype);
  if (!arrays[1].count) {
    const twi_total total = twi_result_of_nothing(how, dtype);
    uint64_t bits = 0;
    twi_cast(&bits, arrays[0].dtype, &total, twi_total_dtype(dtype));
    return TWI_ISA(twi_cpu_fill)(team, &arrays[0], bits, req);
  }
  const twi_map conversion = {.operands = 2, .dtypes = {dtype, dtype}};
  reduce_job job;
  job.team = team;
  atomic_init(&job.is_interrupted, false);
  job.how = how;
  job.map = map ? map : &conversion;
  job.arrays = arrays;
  job.mode = req == TW_REQ_ADD ? TWI_ACCUMULATE : TWI_STORE;
  job.lines_are_rows = twi_reduction_layouts(&job.kept, &job.reduced, arrays, job.map->operands);
  job.terms = twi_layout_count(&job.reduced);
  choose_tiles(&job);
  const int64_t kept_tiles = twi_layout_count(&job.kept), width = kept_side(&job)->size;
  const int64_t work = width * job.terms;  // for one tile of results
  const int64_t slices = twi_min(work / CHUNK, MOST_SLICE_TOTALS / (kept_tiles * width));
  job.reduced_tiles = twi_layout_count(&job.reduced);
  job.tiles_per_slice = twi_ceil_div(job.reduced_tiles, twi_max(slices, 1));
  job.slices = twi_ceil_div(job.reduced_tiles, job.tiles_per_slice);
  if (job.slices > 1) return run_in_slices(team, &job);
  TWI_TRY(twi_parallel_for(team, kept_tiles, twi_max(CHUNK / work, 1), run_tasks, &job));
  return job.is_interrupted ? TW_INTERRUPTED : TW_OK;
}
