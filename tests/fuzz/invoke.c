// libFuzzer target: any operator, with any keywords, shapes, dtypes, layouts, overlap and req.
//
// The call is made twice: on row-major copies with one thread, and on the tensors as they lie, by
// text, in a workspace or by a plan. The two must agree, and change only outputs.
// Half the time, tw_apply makes it a third time.
#include <inttypes.h>

#include "base/array.h"
#include "check.h"
#include "spoil.h"

enum { MOST_TEMPORARY_BYTES = 1 << 25, RUNS_TO_REACH_ALL = 20000 };

static bool prints_calls;
typedef struct tally {
  int64_t calls, refusals, results;
} tally;
static tally *counts;  // for each operator

static void *allocate(void *user, size_t bytes) {
  (void)user;
  void *memory;
  if (bytes > MOST_TEMPORARY_BYTES || posix_memalign(&memory, 64, bytes)) return NULL;
  return memset(memory, 0xff, bytes);
}

static void release(void *user, void *memory, size_t bytes) {
  (void)user, (void)bytes;
  free(memory);
}

static tw_status explained(tw_status status) {
  CHECK(status == TW_OK || (tw_error_kind() == status && *tw_error_message()));
  return status;
}

static void draw_doubtful_call(random_call *call, chance *from, const tw_op *op) {
  static const int32_t reqs[] = {TW_REQ_WRITE, TW_REQ_ADD,     TW_REQ_WRITE,
                                 TW_REQ_ADD,   TW_REQ_INPLACE, TW_REQ_NULL};
  *call = draw_call(from, op);
  call->context.req = PICK(from, reqs);
  while (one_in(from, 4)) spoil_keyword(call);
  while (call->input_count && one_in(from, 8))
    spoil_tensor(from, &call->inputs[pick(from, call->input_count)]);
  // Inference without outputs refuses a call that takes its shape from them.
  if (!draw_outputs(call)) {
    call->output_count = 1;
    call->outputs[0] = (tw_tensor){0};
    spoil_tensor(from, &call->outputs[0]);
  }
  const int64_t rarity = tw_op_number(op, TW_OP_FLAGS) & TW_OP_OPTIONAL_OUTPUTS ? 2 : 16;
  while (call->output_count && one_in(from, rarity)) {
    tw_tensor *output = &call->outputs[pick(from, call->output_count)];
    *output = (tw_tensor){0};
    if (one_in(from, 32 / rarity)) spoil_tensor(from, output);
  }
}

// Returns whether the outputs are still apart from each other.
static bool overlap_outputs(random_call *call) {
  chance *from = call->from;
  uint32_t hosts = inputs_with(call, TW_ARG_UPDATED);
  bool are_apart = true;
  for (int64_t i = 0; i < call->output_count; i++) {
    if (i && one_in(from, 16)) {
      are_apart &= !move_onto(from, &call->outputs[i], &call->outputs[pick(from, i)]);
    } else if (call->input_count && one_in(from, 3)) {
      const int64_t host = pick(from, call->input_count);
      if (!move_onto(from, &call->outputs[i], &call->inputs[host])) continue;
      are_apart &= !(hosts >> host & 1);
      hosts |= 1u << host;
    }
  }
  return are_apart;
}

static bool writes_elements(const random_call *call) {
  bool has_elements = !call->sets_elements;  // there is no kernel to reach
  for (int64_t i = 0; i < call->output_count; i++) has_elements |= count_of(&call->outputs[i]) > 0;
  return has_elements && call->context.req != TW_REQ_NULL;
}

typedef struct results {
  chance memory;
  tw_tensor tensors[MOST_OUTPUTS];
} results;

static void *allocate_result(void *user, int64_t index, const tw_spec *spec) {
  results *made = user;
  if (spec->bytes > MOST_ELEMENTS) return NULL;
  tw_tensor *result = &made->tensors[index];
  *result = draw_tensor(&made->memory, spec->dtype, spec->ndim, spec->shape);
  if (spec->bytes && (spec->flags & TW_SPEC_LAZY_ZEROS))
    memset(result->data, 0, (size_t)spec->bytes);
  return result->data;
}

// The new results of tw_apply must be what `plain` wrote, unless its outputs decided their form.
static void compare_new_results(const random_call *call, const random_call *plain) {
  tw_parsed *parsed;
  CHECK_OK(tw_parse(call->op, call->keys, call->values, call->key_count, &call->context, &parsed));
  results made = {0};
  tw_context context = *tw_parsed_context(parsed);
  context.user = &made;
  tw_random_seed(1, 0);
  const tw_status status = explained(tw_apply(call->op, tw_parsed_params(parsed), call->inputs,
                                              call->input_count, allocate_result, &context));
  for (int64_t i = 0; status == TW_OK && call->sets_elements && i < plain->output_count; i++) {
    const tw_tensor *got = &made.tensors[i], *want = &plain->outputs[i];
    if (got->dtype == want->dtype && twi_same_shape(got->shape, got->ndim, want->shape, want->ndim))
      CHECK(have_same_elements(got, want));
  }
  release_all(&made.memory);
  tw_parsed_free(parsed);
}

// A broadcast input can be so large that to reduce it would take days. Such a run must stop when
// it is asked to.
static int32_t has_enormous_input(void *user) {
  const random_call *call = user;
  for (int64_t i = 0; i < call->input_count; i++) {
    if (count_of(&call->inputs[i]) > MOST_ELEMENTS) return 1;
  }
  return 0;
}

static void compare_runs(random_call *call, tally *count) {
  chance *from = call->from;
  if (pick(from, 4)) scatter_tensors(call);
  const bool are_apart = overlap_outputs(call);
  if (prints_calls) print_call(call);
  const random_call before = dense_twin(call), plain = dense_twin(call);
  const int64_t way = pick(from, 4);
  const uint32_t fixed = way == 3 ? (uint32_t)pick(from, 1 << call->input_count) : 0;
  const bool may_pack = fixed && !call->is_exact;  // packed weights are added in another order
  tw_set_num_threads(1);
  tw_random_seed(1, 0);
  tw_set_interrupt_check(has_enormous_input, call);
  const tw_status expected = explained(may_pack ? run_by_plan(&plain, fixed) : run_by_text(&plain));
  tw_set_interrupt_check(NULL, NULL);
  if (expected == TW_INTERRUPTED) return;

  const uint64_t sum = checksum(from);
  if (expected == TW_OK && !may_pack && pick(from, 2)) {
    compare_new_results(call, &plain);
    assign_outputs(call, &before);
  }
  tw_set_num_threads(1 + (int32_t)pick(from, 3));
  tw_random_seed(1, 0);
  const tw_status status = explained(way == 3   ? run_by_plan(call, fixed)
                                     : way == 2 ? run_in_workspace(call)
                                                : run_by_text(call));
  // A plan checks in another order.
  const bool ran_short = status == TW_MEMORY_ERROR || expected == TW_MEMORY_ERROR;
  CHECK(ran_short || status == expected || (way == 3 && status && expected));
  if (status == TW_OK) {
    CHECK(ran_short || !are_apart || have_same_outputs(call, &plain));
    assign_outputs(call, &before);
  }
  CHECK(checksum(from) == sum);
  count->refusals += status != TW_OK;
  count->results += status == TW_OK && writes_elements(call);
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

// Coverage would keep the search to a few operators, since many share their code. The first byte
// chooses the operator, so every other mutation draws it anew.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  size = LLVMFuzzerMutate(data, size, max_size);
  chance from = seeded(seed, 0);
  if (size && one_in(&from, 2)) data[0] = (uint8_t)pick(&from, tw_op_count());
  return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  chance from = {.bytes = data, .bytes_left = size, .is_hostile = true};
  const int64_t index = pick(&from, tw_op_count());
  const char *isa = tw_isa_at((int32_t)pick(&from, 3));
  tw_set_isa(isa ? isa : "baseline");
  from.room = one_in(&from, 200) ? LARGE_ROOM : PICK(&from, small_rooms);
  random_call call;
  draw_doubtful_call(&call, &from, tw_op_at(index));
  compare_runs(&call, &counts[index]);
  counts[index].calls++;
  release_all(&from);
  return 0;
}

// A run that is long enough fails unless every operator's kernel has given a result.
static void report(void) {
  int64_t calls = 0, fewest_results = INT64_MAX;
  printf("%-26s %9s %9s %9s\n", "operator", "calls", "refused", "results");
  for (int64_t i = 0; i < tw_op_count(); i++) {
    printf("%-26s %9" PRId64 " %9" PRId64 " %9" PRId64 "\n", name_of(tw_op_at(i)), counts[i].calls,
           counts[i].refusals, counts[i].results);
    calls += counts[i].calls;
    fewest_results = twi_min(fewest_results, counts[i].results);
  }
  fflush(stdout);
  if (calls >= RUNS_TO_REACH_ALL && !fewest_results) _Exit(1);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  (void)argc, (void)argv;
  CHECK_OK(tw_set_allocator(allocate, release, NULL));
  CHECK((counts = calloc((size_t)tw_op_count(), sizeof *counts)));
  prints_calls = getenv("FUZZ_PRINT");
  if (!prints_calls) atexit(report);
  return 0;
}
