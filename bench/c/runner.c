// Times any operator from C, forward and backward, through the public API alone.
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loop.h"

static const char usage[] =
    "usage: runner OPERATOR [INPUT | KEY=VALUE | --device=DEVICE | --threads=N]...\n"
    "An INPUT is 8x3, 8x3:float64, 8x3:int64:5 (integers below 5), or - to leave one out.\n"
    "Floats are normal samples. The operator runs in training mode.\n";

enum { MOST = 64 };

typedef struct request {
  const char *keys[MOST], *values[MOST];
  int64_t key_count;
  tw_device device;
} request;

// One operator with its tensors.
typedef struct step {
  const tw_op *op;
  tw_parsed *parsed;
  tw_tensor inputs[MOST], outputs[MOST];
  int64_t input_count, output_count;
} step;

static void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(tw_status status) {
  if (status != TW_OK) fail(tw_error_message());
}

// Memory is left for the end of the process to free.
static tw_tensor allocate(const tw_spec *spec) {
  int64_t *shape = malloc(sizeof spec->shape);
  void *data = aligned_alloc(64, ((size_t)spec->bytes + 64) / 64 * 64);
  if (!shape || !data) fail("out of memory");
  memcpy(shape, spec->shape, sizeof spec->shape);
  tw_tensor tensor = tw_cpu_tensor(data, spec->dtype, spec->ndim, shape);
  tensor.device = spec->device;
  check(tw_zeros(NULL, &tensor, NULL));
  return tensor;
}

static tw_tensor random_like(const tw_tensor *like) {
  tw_spec spec;
  int64_t count;
  check(tw_infer(tw_op_find("empty_like"), NULL, like, 1, &spec, 1, &count, NULL));
  const tw_tensor tensor = allocate(&spec);
  check(tw_normal(NULL, NULL, NULL, &tensor, NULL));
  return tensor;
}

static tw_tensor make_input(char *text, tw_device device) {
  if (!strcmp(text, "-")) return (tw_tensor){0};
  const char *sizes = strtok(text, ":"), *dtype = strtok(NULL, ":"), *limit = strtok(NULL, ":");
  char shape[1024];
  snprintf(shape, sizeof shape, "[%s]", sizes ? sizes : "");
  for (char *c = shape; (c = strchr(c, 'x'));) *c = ',';
  const char *keys[] = {"size", "dtype", "high"};
  const char *values[] = {shape, dtype ? dtype : "float32", limit};
  const char *sampler = limit ? "uniform" : "normal";
  tw_spec spec;
  int64_t count;
  check(tw_invoke_infer(sampler, keys, values, limit ? 3 : 2, NULL, 0, &spec, 1, &count, NULL));
  spec.device = device;
  const tw_tensor tensor = allocate(&spec);
  check(tw_invoke(sampler, keys, values, limit ? 3 : 2, NULL, 0, &tensor, 1, NULL));
  return tensor;
}

static int64_t find_arg(const tw_op *op, const char *name) {
  for (int64_t i = 0; i < tw_op_number(op, TW_OP_ARG_COUNT); i++) {
    if (!strcmp(tw_arg_text(op, i, TW_ARG_NAME), name)) return i;
  }
  return -1;
}

// Parses the keywords, all of them or only those that the operator has, and allocates its outputs.
static void ready(step *s, const request *all, bool only_known) {
  request own = {0};
  for (int64_t i = 0; i < all->key_count; i++) {
    if (only_known && find_arg(s->op, all->keys[i]) < 0) continue;
    own.keys[own.key_count] = all->keys[i];
    own.values[own.key_count++] = all->values[i];
  }
  tw_context context;
  tw_context_init(&context, sizeof context);
  context.training = 1;
  context.seed = tw_int(1);
  check(tw_parse(s->op, own.keys, own.values, own.key_count, &context, &s->parsed));
  static tw_spec specs[MOST];
  check(tw_infer(s->op, tw_parsed_params(s->parsed), s->inputs, s->input_count, specs, MOST,
                 &s->output_count, tw_parsed_context(s->parsed)));
  if (s->output_count > MOST) fail("too many outputs");
  for (int64_t i = 0; i < s->output_count; i++) {
    specs[i].device = all->device;
    s->outputs[i] = allocate(&specs[i]);
  }
}

static double run(const step *s, int64_t repeats) {
  const double seconds =
      time_run(s->op, tw_parsed_params(s->parsed), s->inputs, s->input_count, s->outputs,
               s->output_count, tw_parsed_context(s->parsed), repeats);
  if (seconds < 0) fail(tw_error_message());
  return seconds / (double)repeats;
}

static void give(step *s, const char *name, tw_tensor tensor) {
  const int64_t input = tw_arg_number(s->op, find_arg(s->op, name), TW_ARG_INPUT);
  if (input >= 0) s->inputs[input] = tensor;
}

// Matches arguments by name, as docs/architecture.md describes under "Gradients".
static void connect_backward(step *backward, const step *forward, const request *keywords) {
  backward->input_count = tw_op_number(backward->op, TW_OP_INPUT_COUNT);
  for (int64_t i = 0; i < tw_op_number(forward->op, TW_OP_ARG_COUNT); i++) {
    const int64_t input = tw_arg_number(forward->op, i, TW_ARG_INPUT);
    if (input >= 0)
      give(backward, tw_arg_text(forward->op, i, TW_ARG_NAME), forward->inputs[input]);
  }
  char names[256], head[300];
  snprintf(names, sizeof names, "%s", tw_op_text(forward->op, TW_OP_OUTPUTS));
  const char *name = strtok(names, " ");
  for (int64_t i = 0; i < forward->output_count; i++, name = strtok(NULL, " ")) {
    give(backward, name, forward->outputs[i]);
    snprintf(head, sizeof head, "%s_grad", name);
    give(backward, head, random_like(&forward->outputs[i]));
  }
  const char *recording = tw_op_text(forward->op, TW_OP_RECORDING);
  if (*recording) {
    step recorder = *forward;
    recorder.op = tw_op_find(recording);
    ready(&recorder, keywords, false);
    run(&recorder, 1);
    give(backward, "record", recorder.outputs[recorder.output_count - 1]);
  }
  ready(backward, keywords, true);
}

static int64_t elements(const tw_tensor *tensor) {
  int64_t count = tensor->dtype != TW_NO_DTYPE;
  for (int32_t axis = 0; axis < tensor->ndim; axis++) count *= tensor->shape[axis];
  return count;
}

// The steps take turns, and each keeps its best round. Elements are the first input's or output's.
static void report(const step *steps, int count) {
  double best[2];
  for (int i = 0; i < count; i++) best[i] = run(&steps[i], 1);
  for (int round = 0; round < 15; round++) {
    for (int i = 0; i < count; i++) {
      const double each = run(&steps[i], (int64_t)(0.004 / (best[i] + 1e-8)) + 1);
      if (each < best[i]) best[i] = each;
    }
  }
  const int64_t in = elements(&steps->inputs[0]), out = elements(&steps->outputs[0]);
  const int64_t most = in > out ? in : out;
  for (int i = 0; i < count; i++) {
    printf("  %-9s%14.3f us/call", i ? "backward" : "forward", best[i] * 1e6);
    if (most) printf("%12.3f ns/element", best[i] * 1e9 / (double)most);
    printf("\n");
  }
}

int main(int argc, char **argv) {
  if (argc < 2 || argc > MOST || argv[1][0] == '-') fail(usage);
  static step steps[2];
  if (!(steps[0].op = tw_op_find(argv[1]))) fail(tw_error_message());
  request keywords = {.device = {TW_CPU, 0}};
  char *inputs[MOST];
  for (int i = 2; i < argc; i++) {
    char *value = strchr(argv[i], '=');
    if (!value) {
      inputs[steps[0].input_count++] = argv[i];
      continue;
    }
    *value++ = '\0';
    if (!strcmp(argv[i], "--device")) {
      check(tw_device_parse(value, &keywords.device));
    } else if (!strcmp(argv[i], "--threads")) {
      char *end;
      check(tw_set_num_threads((int32_t)strtol(value, &end, 10)));
      if (*end || end == value) fail(usage);
    } else {
      keywords.keys[keywords.key_count] = argv[i];
      keywords.values[keywords.key_count++] = value;
    }
  }
  for (int64_t i = 0; i < steps[0].input_count; i++)
    steps[0].inputs[i] = make_input(inputs[i], keywords.device);
  ready(&steps[0], &keywords, false);
  run(&steps[0], 1);
  const char *backward = tw_op_text(steps[0].op, TW_OP_BACKWARD);
  if (*backward) {
    steps[1].op = tw_op_find(backward);
    connect_backward(&steps[1], &steps[0], &keywords);
  }
  report(steps, *backward ? 2 : 1);
  return 0;
}
