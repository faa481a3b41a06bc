// The shape of the matrix micro-kernel on this instruction set.
#pragma once

#include "cpu/matmul.h"
#include "cpu/real.h"

enum {
  // A tile's sums fill three quarters of the registers.
  TILE_ROWS = 6,
  PANEL_VECTORS = V_REGISTERS / 8,
  PANEL = PANEL_VECTORS * LANES,
  // This much of a panel's inner axis stays in the first-level cache while the rows pass by.
  BLOCK_INNER = V_BYTES == 64 ? 128 : 256,
  // This many rows of that length stay in the second-level cache while the panels pass by.
  BLOCK_ROWS = 1056 / REAL_BYTES,
};

_Static_assert(V_BYTES <= TWI_VECTOR_BYTES && PANEL * REAL_BYTES <= TWI_PANEL_BYTES, "too wide");

// These two divide without sign, which takes only a shift.
TWI_INLINE int64_t count_vectors(const twi_factor *factor) {
  return factor->groups * (int64_t)(((uint64_t)factor->columns + LANES - 1) / LANES);
}

TWI_INLINE int64_t count_panels(const twi_factor *factor) {
  return (int64_t)(((uint64_t)count_vectors(factor) + PANEL_VECTORS - 1) / PANEL_VECTORS);
}

// Between the rows of a panel once it is packed. The last has only as many vectors as it needs.
TWI_INLINE int64_t packed_stride(const twi_factor *factor, int64_t panel) {
  return twi_min(count_vectors(factor) * LANES - panel * PANEL, PANEL);
}

// Rows [start, start + inner) of a panel, which are one block of the inner axis. A packed factor
// holds every panel for the first block of the inner axis, then every panel for the next.
TWI_INLINE twi_matrix packed_block(const twi_factor *factor, const real *packed, int64_t panel,
                                   int64_t start, int64_t inner) {
  return twi_row_major(packed + start * count_vectors(factor) * LANES + panel * inner * PANEL,
                       packed_stride(factor, panel));
}
