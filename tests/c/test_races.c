// Eight threads share the pool, the global stream, the profiler, plans and programs, while the
// settings change under them. `make test-races` runs this under TSan.
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "calls/draft.h"
#include "check.h"

enum { CALLERS = 8, ROUNDS = 200 };

static atomic_bool has_ended;

static void *allocate(void *user, size_t bytes) {
  (void)user;
  void *memory;
  return posix_memalign(&memory, 64, bytes) ? NULL : memory;
}

static void release(void *user, void *memory, size_t bytes) {
  (void)user, (void)bytes;
  free(memory);
}

static void *change_settings(void *unused) {
  for (int32_t turn = 0; !has_ended; turn++) {
    CHECK_OK(tw_set_num_threads(1 + turn % 4));
    CHECK_OK(turn % 2 ? tw_set_allocator(allocate, release, NULL)
                      : tw_set_allocator(NULL, NULL, NULL));
    usleep(500);
  }
  return unused;
}

// Each caller gets its number. `meanwhile` runs until they have all returned.
static void run_callers(void *(*caller)(void *), void *(*meanwhile)(void *)) {
  static int numbers[CALLERS];
  pthread_t callers[CALLERS], other;
  has_ended = false;
  CHECK(!pthread_create(&other, NULL, meanwhile, NULL));
  for (int i = 0; i < CALLERS; i++) {
    numbers[i] = i;
    CHECK(!pthread_create(&callers[i], NULL, caller, &numbers[i]));
  }
  for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
  has_ended = true;
  pthread_join(other, NULL);
}

// ---- The first call, and the pool's start and end

static void *fill_many_times(void *number) {
  enum { COUNT = 200000 };
  int64_t *data = malloc(COUNT * sizeof *data);
  const tw_tensor out = tw_cpu_tensor(data, TW_INT64, SHAPE(COUNT));
  tw_full_params params;
  tw_full_params_init(&params, sizeof params);
  for (int round = 0; round < 10; round++) {
    params.fill_value = tw_int(*(int *)number + round);
    CHECK_OK(tw_full(&params, NULL, &out, NULL));
    for (int i = 0; i < COUNT; i += 997) CHECK(data[i] == params.fill_value.as.i);
  }
  free(data);
  return NULL;
}

static void *shut_down_often(void *unused) {
  for (int32_t turn = 0; !has_ended; turn++) {
    CHECK_OK(tw_set_num_threads(2 + turn % 3));
    const tw_status status = tw_shutdown();
    CHECK(status == TW_OK || status == TW_RUNTIME_ERROR);
    usleep(200);
  }
  return unused;
}

// ---- Every operator, by text and by a shared plan

static random_call shared, by_text, by_plan;
static tw_plan *shared_plan;

// On the shared inputs, and outputs of its own.
static void *repeat_shared_call(void *number) {
  chance from = {0};
  random_call call = shared;
  for (int64_t i = 0; i < call.output_count; i++)
    call.outputs[i] = dense_copy(&from, &shared.outputs[i]);
  TWI_FOR_EACH_BIT(i, inputs_with(&call, TW_ARG_UPDATED)) {
    call.inputs[i] = dense_copy(&from, &shared.inputs[i]);
  }
  if (*(int *)number % 2) {
    CHECK_OK(run_by_text(&call));
    CHECK(have_same_outputs(&call, &by_text));
  } else {
    CHECK_OK(run_plan(&call, UINT32_MAX, shared_plan));
    CHECK(have_same_outputs(&call, &by_plan));
  }
  release_all(&from);
  return NULL;
}

static bool share_a_call(const tw_op *op, chance *from) {
  shared = draw_call(from, op);
  if (!draw_outputs(&shared)) return false;
  by_text = dense_twin(&shared), by_plan = dense_twin(&shared);
  // With the pool to itself, so that TSan sees the kernel's threads.
  CHECK_OK(tw_set_num_threads(4));
  if (run_by_text(&by_text) != TW_OK) return false;
  CHECK_OK(run_by_plan(&by_plan, UINT32_MAX));
  CHECK_OK(prepare_plan(&shared, UINT32_MAX, &shared_plan));
  run_callers(repeat_shared_call, change_settings);
  tw_plan_free(shared_plan);
  return true;
}

static void share_every_operator(void) {
  for (int64_t i = 0; i < tw_op_count(); i++) {
    for (int tries = 0, calls = 0; calls < 2; tries++) {
      CHECK(tries < 40);
      chance from = {.state = (uint64_t)tries, .room = LARGE_ROOM};
      // Those that round have the most ways to divide their work.
      if (share_a_call(tw_op_at(i), &from)) calls += shared.is_exact ? 2 : 1;
      release_all(&from);
    }
  }
}

// ---- Programs, and the weights that they share

static const draft *shared_draft;
static program_file shared_file;
static tw_program *shared_program;

static void *load_and_run(void *number) {
  const draft *d = shared_draft;
  chance from = {0};
  tw_program *own = NULL;
  if (*(int *)number % 2)
    CHECK_OK(tw_program_load_memory(shared_file.data, shared_file.bytes, NULL, &own));
  const tw_tensor result = draw_tensor(&from, TW_FLOAT32, d->expected->ndim, d->expected->shape);
  for (int round = 0; round < 3; round++) {
    CHECK_OK(tw_program_run(own ? own : shared_program, d->inputs, 1, &result, 1, NULL));
    CHECK(have_same_elements(&result, d->expected));
  }
  tw_program_free(own);
  release_all(&from);
  return NULL;
}

static void share_a_program(void) {
  chance from = {0};
  draft *d = new_draft(&from);
  const int x = add_value(d, INPUT, draw_tensor(&from, TW_FLOAT32, SHAPE(300, 40)));
  const int weight = add_value(d, CONSTANT, draw_tensor(&from, TW_FLOAT32, SHAPE(300, 40)));
  const int y = STEP(d, "fully_connected", "", x, weight);
  add_output(d,
             STEP(d, "_multiply", "", STEP(d, "_negative", "", y), STEP(d, "_transpose", "", y)));
  shared_draft = d;
  shared_file = write_file(d);
  CHECK_OK(tw_set_num_threads(4));
  CHECK_OK(tw_program_load_memory(shared_file.data, shared_file.bytes, NULL, &shared_program));
  CHECK_OK(tw_profiler_set(TW_PROFILE_TOTALS));
  run_callers(load_and_run, change_settings);
  CHECK_OK(tw_profiler_set(0));
  CHECK(tw_program_step_totals(shared_program, 0, 0).count == 3 * CALLERS / 2);
  tw_program_free(shared_program);
  release_all(&from);
}

// ---- The global stream

static double drawn[CALLERS][ROUNDS];

static void *draw_numbers(void *number) {
  for (int round = 0; round < ROUNDS; round++) {
    const tw_tensor out = tw_cpu_tensor(&drawn[*(int *)number][round], TW_FLOAT64, SHAPE(1));
    CHECK_OK(tw_uniform(NULL, NULL, NULL, &out, NULL));
  }
  return NULL;
}

static void *reseed_often(void *unused) {
  while (!has_ended) {
    tw_random_unseed();
    CHECK_OK(tw_random_seed(1, 0));
    tw_random_reserve(1, NULL, NULL);
  }
  return unused;
}

static int compare(const void *a, const void *b) { return memcmp(a, b, sizeof(double)); }

static void each_number_is_drawn_once(void) {
  run_callers(draw_numbers, reseed_often);
  CHECK_OK(tw_random_seed(7, 0));
  run_callers(draw_numbers, change_settings);
  static double whole[CALLERS * ROUNDS];
  const tw_tensor out = tw_cpu_tensor(whole, TW_FLOAT64, SHAPE(CALLERS * ROUNDS));
  CHECK_OK(tw_random_seed(7, 0));
  CHECK_OK(tw_uniform(NULL, NULL, NULL, &out, NULL));
  qsort(whole, CALLERS * ROUNDS, sizeof *whole, compare);
  qsort(drawn, CALLERS * ROUNDS, sizeof *whole, compare);
  CHECK(!memcmp(whole, drawn, sizeof whole));
}

// ---- The profiler

static int64_t counted, taken;

static void collect(void) {
  tw_profile_event events[64];
  for (int64_t count; (count = tw_profiler_take_events(events, 64, NULL)); taken += count)
    CHECK(events[count - 1].op == tw_op_find("uniform"));
  counted += tw_profiler_totals(tw_op_find("uniform"), 1).count;
}

static void *collect_often(void *unused) {
  while (!has_ended) collect();
  return unused;
}

static void *switch_profiler_often(void *unused) {
  for (uint32_t turn = 0; !has_ended; turn++) {
    CHECK_OK(tw_profiler_set(turn % 4));
    collect();
  }
  return unused;
}

static void each_run_is_recorded_once(void) {
  CHECK_OK(tw_profiler_set(TW_PROFILE_TOTALS | TW_PROFILE_EVENTS));
  run_callers(draw_numbers, collect_often);
  collect();
  CHECK(counted == CALLERS * ROUNDS && taken == counted);
  run_callers(draw_numbers, switch_profiler_often);
}

int main(void) {
  run_callers(fill_many_times, shut_down_often);
  share_every_operator();
  share_a_program();
  each_number_is_drawn_once();
  each_run_is_recorded_once();
  CHECK_OK(tw_shutdown());
  return 0;
}
