// One operator called twice: by text keywords, then by its typed function.
#include <stdio.h>
#include <stdlib.h>
#include <twinops.h>

static void check(tw_status status) {
  if (status == TW_OK) return;
  fprintf(stderr, "%s\n", tw_error_message());
  exit(1);
}

int main(void) {
  // Text: ask for the result's shape, allocate it, run.
  const char *keys[] = {"shape", "fill_value"}, *values[] = {"(2, 3)", "1.5"};
  tw_spec spec;
  int64_t count;
  check(tw_invoke_infer("full", keys, values, 2, NULL, 0, &spec, 1, &count, NULL));
  float *data = malloc((size_t)spec.bytes);
  tw_tensor out = tw_cpu_tensor(data, spec.dtype, spec.ndim, spec.shape);
  check(tw_invoke("full", keys, values, 2, NULL, 0, &out, 1, NULL));

  // Typed: shape and dtype come from `out`, and the context asks to accumulate.
  tw_full_params params;
  tw_full_params_init(&params, sizeof params);
  params.fill_value = tw_float(2.0);
  tw_context context;
  tw_context_init(&context, sizeof context);
  context.req = TW_REQ_ADD;
  check(tw_full(&params, NULL, &out, &context));

  printf("last element: %g\n", data[5]);
  free(data);
  return 0;
}
