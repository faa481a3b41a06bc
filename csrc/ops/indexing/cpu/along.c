// Take and pick: indices that point along one axis.
#include "cpu/copy.h"
#include "ops/indexing/cpu/indexing.h"
#include "ops/indexing/cpu/runs.h"

typedef struct along_job {
  const twi_along *along;
  const twi_array *indices, *table, *other;
  int64_t steps[3];
  int64_t rows, columns, tiles_across;  // a take's tile: outer positions, and indices
  bool puts;
} along_job;

// The indices have been checked; if another thread changes them meanwhile, these stay in range.
TWI_INLINE void find_offsets(int64_t *offsets, const along_job *job, int32_t mode, int64_t first,
                             int64_t count) {
  const int64_t *values = twi_view_indices(offsets, job->indices, first, count);
  const int64_t length = job->along->table.length, step = job->steps[1];
  for (int64_t i = 0; i < count; i++) {
    const int64_t index = twi_place_index(values[i], length, mode);
    offsets[i] = (twi_index_in_range(index, length) ? index : 0) * step;
  }
}

// ---- Take

// Whether single elements are worth prefetching: unlike a load, a prefetch that misses does not
// hold up those behind it.
TWI_INLINE bool is_far(const twi_along *along, int64_t size) {
  return along->table.inner == 1 && along->table.length * size > 4 * (int64_t)TWI_CHUNK_BYTES;
}

// A tile's offsets count from its first row, so the tiles below it can use them again.
static void take_tiles(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const along_job *job = argument;
  const twi_lines lines = job->along->table;
  const tw_dtype dtype = job->table->dtype;
  const int64_t count = job->along->count, size = twi_dtype_size(dtype), bytes = lines.inner * size;
  int64_t to[TWI_BLOCK], from[TWI_BLOCK];
  twi_list_offsets(to, bytes, 0, job->rows * job->columns);
  int64_t row = begin ? begin / job->tiles_across * job->rows : 0;
  int64_t first = begin ? begin % job->tiles_across * job->columns : 0;
  for (int64_t tile = begin; tile < end; tile++) {
    const int64_t columns = twi_min(job->columns, count - first);
    if (tile == begin || job->tiles_across > 1) {
      find_offsets(from, job, TW_PICK_RAISE, first, columns);
      for (int64_t below = 1; below < job->rows; below++) {
        for (int64_t i = 0; i < columns; i++)
          from[below * columns + i] = from[i] + below * job->steps[0];
      }
    }
    const twi_row target = {job->other->data + (row * count + first) * bytes, size, dtype};
    const twi_row source = {job->table->data + row * job->steps[0], job->steps[2], dtype};
    for (int64_t i = 0; is_far(job->along, size) && i < columns; i++)
      __builtin_prefetch(source.data + from[i], 0, 2);
    TWI_ISA(twi_move_runs)(target, to, source, from,
                           twi_min(job->rows, lines.outer - row) * columns, lines.inner, false);
    first += columns;
    if (first == count) first = 0, row += job->rows;
  }
}

// Slices of one word need no lists of offsets, which would cost more than moving them.
TWI_INLINE void take_words_of(size_t bytes, const along_job *job, int64_t begin, int64_t end) {
  const int64_t count = job->along->count, length = job->along->table.length, step = job->steps[1];
  int64_t buffer[TWI_BLOCK];
  for (int64_t row = begin ? begin / count : 0, first = begin - row * count; begin < end;) {
    const int64_t run = twi_min(twi_min(count - first, end - begin), TWI_BLOCK);
    const int64_t *values = twi_view_indices(buffer, job->indices, first, run);
    const char *source = job->table->data + row * job->steps[0];
    char *target = job->other->data + begin * (int64_t)bytes;
#pragma GCC unroll 4
    for (int64_t i = 0; i < run; i++) {
      int64_t index = values[i];
      if (TWI_UNLIKELY(!twi_index_in_range(index, length))) {
        index = twi_wrap_index(index, length);
        if (!twi_index_in_range(index, length)) continue;
      }
      memcpy(target + i * (int64_t)bytes, source + index * step, bytes);
    }
    begin += run;
    first += run;
    if (first == count) first = 0, row++;
  }
}

static void take_words(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const along_job *job = argument;
  if (job->along->table.inner * twi_dtype_size(job->table->dtype) == 4) {
    take_words_of(4, job, begin, end);
  } else {
    take_words_of(8, job, begin, end);
  }
}

tw_status TWI_ISA(twi_cpu_take)(twi_team *team, const twi_along *along, const twi_array *indices,
                                const twi_array *table, const twi_array *slices) {
  const int64_t outer = along->table.outer, count = along->count;
  along_job job = {along, indices, table, slices, {0}, outer, count, 1, false};
  twi_along_steps(along, table, job.steps);
  const int64_t size = twi_dtype_size(table->dtype), bytes = along->table.inner * size;
  const bool is_word = (bytes == 4 || bytes == 8) && job.steps[2] == size;
  if (is_word && (outer == 1 || count >= TWI_SHORT_ROW) && !is_far(along, size))
    return twi_parallel_for(team, outer * count, TWI_CHUNK_BYTES / 8, take_words, &job);
  if (outer * count <= TWI_BLOCK && twi_array_bytes(slices) <= TWI_CHUNK_BYTES)
    return twi_parallel_for(team, 1, 1, take_tiles, &job);
  const int64_t chunk = TWI_CHUNK_BYTES / (bytes + TWI_SLICE_COST_BYTES) + 1;
  const int64_t most = twi_min(chunk, TWI_BLOCK);
  job.columns = twi_min(count, most);
  job.rows = twi_min(outer, most / job.columns);
  job.tiles_across = twi_ceil_div(count, job.columns);
  return twi_parallel_for(team, twi_ceil_div(outer, job.rows) * job.tiles_across,
                          chunk / (job.rows * job.columns), take_tiles, &job);
}

// ---- Pick

static void pick_elements(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const along_job *job = argument;
  const tw_dtype dtype = job->table->dtype;
  const int64_t inner = job->along->table.inner, per_outer = job->along->count * inner;
  const int64_t size = twi_dtype_size(dtype);
  const twi_row table = {job->table->data, size, dtype}, picked = {job->other->data, size, dtype};
  int64_t in_table[TWI_BLOCK], in_picked[TWI_BLOCK];
  int64_t outer = begin / per_outer, within = begin % per_outer, column = within % inner;
  for (; begin < end; begin += TWI_BLOCK) {
    const int64_t count = twi_min(TWI_BLOCK, end - begin);
    if (job->along->mode == TW_PICK_RAISE) {
      find_offsets(in_table, job, TW_PICK_RAISE, begin, count);
    } else {
      find_offsets(in_table, job, job->along->mode, begin, count);
    }
    for (int64_t i = 0, step = job->steps[0]; per_outer == 1 && i < count; i++)
      in_table[i] += (begin + i) * step;
    for (int64_t i = 0; per_outer > 1 && i < count; i++) {
      in_table[i] += outer * job->steps[0] + column * job->steps[2];
      if (++column == inner) column = 0;
      if (++within == per_outer) within = 0, outer++;
    }
    twi_list_offsets(in_picked, size, begin, count);
    if (job->puts) {
      TWI_ISA(twi_move_runs)(table, in_table, picked, in_picked, count, 1, true);
    } else {
      TWI_ISA(twi_move_runs)(picked, in_picked, table, in_table, count, 1, false);
    }
  }
}

tw_status TWI_ISA(twi_cpu_pick)(twi_team *team, const twi_along *along, const twi_array *indices,
                                const twi_array *table, const twi_array *picked, bool puts) {
  along_job job = {.along = along, .indices = indices, .table = table, .other = picked};
  job.puts = puts;
  twi_along_steps(along, table, job.steps);
  // A line's indices may repeat, so one thread takes them all.
  const int64_t together = along->count > 1 ? along->count * along->table.inner : 1;
  const int64_t chunk = twi_round_up(TWI_CHUNK_BYTES / TWI_SLICE_COST_BYTES, together);
  return twi_parallel_for(team, picked->count, chunk, pick_elements, &job);
}
