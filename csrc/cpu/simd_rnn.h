// Shuffles for transposing, and the floating-point mode that flushes subnormals.
#pragma once

#include "cpu/simd.h"

// ---- Transposing

#define V_FIRST_PAIRS(i) (((i) & ~3) + ((i) & 3) / 2 + ((i) & 1) * V32_LANES)
#define V_SECOND_PAIRS(i) (V_FIRST_PAIRS(i) + 2)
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
  *a = run == 1   ? V_SHUFFLE32(x, y, V_FIRST_PAIRS)
       : run == 2 ? V_SHUFFLE32(x, y, V_EVEN_2)
       : run == 4 ? V_SHUFFLE32(x, y, V_EVEN_4)
                  : V_SHUFFLE32(x, y, V_EVEN_8);
  *b = run == 1   ? V_SHUFFLE32(x, y, V_SECOND_PAIRS)
       : run == 2 ? V_SHUFFLE32(x, y, V_ODD_2)
       : run == 4 ? V_SHUFFLE32(x, y, V_ODD_4)
                  : V_SHUFFLE32(x, y, V_ODD_8);
}

// ---- Subnormals

typedef uint64_t v_fpu_mode;

#if defined(__x86_64__)
enum { V_FLUSH_BITS = 0x8040 };  // results, and operands
TWI_INLINE v_fpu_mode v_get_fpu_mode(void) { return _mm_getcsr(); }
TWI_INLINE void v_set_fpu_mode(v_fpu_mode mode) {
  const uint32_t bits = (uint32_t)mode;
  __asm__ volatile("ldmxcsr %0" : : "m"(bits) : "memory");
}
#else
enum { V_FLUSH_BITS = 1 << 24 };
TWI_INLINE v_fpu_mode v_get_fpu_mode(void) {
  v_fpu_mode mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
TWI_INLINE void v_set_fpu_mode(v_fpu_mode mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#endif

// Makes this thread take subnormals, which can cost a hundred cycles each, as zero. Pass the result
// to v_set_fpu_mode before any of the host's code can run, the interrupt check included.
TWI_INLINE v_fpu_mode v_flush_subnormals(void) {
  const v_fpu_mode mode = v_get_fpu_mode();
  v_set_fpu_mode(mode | V_FLUSH_BITS);
  return mode;
}
