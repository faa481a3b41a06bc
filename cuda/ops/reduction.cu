// Reductions, and the indices of extremes: the first position that holds one.
#include "ops/reduction/state.h"
#include "primitives/lines.cuh"
#include "primitives/reduce.cuh"
#include "runtime/kernel.cuh"

namespace twinops {
namespace {

enum { VALUE = 1, EXTREME, POSITION };

struct PositionIfExtreme {
  __device__ int64_t operator()(const Element<4> &x) const {
    bool is_extreme;
    if (twi_is_float(x.dtype(VALUE))) {
      const double value = x.as<double>(VALUE);
      is_extreme = value == x.as<double>(EXTREME) || value != value;
    } else {
      is_extreme = x.as<int64_t>(VALUE) == x.as<int64_t>(EXTREME);
    }
    return is_extreme ? x.index(POSITION) : INT64_MAX;
  }
};

}  // namespace

TWI_GPU_KERNEL(reduction, TWI_ADDS | TWI_GPU_SCRATCH) {
  const twi_reducing &state = state_of<twi_reducing>(job);
  const twi_array &a = job.inputs[0];
  reduce(run, state.how, twi_with_axes_kept(&state, job.outputs[0], a.ndim), a, job.req);
}

TWI_GPU_KERNEL(find_extremes, TWI_ADDS | TWI_GPU_SCRATCH) {
  const twi_reducing &state = state_of<twi_reducing>(job);
  const Lines lines(state.lines);
  const twi_array a = lines.whole(job.inputs[0]);
  twi_array extremes = lines.take_per_line<double>(run);  // has room for any dtype
  extremes.dtype = a.dtype;
  reduce(run, state.how, extremes, a, TW_REQ_WRITE);
  reduce(run, TWI_REDUCE_MIN, PositionIfExtreme{},
         {lines.per_line(job.outputs[0]), a, extremes, lines.positions()}, job.req);
}

}  // namespace twinops
