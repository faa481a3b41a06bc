// Writes program files as docs/program-format.md describes them. Each step is also run at once, by
// itself, which gives the results that the program should have.
#pragma once

#include "call.h"

enum { MOST_VALUES = 96, MOST_STEPS = 32, ABSENT = -1 };

typedef enum value_kind { INPUT, CONSTANT, RESULT } value_kind;

// Values are numbered in the order in which they were added.
typedef struct draft {
  chance *from;
  tw_tensor values[MOST_VALUES];
  value_kind kinds[MOST_VALUES];
  struct {
    random_call call;
    int inputs[MOST_INPUTS];
  } steps[MOST_STEPS];
  tw_tensor inputs[MOST_VALUES], expected[MOST_VALUES];
  int outputs[MOST_VALUES];
  int value_count, step_count, input_count, output_count;
  bool is_exact;  // no pass or packing may change a bit of the results
} draft;

typedef struct program_file {
  char *data;
  int64_t bytes;
} program_file;

// All of their memory is from `keep`.
draft *new_draft(chance *from);
int add_value(draft *d, value_kind kind, tw_tensor row_major);
void add_output(draft *d, int value);
program_file write_file(const draft *d);

// Returns the first result, or ABSENT if the step fails. `keywords` is like "axis=0;shape=(2, 3)".
int add_step(draft *d, const char *op, const char *keywords, const int *inputs, int input_count);
#define STEP(d, op, keywords, ...) \
  add_step(d, op, keywords, (const int[]){__VA_ARGS__}, TWI_COUNT(((const int[]){__VA_ARGS__})))

// A random call of `op`, and then random views, joins and arithmetic. NULL if the call fails.
draft *draw_program(chance *from, const tw_op *op);

// Whether a file may have a step of this operator.
bool is_recordable(const tw_op *op);

// Makes the header's length and checksum true.
void repair_header(program_file file);
