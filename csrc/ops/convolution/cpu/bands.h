// What the two kernels that work in bands share. Once a band's source has been copied with its
// padding, each term is a fixed distance from the first. So a table of offsets stands for the
// patches, and each input is copied once rather than once a tap.
#pragma once

#include "ops/convolution/cpu/boxes.h"

// In bytes. For a term: its source and its weight. For a vector of outputs: its source and target.
typedef struct offsets {
  int32_t source, other;
} offsets;

TWI_INLINE real *moved(const real *pointer, int64_t bytes) {
  return (real *)((char *)pointer + bytes);
}

// Keeps a pointer in a register of its own. The compiler would derive it anew for every term.
#define PIN(pointer) __asm__("" : "+r"(pointer))

// Repeats the first `count` terms, further on, as run number `run` of them.
TWI_INLINE void repeat_terms(offsets *terms, int64_t count, int64_t run, int64_t source,
                             int64_t weight) {
  const offsets by = {(int32_t)(source * REAL_BYTES), (int32_t)(weight * REAL_BYTES)};
  for (int64_t k = 0; k < count; k++)
    terms[run * count + k] = (offsets){terms[k].source + by.source, terms[k].other + by.other};
}

// Each weight takes `width` elements.
static void list_terms(offsets *terms, const twi_schedule *s, int64_t width) {
  const twi_correlation *c = &s->part;
  int64_t count = 1;
  terms[0] = (offsets){0, 0};
  for (int i = 2; i >= 0; count *= c->axes[i--].taps) {
    const twi_band_axis *band = &s->bands.axes[i];
    for (int64_t tap = 1, phase = 0, shift = 0; tap < c->axes[i].taps; tap++) {
      if (++phase == band->phases) phase = 0, shift += band->shift;
      repeat_terms(terms, count, tap, phase * band->phase_stride + shift,
                   tap * c->axes[i].weight_stride * width);
    }
  }
  for (int64_t i = 1; i < s->bands.channels_each; i++)
    repeat_terms(terms, count, i, i * s->bands.channel_stride, i * c->weight_channel);
}

// Tasks are numbered by sample, band, run of groups and run of filters.
typedef struct band_task {
  int64_t sample, band, first[3], rows, columns, group, groups, filter, filters;
} band_task;

TWI_INLINE band_task find_task(const twi_schedule *s, int64_t number) {
  const twi_bands *b = &s->bands;
  band_task t = {.filter = twi_take_digit(&number, b->filter_runs) * b->filters_each};
  t.group = twi_take_digit(&number, b->group_runs) * b->groups_each;
  t.filters = twi_min(b->filters_each, s->part.filters - t.filter);
  t.groups = twi_min(b->groups_each, s->part.groups - t.group);
  int64_t counts[3];
  for (int i = 2; i >= 0; i--) {
    const twi_band_axis *a = &b->axes[i];
    const int64_t index = twi_take_digit(&number, a->bands);
    t.first[i] = index * a->each;
    counts[i] = index + 1 < a->bands ? a->each : s->part.axes[i].outputs - t.first[i];
    t.band = t.band * a->bands + index;
  }
  t.sample = number, t.rows = counts[1], t.columns = counts[2];
  return t;
}

TWI_INLINE int64_t count_tasks(const twi_schedule *s) {
  const twi_bands *b = &s->bands;
  return s->part.samples * b->axes[0].bands * b->axes[1].bands * b->axes[2].bands * b->group_runs *
         b->filter_runs;
}

static const real no_bias[TWI_DIRECT_ROWS];
