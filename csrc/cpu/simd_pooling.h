// More of simd.h's vocabulary.
#pragma once

#include "cpu/simd.h"

TWI_INLINE vf32 v_from_bfloat16(vhalf halves) {
#if defined(TWI_SIMD_AVX2)
  return (vf32)((vu32)_mm256_cvtepu16_epi32((__m128i)halves) << 16);
#else
  return (vf32)(__builtin_convertvector(halves, vu32) << 16);
#endif
}

// The larger of a and b, or a NaN if either is one.
#if defined(TWI_SIMD_NEON)
TWI_INLINE vf32 v_max_or_nan_f32(vf32 a, vf32 b) {
  return (vf32)vmaxq_f32((float32x4_t)a, (float32x4_t)b);
}
TWI_INLINE vf64 v_max_or_nan_f64(vf64 a, vf64 b) {
  return (vf64)vmaxq_f64((float64x2_t)a, (float64x2_t)b);
}
#else
// v_max passes on a NaN in b, and a lane of all ones is a NaN.
TWI_INLINE vf32 v_max_or_nan_f32(vf32 a, vf32 b) { return (vf32)((vi32)v_max(a, b) | (a != a)); }
TWI_INLINE vf64 v_max_or_nan_f64(vf64 a, vf64 b) {
  return (vf64)((vi64)v_max(a, b) | (vi64)(a != a));
}
#endif

// v_evens gives the even lanes of a followed by b, in an order that v_order_evens puts right. With
// 32 bytes only the second step crosses the vector's halves, so do it once, after the arithmetic.
#if V_BYTES == 32
#define V_EVEN32(i) (i / 4 * 4 + i % 2 * 2 + i / 2 % 2 * 8)
#define V_EVEN64(i) (i / 2 * 2 + i % 2 * 4)
#define V_ORDER64(i) (i % 2 * 2 + i / 2)
#else
#define V_EVEN32(i) (2 * i)
#define V_EVEN64(i) (2 * i)
#define V_ORDER64(i) i
#endif
TWI_INLINE vf32 v_evens_f32(vf32 a, vf32 b) { return V_SHUFFLE32(a, b, V_EVEN32); }
TWI_INLINE vf64 v_evens_f64(vf64 a, vf64 b) { return V_SHUFFLE64(a, b, V_EVEN64); }
TWI_INLINE vf64 v_order_evens_f64(vf64 v) { return V_SHUFFLE64(v, v, V_ORDER64); }
TWI_INLINE vf32 v_order_evens_f32(vf32 v) { return (vf32)v_order_evens_f64((vf64)v); }

// a[0], b[0], a[1], b[1] and so on: the first vector of those, and the second.
#define V_WEAVE_LOW32(i) (i / 2 + i % 2 * (V_BYTES / 4))
#define V_WEAVE_LOW64(i) (i / 2 + i % 2 * (V_BYTES / 8))
#define V_WEAVE_HIGH32(i) (V_WEAVE_LOW32(i) + V_BYTES / 8)
#define V_WEAVE_HIGH64(i) (V_WEAVE_LOW64(i) + V_BYTES / 16)
TWI_INLINE vf32 v_zip_low_f32(vf32 a, vf32 b) { return V_SHUFFLE32(a, b, V_WEAVE_LOW32); }
TWI_INLINE vf64 v_zip_low_f64(vf64 a, vf64 b) { return V_SHUFFLE64(a, b, V_WEAVE_LOW64); }
TWI_INLINE vf32 v_zip_high_f32(vf32 a, vf32 b) { return V_SHUFFLE32(a, b, V_WEAVE_HIGH32); }
TWI_INLINE vf64 v_zip_high_f64(vf64 a, vf64 b) { return V_SHUFFLE64(a, b, V_WEAVE_HIGH64); }

// Swaps each run of `bytes` bytes, a constant from 4 to half a vector, with its neighbour.
#define V_SWAP4(i) (i ^ 1)
#define V_SWAP8(i) (i ^ 2)
#define V_SWAP16(i) ((i ^ 4) % (V_BYTES / 4))
#define V_SWAP32(i) ((i ^ 8) % (V_BYTES / 4))
TWI_INLINE vf32 v_swap_runs(vf32 v, int bytes) {
  switch (bytes) {
    case 4: return V_SHUFFLE32(v, v, V_SWAP4);
    case 8: return V_SHUFFLE32(v, v, V_SWAP8);
    case 16: return V_SHUFFLE32(v, v, V_SWAP16);
    default: return V_SHUFFLE32(v, v, V_SWAP32);
  }
}

// Lane i is source[i * step]. Gather instructions are no faster than these loads.
#define V_STRIDED(i) source[i * step]
TWI_INLINE vf32 v_load_strided_f32(const float *source, int64_t step) {
  return (vf32){V_EACH32(V_STRIDED)};
}
TWI_INLINE vf64 v_load_strided_f64(const double *source, int64_t step) {
  return (vf64){V_EACH64(V_STRIDED)};
}

#define v_max_or_nan(a, b) V_BY_VECTOR(b, v_max_or_nan)(a, b)
#define v_evens(a, b) V_BY_VECTOR(b, v_evens)(a, b)
#define v_order_evens(v) V_BY_VECTOR(v, v_order_evens)(v)
#define v_zip_low(a, b) V_BY_VECTOR(b, v_zip_low)(a, b)
#define v_zip_high(a, b) V_BY_VECTOR(b, v_zip_high)(a, b)
#define v_load_strided(source, step) V_BY_POINTER(source, v_load_strided)(source, step)
