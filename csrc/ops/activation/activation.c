// npx.activation, relu, sigmoid and leaky_relu, and their gradients.
#include "call/infer.h"
#include "ops/activation/state.h"

enum { DATA, GAMMA, OUTPUT = GAMMA };

_Static_assert(TWI_ACT_LEAKY == TW_ACT_MISH + 1 && TWI_ACT_PRELU == TWI_ACT_LEAKY + TW_LEAKY_PRELU,
               "TWI_ACTIVATIONS must follow twinops.h");

typedef void map_filler(const twi_activating *state, twi_map *map);
TWI_DECLARE_REAL_KERNEL(map_filler, twi_activation_map);
TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_activation);
TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_activation_backward);

// Adds the result or the data's gradient. The kernels convert their inputs as they go.
static tw_status add_output(twi_call *call, int32_t type, double slope, tw_dtype dtype) {
  const twi_array *data = &call->inputs[DATA];
  twi_activating *state = TWI_STATE(call, twi_activating);
  state->type = type;
  state->dtype = twi_computed_in(dtype);
  state->slope = slope;
  twi_add_output(call, dtype, data->ndim, data->shape);
  if (call->op->backward) return TW_OK;
  if (twi_gradient_reads_output(type)) {
    if (!twi_is_present(&call->inputs[OUTPUT])) return TWI_MISSING(call, "output");
    TWI_TRY(twi_check_shape(call, OUTPUT, data->shape, data->ndim));
    twi_take_as(call, DATA, TW_NO_DTYPE);
  }
  return twi_check_shape(call, call->op->input_count - 1, data->shape, data->ndim);
}

static tw_status infer_relu(twi_call *call) {
  return add_output(call, TWI_ACT_RELU, 0, twi_float_of(call, DATA));
}

static tw_status infer_sigmoid(twi_call *call) {
  return add_output(call, TWI_ACT_SIGMOID, 0, twi_float_of(call, DATA));
}

static tw_status infer_activation(twi_call *call) {
  const tw_activation_params *p = call->params;
  return add_output(call, p->act_type, 0, twi_float_of(call, DATA));
}

// The axes of a gamma of lower rank start at the channels, which a vector has at axis 0.
static tw_status align_gamma(twi_call *call) {
  const twi_array *data = &call->inputs[DATA], *gamma = &call->inputs[GAMMA];
  const int32_t first = gamma->ndim < data->ndim;
  twi_activating *state = TWI_STATE(call, twi_activating);
  state->gamma_is_trailing =
      first + gamma->ndim == data->ndim || (gamma->count == 1 && data->ndim >= gamma->ndim);
  int64_t *shape = state->gamma_shape;
  bool fits = gamma->ndim <= twi_max(data->ndim, gamma->count == 1);
  for (int32_t axis = 0; axis < data->ndim; axis++) {
    shape[axis] = axis >= first && axis - first < gamma->ndim ? gamma->shape[axis - first] : 1;
    fits &= shape[axis] == 1 || shape[axis] == data->shape[axis];
  }
  if (fits) return TW_OK;
  return TWI_FAIL(call, TW_VALUE_ERROR,
                  "gamma of shape %s must match data of shape %s from axis 1, or have its rank and "
                  "broadcast to it",
                  twi_shape_text(gamma->shape, gamma->ndim).text,
                  twi_shape_text(data->shape, data->ndim).text);
}

static tw_status infer_leaky(twi_call *call) {
  const tw_leaky_relu_params *p = call->params;
  const bool is_prelu = p->act_type == TW_LEAKY_PRELU;
  if (is_prelu != twi_is_present(&call->inputs[GAMMA])) {
    return TWI_FAIL(
        call, TW_VALUE_ERROR,
        is_prelu ? "act_type='prelu' needs gamma" : "only act_type='prelu' takes gamma");
  }
  tw_dtype dtype = twi_float_of(call, DATA);
  if (is_prelu) {
    TWI_TRY(align_gamma(call));
    dtype = twi_take_with_weights(call, GAMMA, DATA, 0);
    twi_take_as(call, DATA, call->inputs[DATA].dtype);
  }
  return add_output(call, TWI_ACT_LEAKY + p->act_type, p->slope, dtype);
}

static tw_status infer_leaky_backward(twi_call *call) {
  TWI_TRY(infer_leaky(call));
  const twi_array *gamma = &call->inputs[GAMMA];
  const tw_dtype dtype = call->specs[DATA].dtype;
  if (twi_is_present(gamma)) {
    twi_add_output(call, dtype, gamma->ndim, gamma->shape);
    // Row-major arrays fix the order of gamma's sums.
    call->abilities = TWI_ADDS;
  } else {
    twi_add_output(call, dtype, 1, &(const int64_t){0});
    call->strided_inputs = UINT32_MAX;
  }
  return TW_OK;
}

static bool describe(const twi_step *step, twi_map *map) {
  const twi_activating *state = (const twi_activating *)step->state;
  TWI_REAL_KERNEL(step->team.isa, state->dtype, twi_activation_map)(state, map);
  return state->type != TWI_ACT_PRELU || state->gamma_is_trailing;
}

#define DATA_INPUT(flags) TWI_INPUT(data, flags, "The input.")
#define HEAD(flags) TWI_HEAD(output_grad, flags)
#define OUTPUT_INPUT                                                   \
  TWI_OPTIONAL_INPUT(output, TW_ARG_ANY_STRIDES | TW_ARG_KEEP_DOUBLES, \
                     "The forward result, for 'sigmoid' and 'tanh'.")
#define ACT_TYPE                                                             \
  TWI_PARAM(tw_activation_params, act_type, ENUM, "relu", "Which function.", \
            .choices = "relu sigmoid log_sigmoid tanh softrelu softsign mish")
#define GAMMA_INPUT                                                                          \
  TWI_OPTIONAL_INPUT(gamma, 0,                                                               \
                     "For 'prelu', the slope of each channel along axis 1, or one for all. " \
                     "If it has the rank of `data`, it broadcasts as in NumPy.")
#define LEAKY_OPTIONS                                                                       \
  TWI_PARAM(tw_leaky_relu_params, act_type, ENUM, "leaky", "Which function.",               \
            .choices = "leaky elu selu gelu prelu"),                                        \
      TWI_PARAM(tw_leaky_relu_params, slope, FLOAT, "0.25", "For 'leaky' and 'elu' only."), \
      TWI_OUT_AND_REQ

#define STRIDED_DATA DATA_INPUT(TW_ARG_ANY_STRIDES)
static const twi_arg plain_args[] = {STRIDED_DATA, TWI_OUT_AND_REQ};
static const twi_arg relu_backward_args[] = {STRIDED_DATA, HEAD(TW_ARG_ANY_STRIDES),
                                             TWI_OUT_AND_REQ};
static const twi_arg sigmoid_backward_args[] = {DATA_INPUT(TW_ARG_SHAPE_ONLY), OUTPUT_INPUT,
                                                HEAD(TW_ARG_ANY_STRIDES), TWI_OUT_AND_REQ};
static const twi_arg activation_args[] = {STRIDED_DATA, ACT_TYPE, TWI_OUT_AND_REQ};
static const twi_arg activation_backward_args[] = {
    STRIDED_DATA, OUTPUT_INPUT, HEAD(TW_ARG_ANY_STRIDES), ACT_TYPE, TWI_OUT_AND_REQ};
static const twi_arg leaky_args[] = {STRIDED_DATA, GAMMA_INPUT, LEAKY_OPTIONS};
static const twi_arg leaky_backward_args[] = {DATA_INPUT(0), GAMMA_INPUT, HEAD(0), LEAKY_OPTIONS};

#define ABILITIES (TWI_WRITES_ANY_STRIDES | TWI_ADDS | TWI_IN_PLACE)
#define FORWARD(id, params, arguments, inference)                                         \
  .name = #id, .module = "npx", .aliases = "_npx_" #id, TWI_SIGNATURE(params, arguments), \
  .backward = &twi_op_##id##_backward, .infer = inference, .map = describe,               \
  .cpu_real = TWI_REAL_KERNELS(twi_cpu_activation), .abilities = ABILITIES, .gpu = "activation"
#define BACKWARD(id, params, arguments, inference)                                   \
  .name = "_backward_" #id, .help = "The gradient of `" #id "`.",                    \
  TWI_SIGNATURE(params, arguments), .infer = inference,                              \
  .cpu_real = TWI_REAL_KERNELS(twi_cpu_activation_backward), .abilities = ABILITIES, \
  .gpu = "activation_backward"

tw_op twi_op_relu_backward = {BACKWARD(relu, tw_elementwise_params, relu_backward_args, infer_relu),
                              .outputs = "data"};
tw_op twi_op_relu = {FORWARD(relu, tw_elementwise_params, plain_args, infer_relu),
                     .help = "Compute `max(data, 0)`. NaN stays NaN, and the gradient at 0 is 0."};

tw_op twi_op_sigmoid_backward = {
    BACKWARD(sigmoid, tw_elementwise_params, sigmoid_backward_args, infer_sigmoid),
    .outputs = "data"};
tw_op twi_op_sigmoid = {FORWARD(sigmoid, tw_elementwise_params, plain_args, infer_sigmoid),
                        .help = "Compute `1 / (1 + exp(-data))`."};

tw_op twi_op_activation_backward = {
    BACKWARD(activation, tw_activation_params, activation_backward_args, infer_activation),
    .outputs = "data"};
tw_op twi_op_activation = {
    FORWARD(activation, tw_activation_params, activation_args, infer_activation),
    .help =
        "Apply a function to each element.\n\n"
        "'softrelu' is `log(1 + exp(x))`, 'softsign' is `x / (1 + abs(x))`, and 'mish' is "
        "`x * tanh(softrelu(x))`. None of them overflows."};

tw_op twi_op_leaky_relu_backward = {
    BACKWARD(leaky_relu, tw_leaky_relu_params, leaky_backward_args, infer_leaky_backward),
    .outputs = "data gamma", .flags = TW_OP_OPTIONAL_OUTPUTS};
tw_op twi_op_leaky_relu = {
    FORWARD(leaky_relu, tw_leaky_relu_params, leaky_args, infer_leaky),
    .help =
        "Apply a relative of `relu` that lets negative elements through.\n\n"
        "Up to 0, 'leaky' is `slope * x`, 'prelu' is `gamma * x`, and 'elu' is "
        "`slope * (exp(x) - 1)`. 'selu' is `1.0507 * elu(x)` with a slope of 1.6733. 'gelu' is "
        "`x * (1 + erf(x / sqrt(2))) / 2`."};
