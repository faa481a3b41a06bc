// npx.topk, its recording form and its gradient. A kernel finds the indices, and picking by them
// gives the rest. The state is a twi_along, whose count is k.
#include <inttypes.h>

#include "cpu/fill.h"
#include "ops/indexing/cpu/topk.h"
#include "ops/indexing/indexing.h"

enum { DATA, RECORD, OUTPUT_GRAD };

static tw_status check_topk(twi_call *call) {
  if (((const tw_topk_params *)call->params)->dtype != TW_BOOL) return TW_OK;
  return TWI_FAIL(call, TW_TYPE_ERROR, "dtype must hold indices, got bool");
}

// Up to here it holds every whole number.
static uint64_t highest_index(tw_dtype dtype) {
  switch (dtype) {
    case TW_BFLOAT16: return 1 << 8;
    case TW_FLOAT16: return 1 << 11;
    case TW_FLOAT32: return 1 << 24;
    case TW_FLOAT64: return UINT64_C(1) << 53;
    default: return twi_integer_highest(dtype);
  }
}

// Fills in the state, and the shape of the values.
static tw_status describe(twi_call *call, int64_t *shape, int32_t *ndim) {
  const tw_topk_params *p = call->params;
  const twi_array *data = &call->inputs[DATA];
  int32_t axis = TWI_FLATTENED;
  if (p->axis != TW_NO_INT) TWI_TRY(twi_resolve_axis(call->op->name, p->axis, data->ndim, &axis));
  const int64_t length = axis == TWI_FLATTENED ? data->count : data->shape[axis];
  if (p->k > length) {
    return TWI_FAIL(call, TW_VALUE_ERROR,
                    "k=%" PRId64 " is more than the %" PRId64
                    " elements to choose from in data of shape %s",
                    p->k, length, twi_shape_text(data->shape, data->ndim).text);
  }
  const int64_t k = p->k < 1 ? length : p->k;
  twi_describe_along(call, DATA, axis, k, length ? data->count / length * k : 0);
  *ndim = axis == TWI_FLATTENED ? 1 : data->ndim;
  twi_copy_sizes(shape, data->shape, data->ndim);
  shape[axis == TWI_FLATTENED ? 0 : axis] = k;
  return TW_OK;
}

// ---- Forward. The scratch holds the indices, a mask's ones, and then what the kernel needs.

static int64_t index_bytes(const twi_along *along) {
  return twi_pad_to_line(along->indexing.count * (int64_t)sizeof(int64_t));
}

static tw_status infer_forward(twi_call *call, bool records) {
  const tw_topk_params *p = call->params;
  const twi_array *data = &call->inputs[DATA];
  int64_t shape[TW_MAX_NDIM];
  int32_t ndim;
  TWI_TRY(describe(call, shape, &ndim));
  const twi_along *along = TWI_STATE(call, twi_along);
  const bool is_mask = p->ret_typ == TW_TOPK_MASK;
  if (twi_gives_values(p)) twi_add_output(call, data->dtype, ndim, shape);
  if (is_mask) twi_add_output(call, data->dtype, data->ndim, data->shape);
  if (twi_gives_indices(p)) {
    if ((uint64_t)twi_max(along->table.length - 1, 0) > highest_index(p->dtype)) {
      return TWI_FAIL(call, TW_VALUE_ERROR, "dtype=%s cannot hold indices up to %" PRId64,
                      tw_dtype_name(p->dtype), along->table.length - 1);
    }
    twi_add_output(call, p->dtype, ndim, shape);
  }
  if (records && twi_gives_values(p)) twi_add_output(call, TW_INT64, ndim, shape);
  if (records && !twi_gives_values(p)) twi_add_output(call, TW_INT64, 1, &(int64_t){0});
  call->step.scratch_bytes = twi_add_saturated(
      index_bytes(along) << is_mask, twi_topk_scratch(along, data->dtype, call->team.threads));
  call->step.work = twi_mul_saturated(along->indexing.count, 64);
  return TW_OK;
}

static tw_status infer_topk(twi_call *call) { return infer_forward(call, false); }
static tw_status infer_recording(twi_call *call) { return infer_forward(call, true); }

static tw_status write_mask(twi_run *run, const twi_array *indices, char *scratch) {
  const twi_array *mask = run->outputs;
  twi_array ones = *indices;
  ones.data = scratch;
  ones.dtype = mask->dtype;
  TWI_TRY(TWI_KERNEL(run->team.isa, twi_cpu_fill)(
      &run->team, &ones, twi_scalar_bits(tw_int(1), mask->dtype), TW_REQ_WRITE));
  TWI_TRY(twi_copy_or_clear(run, mask, NULL));
  return TWI_KERNEL(run->team.isa, twi_cpu_pick)(&run->team, TWI_STATE_OF(run, twi_along), indices,
                                                 mask, &ones, true);
}

static tw_status topk_on_cpu(twi_run *run) {
  const tw_topk_params *p = run->step->params;
  const twi_along *along = TWI_STATE_OF(run, twi_along);
  const twi_array *data = &run->inputs[DATA];
  const bool is_mask = p->ret_typ == TW_TOPK_MASK;
  twi_array indices = run->outputs[0];
  indices.data = run->scratch;
  indices.dtype = TW_INT64;
  indices.count = along->indexing.count;
  char *spare = run->scratch + index_bytes(along);
  TWI_TRY(TWI_REAL_KERNEL(run->team.isa, twi_key_width(along, data->dtype), twi_cpu_topk)(
      &run->team, along, data, p->is_ascend, (int64_t *)indices.data,
      is_mask ? spare + index_bytes(along) : spare));
  if (is_mask) return write_mask(run, &indices, spare);
  for (int32_t i = twi_gives_values(p); i < run->step->output_count; i++) {
    if (run->outputs[i].count) TWI_TRY(twi_copy_or_clear(run, &run->outputs[i], &indices));
  }
  if (!twi_gives_values(p)) return TW_OK;
  return TWI_KERNEL(run->team.isa, twi_cpu_pick)(&run->team, along, &indices, data, run->outputs,
                                                 false);
}

// ---- Backward

static tw_status infer_backward(twi_call *call) {
  const twi_array *data = &call->inputs[DATA];
  int64_t shape[TW_MAX_NDIM];
  int32_t ndim;
  TWI_TRY(describe(call, shape, &ndim));
  const tw_dtype dtype =
      twi_add_output(call, twi_float_of(call, DATA), data->ndim, data->shape)->dtype;
  const tw_topk_params *p = call->params;
  const bool is_mask = p->ret_typ == TW_TOPK_MASK, has_values = twi_gives_values(p);
  TWI_TRY(twi_check_shape(call, OUTPUT_GRAD, is_mask ? data->shape : shape,
                          is_mask ? data->ndim : ndim));
  twi_take_as(call, OUTPUT_GRAD, has_values ? dtype : TW_NO_DTYPE);
  twi_take_as(call, RECORD, has_values ? TW_INT64 : TW_NO_DTYPE);
  if (!has_values) return TW_OK;
  if (!twi_is_present(&call->inputs[RECORD])) return TWI_MISSING(call, "record");
  return twi_check_shape(call, RECORD, shape, ndim);
}

static tw_status check_record(twi_run *run) {
  return twi_gives_values(run->step->params) ? twi_check_along(run, RECORD) : TW_OK;
}

static tw_status backward_on_cpu(twi_run *run) {
  if (!twi_gives_values(run->step->params)) return twi_copy_or_clear(run, run->outputs, NULL);
  return twi_put_head(run, RECORD, OUTPUT_GRAD);
}

// ---- The table

#define OPTIONS                                                                                 \
  TWI_PARAM(tw_topk_params, axis, INT, "-1", "The axis to choose along. None flattens `data`.", \
            .flags = TW_ARG_OPTIONAL),                                                          \
      TWI_PARAM(tw_topk_params, k, INT, "1", "How many to choose. Below 1 it sorts them all."), \
      TWI_PARAM(tw_topk_params, ret_typ, ENUM, "indices",                                       \
                "What to return. 'both' is the values and then the indices. 'mask' is like "    \
                "`data`, with 1 at the chosen places and 0 elsewhere.",                         \
                .choices = "indices value both mask"),                                          \
      TWI_PARAM(tw_topk_params, is_ascend, BOOL, "False",                                       \
                "Choose the smallest, and start with those."),                                  \
      TWI_PARAM(tw_topk_params, dtype, DTYPE, "int64",                                          \
                "That of the indices, which must all fit it."),                                 \
      TWI_OUT_AND_REQ

static const twi_arg args[] = {TWI_INPUT(data, 0, "The scores, of any dtype."), OPTIONS};
static const twi_arg backward_args[] = {
    TWI_INPUT(data, TW_ARG_SHAPE_ONLY, "The forward input."),
    TWI_OPTIONAL_INPUT(record, 0, "Where the values were found."),
    TWI_HEAD(output_grad, 0),
    TWI_HEAD(indices_grad, TW_ARG_SHAPE_ONLY),
    OPTIONS,
};

tw_op twi_op_topk_backward = {
    .name = "_backward_topk",
    .help = "The gradient of `topk`. Only values have one that is not zero.",
    .outputs = "data",
    TWI_SIGNATURE(tw_topk_params, backward_args),
    .abilities = TWI_ADDS,
    .check = check_topk,
    .infer = infer_backward,
    .check_data = check_record,
    .cpu = backward_on_cpu,
};

tw_op twi_op_topk_record = {
    .name = "_record_topk",
    .help = "`topk`, and a record of where its values were found.",
    .outputs = "output indices record",
    TWI_SIGNATURE(tw_topk_params, args),
    .check = check_topk,
    .infer = infer_recording,
    .cpu = topk_on_cpu,
    .gpu = "topk",
};

tw_op twi_op_topk = {
    .name = "topk",
    .module = "npx",
    .aliases = "_npx_topk",
    .help =
        "Find the `k` largest elements of each line along `axis`, from the largest down.\n\n"
        "Of equal elements the earlier comes first, and NaN is larger than any number.",
    .outputs = "output indices",
    TWI_SIGNATURE(tw_topk_params, args),
    .backward = &twi_op_topk_backward,
    .recording = &twi_op_topk_record,
    .check = check_topk,
    .infer = infer_topk,
    .cpu = topk_on_cpu,
};
