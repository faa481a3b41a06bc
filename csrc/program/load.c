// Loading a program, asking about it, and freeing it.
#include <inttypes.h>

#include "base/memory.h"
#include "call/library.h"
#include "call/params.h"
#include "call/profiler.h"
#include "call/workspace.h"
#include "program/file.h"
#include "program/passes.h"
#include "runtime/cpu_count.h"

static const tw_program_options default_options = {.size = sizeof default_options, .fuse = 1};

void tw_program_options_init(tw_program_options *options, size_t size) {
  twi_init_struct(options, size, &default_options, sizeof default_options);
}

static __attribute__((noinline)) void run_passes(twi_graph *graph, const char *file,
                                                 int64_t bytes) {
  twi_read_graph(graph, file, bytes);
  if (graph->fuses) {
    twi_fold_padding(graph);
    twi_drop_dead_steps(graph);
    twi_fold_into_products(graph);
  }
  twi_drop_dead_steps(graph);
  twi_lower_joins(graph);
  twi_bind_nodes(graph);
  if (graph->fuses) {
    twi_fold_pooling(graph);
    twi_fuse_chains(graph);
    twi_drop_copies(graph);
  }
  twi_plan_arena(graph);
  twi_write_steps(graph);
}

static __attribute__((noinline)) tw_status build(twi_graph *graph, const char *file,
                                                 int64_t bytes) {
  if (!setjmp(graph->failed)) {
    run_passes(graph, file, bytes);
    return TW_OK;
  }
  const tw_status kind = tw_error_kind();
  if (kind == TW_MEMORY_ERROR || kind == TW_INTERRUPTED) return kind;
  if (graph->reading_step < 0)
    return twi_error(TW_VALUE_ERROR, NULL, "the program is not valid: %s", tw_error_message());
  return twi_error(TW_VALUE_ERROR, NULL, "step %" PRId64 " of the program is not valid: %s",
                   graph->reading_step, tw_error_message());
}

tw_status tw_program_load_memory(const void *file, int64_t bytes, const tw_program_options *given,
                                 tw_program **result) {
  if (result) *result = NULL;
  TWI_TRY(twi_ready());
  if (!result || bytes < 0 || (bytes && !file))
    return twi_error(TW_VALUE_ERROR, __func__, "it needs a file, and a place for the program");
  const tw_program_options *options = given ? given : &default_options;
  if (options->size != sizeof *options || (uint32_t)options->fuse > 1 ||
      (uint32_t)options->threads > TW_MAX_THREADS) {
    return twi_error(TW_VALUE_ERROR, "tw_program_options",
                     "it must be initialised, with fuse 0 or 1 and 0 to %d threads",
                     TW_MAX_THREADS);
  }
  TWI_TRY(twi_check_file(file, bytes));
  tw_program *program = twi_allocate(sizeof *program, "program", "its steps");
  if (!program) return TW_MEMORY_ERROR;
  *program = (tw_program){
      .team = {twi_active_isa, options->threads ? options->threads : twi_thread_limit, 0}};
  twi_graph graph = {.program = program,
                     .fuses = options->fuse,
                     .allowance = 32 * bytes + (4 << 20),
                     .reading_step = -1};
  const tw_status status = build(&graph, file, bytes);
  if (status == TW_OK) {
    *result = program;
  } else {
    tw_program_free(program);
  }
  return status;
}

tw_status tw_program_load(const char *path, const tw_program_options *options,
                          tw_program **result) {
  if (result) *result = NULL;
  if (!path) return twi_error(TW_VALUE_ERROR, __func__, "the path is NULL");
  char *file;
  int64_t bytes = 0;
  tw_status status = twi_read_file(path, &file, &bytes);
  if (status == TW_OK) status = tw_program_load_memory(file, bytes, options, result);
  twi_free(file);
  return status ? twi_error(status, NULL, "%.300s: %s", path, tw_error_message()) : TW_OK;
}

void tw_program_free(tw_program *program) {
  if (!program) return;
  for (int i = 0; i < TWI_SPARE_WORKSPACES; i++) twi_free(program->spare_workspaces[i]);
  for (const twi_held *held = program->held; held; held = held->next)
    twi_release_shared(held->shared);
  for (twi_chunk *chunk = program->chunks, *next; chunk; chunk = next) {
    next = chunk->next;
    twi_free(chunk);
  }
  twi_free(program);
}

int64_t tw_program_number(const tw_program *program, int32_t field) {
  switch (program ? field : -1) {
    case TW_PROGRAM_INPUT_COUNT: return program->input_count;
    case TW_PROGRAM_OUTPUT_COUNT: return program->output_count;
    case TW_PROGRAM_STEP_COUNT: return program->step_count;
    case TW_PROGRAM_RETURNS_TUPLE: return program->returns_tuple;
    case TW_PROGRAM_WORKSPACE_BYTES:
      return twi_with_alignment_slack(twi_usual_workspace_bytes(program));
    case TW_PROGRAM_CONSTANT_BYTES: return program->constant_bytes;
    case TW_PROGRAM_FILE_BYTES: return program->file_bytes;
    default: return -1;
  }
}

static const twi_argument *argument_at(const tw_program *program, int32_t count_field,
                                       int64_t index) {
  static const twi_argument none;
  if (index < 0 || index >= tw_program_number(program, count_field)) return &none;
  return &program->arguments[index +
                             (count_field == TW_PROGRAM_OUTPUT_COUNT ? program->input_count : 0)];
}

static tw_tensor tensor_of(const twi_argument *argument) {
  const twi_array *a = &argument->array;
  return (tw_tensor){.device = a->device, .ndim = a->ndim, .dtype = a->dtype, .shape = a->shape};
}

const char *tw_program_input_name(const tw_program *program, int64_t index) {
  return argument_at(program, TW_PROGRAM_INPUT_COUNT, index)->name;
}

const char *tw_program_output_name(const tw_program *program, int64_t index) {
  return argument_at(program, TW_PROGRAM_OUTPUT_COUNT, index)->name;
}

tw_tensor tw_program_input(const tw_program *program, int64_t index) {
  return tensor_of(argument_at(program, TW_PROGRAM_INPUT_COUNT, index));
}

tw_tensor tw_program_output(const tw_program *program, int64_t index) {
  return tensor_of(argument_at(program, TW_PROGRAM_OUTPUT_COUNT, index));
}

static bool has_step(const tw_program *program, int64_t index) {
  return program && index >= 0 && index < program->step_count;
}

const char *tw_program_step_text(const tw_program *program, int64_t index) {
  return has_step(program, index) ? program->labels[index].text : NULL;
}

tw_profile_totals tw_program_step_totals(const tw_program *program, int64_t index, int32_t reset) {
  if (!has_step(program, index)) return (tw_profile_totals){0};
  return twi_take_totals(&program->labels[index].totals, reset);
}
