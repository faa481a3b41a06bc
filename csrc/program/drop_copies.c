// Where a whole buffer is copied to contiguous memory, it lives there instead.
#include "program/passes.h"

static bool is_plain_copy(const twi_node *node) {
  return twi_is_op(node, "copy") && node->members.count <= 1 &&
         node->inputs[0].array.dtype == node->outputs[0].array.dtype;
}

void twi_drop_copies(twi_graph *graph) {
  twi_nodes *nodes = &graph->nodes;
  // A run that fails must not have written an output.
  int64_t last_check = 0;
  for (int64_t index = nodes->count - 1; index >= 0; index--) {
    const twi_node *node = nodes->items[index];
    if (!last_check && node->step && node->step->check_data) last_check = index;
    for (int64_t i = 0; i < node->output_count; i++) node->outputs[i].buffer->first_write = index;
  }
  // Backwards, so that a target has found its own home by the time that it is offered as one.
  for (int64_t index = nodes->count - 1; index >= 0; index--) {
    const twi_node *node = nodes->items[index];
    if (!is_plain_copy(node)) continue;
    const twi_value *source = &node->inputs[0], *target = &node->outputs[0];
    twi_buffer *buffer = source->buffer, *home = target->buffer->home;
    if (buffer->place.base != TWI_ARENA || buffer->home != buffer || !twi_is_whole(source) ||
        target->array.strides ||
        (home->place.base != TWI_ARENA && buffer->first_write < last_check))
      continue;
    buffer->place.offset = twi_place_of(target).offset;
    buffer->home = home;
    nodes->items[index] = NULL;
  }
  int64_t kept = 0;
  for (int64_t index = 0; index < nodes->count; index++) {
    if (nodes->items[index]) nodes->items[kept++] = nodes->items[index];
  }
  nodes->count = kept;
}
