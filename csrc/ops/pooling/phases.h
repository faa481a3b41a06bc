// A dilated pooling as several plain ones, for every back end. Valid as C and as C++.
//
// Along a dilated axis, the windows that read the same cells modulo `dilate` are a phase: a plain
// pooling of those cells alone. A back end copies each phase's arrays into scratch and out again.
// Phases share no cell. In a record they follow each other, each as its own pooling wrote it.
#pragma once

#include "base/array.h"
#include "ops/pooling/window.h"

enum { TWI_MOST_PHASES = 1 << 16 };

// Evenly spaced pixels of a dense array of shape (planes, slices, rows, columns, channels).
typedef struct twi_lattice {
  int64_t offset, count, shape[5], strides[5];
} twi_lattice;

typedef struct twi_phase {
  twi_pooling pooling;
  twi_lattice cells, windows;
} twi_phase;

TWI_INLINE bool twi_is_dilated(const twi_pooling *pooling) {
  return (pooling->axes[0].dilate | pooling->axes[1].dilate | pooling->axes[2].dilate) > 1;
}

// From one window of a phase to the next.
static inline int64_t twi_phase_period(const twi_window_axis *axis) {
  int64_t common = axis->dilate;
  for (int64_t rest = axis->stride % common, next; rest; common = rest, rest = next)
    next = common % rest;
  return twi_min(axis->dilate / common, axis->windows);
}

// For a pooling with some windows.
static inline int64_t twi_phase_count(const twi_pooling *pooling) {
  const twi_window_axis *axes = pooling->axes;
  return twi_phase_period(axes) * twi_phase_period(axes + 1) * twi_phase_period(axes + 2);
}

// The phase that starts with window `first`. Sets *origin to the first of its cells.
static inline twi_window_axis twi_phase_axis(const twi_window_axis *whole, int64_t first,
                                             int64_t *origin) {
  const int64_t dilate = whole->dilate, period = twi_phase_period(whole);
  const int64_t start = twi_window_start(whole, first);
  twi_window_axis axis;
  axis.dilate = 1;
  axis.kernel = twi_ceil_div(whole->kernel, dilate);
  axis.windows = twi_ceil_div(whole->windows - first, period);
  axis.stride = axis.windows > 1 ? period * whole->stride / dilate : 1;
  axis.pad = twi_ceil_div(twi_max(-start, 0), dilate);
  *origin = start + axis.pad * dilate;
  const int64_t reach = twi_max((axis.windows - 1) * axis.stride + axis.kernel - axis.pad, 0);
  axis.size = twi_min(twi_ceil_div(twi_max(whole->size - *origin, 0), dilate), reach);
  axis.end_pad =
      twi_ceil_div(twi_max(whole->size + whole->end_pad - *origin, 0), dilate) - axis.size;
  twi_clamp_axis(&axis);
  return axis;
}

// Puts an axis outside those that the lattice has. *stride is that of the dense array.
TWI_INLINE void twi_extend_lattice(twi_lattice *lattice, int axis, int64_t *stride, int64_t length,
                                   int64_t first, int64_t count, int64_t step) {
  lattice->offset += count ? first * *stride : 0;
  lattice->count *= lattice->shape[axis] = count;
  lattice->strides[axis] = *stride * (count > 1 ? step : 1);
  *stride *= length;
}

static inline void twi_find_phase(const twi_pooling *whole, int64_t number, twi_phase *phase) {
  phase->pooling = *whole;
  phase->cells.offset = phase->windows.offset = 0;
  phase->cells.count = phase->windows.count = 1;
  int64_t in = 1, out = 1;
  twi_extend_lattice(&phase->cells, 4, &in, whole->channels, 0, whole->channels, 1);
  twi_extend_lattice(&phase->windows, 4, &out, whole->channels, 0, whole->channels, 1);
  for (int i = 2; i >= 0; i--) {
    const twi_window_axis *axis = &whole->axes[i];
    const int64_t period = twi_phase_period(axis), first = number % period;
    int64_t origin;
    const twi_window_axis own = phase->pooling.axes[i] = twi_phase_axis(axis, first, &origin);
    twi_extend_lattice(&phase->cells, i + 1, &in, axis->size, origin, own.size, axis->dilate);
    twi_extend_lattice(&phase->windows, i + 1, &out, axis->windows, first, own.windows, period);
    number /= period;
  }
  twi_extend_lattice(&phase->cells, 0, &in, whole->planes, 0, whole->planes, 1);
  twi_extend_lattice(&phase->windows, 0, &out, whole->planes, 0, whole->planes, 1);
}

// The lattice's part of `whole`. It borrows the lattice's shape and strides.
TWI_INLINE twi_array twi_part_of(const twi_array *whole, const twi_lattice *lattice) {
  twi_array part = *whole;
  if (lattice->count) part.data += lattice->offset * twi_dtype_size(whole->dtype);
  part.shape = lattice->shape;
  part.strides = lattice->strides;
  part.count = lattice->count;
  part.ndim = 5;
  twi_array_simplify(&part);
  return part;
}

// A row-major array like `part`, at `memory`.
TWI_INLINE twi_array twi_dense_like(twi_array part, char *memory) {
  part.data = memory;
  part.strides = NULL;
  return part;
}
