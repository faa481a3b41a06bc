// _concatenate, _pad and a gradient. Views are copied with no kernel of their own.
#include "ops/shape/concatenate.h"
#include "ops/shape/padding.h"
#include "primitives/copy.cuh"
#include "runtime/elements.cuh"

namespace twinops {

TWI_GPU_KERNEL(concatenate, TWI_ADDS | TWI_WRITES_ANY_STRIDES) {
  const int32_t axis = state_of<int32_t>(job);
  const twi_array &whole = job.outputs[0];
  int64_t strides[TW_MAX_NDIM];
  for (int64_t i = whole.ndim - 1, row_major = 1; i >= 0; row_major *= whole.shape[i--])
    strides[i] = whole.strides && whole.shape[i] != 1 ? whole.strides[i] : row_major;
  for (int64_t i = 0, start = 0; i < job.variadic.count; i++) {
    const twi_array input = twi_array_at(job.variadic, i);
    if (!input.count) continue;
    copy_array(run, twi_place_of(&input, &whole, strides, axis, start), input, job.req);
    start += input.shape[axis];
  }
}

TWI_GPU_KERNEL(batch_flatten_backward, TWI_ADDS | TWI_WRITES_ANY_STRIDES) {
  twi_array head = job.inputs[1];
  head.shape = job.outputs[0].shape;
  head.ndim = job.outputs[0].ndim;
  copy_array(run, job.outputs[0], head, job.req);
}

TWI_KERNEL_OF(kThreads)
pad_elements(char *target, const char *source, int64_t size, int64_t count,
             const __grid_constant__ twi_padding padding) {
  for (int64_t i = thread_number(); i < count; i += thread_count()) {
    int64_t from = i % padding.unit, rest = i / padding.unit, stride = padding.unit;
#pragma unroll 1
    for (int32_t next = 0; next < padding.rank && from >= 0; next++) {
      const twi_padded_axis axis = padding.axes[next];
      const int64_t position = twi_pad_run_at(axis, padding.mode, rest % axis.padded).source;
      from = position < 0 ? -1 : from + position * stride;
      rest /= axis.padded;
      stride *= axis.length;
    }
    store_bits(target + i * size, size,
               from < 0 ? padding.value : load_bits(source + from * size, size));
  }
}

TWI_GPU_KERNEL(pad, 0) {
  const twi_array &input = job.inputs[0], &output = job.outputs[0];
  const twi_padding &padding = state_of<twi_padding>(job);
  if (!input.count) return fill_array(run, output, padding.value, TW_REQ_WRITE);
  run.launch(pad_elements, run.threads_for(output.count), output.data, input.data,
             twi_dtype_size(input.dtype), output.count, padding);
}

}  // namespace twinops
