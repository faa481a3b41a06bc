// Reading and checking indices, a block at a time.
#include "cpu/row.h"
#include "ops/indexing/cpu/indexing.h"

enum { CHUNK_INDICES = 1 << 16 };

TWI_INLINE void read_as(tw_dtype dtype, int64_t *values, const char *source, int64_t count,
                        twi_rounding rounding) {
  for (int64_t i = 0; i < count; i++)
    values[i] = twi_load_index(source + i * twi_dtype_size(dtype), dtype, rounding);
}

void TWI_ISA(twi_read_indices)(int64_t *values, const twi_array *indices, int64_t first,
                               int64_t count, twi_rounding rounding) {
  const tw_dtype dtype = indices->dtype;
  const char *source = indices->data + first * twi_dtype_size(dtype);
  switch (dtype) {
    case TW_FLOAT32: read_as(TW_FLOAT32, values, source, count, rounding); break;
    case TW_FLOAT64: read_as(TW_FLOAT64, values, source, count, rounding); break;
    case TW_FLOAT16: read_as(TW_FLOAT16, values, source, count, rounding); break;
    case TW_BFLOAT16: read_as(TW_BFLOAT16, values, source, count, rounding); break;
    case TW_UINT64: read_as(TW_UINT64, values, source, count, rounding); break;
    case TW_INT64: read_as(TW_INT64, values, source, count, rounding); break;
    default: TWI_ISA(twi_convert_row)(values, TW_INT64, source, dtype, count);
  }
}

// Looks through the elements from `first` on for one outside [low, end), or out of order.
typedef struct search {
  const twi_array *indices;
  int64_t first, low, end, rise;
  _Atomic int64_t bad;  // the earliest so far; INT64_MAX for none
} search;

// Whether values[i] is out of range or order. values[-1] is the element before the block.
TWI_INLINE bool is_bad(const int64_t *values, int64_t i, int64_t low, int64_t end, int64_t rise) {
  const bool falls = rise == 0 ? values[i] < values[i - 1] : values[i] <= values[i - 1];
  return (values[i] < low) | (values[i] >= end) | (rise != TW_NO_INT && falls);
}

// The common outcome, found without a copy.
TWI_INLINE bool are_all_in_range(const search *s, int64_t *buffer, int64_t first, int64_t count) {
  const int64_t *values = twi_view_indices(buffer, s->indices, first, count);
  const int64_t low = s->low, end = s->end;
  int64_t any = 0;
  for (int64_t i = 0; i < count; i++) any |= (values[i] < low) | (values[i] >= end);
  return !any;
}

static void search_chunk(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  search *s = argument;
  const int64_t low = s->low, limit = s->end, rise = s->rise;
  int64_t block[TWI_BLOCK + 1], *values = block + 1;
  for (int64_t at = s->first + begin; at < s->first + end && at < s->bad; at += TWI_BLOCK) {
    const int64_t count = twi_min(TWI_BLOCK, s->first + end - at), before = at && rise != TW_NO_INT;
    if (rise == TW_NO_INT && are_all_in_range(s, values, at, count)) continue;
    block[0] = INT64_MIN;
    TWI_ISA(twi_read_indices)(values - before, s->indices, at - before, count + before,
                              TWI_DOWNWARD);
    int64_t any = 0;
    for (int64_t i = 0; i < count; i++) any |= is_bad(values, i, low, limit, rise);
    if (!any) continue;
    int64_t i = 0, earliest = s->bad;
    while (!is_bad(values, i, low, limit, rise)) i++;
    while (at + i < earliest && !atomic_compare_exchange_weak(&s->bad, &earliest, at + i)) {
    }
  }
}

static tw_status run_search(twi_team *team, search *s, int64_t count, int64_t *bad) {
  TWI_TRY(twi_parallel_for(team, count, CHUNK_INDICES, search_chunk, s));
  *bad = s->bad == INT64_MAX ? -1 : s->bad;
  return TW_OK;
}

tw_status TWI_ISA(twi_cpu_find_out_of_range)(twi_team *team, const twi_indexing *indexing,
                                             const twi_array *indices, int64_t *bad) {
  *bad = -1;
  for (int32_t axis = 0; axis < indexing->axes && *bad < 0; axis++) {
    const int64_t size = indexing->sizes[axis];
    search s = {indices, axis * indexing->count, -size, size, TW_NO_INT, INT64_MAX};
    int64_t few[TWI_BLOCK];
    if (indexing->count <= TWI_BLOCK && are_all_in_range(&s, few, s.first, indexing->count))
      continue;
    TWI_TRY(run_search(team, &s, indexing->count, bad));
  }
  return TW_OK;
}

tw_status TWI_ISA(twi_cpu_find_disorder)(twi_team *team, const twi_array *indices, int64_t end,
                                         int64_t rise, int64_t *bad) {
  search s = {indices, 0, 0, end, rise, INT64_MAX};
  return run_search(team, &s, indices->count, bad);
}
