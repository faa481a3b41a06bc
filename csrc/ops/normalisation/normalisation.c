// npx.batch_norm, npx.layer_norm and their gradients.
#include <math.h>

#include "call/infer.h"
#include "ops/normalisation/state.h"

TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_batch_norm);
TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_batch_norm_backward);
TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_layer_norm);
TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_layer_norm_backward);

static tw_status check_eps(twi_call *call, double eps) {
  if (eps >= 0 && isfinite(eps)) return TW_OK;
  return TWI_FAIL(call, TW_VALUE_ERROR, "eps must be finite and not negative, got %s",
                  twi_scalar_text(tw_float(eps)).text);
}

// The shapes of a call's outputs, but for the first, and their dtype.
typedef struct statistics {
  tw_dtype dtype;
  int32_t ndim;
  int64_t shape[TW_MAX_NDIM];
} statistics;

// Checks the forward inputs, of which there are `count`, and starts the state.
static tw_status take_inputs(twi_call *call, int32_t count, int64_t asked_axis, double eps,
                             statistics *found) {
  const twi_array *x = &call->inputs[X];
  int32_t axis;
  TWI_TRY(twi_resolve_axis(call->op->name, asked_axis, x->ndim, &axis));
  *TWI_STATE(call, twi_norm) = (twi_norm){.lines = twi_lines_of(x, axis), .eps = eps};
  found->dtype = twi_take_with_weights(call, GAMMA, X, 1u << BETA);
  for (int32_t i = GAMMA; i < count; i++) {
    TWI_TRY(twi_check_shape(call, i, &x->shape[axis], 1));
    twi_take_as(call, i, found->dtype);
  }
  if (count == BATCH_NORM_HEADS) {
    found->ndim = 1;
    found->shape[0] = x->shape[axis];
  } else {
    found->ndim = x->ndim;
    for (int32_t i = 0; i < x->ndim; i++) found->shape[i] = i == axis ? 1 : x->shape[i];
  }
  return TW_OK;
}

static void add_results(twi_call *call, const statistics *found, bool output_mean_var) {
  twi_add_output(call, found->dtype, call->inputs[X].ndim, call->inputs[X].shape);
  for (int i = MEAN; output_mean_var && i <= SPREAD; i++)
    twi_add_output(call, found->dtype, found->ndim, found->shape);
}

static tw_status add_gradients(twi_call *call, const statistics *found, int32_t heads) {
  const twi_array *x = &call->inputs[X];
  for (int32_t i = RESULT; i <= SPREAD; i++) {
    TWI_TRY(i == RESULT ? twi_check_shape(call, heads, x->shape, x->ndim)
                        : twi_check_shape(call, heads + i, found->shape, found->ndim));
    twi_take_as(call, heads + i, found->dtype);
  }
  for (int32_t i = X; i <= BETA; i++)
    twi_add_output(call, found->dtype, call->inputs[i].ndim, call->inputs[i].shape);
  if (twi_is_present(&call->inputs[heads])) return TW_OK;
  TWI_STATE(call, twi_norm)->zeros_offset = call->step.scratch_bytes;
  call->step.scratch_bytes += twi_temporary_bytes(x, twi_computed_in(found->dtype));
  return TW_OK;
}

// ---- batch_norm

static tw_status check_batch_norm(twi_call *call) {
  const tw_batch_norm_params *p = call->params;
  if (p->momentum >= 0 && p->momentum <= 1) return check_eps(call, p->eps);
  return TWI_FAIL(call, TW_VALUE_ERROR, "momentum must be from 0 to 1, got %s",
                  twi_scalar_text(tw_float(p->momentum)).text);
}

static tw_status take_batch(twi_call *call, statistics *found) {
  const tw_batch_norm_params *p = call->params;
  TWI_TRY(take_inputs(call, BATCH_NORM_HEADS, p->axis, p->eps, found));
  twi_norm *norm = TWI_STATE(call, twi_norm);
  norm->measures = call->context->training && !p->use_global_stats;
  if (norm->lines.length == 1) norm->lines = (twi_lines){1, 1, call->inputs[X].count};  // one run
  return TW_OK;
}

static tw_status infer_batch_norm(twi_call *call) {
  statistics found;
  TWI_TRY(take_batch(call, &found));
  add_results(call, &found, ((const tw_batch_norm_params *)call->params)->output_mean_var);
  const bool measures = TWI_STATE(call, twi_norm)->measures;
  for (int32_t i = RUNNING_MEAN; measures && i <= RUNNING_VAR; i++) {
    const tw_dtype dtype = call->inputs[i].dtype;
    if (twi_is_float(dtype)) continue;
    return TWI_FAIL(call, TW_TYPE_ERROR, "%s must hold floats to be updated, got %s",
                    call->op->input_args[i]->name, tw_dtype_name(dtype));
  }
  if (!measures || !call->inputs[X].count) call->step.updated_inputs = 0;
  return TW_OK;
}

static tw_status infer_batch_norm_backward(twi_call *call) {
  statistics found;
  TWI_TRY(take_batch(call, &found));
  return add_gradients(call, &found, BATCH_NORM_HEADS);
}

#define GAMMA_AND_BETA(beta_flags)                                   \
  TWI_INPUT(gamma, 0, "The scale, one for each element of `axis`."), \
      TWI_INPUT(beta, TW_ARG_KEEP_DOUBLES | (beta_flags), "The shift, likewise.")
#define BATCH_INPUTS(beta_flags, running_flags)                                \
  TWI_INPUT(x, TW_ARG_KEEP_DOUBLES, "The batch."), GAMMA_AND_BETA(beta_flags), \
      TWI_INPUT(running_mean, TW_ARG_KEEP_DOUBLES | (running_flags),           \
                "Each channel's mean over earlier batches."),                  \
      TWI_INPUT(running_var, TW_ARG_KEEP_DOUBLES | (running_flags), "Its variance, likewise.")
#define EPS(type, value) TWI_PARAM(type, eps, FLOAT, value, "What is added to the variance.")
#define BATCH_OPTIONS                                                                       \
  EPS(tw_batch_norm_params, "0.001"),                                                       \
      TWI_PARAM(tw_batch_norm_params, momentum, FLOAT, "0.9",                               \
                "The share of the running statistics that an update keeps."),               \
      TWI_PARAM(tw_batch_norm_params, fix_gamma, BOOL, "False",                             \
                "Use ones in place of `gamma`, whose gradient is then 0."),                 \
      TWI_PARAM(tw_batch_norm_params, use_global_stats, BOOL, "False",                      \
                "Use the running statistics, and leave them alone, in training mode too."), \
      TWI_PARAM(tw_batch_norm_params, output_mean_var, BOOL, "False",                       \
                "Also return each channel's mean and `1 / sqrt(var + eps)`."),              \
      TWI_PARAM(tw_batch_norm_params, axis, INT, "1", "The axis of the channels."),         \
      TWI_PARAM(tw_batch_norm_params, cudnn_off, BOOL, "False",                             \
                "Has no effect, since cuDNN is never used.", .flags = TW_ARG_OPTIONAL),     \
      TWI_OUT_AND_REQ

static const twi_arg batch_args[] = {BATCH_INPUTS(0, TW_ARG_UPDATED), BATCH_OPTIONS};
static const twi_arg batch_backward_args[] = {BATCH_INPUTS(TW_ARG_SHAPE_ONLY, 0),
                                              TWI_HEAD(output_grad, 0), TWI_HEAD(mean_grad, 0),
                                              TWI_HEAD(inverse_std_grad, 0), BATCH_OPTIONS};

tw_op twi_op_batch_norm_backward = {
    .name = "_backward_batch_norm",
    .aliases = "_backward_BatchNorm",
    .help = "The gradients of `batch_norm`, in the forward run's mode.",
    .outputs = "x gamma beta",
    TWI_SIGNATURE(tw_batch_norm_params, batch_backward_args),
    .flags = TW_OP_USES_TRAINING | TW_OP_OPTIONAL_OUTPUTS,
    .abilities = TWI_HALVES_AS_FLOAT32,
    .check = check_batch_norm,
    .infer = infer_batch_norm_backward,
    .cpu_real = TWI_REAL_KERNELS(twi_cpu_batch_norm_backward),
    .in_place = {1u << X | 1u << BATCH_NORM_HEADS},
};

tw_op twi_op_batch_norm = {
    .name = "batch_norm",
    .module = "npx",
    .aliases = "BatchNorm _npx_batch_norm",
    .help =
        "Compute `(x - mean) / sqrt(var + eps) * gamma + beta` for each channel.\n\n"
        "In training mode `mean` and `var` are the batch's mean and biased variance, and each "
        "running array becomes `momentum * old + (1 - momentum) * new` in place. Otherwise they "
        "are the running ones. Dtypes are as in `fully_connected`, with `gamma` as the weight.",
    .outputs = "output mean inverse_std",
    TWI_SIGNATURE(tw_batch_norm_params, batch_args),
    .flags = TW_OP_USES_TRAINING,
    .backward = &twi_op_batch_norm_backward,
    .abilities = TWI_HALVES_AS_FLOAT32,
    .check = check_batch_norm,
    .infer = infer_batch_norm,
    .cpu_real = TWI_REAL_KERNELS(twi_cpu_batch_norm),
    .in_place = {1u << X},
};

// ---- layer_norm

static tw_status check_layer_norm(twi_call *call) {
  return check_eps(call, ((const tw_layer_norm_params *)call->params)->eps);
}

static tw_status infer_layer_norm(twi_call *call) {
  const tw_layer_norm_params *p = call->params;
  statistics found;
  TWI_TRY(take_inputs(call, LAYER_NORM_HEADS, p->axis, p->eps, &found));
  add_results(call, &found, p->output_mean_var);
  return TW_OK;
}

static tw_status infer_layer_norm_backward(twi_call *call) {
  const tw_layer_norm_params *p = call->params;
  statistics found;
  TWI_TRY(take_inputs(call, LAYER_NORM_HEADS, p->axis, p->eps, &found));
  twi_norm *norm = TWI_STATE(call, twi_norm);
  // Enough slices for many threads, but never so many that their sums outweigh their lines.
  const int64_t lines = norm->lines.outer * norm->lines.inner;
  norm->slices = twi_max(twi_min(twi_min(call->inputs[X].count >> 17, lines / 16), 256), 1);
  call->step.scratch_bytes =
      twi_pad_to_line(norm->slices * 2 * norm->lines.length * (int64_t)sizeof(double));
  return add_gradients(call, &found, LAYER_NORM_HEADS);
}

#define LAYER_INPUTS(beta_flags) \
  TWI_INPUT(data, TW_ARG_KEEP_DOUBLES, "The input."), GAMMA_AND_BETA(beta_flags)
#define LAYER_OPTIONS                                                                     \
  TWI_PARAM(tw_layer_norm_params, axis, INT, "-1", "The axis to normalise over."),        \
      EPS(tw_layer_norm_params, "1e-05"),                                                 \
      TWI_PARAM(tw_layer_norm_params, output_mean_var, BOOL, "False",                     \
                "Also return each line's mean and `sqrt(var + eps)`, with `axis` kept."), \
      TWI_OUT_AND_REQ

static const twi_arg layer_args[] = {LAYER_INPUTS(0), LAYER_OPTIONS};
static const twi_arg layer_backward_args[] = {LAYER_INPUTS(TW_ARG_SHAPE_ONLY),
                                              TWI_HEAD(output_grad, 0), TWI_HEAD(mean_grad, 0),
                                              TWI_HEAD(std_grad, 0), LAYER_OPTIONS};

tw_op twi_op_layer_norm_backward = {
    .name = "_backward_layer_norm",
    .aliases = "_backward_LayerNorm",
    .help = "The gradients of `layer_norm`.",
    .outputs = "data gamma beta",
    TWI_SIGNATURE(tw_layer_norm_params, layer_backward_args),
    .flags = TW_OP_OPTIONAL_OUTPUTS,
    .abilities = TWI_HALVES_AS_FLOAT32,
    .check = check_layer_norm,
    .infer = infer_layer_norm_backward,
    .cpu_real = TWI_REAL_KERNELS(twi_cpu_layer_norm_backward),
    .in_place = {1u << X | 1u << LAYER_NORM_HEADS},
};

tw_op twi_op_layer_norm = {
    .name = "layer_norm",
    .module = "npx",
    .aliases = "LayerNorm _npx_layer_norm",
    .help =
        "Compute `(data - mean) / sqrt(var + eps) * gamma + beta`, with the mean and the biased "
        "variance of each line along `axis`.\n\n"
        "Dtypes are as in `fully_connected`, with `gamma` as the weight.",
    .outputs = "output mean std",
    TWI_SIGNATURE(tw_layer_norm_params, layer_args),
    .backward = &twi_op_layer_norm_backward,
    .abilities = TWI_HALVES_AS_FLOAT32,
    .check = check_layer_norm,
    .infer = infer_layer_norm,
    .cpu_real = TWI_REAL_KERNELS(twi_cpu_layer_norm),
    .in_place = {1u << X},
};
