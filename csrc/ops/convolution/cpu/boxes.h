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
  int64_t bias_step;  // 0 if all filters have one bias, of which `bias` holds a tile's worth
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

// Any strides. It takes vectors where one axis is contiguous in the target, and one in the source.
void FOR_REAL(twi_copy_box)(const view *to, const view *from, const box *n, bool adds);

TWI_INLINE void copy_box(view to, view from, box n, bool adds) {
  FOR_REAL(twi_copy_box)(&to, &from, &n, adds);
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

TWI_INLINE void locate_tap(const twi_correlation *c, int64_t number, int64_t *tap) {
  for (int i = 2; i >= 0; i--) tap[i] = twi_take_digit(&number, c->axes[i].taps);
}

TWI_INLINE int64_t weight_of_tap(const twi_correlation *c, const int64_t *tap) {
  return tap[0] * c->axes[0].weight_stride + tap[1] * c->axes[1].weight_stride +
         tap[2] * c->axes[2].weight_stride;
}

static __attribute__((noinline, unused)) void activate(twi_activation activation, vreal *x,
                                                       int64_t count) {
  if (activation == TWI_RELU) {
    for (int64_t i = 0; i < count; i++) x[i] = twi_relu(x[i]);
  } else if (activation) {
    (activation == TWI_SIGMOID ? sigmoid_vectors : tanh_vectors)(x, count);
  }
}

TWI_INLINE void add_to_doubles(double *totals, vreal v) {
  typedef double doubles __attribute__((vector_size(8 * LANES), aligned(8)));
  *(doubles *)totals += __builtin_convertvector(v, doubles);
}
