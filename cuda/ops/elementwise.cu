// NumPy's elementwise functions, each one map. A switch in the kernel chooses the function.
#include "math/elementwise.h"
#include "primitives/formulas.cuh"
#include "primitives/map.cuh"
#include "runtime/faults.cuh"
#include "runtime/kernel.cuh"

namespace twinops {
namespace {

template <typename real>
struct OfReals {
  twi_function function;
  __device__ real operator()(const Element<3> &x) const {
    const real a = x.as<real>(1), b = x.has(2) ? x.as<real>(2) : a;
    switch (function) {
      TWI_REAL_FORMULAS(TWI_FUNCTION_CASE)
      TWI_REAL_TESTS(TWI_FUNCTION_CASE)
      default: return a;
    }
  }
};

struct OfIntegers {
  twi_formula formula;
  Reporter reporter;

  __device__ __forceinline__ twi_any_integer operand(const Element<3> &x, int i) const {
    if (formula.dtypes[i] == TW_BOOL) return x.as<bool>(i);
    return twi_widen_integer(x.as<int64_t>(i), x.dtype(i));
  }

  __device__ uint64_t operator()(const Element<3> &x) const {
    const twi_any_integer a = operand(x, 1), b = x.has(2) ? operand(x, 2) : a;
    if (formula.function == TWI_FN_POWER && b < 0)
      reporter.report(Problem::kNegativePower, as_scalar(TW_SCALAR_INT, b), 0, 0);
    return twi_integer_function(formula.function, a, b);
  }
};

struct Where {
  __device__ TargetBits operator()(const Element<4> &x) const {
    return {x.as<bool>(1) ? x.bits_as(2, x.dtype(0)) : x.bits_as(3, x.dtype(0))};
  }
};

}  // namespace

TWI_GPU_KERNEL(elementwise, TWI_WRITES_ANY_STRIDES | TWI_ADDS | TWI_IN_PLACE) {
  const twi_formula &formula = state_of<twi_formula>(job);
  const twi_array *inputs = job.inputs;
  if (formula.function == TWI_FN_WHERE)
    return map(run, Where{}, {job.outputs[0], inputs[0], inputs[1], inputs[2]}, job.req);
  const twi_array arrays[] = {job.outputs[0], inputs[0],
                              job.input_count > 1 ? inputs[1] : twi_array{}};
  switch (formula.dtypes[1]) {
    case TW_FLOAT32: return map(run, OfReals<float>{formula.function}, arrays, job.req);
    case TW_FLOAT64: return map(run, OfReals<double>{formula.function}, arrays, job.req);
    default: return map(run, OfIntegers{formula, Reporter(run, "x2")}, arrays, job.req);
  }
}

}  // namespace twinops
