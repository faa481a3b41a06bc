#include "ops/convolution/cpu/boxes.h"

// A row's last vector overlaps the one before, which is faster than storing part of it.
TWI_INLINE void copy_rows(view to, view from, box n, const int64_t step) {
  const int64_t last = twi_max(n.columns - LANES, 0), tail = n.columns - last;
  if (n.rows == 1 || from.channel < from.row) {  // the inner loop takes the nearer of the two
    to = (view){to.data, to.row, to.channel, 1},
    from = (view){from.data, from.row, from.channel, step};
    n = (box){n.rows, n.channels, n.columns};
  }
  for (int64_t channel = 0; channel < n.channels; channel++) {
    for (int64_t row = 0; row < n.rows; row++) {
      const real *source = from.data + channel * from.channel + row * from.row;
      real *target = to.data + channel * to.channel + row * to.row;
      for (int64_t i = 0; i < last; i += LANES)
        v_store(target + i, load_run(source + i * step, step, LANES + 1));
      store_up_to(target + last, load_run(source + last * step, step, tail), tail);
    }
  }
}

TWI_INLINE void transpose_block(real *target, int64_t target_stride, const real *source,
                                int64_t source_stride, int64_t channels, int64_t columns) {
  vreal square[LANES];
  UNROLLED for (int i = 0; i < LANES; i++, source += source_stride) square[i] =
      i < columns ? load_up_to(source, channels) : (vreal){0};
  transpose_square(square);
  UNROLLED for (int i = 0; i < LANES; i++, target += target_stride) {
    if (i < channels) store_up_to(target, square[i], columns);
  }
}

// From contiguous channels to contiguous columns. The last square along each overlaps the one
// before.
TWI_INLINE void transpose_rows(view to, view from, box n) {
  const int64_t channels = twi_min(n.channels, LANES), columns = twi_min(n.columns, LANES);
  for (int64_t row = 0; row < n.rows; row++) {
    for (int64_t i = 0; i < n.columns; i += LANES) {
      for (int64_t k = 0; k < n.channels; k += LANES) {
        const int64_t column = twi_min(i, n.columns - columns),
                      channel = twi_min(k, n.channels - channels);
        const real *source = from.data + row * from.row + column * from.column + channel;
        real *target = to.data + row * to.row + channel * to.channel + column;
        if (channels + columns == 2 * LANES) {
          transpose_block(target, to.channel, source, from.column, LANES, LANES);
        } else {
          transpose_block(target, to.channel, source, from.column, channels, columns);
        }
      }
    }
  }
}

// Exchanges the channels and the columns, if it `turns`.
TWI_INLINE view turned(const view *v, bool turns) {
  return (view){v->data, turns ? v->column : v->channel, v->row, turns ? v->channel : v->column};
}

void FOR_REAL(twi_copy_box)(const view *target_box, const view *source_box, const box *size,
                            bool adds) {
  // The inner loop takes the columns, so they should be the long or contiguous axis.
  const bool turns =
      (size->columns < size->channels && (size->columns < 4 || target_box->column != 1)) ||
      (target_box->channel == 1 && size->channels >= 4);
  const view to = turned(target_box, turns), from = turned(source_box, turns);
  const box n = {turns ? size->columns : size->channels, size->rows,
                 turns ? size->channels : size->columns};
  if (to.column == 1 && !adds) {
    if (from.column == 1) {
      copy_rows(to, from, n, 1);
      return;
    }
    if (from.column == 2) {
      copy_rows(to, from, n, 2);
      return;
    }
    if (from.channel == 1 && n.channels * n.columns >= 4 * LANES && n.channels >= 4) {
      transpose_rows(to, from, n);
      return;
    }
  }
  for (int64_t channel = 0; channel < n.channels; channel++) {
    for (int64_t row = 0; row < n.rows; row++) {
      const real *source = from.data + channel * from.channel + row * from.row;
      real *target = to.data + channel * to.channel + row * to.row;
      if (adds) {
        for (int64_t i = 0; i < n.columns; i++) target[i * to.column] += source[i * from.column];
      } else {
#pragma GCC unroll 4
        for (int64_t i = 0; i < n.columns; i++) target[i * to.column] = source[i * from.column];
      }
    }
  }
}
