// matmul, and batch_dot with its gradients.
#include "primitives/matmul.cuh"

#include "ops/dense/stacks.h"
#include "primitives/copy.cuh"
#include "primitives/map.cuh"

namespace twinops {
namespace {

// One element of a product of 64-bit integers, whose sums wrap. The operand gives its position.
struct IntegerSum {
  twi_stack_product p;
  twi_batch_axis axes[40];  // each has two products or more, and no GPU holds 2^40 results

  __device__ int64_t operator()(const Element<2> &x) const {
    const int64_t row = x.index(1) / p.columns, column = x.index(1) % p.columns;
    twi_batch_offsets at = twi_locate_in_batch(axes, p.ndim, row / p.rows);
    at.left += row % p.rows * p.left.row_stride;
    at.right += column * p.right.column_stride;
    uint64_t sum = 0;
    for (int64_t k = 0; k < p.inner; k++) {
      sum += static_cast<const uint64_t *>(p.left.data)[at.left + k * p.left.column_stride] *
             static_cast<const uint64_t *>(p.right.data)[at.right + k * p.right.row_stride];
    }
    return static_cast<int64_t>(sum);
  }
};

void multiply_stacks(Run &run, twi_stack left, twi_stack right, const twi_array &result,
                     int32_t req) {
  twi_stack_product p;
  twi_batch_axis all_axes[TW_MAX_NDIM];
  const twi_batch_axis *axes = twi_describe_product(&p, left, right, all_axes);
  p.left.data = left.array->data;
  p.right.data = right.array->data;
  if (twi_is_float(result.dtype)) {
    const twi_matrix target = twi_row_major(result.data, p.columns);
    Product product = {p.rows, p.inner, p.columns, p.left, p.right, target};
    product.adds = req == TW_REQ_ADD;
    product.most_rows = p.rows_sharing;
    return multiply(run, result.dtype, product, axes, p.ndim);
  }
  IntegerSum sum = {p, {}};
  for (int32_t axis = 0; axis < p.ndim; axis++) sum.axes[axis] = axes[axis];
  map(run, sum, {result, indices_of(result.shape, result.ndim)}, req);
}

void launch_forward(Run &run, const Job &job, const tw_batch_dot_params *params) {
  multiply_stacks(run, {&job.inputs[LEFT], twi_is_flipped(params, LEFT)},
                  {&job.inputs[RIGHT], twi_is_flipped(params, RIGHT)}, job.outputs[0], job.req);
}

}  // namespace

TWI_GPU_KERNEL(matmul, TWI_ADDS) { launch_forward(run, job, nullptr); }

TWI_GPU_KERNEL(batch_dot, TWI_ADDS) {
  launch_forward(run, job, &params_of<tw_batch_dot_params>(job));
}

// A gradient that is not wanted is absent, and so has no elements.
TWI_GPU_KERNEL(batch_dot_backward, TWI_ADDS | TWI_GPU_SCRATCH) {
  for (int32_t input = LEFT; input <= RIGHT; input++) {
    const twi_array &gradient = job.outputs[input];
    if (!gradient.count) continue;
    if (!job.inputs[PRODUCT_GRAD].count) {
      fill_array(run, gradient, 0, job.req);
      continue;
    }
    twi_gradient_factor factors[2];
    twi_find_gradient_factors(factors, &params_of<tw_batch_dot_params>(job), job.inputs, input);
    for (twi_gradient_factor &factor : factors) {
      if (!factor.needs_copy) continue;
      twi_array copy = factor.permuted;
      copy.data = factor.joined.data = run.take<char>(twi_array_bytes(&copy));
      copy.strides = nullptr;
      copy_array(run, copy, factor.permuted, TW_REQ_WRITE);
    }
    multiply_stacks(run, {&factors[LEFT].joined, false}, {&factors[RIGHT].joined, false}, gradient,
                    job.req);
  }
}

}  // namespace twinops
