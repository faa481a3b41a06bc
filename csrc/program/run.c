// Running a program: the checks on its arguments, its workspace, and the loop over its steps.
#include <inttypes.h>

#include "call/params.h"
#include "call/profiler.h"
#include "call/workspace.h"
#include "cpu/copy.h"
#include "program/chain.h"
#include "runtime/cpu_count.h"

enum { STACK_BYTES = 8 << 10, MOST_SPARE_BYTES = 64 << 20 };

typedef struct invocation {
  const tw_program *program;
  const tw_tensor *inputs, *outputs;
  int64_t copy_bytes;
  // An argument that goes through a copy in the workspace has 0 here, until that exists.
  uintptr_t bases[TWI_MAX_BASES];
} invocation;

// ---- Arguments

static const tw_tensor *tensor_at(const invocation *v, int64_t index) {
  const int64_t inputs = v->program->input_count;
  return index < inputs ? &v->inputs[index] : &v->outputs[index - inputs];
}

#define REFUSE_ARGUMENT(kind, v, index, format, ...)                  \
  twi_error(kind, "program", "%s '%.200s' " format,                   \
            (index) < (v)->program->input_count ? "input" : "output", \
            (v)->program->arguments[index].name, __VA_ARGS__)

static void go_through_copy(invocation *v, int64_t index) {
  v->bases[TWI_FIRST_ARGUMENT + index] = 0;
  v->copy_bytes += twi_pad_to_line(twi_array_bytes(&v->program->arguments[index].array));
}

static __attribute__((noinline)) tw_status adopt_unusual(invocation *v, int64_t index) {
  enum { PINNED_HOST_MEMORY = 3 };
  const twi_argument *argument = &v->program->arguments[index];
  const twi_array *wanted = &argument->array;
  twi_array array;
  TWI_TRY(twi_array_from_tensor(&array, tensor_at(v, index), true, "program", argument->name));
  if (array.device.type != TW_CPU && array.device.type != PINNED_HOST_MEMORY) {
    return REFUSE_ARGUMENT(TW_VALUE_ERROR, v, index, "is on %s, and programs run on the CPU",
                           twi_device_text(array.device).text);
  }
  if (array.dtype != wanted->dtype ||
      !twi_same_shape(array.shape, array.ndim, wanted->shape, wanted->ndim)) {
    return REFUSE_ARGUMENT(
        TW_VALUE_ERROR, v, index, "must be %s of shape %s, got %s of shape %s",
        tw_dtype_name(wanted->dtype), twi_shape_text(wanted->shape, wanted->ndim).text,
        tw_dtype_name(array.dtype), twi_shape_text(array.shape, array.ndim).text);
  }
  if (index >= v->program->input_count && array.strides && twi_may_overlap_itself(&array)) {
    return REFUSE_ARGUMENT(TW_VALUE_ERROR, v, index,
                           "has elements that overlap: its strides are %s",
                           twi_shape_text(array.strides, array.ndim).text);
  }
  v->bases[TWI_FIRST_ARGUMENT + index] = (uintptr_t)array.data;
  if (!twi_is_dense(&array)) go_through_copy(v, index);
  return TW_OK;
}

TWI_INLINE tw_status adopt(invocation *v, int64_t index, const tw_tensor *tensor) {
  twi_array array = v->program->arguments[index].array;
  array.data = (char *)((uintptr_t)tensor->data + tensor->byte_offset);
  array.strides = tensor->strides;
  if (tensor->dtype != array.dtype || tensor->device.type != TW_CPU || !tensor->data ||
      (!tensor->shape && array.ndim) ||
      !twi_same_shape(tensor->shape, tensor->ndim, array.shape, array.ndim))
    return adopt_unusual(v, index);
  if (array.strides) twi_array_simplify(&array);
  v->bases[TWI_FIRST_ARGUMENT + index] = (uintptr_t)array.data;
  return twi_is_dense(&array) ? TW_OK : adopt_unusual(v, index);
}

// Of two arguments that the steps use where they are.
TWI_INLINE bool overlap(const invocation *v, int64_t a, int64_t b) {
  const uintptr_t *at = v->bases + TWI_FIRST_ARGUMENT;
  const int64_t first = twi_array_bytes(&v->program->arguments[a].array);
  const int64_t second = twi_array_bytes(&v->program->arguments[b].array);
  return at[a] < at[b] + (uintptr_t)second && at[b] < at[a] + (uintptr_t)first && at[a] && at[b] &&
         first && second;
}

TWI_INLINE tw_status adopt_arguments(invocation *v, const tw_program *program,
                                     const tw_tensor *inputs, int64_t input_count,
                                     const tw_tensor *outputs, int64_t output_count) {
  if (!program) return twi_error(TW_VALUE_ERROR, NULL, "the program is NULL");
  if (input_count != program->input_count || output_count != program->output_count ||
      (input_count && !inputs) || (output_count && !outputs)) {
    return twi_error(TW_TYPE_ERROR, "program",
                     "it takes %" PRId64 " inputs and %" PRId64 " outputs, got %" PRId64
                     " and %" PRId64,
                     program->input_count, program->output_count, inputs ? input_count : 0,
                     outputs ? output_count : 0);
  }
  v->program = program;
  v->inputs = inputs;
  v->outputs = outputs;
  v->copy_bytes = 0;
  for (int64_t i = 0; i < input_count; i++) TWI_TRY(adopt(v, i, &inputs[i]));
  for (int64_t o = input_count; o < input_count + output_count; o++) {
    TWI_TRY(adopt(v, o, &outputs[o - input_count]));
    const twi_argument *output = &program->arguments[o];
    for (int64_t i = 0; i < input_count; i++) {
      if (output->step > program->arguments[i].step || !overlap(v, i, o)) continue;
      if (!twi_may_be_input(output, i) ||
          v->bases[TWI_FIRST_ARGUMENT + i] != v->bases[TWI_FIRST_ARGUMENT + o])
        go_through_copy(v, i);
    }
    // Steps read outputs back, so one that another overwrites could mislead them.
    for (int64_t other = input_count; other < o; other++) {
      if (overlap(v, other, o))
        return REFUSE_ARGUMENT(TW_VALUE_ERROR, v, o, "overlaps output '%.200s'",
                               program->arguments[other].name);
    }
  }
  return TW_OK;
}

TWI_INLINE int64_t workspace_bytes(const invocation *v) {
  return v->program->arena_bytes + v->program->scratch_bytes + v->copy_bytes;
}

// ---- Steps

TWI_INLINE tw_status run_step(const twi_program_step *step, twi_run *run, twi_array *arrays,
                              const uintptr_t *bases) {
  if (step->chain) return TWI_KERNEL(run->team.isa, twi_run_chain)(&run->team, step->chain, bases);
  const int32_t count = step->input_count + step->output_count;
  for (int32_t i = 0; i < count; i++) {
    arrays[i] = step->arrays[i];
    arrays[i].data = (char *)(bases[step->places[i].base] + step->places[i].offset);
  }
  for (int32_t i = 0; i < TWI_MAX_OUTPUTS - 1; i++) arrays[count + i].dtype = TW_NO_DTYPE;
  run->step = step->step;
  run->context = step->context;
  run->inputs = arrays;
  run->outputs = arrays + step->input_count;
  return twi_run_step(run);
}

static tw_status run_steps(const invocation *v, twi_run *run) {
  const tw_program *program = v->program;
  twi_array arrays[TWI_MAX_INPUTS + 2 * TWI_MAX_OUTPUTS];
  const int32_t threads = run->team.threads;
  for (int64_t i = 0; i < program->step_count; i++) {
    const twi_program_step *step = &program->steps[i];
    run->team.threads = step->is_short ? 1 : threads;
    const int64_t started = twi_profile_start();
    const tw_status status = run_step(step, run, arrays, v->bases);
    if (TWI_UNLIKELY(status)) {
      return twi_error(status, "program", "step %" PRId64 ", %.300s: %s", i,
                       program->labels[i].text, tw_error_message());
    }
    if (TWI_UNLIKELY(started)) {
      twi_profile_step(started, program->labels[i].op, step->step ? step->step->workspace_bytes : 0,
                       &program->labels[i].totals);
    }
    if (TWI_UNLIKELY(step->polls)) TWI_TRY(twi_check_interrupt(&run->team));
  }
  run->team.threads = threads;
  return TW_OK;
}

// Copies arguments [begin, end) that need it: inputs into the workspace, and outputs out of it.
static tw_status copy_arguments(invocation *v, twi_team *team, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; i++) {
    twi_array given = twi_array_at((twi_tensors){tensor_at(v, i), 1}, 0);
    twi_array copy = v->program->arguments[i].array;
    copy.data = (char *)v->bases[TWI_FIRST_ARGUMENT + i];
    if (copy.data == given.data) continue;
    const bool is_input = i < v->program->input_count;
    TWI_TRY(TWI_KERNEL(team->isa, twi_cpu_copy)(team, is_input ? &copy : &given,
                                                is_input ? &given : &copy, TW_REQ_WRITE));
  }
  return TW_OK;
}

static __attribute__((noinline)) tw_status run_through_copies(invocation *v, twi_run *run) {
  const tw_program *program = v->program;
  const int64_t count = program->input_count + program->output_count;
  uintptr_t *at = v->bases + TWI_FIRST_ARGUMENT,
            next = (uintptr_t)run->scratch + (uintptr_t)program->scratch_bytes;
  for (int64_t i = 0; i < count; i++) {
    if (at[i]) continue;
    at[i] = next;
    next += (uintptr_t)twi_pad_to_line(twi_array_bytes(&program->arguments[i].array));
  }
  TWI_TRY(copy_arguments(v, &run->team, 0, program->input_count));
  TWI_TRY(run_steps(v, run));
  return copy_arguments(v, &run->team, program->input_count, count);
}

TWI_INLINE tw_status run_in(invocation *v, char *workspace, const tw_context *context) {
  const tw_program *program = v->program;
  v->bases[TWI_CONSTANTS] = 0;
  v->bases[TWI_ARENA] = (uintptr_t)workspace;
  twi_run run;
  run.variadic = (twi_tensors){NULL, 0};
  run.scratch = workspace + program->arena_bytes;
  run.team = program->team;
  run.team.threads = (int32_t)twi_min(
      run.team.threads, atomic_load_explicit(&twi_thread_limit, memory_order_relaxed));
  if (program->work >= TWI_LONG_RUN_WORK) {
    twi_watch_interrupts(&run.team);
    if (context->before_long_run) context->before_long_run(context->user);
  }
  return v->copy_bytes ? run_through_copies(v, &run) : run_steps(v, &run);
}

// A workspace is kept for the next run, since a new one would have to be paged in again.
static __attribute__((noinline)) tw_status run_on_heap(invocation *v, const tw_context *context) {
  char *_Atomic *spares = ((tw_program *)v->program)->spare_workspaces;
  const int64_t usual = twi_usual_workspace_bytes(v->program),
                bytes = twi_max(workspace_bytes(v), usual);
  const int slots = bytes == usual && bytes <= MOST_SPARE_BYTES ? TWI_SPARE_WORKSPACES : 0;
  char *workspace = NULL;
  for (int i = 0; i < slots && !workspace; i++) workspace = atomic_exchange(&spares[i], NULL);
  if (!workspace && !(workspace = twi_allocate(bytes, "program", "its workspace")))
    return TW_MEMORY_ERROR;
  const tw_status status = run_in(v, workspace, context);
  for (int i = 0; i < slots && workspace; i++) workspace = atomic_exchange(&spares[i], workspace);
  twi_free(workspace);
  return status;
}

tw_status tw_program_run(const tw_program *program, const tw_tensor *inputs, int64_t input_count,
                         const tw_tensor *outputs, int64_t output_count,
                         const tw_context *context) {
  tw_context full;
  if (!context || context->size != sizeof full) {
    TWI_TRY(twi_copy_context(&full, context, "program"));
    context = &full;
  }
  if (context->req != TW_REQ_WRITE && context->req != TW_REQ_INPLACE)
    return twi_error(TW_VALUE_ERROR, "program", "req must be a write, got %d", context->req);
  invocation v;
  TWI_TRY(adopt_arguments(&v, program, inputs, input_count, outputs, output_count));
  const int64_t bytes = workspace_bytes(&v);
  _Alignas(TWI_CACHE_LINE) char on_stack[STACK_BYTES];
  char *workspace = on_stack;
  if (bytes && context->workspace) {
    TWI_TRY(twi_borrow_workspace(context, "program", bytes, &workspace));
  } else if (bytes > STACK_BYTES) {
    return run_on_heap(&v, context);
  }
  return run_in(&v, workspace, context);
}

tw_status tw_program_workspace_size(const tw_program *program, const tw_tensor *inputs,
                                    int64_t input_count, const tw_tensor *outputs,
                                    int64_t output_count, int64_t *bytes) {
  if (!bytes) return twi_error(TW_VALUE_ERROR, "program", "bytes must not be NULL");
  invocation v;
  TWI_TRY(adopt_arguments(&v, program, inputs, input_count, outputs, output_count));
  *bytes = twi_with_alignment_slack(workspace_bytes(&v));
  return TW_OK;
}
