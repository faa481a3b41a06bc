// Binds each node to a step, with its weights packed. An input that the step would stage on every
// run gets a copy of its own, which can be folded or fused like any other.
#include "program/constants.h"
#include "program/passes.h"

enum {
  CACHED_BYTES = 64 << 10,  // up to here, the order in which an array is walked hardly matters
  FEW_ELEMENTS = 64,
};

// A chain walks its arrays in row-major order, and would fetch a cache line for each element.
static bool needs_tiles(const twi_array *array) {
  if (!array->strides || twi_array_bytes(array) <= CACHED_BYTES) return false;
  int32_t axis = array->ndim - 1;
  while (array->shape[axis] == 1) axis--;
  return twi_abs(array->strides[axis]) * twi_dtype_size(array->dtype) >= TWI_CACHE_LINE;
}

static void bind(twi_graph *graph, twi_node *node, const void *packed) {
  twi_call call;
  twi_begin_node(graph, node, &call);
  call.packed = packed;
  twi_must(graph, twi_infer_call(&call, NULL, 0));
  for (int64_t i = 0; i < node->output_count; i++) call.outputs[i] = node->outputs[i].array;
  twi_must(graph, twi_bind_step(&call, TW_REQ_WRITE, true));
  node->step = TWI_COPY(graph, &call.step, 1);
  node->step->activation = node->activation;
}

static void bind_copy(twi_graph *graph, twi_node *node) {
  const twi_array *source = &node->inputs[0].array;
  bind(graph, node, NULL);
  node->is_map = graph->fuses && !needs_tiles(source) && !needs_tiles(&node->outputs[0].array);
  node->map = (twi_map){.operands = 2, .dtypes = {source->dtype, source->dtype}};
}

static void prepare_for_chain(twi_graph *graph, const twi_node *node, twi_value *input) {
  const twi_array *result = &node->outputs[0].array;
  // Broadcasting a constant to a few elements on each run would cost as much as using it.
  if (twi_is_constant(input) && result->count <= FEW_ELEMENTS) {
    int64_t strides[TW_MAX_NDIM];
    twi_broadcast_strides(input, result->ndim, strides);
    *input = twi_view_of(graph, *input, result->ndim, result->shape, strides, 0);
  } else if (!needs_tiles(&input->array)) {
    return;
  }
  *input = twi_row_major_as(graph, *input, input->array.dtype);
}

static void stage_by_copies(twi_graph *graph, twi_node *node) {
  twi_step *step = node->step;
  TWI_FOR_EACH_BIT(i, step->staged_inputs) {
    twi_value *input = &node->inputs[i];
    step->workspace_bytes -= twi_temporary_bytes(&input->array, step->input_dtypes[i]);
    *input = twi_row_major_as(graph, *input, step->input_dtypes[i]);
  }
  step->staged_inputs = 0;
}

static void bind_operator(twi_graph *graph, twi_node *node) {
  bind(graph, node, node->op->pack ? twi_pack_constants(graph, node) : NULL);
  if (node->step->workspace_bytes > TW_MAX_PROGRAM_BYTES)
    TWI_REFUSE(graph, "%s needs a workspace that is over the limit", node->op->name);
  if (!graph->fuses) return;
  node->is_map = node->op->map && node->op->map(node->step, &node->map);
  for (int64_t i = 0; node->is_map && i < node->input_count; i++) {
    if (node->inputs[i].buffer) prepare_for_chain(graph, node, &node->inputs[i]);
  }
  if (!node->is_map) stage_by_copies(graph, node);
}

void twi_bind_nodes(twi_graph *graph) {
  const twi_nodes nodes = twi_take_nodes(graph);
  TWI_EACH_NODE (node, nodes) {
    if (!twi_is_op(node, "copy")) bind_operator(graph, node);
    twi_push(graph, &graph->nodes, node);
  }
  twi_drop_dead_steps(graph);
  TWI_EACH_NODE (node, graph->nodes) {
    if (!node->step) bind_copy(graph, node);
  }
}
