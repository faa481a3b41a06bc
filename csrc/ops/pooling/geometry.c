// From a pooling's arguments to a twi_pooling.
#include "ops/pooling/geometry.h"

#include <inttypes.h>

#include "base/cast.h"
#include "call/spatial.h"
#include "ops/pooling/phases.h"

enum { DATA };

// Small enough that a window's bounds can be added up without overflow.
static const int64_t longest_padded_axis = INT64_C(1) << 60;

static tw_status check_p_value(const twi_call *call) {
  const int64_t power = ((const tw_pooling_params *)call->params)->p_value;
  if (power == TW_NO_INT)
    return TWI_FAIL(call, TW_VALUE_ERROR, "p_value must be 1, 2 or 3 for 'lp', got None");
  if (power < 1 || power > 3)
    return TWI_FAIL(call, TW_VALUE_ERROR, "p_value must be 1, 2 or 3, got %" PRId64, power);
  return TW_OK;
}

tw_status twi_check_pooling(twi_call *call) {
  const tw_pooling_params *p = call->params;
  if (p->pool_type == TW_POOL_LP) TWI_TRY(check_p_value(call));
  if (p->global_pool) return TW_OK;
  if (p->kernel.count == TW_INTS_NONE)
    return TWI_FAIL(call, TW_MISSING_ERROR, "kernel is required, unless global_pool is True");
  TWI_TRY(twi_check_at_least(call, "kernel", &p->kernel, 1));
  TWI_TRY(twi_check_at_least(call, "stride", &p->stride, 1));
  TWI_TRY(twi_check_at_least(call, "dilate", &p->dilate, 1));
  TWI_TRY(twi_check_at_least(call, "pad", &p->pad, 0));
  for (int64_t i = 0; p->pooling_convention == TW_POOLING_SAME && i < twi_ints_count(&p->pad);
       i++) {
    if (twi_ints_values(&p->pad)[i]) {
      return TWI_FAIL(call, TW_VALUE_ERROR, "pad must be 0 with pooling_convention='same', got %s",
                      twi_ints_text(p->pad).text);
    }
  }
  return TW_OK;
}

// ---- Geometry

// `overhang` is by how much the kernel, before it was clamped, exceeds the padded axis.
static int64_t count_windows(const twi_window_axis *axis, int32_t convention, int64_t overhang) {
  const int64_t room = twi_max(-overhang, 0);
  if (convention == TW_POOLING_VALID) return twi_whole_strides(axis, room) + 1;
  if (convention == TW_POOLING_SAME)
    return axis->size ? twi_whole_strides(axis, axis->size - 1) + 1 : 0;
  const int64_t last = twi_whole_strides(axis, room + axis->stride - 1);
  return last + (convention == TW_POOLING_FULL || twi_window_start(axis, last) < axis->size);
}

static tw_status measure_axis(const twi_call *call, int32_t index, int64_t size,
                              twi_window_axis *axis) {
  const tw_pooling_params *p = call->params;
  if (p->global_pool) {
    *axis = (twi_window_axis){size, twi_max(size, 1), twi_max(size, 1), 0, 1, 0, 1};
    return TW_OK;
  }
  const int32_t rank = call->inputs[DATA].ndim - 2, convention = p->pooling_convention;
  const int64_t dilate = twi_entry(&p->dilate, index, 1);
  *axis = (twi_window_axis){
      .size = size,
      .kernel =
          twi_add_saturated(twi_mul_saturated(twi_entry(&p->kernel, index, 1) - 1, dilate), 1),
      .stride = twi_entry(&p->stride, index, 1),
      .pad = twi_entry(&p->pad, index, 0),
      .end_pad = twi_entry(&p->pad, p->pad.count > rank ? rank + index : index, 0),
      .dilate = 1,
  };
  const int64_t padded = twi_add_saturated(size, twi_add_saturated(axis->pad, axis->end_pad));
  if (padded > longest_padded_axis) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "an axis of size %" PRId64 " with pad=%s is too long",
                    size, twi_ints_text(p->pad).text);
  }
  const int64_t overhang = axis->kernel - padded;
  if (convention == TW_POOLING_VALID ? overhang > 0
                                     : convention == TW_POOLING_CEIL && overhang >= axis->stride) {
    return TWI_FAIL(call, TW_VALUE_ERROR,
                    "kernel=%s%s%s does not fit spatial axis %d, of size %" PRId64
                    " with its padding",
                    twi_ints_text(p->kernel).text, dilate > 1 ? " with dilate=" : "",
                    dilate > 1 ? twi_ints_text(p->dilate).text : "", index, padded);
  }
  twi_clamp_axis(axis);
  axis->windows = count_windows(axis, convention, overhang);
  if (dilate > 1) {
    axis->kernel -= (axis->kernel - 1) % dilate;  // to its last cell, if it was clamped
    if (axis->kernel > 1) axis->dilate = dilate;
  }
  twi_clamp_axis(axis);
  return TW_OK;
}

static bool is_pooled_whole(const twi_window_axis *axis) {
  return axis->windows == 1 && !axis->pad && axis->kernel == axis->size && axis->dilate == 1;
}

static bool is_left_alone(const twi_window_axis *axis) {
  return axis->kernel == 1 && axis->stride == 1 && !axis->pad && axis->windows == axis->size;
}

// Adds the next axis inwards, in the form that leaves kernels the fewest and longest loops.
static void append_axis(twi_pooling *pooling, int32_t *count, twi_window_axis axis) {
  twi_window_axis *axes = pooling->axes;
  if (is_left_alone(&axis) && (!*count || axis.size == 1)) {
    pooling->planes *= axis.size;
  } else if (*count && is_pooled_whole(&axes[2]) && is_pooled_whole(&axis)) {
    axes[2].size = axes[2].kernel = axes[2].stride = axes[2].size * axis.size;
  } else {
    axes[0] = axes[1];
    axes[1] = axes[2];
    axes[2] = axis;
    ++*count;
  }
}

static tw_status check_ranks(const twi_call *call) {
  const tw_pooling_params *p = call->params;
  const int32_t rank = call->inputs[DATA].ndim - 2;
  TWI_TRY(twi_check_spatial_rank(call, p->layout));
  if (p->global_pool) return TW_OK;
  if (!p->kernel.count) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "kernel must have %d entr%s, got none", rank,
                    rank == 1 ? "y" : "ies");
  }
  TWI_TRY(twi_check_entry_count(call, "kernel", &p->kernel));
  TWI_TRY(twi_check_entry_count(call, "stride", &p->stride));
  TWI_TRY(twi_check_entry_count(call, "dilate", &p->dilate));
  return p->pad.count == 2 * (int64_t)rank ? TW_OK : twi_check_entry_count(call, "pad", &p->pad);
}

static bool may_have_empty_window(const twi_pooling *pooling) {
  for (const twi_window_axis *axis = pooling->axes; axis < pooling->axes + 3; axis++) {
    if (axis->dilate > axis->size || !twi_span_length(twi_window_cells(axis, 0)) ||
        !twi_span_length(twi_window_cells(axis, axis->windows - 1))) {
      return true;
    }
  }
  return false;
}

// The float kernels are much the faster, so they serve the integers that a float holds exactly. But
// for a window with no cell they give -inf, which no integer dtype has.
static tw_dtype dtype_to_compare(const twi_pooling *pooling, tw_dtype dtype) {
  if (twi_is_float(dtype) || twi_dtype_bits(dtype) == 64) return dtype;
  return may_have_empty_window(pooling) ? TW_INT64
         : twi_dtype_bits(dtype) == 32  ? TW_FLOAT64
                                        : TW_FLOAT32;
}

tw_status twi_describe_pooling(twi_call *call, twi_pooling *pooling, int64_t *shape,
                               int64_t *count) {
  TWI_TRY(check_ranks(call));
  const tw_pooling_params *p = call->params;
  const twi_array *data = &call->inputs[DATA];
  const bool channels_last = p->layout >= TW_NWC;
  if (!twi_count_elements(data->shape, data->ndim, TW_INT64, count)) {  // it can be, if it is empty
    return TWI_FAIL(call, TW_VALUE_ERROR, "data of shape %s is too big",
                    twi_shape_text(data->shape, data->ndim).text);
  }
  const int32_t first = channels_last ? 1 : 2, channel_axis = channels_last ? data->ndim - 1 : 1;
  shape[0] = data->shape[0];
  shape[channel_axis] = data->shape[channel_axis];

  pooling->planes = channels_last ? shape[0] : shape[0] * shape[1];
  pooling->channels = channels_last ? shape[channel_axis] : 1;
  pooling->power = p->pool_type == TW_POOL_LP ? (int32_t)p->p_value : 1;
  pooling->type = p->pool_type == TW_POOL_LP && p->p_value == 1 ? TW_POOL_SUM : p->pool_type;
  pooling->counts_padding = p->count_include_pad != 0;
  for (int i = 0; i < 3; i++) pooling->axes[i] = (twi_window_axis){1, 1, 1, 0, 1, 0, 1};
  for (int32_t i = 0, kept = 0; i < data->ndim - 2; i++) {
    twi_window_axis axis;
    TWI_TRY(measure_axis(call, i, data->shape[first + i], &axis));
    shape[first + i] = axis.windows;
    append_axis(pooling, &kept, axis);
  }
  pooling->dtype = pooling->type == TW_POOL_MAX ? dtype_to_compare(pooling, data->dtype)
                                                : twi_float_of(call, DATA);
  pooling->lowest = twi_integer_lowest(data->dtype);
  twi_take_as(call, DATA, pooling->dtype);
  if (!twi_count_elements(shape, data->ndim, TW_INT64, count)) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "a result of shape %s is too big",
                    twi_shape_text(shape, data->ndim).text);
  }
  if (twi_is_dilated(pooling) && *count && twi_phase_count(pooling) > TWI_MOST_PHASES) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "the entries of dilate=%s multiply to more than %d",
                    twi_ints_text(p->dilate).text, TWI_MOST_PHASES);
  }
  return TW_OK;
}
