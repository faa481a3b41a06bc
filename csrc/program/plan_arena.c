// Gives each buffer an offset in the arena, which it holds from its first write to its last use.
// Also finds which of the program's outputs may be laid over which of its inputs.
#include <inttypes.h>
#include <string.h>

#include "program/passes.h"

// A hole that would be one too many is forgotten, so that planning takes linear time.
enum { MOST_HOLES = 128 };

typedef struct arena {
  struct {
    int64_t start, end;
  } holes[MOST_HOLES];  // in order; the last has no end
  int64_t hole_count, bytes;
} arena;

static void remove_hole(arena *a, int64_t index) {
  memmove(&a->holes[index], &a->holes[index + 1],
          (size_t)(--a->hole_count - index) * sizeof *a->holes);
}

// From the smallest hole that is large enough.
static void allocate(arena *a, twi_buffer *buffer) {
  const int64_t bytes = twi_pad_to_line(buffer->bytes);
  int64_t best = twi_max(a->hole_count - 1, 0);
  for (int64_t i = 0; i < a->hole_count; i++) {
    const int64_t room = a->holes[i].end - a->holes[i].start;
    if (room >= bytes && room < a->holes[best].end - a->holes[best].start) best = i;
  }
  buffer->place.offset = (uintptr_t)a->holes[best].start;
  buffer->holds_memory = bytes > 0;
  a->bytes = twi_max(a->bytes, a->holes[best].start += bytes);
  if (a->holes[best].start == a->holes[best].end) remove_hole(a, best);
}

static void release(arena *a, twi_buffer *buffer) {
  int64_t start = (int64_t)buffer->place.offset, end = start + twi_pad_to_line(buffer->bytes),
          i = 0;
  buffer->holds_memory = false;
  while (a->holes[i].end < start) i++;
  while (i < a->hole_count && a->holes[i].start <= end) {
    start = twi_min(start, a->holes[i].start);
    end = twi_max(end, a->holes[i].end);
    remove_hole(a, i);
  }
  if (a->hole_count == MOST_HOLES) return;
  memmove(&a->holes[i + 1], &a->holes[i], (size_t)(a->hole_count++ - i) * sizeof *a->holes);
  a->holes[i].start = start;
  a->holes[i].end = end;
}

static twi_buffer *home_of(const twi_node *node, int64_t i) {
  const twi_value *value = twi_value_at(node, i);
  return value->buffer ? value->buffer->home : NULL;
}

static bool fills_home(const twi_value *value) {
  return twi_is_whole(value) && value->buffer->bytes == value->buffer->home->bytes;
}

// Whether the node may write its output over this input. A chain with one output reads each element
// of a row-major input before it writes the same element.
static bool may_overwrite(const twi_node *node, int64_t index, int64_t input) {
  const twi_buffer *home = home_of(node, input);
  if (!node->members.count || node->output_count != 1 || home->last_use != index) return false;
  const twi_value *output = &node->outputs[0];
  for (int64_t i = 0; i < node->input_count; i++) {
    const twi_value *read = &node->inputs[i];
    if (read->buffer->home == home &&
        (!fills_home(read) || read->array.count != output->array.count))
      return false;
  }
  return fills_home(output) && home->bytes == output->buffer->bytes;
}

static void find_lifetimes(twi_graph *graph) {
  const twi_nodes nodes = graph->nodes;
  for (int64_t i = 0; i < graph->program->input_count + graph->program->output_count; i++) {
    graph->arguments[i]->first_write = nodes.count;
    graph->arguments[i]->last_use = -1;
  }
  for (int64_t index = 0; index < nodes.count; index++) {
    const twi_node *node = nodes.items[index], *mirror = nodes.items[nodes.count - 1 - index];
    for (int64_t i = 0; i < node->input_count + node->output_count; i++) {
      if (home_of(node, i)) home_of(node, i)->last_use = index;
    }
    for (int64_t i = 0; i < mirror->output_count; i++)
      mirror->outputs[i].buffer->home->first_write = nodes.count - 1 - index;
  }
}

static void place_output(arena *a, const twi_node *node, int64_t index, twi_buffer *output) {
  for (int64_t i = 0; i < node->input_count; i++) {
    twi_buffer *input = home_of(node, i);
    if (!input || !input->holds_memory || !may_overwrite(node, index, i)) continue;
    output->place.offset = input->place.offset;
    output->holds_memory = true;
    input->holds_memory = false;
    return;
  }
  allocate(a, output);
}

static void describe_arguments(twi_graph *graph) {
  tw_program *program = graph->program;
  twi_argument *inputs = program->arguments, *outputs = inputs + program->input_count;
  for (int64_t o = 0; o < program->output_count; o++) {
    const int64_t index = outputs[o].step = graph->arguments[program->input_count + o]->first_write;
    const twi_node *node = index < graph->nodes.count ? graph->nodes.items[index] : NULL;
    for (int64_t i = 0; node && node->members.count && i < node->input_count; i++) {
      const int64_t input = home_of(node, i)->place.base - TWI_FIRST_ARGUMENT;
      if (input >= 0 && input < twi_min(program->input_count, 64) && may_overwrite(node, index, i))
        outputs[o].in_place |= UINT64_C(1) << input;
    }
  }
  for (int64_t i = 0; i < program->input_count; i++) {
    const int64_t bytes = graph->arguments[i]->bytes;
    inputs[i].step = graph->arguments[i]->last_use;
    bool may_need_copy = false;
    for (int64_t o = 0; o < program->output_count; o++) {
      may_need_copy |= outputs[o].step <= inputs[i].step && !twi_may_be_input(&outputs[o], i) &&
                       twi_array_bytes(&outputs[o].array) == bytes;
    }
    if (may_need_copy) program->in_place_bytes += twi_pad_to_line(bytes);
  }
}

void twi_plan_arena(twi_graph *graph) {
  tw_program *program = graph->program;
  arena a = {.holes = {{0, INT64_MAX}}, .hole_count = 1};
  find_lifetimes(graph);
  for (int64_t index = 0; index < graph->nodes.count; index++) {
    const twi_node *node = graph->nodes.items[index];
    for (int64_t i = 0; i < node->output_count; i++) {
      twi_buffer *home = node->outputs[i].buffer->home;
      if (home->place.base == TWI_ARENA && home->first_write == index && !home->holds_memory)
        place_output(&a, node, index, home);
    }
    for (int64_t i = 0; i < node->input_count + node->output_count; i++) {
      twi_buffer *home = home_of(node, i);
      if (home && home->holds_memory && home->last_use == index) release(&a, home);
    }
    if (node->step)
      program->scratch_bytes =
          twi_max(program->scratch_bytes, twi_pad_to_line(node->step->workspace_bytes));
  }
  program->arena_bytes = a.bytes;
  describe_arguments(graph);
  if (twi_usual_workspace_bytes(program) > TW_MAX_PROGRAM_BYTES) {
    TWI_REFUSE(graph, "it needs a workspace of %" PRId64 " bytes, over the limit of %" PRId64,
               twi_usual_workspace_bytes(program), (int64_t)TW_MAX_PROGRAM_BYTES);
  }
}
