// _take, npx.embedding and npx.pick, whose indices point along one axis. The state is a twi_along.
#include <inttypes.h>

#include "ops/indexing/indexing.h"

// An embedding's indices come first.
enum { TABLE, INDICES, OUTPUT_GRAD, WORDS = 0, WEIGHT };

twi_along *twi_describe_along(twi_call *call, int32_t table, int32_t axis, int64_t count,
                              int64_t total) {
  const twi_array *array = &call->inputs[table];
  twi_along *along = TWI_STATE(call, twi_along);
  along->table =
      axis == TWI_FLATTENED ? (twi_lines){1, array->count, 1} : twi_lines_of(array, axis);
  along->count = count;
  along->axis = axis == TWI_FLATTENED ? 0 : axis;
  along->mode = TW_PICK_RAISE;
  along->indexing.count = total;
  along->indexing.slots = along->indexing.sizes[0] = along->table.length;
  along->indexing.slice = along->table.inner;
  along->indexing.axes = 1;
  call->step.work = twi_mul_saturated(total, 8);
  const int64_t sizes[] = {along->table.outer, along->table.length, along->table.inner};
  if (array->strides && twi_reshaped_strides(array, sizes, 3, along->strides)) {
    call->strided_inputs = 1u << table;
    for (int i = 0; i < 3; i++) along->strides[i] *= sizes[i] > 1;
  }
  return along;
}

// The same, with the check that a caller's indices need.
static tw_status describe_indexed(twi_call *call, int32_t table, int32_t indices, int32_t axis,
                                  int64_t count) {
  const twi_along *along =
      twi_describe_along(call, table, axis, count, call->inputs[indices].count);
  // No kernel runs for an empty result, so this cannot wait for one.
  if (along->table.length || !along->indexing.count) return TW_OK;
  return TWI_FAIL(call, TW_INDEX_ERROR, "%s cannot point into axis %d, of size 0",
                  call->op->input_args[indices]->name, along->axis);
}

static tw_status refuse_bools(const twi_call *call, int32_t indices) {
  if (call->inputs[indices].dtype != TW_BOOL) return TW_OK;
  return TWI_FAIL(call, TW_TYPE_ERROR, "%s must hold numbers, got dtype bool",
                  call->op->input_args[indices]->name);
}

// The table's axes before `axis`, those of the indices, and the table's after it.
static tw_status add_slices(twi_call *call, int32_t table, int32_t indices, int32_t axis) {
  const twi_array *array = &call->inputs[table], *places = &call->inputs[indices];
  TWI_TRY(describe_indexed(call, table, indices, axis, places->count));
  const int32_t before = axis == TWI_FLATTENED ? 0 : axis;
  const int32_t after = axis == TWI_FLATTENED ? 0 : array->ndim - axis - 1;
  if (before + places->ndim + after > TW_MAX_NDIM) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "%s of shape %s would select more than %d dimensions",
                    call->op->input_args[indices]->name,
                    twi_shape_text(places->shape, places->ndim).text, TW_MAX_NDIM);
  }
  int64_t *shape = twi_add_output(call, array->dtype, before + places->ndim + after, NULL)->shape;
  twi_copy_sizes(shape, array->shape, before);
  twi_copy_sizes(shape + before, places->shape, places->ndim);
  for (int32_t i = 0; i < after; i++) shape[before + places->ndim + i] = array->shape[axis + 1 + i];
  return TW_OK;
}

// Replaces the forward output, which the head must match, with the table's gradient.
static tw_status switch_to_gradient(twi_call *call, int32_t table) {
  TWI_TRY(twi_check_shape(call, OUTPUT_GRAD, call->specs[0].shape, call->specs[0].ndim));
  const tw_dtype dtype = twi_float_of(call, table);
  call->output_count = 0;
  twi_add_output(call, dtype, call->inputs[table].ndim, call->inputs[table].shape);
  twi_take_as(call, OUTPUT_GRAD, dtype);
  return TW_OK;
}

tw_status twi_check_along(twi_run *run, int32_t indices) {
  const twi_along *along = TWI_STATE_OF(run, twi_along);
  const twi_array *array = &run->inputs[indices];
  int64_t bad;
  TWI_TRY(TWI_KERNEL(run->team.isa, twi_cpu_find_out_of_range)(&run->team, &along->indexing, array,
                                                               &bad));
  if (bad < 0) return TW_OK;
  return TWI_FAIL(run->step, TW_INDEX_ERROR,
                  "%s holds %s, which is out of range for axis %d, of size %" PRId64,
                  run->step->op->input_args[indices]->name, twi_element_text(array, bad).text,
                  along->axis, along->table.length);
}

static tw_status take(twi_run *run, int32_t table, int32_t indices) {
  return TWI_KERNEL(run->team.isa, twi_cpu_take)(&run->team, TWI_STATE_OF(run, twi_along),
                                                 &run->inputs[indices], &run->inputs[table],
                                                 run->outputs);
}

// ---- Take

static tw_status infer_take(twi_call *call) {
  const int64_t asked = ((const tw_take_params *)call->params)->axis;
  const tw_dtype dtype = call->inputs[INDICES].dtype;
  if (twi_is_float(dtype)) {
    return TWI_FAIL(call, TW_TYPE_ERROR, "indices must hold integers, got dtype %s",
                    tw_dtype_name(dtype));
  }
  // NumPy takes from a 0-d array as from a vector.
  const int32_t ndim = call->inputs[TABLE].ndim;
  int32_t axis = TWI_FLATTENED;
  if (asked != TW_NO_INT && (ndim || (asked != 0 && asked != -1)))
    TWI_TRY(twi_resolve_axis(call->op->name, asked, ndim, &axis));
  return add_slices(call, TABLE, INDICES, axis);
}

static tw_status check_indices(twi_run *run) { return twi_check_along(run, INDICES); }
static tw_status take_on_cpu(twi_run *run) { return take(run, TABLE, INDICES); }

// ---- Embedding

static tw_status check_weight_size(const twi_call *call, const char *name, int64_t size, int axis) {
  const twi_array *weight = &call->inputs[WEIGHT];
  if (size == TW_NO_INT || size == weight->shape[axis]) return TW_OK;
  return TWI_FAIL(call, TW_VALUE_ERROR, "%s=%" PRId64 ", but weight has shape %s", name, size,
                  twi_shape_text(weight->shape, 2).text);
}

static tw_status infer_embedding(twi_call *call) {
  const tw_embedding_params *p = call->params;
  const twi_array *weight = &call->inputs[WEIGHT];
  TWI_TRY(refuse_bools(call, WORDS));
  if (weight->ndim != 2) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "weight must have 2 dimensions, got shape %s",
                    twi_shape_text(weight->shape, weight->ndim).text);
  }
  TWI_TRY(check_weight_size(call, "input_dim", p->input_dim, 0));
  TWI_TRY(check_weight_size(call, "output_dim", p->output_dim, 1));
  if (p->dtype && p->dtype != weight->dtype) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "dtype=%s, but weight has dtype %s",
                    tw_dtype_name(p->dtype), tw_dtype_name(weight->dtype));
  }
  return add_slices(call, WEIGHT, WORDS, 0);
}

static tw_status infer_embedding_backward(twi_call *call) {
  TWI_TRY(infer_embedding(call));
  TWI_TRY(switch_to_gradient(call, WEIGHT));
  call->step.scratch_bytes =
      twi_scatter_add_scratch(&TWI_STATE(call, twi_along)->indexing, call->specs[0].dtype);
  return TW_OK;
}

static tw_status check_words(twi_run *run) { return twi_check_along(run, WORDS); }
static tw_status embedding_on_cpu(twi_run *run) { return take(run, WEIGHT, WORDS); }

static tw_status embedding_backward_on_cpu(twi_run *run) {
  const twi_array *head = &run->inputs[OUTPUT_GRAD];
  TWI_TRY(twi_copy_or_clear(run, run->outputs, NULL));
  if (!twi_is_present(head)) return TW_OK;
  return TWI_KERNEL(run->team.isa, twi_cpu_scatter)(
      &run->team, &TWI_STATE_OF(run, twi_along)->indexing, &run->inputs[WORDS], run->outputs, head,
      TW_REQ_ADD, run->scratch);
}

// ---- Pick

static tw_status infer_pick(twi_call *call) {
  const tw_pick_params *p = call->params;
  const twi_array *data = &call->inputs[TABLE], *index = &call->inputs[INDICES];
  int32_t axis;
  TWI_TRY(refuse_bools(call, INDICES));
  TWI_TRY(twi_resolve_axis(call->op->name, p->axis, data->ndim, &axis));
  int64_t kept[TW_MAX_NDIM], dropped[TW_MAX_NDIM];
  const int32_t others = data->ndim - 1;
  if ((uint32_t)others >= TW_MAX_NDIM) __builtin_unreachable();  // tells the analyser
  for (int32_t i = 0; i <= others; i++) kept[i] = i == axis ? 1 : data->shape[i];
  for (int32_t i = 0; i < others; i++) dropped[i] = data->shape[i + (i >= axis)];
  TWI_TRY(index->ndim > others ? twi_check_shape(call, INDICES, kept, others + 1)
                               : twi_check_shape(call, INDICES, dropped, others));
  TWI_TRY(describe_indexed(call, TABLE, INDICES, axis, 1));
  twi_along *along = TWI_STATE(call, twi_along);
  along->mode = p->mode;
  if (p->mode != TW_PICK_RAISE) along->indexing.sizes[0] = INT64_MAX;
  twi_add_output(call, data->dtype, p->keepdims ? others + 1 : others,
                 p->keepdims ? kept : dropped);
  return TW_OK;
}

static tw_status infer_pick_backward(twi_call *call) {
  TWI_TRY(infer_pick(call));
  return switch_to_gradient(call, TABLE);
}

static tw_status check_picks(twi_run *run) {
  const bool is_checked =
      twi_needs_checking(run->inputs[INDICES].dtype, TWI_STATE_OF(run, twi_along)->mode);
  return is_checked ? twi_check_along(run, INDICES) : TW_OK;
}

static tw_status pick_on_cpu(twi_run *run) {
  return TWI_KERNEL(run->team.isa, twi_cpu_pick)(&run->team, TWI_STATE_OF(run, twi_along),
                                                 &run->inputs[INDICES], &run->inputs[TABLE],
                                                 run->outputs, false);
}

tw_status twi_put_head(twi_run *run, int32_t indices, int32_t head) {
  TWI_TRY(twi_copy_or_clear(run, run->outputs, NULL));
  if (!twi_is_present(&run->inputs[head])) return TW_OK;
  return TWI_KERNEL(run->team.isa, twi_cpu_pick)(&run->team, TWI_STATE_OF(run, twi_along),
                                                 &run->inputs[indices], run->outputs,
                                                 &run->inputs[head], true);
}

static tw_status pick_backward_on_cpu(twi_run *run) {
  return twi_put_head(run, INDICES, OUTPUT_GRAD);
}

// ---- The table

#define WORDS_INPUT                                                                            \
  TWI_INPUT(data, TW_ARG_KEEP_DOUBLES,                                                         \
            "Row numbers, of any shape. Negative ones count from the end, floats are rounded " \
            "down, and bools are refused.")
#define EMBEDDING_OPTIONS                                                                    \
  TWI_PARAM(tw_embedding_params, input_dim, INT, "None", "If given, the rows of `weight`."), \
      TWI_PARAM(tw_embedding_params, output_dim, INT, "None", "If given, its columns."),     \
      TWI_DTYPE(tw_embedding_params, "If given, its dtype, which is also the result's."),    \
      TWI_OUT_AND_REQ
#define INDEX_INPUT                                                                            \
  TWI_INPUT(index, TW_ARG_KEEP_DOUBLES,                                                        \
            "Positions along `axis`, in the shape of `data` without that axis or with a size " \
            "of 1 there. Floats are rounded down, and bools are refused.")
#define PICK_OPTIONS                                                                           \
  TWI_PARAM(tw_pick_params, axis, INT, "-1", "The axis to choose along."),                     \
      TWI_PARAM(tw_pick_params, mode, ENUM, "raise",                                           \
                "With 'raise', negative positions count from the end and one that is out of "  \
                "range is an IndexError. 'clip' moves it to the nearest, and 'wrap' takes it " \
                "modulo the size.",                                                            \
                .choices = "raise clip wrap"),                                                 \
      TWI_PARAM(tw_pick_params, keepdims, BOOL, "False", "Keep `axis`, with a size of 1."),    \
      TWI_OUT_AND_REQ

static const twi_arg take_args[] = {
    TWI_INPUT(a, 0, "The array to read, of any dtype."),
    TWI_INPUT(indices, TW_ARG_KEEP_DOUBLES,
              "Positions along `axis`. Negative ones count from the end."),
    TWI_PARAM(tw_take_params, axis, INT, "None", "The axis that they replace. None flattens `a`."),
    TWI_OUT_AND_REQ,
};
static const twi_arg embedding_args[] = {
    WORDS_INPUT, TWI_INPUT(weight, 0, "The table, with a row for each number."), EMBEDDING_OPTIONS};
static const twi_arg embedding_backward_args[] = {
    WORDS_INPUT, TWI_INPUT(weight, TW_ARG_SHAPE_ONLY, "The forward operator's table."),
    TWI_HEAD(output_grad, 0), EMBEDDING_OPTIONS};
static const twi_arg pick_args[] = {TWI_INPUT(data, 0, "The array to read, of any dtype."),
                                    INDEX_INPUT, PICK_OPTIONS};
static const twi_arg pick_backward_args[] = {
    TWI_INPUT(data, TW_ARG_SHAPE_ONLY, "The forward operator's data."), INDEX_INPUT,
    TWI_HEAD(output_grad, 0), PICK_OPTIONS};

tw_op twi_op_take = {
    .name = "_take",
    .aliases = "_npi_take",
    .help = "As `numpy.take`. An index that is out of range is an IndexError.",
    TWI_SIGNATURE(tw_take_params, take_args),
    .infer = infer_take,
    .check_data = check_indices,
    .cpu = take_on_cpu,
};

tw_op twi_op_embedding_backward = {
    .name = "_backward_embedding",
    .help = "The gradient of `embedding`. Those of duplicate indices add.",
    .outputs = "weight",
    TWI_SIGNATURE(tw_embedding_params, embedding_backward_args),
    .abilities = TWI_ADDS | TWI_WRITES_ANY_STRIDES,
    .infer = infer_embedding_backward,
    .check_data = check_words,
    .cpu = embedding_backward_on_cpu,
};

tw_op twi_op_embedding = {
    .name = "embedding",
    .module = "npx",
    .aliases = "_npx_embedding Embedding",
    .help = "Return `weight[data]`. An index that is out of range is an IndexError.",
    TWI_SIGNATURE(tw_embedding_params, embedding_args),
    .backward = &twi_op_embedding_backward,
    .infer = infer_embedding,
    .check_data = check_words,
    .cpu = embedding_on_cpu,
};

tw_op twi_op_pick_backward = {
    .name = "_backward_pick",
    .help = "The gradient of `pick`.",
    .outputs = "data",
    TWI_SIGNATURE(tw_pick_params, pick_backward_args),
    .abilities = TWI_ADDS,
    .infer = infer_pick_backward,
    .check_data = check_picks,
    .cpu = pick_backward_on_cpu,
};

tw_op twi_op_pick = {
    .name = "pick",
    .module = "npx",
    .aliases = "_npx_pick",
    .help = "Choose one element from each line along `axis`, such as each sample's true class.",
    TWI_SIGNATURE(tw_pick_params, pick_args),
    .backward = &twi_op_pick_backward,
    .infer = infer_pick,
    .check_data = check_picks,
    .cpu = pick_on_cpu,
};
