// Gathers elementwise nodes of one shape into chains. A chain stays open, and may grow, until
// something outside it needs one of its results: only then does it take its place among the nodes.
#include "program/chain.h"
#include "program/passes.h"

static bool is_open(const twi_node *chain) { return !chain->outputs && chain->members.count; }

// A result that is read only inside the chain is never stored.
static void close_chain(twi_graph *graph, twi_node *chain) {
  if (!is_open(chain)) return;
  twi_value inputs[TWI_MAX_MEMBERS * TWI_MAX_OPERANDS], outputs[TWI_MAX_MEMBERS];
  TWI_EACH_NODE (member, chain->members) {
    if (!chain->op || member->map.function) chain->op = member->op;
    for (int64_t i = 0; i < member->input_count; i++) {
      twi_buffer *buffer = member->inputs[i].buffer;
      if (!buffer) continue;
      if (buffer->writer && buffer->writer->chain == chain) {
        buffer->readers--;
      } else {
        inputs[chain->input_count++] = member->inputs[i];
      }
    }
  }
  TWI_EACH_NODE (member, chain->members) {
    const twi_buffer *buffer = member->outputs[0].buffer;
    if (buffer->readers || buffer->place.base != TWI_ARENA)
      outputs[chain->output_count++] = member->outputs[0];
  }
  chain->inputs = TWI_COPY(graph, inputs, chain->input_count);
  chain->outputs = TWI_COPY(graph, outputs, chain->output_count);
  twi_push(graph, &graph->nodes, chain);
}

static void finish_writing(twi_graph *graph, twi_buffer *buffer) {
  TWI_EACH_NODE (writer, buffer->open_writers) close_chain(graph, writer->chain);
  buffer->open_writers.count = 0;
}

// The member of an open chain whose result is this input, element for element; or NULL.
static twi_node *link_to(const twi_node *node, const twi_value *input) {
  if (!node->is_map || !input->buffer || !input->buffer->open_writers.count) return NULL;
  twi_node *writer = input->buffer->writer;
  const bool matches = twi_is_whole(input) && twi_same_value(input, &writer->outputs[0]) &&
                       twi_same_shape(input->array.shape, input->array.ndim,
                                      node->outputs[0].array.shape, node->outputs[0].array.ndim);
  return matches && writer->chain && is_open(writer->chain) ? writer : NULL;
}

// Open chains do not depend on each other, so their members may go in any order.
static twi_node *merge(twi_graph *graph, twi_node *chain, twi_node *other) {
  if (chain == other) return chain;
  if ((chain ? chain->members.count : 0) + other->members.count >= TWI_MAX_MEMBERS) {
    close_chain(graph, other);
    return chain;
  }
  if (!chain) return other;
  TWI_EACH_NODE (member, other->members) {
    member->chain = chain;
    twi_push(graph, &chain->members, member);
  }
  other->members.count = 0;
  return chain;
}

static void note_writer(twi_graph *graph, twi_node *member) {
  member->outputs[0].buffer->writer = member;
  twi_push(graph, &member->outputs[0].buffer->open_writers, member);
}

// In place of copying a result that nothing else reads, its member writes it to the target.
static bool redirects_writer(twi_graph *graph, const twi_node *node) {
  twi_node *writer = node->map.function ? NULL : link_to(node, &node->inputs[0]);
  if (!writer || node->inputs[0].buffer->readers != 1 ||
      node->inputs[0].array.dtype != node->outputs[0].array.dtype)
    return false;
  writer->outputs[0] = node->outputs[0];
  note_writer(graph, writer);
  return true;
}

void twi_fuse_chains(twi_graph *graph) {
  const twi_nodes nodes = twi_take_nodes(graph);
  TWI_EACH_NODE (node, nodes) {
    for (int64_t i = 0; i < node->input_count; i++) {
      const twi_value *input = &node->inputs[i];
      if (input->buffer && !link_to(node, input)) finish_writing(graph, input->buffer);
    }
    if (!node->is_map) {
      twi_push(graph, &graph->nodes, node);
      continue;
    }
    if (redirects_writer(graph, node)) continue;
    for (int64_t i = 0; i < node->input_count; i++) {
      const twi_node *writer = link_to(node, &node->inputs[i]);
      if (writer) node->chain = merge(graph, node->chain, writer->chain);
    }
    if (!node->chain) node->chain = TWI_NEW(graph, twi_node, 1);
    twi_push(graph, &node->chain->members, node);
    note_writer(graph, node);
  }
  TWI_EACH_NODE (node, nodes) {
    if (node->chain) close_chain(graph, node->chain);
  }
}
