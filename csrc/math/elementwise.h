// NumPy's elementwise functions, for every back end. Valid as C and as C++.
#pragma once

#include "base/cast.h"

// clang-format off
typedef enum twi_function {
  TWI_FN_IDENTITY, TWI_FN_NEGATIVE, TWI_FN_ABSOLUTE, TWI_FN_SIGN, TWI_FN_SQUARE, TWI_FN_SQRT,
  TWI_FN_CBRT, TWI_FN_RECIPROCAL, TWI_FN_EXP, TWI_FN_EXP2, TWI_FN_EXPM1, TWI_FN_LOG, TWI_FN_LOG2,
  TWI_FN_LOG10, TWI_FN_LOG1P, TWI_FN_SIN, TWI_FN_COS, TWI_FN_TAN, TWI_FN_ARCSIN, TWI_FN_ARCCOS,
  TWI_FN_ARCTAN, TWI_FN_SINH, TWI_FN_COSH, TWI_FN_TANH, TWI_FN_ARCSINH, TWI_FN_ARCCOSH,
  TWI_FN_ARCTANH, TWI_FN_ERF, TWI_FN_FLOOR, TWI_FN_CEIL, TWI_FN_RINT, TWI_FN_TRUNC, TWI_FN_ISNAN,
  TWI_FN_ISINF, TWI_FN_ISFINITE, TWI_FN_SIGNBIT, TWI_FN_LOGICAL_NOT, TWI_FN_INVERT,
  TWI_FN_SILU, TWI_FN_HARD_SWISH, TWI_FN_GELU_TANH,

  TWI_FN_ADD, TWI_FN_SUBTRACT, TWI_FN_MULTIPLY, TWI_FN_DIVIDE, TWI_FN_FLOOR_DIVIDE,
  TWI_FN_REMAINDER, TWI_FN_FMOD, TWI_FN_POWER, TWI_FN_MAXIMUM, TWI_FN_MINIMUM, TWI_FN_FMAX,
  TWI_FN_FMIN, TWI_FN_ARCTAN2, TWI_FN_HYPOT, TWI_FN_COPYSIGN, TWI_FN_LOGADDEXP, TWI_FN_EQUAL,
  TWI_FN_NOT_EQUAL, TWI_FN_LESS, TWI_FN_LESS_EQUAL, TWI_FN_GREATER, TWI_FN_GREATER_EQUAL,
  TWI_FN_LOGICAL_AND, TWI_FN_LOGICAL_OR, TWI_FN_LOGICAL_XOR, TWI_FN_BITWISE_AND, TWI_FN_BITWISE_OR,
  TWI_FN_BITWISE_XOR, TWI_FN_LEFT_SHIFT, TWI_FN_RIGHT_SHIFT,

  TWI_FN_WHERE,
} twi_function;
// clang-format on

// A function, and the dtypes that it is computed in: none is a half float or a narrow integer.
typedef struct twi_formula {
  twi_function function;
  int32_t inputs;
  tw_dtype dtypes[4];  // of the result, and then of the inputs
} twi_formula;

// ---- For SIMD vectors and CUDA scalars alike: X(function, inputs, an expression in a and b).
// The names in the expressions are those of formulas.h, functions.h and activations.h.

#define TWI_REAL_FORMULAS(X)                             \
  X(NEGATIVE, 1, -a)                                     \
  X(ABSOLUTE, 1, twi_fabs(a))                            \
  X(SIGN, 1, twi_sign(a))                                \
  X(SQUARE, 1, (a * a))                                  \
  X(SQRT, 1, v_sqrt(a))                                  \
  X(RECIPROCAL, 1, 1 / a)                                \
  X(EXP, 1, twi_exp(a))                                  \
  X(EXPM1, 1, twi_expm1(a))                              \
  X(LOG, 1, twi_log(a))                                  \
  X(LOG1P, 1, twi_log1p(a))                              \
  X(EXP2, 1, twi_exp2(a))                                \
  X(LOG2, 1, twi_log2(a))                                \
  X(LOG10, 1, twi_log10(a))                              \
  X(CBRT, 1, twi_cbrt(a))                                \
  X(SIN, 1, twi_sin_or_cos(a, 0))                        \
  X(COS, 1, twi_sin_or_cos(a, 1))                        \
  X(TAN, 1, twi_sin_or_cos(a, 0) / twi_sin_or_cos(a, 1)) \
  X(ARCSIN, 1, twi_arctan2(a, twi_other_leg(a)))         \
  X(ARCCOS, 1, twi_arctan2(twi_other_leg(a), a))         \
  X(ARCTAN, 1, twi_arctan2(a, v_constant(1)))            \
  X(SINH, 1, twi_sinh(a))                                \
  X(COSH, 1, twi_cosh(a))                                \
  X(ARCSINH, 1, twi_arcsinh(a))                          \
  X(ARCCOSH, 1, twi_arccosh(a))                          \
  X(ARCTANH, 1, twi_arctanh(a))                          \
  X(TANH, 1, twi_tanh(a))                                \
  X(ERF, 1, twi_erf(a))                                  \
  X(SILU, 1, twi_sigmoid(a) * a)                         \
  X(HARD_SWISH, 1, twi_hard_swish(a))                    \
  X(GELU_TANH, 1, twi_gelu_tanh(a))                      \
  X(FLOOR, 1, twi_floor(a))                              \
  X(CEIL, 1, -twi_floor(-a))                             \
  X(RINT, 1, twi_rint(a))                                \
  X(TRUNC, 1, twi_trunc(a))                              \
  X(ADD, 2, a + b)                                       \
  X(SUBTRACT, 2, a - b)                                  \
  X(MULTIPLY, 2, (a * b))                                \
  X(DIVIDE, 2, a / b)                                    \
  X(MAXIMUM, 2, twi_unless_nan(a, v_max(a, b), a))       \
  X(MINIMUM, 2, twi_unless_nan(a, v_min(a, b), a))       \
  X(FMAX, 2, twi_unless_nan(b, v_max(a, b), a))          \
  X(FMIN, 2, twi_unless_nan(b, v_min(a, b), a))          \
  X(FLOOR_DIVIDE, 2, twi_floor_divide(a, b))             \
  X(REMAINDER, 2, twi_remainder(a, b))                   \
  X(FMOD, 2, twi_fmod(a, b))                             \
  X(POWER, 2, twi_power(a, b))                           \
  X(ARCTAN2, 2, twi_arctan2(a, b))                       \
  X(HYPOT, 2, twi_hypot(a, b))                           \
  X(LOGADDEXP, 2, twi_logaddexp(a, b))                   \
  X(COPYSIGN, 2, twi_copysign(a, b))

// These hold for integers too.
#define TWI_COMPARISONS(X) \
  X(EQUAL, 2, a == b)      \
  X(NOT_EQUAL, 2, a != b)  \
  X(LESS, 2, a < b)        \
  X(LESS_EQUAL, 2, a <= b) \
  X(GREATER, 2, a > b)     \
  X(GREATER_EQUAL, 2, a >= b)

#define TWI_REAL_TESTS(X)                            \
  TWI_COMPARISONS(X)                                 \
  X(ISNAN, 1, a != a)                                \
  X(ISINF, 1, twi_fabs(a) == v_constant(INFINITY))   \
  X(ISFINITE, 1, twi_fabs(a) < v_constant(INFINITY)) \
  X(SIGNBIT, 1, twi_copysign(v_constant(1), a) < 0)

// Any byte but zero is true.
#define TWI_LOGIC(X)             \
  X(LOGICAL_NOT, 1, !a)          \
  X(LOGICAL_AND, 2, !!a & !!b)   \
  X(LOGICAL_OR, 2, (a | b) != 0) \
  X(LOGICAL_XOR, 2, !a != !b)

// The bits of these results are the same for signed and unsigned integers.
#define TWI_WRAPPING_FORMULAS(X) \
  X(IDENTITY, 1, a)              \
  X(NEGATIVE, 1, -a)             \
  X(SQUARE, 1, (a * a))          \
  X(INVERT, 1, ~a)               \
  X(ADD, 2, a + b)               \
  X(SUBTRACT, 2, a - b)          \
  X(MULTIPLY, 2, (a * b))        \
  X(BITWISE_AND, 2, (a & b))     \
  X(BITWISE_OR, 2, a | b)        \
  X(BITWISE_XOR, 2, a ^ b)

// As an X, for a switch over the functions.
#define TWI_FUNCTION_CASE(function, inputs, ...) \
  case TWI_FN_##function: return __VA_ARGS__;

// ---- One integer at a time

// It holds every int64 and every uint64.
typedef __int128_t twi_any_integer;

TWI_SHARED twi_any_integer twi_widen_integer(uint64_t bits, tw_dtype dtype) {
  return twi_is_signed(dtype) ? (twi_any_integer)(int64_t)bits : (twi_any_integer)bits;
}

// Dividing by zero gives zero. Dividing the sizes cannot trap, as INT64_MIN / -1 does.
TWI_SHARED uint64_t twi_divide_integers(twi_function function, twi_any_integer a,
                                        twi_any_integer b) {
  const uint64_t dividend = (uint64_t)(a < 0 ? -a : a), divisor = (uint64_t)(b < 0 ? -b : b);
  if (!divisor) return 0;
  const uint64_t size = dividend % divisor, rest = a < 0 ? 0 - size : size;
  const bool is_negative = (a < 0) != (b < 0), steps_down = is_negative && size;
  if (function == TWI_FN_FMOD) return rest;
  if (function == TWI_FN_REMAINDER) return steps_down ? rest + (uint64_t)b : rest;
  return is_negative ? 0 - dividend / divisor - steps_down : dividend / divisor;
}

TWI_SHARED uint64_t twi_wrapping_function(twi_function function, uint64_t a, uint64_t b) {
  uint64_t power = 1;
  switch (function) {
    TWI_WRAPPING_FORMULAS(TWI_FUNCTION_CASE)
    TWI_LOGIC(TWI_FUNCTION_CASE)
    case TWI_FN_LEFT_SHIFT: return b < 64 ? a << b : 0;
    default:
      for (; b; b >>= 1, a *= a) power *= b & 1 ? a : 1;
      return power;
  }
}

// Every function of integers and bools but `where`. The caller keeps the result's low bits.
TWI_SHARED uint64_t twi_integer_function(twi_function function, twi_any_integer a,
                                         twi_any_integer b) {
  switch (function) {
    TWI_COMPARISONS(TWI_FUNCTION_CASE)
    case TWI_FN_ABSOLUTE: return (uint64_t)(a < 0 ? -a : a);
    case TWI_FN_SIGN: return a < 0 ? UINT64_MAX : a > 0;
    case TWI_FN_RECIPROCAL: return a == 1 || a == -1 ? (uint64_t)a : 0;
    case TWI_FN_MAXIMUM: return (uint64_t)(a > b ? a : b);
    case TWI_FN_MINIMUM: return (uint64_t)(a < b ? a : b);
    case TWI_FN_RIGHT_SHIFT: return (uint64_t)(a >> ((uint64_t)b < 64 ? (int)b : 64));
    case TWI_FN_FLOOR_DIVIDE:
    case TWI_FN_REMAINDER:
    case TWI_FN_FMOD: return twi_divide_integers(function, a, b);
    default: return twi_wrapping_function(function, (uint64_t)a, (uint64_t)b);
  }
}
