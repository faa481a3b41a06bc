// Programs give what their steps give one by one, and a bad file or call gives a clear error.
#include <math.h>

#include "base/memory.h"
#include "base/shared.h"
#include "call/global_stream.h"
#include "call/profiler.h"
#include "calls/draft.h"
#include "check.h"

static int64_t requests, failing = -1, bytes_out, largest_request;

static void *allocate(void *user, size_t bytes) {
  (void)user;
  void *block;
  largest_request = twi_max(largest_request, (int64_t)bytes);
  if (requests++ == failing || posix_memalign(&block, 64, bytes)) return NULL;
  bytes_out += (int64_t)bytes;
  return block;
}

static void release(void *user, void *block, size_t bytes) {
  (void)user;
  bytes_out -= (int64_t)bytes;
  free(block);
}

static tw_program *load(program_file file, bool fuses) {
  tw_program_options options;
  tw_program_options_init(&options, sizeof options);
  options.fuse = fuses;
  tw_program *program;
  CHECK_OK(tw_program_load_memory(file.data, file.bytes, &options, &program));
  return program;
}

static tw_tensor any_like(chance *from, const tw_tensor *like) {
  return draw_tensor(from, like->dtype, like->ndim, like->shape);
}

static void print_program(const draft *d, const tw_program *program) {
  for (int i = 0; i < d->step_count; i++) print_call(&d->steps[i].call);
  for (int64_t i = 0; tw_program_step_text(program, i); i++)
    fprintf(stderr, "%s\n", tw_program_step_text(program, i));
}

// On arrays of any layout, some laid over inputs, in a workspace of exactly the stated size.
static void run_awkwardly(const draft *d, const tw_program *program, const tw_tensor *expected) {
  chance *from = d->from;
  tw_tensor inputs[MOST_VALUES], outputs[MOST_VALUES];
  for (int i = 0; i < d->input_count; i++) {
    inputs[i] = one_in(from, 4) ? scattered_copy(from, &d->inputs[i], false)
                                : dense_copy(from, &d->inputs[i]);
  }
  const int64_t turn = pick(from, MOST_VALUES);
  for (int i = 0; i < d->output_count; i++) {
    outputs[i] = any_like(from, &expected[i]);
    if (one_in(from, 4)) outputs[i] = scattered_copy(from, &outputs[i], false);
    if (i < d->input_count) move_onto(from, &outputs[i], &inputs[(i + turn) % d->input_count]);
  }
  tw_context context;
  tw_context_init(&context, sizeof context);
  CHECK_OK(tw_program_workspace_size(program, inputs, d->input_count, outputs, d->output_count,
                                     &context.workspace_bytes));
  context.workspace =
      memset(keep(from, context.workspace_bytes), 0xff, (size_t)context.workspace_bytes);
  const int64_t before = requests;
  CHECK_OK(tw_program_run(program, inputs, d->input_count, outputs, d->output_count, &context));
  CHECK(requests == before);
  for (int i = 0; i < d->output_count; i++) {
    if (!have_same_elements(&outputs[i], &expected[i])) print_program(d, program);
    CHECK(have_same_elements(&outputs[i], &expected[i]));
  }
}

static void check_random_program(const draft *d, bool fuses) {
  const program_file file = write_file(d);
  CHECK_OK(tw_set_num_threads(3));
  tw_program *program = load(file, fuses);
  tw_tensor results[MOST_VALUES];
  for (int i = 0; i < d->output_count; i++) results[i] = any_like(d->from, &d->expected[i]);
  CHECK_OK(tw_program_run(program, d->inputs, d->input_count, results, d->output_count, NULL));
  CHECK_OK(tw_set_num_threads(1));
  run_awkwardly(d, program, d->is_exact ? d->expected : results);
  char *again = keep(d->from, file.bytes);
  CHECK_OK(tw_program_write(program, again, file.bytes));
  CHECK(!memcmp(again, file.data, (size_t)file.bytes));
  tw_program_free(program);
}

static void every_operator_runs_in_programs(int rounds) {
  for (int64_t i = 0; i < tw_op_count(); i++) {
    for (int tries = 0, done = 0; is_recordable(tw_op_at(i)) && done < rounds; tries++) {
      CHECK(tries < 20 * rounds);
      chance from = seeded((uint64_t)(i << 20 | tries), 0);
      from.room = (i + tries) % 200 == 0 ? LARGE_ROOM
                  : tries % 8 == 7       ? MEDIUM_ROOM
                                         : PICK(&from, small_rooms);
      const char *isa = tw_isa_at((int32_t)pick(&from, 3));
      CHECK_OK(tw_set_isa(isa ? isa : "baseline"));
      const draft *d = draw_program(&from, tw_op_at(i));
      for (int fuses = 0; d && fuses < 2; fuses++) check_random_program(d, fuses);
      done += d != NULL;
      release_all(&from);
      CHECK(bytes_out == 0);
    }
  }
}

// ---- One small network, with a state

enum { X, STATE, INDEX };

static int floats(draft *d, value_kind kind, int32_t ndim, const int64_t *shape) {
  return add_value(d, kind, draw_tensor(d->from, TW_FLOAT32, ndim, shape));
}

static draft *network(chance *from) {
  draft *d = new_draft(from);
  floats(d, INPUT, SHAPE(1, 4, 10));
  floats(d, INPUT, SHAPE(1, 60));
  add_value(d, INPUT, draw_tensor(from, TW_INT64, SHAPE(1)));
  int y = STEP(d, "_pad", "pad_width=(0, 0, 2, 0, 0, 0)", X);
  y = STEP(d, "convolution", "", y, floats(d, CONSTANT, SHAPE(6, 4, 3)));
  const int statistics = STEP(d, "_absolute", "", floats(d, CONSTANT, SHAPE(6)));
  y = STEP(d, "batch_norm", "eps=1.0", y, statistics, statistics, statistics, statistics);
  y = STEP(d, "_reshape", "shape=(1, 60)", STEP(d, "relu", "", y));
  STEP(d, "_exp", "", y);
  const int state =
      STEP(d, "_tanh", "", STEP(d, "_add", "", STEP(d, "_multiply", "", y, STATE), STATE));
  y = STEP(d, "_matmul", "", state, floats(d, CONSTANT, SHAPE(60, 300)));
  y = STEP(d, "sigmoid", "", STEP(d, "_add", "", y, floats(d, CONSTANT, SHAPE(300))));
  add_output(d, STEP(d, "_take", "axis=1", y, INDEX));
  add_output(d, state);
  return d;
}

static void check_close(const tw_tensor *got, const tw_tensor *expected) {
  for (int64_t i = 0; i < count_of(got); i++)
    CHECK(fabsf(((float *)got->data)[i] - ((float *)expected->data)[i]) < 1e-4f);
}

static void the_passes_do_their_work(const tw_program *program) {
  const char *steps[] = {"convolution+relu (1, 4, 10), ", "multiply+add+tanh ",
                         "fully_connected+sigmoid ", "take ", "copy "};
  CHECK(tw_program_number(program, TW_PROGRAM_STEP_COUNT) == TWI_COUNT(steps));
  for (int i = 0; i < TWI_COUNT(steps); i++)
    CHECK(!strncmp(tw_program_step_text(program, i), steps[i], strlen(steps[i])));
  CHECK(!tw_program_step_text(program, TWI_COUNT(steps)) && !tw_program_input_name(program, 3));
  CHECK(!strcmp(tw_program_output_name(program, 1), "y1"));
  CHECK(tw_program_input(program, STATE).shape[1] == 60 && !tw_program_output(program, -1).dtype);
}

static void a_run_needs_no_memory_or_lock(const draft *d, const tw_program *program) {
  twi_lock *const locks[] = {&twi_allocator_lock, &twi_stream_lock, &twi_profiler_lock,
                             &twi_shared_lock};
  const tw_tensor inputs[] = {d->inputs[X], dense_copy(d->from, &d->inputs[STATE]),
                              d->inputs[INDEX]};
  const tw_tensor outputs[] = {any_like(d->from, d->expected), inputs[STATE]};
  tw_context context;
  tw_context_init(&context, sizeof context);
  context.workspace_bytes = tw_program_number(program, TW_PROGRAM_WORKSPACE_BYTES);
  context.workspace = keep(d->from, context.workspace_bytes);
  const int64_t before = requests;
  for (int i = 0; i < TWI_COUNT(locks); i++) twi_acquire(locks[i]);
  CHECK_OK(tw_program_run(program, inputs, 3, outputs, 2, &context));
  for (int i = 0; i < TWI_COUNT(locks); i++) twi_release(locks[i]);
  CHECK(requests == before);
  for (int i = 0; i < 2; i++) check_close(&outputs[i], &d->expected[i]);
  context.workspace_bytes = 8;
  CHECK_FAILS(tw_program_run(program, inputs, 3, outputs, 2, &context), TW_VALUE_ERROR,
              "workspace");
}

static void a_bad_call_changes_nothing(const draft *d, const tw_program *program) {
  int64_t index = 300;
  tw_tensor inputs[] = {d->inputs[X], dense_copy(d->from, &d->inputs[STATE]),
                        tw_cpu_tensor(&index, TW_INT64, SHAPE(1))};
  tw_tensor outputs[] = {any_like(d->from, d->expected), inputs[STATE]};
#define RUN tw_program_run(program, inputs, 3, outputs, 2, NULL)
  CHECK_FAILS(RUN, TW_INDEX_ERROR, "step 3, take");
  index = 0;
  CHECK_FAILS(tw_program_run(program, inputs, 2, outputs, 2, NULL), TW_TYPE_ERROR, "3 inputs");
  inputs[X].dtype = TW_INT32;
  CHECK_FAILS(RUN, TW_VALUE_ERROR, "'x0' must be float32 of shape (1, 4, 10), got int32");
  inputs[X].dtype = TW_FLOAT32;
  inputs[X].device.type = TW_CUDA;
  CHECK_FAILS(RUN, TW_VALUE_ERROR, "'x0' is on cuda:0");
  inputs[X].device.type = TW_CPU;
  outputs[0].data = outputs[1].data;
  CHECK_FAILS(RUN, TW_VALUE_ERROR, "overlaps output 'y0'");
  CHECK(have_same_elements(&inputs[STATE], &d->inputs[STATE]));
}

static void weights_are_shared(program_file file) {
  const int64_t with_one = bytes_out;
  tw_program *second = load(file, true);
  // The first has the largest matrix three times: as saved, transposed, and packed.
  CHECK(bytes_out - with_one <= with_one - 3 * 60 * 300 * 4);
  tw_program_free(second);
}

static void each_allocation_may_fail(program_file file) {
  tw_program *program = NULL;
  for (failing = 0; !program; failing++) {
    requests = 0;
    const tw_status status = tw_program_load_memory(file.data, file.bytes, NULL, &program);
    CHECK(requests > failing ? status == TW_MEMORY_ERROR && !program && !bytes_out : !status);
  }
  CHECK(failing > 10);
  failing = -1;
  tw_program_free(program);
}

// ---- Bad files

static void check_refused(const char *data, int64_t bytes, const char *cause) {
  tw_program *program;
  largest_request = 0;
  CHECK_FAILS(tw_program_load_memory(data, bytes, NULL, &program), TW_VALUE_ERROR, cause);
  CHECK(!program && !bytes_out && largest_request < 1 << 20);
}

// With these bytes in place of the first like `old`, and the header made true.
static void check_lie(chance *from, program_file file, const void *old, const void *lie,
                      size_t bytes, const char *cause) {
  file.data = memcpy(keep(from, file.bytes), file.data, (size_t)file.bytes);
  memcpy(memmem(file.data, (size_t)file.bytes, old, bytes), lie, bytes);
  repair_header(file);
  check_refused(file.data, file.bytes, cause);
}

static void bad_files_are_refused(chance *from, program_file file) {
  check_refused("", 0, "empty");
  check_refused("\x08\x07\x12\x07pytorch", 11, "ONNX");
  check_refused("version https://git-lfs.github.com/spec/v1", 42, "Git LFS");
  for (int64_t bytes = 1; bytes < file.bytes; bytes += bytes / 2 + 1)
    check_refused(file.data, bytes, "cut short");
  for (int64_t i = 8; i < file.bytes; i += i / 8) {
    file.data[i] ^= 4;
    check_refused(file.data, file.bytes, "damaged");
    file.data[i] ^= 4;
  }
  check_lie(from, file, "OPS\1", "OPS\2", 4, "version 2");
  check_lie(from, file, (int64_t[]){60, 300}, (int64_t[]){60, 3000000}, 16, "too small for its");
  check_lie(from, file, (int64_t[]){4, 10}, (int64_t[]){4, INT64_C(1) << 40}, 16, "over the limit");
  check_lie(from, file, (int64_t[]){4, 10}, (int64_t[]){4, 11}, 16, "step 0 ");
  check_lie(from, file, (int64_t[]){4, 10}, (int64_t[]){4, -10}, 16, "impossible");
  check_lie(from, file, "_tanh", "_tonh", 5, "no operator named '_tonh'");
  check_lie(from, file, "_tanh", "empty", 5, "cannot be in a program");
  check_lie(from, file, (int32_t[]){1, 3, 4}, (int32_t[]){1, 3000, 4}, 12, "limit of 1024");
  tw_program *program;
  CHECK_FAILS(tw_program_load("no/such.tw", NULL, &program), TW_RUNTIME_ERROR, "no/such.tw");
}

int main(int argc, char **argv) {
  CHECK_OK(tw_set_allocator(allocate, release, NULL));
  every_operator_runs_in_programs(argc > 1 ? atoi(argv[1]) : 8);
  chance from = {.room = 1000};
  const draft *d = network(&from);
  const program_file file = write_file(d);
  FOR_EACH_ISA {
    tw_program *program = load(file, true);
    the_passes_do_their_work(program);
    a_run_needs_no_memory_or_lock(d, program);
    a_bad_call_changes_nothing(d, program);
    weights_are_shared(file);
    tw_program_free(program);
  }
  each_allocation_may_fail(file);
  bad_files_are_refused(&from, file);
  release_all(&from);
  return 0;
}
