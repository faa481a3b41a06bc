// Pooling's geometry and per-element arithmetic, for every back end. Valid as C and as C++.
#pragma once

#include <math.h>

#include "base/base.h"

// Window j covers [j * stride - pad, j * stride - pad + kernel), and reads every `dilate`-th cell
// of that. Kernels see only a `dilate` of 1: see phases.h. None of these sums can overflow.
typedef struct twi_window_axis {
  int64_t size, kernel, stride, pad, windows;
  int64_t end_pad, dilate;
} twi_window_axis;

// Shortens a kernel or stride that is longer than the padded axis, which changes no window's cells.
TWI_SHARED void twi_clamp_axis(twi_window_axis *axis) {
  const int64_t padded = twi_max(axis->pad + axis->size + axis->end_pad, 1);
  axis->kernel = twi_min(axis->kernel, padded);
  axis->stride = axis->windows == 1 ? axis->kernel : twi_min(axis->stride, padded);
}

// Any pooling, as one over data of shape (planes, slices, rows, columns, channels). With channels
// first, `channels` is 1 and each channel is a plane. With fewer than three axes to pool, the first
// of `axes` have size 1. Neighbouring axes that are pooled whole are merged.
//
// A max pooling's record holds, for each output, the index in its plane of the first largest
// element, where NaN is larger than any number; or -1 for a window with no cell.
typedef struct twi_pooling {
  int64_t planes, channels;
  twi_window_axis axes[3];
  tw_dtype dtype;  // a float or, for a max pooling, int64 or uint64
  int32_t type;    // TW_POOL_LP only with a power above 1
  int32_t power;   // of each term of the sum
  bool counts_padding;
  int64_t lowest;  // for integers: the maximum of a window with no cell
} twi_pooling;

// Up to this many terms, added one by one in float32, stay within 1e-5 of their sum.
enum { TWI_LONGEST_SUM = 256 };

// Empty when end == begin.
typedef struct twi_span {
  int64_t begin, end;
} twi_span;

TWI_SHARED int64_t twi_span_length(twi_span span) { return span.end - span.begin; }

TWI_SHARED twi_span twi_clip_span(int64_t begin, int64_t end, int64_t size) {
  twi_span span;
  span.begin = twi_min(twi_max(begin, 0), size);
  span.end = twi_max(twi_min(end, size), span.begin);
  return span;
}

TWI_SHARED int64_t twi_window_start(const twi_window_axis *axis, int64_t window) {
  return window * axis->stride - axis->pad;
}

// The cells that a window reads.
TWI_SHARED twi_span twi_window_cells(const twi_window_axis *axis, int64_t window) {
  const int64_t start = twi_window_start(axis, window);
  return twi_clip_span(start, start + axis->kernel, axis->size);
}

// For a position that is not negative. The usual strides need no division.
TWI_SHARED int64_t twi_whole_strides(const twi_window_axis *axis, int64_t position) {
  return axis->stride <= 2 ? position >> (axis->stride == 2) : position / axis->stride;
}

// The windows that read a cell.
TWI_SHARED twi_span twi_cell_windows(const twi_window_axis *axis, int64_t cell) {
  const int64_t padded = cell + axis->pad;
  const int64_t ended =
      padded < axis->kernel ? 0 : twi_whole_strides(axis, padded - axis->kernel) + 1;
  return twi_clip_span(ended, twi_whole_strides(axis, padded) + 1, axis->windows);
}

// The most windows that read any of `cells` neighbouring cells.
TWI_SHARED int64_t twi_most_windows(const twi_window_axis *axis, int64_t cells) {
  return twi_min(twi_whole_strides(axis, cells + axis->kernel - 2) + 1, axis->windows);
}

TWI_SHARED int64_t twi_windows_per_cell(const twi_pooling *pooling) {
  const twi_window_axis *axes = pooling->axes;
  return twi_most_windows(axes, 1) * twi_most_windows(axes + 1, 1) * twi_most_windows(axes + 2, 1);
}

// One axis's factor of an average's divisor. It is never 0, so a window with no cell averages to 0.
TWI_SHARED int64_t twi_window_divisor(const twi_window_axis *axis, int64_t window,
                                      bool counts_padding) {
  const int64_t start = twi_window_start(axis, window);
  const int64_t end = twi_min(start + axis->kernel, axis->size + counts_padding * axis->end_pad);
  return twi_max(end - (counts_padding ? start : twi_max(start, 0)), 1);
}

// The elements of one plane of the input, and of the output.
TWI_SHARED int64_t twi_plane_inputs(const twi_pooling *pooling) {
  const twi_window_axis *axes = pooling->axes;
  return axes[0].size * axes[1].size * axes[2].size * pooling->channels;
}

TWI_SHARED int64_t twi_plane_outputs(const twi_pooling *pooling) {
  const twi_window_axis *axes = pooling->axes;
  return axes[0].windows * axes[1].windows * axes[2].windows * pooling->channels;
}

TWI_SHARED tw_dtype twi_record_dtype(const twi_pooling *pooling) {
  return twi_plane_inputs(pooling) <= INT32_MAX ? TW_INT32 : TW_INT64;
}

// What the record holds for one window of one channel in a plane of 64-bit integers.
TWI_SHARED int64_t twi_find_integer_maximum(const twi_pooling *pooling, const int64_t *plane,
                                            int64_t slice, int64_t row, int64_t column,
                                            int64_t channel) {
  const twi_window_axis *axes = pooling->axes;
  const twi_span slices = twi_window_cells(&axes[0], slice), rows = twi_window_cells(&axes[1], row),
                 columns = twi_window_cells(&axes[2], column);
  const int64_t flip = pooling->dtype == TW_UINT64 ? INT64_MIN : 0;  // to compare them as signed
  int64_t best = 0, best_index = -1;
  for (int64_t i = slices.begin; i < slices.end; i++) {
    for (int64_t j = rows.begin; j < rows.end; j++) {
      const int64_t first = (i * axes[1].size + j) * axes[2].size * pooling->channels + channel;
      for (int64_t k = columns.begin; k < columns.end; k++) {
        const int64_t index = first + k * pooling->channels, value = plane[index] ^ flip;
        const bool beats = (value > best) | (best_index < 0);
        best = beats ? value : best;
        best_index = beats ? index : best_index;
      }
    }
  }
  return best_index;
}
