#include "call/plan.h"

#include <string.h>

#include "base/memory.h"
#include "call/call.h"
#include "call/device.h"

// Hands out the plan's block in aligned parts. With no block yet, it only adds up their sizes.
typedef struct layout {
  char *block;
  int64_t used;
} layout;

static void *take(layout *memory, int64_t bytes, const void *contents) {
  char *part = memory->block ? memory->block + memory->used : NULL;
  if (part && contents && bytes) memcpy(part, contents, (size_t)bytes);
  memory->used = twi_add_saturated(memory->used, twi_pad_to_line(bytes));
  return part;
}

static bool has_data(const tw_plan *plan, int32_t input) {
  return twi_is_present(&plan->fixed[input]) &&
         !(plan->op.input_args[input]->flags & TW_ARG_SHAPE_ONLY);
}

// Points `plan`, which starts with the caller's parameters and arrays, at parts of its own block.
static void move_into_block(tw_plan *plan, layout *memory) {
  take(memory, sizeof *plan, NULL);
  for (int32_t i = 0; i < plan->op.field_count; i++) {
    const twi_field_check *field = &plan->op.field_checks[i];
    tw_ints *ints = (tw_ints *)(plan->op.defaults + field->offset);
    if (field->kind != TW_KIND_INTS || ints->count <= 0) continue;
    ints->values = take(memory, ints->count * (int64_t)sizeof *ints->values, ints->values);
  }
  for (int32_t i = 0; i < plan->op.input_count; i++) {
    twi_array *array = &plan->fixed[i];
    if (!twi_is_present(array)) continue;
    const bool is_in_block = has_data(plan, i) && array->device.type == TW_CPU;
    array->shape = take(memory, array->ndim * (int64_t)sizeof *array->shape, array->shape);
    array->data = is_in_block ? take(memory, twi_array_bytes(array), NULL) : NULL;
    array->strides = NULL;
  }
}

static tw_status copy_input(twi_call *call, twi_array *copy, const twi_array *original) {
  call->device = copy->device;
  const twi_queue queue = twi_queue_of(call);
  if (!twi_is_on_gpu(call))
    return twi_copy_on_device(&call->team, queue, copy, original, TW_REQ_WRITE);
  TWI_TRY(twi_cuda()->synchronize(queue));  // there is no stream to say what the original waits for
  TWI_TRY(twi_cuda()->allocate(queue, twi_array_bytes(copy), (void **)&copy->data));
  TWI_TRY(twi_copy_on_device(&call->team, queue, copy, original, TW_REQ_WRITE));
  return twi_cuda()->synchronize(queue);
}

// A kernel that needs float32 for half floats packs float32 copies of them, which go afterwards.
static tw_status pack(tw_plan *plan, twi_call *call) {
  void *widened[TWI_MAX_INPUTS] = {0};
  tw_status status = TW_OK;
  for (int32_t i = 0; i < plan->op.input_count && !status; i++) {
    twi_array *input = &call->inputs[i];
    if (!(plan->op.abilities & TWI_HALVES_AS_FLOAT32) || !twi_is_half(input->dtype)) continue;
    input->dtype = TW_FLOAT32;
    input->data = widened[i] = twi_allocate(twi_array_bytes(input), plan->op.name, "a plan");
    status = input->data ? copy_input(call, input, &plan->fixed[i]) : TW_MEMORY_ERROR;
  }
  if (!status) status = plan->op.pack(call, &plan->packed);
  for (int32_t i = 0; i < plan->op.input_count; i++) twi_free(widened[i]);
  return status;
}

static tw_status copy_and_pack(tw_plan *plan, twi_call *call) {
  for (int32_t i = 0; i < plan->op.input_count; i++) {
    if (has_data(plan, i) && plan->fixed[i].count)
      TWI_TRY(copy_input(call, &plan->fixed[i], &call->inputs[i]));
    call->inputs[i] = plan->fixed[i];
  }
  // A GPU's kernels read the weights as they are.
  return plan->op.pack && !twi_is_on_gpu(call) ? pack(plan, call) : TW_OK;
}

tw_status tw_plan_prepare(const tw_op *op, const void *params, const tw_tensor *fixed,
                          int64_t fixed_count, tw_plan **result) {
  if (result) *result = NULL;
  twi_call call;
  TWI_TRY(twi_open_call(&call, op, params, NULL));
  if (!result || op->plan)
    return TWI_FAIL(&call, TW_VALUE_ERROR,
                    "a plan needs a place to go, and an operator that is not one");
  TWI_TRY(twi_adopt_inputs(&call, fixed, fixed_count, false));
  for (int32_t i = 0; i < op->input_count; i++) {
    const twi_arg *arg = op->input_args[i];
    if (twi_is_present(&call.inputs[i]) && (arg->flags & TW_ARG_VARIADIC))
      return TWI_FAIL(&call, TW_VALUE_ERROR, "%s cannot be fixed in a plan", arg->name);
  }
  if (call.device.type == TW_NO_DEVICE) call.device.type = TW_CPU;

  tw_plan borrowed = {.op = *op, .isa = call.team.isa};
  memcpy(borrowed.op.defaults, call.params, op->params_size);
  memcpy(borrowed.fixed, call.inputs, (size_t)op->input_count * sizeof *call.inputs);
  tw_plan measured = borrowed;
  layout size = {0};
  move_into_block(&measured, &size);
  tw_plan *plan = twi_allocate(size.used, op->name, "a plan");
  if (!plan) return TW_MEMORY_ERROR;
  *plan = borrowed;
  plan->op.plan = plan;
  move_into_block(plan, &(layout){(char *)plan, 0});

  const tw_status status = copy_and_pack(plan, &call);
  if (status == TW_OK) {
    *result = plan;
  } else {
    tw_plan_free(plan);
  }
  return status;
}

void tw_plan_free(tw_plan *plan) {
  if (!plan) return;
  for (int32_t i = 0; i < plan->op.input_count; i++) {
    const twi_array *array = &plan->fixed[i];
    if (!array->data || array->device.type != TW_CUDA) continue;
    // Runs may be waiting on any stream. If the GPU has failed, its memory is gone already.
    if (tw_cuda_synchronize(array->device.id) == TW_OK)
      tw_cuda_free(array->device.id, array->data, twi_array_bytes(array), NULL);
  }
  twi_free(plan->packed);
  twi_free(plan);
}

const tw_op *tw_plan_op(const tw_plan *plan) { return plan ? &plan->op : NULL; }

tw_tensor tw_plan_input(const tw_plan *plan, int64_t index) {
  if (!plan || index < 0 || index >= plan->op.input_count) return (tw_tensor){0};
  const twi_array *array = &plan->fixed[index];
  return (tw_tensor){array->data, array->device, array->ndim, array->dtype, array->shape, NULL, 0};
}

tw_status tw_plan_run(const tw_plan *plan, const tw_tensor *inputs, int64_t input_count,
                      const tw_tensor *outputs, int64_t output_count, const tw_context *context) {
  return tw_run(tw_plan_op(plan), NULL, inputs, input_count, outputs, output_count, context);
}

tw_status tw_plan_infer(const tw_plan *plan, const tw_tensor *inputs, int64_t input_count,
                        tw_spec *specs, int64_t capacity, int64_t *output_count,
                        const tw_context *context) {
  return tw_infer(tw_plan_op(plan), NULL, inputs, input_count, specs, capacity, output_count,
                  context);
}

tw_status tw_plan_workspace_size(const tw_plan *plan, const tw_tensor *inputs, int64_t input_count,
                                 const tw_tensor *outputs, int64_t output_count, int64_t *bytes,
                                 const tw_context *context) {
  return tw_workspace_size(tw_plan_op(plan), NULL, inputs, input_count, outputs, output_count,
                           bytes, context);
}
