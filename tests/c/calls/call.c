#include "call.h"

#include <inttypes.h>
#include <stdarg.h>

#include "../check.h"

void set_keyword(random_call *call, const char *name, const char *format, ...) {
  const tw_op *op = call->op;
  bool is_known = false;
  for (int32_t i = 0; i < op->arg_count; i++)
    is_known |= !strcmp(op->args[i].name, name) && tw_arg_number(op, i, TW_ARG_OFFSET) >= 0;
  if (!is_known) return;
  char text[4096];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  int64_t place = 0;
  while (place < call->key_count && strcmp(call->keys[place], name)) place++;
  call->key_count += place == call->key_count;
  call->keys[place] = name;
  call->values[place] = strcpy(keep(call->from, (int64_t)strlen(text) + 1), text);
}

void set_list(random_call *call, const char *name, const int64_t *values, int64_t count) {
  char text[4000] = "";
  for (int64_t i = 0, used = 0; i < count; i++)
    used += snprintf(text + used, sizeof text - (size_t)used, "%" PRId64 ", ", values[i]);
  set_keyword(call, name, "(%s)", text);
}

void set_input(random_call *call, const char *name, tw_tensor tensor) {
  for (int32_t i = 0; i < call->op->input_count; i++) {
    if (!strcmp(call->op->input_args[i]->name, name)) call->inputs[i] = tensor;
  }
}

// Matches arguments by name, as npx.vjp does. A hostile record is sometimes not a real one.
static random_call draw_backward(chance *from, const tw_op *op) {
  random_call forward = draw_call(from, op->recording ? op->recording : op);
  random_call call = {.from = from, .op = op->backward, .context = forward.context};
  for (int64_t i = 0; i < forward.key_count; i++)
    set_keyword(&call, forward.keys[i], "%s", forward.values[i]);
  for (int32_t i = 0; i < op->input_count; i++)
    set_input(&call, op->input_args[i]->name, forward.inputs[i]);
  set_keyword(&call, "forward_req", "%s", pick(from, 2) ? "add" : "write");
  if (!draw_outputs(&forward)) return call;
  if (op->recording && !(from->is_hostile && one_in(from, 4))) run_by_text(&forward);
  if (op->recording) {
    const tw_tensor record = forward.outputs[--forward.output_count];
    if (!one_in(from, 4)) set_input(&call, "record", record);
  }
  const char *names = op->outputs;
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
  const char *name = op->name;
  for (int64_t i = 0; i < tw_op_count(); i++) {
    if (tw_op_at(i)->backward == op) return draw_backward(from, tw_op_at(i));
    if (tw_op_at(i)->recording == op) name = tw_op_at(i)->name;
  }
  random_call call = {.from = from, .op = op};
  tw_context_init(&call.context, sizeof call.context);
  call.context.training = (int32_t)pick(from, 2);
  call.context.default_float = one_in(from, 4) ? TW_FLOAT64 : TW_FLOAT32;
  call.context.seed = tw_int(pick(from, 4));
  call.context.offset = one_in(from, 8) ? INT64_MAX - pick(from, 64) : pick(from, 64);
  recipe *fill_in = recipe_for(name);
  if (!fill_in) {
    fprintf(stderr, "%s needs a recipe in tests/c/calls/recipes.c\n", name);
    exit(1);
  }
  fill_in(&call);
  return call;
}

bool draw_outputs(random_call *call) {
  tw_spec specs[MOST_OUTPUTS];
  int64_t count;
  if (tw_invoke_infer(call->op->name, call->keys, call->values, call->key_count, call->inputs,
                      call->op->input_count, specs, MOST_OUTPUTS, &count, &call->context) ||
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
  for (tw_tensor *input = call->inputs; input < call->inputs + call->op->input_count; input++) {
    if (pick(call->from, 2)) *input = scattered_copy(call->from, input, true);
  }
  for (tw_tensor *output = call->outputs; output < call->outputs + call->output_count; output++) {
    if (pick(call->from, 2)) *output = scattered_copy(call->from, output, false);
  }
}

random_call dense_twin(const random_call *call) {
  random_call twin = *call;
  for (int32_t i = 0; i < call->op->input_count; i++)
    twin.inputs[i] = dense_copy(call->from, &call->inputs[i]);
  for (int64_t i = 0; i < call->output_count; i++)
    twin.outputs[i] = dense_copy(call->from, &call->outputs[i]);
  return twin;
}

bool have_same_outputs(const random_call *a, const random_call *b) {
  for (int64_t i = 0; i < a->output_count; i++) {
    if (!have_same_elements(&a->outputs[i], &b->outputs[i])) return false;
  }
  return true;
}

void assign_outputs(const random_call *target, const random_call *source) {
  for (int64_t i = 0; i < source->output_count; i++)
    assign(&target->outputs[i], &source->outputs[i]);
}

static void print_tensor(const char *name, const tw_tensor *tensor) {
  if (!tw_dtype_name(tensor->dtype)) return;
  fprintf(stderr, "  %s: %s %s at %p + %" PRIu64 ", strides %s\n", name,
          tw_dtype_name(tensor->dtype), twi_shape_text(tensor->shape, tensor->ndim).text,
          tensor->data, tensor->byte_offset,
          twi_shape_text(tensor->strides, tensor->strides ? tensor->ndim : 0).text);
}

void print_call(const random_call *call) {
  fprintf(stderr, "%s on %s, with req %d, training %d and default float %s\n", call->op->name,
          tw_get_isa(), call->context.req, call->context.training,
          tw_dtype_name(call->context.default_float));
  for (int64_t i = 0; i < call->key_count; i++)
    fprintf(stderr, "  %s=%s\n", call->keys[i], call->values[i]);
  for (int32_t i = 0; i < call->op->input_count; i++)
    print_tensor(call->op->input_args[i]->name, &call->inputs[i]);
  for (int64_t i = 0; i < call->output_count; i++) print_tensor("out", &call->outputs[i]);
}

tw_status run_by_text(const random_call *call) {
  return tw_invoke(call->op->name, call->keys, call->values, call->key_count, call->inputs,
                   call->op->input_count, call->outputs, call->output_count, &call->context);
}

static tw_status parse(const random_call *call, tw_parsed **parsed) {
  return tw_parse(call->op, call->keys, call->values, call->key_count, &call->context, parsed);
}

// The workspace has exactly the size asked for, and holds NaNs.
static tw_status run_typed(const random_call *call, const void *params, tw_context context) {
  const tw_op *op = call->op;
  TWI_TRY(tw_workspace_size(op, params, call->inputs, op->input_count, call->outputs,
                            call->output_count, &context.workspace_bytes, &context));
  const size_t bytes = (size_t)context.workspace_bytes;
  if (bytes && bytes < 64 * MOST_ELEMENTS) context.workspace = memset(malloc(bytes), 0xff, bytes);
  const tw_status status = tw_run(op, params, call->inputs, op->input_count, call->outputs,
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

tw_status run_by_plan(const random_call *call, uint32_t fixed) {
  const int32_t count = call->op->input_count;
  tw_tensor early[TWI_MAX_INPUTS] = {0}, late[TWI_MAX_INPUTS] = {0};
  for (int32_t i = 0; i < count; i++) (fixed >> i & 1 ? early : late)[i] = call->inputs[i];
  tw_parsed *parsed;
  TWI_TRY(parse(call, &parsed));
  const tw_context context = *tw_parsed_context(parsed);
  tw_plan *plan;
  tw_status status = tw_plan_prepare(call->op, tw_parsed_params(parsed), early, count, &plan);
  tw_parsed_free(parsed);
  if (status == TW_OK)
    status = tw_plan_run(plan, late, count, call->outputs, call->output_count, &context);
  tw_plan_free(plan);
  return status;
}
