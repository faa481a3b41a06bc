// Masking sequences: runs of slices are copied or filled.
#include "ops/indexing/cpu/sequence_mask.h"

#include "cpu/copy.h"
#include "cpu/row.h"

typedef struct mask_job {
  const twi_masking *masking;
  const twi_array *target;
  const char *source;
  const double *lengths;
} mask_job;

// Where a slice is one float, runs would be too short to pay for their calls.
static void mask_words(uint32_t *target, const uint32_t *source, const double *lengths,
                       int64_t count, double time, uint32_t value) {
#pragma omp simd
  for (int64_t i = 0; i < count; i++) {
    const uint32_t element = source[i];
    target[i] = time < lengths[i] ? element : value;
  }
}

// The end of the slices of one row, from `at` on, that are all kept or all masked.
TWI_INLINE int64_t run_end(const mask_job *job, int64_t row, int64_t at, int64_t stop,
                           bool *keeps) {
  if (job->masking->is_batch_first) {
    const double length = job->lengths[row];
    *keeps = (double)at < length;
    return *keeps && length < (double)stop ? twi_max((int64_t)length, at + 1) : stop;
  }
  *keeps = (double)row < job->lengths[at];
  for (at++; at < stop && ((double)row < job->lengths[at]) == *keeps;) at++;
  return at;
}

static void mask_slices(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const mask_job *job = argument;
  const twi_masking *masking = job->masking;
  const tw_dtype dtype = job->target->dtype;
  const int64_t length = masking->lines.length, inner = masking->lines.inner;
  const int64_t size = twi_dtype_size(dtype), bytes = inner * size;
  for (int64_t row = begin / length; row * length < end; row++) {
    char *target = job->target->data + row * length * bytes;
    const char *source = job->source + row * length * bytes;
    const int64_t first = twi_max(begin - row * length, 0),
                  stop = twi_min(end - row * length, length);
    if (!masking->is_batch_first && inner == 1 && size == 4) {
      mask_words((uint32_t *)target + first, (const uint32_t *)source + first, job->lengths + first,
                 stop - first, (double)row, (uint32_t)masking->value);
      continue;
    }
    for (int64_t at = first, next; at < stop; at = next) {
      bool keeps;
      next = run_end(job, row, at, stop, &keeps);
      const int64_t count = (next - at) * inner;
      if (keeps) {
        TWI_ISA(twi_convert_row)(target + at * bytes, dtype, source + at * bytes, dtype, count);
      } else {
        TWI_ISA(twi_fill_row)(target + at * bytes, masking->value, size, count, false);
      }
    }
  }
}

tw_status TWI_ISA(twi_cpu_mask_sequences)(twi_team *team, const twi_masking *masking,
                                          const twi_array *target, const char *source,
                                          const double *lengths) {
  mask_job job = {masking, target, source, lengths};
  const twi_lines lines = masking->lines;
  const int64_t chunk = TWI_CHUNK_BYTES / (lines.inner * twi_dtype_size(target->dtype)) + 1;
  return twi_parallel_for(team, lines.outer * lines.length, chunk, mask_slices, &job);
}
