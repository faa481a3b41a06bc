// What binding works out for a reduction. Valid as C and as C++.
#pragma once

#include "math/lines.h"
#include "math/reduction.h"

typedef struct twi_reducing {
  twi_reduction how;
  // Whether the CPU takes the input as `lines`, a tile at a time, and not by twi_cpu_reduce.
  bool by_lines;
  bool is_short;    // whether they are sums or means that are quicker by a plain loop
  twi_lines lines;  // if the reduced axes are neighbours
  // If the input has strides, those of the lines' `outer` and `length`. That of `inner` is 1.
  int64_t outer_stride, length_stride;
  int64_t shape[TW_MAX_NDIM];  // the result's, with the reduced axes kept
} twi_reducing;

// The result as an array that broadcasts to the input.
TWI_INLINE twi_array twi_with_axes_kept(const twi_reducing *state, twi_array result, int32_t ndim) {
  result.shape = state->shape;
  result.ndim = ndim;
  return result;
}
