#pragma once

#include "core/array.h"
#include "core/philox.h"
#include "core/team.h"

typedef enum twi_distribution { TWI_UNIFORM, TWI_NORMAL } twi_distribution;

// The dtype in which samples are drawn, before they are converted to the result's.
TWI_SHARED tw_dtype twi_sampling_dtype(tw_dtype result) {
  return result == TW_FLOAT32 || twi_is_half(result) ? TW_FLOAT32 : TW_FLOAT64;
}

// The parameters are (low, high) or (loc, scale). Each is its dense array, of the sampling dtype,
// if that is present, and else its number.
typedef struct twi_sampling {
  twi_distribution distribution;
  double numbers[2];
  const twi_array *arrays;
} twi_sampling;

// `target` is dense.
typedef tw_status twi_sample_kernel(twi_team *team, const twi_array *target,
                                    const twi_sampling *sampling, twi_stream stream, int32_t req);
TWI_DECLARE_KERNEL(twi_sample_kernel, twi_cpu_sample);

// Whether high - low is finite everywhere, once both are rounded to the dtype of `target`.
typedef bool twi_range_check(const twi_array *target, const twi_sampling *sampling);
TWI_DECLARE_KERNEL(twi_range_check, twi_cpu_ranges_are_finite);
