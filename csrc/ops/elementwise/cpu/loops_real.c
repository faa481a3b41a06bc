// The loops that take a vector at a time: of floats, and of the integers of the same width.
#include "cpu/formulas.h"
#include "cpu/simd_bools.h"
#include "math/activations.h"
#include "ops/elementwise/loops.h"

#if REAL_BITS == 32
typedef vi32 vsigned;
#else
typedef vi64 vsigned;
#endif

// Defines a twi_map_fn that reads the `vector`s a and b, and stores the expression as `output`s.
// Those are no wider than the inputs, so they may overwrite them.
#define DEFINE_LOOP(name, inputs, vector, output, store, ...)              \
  static void name(void *const *rows, int64_t count, const void *params) { \
    (void)params;                                                          \
    output *results = rows[0];                                             \
    const real *first = rows[1], *last = rows[inputs];                     \
    for (int64_t i = 0; i < count; i += LANES) {                           \
      const vector a = (vector)load_up_to(first + i, count - i);           \
      const vector b __attribute__((unused)) =                             \
          (inputs) == 1 ? a : (vector)load_up_to(last + i, count - i);     \
      store(results + i, __VA_ARGS__, count - i);                          \
    }                                                                      \
  }

#define DEFINE_ARITHMETIC(name, inputs, vector, ...) \
  DEFINE_LOOP(name, inputs, vector, real, store_up_to, (vreal)(__VA_ARGS__))
#define DEFINE_TEST(name, inputs, vector, ...) \
  DEFINE_LOOP(name, inputs, vector, uint8_t, store_bools, (vreal_bits)(__VA_ARGS__))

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

// ---- Finding them

#define REAL_ENTRY(function, ...) [TWI_FN_##function] = real_##function,
#define INTEGER_ENTRY(function, ...) [TWI_FN_##function] = integer_##function,

typedef twi_map_fn *const loop_table[TWI_FN_WHERE];

twi_map_fn *FOR_REAL(twi_vector_loop)(twi_function function, tw_dtype dtype) {
  static loop_table of_reals = {TWI_REAL_FORMULAS(REAL_ENTRY) TWI_REAL_TESTS(REAL_ENTRY)};
  static loop_table of_unsigned = {WRAPPING_FORMULAS(INTEGER_ENTRY)};
  static loop_table of_signed = {WRAPPING_FORMULAS(INTEGER_ENTRY) SIGNED_FORMULAS(INTEGER_ENTRY)
                                     TWI_COMPARISONS(INTEGER_ENTRY)};
  if (function == TWI_FN_WHERE) return where;
  if (!twi_is_float(dtype)) return (twi_is_signed(dtype) ? of_signed : of_unsigned)[function];
  return of_reals[function];
}
