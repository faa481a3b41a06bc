// The matrix product. Half floats accumulate in float32. However long a sum is, its error stays
// below 1e-5 of the sum of its terms' magnitudes, and strides change no bit of it.
#pragma once

#include "math/matrix.h"
#include "runtime/elements.cuh"

namespace twinops {

// result = activation(bias + left * right), where left is (rows, inner) and right (inner, columns).
struct Product {
  int64_t rows, inner, columns;
  twi_matrix left, right, result;
  twi_matrix bias = {};  // optional: for each column, for each row, or a whole matrix
  bool adds = false;     // all that to what the result holds
  twi_activation activation = TWI_IDENTITY;
  // Few rows are summed in another order. Where strides decide how many of a batch's rows are in
  // one product, this is the most that there could be.
  int64_t most_rows = 0;
};

// Once for each index of the batch's `ndim` axes. For a factor that strides cannot describe, see
// matmul_tiles.cuh.
void multiply(Run &run, tw_dtype dtype, const Product &product,
              const twi_batch_axis *batch = nullptr, int32_t ndim = 0);

}  // namespace twinops
