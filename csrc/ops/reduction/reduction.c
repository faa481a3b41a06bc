// Sums, means, products, extremes and their indices, over any axes and as in NumPy.
#include "base/cast.h"
#include "call/infer.h"
#include "ops/reduction/state.h"

TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_reduction);
TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_find_extremes);

// Sets a bit for each axis that is reduced. NumPy lets a 0-d array have a bare axis of 0 or -1.
static tw_status read_axes(const twi_call *call, const tw_ints *axes, uint64_t *reduced) {
  const int32_t ndim = call->inputs[0].ndim;
  *reduced = axes->count == TW_INTS_NONE ? UINT64_MAX : 0;
  if (!ndim && axes->count == TW_INTS_SINGLE && (axes->single == 0 || axes->single == -1))
    return TW_OK;
  for (int64_t i = 0; i < twi_ints_count(axes); i++) {
    int32_t axis;
    TWI_TRY(twi_resolve_axis(call->op->name, twi_ints_values(axes)[i], ndim, &axis));
    if (*reduced >> axis & 1) {
      return TWI_FAIL(call, TW_VALUE_ERROR, "axis must name no axis twice, got %s",
                      twi_ints_text(*axes).text);
    }
    *reduced |= UINT64_C(1) << axis;
  }
  return TW_OK;
}

// Adds the output and fills the state. `by_lines` says whether the reduced axes are neighbours.
static tw_status add_result(twi_call *call, twi_reduction how, const tw_ints *axes, bool keepdims,
                            tw_dtype dtype) {
  const twi_array *a = &call->inputs[0];
  uint64_t reduced;
  TWI_TRY(read_axes(call, axes, &reduced));
  twi_reducing *state = TWI_STATE(call, twi_reducing);
  twi_lines lines = {1, 1, 1};
  tw_spec *spec = twi_add_output(call, dtype, 0, NULL);
  state->how = how;
  state->by_lines = true;
  for (int32_t axis = 0; axis < a->ndim; axis++) {
    const bool is_reduced = reduced >> axis & 1;
    const int64_t size = a->shape[axis];
    state->shape[axis] = is_reduced ? 1 : size;
    if (keepdims || !is_reduced) spec->shape[spec->ndim++] = state->shape[axis];
    state->by_lines &= !is_reduced || size == 1 || lines.inner == 1;
    *(is_reduced ? &lines.length : lines.length == 1 ? &lines.outer : &lines.inner) *= size;
  }
  // Lines of one element are quickest side by side.
  state->lines = lines.length == 1 ? (twi_lines){1, 1, lines.outer} : lines;
  if (lines.length || (how != TWI_REDUCE_MAX && how != TWI_REDUCE_MIN)) return TW_OK;
  return TWI_FAIL(call, TW_VALUE_ERROR, "a of shape %s has no elements along axis=%s",
                  twi_shape_text(a->shape, a->ndim).text, twi_ints_text(*axes).text);
}

// Tiles are read where they lie if their rows are contiguous, as those of a slice or of sliding
// windows are. Other layouts are staged, so that they change no bit of the result.
static void read_in_place(twi_call *call, twi_reducing *state) {
  const twi_lines lines = state->lines;
  const int64_t shape[] = {lines.outer, lines.length, lines.inner};
  int64_t strides[3];
  if (!call->inputs[0].strides || !twi_reshaped_strides(&call->inputs[0], shape, 3, strides))
    return;
  state->outer_stride = strides[0];
  state->length_stride = strides[1];
  call->strided_inputs = strides[lines.inner == 1 ? 1 : 2] == 1;
}

// twi_cpu_reduce costs more to start, but shares a long line among threads, reads a large matrix in
// the order of its memory, and fills vectors with several narrow rows.
static bool suits_tiles(twi_lines lines) {
  return lines.length <= 128 ||
         (lines.length * lines.inner <= 65536 && (lines.inner == 1 || lines.inner >= 8));
}

static bool are_short(twi_lines lines) {
  if (lines.inner > 1) return lines.length <= 32 && lines.inner <= 32;
  return lines.length <= 4 || lines.outer * lines.length <= 16;
}

static tw_status infer_reduction(twi_call *call, twi_reduction how, const tw_ints *axes,
                                 bool keepdims, tw_dtype dtype) {
  TWI_TRY(add_result(call, how, axes, keepdims, dtype));
  twi_reducing *state = TWI_STATE(call, twi_reducing);
  const twi_array *a = &call->inputs[0];
  // Where converting the total is not the same as converting each term, the terms are converted.
  if (dtype == TW_BOOL || (twi_is_float(a->dtype) && !twi_is_float(dtype)))
    twi_take_as(call, 0, dtype);
  state->by_lines &=
      a->count && a->dtype == dtype && dtype == twi_computed_in(dtype) && suits_tiles(state->lines);
  state->is_short = state->by_lines && (how == TWI_REDUCE_SUM || how == TWI_REDUCE_MEAN) &&
                    are_short(state->lines);
  if (state->by_lines && !state->is_short && !twi_is_on_gpu(call)) read_in_place(call, state);
  if (!twi_is_float(dtype)) call->strided_inputs = 1;  // the order of integers does not matter
  return TW_OK;
}

static tw_status infer_total(twi_call *call, twi_reduction how) {
  const tw_sum_params *p = call->params;
  const tw_dtype own = call->inputs[0].dtype;
  const tw_dtype usual = twi_is_float(own)                      ? own
                         : how == TWI_REDUCE_MEAN               ? TW_FLOAT64
                         : twi_dtype_code(own) == TWI_CODE_UINT ? TW_UINT64
                                                                : TW_INT64;
  return infer_reduction(call, how, &p->axis, p->keepdims, p->dtype ? p->dtype : usual);
}

static tw_status check_mean(twi_call *call) {
  const tw_dtype dtype = ((const tw_sum_params *)call->params)->dtype;
  if (!dtype || twi_is_float(dtype)) return TW_OK;
  return TWI_FAIL(call, TW_TYPE_ERROR, "dtype must be a float, got %s", tw_dtype_name(dtype));
}

static tw_status infer_extreme(twi_call *call, twi_reduction how) {
  const tw_max_params *p = call->params;
  return infer_reduction(call, how, &p->axis, p->keepdims, call->inputs[0].dtype);
}

static tw_status reduce_on_cpu(twi_run *run) {
  return TWI_REAL_KERNEL(run->team.isa, run->inputs[0].dtype, twi_cpu_reduction)(run);
}

// ---- Indices. Vectors hold both the elements and their positions in a float that is wide enough.

static tw_status infer_index(twi_call *call, twi_reduction how) {
  const tw_argmax_params *p = call->params;
  const tw_ints axis = {p->axis == TW_NO_INT ? TW_INTS_NONE : TW_INTS_SINGLE, NULL, p->axis};
  TWI_TRY(add_result(call, how, &axis, p->keepdims, TW_INT64));
  twi_reducing *state = TWI_STATE(call, twi_reducing);
  const tw_dtype own = call->inputs[0].dtype;
  const tw_dtype working = own == TW_FLOAT32 || twi_dtype_size(own) < 4 ? TW_FLOAT32 : TW_FLOAT64;
  state->by_lines = own != TW_INT64 && own != TW_UINT64 && state->lines.length <= 1 << 24;
  if (!state->by_lines || twi_is_on_gpu(call) || !call->inputs[0].count) return TW_OK;
  twi_take_as(call, 0, working);
  read_in_place(call, state);
  return TW_OK;
}

// A number that is larger for the element that should be chosen.
static uint64_t rank_of(const char *element, tw_dtype dtype, twi_reduction how) {
  const uint64_t sign = UINT64_C(1) << 63, flip = how == TWI_REDUCE_MIN ? UINT64_MAX : 0;
  if (!twi_is_float(dtype))
    return (uint64_t)twi_load_integer(element, dtype) ^ (dtype == TW_UINT64 ? 0 : sign) ^ flip;
  twi_total value;
  value.real = dtype == TW_FLOAT64 ? twi_load_f64(element) : twi_load_float(element, dtype);
  if (value.real != value.real) return UINT64_MAX;
  return (value.bits & sign ? -value.bits : value.bits | sign) ^ flip;
}

static void search_lines(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const twi_run *run = argument;
  const twi_reducing *state = TWI_STATE_OF(run, twi_reducing);
  const twi_array *a = &run->inputs[0];
  const int64_t size = twi_dtype_size(a->dtype), inner = state->lines.inner;
  for (int64_t line = begin; line < end; line++) {
    const char *x = a->data + (line / inner * state->lines.length * inner + line % inner) * size;
    uint64_t best = 0;
    int64_t found = 0;
    for (int64_t i = 0; i < state->lines.length; i++) {
      const uint64_t rank = rank_of(x + i * inner * size, a->dtype, state->how);
      if (rank > best) best = rank, found = i;
    }
    ((int64_t *)run->outputs[0].data)[line] = found;
  }
}

static tw_status find_on_cpu(twi_run *run) {
  const twi_reducing *state = TWI_STATE_OF(run, twi_reducing);
  if (state->by_lines)
    return TWI_REAL_KERNEL(run->team.isa, run->inputs[0].dtype, twi_cpu_find_extremes)(run);
  return twi_parallel_for(&run->team, run->outputs[0].count,
                          twi_max(32768 / state->lines.length, 1), search_lines, run);
}

// ---- Declarations

static tw_status infer_sum(twi_call *call) { return infer_total(call, TWI_REDUCE_SUM); }
static tw_status infer_mean(twi_call *call) { return infer_total(call, TWI_REDUCE_MEAN); }
static tw_status infer_prod(twi_call *call) { return infer_total(call, TWI_REDUCE_PRODUCT); }
static tw_status infer_max(twi_call *call) { return infer_extreme(call, TWI_REDUCE_MAX); }
static tw_status infer_min(twi_call *call) { return infer_extreme(call, TWI_REDUCE_MIN); }
static tw_status infer_argmax(twi_call *call) { return infer_index(call, TWI_REDUCE_MAX); }
static tw_status infer_argmin(twi_call *call) { return infer_index(call, TWI_REDUCE_MIN); }

#define ARRAY_AND_AXES(type, KIND)                                                      \
  TWI_INPUT(a, 0, "The array to reduce."),                                              \
      TWI_PARAM(type, axis, KIND, "None", "What to reduce over. None means all axes."), \
      TWI_PARAM(type, keepdims, BOOL, "False", "Leave the reduced axes, with one element each.")

static const twi_arg total_args[] = {
    ARRAY_AND_AXES(tw_sum_params, INTS),
    TWI_DTYPE(tw_sum_params, "The result's dtype. None means NumPy's choice."), TWI_OUT_AND_REQ};
static const twi_arg extreme_args[] = {ARRAY_AND_AXES(tw_max_params, INTS), TWI_OUT_AND_REQ};
static const twi_arg index_args[] = {ARRAY_AND_AXES(tw_argmax_params, INT), TWI_OUT_AND_REQ};

#define AS_IN_NUMPY(id) \
  .name = "_" #id, .aliases = "_npi_" #id, .help = "As `numpy." #id "`.", .infer = infer_##id
#define TOTAL TWI_SIGNATURE(tw_sum_params, total_args), .cpu = reduce_on_cpu, .gpu = "reduction"
#define EXTREME TWI_SIGNATURE(tw_max_params, extreme_args), .cpu = reduce_on_cpu, .gpu = "reduction"
#define INDEX \
  TWI_SIGNATURE(tw_argmax_params, index_args), .cpu = find_on_cpu, .gpu = "find_extremes"

tw_op twi_op_sum = {AS_IN_NUMPY(sum), TOTAL};
tw_op twi_op_mean = {AS_IN_NUMPY(mean), TOTAL, .check = check_mean};
tw_op twi_op_prod = {AS_IN_NUMPY(prod), TOTAL};
tw_op twi_op_max = {AS_IN_NUMPY(max), EXTREME};
tw_op twi_op_min = {AS_IN_NUMPY(min), EXTREME};
tw_op twi_op_argmax = {AS_IN_NUMPY(argmax), INDEX};
tw_op twi_op_argmin = {AS_IN_NUMPY(argmin), INDEX};
