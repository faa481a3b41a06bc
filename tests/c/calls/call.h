// Random calls that mostly pass their operator's checks, for tests that cover the whole table.
#pragma once

#include "tensors.h"

enum { MOST_KEYWORDS = 32, MOST_INPUTS = 16, MOST_OUTPUTS = 8 };

typedef struct random_call {
  chance *from;
  const tw_op *op;
  const char *keys[MOST_KEYWORDS], *values[MOST_KEYWORDS];
  int64_t key_count, input_count, output_count;
  tw_tensor inputs[MOST_INPUTS], outputs[MOST_OUTPUTS];
  tw_context context;  // with a seed, so that a call can be repeated
  // As the operator's Case says. Where a call is not exact, a plan may round differently too.
  bool is_exact, sets_elements;
} random_call;

static inline const char *name_of(const tw_op *op) { return tw_op_text(op, TW_OP_NAME); }

// Its index, or -1.
int64_t find_arg(const tw_op *op, const char *name);

// A bit for each of the call's inputs whose argument has one of these TW_ARG_ flags.
uint32_t inputs_with(const random_call *call, int64_t flags);

// Draws keywords and row-major inputs. Backward and recording forms follow from the forward one.
random_call draw_call(chance *from, const tw_op *op);

// Draws row-major outputs. False if inference refuses the call, or they are too many or too large.
bool draw_outputs(random_call *call);

// Gives about half of the tensors another layout.
void scatter_tensors(random_call *call);

// The same call on row-major copies of its tensors.
random_call dense_twin(const random_call *call);

// To these two, an input that the operator updates is an output too.
bool have_same_outputs(const random_call *a, const random_call *b);
void assign_outputs(const random_call *target, const random_call *source);
void print_call(const random_call *call);

// The ways to make a call. The bits of `fixed` choose the inputs that the plan takes, of
// those that a plan can.
tw_status run_by_text(const random_call *call);
tw_status run_in_workspace(const random_call *call);
tw_status run_by_plan(const random_call *call, uint32_t fixed);

// The two halves of run_by_plan. The first moves keywords such as `req` into the call's context.
tw_status prepare_plan(random_call *call, uint32_t fixed, tw_plan **plan);
tw_status run_plan(const random_call *call, uint32_t fixed, const tw_plan *plan);

// These ignore a name that the operator does not have. A variadic input gains one more tensor.
void set_keyword(random_call *call, const char *name, const char *text);
void set_input(random_call *call, const char *name, tw_tensor tensor);
