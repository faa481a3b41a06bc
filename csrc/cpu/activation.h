// Sigmoid and tanh of a vector, to within 4 ulp. NaN stays NaN, and infinities give the limits.
#pragma once

#include "cpu/real.h"

// LN2_HIGH has few enough bits that its product with an exponent is exact. At EXP_LIMIT the power
// of two is infinite, and at TANH_LIMIT tanh has long been 1.
#if REAL_BITS == 32
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127, SERIES_TERMS = 7, EXP_LIMIT = 89, TANH_LIMIT = 10 };
#define LN2_HIGH 0x1.62e4p-1f
#define LN2_LOW 0x1.7f7d1cp-20f
#else
enum {
  FRACTION_BITS = 52,
  EXPONENT_BIAS = 1023,
  SERIES_TERMS = 13,
  EXP_LIMIT = 710,
  TANH_LIMIT = 20
};
#define LN2_HIGH 0x1.62e42fefp-1
#define LN2_LOW 0x1.473de6af278edp-34
#endif

TWI_INLINE vreal v_constant(double value) { return v_splat((real)value); }

// exp(x) is power * (1 + rest * series), and exp(rest) - 1 is rest * series.
typedef struct exp_parts {
  vreal power, rest, series;
} exp_parts;

TWI_INLINE exp_parts split_exp(vreal x) {
  static const double factorials[] = {
      1, 1, 2, 6, 24, 120, 720, 5040, 40320, 362880, 3628800, 39916800, 479001600, 6227020800};
  // Adding this rounds to an integer, and leaves that as a biased exponent in the low bits.
  const vreal shifter = v_constant(1.5 * (1LL << FRACTION_BITS) + EXPONENT_BIAS);
  const vreal shifted = v_fma(x, v_constant(1.4426950408889634), shifter);
  const vreal exponent = shifted - shifter;
  const vreal rest =
      v_fma(exponent, v_constant(-LN2_LOW), v_fma(exponent, v_constant(-LN2_HIGH), x));
  vreal series = v_constant(1 / factorials[SERIES_TERMS]);
  UNROLLED for (int term = SERIES_TERMS - 1; term > 0; term--) {
    series = v_fma(series, rest, v_constant(1 / factorials[term]));
  }
  return (exp_parts){(vreal)((vreal_bits)shifted << FRACTION_BITS), rest, series};
}

TWI_INLINE vreal clamp_keeping_nan(vreal x, double low, double high) {
  return v_min(v_constant(high), v_max(v_constant(low), x));
}

TWI_INLINE vreal v_sigmoid(vreal x) {
  const vreal one = v_constant(1);
  const exp_parts e = split_exp(clamp_keeping_nan(-x, -4 * TANH_LIMIT, EXP_LIMIT));
  return one / v_fma(e.power, v_fma(e.rest, e.series, one), one);
}

// From exp(2x) - 1, which keeps its precision near zero.
TWI_INLINE vreal v_tanh(vreal x) {
  const exp_parts e = split_exp(clamp_keeping_nan(x + x, -2 * TANH_LIMIT, 2 * TANH_LIMIT));
  const vreal less_one = v_fma(e.power * e.rest, e.series, e.power - 1);
  return less_one / (less_one + 2);
}
