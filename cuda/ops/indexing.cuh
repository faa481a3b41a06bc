// What the kernels that indices drive share.
#pragma once

#include "ops/indexing/index.h"
#include "primitives/copy.cuh"
#include "primitives/layout.cuh"
#include "runtime/elements.cuh"
#include "runtime/faults.cuh"

namespace twinops {

// A dense array of any dtype.
struct Indices {
  const char *data;
  tw_dtype dtype;

  explicit Indices(const twi_array &array) : data(array.data), dtype(array.dtype) {}

  __device__ uint64_t bits(int64_t i) const {
    return load_bits(data + i * twi_dtype_size(dtype), twi_dtype_size(dtype));
  }
  __device__ int64_t operator[](int64_t i) const { return read(i, TWI_DOWNWARD); }
  __device__ int64_t read(int64_t i, twi_rounding rounding) const {
    if (dtype == TW_INT64) return reinterpret_cast<const int64_t *>(data)[i];
    const uint64_t element = bits(i);
    return twi_load_index(&element, dtype, rounding);
  }
  // As the caller wrote it, for a message.
  __device__ tw_scalar value(int64_t i) const {
    if (twi_is_float(dtype))
      return as_scalar(TW_SCALAR_FLOAT, convert_bits(bits(i), dtype, TW_FLOAT64));
    return as_scalar(dtype == TW_UINT64 ? TW_SCALAR_UINT : TW_SCALAR_INT,
                     convert_bits(bits(i), dtype, TW_INT64));
  }
};

// Slice `number` goes to `slot`, or nowhere if that is negative.
struct alignas(16) Move {
  int64_t slot, number;
};

// By slot, and then by number.
void sort_moves(Run &run, Move *moves, int64_t count);

// Adds slices of `slice` elements into the table's slots, in the order of the sorted moves. With
// `replaces`, a slot that is hit starts at 0.
void add_in_order(Run &run, const twi_array &table, const twi_array &slices, int64_t slice,
                  const Move *moves, int64_t count, bool replaces);

// Slice i of `slices` replaces the target's slot indices[i], if that is in range. It takes scratch.
void place_rows(Run &run, const twi_array &target, const twi_array &slices,
                const twi_array &indices);

enum class Along { kTake, kPick, kPut };

// As twi_cpu_take and twi_cpu_pick. `name`, the indices', lasts as long as the library.
void move_along_axis(Run &run, const twi_along &along, const twi_array &table,
                     const twi_array &indices, const twi_array &picked, Along how,
                     const char *name);

}  // namespace twinops
