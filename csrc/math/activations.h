// The activations and their derivatives, included in the same way as math/functions.h, which
// this file includes.
//
// None overflows on the way to its result. NaN stays NaN, and infinities give the limits.
#include "math/functions.h"

// ---- The sigmoid's relatives

TWI_SHARED vreal twi_softrelu(vreal x) {
  return v_max(v_constant(0), x) + twi_log1p_of_fraction(twi_exp_nonpositive(-twi_fabs(x)));
}

TWI_SHARED vreal twi_softsign(vreal x) {
  const vreal size = v_min(v_constant(1e30), twi_fabs(x));
  return twi_flip_sign(size / (1 + size), twi_sign_bit(x));
}

TWI_SHARED vreal twi_softsign_derivative(vreal x) {
  const vreal inverse = 1 / (1 + twi_fabs(x));
  return inverse * inverse;
}

// With p = exp(x) and n = p * (p + 2), tanh(softrelu(x)) is n / (n + 2).
TWI_SHARED vreal twi_mish(vreal x) {
  x = v_max(v_constant(-1000), x);
  const vreal p = twi_exp(v_min(v_constant(40), x)), n = p * (p + 2);
  return x * (n / (n + 2));
}

TWI_SHARED vreal twi_mish_derivative(vreal x) {
  x = v_min(v_constant(40), v_max(v_constant(-1000), x));
  const vreal p = twi_exp(x), n = p * (p + 2), inverse = 1 / (n + 2);
  return v_fma(4 * x, p * (p + 1) * inverse, n) * inverse;
}

// ---- The rectifier's relatives

#define SELU_ALPHA 1.6732632423543772
#define SELU_SCALE 1.0507009873554805

TWI_SHARED vreal twi_leaky(vreal x, vreal slope) { return v_where(x > 0, x, slope * x); }

TWI_SHARED vreal twi_elu(vreal x, vreal alpha) {
  return v_where(x > 0, x, alpha * twi_expm1_bounded(x));
}

TWI_SHARED vreal twi_elu_derivative(vreal x, vreal alpha) {
  return v_where(x > 0, v_constant(1), alpha * twi_exp_nonpositive(x));
}

// What an element adds to the gradient of a leaky rectifier's slope.
TWI_SHARED vreal twi_slope_gradient(vreal x, vreal head) {
  return v_where(x > 0, v_constant(0), x * head);
}

// |x|, up to where twi_normal_tail is exactly 0.
TWI_SHARED vreal twi_tail_start(vreal x) {
  return v_min(v_constant(BY_WIDTH(10.714, 9)), twi_fabs(x));
}

// The chance that a standard normal variable is above `start`. The error is about an ulp of 1.
TWI_SHARED vreal twi_normal_tail(vreal start) {
#if REAL_BITS == 32
  // Its logarithm to base 2, and then 2^rest: a third fewer steps than by erf.
  const real logarithm[] = {-1,
                            -1.15110672f,
                            -0.459190279f,
                            -0.0525665283f,
                            0.0071882098f,
                            -0.000250069395f,
                            -0.00013217266f,
                            2.65473336e-05f,
                            -1.64744483e-06f};
  const real power[] = {
      1, 0.693147004f, 0.240222424f, 0.0555073358f, 0.00967151579f, 0.00132647355f};
  const vreal exponent = twi_polynomial(start, logarithm, TWI_COUNT(logarithm));
  const vreal rounder = v_constant(ROUNDER + EXPONENT_BIAS), rounded = exponent + rounder;
  return twi_polynomial(exponent - (rounded - rounder), power, TWI_COUNT(power)) *
         twi_power_of_two(v_bits(rounded));
#else
  return 0.5 - 0.5 * twi_erf(start * 0.7071067811865476);
#endif
}

TWI_SHARED vreal twi_gelu(vreal x) {
  const vreal start = twi_tail_start(x);
  return v_fma(-start, twi_normal_tail(start), v_max(v_constant(0), x));
}

TWI_SHARED vreal twi_gelu_derivative(vreal x) {
  const vreal start = twi_tail_start(x), bell = twi_exp_nonpositive(x * x * (real)-0.5);
  const vreal below = v_fma(start * (real)-0.3989422804014327, bell, twi_normal_tail(start));
  return v_where(x > 0, 1 - below, below);
}

// ---- Gates, for programs. Each is x times a factor, so -inf gives NaN as the spelled-out form
// does.

TWI_SHARED vreal twi_hard_swish(vreal x) {
  return x * (v_min(v_constant(6), v_max(v_constant(0), x + 3)) * (real)(1.0 / 6));
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
TWI_SHARED vreal twi_gelu_tanh(vreal x) {
  const double scale = 2 * 0.7978845608028654;
  return x * twi_sigmoid(x * v_fma(x * x, v_constant(scale * 0.044715), v_constant(scale)));
}
