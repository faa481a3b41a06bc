#pragma once

#include "call/step.h"
#include "ops/convolution/schedule.h"

TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_convolution);
TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_convolution_backward);

// The elements in each build's vectors.
typedef const int32_t twi_lane_count[1];
TWI_DECLARE_REAL_KERNEL(extern twi_lane_count, twi_convolution_lanes);
