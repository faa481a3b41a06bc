// A convolution's geometry, for every back end. Valid as C and as C++.
#pragma once

#include "base/array.h"

enum { DATA, WEIGHT, BIAS, OUTPUT_GRAD };

// Output j takes tap t from position start + j * stride + t * dilation of the source, which counts
// as zero outside [0, size). None of these sums can overflow.
typedef struct twi_tap_axis {
  int64_t size, outputs, taps, stride, dilation, start;
  int64_t source_stride, target_stride, weight_stride;  // in elements, as all strides here are
} twi_tap_axis;

// Each filter of a group sums a term for each of the group's channels and each tap. With fewer than
// three axes, the first have one position. A layout is only a set of strides.
typedef struct twi_correlation {
  int64_t samples, groups, channels, filters;  // the last two of one group
  twi_tap_axis axes[3];
  int64_t source_sample, source_channel, target_sample, target_filter;
  int64_t weight_group, weight_filter, weight_channel;
  int64_t source_offset, target_offset, weight_offset;
} twi_correlation;

// The start of a step's state. A deconvolution is described by the convolution that it transposes:
// it reads that one's target, and writes its source.
typedef struct twi_convolution {
  twi_correlation whole;
  bool is_transposed, channels_last;
} twi_convolution;

TWI_SHARED int64_t twi_count_taps(const twi_correlation *c) {
  return c->axes[0].taps * c->axes[1].taps * c->axes[2].taps;
}

TWI_SHARED int64_t twi_count_pixels(const twi_correlation *c) {
  return c->axes[0].outputs * c->axes[1].outputs * c->axes[2].outputs;
}

// The bias's gradient, shaped to be reduced into from the head. `shape` has room for its axes.
TWI_INLINE twi_array twi_bias_against(twi_array bias, const twi_array *head, bool channels_last,
                                      int64_t *shape) {
  bias.ndim = channels_last ? 1 : head->ndim - 1;
  for (int32_t axis = 0; axis < bias.ndim; axis++) shape[axis] = axis ? 1 : bias.count;
  bias.shape = shape;
  return bias;
}
