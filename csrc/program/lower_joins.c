// Concatenation and constant padding become copies into parts of the result. Later passes then have
// each part written there in the first place.
#include "program/constants.h"
#include "program/padding.h"
#include "program/passes.h"

static twi_value part_of(twi_graph *graph, twi_value whole, int32_t axis, int64_t start,
                         int64_t size) {
  int64_t shape[TW_MAX_NDIM], strides[TW_MAX_NDIM];
  twi_copy_sizes(shape, whole.array.shape, whole.array.ndim);
  twi_array_strides(&whole.array, strides);
  shape[axis] = size;
  return twi_view_of(graph, whole, whole.array.ndim, shape, strides, start * strides[axis]);
}

static void lower_concatenation(twi_graph *graph, const twi_node *node) {
  const twi_value result = node->outputs[0];
  const int64_t given = *(const int64_t *)twi_field(node, "axis");
  const int32_t axis = (int32_t)(given < 0 ? given + result.array.ndim : given);
  for (int64_t i = 0, start = 0; i < node->input_count; i++) {
    const twi_value piece = node->inputs[i];
    twi_add_copy(graph, part_of(graph, result, axis, start, piece.array.shape[axis]), piece);
    start += piece.array.shape[axis];
  }
}

static void add_fill(twi_graph *graph, twi_value target, twi_value element) {
  static const int64_t no_strides[TW_MAX_NDIM];
  if (!target.array.count) return;
  twi_add_copy(graph, target,
               twi_view_of(graph, element, target.array.ndim, target.array.shape, no_strides, 0));
}

static void lower_padding(twi_graph *graph, const twi_node *node, const twi_borders *padding) {
  const twi_array *data = &node->inputs[0].array;
  twi_value inside = node->outputs[0];
  twi_value element = twi_new_value(graph, &(twi_array){.dtype = data->dtype});
  twi_make_constant(graph, &element, &padding->bits);
  for (int32_t axis = 0; axis < data->ndim; axis++) {
    const int64_t before = padding->before[axis], after = padding->after[axis];
    if (!before && !after) continue;
    add_fill(graph, part_of(graph, inside, axis, 0, before), element);
    add_fill(graph, part_of(graph, inside, axis, before + data->shape[axis], after), element);
    inside = part_of(graph, inside, axis, before, data->shape[axis]);
  }
  twi_add_copy(graph, inside, node->inputs[0]);
}

void twi_lower_joins(twi_graph *graph) {
  const twi_nodes nodes = twi_take_nodes(graph);
  TWI_EACH_NODE (node, nodes) {
    twi_borders padding;
    if (twi_is_op(node, "_concatenate")) {
      lower_concatenation(graph, node);
    } else if (graph->fuses && twi_is_constant_padding(node, &padding)) {
      lower_padding(graph, node, &padding);
    } else {
      twi_push(graph, &graph->nodes, node);
    }
  }
}
