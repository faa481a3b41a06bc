// A step of any operator is bound once and then runs, again and again, on memory that binding never
// saw.
#include "call/call.h"
#include "calls/call.h"
#include "check.h"

enum { CALLS = 12, RUNS = 2 };

// The same layout and elements in a new block, at the same place in a cache line.
static twi_array relocated(chance *from, twi_array array) {
  if (!twi_is_present(&array)) return (twi_array){0};
  if (!array.count) return array;
  const twi_extent extent = twi_array_extent(&array);
  char *block = keep(from, (int64_t)(extent.high - extent.low) + TWI_CACHE_LINE);
  block += (extent.low - (uintptr_t)block) % TWI_CACHE_LINE;
  memcpy(block, (const void *)extent.low, extent.high - extent.low);
  array.data = block + ((uintptr_t)array.data - extent.low);
  return array;
}

static tw_tensor tensor_of(twi_array array) {
  return (tw_tensor){array.data,  array.device,  array.ndim, array.dtype,
                     array.shape, array.strides, 0};
}

// Binds on copies of the tensors, which are then freed, as is all of the call but its step.
static void bind_on_copies(const random_call *call, const tw_parsed *parsed, twi_step *step) {
  chance copies = {0};
  tw_tensor inputs[MOST_INPUTS], outputs[MOST_OUTPUTS];
  for (int64_t i = 0; i < call->input_count; i++)
    inputs[i] = tensor_of(relocated(&copies, twi_array_at((twi_tensors){call->inputs, 0}, i)));
  for (int64_t i = 0; i < call->output_count; i++)
    outputs[i] = tensor_of(relocated(&copies, twi_array_at((twi_tensors){call->outputs, 0}, i)));
  twi_call *binding = keep(&copies, sizeof *binding);
  CHECK_OK(twi_begin_call(binding, call->op, tw_parsed_params(parsed), inputs, call->input_count,
                          tw_parsed_context(parsed)));
  CHECK_OK(twi_infer_call(binding, outputs, call->output_count));
  CHECK_OK(twi_bind_step(binding, binding->context->req, false));
  *step = binding->step;
  release_all(&copies);
}

static void run_on_copies(const random_call *call, const twi_step *step, const tw_context *context,
                          const random_call *expected) {
  twi_array inputs[MOST_INPUTS] = {{0}}, outputs[MOST_OUTPUTS];
  random_call result = *call;
  for (int64_t i = 0; i < call->input_count; i++) {
    inputs[i] = relocated(call->from, twi_array_at((twi_tensors){call->inputs, 0}, i));
    result.inputs[i] = tensor_of(inputs[i]);
  }
  const int64_t fixed = call->op->is_variadic ? call->op->input_count - 1 : call->input_count;
  for (int64_t i = 0; i < call->output_count; i++) {
    outputs[i] = relocated(call->from, twi_array_at((twi_tensors){call->outputs, 0}, i));
    result.outputs[i] = tensor_of(outputs[i]);
  }
  char *scratch = keep(call->from, step->workspace_bytes + TWI_CACHE_LINE);
  twi_run run = {.step = step,
                 .inputs = inputs,
                 .outputs = outputs,
                 .variadic = {result.inputs + fixed, call->input_count - fixed},
                 .scratch = scratch + -(uintptr_t)scratch % TWI_CACHE_LINE,
                 .context = context,
                 .team = step->team};
  CHECK_OK(twi_run_step(&run));
  const bool is_same = have_same_outputs(&result, expected);
  if (!is_same) print_call(call);
  CHECK(is_same);
}

// Whether the call was valid and had a kernel to run.
static bool replays(const tw_op *op, chance *from, bool adds) {
  random_call call = draw_call(from, op);
  call.context.req = adds ? TW_REQ_ADD : TW_REQ_WRITE;
  if (!draw_outputs(&call)) return false;
  scatter_tensors(&call);
  const random_call expected = dense_twin(&call);
  if (run_by_text(&expected) != TW_OK) return false;
  tw_parsed *parsed;
  CHECK_OK(tw_parse(op, call.keys, call.values, call.key_count, &call.context, &parsed));
  twi_step step;
  bind_on_copies(&call, parsed, &step);
  const twi_step before = step;
  for (int i = 0; step.kernel && i < RUNS; i++)
    run_on_copies(&call, &step, tw_parsed_context(parsed), &expected);
  CHECK(!memcmp(step.state, before.state, sizeof step.state));
  tw_parsed_free(parsed);
  return step.kernel;
}

int main(void) {
  for (int64_t i = 0; i < tw_op_count(); i++) {
    const tw_op *op = tw_op_at(i);
    if (!twi_has_kernel(op)) continue;
    int replayed = 0;
    for (uint64_t seed = 0; seed < CALLS; seed++) {
      chance from = {.state = seed, .room = small_rooms[seed % TWI_COUNT(small_rooms)]};
      replayed += replays(op, &from, seed % 3 == 2);
      release_all(&from);
    }
    fprintf(stderr, "%s: %d of %d calls replayed\n", op->name, replayed, CALLS);
    CHECK(replayed);
  }
  return 0;
}
