// Gather and scatter: moving whole slices between their order in the indices and their slots.
#include "cpu/copy.h"
#include "cpu/fill.h"
#include "cpu/row.h"
#include "math/layout.h"
#include "ops/indexing/cpu/indexing.h"
#include "ops/indexing/cpu/runs.h"

enum {
  SHARED_SLICE_BYTES =
      128,  // from here on it pays for each thread of a scatter to read every index
  LARGE_SLICE_BYTES = 4 * TWI_CHUNK_BYTES,  // from here on the threads share each slice
  ROUND_CHUNKS = 32,                        // that a scatter moves between checks for an interrupt
};

// ---- Moving slices

typedef struct move_job {
  const twi_indexing *indexing;
  const twi_array *indices, *table, *slices;
  bool adds;
  // Set if the slices are large. Tasks then run on the caller, and leave any failure in `status`.
  twi_team *team;
  tw_status status;
  twi_layout slice;            // of one of the table's: runs of evenly spaced elements
  int64_t steps[TW_MAX_NDIM];  // the table's, in bytes

  // For a scatter: the indices of this round, and the slots that are added up in `sums`.
  int64_t first, end;
  twi_slot_map map;
  twi_slot_map_memory map_memory;
  twi_array sums;
  uint8_t *repeats;  // see mark_repeats; NULL if any slot may need a sum
} move_job;

// The first slice of `array`, which is the table or a dense list of slices.
static twi_array first_slice(const move_job *job, const twi_array *array) {
  const int32_t axes = job->indexing->axes;
  twi_array slice = *array;
  slice.shape = job->table->shape + axes;
  slice.ndim = job->table->ndim - axes;
  slice.count = job->indexing->slice;
  if (slice.strides) slice.strides += axes;
  if (slice.strides) twi_array_simplify(&slice);
  return slice;
}

// Returns how many slices make a chunk of work.
static int64_t start_job(move_job *job, twi_team *team, const twi_indexing *indexing,
                         const twi_array *indices, const twi_array *table, const twi_array *slices,
                         int32_t req) {
  const int64_t size = twi_dtype_size(table->dtype);
  job->indexing = indexing;
  job->indices = indices;
  job->table = table;
  job->slices = slices;
  job->adds = req == TW_REQ_ADD;
  job->team = indexing->slice * size >= LARGE_SLICE_BYTES ? team : NULL;
  job->status = TW_OK;
  twi_array_strides(table, job->steps);
  for (int32_t axis = 0; axis < table->ndim; axis++) job->steps[axis] *= size;
  job->slice.rank = 1;
  job->slice.axes[0].count = indexing->slice;
  job->slice.axes[0].steps[0] = size;
  if (table->strides && indexing->slice > 1) {
    const twi_array slice = first_slice(job, table);
    twi_layout_init(&job->slice, &slice, &slice, 1);
    twi_layout_merge(&job->slice, 1);
  }
  return TWI_CHUNK_BYTES / (indexing->slice * size + TWI_SLICE_COST_BYTES) + 1;
}

// The run of the first slice that starts with element `first`, where the cursor is in the table.
static twi_row run_at(const twi_array *array, const twi_cursor *cursor, int64_t first) {
  const int64_t size = twi_dtype_size(array->dtype);
  if (!array->strides) return (twi_row){array->data + first * size, size, array->dtype};
  return (twi_row){array->data + cursor->offsets[0], cursor->layout->axes[0].steps[0],
                   array->dtype};
}

// The slice to[i] bytes into the target gets the one from[i] bytes into the source.
static void move_slices(move_job *job, const twi_array *target, const int64_t *to,
                        const twi_array *source, const int64_t *from, int64_t count, bool adds) {
  const int64_t length = job->slice.axes[0].count;
  twi_cursor cursor;
  twi_cursor_start(&cursor, &job->slice, 1, 0);
  for (int64_t first = 0; count && !job->team && first < job->indexing->slice; first += length) {
    TWI_ISA(twi_move_runs)(run_at(target, &cursor, first), to, run_at(source, &cursor, first), from,
                           count, length, adds);
    twi_cursor_advance(&cursor, 1, length);
  }
  for (int64_t i = 0; job->team && i < count && !job->status; i++) {
    twi_array into = first_slice(job, target), slice = first_slice(job, source);
    into.data += to[i];
    slice.data += from[i];
    job->status = TWI_ISA(twi_cpu_copy)(job->team, &into, &slice, adds ? TW_REQ_ADD : TW_REQ_WRITE);
  }
}

static tw_status run_task(twi_team *team, int64_t count, int64_t chunk, twi_task *task,
                          move_job *job) {
  TWI_TRY(twi_parallel_for(team, count, job->team ? count : chunk, task, job));
  return job->status;
}

// The sum of each coordinate times its step, for the indices from `first` on. They have been
// checked; if another thread changes them meanwhile, the offsets stay in range.
static void find_offsets(int64_t *offsets, const twi_indexing *indexing, const twi_array *indices,
                         const int64_t *steps, int64_t first, int64_t count) {
  int64_t buffer[TWI_BLOCK];
  for (int32_t axis = 0; axis < indexing->axes; axis++) {
    const int64_t size = indexing->sizes[axis], step = steps[axis];
    const int64_t *values =
        twi_view_indices(buffer, indices, axis * indexing->count + first, count);
    for (int64_t i = 0; i < count; i++) {
      const int64_t index = twi_wrap_index(values[i], size);
      offsets[i] = (axis ? offsets[i] : 0) + (twi_index_in_range(index, size) ? index : 0) * step;
    }
  }
  if (!indexing->axes) memset(offsets, 0, (size_t)count * sizeof *offsets);
}

static int64_t slice_bytes(const move_job *job, const twi_array *array) {
  return job->indexing->slice * twi_dtype_size(array->dtype);
}

// ---- Gather

static void gather_chunk(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  move_job *job = argument;
  int64_t to[TWI_BLOCK], from[TWI_BLOCK];
  for (; begin < end; begin += TWI_BLOCK) {
    const int64_t count = twi_min(TWI_BLOCK, end - begin);
    find_offsets(from, job->indexing, job->indices, job->steps, begin, count);
    // Unlike a load, a prefetch that misses does not hold up those behind it.
    for (int64_t i = 0; job->indexing->slice == 1 && i < count; i++)
      __builtin_prefetch(job->table->data + from[i], 0, 2);
    twi_list_offsets(to, slice_bytes(job, job->slices), begin, count);
    move_slices(job, job->slices, to, job->table, from, count, job->adds);
  }
}

tw_status TWI_ISA(twi_cpu_gather)(twi_team *team, const twi_indexing *indexing,
                                  const twi_array *indices, const twi_array *table,
                                  const twi_array *slices, int32_t req) {
  move_job job;
  const int64_t chunk = start_job(&job, team, indexing, indices, table, slices, req);
  return run_task(team, indexing->count, chunk, gather_chunk, &job);
}

// ---- Scatter

TWI_INLINE uint8_t *repeat_mark(const move_job *job, int64_t offset) {
  return job->repeats + (twi_hash(offset) >> (64 - twi_repeat_bits(job->indexing)));
}

// A single half float needs no sum, as adding it directly rounds only once. This leaves 3 in the
// marks of the slots that are hit more often, and of the few that share a mark by chance.
static tw_status mark_repeats(twi_team *team, move_job *job) {
  memset(job->repeats, 0, (size_t)1 << twi_repeat_bits(job->indexing));
  int64_t to[TWI_BLOCK];
  for (int64_t first = 0; first < job->indexing->count; first += TWI_BLOCK) {
    const int64_t count = twi_min(TWI_BLOCK, job->indexing->count - first);
    find_offsets(to, job->indexing, job->indices, job->steps, first, count);
    for (int64_t i = 0; i < count; i++) {
      uint8_t *mark = repeat_mark(job, to[i]);
      *mark = (*mark << 1 | 1) & 3;
    }
    TWI_TRY(twi_check_interrupt(team));
  }
  return TW_OK;
}

// Counts a sample of the block of indices from `first` on, as hits on buckets [begin, end). The
// sample moves from block to block, so that no regular pattern of indices escapes it.
static void count_hits(move_job *job, const int64_t *to, int64_t first, int64_t count,
                       int64_t begin, int64_t end) {
  const twi_slot_map map = job->map;
  const uint64_t minus_zero = UINT64_C(1) << 63;  // which, unlike 0.0, changes no sum's sign
  for (int64_t i = (int64_t)(twi_hash(first) >> 60) % map.period; i < count; i += map.period) {
    const int64_t bucket = twi_bucket_of(map, to[i]);
    if (bucket < begin || bucket >= end || (job->repeats && *repeat_mark(job, to[i]) != 3))
      continue;
    const int64_t entry =
        twi_count_hit(map, &job->map_memory, &job->map_memory.buckets[bucket], to[i]);
    if (!entry) continue;
    TWI_ISA(twi_fill_row)(job->sums.data + (entry - 1) * slice_bytes(job, &job->sums), minus_zero,
                          sizeof(double), job->indexing->slice, false);
  }
}

// Adds to `sums` the slices whose slots are in the map. Leaves the other moves in `to` and `from`,
// and returns their number.
static int64_t add_to_sums(move_job *job, int64_t *to, int64_t *from, int64_t count) {
  const twi_slot_map map = job->map;
  const twi_bucket *buckets = job->map_memory.buckets;
  const twi_slot_entry *entries = job->map_memory.entries;
  const int64_t bytes = slice_bytes(job, &job->sums);
  int64_t sum_to[TWI_BLOCK], sum_from[TWI_BLOCK], summed = 0, left = 0;
  for (int64_t i = 0; i < count; i++) {
    const bool is_single = job->repeats && *repeat_mark(job, to[i]) != 3;
    const int64_t entry =
        is_single ? 0 : twi_find_slot(entries, buckets[twi_bucket_of(map, to[i])], to[i]);
    sum_to[summed] = (entry - 1) * bytes;
    to[left] = to[i];
    from[left] = sum_from[summed] = from[i];
    summed += entry != 0;
    left += entry == 0;
  }
  move_slices(job, &job->sums, sum_to, job->slices, sum_from, summed, true);
  return left;
}

// A thread writes the slots of its own buckets, in the order of the indices, so duplicates resolve
// the same way however the buckets are shared out.
static void scatter_share(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  move_job *job = argument;
  const twi_slot_map map = job->map;
  int64_t to[TWI_BLOCK], from[TWI_BLOCK];
  for (int64_t first = job->first; first < job->end; first += TWI_BLOCK) {
    const int64_t count = twi_min(TWI_BLOCK, job->end - first);
    find_offsets(to, job->indexing, job->indices, job->steps, first, count);
    twi_list_offsets(from, slice_bytes(job, job->slices), first, count);
    if (map.capacity) count_hits(job, to, first, count, begin, end);
    int64_t own = end - begin == twi_bucket_count(map) ? count : 0;
    for (int64_t i = own; i < count; i++) {
      to[own] = to[i];
      from[own] = from[i];
      own += twi_index_in_range(twi_bucket_of(map, to[i]) - begin, end - begin);
    }
    if (map.capacity && job->map_memory.count) own = add_to_sums(job, to, from, own);
    move_slices(job, job->table, to, job->slices, from, own, job->adds);
  }
}

// The table is added to the sums, and not they to it, so that each element is rounded once.
static void store_sums(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  move_job *job = argument;
  // Few enough that they are still in cache for the second move.
  const int64_t at_once = twi_max(TWI_BLOCK / job->indexing->slice, 16);
  int64_t in_table[TWI_BLOCK], in_sums[TWI_BLOCK];
  for (; begin < end; begin += at_once) {
    const int64_t count = twi_min(at_once, end - begin);
    for (int64_t i = 0; i < count; i++) in_table[i] = job->map_memory.entries[begin + i].key;
    twi_list_offsets(in_sums, slice_bytes(job, &job->sums), begin, count);
    move_slices(job, &job->sums, in_sums, job->table, in_table, count, true);
    move_slices(job, job->table, in_table, &job->sums, in_sums, count, false);
  }
}

static tw_status scatter(twi_team *team, const twi_indexing *indexing, const twi_array *indices,
                         const twi_array *table, const twi_array *slices, int32_t req,
                         int64_t period, char *scratch) {
  move_job job;
  const int64_t chunk = start_job(&job, team, indexing, indices, table, slices, req);
  job.map = twi_slot_map_for(indexing, period);
  job.repeats = NULL;
  if (job.map.capacity && period == 1) {
    job.repeats = (uint8_t *)scratch;
    scratch += INT64_C(1) << twi_repeat_bits(indexing);
    TWI_TRY(mark_repeats(team, &job));
  }
  if (job.map.capacity) {
    twi_clear_slot_map(job.map, &job.map_memory, scratch);
    job.sums = (twi_array){.data = scratch + twi_slot_map_bytes(job.map), .dtype = TW_FLOAT64};
  }
  const bool is_shared = slice_bytes(&job, table) >= SHARED_SLICE_BYTES && indexing->count > chunk;
  const int64_t buckets = twi_bucket_count(job.map);
  const int64_t share = is_shared ? twi_ceil_div(buckets, team->threads) : buckets;
  for (job.first = 0; job.first < indexing->count; job.first = job.end) {
    job.end = job.first + twi_min(chunk * ROUND_CHUNKS, indexing->count - job.first);
    TWI_TRY(run_task(team, buckets, share, scatter_share, &job));
    TWI_TRY(twi_check_interrupt(team));
  }
  if (!job.map.capacity) return TW_OK;
  return run_task(team, twi_min(job.map_memory.count, job.map.capacity), chunk, store_sums, &job);
}

tw_status TWI_ISA(twi_cpu_scatter)(twi_team *team, const twi_indexing *indexing,
                                   const twi_array *indices, const twi_array *table,
                                   const twi_array *slices, int32_t req, char *scratch) {
  const int64_t period = req == TW_REQ_ADD ? twi_sampling_period(table->dtype) : 0;
  if (!twi_sums_all_slots(indexing, period))
    return scatter(team, indexing, indices, table, slices, req, period, scratch);
  twi_array sums = *table;
  sums.data = scratch;
  sums.strides = NULL;
  sums.dtype = TW_FLOAT64;
  TWI_TRY(TWI_ISA(twi_cpu_copy)(team, &sums, table, TW_REQ_WRITE));
  TWI_TRY(scatter(team, indexing, indices, &sums, slices, req, 0, NULL));
  return TWI_ISA(twi_cpu_copy)(team, table, &sums, TW_REQ_WRITE);
}

// Whether `slot` has been noted before. `bits` has one for each slot, or is NULL to use the map.
static bool note_slot(uint8_t *bits, twi_slot_map map, twi_slot_map_memory *memory, int64_t slot) {
  if (bits) {
    const bool was_noted = bits[slot >> 3] >> (slot & 7) & 1;
    bits[slot >> 3] |= (uint8_t)(1 << (slot & 7));
    return was_noted;
  }
  return !twi_count_hit(map, memory, &memory->buckets[twi_bucket_of(map, slot)], slot);
}

tw_status TWI_ISA(twi_cpu_clear_duplicates)(twi_team *team, const twi_indexing *indexing,
                                            const twi_array *indices, const twi_array *slices,
                                            char *scratch) {
  const twi_slot_map map = twi_slot_map_for(indexing, 1);
  const int64_t bytes = twi_clear_duplicates_scratch(indexing);
  uint8_t *bits = bytes < twi_slot_map_bytes(map) ? memset(scratch, 0, (size_t)bytes) : NULL;
  twi_slot_map_memory memory = {0};
  if (!bits) twi_clear_slot_map(map, &memory, scratch);
  int64_t slots[TWI_BLOCK], steps[TW_MAX_NDIM];
  twi_array_strides(&(twi_array){.shape = indexing->sizes, .ndim = indexing->axes}, steps);
  twi_array slice = {
      .shape = &indexing->slice, .count = indexing->slice, .dtype = slices->dtype, .ndim = 1};
  for (int64_t end = indexing->count; end > 0; end -= TWI_BLOCK) {
    const int64_t first = twi_max(end - TWI_BLOCK, 0);
    find_offsets(slots, indexing, indices, steps, first, end - first);
    for (int64_t i = end - 1; i >= first; i--) {
      if (!note_slot(bits, map, &memory, slots[i - first])) continue;
      slice.data = slices->data + i * twi_array_bytes(&slice);
      TWI_TRY(TWI_ISA(twi_cpu_fill)(team, &slice, 0, TW_REQ_WRITE));
    }
    TWI_TRY(twi_check_interrupt(team));
  }
  return TW_OK;
}

// ---- CSR

typedef struct csr_job {
  const twi_array *out, *data, *indices, *indptr;
  twi_indexing in_row;
  bool is_cleared;
} csr_job;

// Adds the entries [first, end) to their row or, without `adds`, zeroes their places in it.
static void place_entries(const csr_job *job, twi_row row, int64_t first, int64_t end, bool adds) {
  const twi_row source = {adds ? job->data->data : (char *)&(uint64_t){0}, row.step, row.dtype};
  int64_t to[TWI_BLOCK], from[TWI_BLOCK];
  for (; first < end; first += TWI_BLOCK) {
    const int64_t count = twi_min(TWI_BLOCK, end - first);
    find_offsets(to, &job->in_row, job->indices, &row.step, first, count);
    twi_list_offsets(from, adds ? row.step : 0, first, count);
    TWI_ISA(twi_move_runs)(row, to, source, from, count, 1, adds);
  }
}

static void place_rows(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const csr_job *job = argument;
  const int64_t size = twi_dtype_size(job->out->dtype);
  for (int64_t i = begin; i < end; i++) {
    int64_t bounds[2];
    TWI_ISA(twi_read_indices)(bounds, job->indptr, i, 2, TWI_DOWNWARD);
    const int64_t first = twi_max(bounds[0], 0), last = twi_min(bounds[1], job->data->count);
    const twi_row row = {job->out->data + i * job->out->shape[1] * size, size, job->out->dtype};
    if (!job->is_cleared) place_entries(job, row, first, last, false);
    place_entries(job, row, first, last, true);
  }
}

tw_status TWI_ISA(twi_cpu_place_csr)(twi_team *team, const twi_array *out, const twi_array *data,
                                     const twi_array *indices, const twi_array *indptr,
                                     uint64_t bits) {
  const int64_t rows = out->shape[0], columns = out->shape[1];
  csr_job job = {out, data, indices, indptr, {indices->count, columns, 1, 1, {columns}}, !bits};
  const int64_t chunk = TWI_CHUNK_BYTES / TWI_SLICE_COST_BYTES / (data->count / rows + 8) + 1;
  return twi_parallel_for(team, rows, chunk, place_rows, &job);
}
