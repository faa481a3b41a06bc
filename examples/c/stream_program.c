// Streams float32 frames from standard input through a saved program of the form
// (frame, state) -> (result, state). The loop allocates nothing.
// Usage: stream_program PROGRAM < FRAMES, where examples/export_program.py wrote both.
#include <stdio.h>
#include <stdlib.h>
#include <twinops.h>

static void require(int condition, const char *message) {
  if (condition) return;
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static size_t count_of(tw_tensor tensor) {
  size_t count = 1;
  for (int32_t axis = 0; axis < tensor.ndim; axis++) count *= (size_t)tensor.shape[axis];
  return count;
}

static tw_tensor with_zeros(tw_tensor tensor) {
  require(tensor.dtype == TW_FLOAT32, "the program must take and give float32");
  tensor.data = calloc(count_of(tensor), sizeof(float));
  require(tensor.data != NULL, "out of memory");
  return tensor;
}

int main(int argc, char **argv) {
  require(argc == 2, "usage: stream_program PROGRAM < FRAMES");
  tw_program *program;
  require(tw_program_load(argv[1], NULL, &program) == TW_OK, tw_error_message());
  const tw_tensor frame = with_zeros(tw_program_input(program, 0));
  const tw_tensor state = with_zeros(tw_program_input(program, 1));
  const tw_tensor result = with_zeros(tw_program_output(program, 0));
  const tw_tensor inputs[] = {frame, state}, outputs[] = {result, state};

  tw_context context;
  tw_context_init(&context, sizeof context);
  context.workspace_bytes = tw_program_number(program, TW_PROGRAM_WORKSPACE_BYTES);
  context.workspace = malloc((size_t)context.workspace_bytes);

  while (fread(frame.data, sizeof(float) * count_of(frame), 1, stdin)) {
    require(tw_program_run(program, inputs, 2, outputs, 2, &context) == TW_OK, tw_error_message());
    for (size_t i = 0; i < count_of(result); i++)
      printf("%.6f%c", ((float *)result.data)[i], i + 1 < count_of(result) ? ' ' : '\n');
  }

  tw_program_free(program);
  void *buffers[] = {frame.data, state.data, result.data, context.workspace};
  for (int i = 0; i < 4; i++) free(buffers[i]);
  return 0;
}
