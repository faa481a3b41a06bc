#pragma once

#include "ops/indexing/index.h"
#include "runtime/team.h"

// Writes the places of each line's best along->count elements, in their order, to `indices` of
// shape (outer, count, inner).
typedef tw_status twi_topk_kernel(twi_team *team, const twi_along *along, const twi_array *data,
                                  bool ascends, int64_t *indices, char *scratch);
TWI_DECLARE_REAL_KERNEL(twi_topk_kernel, twi_cpu_topk);

// The kernels order keys, which are integers as wide as this float, and hold places in the same.
TWI_INLINE tw_dtype twi_key_width(const twi_along *along, tw_dtype dtype) {
  return twi_dtype_size(dtype) == 8 || along->table.length > 1 << 30 ? TW_FLOAT64 : TW_FLOAT32;
}

// A worker has two lists of keys and two of places: each as long as a line or, for the second of
// each, as what is sorted. That is k entries, or up to TWI_RANKED.
enum { TWI_RANKED = 128 };

TWI_INLINE int64_t twi_list_room(int64_t count) { return (count + 31) & ~(int64_t)15; }

TWI_INLINE int64_t twi_topk_worker_bytes(const twi_along *along, tw_dtype dtype) {
  const int64_t entries =
      twi_list_room(along->table.length) + twi_list_room(twi_max(along->count, TWI_RANKED));
  return 2 * entries * twi_dtype_size(twi_key_width(along, dtype));
}

// The lines that a worker takes at a time.
TWI_INLINE int64_t twi_topk_chunk(const twi_along *along) {
  return (1 << 16) / (along->table.length + 32 * along->count + 64) + 1;
}

TWI_INLINE int64_t twi_topk_scratch(const twi_along *along, tw_dtype dtype, int32_t threads) {
  if (!along->indexing.count) return 0;
  const bool is_shared = along->table.outer * along->table.inner > twi_topk_chunk(along);
  return twi_mul_saturated(twi_topk_worker_bytes(along, dtype), is_shared ? threads : 1);
}
