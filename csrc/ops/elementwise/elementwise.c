// NumPy's elementwise functions, which have no Python name: their dtypes, shapes and loops.
#include "base/promotion.h"
#include "call/infer.h"
#include "ops/elementwise/loops.h"

typedef struct state {
  twi_formula formula;  // first, for the GPU
  twi_map_fn *loop;
} state;

// ---- Dtypes

// How a function departs from computing in its inputs' common dtype, and giving that.
enum {
  AS_FLOATS = 1,  // each input becomes the narrowest float that holds it
  AS_BOOLS = 2,
  BOOLS_AS_INT8 = 4,
  INTEGERS_AS_FLOAT64 = 8,
  NO_BOOLS = 16,
  NO_FLOATS = 32,
  GIVES_BOOL = 64,
  TESTS_FLOATS = AS_FLOATS | GIVES_BOOL,
};

static tw_dtype common_dtype(tw_dtype a, tw_dtype b, uint32_t rule) {
  if (rule & AS_BOOLS) return TW_BOOL;
  const tw_dtype common = twi_promote(a, b);
  if (twi_is_float(a) || twi_is_float(b)) return common;
  if (rule & AS_FLOATS) return twi_promote(twi_promote(a, TW_FLOAT16), b);
  if (rule & INTEGERS_AS_FLOAT64) return TW_FLOAT64;
  return common == TW_BOOL && (rule & BOOLS_AS_INT8) ? TW_INT8 : common;
}

// Functions that are another one for integers or for bools.
static twi_function simplified(twi_function function, tw_dtype dtype) {
  if (twi_is_float(dtype)) return function;
  const bool is_bool = dtype == TW_BOOL;
  switch (function) {
    case TWI_FN_FLOOR:
    case TWI_FN_CEIL:
    case TWI_FN_TRUNC: return TWI_FN_IDENTITY;
    case TWI_FN_FMAX: return TWI_FN_MAXIMUM;
    case TWI_FN_FMIN: return TWI_FN_MINIMUM;
    case TWI_FN_INVERT: return is_bool ? TWI_FN_LOGICAL_NOT : function;
    case TWI_FN_MULTIPLY:
    case TWI_FN_BITWISE_AND: return is_bool ? TWI_FN_LOGICAL_AND : function;
    case TWI_FN_ADD:
    case TWI_FN_BITWISE_OR: return is_bool ? TWI_FN_LOGICAL_OR : function;
    case TWI_FN_BITWISE_XOR: return is_bool ? TWI_FN_LOGICAL_XOR : function;
    default: return function;
  }
}

// ---- Binding

static TWI_COLD tw_status refuse_dtypes(const twi_call *call, tw_dtype a, tw_dtype b) {
  if (a == b) return TWI_FAIL(call, TW_TYPE_ERROR, "does not take %s", tw_dtype_name(a));
  return TWI_FAIL(call, TW_TYPE_ERROR, "does not take %s with %s", tw_dtype_name(a),
                  tw_dtype_name(b));
}

static TWI_COLD tw_status refuse_shape(const twi_call *call, int32_t index) {
  const twi_array *input = &call->inputs[index];
  return TWI_FAIL(call, TW_VALUE_ERROR, "%s of shape %s does not broadcast with shape %s",
                  call->op->input_args[index]->name, twi_shape_text(input->shape, input->ndim).text,
                  twi_shape_text(call->specs[0].shape, call->specs[0].ndim).text);
}

// Stretches the output's shape by that of one more input.
static bool stretch(tw_spec *spec, const twi_array *input) {
  const int32_t old_ndim = spec->ndim, ndim = old_ndim > input->ndim ? old_ndim : input->ndim;
  int64_t shape[TW_MAX_NDIM];
  for (int32_t axis = 0; axis < ndim; axis++) {
    const int32_t old_axis = axis - (ndim - old_ndim), own_axis = axis - (ndim - input->ndim);
    const int64_t old = old_axis < 0 ? 1 : spec->shape[old_axis];
    const int64_t own = own_axis < 0 ? 1 : input->shape[own_axis];
    if (old != own && old != 1 && own != 1) return false;
    shape[axis] = old == 1 ? own : old;
  }
  twi_copy_sizes(spec->shape, shape, spec->ndim = ndim);
  return true;
}

static twi_map_fn *loop_for(twi_isa isa, twi_function function, tw_dtype dtype) {
  if (dtype == TW_BOOL) return TWI_KERNEL(isa, twi_logic_loop)(function);
  const tw_dtype width = twi_dtype_size(dtype) == 8 ? TW_FLOAT64 : TW_FLOAT32;
  twi_map_fn *loop = TWI_REAL_KERNEL(isa, width, twi_vector_loop)(function, dtype);
  return loop ? loop : twi_integer_loop;
}

TWI_INLINE bool is_logic(twi_function function) {
  return function == TWI_FN_LOGICAL_NOT || function == TWI_FN_LOGICAL_AND ||
         function == TWI_FN_LOGICAL_OR || function == TWI_FN_LOGICAL_XOR;
}

static __attribute__((noinline)) tw_status infer(twi_call *call, twi_function function,
                                                 uint32_t rule) {
  const int32_t inputs = call->op->input_count;
  const tw_dtype a = call->inputs[function == TWI_FN_WHERE].dtype,
                 b = call->inputs[inputs - 1].dtype, common = common_dtype(a, b, rule);
  if (rule & (common == TW_BOOL ? NO_BOOLS : twi_is_float(common) ? NO_FLOATS : 0))
    return refuse_dtypes(call, a, b);
  tw_spec *spec = twi_add_output(call, rule & GIVES_BOOL ? TW_BOOL : common, call->inputs[0].ndim,
                                 call->inputs[0].shape);
  for (int32_t i = 1; i < inputs; i++) {
    if (!stretch(spec, &call->inputs[i])) return refuse_shape(call, i);
  }

  function = simplified(function, common);
  tw_dtype working = twi_is_float(common) ? twi_computed_in(common) : common;
  if (twi_dtype_size(working) < 4 && !is_logic(function)) working = TW_INT32;
  twi_formula *formula = &TWI_STATE(call, state)->formula;
  *formula = (twi_formula){function,
                           inputs,
                           {rule & GIVES_BOOL ? TW_BOOL : working,
                            function == TWI_FN_WHERE ? TW_BOOL : working, working, working}};
  // A signed integer and a uint64 are compared exactly, though only a float holds them both.
  if (rule == GIVES_BOOL && twi_is_integer(a) && twi_is_integer(b) && twi_is_float(common)) {
    formula->dtypes[1] = a == TW_UINT64 ? a : TW_INT64;
    formula->dtypes[2] = b == TW_UINT64 ? b : TW_INT64;
    working = TW_UINT64;
  }
  TWI_STATE(call, state)->loop = loop_for(call->team.isa, function, working);
  return TW_OK;
}

// ---- Running

TWI_INLINE bool may_refuse_exponents(const twi_step *step) {
  const twi_formula *formula = &((const state *)step->state)->formula;
  return formula->function == TWI_FN_POWER && !twi_is_float(formula->dtypes[0]) &&
         twi_is_signed(step->input_dtypes[1]);
}

// A step that must check its elements is filled in too, but a program cannot fuse it.
static bool describe(const twi_step *step, twi_map *map) {
  const state *chosen = (const state *)step->state;
  map->function = chosen->loop;
  map->params = &chosen->formula;
  map->operands = 1 + chosen->formula.inputs;
  memcpy(map->dtypes, chosen->formula.dtypes, sizeof chosen->formula.dtypes);
  return !may_refuse_exponents(step);
}

static tw_status check_exponents(twi_run *run) {
  if (!may_refuse_exponents(run->step)) return TW_OK;
  return TWI_KERNEL(run->team.isa, twi_cpu_check_exponents)(run);
}

static tw_status run_map(twi_run *run) {
  return TWI_KERNEL(run->team.isa, twi_cpu_elementwise)(run);
}

// ---- Declarations

#define OPERAND(name, text) TWI_INPUT(name, TW_ARG_ANY_STRIDES | TW_ARG_KEEP_DOUBLES, text)
static const twi_arg one[] = {OPERAND(x, "The operand."), TWI_OUT_AND_REQ};
static const twi_arg two[] = {OPERAND(x1, "The first operand."), OPERAND(x2, "The second."),
                              TWI_OUT_AND_REQ};
static const twi_arg three[] = {OPERAND(condition, "True where it is not zero."),
                                OPERAND(x, "The values where it is true."),
                                OPERAND(y, "The values where it is false."), TWI_OUT_AND_REQ};

// The build finds each line that starts with this name.
#define TWI_DEFINE_OP(id, function, arguments, rule, text, alias)                     \
  static tw_status infer_##id(twi_call *call) { return infer(call, function, rule); } \
  tw_op twi_op_##id = {                                                               \
      .name = "_" #id,                                                                \
      .aliases = alias,                                                               \
      .help = text,                                                                   \
      TWI_SIGNATURE(tw_elementwise_params, arguments),                                \
      .infer = infer_##id,                                                            \
      .map = describe,                                                                \
      .check_data = (function) == TWI_FN_POWER ? check_exponents : NULL,              \
      .cpu = run_map,                                                                 \
      .abilities = TWI_WRITES_ANY_STRIDES | TWI_ADDS | TWI_IN_PLACE,                  \
      .gpu = "elementwise",                                                           \
  }

TWI_DEFINE_OP(negative, TWI_FN_NEGATIVE, one, NO_BOOLS, "-x.", "_npi_negative");
TWI_DEFINE_OP(absolute, TWI_FN_ABSOLUTE, one, 0, "|x|.", "_npi_absolute");
TWI_DEFINE_OP(sign, TWI_FN_SIGN, one, NO_BOOLS, "-1, 0 or 1, as x is below, at or above zero.",
              "_npi_sign");
TWI_DEFINE_OP(square, TWI_FN_SQUARE, one, BOOLS_AS_INT8, "x * x.", "_npi_square");
TWI_DEFINE_OP(sqrt, TWI_FN_SQRT, one, AS_FLOATS, "The square root.", "_npi_sqrt");
TWI_DEFINE_OP(cbrt, TWI_FN_CBRT, one, AS_FLOATS, "The cube root.", "_npi_cbrt");
TWI_DEFINE_OP(reciprocal, TWI_FN_RECIPROCAL, one, BOOLS_AS_INT8, "1 / x, truncated for integers.",
              "_npi_reciprocal");
TWI_DEFINE_OP(exp, TWI_FN_EXP, one, AS_FLOATS, "e to the power x.", "_npi_exp");
TWI_DEFINE_OP(exp2, TWI_FN_EXP2, one, AS_FLOATS, "2 to the power x.", NULL);
TWI_DEFINE_OP(expm1, TWI_FN_EXPM1, one, AS_FLOATS, "exp(x) - 1.", "_npi_expm1");
TWI_DEFINE_OP(log, TWI_FN_LOG, one, AS_FLOATS, "The natural logarithm.", "_npi_log");
TWI_DEFINE_OP(log2, TWI_FN_LOG2, one, AS_FLOATS, "The logarithm to base 2.", "_npi_log2");
TWI_DEFINE_OP(log10, TWI_FN_LOG10, one, AS_FLOATS, "The logarithm to base 10.", "_npi_log10");
TWI_DEFINE_OP(log1p, TWI_FN_LOG1P, one, AS_FLOATS, "log(1 + x).", "_npi_log1p");
TWI_DEFINE_OP(sin, TWI_FN_SIN, one, AS_FLOATS, "The sine.", "_npi_sin");
TWI_DEFINE_OP(cos, TWI_FN_COS, one, AS_FLOATS, "The cosine.", "_npi_cos");
TWI_DEFINE_OP(tan, TWI_FN_TAN, one, AS_FLOATS, "The tangent.", "_npi_tan");
TWI_DEFINE_OP(arcsin, TWI_FN_ARCSIN, one, AS_FLOATS, "The inverse sine.", "_npi_arcsin");
TWI_DEFINE_OP(arccos, TWI_FN_ARCCOS, one, AS_FLOATS, "The inverse cosine.", "_npi_arccos");
TWI_DEFINE_OP(arctan, TWI_FN_ARCTAN, one, AS_FLOATS, "The inverse tangent.", "_npi_arctan");
TWI_DEFINE_OP(sinh, TWI_FN_SINH, one, AS_FLOATS, "The hyperbolic sine.", "_npi_sinh");
TWI_DEFINE_OP(cosh, TWI_FN_COSH, one, AS_FLOATS, "The hyperbolic cosine.", "_npi_cosh");
TWI_DEFINE_OP(tanh, TWI_FN_TANH, one, AS_FLOATS, "The hyperbolic tangent.", "_npi_tanh");
TWI_DEFINE_OP(arcsinh, TWI_FN_ARCSINH, one, AS_FLOATS, "The inverse hyperbolic sine.",
              "_npi_arcsinh");
TWI_DEFINE_OP(arccosh, TWI_FN_ARCCOSH, one, AS_FLOATS, "The inverse hyperbolic cosine.",
              "_npi_arccosh");
TWI_DEFINE_OP(arctanh, TWI_FN_ARCTANH, one, AS_FLOATS, "The inverse hyperbolic tangent.",
              "_npi_arctanh");
TWI_DEFINE_OP(erf, TWI_FN_ERF, one, AS_FLOATS, "The error function.", "_npx_erf");
TWI_DEFINE_OP(floor, TWI_FN_FLOOR, one, 0, "Round down.", "_npi_floor");
TWI_DEFINE_OP(ceil, TWI_FN_CEIL, one, 0, "Round up.", "_npi_ceil");
TWI_DEFINE_OP(rint, TWI_FN_RINT, one, AS_FLOATS, "Round to nearest, and ties to even.",
              "_npi_rint");
TWI_DEFINE_OP(trunc, TWI_FN_TRUNC, one, 0, "Round towards zero.", "_npi_trunc");
TWI_DEFINE_OP(isnan, TWI_FN_ISNAN, one, TESTS_FLOATS, "Whether x is NaN.", "_npi_isnan");
TWI_DEFINE_OP(isinf, TWI_FN_ISINF, one, TESTS_FLOATS, "Whether x is infinite.", "_npi_isinf");
TWI_DEFINE_OP(isfinite, TWI_FN_ISFINITE, one, TESTS_FLOATS,
              "Whether x is neither infinite nor NaN.", "_npi_isfinite");
TWI_DEFINE_OP(signbit, TWI_FN_SIGNBIT, one, TESTS_FLOATS, "Whether the sign of x is a minus.",
              NULL);
TWI_DEFINE_OP(logical_not, TWI_FN_LOGICAL_NOT, one, AS_BOOLS, "not x.", "_npi_logical_not");
TWI_DEFINE_OP(invert, TWI_FN_INVERT, one, NO_FLOATS, "~x.", "_npi_bitwise_not");

// Activations that model files spell out in several steps.
TWI_DEFINE_OP(silu, TWI_FN_SILU, one, AS_FLOATS, "x * sigmoid(x).", NULL);
TWI_DEFINE_OP(hard_swish, TWI_FN_HARD_SWISH, one, AS_FLOATS, "x * clip(x / 6 + 0.5, 0, 1).", NULL);
TWI_DEFINE_OP(gelu_tanh, TWI_FN_GELU_TANH, one, AS_FLOATS, "GELU, approximated by tanh.", NULL);

TWI_DEFINE_OP(add, TWI_FN_ADD, two, 0, "x1 + x2.", "_npi_add");
TWI_DEFINE_OP(subtract, TWI_FN_SUBTRACT, two, NO_BOOLS, "x1 - x2.", "_npi_subtract");
TWI_DEFINE_OP(multiply, TWI_FN_MULTIPLY, two, 0, "x1 * x2.", "_npi_multiply");
TWI_DEFINE_OP(divide, TWI_FN_DIVIDE, two, INTEGERS_AS_FLOAT64, "x1 / x2.", "_npi_true_divide");
TWI_DEFINE_OP(floor_divide, TWI_FN_FLOOR_DIVIDE, two, BOOLS_AS_INT8, "x1 // x2.",
              "_npi_floor_divide");
TWI_DEFINE_OP(remainder, TWI_FN_REMAINDER, two, BOOLS_AS_INT8, "x1 % x2, with the sign of x2.",
              "_npi_mod");
TWI_DEFINE_OP(fmod, TWI_FN_FMOD, two, BOOLS_AS_INT8, "x1 % x2, with the sign of x1.", "_npi_fmod");
TWI_DEFINE_OP(power, TWI_FN_POWER, two, BOOLS_AS_INT8, "x1 ** x2.", "_npi_power");
TWI_DEFINE_OP(maximum, TWI_FN_MAXIMUM, two, 0, "The larger, or NaN if either is.", "_npi_maximum");
TWI_DEFINE_OP(minimum, TWI_FN_MINIMUM, two, 0, "The smaller, or NaN if either is.", "_npi_minimum");
TWI_DEFINE_OP(fmax, TWI_FN_FMAX, two, 0, "The larger, passing over a NaN.", "_npi_fmax");
TWI_DEFINE_OP(fmin, TWI_FN_FMIN, two, 0, "The smaller, passing over a NaN.", "_npi_fmin");
TWI_DEFINE_OP(arctan2, TWI_FN_ARCTAN2, two, AS_FLOATS, "The angle of the point (x2, x1).",
              "_npi_arctan2");
TWI_DEFINE_OP(hypot, TWI_FN_HYPOT, two, AS_FLOATS, "sqrt(x1 * x1 + x2 * x2).", "_npi_hypot");
TWI_DEFINE_OP(copysign, TWI_FN_COPYSIGN, two, AS_FLOATS, "x1 with the sign of x2.",
              "_npi_copysign");
TWI_DEFINE_OP(logaddexp, TWI_FN_LOGADDEXP, two, AS_FLOATS, "log(exp(x1) + exp(x2)).",
              "_npi_logaddexp");
TWI_DEFINE_OP(equal, TWI_FN_EQUAL, two, GIVES_BOOL, "x1 == x2.", "_npi_equal");
TWI_DEFINE_OP(not_equal, TWI_FN_NOT_EQUAL, two, GIVES_BOOL, "x1 != x2.", "_npi_not_equal");
TWI_DEFINE_OP(less, TWI_FN_LESS, two, GIVES_BOOL, "x1 < x2.", "_npi_less");
TWI_DEFINE_OP(less_equal, TWI_FN_LESS_EQUAL, two, GIVES_BOOL, "x1 <= x2.", "_npi_less_equal");
TWI_DEFINE_OP(greater, TWI_FN_GREATER, two, GIVES_BOOL, "x1 > x2.", "_npi_greater");
TWI_DEFINE_OP(greater_equal, TWI_FN_GREATER_EQUAL, two, GIVES_BOOL, "x1 >= x2.",
              "_npi_greater_equal");
TWI_DEFINE_OP(logical_and, TWI_FN_LOGICAL_AND, two, AS_BOOLS, "x1 and x2.", "_npi_logical_and");
TWI_DEFINE_OP(logical_or, TWI_FN_LOGICAL_OR, two, AS_BOOLS, "x1 or x2.", "_npi_logical_or");
TWI_DEFINE_OP(logical_xor, TWI_FN_LOGICAL_XOR, two, AS_BOOLS, "Whether just one is true.",
              "_npi_logical_xor");
TWI_DEFINE_OP(bitwise_and, TWI_FN_BITWISE_AND, two, NO_FLOATS, "x1 & x2.", "_npi_bitwise_and");
TWI_DEFINE_OP(bitwise_or, TWI_FN_BITWISE_OR, two, NO_FLOATS, "x1 | x2.", "_npi_bitwise_or");
TWI_DEFINE_OP(bitwise_xor, TWI_FN_BITWISE_XOR, two, NO_FLOATS, "x1 ^ x2.", "_npi_bitwise_xor");
TWI_DEFINE_OP(left_shift, TWI_FN_LEFT_SHIFT, two, NO_FLOATS | BOOLS_AS_INT8, "x1 << x2.",
              "_npi_bitwise_left_shift");
TWI_DEFINE_OP(right_shift, TWI_FN_RIGHT_SHIFT, two, NO_FLOATS | BOOLS_AS_INT8, "x1 >> x2.",
              "_npi_bitwise_right_shift");

TWI_DEFINE_OP(where, TWI_FN_WHERE, three, 0, "x where the condition is true, else y.",
              "_npi_where");
