// Layers whose units fit one vector. Several sequences, and both directions, share each vector, and
// the state stays in registers from step to step. The bits are those of step.inc.
#include "ops/rnn/cpu/gates.inc"

// A slot is one direction of one sequence. It has a power of two of lanes.
typedef struct tiny_layer {
  const sweep *sweeps;
  int64_t first_step, end_step;
  int64_t slots, slots_per_vector, lanes_per_slot;
  int64_t is_paired;                // 1 if odd slots are those of the second direction
  vi32 slot_of_word, word_in_slot;  // for each 32 bits of a vector
  // A vector for each gate: of the two biases, then of each input, then of each unit. The second
  // set is for odd vectors, if each has only one slot.
  vreal weights[2][(2 + TWI_RNN_TINY_INPUTS + LANES) * 4];
} tiny_layer;

enum { WORDS_PER_LANE = REAL_BYTES / 4 };

// Word i of the result is word index[i] of `v`.
TWI_INLINE vreal permute(vreal v, vi32 index) {
#ifdef __clang__
  vf32 words = {0};
  for (int i = 0; i < V32_LANES; i++) words[i] = ((vf32)v)[index[i] & (V32_LANES - 1)];
  return (vreal)words;
#else
  return (vreal)__builtin_shuffle((vf32)v, index);
#endif
}

// Each of the sequences' rows in one direction, and in the other.
typedef struct slot_rows {
  real *of[2];
  int64_t stride;
} slot_rows;

TWI_INLINE real *row_of(const tiny_layer *t, slot_rows rows, int64_t slot) {
  return (slot & t->is_paired ? rows.of[1] : rows.of[0]) + (slot >> t->is_paired) * rows.stride;
}

// `count` elements from `column` on, for each slot of the vector that starts with slot `first`.
TWI_INLINE vreal gather(const tiny_layer *t, slot_rows rows, int64_t first, int64_t column,
                        int64_t count) {
  vreal v = load_up_to(row_of(t, rows, first) + column, count);
  for (int32_t i = 1; i < twi_min(t->slots_per_vector, t->slots - first); i++) {
    const vreal row = load_up_to(row_of(t, rows, first + i) + column, count);
    v = v_where(t->slot_of_word == i, permute(row, t->word_in_slot), v);
  }
  return v;
}

TWI_INLINE void scatter(const tiny_layer *t, slot_rows rows, int64_t first, vreal v,
                        int64_t count) {
  store_up_to(row_of(t, rows, first), v, count);
  for (int64_t i = 1; i < twi_min(t->slots_per_vector, t->slots - first); i++) {
    const int32_t skipped = (int32_t)(i * t->lanes_per_slot * WORDS_PER_LANE);
    store_up_to(row_of(t, rows, first + i), permute(v, t->word_in_slot + skipped), count);
  }
}

// Up to two vectors, and four gates. Two vectors at once hide each other's latency.
typedef vreal gate_sums[2][4];
#define FOR_EACH_WAY UNROLLED for (int way = 0; way < ways; way++)
#define FOR_EACH_GATE(first, end) \
  FOR_EACH_WAY UNROLLED for (int g = (first), end_ = (end); g < end_; g++)

// Adds the first `count` lanes of each slot, times rows from `row` on, to gates [first, end).
TWI_INLINE void add_products(gate_sums sums, const tiny_layer *t, const vreal *const *weights,
                             int64_t row, const vreal *values, int64_t count, const int first,
                             const int end, const int ways) {
  vi32 index = v_iota_i32() - t->word_in_slot + v_iota_i32() % WORDS_PER_LANE;
  for (int64_t k = row; k < row + count; k++, index += WORDS_PER_LANE) {
    FOR_EACH_GATE(first, end)
    sums[way][g] = v_fma(permute(values[way], index), weights[way][4 * k + g], sums[way][g]);
  }
}

// From the sums of the input, bias included, to the next state. rnn_tanh stands for rnn_relu too.
TWI_INLINE void advance_cells(const tiny_layer *t, const vreal *const *weights, gate_sums sums,
                              vreal *hidden, vreal *cell, const int mode, const int ways) {
  const twi_rnn_shape *shape = &t->sweeps->network->shape;
  const int64_t row = 2 + t->sweeps->weights.input.inner;
  const int gates = twi_rnn_gates(mode) - (mode == TW_RNN_GRU_RESET_BEFORE);
  gate_sums more;
  FOR_EACH_GATE(0, 4) more[way][g] = (vreal){0};
  add_products(more, t, weights, row, hidden, shape->hidden, 0, gates, ways);
  if (mode == TW_RNN_GRU) FOR_EACH_GATE(0, 3) more[way][g] += weights[way][4 + g];
  FOR_EACH_GATE(0, mode == TW_RNN_GRU ? 2 : gates) sums[way][g] += more[way][g];
  if (mode == TW_RNN_TANH) {
    FOR_EACH_WAY hidden[way] =
        (shape->mode == mode ? twi_tanh(sums[way][0]) : twi_relu(sums[way][0]));
    return;
  }
  FOR_EACH_GATE(0, 2) sums[way][g] = twi_sigmoid(sums[way][g]);
  if (mode == TW_RNN_LSTM) {
    FOR_EACH_WAY {
      const twi_lstm_gates opened = {sums[way][0], sums[way][1], twi_tanh(sums[way][2]),
                                     twi_sigmoid(sums[way][3])};
      cell[way] = twi_lstm_cell(opened, cell[way]);
      hidden[way] = twi_tanh(cell[way]) * opened.output;
    }
    return;
  }
  vreal reset[2];
  FOR_EACH_WAY reset[way] =
      twi_gru_reset(sums[way][0], mode == TW_RNN_GRU ? more[way][2] : hidden[way]);
  if (mode != TW_RNN_GRU) add_products(more, t, weights, row, reset, shape->hidden, 2, 3, ways);
  FOR_EACH_WAY {
    const vreal candidate =
        twi_tanh(sums[way][2] + (mode == TW_RNN_GRU ? reset[way] : more[way][2]));
    hidden[way] =
        twi_gru_hidden((twi_gru_gates){sums[way][0], sums[way][1], candidate}, hidden[way]);
  }
}

// Takes one or two vectors, from number `vector` on, through the chunk.
TWI_INLINE void advance_vectors(const tiny_layer *t, int64_t vector, const int mode,
                                const int ways) {
  const sweep *s = t->sweeps, *other = s + t->is_paired;
  const twi_rnn_shape *shape = &s->network->shape;
  const int64_t units = shape->hidden, inputs = s->weights.input.inner,
                width = twi_rnn_output_width(shape), lanes = t->lanes_per_slot;
  const int64_t first[] = {vector * t->slots_per_vector, (vector + 1) * t->slots_per_vector};
  const vreal *weights[] = {t->weights[0], t->weights[t->is_paired && lanes == LANES]};
  const slot_rows cell_rows = {{s->cell, other->cell}, s->stride};
  slot_rows states = {{s->hidden[t->first_step & 1], other->hidden[t->first_step & 1]}, s->stride};
  vreal hidden[2], cell[2];
  FOR_EACH_WAY {
    hidden[way] = gather(t, states, first[way], 0, LANES);
    if (mode == TW_RNN_LSTM) cell[way] = gather(t, cell_rows, first[way], 0, LANES);
  }
  for (int64_t step = t->first_step; step < t->end_step; step++) {
    const int64_t row = step * shape->batch, reverse_row = (shape->steps - 1 - step) * shape->batch;
    const slot_rows from = {
        {(real *)s->input + row * inputs, (real *)s->input + reverse_row * inputs}, inputs};
    gate_sums sums;
    FOR_EACH_GATE(0, 4) sums[way][g] = (vreal){0};
    for (int64_t k = 0; k < inputs; k += lanes) {
      vreal values[2];
      FOR_EACH_WAY values[way] = gather(t, from, first[way], k, inputs - k);
      add_products(sums, t, weights, 2 + k, values, twi_min(inputs - k, lanes), 0,
                   twi_rnn_gates(mode), ways);
    }
    FOR_EACH_GATE(0, twi_rnn_gates(mode)) sums[way][g] += weights[way][g];
    advance_cells(t, weights, sums, hidden, cell, mode, ways);
    const slot_rows to = {{s->output + row * width, other->output + reverse_row * width}, width};
    FOR_EACH_WAY scatter(t, to, first[way], hidden[way], units);
  }
  states.of[0] = s->hidden[t->end_step & 1];
  states.of[1] = other->hidden[t->end_step & 1];
  FOR_EACH_WAY {
    scatter(t, states, first[way], hidden[way], LANES);
    if (mode == TW_RNN_LSTM) scatter(t, cell_rows, first[way], cell[way], LANES);
  }
}

// Vectors [begin, end), of which the first is even.
TWI_INLINE void advance_in_pairs(const tiny_layer *t, int64_t begin, int64_t end, const int mode) {
  for (; begin + 1 < end; begin += 2) advance_vectors(t, begin, mode, 2);
  if (begin < end) advance_vectors(t, begin, mode, 1);
}

static void advance_tiny_part(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const tiny_layer *t = argument;
  const twi_fpu_mode mode = v_flush_subnormals();
  switch (t->sweeps->network->shape.mode) {
    case TW_RNN_LSTM: advance_in_pairs(t, begin, end, TW_RNN_LSTM); break;
    case TW_RNN_GRU: advance_in_pairs(t, begin, end, TW_RNN_GRU); break;
    case TW_RNN_GRU_RESET_BEFORE: advance_in_pairs(t, begin, end, TW_RNN_GRU_RESET_BEFORE); break;
    default: advance_in_pairs(t, begin, end, TW_RNN_TANH);
  }
  twi_set_fpu_mode(mode);
}

// Repeats `rows` vectors over the slots, as gate `gate` of rows from `row` on. The second
// direction's are `distance` further.
TWI_INLINE void spread_rows(tiny_layer *t, int64_t row, int gate, twi_matrix from, int64_t rows,
                            int64_t distance) {
  const vi32 index = t->word_in_slot, is_odd = -(t->slot_of_word & 1);
  const bool has_two_sets = t->lanes_per_slot == LANES;
  for (int64_t k = 0; k < rows; k++) {
    const real *source = (const real *)from.data + k * from.row_stride;
    vreal v = permute(v_load(source), index);
    if (distance && has_two_sets) t->weights[1][4 * (row + k) + gate] = v_load(source + distance);
    if (distance && !has_two_sets)
      v = v_where(is_odd, permute(v_load(source + distance), index), v);
    t->weights[0][4 * (row + k) + gate] = v;
  }
}

// A packed factor's vectors for one gate.
TWI_INLINE twi_matrix packed_gate(const twi_factor *factor, int64_t gate) {
  twi_matrix m = packed_block(factor, factor->matrix.data, gate / PANEL_VECTORS, 0, factor->inner);
  m.data = (const real *)m.data + gate % PANEL_VECTORS * LANES;
  return m;
}

// Every step of a sweep for each direction, with packed weights.
static __attribute__((noinline)) tw_status advance_tiny_layer(twi_team *team, const sweep *sweeps) {
  const twi_rnn_shape *shape = &sweeps->network->shape;
  const layer_weights *w = &sweeps->weights;
  const int64_t inputs = w->input.inner, units = shape->hidden;
  const int shift = units > 1 ? 64 - __builtin_clzll((uint64_t)units - 1) : 0;
  tiny_layer t;
  t.sweeps = sweeps;
  t.is_paired = shape->directions - 1;
  t.slots = shape->batch * shape->directions;
  t.lanes_per_slot = 1 << shift;
  t.slots_per_vector = LANES >> shift;
  t.slot_of_word = v_iota_i32() / WORDS_PER_LANE >> shift;
  t.word_in_slot = v_iota_i32() & ((WORDS_PER_LANE << shift) - 1);
  const int64_t distance = sweeps[t.is_paired].weights.input_bias - w->input_bias;
  for (int gate = 0; gate < shape->gates; gate++) {
    spread_rows(&t, 0, gate, twi_repeated_row(w->input_bias + gate * LANES), 1, distance);
    if (w->state_bias)
      spread_rows(&t, 1, gate, twi_repeated_row(w->state_bias + gate * LANES), 1, distance);
    spread_rows(&t, 2, gate, packed_gate(&w->input, gate), inputs, distance);
    spread_rows(&t, 2 + inputs, gate,
                gate < w->state.groups ? packed_gate(&w->state, gate) : packed_gate(&w->second, 0),
                units, distance);
  }
  // Longer chunks would have each vector stride through too much of a large batch.
  const int64_t chunk = twi_max(twi_rnn_chunk_steps(shape), twi_min(shape->steps, 8));
  const int64_t vectors = ((t.slots << shift) + LANES - 1) / LANES,
                work = chunk * shape->gates * (inputs + units + 20),
                each = vectors * work < TWI_LEAST_TASK_WORK
                           ? vectors
                           : 2 * (TWI_LEAST_TASK_WORK / 4 / work + 1);
  for (t.first_step = 0; t.first_step < shape->steps; t.first_step = t.end_step) {
    t.end_step = twi_min(t.first_step + chunk, shape->steps);
    TWI_TRY(twi_parallel_for(team, vectors, each, advance_tiny_part, &t));
    if (team->next_check_ns) TWI_TRY(twi_check_interrupt(team));
  }
  return TW_OK;
}
