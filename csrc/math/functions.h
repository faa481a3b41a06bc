// More of NumPy's functions, built on those of math/formulas.h and included in the same way, after
// it. They treat NaN, infinities and the sign of zero as the C library does, and are within 4 ulp
// unless they say otherwise.

// For a long formula with several callers, of which the CPU's kernels keep one copy.
#ifdef __cplusplus
#define TWI_OUTLINED TWI_SHARED
#else
#define TWI_OUTLINED static __attribute__((noinline, unused))
#endif

TWI_SHARED vreal twi_copysign(vreal size, vreal sign) {
  return twi_flip_sign(twi_fabs(size), twi_sign_bit(sign));
}

TWI_SHARED vreal twi_unless_nan(vreal x, vreal usually, vreal if_nan) {
  return v_where(x != x, if_nan, usually);
}

TWI_SHARED vreal twi_sign(vreal x) {
  return v_where(x == 0, v_constant(0), twi_unless_nan(x, twi_copysign(v_constant(1), x), x));
}

// ---- Numbers in two parts, for twice the digits

typedef struct twi_pair {
  vreal high, low;
} twi_pair;

// For |a| >= |b|, or a = 0.
TWI_SHARED twi_pair twi_exact_sum(vreal a, vreal b) {
  const twi_pair sum = {a + b, b - (a + b - a)};
  return sum;
}

TWI_SHARED twi_pair twi_exact_product(vreal a, vreal b) {
#if defined(TWI_SIMD_AVX512) || defined(TWI_SIMD_AVX2) || defined(TWI_SIMD_NEON) || \
    defined(__cplusplus)
  const twi_pair product = {a * b, v_fma(a, b, -(a * b))};
#else  // v_fma is not fused, so each factor is cut in halves
  const int cut = BY_WIDTH(12, 27);
  const vreal a1 = v_from_bits(v_bits(a) >> cut << cut), b1 = v_from_bits(v_bits(b) >> cut << cut);
  const vreal a2 = a - a1, b2 = b - b1;
  const twi_pair product = {a * b, a1 * b1 - a * b + a1 * b2 + a2 * b1 + a2 * b2};
#endif
  return product;
}

TWI_SHARED twi_pair twi_pair_times(twi_pair a, vreal b) {
  twi_pair product = twi_exact_product(a.high, b);
  product.low = v_fma(a.low, b, product.low);
  return product;
}

// ---- Rounding and remainders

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

// Exact. Large quotients and special values are left to the C library.
TWI_OUTLINED vreal twi_fmod(vreal a, vreal b) {
  const vreal dividend = twi_fabs(a), divisor = twi_fabs(b), quotient = dividend / divisor;
  const twi_pair taken = twi_exact_product(twi_floor(quotient), divisor);
  vreal rest = dividend - taken.high - taken.low;
  rest = v_where(rest < 0, rest + divisor, rest);  // the quotient was rounded up to an integer
  // The divisor where that is not enough, else 0. Dividing by 0 has given NaN, as it should.
  const vreal doubt = v_where((quotient < 0x1p22f) & (rest < divisor), v_constant(0), divisor);
  if (TWI_UNLIKELY(v_anywhere(doubt > 0))) {
    for (int i = 0; i < V_LANES_OF(a); i++) {
      if (V_LANE(doubt, i) > 0) V_LANE(rest, i) = (real)fmod(V_LANE(a, i), V_LANE(b, i));
    }
  }
  return twi_copysign(rest, a);
}

// 1 where Python's quotient is one below C's, which left `rest`; else 0.
TWI_SHARED vreal twi_steps_down(vreal rest, vreal b) {
  return v_where(twi_flip_sign(rest, twi_sign_bit(b)) < 0, v_constant(1), v_constant(0));
}

TWI_SHARED vreal twi_remainder(vreal a, vreal b) {
  const vreal rest = twi_fmod(a, b);
  return twi_copysign(v_where(twi_steps_down(rest, b) > 0, rest + b, rest), b);
}

// In NumPy's steps, whose rounding shows in a large quotient.
TWI_SHARED vreal twi_floor_divide(vreal a, vreal b) {
  const vreal rest = twi_fmod(a, b), quotient = (a - rest) / b - twi_steps_down(rest, b);
  const vreal below = twi_floor(quotient), ratio = a / b;
  const vreal nearest = v_where(quotient - below > 0.5f, below + 1, below);
  return v_where(b == 0, ratio, twi_copysign(nearest, ratio));
}

// ---- Exponentials

// x * 2^n, from the low bits of n + 2 * EXPONENT_BIAS, in two halves that are normal numbers.
TWI_SHARED vreal twi_scale(vreal x, vreal_bits exponent) {
  return x * twi_power_of_two(exponent >> 1) * twi_power_of_two(exponent - (exponent >> 1));
}

TWI_SHARED vreal twi_exp2(vreal x) {
  x = v_min(v_constant(EXPONENT_BIAS + 2), v_max(v_constant(-2 * EXPONENT_BIAS + 2), x));
  const vreal rounder = v_constant(ROUNDER + 2 * EXPONENT_BIAS), rounded = x + rounder;
  const twi_exp_parts e = twi_split_exp((x - (rounded - rounder)) * (real)0.6931471805599453, 0);
  return twi_scale(v_fma(e.rest, e.series, v_constant(1)), v_bits(rounded) + e.exponent);
}

// For x <= 80.
TWI_SHARED vreal twi_expm1_bounded(vreal x) {
  const twi_exp_parts e = twi_split_exp(v_max(v_constant(-40), x), EXPONENT_BIAS);
  const vreal power = twi_power_of_two(e.exponent);
  return v_fma(power * e.rest, e.series, -(1 - power));  // so that -0.0 stays
}

TWI_OUTLINED vreal twi_outlined_exp(vreal x) { return twi_exp(x); }

TWI_OUTLINED vreal twi_expm1(vreal x) {
  const vreal bounded = twi_expm1_bounded(x);
  return TWI_UNLIKELY(v_anywhere(x > 80)) ? v_where(x > 80, twi_outlined_exp(x), bounded) : bounded;
}

// exp(size) / 2 where that is large, even if exp(size) overflows; elsewhere `usually`.
TWI_SHARED vreal twi_half_exp_if_large(vreal size, vreal usually) {
  if (!TWI_UNLIKELY(v_anywhere(size > 80))) return usually;
  return v_where(size > 80, twi_outlined_exp(size - 2) * (real)3.694528049465325, usually);
}

TWI_SHARED vreal twi_sinh(vreal x) {
  const vreal size = twi_fabs(x), excess = twi_expm1(size);
  return twi_copysign(twi_half_exp_if_large(size, (excess + excess / (excess + 1)) / 2), x);
}

TWI_SHARED vreal twi_cosh(vreal x) {
  const vreal size = twi_fabs(x), power = twi_outlined_exp(size);
  return twi_half_exp_if_large(size, (power + 1 / power) / 2);
}

// ---- Logarithms

// x = 2^n * (1 + f), with 1 + f between the square roots of a half and of two. Unless x is positive
// and finite, n is its logarithm and f is anything in that range.
typedef struct twi_log_parts {
  vreal n, f;
} twi_log_parts;

TWI_SHARED twi_log_parts twi_split_log(vreal x) {
  const vreal one = v_constant(1), rounder = v_constant(ROUNDER), infinity = v_constant(INFINITY);
  const vreal_bits bits = v_bits(v_where(x < 1, x * (real)HEADROOM, x));
  const vreal_bits exponent =
      (bits + (v_bits(one) - v_bits(v_constant(0.7071067811865476)))) >> FRACTION_BITS;
  const vreal n =
      v_from_bits(exponent | v_bits(rounder)) -
      v_where(x < 1, rounder + (EXPONENT_BIAS + HEADROOM_BITS), rounder + EXPONENT_BIAS);
  const vreal if_special = v_where(x == 0, -infinity, v_where(x < 0, v_constant(NAN), x));
  const twi_log_parts parts = {v_where((x > 0) & (x < infinity), n, if_special),
                               v_from_bits(bits + v_bits(one) - (exponent << FRACTION_BITS)) - 1};
  return parts;
}

// The first `terms` of (2 atanh(s) - 2s) / s^3 as a series in s^2, or what follows the `skipped`
// ones, divided by their power.
TWI_SHARED vreal twi_atanh_series(vreal square, int skipped, int terms) {
  vreal sum = v_constant(2.0 / (2 * terms + 1));
  UNROLLED for (int k = terms - 1; k > skipped; k--) {
    sum = v_fma(sum, square, v_constant(2.0 / (2 * k + 1)));
  }
  return sum;
}

// ln(1 + f) is 2 atanh(s) for s = f / (2 + f).
TWI_SHARED vreal twi_short_log1p(vreal f, int terms) {
  const vreal s = f / (f + 2), square = s * s;
  return v_fma(s, v_fma(square, twi_atanh_series(square, 0, terms), -f), f);
}

TWI_SHARED vreal twi_log1p_of_fraction(vreal x) { return twi_short_log1p(x, BY_WIDTH(6, 15)); }

// Both are exact at the powers of their base.
TWI_SHARED vreal twi_log2(vreal x) {
  const twi_log_parts parts = twi_split_log(x);
  return v_fma(twi_short_log1p(parts.f, BY_WIDTH(4, 9)), v_constant(1.4426950408889634), parts.n);
}

TWI_SHARED vreal twi_log10(vreal x) {
  const twi_log_parts parts = twi_split_log(x);
  const vreal small = v_fma(twi_short_log1p(parts.f, BY_WIDTH(4, 9)),
                            v_constant(0.4342944819032518), parts.n * (real)4.605038981195214e-6);
  return v_fma(parts.n, v_constant(0x1.344p-2), small);  // log10(2) is in two parts
}

TWI_OUTLINED vreal twi_outlined_log(vreal x) { return twi_log(x); }

// The second term restores what rounding took from the sum.
TWI_OUTLINED vreal twi_log1p(vreal x) {
  const vreal sum = x + 1, lost = x - (sum - 1), logarithm = twi_outlined_log(sum);
  return v_where(sum == 1, x, v_where(twi_fabs(lost) > 0, logarithm + lost / sum, logarithm));
}

TWI_SHARED vreal twi_logaddexp(vreal a, vreal b) {
  const vreal gap = v_where(a == b, v_constant(0), twi_fabs(a - b));  // infinities may be equal
  return v_max(a, b) + twi_log1p_of_fraction(twi_outlined_exp(-gap));
}

// ln(1 + argument), or ln(2 * size) where `size` is so large that its square might overflow.
TWI_SHARED vreal twi_log_of_sum(vreal size, vreal argument) {
  return twi_log1p(v_where(size > 1e9f, size, argument)) +
         v_where(size > 1e9f, v_constant(0.6931471805599453) - 1 / size, v_constant(0));
}

TWI_SHARED vreal twi_arcsinh(vreal x) {
  const vreal size = twi_fabs(x);
  return twi_copysign(twi_log_of_sum(size, size + x * x / (1 + v_sqrt(1 + x * x))), x);
}

TWI_SHARED vreal twi_arccosh(vreal x) {
  const vreal excess = v_where(x < 1, v_constant(NAN), x - 1);
  return twi_log_of_sum(x, excess + v_sqrt(excess * (x + 1)));
}

TWI_SHARED vreal twi_arctanh(vreal x) {
  const vreal size = twi_fabs(x);
  return twi_copysign(twi_log1p(2 * size / (1 - size)) / 2, x);
}

// ---- Powers

// One step of Newton's method makes it exact at cubes.
TWI_SHARED vreal twi_cbrt(vreal x) {
  const vreal size = twi_fabs(x), root = twi_outlined_exp(twi_outlined_log(size) / 3);
  const twi_pair square = twi_exact_product(root, root);
  const vreal better = root - (square.high - size / root + square.low) / (3 * root);
  return twi_copysign(twi_unless_nan(better, better, root), x);
}

TWI_SHARED vreal twi_hypot(vreal a, vreal b) {
  const vreal first = twi_fabs(a), second = twi_fabs(b), infinity = v_constant(INFINITY);
  const vreal larger = v_max(first, second), far = v_constant(BY_WIDTH(0x1p40, 0x1p400));
  const vreal up = v_constant(BY_WIDTH(0x1p100, 0x1p600)), down = 1 / up, one = v_constant(1);
  const vreal scale = v_where(larger > far, down, v_where(larger < 1 / far, up, one));
  const vreal x = first * scale, y = second * scale;
  return v_where((first == infinity) | (second == infinity), infinity,
                 v_sqrt(v_fma(x, x, y * y)) / scale);
}

// With about 11 bits more than a float has.
TWI_SHARED twi_pair twi_precise_log(vreal x) {
  const twi_log_parts parts = twi_split_log(x);
  const vreal n = parts.n, f = parts.f, s = f / (f + 2), square = s * s;
  const twi_pair sf = twi_exact_product(s, f);
  const vreal twice_lost = (f - 2 * s - sf.high - sf.low) * (1 - s);  // by rounding s
  const twi_pair cube = twi_pair_times(twi_exact_product(s, s), s);
  const twi_pair cubic = twi_pair_times(cube, v_constant(2.0 / 3));
  // The constant is what rounding took from two thirds.
  const vreal sum = v_fma(twi_atanh_series(square, 1, BY_WIDTH(5, 11)), square,
                          v_constant(BY_WIDTH(-1.9868215e-8, 3.700743415417188e-17)));
  const vreal small = v_fma(cube.high, sum, v_fma(twice_lost, square, twice_lost) + cubic.low);
  const twi_pair near = twi_exact_sum(2 * s, cubic.high);
  const twi_pair whole = twi_exact_sum(n * (real)LN2_HIGH, near.high);
  twi_pair logarithm =
      twi_exact_sum(whole.high, v_fma(n, v_constant(LN2_LOW), whole.low + (near.low + small)));
  logarithm.high = twi_unless_nan(logarithm.high, logarithm.high, n);
  return logarithm;
}

// Its error before the last rounding is well below half an ulp.
TWI_SHARED vreal twi_precise_exp(twi_pair x) {
  const vreal high =
      v_min(v_constant(BY_WIDTH(89, 710)), v_max(v_constant(BY_WIDTH(-176, -1418)), x.high));
  const vreal rounder = v_constant(ROUNDER + 2 * EXPONENT_BIAS);
  const vreal rounded = v_fma(high, v_constant(1.4426950408889634), rounder), n = rounded - rounder;
  const vreal exact = v_fma(n, v_constant(-LN2_HIGH), high);
  const vreal small = v_fma(n, v_constant(-LN2_LOW), v_where(high == x.high, x.low, v_constant(0)));
  const vreal rest = exact + small;
  double coefficient = BY_WIDTH(1.0 / 40320, 1.0 / 6227020800);  // of Taylor's series
  vreal sum = v_constant(coefficient);
  UNROLLED for (int k = BY_WIDTH(8, 13); k > 2; k--) sum =
      v_fma(sum, rest, v_constant(coefficient *= k));
  const twi_pair linear = twi_exact_sum(v_constant(1), exact);
  return twi_scale(linear.high + v_fma(rest * rest, sum, linear.low + small), v_bits(rounded));
}

// Within 1 ulp, and exact where a float holds the result.
TWI_SHARED vreal twi_power(vreal a, vreal b) {
  const vreal size = twi_fabs(a), infinity = v_constant(INFINITY), one = v_constant(1);
  const vreal power = twi_precise_exp(twi_pair_times(twi_precise_log(size), b));
  const vreal result = v_where((b == 0) | (a == 1), one, power);
  if (!v_anywhere(twi_sign_bit(a) != 0)) return result;
  const vreal half = b / 2, if_even = v_where((size == 1) & (twi_fabs(b) == infinity), one, result);
  const vreal if_whole = v_where(twi_rint(half) == half, if_even, twi_copysign(result, a));
  return v_where(twi_rint(b) == b, if_whole,
                 v_where((a < 0) & (size < infinity), v_constant(NAN), result));
}

// ---- Angles

TWI_OUTLINED vreal twi_sin_or_cos(vreal x, int is_cos) {
  return twi_flip_sign(twi_turned_sin(twi_fabs(x), is_cos),
                       twi_sign_bit(is_cos ? v_constant(0) : x));
}

TWI_OUTLINED vreal twi_arctan2(vreal y, vreal x) {
#if REAL_BITS == 32  // (atan(t) - t) / t^3, in t^2, for t up to 1
  const real series[] = {-0.333331525f,  0.199937731f,  -0.142110541f,  0.106660023f,
                         -0.0755220875f, 0.0432117842f, -0.0163678769f, 0.00292067789f};
#else
  const real series[] = {-0.3333333333333333,     0.1999999999999753,     -0.14285714285384132,
                         0.11111111093490827,     -0.09090908590891934,   0.07692298971033217,
                         -0.06666564699289104,    0.05881506877793656,    -0.052579733342841106,
                         0.04737749579527779,     -0.04260356632601652,   0.03749486812535247,
                         -0.031277189066996385,   0.023696731580048622,   -0.015535152475414177,
                         0.008368931178450162,    -0.0034958859739163094, 0.0010496035084968515,
                         -0.00019996189377901382, 1.806195461861215e-05};
#endif
  const vreal up = twi_fabs(y), across = twi_fabs(x), pi = v_constant(3.141592653589793);
  const vreal t = v_where(up == across, twi_sign(up), v_min(up, across) / v_max(across, up));
  vreal angle = v_fma(t * t * t, twi_polynomial(t * t, series, TWI_COUNT(series)), t);
  angle = v_where(up > across, pi / 2 - angle, angle);
  return twi_copysign(v_where(twi_sign_bit(x) != 0, pi - angle, angle), y);
}

// The cosine of an angle whose sine is x, and the reverse.
TWI_SHARED vreal twi_other_leg(vreal x) { return v_sqrt((1 - x) * (1 + x)); }
