// The kernels that indices drive. A table, which is the array that they point into, may have any
// strides and alignment. All other arrays are dense.
#pragma once

#include "base/array.h"
#include "ops/indexing/cpu/slot_map.h"
#include "runtime/team.h"

enum { TWI_SLICE_COST_BYTES = 32 };  // finding a slice costs about as much as moving this

// Elements [first, first + count) of an array, by twi_load_index. For use inside cpu/ only.
void TWI_ISA(twi_read_indices)(int64_t *values, const twi_array *indices, int64_t first,
                               int64_t count, twi_rounding rounding);

// The same, rounded down, but where they lie if they are int64 already. For use inside cpu/ only.
#ifdef TWI_ISA_SUFFIX
TWI_INLINE const int64_t *twi_view_indices(int64_t *buffer, const twi_array *indices, int64_t first,
                                           int64_t count) {
  if (indices->dtype == TW_INT64) return (const int64_t *)indices->data + first;
  TWI_ISA(twi_read_indices)(buffer, indices, first, count, TWI_DOWNWARD);
  return buffer;
}
#endif

typedef tw_status twi_one_hot_kernel(twi_team *team, const twi_array *out, const twi_array *indices,
                                     const twi_one_hot *one_hot);
TWI_DECLARE_KERNEL(twi_one_hot_kernel, twi_cpu_one_hot);

// Sets *bad to the first element of `indices` that is out of range, or to -1. The kernels below
// take indices that have passed this check.
typedef tw_status twi_find_out_of_range_kernel(twi_team *team, const twi_indexing *indexing,
                                               const twi_array *indices, int64_t *bad);
TWI_DECLARE_KERNEL(twi_find_out_of_range_kernel, twi_cpu_find_out_of_range);

// Writes or adds the table's slot indices[i] to slices[i], converting if the dtypes differ.
typedef tw_status twi_gather_kernel(twi_team *team, const twi_indexing *indexing,
                                    const twi_array *indices, const twi_array *table,
                                    const twi_array *slices, int32_t req);
TWI_DECLARE_KERNEL(twi_gather_kernel, twi_cpu_gather);

// Writes or adds slices[i] to the table's slot indices[i], in order of i. Only adding takes
// scratch.
typedef tw_status twi_scatter_kernel(twi_team *team, const twi_indexing *indexing,
                                     const twi_array *indices, const twi_array *table,
                                     const twi_array *slices, int32_t req, char *scratch);
TWI_DECLARE_KERNEL(twi_scatter_kernel, twi_cpu_scatter);

// slices[o, i, j] becomes table[o, indices[i], j].
typedef tw_status twi_take_kernel(twi_team *team, const twi_along *along, const twi_array *indices,
                                  const twi_array *table, const twi_array *slices);
TWI_DECLARE_KERNEL(twi_take_kernel, twi_cpu_take);

// picked[o, i, j] becomes table[o, indices[o, i, j], j] or, with `puts`, is added to that.
typedef tw_status twi_pick_kernel(twi_team *team, const twi_along *along, const twi_array *indices,
                                  const twi_array *table, const twi_array *picked, bool puts);
TWI_DECLARE_KERNEL(twi_pick_kernel, twi_cpu_pick);

// Half floats, and float32 slots that are hit often, are added up in float64. If the average slot
// is such a one, that is done in a copy of the table; otherwise a map says which slots have a sum.
TWI_INLINE int64_t twi_sampling_period(tw_dtype dtype) {
  _Static_assert(16 * 16 == TWI_FLOAT32_TERMS, "see twi_slot_map");
  return dtype == TW_FLOAT32 ? 16 : twi_is_half(dtype);
}

TWI_INLINE bool twi_sums_all_slots(const twi_indexing *indexing, int64_t period) {
  // Finding a slot in the map costs as much as converting several elements.
  const int64_t count =
      twi_mul_saturated(indexing->count, period == 1 && indexing->slice <= 2 ? 4 : 1);
  return period && count >= twi_mul_saturated(indexing->slots, period * period);
}

// With a period of 1 there is also a table of 2 to this power bytes, several for each index.
TWI_INLINE int32_t twi_repeat_bits(const twi_indexing *indexing) {
  return 66 - __builtin_clzll((uint64_t)twi_min(indexing->count, INT64_C(1) << 56) | 16);
}

TWI_INLINE int64_t twi_scatter_add_scratch(const twi_indexing *indexing, tw_dtype dtype) {
  const int64_t period = twi_sampling_period(dtype);
  const int64_t sum_bytes = twi_mul_saturated(indexing->slice, sizeof(double));
  if (twi_sums_all_slots(indexing, period)) return twi_mul_saturated(indexing->slots, sum_bytes);
  const twi_slot_map map = twi_slot_map_for(indexing, period);
  const int64_t marks = period == 1 ? INT64_C(1) << twi_repeat_bits(indexing) : 0;
  return twi_add_saturated(marks + twi_slot_map_bytes(map),
                           twi_mul_saturated(map.capacity, sum_bytes));
}

// Zeroes slices[i] if a later index has the same slot.
typedef tw_status twi_clear_duplicates_kernel(twi_team *team, const twi_indexing *indexing,
                                              const twi_array *indices, const twi_array *slices,
                                              char *scratch);
TWI_DECLARE_KERNEL(twi_clear_duplicates_kernel, twi_cpu_clear_duplicates);

// A bit for each slot, or a map of those that are hit, whichever is smaller.
TWI_INLINE int64_t twi_clear_duplicates_scratch(const twi_indexing *indexing) {
  return twi_min(twi_ceil_div(indexing->slots, 8),
                 twi_slot_map_bytes(twi_slot_map_for(indexing, 1)));
}

// Sets *bad to the first element that is outside [0, end) or less than `rise` above the one before
// it, or to -1. A `rise` of TW_NO_INT allows any order.
typedef tw_status twi_find_disorder_kernel(twi_team *team, const twi_array *indices, int64_t end,
                                           int64_t rise, int64_t *bad);
TWI_DECLARE_KERNEL(twi_find_disorder_kernel, twi_cpu_find_disorder);

// Puts a checked CSR matrix's entries, duplicates summed, into `out`, which is filled with `bits`.
typedef tw_status twi_csr_kernel(twi_team *team, const twi_array *out, const twi_array *data,
                                 const twi_array *indices, const twi_array *indptr, uint64_t bits);
TWI_DECLARE_KERNEL(twi_csr_kernel, twi_cpu_place_csr);
