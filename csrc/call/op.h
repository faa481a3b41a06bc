// How an operator is declared. docs/architecture.md walks through adding one.
//
// The build finds each `tw_op twi_op_<id>` in ops/, lists it in the table, and defines the
// functions that twinops.h declares for it: tw_<id>, and its parameters' init function.
#pragma once

#include "base/limits.h"
#include "call/abilities.h"
#include "call/args.h"
#include "runtime/isa.h"

typedef struct twi_call twi_call;
typedef struct twi_step twi_step;
typedef struct twi_run twi_run;
typedef struct twi_map twi_map;
typedef tw_status twi_kernel(twi_run *run);

// What is legal in a field of the parameter struct, for the kinds that can hold something illegal.
typedef struct twi_field_check {
  uint8_t arg, kind, optional, choice_count;
  int32_t offset;
} twi_field_check;

struct tw_op {
  const char *name, *module, *aliases, *help;
  const char *outputs;  // their names; default "output"
  const char *params_type;
  uint32_t params_size;
  const twi_arg *args;
  int32_t arg_count;
  uint32_t flags;
  const tw_op *backward;
  // Optional: what npx.vjp runs in this one's place. It has the same arguments, and after the same
  // outputs one more, "record", which `backward` takes as an input.
  tw_op *recording;

  // ---- Binding

  // Optional: the checks that need only call->params, which a plan makes once.
  tw_status (*check)(twi_call *call);
  // Optional, for a plan: checks the fixed inputs, which are dense and the only ones present, and
  // may set *packed to one block from twi_allocate. Later calls and steps find it in `packed`.
  tw_status (*pack)(twi_call *call, void **packed);
  // Checks the arguments, describes the outputs and fills the step's state. It reads no tensor's
  // data, and the state must point at none.
  tw_status (*infer)(twi_call *call);
  // For an operator whose outputs are views of its first input, in place of a kernel: edits `view`,
  // which starts as that input, into output `index`. `infer` sets only call->output_count.
  void (*view)(const twi_step *step, int64_t index, tw_view *view);
  // Optional, for an elementwise operator, so that a program can fuse it: describes the bound step
  // as a map over its present inputs, which broadcast as in NumPy. False if this step is not one.
  bool (*map)(const twi_step *step, twi_map *map);

  // ---- Running. It is skipped when the outputs are all empty or the request is null.

  // Optional: the checks that read the inputs, as the kernel will see them. It runs before anything
  // is drawn or written. On a GPU it runs only if there are no inputs: kernels there check theirs.
  twi_kernel *check_data;
  // The CPU's kernel is one function, or TWI_REAL_KERNELS: those of a *_real.c file, of which the
  // first output's dtype chooses one.
  twi_kernel *cpu, *cpu_real[TWI_ISA_COUNT][2];
  uint32_t abilities;  // of the CPU's kernel
  // For each output, a bit for each input that it may be, where TWI_IN_PLACE would allow too much.
  uint32_t in_place[TWI_MAX_OUTPUTS];
  const char *gpu;  // the name in a TWI_GPU_KERNEL; default <id>

  // ---- Worked out from the above at first use

  int32_t index, input_count, field_count;
  bool records, is_variadic;
  uint32_t updated_inputs;  // a bit for each
  const twi_arg *input_args[TWI_MAX_INPUTS];
  twi_field_check field_checks[TWI_MAX_ARGS];
  _Alignas(8) char defaults[TWI_MAX_PARAMS_BYTES];

  // Set in the copy that a plan holds, whose `defaults` are its parameters.
  const tw_plan *plan;
};

TWI_INLINE bool twi_has_kernel(const tw_op *op) { return op->cpu || op->cpu_real[0][0]; }

#define TWI_SIGNATURE(type, table) \
  .params_type = #type, .params_size = sizeof(type), .args = table, .arg_count = TWI_COUNT(table)

// Records an error that names the operator of a call or a step.
#define TWI_FAIL(holder, kind, ...) twi_error(kind, (holder)->op->name, __VA_ARGS__)
#define TWI_MISSING(holder, argument) TWI_FAIL(holder, TW_MISSING_ERROR, "%s is required", argument)
