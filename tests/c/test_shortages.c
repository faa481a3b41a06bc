// Every allocation and every start of a thread fails in turn, for every operator. A call then gives
// a memory error and writes nothing, or gives the usual result; and it leaks nothing.
#include <errno.h>
#include <pthread.h>

#include "calls/call.h"
#include "check.h"

enum { MOST_TRIES = 400 };

// Of the requests since it was set, number `failing` fails, and perhaps all after it.
typedef struct supply {
  int64_t requests, failing;
  bool stays_short;
} supply;

static const supply plenty = {.failing = INT64_MAX};
static supply memory, threads;
static int64_t blocks_out;

static bool refuses(supply *of) {
  const int64_t request = of->requests++;
  return request == of->failing || (of->stays_short && request > of->failing);
}

static void *allocate(void *user, size_t bytes) {
  (void)user;
  void *block;
  if (refuses(&memory) || posix_memalign(&block, 64, bytes)) return NULL;
  blocks_out++;
  return block;
}

static void release(void *user, void *block, size_t bytes) {
  (void)user, (void)bytes;
  blocks_out--;
  free(block);
}

// The linker sends the library's calls here.
__typeof__(pthread_create) __real_pthread_create;
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument) {
  return refuses(&threads) ? EAGAIN : __real_pthread_create(thread, attributes, start, argument);
}

typedef tw_status way(const random_call *call);

static tw_status run_by_full_plan(const random_call *call) { return run_by_plan(call, UINT32_MAX); }

// Returns the number of allocations that the call makes.
static int64_t fail_each_allocation(const random_call *call, way *run) {
  const random_call before = dense_twin(call), expected = dense_twin(call);
  memory = plenty;
  if (run(&expected) != TW_OK) return 0;
  for (int64_t failing = 0;; failing++) {
    memory = (supply){.failing = failing};
    const tw_status status = run(call);
    CHECK(blocks_out == 0);
    if (memory.requests <= failing) {
      CHECK(status == TW_OK && have_same_outputs(call, &expected));
      assign_outputs(call, &before);
      memory = plenty;
      return failing;
    }
    CHECK_FAILS(status, TW_MEMORY_ERROR, name_of(call->op));
    CHECK(have_same_outputs(call, &before));
  }
}

// Returns the number of threads that the call starts.
static int64_t fail_each_thread(const random_call *call) {
  const random_call before = dense_twin(call), expected = dense_twin(call);
  CHECK_OK(tw_shutdown());
  threads = plenty;
  if (run_by_text(&expected) != TW_OK) return 0;
  const int64_t started = threads.requests;
  for (int64_t turn = 0; turn < 2 * started; turn++) {
    CHECK_OK(tw_shutdown());
    threads = (supply){.failing = turn / 2, .stays_short = turn % 2};
    CHECK_OK(run_by_text(call));
    CHECK(threads.requests > threads.failing && blocks_out == 0);
    CHECK(have_same_outputs(call, &expected));
    assign_outputs(call, &before);
  }
  return started;
}

// Lays the first output over the last input that is only read, or else that input over it.
static void overlap(random_call *call) {
  if (!call->input_count) return;
  int64_t last = call->input_count - 1;
  while (last && inputs_with(call, TW_ARG_UPDATED) >> last & 1) last--;
  tw_tensor *input = &call->inputs[last];
  if (!move_onto(call->from, call->outputs, input) && one_in(call->from, 2))
    move_onto(call->from, input, call->outputs);
}

// Awkward calls are drawn until one needs temporaries. Returns whether one did, as some operators
// never do.
static bool check_allocations(const tw_op *op) {
  int64_t temporaries = 0;
  CHECK_OK(tw_set_num_threads(1));
  for (int tries = 0, calls = 0; calls < 6 || (!temporaries && tries < 40); tries++) {
    CHECK(tries < MOST_TRIES);
    chance from = {.state = (uint64_t)tries, .room = MEDIUM_ROOM};
    random_call call = draw_call(&from, op);
    call.context.req = tries % 2 ? TW_REQ_ADD : TW_REQ_WRITE;
    if (draw_outputs(&call)) {
      scatter_tensors(&call);
      overlap(&call);
      temporaries += fail_each_allocation(&call, run_by_text);
      // At least the parsed text and the plan; and with a workspace, only the first.
      calls += fail_each_allocation(&call, run_by_full_plan) >= 2;
      CHECK(fail_each_allocation(&call, run_in_workspace) <= 1);
    }
    release_all(&from);
  }
  return temporaries;
}

// Large calls are drawn until one is shared among threads.
static void check_threads(const tw_op *op) {
  CHECK_OK(tw_set_num_threads(3));
  for (int64_t tries = 0, started = 0; started < 2; tries++) {
    CHECK(tries < MOST_TRIES);
    chance from = {.state = (uint64_t)tries, .room = LARGE_ROOM};
    random_call call = draw_call(&from, op);
    if (draw_outputs(&call)) started = fail_each_thread(&call);
    release_all(&from);
    if (!call.sets_elements) return;
  }
}

static tw_status split_by_long_list(const random_call *call) {
  char points[400] = "[";
  for (int i = 0; i < 100; i++) strcat(points, "0,");
  const char *key = "sections", *value = strcat(points, "]");
  int64_t bounds[2];
  return tw_invoke_bounds(name_of(call->op), &key, &value, 1, (int64_t[]){9}, 1, bounds, 2);
}

static void check_long_list(void) {
  const random_call call = {.op = tw_op_find("split")};
  CHECK(fail_each_allocation(&call, split_by_long_list) == 1);
}

static void *refuse_result(void *user, int64_t index, const tw_spec *spec) {
  (void)spec;
  return index == 0 ? user : NULL;
}

static void check_results(void) {
  float data[2] = {1, 2}, result = 7;
  const tw_tensor input = tw_cpu_tensor(data, TW_FLOAT32, SHAPE(1, 1, 2));
  tw_pooling_params params;
  tw_pooling_params_init(&params, sizeof params);
  params.global_pool = 1;
  tw_context context;
  tw_context_init(&context, sizeof context);
  context.user = &result;
  CHECK_FAILS(tw_apply(tw_op_find("_record_pooling"), &params, &input, 1, refuse_result, &context),
              TW_MEMORY_ERROR, "for the result");
  CHECK(result == 7);
}

static void check_profiler(void) {
  const tw_op *noop = tw_op_find("_noop");
  CHECK_OK(tw_profiler_set(TW_PROFILE_TOTALS));
  memory = (supply){.stays_short = true};
  CHECK_FAILS(tw_profiler_set(TW_PROFILE_EVENTS), TW_MEMORY_ERROR, "profiler");
  CHECK_OK(tw_noop(NULL, NULL));
  tw_profile_event event;
  CHECK(tw_profiler_totals(noop, 1).count == 1 && !tw_profiler_take_events(&event, 1, NULL));

  memory = (supply){.failing = 1, .stays_short = true};
  CHECK_OK(tw_profiler_set(TW_PROFILE_EVENTS));
  for (int i = 0; i < 2; i++) CHECK_OK(tw_noop(NULL, NULL));
  CHECK_OK(tw_profiler_set(0));
  CHECK(tw_profiler_take_events(&event, 1, NULL) == 1 && event.op == noop && blocks_out == 1);
  CHECK_OK(tw_shutdown());
  CHECK(blocks_out == 0);
}

int main(void) {
  memory = threads = plenty;
  CHECK_OK(tw_set_allocator(allocate, release, NULL));
  int64_t with_temporaries = 0;
  for (int64_t i = 0; i < tw_op_count(); i++) {
    fprintf(stderr, "%s\n", name_of(tw_op_at(i)));  // so that a failure has its operator above it
    with_temporaries += check_allocations(tw_op_at(i));
    check_threads(tw_op_at(i));
  }
  CHECK(with_temporaries > tw_op_count() / 2);
  check_long_list();
  check_results();
  check_profiler();
  return 0;
}
