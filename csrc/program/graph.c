#include "program/graph.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "call/invoke.h"
#include "program/constants.h"

void *twi_keep(twi_graph *graph, const void *contents, int64_t bytes) {
  enum { CHUNK_BYTES = 32 << 10 };
  const int64_t padded = twi_round_up(bytes + !bytes, 16);
  if (padded > graph->free_bytes) {
    const int64_t room = twi_max(padded, CHUNK_BYTES);
    twi_chunk *chunk = twi_allocate((int64_t)sizeof *chunk + room, "program", "its steps");
    if (!chunk) longjmp(graph->failed, 1);
    chunk->next = graph->program->chunks;
    graph->program->chunks = chunk;
    graph->free_memory = (char *)(chunk + 1);
    graph->free_bytes = room;
  }
  char *memory = graph->free_memory;
  graph->free_memory += padded;
  graph->free_bytes -= padded;
  return contents ? memcpy(memory, contents, (size_t)bytes) : memset(memory, 0, (size_t)bytes);
}

void twi_push(twi_graph *graph, twi_nodes *nodes, twi_node *node) {
  if (nodes->count == nodes->capacity) {
    twi_node **items = TWI_NEW(graph, twi_node *, nodes->capacity = 2 * nodes->count + 2);
    for (int64_t i = 0; i < nodes->count; i++) items[i] = nodes->items[i];
    nodes->items = items;
  }
  nodes->items[nodes->count++] = node;
}

// ---- Values

static void count_elements(twi_graph *graph, twi_array *array) {
  if (twi_count_elements(array->shape, array->ndim, array->dtype, &array->count) &&
      twi_array_bytes(array) <= TW_MAX_PROGRAM_BYTES)
    return;
  TWI_REFUSE(graph, "a %s tensor of shape %s is impossible, or over the limit of %" PRId64 " bytes",
             tw_dtype_name(array->dtype), twi_shape_text(array->shape, array->ndim).text,
             (int64_t)TW_MAX_PROGRAM_BYTES);
}

twi_value twi_new_value(twi_graph *graph, const twi_array *like) {
  twi_value value = {.array = {.shape = like->shape,
                               .dtype = like->dtype,
                               .ndim = like->ndim,
                               .device = {TW_CPU, 0}},
                     .buffer = TWI_NEW(graph, twi_buffer, 1)};
  count_elements(graph, &value.array);
  value.buffer->place.base = TWI_ARENA;
  value.buffer->bytes = twi_array_bytes(&value.array);
  value.buffer->home = value.buffer;
  return value;
}

twi_value twi_view_of(twi_graph *graph, twi_value of, int32_t ndim, const int64_t *shape,
                      const int64_t *strides, int64_t offset) {
  twi_array *array = &of.array;
  array->ndim = ndim;
  array->shape = TWI_COPY(graph, shape, ndim);
  array->strides = strides ? TWI_COPY(graph, strides, ndim) : NULL;
  count_elements(graph, array);
  if (array->strides) twi_array_simplify(array);
  of.offset = array->count ? of.offset + offset * twi_dtype_size(array->dtype) : 0;
  return of;
}

void twi_broadcast_strides(const twi_value *value, int32_t ndim, int64_t *strides) {
  const int32_t added = ndim - value->array.ndim;
  twi_array_strides(&value->array, strides + added);
  for (int32_t axis = 0; axis < ndim; axis++) {
    if (axis < added || value->array.shape[axis - added] == 1) strides[axis] = 0;
  }
}

tw_tensor twi_tensor_of(const twi_value *value) {
  if (!value->buffer) return (tw_tensor){0};
  const uintptr_t address = twi_is_constant(value) ? twi_place_of(value).offset : TWI_CACHE_LINE;
  const twi_array *a = &value->array;
  return (tw_tensor){(void *)address, a->device, a->ndim, a->dtype, a->shape, a->strides, 0};
}

// ---- Nodes

twi_node *twi_new_node(twi_graph *graph, const char *name, twi_keywords keywords,
                       const tw_context *context, const twi_value *inputs, int64_t input_count) {
  const tw_op *op = tw_op_find(name);
  twi_must(graph, op ? TW_OK : TW_VALUE_ERROR);
  twi_node *node = TWI_NEW(graph, twi_node, 1);
  node->op = op;
  node->input_count = twi_max(input_count, op->input_count);
  node->inputs = TWI_NEW(graph, twi_value, node->input_count);
  for (int64_t i = 0; i < input_count; i++) node->inputs[i] = inputs[i];

  // Nothing may jump away while the parser holds memory, so the lists' room is found first.
  int64_t most_entries = 0;
  for (int64_t i = 0; i < keywords.count; i++)
    most_entries += (int64_t)strlen(keywords.values[i]) / 2 + 1;
  int64_t *entries = TWI_NEW(graph, int64_t, most_entries);
  node->params = twi_keep(graph, NULL, op->params_size);
  tw_parsed parsed;
  const tw_status status =
      twi_parse(&parsed, op, keywords.keys, keywords.values, keywords.count, context);
  for (int32_t i = 0; i < op->field_count && !status; i++) {
    tw_ints *ints = (tw_ints *)(parsed.params + op->field_checks[i].offset);
    if (op->field_checks[i].kind != TW_KIND_INTS || ints->count <= 0) continue;
    ints->values = memcpy(entries, ints->values, (size_t)ints->count * sizeof *entries);
    entries += ints->count;
  }
  twi_list_store_release(&parsed.lists);
  twi_must(graph, status);
  memcpy(node->params, parsed.params, op->params_size);
  node->context = parsed.context;
  return node;
}

void twi_begin_node(twi_graph *graph, const twi_node *node, twi_call *call) {
  tw_tensor few[TWI_MAX_INPUTS];
  tw_tensor *tensors = node->input_count > TWI_MAX_INPUTS || node->op->is_variadic
                           ? TWI_NEW(graph, tw_tensor, node->input_count)
                           : few;
  for (int64_t i = 0; i < node->input_count; i++) tensors[i] = twi_tensor_of(&node->inputs[i]);
  twi_must(graph, twi_begin_call(call, node->op, node->params, tensors, node->input_count,
                                 &node->context));
  call->team = graph->program->team;
}

void twi_add_node(twi_graph *graph, twi_node *node) {
  twi_call call;
  twi_begin_node(graph, node, &call);
  twi_must(graph, twi_infer_call(&call, NULL, 0));
  if (call.step.updated_inputs)
    TWI_REFUSE(graph, "%s would change its inputs, which a program cannot do", node->op->name);
  if (!node->outputs) {
    node->outputs = TWI_NEW(graph, twi_value, node->output_count = call.output_count);
    for (int64_t i = 0; i < node->output_count; i++) {
      twi_array array;
      twi_array_of_spec(&array, &call.specs[i], NULL);
      array.shape = TWI_COPY(graph, array.shape, array.ndim);
      node->outputs[i] = twi_new_value(graph, &array);
    }
    if (twi_fold_constants(graph, node, &call)) return;
  }
  for (int64_t i = 0; i < node->output_count; i++) node->outputs[i].buffer->writer = node;
  twi_push(graph, &graph->nodes, node);
}

static const twi_arg *arg_named(const tw_op *op, const char *name) {
  const twi_arg *arg = op->args;
  while (strcmp(arg->name, name) != 0) arg++;
  return arg;
}

void *twi_field(const twi_node *node, const char *name) {
  return (char *)node->params + arg_named(node->op, name)->offset;
}

bool twi_is_choice(const twi_node *node, const char *name, const char *choice) {
  return *(const int32_t *)twi_field(node, name) ==
         twi_find_word(arg_named(node->op, name)->choices, choice, strlen(choice));
}

static twi_node *new_copy(twi_graph *graph, twi_value source, tw_dtype dtype) {
  twi_node *node = twi_new_node(graph, "copy", (twi_keywords){0}, NULL, &source, 1);
  ((tw_copy_params *)node->params)->dtype = dtype;
  return node;
}

void twi_add_copy(twi_graph *graph, twi_value target, twi_value source) {
  twi_node *node = new_copy(graph, source, target.array.dtype);
  node->outputs = TWI_COPY(graph, &target, node->output_count = 1);
  twi_add_node(graph, node);
}

twi_value twi_row_major_as(twi_graph *graph, twi_value value, tw_dtype dtype) {
  if (!value.array.strides && value.array.dtype == dtype) return value;
  twi_node *node = new_copy(graph, value, dtype);
  twi_add_node(graph, node);
  return node->outputs[0];
}

twi_value twi_reshaped(twi_graph *graph, twi_value value, int32_t ndim, const int64_t *shape) {
  int64_t strides[TW_MAX_NDIM];
  if (value.array.strides && twi_reshaped_strides(&value.array, shape, ndim, strides))
    return twi_view_of(graph, value, ndim, shape, strides, 0);
  return twi_view_of(graph, twi_row_major_as(graph, value, value.array.dtype), ndim, shape, NULL,
                     0);
}
