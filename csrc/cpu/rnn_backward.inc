// The backward pass. It undoes the steps a chunk at a time, keeping the gradients of the gates'
// sums, and then gets the chunk's share of every other gradient from a few large products.
#include "cpu/rnn_parts.h"

// One direction of one layer on its way back through time.
typedef struct back_sweep {
  const twi_rnn_network *network;
  int32_t direction;
  twi_factor state_weights, projection;
  const real *initial_state, *initial_cell;  // NULL for zeros
  const real *output, *saved, *output_grad;  // at time 0; the last may be NULL

  // A row of `stride` for each sequence.
  real *hidden_grad, *cell_grad, *unprojected_grad;
  int64_t stride;

  // The chunk: steps [first_step, end_step), with a row for each time and sequence. Those of padded
  // steps are zeros.
  int64_t first_step, end_step, first_time;
  real *input_sums_grad, *state_sums_grad;        // rows of sums_stride; they differ only for gru
  real *previous, *projected_grad, *unprojected;  // dense
  int64_t sums_stride;
} back_sweep;

// One sequence at one step.
typedef struct back_run {
  const real *saved, *output, *previous, *previous_cell, *grad;
  real *input_sums_grad, *state_sums_grad, *hidden_grad, *cell_grad, *unprojected;
  int64_t units;
} back_run;

TWI_INLINE vreal load_saved(const back_run *run, int which, int64_t unit) {
  return load_up_to(run->saved + which * run->units + unit, run->units - unit);
}

TWI_INLINE void store_gate(real *sums, const back_run *run, int gate, int64_t unit, vreal value) {
  store_up_to(sums + gate * run->units + unit, value, run->units - unit);
}

TWI_INLINE void undo_plain_cells(const back_run *run, bool is_relu) {
  for (int64_t i = 0; i < run->units; i += LANES) {
    const vreal output = load_up_to(run->output + i, run->units - i), grad = v_load(run->grad + i);
    v_store(run->input_sums_grad + i,
            is_relu ? twi_relu_backward(output, grad) : twi_tanh_backward(output, grad));
  }
}

TWI_INLINE void undo_lstm_cells(const back_run *run, bool is_clipped) {
  enum { AT_ONCE = 16 };
  vreal tanhs[AT_ONCE + LOCKSTEP];
  for (int64_t i = 0; i < run->units; i += LANES) {
    const int64_t left = run->units - i, slot = i / LANES % AT_ONCE;
    if (!slot) {
      const int64_t count = twi_min(twi_ceil_div(left, LANES), AT_ONCE);
      for (int64_t n = 0; n < count; n++) tanhs[n] = load_saved(run, TWI_SAVED_CELL, i + n * LANES);
      tanh_vectors(tanhs, count);
    }
    const twi_lstm_gates gates = {
        load_saved(run, TWI_SAVED_INPUT, i), load_saved(run, TWI_SAVED_FORGET, i),
        load_saved(run, TWI_SAVED_CANDIDATE, i), load_saved(run, TWI_SAVED_OUTPUT, i)};
    const vreal cell = load_saved(run, TWI_SAVED_CELL, i), squashed = tanhs[slot];
    const vreal previous =
        run->previous_cell ? load_up_to(run->previous_cell + i, left) : (vreal){0};
    vreal cell_grad = v_load(run->cell_grad + i);
    const twi_lstm_gates grads = twi_lstm_backward(gates, previous, cell, squashed, is_clipped,
                                                   v_load(run->grad + i), &cell_grad);
    v_store(run->cell_grad + i, cell_grad);
    store_gate(run->input_sums_grad, run, 0, i, grads.input);
    store_gate(run->input_sums_grad, run, 1, i, grads.forget);
    store_gate(run->input_sums_grad, run, 2, i, grads.candidate);
    store_gate(run->input_sums_grad, run, 3, i, grads.output);
    if (run->unprojected) store_up_to(run->unprojected + i, gates.output * squashed, left);
  }
}

TWI_INLINE void undo_gru_cells(const back_run *run) {
  for (int64_t i = 0; i < run->units; i += LANES) {
    const twi_gru_gates gates = {load_saved(run, TWI_SAVED_RESET, i),
                                 load_saved(run, TWI_SAVED_UPDATE, i),
                                 load_saved(run, TWI_SAVED_NEW, i)};
    const vreal grad = v_load(run->grad + i);
    const twi_gru_gates grads =
        twi_gru_backward(gates, load_saved(run, TWI_SAVED_NEW_FROM_STATE, i),
                         load_up_to(run->previous + i, run->units - i), grad);
    store_gate(run->input_sums_grad, run, 0, i, grads.reset);
    store_gate(run->input_sums_grad, run, 1, i, grads.update);
    store_gate(run->input_sums_grad, run, 2, i, grads.candidate);
    store_gate(run->state_sums_grad, run, 0, i, grads.reset);
    store_gate(run->state_sums_grad, run, 1, i, grads.update);
    store_gate(run->state_sums_grad, run, 2, i, grads.candidate * gates.reset);
    v_store(run->hidden_grad + i, grad * gates.update);
  }
}

TWI_INLINE int64_t chunk_row(const back_sweep *s, int64_t time, int64_t sequence) {
  return (time - s->first_time) * s->network->shape.batch + sequence;
}

// Adds the head to the gradient that later steps left in hidden_grad.
static void add_heads(const back_sweep *s, int64_t time, int64_t begin, int64_t end) {
  const twi_rnn_shape *shape = &s->network->shape;
  const int64_t width = shape->state;
  for (int64_t row = begin; row < end; row++) {
    const bool is_padded = is_padding(s->network, time, row);
    real *grad = s->hidden_grad + row * s->stride;
    if (s->output_grad && !is_padded) {
      const real *head = s->output_grad + (time * shape->batch + row) * twi_rnn_output_width(shape);
      for (int64_t i = 0; i < width; i += LANES) {
        v_store(grad + i, v_load(grad + i) + load_up_to(head + i, width - i));
      }
    }
    if (!shape->projects) continue;
    copy_rows(s->projected_grad + chunk_row(s, time, row) * width, 0, is_padded ? NULL : grad, 0, 1,
              width);
  }
}

// Leaves in hidden_grad what reaches the previous state without passing through the weights.
static void undo_cells(const back_sweep *s, int64_t step, int64_t begin, int64_t end) {
  const twi_rnn_network *network = s->network;
  const twi_rnn_shape *shape = &network->shape;
  const int64_t hidden = shape->hidden, state = shape->state, batch = shape->batch;
  const int64_t width = twi_rnn_output_width(shape), saved_width = twi_rnn_saved_width(shape);
  const int64_t time = twi_rnn_time(shape, s->direction, step);
  const int64_t before = twi_rnn_time(shape, s->direction, step - 1);
  for (int64_t row = begin; row < end; row++) {
    const int64_t at = chunk_row(s, time, row);
    real *previous = s->previous + at * state;
    back_run run = {
        .saved = s->saved + (time * batch + row) * saved_width,
        .output = s->output + (time * batch + row) * width,
        .previous = previous,
        .grad = (shape->projects ? s->unprojected_grad : s->hidden_grad) + row * s->stride,
        .input_sums_grad = s->input_sums_grad + at * s->sums_stride,
        .state_sums_grad = s->state_sums_grad + at * s->sums_stride,
        .hidden_grad = s->hidden_grad + row * s->stride,
        .cell_grad = s->cell_grad + row * s->stride,
        .unprojected = shape->projects ? s->unprojected + at * hidden : NULL,
        .units = hidden};
    if (is_padding(network, time, row)) {
      copy_rows(previous, 0, NULL, 0, 1, state);
      copy_rows(run.input_sums_grad, 0, NULL, 0, 1, shape->gates * hidden);
      copy_rows(run.state_sums_grad, 0, NULL, 0, 1, shape->gates * hidden);
      if (run.unprojected) copy_rows(run.unprojected, 0, NULL, 0, 1, hidden);
      continue;
    }
    if (step && !is_padding(network, before, row)) {
      copy_rows(previous, 0, s->output + (before * batch + row) * width, 0, 1, state);
      if (shape->mode == TW_RNN_LSTM) {
        run.previous_cell =
            s->saved + (before * batch + row) * saved_width + TWI_SAVED_CELL * hidden;
      }
    } else {
      copy_rows(previous, 0, s->initial_state ? s->initial_state + row * state : NULL, 0, 1, state);
      if (s->initial_cell) run.previous_cell = s->initial_cell + row * hidden;
    }
    if (shape->mode == TW_RNN_GRU) {
      undo_gru_cells(&run);
      continue;
    }
    if (shape->mode == TW_RNN_LSTM) {
      undo_lstm_cells(&run, network->clips);
    } else {
      undo_plain_cells(&run, shape->mode == TW_RNN_RELU);
    }
    copy_rows(run.hidden_grad, 0, NULL, 0, 1, state);
  }
}

static twi_product through_projection(const back_sweep *s, int64_t row, int64_t rows) {
  return (twi_product){.right = s->projection,
                       .left = s->hidden_grad + row * s->stride,
                       .result = s->unprojected_grad + row * s->stride,
                       .rows = rows,
                       .left_stride = s->stride,
                       .result_stride = s->stride,
                       .flushes_subnormals = true};
}

static twi_product through_state_weights(const back_sweep *s, int64_t step, int64_t row,
                                         int64_t rows) {
  const int64_t time = twi_rnn_time(&s->network->shape, s->direction, step);
  return (twi_product){.right = s->state_weights,
                       .left = s->state_sums_grad + chunk_row(s, time, row) * s->sums_stride,
                       .result = s->hidden_grad + row * s->stride,
                       .rows = rows,
                       .left_stride = s->sums_stride,
                       .result_stride = s->stride,
                       .adds = true,
                       .flushes_subnormals = true,
                       .runs_backwards = step & 1};
}

// Takes sequences [begin, end) back through the whole chunk.
static void undo_sequences(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const back_sweep *s = argument;
  const twi_rnn_shape *shape = &s->network->shape;
  const v_fpu_mode mode = v_flush_subnormals();
  for (int64_t step = s->end_step - 1; step >= s->first_step; step--) {
    add_heads(s, twi_rnn_time(shape, s->direction, step), begin, end);
    if (shape->projects) {
      const twi_product projection = through_projection(s, begin, end - begin);
      FOR_REAL(twi_multiply_panels)(&projection, 0, INT64_MAX);
    }
    undo_cells(s, step, begin, end);
    const twi_product product = through_state_weights(s, step, begin, end - begin);
    FOR_REAL(twi_multiply_panels)(&product, 0, INT64_MAX);
  }
  v_set_fpu_mode(mode);
}

// For weights so large that the products are nearly all of the work, and only they are shared out.
static tw_status undo_by_units(twi_team *team, const back_sweep *s) {
  const twi_rnn_shape *shape = &s->network->shape;
  for (int64_t step = s->end_step - 1; step >= s->first_step; step--) {
    v_fpu_mode mode = v_flush_subnormals();
    add_heads(s, twi_rnn_time(shape, s->direction, step), 0, shape->batch);
    v_set_fpu_mode(mode);
    if (shape->projects) {
      const twi_product projection = through_projection(s, 0, shape->batch);
      TWI_TRY(FOR_REAL(twi_multiply)(team, &projection));
    }
    mode = v_flush_subnormals();
    undo_cells(s, step, 0, shape->batch);
    v_set_fpu_mode(mode);
    const twi_product product = through_state_weights(s, step, 0, shape->batch);
    TWI_TRY(FOR_REAL(twi_multiply)(team, &product));
    TWI_TRY(twi_check_interrupt(team));
  }
  return TW_OK;
}

static tw_status undo_chunk(twi_team *team, back_sweep *s) {
  const twi_rnn_shape *shape = &s->network->shape;
  // With enough rows for each thread, reading all the weights costs it less than waiting does.
  const bool has_many_rows = shape->batch >= 2 * TILE_ROWS * team->threads &&
                             twi_mul_saturated(twi_rnn_step_work(shape, REAL_BYTES),
                                               s->end_step - s->first_step) <= TWI_MOST_TASK_WORK;
  if (!twi_rnn_shares_by_sequences(shape, REAL_BYTES) && !has_many_rows)
    return undo_by_units(team, s);
  const int64_t each = sequences_per_task(team, shape, s->end_step - s->first_step);
  return twi_parallel_for(team, shape->batch, each, undo_sequences, s);
}

// What the layer read during the chunk: after dropout, and with zeros for padding, which may be
// NaN.
static tw_status find_inputs(twi_team *team, const twi_rnn_backward *job, const back_sweep *s,
                             int64_t layer, int64_t rows, const real **inputs) {
  const twi_rnn_network *network = &job->network;
  const twi_rnn_shape *shape = &network->shape;
  const int64_t width = twi_rnn_input_width(shape, layer);
  const int64_t first = s->first_time * shape->batch * width;
  const real *source =
      layer ? (const real *)job->record + (layer - 1) * twi_rnn_output_count(shape) : network->data;
  real *copy = (real *)(job->scratch + job->memory.inputs);
  *inputs = copy;
  if (layer && network->dropout) {
    return drop_out(team, network, layer - 1, copy, source + first, first, rows * width);
  }
  if (layer || !network->lengths) {
    *inputs = source + first;
    return TW_OK;
  }
  for (int64_t row = 0; row < rows; row++) {
    const bool skip = is_padding(network, s->first_time + row / shape->batch, row % shape->batch);
    copy_rows(copy + row * width, 0, skip ? NULL : source + first + row * width, 0, 1, width);
  }
  return TW_OK;
}

// weights += grads' * inputs and bias += the sum of grads, over the rows of a chunk.
static tw_status add_weight_grads(twi_team *team, const twi_rnn_backward *job, const real *grads,
                                  int64_t grads_stride, int64_t units, twi_factor inputs,
                                  real *weights, real *bias) {
  twi_product product = {.right = inputs,
                         .left = grads,
                         .result = weights,
                         .rows = units,
                         .left_stride = grads_stride,
                         .result_stride = inputs.width,
                         .is_transposed = true,
                         .adds = true,
                         .flushes_subnormals = true,
                         .scratch = job->scratch + job->memory.transpose};
  TWI_TRY(FOR_REAL(twi_multiply)(team, &product));
  product.result = bias;
  return bias ? FOR_REAL(twi_sum_left)(team, &product) : TW_OK;
}

static tw_status add_parameter_grads(twi_team *team, const twi_rnn_backward *job,
                                     const back_sweep *s, int64_t layer, int64_t rows) {
  const twi_rnn_shape *shape = &job->network.shape;
  const twi_rnn_offsets at = twi_rnn_locate(shape, layer, s->direction);
  const int64_t sums = shape->gates * shape->hidden;
  real *grads = job->parameters_grad;
  const real *inputs;
  TWI_TRY(find_inputs(team, job, s, layer, rows, &inputs));
  TWI_TRY(
      add_weight_grads(team, job, s->input_sums_grad, s->sums_stride, sums,
                       (twi_factor){inputs, rows, twi_rnn_input_width(shape, layer), 1, TWI_PLAIN},
                       grads + at.input_weights, grads + at.input_bias));
  TWI_TRY(add_weight_grads(team, job, s->state_sums_grad, s->sums_stride, sums,
                           (twi_factor){s->previous, rows, shape->state, 1, TWI_PLAIN},
                           grads + at.state_weights, grads + at.state_bias));
  if (!shape->projects) return TW_OK;
  return add_weight_grads(team, job, s->projected_grad, shape->state, shape->state,
                          (twi_factor){s->unprojected, rows, shape->hidden, 1, TWI_PLAIN},
                          grads + at.projection, NULL);
}

static tw_status undo_through_time(twi_team *team, const twi_rnn_backward *job, back_sweep *s,
                                   int64_t layer, real *input_grad) {
  const twi_rnn_shape *shape = &job->network.shape;
  const twi_rnn_offsets at = twi_rnn_locate(shape, layer, s->direction);
  const real *parameters = job->network.parameters;
  const int64_t sums = shape->gates * shape->hidden, width = twi_rnn_input_width(shape, layer);
  s->state_weights = (twi_factor){parameters + at.state_weights, sums, shape->state, 1, TWI_PLAIN};
  s->projection =
      (twi_factor){parameters + at.projection, shape->state, shape->hidden, 1, TWI_PLAIN};
  TWI_TRY(
      FOR_REAL(twi_pack_factor)(team, &s->state_weights, job->scratch + job->memory.state_weights));
  if (shape->projects) {
    TWI_TRY(FOR_REAL(twi_pack_factor)(team, &s->projection, job->scratch + job->memory.projection));
  }
  twi_factor input_weights = {parameters + at.input_weights, sums, width, 1, TWI_PLAIN};
  if (input_grad && twi_rnn_has_chunks(shape)) {
    TWI_TRY(
        FOR_REAL(twi_pack_factor)(team, &input_weights, job->scratch + job->memory.input_weights));
  }
  for (s->end_step = shape->steps; s->end_step > 0; s->end_step = s->first_step) {
    s->first_step = twi_max(s->end_step - twi_rnn_chunk_steps(shape), 0);
    s->first_time = s->direction ? shape->steps - s->end_step : s->first_step;
    const int64_t rows = (s->end_step - s->first_step) * shape->batch;
    TWI_TRY(undo_chunk(team, s));
    if (job->parameters_grad) TWI_TRY(add_parameter_grads(team, job, s, layer, rows));
    if (input_grad) {
      const twi_product product = {.right = input_weights,
                                   .left = s->input_sums_grad,
                                   .result = input_grad + s->first_time * shape->batch * width,
                                   .rows = rows,
                                   .left_stride = s->sums_stride,
                                   .result_stride = width,
                                   .adds = s->direction,
                                   .flushes_subnormals = true};
      TWI_TRY(FOR_REAL(twi_multiply)(team, &product));
    }
    TWI_TRY(twi_check_interrupt(team));
  }
  return TW_OK;
}

static tw_status undo_direction(twi_team *team, const twi_rnn_backward *job, int64_t layer,
                                int32_t direction, const real *output_grad, real *input_grad) {
  const twi_rnn_network *network = &job->network;
  const twi_rnn_shape *shape = &network->shape;
  const twi_rnn_backward_memory *at = &job->memory;
  const int64_t batch = shape->batch, state = shape->state, hidden = shape->hidden;
  char *scratch = job->scratch;
  back_sweep s = {
      .network = network,
      .direction = direction,
      .initial_state = state_part(network->state, shape, layer, direction, state),
      .initial_cell = state_part(network->cell, shape, layer, direction, hidden),
      .hidden_grad = (real *)(scratch + at->hidden_grad),
      .cell_grad = (real *)(scratch + at->cell_grad),
      .unprojected_grad = (real *)(scratch + at->unprojected_grad),
      .stride = twi_rnn_row_bytes(hidden, REAL_BYTES) / REAL_BYTES,
      .input_sums_grad = (real *)(scratch + at->input_sums_grad),
      .state_sums_grad = (real *)(scratch + at->state_sums_grad),
      .previous = (real *)(scratch + at->previous),
      .projected_grad = (real *)(scratch + at->projected_grad),
      .unprojected = (real *)(scratch + at->unprojected),
      .sums_stride = twi_rnn_sums_row_bytes(shape, REAL_BYTES) / REAL_BYTES,
  };
  load_state(s.hidden_grad, s.stride,
             state_part(job->final_state_grad, shape, layer, direction, state), batch, state);
  load_state(s.cell_grad, s.stride,
             state_part(job->final_cell_grad, shape, layer, direction, hidden), batch, hidden);
  if (shape->projects) load_state(s.unprojected_grad, s.stride, NULL, batch, hidden);
  if (shape->steps) {
    const real *record = job->record;
    s.output = record + layer * twi_rnn_output_count(shape) + direction * state;
    s.saved = record + twi_rnn_saved_offset(shape, layer, direction);
    s.output_grad = output_grad ? output_grad + direction * state : NULL;
    TWI_TRY(undo_through_time(team, job, &s, layer, input_grad));
  }
  if (job->state_grad) {
    copy_rows(state_part(job->state_grad, shape, layer, direction, state), state, s.hidden_grad,
              s.stride, batch, state);
  }
  if (job->cell_grad) {
    copy_rows(state_part(job->cell_grad, shape, layer, direction, hidden), hidden, s.cell_grad,
              s.stride, batch, hidden);
  }
  return TW_OK;
}

tw_status FOR_REAL(twi_cpu_rnn_backward)(twi_team *team, const twi_rnn_backward *job) {
  const twi_rnn_network *network = &job->network;
  const twi_rnn_shape *shape = &network->shape;
  if (job->parameters_grad) {
    TWI_TRY(copy_long(team, job->parameters_grad, NULL, twi_rnn_parameter_count(shape)));
  }
  const real *output_grad = job->output_grad;
  for (int64_t layer = shape->layers - 1; shape->batch && layer >= 0; layer--) {
    real *input_grad =
        layer ? (real *)(job->scratch + job->memory.layer_grads[~layer & 1]) : job->data_grad;
    for (int32_t direction = 0; direction < shape->directions; direction++) {
      TWI_TRY(undo_direction(team, job, layer, direction, output_grad, input_grad));
    }
    if (layer && network->dropout) {
      TWI_TRY(drop_out(team, network, layer - 1, input_grad, input_grad, 0,
                       twi_rnn_output_count(shape)));
    }
    output_grad = input_grad;
  }
  return TW_OK;
}
