#pragma once

#include "core/array.h"
#include "core/team.h"

// Element i is start + i * step: in double and rounded once for floats, modulo 2^64 otherwise.
typedef struct twi_progression {
  double real_start, real_step;
  uint64_t whole_start, whole_step;
} twi_progression;

typedef tw_status twi_arange_kernel(twi_team *team, const twi_array *vector,
                                    const twi_progression *progression, int32_t req);
TWI_DECLARE_KERNEL(twi_arange_kernel, twi_cpu_arange);
