// The statistics of a tile's lines, for both normalisations.
//
// They are sums of the elements' differences from a centre near the mean, so that the variance does
// not cancel. The centre is the mean of an eighth of the elements or more, which is never further
// than three deviations from that of all.
#pragma once

#include "cpu/lines.h"

// Lines that go on through `repeats` tiles, `step` elements apart. With one tile, `step` leads to
// the next that the thread will take.
typedef struct span {
  twi_tile tile;
  int64_t repeats, step;
} span;

// With d = x - centre, the sums of d and d * d; and for a gradient, of slope and slope * d.
enum { OFFSET, SQUARES, SLOPE, SLOPE_BY_OFFSET, MOST_SUMS };

typedef struct moments {
  per_line centre, sums[MOST_SUMS];
} moments;

TWI_INLINE int64_t terms_in(const span *lines) {
  return lines->repeats * (lines->tile.lines_are_rows ? lines->tile.columns : lines->tile.rows);
}

// Adds the sums of one of a span's tiles to the totals. After the last, the sums are those.
static void gather_repeat(per_line *sums, int count, vwide (*totals)[MOST_ROWS / LANES],
                          const span *lines, int64_t repeat) {
  for (int t = 0; t < count; t++) {
    FOR_EACH_LINE_VECTOR(i, &lines->tile) {
      if (!repeat) totals[t][i] = (vwide){0};
      totals[t][i] += __builtin_convertvector(sums[t].vectors[i], vwide);
      sums[t].vectors[i] = __builtin_convertvector(totals[t][i], vreal);
    }
  }
}

TWI_INLINE void find_centres(per_line *centre, const real *x, const span *whole) {
  const twi_tile *tile = &whole->tile;
  span lines = {
      {tile->rows, tile->columns, tile->stride, tile->lines_are_rows}, whole->repeats, whole->step};
  enum { SHARE = 8, LEAST = 64 };
  int64_t *along = lines.tile.lines_are_rows ? &lines.tile.columns : &lines.tile.rows;
  if (lines.repeats > 1) {
    lines.repeats = twi_ceil_div(lines.repeats, SHARE);
  } else if (*along > LEAST) {
    *along = twi_round_up(twi_ceil_div(*along, SHARE), LEAST);
  }
  vwide totals[1][MOST_ROWS / LANES];
  for (int64_t repeat = 0; repeat < lines.repeats; repeat++, x += lines.step) {
    FOR_REAL(twi_reduce_lines)(TWI_REDUCE_SUM, centre, x, &lines.tile);
    if (lines.repeats > 1) gather_repeat(centre, 1, totals, &lines, repeat);
  }
  const real share = 1 / (real)terms_in(&lines);
  FOR_EACH_LINE_VECTOR(i, &lines.tile) centre->vectors[i] *= share;
}

static void sum_offsets(moments *found, const real *x, const span *lines) {
  const twi_tile *tile = &lines->tile;
  const int64_t step = lines->step;
  vwide totals[2][MOST_ROWS / LANES];
  for (int64_t repeat = 0; repeat < lines->repeats; repeat++, x += step) {
    REDUCE_LINES(TWI_REDUCE_SUM, 2, found->sums, at, tile, {
      fetch_ahead(x, at, step);
      term[OFFSET] = load_at(x, at) - of_line(&found->centre, at);
      term[SQUARES] = term[OFFSET] * term[OFFSET];
    });
    if (lines->repeats > 1) gather_repeat(found->sums, 2, totals, lines, repeat);
  }
}

// The slope is the head, times the `gamma` of each position unless that is NULL.
static void sum_offsets_and_slopes(moments *found, const real *x, const real *head,
                                   const real *gamma, const span *lines) {
  const twi_tile *tile = &lines->tile;
  const int64_t step = lines->step;
  vwide totals[MOST_SUMS][MOST_ROWS / LANES];
  for (int64_t repeat = 0; repeat < lines->repeats; repeat++) {
    REDUCE_LINES(TWI_REDUCE_SUM, MOST_SUMS, found->sums, at, tile, {
      fetch_ahead(x, at, step);
      fetch_ahead(head, at, step);
      term[OFFSET] = load_at(x, at) - of_line(&found->centre, at);
      term[SQUARES] = term[OFFSET] * term[OFFSET];
      term[SLOPE] = gamma ? load_at(head, at) * of_position(gamma, at) : load_at(head, at);
      term[SLOPE_BY_OFFSET] = term[SLOPE] * term[OFFSET];
    });
    if (lines->repeats > 1) gather_repeat(found->sums, MOST_SUMS, totals, lines, repeat);
    x += step, head += step;
  }
}

// Of one vector of lines: the mean's difference from the centre, the biased variance, and the root
// of that plus eps.
typedef struct statistics {
  vreal offset, variance, deviation;
} statistics;

// Sums again, with room to spare, the squares that overflowed. Beside those, eps is nothing.
static TWI_COLD void measure_huge_lines(statistics *of, const moments *found, int64_t first_line,
                                        const real *x, const span *lines) {
  const twi_tile *tile = &lines->tile;
  const int64_t along = tile->lines_are_rows ? 1 : tile->stride;
  const int64_t across = tile->lines_are_rows ? tile->stride : 1;
  const int64_t terms = terms_in(lines), length = terms / lines->repeats;
  const double scale = BY_WIDTH(1, 0x1p-600);
  for (int64_t line = first_line; line < twi_min(first_line + LANES, twi_tile_lines(tile));
       line++) {
    if (!isinf(found->sums[SQUARES].of[line])) continue;
    const int64_t lane = line - first_line;
    double squares = 0;
    for (int64_t i = 0; i < terms; i++) {
      const double value = x[i / length * lines->step + line * across + i % length * along];
      const double difference = (value - found->centre.of[line] - of->offset[lane]) * scale;
      squares += difference * difference;
    }
    of->deviation[lane] = (real)(sqrt(squares / (double)terms) / scale);
    of->variance[lane] = of->deviation[lane] * of->deviation[lane];
  }
}

TWI_INLINE statistics statistics_of(const moments *found, int64_t i, const real *x,
                                    const span *lines, double eps) {
  const real share = 1 / (real)terms_in(lines);
  const vreal offset = found->sums[OFFSET].vectors[i] * share;
  const vreal squares = found->sums[SQUARES].vectors[i];
  const vreal variance = v_max(v_constant(0), v_fma(-offset, offset, squares * share));
  statistics of = {offset, variance, v_sqrt(variance + (real)eps)};
  if (TWI_UNLIKELY(v_anywhere(squares == INFINITY)))
    measure_huge_lines(&of, found, i * LANES, x, lines);
  return of;
}
