// A program while it is being loaded: nodes, in an order in which they can run, that read and write
// views of buffers. No byte of a buffer is written twice, so a node may always be put off.
//
// Nothing here returns an error. A failure jumps back to the loader, which frees the program and
// with it all that was allocated.
#pragma once

#include <setjmp.h>

#include "call/call.h"
#include "cpu/map.h"
#include "program/program.h"

typedef struct twi_node twi_node;

typedef struct twi_nodes {
  twi_node **items;
  int64_t count, capacity;
} twi_nodes;

typedef struct twi_buffer {
  twi_place place;
  int64_t bytes;
  twi_node *writer;  // its last
  int64_t readers;   // as twi_drop_dead_steps counted them

  twi_nodes open_writers;   // while fusing: those whose chain may still grow
  struct twi_buffer *home;  // itself, or the buffer that it lies in, at place.offset
  int64_t first_write, last_use;
  bool holds_memory;  // while the arena is planned
} twi_buffer;

typedef struct twi_value {
  twi_array array;     // without data
  twi_buffer *buffer;  // NULL if the value is absent
  int64_t offset;      // in bytes
} twi_value;

struct twi_node {
  const tw_op *op;
  void *params;
  tw_context context;
  twi_value *inputs, *outputs;  // there is a place for each input that the operator declares
  int64_t input_count, output_count;
  twi_activation activation;
  bool pools;  // it is a convolution that has taken in the max pooling after it

  twi_step *step;  // once it is bound
  bool is_map;     // it can be in a chain, as `map`; without a function, that is a copy
  twi_map map;

  twi_node *chain;    // while fusing: the one that it is in
  twi_nodes members;  // if it is a chain
};

typedef struct twi_graph {
  tw_program *program;
  twi_nodes nodes;
  twi_buffer **arguments;
  bool fuses;
  // What is left for work on constants, in bytes and quarter nanoseconds. It keeps the cost of
  // loading in proportion to the file.
  int64_t allowance;
  int64_t reading_step;  // of the file, for messages; -1 outside its steps
  char *free_memory;
  int64_t free_bytes;
  jmp_buf failed;
} twi_graph;

// ---- Failure and memory

// Returns only for TW_OK.
TWI_INLINE void twi_must(twi_graph *graph, tw_status status) {
  if (status != TW_OK) longjmp(graph->failed, 1);
}

#define TWI_REFUSE(graph, ...) twi_must(graph, twi_error(TW_VALUE_ERROR, NULL, __VA_ARGS__))

// Memory that lasts as long as the program, with these contents or else zeros.
void *twi_keep(twi_graph *graph, const void *contents, int64_t bytes);
#define TWI_NEW(graph, type, count) ((type *)twi_keep(graph, NULL, (count) * (int64_t)sizeof(type)))
#define TWI_COPY(graph, items, count) twi_keep(graph, items, (count) * (int64_t)sizeof *(items))

void twi_push(twi_graph *graph, twi_nodes *nodes, twi_node *node);

// For a pass, which pushes back the nodes that it keeps.
TWI_INLINE twi_nodes twi_take_nodes(twi_graph *graph) {
  const twi_nodes nodes = graph->nodes;
  graph->nodes = (twi_nodes){0};
  return nodes;
}

#define TWI_EACH_NODE(node, nodes)             \
  for (twi_node * node, **at_ = (nodes).items; \
       at_ && at_ < (nodes).items + (nodes).count && (node = *at_); at_++)

// ---- Values

// A row-major value with a buffer of its own in the arena. It borrows the shape of `like`.
twi_value twi_new_value(twi_graph *graph, const twi_array *like);

// With NULL `strides`, a row-major one. Here `offset` counts elements from the first of `of`.
twi_value twi_view_of(twi_graph *graph, twi_value of, int32_t ndim, const int64_t *shape,
                      const int64_t *strides, int64_t offset);

// The strides of `value` once it is broadcast to `ndim` axes.
void twi_broadcast_strides(const twi_value *value, int32_t ndim, int64_t *strides);

TWI_INLINE bool twi_is_constant(const twi_value *value) {
  return value->buffer && value->buffer->place.base == TWI_CONSTANTS;
}

// Row-major, and all of its buffer.
TWI_INLINE bool twi_is_whole(const twi_value *value) {
  return !value->array.strides && twi_array_bytes(&value->array) == value->buffer->bytes;
}

TWI_INLINE bool twi_same_value(const twi_value *a, const twi_value *b) {
  return a->buffer == b->buffer && a->offset == b->offset && twi_same_layout(&a->array, &b->array);
}

TWI_INLINE twi_place twi_place_of(const twi_value *value) {
  const twi_buffer *buffer = value->buffer;
  if (!buffer) return (twi_place){TWI_CONSTANTS, 0};
  const uintptr_t in_home = buffer->home == buffer ? 0 : buffer->place.offset;
  return (twi_place){buffer->home->place.base,
                     buffer->home->place.offset + in_home + (uintptr_t)value->offset};
}

// The data is real for a constant. For the others it is only as aligned as the real data will be.
tw_tensor twi_tensor_of(const twi_value *value);

// ---- Nodes

typedef struct twi_keywords {
  const char *const *keys, *const *values;
  int64_t count;
} twi_keywords;

// A node with no outputs yet, which is not in the graph. A NULL context means the defaults.
twi_node *twi_new_node(twi_graph *graph, const char *name, twi_keywords keywords,
                       const tw_context *context, const twi_value *inputs, int64_t input_count);

// Runs the operator's checks on the node's inputs.
void twi_begin_node(twi_graph *graph, const twi_node *node, twi_call *call);

// Infers the node's outputs, unless it has them. Then computes it now, if it can, or appends it.
void twi_add_node(twi_graph *graph, twi_node *node);

// The inputs and then the outputs.
TWI_INLINE const twi_value *twi_value_at(const twi_node *node, int64_t i) {
  return i < node->input_count ? &node->inputs[i] : &node->outputs[i - node->input_count];
}

TWI_INLINE bool twi_is_op(const twi_node *node, const char *name) {
  return node && !__builtin_strcmp(node->op->name, name);
}

// A field of the node's parameters, by the name of its argument.
void *twi_field(const twi_node *node, const char *name);

// Whether an enum's field holds the choice of this name.
bool twi_is_choice(const twi_node *node, const char *name, const char *choice);

// ---- These add nodes where they must

void twi_add_copy(twi_graph *graph, twi_value target, twi_value source);
twi_value twi_row_major_as(twi_graph *graph, twi_value value, tw_dtype dtype);
twi_value twi_reshaped(twi_graph *graph, twi_value value, int32_t ndim, const int64_t *shape);
