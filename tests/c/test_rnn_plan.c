// A prepared LSTM: it allocates nothing, its memory does not grow with time, and threads share it.
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "reals.h"

enum { STEPS = 12, BATCH = 8, FEATURES = 10, HIDDEN = 96, LAYERS = 2, THREADS = 4 };

static atomic_int allocations;

// The library's one way to the heap. A sanitizer, if there is one, reports all other ways too.
int posix_memalign(void **memory, size_t alignment, size_t size) {
  allocations++;
  *memory = aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
  return *memory ? 0 : ENOMEM;
}

#ifdef __SANITIZE_ADDRESS__
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *));
static void on_malloc(const volatile void *memory, size_t size) {
  (void)memory, (void)size;
  allocations++;
}
static void on_free(const volatile void *memory) { (void)memory; }
#endif

static tw_plan *prepare(int64_t layers) {
  tw_rnn_params params;
  tw_rnn_params_init(&params, sizeof params);
  params.mode = TW_RNN_LSTM;
  params.state_size = HIDDEN;
  params.num_layers = layers;
  params.state_outputs = 1;
  int64_t count;
  CHECK_OK(tw_rnn_parameter_count(&params, FEATURES, &count));
  const tw_tensor fixed[] = {{0}, make_reals(TW_FLOAT32, SHAPE(count), 0.1, 1)};
  tw_plan *plan;
  CHECK_OK(tw_plan_prepare(tw_op_find("rnn"), &params, fixed, 2, &plan));
  free_reals(fixed, 2);
  return plan;
}

// The final states are written over the initial ones.
typedef struct stream {
  const tw_plan *plan;
  tw_tensor in[4], out[3];
} stream;

static stream make_stream(const tw_plan *plan, uint32_t seed) {
  const tw_tensor h = make_reals(TW_FLOAT32, SHAPE(LAYERS, BATCH, HIDDEN), 1, 2),
                  c = make_like(&h, 3);
  return (stream){plan,
                  {make_reals(TW_FLOAT32, SHAPE(STEPS, BATCH, FEATURES), 1, seed), {0}, h, c},
                  {make_reals(TW_FLOAT32, SHAPE(STEPS, BATCH, HIDDEN), 1, 4), h, c}};
}

static void free_stream(const stream *s) {
  free_reals(s->in, 4);
  free_reals(s->out, 1);
}

static void test_a_run_with_a_workspace_allocates_nothing(const tw_plan *plan) {
  const stream s = make_stream(plan, 5);
  int before = allocations;
  CHECK_OK(tw_plan_run(plan, s.in, 4, s.out, 3, NULL));  // which also starts the pool's threads
  CHECK(allocations > before);

  tw_context context;
  tw_context_init(&context, sizeof context);
  CHECK_OK(tw_plan_workspace_size(plan, s.in, 4, s.out, 3, &context.workspace_bytes, &context));
  context.workspace = malloc((size_t)context.workspace_bytes);
  before = allocations;
  for (int i = 0; i < 3; i++) CHECK_OK(tw_plan_run(plan, s.in, 4, s.out, 3, &context));
  CHECK(allocations == before);
  context.workspace_bytes--;
  CHECK_FAILS(tw_plan_run(plan, s.in, 4, s.out, 3, &context), TW_VALUE_ERROR, "workspace");
  free(context.workspace);
  free_stream(&s);
}

static int64_t workspace_for(const tw_plan *plan, int64_t steps) {
  static float unread;
  const tw_tensor data = tw_cpu_tensor(&unread, TW_FLOAT32, SHAPE(steps, BATCH, FEATURES));
  int64_t bytes;
  CHECK_OK(tw_plan_workspace_size(plan, &data, 1, NULL, 0, &bytes, NULL));
  return bytes;
}

static void test_memory_grows_only_by_one_layers_output(void) {
  for (int64_t layers = 1; layers <= 4; layers++) {
    tw_plan *plan = prepare(layers);
    const int64_t step_bytes = layers > 1 ? BATCH * HIDDEN * sizeof(float) : 0;
    CHECK(workspace_for(plan, 1000100) - workspace_for(plan, 100) == 1000000 * step_bytes);
    tw_plan_free(plan);
  }
}

static void *run_step_by_step(void *argument) {
  const stream *s = argument;
  const int64_t data_shape[] = {1, BATCH, FEATURES}, output_shape[] = {1, BATCH, HIDDEN};
  stream step = *s;
  step.in[0].shape = data_shape;
  step.out[0].shape = output_shape;
  for (int i = 0; i < STEPS; i++) {
    CHECK_OK(tw_plan_run(s->plan, step.in, 4, step.out, 3, NULL));
    step.in[0].byte_offset += bytes_of(&step.in[0]);
    step.out[0].byte_offset += bytes_of(&step.out[0]);
  }
  return NULL;
}

static void test_threads_share_a_plan(const tw_plan *plan) {
  pthread_t threads[THREADS];
  stream streams[THREADS];
  for (uint32_t i = 0; i < THREADS; i++) streams[i] = make_stream(plan, i);
  for (int i = 0; i < THREADS; i++)
    CHECK(!pthread_create(&threads[i], NULL, run_step_by_step, &streams[i]));
  for (uint32_t i = 0; i < THREADS; i++) {
    const stream whole = make_stream(plan, i);
    CHECK_OK(tw_plan_run(plan, whole.in, 4, whole.out, 3, NULL));
    CHECK(!pthread_join(threads[i], NULL));
    for (int j = 0; j < 3; j++)
      CHECK(!memcmp(whole.out[j].data, streams[i].out[j].data, bytes_of(&whole.out[j])));
    free_stream(&whole);
    free_stream(&streams[i]);
  }
}

int main(void) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
#endif
  tw_set_num_threads(2);
  test_memory_grows_only_by_one_layers_output();
  FOR_EACH_ISA {
    tw_plan *plan = prepare(LAYERS);
    test_a_run_with_a_workspace_allocates_nothing(plan);
    test_threads_share_a_plan(plan);
    tw_plan_free(plan);
  }
  return 0;
}
