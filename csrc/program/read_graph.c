// The file's description, as a graph. Nothing in it is trusted.
#include <inttypes.h>
#include <string.h>

#include "call/views.h"
#include "program/constants.h"
#include "program/file.h"
#include "program/passes.h"

enum { TRAINING = 1, DEFAULT_FLOAT64 = 2, LEAST_TYPE_BYTES = 8 };

typedef struct reader {
  twi_graph *graph;
  const char *at, *end;
  twi_value **tensors;
  int64_t tensor_count, capacity;
} reader;

static const char *read_bytes(reader *r, int64_t bytes) {
  if (bytes > r->end - r->at) TWI_REFUSE(r->graph, "the description runs past its end");
  return (r->at += bytes) - bytes;
}

static uint32_t read_u32(reader *r) {
  uint32_t value;
  memcpy(&value, read_bytes(r, sizeof value), sizeof value);
  return value;
}

// Each of the things takes at least `bytes` of what is left, so a false count allocates little.
static int64_t checked_count(reader *r, int64_t count, const char *things, int64_t most,
                             int64_t bytes) {
  if (count > most)
    TWI_REFUSE(r->graph, "%" PRId64 " %s are over the limit of %" PRId64, count, things, most);
  if (count * bytes > r->end - r->at)
    TWI_REFUSE(r->graph, "the file is too small for its %" PRId64 " %s", count, things);
  return count;
}

static const char *read_text(reader *r) {
  const int64_t length = read_u32(r);
  const char *text = read_bytes(r, length + 1);
  if (memchr(text, 0, (size_t)length + 1) != text + length)
    TWI_REFUSE(r->graph, "a text does not have the length that it states");
  return text;
}

static twi_array read_type(reader *r) {
  twi_array type = {.dtype = read_u32(r)};
  if (!twi_dtype_is_known(type.dtype)) TWI_REFUSE(r->graph, "%#x is not a dtype", type.dtype);
  type.ndim = (int32_t)checked_count(r, read_u32(r), "axes", TW_MAX_NDIM, sizeof(int64_t));
  const int64_t bytes = type.ndim * (int64_t)sizeof(int64_t);
  type.shape = twi_keep(r->graph, read_bytes(r, bytes), bytes);
  return type;
}

static twi_value *define(reader *r, twi_value value) {
  checked_count(r, r->tensor_count + 1, "tensors", TW_MAX_PROGRAM_TENSORS, 0);
  if (r->tensor_count == r->capacity) {
    twi_value **tensors = TWI_NEW(r->graph, twi_value *, r->capacity = 2 * r->capacity + 64);
    for (int64_t i = 0; i < r->tensor_count; i++) tensors[i] = r->tensors[i];
    r->tensors = tensors;
  }
  return r->tensors[r->tensor_count++] = TWI_COPY(r->graph, &value, 1);
}

static twi_value read_tensor(reader *r, bool may_be_absent) {
  const uint32_t index = read_u32(r);
  if (index == UINT32_MAX && may_be_absent) return (twi_value){0};
  if (index >= r->tensor_count) TWI_REFUSE(r->graph, "tensor %u is not defined", index);
  return *r->tensors[index];
}

static twi_value add_argument(reader *r, int64_t index, const char *name, const twi_array *type) {
  twi_graph *graph = r->graph;
  const twi_value value = twi_new_value(graph, type);
  value.buffer->place.base = TWI_FIRST_ARGUMENT + index;
  graph->arguments[index] = value.buffer;
  graph->program->arguments[index] = (twi_argument){
      .name = TWI_COPY(graph, name, (int64_t)strlen(name) + 1), .array = value.array};
  return value;
}

// They end the file, so their types tell where the description must stop.
static void read_constants(reader *r, int64_t count) {
  tw_program *program = r->graph->program;
  const int64_t first = r->tensor_count;
  int64_t span = 0;
  for (int64_t i = 0; i < count; i++) {
    const twi_array type = read_type(r);
    const int64_t bytes = define(r, twi_new_value(r->graph, &type))->buffer->bytes;
    program->constant_bytes += bytes;
    span = twi_pad_to_line(span) + bytes;
  }
  if (span > r->end - r->at)
    TWI_REFUSE(r->graph, "the file is too small for its %" PRId64 " bytes of constants", span);
  r->end -= span;
  program->constants = TWI_NEW(r->graph, const twi_shared *, program->constant_count = count);
  for (int64_t i = 0, offset = 0; i < count; i++) {
    program->constants[i] = twi_make_constant(r->graph, r->tensors[first + i], r->end + offset);
    offset = twi_pad_to_line(offset + program->constants[i]->key_bytes);
  }
}

// ---- Steps

static void check_operator(twi_graph *graph, const twi_node *node) {
  const tw_op *op = node->op;
  if (!strncmp(op->name, "_backward", 9) || op->records || (!op->view && !twi_has_kernel(op)))
    TWI_REFUSE(graph, "%s cannot be in a program", op->name);
  if (node->context.req != TW_REQ_WRITE) TWI_REFUSE(graph, "%s cannot have a req", op->name);
  for (int32_t i = 0; i < op->field_count; i++) {
    const tw_device *device =
        (const tw_device *)((char *)node->params + op->field_checks[i].offset);
    if (op->field_checks[i].kind == TW_KIND_DEVICE && device->type == TW_CUDA)
      TWI_REFUSE(graph, "%s asks for a GPU, and programs run on the CPU", op->name);
  }
}

static void check_result_count(reader *r, const twi_node *node, int64_t count) {
  const uint32_t stated = read_u32(r);
  if (stated != count)
    TWI_REFUSE(r->graph, "%s has %" PRId64 " results, not %u", node->op->name, count, stated);
}

static void define_result(reader *r, twi_value value) {
  const twi_array stated = read_type(r), *array = &value.array;
  if (stated.dtype != array->dtype ||
      !twi_same_shape(stated.shape, stated.ndim, array->shape, array->ndim)) {
    TWI_REFUSE(r->graph, "the result is %s %s, but the file says %s %s",
               tw_dtype_name(array->dtype), twi_shape_text(array->shape, array->ndim).text,
               tw_dtype_name(stated.dtype), twi_shape_text(stated.shape, stated.ndim).text);
  }
  define(r, value);
}

static void read_views(reader *r, const twi_node *node) {
  twi_call call;
  twi_begin_node(r->graph, node, &call);
  twi_must(r->graph, node->op->infer(&call));
  check_result_count(r, node, call.output_count);
  twi_value whole = node->inputs[0];
  if (twi_view_needs_copy(&call)) whole = twi_row_major_as(r->graph, whole, whole.array.dtype);
  for (int64_t i = 0; i < call.output_count; i++) {
    tw_view view;
    twi_find_view(&call, &whole.array, i, &view);
    define_result(r,
                  twi_view_of(r->graph, whole, view.ndim, view.shape, view.strides, view.offset));
  }
}

// A value never changes, so it can stand for its own copy.
static bool is_plain_copy(const twi_node *node) {
  const bool drops_nothing = twi_is_op(node, "dropout") && !node->context.training &&
                             twi_is_choice(node, "mode", "training");
  return (twi_is_op(node, "copy") || drops_nothing) &&
         node->inputs[0].array.dtype == node->outputs[0].array.dtype;
}

static void read_step(reader *r) {
  twi_graph *graph = r->graph;
  const char *name = read_text(r), *keys[TWI_MAX_ARGS], *values[TWI_MAX_ARGS];
  const uint32_t modes = read_u32(r);
  if (modes > (TRAINING | DEFAULT_FLOAT64)) TWI_REFUSE(graph, "%u is not a set of modes", modes);
  tw_context context;
  tw_context_init(&context, sizeof context);
  context.training = (modes & TRAINING) != 0;
  context.default_float = modes & DEFAULT_FLOAT64 ? TW_FLOAT64 : TW_FLOAT32;
  const int64_t key_count = checked_count(r, read_u32(r), "keywords", TWI_MAX_ARGS, 0);
  for (int64_t i = 0; i < key_count; i++) {
    keys[i] = read_text(r);
    values[i] = read_text(r);
  }
  const int64_t count = checked_count(r, read_u32(r), "inputs", TW_MAX_PROGRAM_TENSORS, 4);
  twi_value few[TWI_MAX_INPUTS];
  twi_value *inputs = count > TWI_MAX_INPUTS ? TWI_NEW(graph, twi_value, count) : few;
  for (int64_t i = 0; i < count; i++) inputs[i] = read_tensor(r, true);
  twi_node *node =
      twi_new_node(graph, name, (twi_keywords){keys, values, key_count}, &context, inputs, count);
  check_operator(graph, node);
  if (node->op->view) {
    read_views(r, node);
  } else {
    twi_add_node(graph, node);
    check_result_count(r, node, node->output_count);
    for (int64_t i = 0; i < node->output_count; i++)
      define_result(r, is_plain_copy(node) ? node->inputs[0] : node->outputs[i]);
  }
}

void twi_read_graph(twi_graph *graph, const char *file, int64_t bytes) {
  tw_program *program = graph->program;
  const twi_file_header *header = (const twi_file_header *)file;
  reader r = {.graph = graph, .at = file + sizeof *header, .end = file + bytes};
  if (header->returns_tuple > 1 || (!header->returns_tuple && header->output_count != 1))
    TWI_REFUSE(graph, "the header says neither a tuple nor one output");
  program->returns_tuple = header->returns_tuple;
  program->file_bytes = bytes;
  const int64_t inputs = program->input_count =
      checked_count(&r, header->input_count, "inputs", TW_MAX_PROGRAM_ARGUMENTS, LEAST_TYPE_BYTES);
  const int64_t outputs = program->output_count = checked_count(
      &r, header->output_count, "outputs", TW_MAX_PROGRAM_ARGUMENTS, LEAST_TYPE_BYTES);
  const int64_t steps =
      checked_count(&r, header->step_count, "steps", TW_MAX_PROGRAM_STEPS, LEAST_TYPE_BYTES);
  program->arguments = TWI_NEW(graph, twi_argument, inputs + outputs);
  graph->arguments = TWI_NEW(graph, twi_buffer *, inputs + outputs);

  for (int64_t i = 0; i < inputs; i++) {
    const char *name = read_text(&r);
    const twi_array type = read_type(&r);
    define(&r, add_argument(&r, i, name, &type));
  }
  read_constants(&r, checked_count(&r, header->constant_count, "constants", TW_MAX_PROGRAM_TENSORS,
                                   LEAST_TYPE_BYTES));
  for (graph->reading_step = 0; graph->reading_step < steps; graph->reading_step++) read_step(&r);
  graph->reading_step = -1;
  for (int64_t i = 0; i < outputs; i++) {
    const char *name = read_text(&r);
    const twi_value result = read_tensor(&r, false);
    twi_add_copy(graph, add_argument(&r, inputs + i, name, &result.array), result);
  }

  const int64_t used = program->description_bytes = r.at - file;
  if ((program->constant_count ? twi_pad_to_line(used) : used) != r.end - file)
    TWI_REFUSE(graph, "the constants' sizes do not add up to the file's");
  program->description = twi_keep(graph, file, used);
}
