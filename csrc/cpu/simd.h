// The vector vocabulary that kernels are written in, and the only place for vector intrinsics.
//
// The types are GCC/Clang vectors, so + - * / & | << >> and comparisons work on them. Each
// primitive has a portable form, which the baseline build uses. Nothing needs alignment but
// v_stream.
#pragma once

#include <string.h>

#include "base/half.h"

#if defined(__AVX512F__)
#define TWI_SIMD_AVX512
#define V_BYTES 64
#define V_REGISTERS 32
#elif defined(TWI_PORTABLE_64_BYTES)  // tests the AVX-512 build's logic on any processor
#define V_BYTES 64
#define V_REGISTERS 32
#elif defined(__AVX2__) && defined(TWI_USE_INTRINSICS)
#define TWI_SIMD_AVX2
#define V_BYTES 32
#define V_REGISTERS 16
#elif defined(__aarch64__)
#ifdef TWI_USE_INTRINSICS
#define TWI_SIMD_NEON
#endif
#define V_BYTES 16
#define V_REGISTERS 32
#else
#define V_BYTES 16
#define V_REGISTERS 16
#endif

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(TWI_SIMD_NEON)
#include <arm_neon.h>
#endif

enum { V32_LANES = V_BYTES / 4, V64_LANES = V_BYTES / 8 };

typedef float vf32 __attribute__((vector_size(V_BYTES)));
typedef double vf64 __attribute__((vector_size(V_BYTES)));
typedef int32_t vi32 __attribute__((vector_size(V_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(V_BYTES)));
typedef int64_t vi64 __attribute__((vector_size(V_BYTES)));
typedef uint64_t vu64 __attribute__((vector_size(V_BYTES)));
typedef uint16_t vhalf __attribute__((vector_size(V_BYTES / 2)));  // one per 32-bit lane

// V_EACH32(f) is f(0), f(1), ... for each 32-bit lane; V_EACH64 likewise.
#define V_EACH_OF_2(f) f(0), f(1)
#define V_EACH_OF_4(f) V_EACH_OF_2(f), f(2), f(3)
#define V_EACH_OF_8(f) V_EACH_OF_4(f), f(4), f(5), f(6), f(7)
#define V_EACH_OF_16(f) V_EACH_OF_8(f), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#if V_BYTES == 64
#define V_EACH32 V_EACH_OF_16
#define V_EACH64 V_EACH_OF_8
#elif V_BYTES == 32
#define V_EACH32 V_EACH_OF_8
#define V_EACH64 V_EACH_OF_4
#else
#define V_EACH32 V_EACH_OF_4
#define V_EACH64 V_EACH_OF_2
#endif

// Lane i of the result is lane index(i) of a followed by b; `index` is a macro.
#ifdef __clang__
#define V_SHUFFLE32(a, b, index) __builtin_shufflevector(a, b, V_EACH32(index))
#define V_SHUFFLE64(a, b, index) __builtin_shufflevector(a, b, V_EACH64(index))
#else
#define V_SHUFFLE32(a, b, index) __builtin_shuffle(a, b, (vi32){V_EACH32(index)})
#define V_SHUFFLE64(a, b, index) __builtin_shuffle(a, b, (vi64){V_EACH64(index)})
#endif

#define V_LANE_INDEX(i) i
TWI_INLINE vi32 v_iota_i32(void) { return (vi32){V_EACH32(V_LANE_INDEX)}; }
TWI_INLINE vi64 v_iota_i64(void) { return (vi64){V_EACH64(V_LANE_INDEX)}; }

// Subtracting zero keeps the sign of -0.0, which adding it would lose.
TWI_INLINE vf32 v_splat_f32(float value) { return value - (vf32){0}; }
TWI_INLINE vf64 v_splat_f64(double value) { return value - (vf64){0}; }
TWI_INLINE vu32 v_splat_u32(uint32_t value) { return value + (vu32){0}; }
TWI_INLINE vu64 v_splat_u64(uint64_t value) { return value + (vu64){0}; }

// ---- Loads and stores

TWI_INLINE vu32 v_load_bits(const void *source) {
  vu32 bits;
  memcpy(&bits, source, sizeof bits);
  return bits;
}

TWI_INLINE void v_store_bits(void *target, vu32 bits) { memcpy(target, &bits, sizeof bits); }

// The first `lanes` 32-bit lanes, from none to all, and zeros after them. Touches no other memory.
TWI_INLINE vu32 v_load_bits_partial(const void *source, int64_t lanes) {
#if defined(TWI_SIMD_AVX512)
  return (vu32)_mm512_maskz_loadu_epi32((__mmask16)((1u << lanes) - 1), source);
#elif defined(TWI_SIMD_AVX2)
  return (vu32)_mm256_maskload_ps(source, (__m256i)(v_iota_i32() < (int32_t)lanes));
#else
  vu32 bits = {0};
  for (int i = 0; i < V32_LANES; i++) {
    uint32_t lane = 0;
    if (i < lanes) memcpy(&lane, (const char *)source + 4 * i, 4);
    bits[i] = lane;
  }
  return bits;
#endif
}

TWI_INLINE void v_store_bits_partial(void *target, vu32 bits, int64_t lanes) {
#if defined(TWI_SIMD_AVX512)
  _mm512_mask_storeu_epi32(target, (__mmask16)((1u << lanes) - 1), (__m512i)bits);
#else
  // AVX2's masked store takes over forty cycles on AMD processors.
  char *to = target;
  const char *from = (const char *)&bits;
#pragma GCC unroll 5
  for (int run = V32_LANES; run; run /= 2) {
    if (!(lanes & run)) continue;
    memcpy(to, from, (size_t)run * 4);
    to += run * 4;
    from += run * 4;
  }
#endif
}

// The sum may lie past any array, so it is not pointer arithmetic.
TWI_INLINE void prefetch_beyond(const void *address, int64_t bytes) {
  __builtin_prefetch((const void *)((uintptr_t)address + (uintptr_t)bytes));
}

// A store that bypasses the cache, to an address aligned to V_BYTES. End a run of them with
// v_stream_fence, before another thread may read.
TWI_INLINE void v_stream(void *target, vu32 bits) {
#if defined(TWI_SIMD_AVX512)
  _mm512_stream_si512(target, (__m512i)bits);
#elif defined(TWI_SIMD_AVX2)
  _mm256_stream_si256(target, (__m256i)bits);
#elif defined(__x86_64__) && V_BYTES == 16
  _mm_stream_si128(target, (__m128i)bits);
#else
  *(vu32 *)target = bits;
#endif
}

// The same where the address is only a multiple of 16, as malloc's are.
TWI_INLINE void v_stream_by_16(void *target, vu32 bits) {
#if defined(__x86_64__)
  const union {
    vu32 whole;
    __m128i pieces[V_BYTES / 16];
  } v = {bits};
#pragma GCC unroll 4
  for (int64_t i = 0; i < V_BYTES / 16; i++) _mm_stream_si128((__m128i *)target + i, v.pieces[i]);
#else
  v_store_bits(target, bits);
#endif
}

TWI_INLINE void v_stream_fence(void) {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

TWI_INLINE vf32 v_load_f32(const float *source) { return (vf32)v_load_bits(source); }
TWI_INLINE vf64 v_load_f64(const double *source) { return (vf64)v_load_bits(source); }
TWI_INLINE void v_store_f32(float *target, vf32 v) { v_store_bits(target, (vu32)v); }
TWI_INLINE void v_store_f64(double *target, vf64 v) { v_store_bits(target, (vu32)v); }
TWI_INLINE vf32 v_load_partial_f32(const float *source, int64_t n) {
  return (vf32)v_load_bits_partial(source, n);
}
TWI_INLINE vf64 v_load_partial_f64(const double *source, int64_t n) {
  return (vf64)v_load_bits_partial(source, 2 * n);
}
TWI_INLINE void v_store_partial_f32(float *target, vf32 v, int64_t n) {
  v_store_bits_partial(target, (vu32)v, n);
}
TWI_INLINE void v_store_partial_f64(double *target, vf64 v, int64_t n) {
  v_store_bits_partial(target, (vu32)v, 2 * n);
}

// ---- Half floats

TWI_INLINE vf32 v_from_float16(vhalf halves) {
#if defined(TWI_SIMD_AVX512)
  return (vf32)_mm512_cvtph_ps((__m256i)halves);
#elif defined(TWI_SIMD_AVX2)
  return (vf32)_mm256_cvtph_ps((__m128i)halves);
#elif defined(TWI_SIMD_NEON)
  return (vf32)vcvt_f32_f16((float16x4_t)halves);
#else
  vf32 values = {0};
  for (int i = 0; i < V32_LANES; i++) values[i] = twi_float16_to_float(halves[i]);
  return values;
#endif
}

TWI_INLINE vhalf v_to_float16(vf32 values) {
#if defined(TWI_SIMD_AVX512)
  return (vhalf)_mm512_cvtps_ph((__m512)values, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(TWI_SIMD_AVX2)
  return (vhalf)_mm256_cvtps_ph((__m256)values, _MM_FROUND_TO_NEAREST_INT);
#elif defined(TWI_SIMD_NEON)
  return (vhalf)vcvt_f16_f32((float32x4_t)values);
#else
  vhalf halves = {0};
  for (int i = 0; i < V32_LANES; i++) halves[i] = twi_float_to_float16(values[i]);
  return halves;
#endif
}

TWI_INLINE vf32 v_from_bfloat16(vhalf halves) {
#if defined(TWI_SIMD_AVX2)
  return (vf32)((vu32)_mm256_cvtepu16_epi32((__m128i)halves) << 16);
#else
  return (vf32)(__builtin_convertvector(halves, vu32) << 16);
#endif
}

TWI_INLINE vhalf v_load_halves(const void *source) {
  vhalf halves;
  memcpy(&halves, source, sizeof halves);
  return halves;
}

TWI_INLINE void v_store_halves(void *target, vhalf halves) {
  memcpy(target, &halves, sizeof halves);
}

TWI_INLINE vu32 v_join_halves(vhalf first, vhalf second) {
#if defined(TWI_SIMD_AVX512)
  return (vu32)_mm512_inserti64x4(_mm512_castsi256_si512((__m256i)first), (__m256i)second, 1);
#elif defined(TWI_SIMD_AVX2)
  return (vu32)_mm256_set_m128i((__m128i)second, (__m128i)first);
#else
  const vhalf both[] = {first, second};
  return v_load_bits(both);
#endif
}

// ---- Arithmetic

// a * b + c: fused, except in the x86-64 baseline, which has no such instruction.
TWI_INLINE vf32 v_fma_f32(vf32 a, vf32 b, vf32 c) {
#if defined(TWI_SIMD_AVX512)
  return (vf32)_mm512_fmadd_ps((__m512)a, (__m512)b, (__m512)c);
#elif defined(TWI_SIMD_AVX2)
  return (vf32)_mm256_fmadd_ps((__m256)a, (__m256)b, (__m256)c);
#elif defined(TWI_SIMD_NEON)
  return (vf32)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
#else
  return a * b + c;
#endif
}

TWI_INLINE vf64 v_fma_f64(vf64 a, vf64 b, vf64 c) {
#if defined(TWI_SIMD_AVX512)
  return (vf64)_mm512_fmadd_pd((__m512d)a, (__m512d)b, (__m512d)c);
#elif defined(TWI_SIMD_AVX2)
  return (vf64)_mm256_fmadd_pd((__m256d)a, (__m256d)b, (__m256d)c);
#elif defined(TWI_SIMD_NEON)
  return (vf64)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
#else
  return a * b + c;
#endif
}

// The 64-bit products of the low halves of each 64-bit lane.
TWI_INLINE vu64 v_multiply_low_halves(vu64 a, vu64 b) {
#if defined(TWI_SIMD_AVX512)
  return (vu64)_mm512_mul_epu32((__m512i)a, (__m512i)b);
#elif defined(TWI_SIMD_AVX2)
  return (vu64)_mm256_mul_epu32((__m256i)a, (__m256i)b);
#elif defined(TWI_SIMD_NEON)
  return (vu64)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
#elif defined(__x86_64__) && V_BYTES == 16
  return (vu64)_mm_mul_epu32((__m128i)a, (__m128i)b);
#else
  return (a & UINT32_MAX) * (b & UINT32_MAX);
#endif
}

// `mask` is the result of a comparison: all ones or all zeros in each lane.
TWI_INLINE vf32 v_select_f32(vi32 mask, vf32 yes, vf32 no) {
#if defined(TWI_SIMD_AVX2)
  return (vf32)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)mask);
#else
  return (vf32)((mask & (vi32)yes) | (~mask & (vi32)no));
#endif
}

TWI_INLINE vf64 v_select_f64(vi64 mask, vf64 yes, vf64 no) {
  return (vf64)v_select_f32((vi32)mask, (vf32)yes, (vf32)no);
}

// a > b ? a : b and a < b ? a : b on every ISA, so a NaN in either gives b.
#if defined(TWI_SIMD_AVX512)
#define V_X86(name) _mm512_##name
#elif defined(TWI_SIMD_AVX2)
#define V_X86(name) _mm256_##name
#elif defined(__x86_64__) && V_BYTES == 16
#define V_X86(name) _mm_##name
#endif

#ifdef V_X86
TWI_INLINE vf32 v_max_f32(vf32 a, vf32 b) { return V_X86(max_ps)(a, b); }
TWI_INLINE vf64 v_max_f64(vf64 a, vf64 b) { return V_X86(max_pd)(a, b); }
TWI_INLINE vf32 v_min_f32(vf32 a, vf32 b) { return V_X86(min_ps)(a, b); }
TWI_INLINE vf64 v_min_f64(vf64 a, vf64 b) { return V_X86(min_pd)(a, b); }
TWI_INLINE vf32 v_sqrt_f32(vf32 v) { return V_X86(sqrt_ps)(v); }
TWI_INLINE vf64 v_sqrt_f64(vf64 v) { return V_X86(sqrt_pd)(v); }
#else
TWI_INLINE vf32 v_max_f32(vf32 a, vf32 b) { return v_select_f32(a > b, a, b); }
TWI_INLINE vf64 v_max_f64(vf64 a, vf64 b) { return v_select_f64((vi64)(a > b), a, b); }
TWI_INLINE vf32 v_min_f32(vf32 a, vf32 b) { return v_select_f32(a < b, a, b); }
TWI_INLINE vf64 v_min_f64(vf64 a, vf64 b) { return v_select_f64((vi64)(a < b), a, b); }

TWI_INLINE vf32 v_sqrt_f32(vf32 v) {
  for (int i = 0; i < V32_LANES; i++) v[i] = __builtin_sqrtf(v[i]);
  return v;
}

TWI_INLINE vf64 v_sqrt_f64(vf64 v) {
  for (int i = 0; i < V64_LANES; i++) v[i] = __builtin_sqrt(v[i]);
  return v;
}
#endif

// The larger of a and b, or a NaN if either is one.
#if defined(TWI_SIMD_NEON)
TWI_INLINE vf32 v_max_or_nan_f32(vf32 a, vf32 b) {
  return (vf32)vmaxq_f32((float32x4_t)a, (float32x4_t)b);
}
TWI_INLINE vf64 v_max_or_nan_f64(vf64 a, vf64 b) {
  return (vf64)vmaxq_f64((float64x2_t)a, (float64x2_t)b);
}
#elif defined(TWI_SIMD_AVX512)
TWI_INLINE vf32 v_max_or_nan_f32(vf32 a, vf32 b) {
  return _mm512_mask_max_ps(a, _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, b);
}
TWI_INLINE vf64 v_max_or_nan_f64(vf64 a, vf64 b) {
  return _mm512_mask_max_pd(a, _mm512_cmp_pd_mask(a, a, _CMP_ORD_Q), a, b);
}
#else
// v_max passes on a NaN in b, and a lane of all ones is a NaN.
TWI_INLINE vf32 v_max_or_nan_f32(vf32 a, vf32 b) {
  return (vf32)((vi32)v_max_f32(a, b) | (a != a));
}
TWI_INLINE vf64 v_max_or_nan_f64(vf64 a, vf64 b) {
  return (vf64)((vi64)v_max_f64(a, b) | (vi64)(a != a));
}
#endif

// Whether any lane of a comparison's result is set.
TWI_INLINE bool v_any(vi32 mask) {
#if defined(TWI_SIMD_AVX512)
  return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined(V_X86)
  return V_X86(movemask_ps)((vf32)mask) != 0;
#else
  int32_t any = 0;
  for (int i = 0; i < V32_LANES; i++) any |= mask[i];
  return any != 0;
#endif
}

// ---- The same names for float and double, for kernels that are compiled for both

#define V_BY_POINTER(pointer, name) \
  _Generic((pointer),               \
      float *: name##_f32,          \
      const float *: name##_f32,    \
      double *: name##_f64,         \
      const double *: name##_f64)
#define V_BY_VECTOR(vector, name) _Generic((vector), vf32: name##_f32, vf64: name##_f64)

#define v_splat(value) _Generic((value), float: v_splat_f32, double: v_splat_f64)(value)
#define v_load(source) V_BY_POINTER(source, v_load)(source)
#define v_store(target, v) V_BY_POINTER(target, v_store)(target, v)
#define v_load_partial(source, n) V_BY_POINTER(source, v_load_partial)(source, n)
#define v_store_partial(target, v, n) V_BY_POINTER(target, v_store_partial)(target, v, n)
#define v_fma(a, b, c) V_BY_VECTOR(b, v_fma)(a, b, c)
#define v_select(mask, yes, no) V_BY_VECTOR(no, v_select)(mask, yes, no)
#define v_max(a, b) V_BY_VECTOR(b, v_max)(a, b)
#define v_min(a, b) V_BY_VECTOR(b, v_min)(a, b)
#define v_sqrt(v) V_BY_VECTOR(v, v_sqrt)(v)
#define v_max_or_nan(a, b) V_BY_VECTOR(b, v_max_or_nan)(a, b)
