// npx.fully_connected and its gradients: their arguments, checks and plans.
#include <inttypes.h>

#include "base/memory.h"
#include "call/infer.h"
#include "cpu/matmul.h"
#include "ops/dense/layer.h"

static tw_status check_weight(twi_call *call) {
  const tw_fully_connected_params *p = call->params;
  const twi_array *weight = &call->inputs[WEIGHT];
  if (weight->ndim != 2) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "weight must have shape (units, features), got %s",
                    twi_shape_text(weight->shape, weight->ndim).text);
  }
  if (p->num_hidden == TW_NO_INT || p->num_hidden == weight->shape[0]) return TW_OK;
  return TWI_FAIL(call, TW_VALUE_ERROR, "num_hidden=%" PRId64 ", but weight has shape %s",
                  p->num_hidden, twi_shape_text(weight->shape, 2).text);
}

static tw_status check_bias(twi_call *call, int64_t units) {
  const tw_fully_connected_params *p = call->params;
  const twi_array *bias = &call->inputs[BIAS];
  if (p->no_bias == (int32_t)twi_is_present(bias)) {
    return TWI_FAIL(
        call, TW_VALUE_ERROR,
        p->no_bias ? "no_bias=True, but a bias is given" : "no_bias=False needs a bias");
  }
  if (!twi_is_present(bias) || twi_same_shape(bias->shape, bias->ndim, &units, 1)) return TW_OK;
  return TWI_FAIL(call, TW_VALUE_ERROR, "bias must have shape (%" PRId64 ",), got %s", units,
                  twi_shape_text(bias->shape, bias->ndim).text);
}

// Whether axes [first, end) of a strided array step through it as one axis would, and by how much.
static bool merge_axes(const twi_array *array, int32_t first, int32_t end, int64_t *stride) {
  int64_t count = *stride = 1;
  for (int32_t axis = end - 1; axis >= first; count *= array->shape[axis--]) {
    if (array->shape[axis] == 1) continue;
    if (count == 1) *stride = array->strides[axis];
    if (array->strides[axis] != twi_mul_saturated(*stride, count)) return false;
  }
  return true;
}

// Has X or WEIGHT read where it is, if its `leading` axes and the rest make a matrix.
static void read_in_place(twi_call *call, int32_t input, int32_t leading) {
  const twi_array *array = &call->inputs[input];
  twi_matrix *matrix = &TWI_STATE(call, twi_dense_layer)->strides[input];
  if (!array->strides || !merge_axes(array, 0, leading, &matrix->row_stride) ||
      !merge_axes(array, leading, array->ndim, &matrix->column_stride)) {
    return;
  }
  // Broadcast features could make one sum, which nothing interrupts, outlast any real array's.
  if (matrix->column_stride) call->strided_inputs |= 1u << input;
}

// Checks the forward arguments, and writes the shape of their result.
static tw_status measure(twi_call *call, int64_t *shape, int32_t *ndim) {
  const tw_fully_connected_params *p = call->params;
  const twi_array *x = &call->inputs[X], *weight = &call->inputs[WEIGHT];
  twi_dense_layer *layer = TWI_STATE(call, twi_dense_layer);
  TWI_TRY(check_weight(call));
  TWI_TRY(check_bias(call, weight->shape[0]));
  if (x->ndim < 1) return TWI_FAIL(call, TW_VALUE_ERROR, "x must have an axis, got shape ()");
  const int32_t leading = p->flatten ? 1 : x->ndim - 1;
  layer->rows = layer->features = 1;
  for (int32_t axis = 0; axis < leading; axis++) layer->rows *= shape[axis] = x->shape[axis];
  for (int32_t axis = leading; axis < x->ndim; axis++) layer->features *= x->shape[axis];
  if (layer->features != weight->shape[1] && p->flatten && x->ndim == 1) {
    return TWI_FAIL(call, TW_VALUE_ERROR,
                    "x of shape %s has no batch axis, so flatten=True makes each element a row: "
                    "pass x[None] or flatten=False",
                    twi_shape_text(x->shape, 1).text);
  }
  if (layer->features != weight->shape[1]) {
    return TWI_FAIL(call, TW_VALUE_ERROR,
                    "weight must have shape (%" PRId64 ", %" PRId64
                    ") for x of shape %s and flatten=%s, got %s",
                    weight->shape[0], layer->features, twi_shape_text(x->shape, x->ndim).text,
                    p->flatten ? "True" : "False", twi_shape_text(weight->shape, 2).text);
  }
  shape[leading] = layer->units = weight->shape[0];
  *ndim = leading + 1;
  layer->dtype = twi_take_with_weights(call, WEIGHT, X, 1u << BIAS);
  read_in_place(call, X, leading);
  read_in_place(call, WEIGHT, 1);
  call->step.work = twi_product_work(layer->rows, twi_array_bytes(weight));
  return TW_OK;
}

// For few rows, making a float32 copy of the weight would take longer than the product.
static void read_half_weight_in_place(twi_call *call) {
  const twi_dense_layer *layer = TWI_STATE(call, twi_dense_layer);
  const twi_array *weight = &call->inputs[WEIGHT];
  if (!twi_is_half(weight->dtype) || weight->strides || !weight->count || twi_is_on_gpu(call) ||
      layer->rows > TWI_FEW || layer->units <= TWI_FEW || layer->features > TWI_LONG_INNER) {
    return;
  }
  call->abilities = call->strided_inputs = 0;
  call->widens_halves = false;
  call->step.output_dtypes[0] = TW_FLOAT32;
  twi_take_as(call, X, TW_FLOAT32);
  twi_take_as(call, WEIGHT, weight->dtype);
  twi_take_as(call, BIAS, TW_FLOAT32);
}

static tw_status infer_forward(twi_call *call) {
  twi_dense_layer *layer = TWI_STATE(call, twi_dense_layer);
  int64_t shape[TW_MAX_NDIM];
  int32_t ndim = 0;
  TWI_TRY(measure(call, shape, &ndim));
  twi_add_output(call, layer->dtype, ndim, shape);
  if (call->packed) twi_take_as(call, WEIGHT, TW_NO_DTYPE);
  layer->uses_dots =
      !call->packed && (layer->rows <= TWI_FEW || twi_is_narrow(layer->features, layer->units));
  if (layer->uses_dots) read_half_weight_in_place(call);
  const bool is_x_transposed =
      (call->strided_inputs & 1u << X) && layer->strides[X].column_stride != 1;
  if (twi_product_wants_scratch(layer->rows, layer->features, layer->units, is_x_transposed) &&
      !layer->uses_dots)
    call->step.scratch_bytes = twi_product_scratch_bytes(call->team.threads, layer->features);
  return TW_OK;
}

static tw_status infer_backward(twi_call *call) {
  twi_dense_layer *layer = TWI_STATE(call, twi_dense_layer);
  int64_t shape[TW_MAX_NDIM];
  int32_t ndim = 0;
  TWI_TRY(measure(call, shape, &ndim));
  TWI_TRY(twi_check_shape(call, OUTPUT_GRAD, shape, ndim));
  twi_take_unrounded(call, OUTPUT_GRAD, layer->dtype);
  twi_add_output(call, layer->dtype, call->inputs[X].ndim, call->inputs[X].shape);
  twi_add_output(call, layer->dtype, 2, call->inputs[WEIGHT].shape);
  twi_add_output(call, layer->dtype, 1, &layer->units);
  call->step.scratch_bytes =
      twi_product_scratch_bytes(call->team.threads, twi_max(layer->rows, layer->units));
  return TW_OK;
}

static tw_status pack_weight(twi_call *call, void **packed) {
  const twi_array *weight = &call->inputs[WEIGHT];
  if (!twi_is_present(weight)) return TW_OK;
  TWI_TRY(check_weight(call));
  // Integers take the dtype of each call's x.
  if (!twi_is_float(weight->dtype) || !weight->count ||
      twi_is_narrow(weight->shape[1], weight->shape[0]))
    return TW_OK;
  twi_factor factor = {twi_transposed(twi_row_major(weight->data, weight->shape[1])),
                       weight->shape[1], weight->shape[0], 1, TWI_STRIDED};
  *packed = twi_allocate(twi_packed_bytes(&factor, twi_dtype_size(weight->dtype)), call->op->name,
                         "packed weights");
  if (!*packed) return TW_MEMORY_ERROR;
  return TWI_REAL_KERNEL(call->team.isa, weight->dtype, twi_pack_factor)(&call->team, &factor,
                                                                         *packed);
}

TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_fully_connected);
TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_fully_connected_backward);

#define INPUTS(bias_flags)                                 \
  TWI_INPUT(x, TW_ARG_KEEP_DOUBLES, "The input."),         \
      TWI_INPUT(weight, 0, "Of shape (units, features)."), \
      TWI_OPTIONAL_INPUT(bias, TW_ARG_KEEP_DOUBLES | (bias_flags), "Of shape (units,).")
#define OPTIONS                                                                               \
  TWI_PARAM(tw_fully_connected_params, num_hidden, INT, "None",                               \
            "If given, it must be the number of units."),                                     \
      TWI_PARAM(tw_fully_connected_params, no_bias, BOOL, "None",                             \
                "If given, it must agree with `bias`."),                                      \
      TWI_PARAM(tw_fully_connected_params, flatten, BOOL, "True",                             \
                "Whether the features are all axes of `x` but the first, or only the last."), \
      TWI_OUT_AND_REQ

static const twi_arg forward_args[] = {INPUTS(0), OPTIONS};
static const twi_arg backward_args[] = {INPUTS(TW_ARG_SHAPE_ONLY), TWI_HEAD(output_grad, 0),
                                        OPTIONS};

tw_op twi_op_fully_connected_backward = {
    .name = "_backward_fully_connected",
    .aliases = "_backward_FullyConnected",
    .help = "The gradients of `fully_connected`.",
    .outputs = "x weight bias",
    TWI_SIGNATURE(tw_fully_connected_params, backward_args),
    .flags = TW_OP_OPTIONAL_OUTPUTS,
    .abilities = TWI_ADDS | TWI_HALVES_AS_FLOAT32,
    .infer = infer_backward,
    .cpu_real = TWI_REAL_KERNELS(twi_cpu_fully_connected_backward),
};

tw_op twi_op_fully_connected = {
    .name = "fully_connected",
    .module = "npx",
    .aliases = "FullyConnected _npx_fully_connected",
    .help =
        "Compute `x @ weight.T + bias`.\n\nThe result has the dtype of `weight`, or of `x` if "
        "`weight` holds integers. Where that is a half float and `x` or `bias` is wider, it is "
        "float32.",
    TWI_SIGNATURE(tw_fully_connected_params, forward_args),
    .backward = &twi_op_fully_connected_backward,
    .abilities = TWI_ACTIVATES | TWI_HALVES_AS_FLOAT32,
    .pack = pack_weight,
    .infer = infer_forward,
    .cpu_real = TWI_REAL_KERNELS(twi_cpu_fully_connected),
};
