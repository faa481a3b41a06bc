// The planned nodes, as the program's steps and their labels.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "program/chain.h"
#include "program/passes.h"

enum { STEP_WORK = 40, LEAST_SHARED_WORK = 1 << 18, WORK_BETWEEN_POLLS = 1 << 20, MOST_SHOWN = 8 };

typedef struct line {
  char text[512];
  size_t used;
} line;

__attribute__((format(printf, 2, 3))) static void print(line *l, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(l->text + l->used, sizeof l->text - l->used, format, arguments);
  va_end(arguments);
  l->used += strlen(l->text + l->used);
}

static void print_values(line *l, const twi_value *values, int64_t count) {
  for (int64_t i = 0, shown = 0; i < count && shown <= MOST_SHOWN; i++) {
    const twi_array *array = &values[i].array;
    if (!values[i].buffer) continue;
    print(l, "%s", shown ? ", " : " ");
    print(l, "%s", shown++ < MOST_SHOWN ? twi_shape_text(array->shape, array->ndim).text : "...");
  }
}

static const char *short_name(const tw_op *op) { return op->name + (op->name[0] == '_'); }

// Such as "convolution+relu (1, 8, 4), (16, 8, 3) -> float32 (1, 16, 2)".
static const char *describe(twi_graph *graph, const twi_node *node) {
  static const char *const activations[] = {
      [TWI_IDENTITY] = "", [TWI_RELU] = "+relu", [TWI_SIGMOID] = "+sigmoid", [TWI_TANH] = "+tanh"};
  line l = {.used = 0};
  if (!node->members.count) print(&l, "%s%s", short_name(node->op), activations[node->activation]);
  if (node->pools) print(&l, "+pooling");
  for (int64_t i = 0; i < twi_min(node->members.count, MOST_SHOWN); i++)
    print(&l, "%s%s", i ? "+" : "", short_name(node->members.items[i]->op));
  if (node->members.count > MOST_SHOWN)
    print(&l, "+%d more", (int)node->members.count - MOST_SHOWN);
  print_values(&l, node->inputs, node->input_count);
  print(&l, " -> %s", tw_dtype_name(node->outputs[0].array.dtype));
  print_values(&l, node->outputs, node->output_count);
  return twi_keep(graph, l.text, (int64_t)l.used + 1);
}

static twi_program_step step_of(twi_graph *graph, const twi_node *node) {
  if (node->members.count) return (twi_program_step){.chain = twi_compile_chain(graph, node)};
  const int64_t count = node->input_count + node->output_count;
  twi_array *arrays = TWI_NEW(graph, twi_array, count);
  twi_place *places = TWI_NEW(graph, twi_place, count);
  for (int64_t i = 0; i < count; i++) {
    arrays[i] = twi_value_at(node, i)->array;
    places[i] = twi_place_of(twi_value_at(node, i));
  }
  return (twi_program_step){.step = node->step,
                            .context = &node->context,
                            .arrays = arrays,
                            .places = places,
                            .input_count = (int32_t)node->input_count,
                            .output_count = (int32_t)node->output_count};
}

void twi_write_steps(twi_graph *graph) {
  tw_program *program = graph->program;
  program->step_count = graph->nodes.count;
  program->steps = TWI_NEW(graph, twi_program_step, program->step_count);
  program->labels = TWI_NEW(graph, twi_step_label, program->step_count);
  for (int64_t i = 0, polled = 0; i < program->step_count; i++) {
    const twi_node *node = graph->nodes.items[i];
    const int64_t work =
        node->step ? node->step->work : node->outputs[0].array.count * node->members.count;
    program->work = twi_add_saturated(program->work, twi_add_saturated(work, STEP_WORK));
    program->steps[i] = step_of(graph, node);
    program->steps[i].is_short = work < LEAST_SHARED_WORK;
    program->steps[i].polls = program->work - polled >= WORK_BETWEEN_POLLS;
    if (program->steps[i].polls) polled = program->work;
  }
  // Apart from the steps, which should lie close together.
  for (int64_t i = 0; i < program->step_count; i++) {
    const twi_node *node = graph->nodes.items[i];
    program->labels[i] = (twi_step_label){.op = node->op, .text = describe(graph, node)};
  }
}
