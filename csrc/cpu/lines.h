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

// Rows suit the first-level cache. Columns suit the second, but are never so few that memory is
// read in short pieces. A thread takes about LINES_CHUNK elements at a time.
enum { ROW_TILE = 8192 / REAL_BYTES, COLUMN_TILE = 262144 / REAL_BYTES, LINES_CHUNK = 32768 };

TWI_INLINE int64_t lines_per_tile(twi_lines lines) {
  enum { LEAST_COLUMNS = 256 / REAL_BYTES };
  if (lines.inner == 1) return twi_min(twi_max(ROW_TILE / lines.length, 1), MOST_ROWS);
  const int64_t columns = twi_round_up(twi_max(COLUMN_TILE / lines.length, 1), LEAST_COLUMNS);
  return twi_min(twi_min(columns, TWI_BLOCK), lines.inner);
}

// The tile starts at element `first` of the array, and its lines at number `first_line`.
typedef void tile_task(const void *params, const twi_tile *tile, int64_t first, int64_t first_line);

// Runs `task` on all of an array that is not empty.
tw_status FOR_REAL(twi_for_each_tile)(twi_team *team, const twi_lines *lines, tile_task *task,
                                      const void *params);

// For a caller that shares out the tiles itself, which are numbered up to count_tiles.
typedef struct line_job {
  twi_lines lines;
  int64_t lines_per_tile;
  tile_task *task;
  const void *params;
} line_job;

TWI_INLINE int64_t count_tiles(const line_job *job) {
  const twi_lines lines = job->lines;
  if (lines.inner == 1) return twi_ceil_div(lines.outer, job->lines_per_tile);
  return lines.outer * twi_ceil_div(lines.inner, job->lines_per_tile);
}

twi_task FOR_REAL(twi_run_tiles);

// The distance to the same place in the tile that comes next.
TWI_INLINE int64_t next_tile(const twi_tile *tile) {
  return tile->lines_are_rows ? tile->rows * tile->stride : tile->columns;
}

// ---- Passes over a tile

// One vector of a tile: its first element, and its lanes in the row if those are not all.
typedef struct place {
  int64_t row, column, offset, lanes;
  bool lines_are_rows, prefetches;
} place;

enum { PER_CACHE_LINE = TWI_CACHE_LINE / REAL_BYTES };

TWI_INLINE place place_in(twi_tile tile, int64_t row, int64_t column, int64_t lanes,
                          bool prefetches) {
  return (place){row, column, row * tile.stride + column, lanes, tile.lines_are_rows, prefetches};
}

#define NOT_UNROLLED _Pragma("GCC unroll 1")

// Runs one of two statements with a copy of the tile, `tile_`, whose kind the compiler knows and
// which no store can change.
#define BY_KIND(tile, if_rows, if_columns)                                         \
  if ((tile)->lines_are_rows) {                                                    \
    const twi_tile tile_ = {(tile)->rows, (tile)->columns, (tile)->stride, true};  \
    if_rows                                                                        \
  } else {                                                                         \
    const twi_tile tile_ = {(tile)->rows, (tile)->columns, (tile)->stride, false}; \
    if_columns                                                                     \
  }

// The places from column `first` on, down all the rows for each vector of columns. That is how
// short rows get a long inner loop.
#define DOWN_COLUMNS(at, first, ...)                                            \
  for (int64_t column_ = first; column_ < tile_.columns; column_ += LANES) {    \
    const int64_t lanes_ = tile_.columns - column_;                             \
    NOT_UNROLLED for (int64_t row_ = 0; row_ < tile_.rows; row_++) {            \
      const place at = place_in(tile_, row_, column_, lanes_, lanes_ >= LANES); \
      __VA_ARGS__;                                                              \
    }                                                                           \
  }

// Runs a statement with `at` as each place of a tile.
#define FOR_EACH_VECTOR(at, tile, ...) \
  BY_KIND(tile, EACH_VECTOR(at, __VA_ARGS__), EACH_VECTOR(at, __VA_ARGS__))

#define EACH_VECTOR(at, ...)                                                                       \
  const int64_t whole_ = tile_.columns < 4 * PER_CACHE_LINE ? 0 : tile_.columns & -PER_CACHE_LINE; \
  for (int64_t row_ = 0; whole_ && row_ < tile_.rows; row_++) {                                    \
    for (int64_t column_ = 0; column_ < whole_; column_ += PER_CACHE_LINE) {                       \
      UNROLLED for (int lane_ = 0; lane_ < PER_CACHE_LINE; lane_ += LANES) {                       \
        const place at = place_in(tile_, row_, column_ + lane_, LANES, !lane_);                    \
        __VA_ARGS__;                                                                               \
      }                                                                                            \
    }                                                                                              \
  }                                                                                                \
  DOWN_COLUMNS(at, whole_, __VA_ARGS__)

// As load_up_to and store_up_to, without their hint that a partial vector is rare.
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

// Asks for memory that a later pass will need, `ahead` elements on. It may lie past the array.
TWI_INLINE void fetch_ahead(const real *data, place at, int64_t ahead) {
  if (at.prefetches) prefetch_beyond(data, (at.offset + ahead) * REAL_BYTES);
}

// A value for each of a tile's lines. Lanes past the last line hold anything.
typedef union per_line {
  real of[TWI_BLOCK];
  vreal vectors[TWI_BLOCK / LANES];
} per_line;

// Loops over the vectors of a per_line.
#define FOR_EACH_LINE_VECTOR(index, tile) \
  for (int64_t index = 0; index * LANES < twi_tile_lines(tile); index++)

TWI_INLINE vreal of_line(const per_line *values, place at) {
  return at.lines_are_rows ? v_splat(values->of[at.row]) : v_load(values->of + at.column);
}

// The same for an array with a value for each position along the lines.
TWI_INLINE vreal of_position(const real *values, place at) {
  return at.lines_are_rows ? load_lanes(values + at.column, at) : v_splat(values[at.row]);
}

// Between a per_line and an array of exactly as many values as the tile has lines.
TWI_INLINE vreal load_lines(const real *source, const twi_tile *tile, int64_t vector) {
  return load_up_to(source + vector * LANES, twi_tile_lines(tile) - vector * LANES);
}
TWI_INLINE void store_lines(real *target, const twi_tile *tile, int64_t vector, vreal v) {
  store_up_to(target + vector * LANES, v, twi_tile_lines(tile) - vector * LANES);
}

// ---- Reducing each line

// Long sums go on in these, so that they do not drift.
typedef double vwide __attribute__((vector_size(LANES * sizeof(double))));

// Element i of `results` combines the lanes of rows[i]. It writes whole vectors.
void FOR_REAL(twi_fold_lanes)(int how, vreal *results, const vreal *rows, int64_t count);

// Each lane sums up to this many terms at a time.
enum { RUN_DEPTH = 16 };

// Combines a vector of columns' `part`, which ends at row `end` of `rows`, with the earlier ones.
TWI_INLINE void keep_part(int how, vreal *result, vwide *total, vreal part, int64_t end,
                          int64_t rows) {
  if (how != TWI_REDUCE_SUM || rows <= 8 * RUN_DEPTH) {
    *result = end <= RUN_DEPTH ? part : v_combine(how, part, *result);
    return;
  }
  if (end <= RUN_DEPTH) *total = (vwide){0};
  *total += __builtin_convertvector(part, vwide);
  if (end == rows) *result = __builtin_convertvector(*total, vreal);
}

TWI_INLINE vreal only_terms(int how, vreal v, place at) {
  if (!at.lines_are_rows || at.lanes >= LANES) return v;
  return v_where(v_iota_i32() < (int32_t)at.lanes * (REAL_BYTES / 4), v, v_empty_total(how));
}

// Runs a statement with `at` as each place of a tile. It sets term[0] to term[count - 1], and each
// of those is reduced along the lines into its own of the per_line `results`.
#define REDUCE_LINES(how, count, results, at, tile, ...)           \
  BY_KIND(tile, REDUCE_ROWS(how, count, results, at, __VA_ARGS__), \
          REDUCE_COLUMNS(how, count, results, at, __VA_ARGS__))

#define EACH_TERM(count) UNROLLED for (int t_ = 0; t_ < (count); t_++)

// Combines the terms at one place into `part`, an expression in t_.
#define TAKE_TERMS(how, count, part, at, ...) \
  vreal term[count];                          \
  __VA_ARGS__;                                \
  EACH_TERM(count) part = v_combine(how, only_terms(how, term[t_], at), part)

// Each row leaves a vector, most of it through several independent chains.
#define REDUCE_ROWS(how, count, results, at, ...)                                                 \
  enum { CHAINS_ = FOLD_CHAINS / (count), STEP_ = CHAINS_ * LANES };                              \
  const int64_t chained_ = tile_.columns < FOLD_CHAINS * LANES ? 0 : tile_.columns & -STEP_;      \
  const int64_t run_ = how == TWI_REDUCE_SUM ? RUN_DEPTH * STEP_ : chained_;                      \
  vreal rows_[count][MOST_ROWS];                                                                  \
  for (int64_t row_ = 0; !chained_ && row_ < tile_.rows; row_++) {                                \
    EACH_TERM(count) rows_[t_][row_] = v_empty_total(how);                                        \
    __asm__(""); /* a call to memset would take longer */                                         \
  }                                                                                               \
  for (int64_t row_ = 0; chained_ && row_ < tile_.rows; row_++) {                                 \
    vwide totals_[count] = {{0}};                                                                 \
    for (int64_t start_ = 0; start_ < chained_; start_ += run_) {                                 \
      const int64_t end_ = twi_min(start_ + run_, chained_);                                      \
      vreal parts_[CHAINS_][count];                                                               \
      UNROLLED for (int c_ = 0; c_ < CHAINS_; c_++) EACH_TERM(count) parts_[c_][t_] =             \
          v_empty_total(how);                                                                     \
      NOT_UNROLLED for (int64_t column_ = start_; column_ < end_; column_ += STEP_) {             \
        UNROLLED for (int c_ = 0; c_ < CHAINS_; c_++) {                                           \
          const place at =                                                                        \
              place_in(tile_, row_, column_ + c_ * LANES, LANES, !(c_ * LANES % PER_CACHE_LINE)); \
          TAKE_TERMS(how, count, parts_[c_][t_], at, __VA_ARGS__);                                \
        }                                                                                         \
      }                                                                                           \
      EACH_TERM(count) {                                                                          \
        vreal part_ = parts_[0][t_];                                                              \
        UNROLLED for (int c_ = 1; c_ < CHAINS_; c_++) part_ =                                     \
            v_combine(how, parts_[c_][t_], part_);                                                \
        if (chained_ > run_) totals_[t_] += __builtin_convertvector(part_, vwide);                \
        rows_[t_][row_] = chained_ > run_ ? __builtin_convertvector(totals_[t_], vreal) : part_;  \
      }                                                                                           \
    }                                                                                             \
  }                                                                                               \
  DOWN_COLUMNS(at, chained_, TAKE_TERMS(how, count, rows_[t_][row_], at, __VA_ARGS__))            \
  EACH_TERM(count) FOR_REAL(twi_fold_lanes)(how, (results)[t_].vectors, rows_[t_], tile_.rows);

#define REDUCE_COLUMNS(how, count, results, at, ...)                                              \
  vwide totals_[count][TWI_BLOCK / LANES];                                                        \
  for (int64_t first_ = 0; first_ < tile_.rows; first_ += RUN_DEPTH) {                            \
    const int64_t end_ = twi_min(first_ + RUN_DEPTH, tile_.rows);                                 \
    for (int64_t i_ = 0, column_ = 0; column_ < tile_.columns; i_++, column_ += LANES) {          \
      vreal parts_[count];                                                                        \
      EACH_TERM(count) parts_[t_] = v_empty_total(how);                                           \
      NOT_UNROLLED for (int64_t row_ = first_; row_ < end_; row_++) {                             \
        const place at = place_in(tile_, row_, column_, tile_.columns - column_, true);           \
        TAKE_TERMS(how, count, parts_[t_], at, __VA_ARGS__);                                      \
      }                                                                                           \
      EACH_TERM(count)                                                                            \
      keep_part(how, &(results)[t_].vectors[i_], &totals_[t_][i_], parts_[t_], end_, tile_.rows); \
    }                                                                                             \
  }

// The sum, product, maximum or minimum of each line's own elements.
void FOR_REAL(twi_reduce_lines)(twi_reduction how, per_line *results, const real *terms,
                                const twi_tile *tile);
