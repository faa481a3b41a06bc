// The loops that take a vector at a time: of floats, and of the integers of the same width.
#include "cpu/formulas.h"
#include "cpu/simd_bools.h"
#include "math/functions.h"
#include "ops/elementwise/loops.h"

#if REAL_BITS == 32
typedef vi32 vsigned;
#else
typedef vi64 vsigned;
#endif

// Defines a twi_map_fn that reads `input`s into the `vector`s a and b, and stores the expression as
// `output`s. Those are no wider than the inputs, so they may overwrite them.
#define DEFINE_LOOP(name, inputs, input, load, vector, output, store, ...) \
  static void name(void *const *rows, int64_t count, const void *params) { \
    (void)params;                                                          \
    output *results = rows[0];                                             \
    const input *first = rows[1], *last = rows[inputs];                    \
    for (int64_t i = 0; i < count; i += LANES) {                           \
      const vector a = (vector)load(first + i, count - i);                 \
      const vector b __attribute__((unused)) =                             \
          (inputs) == 1 ? a : (vector)load(last + i, count - i);           \
      store(results + i, __VA_ARGS__, count - i);                          \
    }                                                                      \
  }

#define DEFINE_ARITHMETIC(name, inputs, vector, ...) \
  DEFINE_LOOP(name, inputs, real, load_up_to, vector, real, store_up_to, (vreal)(__VA_ARGS__))
#define DEFINE_TEST(name, inputs, vector, ...)                              \
  DEFINE_LOOP(name, inputs, real, load_up_to, vector, uint8_t, store_bools, \
              (vreal_bits)(__VA_ARGS__))

// ---- Floats

#define REAL_LOOP(function, inputs, ...) \
  DEFINE_ARITHMETIC(real_##function, inputs, vreal, __VA_ARGS__)
#define REAL_TEST(function, inputs, ...) DEFINE_TEST(real_##function, inputs, vreal, __VA_ARGS__)
TWI_REAL_FORMULAS(REAL_LOOP)
TWI_REAL_TESTS(REAL_TEST)

// ---- Integers

// A count that is negative, or not below the width, shifts every bit out.
#define SHIFTS_SOME(count) ((vreal_bits)(count) < REAL_BITS)
#define WRAPPING_FORMULAS(X) \
  TWI_WRAPPING_FORMULAS(X)   \
  X(LEFT_SHIFT, 2, a << (b & (REAL_BITS - 1)) & (vreal_bits)SHIFTS_SOME(b))
#define SIGNED_FORMULAS(X)                          \
  X(ABSOLUTE, 1, v_where(a < 0, -(vreal_bits)a, a)) \
  X(SIGN, 1, (a < 0) - (a > 0))                     \
  X(MAXIMUM, 2, v_where(a > b, a, b))               \
  X(MINIMUM, 2, v_where(a < b, a, b))               \
  X(RIGHT_SHIFT, 2, a >> ((b | ~(vsigned)SHIFTS_SOME(b)) & (REAL_BITS - 1)))

#define WRAPPING_LOOP(function, inputs, ...) \
  DEFINE_ARITHMETIC(integer_##function, inputs, vreal_bits, __VA_ARGS__)
#define SIGNED_LOOP(function, inputs, ...) \
  DEFINE_ARITHMETIC(integer_##function, inputs, vsigned, __VA_ARGS__)
#define SIGNED_TEST(function, inputs, ...) \
  DEFINE_TEST(integer_##function, inputs, vsigned, __VA_ARGS__)
WRAPPING_FORMULAS(WRAPPING_LOOP)
SIGNED_FORMULAS(SIGNED_LOOP)
TWI_COMPARISONS(SIGNED_TEST)

// It goes backwards, since the results may overwrite the narrower condition.
static void where(void *const *rows, int64_t count, const void *params) {
  (void)params;
  real *results = rows[0];
  const uint8_t *condition = rows[1];
  const real *yes = rows[2], *no = rows[3];
  for (int64_t i = (count - 1) & -LANES; i >= 0; i -= LANES) {
    const vreal chosen = v_where(load_bools(condition + i, count - i) == 0,
                                 load_up_to(no + i, count - i), load_up_to(yes + i, count - i));
    store_up_to(results + i, chosen, count - i);
  }
}

// ---- float32 in the lanes of float64, whose spare range and digits make these formulas enough

#if REAL_BITS == 64
typedef float vnarrow __attribute__((vector_size(V_BYTES / 2)));
typedef union narrow_lanes {
  vf32 whole;
  vnarrow half;
} narrow_lanes;

TWI_INLINE vreal load_narrow(const float *source, int64_t count) {
  narrow_lanes lanes;
  if (TWI_UNLIKELY(count < LANES)) {
    lanes.whole = v_load_partial(source, count);
  } else {
    memcpy(&lanes.half, source, sizeof lanes.half);
  }
#define LANE(i) lanes.half[i]
  return (vreal){V_EACH64(LANE)};
}

TWI_INLINE void store_narrow(float *target, vreal v, int64_t count) {
  const vnarrow half = __builtin_convertvector(v, vnarrow);
  if (TWI_UNLIKELY(count < LANES)) {
    for (int64_t i = 0; i < count; i++) target[i] = half[i];
  } else {
    memcpy(target, &half, sizeof half);
  }
}

TWI_INLINE vreal narrow_power(vreal a, vreal b) {
  const vreal size = twi_fabs(a), half = b / 2;
  const vsigned is_one = (b == 0) | (a == 1) | ((size == 1) & (twi_fabs(b) == INFINITY));
  const vsigned is_whole = twi_rint(b) == b, is_odd = is_whole & (twi_rint(half) != half);
  const vreal power = twi_exp(v_where(is_one, v_constant(0), b * twi_log(size)));
  return v_where((a < 0) & (size < INFINITY) & ~is_whole, v_constant(NAN),
                 twi_flip_sign(power, twi_sign_bit(a) & (vreal_bits)is_odd));
}

TWI_INLINE vreal narrow_hypot(vreal a, vreal b) {
  return v_where((a * a == INFINITY) | (b * b == INFINITY), v_constant(INFINITY),
                 v_sqrt(a * a + b * b));
}

#define NARROW_FORMULAS(X)           \
  X(EXP2, 1, twi_exp(a *M_LN2))      \
  X(LOG2, 1, twi_log(a) * M_LOG2E)   \
  X(LOG10, 1, twi_log(a) * M_LOG10E) \
  X(POWER, 2, narrow_power(a, b))    \
  X(HYPOT, 2, narrow_hypot(a, b))
#define NARROW_LOOP(function, inputs, ...)                                               \
  DEFINE_LOOP(narrow_##function, inputs, float, load_narrow, vreal, float, store_narrow, \
              __VA_ARGS__)
NARROW_FORMULAS(NARROW_LOOP)
#endif

// ---- Finding them

#define REAL_ENTRY(function, ...) [TWI_FN_##function] = real_##function,
#define INTEGER_ENTRY(function, ...) [TWI_FN_##function] = integer_##function,
#define NARROW_ENTRY(function, ...) [TWI_FN_##function] = narrow_##function,

typedef twi_map_fn *const loop_table[TWI_FN_WHERE];

twi_map_fn *FOR_REAL(twi_vector_loop)(twi_function function, tw_dtype dtype) {
  static loop_table of_reals = {TWI_REAL_FORMULAS(REAL_ENTRY) TWI_REAL_TESTS(REAL_ENTRY)};
  static loop_table of_unsigned = {WRAPPING_FORMULAS(INTEGER_ENTRY)};
  static loop_table of_signed = {WRAPPING_FORMULAS(INTEGER_ENTRY) SIGNED_FORMULAS(INTEGER_ENTRY)
                                     TWI_COMPARISONS(INTEGER_ENTRY)};
  if (function == TWI_FN_WHERE) return where;
  if (!twi_is_float(dtype)) return (twi_is_signed(dtype) ? of_signed : of_unsigned)[function];
#if REAL_BITS == 64
  static loop_table of_narrow = {NARROW_FORMULAS(NARROW_ENTRY)};
  if (dtype == TW_FLOAT32) return of_narrow[function];
#else
  if (!of_reals[function]) return TWI_ISA(twi_vector_loop_f64)(function, dtype);
#endif
  return of_reals[function];
}
