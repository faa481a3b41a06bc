// A loaded program: steps whose arrays lie at fixed offsets from a few addresses, the bases.
#pragma once

#include "base/shared.h"
#include "call/step.h"

// Constants lie at offsets from address 0. The program's inputs and then its outputs have a base
// each.
enum {
  TWI_CONSTANTS,
  TWI_ARENA,
  TWI_FIRST_ARGUMENT,
  TWI_MAX_BASES = TWI_FIRST_ARGUMENT + 2 * TW_MAX_PROGRAM_ARGUMENTS
};

typedef struct twi_place {
  int64_t base;
  uintptr_t offset;
} twi_place;

// Either a chain, or an operator's own step with its inputs and then its outputs.
typedef struct twi_program_step {
  const struct twi_chain *chain;
  const twi_step *step;
  const tw_context *context;
  const twi_array *arrays;
  const twi_place *places;
  int32_t input_count, output_count;
  bool polls;     // enough work has gone by to check for an interrupt
  bool is_short;  // another thread would take longer to fetch its data than to do its share
} twi_program_step;

// What only the profiler and people read of a step.
typedef struct twi_step_label {
  const tw_op *op;
  const char *text;
  tw_profile_totals totals;
} twi_step_label;

// An input or an output of the program.
typedef struct twi_argument {
  const char *name;
  twi_array array;
  int64_t step;       // the last to read an input; the first to write an output
  uint64_t in_place;  // of an output: a bit for each input that may be it though that step reads it
} twi_argument;

TWI_INLINE bool twi_may_be_input(const twi_argument *output, int64_t input) {
  return input < 64 && (output->in_place >> input & 1);
}

// These two are lists, newest first.
typedef struct twi_held {
  struct twi_held *next;
  twi_shared *shared;
} twi_held;

typedef struct twi_chunk {
  _Alignas(TWI_CACHE_LINE) struct twi_chunk *next;
} twi_chunk;

enum { TWI_SPARE_WORKSPACES = 8 };

struct tw_program {
  twi_program_step *steps;
  twi_argument *arguments;  // the inputs and then the outputs
  int64_t step_count, input_count, output_count;
  // A workspace holds the arena, the steps' scratch, and then copies of arguments.
  int64_t arena_bytes, scratch_bytes, in_place_bytes;
  int64_t work;
  twi_team team;
  char *_Atomic spare_workspaces[TWI_SPARE_WORKSPACES];

  twi_step_label *labels;
  bool returns_tuple;

  // The file, in its parts.
  const char *description;  // with the header
  const twi_shared **constants;
  int64_t description_bytes, constant_count, constant_bytes, file_bytes;

  // What it owns.
  twi_held *held;
  twi_chunk *chunks;
};

// Enough for row-major arguments, of which an output may be an input.
TWI_INLINE int64_t twi_usual_workspace_bytes(const tw_program *program) {
  return program->arena_bytes + program->scratch_bytes + program->in_place_bytes;
}
