#include <inttypes.h>

#include "runtime/faults.cuh"

namespace twinops {

#define DEFERRED(text) text " (found on the GPU, after the call returned)"

static tw_status describe(const Fault &f) {
  const twi_text value = host.scalar_text(f.value);
  switch (f.problem) {
    case Problem::kNegativeScale:
      return host.fail(TW_VALUE_ERROR, f.subject, DEFERRED("scale must not be negative, got %s"),
                       value.text);
    case Problem::kInfiniteRange:
      return host.fail(TW_OVERFLOW_ERROR, f.subject,
                       DEFERRED("the range from low to high is not finite for element %" PRId64),
                       f.place);
    case Problem::kIndex:
      return host.fail(
          TW_INDEX_ERROR, f.subject,
          DEFERRED("%s holds %s, which is out of range for axis %" PRId64 ", of size %" PRId64),
          f.argument, value.text, f.place, f.limit);
    case Problem::kLength:
      return host.fail(
          TW_VALUE_ERROR, f.subject,
          DEFERRED("%s[%" PRId64 "] must be a whole number from 0 to %" PRId64 ", got %s"),
          f.argument, f.place, f.limit, value.text);
    case Problem::kNegativePower:
      return host.fail(TW_VALUE_ERROR, f.subject,
                       DEFERRED("integers cannot be raised to negative powers, and %s holds %s"),
                       f.argument, value.text);
    case Problem::kRowEnds:
      return host.fail(TW_VALUE_ERROR, f.subject,
                       DEFERRED("indptr must run from 0 to %" PRId64 ", got %" PRId64 " to %s"),
                       f.limit, f.place, value.text);
    case Problem::kRowStarts:
      return host.fail(TW_VALUE_ERROR, f.subject,
                       DEFERRED("indptr must lie in [0, %" PRId64
                                ") and never decrease, but element %" PRId64 " is %s"),
                       f.limit, f.place, value.text);
    default:
      return host.fail(
          TW_VALUE_ERROR, f.subject,
          DEFERRED("indices must lie in [0, %" PRId64 ")%s, but element %" PRId64 " is %s"),
          f.limit, f.problem == Problem::kRowOrder ? " and increase" : "", f.place, value.text);
  }
}

void wait_and_report(Run &run) {
  Fault fault = {};
  Fault *on_device = run.device->fault;
  run.check(cudaMemcpyAsync(&fault, on_device, sizeof fault, cudaMemcpyDefault, run.stream));
  if (!run.check(cudaStreamSynchronize(run.stream)) || fault.problem == Problem::kNone) return;
  run.check(cudaMemsetAsync(on_device, 0, sizeof fault, run.stream));
  if (run.check(cudaStreamSynchronize(run.stream))) run.status = describe(fault);
}

}  // namespace twinops
