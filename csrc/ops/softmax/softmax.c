// npx.softmax, its logarithm and their masked forms, with their gradients.
#include <math.h>

#include "call/infer.h"
#include "call/lengths.h"
#include "ops/softmax/state.h"

TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_softmax);
TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_softmax_backward);

// Which of the eight operators a call is of.
enum { LOG = 1, MASKED = 2, BACKWARD = 4 };

// The parameters of the masked forms, as those of the others.
static tw_softmax_params options_of(const twi_call *call, int form) {
  if (!(form & MASKED)) return *(const tw_softmax_params *)call->params;
  const tw_masked_softmax_params *p = call->params;
  return (tw_softmax_params){.axis = p->axis, .temperature = p->temperature};
}

static tw_status check_options(twi_call *call, tw_softmax_params p) {
  if (!isnormal(twi_scalar_or(p.temperature, 1))) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "temperature and its inverse must be finite, got %s",
                    twi_scalar_text(p.temperature).text);
  }
  if (!p.dtype || twi_is_float(p.dtype)) return TW_OK;
  return TWI_FAIL(call, TW_TYPE_ERROR, "dtype must be a float, got %s", tw_dtype_name(p.dtype));
}

static tw_status check_plain(twi_call *call) { return check_options(call, options_of(call, 0)); }
static tw_status check_masked(twi_call *call) {
  return check_options(call, options_of(call, MASKED));
}

static tw_status take_length(twi_call *call, int32_t use_length, int32_t axis) {
  const twi_array *data = &call->inputs[DATA], *length = &call->inputs[LIMIT];
  if (use_length == (int32_t)!twi_is_present(length)) {
    return TWI_FAIL(
        call, TW_VALUE_ERROR,
        use_length ? "use_length=True needs length" : "use_length=False, but length is given");
  }
  if (!twi_is_present(length)) return TW_OK;
  twi_take_as(call, LIMIT, TW_FLOAT64);
  // MXNet gives the length of a vector the shape (1,).
  if (data->ndim == 1 && length->ndim == 1 && length->count == 1) return TW_OK;
  int64_t shape[TW_MAX_NDIM];
  for (int32_t i = 0; i < data->ndim - 1; i++) shape[i] = data->shape[i + (i >= axis)];
  return twi_check_shape(call, LIMIT, shape, data->ndim ? data->ndim - 1 : 0);
}

static tw_status take_mask(twi_call *call) {
  const twi_array *data = &call->inputs[DATA], *mask = &call->inputs[LIMIT];
  if (mask->ndim > data->ndim || !twi_broadcasts_to(mask, data->shape, data->ndim)) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "mask of shape %s does not broadcast to data's shape %s",
                    twi_shape_text(mask->shape, mask->ndim).text,
                    twi_shape_text(data->shape, data->ndim).text);
  }
  twi_take_as(call, LIMIT, TW_BOOL);
  if (mask->count < data->count) call->step.scratch_bytes = data->count;
  return TW_OK;
}

// Kernels compute in float32, unless that would lose some of the data, the result or the scale.
static tw_dtype working_dtype(tw_dtype data, tw_dtype result, double scale) {
  const bool is_wide = data != TW_FLOAT32 && twi_dtype_size(data) > 2;
  const bool is_extreme =
      fabs(scale) < 1e-5 || fabs(scale) > 1e6;  // the CPU's kernel takes its fifth power
  return is_wide || result == TW_FLOAT64 || is_extreme ? TW_FLOAT64 : TW_FLOAT32;
}

static tw_status infer(twi_call *call, int form) {
  const tw_softmax_params p = options_of(call, form);
  const twi_array *data = &call->inputs[DATA];
  if (form & BACKWARD) {
    if (!twi_is_present(&call->inputs[OUTPUT])) return TWI_MISSING(call, "output");
    TWI_TRY(twi_check_shape(call, OUTPUT, data->shape, data->ndim));
    TWI_TRY(twi_check_shape(call, OUTPUT_GRAD, data->shape, data->ndim));
  }
  int32_t axis = 0;
  if (data->ndim || (p.axis != 0 && p.axis != -1))
    TWI_TRY(twi_resolve_axis(call->op->name, p.axis, data->ndim, &axis));
  TWI_TRY(form & MASKED ? take_mask(call) : take_length(call, p.use_length, axis));
  const double scale = 1 / twi_scalar_or(p.temperature, 1);
  *TWI_STATE(call, twi_softmax) =
      (twi_softmax){twi_lines_of(data, axis), scale, form & LOG, form & MASKED};
  const tw_dtype own = twi_float_of(call, DATA), result = p.dtype ? p.dtype : own;
  twi_add_output(call, form & BACKWARD ? own : result, data->ndim, data->shape);
  const tw_dtype working = working_dtype(data->dtype, result, scale);
  // The GPU's kernels widen half floats as they go.
  if (twi_is_on_gpu(call) && working == TW_FLOAT32) return TW_OK;
  twi_take_as(call, form & BACKWARD ? OUTPUT : DATA, working);
  if (form & BACKWARD) twi_take_as(call, OUTPUT_GRAD, working);
  call->step.output_dtypes[0] = working;
  return TW_OK;
}

static tw_status infer_plain(twi_call *call) { return infer(call, 0); }
static tw_status infer_log(twi_call *call) { return infer(call, LOG); }
static tw_status infer_masked(twi_call *call) { return infer(call, MASKED); }
static tw_status infer_masked_log(twi_call *call) { return infer(call, MASKED | LOG); }
static tw_status infer_plain_backward(twi_call *call) { return infer(call, BACKWARD); }
static tw_status infer_log_backward(twi_call *call) { return infer(call, BACKWARD | LOG); }
static tw_status infer_masked_backward(twi_call *call) { return infer(call, BACKWARD | MASKED); }
static tw_status infer_masked_log_backward(twi_call *call) {
  return infer(call, BACKWARD | MASKED | LOG);
}

static tw_status check_lengths(twi_run *run) {
  return twi_check_lengths(run, LIMIT, TWI_STATE_OF(run, twi_softmax)->lines.length);
}

// ---- Declarations

#define SCORES TWI_INPUT(data, 0, "The scores.")
#define LENGTH                                                                                     \
  TWI_OPTIONAL_INPUT(length, TW_ARG_KEEP_DOUBLES,                                                  \
                     "How many elements of each line along `axis` take part. It has the shape of " \
                     "`data` without that axis.")
#define MASK \
  TWI_INPUT(mask, TW_ARG_KEEP_DOUBLES, "True where `data`, to which it broadcasts, takes part.")
#define AXIS(type) \
  TWI_PARAM(type, axis, INT, "-1", "The axis along which the probabilities sum to 1.")
#define OPTIONS                                                                             \
  TWI_PARAM(tw_softmax_params, temperature, SCALAR, "None",                                 \
            "What `data` is divided by. None means 1."),                                    \
      TWI_PARAM(tw_softmax_params, use_length, BOOL, "None",                                \
                "If given, it must agree with `length`."),                                  \
      TWI_DTYPE(tw_softmax_params, "The result's float dtype. None means that of `data`."), \
      TWI_OUT_AND_REQ
#define MASKED_OPTIONS                                                          \
  AXIS(tw_masked_softmax_params),                                               \
      TWI_PARAM(tw_masked_softmax_params, temperature, SCALAR, "1.0",           \
                "What `data` is divided by.", .flags = TW_ARG_OPTIONAL),        \
      TWI_PARAM(tw_masked_softmax_params, normalize, BOOL, "True",              \
                "Has no effect, since each line's peak is always subtracted."), \
      TWI_OUT_AND_REQ
#define BACKWARD_INPUTS(limit)                                                \
  TWI_INPUT(data, TW_ARG_SHAPE_ONLY, "The forward input."), limit,            \
      TWI_OPTIONAL_INPUT(output, TW_ARG_KEEP_DOUBLES, "The forward result."), \
      TWI_HEAD(output_grad, 0)

static const twi_arg plain_args[] = {SCORES, LENGTH, AXIS(tw_softmax_params), OPTIONS};
static const twi_arg log_args[] = {SCORES, AXIS(tw_softmax_params), LENGTH, OPTIONS};
static const twi_arg masked_args[] = {SCORES, MASK, MASKED_OPTIONS};
static const twi_arg backward_args[] = {BACKWARD_INPUTS(LENGTH), AXIS(tw_softmax_params), OPTIONS};
static const twi_arg masked_backward_args[] = {BACKWARD_INPUTS(MASK), MASKED_OPTIONS};

#define WITH_LENGTH(table) \
  TWI_SIGNATURE(tw_softmax_params, table), .check = check_plain, .check_data = check_lengths
#define WITH_MASK(table) TWI_SIGNATURE(tw_masked_softmax_params, table), .check = check_masked
#define GRADIENT_OF(id)                                                                    \
  .name = "_backward_" #id, .help = "The gradient of `" #id "`.", .outputs = "data",       \
  .cpu_real = TWI_REAL_KERNELS(twi_cpu_softmax_backward), .in_place = {1u << OUTPUT_GRAD}, \
  .gpu = "softmax_backward"
#define NPX(id)                                                                              \
  .name = #id, .module = "npx", .aliases = "_npx_" #id, .backward = &twi_op_##id##_backward, \
  .cpu_real = TWI_REAL_KERNELS(twi_cpu_softmax), .in_place = {1u << DATA}, .gpu = "softmax"

tw_op twi_op_softmax_backward = {GRADIENT_OF(softmax), WITH_LENGTH(backward_args),
                                 .infer = infer_plain_backward};
tw_op twi_op_log_softmax_backward = {GRADIENT_OF(log_softmax), WITH_LENGTH(backward_args),
                                     .infer = infer_log_backward};
tw_op twi_op_masked_softmax_backward = {
    GRADIENT_OF(masked_softmax), WITH_MASK(masked_backward_args), .infer = infer_masked_backward};
tw_op twi_op_masked_log_softmax_backward = {GRADIENT_OF(masked_log_softmax),
                                            WITH_MASK(masked_backward_args),
                                            .infer = infer_masked_log_backward};

tw_op twi_op_softmax = {
    NPX(softmax),
    .help =
        "Compute `exp(data / temperature)`, scaled so that each line along `axis` sums to 1.\n\n"
        "Past a line's `length` the result and the gradient are 0, whatever `data` holds there.",
    WITH_LENGTH(plain_args),
    .infer = infer_plain,
};

tw_op twi_op_log_softmax = {
    NPX(log_softmax),
    .help =
        "Compute the logarithm of `softmax`, which stays finite where that would round to 0.\n\n"
        "Past a line's `length` the result is -inf and the gradient is 0.",
    WITH_LENGTH(log_args),
    .infer = infer_log,
};

tw_op twi_op_masked_softmax = {
    NPX(masked_softmax),
    .help =
        "Compute `softmax` over the elements where `mask` is true.\n\nElsewhere the result and the "
        "gradient are 0, whatever `data` holds there, also in a line with no true element.",
    WITH_MASK(masked_args),
    .infer = infer_masked,
};

tw_op twi_op_masked_log_softmax = {
    NPX(masked_log_softmax),
    .help =
        "Compute `log_softmax` over the elements where `mask` is true.\n\nElsewhere the result is "
        "-inf and the gradient is 0, also in a line with no true element.",
    WITH_MASK(masked_args),
    .infer = infer_masked_log,
};
