// What the kernels share: a run's arrays, and copying boxes of channels, rows and columns.
#pragma once

#include "cpu/formulas.h"
#include "cpu/matmul.h"
#include "ops/convolution/cpu/convolution.h"

// One correlation to compute. The arrays start at its offsets.
typedef struct job {
  const twi_pass *pass;
  const twi_schedule *schedule;
  const real *source, *weights, *packed, *bias;
  real *target;
  char *scratch;
  twi_activation activation;
  bool adds;
} job;

// An element's address, and the strides from there.
typedef struct view {
  real *data;
  int64_t channel, row, column;
} view;

typedef struct box {
  int64_t channels, rows, columns;
} box;

// Up to `count` elements that are `step` apart, and at least one. Other lanes are zero.
TWI_INLINE vreal load_run(const real *source, int64_t step, int64_t count) {
  if (step == 1) return load_up_to(source, count);
  if (step == 2) {
    const int64_t cells = 2 * twi_min(count, LANES + 1) - 1;
    const vreal high = cells > LANES ? load_up_to(source + LANES, cells - LANES) : (vreal){0};
    return v_order_evens(v_evens(load_up_to(source, cells), high));
  }
  if (count >= LANES) return v_load_strided(source, step);
  vreal v = {0};
  for (int64_t i = 0; i < count; i++) v[i] = source[i * step];
  return v;
}

// A row's last vector overlaps the one before, which is faster than storing part of it.
TWI_INLINE void copy_rows(view to, view from, box n, const int64_t step) {
  const int64_t last = twi_max(n.columns - LANES, 0), tail = n.columns - last;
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

// From contiguous channels to contiguous columns.
static void transpose_rows(view to, view from, box n) {
  for (int64_t row = 0; row < n.rows; row++) {
    for (int64_t column = 0; column < n.columns; column += LANES) {
      for (int64_t channel = 0; channel < n.channels; channel += LANES) {
        const real *source = from.data + row * from.row + column * from.column + channel;
        real *target = to.data + row * to.row + channel * to.channel + column;
        const int64_t columns = n.columns - column, channels = n.channels - channel;
        vreal square[LANES];
        UNROLLED for (int i = 0; i < LANES; i++) {
          square[i] = i < columns ? load_up_to(source + i * from.column, channels) : (vreal){0};
        }
        transpose_square(square);
        UNROLLED for (int i = 0; i < LANES; i++) {
          if (i < channels) store_up_to(target + i * to.channel, square[i], columns);
        }
      }
    }
  }
}

TWI_INLINE view turned(view v) { return (view){v.data, v.column, v.row, v.channel}; }

static __attribute__((noinline)) void copy_box(view to, view from, box n, bool adds) {
  const bool along_channels = n.columns < n.channels && (n.columns < 4 || to.column != 1);
  if (along_channels || (to.channel == 1 && n.channels >= 4)) {
    to = turned(to), from = turned(from);
    n = (box){n.columns, n.rows, n.channels};
  }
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

// The outputs from position `first` of each axis on.
TWI_INLINE view target_view(const twi_correlation *c, real *target, const int64_t *first) {
  for (int i = 0; i < 3; i++) target += first[i] * c->axes[i].target_stride;
  return (view){target, c->target_filter, c->axes[1].target_stride, c->axes[2].target_stride};
}

// Finds what a tap gives to `n` outputs from `first` on. It narrows `n`, and moves `to`, to those
// for which that is no padding, and returns false if there are none.
TWI_INLINE bool find_tap(const twi_correlation *c, const int64_t *first, const int64_t *tap,
                         view *to, view *from, box *n) {
  const int64_t counts[] = {1, n->rows, n->columns};
  twi_range inside[3];
  int64_t steps[3];
  for (int i = 0; i < 3; i++) {
    const twi_tap_axis *a = &c->axes[i];
    const int64_t start = a->start + first[i] * a->stride + tap[i] * a->dilation;
    inside[i] = twi_inside(start, a->stride, counts[i], a->size);
    if (!inside[i].count) return false;
    from->data += (start + inside[i].first * a->stride) * a->source_stride;
    steps[i] = inside[i].count > 1 ? a->stride * a->source_stride : 1;
  }
  to->data += inside[1].first * to->row + inside[2].first * to->column;
  *from = (view){from->data, c->source_channel, steps[1], steps[2]};
  n->rows = inside[1].count, n->columns = inside[2].count;
  return true;
}

// Returns `*number % count`, and leaves the quotient.
TWI_INLINE int64_t take_digit(int64_t *number, int64_t count) {
  const int64_t before = *number;
  *number = twi_quotient(before, count);
  return before - *number * count;
}

TWI_INLINE void locate_tap(const twi_correlation *c, int64_t number, int64_t *tap) {
  for (int i = 2; i >= 0; i--) tap[i] = take_digit(&number, c->axes[i].taps);
}

TWI_INLINE int64_t weight_of_tap(const twi_correlation *c, const int64_t *tap) {
  return tap[0] * c->axes[0].weight_stride + tap[1] * c->axes[1].weight_stride +
         tap[2] * c->axes[2].weight_stride;
}
