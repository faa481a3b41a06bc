// libFuzzer target: any operator through the text interface, with any keywords, shapes, strides and
// dtypes. A call may fail, but it must not crash, leak or touch memory that is not its own.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <twinops.h>

enum { MOST_ARGS = 32, MOST_OUTPUTS = 8, MOST_BYTES = 1 << 16, MOST_TEMPORARY_BYTES = 1 << 24 };

static const uint8_t *input;
static size_t input_left;

static unsigned pick(unsigned choices) {
  if (!input_left) return 0;
  input_left--;
  return *input++ % choices;
}

#define PICK(array) (array)[pick(sizeof(array) / sizeof *(array))]

// Everything that one call allocates, each in a block of its exact size.
static void *blocks[256];
static int block_count;

static void *allocate(size_t bytes) { return blocks[block_count++] = malloc(bytes); }

static const tw_dtype dtypes[] = {TW_FLOAT32, TW_FLOAT64, TW_FLOAT16, TW_BFLOAT16, TW_INT64,
                                  TW_INT32,   TW_INT16,   TW_INT8,    TW_UINT64,   TW_UINT32,
                                  TW_UINT16,  TW_UINT8,   TW_BOOL};

static const char *const numbers[] = {"1",
                                      "2",
                                      "0",
                                      "3",
                                      "4",
                                      "-1",
                                      "5",
                                      "7",
                                      "17",
                                      "-2",
                                      "0.5",
                                      "0.999",
                                      "-0.0",
                                      "nan",
                                      "inf",
                                      "1e38",
                                      "2147483648",
                                      "4294967297",
                                      "4611686018427387904",
                                      "9223372036854775807",
                                      "-9223372036854775807",
                                      "18446744073709551615"};

static const char *make_text(const tw_op *op, int64_t arg) {
  enum { ROOM = 256 };
  char text[ROOM] = "";
  const int64_t kind = tw_arg_number(op, arg, TW_ARG_KIND);
  const unsigned style = pick(16);
  if (style == 15) {
    for (unsigned i = 0, length = pick(24); i < length; i++) text[i] = (char)pick(256);
  } else if (style == 14) {
    strcpy(text, "None");
  } else if (kind == TW_KIND_INTS && style % 2) {
    strcpy(text, "(");
    for (unsigned count = pick(6); count--;) strcat(strcat(text, PICK(numbers)), ",");
    strcat(text, ")");
  } else if (kind == TW_KIND_ENUM) {
    const char *choice = tw_arg_text(op, arg, TW_ARG_CHOICES);
    for (unsigned skip = pick(8); skip-- && strchr(choice, ' ');) choice = strchr(choice, ' ') + 1;
    memcpy(text, choice, strcspn(choice, " "));
  } else {
    strcpy(text, kind == TW_KIND_DTYPE    ? tw_dtype_name(PICK(dtypes))
                 : kind == TW_KIND_DEVICE ? "cpu"
                                          : PICK(numbers));
  }
  return strcpy(allocate(strlen(text) + 1), text);
}

// Dense, or with gaps, reversed or repeated axes; and perhaps misaligned.
static tw_tensor lay_out(tw_dtype dtype, int32_t ndim, const int64_t *sizes) {
  static const int64_t steps[] = {1, -1, 2, 0};
  int64_t *shape = allocate(2 * (size_t)ndim * sizeof *shape), *strides = shape + ndim;
  const bool strided = pick(4) == 3;
  const int64_t size = dtype >> 11 & 31, misalignment = pick(8) == 7;
  int64_t span = 1, first = 0, count = 1;
  for (int32_t axis = 0; axis < ndim; axis++) count = sizes[axis] ? count : 0;
  for (int32_t axis = ndim - 1; axis >= 0; axis--) {
    shape[axis] = sizes[axis];
    strides[axis] = span * (strided && ndim <= 5 ? PICK(steps) : 1);
    if (!count) continue;
    if (strides[axis] < 0) first -= strides[axis] * (shape[axis] - 1);
    span += llabs(strides[axis]) * (shape[axis] - 1);
  }
  const size_t bytes = (size_t)(count * span * size + misalignment);
  uint8_t *memory = memset(allocate(bytes), 0, bytes);
  // Mostly zeros and small integers, so that indices and lengths are often valid.
  for (size_t i = (size_t)misalignment, left = pick(12); i < bytes && left--; i += (size_t)size)
    memory[i] = (uint8_t)pick(4);
  if (pick(4) == 3) memset(memory, (int)pick(256), bytes);
  tw_tensor tensor = tw_cpu_tensor(memory, dtype, ndim, shape);
  tensor.strides = strided ? strides : NULL;
  tensor.byte_offset = (uint64_t)(first * size + misalignment);
  return tensor;
}

static tw_tensor make_input(void) {
  if (pick(8) == 7) return (tw_tensor){0};
  const int32_t ndim = (int32_t)pick(6);
  int64_t shape[5];
  for (int32_t axis = 0; axis < ndim; axis++)
    shape[axis] = pick(ndim == 1 ? 256 : ndim <= 3 ? 20 : 6);
  return lay_out(PICK(dtypes), ndim, shape);
}

static void *allocate_limited(void *user, size_t bytes) {
  (void)user;
  void *memory;
  return bytes <= MOST_TEMPORARY_BYTES && pick(64) != 63 && !posix_memalign(&memory, 64, bytes)
             ? memory
             : NULL;
}

static void release(void *user, void *memory, size_t bytes) {
  (void)user, (void)bytes;
  free(memory);
}

static void require_message(tw_status status) {
  if (status != TW_OK && (tw_error_kind() != status || !*tw_error_message())) abort();
}

static void call(const tw_op *op) {
  const char *keys[MOST_ARGS], *values[MOST_ARGS], *name = tw_op_text(op, TW_OP_NAME);
  int64_t key_count = 0, count;
  for (int64_t arg = 0; arg < tw_op_number(op, TW_OP_ARG_COUNT); arg++) {
    if (tw_arg_number(op, arg, TW_ARG_OFFSET) < 0 || !pick(2)) continue;
    keys[key_count] = tw_arg_text(op, arg, TW_ARG_NAME);
    values[key_count++] = make_text(op, arg);
  }
  tw_tensor inputs[MOST_ARGS], outputs[MOST_OUTPUTS];
  const int64_t input_count = tw_op_number(op, TW_OP_INPUT_COUNT);
  for (int64_t i = 0; i < input_count; i++) inputs[i] = make_input();
  tw_context context;
  tw_context_init(&context, sizeof context);
  context.training = (int32_t)pick(2);

  static tw_spec specs[MOST_OUTPUTS];
  const tw_status status = tw_invoke_infer(name, keys, values, key_count, inputs, input_count,
                                           specs, MOST_OUTPUTS, &count, &context);
  require_message(status);
  if (status != TW_OK || count > MOST_OUTPUTS) return;
  for (int64_t i = 0; i < count; i++) {
    if (specs[i].bytes > MOST_BYTES) return;
    const unsigned sort = pick(16);
    outputs[i] = sort == 15 ? make_input()
                 : sort == 14 && input_count
                     ? inputs[pick((unsigned)input_count)]
                     : lay_out(specs[i].dtype, specs[i].ndim, specs[i].shape);
  }
  require_message(
      tw_invoke(name, keys, values, key_count, inputs, input_count, outputs, count, &context));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  input = data;
  input_left = size;
  tw_set_allocator(allocate_limited, release, NULL);
  tw_set_num_threads(1);
  tw_random_seed(0, 0);
  const tw_op *op = tw_op_at(pick((unsigned)tw_op_count()));
  const char *isa = tw_isa_at((int32_t)pick(3));
  tw_set_isa(isa ? isa : "baseline");
  call(op);
  while (block_count) free(blocks[--block_count]);
  return 0;
}
