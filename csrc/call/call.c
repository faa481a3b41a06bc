// The start of binding: the checks that every operator's arguments go through.
#include "call/call.h"

#include <inttypes.h>

#include "call/device.h"
#include "call/library.h"
#include "call/params.h"
#include "call/plan.h"
#include "runtime/cpu_count.h"

static bool is_absent(const tw_tensor *tensor) {
  return tensor->dtype == TW_NO_DTYPE && !tensor->data;
}

static void set_absent(twi_array *array) { *array = (twi_array){0}; }

// Only a broadcast input can have more. The margin lets inference count its bytes in any dtype.
static const int64_t most_input_elements = INT64_C(1) << 56;

static TWI_COLD tw_status refuse_size(const twi_call *call, const twi_arg *arg,
                                      const twi_array *input) {
  return TWI_FAIL(call, TW_VALUE_ERROR, "%s of shape %s is too big", arg->name,
                  twi_shape_text(input->shape, input->ndim).text);
}

static TWI_COLD tw_status refuse_overlap(const twi_call *call, const char *name,
                                         const twi_array *array) {
  return TWI_FAIL(call, TW_VALUE_ERROR, "the elements of %s overlap each other: its strides are %s",
                  name, twi_shape_text(array->strides, array->ndim).text);
}

static TWI_COLD tw_status refuse_device(const twi_call *call, const char *first, const char *second,
                                        tw_device device) {
  return TWI_FAIL(call, TW_VALUE_ERROR, "%s is on %s but %s is on %s", first,
                  twi_device_text(call->device).text, second, twi_device_text(device).text);
}

TWI_INLINE tw_status adopt_input(const twi_call *call, const twi_arg *arg, twi_array *input,
                                 const tw_tensor *tensor) {
  const char *subject = call->op->name;
  TWI_TRY(
      twi_array_from_tensor(input, tensor, !(arg->flags & TW_ARG_SHAPE_ONLY), subject, arg->name));
  TWI_TRY(twi_resolve_device(&input->device, input->count ? input->data : NULL, subject));
  if (TWI_UNLIKELY(input->count > most_input_elements)) return refuse_size(call, arg, input);
  return TW_OK;
}

// They are checked here, and stay the caller's tensors, since there may be any number of them.
static TWI_COLD tw_status adopt_variadic(twi_call *call, const tw_tensor *inputs, int64_t count) {
  const int32_t first = call->op->input_count - 1;
  if (first < 0 || first >= TWI_MAX_INPUTS) __builtin_unreachable();  // tells the analyser
  if (!twi_is_present(&call->inputs[first])) return TW_OK;
  const twi_arg *arg = call->op->input_args[first];
  for (int64_t i = first + 1; i < count; i++) {
    twi_array input;
    TWI_TRY(adopt_input(call, arg, &input, &inputs[i]));
    if (!twi_same_device(call->device, input.device))
      return refuse_device(call, "one input", "another", input.device);
  }
  call->variadic = (twi_tensors){inputs + first, count - first};
  return TW_OK;
}

tw_status twi_adopt_inputs(twi_call *call, const tw_tensor *inputs, int64_t count, bool complete) {
  const tw_op *op = call->op;
  if (count < 0 || (count > op->input_count && !op->is_variadic) || (count && !inputs)) {
    return TWI_FAIL(call, TW_TYPE_ERROR, "takes at most %d input arrays, got %" PRId64,
                    op->input_count, count);
  }
  const char *first = NULL;
  for (int32_t i = 0; i < op->input_count; i++) {
    const twi_arg *arg = op->input_args[i];
    twi_array *input = &call->inputs[i];
    const bool given = i < count && !is_absent(&inputs[i]);
    if (op->plan && twi_is_present(&op->plan->fixed[i])) {
      if (given) return TWI_FAIL(call, TW_TYPE_ERROR, "%s is fixed in the plan", arg->name);
      *input = op->plan->fixed[i];
    } else if (given) {
      TWI_TRY(adopt_input(call, arg, input, &inputs[i]));
    } else {
      if (!arg->default_text && complete) return TWI_MISSING(call, arg->name);
      set_absent(input);
      call->step.input_dtypes[i] = TW_NO_DTYPE;
      continue;
    }
    call->step.input_dtypes[i] = input->dtype;
    if (!first) {
      first = arg->name;
      call->device = input->device;
    } else if (!twi_same_device(call->device, input->device) &&
               !(op->abilities & TWI_CROSSES_DEVICES)) {
      return refuse_device(call, first, arg->name, input->device);
    }
  }
  call->variadic = (twi_tensors){NULL, 0};
  return TWI_UNLIKELY(op->is_variadic) ? adopt_variadic(call, inputs, count) : TW_OK;
}

tw_status twi_open_call(twi_call *call, const tw_op *op, const void *params,
                        const tw_context *context) {
  TWI_TRY(twi_ready());
  if (!op) return twi_error(TW_VALUE_ERROR, NULL, "the operator is NULL");
  call->op = op;
  call->team = (twi_team){
      .isa = atomic_load_explicit(&twi_active_isa, memory_order_relaxed),
      .threads = atomic_load_explicit(&twi_thread_limit, memory_order_relaxed),
  };
  call->device = (tw_device){TW_NO_DEVICE, 0};
  call->packed = NULL;
  call->workspace_bytes = call->gpu_ns = 0;
  TWI_TRY(twi_adopt_context(call, context));
  if (!op->plan) {
    TWI_TRY(twi_adopt_params(call, params));
    return op->check ? op->check(call) : TW_OK;
  }
  if (params)
    return TWI_FAIL(call, TW_VALUE_ERROR, "a plan has its own parameters, so params must be NULL");
  call->params = op->defaults;
  call->packed = op->plan->packed;
  call->team.isa = op->plan->isa;
  return TW_OK;
}

tw_status twi_adopt_output(const twi_call *call, twi_array *output, const tw_tensor *tensor) {
  if (is_absent(tensor)) {
    set_absent(output);
    if (call->op->flags & TW_OP_OPTIONAL_OUTPUTS) return TW_OK;
    return TWI_MISSING(call, "out");
  }
  TWI_TRY(twi_array_from_tensor(output, tensor, true, call->op->name, "out"));
  if (output->strides && twi_may_overlap_itself(output)) return refuse_overlap(call, "out", output);
  return twi_resolve_device(&output->device, output->count ? output->data : NULL, call->op->name);
}

tw_status twi_match_output(const twi_call *call, const twi_array *output, const tw_spec *spec) {
  if (!twi_same_shape(output->shape, output->ndim, spec->shape, spec->ndim)) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "out must have shape %s, got %s",
                    twi_shape_text(spec->shape, spec->ndim).text,
                    twi_shape_text(output->shape, output->ndim).text);
  }
  if (output->dtype != spec->dtype) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "out must have dtype %s, got %s",
                    tw_dtype_name(spec->dtype), tw_dtype_name(output->dtype));
  }
  if (!twi_same_device(output->device, spec->device)) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "out must be on %s, but is on %s",
                    twi_device_text(spec->device).text, twi_device_text(output->device).text);
  }
  return TW_OK;
}

tw_status twi_measure_spec(const twi_call *call, tw_spec *spec) {
  int64_t count;
  if (!twi_count_elements(spec->shape, spec->ndim, spec->dtype, &count)) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "a %s array of shape %s is too big",
                    tw_dtype_name(spec->dtype), twi_shape_text(spec->shape, spec->ndim).text);
  }
  spec->bytes = count * twi_dtype_size(spec->dtype);
  return TW_OK;
}

tw_status twi_refuse_output_count(const twi_call *call, int64_t expected, int64_t count) {
  return TWI_FAIL(call, TW_VALUE_ERROR, "out must be %" PRId64 " array%s, got %" PRId64, expected,
                  expected == 1 ? "" : "s", count);
}

static TWI_COLD tw_status check_updated_inputs(const twi_call *call) {
  TWI_FOR_EACH_BIT(i, call->step.updated_inputs) {
    const twi_array *input = &call->inputs[i];
    const char *name = call->op->input_args[i]->name;
    if (call->op->plan && twi_is_present(&call->op->plan->fixed[i]))
      return TWI_FAIL(call, TW_VALUE_ERROR, "%s is fixed in the plan, and cannot be updated", name);
    if (input->strides && twi_may_overlap_itself(input)) return refuse_overlap(call, name, input);
  }
  return TW_OK;
}

tw_status twi_infer_call(twi_call *call, const tw_tensor *outputs, int64_t output_count) {
  // Too many outputs are refused below, once inference has said how many are right.
  const int64_t given = outputs ? twi_min(output_count, TWI_MAX_OUTPUTS) : 0;
  for (int64_t i = 0; i < TWI_MAX_OUTPUTS; i++) call->outputs[i].dtype = TW_NO_DTYPE;
  for (int64_t i = 0; i < given; i++) {
    TWI_TRY(twi_adopt_output(call, &call->outputs[i], &outputs[i]));
    if (call->device.type == TW_NO_DEVICE) call->device = call->outputs[i].device;
  }
  if (call->device.type == TW_NO_DEVICE) call->device = (tw_device){TW_CPU, 0};

  call->output_count = 0;
  call->abilities = call->op->abilities;
  call->strided_inputs = 0;
  call->widens_halves = false;
  call->step.updated_inputs = call->op->updated_inputs;
  call->step.scratch_bytes = call->step.work = 0;
  TWI_TRY(call->op->infer(call));
  if (call->step.updated_inputs) TWI_TRY(check_updated_inputs(call));

  if (outputs && output_count != call->output_count) {
    return twi_refuse_output_count(call, call->output_count, output_count);
  }
  for (int64_t i = 0; i < call->output_count; i++) {
    TWI_TRY(twi_measure_spec(call, &call->specs[i]));
    if (twi_is_present(&call->outputs[i]))
      TWI_TRY(twi_match_output(call, &call->outputs[i], &call->specs[i]));
  }
  return TW_OK;
}
