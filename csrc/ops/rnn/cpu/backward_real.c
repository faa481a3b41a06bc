// The backward pass. It undoes the steps a chunk at a time, keeping the gradients of the gates'
// sums, and then gets the chunk's share of every other gradient from a few large products.
#include "cpu/reduce.h"
#include "ops/rnn/cpu/back_step.inc"

TWI_INLINE const twi_rnn_backward_memory *memory_of(const twi_run *run) {
  return &TWI_STATE_OF(run, twi_rnn_state)->backward;
}

// What the layer read during the chunk: after dropout, and with zeros for padding, which may be
// NaN.
static tw_status find_inputs(twi_run *run, const back_sweep *s, int64_t layer, int64_t rows,
                             const real **inputs) {
  const twi_rnn_network *network = network_of(run);
  const twi_rnn_shape *shape = &network->shape;
  const int64_t width = twi_rnn_input_width(shape, layer);
  const int64_t first = s->first_time * shape->batch * width;
  const real *source =
      layer ? input_of(run, RECORD) + (layer - 1) * twi_rnn_output_count(shape) : data_of(run);
  real *copy = (real *)(run->scratch + memory_of(run)->inputs);
  *inputs = copy;
  if (layer && network->dropout) {
    return drop_out(run, layer - 1, copy, source + first, first, rows * width);
  }
  if (layer || !s->lengths) {
    *inputs = source + first;
    return TW_OK;
  }
  for (int64_t row = 0; row < rows; row++) {
    const bool skip =
        is_padding(s->lengths, s->first_time + row / shape->batch, row % shape->batch);
    copy_rows(copy + row * width, 0, skip ? NULL : source + first + row * width, 0, 1, width);
  }
  return TW_OK;
}

// A weight's gradient is the sum, over a chunk's rows, of its output's gradient times its input.
static twi_product over_rows(const twi_run *run, twi_matrix grads, int64_t units,
                             const real *inputs, int64_t width, int64_t rows, real *result) {
  return (twi_product){.right = {twi_row_major(inputs, width), rows, width, 1, TWI_STRIDED},
                       .left = twi_transposed(grads),
                       .result = twi_row_major(result, width),
                       .rows = units,
                       .adds = true,
                       .flushes_subnormals = true,
                       .scratch = run->scratch + memory_of(run)->product};
}

static tw_status add_rows(twi_run *run, real *total, twi_matrix m, int64_t rows, int64_t columns) {
  const int64_t shape[] = {rows, columns}, strides[] = {m.row_stride, m.column_stride};
  const twi_array arrays[] = {
      {(char *)total, &columns, NULL, columns, REAL_DTYPE, 1, {TW_CPU, 0}},
      {(char *)m.data, shape, strides, rows * columns, REAL_DTYPE, 2, {TW_CPU, 0}}};
  return TWI_ISA(twi_cpu_reduce)(&run->team, TWI_REDUCE_SUM, NULL, arrays, TW_REQ_ADD);
}

static tw_status add_parameter_grads(twi_run *run, const back_sweep *s, int64_t layer,
                                     int64_t rows) {
  const twi_rnn_shape *shape = &network_of(run)->shape;
  const twi_rnn_offsets at = twi_rnn_locate(shape, layer, s->direction);
  const int64_t hidden = shape->hidden, sums = shape->gates * hidden;
  const twi_matrix of_input = twi_row_major(s->input_sums_grad, s->sums_stride),
                   of_state = twi_row_major(s->state_sums_grad, s->sums_stride);
  real *grads = output_of(run, PARAMETERS);
  const real *inputs;
  TWI_TRY(find_inputs(run, s, layer, rows, &inputs));
  const twi_product weights[] = {
      over_rows(run, of_input, sums, inputs, twi_rnn_input_width(shape, layer), rows,
                grads + at.input_weights),
      over_rows(run, of_state, twi_rnn_first_gates(shape) * hidden, s->previous, shape->state, rows,
                grads + at.state_weights),
  };
  for (int i = 0; i < 2; i++) TWI_TRY(FOR_REAL(twi_multiply)(&run->team, &weights[i]));
  TWI_TRY(add_rows(run, grads + at.input_bias, of_input, rows, sums));
  if (shape->mode == TW_RNN_GRU) {
    TWI_TRY(add_rows(run, grads + at.state_bias, of_state, rows, sums));
  } else {
    copy_reals(grads + at.state_bias, grads + at.input_bias, sums);
  }
  if (!twi_rnn_has_second_product(shape)) return TW_OK;
  const twi_product second = over_rows(run, second_result_grad(s, 0), shape->state, s->second_input,
                                       hidden, rows, grads + at.second_weights);
  return FOR_REAL(twi_multiply)(&run->team, &second);
}

// Adds gradients [begin, end) to their totals. They start again from zero, or at last become those.
static void move_to_totals(const twi_run *run, int64_t begin, int64_t end, bool is_last) {
  double *totals = (double *)(run->scratch + memory_of(run)->totals);
  real *grads = output_of(run, PARAMETERS);
  for (int64_t i = begin; i < end; i++) {
    totals[i] += grads[i];
    grads[i] = is_last ? (real)totals[i] : 0;
  }
}

// To be called after each chunk: see TWI_RNN_CHUNKS_PER_TOTAL.
static void update_totals(const twi_run *run, const back_sweep *s, twi_rnn_offsets at) {
  const twi_rnn_shape *shape = &network_of(run)->shape;
  if (!twi_rnn_needs_totals(shape, REAL_BYTES)) return;
  const bool is_last = !s->first_step;
  if (!is_last && (s->network->shape.steps - s->first_step) / twi_rnn_chunk_steps(shape) %
                      TWI_RNN_CHUNKS_PER_TOTAL)
    return;
  const int64_t weights_end = at.projection + shape->projects * shape->state * shape->hidden;
  move_to_totals(run, at.input_weights, weights_end, is_last);
  move_to_totals(run, at.input_bias, at.state_bias + shape->gates * shape->hidden, is_last);
}

static tw_status undo_through_time(twi_run *run, back_sweep *s, int64_t layer, real *input_grad) {
  const twi_rnn_shape *shape = &network_of(run)->shape;
  const twi_rnn_offsets at = twi_rnn_locate(shape, layer, s->direction);
  const real *parameters = input_of(run, PARAMETERS);
  const int64_t sums = shape->gates * shape->hidden, width = twi_rnn_input_width(shape, layer);
  s->state_weights =
      (twi_factor){twi_row_major(parameters + at.state_weights, shape->state),
                   twi_rnn_first_gates(shape) * shape->hidden, shape->state, 1, TWI_STRIDED};
  s->second_weights = (twi_factor){twi_row_major(parameters + at.second_weights, shape->hidden),
                                   shape->state, shape->hidden, 1, TWI_STRIDED};
  TWI_TRY(FOR_REAL(twi_pack_factor)(&run->team, &s->state_weights,
                                    run->scratch + memory_of(run)->state_weights));
  if (twi_rnn_has_second_product(shape)) {
    TWI_TRY(FOR_REAL(twi_pack_factor)(&run->team, &s->second_weights,
                                      run->scratch + memory_of(run)->second_weights));
  }
  twi_factor input_weights = {twi_row_major(parameters + at.input_weights, width), sums, width, 1,
                              TWI_STRIDED};
  if (input_grad && twi_rnn_has_several_chunks(shape)) {
    TWI_TRY(FOR_REAL(twi_pack_factor)(&run->team, &input_weights,
                                      run->scratch + memory_of(run)->input_weights));
  }
  const int64_t steps = s->network->shape.steps;
  for (s->end_step = steps; s->end_step > 0; s->end_step = s->first_step) {
    s->first_step = twi_max(s->end_step - twi_rnn_chunk_steps(shape), 0);
    s->first_time = s->direction ? steps - s->end_step : s->first_step;
    const int64_t rows = (s->end_step - s->first_step) * shape->batch;
    TWI_TRY(undo_chunk(&run->team, s));
    if (output_of(run, PARAMETERS)) {
      TWI_TRY(add_parameter_grads(run, s, layer, rows));
      update_totals(run, s, at);
    }
    if (input_grad) {
      const twi_product product = {
          .right = input_weights,
          .left = twi_row_major(s->input_sums_grad, s->sums_stride),
          .result = twi_row_major(input_grad + s->first_time * shape->batch * width, width),
          .rows = rows,
          .adds = s->direction,
          .flushes_subnormals = true};
      TWI_TRY(FOR_REAL(twi_multiply)(&run->team, &product));
    }
    TWI_TRY(twi_check_interrupt(&run->team));
  }
  return TW_OK;
}

static tw_status undo_direction(twi_run *run, const twi_rnn_network *trimmed, int64_t layer,
                                int32_t direction, const real *output_grad, real *input_grad) {
  const twi_rnn_shape *shape = &network_of(run)->shape;
  const twi_rnn_backward_memory *at = memory_of(run);
  const int64_t batch = shape->batch, state = shape->state, hidden = shape->hidden;
  char *scratch = run->scratch;
  back_sweep s = {
      .network = trimmed,
      .lengths = lengths_of(run),
      .direction = direction,
      .initial_state = state_part(input_of(run, STATE), shape, layer, direction, state),
      .initial_cell = state_part(input_of(run, STATE_CELL), shape, layer, direction, hidden),
      .hidden_grad = (real *)(scratch + at->hidden_grad),
      .cell_grad = (real *)(scratch + at->cell_grad),
      .second_input_grad = (real *)(scratch + at->second_input_grad),
      .stride = twi_rnn_row_bytes(hidden, REAL_BYTES) / REAL_BYTES,
      .input_sums_grad = (real *)(scratch + at->input_sums_grad),
      .state_sums_grad = (real *)(scratch + at->state_sums_grad),
      .previous = (real *)(scratch + at->previous),
      .projected_grad = (real *)(scratch + at->projected_grad),
      .second_input = (real *)(scratch + at->second_input),
      .sums_stride = twi_rnn_sums_row_bytes(shape, REAL_BYTES) / REAL_BYTES,
  };
  load_state(s.hidden_grad, s.stride,
             state_part(input_of(run, FINAL_STATE_GRAD), shape, layer, direction, state), batch,
             state, NULL);
  load_state(s.cell_grad, s.stride,
             state_part(input_of(run, FINAL_CELL_GRAD), shape, layer, direction, hidden), batch,
             hidden, NULL);
  if (twi_rnn_has_second_product(shape))
    load_state(s.second_input_grad, s.stride, NULL, batch, hidden, NULL);
  if (shape->steps) {
    const real *record = input_of(run, RECORD);
    s.output = record + layer * twi_rnn_output_count(shape) + direction * state;
    s.saved = record + twi_rnn_saved_offset(shape, layer, direction);
    s.output_grad = output_grad ? output_grad + direction * state : NULL;
    TWI_TRY(undo_through_time(run, &s, layer, input_grad));
  }
  if (output_of(run, STATE)) {
    copy_rows(state_part(output_of(run, STATE), shape, layer, direction, state), state,
              s.hidden_grad, s.stride, batch, state);
  }
  if (output_of(run, STATE_CELL)) {
    copy_rows(state_part(output_of(run, STATE_CELL), shape, layer, direction, hidden), hidden,
              s.cell_grad, s.stride, batch, hidden);
  }
  return TW_OK;
}

tw_status FOR_REAL(twi_cpu_rnn_backward)(twi_run *run) {
  const twi_rnn_network *network = network_of(run);
  const twi_rnn_shape *shape = &network->shape;
  if (output_of(run, PARAMETERS)) {
    const int64_t count = twi_rnn_parameter_count(shape);
    TWI_TRY(copy_long(&run->team, output_of(run, PARAMETERS), NULL, count));
    if (twi_rnn_needs_totals(shape, REAL_BYTES))
      memset(run->scratch + memory_of(run)->totals, 0, (size_t)count * sizeof(double));
  }
  twi_rnn_network copy;
  const twi_rnn_network *trimmed = trim_network(run, &copy);
  const real *output_grad = input_of(run, OUTPUT_GRAD);
  for (int64_t layer = shape->layers - 1; shape->batch && layer >= 0; layer--) {
    real *input_grad = layer ? (real *)(run->scratch + memory_of(run)->layer_grads[~layer & 1])
                             : output_of(run, DATA);
    for (int32_t direction = 0; direction < shape->directions; direction++) {
      TWI_TRY(undo_direction(run, trimmed, layer, direction, output_grad, input_grad));
    }
    TWI_TRY(clear_last_steps(run, trimmed, input_grad,
                             shape->batch * twi_rnn_input_width(shape, layer)));
    if (layer && network->dropout) {
      TWI_TRY(drop_out(run, layer - 1, input_grad, input_grad, 0, twi_rnn_output_count(shape)));
    }
    output_grad = input_grad;
  }
  return TW_OK;
}
