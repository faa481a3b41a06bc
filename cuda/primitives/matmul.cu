#include "primitives/matmul_tiles.cuh"

namespace twinops {

constexpr int kFewRows = 4;

// For a few rows: a warp reads each column of the right factor once, for all of them. If the
// columns are not contiguous, a block's warps share the sectors that they fetch.
template <typename T>
TWI_KERNEL_OF(kThreads, 3)
multiply_dots(const __grid_constant__ Batch batch, int64_t all_columns) {
  const Product &p = batch.product;
  for (int64_t index = thread_number() / kWarp; index < all_columns;
       index += thread_count() / kWarp) {
    const int64_t item = batch.ndim ? index / p.columns : 0, column = index - item * p.columns;
    const twi_batch_offsets at = twi_locate_in_batch(batch.axes, batch.ndim, item);
    Real<T> sums[kFewRows] = {}, totals[kFewRows] = {};
    for (int64_t start = 0; start < p.inner; start += kChain * kWarp) {
      const int64_t stop = twi_min(start + kChain * kWarp, p.inner);
#pragma unroll 4
      for (int64_t k = start + lane(); k < stop; k += kWarp) {
        const Real<T> weight = widen(*element<T>(p.right, at.right, k, column));
#pragma unroll
        for (int row = 0; row < kFewRows; row++) {
          if (row >= p.rows) break;
          sums[row] = fma(widen(*element<T>(p.left, at.left, row, k)), weight, sums[row]);
        }
      }
#pragma unroll
      for (int row = 0; row < kFewRows; row++) fold(totals[row], sums[row]);
    }
#pragma unroll
    for (int row = 0; row < kFewRows; row++) {
      if (row >= p.rows) break;
      const Real<T> sum = warp_sum(totals[row] + sums[row]);
      if (!lane()) store_result<T>(p, at, row, column, sum);
    }
  }
}

void multiply(Run &run, tw_dtype dtype, const Product &p, const twi_batch_axis *axes,
              int32_t ndim) {
  with_float(dtype, [&](auto zero) {
    using T = decltype(zero);
    if (twi_max(p.rows, p.most_rows) > kFewRows)
      return multiply_through<T>(run, ByStrides{}, ByStrides{}, p, axes, ndim);
    for_each_batch<T>(p, axes, ndim, [&](const Batch &batch, int64_t items) {
      run.launch(multiply_dots<T>, run.warps_for(items * p.columns), batch, items * p.columns);
    });
  });
}

}  // namespace twinops
