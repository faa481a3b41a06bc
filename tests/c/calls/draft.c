#include "draft.h"

#include <inttypes.h>

#include "../check.h"
#include "call/op.h"

draft *new_draft(chance *from) {
  draft *d = memset(keep(from, sizeof *d), 0, sizeof *d);
  d->from = from;
  d->is_exact = true;
  return d;
}

int add_value(draft *d, value_kind kind, tw_tensor row_major) {
  CHECK(d->value_count < MOST_VALUES);
  if (kind == INPUT) d->inputs[d->input_count++] = row_major;
  d->kinds[d->value_count] = kind;
  d->values[d->value_count] = row_major;
  return d->value_count++;
}

void add_output(draft *d, int value) {
  CHECK(value != ABSENT);
  d->expected[d->output_count] = d->values[value];
  d->outputs[d->output_count++] = value;
}

static int add_call(draft *d, random_call call, const int *inputs) {
  CHECK(d->step_count < MOST_STEPS);
  for (int64_t i = 0; i < call.input_count; i++) {
    d->steps[d->step_count].inputs[i] = inputs[i];
    call.inputs[i] = inputs[i] == ABSENT ? (tw_tensor){0} : d->values[inputs[i]];
  }
  if (!draw_outputs(&call) || !call.output_count || run_by_text(&call) != TW_OK) return ABSENT;
  d->steps[d->step_count++].call = call;
  d->is_exact &= !call.op->pack && !(call.op->abilities & TWI_ACTIVATES);
  for (int64_t i = 0; i < call.output_count; i++) add_value(d, RESULT, call.outputs[i]);
  return d->value_count - (int)call.output_count;
}

int add_step(draft *d, const char *op, const char *keywords, const int *inputs, int input_count) {
  random_call call = {.from = d->from, .op = tw_op_find(op), .input_count = input_count};
  CHECK(call.op);
  tw_context_init(&call.context, sizeof call.context);
  char *text = strcpy(keep(d->from, (int64_t)strlen(keywords) + 1), keywords), *rest;
  for (char *word = strtok_r(text, "=;", &rest); word; word = strtok_r(NULL, "=;", &rest)) {
    call.keys[call.key_count] = word;
    call.values[call.key_count++] = strtok_r(NULL, "=;", &rest);
  }
  return add_call(d, call, inputs);
}

// ---- Random programs

bool is_recordable(const tw_op *op) {
  return strncmp(op->name, "_backward", 9) && !op->records && (op->view || twi_has_kernel(op));
}

// Appends "name=(...);" with an entry from `low` to `high` for each of `count` places.
static void append_list(chance *from, char *text, const char *name, int count, int low, int high) {
  text += strlen(text);
  text += sprintf(text, "%s=(", name);
  for (int i = 0; i < count; i++)
    text += sprintf(text, "%d,", low + (int)pick(from, high - low + 1));
  strcpy(text, ");");
}

static int add_broadcast_operand(draft *d, const tw_tensor *like) {
  int64_t shape[TW_MAX_NDIM];
  const int32_t ndim = (int32_t)pick(d->from, like->ndim + 1);
  for (int32_t i = 0; i < ndim; i++)
    shape[i] = one_in(d->from, 2) ? 1 : like->shape[like->ndim - ndim + i];
  const tw_dtype dtype = one_in(d->from, 4) ? draw_dtype(d->from) : like->dtype;
  return add_value(d, (value_kind)pick(d->from, 2), draw_tensor(d->from, dtype, ndim, shape));
}

static int add_slice(draft *d, int x) {
  char lists[3][TW_MAX_NDIM * 24] = {"begin=(", "size=(", "step=("}, text[sizeof lists] = "";
  for (int32_t axis = 0; axis < d->values[x].ndim; axis++) {
    const int64_t size = d->values[x].shape[axis], step = PICK(d->from, ((int[]){1, 1, -1, 2}));
    const int64_t entries[] = {step < 0 ? size - 1 : 0, twi_ceil_div(size, twi_abs(step)), step};
    for (int i = 0; i < 3; i++) sprintf(strchr(lists[i], 0), "%" PRId64 ",", entries[i]);
  }
  for (int i = 0; i < 3; i++) strcat(strcat(text, lists[i]), ");");
  return STEP(d, "_slice", text, x);
}

static int add_random_step(draft *d, int x) {
  static const char *const binary[] = {"_add", "_subtract", "_multiply", "_less", "_logical_or"};
  chance *from = d->from;
  const int32_t ndim = d->values[x].ndim;
  const int other = one_in(from, 2) ? x : (int)pick(from, d->value_count);
  char text[TW_MAX_NDIM * 8] = "";
  switch (pick(from, 10)) {
    case 0: return STEP(d, "_transpose", "", x);
    case 1: return STEP(d, "_reshape", "shape=(-1,)", x);
    case 2: return add_slice(d, x);
    case 3:
      sprintf(text, "axis=%d", (int)pick(from, ndim + 1));
      return STEP(d, "_concatenate", text, x, other);
    case 4:
      append_list(from, text, "pad_width", 2 * ndim, 0, ndim < 5);
      return STEP(d, "_pad", strcat(text, "constant_values=1"), x);
    case 5:
      sprintf(text, "dtype=%s", tw_dtype_name(draw_dtype(from)));
      return STEP(d, "copy", text, x);
    case 6: return STEP(d, "_where", "", other, x, add_broadcast_operand(d, &d->values[x]));
    case 7: return STEP(d, PICK(from, binary), "", other, x);
    default: return STEP(d, PICK(from, binary), "", x, add_broadcast_operand(d, &d->values[x]));
  }
}

draft *draw_program(chance *from, const tw_op *op) {
  draft *d = new_draft(from);
  random_call call = draw_call(from, op);
  if (inputs_with(&call, TW_ARG_UPDATED)) call.context.training = 0;
  call.context.offset = 0;
  set_keyword(&call, "seed", "3");
  int inputs[MOST_INPUTS];
  for (int64_t i = 0; i < call.input_count; i++) {
    const tw_tensor *input = &call.inputs[i];
    if (count_of(input) > MOST_ELEMENTS) return NULL;
    inputs[i] =
        input->dtype ? add_value(d, (value_kind)pick(from, 2), dense_copy(from, input)) : ABSENT;
  }
  int last = add_call(d, call, inputs);
  if (last == ABSENT) return NULL;
  for (int64_t steps = pick(from, 12); steps > 0; steps--) {
    const int next = add_random_step(d, one_in(from, 6) ? (int)pick(from, d->value_count) : last);
    if (next != ABSENT) last = next;
  }
  add_output(d, last);
  while (d->output_count < 4 && one_in(from, 2)) add_output(d, (int)pick(from, d->value_count));
  return d;
}

// ---- The file

static void put_u32(FILE *stream, int64_t value) {
  fwrite(&(uint32_t){(uint32_t)value}, 4, 1, stream);
}

static void put_text(FILE *stream, const char *text) {
  put_u32(stream, (int64_t)strlen(text));
  fwrite(text, strlen(text) + 1, 1, stream);
}

static void put_name(FILE *stream, char letter, int index) {
  char name[16];
  sprintf(name, "%c%d", letter, index);
  put_text(stream, name);
}

static void put_type(FILE *stream, const tw_tensor *tensor) {
  put_u32(stream, tensor->dtype);
  put_u32(stream, tensor->ndim);
  if (tensor->ndim) fwrite(tensor->shape, 8, (size_t)tensor->ndim, stream);
}

static int number_in_file(const draft *d, int value) {
  if (value == ABSENT) return ABSENT;
  int earlier = 0;
  for (int i = 0; i < d->value_count; i++)
    earlier += d->kinds[i] < d->kinds[value] || (d->kinds[i] == d->kinds[value] && i < value);
  return earlier;
}

static void put_step(FILE *stream, const draft *d, const random_call *call, const int *inputs) {
  put_text(stream, name_of(call->op));
  put_u32(stream, call->context.training + 2 * (call->context.default_float == TW_FLOAT64));
  put_u32(stream, call->key_count);
  for (int64_t i = 0; i < call->key_count; i++) {
    put_text(stream, call->keys[i]);
    put_text(stream, call->values[i]);
  }
  put_u32(stream, call->input_count);
  for (int64_t i = 0; i < call->input_count; i++) put_u32(stream, number_in_file(d, inputs[i]));
  put_u32(stream, call->output_count);
  for (int64_t i = 0; i < call->output_count; i++) put_type(stream, &call->outputs[i]);
}

program_file write_file(const draft *d) {
  char *data;
  size_t bytes;
  FILE *stream = open_memstream(&data, &bytes);
  int counts[3] = {0};
  for (int i = 0; i < d->value_count; i++) counts[d->kinds[i]]++;
  const int header[] = {
      1, 0, 0, 0, 1, counts[INPUT], counts[CONSTANT], d->step_count, d->output_count};
  fputs("\x89TWINOPS", stream);
  fwrite(header, sizeof header, 1, stream);
  for (int i = 0; i < d->input_count; i++) {
    put_name(stream, 'x', i);
    put_type(stream, &d->inputs[i]);
  }
  for (int i = 0; i < d->value_count; i++) {
    if (d->kinds[i] == CONSTANT) put_type(stream, &d->values[i]);
  }
  for (int i = 0; i < d->step_count; i++)
    put_step(stream, d, &d->steps[i].call, d->steps[i].inputs);
  for (int i = 0; i < d->output_count; i++) {
    put_name(stream, 'y', i);
    put_u32(stream, number_in_file(d, d->outputs[i]));
  }
  for (int i = 0; i < d->value_count; i++) {
    const tw_tensor *value = &d->values[i];
    while (d->kinds[i] == CONSTANT && ftell(stream) % 64) fputc(0, stream);
    if (d->kinds[i] == CONSTANT && count_of(value))
      fwrite(value->data, value->dtype >> 11 & 31, (size_t)count_of(value), stream);
  }
  fclose(stream);
  const program_file file = {memcpy(keep(d->from, (int64_t)bytes), data, bytes), (int64_t)bytes};
  free(data);
  repair_header(file);
  return file;
}

void repair_header(program_file file) {
  if (file.bytes < 24) return;
  memcpy(file.data + 16, &file.bytes, 8);
  uint32_t sum = UINT32_MAX;
  for (int64_t i = 16; i < file.bytes; i++) {
    sum ^= (uint8_t)file.data[i];
    for (int bit = 0; bit < 8; bit++) sum = sum >> 1 ^ (0xedb88320 & -(sum & 1));
  }
  sum = ~sum;
  memcpy(file.data + 12, &sum, 4);
}
