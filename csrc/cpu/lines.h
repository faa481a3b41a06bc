// For kernels that pass several times over each line along one axis, as normalisations do. They get
// a tile of whole lines that stays in the cache, and are written once for any axis: vectors run
// along the lines where those are contiguous, and else across them. For *_real.c files.
#pragma once

#include "cpu/fold.h"
#include "cpu/reduce.h"
#include "math/lines.h"

// ---- Cutting a dense array into tiles

// A tile holds up to this many lines if they are its rows, and else up to TWI_BLOCK.
enum { MOST_ROWS = 64 };

// The tile starts at element `first` of the array, and its lines at number `first_line`.
typedef void tile_task(const void *params, twi_tile tile, int64_t first, int64_t first_line);

typedef struct line_job {
  twi_lines lines;
  int64_t lines_per_tile;
  tile_task *task;
  const void *params;
} line_job;

static inline void run_row_tiles(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const line_job *job = argument;
  const int64_t length = job->lines.length;
  for (int64_t line = begin; line < end; line += job->lines_per_tile) {
    const twi_tile tile = {twi_min(job->lines_per_tile, end - line), length, length, true};
    job->task(job->params, tile, line * length, line);
  }
}

static inline void run_column_tiles(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const line_job *job = argument;
  const int64_t length = job->lines.length, inner = job->lines.inner, width = job->lines_per_tile;
  const int64_t across = twi_ceil_div(inner, width);
  int64_t outer = begin / across, column = begin % across * width;
  for (int64_t i = begin; i < end; i++) {
    const twi_tile tile = {length, twi_min(width, inner - column), inner, false};
    job->task(job->params, tile, outer * length * inner + column, outer * inner + column);
    if ((column += width) >= inner) column = 0, outer++;
  }
}

// Rows suit the first-level cache. Columns suit the second, but are never so few that memory is
// read in short pieces. A thread takes about LINES_CHUNK elements at a time.
enum { ROW_TILE = 8192 / REAL_BYTES, COLUMN_TILE = 262144 / REAL_BYTES, LINES_CHUNK = 32768 };

TWI_INLINE int64_t lines_per_tile(twi_lines lines) {
  enum { LEAST_COLUMNS = 256 / REAL_BYTES };
  if (lines.inner == 1) return twi_min(twi_max(ROW_TILE / lines.length, 1), MOST_ROWS);
  const int64_t columns = twi_round_up(twi_max(COLUMN_TILE / lines.length, 1), LEAST_COLUMNS);
  return twi_min(twi_min(columns, TWI_BLOCK), lines.inner);
}

static __attribute__((noinline, unused)) tw_status share_tiles(twi_team *team, line_job *job) {
  const twi_lines lines = job->lines;
  const int64_t width = job->lines_per_tile = lines_per_tile(lines);
  const int64_t chunk = twi_max(LINES_CHUNK / (lines.length * width), 1);
  if (lines.inner == 1)
    return twi_parallel_for(team, lines.outer, chunk * width, run_row_tiles, job);
  return twi_parallel_for(team, lines.outer * twi_ceil_div(lines.inner, width), chunk,
                          run_column_tiles, job);
}

// The array is not empty. A small one is spared the divisions.
TWI_INLINE tw_status for_each_tile(twi_team *team, twi_lines lines, tile_task *task,
                                   const void *params) {
  const int64_t plane = lines.length * lines.inner;
  const bool is_small = lines.outer * plane <= ROW_TILE;
  if (is_small && lines.inner == 1 && lines.outer <= MOST_ROWS) {
    task(params, (twi_tile){lines.outer, lines.length, lines.length, true}, 0, 0);
    return TW_OK;
  }
  if (!is_small || lines.inner == 1 || lines.inner > TWI_BLOCK)
    return share_tiles(team, &(line_job){lines, 0, task, params});
  for (int64_t i = 0; i < lines.outer; i++)
    task(params, (twi_tile){lines.length, lines.inner, lines.inner, false}, i * plane,
         i * lines.inner);
  return TW_OK;
}

// ---- Passes over a tile

// One vector of a tile: its first element, and its lanes in the row if those are not all.
typedef struct place {
  int64_t row, column, offset, lanes;
  bool lines_are_rows, prefetches;
} place;

enum { PER_CACHE_LINE = TWI_CACHE_LINE / REAL_BYTES };

TWI_INLINE place place_in(twi_tile tile, bool lines_are_rows, int64_t row, int64_t column,
                          int64_t lanes, bool prefetches) {
  return (place){row, column, row * tile.stride + column, lanes, lines_are_rows, prefetches};
}

// Runs a statement with `at` as each place in turn. Whole cache lines get a loop with no tests.
#define FOR_EACH_VECTOR(at, tile, ...)               \
  if ((tile).lines_are_rows) {                       \
    FOR_EACH_VECTOR_AS(true, at, tile, __VA_ARGS__)  \
  } else {                                           \
    FOR_EACH_VECTOR_AS(false, at, tile, __VA_ARGS__) \
  }

#define FOR_EACH_VECTOR_AS(are_rows, at, tile, ...)                                              \
  for (int64_t row_ = 0, column_ = 0; row_ < (tile).rows; row_++, column_ = 0) {                 \
    for (; column_ + PER_CACHE_LINE <= (tile).columns; column_ += PER_CACHE_LINE) {              \
      UNROLLED for (int lane_ = 0; lane_ < PER_CACHE_LINE; lane_ += LANES) {                     \
        const place at = place_in(tile, are_rows, row_, column_ + lane_, LANES, !lane_);         \
        __VA_ARGS__;                                                                             \
      }                                                                                          \
    }                                                                                            \
    NOT_UNROLLED for (; column_ < (tile).columns; column_ += LANES) {                            \
      const place at = place_in(tile, are_rows, row_, column_, (tile).columns - column_, false); \
      __VA_ARGS__;                                                                               \
    }                                                                                            \
  }

#define NOT_UNROLLED _Pragma("GCC unroll 1")

// A masked load or store is as quick as a whole one on AVX-512, so short rows need no hint that
// they are rare.
TWI_INLINE vreal load_lanes(const real *source, place at) {
  return at.lanes < LANES ? load_some(source, at.lanes) : v_load(source);
}
TWI_INLINE vreal load_at(const real *tile, place at) { return load_lanes(tile + at.offset, at); }
TWI_INLINE void store_at(real *tile, place at, vreal v) {
  if (at.lanes < LANES) {
    store_some(tile + at.offset, v, at.lanes);
  } else {
    v_store(tile + at.offset, v);
  }
}

// For a pass that finds its tile in the cache: asks for the same place in the tile that comes next.
TWI_INLINE void fetch_next_tile(const real *data, twi_tile tile, place at) {
  if (!at.prefetches) return;
  const int64_t ahead = at.lines_are_rows ? tile.rows * tile.stride : tile.columns;
  __builtin_prefetch((const void *)((uintptr_t)data + (uintptr_t)(at.offset + ahead) * REAL_BYTES),
                     0, 2);
}

// A value for each of a tile's lines. Lanes past the last line hold anything.
typedef union per_line {
  real of[TWI_BLOCK];
  vreal vectors[TWI_BLOCK / LANES];
} per_line;

// Loops over the vectors of a per_line.
#define FOR_EACH_LINE_VECTOR(index, tile) \
  for (int64_t index = 0; index * LANES < twi_tile_lines(&(tile)); index++)

TWI_INLINE vreal of_line(const per_line *values, place at) {
  return at.lines_are_rows ? v_splat(values->of[at.row]) : v_load(values->of + at.column);
}

// The same for an array with a value for each position along the lines.
TWI_INLINE vreal of_position(const real *values, place at) {
  return at.lines_are_rows ? load_lanes(values + at.column, at) : v_splat(values[at.row]);
}

// Between a per_line and an array of exactly as many values as the tile has lines.
TWI_INLINE vreal load_lines(const real *source, twi_tile tile, int64_t vector) {
  return load_up_to(source + vector * LANES, twi_tile_lines(&tile) - vector * LANES);
}
TWI_INLINE void store_lines(real *target, twi_tile tile, int64_t vector, vreal v) {
  store_up_to(target + vector * LANES, v, twi_tile_lines(&tile) - vector * LANES);
}

// ---- Reducing each line

// Long sums go on in these, so that they do not drift.
typedef double vwide __attribute__((vector_size(LANES * sizeof(double))));

// Element i of `results` combines the lanes of rows[i]. It writes whole vectors.
void FOR_REAL(twi_fold_lanes)(twi_reduction how, vreal *results, const vreal *rows, int64_t count);

// Combines a vector of columns' `part`, which ends at row `end` of `rows`, with the earlier ones.
TWI_INLINE void keep_part(twi_reduction how, vreal *result, vwide *total, vreal part, int64_t end,
                          int64_t rows) {
  if (how != TWI_REDUCE_SUM || rows <= 2 * FOLD_DEPTH) {
    *result = end <= FOLD_DEPTH ? part : v_combine(how, part, *result);
    return;
  }
  if (end <= FOLD_DEPTH) *total = (vwide){0};
  *total += __builtin_convertvector(part, vwide);
  if (end == rows) *result = __builtin_convertvector(*total, vreal);
}

// Runs a statement with `at` as each place in turn. It sets term[0] to term[count - 1], and each of
// those is reduced along the lines into its own of the per_line `results`.
#define REDUCE_LINES(how, count, results, at, tile, ...)       \
  if ((tile).lines_are_rows) {                                 \
    REDUCE_ROWS(how, count, results, at, tile, __VA_ARGS__)    \
  } else {                                                     \
    REDUCE_COLUMNS(how, count, results, at, tile, __VA_ARGS__) \
  }

#define EACH_TERM(count) UNROLLED for (int t_ = 0; t_ < (count); t_++)

// Combines the terms at one place into parts[0] to parts[count - 1].
#define TAKE_TERMS(how, count, parts, at, where, ...)                                         \
  {                                                                                           \
    const place at = where;                                                                   \
    vreal term[count];                                                                        \
    __VA_ARGS__;                                                                              \
    EACH_TERM(count)(parts)[t_] = v_combine(how, only_terms(how, term[t_], at), (parts)[t_]); \
  }

TWI_INLINE vreal only_terms(twi_reduction how, vreal v, place at) {
  if (!at.lines_are_rows || at.lanes >= LANES) return v;
  return v_where(v_iota_i32() < (int32_t)at.lanes * (REAL_BYTES / 4), v, v_empty_total(how));
}

#define REDUCE_ROWS(how, count, results, at, tile, ...)                                            \
  enum { CHAINS_ = FOLD_CHAINS / (count), STEP_ = CHAINS_ * LANES };                               \
  const int64_t chained_ = (tile).columns & -STEP_, tail_ = (tile).columns & (LANES - 1);          \
  vreal rows_[count][MOST_ROWS];                                                                   \
  for (int64_t row_ = 0, column_ = 0; row_ < (tile).rows; row_++, column_ = 0) {                   \
    vreal parts_[CHAINS_][count];                                                                  \
    EACH_TERM(count) parts_[0][t_] = v_empty_total(how);                                           \
    if (chained_)                                                                                  \
      for (vwide totals_[count] = {{0}}; column_ < chained_;) {                                    \
        const int64_t start_ = column_;                                                            \
        const int64_t end_ =                                                                       \
            how == TWI_REDUCE_SUM ? twi_min(start_ + FOLD_DEPTH * 2 * STEP_, chained_) : chained_; \
        UNROLLED for (int c_ = 0; c_ < CHAINS_; c_++) EACH_TERM(count) parts_[c_][t_] =            \
            v_empty_total(how);                                                                    \
        NOT_UNROLLED for (; column_ < end_; column_ += STEP_) {                                    \
          UNROLLED for (int c_ = 0; c_ < CHAINS_; c_++)                                            \
              TAKE_TERMS(how, count, parts_[c_], at,                                               \
                         place_in(tile, true, row_, column_ + c_ * LANES, LANES,                   \
                                  !(c_ * LANES % PER_CACHE_LINE)),                                 \
                         __VA_ARGS__)                                                              \
        }                                                                                          \
        UNROLLED for (int c_ = 1; c_ < CHAINS_; c_++) EACH_TERM(count) parts_[0][t_] =             \
            v_combine(how, parts_[c_][t_], parts_[0][t_]);                                         \
        if (!start_ && end_ == chained_) break;                                                    \
        EACH_TERM(count) {                                                                         \
          totals_[t_] += __builtin_convertvector(parts_[0][t_], vwide);                            \
          if (end_ == chained_) parts_[0][t_] = __builtin_convertvector(totals_[t_], vreal);       \
        }                                                                                          \
      }                                                                                            \
    NOT_UNROLLED for (; column_ + LANES <= (tile).columns; column_ += LANES)                       \
        TAKE_TERMS(how, count, parts_[0], at, place_in(tile, true, row_, column_, LANES, true),    \
                   __VA_ARGS__) if (tail_)                                                         \
            TAKE_TERMS(how, count, parts_[0], at,                                                  \
                       place_in(tile, true, row_, column_, tail_, false), __VA_ARGS__)             \
                EACH_TERM(count) rows_[t_][row_] = parts_[0][t_];                                  \
  }                                                                                                \
  EACH_TERM(count) FOR_REAL(twi_fold_lanes)(how, (results)[t_].vectors, rows_[t_], (tile).rows);

#define REDUCE_COLUMNS(how, count, results, at, tile, ...)                                   \
  vwide totals_[count][TWI_BLOCK / LANES];                                                   \
  for (int64_t first_ = 0; first_ < (tile).rows; first_ += FOLD_DEPTH) {                     \
    const int64_t end_ = twi_min(first_ + FOLD_DEPTH, (tile).rows);                          \
    for (int64_t i_ = 0, column_ = 0; column_ < (tile).columns; i_++, column_ += LANES) {    \
      vreal parts_[count];                                                                   \
      EACH_TERM(count) parts_[t_] = v_empty_total(how);                                      \
      NOT_UNROLLED for (int64_t row_ = first_; row_ < end_; row_++) TAKE_TERMS(              \
          how, count, parts_, at,                                                            \
          place_in(tile, false, row_, column_, (tile).columns - column_, true), __VA_ARGS__) \
          EACH_TERM(count) keep_part(how, &(results)[t_].vectors[i_], &totals_[t_][i_],      \
                                     parts_[t_], end_, (tile).rows);                         \
    }                                                                                        \
  }

// The sum, product, maximum or minimum of each line's own elements.
void FOR_REAL(twi_reduce_lines)(twi_reduction how, per_line *results, const real *terms,
                                const twi_tile *tile);
