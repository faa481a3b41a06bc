// Errors in arrays' elements, which only a kernel can see. A GPU keeps its first such fault until
// the host next looks.
#pragma once

#include "runtime/elements.cuh"

namespace twinops {

// The meaning of a fault's value, place and limit is in its message: see faults.cu.
enum class Problem : int {
  kNone,
  kNegativeScale,
  kInfiniteRange,
  kIndex,
  kLength,
  kRowEnds,
  kRowStarts,
  kColumn,
  kRowOrder,
  kNegativePower,
};

struct Fault {
  int is_taken;
  Problem problem;  // written last
  const char *subject, *argument;
  tw_scalar value;
  int64_t place, limit;
};

TWI_DEVICE tw_scalar as_scalar(int32_t kind, uint64_t bits) {
  tw_scalar scalar = {kind, 0, {}};
  scalar.as.u = bits;
  return scalar;
}

TWI_DEVICE tw_scalar as_scalar(double value) { return as_scalar(TW_SCALAR_FLOAT, bits_of(value)); }

struct Reporter {
  Fault *fault;
  const char *subject, *argument;

  explicit Reporter(const Run &run, const char *argument = nullptr)
      : fault(run.device->fault), subject(run.queue.subject), argument(argument) {}

  __device__ void report(Problem problem, tw_scalar value, int64_t place, int64_t limit) const {
    if (atomicCAS(&fault->is_taken, 0, 1)) return;
    fault->subject = subject;
    fault->argument = argument;
    fault->value = value;
    fault->place = place;
    fault->limit = limit;
    __threadfence();
    fault->problem = problem;
  }
};

// Waits for the run's stream. If the GPU holds a fault, it becomes the run's status.
void wait_and_report(Run &run);

}  // namespace twinops
