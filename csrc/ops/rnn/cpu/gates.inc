// From the gates' sums to the new state. The activations are applied to many vectors at once.
#pragma once

#include "ops/rnn/cpu/parts.h"

typedef struct layer_weights {
  twi_factor input, state, second;
  // Only gru needs its two biases apart. Other modes have their sum in the first, and NULL.
  real *input_bias, *state_bias;
} layer_weights;

// One direction of one layer on its way through time.
// With lengths, row i of its own arrays is for sequence order[i]. The longest come first, so the
// rows that take part in a step are the first ones.
typedef struct sweep {
  const twi_rnn_network *network;  // with no more steps than the longest sequence
  const double *lengths;
  const int64_t *order;
  int32_t direction;
  layer_weights weights;

  // The chunk: steps [first_step, end_step), and the sums from their inputs in order of time.
  int64_t first_step, end_step, first_time, rows;  // for each time
  const real *input;                               // at time 0
  real *from_input;
  bool sums_lazily;                // each step multiplies its own inputs
  int64_t sums_stride, first_row;  // the row whose sums come first

  // Rows of `stride`, with room for whole vectors. Step s reads hidden[s % 2] and writes the other.
  real *hidden[2], *cell, *second_input;
  int64_t stride;

  real *output, *saved;  // at time 0; `saved` may be NULL
} sweep;

TWI_INLINE int64_t sequence_in(const sweep *s, int64_t row) {
  return TWI_UNLIKELY(s->lengths) ? s->order[row] : row;
}

// Where rows [begin, end) stop taking part at `time`.
TWI_INLINE int64_t end_of_active(const sweep *s, int64_t time, int64_t begin, int64_t end) {
  while (TWI_UNLIKELY(s->lengths) && begin < end) {
    const int64_t middle = begin + (end - begin) / 2;
    if (is_padding(s->lengths, time, s->order[middle])) {
      end = middle;
    } else {
      begin = middle + 1;
    }
  }
  return end;
}

TWI_INLINE real *input_sums(const sweep *s, int64_t time, int64_t row) {
  const int64_t index = (time - s->first_time) * s->rows + row - s->first_row;
  return s->from_input + index * s->sums_stride;
}

// Some sequences and some units of one step: at most MOST_CELLS vectors of units in all. The
// pointers are at the first of each, and the sums have a vector of each gate in turn.
typedef struct cells {
  real *from_input, *from_state;
  int64_t input_stride, state_stride;
  int64_t step, time, row, rows, unit, units;
} cells;

enum { MOST_CELLS = 32 };

TWI_INLINE vreal input_sum(const cells *c, int64_t row, int64_t unit, int gates, int gate) {
  return v_load(c->from_input + row * c->input_stride + unit * gates + gate * LANES);
}

TWI_INLINE vreal state_sum(const cells *c, int64_t row, int64_t unit, int gates, int gate) {
  return v_load(c->from_state + row * c->state_stride + unit * gates + gate * LANES);
}

TWI_INLINE real *state_row(const sweep *s, const cells *c, real *state, int64_t row) {
  return state + (c->row + row) * s->stride + c->unit;
}

// NULL if nothing is recorded.
TWI_INLINE real *saved_row(const sweep *s, const cells *c, int64_t row) {
  const twi_rnn_shape *shape = &s->network->shape;
  const int64_t index = c->time * shape->batch + sequence_in(s, c->row + row);
  return s->saved ? s->saved + index * twi_rnn_saved_width(shape) + c->unit : NULL;
}

// Each run_*_cells leaves the new hidden values in `results`, row after row.
TWI_INLINE void run_plain_cells(const cells *c, bool is_relu, vreal *results) {
  int64_t count = 0;
  for (int64_t row = 0; row < c->rows; row++) {
    for (int64_t i = 0; i < c->units; i += LANES) results[count++] = input_sum(c, row, i, 1, 0);
  }
  for (int64_t n = 0; is_relu && n < count; n++) results[n] = twi_relu(results[n]);
  if (!is_relu) tanh_vectors(results, count);
}

TWI_INLINE void run_lstm_cells(const sweep *s, const cells *c, vreal *results) {
  const twi_rnn_network *network = s->network;
  const int64_t hidden = network->shape.hidden;
  vreal sigmoids[3 * MOST_CELLS];
  int64_t count = 0;
  for (int64_t row = 0; row < c->rows; row++) {
    for (int64_t i = 0; i < c->units; i += LANES, count++) {
      sigmoids[3 * count] = input_sum(c, row, i, 4, 0);
      sigmoids[3 * count + 1] = input_sum(c, row, i, 4, 1);
      results[count] = input_sum(c, row, i, 4, 2);
      sigmoids[3 * count + 2] = input_sum(c, row, i, 4, 3);
    }
  }
  tanh_vectors(results, count);
  sigmoid_vectors(sigmoids, 3 * count);
  const bool clips = network->clips;
  for (int64_t row = 0, n = 0; row < c->rows; row++) {
    real *cell = state_row(s, c, s->cell, row), *saved = saved_row(s, c, row);
    for (int64_t i = 0; i < c->units; i += LANES, n++) {
      const twi_lstm_gates gates = {sigmoids[3 * n], sigmoids[3 * n + 1], results[n],
                                    sigmoids[3 * n + 2]};
      vreal value = twi_lstm_cell(gates, v_load(cell + i));
      if (TWI_UNLIKELY(clips)) {
        const twi_cell_clip clip = {v_constant(network->clip_low), v_constant(network->clip_high),
                                    network->clips_nan};
        value = twi_lstm_clip(value, &clip);
      }
      results[n] = value;
      v_store(cell + i, value);
      if (!saved) continue;
      store_up_to(saved + TWI_SAVED_INPUT * hidden + i, gates.input, c->units - i);
      store_up_to(saved + TWI_SAVED_FORGET * hidden + i, gates.forget, c->units - i);
      store_up_to(saved + TWI_SAVED_CANDIDATE * hidden + i, gates.candidate, c->units - i);
      store_up_to(saved + TWI_SAVED_OUTPUT * hidden + i, gates.output, c->units - i);
      store_up_to(saved + TWI_SAVED_CELL * hidden + i, value, c->units - i);
    }
  }
  tanh_vectors(results, count);
  for (int64_t n = 0; n < count; n++) results[n] *= sigmoids[3 * n + 2];
}

// Leaves each vector of the reset gate in `gates`, followed by that of the update gate. The sums
// from the state are of `state_gates` gates.
TWI_INLINE void open_gru_gates(const cells *c, int state_gates, vreal *gates) {
  int64_t count = 0;
  for (int64_t row = 0; row < c->rows; row++) {
    for (int64_t i = 0; i < c->units; i += LANES, count++) {
      gates[2 * count] = input_sum(c, row, i, 3, 0) + state_sum(c, row, i, state_gates, 0);
      gates[2 * count + 1] = input_sum(c, row, i, 3, 1) + state_sum(c, row, i, state_gates, 1);
    }
  }
  sigmoid_vectors(gates, 2 * count);
}

// The first half of a gru_reset_before step. It resets the state for the second product, and leaves
// the two gates in place of their sums from the input.
static void reset_states(const sweep *s, const cells *c) {
  vreal gates[2 * MOST_CELLS];
  open_gru_gates(c, 2, gates);
  for (int64_t row = 0, n = 0; row < c->rows; row++) {
    const real *previous = state_row(s, c, s->hidden[c->step & 1], row);
    real *reset = state_row(s, c, s->second_input, row),
         *sums = c->from_input + row * c->input_stride;
    for (int64_t i = 0; i < c->units; i += LANES, n++) {
      v_store(reset + i, twi_gru_reset(gates[2 * n], v_load(previous + i)));
      v_store(sums + 3 * i, gates[2 * n]);
      v_store(sums + 3 * i + LANES, gates[2 * n + 1]);
    }
  }
}

// With `is_reset`, reset_states has run, and the sums from the state are the candidate's alone.
TWI_INLINE void run_gru_cells(const sweep *s, const cells *c, bool is_reset, vreal *results) {
  const int64_t hidden = s->network->shape.hidden;
  vreal sigmoids[2 * MOST_CELLS];
  if (!is_reset) open_gru_gates(c, 3, sigmoids);
  int64_t count = 0;
  for (int64_t row = 0; row < c->rows; row++) {
    for (int64_t i = 0; i < c->units; i += LANES, count++) {
      results[count] = input_sum(c, row, i, 3, 2) +
                       (is_reset ? state_sum(c, row, i, 1, 0)
                                 : twi_gru_reset(sigmoids[2 * count], state_sum(c, row, i, 3, 2)));
    }
  }
  tanh_vectors(results, count);
  for (int64_t row = 0, n = 0; row < c->rows; row++) {
    const real *previous = state_row(s, c, s->hidden[c->step & 1], row);
    real *saved = saved_row(s, c, row);
    for (int64_t i = 0; i < c->units; i += LANES, n++) {
      const twi_gru_gates gates = {is_reset ? input_sum(c, row, i, 3, 0) : sigmoids[2 * n],
                                   is_reset ? input_sum(c, row, i, 3, 1) : sigmoids[2 * n + 1],
                                   results[n]};
      results[n] = twi_gru_hidden(gates, v_load(previous + i));
      if (!saved) continue;
      store_up_to(saved + TWI_SAVED_RESET * hidden + i, gates.reset, c->units - i);
      store_up_to(saved + TWI_SAVED_UPDATE * hidden + i, gates.update, c->units - i);
      store_up_to(saved + TWI_SAVED_NEW * hidden + i, gates.candidate, c->units - i);
      if (is_reset) continue;
      store_up_to(saved + TWI_SAVED_GATED * hidden + i, state_sum(c, row, i, 3, 2), c->units - i);
    }
  }
}

TWI_INLINE real *output_row(const sweep *s, const cells *c, int64_t row) {
  const twi_rnn_shape *shape = &s->network->shape;
  const int64_t index = c->time * shape->batch + sequence_in(s, c->row + row);
  return s->output + index * twi_rnn_output_width(shape) + c->unit;
}

// The product has pushed the states and the output out of the cache. Asked for now, they are back
// by the time that the activations are done.
TWI_INLINE void prefetch_targets(const sweep *s, const cells *c) {
  for (int64_t row = 0; row < c->rows; row++) {
    const real *output = output_row(s, c, row),
               *hidden = state_row(s, c, s->hidden[~c->step & 1], row);
    for (int64_t i = 0; i < c->units; i += TWI_CACHE_LINE / REAL_BYTES) {
      if (s->network->shape.mode == TW_RNN_LSTM)
        __builtin_prefetch(state_row(s, c, s->cell, row) + i);
      __builtin_prefetch(hidden + i);
      __builtin_prefetch(output + i);
    }
    __builtin_prefetch(output + c->units - 1);
  }
}

TWI_INLINE void run_cells(const sweep *s, const cells *c) {
  const twi_rnn_shape *shape = &s->network->shape;
  vreal results[MOST_CELLS];
  if (shape->batch >= TILE_ROWS && !shape->projects) prefetch_targets(s, c);
  if (shape->mode == TW_RNN_LSTM) {
    run_lstm_cells(s, c, results);
  } else if (shape->mode == TW_RNN_GRU) {
    run_gru_cells(s, c, false, results);
  } else if (shape->mode == TW_RNN_GRU_RESET_BEFORE) {
    run_gru_cells(s, c, true, results);
  } else {
    run_plain_cells(c, shape->mode == TW_RNN_RELU, results);
  }
  const bool projects = shape->projects;
  for (int64_t row = 0, n = 0; row < c->rows; row++) {
    real *hidden = state_row(s, c, projects ? s->second_input : s->hidden[~c->step & 1], row);
    real *output = projects ? NULL : output_row(s, c, row);
    for (int64_t i = 0; i < c->units; i += LANES, n++) {
      v_store(hidden + i, results[n]);
      if (!projects) store_up_to(output + i, results[n], c->units - i);
    }
  }
}
