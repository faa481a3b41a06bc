// npx.rnn, its recording form and its gradients.
#include "base/memory.h"
#include "call/infer.h"
#include "ops/rnn/checks.h"
#include "ops/rnn/cpu/memory.h"

TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_rnn);
TWI_DECLARE_REAL_KERNEL(twi_kernel, twi_cpu_rnn_backward);

// Fills in the state's network, and finds the results' shapes and dtype.
TWI_INLINE tw_status describe_network(twi_call *call, array_shapes *arrays, tw_dtype *dtype) {
  const tw_rnn_params *p = call->params;
  twi_rnn_network *network = &TWI_STATE(call, twi_rnn_state)->network;
  TWI_TRY(check_inputs(call, &network->shape, arrays));
  *dtype = twi_take_with_weights(call, PARAMETERS, DATA, 1u << STATE | 1u << STATE_CELL);
  twi_take_as(call, SEQUENCE_LENGTH, TW_FLOAT64);
  network->has_lengths = twi_is_present(&call->inputs[SEQUENCE_LENGTH]);
  network->dropout = call->context->training && p->num_layers > 1 ? p->p : 0;
  network->clips = p->lstm_state_clip_min.kind != TW_SCALAR_NONE;
  network->clips_nan = p->lstm_state_clip_nan == 1;
  network->clip_low = network->clips ? twi_scalar_as_double(p->lstm_state_clip_min) : 0;
  network->clip_high = network->clips ? twi_scalar_as_double(p->lstm_state_clip_max) : 0;
  network->records = false;
  // The products, the gates, and the fixed cost of each step.
  const twi_rnn_shape *shape = &network->shape;
  const int64_t products =
      twi_product_work(shape->steps * shape->batch, twi_array_bytes(&call->inputs[PARAMETERS]));
  const int64_t steps = twi_mul_saturated(shape->steps, shape->layers * shape->directions);
  call->step.work =
      twi_add_saturated(twi_add_saturated(products, arrays->record), twi_mul_saturated(steps, 256));
  return TW_OK;
}

TWI_INLINE void count_draws(twi_call *call) {
  const twi_rnn_network *network = &TWI_STATE(call, twi_rnn_state)->network;
  if (network->dropout) call->specs[0].draws = (uint64_t)twi_rnn_output_count(&network->shape);
}

static tw_status infer_outputs(twi_call *call, bool records) {
  const tw_rnn_params *p = call->params;
  twi_rnn_state *state = TWI_STATE(call, twi_rnn_state);
  array_shapes arrays;
  tw_dtype dtype = TW_NO_DTYPE;
  TWI_TRY(describe_network(call, &arrays, &dtype));
  const tw_dtype computed = twi_computed_in(dtype);
  twi_add_output(call, dtype, 3, arrays.output);
  if (p->state_outputs) twi_add_output(call, dtype, 3, arrays.state);
  if (p->state_outputs && p->mode == TW_RNN_LSTM) twi_add_output(call, dtype, 3, arrays.cell);
  if (records) twi_add_output(call, computed, 1, &arrays.record);
  state->network.records = records;
  state->forward =
      twi_rnn_lay_out_forward(&call->team, &state->network, twi_dtype_size(computed), call->packed);
  call->step.scratch_bytes = state->forward.bytes;
  if (call->packed) twi_take_as(call, PARAMETERS, TW_NO_DTYPE);
  count_draws(call);
  return TW_OK;
}

static tw_status infer_forward(twi_call *call) { return infer_outputs(call, false); }
static tw_status infer_recording(twi_call *call) { return infer_outputs(call, true); }

static tw_status infer_backward(twi_call *call) {
  const tw_rnn_params *p = call->params;
  twi_rnn_state *state = TWI_STATE(call, twi_rnn_state);
  array_shapes arrays;
  tw_dtype dtype = TW_NO_DTYPE;
  TWI_TRY(describe_network(call, &arrays, &dtype));
  if (twi_is_present(&call->inputs[FINAL_CELL_GRAD]) && p->mode != TW_RNN_LSTM)
    return refuse_outside_lstm(call, "final_cell_grad");
  if (!twi_is_present(&call->inputs[RECORD])) return TWI_MISSING(call, "record");
  TWI_TRY(twi_check_shape(call, RECORD, &arrays.record, 1));
  TWI_TRY(twi_check_shape(call, OUTPUT_GRAD, arrays.output, 3));
  TWI_TRY(twi_check_shape(call, FINAL_STATE_GRAD, arrays.state, 3));
  TWI_TRY(twi_check_shape(call, FINAL_CELL_GRAD, arrays.cell, 3));
  if (state->network.dropout && arrays.record && call->context->seed.kind == TW_SCALAR_NONE)
    return TWI_FAIL(call, TW_VALUE_ERROR,
                    "seed is required, to regenerate the forward run's masks");
  const tw_dtype computed = twi_computed_in(dtype);
  twi_take_as(call, RECORD, computed);
  for (int32_t i = OUTPUT_GRAD; i <= FINAL_CELL_GRAD; i++) twi_take_unrounded(call, i, dtype);
  twi_add_output(call, dtype, 3, call->inputs[DATA].shape);
  twi_add_output(call, dtype, 1, call->inputs[PARAMETERS].shape);
  twi_add_output(call, dtype, 3, arrays.state);
  twi_add_output(call, dtype, 3, arrays.cell);
  state->backward =
      twi_rnn_lay_out_backward(&call->team, &state->network, twi_dtype_size(computed));
  call->step.scratch_bytes = state->backward.bytes;
  count_draws(call);
  return TW_OK;
}

// A plan has no data yet, so the number of input features follows from that of the parameters.
static tw_status pack_parameters(twi_call *call, void **packed) {
  const twi_array *parameters = &call->inputs[PARAMETERS];
  if (!twi_is_present(parameters)) return TW_OK;
  twi_rnn_shape sizes = shape_of(call->params, 0), *shape = &sizes;
  int64_t base = 0;
  TWI_TRY(count_parameters(call, shape, &base));
  const int64_t each = shape->hidden * shape->directions * shape->gates;
  if (parameters->ndim != 1 || parameters->count < base || (parameters->count - base) % each) {
    return TWI_FAIL(call, TW_VALUE_ERROR,
                    "parameters must have shape (%" PRId64 " + %" PRId64 " * features,), got %s",
                    base, each, twi_shape_text(parameters->shape, parameters->ndim).text);
  }
  shape->input = (parameters->count - base) / each;
  // Integers take the dtype of each call's data.
  if (!twi_is_float(parameters->dtype)) return TW_OK;
  *packed = twi_allocate(twi_rnn_packed_bytes(shape, twi_dtype_size(parameters->dtype)),
                         call->op->name, "packed weights");
  if (!*packed) return TW_MEMORY_ERROR;
  return TWI_REAL_KERNEL(call->team.isa, parameters->dtype, twi_rnn_pack)(
      &call->team, shape, parameters->data, *packed);
}

#define INPUTS                                                                                    \
  TWI_INPUT(data, TW_ARG_KEEP_DOUBLES, "Of shape (steps, batch, features)."),                     \
      TWI_INPUT(parameters, 0,                                                                    \
                "All weights and then all biases, in one vector. The dtypes work as in "          \
                "`fully_connected`."),                                                            \
      TWI_OPTIONAL_INPUT(state, TW_ARG_KEEP_DOUBLES,                                              \
                         "Of shape (layers * directions, batch, projection_size or state_size). " \
                         "None means zeros."),                                                    \
      TWI_OPTIONAL_INPUT(state_cell, TW_ARG_KEEP_DOUBLES,                                         \
                         "For lstm, of shape (layers * directions, batch, state_size). None "     \
                         "means zeros."),                                                         \
      TWI_OPTIONAL_INPUT(sequence_length, TW_ARG_KEEP_DOUBLES,                                    \
                         "Each sequence's steps. Later ones are padding, and their outputs 0.")
#define OPTION(...) TWI_PARAM(tw_rnn_params, __VA_ARGS__)
#define OPTIONS                                                                                    \
  OPTION(mode, ENUM, "None", "The kind of cell. Required.",                                        \
         .choices = "rnn_relu rnn_tanh lstm gru gru_reset_before"),                                \
      OPTION(state_size, INT, "None", "The units in each layer and direction. Required."),         \
      OPTION(num_layers, INT, "None", "The number of layers. Required."),                          \
      OPTION(bidirectional, BOOL, "False", "Whether each layer also runs backwards in time."),     \
      OPTION(state_outputs, BOOL, "False", "Whether to return the final states too."),             \
      OPTION(p, FLOAT, "0.0", "Dropout after every layer but the last, inside `npx.train_mode`."), \
      OPTION(use_sequence_length, BOOL, "None",                                                    \
             "If given, it must agree with `sequence_length`."),                                   \
      OPTION(projection_size, INT, "None", "For lstm: project each state to this size."),          \
      OPTION(lstm_state_clip_min, SCALAR, "None", "For lstm: the cell's lower bound."),            \
      OPTION(lstm_state_clip_max, SCALAR, "None", "For lstm: the cell's upper bound."),            \
      OPTION(lstm_state_clip_nan, BOOL, "None", "Whether a NaN cell becomes the lower bound."),    \
      TWI_OUT_AND_REQ, TWI_SEED_AND_OFFSET
#define COMMON \
  .check = check_options, .check_data = check_lengths, .abilities = TWI_HALVES_AS_FLOAT32

static const twi_arg forward_args[] = {INPUTS, OPTIONS};
static const twi_arg backward_args[] = {
    INPUTS,
    TWI_OPTIONAL_INPUT(record, 0, "The last output of `_record_rnn`. Required."),
    TWI_HEAD(output_grad, 0),
    TWI_HEAD(final_state_grad, 0),
    TWI_HEAD(final_cell_grad, 0),
    OPTIONS,
};

tw_op twi_op_rnn_backward = {
    .name = "_backward_rnn",
    .aliases = "_backward_RNN",
    .help = "The gradients of `rnn`.",
    .outputs = "data parameters state state_cell",
    TWI_SIGNATURE(tw_rnn_params, backward_args),
    .flags = TW_OP_USES_TRAINING | TW_OP_OPTIONAL_OUTPUTS,
    COMMON,
    .infer = infer_backward,
    .cpu_real = TWI_REAL_KERNELS(twi_cpu_rnn_backward),
};

tw_op twi_op_rnn_record = {
    .name = "_record_rnn",
    .help = "`rnn`, with one more output that holds what its gradients need.",
    .outputs = "output final_state final_cell record",
    TWI_SIGNATURE(tw_rnn_params, forward_args),
    .flags = TW_OP_USES_TRAINING,
    COMMON,
    .pack = pack_parameters,
    .infer = infer_recording,
    .cpu_real = TWI_REAL_KERNELS(twi_cpu_rnn),
    .gpu = "rnn",
};

tw_op twi_op_rnn = {
    .name = "rnn",
    .module = "npx",
    .aliases = "RNN _npx_rnn",
    .help =
        "Run recurrent layers over a batch of sequences.\n\n"
        "The output has shape (steps, batch, directions * (projection_size or state_size)). With "
        "`state_outputs` the result is `(output, state)`, or `(output, state, cell)` for lstm.",
    .outputs = "output final_state final_cell",
    TWI_SIGNATURE(tw_rnn_params, forward_args),
    .flags = TW_OP_USES_TRAINING,
    .backward = &twi_op_rnn_backward,
    .recording = &twi_op_rnn_record,
    COMMON,
    .pack = pack_parameters,
    .infer = infer_forward,
    .cpu_real = TWI_REAL_KERNELS(twi_cpu_rnn),
    // The kernel reads each state before it writes it, so a stream's need not be copied.
    .in_place = {0, 1u << STATE, 1u << STATE_CELL},
};

// Checks what the two functions below have in common.
static tw_status describe_vector(const tw_rnn_params *params, int64_t input_size,
                                 const void *result, twi_rnn_shape *shape, int64_t *count) {
  twi_call call;
  TWI_TRY(twi_open_call(&call, &twi_op_rnn, params, NULL));
  if (!result) return TWI_FAIL(&call, TW_VALUE_ERROR, "the place for the result must not be NULL");
  if (input_size < 0) {
    return TWI_FAIL(&call, TW_VALUE_ERROR, "input_size must not be negative, got %" PRId64,
                    input_size);
  }
  *shape = shape_of(call.params, input_size);
  return count_parameters(&call, shape, count);
}

tw_status tw_rnn_parameter_count(const tw_rnn_params *params, int64_t input_size, int64_t *count) {
  twi_rnn_shape shape;
  return describe_vector(params, input_size, count, &shape, count);
}

tw_status tw_rnn_find_part(const tw_rnn_params *params, int64_t input_size, int64_t layer,
                           int32_t direction, int32_t which, tw_rnn_part *part) {
  twi_rnn_shape shape = {0};
  int64_t count;
  TWI_TRY(describe_vector(params, input_size, part, &shape, &count));
  if (layer < 0 || layer >= shape.layers || direction < 0 || direction >= shape.directions ||
      which < 0 || which > TW_RNN_STATE_BIAS) {
    return twi_error(TW_INDEX_ERROR, twi_op_rnn.name,
                     "there is no part %d in direction %d of layer %" PRId64, which, direction,
                     layer);
  }
  const twi_rnn_offsets at = twi_rnn_locate(&shape, layer, direction);
  const int64_t rows = shape.gates * shape.hidden;
  const tw_rnn_part parts[] = {{at.input_weights, rows, twi_rnn_input_width(&shape, layer)},
                               {at.state_weights, rows, shape.state},
                               {at.projection, shape.projects ? shape.state : 0, shape.hidden},
                               {at.input_bias, rows, 1},
                               {at.state_bias, rows, 1}};
  *part = parts[which];
  return TW_OK;
}
