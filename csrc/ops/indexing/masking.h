// The state of npx.sequence_mask, for every back end. Valid as C and as C++.
#pragma once

#include "math/lines.h"

// Time is the outer axis of `lines` and the batch its length, or with `is_batch_first` the reverse.
typedef struct twi_masking {
  twi_lines lines;
  bool is_batch_first;
  uint64_t value;  // the bits of one element
} twi_masking;

TWI_INLINE int64_t twi_time_steps(const twi_masking *masking) {
  return masking->is_batch_first ? masking->lines.length : masking->lines.outer;
}
