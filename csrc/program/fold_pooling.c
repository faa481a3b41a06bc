// A convolution takes the maxima of pairs, or of 2 by 2 squares, while its sums are in the cache.
// The larger array in between then never exists.
#include "call/spatial.h"
#include "ops/convolution/schedule.h"
#include "program/passes.h"

static bool takes_maxima_of_pairs(const twi_node *node) {
  if (!twi_is_op(node, "pooling")) return false;
  const tw_pooling_params *p = node->params;
  const twi_array *data = &node->inputs[0].array, *result = &node->outputs[0].array;
  if (p->pool_type != TW_POOL_MAX || p->global_pool || p->layout >= TW_NWC || data->ndim > 4)
    return false;
  for (int32_t axis = 0; axis < data->ndim - 2; axis++) {
    if (twi_entry(&p->kernel, axis, 0) != 2 || twi_entry(&p->stride, axis, 1) != 2 ||
        twi_entry(&p->dilate, axis, 1) != 1 || twi_entry(&p->pad, axis, 0) ||
        result->shape[axis + 2] != data->shape[axis + 2] / 2)
      return false;
  }
  return true;
}

static bool folds(const twi_node *pooling) {
  if (!takes_maxima_of_pairs(pooling)) return false;
  const twi_value *data = &pooling->inputs[0];
  twi_node *layer = data->buffer->writer;
  if (!twi_is_op(layer, "convolution") || layer->pools || data->buffer->readers != 1 ||
      !twi_same_value(data, &layer->outputs[0]) || layer->step->staged_outputs)
    return false;
  twi_step *step = layer->step;
  twi_pass *pass = (twi_pass *)step->state;
  if (!twi_schedule_pooling(pass, data->array.ndim - 2)) return false;
  step->workspace_bytes = step->scratch_bytes = pass->threads * pass->thread_bytes;
  layer->pools = true;
  layer->outputs = pooling->outputs;
  layer->outputs[0].buffer->writer = layer;
  return true;
}

void twi_fold_pooling(twi_graph *graph) {
  const twi_nodes nodes = twi_take_nodes(graph);
  TWI_EACH_NODE (node, nodes) {
    if (!folds(node)) twi_push(graph, &graph->nodes, node);
  }
}
