// npx.pooling, its recording form and its gradient.
#include "ops/pooling/cpu/pooling.h"

#include "base/memory.h"
#include "call/spatial.h"
#include "ops/pooling/geometry.h"
#include "ops/pooling/phases.h"

enum { DATA, OUTPUT, OUTPUT_GRAD, RECORD };

// ---- A pooling with no dilation

// Where windows tile a single axis, as a global pooling's do, the planes are as good as one long
// row. A record counts from the start of each plane, so a max pooling keeps them apart.
static void join_planes(twi_pooling *pooling) {
  twi_window_axis *axis = &pooling->axes[2];
  const bool tiles =
      !axis->pad && axis->kernel == axis->stride && axis->size == axis->windows * axis->stride;
  const bool has_one_axis = twi_is_unused(&pooling->axes[1]) && pooling->channels == 1;
  if (pooling->type == TW_POOL_MAX || !tiles || !has_one_axis) return;
  axis->size *= pooling->planes;
  axis->windows *= pooling->planes;
  pooling->planes = 1;
}

static void schedule_pass(twi_pooling_state *state, const twi_team *team, twi_pooling_pass pass,
                          bool adds) {
  const bool is_backward = pass == TWI_POOLING_BACKWARD;
  twi_pooling_schedule *schedule = is_backward ? &state->backward : &state->forward;
  TWI_KERNEL(team->isa, twi_cpu_schedule_pooling)(
      is_backward ? &state->for_backward : &state->pooling, pass, adds, team->threads, schedule);
  state->scratch_bytes = twi_max(state->scratch_bytes, schedule->scratch_bytes);
  state->work = twi_add_saturated(state->work, schedule->work);
}

// For a result that is not empty.
static void schedule_passes(twi_pooling_state *state, const twi_team *team, bool adds) {
  const twi_pooling *pooling = &state->pooling;
  state->scratch_bytes = state->work = state->record_bytes = 0;
  if (state->finds_maxima) schedule_pass(state, team, TWI_POOLING_RECORD, adds);
  if (!state->gradient_dtype) {
    if (!state->finds_maxima) schedule_pass(state, team, TWI_POOLING_FORWARD, adds);
    return;
  }
  state->for_backward = *pooling;
  state->for_backward.dtype = state->gradient_dtype;
  join_planes(&state->for_backward);
  schedule_pass(state, team, TWI_POOLING_BACKWARD, adds);
  if (!state->finds_maxima) return;
  const int64_t outputs = pooling->planes * twi_plane_outputs(pooling);
  state->record_bytes = twi_pad_to_line(outputs * twi_dtype_size(twi_record_dtype(pooling)));
  state->scratch_bytes = twi_add_saturated(state->scratch_bytes, state->record_bytes);
}

static tw_status run_pass(twi_team *team, const twi_pooling_job *job) {
  if (job->schedule->method == TWI_BY_SLIDING)
    return TWI_KERNEL(team->isa, twi_cpu_slide_pooling)(team, job);
  return TWI_REAL_KERNEL(team->isa, job->pooling->dtype, twi_cpu_pooling)(team, job);
}

static tw_status run_forward(twi_run *run, const twi_pooling_state *state) {
  const twi_pooling_job job = {
      .pooling = &state->pooling,
      .schedule = &state->forward,
      .data = run->inputs[DATA].data,
      .target = run->outputs[0].data,
      .record = state->finds_maxima ? run->outputs[1].data : NULL,
      .scratch = run->scratch,
      .adds = run->req == TW_REQ_ADD,
  };
  if (run->inputs[DATA].strides) return twi_pool_by_blocks(&run->team, state, &job, run->inputs);
  return run_pass(&run->team, &job);
}

static tw_status run_backward(twi_run *run, const twi_pooling_state *state) {
  twi_pooling_job job = {
      .pooling = &state->pooling,
      .data = run->inputs[DATA].data,
      .output = run->inputs[OUTPUT].data,
      .output_grad = run->inputs[OUTPUT_GRAD].data,
      .record = run->inputs[RECORD].data,
      .scratch = run->scratch + state->record_bytes,
      .adds = run->req == TW_REQ_ADD,
  };
  if (state->finds_maxima) {
    job.schedule = &state->forward;
    job.record = run->scratch;
    TWI_TRY(run_pass(&run->team, &job));
  }
  job.pooling = &state->for_backward;
  job.schedule = &state->backward;
  job.target = run->outputs[0].data;
  job.may_stream = !((uintptr_t)job.target % 16) &&
                   twi_streaming_pays(job.target, twi_array_bytes(&run->outputs[0]));
  return run_pass(&run->team, &job);
}

// ---- A dilated one, phase by phase

// Returns the part of the phase that its run writes, and schedules that run unless it is empty.
static const twi_lattice *schedule_phase(const twi_pooling_state *whole, int64_t number,
                                         const twi_team *team, twi_phase *phase,
                                         twi_pooling_state *state) {
  twi_find_phase(&whole->pooling, number, phase);
  state->pooling = phase->pooling;
  state->finds_maxima = whole->finds_maxima;
  state->gradient_dtype = whole->gradient_dtype;
  const twi_lattice *written = whole->gradient_dtype ? &phase->cells : &phase->windows;
  if (written->count) schedule_passes(state, team, false);
  return written;
}

// The copies that a phase can need: a gradient has two like the data and two like the output.
static int64_t copy_bytes(const twi_pooling_state *state, const twi_phase *phase) {
  const int64_t size =
      twi_max(twi_dtype_size(state->pooling.dtype), twi_dtype_size(state->gradient_dtype));
  const int64_t bytes = twi_add_saturated(twi_pad_to_line(phase->cells.count * size),
                                          twi_pad_to_line(phase->windows.count * size));
  return twi_mul_saturated(bytes, state->gradient_dtype ? 2 : 1);
}

static void measure_phases(twi_pooling_state *whole, const twi_team *team) {
  whole->scratch_bytes = whole->work = 0;
  for (int64_t number = twi_phase_count(&whole->pooling); number--;) {
    twi_phase phase;
    twi_pooling_state state;
    if (!schedule_phase(whole, number, team, &phase, &state)->count) continue;
    const int64_t bytes = twi_add_saturated(copy_bytes(&state, &phase), state.scratch_bytes);
    whole->scratch_bytes = twi_max(whole->scratch_bytes, bytes);
    whole->work = twi_add_saturated(whole->work, state.work);
  }
}

// `recorded` counts the windows of the phases before.
static tw_status run_phase(twi_run *whole, const twi_pooling_state *state, const twi_phase *phase,
                           const twi_lattice *written, int64_t recorded) {
  twi_array inputs[RECORD + 1] = {0}, outputs[2] = {0};
  twi_run run = *whole;
  run.inputs = inputs;
  run.outputs = outputs;
  run.req = TW_REQ_WRITE;
  for (int32_t i = 0; i < twi_min(whole->step->op->input_count, RECORD); i++) {
    if (!twi_is_present(&whole->inputs[i]) || !whole->step->input_dtypes[i]) continue;
    const twi_array part = twi_part_of(&whole->inputs[i], i ? &phase->windows : &phase->cells);
    inputs[i] = twi_dense_like(part, run.scratch);
    run.scratch += twi_temporary_bytes(&part, part.dtype);
    TWI_TRY(twi_copy_or_clear(&run, &inputs[i], &part));
  }
  const bool is_backward = state->gradient_dtype;
  if (state->pooling.type == TW_POOL_MAX && is_backward != state->finds_maxima) {
    const twi_array *record = is_backward ? &whole->inputs[RECORD] : &whole->outputs[1];
    inputs[RECORD].data = outputs[1].data = record->data + recorded * twi_dtype_size(record->dtype);
  }
  const twi_array target = twi_part_of(&whole->outputs[0], written);
  outputs[0] = twi_dense_like(target, run.scratch);
  run.scratch += twi_temporary_bytes(&target, target.dtype);
  TWI_TRY(is_backward ? run_backward(&run, state) : run_forward(&run, state));
  whole->team = run.team;
  return twi_copy_or_clear(whole, &target, &outputs[0]);
}

static __attribute__((noinline)) tw_status run_phases(twi_run *run) {
  const twi_pooling_state *whole = TWI_STATE_OF(run, twi_pooling_state);
  if (whole->gradient_dtype) TWI_TRY(twi_copy_or_clear(run, &run->outputs[0], NULL));
  const int64_t count = twi_phase_count(&whole->pooling);
  for (int64_t number = 0, recorded = 0; number < count; number++) {
    twi_phase phase;
    twi_pooling_state state;
    const twi_lattice *written = schedule_phase(whole, number, &run->team, &phase, &state);
    if (written->count) TWI_TRY(run_phase(run, &state, &phase, written, recorded));
    TWI_TRY(twi_check_interrupt(&run->team));
    recorded += phase.windows.count;
  }
  return TW_OK;
}

// ---- The operators

static void schedule(twi_call *call, twi_pooling_state *state) {
  if (twi_is_dilated(&state->pooling)) {
    measure_phases(state, &call->team);
  } else {
    schedule_passes(state, &call->team, call->context->req == TW_REQ_ADD);
  }
  call->step.scratch_bytes = state->scratch_bytes;
  call->step.work = state->work;
}

static tw_status infer_forward(twi_call *call, bool records) {
  twi_pooling_state *state = TWI_STATE(call, twi_pooling_state);
  const int32_t ndim = call->inputs[DATA].ndim;
  int64_t shape[5], count;
  TWI_TRY(twi_describe_pooling(call, &state->pooling, shape, &count));
  const bool is_max = state->pooling.type == TW_POOL_MAX;
  state->finds_maxima = records && is_max;
  state->gradient_dtype = TW_NO_DTYPE;
  twi_add_output(call, is_max ? call->inputs[DATA].dtype : state->pooling.dtype, ndim, shape);
  call->step.output_dtypes[0] = state->pooling.dtype;
  if (state->finds_maxima) {
    twi_add_output(call, twi_record_dtype(&state->pooling), ndim, shape);
  } else if (records) {
    twi_add_output(call, TW_INT32, 1, &(int64_t){0});
  }
  if (!count) return TW_OK;
  schedule(call, state);
  const twi_array *data = &call->inputs[DATA];
  if (!data->strides || twi_is_on_gpu(call) || twi_is_dilated(&state->pooling)) return TW_OK;
  state->block_items = 0;
  twi_choose_blocks(state, data, call->team.threads);
  call->strided_inputs = state->block_items ? 1u << DATA : 0;
  call->step.scratch_bytes = twi_max(call->step.scratch_bytes, state->scratch_bytes);
  return TW_OK;
}

static tw_status infer_pooling(twi_call *call) { return infer_forward(call, false); }
static tw_status infer_recording(twi_call *call) { return infer_forward(call, true); }

static tw_status pooling_on_cpu(twi_run *run) {
  const twi_pooling_state *state = TWI_STATE_OF(run, twi_pooling_state);
  return twi_is_dilated(&state->pooling) ? run_phases(run) : run_forward(run, state);
}

static tw_status infer_backward(twi_call *call) {
  twi_pooling_state *state = TWI_STATE(call, twi_pooling_state);
  const twi_pooling *pooling = &state->pooling;
  const twi_array *data = &call->inputs[DATA];
  int64_t shape[5], count;
  TWI_TRY(twi_describe_pooling(call, &state->pooling, shape, &count));
  const bool is_lp = pooling->type == TW_POOL_LP, is_max = pooling->type == TW_POOL_MAX;
  state->finds_maxima = is_max && !twi_is_present(&call->inputs[RECORD]);
  if (is_lp && !twi_is_present(&call->inputs[OUTPUT]))
    return TWI_FAIL(call, TW_MISSING_ERROR, "output is required for 'lp'");
  const tw_dtype dtype = state->gradient_dtype =
      twi_windows_per_cell(pooling) > TWI_LONGEST_SUM ? TW_FLOAT64 : twi_float_of(call, DATA);
  if (!state->finds_maxima) twi_take_as(call, DATA, is_lp ? dtype : TW_NO_DTYPE);
  twi_take_as(call, OUTPUT, is_lp ? dtype : TW_NO_DTYPE);
  twi_take_as(call, OUTPUT_GRAD, dtype);
  twi_take_as(call, RECORD, is_max ? twi_record_dtype(pooling) : TW_NO_DTYPE);
  for (int32_t input = OUTPUT; input <= (is_max ? RECORD : OUTPUT_GRAD); input++)
    TWI_TRY(twi_check_shape(call, input, shape, data->ndim));
  twi_add_output(call, twi_float_of(call, DATA), data->ndim, data->shape);
  call->step.output_dtypes[0] = dtype;
  if (data->count && call->inputs[OUTPUT_GRAD].count) schedule(call, state);
  return TW_OK;
}

static tw_status backward_on_cpu(twi_run *run) {
  const twi_pooling_state *state = TWI_STATE_OF(run, twi_pooling_state);
  if (!run->inputs[OUTPUT_GRAD].count) return twi_copy_or_clear(run, &run->outputs[0], NULL);
  return twi_is_dilated(&state->pooling) ? run_phases(run) : run_backward(run, state);
}

// ---- The table

#define POOLING_DATA \
  TWI_INPUT(data, 0, "A batch with channels and 1 to 3 spatial axes, in the order of `layout`.")
#define POOLING_PARAMS                                                                            \
  TWI_PARAM(tw_pooling_params, kernel, INTS, "None",                                              \
            "The window's size on each spatial axis, or one size for all."),                      \
      TWI_PARAM(tw_pooling_params, stride, INTS, "None",                                          \
                "The step between windows. Default: 1, not the kernel."),                         \
      TWI_PARAM(tw_pooling_params, pad, INTS, "None",                                             \
                "The padding at both ends of each spatial axis or, in a list twice as long, at "  \
                "each start and then at each end. Default: 0."),                                  \
      TWI_PARAM(tw_pooling_params, pool_type, ENUM, "max", "How to reduce a window.",             \
                .choices = "max avg sum lp"),                                                     \
      TWI_PARAM(tw_pooling_params, pooling_convention, ENUM, "valid",                             \
                "'valid' keeps the windows that fit, 'full' also one that overhangs, and 'same' " \
                "all that start inside the data. 'ceil' is 'full' without a last window that "    \
                "starts past the data.",                                                          \
                .choices = "valid full same ceil"),                                               \
      TWI_PARAM(tw_pooling_params, global_pool, BOOL, "False",                                    \
                "Reduce each spatial axis to size 1, whatever the window's arguments are."),      \
      TWI_PARAM(tw_pooling_params, cudnn_off, BOOL, "False", "Has no effect."),                   \
      TWI_PARAM(tw_pooling_params, p_value, INT, "None", "For 'lp': the power, 1, 2 or 3."),      \
      TWI_PARAM(tw_pooling_params, count_include_pad, BOOL, "None",                               \
                "For 'avg': whether padding counts in the divisor. Default: it does."),           \
      TWI_PARAM(tw_pooling_params, layout, ENUM, "None", "Default: channels first.",              \
                .choices = TWI_LAYOUT_CHOICES),                                                   \
      TWI_PARAM(tw_pooling_params, dilate, INTS, "None",                                          \
                "The step between the cells of a window. Default: 1.")

static const twi_arg args[] = {POOLING_DATA, POOLING_PARAMS, TWI_OUT_AND_REQ};

static const twi_arg backward_args[] = {
    POOLING_DATA,
    TWI_OPTIONAL_INPUT(output, 0, "The pooled data, which only 'lp' needs."),
    TWI_HEAD(output_grad, 0),
    TWI_OPTIONAL_INPUT(record, 0, "Where the maxima are. Without it, they are found again."),
    POOLING_PARAMS,
    TWI_OUT_AND_REQ,
};

tw_op twi_op_pooling_backward = {
    .name = "_backward_pooling",
    .aliases = "_backward_Pooling",
    .help = "The gradient of `pooling`.",
    .outputs = "data",
    TWI_SIGNATURE(tw_pooling_params, backward_args),
    .abilities = TWI_ADDS,
    .check = twi_check_pooling,
    .infer = infer_backward,
    .cpu = backward_on_cpu,
};

tw_op twi_op_pooling_record = {
    .name = "_record_pooling",
    .help = "`pooling`, and a record of where its maxima are.",
    .outputs = "output record",
    TWI_SIGNATURE(tw_pooling_params, args),
    .check = twi_check_pooling,
    .infer = infer_recording,
    .cpu = pooling_on_cpu,
};

tw_op twi_op_pooling = {
    .name = "pooling",
    .module = "npx",
    .aliases = "Pooling _npx_pooling",
    .help =
        "Reduce each window of each channel to its maximum, average, sum or Lp sum.\n\n"
        "'max' keeps the dtype; the others take integers as the default float. NaN propagates. A "
        "window with no cell of the data gives the dtype's lowest value for 'max' and otherwise 0. "
        "'lp' is `sum(x**p)**(1/p)`, with no absolute value.",
    TWI_SIGNATURE(tw_pooling_params, args),
    .abilities = TWI_ADDS,
    .backward = &twi_op_pooling_backward,
    .recording = &twi_op_pooling_record,
    .check = twi_check_pooling,
    .infer = infer_pooling,
    .cpu = pooling_on_cpu,
};
