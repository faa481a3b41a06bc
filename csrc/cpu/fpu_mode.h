// The floating-point mode that flushes subnormals.
#pragma once

#include "cpu/simd.h"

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
