// How the CPU computes a convolution or its transpose. Binding decides, and the kernels follow.
//
// A transpose with strides is several correlations, its phases, whose outputs interleave. Each
// correlation goes through the matrix product, with vectors along the filters, or through the
// direct kernel, with vectors along the pixels. Nothing here depends on the number of threads.
#pragma once

#include "ops/convolution/correlation.h"
#include "runtime/team.h"

enum {
  TWI_MOST_BAND_VECTORS = 512,  // of one filter's outputs
  TWI_DIRECT_ROWS = 6,          // the filters in a tile
};

// The direct kernel takes the outputs in bands. Tap t of a band's output j lies at
// t % period * phase_stride + t / period * shift + j * step in its source. A staged source keeps
// positions that are a stride apart side by side, in `phases` planes.
typedef struct twi_band_axis {
  int64_t bands;
  int32_t each, most;  // outputs in every band but the last, and in any
  int32_t period, phases, extent, phase_stride, shift, step;
} twi_band_axis;

typedef struct twi_bands {
  twi_band_axis axes[3];
  int64_t channel_stride, groups_each, filters_each, group_runs, filter_runs, tasks_each;
  int64_t source_elements, sums_stride;  // in scratch; 0 for an array that is not staged
  bool joins_rows;                       // vectors run on through the padding between rows
} twi_bands;

typedef enum twi_method {
  TWI_DIRECT,
  TWI_TAP_BY_TAP,     // a product for each tap, by its packed weights
  TWI_ALL_TAPS,       // one product, by weights that are packed or are a matrix as they lie
  TWI_GATHERED_TAPS,  // one product, by weights that a callback packs
} twi_method;

typedef struct twi_schedule {
  twi_correlation part;  // with as few and as long axes as can be
  twi_method method;
  twi_bands bands;       // for TWI_DIRECT
  int64_t rows_each;     // of the product: pixels, of one sample or of several
  int64_t thread_bytes;  // of scratch
} twi_schedule;

// A convolution or its transpose.
typedef struct twi_pass {
  twi_convolution layer;
  twi_isa isa;
  int32_t lanes, element_bytes;
  bool is_packed, adds;
  int64_t phases, thread_bytes;
  twi_schedule only;  // if there is one phase
} twi_pass;

// Completes a pass, which has outputs, from its fields before `phases`.
void twi_schedule_pass(twi_pass *pass);
void twi_schedule_phase(const twi_pass *pass, int64_t phase, twi_schedule *schedule);

// Merges and drops axes. The result sums the same terms, in the same order.
void twi_simplify_axes(twi_correlation *c);

TWI_INLINE bool twi_stays_inside(const twi_tap_axis *a) {
  return a->start >= 0 &&
         a->start + (a->outputs - 1) * a->stride + (a->taps - 1) * a->dilation < a->size;
}

TWI_INLINE bool twi_has_no_padding(const twi_correlation *c) {
  return twi_stays_inside(c->axes) && twi_stays_inside(c->axes + 1) &&
         twi_stays_inside(c->axes + 2);
}

// How many taps share one packed factor. With a factor for each tap, those that see only padding
// can be left out, and the phases of a transpose can take their own. 0 if packing would not pay.
TWI_INLINE int64_t twi_taps_per_factor(int64_t channels, int64_t taps, int64_t filters,
                                       bool is_transposed) {
  if (filters <= 4 || !channels) return 0;
  if (taps == 1 || (channels >= 32 && channels <= 4096 && taps <= 64)) return 1;
  return is_transposed ? 0 : taps;
}

// For a >= 0 and b > 0. A small call would spend much of its time dividing by 1 and 2.
TWI_INLINE int64_t twi_quotient(int64_t a, int64_t b) {
  return b <= 2 ? a >> (b - 1) : a < b ? 0 : a / b;
}
TWI_INLINE int64_t twi_parts(int64_t a, int64_t b) { return a ? twi_quotient(a - 1, b) + 1 : 0; }

typedef struct twi_range {
  int64_t first, count;
} twi_range;

// The i in [0, count) for which start + i * step is in [0, size).
TWI_INLINE twi_range twi_inside(int64_t start, int64_t step, int64_t count, int64_t size) {
  const int64_t first = twi_parts(twi_max(-start, 0), step);
  const int64_t end = twi_min(twi_parts(twi_max(size - start, 0), step), count);
  return (twi_range){first, twi_max(end - first, 0)};
}
