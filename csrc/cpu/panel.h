// The shape of the matrix micro-kernel on this instruction set.
#pragma once

#include "cpu/matmul.h"
#include "cpu/real.h"

enum {
  // A tile's sums fill three quarters of the registers.
  TILE_ROWS = 6,
  PANEL_VECTORS = V_REGISTERS / 8,
  PANEL = PANEL_VECTORS * LANES,
  // A panel of this depth stays in the first-level cache while the rows pass by.
  BLOCK_DEPTH = V_BYTES == 64 ? 128 : 256,
  // This many rows of that depth stay in the second-level cache while the panels pass by.
  BLOCK_ROWS = 1056 / REAL_BYTES,
};

_Static_assert(V_BYTES <= TWI_VECTOR_BYTES && PANEL * REAL_BYTES <= TWI_PANEL_BYTES, "too wide");

TWI_INLINE int64_t count_panels(const twi_factor *factor) {
  const uint64_t vectors =
      (uint64_t)factor->groups * (((uint64_t)factor->width + LANES - 1) / LANES);
  return (int64_t)((vectors + PANEL_VECTORS - 1) / PANEL_VECTORS);
}
