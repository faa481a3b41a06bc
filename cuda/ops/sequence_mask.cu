// sequence_mask and its gradient, as one map.
#include "ops/indexing/masking.h"
#include "primitives/copy.cuh"
#include "primitives/lines.cuh"

namespace twinops {
namespace {

enum { DATA, LENGTHS, OUTPUT_GRAD };

struct Masked {
  enum { SOURCE = 1, LENGTH, TIME };
  uint64_t value;
  __device__ TargetBits operator()(const Element<4> &x) const {
    return {x.index(TIME) < x.as<int64_t>(LENGTH) ? x.bits_as(SOURCE, x.dtype(SOURCE)) : value};
  }
};

void mask(Run &run, const Job &job, const twi_array &source) {
  const twi_masking &masking = state_of<twi_masking>(job);
  twi_array lengths = job.inputs[LENGTHS];
  check_lengths(run, lengths, "sequence_length", twi_time_steps(&masking));
  if (!twi_is_present(&lengths) || !twi_is_present(&source))
    return copy_array(run, job.outputs[0], source, job.req);
  const Lines lines(masking.lines);
  const int64_t first[] = {masking.lines.outer, 1, 1}, second[] = {1, masking.lines.length, 1};
  lengths.shape = masking.is_batch_first ? first : second;
  lengths.ndim = 3;
  const twi_array times = indices_of(masking.is_batch_first ? second : first, 3);
  map(run, Masked{masking.value},
      {lines.whole(job.outputs[0]), lines.whole(source), lengths, times}, job.req);
}

}  // namespace

TWI_GPU_KERNEL(sequence_mask, TWI_ADDS | TWI_IN_PLACE) { mask(run, job, job.inputs[DATA]); }
TWI_GPU_KERNEL(sequence_mask_backward, TWI_ADDS | TWI_IN_PLACE) {
  mask(run, job, job.inputs[OUTPUT_GRAD]);
}

}  // namespace twinops
