#include "call.h"

#include <inttypes.h>

#include "../check.h"
#include "samples.h"
#include "vary.h"

int64_t find_arg(const tw_op *op, const char *name) {
  int64_t index = tw_op_number(op, TW_OP_ARG_COUNT) - 1;
  while (index >= 0 && strcmp(tw_arg_text(op, index, TW_ARG_NAME), name)) index--;
  return index;
}

void set_keyword(random_call *call, const char *name, const char *text) {
  if (tw_arg_number(call->op, find_arg(call->op, name), TW_ARG_OFFSET) < 0) return;
  int64_t place = 0;
  while (place < call->key_count && strcmp(call->keys[place], name)) place++;
  if (place == MOST_KEYWORDS) return;
  call->key_count += place == call->key_count;
  call->keys[place] = name;
  call->values[place] = strcpy(keep(call->from, (int64_t)strlen(text) + 1), text);
}

// The argument that takes input `place`.
static int64_t input_arg(const tw_op *op, int64_t place) {
  place = twi_min(place, tw_op_number(op, TW_OP_INPUT_COUNT) - 1);
  int64_t index = tw_op_number(op, TW_OP_ARG_COUNT) - 1;
  while (index > 0 && tw_arg_number(op, index, TW_ARG_INPUT) != place) index--;
  return index;
}

static const char *input_name(const tw_op *op, int64_t place) {
  return tw_arg_text(op, input_arg(op, place), TW_ARG_NAME);
}

uint32_t inputs_with(const random_call *call, int64_t flags) {
  uint32_t bits = 0;
  for (int32_t i = 0; i < call->input_count; i++) {
    if (tw_arg_number(call->op, input_arg(call->op, i), TW_ARG_FLAGS) & flags) bits |= 1u << i;
  }
  return bits;
}

void set_input(random_call *call, const char *name, tw_tensor tensor) {
  int64_t place = tw_arg_number(call->op, find_arg(call->op, name), TW_ARG_INPUT);
  if (place < 0) return;
  if (call->inputs[place].dtype && inputs_with(call, TW_ARG_VARIADIC) >> place & 1)
    place = call->input_count++;
  CHECK(place < MOST_INPUTS);
  call->inputs[place] = tensor;
}

static random_call blank_call(chance *from, const tw_op *op) {
  const int64_t input_count = tw_op_number(op, TW_OP_INPUT_COUNT);
  CHECK(input_count <= MOST_INPUTS);
  return (random_call){.from = from, .op = op, .input_count = input_count};
}

// The operator whose TW_OP_BACKWARD or TW_OP_RECORDING is `op`, or NULL.
static const tw_op *forward_of(const tw_op *op, int32_t relation) {
  for (int64_t i = 0; i < tw_op_count(); i++) {
    if (!strcmp(tw_op_text(tw_op_at(i), relation), name_of(op))) return tw_op_at(i);
  }
  return NULL;
}

// Matches arguments by name, as npx.vjp does. A hostile record is sometimes not a real one.
static random_call draw_backward(chance *from, const tw_op *backward, const tw_op *op) {
  const char *recording = tw_op_text(op, TW_OP_RECORDING);
  random_call forward = draw_call(from, *recording ? tw_op_find(recording) : op);
  random_call call = blank_call(from, backward);
  call.context = forward.context;
  call.is_exact = forward.is_exact, call.sets_elements = true;
  for (int64_t i = 0; i < forward.key_count; i++)
    set_keyword(&call, forward.keys[i], forward.values[i]);
  for (int64_t i = 0; i < forward.input_count; i++)
    set_input(&call, input_name(op, i), forward.inputs[i]);
  for (int64_t i = 0; i < tw_op_number(backward, TW_OP_ARG_COUNT); i++) {
    if (find_arg(op, tw_arg_text(backward, i, TW_ARG_NAME)) < 0) vary_keyword(&call, i);
  }
  if (!draw_outputs(&forward)) return call;
  if (*recording && !(from->is_hostile && one_in(from, 4))) run_by_text(&forward);
  if (*recording) {
    const tw_tensor record = forward.outputs[--forward.output_count];
    if (!one_in(from, 4)) set_input(&call, "record", record);
  }
  const char *names = tw_op_text(op, TW_OP_OUTPUTS);
  for (int64_t i = 0; i < forward.output_count; i++, names += strcspn(names, " ") + 1) {
    const tw_tensor *output = &forward.outputs[i];
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(names, " "), names);
    set_input(&call, name, *output);
    if (one_in(from, 8)) continue;
    const tw_dtype dtype = one_in(from, 4) ? draw_dtype(from) : output->dtype;
    set_input(&call, strcat(name, "_grad"), draw_tensor(from, dtype, output->ndim, output->shape));
  }
  return call;
}

random_call draw_call(chance *from, const tw_op *op) {
  const tw_op *forward = forward_of(op, TW_OP_BACKWARD);
  if (forward) return draw_backward(from, op, forward);
  forward = forward_of(op, TW_OP_RECORDING);
  random_call call = blank_call(from, op);
  tw_context_init(&call.context, sizeof call.context);
  call.context.training = (int32_t)pick(from, 2);
  call.context.default_float = one_in(from, 4) ? TW_FLOAT64 : TW_FLOAT32;
  call.context.seed = tw_int(pick(from, 4));
  call.context.offset = one_in(from, 8) ? INT64_MAX - pick(from, 64) : pick(from, 64);
  // An operator with no tensors at all needs no Case.
  if (call.input_count || *tw_op_text(op, TW_OP_OUTPUTS))
    fill_from_sample(&call, forward ? forward : op);
  vary_call(&call);
  return call;
}

bool draw_outputs(random_call *call) {
  tw_spec specs[MOST_OUTPUTS];
  int64_t count;
  if (tw_invoke_infer(name_of(call->op), call->keys, call->values, call->key_count, call->inputs,
                      call->input_count, specs, MOST_OUTPUTS, &count, &call->context) ||
      count > MOST_OUTPUTS)
    return false;
  for (int64_t i = 0; i < count; i++) {
    call->outputs[i] = draw_tensor(call->from, specs[i].dtype, specs[i].ndim, specs[i].shape);
    if (count_of(&call->outputs[i]) > MOST_ELEMENTS) return false;
  }
  call->output_count = count;
  return true;
}

void scatter_tensors(random_call *call) {
  const uint32_t updated = inputs_with(call, TW_ARG_UPDATED);
  for (int32_t i = 0; i < call->input_count; i++) {
    if (pick(call->from, 2))
      call->inputs[i] = scattered_copy(call->from, &call->inputs[i], !(updated >> i & 1));
  }
  for (tw_tensor *output = call->outputs; output < call->outputs + call->output_count; output++) {
    if (pick(call->from, 2)) *output = scattered_copy(call->from, output, false);
  }
}

random_call dense_twin(const random_call *call) {
  random_call twin = *call;
  for (int32_t i = 0; i < call->input_count; i++)
    twin.inputs[i] = dense_copy(call->from, &call->inputs[i]);
  for (int64_t i = 0; i < call->output_count; i++)
    twin.outputs[i] = dense_copy(call->from, &call->outputs[i]);
  return twin;
}

bool have_same_outputs(const random_call *a, const random_call *b) {
  for (int64_t i = 0; i < a->output_count; i++) {
    if (!have_same_elements(&a->outputs[i], &b->outputs[i])) return false;
  }
  TWI_FOR_EACH_BIT(i, inputs_with(a, TW_ARG_UPDATED)) {
    if (!have_same_elements(&a->inputs[i], &b->inputs[i])) return false;
  }
  return true;
}

void assign_outputs(const random_call *target, const random_call *source) {
  for (int64_t i = 0; i < source->output_count; i++)
    assign(&target->outputs[i], &source->outputs[i]);
  TWI_FOR_EACH_BIT(i, inputs_with(source, TW_ARG_UPDATED)) {
    assign(&target->inputs[i], &source->inputs[i]);
  }
}

static void print_sizes(const char *label, const int64_t *sizes, int32_t count) {
  fprintf(stderr, ", %s", label);
  for (int32_t i = 0; i < count; i++) fprintf(stderr, " %" PRId64, sizes[i]);
}

static void print_tensor(const char *name, const tw_tensor *tensor) {
  if (!tw_dtype_name(tensor->dtype)) return;
  fprintf(stderr, "  %s: %s at %p + %" PRIu64, name, tw_dtype_name(tensor->dtype), tensor->data,
          tensor->byte_offset);
  print_sizes("shape", tensor->shape, tensor->ndim);
  if (tensor->strides) print_sizes("strides", tensor->strides, tensor->ndim);
  fprintf(stderr, "\n");
}

void print_call(const random_call *call) {
  fprintf(stderr, "%s on %s, with req %d, training %d and default float %s\n", name_of(call->op),
          tw_get_isa(), call->context.req, call->context.training,
          tw_dtype_name(call->context.default_float));
  for (int64_t i = 0; i < call->key_count; i++)
    fprintf(stderr, "  %s=%s\n", call->keys[i], call->values[i]);
  for (int32_t i = 0; i < call->input_count; i++)
    print_tensor(input_name(call->op, i), &call->inputs[i]);
  for (int64_t i = 0; i < call->output_count; i++) print_tensor("out", &call->outputs[i]);
}

tw_status run_by_text(const random_call *call) {
  return tw_invoke(name_of(call->op), call->keys, call->values, call->key_count, call->inputs,
                   call->input_count, call->outputs, call->output_count, &call->context);
}

static tw_status parse(const random_call *call, tw_parsed **parsed) {
  return tw_parse(call->op, call->keys, call->values, call->key_count, &call->context, parsed);
}

// The workspace has exactly the size asked for, and holds NaNs.
static tw_status run_typed(const random_call *call, const void *params, tw_context context) {
  const tw_op *op = call->op;
  TWI_TRY(tw_workspace_size(op, params, call->inputs, call->input_count, call->outputs,
                            call->output_count, &context.workspace_bytes, &context));
  const size_t bytes = (size_t)context.workspace_bytes;
  if (bytes && bytes < 64 * MOST_ELEMENTS) context.workspace = memset(malloc(bytes), 0xff, bytes);
  const tw_status status = tw_run(op, params, call->inputs, call->input_count, call->outputs,
                                  call->output_count, &context);
  free(context.workspace);
  return status;
}

tw_status run_in_workspace(const random_call *call) {
  tw_parsed *parsed;
  TWI_TRY(parse(call, &parsed));
  const tw_status status = run_typed(call, tw_parsed_params(parsed), *tw_parsed_context(parsed));
  tw_parsed_free(parsed);
  return status;
}

// Copies the inputs that the plan takes, or else those that it leaves, into their places.
static void select_inputs(const random_call *call, uint32_t fixed, bool are_fixed,
                          tw_tensor *inputs) {
  fixed &= ~inputs_with(call, TW_ARG_UPDATED | TW_ARG_VARIADIC);
  for (int32_t i = 0; i < call->input_count; i++) {
    if ((fixed >> i & 1) == are_fixed) inputs[i] = call->inputs[i];
  }
}

tw_status prepare_plan(random_call *call, uint32_t fixed, tw_plan **plan) {
  tw_tensor inputs[MOST_INPUTS] = {0};
  select_inputs(call, fixed, true, inputs);
  tw_parsed *parsed;
  TWI_TRY(parse(call, &parsed));
  call->context = *tw_parsed_context(parsed);
  const tw_status status =
      tw_plan_prepare(call->op, tw_parsed_params(parsed), inputs, call->input_count, plan);
  tw_parsed_free(parsed);
  return status;
}

tw_status run_plan(const random_call *call, uint32_t fixed, const tw_plan *plan) {
  tw_tensor inputs[MOST_INPUTS] = {0};
  select_inputs(call, fixed, false, inputs);
  return tw_plan_run(plan, inputs, call->input_count, call->outputs, call->output_count,
                     &call->context);
}

tw_status run_by_plan(const random_call *call, uint32_t fixed) {
  tw_plan *plan;
  random_call planned = *call;
  TWI_TRY(prepare_plan(&planned, fixed, &plan));
  const tw_status status = run_plan(&planned, fixed, plan);
  tw_plan_free(plan);
  return status;
}
