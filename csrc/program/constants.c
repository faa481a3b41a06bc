// A constant is shared by its contents, and a result by its recipe: the operator, its parameters,
// and its inputs' addresses. Those stay taken, since a program lets go of its results first.
#include "program/constants.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

typedef struct recipe {
  int64_t words[512];
  int64_t bytes;  // more than `words` has, if it did not fit
} recipe;

enum { RESULTS = -1 };  // in place of an instruction set, for a recipe that does not pack

static void add_to_recipe(recipe *r, const void *data, int64_t bytes) {
  if (bytes && r->bytes + bytes <= (int64_t)sizeof r->words)
    memcpy((char *)r->words + r->bytes, data, (size_t)bytes);
  r->bytes += bytes;
}

static bool write_recipe(recipe *r, const twi_node *node, int64_t kind) {
  const tw_op *op = node->op;
  const int64_t head[] = {kind, op->index, node->context.default_float, node->context.training};
  r->bytes = 0;
  add_to_recipe(r, head, sizeof head);
  add_to_recipe(r, node->params, op->params_size);
  for (int32_t i = 0; i < op->field_count; i++) {
    tw_ints *ints = (tw_ints *)((char *)r->words + sizeof head + op->field_checks[i].offset);
    if (op->field_checks[i].kind != TW_KIND_INTS) continue;
    add_to_recipe(r, ints->values, twi_max(ints->count, 0) * (int64_t)sizeof *ints->values);
    ints->values = NULL;
  }
  for (int64_t i = 0; i < node->input_count; i++) {
    const tw_tensor t = twi_tensor_of(&node->inputs[i]);
    const int64_t layout[] = {(int64_t)(uintptr_t)t.data, t.dtype, t.ndim, t.strides != NULL};
    add_to_recipe(r, layout, sizeof layout);
    add_to_recipe(r, t.shape, t.ndim * (int64_t)sizeof *t.shape);
    if (t.strides) add_to_recipe(r, t.strides, t.ndim * (int64_t)sizeof *t.strides);
  }
  return r->bytes <= (int64_t)sizeof r->words;
}

// `held` is allocated beforehand, so that no failure can come between owning and noting it.
static twi_shared *hold(twi_graph *graph, twi_held *held, twi_shared *shared) {
  twi_must(graph, shared ? TW_OK : TW_MEMORY_ERROR);
  *held = (twi_held){graph->program->held, shared};
  graph->program->held = held;
  return shared;
}

// A file's constant may hold the very bytes of a recipe, but it has no block.
static twi_shared *find_result(const recipe *r) {
  twi_shared *shared = twi_find_shared(r->words, r->bytes);
  if (!shared || shared->block) return shared;
  twi_release_shared(shared);
  return NULL;
}

static bool spend(twi_graph *graph, int64_t cost) {
  if (cost > graph->allowance) return false;
  graph->allowance -= cost;
  return true;
}

const twi_shared *twi_make_constant(twi_graph *graph, twi_value *value, const void *data) {
  twi_held *held = TWI_NEW(graph, twi_held, 1);
  twi_shared *shared = twi_find_shared(data, value->buffer->bytes);
  shared = hold(graph, held, shared ? shared : twi_add_shared(data, value->buffer->bytes, NULL));
  value->buffer->place = (twi_place){TWI_CONSTANTS, (uintptr_t)shared->key};
  return shared;
}

// ---- Folding

// Lays the outputs one after another from `block`, and returns their bytes.
static int64_t lay_out(const twi_node *node, char *block, tw_tensor *outputs) {
  int64_t bytes = 0;
  for (int64_t i = 0; i < node->output_count; i++) {
    outputs[i] = twi_tensor_of(&node->outputs[i]);
    outputs[i].data = (void *)((uintptr_t)block + (uintptr_t)bytes);
    bytes += twi_pad_to_line(node->outputs[i].buffer->bytes);
  }
  return bytes;
}

bool twi_fold_constants(twi_graph *graph, twi_node *node, const twi_call *call) {
  if (!node->output_count || call->specs[0].draws || node->input_count > TWI_MAX_INPUTS)
    return false;
  tw_tensor inputs[TWI_MAX_INPUTS], outputs[TWI_MAX_OUTPUTS];
  const int64_t bytes = lay_out(node, NULL, outputs);
  int64_t cost =
      twi_add_saturated(twi_add_saturated(bytes, call->step.work), call->step.scratch_bytes);
  for (int64_t i = 0; i < node->input_count; i++) {
    if (node->inputs[i].buffer && !twi_is_constant(&node->inputs[i])) return false;
    inputs[i] = twi_tensor_of(&node->inputs[i]);
    cost = twi_add_saturated(cost, node->inputs[i].array.count);
  }
  recipe r;
  if (!write_recipe(&r, node, RESULTS)) return false;
  twi_held *held = TWI_NEW(graph, twi_held, 1);
  twi_shared *shared = find_result(&r);
  if (!shared) {
    if (!spend(graph, cost)) return false;
    char *block = twi_allocate(bytes, "program", "constants");
    twi_must(graph, block ? TW_OK : TW_MEMORY_ERROR);
    lay_out(node, block, outputs);
    const tw_status status = tw_run(node->op, node->params, inputs, node->input_count, outputs,
                                    node->output_count, &node->context);
    if (status) twi_free(block);
    twi_must(graph, status);
    shared = twi_add_shared(r.words, r.bytes, block);
  }
  lay_out(node, hold(graph, held, shared)->block, outputs);
  for (int64_t i = 0; i < node->output_count; i++)
    node->outputs[i].buffer->place = (twi_place){TWI_CONSTANTS, (uintptr_t)outputs[i].data};
  return true;
}

// ---- Packing

const void *twi_pack_constants(twi_graph *graph, twi_node *node) {
  twi_value constants[TWI_MAX_INPUTS] = {0};
  twi_node fixed = *node;
  fixed.inputs = constants;
  int64_t cost = 0;
  for (int64_t i = 0; i < node->input_count; i++) {
    twi_value *input = &node->inputs[i];
    if (!twi_is_constant(input)) continue;
    const tw_dtype dtype = input->array.dtype;
    const bool widens = twi_is_half(dtype) && (node->op->abilities & TWI_HALVES_AS_FLOAT32);
    *input = twi_row_major_as(graph, *input, dtype);
    constants[i] = twi_row_major_as(graph, *input, widens ? TW_FLOAT32 : dtype);
    if (!twi_is_constant(&constants[i])) return NULL;
    cost += twi_array_bytes(&constants[i].array);
  }
  recipe r;
  if (!cost || !write_recipe(&r, &fixed, graph->program->team.isa)) return NULL;
  twi_held *held = TWI_NEW(graph, twi_held, 1);
  twi_shared *shared = find_result(&r);
  if (shared) return hold(graph, held, shared)->block;
  if (!spend(graph, cost)) return NULL;

  twi_call call;
  tw_tensor tensors[TWI_MAX_INPUTS];
  for (int64_t i = 0; i < node->input_count; i++) tensors[i] = twi_tensor_of(&constants[i]);
  twi_must(graph, twi_open_call(&call, node->op, node->params, &node->context));
  twi_must(graph, twi_adopt_inputs(&call, tensors, node->input_count, false));
  call.team = graph->program->team;
  void *packed = NULL;
  const tw_status status = node->op->pack(&call, &packed);
  if (status) twi_free(packed);
  twi_must(graph, status);
  return packed ? hold(graph, held, twi_add_shared(r.words, r.bytes, packed))->block : NULL;
}

bool twi_is_bounded(twi_graph *graph, const twi_value *value, double most) {
  const twi_array *array = &value->array;
  const bool is_double = array->dtype == TW_FLOAT64;
  if (!twi_is_constant(value) || array->strides || (array->dtype != TW_FLOAT32 && !is_double) ||
      !spend(graph, array->count / 8))
    return false;
  const void *data = twi_tensor_of(value).data;
  for (int64_t i = 0; i < array->count; i++) {
    if (!(fabs(is_double ? ((const double *)data)[i] : ((const float *)data)[i]) <= most))
      return false;
  }
  return true;
}

bool twi_has_fractions(twi_graph *graph, const twi_value *value) {
  const twi_array *array = &value->array;
  const void *data = twi_tensor_of(value).data;
  int64_t strides[TW_MAX_NDIM];
  twi_array_strides(array, strides);
  for (int64_t i = 0; i < array->count && spend(graph, 1); i++) {
    int64_t at = 0, rest = i;
    for (int32_t axis = array->ndim - 1; axis >= 0; axis--) {
      at += rest % array->shape[axis] * strides[axis];
      rest /= array->shape[axis];
    }
    const double number =
        array->dtype == TW_FLOAT64 ? ((const double *)data)[at] : ((const float *)data)[at];
    if (floor(number) < number) return true;
  }
  return false;
}
