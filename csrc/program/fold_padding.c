// Zeros around a convolution's data become its own padding.
#include <float.h>

#include "program/constants.h"
#include "program/padding.h"
#include "program/passes.h"

static void fold_padding(twi_graph *graph, twi_node *node) {
  twi_value *data = &node->inputs[0];
  const twi_node *pad = data->buffer->writer;
  twi_borders padding;
  if (!twi_is_constant_padding(pad, &padding) || padding.bits || !pad->inputs[0].array.count ||
      !twi_same_value(data, &pad->outputs[0]))
    return;
  const int32_t rank = data->array.ndim - 2, first = twi_has_channels_last(node) ? 1 : 2;
  const int32_t channels = first == 1 ? rank + 1 : 1;
  if (padding.before[0] || padding.after[0] || padding.before[channels] || padding.after[channels])
    return;
  // A convolution may skip its padding, where an infinite weight would have made NaN.
  if (!twi_is_bounded(graph, &node->inputs[1], DBL_MAX)) return;

  tw_ints *own = twi_field(node, "pad");
  const int64_t count = twi_ints_count(own);
  int64_t *widths = TWI_NEW(graph, int64_t, 2 * (int64_t)rank);
  for (int32_t i = 0; i < 2 * rank; i++) {
    widths[i] = (count ? twi_ints_values(own)[i % count] : 0) +
                (i < rank ? padding.before[first + i] : padding.after[first + i - rank]);
  }
  *own = tw_list(widths, 2 * (int64_t)rank);
  *data = pad->inputs[0];
}

void twi_fold_padding(twi_graph *graph) {
  TWI_EACH_NODE (node, graph->nodes) {
    if (twi_is_op(node, "convolution")) fold_padding(graph, node);
  }
}
