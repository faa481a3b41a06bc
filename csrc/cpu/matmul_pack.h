// Copying blocks of a product's factors into the row-major order that tiles read fastest.
#pragma once

#include "cpu/matmul_part.h"

// 1 to LANES columns, as one vector for each row. Lanes past the last column are zero.
static NOINLINE void pack_strip(real *target, int64_t stride, const real *source,
                                int64_t row_stride, int64_t column_stride, int64_t rows,
                                int64_t columns) {
  vreal square[LANES];
  int64_t row = 0;
  for (; row_stride == 1 && row + LANES <= rows; row += LANES) {
    const real *from = source + row;
    if (columns == LANES) {
      UNROLLED for (int i = 0; i < LANES; i++) square[i] = v_load(from + i * column_stride);
    } else {
      UNROLLED for (int i = 0; i < LANES; i++) {
        square[i] = i < columns ? v_load(from + i * column_stride) : (vreal){0};
      }
    }
    transpose_square(square);
    UNROLLED for (int i = 0; i < LANES; i++) v_store(target + (row + i) * stride, square[i]);
  }
  if (row_stride == 1 && (rows - row) * columns > 3 * LANES) {
    UNROLLED for (int i = 0; i < LANES; i++) {
      square[i] =
          i < columns ? load_some(source + row + i * column_stride, rows - row) : (vreal){0};
    }
    transpose_square(square);
    UNROLLED for (int i = 0; i < LANES - 1; i++) {
      if (row + i < rows) v_store(target + (row + i) * stride, square[i]);
    }
    return;
  }
  for (; row < rows; row++) {
    const real *from = source + row * row_stride;
    real *vector = target + row * stride;
    v_store(vector, (vreal){0});
    for (int64_t i = 0; i < columns; i++) vector[i] = from[i * column_stride];
  }
}

// Rows [start, start + rows) of one panel, as far as it has vectors that are not all padding.
// `data` stands for the factor's, here and below.
TWI_INLINE void pack_panel(real *target, int64_t stride, const twi_factor *factor, const real *data,
                           int64_t panel, int64_t start, int64_t rows) {
  const twi_matrix m = {data, factor->matrix.row_stride, factor->matrix.column_stride};
  if (m.column_stride == 1 && factor->groups == 1) {
    const int64_t columns = factor->columns - panel * PANEL;
    for (int64_t row = 0; row < rows; row++, target += stride) {
      const real *source = element(m, start + row, panel * PANEL);
      UNROLLED for (int i = 0; i < PANEL; i += LANES) {
        if (!i || i < columns) v_store(target + i, load_up_to(source + i, columns - i));
      }
    }
    return;
  }
  column_cursor cursor = cursor_at(factor, panel);
  for (int i = 0; i < PANEL && cursor.column < factor->columns; i += LANES) {
    pack_strip(target + i, stride, element(m, start, column_under(factor, cursor)), m.row_stride,
               m.column_stride, rows, twi_min(factor->columns - cursor.column, LANES));
    advance_cursor(&cursor, factor);
  }
}

static NOINLINE void fill_right_block(const twi_product *p, const real *data, real *target,
                                      int64_t panel, int64_t start, int64_t inner) {
  const int64_t stride = packed_stride(&p->right, panel);
  if (!p->right_packer) {
    pack_panel(target, stride, &p->right, data, panel, start, inner);
    return;
  }
  const int64_t columns = twi_min(p->right.columns - panel * PANEL, PANEL);
  // What the stack held in the spare lanes might be subnormal, and so slow.
  for (int64_t row = 0; columns < stride && row < inner; row++)
    v_store(target + (row + 1) * stride - LANES, (vreal){0});
  const twi_block block = {start, inner, panel * PANEL, columns, target, stride};
  p->right_packer->pack(p->right_packer, data, &block);
}

// Rows [start, start + inner) of one panel of the right factor.
TWI_INLINE twi_matrix pack_right(real *target, const twi_product *p, const real *data,
                                 int64_t panel, int64_t start, int64_t inner) {
  fill_right_block(p, data, target, panel, start, inner);
  return twi_row_major(target, packed_stride(&p->right, panel));
}

// Columns [start, start + inner) of some rows of the left factor. The target's rows have room for
// whole vectors.
static NOINLINE twi_matrix pack_left(real *target, int64_t stride, const twi_product *p,
                                     int64_t row, int64_t rows, int64_t start, int64_t inner) {
  if (p->left_packer) {
    const twi_block block = {row, rows, start, inner, target, stride};
    p->left_packer->pack(p->left_packer, p->left.data, &block);
  } else {
    for (int64_t k = 0; k < inner; k += LANES) {
      pack_strip(target + k, stride, element(p->left, row, start + k), p->left.row_stride,
                 p->left.column_stride, rows, twi_min(inner - k, LANES));
    }
  }
  return twi_row_major(target, stride);
}

// ---- A whole right factor, ahead of its products

typedef struct pack_job {
  const twi_factor *factor;
  real *packed;
} pack_job;

static void pack_panels(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const pack_job *job = argument;
  const twi_factor *factor = job->factor;
  for (int64_t start = 0; start < factor->inner; start += BLOCK_INNER) {
    const int64_t inner = twi_min(factor->inner - start, BLOCK_INNER);
    for (int64_t panel = begin; panel < end; panel++) {
      const twi_matrix target = packed_block(factor, job->packed, panel, start, inner);
      pack_panel((real *)target.data, target.row_stride, factor, factor->matrix.data, panel, start,
                 inner);
    }
  }
}

tw_status FOR_REAL(twi_pack_factor)(twi_team *team, twi_factor *factor, void *packed) {
  enum { CHUNK_ROWS = (256 << 10) / (PANEL * REAL_BYTES) };
  pack_job job = {factor, packed};
  const int64_t chunk = CHUNK_ROWS / twi_max(factor->inner, 1) + 1;
  TWI_TRY(twi_parallel_for(team, count_panels(factor), chunk, pack_panels, &job));
  factor->matrix.data = packed;
  factor->form = TWI_PACKED;
  return TW_OK;
}
