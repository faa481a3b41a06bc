// Moving the lanes of simd.h's vectors about. The compiler picks the instructions.
#pragma once

#include "cpu/simd.h"

// ---- Shuffles within each 16 bytes, which cost one instruction everywhere

#define V_EVENS(i) (((i) & ~3) + ((i) & 1) * 2 + ((i) & 2 ? V32_LANES : 0))
#define V_ODDS(i) (V_EVENS(i) + 1)
#define V_ZIP_LOW(i) (((i) & ~3) + ((i) >> 1 & 1) + ((i) & 1 ? V32_LANES : 0))
#define V_ZIP_HIGH(i) (V_ZIP_LOW(i) + 2)
#define V_ZIP_LOW64(i) (((i) & ~1) + ((i) & 1 ? V64_LANES : 0))
#define V_ZIP_HIGH64(i) (V_ZIP_LOW64(i) + 1)

// a0 a2 b0 b2, and a1 a3 b1 b3. Only the float shuffle does this in one step on x86.
TWI_INLINE vu32 v_quad_evens(vu32 a, vu32 b) {
  return (vu32)V_SHUFFLE32((vf32)a, (vf32)b, V_EVENS);
}
TWI_INLINE vu32 v_quad_odds(vu32 a, vu32 b) { return (vu32)V_SHUFFLE32((vf32)a, (vf32)b, V_ODDS); }
// a0 b0 a1 b1, and a2 b2 a3 b3: the inverse of the two above.
TWI_INLINE vu32 v_quad_zip_low(vu32 a, vu32 b) { return V_SHUFFLE32(a, b, V_ZIP_LOW); }
TWI_INLINE vu32 v_quad_zip_high(vu32 a, vu32 b) { return V_SHUFFLE32(a, b, V_ZIP_HIGH); }
// a0 b0, and a1 b1: their own inverse.
TWI_INLINE vu64 v_pair_zip_low(vu64 a, vu64 b) { return V_SHUFFLE64(a, b, V_ZIP_LOW64); }
TWI_INLINE vu64 v_pair_zip_high(vu64 a, vu64 b) { return V_SHUFFLE64(a, b, V_ZIP_HIGH64); }

// ---- Transposing

#define V_EVEN_RUNS(i, run) ((i) & (run) ? V32_LANES + (i) - (run) : (i))
#define V_ODD_RUNS(i, run) (((i) & (run) ? V32_LANES + (i) : (i) + (run)) % (2 * V32_LANES))
#define V_EVEN_2(i) V_EVEN_RUNS(i, 2)
#define V_EVEN_4(i) V_EVEN_RUNS(i, 4)
#define V_EVEN_8(i) V_EVEN_RUNS(i, 8)
#define V_ODD_2(i) V_ODD_RUNS(i, 2)
#define V_ODD_4(i) V_ODD_RUNS(i, 4)
#define V_ODD_8(i) V_ODD_RUNS(i, 8)

// One stage of a transposition. With both vectors cut into runs of `run` 32-bit lanes, `a` gets the
// even runs of the two in turn and `b` the odd ones. For single lanes x86 lacks that shuffle, so
// there `a` gets lanes 0 and 1 of every four, and `b` lanes 2 and 3.
TWI_INLINE void v_exchange(vf32 *a, vf32 *b, int run) {
  const vf32 x = *a, y = *b;
  *a = run == 1   ? V_SHUFFLE32(x, y, V_ZIP_LOW)
       : run == 2 ? V_SHUFFLE32(x, y, V_EVEN_2)
       : run == 4 ? V_SHUFFLE32(x, y, V_EVEN_4)
                  : V_SHUFFLE32(x, y, V_EVEN_8);
  *b = run == 1   ? V_SHUFFLE32(x, y, V_ZIP_HIGH)
       : run == 2 ? V_SHUFFLE32(x, y, V_ODD_2)
       : run == 4 ? V_SHUFFLE32(x, y, V_ODD_4)
                  : V_SHUFFLE32(x, y, V_ODD_8);
}

// ---- Across a whole vector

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

#define v_evens(a, b) V_BY_VECTOR(b, v_evens)(a, b)
#define v_order_evens(v) V_BY_VECTOR(v, v_order_evens)(v)
#define v_zip_low(a, b) V_BY_VECTOR(b, v_zip_low)(a, b)
#define v_zip_high(a, b) V_BY_VECTOR(b, v_zip_high)(a, b)
#define v_load_strided(source, step) V_BY_POINTER(source, v_load_strided)(source, step)
