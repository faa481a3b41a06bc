// Moving many short runs of elements between listed places. For use inside cpu/ only.
#pragma once

#include "cpu/row.h"

// Writes or adds `count` runs of `length` elements. They are like `target` and `source`, moved on
// by to[i] and from[i] bytes.
void TWI_ISA(twi_move_runs)(twi_row target, const int64_t *to, twi_row source, const int64_t *from,
                            int64_t count, int64_t length, bool adds);

// For neighbouring slices of `bytes` each.
TWI_INLINE void twi_list_offsets(int64_t *offsets, int64_t bytes, int64_t first, int64_t count) {
  for (int64_t i = 0, offset = first * bytes; i < count; i++, offset += bytes) offsets[i] = offset;
}
