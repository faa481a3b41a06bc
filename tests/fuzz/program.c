// Loads damaged program files, with their checksums as they are and repaired. A file is refused
// with a message, or it loads and runs; and nothing allocates far more than the file's size.
#include <inttypes.h>

#include "calls/draft.h"
#include "check.h"
#include "program/program.h"

enum { MOST_RUN_BYTES = 1 << 20, MOST_RUN_WORK = 1 << 22, RUNS_TO_REACH_ALL = 10000 };

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static int64_t bytes_out, most_bytes = INT64_MAX;
static struct {
  int64_t files, loaded, ran;
} counts;

static void *allocate(void *user, size_t bytes) {
  (void)user;
  void *block;
  CHECK((bytes_out += (int64_t)bytes) <= most_bytes && !posix_memalign(&block, 64, bytes));
  return block;
}

static void release(void *user, void *block, size_t bytes) {
  (void)user;
  bytes_out -= (int64_t)bytes;
  free(block);
}

// Valid files are hard to find by chance, so some mutations start again from a random program, and
// others change only a digit of a keyword.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  chance from = seeded(seed, 64);
  const tw_op *op = tw_op_at(pick(&from, tw_op_count()));
  const draft *d = is_recordable(op) && one_in(&from, 3) ? draw_program(&from, op) : NULL;
  const program_file file = d ? write_file(d) : (program_file){0};
  if (d && (size_t)file.bytes <= max_size) memcpy(data, file.data, size = (size_t)file.bytes);
  if (size && one_in(&from, 2)) {
    size_t at = (size_t)pick(&from, (int64_t)size);
    while (at < size - 1 && (data[at] < '0' || data[at] > '9')) at++;
    data[at] = (uint8_t)"0123456789-"[pick(&from, 11)];
  } else {
    size = LLVMFuzzerMutate(data, size, one_in(&from, 4) || !size ? max_size : size);
  }
  release_all(&from);
  return size;
}

static void run_if_small(chance *from, const tw_program *program) {
  const int64_t inputs = program->input_count, count = inputs + program->output_count;
  int64_t bytes = twi_usual_workspace_bytes(program);
  for (int64_t i = 0; i < count; i++) bytes += twi_array_bytes(&program->arguments[i].array);
  if (bytes > MOST_RUN_BYTES || program->work > MOST_RUN_WORK) return;
  tw_tensor *tensors = keep(from, (count + 1) * (int64_t)sizeof *tensors);
  for (int64_t i = 0; i < count; i++) {
    const twi_array *array = &program->arguments[i].array;
    tensors[i] = draw_tensor(from, array->dtype, array->ndim, array->shape);
  }
  const tw_status status =
      tw_program_run(program, tensors, inputs, tensors + inputs, count - inputs, NULL);
  CHECK(status == TW_OK || strstr(tw_error_message(), "step "));
  counts.ran += status == TW_OK;
}

static void load_and_run(chance *from, program_file file, bool fuses) {
  tw_program_options options;
  tw_program_options_init(&options, sizeof options);
  options.fuse = fuses;
  options.threads = 1;
  tw_program *program;
  most_bytes = 1024 * file.bytes + (16 << 20);
  const tw_status status = tw_program_load_memory(file.data, file.bytes, &options, &program);
  CHECK(status == TW_OK || (status == TW_VALUE_ERROR && *tw_error_message() && !program));
  counts.loaded += status == TW_OK;
  if (program) run_if_small(from, program);
  tw_program_free(program);
  most_bytes = INT64_MAX;
  CHECK(!bytes_out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  chance from = seeded(size, 0);
  const char *isa = tw_isa_at((int32_t)pick(&from, 3));
  tw_set_isa(isa ? isa : "baseline");
  const program_file file = {keep(&from, (int64_t)size), (int64_t)size};
  if (size) memcpy(file.data, data, size);
  load_and_run(&from, file, true);
  repair_header(file);
  load_and_run(&from, file, true);
  load_and_run(&from, file, false);
  counts.files++;
  release_all(&from);
  return 0;
}

// A run that is long enough fails unless many of its files got past the checks.
static void report(void) {
  printf("%" PRId64 " files, %" PRId64 " loads that succeeded, %" PRId64 " runs\n", counts.files,
         counts.loaded, counts.ran);
  fflush(stdout);
  if (counts.files >= RUNS_TO_REACH_ALL && counts.ran < counts.files / 20) _Exit(1);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  (void)argc, (void)argv;
  CHECK_OK(tw_set_allocator(allocate, release, NULL));
  atexit(report);
  return 0;
}
