// Drops the nodes on which no output depends, and those with nothing to write.
#include "program/passes.h"

static bool is_needed(const twi_node *node) {
  for (int64_t i = 0; i < node->output_count; i++) {
    const twi_buffer *buffer = node->outputs[i].buffer;
    if (node->outputs[i].array.count && (buffer->readers || buffer->place.base != TWI_ARENA))
      return true;
  }
  return false;
}

static void forget_readers(const twi_value *values, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (values[i].buffer) values[i].buffer->readers = 0;
  }
}

void twi_drop_dead_steps(twi_graph *graph) {
  twi_nodes *nodes = &graph->nodes;
  TWI_EACH_NODE (node, *nodes) {
    forget_readers(node->inputs, node->input_count);
    forget_readers(node->outputs, node->output_count);
  }
  int64_t first_kept = nodes->count;
  for (int64_t index = nodes->count - 1; index >= 0; index--) {
    twi_node *node = nodes->items[index];
    if (!is_needed(node)) continue;
    nodes->items[--first_kept] = node;
    for (int64_t i = 0; i < node->input_count; i++) {
      if (node->inputs[i].buffer) node->inputs[i].buffer->readers++;
    }
  }
  nodes->count -= first_kept;
  for (int64_t i = 0; i < nodes->count; i++) nodes->items[i] = nodes->items[first_kept + i];
}
