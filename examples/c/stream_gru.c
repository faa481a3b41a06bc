// Streams a signal, a step at a time, through a prepared GRU and dense layer. The loop allocates
// nothing. Usage: stream_gru FILE, where examples/export_gru.py wrote FILE.
#include <stdio.h>
#include <stdlib.h>
#include <twinops.h>

static void require(int condition, const char *message) {
  if (condition) return;
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(tw_status status) { require(status == TW_OK, tw_error_message()); }

// Zeros, or with a file its next floats. The caller frees the data.
static tw_tensor floats(FILE *file, int32_t ndim, const int64_t *shape) {
  size_t count = 1;
  for (int32_t axis = 0; axis < ndim; axis++) count *= (size_t)shape[axis];
  float *data = calloc(count, sizeof *data);
  require(data != NULL, "out of memory");
  require(!file || fread(data, sizeof *data, count, file) == count, "the file is too short");
  return tw_cpu_tensor(data, TW_FLOAT32, ndim, shape);
}

// A plan's inputs keep their places in the operator's list; those that are not fixed are absent.
static const tw_tensor absent;

static tw_plan *read_gru(FILE *file, int64_t features, int64_t hidden) {
  tw_rnn_params params;
  tw_rnn_params_init(&params, sizeof params);
  params.mode = TW_RNN_GRU;
  params.state_size = hidden;
  params.num_layers = 1;
  params.state_outputs = 1;
  int64_t count;
  check(tw_rnn_parameter_count(&params, features, &count));
  const tw_tensor fixed[] = {absent, floats(file, 1, &count)};
  tw_plan *plan;
  check(tw_plan_prepare(tw_op_find("rnn"), &params, fixed, 2, &plan));
  free(fixed[1].data);
  return plan;
}

static tw_plan *read_dense(FILE *file, int64_t hidden, int64_t outputs) {
  const int64_t shape[] = {outputs, hidden};
  const tw_tensor weight = floats(file, 2, shape);
  const tw_tensor fixed[] = {absent, weight, floats(file, 1, shape)};
  tw_plan *plan;
  check(tw_plan_prepare(tw_op_find("fully_connected"), NULL, fixed, 3, &plan));
  free(fixed[1].data);
  free(fixed[2].data);
  return plan;
}

int main(int argc, char **argv) {
  FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
  int64_t sizes[3];
  require(file && fread(sizes, sizeof sizes, 1, file), "usage: stream_gru FILE");
  const int64_t features = sizes[0], hidden = sizes[1], outputs = sizes[2];
  tw_plan *gru = read_gru(file, features, hidden), *dense = read_dense(file, hidden, outputs);

  const int64_t x_shape[] = {1, 1, features}, h_shape[] = {1, 1, hidden}, y_shape[] = {1, outputs};
  const tw_tensor x = floats(NULL, 3, x_shape), y = floats(NULL, 2, y_shape);
  const tw_tensor h = floats(NULL, 3, h_shape), state = floats(NULL, 3, h_shape);
  const tw_tensor gru_in[] = {x, absent, state}, gru_out[] = {h, state};

  int64_t gru_bytes, dense_bytes;
  check(tw_plan_workspace_size(gru, gru_in, 3, gru_out, 2, &gru_bytes, NULL));
  check(tw_plan_workspace_size(dense, &h, 1, &y, 1, &dense_bytes, NULL));
  tw_context context;
  tw_context_init(&context, sizeof context);
  context.workspace_bytes = gru_bytes > dense_bytes ? gru_bytes : dense_bytes;
  context.workspace = malloc((size_t)context.workspace_bytes);

  while (fread(x.data, sizeof(float) * (size_t)features, 1, file)) {
    check(tw_plan_run(gru, gru_in, 3, gru_out, 2, &context));
    check(tw_plan_run(dense, &h, 1, &y, 1, &context));
    for (int64_t i = 0; i < outputs; i++)
      printf("%.6f%c", ((float *)y.data)[i], i + 1 < outputs ? ' ' : '\n');
  }

  tw_plan_free(gru);
  tw_plan_free(dense);
  void *buffers[] = {x.data, y.data, h.data, state.data, context.workspace};
  for (int i = 0; i < 5; i++) free(buffers[i]);
  fclose(file);
  return 0;
}
