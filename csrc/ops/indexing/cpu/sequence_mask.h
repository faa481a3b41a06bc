#pragma once

#include "ops/indexing/masking.h"
#include "runtime/team.h"

// `source` is like the target, which is dense, and may be the same memory.
typedef tw_status twi_masking_kernel(twi_team *team, const twi_masking *masking,
                                     const twi_array *target, const char *source,
                                     const double *lengths);
TWI_DECLARE_KERNEL(twi_masking_kernel, twi_cpu_mask_sequences);
