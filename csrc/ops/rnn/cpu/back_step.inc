// The steps of the backward pass, from the gradient of a state to those of the gates' sums and of
// the state before.
#include "ops/rnn/cpu/parts.h"

// One direction of one layer on its way back through time.
typedef struct back_sweep {
  const twi_rnn_network *network;  // with no more steps than the longest sequence
  const double *lengths;
  int32_t direction;
  twi_factor state_weights, second_weights;
  const real *initial_state, *initial_cell;  // NULL for zeros
  const real *output, *saved, *output_grad;  // at time 0; the last may be NULL

  // A row of `stride` for each sequence.
  real *hidden_grad, *cell_grad, *second_input_grad;
  int64_t stride;

  // The chunk: steps [first_step, end_step), with a row for each time and sequence. Those of padded
  // steps are zeros.
  int64_t first_step, end_step, first_time;
  real *input_sums_grad, *state_sums_grad;         // rows of sums_stride; they differ only for gru
  real *previous, *projected_grad, *second_input;  // dense
  int64_t sums_stride;
} back_sweep;

// The rows that one sequence has at one step.
typedef struct sequence_step {
  const real *saved, *output, *previous, *previous_cell, *grad;
  real *input_sums_grad, *state_sums_grad, *hidden_grad, *cell_grad, *second_input;
  int64_t units;
} sequence_step;

TWI_INLINE vreal load_saved(const sequence_step *rows, int which, int64_t unit) {
  return load_up_to(rows->saved + which * rows->units + unit, rows->units - unit);
}

TWI_INLINE void store_gate(real *sums, const sequence_step *rows, int gate, int64_t unit,
                           vreal value) {
  store_up_to(sums + gate * rows->units + unit, value, rows->units - unit);
}

TWI_INLINE void undo_plain_cells(const sequence_step *rows, bool is_relu) {
  for (int64_t i = 0; i < rows->units; i += LANES) {
    const vreal output = load_up_to(rows->output + i, rows->units - i),
                grad = v_load(rows->grad + i);
    v_store(rows->input_sums_grad + i,
            is_relu ? twi_relu_backward(output, grad) : twi_tanh_backward(output, grad));
  }
}

TWI_INLINE void undo_lstm_cells(const sequence_step *rows, bool is_clipped) {
  enum { AT_ONCE = 16 };
  vreal tanhs[AT_ONCE];
  for (int64_t i = 0; i < rows->units; i += LANES) {
    const int64_t left = rows->units - i, slot = i / LANES % AT_ONCE;
    if (!slot) {
      const int64_t count = twi_min(twi_ceil_div(left, LANES), AT_ONCE);
      for (int64_t n = 0; n < count; n++)
        tanhs[n] = load_saved(rows, TWI_SAVED_CELL, i + n * LANES);
      tanh_vectors(tanhs, count);
    }
    const twi_lstm_gates gates = {
        load_saved(rows, TWI_SAVED_INPUT, i), load_saved(rows, TWI_SAVED_FORGET, i),
        load_saved(rows, TWI_SAVED_CANDIDATE, i), load_saved(rows, TWI_SAVED_OUTPUT, i)};
    const vreal cell = load_saved(rows, TWI_SAVED_CELL, i), squashed = tanhs[slot];
    const vreal previous =
        rows->previous_cell ? load_up_to(rows->previous_cell + i, left) : (vreal){0};
    vreal cell_grad = v_load(rows->cell_grad + i);
    const twi_lstm_gates grads = twi_lstm_backward(gates, previous, cell, squashed, is_clipped,
                                                   v_load(rows->grad + i), &cell_grad);
    v_store(rows->cell_grad + i, cell_grad);
    store_gate(rows->input_sums_grad, rows, 0, i, grads.input);
    store_gate(rows->input_sums_grad, rows, 1, i, grads.forget);
    store_gate(rows->input_sums_grad, rows, 2, i, grads.candidate);
    store_gate(rows->input_sums_grad, rows, 3, i, grads.output);
    if (rows->second_input) store_up_to(rows->second_input + i, gates.output * squashed, left);
  }
}

// With `resets_before`, the reset gate has to wait for the second product: see undo_resets.
TWI_INLINE void undo_gru_cells(const sequence_step *rows, bool resets_before) {
  for (int64_t i = 0; i < rows->units; i += LANES) {
    const twi_gru_gates gates = {load_saved(rows, TWI_SAVED_RESET, i),
                                 load_saved(rows, TWI_SAVED_UPDATE, i),
                                 load_saved(rows, TWI_SAVED_NEW, i)};
    const vreal previous = load_up_to(rows->previous + i, rows->units - i);
    const twi_gru_hidden_grads grads =
        twi_gru_hidden_backward(gates, previous, v_load(rows->grad + i));
    store_gate(rows->input_sums_grad, rows, 1, i, grads.update);
    store_gate(rows->input_sums_grad, rows, 2, i, grads.candidate);
    v_store(rows->hidden_grad + i, grads.previous);
    if (resets_before) {
      store_up_to(rows->second_input + i, twi_gru_reset(gates.reset, previous), rows->units - i);
      continue;
    }
    const twi_gru_reset_grads of_reset =
        twi_gru_reset_backward(gates.reset, load_saved(rows, TWI_SAVED_GATED, i), grads.candidate);
    store_gate(rows->input_sums_grad, rows, 0, i, of_reset.reset);
    store_gate(rows->state_sums_grad, rows, 0, i, of_reset.reset);
    store_gate(rows->state_sums_grad, rows, 1, i, grads.update);
    store_gate(rows->state_sums_grad, rows, 2, i, of_reset.gated);
  }
}

TWI_INLINE int64_t chunk_row(const back_sweep *s, int64_t time, int64_t sequence) {
  return (time - s->first_time) * s->network->shape.batch + sequence;
}

// Adds the output's gradient to the one that later steps left in hidden_grad.
static void add_output_grad(const back_sweep *s, int64_t time, int64_t begin, int64_t end) {
  const twi_rnn_shape *shape = &s->network->shape;
  const int64_t width = shape->state;
  for (int64_t row = begin; row < end; row++) {
    const bool is_padded = is_padding(s->lengths, time, row);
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
    sequence_step rows = {
        .saved = s->saved + (time * batch + row) * saved_width,
        .output = s->output + (time * batch + row) * width,
        .previous = previous,
        .grad = (shape->projects ? s->second_input_grad : s->hidden_grad) + row * s->stride,
        .input_sums_grad = s->input_sums_grad + at * s->sums_stride,
        .state_sums_grad = s->state_sums_grad + at * s->sums_stride,
        .hidden_grad = s->hidden_grad + row * s->stride,
        .cell_grad = s->cell_grad + row * s->stride,
        .second_input = twi_rnn_has_second_product(shape) ? s->second_input + at * hidden : NULL,
        .units = hidden};
    if (is_padding(s->lengths, time, row)) {
      copy_rows(previous, 0, NULL, 0, 1, state);
      copy_rows(rows.input_sums_grad, 0, NULL, 0, 1, shape->gates * hidden);
      copy_rows(rows.state_sums_grad, 0, NULL, 0, 1, shape->gates * hidden);
      if (rows.second_input) copy_rows(rows.second_input, 0, NULL, 0, 1, hidden);
      continue;
    }
    if (step && !is_padding(s->lengths, before, row)) {
      copy_rows(previous, 0, s->output + (before * batch + row) * width, 0, 1, state);
      if (shape->mode == TW_RNN_LSTM) {
        rows.previous_cell =
            s->saved + (before * batch + row) * saved_width + TWI_SAVED_CELL * hidden;
      }
    } else {
      copy_rows(previous, 0, s->initial_state ? s->initial_state + row * state : NULL, 0, 1, state);
      if (s->initial_cell) rows.previous_cell = s->initial_cell + row * hidden;
    }
    if (shape->mode == TW_RNN_GRU) {
      undo_gru_cells(&rows, false);
      continue;
    }
    if (shape->mode == TW_RNN_GRU_RESET_BEFORE) {
      undo_gru_cells(&rows, true);
      continue;
    }
    if (shape->mode == TW_RNN_LSTM) {
      undo_lstm_cells(&rows, network->clips);
    } else {
      undo_plain_cells(&rows, shape->mode == TW_RNN_RELU);
    }
    copy_rows(rows.hidden_grad, 0, NULL, 0, 1, state);
  }
}

// For gru_reset_before: from the gradient of the reset state to those of the gate and of the state.
static void undo_resets(const back_sweep *s, int64_t time, int64_t begin, int64_t end) {
  const twi_rnn_shape *shape = &s->network->shape;
  const int64_t hidden = shape->hidden, saved_width = twi_rnn_saved_width(shape);
  for (int64_t row = begin; row < end; row++) {
    if (is_padding(s->lengths, time, row)) continue;
    const int64_t at = chunk_row(s, time, row);
    const real *reset =
        s->saved + (time * shape->batch + row) * saved_width + TWI_SAVED_RESET * hidden;
    real *hidden_grad = s->hidden_grad + row * s->stride;
    for (int64_t i = 0; i < hidden; i += LANES) {
      const twi_gru_reset_grads grads = twi_gru_reset_backward(
          load_up_to(reset + i, hidden - i), load_up_to(s->previous + at * hidden + i, hidden - i),
          v_load(s->second_input_grad + row * s->stride + i));
      store_up_to(s->input_sums_grad + at * s->sums_stride + i, grads.reset, hidden - i);
      v_store(hidden_grad + i, v_load(hidden_grad + i) + grads.gated);
    }
  }
}

// The gradient of the second product's result, from one row of the chunk on.
TWI_INLINE twi_matrix second_result_grad(const back_sweep *s, int64_t at) {
  const twi_rnn_shape *shape = &s->network->shape;
  if (shape->projects) return twi_row_major(s->projected_grad + at * shape->state, shape->state);
  return twi_row_major(s->input_sums_grad + at * s->sums_stride + 2 * shape->hidden,
                       s->sums_stride);
}

static twi_product through_second_weights(const back_sweep *s, int64_t time, int64_t row,
                                          int64_t rows) {
  return (twi_product){.right = s->second_weights,
                       .left = second_result_grad(s, chunk_row(s, time, row)),
                       .result = twi_row_major(s->second_input_grad + row * s->stride, s->stride),
                       .rows = rows,
                       .flushes_subnormals = true};
}

static twi_product through_state_weights(const back_sweep *s, int64_t step, int64_t row,
                                         int64_t rows) {
  const int64_t time = twi_rnn_time(&s->network->shape, s->direction, step);
  return (twi_product){
      .right = s->state_weights,
      .left = twi_row_major(s->state_sums_grad + chunk_row(s, time, row) * s->sums_stride,
                            s->sums_stride),
      .result = twi_row_major(s->hidden_grad + row * s->stride, s->stride),
      .rows = rows,
      .adds = true,
      .flushes_subnormals = true,
      .runs_backwards = step & 1};
}

// On this thread alone if `team` is NULL. A team looks for interrupts, whose handlers must run in
// the caller's floating-point mode.
TWI_INLINE tw_status multiply(twi_team *team, twi_fpu_mode callers_mode, twi_product product) {
  if (!team) {
    FOR_REAL(twi_multiply_panels)(&product, 0, INT64_MAX);
    return TW_OK;
  }
  twi_set_fpu_mode(callers_mode);
  TWI_TRY(FOR_REAL(twi_multiply)(team, &product));
  TWI_TRY(twi_check_interrupt(team));
  (void)v_flush_subnormals();
  return TW_OK;
}

// Takes sequences [begin, end) back through the whole chunk. A team shares out just the products.
static tw_status undo_steps(twi_team *team, const back_sweep *s, int64_t begin, int64_t end) {
  const twi_rnn_shape *shape = &s->network->shape;
  const twi_fpu_mode mode = v_flush_subnormals();
  for (int64_t step = s->end_step - 1; step >= s->first_step; step--) {
    const int64_t time = twi_rnn_time(shape, s->direction, step), rows = end - begin;
    add_output_grad(s, time, begin, end);
    if (shape->projects)
      TWI_TRY(multiply(team, mode, through_second_weights(s, time, begin, rows)));
    undo_cells(s, step, begin, end);
    if (shape->mode == TW_RNN_GRU_RESET_BEFORE) {
      TWI_TRY(multiply(team, mode, through_second_weights(s, time, begin, rows)));
      undo_resets(s, time, begin, end);
    }
    TWI_TRY(multiply(team, mode, through_state_weights(s, step, begin, rows)));
  }
  twi_set_fpu_mode(mode);
  return TW_OK;
}

static void undo_sequences(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  (void)undo_steps(NULL, argument, begin, end);  // only a team can be interrupted
}

static tw_status undo_chunk(twi_team *team, back_sweep *s) {
  const twi_rnn_shape *shape = &s->network->shape;
  // With enough rows for each thread, reading all the weights costs it less than waiting does.
  const bool has_many_rows = shape->batch >= 2 * TILE_ROWS * team->threads &&
                             twi_mul_saturated(twi_rnn_step_work(shape, REAL_BYTES),
                                               s->end_step - s->first_step) <= TWI_MOST_TASK_WORK;
  if (!twi_rnn_shares_by_sequences(shape, REAL_BYTES) && !has_many_rows)
    return undo_steps(team, s, 0, shape->batch);
  const int64_t each = sequences_per_task(team, shape, shape->batch, s->end_step - s->first_step);
  return twi_parallel_for(team, shape->batch, each, undo_sequences, s);
}
