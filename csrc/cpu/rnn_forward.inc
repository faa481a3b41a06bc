// The forward pass: layers, directions and chunks of time, and the packing of their weights.
#include "cpu/rnn_step.inc"

typedef struct layer_weights {
  twi_factor input, state, projection;
  real *input_bias, *state_bias;
} layer_weights;

// As they are once packed at `block`.
TWI_INLINE layer_weights packed_weights(const twi_rnn_shape *shape, int64_t layer,
                                        const char *block, twi_rnn_packing at) {
  const int64_t input_width = twi_rnn_input_width(shape, layer);
  return (layer_weights){
      {block + at.input_weights, input_width, shape->hidden, shape->gates, TWI_PACKED},
      {block + at.state_weights, shape->state, shape->hidden, shape->gates, TWI_PACKED},
      {block + at.projection, shape->hidden, shape->state, 1, TWI_PACKED},
      (real *)(block + at.input_bias),
      (real *)(block + at.state_bias)};
}

static void interleave_bias(real *target, const real *bias, const twi_rnn_shape *shape) {
  const int64_t hidden = shape->hidden, gates = shape->gates;
  int64_t done = 0;
  for (int64_t unit = 0; unit < hidden; unit += LANES) {
    for (int64_t gate = 0; gate < gates; gate++, done += LANES) {
      v_store(target + done, load_up_to(bias + gate * hidden + unit, hidden - unit));
    }
  }
  for (; done % PANEL; done += LANES) v_store(target + done, (vreal){0});
}

// Packs the factor into the place that it refers to, or else makes it refer to `weights`.
TWI_INLINE tw_status take_factor(twi_team *team, twi_factor *factor, const real *weights,
                                 twi_factor_form form) {
  void *place = (void *)factor->data;
  factor->data = weights;
  factor->form = form == TWI_PACKED ? TWI_WEIGHTS : form;
  return form == TWI_PACKED ? FOR_REAL(twi_pack_factor)(team, factor, place) : TW_OK;
}

// Fills `weights`, which come from packed_weights, from the flat vector.
static tw_status take_weights(twi_team *team, layer_weights *weights, const twi_rnn_shape *shape,
                              const real *parameters, twi_rnn_offsets at,
                              twi_factor_form input_form, twi_factor_form state_form) {
  interleave_bias(weights->input_bias, parameters + at.input_bias, shape);
  interleave_bias(weights->state_bias, parameters + at.state_bias, shape);
  TWI_TRY(take_factor(team, &weights->input, parameters + at.input_weights, input_form));
  TWI_TRY(take_factor(team, &weights->state, parameters + at.state_weights, state_form));
  if (!shape->projects) return TW_OK;
  return take_factor(team, &weights->projection, parameters + at.projection, state_form);
}

tw_status FOR_REAL(twi_rnn_pack)(twi_team *team, const twi_rnn_shape *shape, const void *parameters,
                                 char *packed) {
  for (int64_t layer = 0; layer < shape->layers; layer++) {
    const twi_rnn_packing packing = twi_rnn_plan_packing(shape, layer, REAL_BYTES);
    for (int32_t direction = 0; direction < shape->directions; direction++) {
      layer_weights weights = packed_weights(shape, layer, packed, packing);
      TWI_TRY(take_weights(team, &weights, shape, parameters,
                           twi_rnn_locate(shape, layer, direction), TWI_PACKED, TWI_PACKED));
      packed += packing.bytes;
    }
  }
  return TW_OK;
}

static tw_status run_through_time(twi_team *team, sweep *s, const layer_weights *weights,
                                  const real *input) {
  const twi_rnn_shape *shape = &s->network->shape;
  const int64_t chunk = twi_rnn_chunk_steps(shape), width = weights->input.depth;
  for (s->first_step = 0; s->first_step < shape->steps; s->first_step = s->end_step) {
    s->end_step = twi_min(s->first_step + chunk, shape->steps);
    s->first_time = s->direction ? shape->steps - s->end_step : s->first_step;
    const twi_product product = {.right = weights->input,
                                 .left = input + s->first_time * shape->batch * width,
                                 .bias = weights->input_bias,
                                 .result = s->from_input,
                                 .rows = (s->end_step - s->first_step) * shape->batch,
                                 .left_stride = width,
                                 .result_stride = s->sums_stride,
                                 .is_padded = true,
                                 .flushes_subnormals = true};
    TWI_TRY(FOR_REAL(twi_multiply)(team, &product));
    TWI_TRY(advance_chunk(team, s));
    if (team->next_check_ns) TWI_TRY(twi_check_interrupt(team));
  }
  return TW_OK;
}

static tw_status run_direction(twi_team *team, const twi_rnn_forward *job, int64_t layer,
                               int32_t direction, const layer_weights *weights, const real *input,
                               real *output) {
  const twi_rnn_network *network = &job->network;
  const twi_rnn_shape *shape = &network->shape;
  const int64_t batch = shape->batch, state = shape->state, hidden = shape->hidden;
  const bool saves = job->record && shape->gates > 1;
  sweep s = {
      .network = network,
      .direction = direction,
      .state_weights = weights->state,
      .projection = weights->projection,
      .state_bias = weights->state_bias,
      .from_input = (real *)(job->scratch + job->memory.from_input),
      .sums_stride = twi_padded_row_bytes(shape->gates, hidden, REAL_BYTES) / REAL_BYTES,
      .hidden = {(real *)(job->scratch + job->memory.hidden[0]),
                 (real *)(job->scratch + job->memory.hidden[1])},
      .cell = (real *)(job->scratch + job->memory.cell),
      .unprojected = (real *)(job->scratch + job->memory.unprojected),
      .stride = twi_rnn_row_bytes(hidden, REAL_BYTES) / REAL_BYTES,
      .output = shape->steps ? output + direction * state : NULL,
      .saved = saves ? (real *)job->record + twi_rnn_saved_offset(shape, layer, direction) : NULL,
  };
  load_state(s.hidden[0], s.stride, state_part(network->state, shape, layer, direction, state),
             batch, state);
  if (shape->mode == TW_RNN_LSTM) {
    load_state(s.cell, s.stride, state_part(network->cell, shape, layer, direction, hidden), batch,
               hidden);
  }
  TWI_TRY(run_through_time(team, &s, weights, input));
  if (job->final_state) {
    copy_rows(state_part(job->final_state, shape, layer, direction, state), state,
              s.hidden[shape->steps & 1], s.stride, batch, state);
  }
  if (job->final_cell) {
    copy_rows(state_part(job->final_cell, shape, layer, direction, hidden), hidden, s.cell,
              s.stride, batch, hidden);
  }
  return TW_OK;
}

tw_status FOR_REAL(twi_cpu_rnn)(twi_team *team, const twi_rnn_forward *job) {
  const twi_rnn_network *network = &job->network;
  const twi_rnn_shape *shape = &network->shape;
  const int64_t count = twi_rnn_output_count(shape);
  const twi_factor_form form = twi_form_for_rows(shape->steps * shape->batch);
  const char *packed = job->packed;
  const real *input = network->data;
  real *spare = (real *)(job->scratch + job->memory.spare_output);
  for (int64_t layer = 0; layer < shape->layers; layer++) {
    // Without a record, layers write to the two buffers in turn, ending with the caller's.
    real *output = job->record                   ? (real *)job->record + layer * count
                   : (shape->layers - layer) & 1 ? job->output
                                                 : spare;
    const twi_rnn_packing packing = twi_rnn_plan_packing(shape, layer, REAL_BYTES);
    for (int32_t direction = 0; direction < shape->directions; direction++) {
      layer_weights weights = packed_weights(shape, layer, packed ? packed : job->scratch, packing);
      if (packed) {
        packed += packing.bytes;
      } else {
        TWI_TRY(take_weights(team, &weights, shape, network->parameters,
                             twi_rnn_locate(shape, layer, direction),
                             twi_rnn_has_chunks(shape) ? TWI_PACKED : form,
                             form == TWI_WEIGHTS ? TWI_PACKED : form));
      }
      TWI_TRY(run_direction(team, job, layer, direction, &weights, input, output));
    }
    input = output;
    if (network->dropout && layer + 1 < shape->layers) {
      real *dropped = job->record ? spare : output;
      TWI_TRY(drop_out(team, network, layer, dropped, output, 0, count));
      input = dropped;
    }
  }
  return job->record ? copy_long(team, job->output, input, count) : TW_OK;
}
