// What padding means, for every back end. Valid as C and as C++.
#pragma once

#include "base/array.h"

// Each axis of a twi_padding but a lone one at least doubles the result, so more cannot fit memory.
enum { TWI_MOST_PADDED_AXES = 39 };

typedef struct twi_padded_axis {
  int64_t length, before, padded;  // of the input, of the first pad, and of the result
} twi_padded_axis;

// `count` positions of the result repeat those of the input from `source` on, `step` apart.
typedef struct twi_pad_run {
  int64_t source, step, count;
} twi_pad_run;

// Both arrays are dense, and made of units of `unit` elements, which no pad separates.
typedef struct twi_padding {
  int32_t mode, rank;
  int64_t unit, rows;   // a row is the result's axis 0
  uint64_t value;       // the bits of a constant pad
  twi_pad_run ends[2];  // the first run of each pad of a row, or none if its count is 0
  twi_padded_axis axes[TWI_MOST_PADDED_AXES];  // the innermost first
} twi_padding;

// The longest run that starts at `position` of the result, which it may outlast. In a constant pad
// its source is -1.
TWI_SHARED twi_pad_run twi_pad_run_at(twi_padded_axis axis, int32_t mode, int64_t position) {
  const int64_t length = axis.length;
  int64_t at = position - axis.before;
  twi_pad_run run = {at, 1, length - at};
  if (at >= 0 && at < length) return run;
  if (mode == TW_PAD_CONSTANT || mode == TW_PAD_EDGE || length == 1) {
    run.source = mode == TW_PAD_CONSTANT ? -1 : at < 0 ? 0 : length - 1;
    run.step = 0;
    run.count = at < 0 ? -at : axis.padded - position;
    return run;
  }
  // A period is the input and then, unless it wraps, its mirror image.
  const int64_t skip = mode == TW_PAD_REFLECT;  // the ends, which that image leaves out
  const int64_t period = mode == TW_PAD_WRAP ? length : 2 * (length - skip);
  if (at < -period || at >= period) at %= period;
  if (at < 0) at += period;
  run.source = at < length ? at : period - 1 + skip - at;
  run.step = at < length ? 1 : -1;
  run.count = (at < length ? length : period) - at;
  return run;
}
