// Long windows that overlap much, in a time that does not grow with the kernel: one axis after
// another, in doubles.
//
// A window is cut at a split point. The terms before it have been replaced by their totals up to
// the split, and those after it are in a running total. A window that starts past the split makes
// its own end the next one. So each term is used twice, and none is ever subtracted again, which
// would lose small terms beside large ones and spread NaN.
#include "base/cast.h"
#include "cpu/row.h"
#include "ops/pooling/cpu/pooling.h"

typedef enum reduction { SUM, MAX, ARGMAX } reduction;

enum { MOST_LANES = 64 };

// With ARGMAX, each value has its offset in the plane, or -1.
typedef struct terms {
  double *values;
  int64_t *offsets;
} terms;

// The part of an axis that a band has: results from `first` on, of the terms from `origin` on.
typedef struct stretch {
  twi_window_axis axis;
  bool is_backward;
  int64_t first, results, origin, length;
} stretch;

TWI_INLINE twi_span span_of(const stretch *s, int64_t result) {
  return s->is_backward ? twi_cell_windows(&s->axis, s->first + result)
                        : twi_window_cells(&s->axis, s->first + result);
}

TWI_INLINE terms moved(reduction how, terms t, int64_t by) {
  return (terms){t.values + by, how == ARGMAX ? t.offsets + by : NULL};
}

TWI_INLINE void clear(reduction how, terms t, int64_t lanes) {
  for (int64_t i = 0; i < lanes; i++) {
    t.values[i] = how == SUM ? 0 : -INFINITY;
    if (how == ARGMAX) t.offsets[i] = -1;
  }
}

// `late` comes after `early` in the window. The target may be either.
TWI_INLINE void join(reduction how, terms target, terms early, terms late, int64_t lanes) {
  for (int64_t i = 0; i < lanes; i++) {
    const double a = early.values[i], b = late.values[i];
    if (how != ARGMAX) {
      const double larger = b > a ? b : a;
      target.values[i] = how == SUM ? a + b : b == b ? larger : b;
      continue;
    }
    const bool beats = (!(b <= a) & (a == a)) | (early.offsets[i] < 0);
    target.offsets[i] = beats ? late.offsets[i] : early.offsets[i];
    target.values[i] = beats ? b : a;
  }
}

// For `lanes` neighbouring lines, whose elements are `step` apart. It spoils the source.
TWI_INLINE void slide(reduction how, terms target, terms source, const stretch s, int64_t step,
                      int64_t lanes, terms running) {
  clear(how, running, lanes);
  for (int64_t i = 0, split = 0, next = 0; i < s.results; i++) {
    const twi_span span = span_of(&s, i);
    int64_t begin = span.begin - s.origin;
    const int64_t end = span.end - s.origin;
    if (begin == end) {
      clear(how, moved(how, target, i * step), lanes);
      continue;
    }
    if (begin >= split) {
      clear(how, running, lanes);
      for (int64_t at = end - 1; at >= begin; at--) {
        join(how, running, moved(how, source, at * step), running, lanes);
        for (int64_t lane = 0; lane < lanes; lane++) {
          source.values[at * step + lane] = running.values[lane];
          if (how == ARGMAX) source.offsets[at * step + lane] = running.offsets[lane];
        }
      }
      clear(how, running, lanes);
      split = next = end;
    }
    for (; next < end; next++) join(how, running, running, moved(how, source, next * step), lanes);
    // With a stride of 1, the whole windows after a whole one need no working out.
    const bool is_regular = s.axis.stride == 1 && end - begin == s.axis.kernel;
    int64_t more = twi_min(twi_min(split - 1 - begin, s.length - end), s.results - 1 - i);
    for (more *= is_regular;; more--, i++, begin++, next++) {
      join(how, moved(how, target, i * step), moved(how, source, begin * step), running, lanes);
      if (!more) break;
      join(how, running, running, moved(how, source, next * step), lanes);
    }
  }
}

// From (outer, s->length, inner) to (outer, s->results, inner).
TWI_INLINE void slide_axis(reduction how, terms target, terms source, const stretch *s,
                           int64_t outer, int64_t inner) {
  for (int64_t line = 0; line < outer; line++) {
    for (int64_t lane = 0, lanes; lane < inner; lane += lanes) {
      const terms to = moved(how, target, line * s->results * inner + lane);
      const terms from = moved(how, source, line * s->length * inner + lane);
      lanes = inner - lane < 8 ? 1 : twi_min(inner - lane, MOST_LANES);
      if (lanes == 1) {
        slide(how, to, from, *s, inner, 1, (terms){&(double){0}, &(int64_t){0}});
      } else {
        double values[MOST_LANES];
        int64_t offsets[MOST_LANES];
        slide(how, to, from, *s, inner, lanes, (terms){values, offsets});
      }
    }
  }
}

// Divides (outer, windows, inner) by the factors of an average's divisor for windows `first` on.
static void divide(const twi_pooling *p, const twi_window_axis *axis, double *values, int64_t outer,
                   int64_t first, int64_t windows, int64_t inner) {
  for (int64_t at = 0, alike; at < windows; at += alike) {
    alike = twi_min(twi_windows_inside(axis, first + at), windows - at);
    const double divisor = (double)twi_window_divisor(axis, first + at, p->counts_padding);
    for (int64_t line = 0; line < outer; line++) {
      double *run = values + (line * windows + at) * inner;
      for (int64_t i = 0; i < alike * inner; i++) run[i] /= divisor;
    }
  }
}

// `count` elements of an array of the pooling's dtype, to a power.
static void read_terms(const twi_pooling *p, double *values, const char *array, int64_t at,
                       int64_t count, int32_t power) {
  TWI_ISA(twi_convert_row)(values, TW_FLOAT64, array + at * twi_dtype_size(p->dtype), p->dtype,
                           count);
  for (int64_t i = 0; power > 1 && i < count; i++)
    values[i] *= power == 2 ? values[i] : values[i] * values[i];
}

// Where a band's terms and results lie in their arrays.
typedef struct band {
  stretch stretches[3];
  int64_t plane, in_plane, from, term_count, to, result_count;
} band;

static band find_band(const twi_pooling_job *job, int64_t item) {
  const twi_pooling *p = job->pooling;
  const twi_pooling_schedule *schedule = job->schedule;
  const bool backward = schedule->pass == TWI_POOLING_BACKWARD;
  band b = {.plane = item / schedule->sliding.bands};
  b.term_count = b.result_count = p->channels;
  for (int32_t i = 2; i >= schedule->sliding.axis; i--) {
    const twi_window_axis axis = p->axes[i];
    stretch *s = &b.stretches[i];
    *s = (stretch){axis, backward, 0, backward ? axis.size : axis.windows, 0, 0};
    s->length = backward ? axis.windows : axis.size;
    if (i == schedule->sliding.axis) {
      s->first = item % schedule->sliding.bands * schedule->sliding.thickness;
      s->origin = span_of(s, 0).begin;
      b.in_plane = s->origin * b.term_count;
      b.from = b.plane * s->length * b.term_count + b.in_plane;
      b.to = (b.plane * s->results + s->first) * b.result_count;
      s->results = twi_min(schedule->sliding.thickness, s->results - s->first);
      s->length = span_of(s, s->results - 1).end - s->origin;
    }
    b.term_count *= s->length;
    b.result_count *= s->results;
  }
  return b;
}

// `spare` has as much room as `t`. Returns the one that holds the results.
static terms slide_axes(const twi_pooling_job *job, const band *b, terms t, terms spare) {
  const twi_pooling *p = job->pooling;
  const int32_t outermost = job->schedule->sliding.axis;
  for (int64_t i = 2, inner = p->channels; i >= outermost; inner *= b->stretches[i--].results) {
    const stretch *s = &b->stretches[i];
    int64_t outer = 1;
    for (int32_t above = outermost; above < i; above++) outer *= b->stretches[above].length;
    if (p->type == TW_POOL_AVG && s->is_backward)
      divide(p, &s->axis, t.values, outer, s->origin, s->length, inner);
    if (p->type != TW_POOL_MAX) {
      slide_axis(SUM, spare, t, s, outer, inner);
    } else if (job->schedule->pass == TWI_POOLING_FORWARD) {
      slide_axis(MAX, spare, t, s, outer, inner);
    } else {
      slide_axis(ARGMAX, spare, t, s, outer, inner);
    }
    const terms results = spare;
    spare = t;
    t = results;
    if (p->type == TW_POOL_AVG && !s->is_backward)
      divide(p, &s->axis, t.values, outer, s->first, s->results, inner);
  }
  return t;
}

// This and spread_band return the results.
static double *pool_band(const twi_pooling_job *job, const band *b, terms t, terms spare) {
  const twi_pooling *p = job->pooling;
  const bool records = job->schedule->pass == TWI_POOLING_RECORD;
  read_terms(p, t.values, job->data, b->from, b->term_count, p->power);
  for (int64_t i = 0; records && i < b->term_count; i++) t.offsets[i] = b->in_plane + i;
  t = slide_axes(job, b, t, spare);
  for (int64_t i = 0; p->power > 1 && i < b->result_count; i++)
    t.values[i] = p->power == 2 ? sqrt(t.values[i]) : cbrt(t.values[i]);
  if (records) {
    const tw_dtype dtype = twi_record_dtype(p);
    TWI_ISA(twi_convert_row)(job->record + b->to * twi_dtype_size(dtype), dtype, t.offsets,
                             TW_INT64, b->result_count);
  }
  return t.values;
}

// Lp's gradient is x^(p - 1) times the sum of head / y^(p - 1), in which a zero outweighs anything.
static double *spread_band(const twi_pooling_job *job, const band *b, terms t, terms spare) {
  const twi_pooling *p = job->pooling;
  read_terms(p, t.values, job->output_grad, b->from, b->term_count, 1);
  if (p->power == 1) return slide_axes(job, b, t, spare).values;
  read_terms(p, spare.values, job->output, b->from, b->term_count, p->power - 1);
  for (int64_t i = 0; i < b->term_count; i++)
    t.values[i] = spare.values[i] == 0 ? 0 : t.values[i] / spare.values[i];
  double *sums = slide_axes(job, b, t, spare).values;
  double *factors = sums == t.values ? spare.values : t.values;
  read_terms(p, factors, job->data, b->to, b->result_count, p->power - 1);
  for (int64_t i = 0; i < b->result_count; i++) sums[i] *= sums[i] == 0 ? 1 : factors[i];
  return sums;
}

static void slide_bands(void *argument, int64_t begin, int64_t end, int32_t worker) {
  const twi_pooling_job *job = argument;
  const twi_pooling *p = job->pooling;
  const twi_pooling_schedule *schedule = job->schedule;
  const int64_t room = schedule->sliding.room, size = twi_dtype_size(p->dtype);
  double *values = (double *)(job->scratch + worker * schedule->worker_bytes);
  int64_t *offsets = (int64_t *)(values + 2 * room);
  const terms t = {values, offsets};
  const terms spare = {values + room, schedule->pass == TWI_POOLING_RECORD ? offsets + room : NULL};
  for (int64_t item = begin; item < end; item++) {
    const band b = find_band(job, item);
    double *results =
        (schedule->pass == TWI_POOLING_BACKWARD ? spread_band : pool_band)(job, &b, t, spare);
    if (!job->target) continue;
    TWI_ISA(twi_transfer_row)((twi_row){job->target + b.to * size, size, p->dtype},
                              (twi_row){(char *)results, sizeof(double), TW_FLOAT64},
                              b.result_count, job->adds ? TWI_ACCUMULATE : TWI_STORE);
  }
}

tw_status TWI_ISA(twi_cpu_slide_pooling)(twi_team *team, const twi_pooling_job *job) {
  return twi_parallel_for(team, job->schedule->items, job->schedule->chunk, slide_bands,
                          (void *)job);
}
