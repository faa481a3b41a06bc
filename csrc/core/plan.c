#include "core/plan.h"

#include <string.h>

#include "core/call.h"
#include "core/memory.h"
#include "cpu/copy.h"

// Hands out the plan's block in aligned parts. With no block yet, it only adds up their sizes.
typedef struct layout {
  char *block;
  int64_t used;
} layout;

static void *take(layout *memory, int64_t bytes, const void *contents) {
  char *part = memory->block ? memory->block + memory->used : NULL;
  if (part && contents && bytes) memcpy(part, contents, (size_t)bytes);
  const int64_t end = twi_add_saturated(memory->used, bytes);
  memory->used = twi_add_saturated(end, -end & (TWI_CACHE_LINE - 1));
  return part;
}

// Points `plan`, which starts with the caller's parameters and arrays, at parts of its own block.
static void move_into_block(tw_plan *plan, layout *memory) {
  take(memory, sizeof *plan, NULL);
  for (int32_t i = 0; i < plan->op.field_count; i++) {
    const twi_field_check *field = &plan->op.field_checks[i];
    tw_ints *ints = (tw_ints *)(plan->op.defaults + field->offset);
    if (field->kind != TW_KIND_INTS || ints->count <= 0) continue;
    ints->values = take(memory, twi_mul_saturated(ints->count, sizeof *ints->values), ints->values);
  }
  for (int32_t i = 0; i < plan->op.input_count; i++) {
    twi_array *array = &plan->fixed[i];
    if (!twi_is_present(array)) continue;
    const bool has_data = !(plan->op.input_args[i]->flags & TW_ARG_SHAPE_ONLY);
    array->shape = take(memory, array->ndim * (int64_t)sizeof *array->shape, array->shape);
    array->data = has_data ? take(memory, twi_array_bytes(array), NULL) : NULL;
    array->strides = NULL;
  }
}

static tw_status copy_and_pack(tw_plan *plan, twi_call *call) {
  for (int32_t i = 0; i < plan->op.input_count; i++) {
    if (plan->fixed[i].data) {
      TWI_TRY(TWI_KERNEL(plan->isa, twi_cpu_copy)(&call->team, &plan->fixed[i], &call->inputs[i],
                                                  TW_REQ_WRITE));
    }
    call->inputs[i] = plan->fixed[i];
  }
  return plan->op.pack ? plan->op.pack(call, &plan->packed) : TW_OK;
}

tw_status tw_plan_prepare(const tw_op *op, const void *params, const tw_tensor *fixed,
                          int64_t fixed_count, tw_plan **result) {
  twi_call call;
  TWI_TRY(twi_open_call(&call, op, params, NULL));
  if (!result || op->plan)
    return TWI_FAIL(&call, TW_VALUE_ERROR,
                    "a plan needs a place to go, and an operator that is not one");
  *result = NULL;
  TWI_TRY(twi_adopt_inputs(&call, fixed, fixed_count, false));
  if (call.device.type == TW_NO_DEVICE) call.device.type = TW_CPU;

  tw_plan borrowed = {.op = *op, .isa = call.team.isa};
  memcpy(borrowed.op.defaults, call.params, op->params_size);
  memcpy(borrowed.fixed, call.inputs, (size_t)op->input_count * sizeof *call.inputs);
  tw_plan measured = borrowed;
  layout size = {0};
  move_into_block(&measured, &size);
  tw_plan *plan = twi_allocate(size.used, op->name);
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
  if (plan) twi_free(plan->packed);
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
