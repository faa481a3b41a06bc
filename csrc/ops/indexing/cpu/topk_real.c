// The best k of each line. Its elements become keys: signed integers, of which the best is the
// largest. The maxima of a few groups of keys bound the k-th from below, so one more pass finds a
// short list of candidates, and only those are sorted.
#include "ops/indexing/cpu/topk.h"

#include <math.h>

#include "cpu/real.h"
#include "cpu/row.h"

#if REAL_BITS == 32
typedef int32_t key;
typedef vi32 vkey;
#define KEY_MAX INT32_MAX
#define KEY_DTYPE TW_INT32
#define v_places v_iota_i32
#else
typedef int64_t key;
typedef vi64 vkey;
#define KEY_MAX INT64_MAX
#define KEY_DTYPE TW_INT64
#define v_places v_iota_i64
#endif
#define KEY_MIN (-KEY_MAX - 1)

enum { RUN = 32 };  // entries that are ranked at once, before runs are merged

// Entries with equal keys are in the order of their places. There is room for a vector more.
typedef struct list {
  key *keys, *places;
} list;

TWI_INLINE vkey splat(key value) { return value + (vkey){0}; }
TWI_INLINE vkey load(const key *source) { return (vkey)v_load_bits(source); }
TWI_INLINE void store(key *target, vkey v) { v_store_bits(target, (vu32)v); }
TWI_INLINE vkey choose(vkey mask, vkey yes, vkey no) {
  return (vkey)v_select((vi32)mask, (vf32)yes, (vf32)no);
}

// The compiler makes one instruction of this, where there is one.
TWI_INLINE vkey larger(vkey a, vkey b) {
  for (int i = 0; i < LANES; i++) a[i] = a[i] > b[i] ? a[i] : b[i];
  return a;
}

TWI_INLINE key sum_lanes(vkey v) {
  UNROLLED for (int bytes = V_BYTES / 2; bytes >= REAL_BYTES; bytes /= 2) v +=
      (vkey)v_swap_runs((vf32)v, bytes);
  return v[0];
}

// ---- Keys

// Both zeros get one key, and all NaNs the largest.
TWI_INLINE vkey key_of_float(vkey bits) {
  const vkey size = bits & KEY_MAX, sign = bits >> (REAL_BITS - 1);
  return choose((vkey)(size > (vkey)v_splat((real)INFINITY)), splat(KEY_MAX), (size ^ sign) - sign);
}

TWI_INLINE vkey key_of(bool are_floats, vkey bits, key flip) {
  return (are_floats ? key_of_float(bits) : bits) ^ flip;
}

// Fills the last vector with KEY_MIN. Unless there are no `groups`, it deals a few vectors at a
// time to them in turn, and leaves their maxima.
TWI_INLINE void make_keys(bool are_floats, key *keys, const key *bits, int64_t count, key flip,
                          key *maxima, int64_t groups) {
  const int64_t whole = count & -(int64_t)LANES, dealt = count < 32 * groups ? LANES : 8 * LANES;
  vkey last = splat(KEY_MIN);
  if (whole < count) {
    const vkey rest = (vkey)load_some((const real *)bits + whole, count - whole);
    last = choose((vkey)(v_places() < (key)(count - whole)), key_of(are_floats, rest, flip), last);
  }
  store(keys + whole, last);
  for (int64_t i = 0; i < groups; i += LANES) store(maxima + i, i ? splat(KEY_MIN) : last);
  for (int64_t at = 0, group = 0; at < whole; group = group + LANES < groups ? group + LANES : 0) {
    vkey largest = groups ? load(maxima + group) : last;
    for (const int64_t end = twi_min(at + dealt, whole); at < end; at += LANES) {
      const vkey v = key_of(are_floats, load(bits + at), flip);
      store(keys + at, v);
      largest = larger(largest, v);
    }
    if (groups) store(maxima + group, largest);
  }
}

// ---- Choosing

// A bound that at least `k` of the keys reach, and that fewer than `k` pass unless exactly `k`
// reach it. It is found by bisection. The last vector must be filled with KEY_MIN.
static key find_bound(const key *keys, int64_t count, int64_t k) {
  key low = KEY_MIN, high = KEY_MAX;
  while (low < high) {
    const key middle = (low | high) - ((low ^ high) >> 1);  // rounded up
    vkey reached = {0};
    for (int64_t i = 0; i < count; i += LANES) reached -= (vkey)(load(keys + i) >= middle);
    const key total = sum_lanes(reached);
    if (total == k) return middle;
    low = total > k ? middle : low;
    high = total > k ? high : middle - 1;
  }
  return low;
}

// Lists, in place, the keys of a line that pass the bound and the first `k` or so that equal it.
static int64_t keep_candidates(list l, int64_t length, key bound, int64_t k) {
  const bool is_sparse = length > 8 * LANES * k;
  int64_t kept = 0;
  for (int64_t at = 0; at < length; at += LANES) {
    for (; is_sparse && at + 5 * LANES <= length; at += 4 * LANES) {
      const key *next = l.keys + at;
      const vkey largest = larger(larger(load(next), load(next + LANES)),
                                  larger(load(next + 2 * LANES), load(next + 3 * LANES)));
      if (v_any((vi32)(largest >= bound))) break;
    }
    if (!v_any((vi32)(load(l.keys + at) >= bound))) continue;
    const int64_t lanes = twi_min(length - at, LANES);
    for (int64_t i = at; i < at + lanes; i++) {
      const key value = l.keys[i];
      l.keys[kept] = value;
      l.places[kept] = (key)i;
      kept += value >= bound;
    }
    // From now on a key that only equals the bound would lose to k earlier ones.
    if (kept >= k && k) {
      if (bound == KEY_MAX) break;
      bound++;
      k = 0;
    }
  }
  return kept;
}

// Leaves exactly the best `k` of the entries.
static void keep_best(list l, int64_t count, int64_t k) {
  store(l.keys + count, splat(KEY_MIN));
  const key bound = find_bound(l.keys, count, k);
  int64_t ties = k;
  for (int64_t i = 0; i < count; i++) ties -= l.keys[i] > bound;
  for (int64_t i = 0, kept = 0; i < count; i++) {
    const key value = l.keys[i];
    l.keys[kept] = value;
    l.places[kept] = l.places[i];
    kept += (value > bound) | ((value == bound) & (ties > 0));
    ties -= value == bound;
  }
}

// For a short line. Returns a list of the one place.
static const key *first_largest(list l, int64_t length) {
  key largest = l.keys[0], place = 0;
  for (key i = 1; i < length; i++) {
    place ^= (place ^ i) & -(key)(l.keys[i] > largest);  // a branch here would be a guess
    largest = l.keys[i] > largest ? l.keys[i] : largest;
  }
  l.places[0] = place;
  return l.places;
}

// ---- Sorting

// Counts, for each entry, those that come before it. That takes no branch on any key.
static void sort_by_rank(list to, list from, int64_t count) {
  for (int64_t first = 0; first < count; first += LANES) {
    const vkey own = load(from.keys + first);
    const int64_t end = twi_min(first + LANES, count);
    vkey ranks = {0};
    for (int64_t i = 0; i < first; i++) ranks -= (vkey)(from.keys[i] >= own);
    for (int64_t i = first; i < end; i++)
      ranks -= (vkey)(from.keys[i] == own) & (vkey)(v_places() > (key)(i - first));
    for (int64_t i = first; i < count; i++) ranks -= (vkey)(from.keys[i] > own);
    key lanes[LANES];
    store(lanes, ranks);
    for (int64_t i = first; i < end; i++) {
      to.keys[lanes[i - first]] = from.keys[i];
      to.places[lanes[i - first]] = from.places[i];
    }
  }
}

static void merge(list to, list from, int64_t first, int64_t middle, int64_t end) {
  int64_t left = first, right = middle, at = first;
  for (; left < middle && right < end; at++) {
    const bool takes_right = from.keys[right] > from.keys[left];
    const int64_t taken = takes_right ? right : left;
    to.keys[at] = from.keys[taken];
    to.places[at] = from.places[taken];
    right += takes_right;
    left += !takes_right;
  }
  const int64_t rest = left < middle ? left : right;
  memcpy(to.keys + at, from.keys + rest, (size_t)(end - at) * sizeof(key));
  memcpy(to.places + at, from.places + rest, (size_t)(end - at) * sizeof(key));
}

// Returns the sorted places, which are in one of the two lists.
static const key *sort(list from, list to, int64_t count) {
  int64_t run = count <= TWI_RANKED ? TWI_RANKED : RUN;
  for (int64_t at = 0; at < count; at += run) {
    sort_by_rank((list){to.keys + at, to.places + at}, (list){from.keys + at, from.places + at},
                 twi_min(run, count - at));
  }
  for (; run < count; run *= 2) {
    const list sorted = to;
    to = from;
    from = sorted;
    for (int64_t at = 0; at < count; at += 2 * run)
      merge(to, from, at, twi_min(at + run, count), twi_min(at + 2 * run, count));
  }
  return to.places;
}

// ---- Lines

typedef struct topk_job {
  const twi_along *along;
  const twi_array *data;
  int64_t steps[3], *indices;
  char *scratch;
  tw_dtype wide;  // what the elements are converted to, for their bits to be as wide as a key
  key flip;       // turns those bits, or a float's key, into the key
} topk_job;

// `bits` are the line's elements in the wide dtype. They may be where the keys will be.
static const key *best_of_line(const topk_job *job, const key *bits, list l, list spare) {
  const int64_t length = job->along->table.length, k = job->along->count;
  const int64_t wanted = (2 * k + LANES - 1) & -(int64_t)LANES;
  const int64_t groups = length > RUN && length >= 2 * wanted ? wanted : 0;
  if (job->wide == REAL_DTYPE) {
    make_keys(true, l.keys, bits, length, job->flip, l.places, groups);
  } else {
    make_keys(false, l.keys, bits, length, job->flip, l.places, groups);
  }
  if (k == 1 && !groups) return first_largest(l, length);
  int64_t count = length;
  if (groups) {
    count = keep_candidates(l, length, find_bound(l.places, groups, k), k);
  } else {
    for (int64_t i = 0; i < length; i += LANES) store(l.places + i, v_places() + (key)i);
  }
  if (count > twi_max(k, twi_min(2 * k + RUN, TWI_RANKED))) {
    keep_best(l, count, k);
    count = k;
  }
  return sort(l, spare, count);
}

static void widen(const topk_job *job, key *bits, char *elements, int64_t count) {
  TWI_ISA(twi_transfer_row)((twi_row){(char *)bits, sizeof(key), job->wide},
                            (twi_row){elements, job->steps[1], job->data->dtype}, count, TWI_STORE);
}

static void topk_lines(void *argument, int64_t begin, int64_t end, int32_t worker) {
  const topk_job *job = argument;
  const twi_along *along = job->along;
  const int64_t k = along->count, inner = along->table.inner;
  const int64_t room = twi_list_room(along->table.length);
  key *memory = (key *)(job->scratch + worker * twi_topk_worker_bytes(along, job->data->dtype));
  const list l = {memory, memory + room};
  const list spare = {memory + 2 * room, memory + 2 * room + twi_list_room(twi_max(k, TWI_RANKED))};
  const int64_t length = along->table.length;
  const bool is_wide = job->data->dtype == job->wide && job->steps[1] == sizeof(key);
  // Short lines that follow each other are widened several at a time.
  const bool are_joined = !is_wide && inner == 1 && !job->data->strides && length <= RUN;
  key widened[TWI_BLOCK];
  int64_t used = 0, ready = 0;
  for (int64_t outer = begin / inner, column = begin % inner; begin < end; begin++) {
    char *line = job->data->data + outer * job->steps[0] + column * job->steps[2];
    const key *bits = is_wide ? (const key *)line : l.keys;
    if (are_joined) {
      if (used == ready) {
        used = 0;
        ready = twi_min(TWI_BLOCK / length, end - begin) * length;
        widen(job, widened, line, ready);
      }
      bits = widened + used;
      used += length;
    } else if (!is_wide) {
      widen(job, l.keys, line, length);
    }
    const key *places = best_of_line(job, bits, l, spare);
    int64_t *indices = job->indices + outer * k * inner + column;
    for (int64_t i = 0; i < k; i++) indices[i * inner] = places[i];
    if (++column == inner) column = 0, outer++;
  }
}

tw_status FOR_REAL(twi_cpu_topk)(twi_team *team, const twi_along *along, const twi_array *data,
                                 bool ascends, int64_t *indices, char *scratch) {
  const bool is_unsigned = data->dtype == (KEY_DTYPE | TWI_CODE_UINT);
  topk_job job = {.along = along, .data = data, .indices = indices, .scratch = scratch};
  job.wide = twi_is_float(data->dtype) ? REAL_DTYPE : is_unsigned ? data->dtype : KEY_DTYPE;
  job.flip = (is_unsigned ? KEY_MIN : 0) ^ -(key)ascends;
  twi_along_steps(along, data, job.steps);
  return twi_parallel_for(team, along->table.outer * along->table.inner, twi_topk_chunk(along),
                          topk_lines, &job);
}
