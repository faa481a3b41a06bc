// _pad.
#include "call/infer.h"
#include "ops/shape/padding.h"

TWI_DECLARE_KERNEL(twi_kernel, twi_cpu_pad);

// Neighbouring axes with no pads become one, and the innermost of those the unit.
static tw_status merge_axes(twi_call *call, const int64_t *before, twi_padding *padding) {
  const twi_array *input = &call->inputs[0];
  if ((uint32_t)input->ndim > TW_MAX_NDIM) __builtin_unreachable();  // tells the analyser
  padding->rank = 0;
  padding->unit = padding->rows = 1;
  for (int32_t i = input->ndim - 1; i >= 0; i--) {
    const twi_padded_axis axis = {input->shape[i], before[i], call->specs[0].shape[i]};
    twi_padded_axis *inner = padding->rank ? &padding->axes[padding->rank - 1] : NULL;
    if (inner) padding->rows *= axis.padded;
    if (axis.length == axis.padded && !inner) {
      padding->unit *= axis.length;
    } else if (axis.length == axis.padded && inner && inner->length == inner->padded) {
      inner->padded = inner->length *= axis.length;
    } else if (axis.length != 1 || axis.padded != 1) {
      if (padding->rank == TWI_MOST_PADDED_AXES)
        return TWI_FAIL(call, TW_VALUE_ERROR, "pad_width makes the result too big");
      padding->axes[padding->rank++] = axis;
    }
  }
  for (int end = 0; padding->rank && end < 2; end++) {
    const twi_padded_axis row = padding->axes[0];
    const int64_t start = end ? row.before + row.length : 0, stop = end ? row.padded : row.before;
    padding->ends[end] = twi_pad_run_at(row, padding->mode, start);
    padding->ends[end].count = twi_min(padding->ends[end].count, stop - start);
  }
  return TW_OK;
}

static tw_status infer_pad(twi_call *call) {
  const tw_pad_params *p = call->params;
  const twi_array *input = &call->inputs[0];
  if (p->pad_width.count == TW_INTS_NONE) return TWI_MISSING(call, "pad_width");
  if (p->pad_width.count != 2 * (int64_t)input->ndim) {
    return TWI_FAIL(call, TW_VALUE_ERROR,
                    "pad_width must list the starts and then the ends of %d axes, got %s",
                    input->ndim, twi_ints_text(p->pad_width).text);
  }
  const int64_t *widths = p->pad_width.values;
  tw_spec *spec = twi_add_output(call, input->dtype, input->ndim, input->shape);
  for (int32_t i = 0; i < input->ndim; i++) {
    const int64_t before = widths[i], after = widths[input->ndim + i];
    if (before < 0 || after < 0) {
      return TWI_FAIL(call, TW_VALUE_ERROR, "pad_width must not be negative, got %s",
                      twi_ints_text(p->pad_width).text);
    }
    if (!input->shape[i] && (before || after) && p->mode != TW_PAD_CONSTANT) {
      return TWI_FAIL(call, TW_VALUE_ERROR,
                      "axis %d of array is empty, so only mode='constant' can pad it", i);
    }
    spec->shape[i] = twi_add_saturated(twi_add_saturated(before, after), input->shape[i]);
    if (spec->shape[i] == INT64_MAX)
      return TWI_FAIL(call, TW_VALUE_ERROR, "pad_width makes axis %d too long", i);
  }
  twi_padding *padding = TWI_STATE(call, twi_padding);
  padding->mode = p->mode;
  padding->value = 0;
  if (p->mode == TW_PAD_CONSTANT) {
    TWI_TRY(twi_scalar_element(call, "constant_values", p->constant_values, input->dtype,
                               &padding->value));
  }
  TWI_TRY(twi_measure_spec(call, spec));
  padding->rank = 0;
  return input->count ? merge_axes(call, widths, padding) : TW_OK;
}

static tw_status pad_on_cpu(twi_run *run) { return TWI_KERNEL(run->team.isa, twi_cpu_pad)(run); }

static const twi_arg args[] = {
    TWI_INPUT(array, 0, "The array to extend, of any dtype."),
    TWI_PARAM(tw_pad_params, pad_width, INTS, "None",
              "What to add at the start of each axis, and then at the end of each."),
    TWI_PARAM(tw_pad_params, mode, ENUM, "constant", "What the pads hold, as in NumPy.",
              .choices = "constant reflect edge wrap symmetric"),
    TWI_PARAM(tw_pad_params, constant_values, SCALAR, "0", "The one value of constant pads."),
    TWI_OUT_AND_REQ,
};

tw_op twi_op_pad = {
    .name = "_pad",
    .help = "As `numpy.pad`.",
    TWI_SIGNATURE(tw_pad_params, args),
    .infer = infer_pad,
    .cpu = pad_on_cpu,
};
