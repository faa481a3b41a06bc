#include "ops/indexing/cpu/runs.h"

#include "base/cast.h"
#include "cpu/simd.h"

enum { LOOK_AHEAD = 4 };  // runs, since the processor cannot guess where the next one is

// Run i of the target, which starts to[i] bytes into it, gets the one from[i] bytes into the
// source.
typedef struct moves {
  char *target;
  const char *source;
  const int64_t *to, *from;
  int64_t count;
} moves;

// For runs of `unit` to twice `unit` bytes, as one or two moves of that constant size.
TWI_INLINE void copy_short(int64_t unit, moves m, int64_t bytes) {
  if (bytes == unit) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < m.count; i++)
      memcpy(m.target + m.to[i], m.source + m.from[i], (size_t)unit);
    return;
  }
  for (int64_t i = 0; i < m.count; i++) {
    char *to = m.target + m.to[i];
    const char *from = m.source + m.from[i];
    memcpy(to, from, (size_t)unit);
    memcpy(to + bytes - unit, from + bytes - unit, (size_t)unit);
  }
}

TWI_INLINE void look_ahead(moves m, int64_t i, int64_t bytes) {
  if (i + LOOK_AHEAD >= m.count) return;
  for (int64_t at = 0; at < twi_min(bytes, 8 * TWI_CACHE_LINE); at += TWI_CACHE_LINE) {
    __builtin_prefetch(m.source + m.from[i + LOOK_AHEAD] + at);
    __builtin_prefetch(m.target + m.to[i + LOOK_AHEAD] + at);
  }
}

static void copy_runs(moves m, int64_t bytes) {
  switch (63 - __builtin_clzll((uint64_t)bytes)) {
    case 0: copy_short(1, m, 1); return;
    case 1: copy_short(2, m, bytes); return;
    case 2: copy_short(4, m, bytes); return;
    case 3: copy_short(8, m, bytes); return;
    case 4: copy_short(16, m, bytes); return;
    case 5: copy_short(32, m, bytes); return;
    default: break;
  }
  for (int64_t i = 0; i < m.count; i++) {
    char *to = m.target + m.to[i];
    const char *from = m.source + m.from[i];
    look_ahead(m, i, bytes);
    // Between the first vector and the last, no store straddles two cache lines.
    v_store_bits(to, v_load_bits(from));
    for (int64_t at = V_BYTES - (int64_t)((uintptr_t)to % V_BYTES); at < bytes - V_BYTES;
         at += V_BYTES)
      v_store_bits(to + at, v_load_bits(from + at));
    v_store_bits(to + bytes - V_BYTES, v_load_bits(from + bytes - V_BYTES));
  }
}

TWI_INLINE void add_elements(tw_dtype to, tw_dtype from, moves m) {
  for (int64_t i = 0; i < m.count; i++) {
    uint64_t term;
    twi_cast(&term, to, m.source + m.from[i], from);
    twi_accumulate(m.target + m.to[i], &term, to);
  }
}

// False if the dtypes are not among those that counts and gradients usually have.
static bool add_common_elements(tw_dtype to, tw_dtype from, moves m) {
  if (to == TW_FLOAT64 && from == TW_FLOAT32) {
    add_elements(TW_FLOAT64, TW_FLOAT32, m);
    return true;
  }
  switch (to == from ? to : TW_NO_DTYPE) {
    case TW_FLOAT16: add_elements(TW_FLOAT16, TW_FLOAT16, m); return true;
    case TW_BFLOAT16: add_elements(TW_BFLOAT16, TW_BFLOAT16, m); return true;
    case TW_FLOAT32: add_elements(TW_FLOAT32, TW_FLOAT32, m); return true;
    case TW_FLOAT64: add_elements(TW_FLOAT64, TW_FLOAT64, m); return true;
    case TW_INT32: add_elements(TW_INT32, TW_INT32, m); return true;
    case TW_INT64: add_elements(TW_INT64, TW_INT64, m); return true;
    default: return false;
  }
}

TWI_INLINE void add_floats_to_doubles(double *restrict sums, const char *terms, int64_t count) {
  for (int64_t i = 0; i < count; i++) sums[i] += twi_load_f32(terms + i * (int64_t)sizeof(float));
}

// Converting a short run costs far more than its elements, so many are listed in a buffer and
// converted together. Half floats on their way into sums stop at float32, which is added directly.
static void move_converted(twi_row target, const int64_t *to, twi_row source, const int64_t *from,
                           int64_t count, int64_t length, bool adds) {
  enum { ROOM = 2 * TWI_BLOCK };
  _Alignas(TWI_CACHE_LINE) char gathered[ROOM * 8], converted[ROOM * 8];
  const tw_dtype dtype =
      adds && target.dtype == TW_FLOAT64 && twi_is_half(source.dtype) ? TW_FLOAT32 : target.dtype;
  const int64_t size = twi_dtype_size(dtype), most = twi_min(ROOM / length, TWI_BLOCK);
  int64_t places[TWI_BLOCK];
  for (int64_t first = 0; first < count; first += most) {
    const int64_t runs = twi_min(most, count - first);
    twi_list_offsets(places, length * source.step, 0, runs);
    copy_runs((moves){gathered, source.data, places, from + first, runs}, length * source.step);
    TWI_ISA(twi_convert_row)(converted, dtype, gathered, source.dtype, runs * length);
    twi_list_offsets(places, length * size, 0, runs);
    TWI_ISA(twi_move_runs)(target, to + first, (twi_row){converted, size, dtype}, places, runs,
                           length, adds);
  }
}

void TWI_ISA(twi_move_runs)(twi_row target, const int64_t *to, twi_row source, const int64_t *from,
                            int64_t count, int64_t length, bool adds) {
  const moves m = {target.data, source.data, to, from, count};
  const int64_t size = twi_dtype_size(target.dtype);
  const bool is_plain = target.dtype == source.dtype && target.step == size && source.step == size;
  if (is_plain && !adds) {
    copy_runs(m, length * size);
    return;
  }
  if (adds && length == 1 && add_common_elements(target.dtype, source.dtype, m)) return;
  const bool widens = adds && target.dtype == TW_FLOAT64 && source.dtype == TW_FLOAT32 &&
                      target.step == size && source.step == sizeof(float);
  if (!widens && target.dtype != source.dtype && length <= TWI_BLOCK / 2 &&
      source.step == twi_dtype_size(source.dtype)) {
    move_converted(target, to, source, from, count, length, adds);
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    if (widens) {
      look_ahead(m, i, length * source.step);
      add_floats_to_doubles((double *)(target.data + to[i]), source.data + from[i], length);
    } else if (is_plain) {
      look_ahead(m, i, length * size);
      TWI_ISA(twi_add_row)(target.data + to[i], source.data + from[i], target.dtype, length);
    } else {
      TWI_ISA(twi_transfer_row)((twi_row){target.data + to[i], target.step, target.dtype},
                                (twi_row){source.data + from[i], source.step, source.dtype}, length,
                                adds ? TWI_ACCUMULATE : TWI_STORE);
    }
  }
}
