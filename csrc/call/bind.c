// The end of binding: picks a checked call's kernel, and the arrays that must go through dense
// temporaries for that kernel to cope with them.
#include "call/call.h"
#include "call/device.h"
#include "call/workspace.h"

static bool has_nothing_to_write(const twi_call *call, int32_t req) {
  int64_t any_elements = 0;
  for (int64_t i = 0; i < call->output_count; i++) any_elements |= call->outputs[i].count;
  return !any_elements || req == TW_REQ_NULL;
}

TWI_INLINE bool crosses_devices(const twi_call *call) {
  if (!(call->abilities & TWI_CROSSES_DEVICES)) return false;
  const twi_array *source = &call->inputs[call->op->input_count - 1];
  return twi_is_present(source) && !twi_same_device(source->device, call->device);
}

static void widen_halves(tw_dtype *dtypes, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (twi_is_half(dtypes[i])) dtypes[i] = TW_FLOAT32;
  }
}

// A result is rounded to its dtype before it is added, so a kernel that writes another cannot add.
TWI_INLINE void settle_dtypes_and_req(twi_call *call) {
  twi_step *step = &call->step;
  if ((call->abilities & TWI_HALVES_AS_FLOAT32) || call->widens_halves) {
    widen_halves(step->input_dtypes, call->op->input_count);
    widen_halves(step->output_dtypes, call->output_count);
  }
  step->kernel_req = call->abilities & TWI_ADDS ? step->req : TW_REQ_WRITE;
  for (int64_t i = 0; step->kernel_req == TW_REQ_ADD && i < call->output_count; i++) {
    if (step->output_dtypes[i] != call->specs[i].dtype) step->kernel_req = TW_REQ_WRITE;
  }
}

// ---- Staging

TWI_INLINE bool is_read(const twi_call *call, int32_t index) {
  return twi_is_present(&call->inputs[index]) && call->step.input_dtypes[index] &&
         !(call->op->input_args[index]->flags & TW_ARG_SHAPE_ONLY);
}

TWI_INLINE bool has_readable_layout(const twi_call *call, int32_t index) {
  const twi_array *input = &call->inputs[index];
  return twi_is_dense(input) || (call->op->input_args[index]->flags & TW_ARG_ANY_STRIDES) ||
         ((call->strided_inputs >> index & 1) && twi_is_aligned(input));
}

static bool is_awkward_output(const twi_call *call, int64_t index) {
  const twi_array *output = &call->outputs[index];
  if (!twi_is_dense(output) && !(call->abilities & TWI_WRITES_ANY_STRIDES)) return true;
  for (int64_t earlier = 0; earlier < index; earlier++) {
    if (twi_may_overlap(output, &call->outputs[earlier])) return true;
  }
  // Of an output and an input that overlap, the smaller is the cheaper to stage.
  for (int32_t i = 0; i < call->op->input_count; i++) {
    const twi_array *input = &call->inputs[i];
    if (input->count > output->count && is_read(call, i) && twi_may_overlap(output, input))
      return true;
  }
  // There may be too many variadic inputs to stage, so the output gives way to them.
  for (int64_t i = 0; i < call->variadic.count; i++) {
    const twi_array input = twi_array_at(call->variadic, i);
    if (twi_may_overlap(output, &input)) return true;
  }
  return false;
}

static bool is_overwritten(const twi_call *call, int32_t index) {
  const twi_array *input = &call->inputs[index];
  for (int64_t i = 0; i < call->output_count; i++) {
    const twi_array *output = &call->outputs[i];
    if ((call->step.staged_outputs >> i & 1) || !twi_may_overlap(input, output)) continue;
    const bool may_be_it = (call->abilities & TWI_IN_PLACE) ||
                           (!twi_is_on_gpu(call) && (call->op->in_place[i] >> index & 1));
    if (!may_be_it || !twi_same_layout(input, output)) return true;
  }
  return false;
}

// An updated input that is staged changes only after the kernel has read the others.
static bool is_awkward_to_update(const twi_call *call, int32_t index) {
  for (int32_t i = 0; i < call->op->input_count; i++) {
    if (i != index && twi_may_overlap(&call->inputs[index], &call->inputs[i])) return true;
  }
  return false;
}

TWI_INLINE void choose_staging(twi_call *call, bool outputs_are_new) {
  twi_step *step = &call->step;
  int64_t bytes = twi_pad_to_line(step->scratch_bytes), work = step->work;
  for (int64_t i = 0; i < call->output_count; i++) {
    const twi_array *output = &call->outputs[i];
    work = twi_add_saturated(work, output->count);
    const bool is_direct = step->kernel_req == step->req &&
                           output->dtype == step->output_dtypes[i] &&
                           (outputs_are_new || !is_awkward_output(call, i));
    if (is_direct || !output->count) continue;
    step->staged_outputs |= 1u << i;
    bytes = twi_add_saturated(bytes, twi_temporary_bytes(output, step->output_dtypes[i]));
  }
  for (int32_t i = 0; i < call->op->input_count; i++) {
    const twi_array *input = &call->inputs[i];
    if (!is_read(call, i)) continue;
    work = twi_add_saturated(work, input->count);
    const bool is_direct = input->dtype == step->input_dtypes[i] && has_readable_layout(call, i) &&
                           (outputs_are_new || !is_overwritten(call, i)) &&
                           !((step->updated_inputs >> i & 1) && is_awkward_to_update(call, i));
    if (is_direct || (call->op->input_args[i]->flags & TW_ARG_VARIADIC)) continue;
    step->staged_inputs |= 1u << i;
    bytes = twi_add_saturated(bytes, twi_temporary_bytes(input, step->input_dtypes[i]));
  }
  step->workspace_bytes = bytes;
  step->work = work;
}

// ---- GPUs

static twi_array as_staged(twi_array array, bool is_staged, tw_dtype dtype) {
  if (!is_staged) return array;
  array.data = NULL;
  array.strides = NULL;
  array.dtype = dtype;
  return array;
}

// The launcher sees the arrays as it will in a run, but for their data.
static tw_status measure_gpu_scratch(twi_call *call, const twi_gpu_kernel *kernel) {
  twi_step *step = &call->step;
  twi_array inputs[TWI_MAX_INPUTS], outputs[TWI_MAX_OUTPUTS];
  for (int32_t i = 0; i < call->op->input_count; i++)
    inputs[i] = as_staged(call->inputs[i], step->staged_inputs >> i & 1, step->input_dtypes[i]);
  for (int32_t i = 0; i < step->output_count; i++)
    outputs[i] = as_staged(call->outputs[i], step->staged_outputs >> i & 1, step->output_dtypes[i]);
  twi_gpu_job job = twi_gpu_job_of(step);
  job.inputs = inputs;
  job.outputs = outputs;
  job.variadic = call->variadic;
  TWI_TRY(twi_cuda()->run(twi_queue_of(call), kernel, &job, &step->scratch_bytes));
  step->workspace_bytes =
      twi_add_saturated(step->workspace_bytes, twi_pad_to_line(step->scratch_bytes));
  return TW_OK;
}

// The GPU's kernel has abilities and scratch of its own, in place of those that `infer` gave.
static __attribute__((noinline)) tw_status bind_with_gpu(twi_call *call, bool outputs_are_new) {
  twi_step *step = &call->step;
  step->scratch_bytes = 0;
  if (crosses_devices(call)) {
    step->kernel = twi_transfer;
    step->kernel_req = step->req;
    step->work = TWI_LONG_RUN_WORK;
    return TW_OK;
  }
  const twi_gpu_kernel *kernel = twi_cuda_kernel(call->op);
  if (!kernel) return TWI_FAIL(call, TW_RUNTIME_ERROR, "there is no kernel for a GPU");
  step->kernel = twi_launch_on_gpu;
  for (int32_t i = 0; i < call->op->input_count; i++) {
    if (twi_is_present(&call->inputs[i])) step->check_data = NULL;
  }
  call->abilities = kernel->abilities;
  settle_dtypes_and_req(call);
  choose_staging(call, outputs_are_new);
  return kernel->abilities & TWI_GPU_SCRATCH ? measure_gpu_scratch(call, kernel) : TW_OK;
}

tw_status twi_bind_step(twi_call *call, int32_t req, bool outputs_are_new) {
  const tw_op *op = call->op;
  twi_step *step = &call->step;
  step->kernel = NULL;
  step->workspace_bytes = 0;
  if (has_nothing_to_write(call, req) || !twi_has_kernel(op)) return TW_OK;
  step->op = op;
  step->params = call->params;
  step->packed = call->packed;
  step->check_data = op->check_data;
  step->team = call->team;
  step->device = call->device;
  step->output_count = (int32_t)call->output_count;
  step->req = req == TW_REQ_ADD ? TW_REQ_ADD : TW_REQ_WRITE;
  step->staged_inputs = step->staged_outputs = 0;
  step->activation = TWI_IDENTITY;
  step->draws = call->specs[0].draws;
  if (twi_is_on_gpu(call) || TWI_UNLIKELY(crosses_devices(call)))
    return bind_with_gpu(call, outputs_are_new);
  step->kernel =
      op->cpu ? op->cpu : op->cpu_real[call->team.isa][step->output_dtypes[0] == TW_FLOAT64];
  settle_dtypes_and_req(call);
  choose_staging(call, outputs_are_new);
  return TW_OK;
}
