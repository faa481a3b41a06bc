// How the CPU computes a convolution or its transpose. Binding decides, and the kernels follow.
//
// A transpose with strides is several correlations, its phases, whose outputs interleave. Each
// correlation takes its vectors along the filters, in the matrix product; along the pixels, in the
// direct kernel; or along the groups, in the depthwise one. The threads have no say in which.
#pragma once

#include "ops/convolution/correlation.h"
#include "runtime/team.h"

enum {
  TWI_MOST_BAND_VECTORS = 512,  // of one filter's outputs
  TWI_DIRECT_ROWS = 6,          // the filters in a tile
  TWI_CHAIN_TERMS = 256,        // a longer chain of additions would lose too much
  TWI_DEPTHWISE_TILE = 8,       // pixels
  TWI_DEPTHWISE_COLUMNS = 128,  // the most in a band
};

// Two kernels take the outputs in bands, and first copy a band's source with its padding. Tap t of
// output j then lies at t % phases * phase_stride + t / phases * shift + j * step. Positions that
// are a stride apart lie side by side if there are several phases.
typedef struct twi_band_axis {
  int64_t bands;
  int32_t each, most;  // outputs in every band but the last, and in any
  int32_t extent, phases, phase_stride, shift, step;
} twi_band_axis;

typedef struct twi_bands {
  twi_band_axis axes[3];
  int64_t channel_stride, channels_each, groups_each, filters_each;
  int64_t group_runs, filter_runs, tasks_each;
  // The parts of scratch, after the table of terms. No source is copied if it has no room.
  int32_t table_bytes, source_bytes, sums_bytes, sums_stride;
  bool joins_rows;  // vectors run on through the padding between rows, and go to `sums`
} twi_bands;

typedef enum twi_method {
  TWI_DIRECT,
  TWI_DEPTHWISE,
  TWI_TAP_BY_TAP,     // a product for each tap, by its packed weights
  TWI_ALL_TAPS,       // one product, by weights that are packed or are a matrix as they lie
  TWI_GATHERED_TAPS,  // one product, by weights that a callback packs
} twi_method;

typedef struct twi_schedule {
  twi_correlation part;  // with as few and as long axes as can be
  twi_method method;
  twi_bands bands;       // for the first two methods
  int64_t rows_each;     // of the product: pixels, of one sample or of several
  int64_t thread_bytes;  // of scratch
  int32_t pooled_axes;   // the last 0, 1 or 2, along which the target holds the maxima of pairs
} twi_schedule;

// A convolution or its transpose.
typedef struct twi_pass {
  twi_convolution layer;
  twi_isa isa;
  int32_t threads, lanes, element_bytes;
  bool is_packed, adds;
  int64_t phases, thread_bytes;
  twi_schedule only;  // if there is one phase
} twi_pass;

// Completes a pass, which has outputs, from its fields before `phases`.
void twi_schedule_pass(twi_pass *pass);
void twi_schedule_phase(const twi_pass *pass, int64_t phase, twi_schedule *schedule);

// Has a scheduled convolution of rank 1 or 2 write the maxima of its outputs, in windows of two
// along each axis. False, and no change, unless the direct kernel can do that.
bool twi_schedule_pooling(twi_pass *pass, int32_t rank);

// From `schedule->part`. False if that is not for the depthwise kernel.
bool twi_schedule_depthwise(twi_schedule *schedule, const twi_pass *pass);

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

// For a >= 0 and b > 0. A small call would spend much of its time dividing.
TWI_INLINE int64_t twi_quotient(int64_t a, int64_t b) {
  return !(b & (b - 1)) ? a >> __builtin_ctzll((uint64_t)b) : a < b ? 0 : a / b;
}
TWI_INLINE int64_t twi_parts(int64_t a, int64_t b) { return a ? twi_quotient(a - 1, b) + 1 : 0; }

// Returns `*number % count`, and leaves the quotient.
TWI_INLINE int64_t twi_take_digit(int64_t *number, int64_t count) {
  const int64_t before = *number;
  *number = twi_quotient(before, count);
  return before - *number * count;
}

typedef struct twi_range {
  int64_t first, count;
} twi_range;

// The i in [0, count) for which start + i * step is in [0, size).
TWI_INLINE twi_range twi_inside(int64_t start, int64_t step, int64_t count, int64_t size) {
  const int64_t first = twi_parts(twi_max(-start, 0), step);
  const int64_t end = twi_min(twi_parts(twi_max(size - start, 0), step), count);
  return (twi_range){first, twi_max(end - first, 0)};
}
