// The formulas in math/ on float and on double. Overloading picks between the two.
#pragma once

#include <math.h>

#include "math/angle.h"

#ifdef __CUDA_ARCH__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED
#endif

// A thread's "vector" is one number.
#define V_LANES_OF(v) 1
#define V_LANE(v, i) (v)
#define v_constant(value) static_cast<real>(value)
#define v_bits(v) bit_cast<vreal_bits>(v)
#define v_from_bits(bits) bit_cast<real>(bits)
#define v_where(comparison, yes, no) ((comparison) ? (yes) : (no))
#define v_anywhere(comparison) (comparison)

namespace twinops {

template <typename To, typename From>
TWI_SHARED To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

TWI_SHARED float v_fma(float a, float b, float c) { return fmaf(a, b, c); }
TWI_SHARED double v_fma(double a, double b, double c) { return fma(a, b, c); }

TWI_SHARED float v_sqrt(float x) { return sqrtf(x); }
TWI_SHARED double v_sqrt(double x) { return sqrt(x); }

// As on the CPU, a NaN in either gives b.
template <typename real>
TWI_SHARED real v_max(real a, real b) {
  return a > b ? a : b;
}
template <typename real>
TWI_SHARED real v_min(real a, real b) {
  return a < b ? a : b;
}

namespace in_float {
using real = float;
using vreal = float;
using vreal_bits = uint32_t;
#define REAL_BITS 32
#include "math/formulas.h"

// After the formulas, which it builds on.
#include "math/activations.h"
#undef REAL_BITS
}  // namespace in_float

namespace in_double {
using real = double;
using vreal = double;
using vreal_bits = uint64_t;
#define REAL_BITS 64
#include "math/formulas.h"

// After the formulas, which it builds on.
#include "math/activations.h"
#undef REAL_BITS
}  // namespace in_double

using namespace in_float;
using namespace in_double;

}  // namespace twinops
