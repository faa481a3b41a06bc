// Products of stacks of matrices: NumPy's matmul, and npx.batch_dot with its gradients.
#include "cpu/matmul.h"

#include <inttypes.h>

#include "base/promotion.h"
#include "call/infer.h"
#include "cpu/copy.h"
#include "ops/dense/stacks.h"

// The forward product as binding saw it, which spares a small one the time to describe it again.
typedef struct bound_product {
  bool is_flipped[2], is_strided[2];
  twi_factor_form form;
  twi_stack_product product;
  twi_batch_axis axes[4];  // if there are no more
} bound_product;

// ---- Kernels

// `has_columns` says whether the right factor is likely to be contiguous along the inner axis. It
// must not follow from a caller's strides, which would then change the order of the sums.
static twi_factor_form form_of(const twi_stack_product *p, bool has_columns) {
  if (p->inner < 32)
    return p->rows_sharing >= 32 && twi_is_narrow(p->inner, p->columns) ? TWI_DOTS : TWI_STRIDED;
  const bool is_large = twi_mul_saturated(p->inner, p->columns) > 1 << 18;
  const int64_t few_rows = has_columns ? TWI_FEW : is_large;
  return p->columns <= TWI_FEW || p->rows_sharing <= few_rows ? TWI_DOTS : TWI_STRIDED;
}

TWI_INLINE twi_product place_product(const twi_stack_product *p, twi_factor_form form,
                                     const void *left, const void *right, void *result) {
  return (twi_product){.rows = p->rows,
                       .left = {left, p->left.row_stride, p->left.column_stride},
                       .right = {{right, p->right.row_stride, p->right.column_stride},
                                 p->inner,
                                 p->columns,
                                 1,
                                 form},
                       .result = twi_row_major(result, p->columns)};
}

typedef struct integer_job {
  const twi_product *product;
  const twi_batch_axis *axes;
  int32_t ndim;
} integer_job;

// Elements [begin, end) of the result. Sums wrap, so 64 bits serve every integer dtype.
static void multiply_integers(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const integer_job *job = argument;
  const twi_matrix left = job->product->left, right = job->product->right.matrix;
  const int64_t rows = job->product->rows, inner = job->product->right.inner,
                columns = job->product->right.columns;
  uint64_t *result = (uint64_t *)job->product->result.data;
  for (int64_t i = begin, row = begin / columns; i < end; row++) {
    const twi_batch_offsets at = twi_locate_in_batch(job->axes, job->ndim, row / rows);
    const int64_t left_start = at.left + row % rows * left.row_stride;
    for (; i < twi_min(end, (row + 1) * columns); i++) {
      const int64_t right_start = at.right + (i - row * columns) * right.column_stride;
      uint64_t sum = 0;
      for (int64_t k = 0; k < inner; k++) {
        sum += ((const uint64_t *)left.data)[left_start + k * left.column_stride] *
               ((const uint64_t *)right.data)[right_start + k * right.row_stride];
      }
      result[i] = sum;
    }
  }
}

static tw_status run_forward(twi_run *run) {
  const bound_product *bound = TWI_STATE_OF(run, bound_product);
  const twi_array *a = &run->inputs[LEFT], *b = &run->inputs[RIGHT], *out = &run->outputs[0];
  const twi_stack_product *shape = &bound->product;
  const twi_batch_axis *axes = bound->axes;
  twi_stack_product described;
  twi_batch_axis all_axes[TW_MAX_NDIM];
  // An input that has been staged is dense, whatever its strides were.
  if (TWI_UNLIKELY(shape->ndim > TWI_COUNT(bound->axes) || bound->is_strided[LEFT] == !a->strides ||
                   bound->is_strided[RIGHT] == !b->strides)) {
    axes = twi_describe_product(&described, (twi_stack){a, bound->is_flipped[LEFT]},
                                (twi_stack){b, bound->is_flipped[RIGHT]}, all_axes);
    shape = &described;
  }
  twi_product product = place_product(shape, bound->form, a->data, b->data, out->data);
  if (TWI_UNLIKELY(!twi_is_float(out->dtype))) {
    integer_job job = {&product, axes, shape->ndim};
    return twi_parallel_for(&run->team, out->count, (1 << 17) / (shape->inner + 1) + 1,
                            multiply_integers, &job);
  }
  product.scratch = run->step->scratch_bytes ? run->scratch : NULL;
  product.activation = run->step->activation;
  product.adds = run->req == TW_REQ_ADD;
  return TWI_REAL_KERNEL(run->team.isa, out->dtype, twi_multiply_batch)(&run->team, &product, axes,
                                                                        shape->ndim);
}

// The scratch holds room to copy the head and a factor, and then the products' own.
static tw_status find_gradient(twi_run *run, int32_t input) {
  twi_gradient_factor factors[2];
  twi_find_gradient_factors(factors, run->step->params, run->inputs, input);
  char *scratch = run->scratch;
  for (twi_gradient_factor *factor = factors; factor < factors + 2; factor++) {
    if (!factor->needs_copy) continue;
    twi_array copy = factor->permuted;
    copy.data = factor->joined.data = scratch;
    copy.strides = NULL;
    scratch += twi_temporary_bytes(&copy, copy.dtype);
    TWI_TRY(TWI_KERNEL(run->team.isa, twi_cpu_copy)(&run->team, &copy, &factor->permuted,
                                                    TW_REQ_WRITE));
  }
  const twi_array *left = &factors[LEFT].joined, *right = &factors[RIGHT].joined;
  twi_stack_product shape;
  twi_batch_axis all_axes[TW_MAX_NDIM];
  const twi_batch_axis *axes =
      twi_describe_product(&shape, (twi_stack){left, false}, (twi_stack){right, false}, all_axes);
  twi_product product = place_product(&shape, form_of(&shape, shape.right.row_stride == 1),
                                      left->data, right->data, run->outputs[input].data);
  product.scratch = *TWI_STATE_OF(run, bool) ? scratch : NULL;
  product.adds = run->req == TW_REQ_ADD;
  return TWI_REAL_KERNEL(run->team.isa, left->dtype, twi_multiply_batch)(&run->team, &product, axes,
                                                                         shape.ndim);
}

// A gradient that is not wanted is absent, and so has no elements.
static tw_status run_backward(twi_run *run) {
  for (int32_t input = LEFT; input <= RIGHT; input++) {
    const twi_array *gradient = &run->outputs[input];
    if (!gradient->count) continue;
    TWI_TRY(run->inputs[PRODUCT_GRAD].count ? find_gradient(run, input)
                                            : twi_copy_or_clear(run, gradient, NULL));
  }
  return TW_OK;
}

// ---- Binding

static TWI_COLD tw_status refuse_shapes(twi_call *call, const char *why) {
  const twi_array *a = &call->inputs[LEFT], *b = &call->inputs[RIGHT];
  return TWI_FAIL(call, TW_VALUE_ERROR, "a has shape %s and b has shape %s, %s",
                  twi_shape_text(a->shape, a->ndim).text, twi_shape_text(b->shape, b->ndim).text,
                  why);
}

// Checks the factors, and writes the shape of their product. `params` is NULL for matmul.
static tw_status measure(twi_call *call, const tw_batch_dot_params *params, int64_t *shape,
                         int32_t *ndim) {
  const twi_array *a = &call->inputs[LEFT], *b = &call->inputs[RIGHT];
  if (twi_min(a->ndim, b->ndim) < (params ? 2 : 1))
    return refuse_shapes(call, params ? "but each needs two axes" : "but each needs an axis");
  const twi_stack left = {a, twi_is_flipped(params, LEFT)},
                  right = {b, twi_is_flipped(params, RIGHT)};
  if (twi_inner_size(left) != twi_inner_size(right)) {
    return TWI_FAIL(call, TW_VALUE_ERROR,
                    "a of shape %s has %" PRId64
                    " terms for each sum, but b of shape %s has %" PRId64,
                    twi_shape_text(a->shape, a->ndim).text, twi_inner_size(left),
                    twi_shape_text(b->shape, b->ndim).text, twi_inner_size(right));
  }
  *ndim = 0;
  for (int32_t back = a->ndim > b->ndim ? a->ndim : b->ndim; back > 2; back--) {
    const int64_t of_a = twi_size_from_end(a, back), of_b = twi_size_from_end(b, back);
    if (of_a != of_b && of_a != 1 && of_b != 1)
      return refuse_shapes(call, "whose leading axes do not broadcast");
    shape[(*ndim)++] = of_a == 1 ? of_b : of_a;
  }
  if (a->ndim > 1) shape[(*ndim)++] = twi_outer_size(left);
  if (b->ndim > 1) shape[(*ndim)++] = twi_outer_size(right);
  return TW_OK;
}

// In about quarter nanoseconds, for `results` sums of `inner` terms.
static int64_t work_of(int64_t results, int64_t inner, tw_dtype dtype) {
  return twi_mul_saturated(results, inner) / (twi_is_float(dtype) ? 16 : 1);
}

static tw_status infer_forward(twi_call *call, const tw_batch_dot_params *params, tw_dtype dtype) {
  int64_t shape[TW_MAX_NDIM], count;
  int32_t ndim = 0;
  TWI_TRY(measure(call, params, shape, &ndim));
  twi_add_output(call, dtype, ndim, shape);
  if (!twi_is_float(dtype)) {
    call->step.output_dtypes[0] = dtype = TW_INT64;
    call->abilities = 0;
  }
  if (!twi_count_elements(shape, ndim, TW_INT8, &count) || !count) return TW_OK;

  bound_product *bound = TWI_STATE(call, bound_product);
  twi_stack stacks[2];
  for (int32_t input = LEFT; input <= RIGHT; input++) {
    twi_take_as(call, input, dtype);
    stacks[input] = (twi_stack){&call->inputs[input], twi_is_flipped(params, input)};
    bound->is_flipped[input] = stacks[input].is_flipped;
    bound->is_strided[input] = call->inputs[input].strides;
  }
  twi_batch_axis all_axes[TW_MAX_NDIM];
  const twi_stack_product *p = &bound->product;
  const twi_batch_axis *axes =
      twi_describe_product(&bound->product, stacks[LEFT], stacks[RIGHT], all_axes);
  for (int32_t i = 0; i < twi_min(p->ndim, TWI_COUNT(bound->axes)); i++) bound->axes[i] = axes[i];
  // Broadcast terms could make one sum, which nothing interrupts, outlast any real array's.
  if (p->left.column_stride || p->right.row_stride) call->strided_inputs = 1u << LEFT | 1u << RIGHT;
  bound->form = form_of(p, !stacks[RIGHT].is_flipped);
  call->step.work = work_of(count, p->inner, dtype);
  if (twi_is_float(dtype) && bound->form != TWI_DOTS &&
      twi_product_wants_scratch(p->rows, p->inner, p->columns, p->left.column_stride != 1))
    call->step.scratch_bytes = twi_product_scratch_bytes(call->team.threads, p->inner);
  return TW_OK;
}

static tw_status infer_matmul(twi_call *call) {
  return infer_forward(call, NULL,
                       twi_promote(call->inputs[LEFT].dtype, call->inputs[RIGHT].dtype));
}

// Integers take the other factor's dtype, but are not rounded to a half float.
static tw_dtype batch_dot_dtype(const twi_call *call) {
  const tw_dtype a = call->inputs[LEFT].dtype, b = call->inputs[RIGHT].dtype;
  return twi_is_float(a) || twi_is_float(b) ? twi_common_float(a, b) : twi_float_of(call, LEFT);
}

static tw_status infer_batch_dot(twi_call *call) {
  return infer_forward(call, call->params, batch_dot_dtype(call));
}

// The state says whether the products have scratch.
static tw_status infer_backward(twi_call *call) {
  const twi_array *inputs = call->inputs, *head = &inputs[PRODUCT_GRAD];
  int64_t shape[TW_MAX_NDIM];
  int32_t ndim = 0;
  TWI_TRY(measure(call, call->params, shape, &ndim));
  TWI_TRY(twi_check_shape(call, PRODUCT_GRAD, shape, ndim));
  const tw_dtype dtype = batch_dot_dtype(call);
  twi_take_unrounded(call, PRODUCT_GRAD, dtype);
  for (int32_t input = LEFT; input <= RIGHT; input++) {
    twi_take_as(call, input, dtype);
    twi_add_output(call, dtype, inputs[input].ndim, inputs[input].shape);
  }
  if (!head->count) return TW_OK;
  const int64_t rows = twi_size_from_end(head, 2), columns = twi_size_from_end(head, 1),
                items = head->count / rows / columns,
                inner = twi_inner_size((twi_stack){inputs, twi_is_flipped(call->params, LEFT)});
  const bool has_scratch = *TWI_STATE(call, bool) =
      twi_product_wants_scratch(rows * items, twi_max(rows, columns), inner, true);
  int64_t bytes = has_scratch ? twi_product_scratch_bytes(call->team.threads, head->count) : 0;
  // Only a sum over the batch needs copies, of the head and of the other factor.
  int64_t copied = 0;
  for (int32_t input = LEFT; input <= RIGHT; input++) {
    if (inner && inputs[input].count / inner / (input == LEFT ? rows : columns) != items)
      copied = twi_max(copied, twi_temporary_bytes(&inputs[!input], twi_computed_in(dtype)));
  }
  if (copied) bytes += copied + twi_temporary_bytes(head, twi_computed_in(dtype));
  call->step.scratch_bytes = bytes;
  call->step.work = work_of(2 * head->count, inner, dtype);
  return TW_OK;
}

static const twi_arg matmul_args[] = {
    TWI_INPUT(a, TW_ARG_KEEP_DOUBLES, "Of shape (..., rows, inner), or (inner,)."),
    TWI_INPUT(b, TW_ARG_KEEP_DOUBLES, "Of shape (..., inner, columns), or (inner,)."),
    TWI_OUT_AND_REQ};

tw_op twi_op_matmul = {
    .name = "_matmul",
    .aliases = "_npi_matmul",
    .help = "The matrix product, as `numpy.matmul`.",
    TWI_SIGNATURE(tw_matmul_params, matmul_args),
    .abilities = TWI_ADDS | TWI_ACTIVATES | TWI_HALVES_AS_FLOAT32,
    .infer = infer_matmul,
    .cpu = run_forward,
};

#define FACTORS                                                                   \
  TWI_INPUT(a, 0, "Of shape (..., rows, inner), unless it is to be transposed."), \
      TWI_INPUT(b, 0, "Of shape (..., inner, columns), unless it is to be transposed.")
#define OPTIONS                                                                                 \
  TWI_PARAM(tw_batch_dot_params, transpose_a, BOOL, "False", "Swap the last two axes of `a`."), \
      TWI_PARAM(tw_batch_dot_params, transpose_b, BOOL, "False",                                \
                "Swap the last two axes of `b`."),                                              \
      TWI_PARAM(tw_batch_dot_params, forward_stype, ENUM, "None", "It has no effect.",          \
                .choices = "default csr row_sparse"),                                           \
      TWI_OUT_AND_REQ

static const twi_arg forward_args[] = {FACTORS, OPTIONS};
static const twi_arg backward_args[] = {FACTORS, TWI_HEAD(output_grad, 0), OPTIONS};

tw_op twi_op_batch_dot_backward = {
    .name = "_backward_batch_dot",
    .help = "The gradients of `batch_dot`.",
    .outputs = "a b",
    TWI_SIGNATURE(tw_batch_dot_params, backward_args),
    .flags = TW_OP_OPTIONAL_OUTPUTS,
    .abilities = TWI_ADDS | TWI_HALVES_AS_FLOAT32,
    .infer = infer_backward,
    .cpu = run_backward,
};

tw_op twi_op_batch_dot = {
    .name = "batch_dot",
    .module = "npx",
    .aliases = "_npx_batch_dot",
    .help =
        "Multiply the matrices in the last two axes of `a` and `b`. Other axes broadcast.\n\nThe "
        "result has the wider of their float dtypes. A half float with any other dtype gives at "
        "least float32.",
    TWI_SIGNATURE(tw_batch_dot_params, forward_args),
    .backward = &twi_op_batch_dot_backward,
    .abilities = TWI_ADDS | TWI_ACTIVATES | TWI_HALVES_AS_FLOAT32,
    .infer = infer_batch_dot,
    .cpu = run_forward,
};
