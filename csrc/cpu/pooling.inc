// What the pooling methods share, for one type `real`: reading terms, folding rows of them into one
// and writing results. The methods are included at the end.
#include "core/cast.h"
#include "cpu/pooling.h"
#include "cpu/row.h"

enum { LANES = V_BYTES / sizeof(real) };

// A constant wherever it is a parameter of an inlined function. ARGMAX is MAX with the `place` of
// each maximum: a small whole number, kept as a real so that it moves as the values do.
typedef enum reduction { SUM, MAX, ARGMAX } reduction;
#define NOWHERE ((real)INFINITY)

static reduction reduction_of(const twi_pooling_job *job) {
  if (job->pooling->type != TW_POOL_MAX) return SUM;
  return job->plan->pass == TWI_POOLING_RECORD ? ARGMAX : MAX;
}

TWI_INLINE real identity_of(reduction how) { return how == SUM ? 0 : (real)-INFINITY; }

TWI_INLINE vreal combine(reduction how, vreal total, vreal term) {
  return how == SUM ? total + term : v_max_or_nan(term, total);
}

TWI_INLINE vmask first_lanes(int64_t count) {
  return (vmask)(v_iota_i32() < (int32_t)(count * (V32_LANES / LANES)));
}

// Writes whole vectors, so `target` needs room for the last one.
TWI_INLINE void fill_vectors(real *target, real value, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) v_store(target + i, v_splat(value));
}

static char *worker_scratch(const twi_pooling_job *job, int32_t worker) {
  return job->scratch + worker * job->plan->worker_bytes;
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

// ---- Folding rows

// The rows to fold into one: `slices` groups of `rows`, at least one of each. A step is in
// elements, and a place is what that step adds to the place of a maximum.
typedef struct row_set {
  int64_t slices, slice_step, rows, row_step;
  real slice_place, row_place;
} row_set;

// Folds `count` vectors, a constant up to 4. They are adjacent, but that the last is `last` after
// the first. With `few` set there is one vector, of which only `few` lanes are data.
TWI_INLINE void fold_vectors(reduction how, bool plain, int count, int64_t few, real *values,
                             real *places, reader in, int64_t at, row_set set, int64_t last) {
  vreal total[4], best_place[4], slice_place = {0}, place = {0};
  for (int i = 0; i < count; i++) {
    const int64_t from = at + (i == count - 1 ? last : i * LANES);
    total[i] = few ? read_clipped(plain, in, from) : read_vector(plain, in, from);
    best_place[i] = place;
  }
  for (int64_t slices = set.slices, rows = set.rows - 1, row = at;;) {
    if (rows) {
      rows--;
      row += set.row_step;
      place += set.row_place;
    } else if (--slices) {
      rows = set.rows - 1;
      row = at += set.slice_step;
      place = slice_place += set.slice_place;
    } else {
      break;
    }
    for (int i = 0; i < count; i++) {
      const int64_t from = row + (i == count - 1 ? last : i * LANES);
      const vreal term = few ? read_clipped(plain, in, from) : read_vector(plain, in, from);
      if (how == ARGMAX) {
        const vmask beats = (vmask)(~(term <= total[i]) & (total[i] == total[i]));
        best_place[i] = v_select(beats, place, best_place[i]);
        total[i] = v_select(beats, term, total[i]);
      } else {
        total[i] = combine(how, total[i], term);
      }
    }
  }
  if (few) {
    total[0] = v_select(first_lanes(few), total[0], v_splat(identity_of(how)));
    best_place[0] = v_select(first_lanes(few), best_place[0], v_splat(NOWHERE));
  }
  for (int i = 0; i < count; i++) {
    const int64_t to = i == count - 1 ? last : i * LANES;
    v_store(values + to, total[i]);
    if (how == ARGMAX) v_store(places + to, best_place[i]);
  }
}

// values[i] is the reduction of element at + i of each row, for i below `length`, which is
// positive. If that is less than a vector, the rest of the vector gets the identity.
TWI_INLINE void fold_rows(reduction how, bool plain, real *values, real *places, reader in,
                          int64_t at, row_set set, int64_t length) {
  if (length < LANES) {
    if (length <= 0) __builtin_unreachable();
    fold_vectors(how, plain, 1, length, values, places, in, at, set, 0);
    return;
  }
  // A last vector that would overrun moves back, and folds some elements a second time.
  const int most = plain && how != ARGMAX ? 4 : 2;
  int64_t done = 0;
  for (; length - done > (most - 1) * LANES; done += most * LANES) {
    fold_vectors(how, plain, most, 0, values + done, places + done, in, at + done, set,
                 twi_min(most * LANES, length - done) - LANES);
  }
  const int64_t last = length - done - LANES;
  if (most == 4 && last > LANES) {
    fold_vectors(how, plain, 3, 0, values + done, places + done, in, at + done, set, last);
  } else if (most == 4 && last > 0) {
    fold_vectors(how, plain, 2, 0, values + done, places + done, in, at + done, set, last);
  } else if (last > -LANES) {
    fold_vectors(how, plain, 1, 0, values + done, places + done, in, at + done, set, last);
  }
}

// ---- Writing

static bool stores_reals(const twi_pooling_job *job) {
  return job->pooling->dtype == REAL_DTYPE && !job->adds;
}

// `source` has room for a whole vector.
TWI_INLINE void copy_reals(real *target, const real *source, int64_t count) {
  if (count < LANES) {
    v_store_partial(target, v_load(source), count);
    return;
  }
  for (int64_t i = 0; i < count - LANES; i += LANES) v_store(target + i, v_load(source + i));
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
    copy_reals((real *)job->target + at, results, count);
  } else {
    convert_results(job, at, results, REAL_DTYPE, count);
  }
}

// ---- Walking rows

// A row of the output or of the input, whose planes have `depths` by `heights` rows.
typedef struct row_cursor {
  int64_t plane, depth, height, depths, heights;
} row_cursor;

static row_cursor cursor_at(int64_t row, int64_t depths, int64_t heights) {
  if (!row) return (row_cursor){0, 0, 0, depths, heights};
  return (row_cursor){row / heights / depths, row / heights % depths, row % heights, depths,
                      heights};
}

TWI_INLINE void next_row(row_cursor *cursor) {
  if (++cursor->height < cursor->heights) return;
  cursor->height = 0;
  if (++cursor->depth < cursor->depths) return;
  cursor->depth = 0;
  cursor->plane++;
}

// The factor of an average's divisor that a row of the output shares.
TWI_INLINE real row_divisor(const twi_pooling *p, int64_t depth, int64_t height) {
  return (real)twi_window_divisor(&p->axes[0], depth, p->counts_padding) *
         (real)twi_window_divisor(&p->axes[1], height, p->counts_padding);
}

#include "cpu/pooling_routing.inc"
#include "cpu/pooling_rows.inc"
#include "cpu/pooling_spreading.inc"
#include "cpu/pooling_windows.inc"

tw_status TWI_ISA(POOLING_KERNEL)(twi_team *team, const twi_pooling_job *job) {
  const twi_pooling_plan *plan = job->plan;
  if (plan->method == TWI_BY_WINDOWS) return pool_by_windows(team, job);
  twi_task *task = plan->method == TWI_BY_ROWS      ? pool_blocks
                   : plan->method == TWI_BY_ROUTING ? route_items
                                                    : spread_blocks;
  return twi_parallel_for(team, plan->items, plan->chunk, task, (void *)job);
}
