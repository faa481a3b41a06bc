// More of NumPy's functions, built on those of math/formulas.h and included in the same way, after
// it. They too keep NaN, infinities and the sign of zero as the C library does.

TWI_SHARED vreal twi_copysign(vreal size, vreal sign) {
  return twi_flip_sign(twi_fabs(size), twi_sign_bit(sign));
}

TWI_SHARED vreal twi_unless_nan(vreal x, vreal usually, vreal if_nan) {
  return v_where(x != x, if_nan, usually);
}

TWI_SHARED vreal twi_sign(vreal x) {
  return v_where(x == 0, v_constant(0), twi_unless_nan(x, twi_copysign(v_constant(1), x), x));
}

// ---- Rounding

// From `whole` up every float is an integer, so adding it rounds to one.
TWI_SHARED vreal twi_rint(vreal x) {
  const vreal whole = v_constant(BY_WIDTH(0x1p23, 0x1p52)), size = twi_fabs(x);
  return v_where(size < whole, twi_copysign(size + whole - whole, x), x);
}

TWI_SHARED vreal twi_floor(vreal x) {
  const vreal nearest = twi_rint(x);
  return v_where(nearest > x, nearest - 1, nearest);
}

TWI_SHARED vreal twi_trunc(vreal x) { return twi_copysign(twi_floor(twi_fabs(x)), x); }

// ---- Near zero

// Within 3 ulp, for x <= 80.
TWI_SHARED vreal twi_expm1_bounded(vreal x) {
  const twi_exp_parts e = twi_split_exp(v_max(v_constant(-40), x), EXPONENT_BIAS);
  const vreal power = twi_power_of_two(e.exponent);
  return v_fma(power * e.rest, e.series, -(1 - power));  // so that -0.0 stays
}

TWI_SHARED vreal twi_expm1(vreal x) {
  const vreal bounded = twi_expm1_bounded(x);
  return TWI_UNLIKELY(v_anywhere(x > 80)) ? v_where(x > 80, twi_exp(x), bounded) : bounded;
}

// Within 2 ulp. The second term restores what rounding took from the sum.
TWI_SHARED vreal twi_log1p(vreal x) {
  const vreal sum = x + 1, lost = x - (sum - 1), logarithm = twi_log(sum);
  return v_where(sum == 1, x, v_where(twi_fabs(lost) > 0, logarithm + lost / sum, logarithm));
}
