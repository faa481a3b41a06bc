// npx.convolution, npx.deconvolution and their gradients: their arguments, checks and plans.
#include "ops/convolution/cpu/convolution.h"

#include <inttypes.h>

#include "base/memory.h"
#include "call/spatial.h"
#include "cpu/matmul.h"

// Small enough that a few positions can be added up without overflow.
static const int64_t longest_axis = INT64_C(1) << 60;

// A deconvolution's parameters start as a convolution's do.
_Static_assert(offsetof(tw_deconvolution_params, adj) == sizeof(tw_convolution_params),
               "they part");

static bool is_transposed(const twi_call *call) {
  return call->op->params_size == sizeof(tw_deconvolution_params);
}

static tw_status check_options(twi_call *call) {
  const tw_convolution_params *p = call->params;
  TWI_TRY(twi_check_at_least(call, "stride", &p->stride, 1));
  TWI_TRY(twi_check_at_least(call, "dilate", &p->dilate, 1));
  TWI_TRY(twi_check_at_least(call, "pad", &p->pad, 0));
  if (p->num_group < 1) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "num_group must be positive, got %" PRId64, p->num_group);
  }
  if (!is_transposed(call)) return TW_OK;
  const tw_deconvolution_params *more = call->params;
  TWI_TRY(twi_check_at_least(call, "adj", &more->adj, 0));
  return twi_check_at_least(call, "target_shape", &more->target_shape, 0);
}

static TWI_COLD tw_status refuse_weight(const twi_call *call, const char *name, tw_ints value) {
  const twi_array *weight = &call->inputs[WEIGHT];
  return TWI_FAIL(call, TW_VALUE_ERROR, "%s=%s does not fit weight of shape %s", name,
                  twi_ints_text(value).text, twi_shape_text(weight->shape, weight->ndim).text);
}

// Fills in what the weight alone decides.
static tw_status measure_weight(const twi_call *call, twi_convolution *layer) {
  const tw_convolution_params *p = call->params;
  const twi_array *weight = &call->inputs[WEIGHT];
  const int32_t rank = weight->ndim - 2;
  const bool channels_last = layer->channels_last = p->layout >= TW_NWC;
  layer->is_transposed = is_transposed(call);
  twi_correlation *c = &layer->whole;
  if (rank < 1 || rank > 3) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "weight must have 3, 4 or 5 dimensions, got shape %s",
                    twi_shape_text(weight->shape, weight->ndim).text);
  }
  c->groups = p->num_group;
  c->filters = twi_quotient(weight->shape[0], c->groups);
  c->channels = weight->shape[channels_last ? rank + 1 : 1];
  const int64_t channels = twi_mul_saturated(c->channels, c->groups);
  if (c->filters * c->groups != weight->shape[0] || channels > longest_axis)
    return refuse_weight(call, "num_group", tw_single(p->num_group));
  if (p->num_filter != TW_NO_INT &&
      p->num_filter != (layer->is_transposed ? channels : weight->shape[0]))
    return refuse_weight(call, "num_filter", tw_single(p->num_filter));
  if (p->kernel.count > 0 && p->kernel.count != rank)
    return refuse_weight(call, "kernel", p->kernel);
  int64_t stride = channels_last ? c->channels : 1;
  for (int32_t i = 2, axis = rank - 1; i >= 0; i--, axis--) {
    const int64_t taps = axis < 0 ? 1 : weight->shape[axis + 2 - channels_last];
    if (!taps) {
      return TWI_FAIL(call, TW_VALUE_ERROR, "weight of shape %s has an empty kernel",
                      twi_shape_text(weight->shape, weight->ndim).text);
    }
    if (axis >= 0 && twi_entry(&p->kernel, axis, taps) != taps)
      return refuse_weight(call, "kernel", p->kernel);
    c->axes[i] = (twi_tap_axis){1, 1, taps, 1, 1, .weight_stride = stride};
    stride *= taps;
  }
  c->weight_channel = channels_last ? 1 : stride;
  c->weight_filter = channels_last ? stride : stride * c->channels;
  c->weight_group = c->weight_filter * c->filters;
  c->source_offset = c->target_offset = c->weight_offset = 0;
  return TW_OK;
}

// As in MXNet, a target_shape of zeros is none.
static bool has_target_shape(const tw_deconvolution_params *p) {
  int64_t any = 0;
  for (int64_t i = 0; i < twi_ints_count(&p->target_shape); i++)
    any |= twi_ints_values(&p->target_shape)[i];
  return any;
}

// Spatial axis `index` of the data has `size` positions.
static tw_status measure_axis(const twi_call *call, int32_t index, int64_t size, twi_tap_axis *a) {
  const tw_convolution_params *p = call->params;
  const int32_t rank = call->inputs[DATA].ndim - 2;
  a->stride = twi_entry(&p->stride, index, 1);
  a->dilation = a->taps > 1 ? twi_entry(&p->dilate, index, 1) : 1;
  a->start = -twi_entry(&p->pad, index, 0);
  const int64_t after = twi_entry(&p->pad, p->pad.count > rank ? rank + index : index, 0);
  const int64_t padding = twi_add_saturated(-a->start, after);
  const int64_t span = twi_add_saturated(twi_mul_saturated(a->taps - 1, a->dilation), 1);
  const int64_t spread =
      is_transposed(call) ? twi_mul_saturated(twi_max(size - 1, 1), a->stride) : size;
  if (twi_add_saturated(twi_add_saturated(spread, span), padding) > longest_axis) {
    return TWI_FAIL(call, TW_VALUE_ERROR,
                    "stride, dilate and pad make spatial axis %d too long: the limit is 2**60",
                    index);
  }
  if (!is_transposed(call)) {
    if (span > size + padding) {
      return TWI_FAIL(call, TW_VALUE_ERROR,
                      "the kernel of weight spans %" PRId64
                      " positions, but spatial axis %d of "
                      "data has %" PRId64 " with its padding",
                      span, index, size + padding);
    }
    a->size = size;
    a->outputs = twi_quotient(size + padding - span, a->stride) + 1;
  } else {
    const tw_deconvolution_params *more = call->params;
    const int64_t full = (size - 1) * a->stride + span;
    a->outputs = size;
    a->size = twi_add_saturated(full - padding, twi_entry(&more->adj, index, 0));
    if (has_target_shape(more)) {
      a->size = twi_entry(&more->target_shape, index, 0);
      if (a->size < 1 || a->size > full) {
        return TWI_FAIL(call, TW_VALUE_ERROR,
                        "target_shape must be from 1 to %" PRId64 " for spatial axis %d, got %s",
                        full, index, twi_ints_text(more->target_shape).text);
      }
      a->start = -((full - a->size + 1) / 2);
    } else if (a->size < 1 || a->size > longest_axis) {
      return TWI_FAIL(call, TW_VALUE_ERROR,
                      "pad and adj leave spatial axis %d of the result with size %" PRId64, index,
                      a->size);
    }
  }
  if (a->outputs <= 1) a->stride = 1;
  return TW_OK;
}

static tw_status check_arrays(const twi_call *call, const twi_convolution *layer, int64_t channels,
                              int64_t filters) {
  const tw_convolution_params *p = call->params;
  const twi_array *data = &call->inputs[DATA], *weight = &call->inputs[WEIGHT];
  if (weight->ndim != data->ndim ||
      data->shape[layer->channels_last ? data->ndim - 1 : 1] != channels) {
    return TWI_FAIL(call, TW_VALUE_ERROR,
                    "weight of shape %s with num_group=%" PRId64
                    " takes data of %d dimensions "
                    "with %" PRId64 " channels in %s, got shape %s",
                    twi_shape_text(weight->shape, weight->ndim).text, p->num_group, weight->ndim,
                    channels, layer->channels_last ? "the last" : "axis 1",
                    twi_shape_text(data->shape, data->ndim).text);
  }
  if (p->no_bias == (int32_t)twi_is_present(&call->inputs[BIAS])) {
    return TWI_FAIL(
        call, TW_VALUE_ERROR,
        p->no_bias ? "no_bias=True, but a bias is given" : "no_bias=False needs a bias");
  }
  TWI_TRY(twi_check_shape(call, BIAS, &filters, 1));
  TWI_TRY(twi_check_entry_count(call, "stride", &p->stride));
  TWI_TRY(twi_check_entry_count(call, "dilate", &p->dilate));
  if (p->pad.count != 2 * (int64_t)(data->ndim - 2))
    TWI_TRY(twi_check_entry_count(call, "pad", &p->pad));
  if (!layer->is_transposed) return TW_OK;
  const tw_deconvolution_params *more = call->params;
  TWI_TRY(twi_check_entry_count(call, "adj", &more->adj));
  return twi_check_entry_count(call, "target_shape", &more->target_shape);
}

// Checks the forward arguments, and describes the layer and the shape of its result.
static tw_status measure(twi_call *call, twi_convolution *layer, int64_t *shape) {
  const tw_convolution_params *p = call->params;
  const twi_array *data = &call->inputs[DATA];
  twi_correlation *c = &layer->whole;
  TWI_TRY(twi_check_spatial_rank(call, p->layout));
  TWI_TRY(measure_weight(call, layer));
  const bool last = layer->channels_last, transposed = layer->is_transposed;
  const int64_t channels = c->groups * c->channels, filters = c->groups * c->filters;
  TWI_TRY(
      check_arrays(call, layer, transposed ? filters : channels, transposed ? channels : filters));
  const int32_t rank = data->ndim - 2;
  shape[0] = c->samples = data->shape[0];
  shape[last ? rank + 1 : 1] = transposed ? channels : filters;
  for (int32_t i = 0; i < rank; i++) {
    twi_tap_axis *axis = &c->axes[3 - rank + i];
    TWI_TRY(measure_axis(call, i, data->shape[i + 2 - last], axis));
    shape[i + 2 - last] = transposed ? axis->size : axis->outputs;
  }
  int64_t count;
  if (!twi_count_elements(shape, data->ndim, TW_FLOAT64, &count)) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "a result of shape %s is too big",
                    twi_shape_text(shape, data->ndim).text);
  }
  int64_t source = last ? channels : 1, target = last ? filters : 1;
  for (twi_tap_axis *axis = c->axes + 3; axis-- > c->axes;) {
    axis->source_stride = source, source *= axis->size;
    axis->target_stride = target, target *= axis->outputs;
  }
  c->source_channel = last ? 1 : source, c->source_sample = last ? source : source * channels;
  c->target_filter = last ? 1 : target, c->target_sample = last ? target : target * filters;
  const int64_t pixels = twi_mul_saturated(c->samples, twi_count_pixels(c));
  call->step.work = twi_mul_saturated(pixels, call->inputs[WEIGHT].count) / 16;
  return TW_OK;
}

static int64_t element_bytes(tw_dtype dtype) { return dtype == TW_FLOAT64 ? 8 : 4; }

static void schedule(twi_call *call, twi_pass *pass, tw_dtype dtype) {
  pass->element_bytes = (int32_t)element_bytes(dtype);
  pass->lanes = *TWI_REAL_KERNEL(call->team.isa, dtype, twi_convolution_lanes);
  pass->isa = call->team.isa;
  pass->threads = call->team.threads;
  pass->is_packed = call->packed;
  // Results that are added take a slower way.
  pass->adds = call->context->req == TW_REQ_ADD;
  if (pass->adds) call->abilities |= TWI_ADDS;
  twi_schedule_pass(pass);
  call->step.scratch_bytes = twi_mul_saturated(call->team.threads, pass->thread_bytes);
}

static bool has_elements(const int64_t *shape, int32_t ndim) {
  for (int32_t axis = 0; axis < ndim; axis++) {
    if (!shape[axis]) return false;
  }
  return true;
}

static tw_status infer_forward(twi_call *call) {
  twi_pass *pass = TWI_STATE(call, twi_pass);
  const int32_t ndim = call->inputs[DATA].ndim;
  int64_t shape[5];
  TWI_TRY(measure(call, &pass->layer, shape));
  const tw_dtype dtype = twi_take_with_weights(call, WEIGHT, DATA, 1u << BIAS);
  twi_add_output(call, dtype, ndim, shape);
  if (twi_is_on_gpu(call) || !has_elements(shape, ndim)) return TW_OK;
  schedule(call, pass, dtype);
  if (call->packed && pass->phases == 1 && pass->only.method >= TWI_TAP_BY_TAP)
    twi_take_as(call, WEIGHT, TW_NO_DTYPE);
  return TW_OK;
}

// The state describes the pass that gives the data's gradient: the transpose of the forward one.
static tw_status infer_backward(twi_call *call) {
  twi_pass *pass = TWI_STATE(call, twi_pass);
  const twi_array *data = &call->inputs[DATA], *weight = &call->inputs[WEIGHT];
  int64_t shape[5];
  TWI_TRY(measure(call, &pass->layer, shape));
  TWI_TRY(twi_check_shape(call, OUTPUT_GRAD, shape, data->ndim));
  const tw_dtype dtype = twi_take_with_weights(call, WEIGHT, DATA, 1u << BIAS);
  twi_take_unrounded(call, OUTPUT_GRAD, dtype);
  twi_add_output(call, dtype, data->ndim, data->shape);
  twi_add_output(call, dtype, weight->ndim, weight->shape);
  twi_add_output(call, dtype, 1, &shape[pass->layer.channels_last ? data->ndim - 1 : 1]);
  pass->layer.is_transposed = !pass->layer.is_transposed;
  if (twi_is_on_gpu(call) || !data->count) return TW_OK;
  schedule(call, pass, dtype);
  call->step.scratch_bytes =
      twi_max(call->step.scratch_bytes, twi_product_scratch_bytes(call->team.threads, INT64_MAX));
  return TW_OK;
}

// For each group, the weights as right factors of the product: (terms, filters).
static tw_status pack_weight(twi_call *call, void **packed) {
  const twi_array *weight = &call->inputs[WEIGHT];
  if (!twi_is_present(weight)) return TW_OK;
  twi_convolution layer;
  TWI_TRY(measure_weight(call, &layer));
  const twi_correlation *c = &layer.whole;
  const bool transposed = layer.is_transposed;
  const int64_t channels = transposed ? c->filters : c->channels, taps = twi_count_taps(c);
  const int64_t filters = transposed ? c->channels : c->filters;
  const int64_t taps_each = twi_taps_per_factor(channels, taps, filters, transposed);
  // Integers take the dtype of each call's data.
  if (!twi_is_float(weight->dtype) || !taps_each) return TW_OK;
  twi_matrix matrix = {NULL, taps_each == 1 ? c->weight_channel : 1, c->weight_filter};
  if (transposed) matrix = twi_transposed(matrix);
  const twi_factor each = {matrix, channels * taps_each, filters, 1, TWI_STRIDED};
  const int64_t size = element_bytes(weight->dtype), bytes = twi_packed_bytes(&each, size);
  const int64_t factors = taps / taps_each;
  char *target = *packed =
      twi_allocate(twi_mul_saturated(c->groups * factors, bytes), call->op->name, "packed weights");
  if (!target) return TW_MEMORY_ERROR;
  for (int64_t i = 0; i < c->groups * factors; i++, target += bytes) {
    twi_factor factor = each;
    factor.matrix.data = weight->data + size * (i / factors * c->weight_group +
                                                i % factors * c->axes[2].weight_stride);
    TWI_TRY(TWI_REAL_KERNEL(call->team.isa, weight->dtype, twi_pack_factor)(&call->team, &factor,
                                                                            target));
  }
  return TW_OK;
}

// ---- The table

#define INPUTS(weight_shape, bias_flags)                                                        \
  TWI_INPUT(data, TW_ARG_KEEP_DOUBLES,                                                          \
            "A batch with channels and 1 to 3 spatial axes, in the order of `layout`."),        \
      TWI_INPUT(weight, 0,                                                                      \
                "Of shape " weight_shape ". With channels last, its second axis is last too."), \
      TWI_OPTIONAL_INPUT(bias, TW_ARG_KEEP_DOUBLES | (bias_flags), "Of shape (filters,).")
#define WINDOW(type)                                                                               \
  TWI_PARAM(type, kernel, INTS, "None", "If given, it must be the kernel of `weight`."),           \
      TWI_PARAM(type, stride, INTS, "None", "The step along each spatial axis. Default 1."),       \
      TWI_PARAM(type, dilate, INTS, "None", "The distance between the kernel's taps. Default 1."), \
      TWI_PARAM(type, pad, INTS, "None",                                                           \
                "At both ends of each axis or, if twice as long, all the starts and then all the " \
                "ends. Default 0.")
#define OPTIONS(type)                                                                            \
  TWI_PARAM(type, num_filter, INT, "None", "If given, it must be the result's channels."),       \
      TWI_PARAM(type, num_group, INT, "1", "Each group of filters sees one group of channels."), \
      TWI_PARAM(type, workspace, INT, "None", "Has no effect."),                                 \
      TWI_PARAM(type, no_bias, BOOL, "None", "If given, it must agree with `bias`."),            \
      TWI_PARAM(type, cudnn_tune, ENUM, "None", "Has no effect.",                                \
                .choices = "off limited_workspace fastest"),                                     \
      TWI_PARAM(type, cudnn_off, BOOL, "False", "Has no effect."),                               \
      TWI_PARAM(type, layout, ENUM, "None", "Default: channels first.",                          \
                .choices = TWI_LAYOUT_CHOICES),                                                  \
      TWI_OUT_AND_REQ
#define CONVOLUTION_WEIGHT "(filters, channels / num_group, *kernel)"
#define CONVOLUTION_PARAMS WINDOW(tw_convolution_params), OPTIONS(tw_convolution_params)
#define DECONVOLUTION_WEIGHT "(channels, filters / num_group, *kernel)"
#define DECONVOLUTION_PARAMS                                                         \
  WINDOW(tw_deconvolution_params),                                                   \
      TWI_PARAM(tw_deconvolution_params, adj, INTS, "None",                          \
                "Added to each spatial size of the result, at its end. Default 0."), \
      TWI_PARAM(tw_deconvolution_params, target_shape, INTS, "None",                 \
                "The result's spatial sizes, in place of `pad` and `adj`."),         \
      OPTIONS(tw_deconvolution_params)

static const twi_arg convolution_args[] = {INPUTS(CONVOLUTION_WEIGHT, 0), CONVOLUTION_PARAMS};
static const twi_arg deconvolution_args[] = {INPUTS(DECONVOLUTION_WEIGHT, 0), DECONVOLUTION_PARAMS};
static const twi_arg convolution_backward_args[] = {INPUTS(CONVOLUTION_WEIGHT, TW_ARG_SHAPE_ONLY),
                                                    TWI_HEAD(output_grad, 0), CONVOLUTION_PARAMS};
static const twi_arg deconvolution_backward_args[] = {
    INPUTS(DECONVOLUTION_WEIGHT, TW_ARG_SHAPE_ONLY), TWI_HEAD(output_grad, 0),
    DECONVOLUTION_PARAMS};

#define FORWARD                                                                                \
  .module = "npx", .abilities = TWI_HALVES_AS_FLOAT32 | TWI_ACTIVATES, .check = check_options, \
  .pack = pack_weight, .infer = infer_forward, .gpu = "convolution",                           \
  .cpu_real = TWI_REAL_KERNELS(twi_cpu_convolution)
#define BACKWARD                                                                       \
  .outputs = "data weight bias", .flags = TW_OP_OPTIONAL_OUTPUTS,                      \
  .abilities = TWI_HALVES_AS_FLOAT32, .check = check_options, .infer = infer_backward, \
  .gpu = "convolution_backward", .cpu_real = TWI_REAL_KERNELS(twi_cpu_convolution_backward)

tw_op twi_op_convolution_backward = {
    .name = "_backward_convolution",
    .aliases = "_backward_Convolution",
    .help = "The gradients of `convolution`.",
    TWI_SIGNATURE(tw_convolution_params, convolution_backward_args),
    BACKWARD,
};

tw_op twi_op_convolution = {
    .name = "convolution",
    .aliases = "Convolution _npx_convolution",
    .help =
        "Correlate `data` with each filter of `weight`, and add `bias`.\n\nA side of the result is "
        "`(n + 2*pad - dilate*(k - 1) - 1) // stride + 1`. Its dtype is as in `fully_connected`.",
    TWI_SIGNATURE(tw_convolution_params, convolution_args),
    .backward = &twi_op_convolution_backward,
    FORWARD,
};

tw_op twi_op_deconvolution_backward = {
    .name = "_backward_deconvolution",
    .aliases = "_backward_Deconvolution",
    .help = "The gradients of `deconvolution`.",
    TWI_SIGNATURE(tw_deconvolution_params, deconvolution_backward_args),
    BACKWARD,
};

tw_op twi_op_deconvolution = {
    .name = "deconvolution",
    .aliases = "Deconvolution _npx_deconvolution",
    .help =
        "Apply the transpose of `convolution`, and add `bias`.\n\nA side of the result is "
        "`(n - 1)*stride + dilate*(k - 1) + 1 - 2*pad + adj`. Its dtype is as in "
        "`fully_connected`.",
    TWI_SIGNATURE(tw_deconvolution_params, deconvolution_args),
    .backward = &twi_op_deconvolution_backward,
    FORWARD,
};
