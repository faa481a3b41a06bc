// npx.sequence_mask, and its gradient, which masks the head with zeros.
#include <inttypes.h>

#include "call/infer.h"
#include "call/lengths.h"
#include "ops/indexing/cpu/sequence_mask.h"

enum { DATA, LENGTHS, OUTPUT_GRAD };

static tw_status check_axis(twi_call *call) {
  const int64_t axis = ((const tw_sequence_mask_params *)call->params)->axis;
  if (axis == 0 || axis == 1) return TW_OK;
  return TWI_FAIL(call, TW_VALUE_ERROR, "axis must be 0 or 1, got %" PRId64, axis);
}

static tw_status add_result(twi_call *call, tw_dtype dtype) {
  const tw_sequence_mask_params *p = call->params;
  const twi_array *data = &call->inputs[DATA];
  if (data->ndim < 2) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "data needs axes for time and the batch, got shape %s",
                    twi_shape_text(data->shape, data->ndim).text);
  }
  if (p->use_sequence_length == (int32_t)!twi_is_present(&call->inputs[LENGTHS])) {
    return TWI_FAIL(call, TW_VALUE_ERROR,
                    p->use_sequence_length
                        ? "use_sequence_length=True needs sequence_length"
                        : "use_sequence_length=False, but sequence_length is given");
  }
  TWI_TRY(twi_check_shape(call, LENGTHS, &data->shape[!p->axis], 1));
  twi_take_as(call, LENGTHS, TW_FLOAT64);
  *TWI_STATE(call, twi_masking) = (twi_masking){twi_lines_of(data, 1), p->axis == 1, 0};
  twi_add_output(call, dtype, data->ndim, data->shape);
  return TW_OK;
}

static tw_status infer_forward(twi_call *call) {
  const tw_dtype dtype = call->inputs[DATA].dtype;
  TWI_TRY(add_result(call, dtype));
  return twi_scalar_element(call, "value", ((const tw_sequence_mask_params *)call->params)->value,
                            dtype, &TWI_STATE(call, twi_masking)->value);
}

static tw_status infer_backward(twi_call *call) {
  const twi_array *data = &call->inputs[DATA];
  twi_take_as(call, OUTPUT_GRAD, twi_float_of(call, DATA));
  TWI_TRY(add_result(call, twi_float_of(call, DATA)));
  return twi_check_shape(call, OUTPUT_GRAD, data->shape, data->ndim);
}

static tw_status check_lengths(twi_run *run) {
  return twi_check_lengths(run, LENGTHS, twi_time_steps(TWI_STATE_OF(run, twi_masking)));
}

static tw_status mask(twi_run *run, const twi_array *source) {
  const twi_array *lengths = &run->inputs[LENGTHS];
  if (!twi_is_present(lengths) || !twi_is_present(source))
    return twi_copy_or_clear(run, run->outputs, source);
  return TWI_KERNEL(run->team.isa, twi_cpu_mask_sequences)(
      &run->team, TWI_STATE_OF(run, twi_masking), run->outputs, source->data,
      (const double *)lengths->data);
}

static tw_status forward_on_cpu(twi_run *run) { return mask(run, &run->inputs[DATA]); }
static tw_status backward_on_cpu(twi_run *run) { return mask(run, &run->inputs[OUTPUT_GRAD]); }

#define LENGTHS_INPUT                                      \
  TWI_OPTIONAL_INPUT(sequence_length, TW_ARG_KEEP_DOUBLES, \
                     "The steps that each sequence of the batch has. None means all.")
#define OPTIONS                                                                               \
  TWI_PARAM(tw_sequence_mask_params, use_sequence_length, BOOL, "None",                       \
            "If given, it must agree with `sequence_length`."),                               \
      TWI_PARAM(tw_sequence_mask_params, value, SCALAR, "0", "What the later steps become."), \
      TWI_PARAM(tw_sequence_mask_params, axis, INT, "0",                                      \
                "Which of the first two axes is time. The other is the batch."),              \
      TWI_OUT_AND_REQ

static const twi_arg forward_args[] = {TWI_INPUT(data, 0, "The sequences, of any dtype."),
                                       LENGTHS_INPUT, OPTIONS};
static const twi_arg backward_args[] = {TWI_INPUT(data, TW_ARG_SHAPE_ONLY, "The forward input."),
                                        LENGTHS_INPUT, TWI_HEAD(output_grad, 0), OPTIONS};

tw_op twi_op_sequence_mask_backward = {
    .name = "_backward_sequence_mask",
    .help = "The gradient of `sequence_mask`.",
    .outputs = "data",
    TWI_SIGNATURE(tw_sequence_mask_params, backward_args),
    .abilities = TWI_IN_PLACE,
    .check = check_axis,
    .infer = infer_backward,
    .check_data = check_lengths,
    .cpu = backward_on_cpu,
};

tw_op twi_op_sequence_mask = {
    .name = "sequence_mask",
    .module = "npx",
    .aliases = "_npx_sequence_mask SequenceMask",
    .help = "Replace the steps past each sequence's length with `value`.",
    TWI_SIGNATURE(tw_sequence_mask_params, forward_args),
    .abilities = TWI_IN_PLACE,
    .backward = &twi_op_sequence_mask_backward,
    .check = check_axis,
    .infer = infer_forward,
    .check_data = check_lengths,
    .cpu = forward_on_cpu,
};
