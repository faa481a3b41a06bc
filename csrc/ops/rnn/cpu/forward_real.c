// The forward pass: layers, directions and chunks of time, and the packing of their weights.
#include "ops/rnn/cpu/step.inc"
#include "ops/rnn/cpu/tiny.inc"

TWI_INLINE twi_factor packed_factor(const char *data, int64_t inner, int64_t columns,
                                    int32_t gates) {
  return (twi_factor){{.data = data}, inner, columns, gates, TWI_PACKED};
}

// Where one direction's weights lie once they are packed at `block`. Set field by field: a struct
// that is built and then copied stalls the loads on the narrower stores.
TWI_INLINE void locate_packed(layer_weights *weights, const twi_rnn_shape *shape, int64_t layer,
                              const char *block, const twi_rnn_packing *at) {
  const int64_t hidden = shape->hidden, state = shape->state;
  weights->input = packed_factor(block + at->input_weights, twi_rnn_input_width(shape, layer),
                                 hidden, shape->gates);
  weights->state =
      packed_factor(block + at->state_weights, state, hidden, twi_rnn_first_gates(shape));
  weights->second = packed_factor(block + at->second_weights, hidden, state, 1);
  weights->input_bias = (real *)(block + at->input_bias);
  weights->state_bias = shape->mode == TW_RNN_GRU ? (real *)(block + at->state_bias) : NULL;
}

// Writes `bias`, plus `more` unless that is NULL, with a vector of each gate in turn.
static void interleave_bias(real *target, const real *bias, const real *more,
                            const twi_rnn_shape *shape) {
  const int64_t hidden = shape->hidden, gates = shape->gates;
  int64_t done = 0;
  for (int64_t unit = 0; unit < hidden; unit += LANES) {
    for (int64_t gate = 0; gate < gates; gate++, done += LANES) {
      const vreal values = load_up_to(bias + gate * hidden + unit, hidden - unit);
      v_store(target + done,
              more ? values + load_up_to(more + gate * hidden + unit, hidden - unit) : values);
    }
  }
  for (; done % PANEL; done += LANES) v_store(target + done, (vreal){0});
}

// Packs the factor into the place that it refers to, or else makes it refer to `weights`.
TWI_INLINE tw_status take_factor(twi_team *team, twi_factor *factor, const real *weights,
                                 twi_factor_form form) {
  void *place = (void *)factor->matrix.data;
  factor->matrix = twi_transposed(twi_row_major(weights, factor->inner));
  factor->form = form == TWI_PACKED ? TWI_STRIDED : form;
  return form == TWI_PACKED ? FOR_REAL(twi_pack_factor)(team, factor, place) : TW_OK;
}

// Fills `weights`, which come from locate_packed, from the flat vector.
static tw_status take_weights(twi_team *team, layer_weights *weights, const twi_rnn_shape *shape,
                              const real *parameters, twi_rnn_offsets at,
                              twi_factor_form input_form, twi_factor_form state_form) {
  const real *state_bias = parameters + at.state_bias;
  const bool apart = weights->state_bias;
  interleave_bias(weights->input_bias, parameters + at.input_bias, apart ? NULL : state_bias,
                  shape);
  if (apart) interleave_bias(weights->state_bias, state_bias, NULL, shape);
  TWI_TRY(take_factor(team, &weights->input, parameters + at.input_weights, input_form));
  TWI_TRY(take_factor(team, &weights->state, parameters + at.state_weights, state_form));
  if (!twi_rnn_has_second_product(shape)) return TW_OK;
  return take_factor(team, &weights->second, parameters + at.second_weights, state_form);
}

tw_status FOR_REAL(twi_rnn_pack)(twi_team *team, const twi_rnn_shape *shape, const void *parameters,
                                 char *packed) {
  for (int64_t layer = 0; layer < shape->layers; layer++) {
    const twi_rnn_packing packing = twi_rnn_lay_out_packing(shape, layer, REAL_BYTES);
    for (int32_t direction = 0; direction < shape->directions; direction++) {
      layer_weights weights;
      locate_packed(&weights, shape, layer, packed, &packing);
      TWI_TRY(take_weights(team, &weights, shape, parameters,
                           twi_rnn_locate(shape, layer, direction), TWI_PACKED, TWI_PACKED));
      packed += packing.bytes;
    }
  }
  return TW_OK;
}

TWI_INLINE const twi_rnn_forward_memory *memory_of(const twi_run *run) {
  return &TWI_STATE_OF(run, twi_rnn_state)->forward;
}

// NULL if nothing is recorded.
TWI_INLINE real *record_of(const twi_run *run) {
  return network_of(run)->records ? output_of(run, run->step->output_count - 1) : NULL;
}

// For a call that was not prepared, which packs only what it reads again and again.
static tw_status take_unprepared_weights(twi_run *run, sweep *s, int64_t layer, bool is_tiny) {
  const twi_rnn_shape *shape = &network_of(run)->shape;
  const twi_factor_form form = shape->steps * shape->batch <= TWI_FEW ? TWI_DOTS : TWI_STRIDED;
  return take_weights(&run->team, &s->weights, shape, input_of(run, PARAMETERS),
                      twi_rnn_locate(shape, layer, s->direction),
                      is_tiny || twi_rnn_has_several_chunks(shape) ? TWI_PACKED : form,
                      form == TWI_STRIDED ? TWI_PACKED : form);
}

// Longest first, by Shell's method, since qsort may allocate.
static void sort_by_length(int64_t *order, const double *lengths, int64_t count) {
  for (int64_t i = 0; i < count; i++) order[i] = i;
  for (int64_t gap = count; gap > 1;) {
    gap = gap < 5 ? 1 : gap * 5 / 11;
    for (int64_t i = gap; i < count; i++) {
      const int64_t sequence = order[i];
      int64_t j = i;
      for (; j >= gap && lengths[order[j - gap]] < lengths[sequence]; j -= gap)
        order[j] = order[j - gap];
      order[j] = sequence;
    }
  }
}

// Sets up all but the network and the weights, and loads the initial state.
static void begin_sweep(sweep *s, const twi_run *run, int64_t layer, int32_t direction,
                        char *scratch, const real *input, real *output) {
  const twi_rnn_shape *shape = &network_of(run)->shape;
  const int64_t batch = shape->batch, state = shape->state, hidden = shape->hidden;
  const bool saves = record_of(run) && shape->gates > 1;
  s->lengths = lengths_of(run);
  s->order = s->lengths ? (const int64_t *)(run->scratch + memory_of(run)->order) : NULL;
  s->direction = direction;
  s->input = input;
  s->from_input = (real *)(scratch + memory_of(run)->from_input);
  s->sums_stride = memory_of(run)->sums_row_bytes / REAL_BYTES;
  s->hidden[0] = (real *)(scratch + memory_of(run)->hidden[0]);
  s->hidden[1] = (real *)(scratch + memory_of(run)->hidden[1]);
  s->cell = (real *)(scratch + memory_of(run)->cell);
  s->second_input = (real *)(scratch + memory_of(run)->second_input);
  s->stride = twi_rnn_row_bytes(hidden, REAL_BYTES) / REAL_BYTES;
  s->output = shape->steps ? output + direction * state : NULL;
  s->saved = saves ? record_of(run) + twi_rnn_saved_offset(shape, layer, direction) : NULL;
  // In reverse, a short sequence may start at an odd step.
  for (int i = 0; i <= (s->lengths && direction); i++) {
    load_state(s->hidden[i], s->stride,
               state_part(input_of(run, STATE), shape, layer, direction, state), batch, state,
               s->order);
  }
  if (shape->mode != TW_RNN_LSTM) return;
  load_state(s->cell, s->stride,
             state_part(input_of(run, STATE_CELL), shape, layer, direction, hidden), batch, hidden,
             s->order);
}

static void end_sweep(const sweep *s, const twi_run *run, int64_t layer) {
  const twi_rnn_shape *shape = &s->network->shape;
  const int64_t state = shape->state, hidden = shape->hidden;
  const int32_t results = run->step->output_count - network_of(run)->records;
  if (results < 2) return;
  real *states = state_part(output_of(run, 1), shape, layer, s->direction, state),
       *cell_states =
           results > 2 ? state_part(output_of(run, 2), shape, layer, s->direction, hidden) : NULL;
  for (int64_t row = 0; row < shape->batch; row++) {
    const int64_t sequence = sequence_in(s, row),
                  end = s->lengths && !s->direction ? (int64_t)s->lengths[sequence] : shape->steps;
    copy_reals(states + sequence * state, s->hidden[end & 1] + row * s->stride, state);
    if (cell_states) copy_reals(cell_states + sequence * hidden, s->cell + row * s->stride, hidden);
  }
}

// No step writes the padding in the output and in the record. This zeros it, for the chunk's times.
static void clear_padding(const sweep *s) {
  const twi_rnn_shape *shape = &s->network->shape;
  for (int64_t time = s->first_time; time < s->first_time + s->end_step - s->first_step; time++) {
    const cells c = {.time = time};
    for (int64_t row = end_of_active(s, time, 0, s->rows); row < shape->batch; row++) {
      copy_reals(output_row(s, &c, row), NULL, shape->state);
      if (s->saved) copy_reals(saved_row(s, &c, row), NULL, twi_rnn_saved_width(shape));
    }
  }
}

// Every step of one sweep, or of a pair that run side by side.
TWI_INLINE tw_status advance_layer(twi_run *run, sweep *sweeps, int32_t count) {
  const twi_rnn_network *trimmed = sweeps->network;
  const twi_rnn_shape *shape = &trimmed->shape;
  const int64_t chunk = twi_rnn_chunk_steps(&network_of(run)->shape);
  for (int64_t step = 0; step < shape->steps; step += chunk) {
    TWI_TRY(advance_chunk(&run->team, sweeps, count, step, twi_min(step + chunk, shape->steps)));
    for (int32_t i = 0; sweeps->lengths && i < count; i++) clear_padding(&sweeps[i]);
    if (run->team.next_check_ns) TWI_TRY(twi_check_interrupt(&run->team));
  }
  for (int32_t i = 0; sweeps->lengths && i < count; i++)
    TWI_TRY(
        clear_last_steps(run, trimmed, sweeps[i].saved, shape->batch * twi_rnn_saved_width(shape)));
  return TW_OK;
}

// Moves *packed past this layer's part of the prepared weights.
static tw_status run_layer(twi_run *run, const twi_rnn_network *trimmed, int64_t layer,
                           const char **packed, const real *input, real *output) {
  const twi_rnn_shape *shape = &trimmed->shape;
  const twi_rnn_packing packing = twi_rnn_lay_out_packing(shape, layer, REAL_BYTES);
  // Narrower vectors have no quick way to permute lanes.
  const bool is_tiny = V_BYTES > 16 && twi_rnn_is_tiny(trimmed, twi_rnn_input_width(shape, layer),
                                                       REAL_BYTES, V_BYTES);
  const bool are_paired = memory_of(run)->reverse &&
                          (is_tiny || twi_rnn_pairs_directions(&run->team, shape, REAL_BYTES));
  const int32_t together = are_paired ? 2 : 1;
  for (int32_t direction = 0; direction < shape->directions; direction += together) {
    sweep sweeps[2];
    for (int32_t i = 0; i < together; i++) {
      char *scratch = run->scratch + i * memory_of(run)->reverse;
      sweeps[i].network = trimmed;
      begin_sweep(&sweeps[i], run, layer, direction + i, scratch, input, output);
      locate_packed(&sweeps[i].weights, shape, layer, *packed ? *packed : scratch, &packing);
      if (*packed) {
        *packed += packing.bytes;
      } else {
        TWI_TRY(take_unprepared_weights(run, &sweeps[i], layer, is_tiny));
      }
    }
    TWI_TRY(is_tiny ? advance_tiny_layer(&run->team, sweeps)
                    : advance_layer(run, sweeps, together));
    for (int32_t i = 0; i < together; i++) end_sweep(&sweeps[i], run, layer);
  }
  return clear_last_steps(run, trimmed, output, shape->batch * twi_rnn_output_width(shape));
}

tw_status FOR_REAL(twi_cpu_rnn)(twi_run *run) {
  const twi_rnn_network *network = network_of(run);
  const twi_rnn_shape *shape = &network->shape;
  const int64_t count = twi_rnn_output_count(shape);
  const char *packed = run->step->packed;
  const real *input = data_of(run);
  real *spare = (real *)(run->scratch + memory_of(run)->spare_output);
  twi_rnn_network copy;
  const twi_rnn_network *trimmed = trim_network(run, &copy);
  if (lengths_of(run))
    sort_by_length((int64_t *)(run->scratch + memory_of(run)->order), lengths_of(run),
                   shape->batch);
  for (int64_t layer = 0; layer < shape->layers; layer++) {
    // Without a record, layers write to the two buffers in turn, ending with the caller's.
    real *output = record_of(run)                ? record_of(run) + layer * count
                   : (shape->layers - layer) & 1 ? output_of(run, 0)
                                                 : spare;
    TWI_TRY(run_layer(run, trimmed, layer, &packed, input, output));
    input = output;
    if (network->dropout && layer + 1 < shape->layers) {
      real *dropped = record_of(run) ? spare : output;
      TWI_TRY(drop_out(run, layer, dropped, output, 0, count));
      input = dropped;
    }
  }
  return record_of(run) ? copy_long(&run->team, output_of(run, 0), input, count) : TW_OK;
}
