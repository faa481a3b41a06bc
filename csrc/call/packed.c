// The packed interface: three buffers become parameters, a context and tensors for the typed one.
#include "call/packed.h"

#include <string.h>

#include "base/memory.h"
#include "call/invoke.h"
#include "call/library.h"

typedef struct unpacked {
  tw_parsed keywords;
  const void *params;
  tw_tensor *inputs, *outputs;
  tw_tensor few[TWI_MAX_INPUTS + TWI_MAX_OUTPUTS];
} unpacked;

static tw_status read_text(tw_parsed *parsed, const tw_op *op, const char *text,
                           const tw_context *context) {
  // Among more keys than there can be arguments, one is sure to be refused.
  const char *keys[TWI_MAX_ARGS + 1], *values[TWI_MAX_ARGS + 1];
  int count = 0;
  for (; *text && count < TWI_COUNT(keys); count++) {
    keys[count] = text;
    values[count] = text += strlen(text) + 1;
    text += strlen(text) + 1;
  }
  return twi_parse(parsed, op, keys, values, count, context);
}

static void read_struct(char *params, const tw_op *op, const char *packed) {
  memcpy(params, packed, op->params_size);
  const int64_t *values = (const int64_t *)(packed + op->params_size);
  for (int32_t i = 0; i < op->field_count; i++) {
    if (op->field_checks[i].kind != TW_KIND_INTS) continue;
    tw_ints *ints = (tw_ints *)(params + op->field_checks[i].offset);
    ints->values = values;
    values += twi_max(ints->count, 0);
  }
}

// Whatever it returns, the caller calls `release`. The addresses may be NULL.
static tw_status unpack(unpacked *u, const tw_packed_call *call, const char *keywords,
                        const void *packed_addresses) {
  twi_list_store_init(&u->keywords.lists);
  u->inputs = u->few;
  TWI_TRY(twi_ready());
  if (!call || !call->op || !keywords || call->input_count < 0 || call->output_count < 0)
    return twi_error(TW_VALUE_ERROR, NULL, "a packed call needs an operator, keywords and counts");
  const tw_op *op = call->op;
  const tw_context context = {.size = sizeof context,
                              .req = call->req,
                              .training = call->training,
                              .default_float = call->default_float,
                              .seed = call->seed,
                              .offset = call->offset};
  if (call->is_text) {
    TWI_TRY(read_text(&u->keywords, op, keywords, &context));
  } else {
    u->keywords.context = context;
    if (!op->plan) read_struct(u->keywords.params, op, keywords);
  }
  u->params = op->plan ? NULL : u->keywords.params;

  const int64_t count = (int64_t)call->input_count + call->output_count;
  if (count > TWI_COUNT(u->few)) {
    u->inputs = twi_allocate(count * (int64_t)sizeof *u->inputs, op->name, "its list of tensors");
    if (!u->inputs) return TW_MEMORY_ERROR;
  }
  u->outputs = u->inputs + call->input_count;
  const tw_packed_layout *layout = (const tw_packed_layout *)(call + 1);
  void *const *addresses = (void *const *)packed_addresses;
  for (int64_t i = 0; i < count; i++)
    layout = twi_unpack_tensor(&u->inputs[i], layout, addresses ? addresses[i] : NULL);
  return TW_OK;
}

static tw_status release(unpacked *u, tw_status status) {
  twi_list_store_release(&u->keywords.lists);
  if (u->inputs != u->few) twi_free(u->inputs);
  return status;
}

tw_status tw_packed_run(const void *call, const void *keywords, const void *addresses) {
  const tw_packed_call *head = call;
  unpacked u;
  const tw_status status = unpack(&u, head, keywords, addresses);
  return release(&u, status ? status
                            : tw_run(head->op, u.params, u.inputs, head->input_count, u.outputs,
                                     head->output_count, &u.keywords.context));
}

tw_status tw_packed_infer(const void *call, const void *keywords, const void *addresses,
                          void *specs, int32_t capacity, int64_t *output_count) {
  const tw_packed_call *head = call;
  unpacked u;
  const tw_status status = unpack(&u, head, keywords, addresses);
  return release(&u, status ? status
                            : tw_infer(head->op, u.params, u.inputs, head->input_count, specs,
                                       capacity, output_count, &u.keywords.context));
}

tw_status tw_packed_bounds(const void *call, const void *keywords, int64_t *bounds,
                           int32_t capacity) {
  const tw_packed_call *head = call;
  unpacked u;
  tw_status status = unpack(&u, head, keywords, NULL);
  if (!status && (head->input_count != 1 || u.keywords.context.req != TW_REQ_WRITE))
    status = twi_error(TW_VALUE_ERROR, head->op->name, "bounds need one input, and no req");
  return release(&u, status ? status
                            : tw_bounds(head->op, u.params, u.inputs->shape, u.inputs->ndim, bounds,
                                        capacity));
}

tw_status tw_packed_prepare(const void *call, const void *keywords, const void *addresses,
                            tw_plan **plan) {
  if (plan) *plan = NULL;
  const tw_packed_call *head = call;
  unpacked u;
  const tw_status status = unpack(&u, head, keywords, addresses);
  return release(
      &u, status ? status : tw_plan_prepare(head->op, u.params, u.inputs, head->input_count, plan));
}
