// The operators that give their input another shape, order or extent without moving an element.
// Their parameters may come from an untrusted file, so `infer` proves that the view stays inside.
#include <inttypes.h>

#include "call/infer.h"
#include "math/lines.h"

enum { NO_AXIS = -1 };

// Axis i of the view runs along axis sources[i] of the input, or stays in place.
typedef struct view_axes {
  int32_t ndim;
  int8_t sources[TW_MAX_NDIM];
  int64_t shape[TW_MAX_NDIM];
  const int64_t *begin, *step;  // a slice's, in its parameters; otherwise NULL
} view_axes;

static void view_along_axes(const twi_step *step, int64_t index, tw_view *view) {
  (void)index;
  const view_axes *axes = (const view_axes *)step->state;
  int64_t strides[TW_MAX_NDIM];
  twi_copy_sizes(strides, view->strides, view->ndim);
  bool is_empty = false;
  for (int32_t i = 0; i < axes->ndim; i++) is_empty |= !axes->shape[i];
  view->ndim = axes->ndim;
  for (int32_t i = 0; i < axes->ndim; i++) {
    view->shape[i] = axes->shape[i];
    view->strides[i] = axes->sources[i] == NO_AXIS ? 0 : strides[axes->sources[i]];
    // Nothing bounds the start of an empty slice, or the step of a slice of one element.
    if (axes->begin && !is_empty) view->offset += axes->begin[i] * view->strides[i];
    if (axes->step && axes->shape[i] > 1) view->strides[i] *= axes->step[i];
  }
}

// Where no strides will do, the view is meaningless but for its shape: see TW_OP_RESHAPES.
static void view_reshaped(const twi_step *step, int64_t index, tw_view *view) {
  (void)index;
  const view_axes *axes = (const view_axes *)step->state;
  twi_array input = {.shape = view->shape, .strides = view->strides, .ndim = view->ndim};
  twi_count_elements(input.shape, input.ndim, TW_UINT8, &input.count);
  twi_array_simplify(&input);
  int64_t strides[TW_MAX_NDIM];
  const bool fits = twi_reshaped_strides(&input, axes->shape, axes->ndim, strides);
  view->ndim = axes->ndim;
  for (int32_t i = 0; i < axes->ndim; i++) {
    view->shape[i] = axes->shape[i];
    view->strides[i] = fits ? strides[i] : 0;
  }
}

// ---- Checks

// The state starts as the whole input.
static view_axes *start_view(twi_call *call) {
  const twi_array *input = &call->inputs[0];
  view_axes *axes = TWI_STATE(call, view_axes);
  if ((uint32_t)input->ndim > TW_MAX_NDIM) __builtin_unreachable();  // tells the analyser
  call->output_count = 1;
  axes->ndim = input->ndim;
  axes->begin = axes->step = NULL;
  for (int32_t i = 0; i < input->ndim; i++) {
    axes->sources[i] = (int8_t)i;
    axes->shape[i] = input->shape[i];
  }
  return axes;
}

static tw_status refuse_list(const twi_call *call, const char *name, tw_ints list,
                             const char *problem) {
  const twi_array *input = &call->inputs[0];
  return TWI_FAIL(call, TW_VALUE_ERROR, "%s=%s %s %s of shape %s", name, twi_ints_text(list).text,
                  problem, call->op->input_args[0]->name,
                  twi_shape_text(input->shape, input->ndim).text);
}

static tw_status check_rank(const twi_call *call, const char *name, tw_ints list, int32_t more) {
  if (list.count == TW_INTS_NONE) return TWI_MISSING(call, name);
  if (twi_ints_count(&list) + more <= TW_MAX_NDIM) return TW_OK;
  return TWI_FAIL(call, TW_VALUE_ERROR, "%s gives %" PRId64 " dimensions, and the limit is %d",
                  name, twi_ints_count(&list) + more, TW_MAX_NDIM);
}

static tw_status check_one_per_axis(const twi_call *call, const char *name, tw_ints list) {
  if (list.count == TW_INTS_NONE) return TWI_MISSING(call, name);
  if (twi_ints_count(&list) == call->inputs[0].ndim) return TW_OK;
  return refuse_list(call, name, list, "must have an entry for each axis of");
}

// A view that repeats elements can be far larger than its input.
static tw_status check_size(const twi_call *call, const view_axes *axes) {
  tw_spec spec;
  spec.dtype = call->inputs[0].dtype;
  spec.ndim = axes->ndim;
  twi_copy_sizes(spec.shape, axes->shape, axes->ndim);
  return twi_measure_spec(call, &spec);
}

// ---- The operators

static tw_status infer_reshape(twi_call *call) {
  const tw_ints *shape = &((const tw_reshape_params *)call->params)->shape;
  TWI_TRY(check_rank(call, "shape", *shape, 0));
  view_axes *axes = start_view(call);
  axes->ndim = (int32_t)twi_ints_count(shape);
  twi_copy_sizes(axes->shape, twi_ints_values(shape), axes->ndim);
  int32_t unknown = 0;
  while (unknown < axes->ndim && axes->shape[unknown] != -1) unknown++;
  if (unknown < axes->ndim) axes->shape[unknown] = 1;
  const twi_array *input = &call->inputs[0];
  int64_t count;
  if (twi_count_elements(axes->shape, axes->ndim, input->dtype, &count)) {
    if (unknown == axes->ndim && count == input->count) return TW_OK;
    if (unknown < axes->ndim && count && input->count % count == 0) {
      axes->shape[unknown] = input->count / count;
      return TW_OK;
    }
  }
  return refuse_list(call, "shape", *shape, "cannot hold exactly the elements of");
}

static tw_status infer_batch_flatten(twi_call *call) {
  const twi_array *data = &call->inputs[0];
  if (!data->ndim)
    return TWI_FAIL(call, TW_VALUE_ERROR, "data needs an axis for the batch, but is 0-d");
  view_axes *axes = start_view(call);
  axes->ndim = 2;
  axes->shape[1] = twi_lines_of(data, 0).inner;
  return TW_OK;
}

static tw_status infer_batch_flatten_backward(twi_call *call) {
  const twi_array *data = &call->inputs[0];
  TWI_TRY(infer_batch_flatten(call));
  call->output_count = 0;
  twi_add_output(call, twi_float_of(call, 0), data->ndim, data->shape);
  return twi_check_shape(call, 1, TWI_STATE(call, view_axes)->shape, 2);
}

static tw_status unflatten_head(twi_run *run) {
  twi_array head = run->inputs[1];
  head.shape = run->outputs[0].shape;
  head.ndim = run->outputs[0].ndim;
  return twi_copy_or_clear(run, run->outputs, &head);
}

static tw_status infer_transpose(twi_call *call) {
  const tw_ints *order = &((const tw_transpose_params *)call->params)->axes;
  const twi_array *input = &call->inputs[0];
  view_axes *axes = start_view(call);
  if (order->count != TW_INTS_NONE) TWI_TRY(check_one_per_axis(call, "axes", *order));
  uint64_t seen = 0;
  for (int32_t i = 0; i < input->ndim; i++) {
    int32_t source = input->ndim - 1 - i;
    if (order->count != TW_INTS_NONE)
      TWI_TRY(twi_resolve_axis(call->op->name, twi_ints_values(order)[i], input->ndim, &source));
    if (seen >> source & 1) return refuse_list(call, "axes", *order, "repeats an axis of");
    seen |= UINT64_C(1) << source;
    axes->sources[i] = (int8_t)source;
    axes->shape[i] = input->shape[source];
  }
  return TW_OK;
}

static bool slice_fits(int64_t begin, int64_t size, int64_t step, int64_t length) {
  if (size <= 0) return !size;
  int64_t reach, last;
  if (__builtin_mul_overflow(size - 1, step, &reach) || __builtin_add_overflow(begin, reach, &last))
    return false;
  return begin >= 0 && begin < length && last >= 0 && last < length;
}

static tw_status infer_slice(twi_call *call) {
  const tw_slice_params *p = call->params;
  view_axes *axes = start_view(call);
  TWI_TRY(check_one_per_axis(call, "begin", p->begin));
  TWI_TRY(check_one_per_axis(call, "size", p->sizes));
  if (p->step.count != TW_INTS_NONE) {
    TWI_TRY(check_one_per_axis(call, "step", p->step));
    axes->step = twi_ints_values(&p->step);
  }
  axes->begin = twi_ints_values(&p->begin);
  // NOLINTBEGIN(*ArrayBound): the analyser forgets that a bare integer passes only for one axis.
  for (int32_t i = 0; i < axes->ndim; i++) {
    const int64_t size = twi_ints_values(&p->sizes)[i], step = axes->step ? axes->step[i] : 1;
    if (!step) return TWI_FAIL(call, TW_VALUE_ERROR, "step must not be 0, as it is for axis %d", i);
    if (!slice_fits(axes->begin[i], size, step, axes->shape[i])) {
      return TWI_FAIL(call, TW_VALUE_ERROR,
                      "begin %" PRId64 ", size %" PRId64 " and step %" PRId64
                      " do not fit axis %d, of size %" PRId64,
                      axes->begin[i], size, step, i, axes->shape[i]);
    }
    axes->shape[i] = size;
  }
  // NOLINTEND(*ArrayBound)
  return TW_OK;
}

static tw_status infer_broadcast_to(twi_call *call) {
  const tw_ints *shape = &((const tw_reshape_params *)call->params)->shape;
  const twi_array *input = &call->inputs[0];
  TWI_TRY(check_rank(call, "shape", *shape, 0));
  view_axes *axes = start_view(call);
  axes->ndim = (int32_t)twi_ints_count(shape);
  twi_copy_sizes(axes->shape, twi_ints_values(shape), axes->ndim);
  bool fits = axes->ndim >= input->ndim && twi_broadcasts_to(input, axes->shape, axes->ndim);
  for (int32_t i = 0; i < axes->ndim; i++) {
    const int32_t source = i + input->ndim - axes->ndim;
    axes->sources[i] = (int8_t)(source < 0 || input->shape[source] == 1 ? NO_AXIS : source);
    fits &= axes->shape[i] >= 0;
  }
  return fits ? check_size(call, axes) : refuse_list(call, "shape", *shape, "is no broadcast of");
}

static tw_status infer_sliding_window(twi_call *call) {
  const tw_sliding_window_params *p = call->params;
  const int32_t ndim = call->inputs[0].ndim;
  view_axes *axes = start_view(call);
  TWI_TRY(check_rank(call, "window_shape", p->window_shape, ndim));
  if (p->axis.count == TW_INTS_NONE) {
    TWI_TRY(check_one_per_axis(call, "window_shape", p->window_shape));
  } else if (twi_ints_count(&p->axis) != twi_ints_count(&p->window_shape)) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "window_shape=%s and axis=%s must be equally long",
                    twi_ints_text(p->window_shape).text, twi_ints_text(p->axis).text);
  }
  for (int32_t i = 0; i < twi_ints_count(&p->window_shape); i++) {
    const int64_t window = twi_ints_values(&p->window_shape)[i];
    int32_t source = i;
    if (p->axis.count != TW_INTS_NONE)
      TWI_TRY(twi_resolve_axis(call->op->name, twi_ints_values(&p->axis)[i], ndim, &source));
    if (window < 0 || window > axes->shape[source])
      return refuse_list(call, "window_shape", p->window_shape, "does not fit in");
    axes->shape[source] = twi_add_saturated(axes->shape[source] - window, 1);
    axes->sources[axes->ndim] = (int8_t)source;
    axes->shape[axes->ndim++] = window;
  }
  return check_size(call, axes);
}

// ---- The table

#define VIEWED(name) TWI_INPUT(name, TW_ARG_ANY_STRIDES, "The array to view, of any dtype.")

static const twi_arg reshape_args[] = {
    VIEWED(a),
    TWI_PARAM(tw_reshape_params, shape, INTS, "None", "The new shape. One size may be -1."),
    TWI_OUT_AND_REQ,
};
static const twi_arg batch_flatten_args[] = {VIEWED(data), TWI_OUT_AND_REQ};
static const twi_arg batch_flatten_backward_args[] = {
    TWI_INPUT(data, TW_ARG_SHAPE_ONLY, "The forward input."),
    TWI_HEAD(output_grad, 0),
    TWI_OUT_AND_REQ,
};
static const twi_arg transpose_args[] = {
    VIEWED(a),
    TWI_PARAM(tw_transpose_params, axes, INTS, "None", "Their new order. None reverses them."),
    TWI_OUT_AND_REQ,
};
static const twi_arg slice_args[] = {
    VIEWED(a),
    TWI_PARAM(tw_slice_params, begin, INTS, "None", "For each axis, the first position, from 0."),
    {.name = "size",
     .kind = TW_KIND_INTS,
     .offset = offsetof(tw_slice_params, sizes),
     .default_text = "None",
     .help = "For each axis, the number of positions.",
     .field_name = "sizes"},
    TWI_PARAM(tw_slice_params, step, INTS, "None", "For each axis, their distance. None means 1."),
    TWI_OUT_AND_REQ,
};
static const twi_arg broadcast_args[] = {
    VIEWED(array),
    TWI_PARAM(tw_reshape_params, shape, INTS, "None", "The shape to stretch it to."),
    TWI_OUT_AND_REQ,
};
static const twi_arg sliding_window_args[] = {
    VIEWED(x),
    TWI_PARAM(tw_sliding_window_params, window_shape, INTS, "None", "The size of a window."),
    TWI_PARAM(tw_sliding_window_params, axis, INTS, "None",
              "The axes along which it slides. None means all."),
    TWI_OUT_AND_REQ,
};

tw_op twi_op_reshape = {
    .name = "_reshape",
    .aliases = "_npi_reshape",
    .help = "As `numpy.reshape`.",
    TWI_SIGNATURE(tw_reshape_params, reshape_args),
    .flags = TW_OP_RESHAPES,
    .infer = infer_reshape,
    .view = view_reshaped,
};

tw_op twi_op_batch_flatten_backward = {
    .name = "_backward_batch_flatten",
    .help = "The gradient of `batch_flatten`.",
    .outputs = "data",
    TWI_SIGNATURE(tw_batch_flatten_params, batch_flatten_backward_args),
    .abilities = TWI_ADDS | TWI_WRITES_ANY_STRIDES,
    .infer = infer_batch_flatten_backward,
    .cpu = unflatten_head,
};

tw_op twi_op_batch_flatten = {
    .name = "batch_flatten",
    .module = "npx",
    .aliases = "_npx_batch_flatten Flatten",
    .help =
        "Join all axes but the first into one.\n\n"
        "Without `out` the result is a view of `data`, if its strides allow that.",
    TWI_SIGNATURE(tw_batch_flatten_params, batch_flatten_args),
    .flags = TW_OP_RESHAPES,
    .backward = &twi_op_batch_flatten_backward,
    .infer = infer_batch_flatten,
    .view = view_reshaped,
};

tw_op twi_op_transpose = {
    .name = "_transpose",
    .aliases = "_npi_transpose",
    .help = "As `numpy.transpose`.",
    TWI_SIGNATURE(tw_transpose_params, transpose_args),
    .infer = infer_transpose,
    .view = view_along_axes,
};

tw_op twi_op_slice = {
    .name = "_slice",
    .help = "Evenly spaced positions along each axis. All of them must exist.",
    TWI_SIGNATURE(tw_slice_params, slice_args),
    .infer = infer_slice,
    .view = view_along_axes,
};

tw_op twi_op_broadcast_to = {
    .name = "_broadcast_to",
    .aliases = "_npi_broadcast_to",
    .help = "As `numpy.broadcast_to`.",
    TWI_SIGNATURE(tw_reshape_params, broadcast_args),
    .infer = infer_broadcast_to,
    .view = view_along_axes,
};

tw_op twi_op_sliding_window_view = {
    .name = "_sliding_window_view",
    .help = "As `numpy.lib.stride_tricks.sliding_window_view`.",
    TWI_SIGNATURE(tw_sliding_window_params, sliding_window_args),
    .infer = infer_sliding_window,
    .view = view_along_axes,
};
