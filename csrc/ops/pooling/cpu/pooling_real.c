// What the pooling methods share, for one type `real`: reading terms, walking rows and writing
// results. The methods are included at the end.
#include "base/cast.h"
#include "cpu/real.h"
#include "cpu/row.h"
#include "ops/pooling/cpu/pooling.h"

typedef __typeof__((vreal){0} < (vreal){0}) vmask;

// A constant wherever it is a parameter of an inlined function. ARGMAX is MAX with the `index` of
// each maximum: a small whole number, kept as a real so that it moves as the values do.
typedef enum reduction { SUM, MAX, ARGMAX } reduction;
#define NOWHERE ((real)INFINITY)

// Elements of a 32-bit record, as many as a vector has reals.
typedef uint32_t voffsets __attribute__((vector_size(LANES * sizeof(uint32_t))));
typedef int32_t vsigned_offsets __attribute__((vector_size(sizeof(voffsets))));

TWI_INLINE voffsets lane_numbers(void) {
  voffsets numbers = {0};
  for (int i = 0; i < LANES; i++) numbers[i] = (uint32_t)i;
  return numbers;
}

static reduction reduction_of(const twi_pooling_job *job) {
  if (job->pooling->type != TW_POOL_MAX) return SUM;
  return job->schedule->pass == TWI_POOLING_RECORD ? ARGMAX : MAX;
}

TWI_INLINE real identity_of(reduction how) { return how == SUM ? 0 : (real)-INFINITY; }

TWI_INLINE vreal combine(reduction how, vreal total, vreal term) {
  return how == SUM ? total + term : v_max_or_nan(term, total);
}

// `term` comes later in its window than `best` does.
TWI_INLINE void keep_first_maximum(vreal *best, vreal *best_index, vreal term, vreal index) {
  const vmask beats = ~(term <= *best) & (*best == *best);
  *best_index = v_select(beats, index, *best_index);
  *best = v_select(beats, term, *best);
}

TWI_INLINE vmask first_lanes(int64_t count) {
  return (vmask)(v_iota_i32() < (int32_t)(count * (V32_LANES / LANES)));
}

// Writes whole vectors, so `target` needs room for the last one.
TWI_INLINE void fill_vectors(real *target, real value, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) v_store(target + i, v_splat(value));
}

static char *worker_scratch(const twi_pooling_job *job, int32_t worker) {
  return job->scratch + worker * job->schedule->worker_bytes;
}

// ---- Reading

// An array as the terms of a reduction. A `plain` reader is one that neither widens nor raises to a
// power; the loops are compiled apart for it.
typedef struct reader {
  const char *data;
  int64_t count;
  tw_dtype dtype;
  int32_t power;
} reader;

static reader data_reader(const twi_pooling_job *job) {
  const twi_pooling *p = job->pooling;
  return (reader){job->data, p->planes * twi_plane_inputs(p), p->dtype, p->power};
}

TWI_INLINE bool reads_halves(reader in) {
  return REAL_DTYPE == TW_FLOAT32 && in.dtype != REAL_DTYPE;
}
TWI_INLINE bool is_plain(reader in) { return !reads_halves(in) && in.power == 1; }

TWI_INLINE vreal widen(vhalf halves, tw_dtype dtype) {
  return (vreal)(dtype == TW_FLOAT16 ? v_from_float16(halves) : v_from_bfloat16(halves));
}

TWI_INLINE vreal to_power(vreal v, int32_t power) {
  return power == 1 ? v : power == 2 ? v * v : v * v * v;
}

TWI_INLINE vreal read_vector(bool plain, reader in, int64_t at) {
  if (plain) return v_load((const real *)in.data + at);
  return to_power(reads_halves(in) ? widen(v_load_halves(in.data + 2 * at), in.dtype)
                                   : v_load((const real *)in.data + at),
                  in.power);
}

static TWI_COLD void copy_last_vector(void *vector, const char *source, int64_t bytes) {
  memset(vector, 0, V_BYTES);
  memcpy(vector, source, (size_t)bytes);
}

// The same where the array may end inside the vector.
TWI_INLINE vreal read_clipped(bool plain, reader in, int64_t at) {
  vreal last;
  if (TWI_UNLIKELY(at + LANES > in.count)) {
    const int64_t size = twi_dtype_size(in.dtype);
    copy_last_vector(&last, in.data + at * size, (in.count - at) * size);
    in.data = (const char *)&last;
    at = 0;
  }
  return read_vector(plain, in, at);
}

// Lane i of columns[j] is source[i * step + j]. Shuffles within 16 bytes are the cheap ones, so the
// loads put that much of each row in its place.
enum { COLUMNS = 16 / sizeof(real) };

TWI_INLINE void load_columns(vreal *columns, const real *source, int64_t step) {
  __extension__ typedef __int128 piece;
  typedef piece vpieces __attribute__((vector_size(V_BYTES)));
  vreal rows[4] = {{0}};
  UNROLLED for (int row = 0; row < COLUMNS; row++) {
    piece pieces[LANES / COLUMNS];
    UNROLLED for (int i = 0; i < LANES / COLUMNS; i++)
        memcpy(&pieces[i], source + (i * COLUMNS + row) * step, sizeof(piece));
#if V_BYTES == 64
    rows[row] = (vreal)(vpieces){pieces[0], pieces[1], pieces[2], pieces[3]};
#elif V_BYTES == 32
    rows[row] = (vreal)(vpieces){pieces[0], pieces[1]};
#else
    rows[row] = (vreal)(vpieces){pieces[0]};
#endif
  }
  exchange_runs(&rows[0], &rows[1], 1);
  if (COLUMNS == 4) {
    exchange_runs(&rows[2], &rows[3], 1);
    exchange_runs(&rows[0], &rows[2], 2);
    exchange_runs(&rows[1], &rows[3], 2);
  }
  UNROLLED for (int i = 0; i < COLUMNS; i++) columns[i] =
      rows[COLUMNS == 4 ? i / 2 + i % 2 * 2 : i];
}

// ---- Prefetching

// Memory idles while a loop works in the cache, unless that loop asks for what the next one needs.
// The range may run past an array, so it is not made of pointers.
enum { PREFETCHED_ELEMENTS = 1 << 16 };  // a smaller array is likely to be in cache already

typedef struct prefetcher {
  uintptr_t next;
  int64_t lines;  // for each step of the loop
} prefetcher;

TWI_INLINE void prefetch_step(prefetcher *ahead) {
  for (int64_t i = 0; i < ahead->lines; i++, ahead->next += TWI_CACHE_LINE)
    __builtin_prefetch((const void *)ahead->next);
}

// ---- Writing

static bool stores_reals(const twi_pooling_job *job) {
  return job->pooling->dtype == REAL_DTYPE && !job->adds;
}

TWI_INLINE void copy_results(real *target, const real *source, int64_t count) {
  if (count < LANES) {
    store_some(target, load_some(source, count), count);
    return;
  }
  for (int64_t i = 0; i < count - LANES; i += LANES) {
    prefetch_beyond(target + i, 4096);
    v_store(target + i, v_load(source + i));
  }
  v_store(target + count - LANES, v_load(source + count - LANES));
}

static void convert_results(const twi_pooling_job *job, int64_t at, const void *results,
                            tw_dtype dtype, int64_t count) {
  const int64_t size = twi_dtype_size(job->pooling->dtype);
  TWI_ISA(twi_transfer_row)((twi_row){job->target + at * size, size, job->pooling->dtype},
                            (twi_row){(char *)results, twi_dtype_size(dtype), dtype}, count,
                            job->adds ? TWI_ACCUMULATE : TWI_STORE);
}

TWI_INLINE void write_results(const twi_pooling_job *job, int64_t at, const real *results,
                              int64_t count) {
  if (stores_reals(job)) {
    copy_results((real *)job->target + at, results, count);
  } else {
    convert_results(job, at, results, REAL_DTYPE, count);
  }
}

// Records that maximum i is at origin + i * step + indices[i] in its plane. Up to `room` entries
// may be overwritten.
TWI_INLINE void write_record(const twi_pooling_job *job, int64_t at, const real *indices,
                             int64_t count, int64_t room, int64_t origin, int32_t step) {
  if (job->schedule->has_wide_record) {
    int64_t *record = (int64_t *)job->record + at;
    for (int64_t i = 0; i < count; i++)
      record[i] = indices[i] < NOWHERE ? origin + i * step + (int32_t)indices[i] : -1;
    return;
  }
  voffsets origins = lane_numbers() * (uint32_t)step + (uint32_t)origin;
  for (int64_t i = 0; i < count; i += LANES, origins += (uint32_t)(LANES * step)) {
    const vreal index = v_load(indices + i);
    const vmask is_found = (vmask)(index < NOWHERE);
    const voffsets offsets = (origins + (voffsets) __builtin_convertvector(
                                            (vreal)((vmask)index & is_found), vsigned_offsets)) |
                             ~__builtin_convertvector(is_found, voffsets);
    prefetch_beyond(job->record + 4 * (at + i), 2048);
    if (i + LANES <= room) {
      memcpy(job->record + 4 * (at + i), &offsets, sizeof offsets);
    } else {
      vu32 padded = {0};
      memcpy(&padded, &offsets, sizeof offsets);
      v_store_bits_partial(job->record + 4 * (at + i), padded, count - i);
    }
  }
}

// ---- Walking rows

// A row of the output or of the input, whose planes have `slices` by `rows` rows.
typedef struct row_cursor {
  int64_t plane, slice, row, slices, rows;
} row_cursor;

static row_cursor cursor_at(int64_t number, int64_t slices, int64_t rows) {
  if (!number) return (row_cursor){0, 0, 0, slices, rows};
  return (row_cursor){number / rows / slices, number / rows % slices, number % rows, slices, rows};
}

TWI_INLINE void next_row(row_cursor *cursor) {
  if (++cursor->row < cursor->rows) return;
  cursor->row = 0;
  if (++cursor->slice < cursor->slices) return;
  cursor->slice = 0;
  cursor->plane++;
}

// An item of a tiling: some columns of a block of rows.
typedef struct patch {
  int64_t row, end_row, column, end_column;
} patch;

static patch patch_of(const twi_tiling *tiling, int64_t item, int64_t all_columns) {
  const int64_t row = item / tiling->across * tiling->block_rows;
  const int64_t column = item % tiling->across * tiling->columns;
  return (patch){row, twi_min(row + tiling->block_rows, tiling->all_rows), column,
                 twi_min(column + tiling->columns, all_columns)};
}

// The factor of an average's divisor that a row of the output shares.
TWI_INLINE real row_divisor(const twi_pooling *p, int64_t slice, int64_t row) {
  return (real)twi_window_divisor(&p->axes[0], slice, p->counts_padding) *
         (real)twi_window_divisor(&p->axes[1], row, p->counts_padding);
}

// The methods' shared loops.
#include "ops/pooling/cpu/fold.inc"
#include "ops/pooling/cpu/lp.inc"

// The methods.
#include "ops/pooling/cpu/integers.inc"
#include "ops/pooling/cpu/pixels.inc"
#include "ops/pooling/cpu/planes.inc"
#include "ops/pooling/cpu/routing.inc"
#include "ops/pooling/cpu/rows.inc"
#include "ops/pooling/cpu/spreading.inc"
#include "ops/pooling/cpu/windows.inc"

tw_status FOR_REAL(twi_cpu_pooling)(twi_team *team, const twi_pooling_job *job) {
  const twi_pooling_schedule *schedule = job->schedule;
  twi_task *const tasks[] = {
      [TWI_BY_ROWS] = pool_rows,
      [TWI_BY_WINDOWS] = pool_windows,
      [TWI_BY_PIXELS] = schedule->pass == TWI_POOLING_BACKWARD ? collect_pixels : pool_pixels,
      [TWI_BY_PLANES] = pool_planes,
      [TWI_BY_SPREADING] = spread_gradients,
      [TWI_BY_ROUTING] = route_gradients,
      [TWI_AS_INTEGERS] = pool_integers,
  };
  for (int64_t item = job->items.begin; item < job->items.end; item += schedule->chunk)
    tasks[schedule->method]((void *)job, item, twi_min(item + schedule->chunk, job->items.end), 0);
  if (job->items.end) return TW_OK;
  return twi_parallel_for(team, schedule->items, schedule->chunk, tasks[schedule->method],
                          (void *)job);
}
