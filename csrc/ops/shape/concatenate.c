// _concatenate, which is a copy for each input. Its state is the axis.
#include "ops/shape/concatenate.h"

#include <inttypes.h>

#include "base/promotion.h"
#include "call/infer.h"

static tw_status infer_concatenate(twi_call *call) {
  const twi_array *first = &call->inputs[0];
  int32_t *axis = TWI_STATE(call, int32_t);
  TWI_TRY(twi_resolve_axis(call->op->name, ((const tw_concatenate_params *)call->params)->axis,
                           first->ndim, axis));
  // As in NumPy, each meets the widest float by itself: int8 and uint8 need no more than float16.
  tw_dtype dtype = first->dtype;
  for (int64_t i = 0; i < call->variadic.count; i++) {
    if (twi_is_float(call->variadic.items[i].dtype)) dtype = call->variadic.items[i].dtype;
  }
  int64_t length = 0;
  for (int64_t i = 0; i < call->variadic.count; i++) {
    const tw_tensor *next = &call->variadic.items[i];
    bool fits = next->ndim == first->ndim;
    for (int32_t other = 0; fits && other < first->ndim; other++)
      fits = other == *axis || next->shape[other] == first->shape[other];
    if (!fits) {
      return TWI_FAIL(call, TW_VALUE_ERROR,
                      "arrays may differ only along axis %d, but the first has shape %s and "
                      "arrays[%" PRId64 "] %s",
                      *axis, twi_shape_text(first->shape, first->ndim).text, i,
                      twi_shape_text(next->shape, next->ndim).text);
    }
    if (__builtin_add_overflow(length, next->shape[*axis], &length))
      return TWI_FAIL(call, TW_VALUE_ERROR, "arrays are too long together along axis %d", *axis);
    dtype = twi_promote(dtype, next->dtype);
  }
  twi_add_output(call, dtype, first->ndim, first->shape)->shape[*axis] = length;
  return TW_OK;
}

static tw_status concatenate_on_cpu(twi_run *run) {
  const int32_t axis = *TWI_STATE_OF(run, int32_t);
  int64_t strides[TW_MAX_NDIM];
  twi_array_strides(run->outputs, strides);
  for (int64_t i = 0, start = 0; i < run->variadic.count; i++) {
    const twi_array input = twi_array_at(run->variadic, i);
    if (!input.count) continue;
    const twi_array place = twi_place_of(&input, run->outputs, strides, axis, start);
    TWI_TRY(twi_copy_or_clear(run, &place, &input));
    TWI_TRY(twi_check_interrupt(&run->team));
    start += input.shape[axis];
  }
  return TW_OK;
}

static const twi_arg args[] = {
    TWI_INPUT(arrays, TW_ARG_VARIADIC, "One or more, whose shapes differ only along `axis`."),
    TWI_PARAM(tw_concatenate_params, axis, INT, "0", "The axis along which they are joined.",
              .alias = "dim"),
    TWI_OUT_AND_REQ,
};

tw_op twi_op_concatenate = {
    .name = "_concatenate",
    .aliases = "_npi_concatenate",
    .help = "As `numpy.concatenate`.",
    TWI_SIGNATURE(tw_concatenate_params, args),
    .abilities = TWI_ADDS | TWI_WRITES_ANY_STRIDES,
    .infer = infer_concatenate,
    .cpu = concatenate_on_cpu,
};
