// A step is an operator bound to its parameters and its arrays' layouts: all that is left to do is
// to run it, any number of times and on any memory, with nothing checked or decided again.
#pragma once

#include "call/gpu.h"
#include "call/op.h"
#include "math/matrix.h"
#include "runtime/team.h"

// It borrows the parameters and what a plan has packed, and holds no pointer to any array.
struct twi_step {
  // Set by the operator's `infer`, where the defaults will not do.
  tw_dtype input_dtypes[TWI_MAX_INPUTS];    // as the kernel sees them; TW_NO_DTYPE if it reads none
  tw_dtype output_dtypes[TWI_MAX_OUTPUTS];  // as the kernel writes them
  uint32_t updated_inputs;                  // a bit for each that the kernel writes to
  int64_t scratch_bytes;
  int64_t work;  // in about quarter nanoseconds; twi_bind_step adds one for every element

  // Set by twi_bind_step.
  const tw_op *op;
  const void *params, *packed;
  twi_kernel *check_data, *kernel;  // with no kernel there is nothing to run
  twi_team team;
  tw_device device;
  int32_t output_count;
  int32_t req, kernel_req;  // TW_REQ_WRITE or TW_REQ_ADD: what was asked, and what the kernel does
  uint32_t staged_inputs, staged_outputs;  // a bit for each that goes through a temporary
  uint64_t draws;                          // from the random stream
  int64_t workspace_bytes;                 // the scratch, and then the temporaries
  twi_activation activation;               // TWI_IDENTITY, unless a program has folded one in

  _Alignas(16) char state[TWI_MAX_STATE_BYTES];  // whatever `infer` works out for the kernel
};

// One run of a step.
struct twi_run {
  const twi_step *step;
  // The layouts that the step was bound to, on this run's memory. That must be aligned as well, and
  // overlap no more, than the memory that binding saw. Staging redirects the entries.
  twi_array *inputs, *outputs;
  twi_tensors variadic;       // all that were given for a TW_ARG_VARIADIC input
  char *scratch;              // step->workspace_bytes, aligned to a cache line
  const tw_context *context;  // for the random stream and the GPU's
  twi_team team;

  // Set by twi_run_step.
  int32_t req;        // step->kernel_req
  twi_stream stream;  // where to start reading, if the step draws
};

tw_status twi_run_step(twi_run *run);

#define TWI_STATE_OF(run, type) ((const type *)(run)->step->state)

// As twi_cpu_copy, on the target's device.
tw_status twi_copy_on_device(twi_team *team, twi_queue queue, const twi_array *target,
                             const twi_array *source, int32_t req);

// For a kernel on the CPU: writes or adds `source`, or zeros if it is NULL or absent.
tw_status twi_copy_or_clear(twi_run *run, const twi_array *target, const twi_array *source);

// The kernels of steps that use a GPU: one launches the operator's own, and one copies the last
// input to an output on another device.
twi_kernel twi_launch_on_gpu, twi_transfer;

// With no arrays and no scratch.
twi_gpu_job twi_gpu_job_of(const twi_step *step);

TWI_INLINE int64_t twi_temporary_bytes(const twi_array *array, tw_dtype dtype) {
  return twi_pad_to_line(twi_mul_saturated(array->count, twi_dtype_size(dtype)));
}
