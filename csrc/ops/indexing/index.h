// What an index means, for every back end. Valid as C and as C++.
#pragma once

#include "base/cast.h"
#include "math/lines.h"

// one_hot truncates a float. Gather and scatter wrap a negative one and then truncate, as MXNet
// does, which is to round it down.
typedef enum twi_rounding { TWI_TOWARD_ZERO, TWI_DOWNWARD } twi_rounding;

// One element of any dtype. A value that no int64 holds, or NaN, becomes one out of every range.
TWI_SHARED int64_t twi_load_index(const void *source, tw_dtype dtype, twi_rounding rounding) {
  if (twi_is_float(dtype)) {
    const double value = dtype == TW_FLOAT64 ? twi_load_f64(source) : twi_load_float(source, dtype);
    if (!(__builtin_fabs(value) < 0x1p63)) return INT64_MAX;
    const int64_t whole = (int64_t)value;
    return whole - (rounding == TWI_DOWNWARD && (double)whole > value);
  }
  const int64_t value = twi_load_integer(source, dtype);
  return dtype == TW_UINT64 && value < 0 ? INT64_MAX : value;
}

// Counts a negative index from the end. The result may still be out of range.
TWI_SHARED int64_t twi_wrap_index(int64_t index, int64_t size) {
  return index < 0 ? index + size : index;
}

TWI_SHARED bool twi_index_in_range(int64_t index, int64_t size) {
  return (uint64_t)index < (uint64_t)size;
}

// Each row of the result is `depth` elements. The values are the bits of one.
typedef struct twi_one_hot {
  int64_t depth;
  uint64_t on, off;
} twi_one_hot;

// This many slices, added one by one to a float32 slot, stay within 1e-5 of their sum. A scatter
// adds up any more in float64.
enum { TWI_FLOAT32_TERMS = 256 };

// Gather and scatter see the table, which is the indexed array, as `slots` slices of `slice`
// elements, and the other array as `count` such slices. Coordinate `axis` of the i-th is element
// axis * count + i of the indices, and goes with sizes[axis].
typedef struct twi_indexing {
  int64_t count, slots, slice;
  int32_t axes;
  int64_t sizes[TW_MAX_NDIM];
} twi_indexing;

// Indices that point along one axis of a table, and select `count` elements from each line. As a
// gather, `indexing` describes one outer position; its size is the bound that indices must keep.
typedef struct twi_along {
  twi_indexing indexing;
  twi_lines table;
  int64_t count;
  int64_t strides[3];  // of a table that is not row-major, for the three sizes in `table`
  int32_t axis, mode;  // one of the TW_PICK values
} twi_along;

// Where an index points. Only with TW_PICK_RAISE may that be out of range.
TWI_SHARED int64_t twi_place_index(int64_t index, int64_t size, int32_t mode) {
  if (mode == TW_PICK_CLIP) return twi_max(twi_min(index, size - 1), 0);
  return twi_wrap_index(mode == TW_PICK_WRAP ? index % size : index, size);
}

// Clipping and wrapping take any index, but for one that twi_load_index may have had to replace.
TWI_INLINE bool twi_needs_checking(tw_dtype indices, int32_t mode) {
  return mode == TW_PICK_RAISE || twi_is_float(indices) ||
         (indices == TW_UINT64 && mode == TW_PICK_WRAP);
}

// In bytes. Staging may have made the table row-major since it was described.
TWI_INLINE void twi_along_steps(const twi_along *along, const twi_array *table, int64_t *steps) {
  const int64_t size = twi_dtype_size(table->dtype), inner = along->table.inner;
  steps[0] = size * (table->strides ? along->strides[0] : along->table.length * inner);
  steps[1] = size * (table->strides ? along->strides[1] : inner);
  steps[2] = size * (table->strides && inner > 1 ? along->strides[2] : 1);
}

TWI_INLINE bool twi_gives_values(const tw_topk_params *p) {
  return p->ret_typ == TW_TOPK_VALUE || p->ret_typ == TW_TOPK_BOTH;
}

TWI_INLINE bool twi_gives_indices(const tw_topk_params *p) {
  return p->ret_typ == TW_TOPK_INDICES || p->ret_typ == TW_TOPK_BOTH;
}
