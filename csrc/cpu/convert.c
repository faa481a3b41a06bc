// Contiguous conversion and addition, for every dtype. The compiler vectorises the loops over
// base/cast.h; only float16, which has instructions of its own, and one slow pair are written out.
#include "base/cast.h"
#include "cpu/row.h"
#include "cpu/simd.h"

#define EACH_FULL_DTYPE(X) \
  X(TW_BOOL)               \
  X(TW_INT8)               \
  X(TW_UINT8)              \
  X(TW_INT16)              \
  X(TW_UINT16) X(TW_INT32) X(TW_UINT32) X(TW_INT64) X(TW_UINT64) X(TW_FLOAT32) X(TW_FLOAT64)

TWI_INLINE void cast_loop(char *target, tw_dtype to, const char *source, tw_dtype from,
                          int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; i++) {
    twi_cast(target + i * twi_dtype_size(to), to, source + i * twi_dtype_size(from), from);
  }
}

TWI_INLINE void cast_from(tw_dtype from, char *target, tw_dtype to, const char *source,
                          int64_t count) {
#define CASE(dtype) \
  case dtype: cast_loop(target, dtype, source, from, count); break;
  switch (to) {
    EACH_FULL_DTYPE(CASE)
    default: cast_loop(target, TWI_ODD_FLOAT32, source, from, count);
  }
#undef CASE
}

static void cast_full(char *target, tw_dtype to, const char *source, tw_dtype from, int64_t count) {
#define CASE(dtype) \
  case dtype: cast_from(dtype, target, to, source, count); break;
  switch (from) {
    EACH_FULL_DTYPE(CASE)
    default: break;
  }
#undef CASE
}

// Compilers make slow work of clamping doubles and narrowing them in one loop.
static void narrow_doubles(char *target, tw_dtype to, const char *source, int64_t count) {
  typedef int32_t vwords __attribute__((vector_size(V_BYTES / 2)));
  const vf64 lowest = v_splat((double)twi_integer_lowest(to));
  const vf64 highest = v_splat(twi_integer_end(to) - 1);
  _Alignas(V_BYTES) int32_t words[TWI_BLOCK];
  const int64_t size = twi_dtype_size(to), whole = count & -(int64_t)V64_LANES;
  for (int64_t done = 0; done < whole; done += TWI_BLOCK) {
    const int64_t n = twi_min(TWI_BLOCK, whole - done);
    for (int64_t i = 0; i < n; i += V64_LANES) {
      const vf64 x = (vf64)v_load_bits(source + 8 * (done + i));
      const vf64 safe = v_min(v_max((vf64)((vi64)x & (vi64)(x == x)), lowest), highest);
      const vwords converted = __builtin_convertvector(safe, vwords);
      memcpy(words + i, &converted, sizeof converted);
    }
    cast_full(target + done * size, to, (const char *)words, TW_INT32, n);
  }
  cast_full(target + whole * size, to, source + 8 * whole, TW_FLOAT64, count - whole);
}

static void widen(char *floats, const char *halves, tw_dtype from, int64_t count) {
  if (from == TW_BFLOAT16) {
    cast_loop(floats, TW_FLOAT32, halves, TW_BFLOAT16, count);
    return;
  }
  int64_t i = 0;
  for (; i + V32_LANES <= count; i += V32_LANES) {
    v_store_bits(floats + 4 * i, (vu32)v_from_float16(v_load_halves(halves + 2 * i)));
  }
  for (; i < count; i++) twi_cast(floats + 4 * i, TW_FLOAT32, halves + 2 * i, TW_FLOAT16);
}

static void narrow(char *halves, tw_dtype to, const char *floats, int64_t count) {
  if (to == TW_BFLOAT16) {
    cast_loop(halves, TW_BFLOAT16, floats, TW_FLOAT32, count);
    return;
  }
  int64_t i = 0;
  for (; i + V32_LANES <= count; i += V32_LANES) {
    v_store_halves(halves + 2 * i, v_to_float16((vf32)v_load_bits(floats + 4 * i)));
  }
  for (; i < count; i++) twi_cast(halves + 2 * i, TW_FLOAT16, floats + 4 * i, TW_FLOAT32);
}

// float32 holds every half float exactly, and rounding to odd keeps the way back exact too.
static void convert_through_float(char *target, tw_dtype to, const char *source, tw_dtype from,
                                  int64_t count) {
  _Alignas(V_BYTES) char floats[TWI_BLOCK * sizeof(float)];
  for (int64_t done = 0; done < count; done += TWI_BLOCK) {
    const int64_t n = twi_min(TWI_BLOCK, count - done);
    const char *in = source + done * twi_dtype_size(from);
    char *out = target + done * twi_dtype_size(to);
    if (twi_is_half(from)) {
      widen(floats, in, from, n);
    } else {
      cast_full(floats, TWI_ODD_FLOAT32, in, from, n);
    }
    if (twi_is_half(to)) {
      narrow(out, to, floats, n);
    } else {
      cast_full(out, to, floats, TW_FLOAT32, n);
    }
  }
}

// memcpy may use `rep movsb`, which Zen 3 runs over ten times slower when the target lies a few
// bytes past the source within a page. Neighbouring allocations often do. Going backwards avoids
// the clash.
static void copy_bytes(char *target, const char *source, int64_t bytes) {
  const uintptr_t lead = ((uintptr_t)target - (uintptr_t)source) % 4096;
  if (bytes < 2048 || lead == 0 || lead >= 32) {
    memcpy(target, source, (size_t)bytes);
    return;
  }
  v_store_bits(target + bytes - V_BYTES, v_load_bits(source + bytes - V_BYTES));
  int64_t end = bytes - (int64_t)((uintptr_t)(target + bytes) % V_BYTES);
#pragma GCC unroll 4
  for (; end >= V_BYTES; end -= V_BYTES)
    v_store_bits(target + end - V_BYTES, v_load_bits(source + end - V_BYTES));
  v_store_bits(target, v_load_bits(source));
}

void TWI_ISA(twi_convert_row)(void *target, tw_dtype to, const void *source, tw_dtype from,
                              int64_t count) {
  if (to == from) {
    if (target != source) copy_bytes(target, source, count * twi_dtype_size(to));
  } else if (from == TW_FLOAT64 && twi_is_integer(to) && twi_dtype_bits(to) < 32) {
    narrow_doubles(target, to, source, count);
  } else if (!twi_is_half(to) && !twi_is_half(from)) {
    cast_full(target, to, source, from, count);
  } else if (to == TW_FLOAT32) {
    widen(target, source, from, count);
  } else if (from == TW_FLOAT32) {
    narrow(target, to, source, count);
  } else {
    convert_through_float(target, to, source, from, count);
  }
}

TWI_INLINE void add_loop(char *target, const char *source, tw_dtype dtype, int64_t count) {
  const int64_t size = twi_dtype_size(dtype);
#pragma omp simd
  for (int64_t i = 0; i < count; i++) twi_accumulate(target + i * size, source + i * size, dtype);
}

static void add_float16(char *target, const char *source, int64_t count) {
  int64_t i = 0;
  for (; i + V32_LANES <= count; i += V32_LANES) {
    const vf32 sum = v_from_float16(v_load_halves(target + 2 * i)) +
                     v_from_float16(v_load_halves(source + 2 * i));
    v_store_halves(target + 2 * i, v_to_float16(sum));
  }
  for (; i < count; i++) twi_accumulate(target + 2 * i, source + 2 * i, TW_FLOAT16);
}

void TWI_ISA(twi_add_row)(void *target, const void *source, tw_dtype dtype, int64_t count) {
#define CASE(known) \
  case known: add_loop(target, source, known, count); break;
  switch (dtype) {
    EACH_FULL_DTYPE(CASE)
    CASE(TW_BFLOAT16)
    default: add_float16(target, source, count);
  }
#undef CASE
}
