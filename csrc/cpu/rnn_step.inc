// One step of the forward pass: the recurrent product, fused with the gates.
#include "cpu/rnn_parts.h"

// One direction of one layer on its way through time.
typedef struct sweep {
  const twi_rnn_network *network;
  int32_t direction;
  twi_factor state_weights, projection;
  const real *state_bias;

  // The chunk: steps [first_step, end_step), and the sums from their inputs in order of time.
  int64_t first_step, end_step, first_time;
  real *from_input;
  int64_t sums_stride;

  // Rows of `stride`, with room for whole vectors. Step s reads hidden[s % 2] and writes the other.
  real *hidden[2], *cell, *unprojected;
  int64_t stride;

  real *output, *saved;  // at time 0; `saved` may be NULL
} sweep;

// Some of the units of one sequence at one step. The sums have a vector of each gate in turn.
typedef struct cell_run {
  const real *from_input, *from_state, *previous;
  real *hidden, *cell, *saved;
  int64_t units, saved_stride;
} cell_run;

TWI_INLINE vreal gate_sum(const cell_run *run, int64_t at) {
  return v_load(run->from_input + at) + v_load(run->from_state + at);
}

TWI_INLINE void save(const cell_run *run, int which, int64_t unit, vreal value) {
  store_up_to(run->saved + which * run->saved_stride + unit, value, run->units - unit);
}

TWI_INLINE void run_plain_cells(const cell_run *run, bool is_relu) {
  for (int64_t i = 0; i < run->units; i += LANES) {
    v_store(run->hidden + i, is_relu ? twi_relu(gate_sum(run, i)) : v_tanh(gate_sum(run, i)));
  }
}

// In two loops, since a processor overlaps short iterations better than long ones.
TWI_INLINE void run_lstm_cells(const cell_run *run, const twi_rnn_network *network) {
  for (int64_t i = 0; i < run->units; i += LANES) {
    const twi_lstm_gates gates = twi_lstm_activate(
        (twi_lstm_gates){gate_sum(run, 4 * i), gate_sum(run, 4 * i + LANES),
                         gate_sum(run, 4 * i + 2 * LANES), gate_sum(run, 4 * i + 3 * LANES)});
    vreal cell = twi_lstm_cell(gates, v_load(run->cell + i));
    if (TWI_UNLIKELY(network->clips)) {
      const twi_cell_clip clip = {v_constant(network->clip_low), v_constant(network->clip_high),
                                  network->clips_nan};
      cell = twi_lstm_clip(cell, &clip);
    }
    v_store(run->cell + i, cell);
    v_store(run->hidden + i, gates.output);
    if (!run->saved) continue;
    save(run, TWI_SAVED_INPUT, i, gates.input);
    save(run, TWI_SAVED_FORGET, i, gates.forget);
    save(run, TWI_SAVED_CANDIDATE, i, gates.candidate);
    save(run, TWI_SAVED_OUTPUT, i, gates.output);
    save(run, TWI_SAVED_CELL, i, cell);
  }
  for (int64_t i = 0; i < run->units; i += LANES) {
    v_store(run->hidden + i, twi_lstm_hidden(v_load(run->hidden + i), v_load(run->cell + i)));
  }
}

TWI_INLINE twi_gru_gates load_gru_sums(const real *sums) {
  return (twi_gru_gates){v_load(sums), v_load(sums + LANES), v_load(sums + 2 * LANES)};
}

TWI_INLINE void run_gru_cells(const cell_run *run) {
  for (int64_t i = 0; i < run->units; i += LANES) {
    const twi_gru_gates from_state = load_gru_sums(run->from_state + 3 * i);
    const twi_gru_gates gates =
        twi_gru_activate(load_gru_sums(run->from_input + 3 * i), from_state);
    v_store(run->hidden + i, twi_gru_hidden(gates, v_load(run->previous + i)));
    if (!run->saved) continue;
    save(run, TWI_SAVED_RESET, i, gates.reset);
    save(run, TWI_SAVED_UPDATE, i, gates.update);
    save(run, TWI_SAVED_NEW, i, gates.candidate);
    save(run, TWI_SAVED_NEW_FROM_STATE, i, from_state.candidate);
  }
}

// Sequences [row, row + rows) and units [unit, unit + units) of one step.
typedef struct step_part {
  int64_t step, row, rows, unit, units;
} step_part;

// Copies the new state to the output. At a padded step it keeps the old state and writes zeros.
TWI_INLINE void publish(const sweep *s, step_part part) {
  const twi_rnn_shape *shape = &s->network->shape;
  const int64_t time = twi_rnn_time(shape, s->direction, part.step);
  const int64_t width = twi_rnn_output_width(shape);
  for (int64_t row = part.row; row < part.row + part.rows; row++) {
    real *output = s->output + (time * shape->batch + row) * width + part.unit;
    real *hidden = s->hidden[~part.step & 1] + row * s->stride + part.unit;
    if (TWI_UNLIKELY(is_padding(s->network, time, row))) {
      copy_rows(hidden, 0, s->hidden[part.step & 1] + row * s->stride + part.unit, 0, 1,
                part.units);
      copy_rows(output, 0, NULL, 0, 1, part.units);
    } else {
      copy_reals(output, hidden, part.units);
    }
  }
}

TWI_INLINE void run_cells(const sweep *s, step_part part, const real *sums, int64_t sums_stride) {
  const twi_rnn_network *network = s->network;
  const twi_rnn_shape *shape = &network->shape;
  const int64_t time = twi_rnn_time(shape, s->direction, part.step);
  const real *from_input = s->from_input + (time - s->first_time) * shape->batch * s->sums_stride;
  real *hidden = shape->projects ? s->unprojected : s->hidden[~part.step & 1];
  for (int64_t row = part.row; row < part.row + part.rows; row++, sums += sums_stride) {
    const int64_t at = row * s->stride + part.unit;
    cell_run run = {.from_input = from_input + row * s->sums_stride + part.unit * shape->gates,
                    .from_state = sums,
                    .previous = s->hidden[part.step & 1] + at,
                    .hidden = hidden + at,
                    .cell = s->cell + at,
                    .units = part.units,
                    .saved_stride = shape->hidden};
    if (s->saved) {
      run.saved = s->saved + (time * shape->batch + row) * twi_rnn_saved_width(shape) + part.unit;
    }
    if (TWI_UNLIKELY(is_padding(network, time, row))) {
      copy_rows(run.hidden, 0, NULL, 0, 1, part.units);  // for the projection to read
      if (run.saved) copy_rows(run.saved, shape->hidden, NULL, 0, shape->gates + 1, part.units);
    } else if (shape->mode == TW_RNN_LSTM) {
      run_lstm_cells(&run, network);
    } else if (shape->mode == TW_RNN_GRU) {
      run_gru_cells(&run);
    } else {
      run_plain_cells(&run, shape->mode == TW_RNN_RELU);
    }
  }
}

// A block is PANEL units, whose sums are as many panels as there are gates.
enum {
  BLOCK_BYTES = 4 * PANEL * REAL_BYTES,
  PASS_ROWS = V_BYTES == 64 ? 36 : 48,
  PASS_BLOCKS = 32,  // times rows: the sums of a pass should stay in the first-level cache
};

// Blocks [begin, end) of at most PASS_ROWS sequences. Odd steps go through the weights backwards,
// and so start with those that are still in the cache.
static void advance_blocks(const sweep *s, int64_t step, int64_t row, int64_t rows, int64_t begin,
                           int64_t end) {
  _Alignas(TWI_CACHE_LINE) real sums[PASS_ROWS * BLOCK_BYTES / REAL_BYTES];
  const twi_rnn_shape *shape = &s->network->shape;
  const int64_t at_once =
      (end - begin) * rows <= PASS_BLOCKS ? end - begin : twi_max(PASS_BLOCKS / rows, 1);
  const twi_product product = {.right = s->state_weights,
                               .left = s->hidden[step & 1] + row * s->stride,
                               .bias = s->state_bias,
                               .result = sums,
                               .rows = rows,
                               .left_stride = s->stride,
                               .result_stride = at_once * shape->gates * PANEL,
                               .is_padded = true,
                               .runs_backwards = step & 1};
  for (int64_t left = end - begin, taken; left > 0; left -= taken) {
    taken = twi_min(left, at_once);
    const int64_t block = step & 1 ? begin + left - taken : end - left, unit = block * PANEL;
    const step_part part = {step, row, rows, unit, twi_min(taken * PANEL, shape->hidden - unit)};
    FOR_REAL(twi_multiply_panels)(&product, block * shape->gates, (block + taken) * shape->gates);
    run_cells(s, part, sums, product.result_stride);
    if (!shape->projects) publish(s, part);
  }
}

static void advance_rows(const sweep *s, int64_t step, int64_t row, int64_t end_row, int64_t begin,
                         int64_t end) {
  for (; row < end_row; row += PASS_ROWS) {
    advance_blocks(s, step, row, twi_min(end_row - row, PASS_ROWS), begin, end);
  }
}

static twi_product projection_of(const sweep *s, int64_t step, int64_t row, int64_t rows) {
  return (twi_product){.right = s->projection,
                       .left = s->unprojected + row * s->stride,
                       .result = s->hidden[~step & 1] + row * s->stride,
                       .rows = rows,
                       .left_stride = s->stride,
                       .result_stride = s->stride,
                       .flushes_subnormals = true};
}

static void publish_projection(const sweep *s, int64_t step, int64_t row, int64_t rows) {
  publish(s, (step_part){step, row, rows, 0, s->network->shape.state});
}

// Takes sequences [begin, end) through the whole chunk.
static void advance_sequences(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const sweep *s = argument;
  const twi_rnn_shape *shape = &s->network->shape;
  const v_fpu_mode mode = v_flush_subnormals();
  for (int64_t step = s->first_step; step < s->end_step; step++) {
    advance_rows(s, step, begin, end, 0, twi_ceil_div(shape->hidden, PANEL));
    if (!shape->projects) continue;
    const twi_product projection = projection_of(s, step, begin, end - begin);
    FOR_REAL(twi_multiply_panels)(&projection, 0, INT64_MAX);
    publish_projection(s, step, begin, end - begin);
  }
  v_set_fpu_mode(mode);
}

// One step cut into rectangles, numbered down the sequences first.
typedef struct step_job {
  const sweep *sweep;
  int64_t step, blocks, blocks_each, row_parts;
} step_job;

static void advance_rectangle(void *argument, int64_t index, int64_t end, int32_t worker) {
  (void)end, (void)worker;
  const step_job *job = argument;
  const int64_t row = index % job->row_parts * TWI_RNN_CHUNK_ROWS;
  const int64_t block = index / job->row_parts * job->blocks_each;
  const v_fpu_mode mode = v_flush_subnormals();
  advance_rows(job->sweep, job->step, row,
               twi_min(row + TWI_RNN_CHUNK_ROWS, job->sweep->network->shape.batch), block,
               twi_min(block + job->blocks_each, job->blocks));
  v_set_fpu_mode(mode);
}

static tw_status advance_by_units(twi_team *team, const sweep *s) {
  const twi_rnn_shape *shape = &s->network->shape;
  step_job job = {.sweep = s,
                  .blocks = twi_ceil_div(shape->hidden, PANEL),
                  .row_parts = twi_ceil_div(shape->batch, TWI_RNN_CHUNK_ROWS)};
  job.blocks_each =
      twi_ceil_div(job.blocks, twi_ceil_div(parts_per_step(team, shape), job.row_parts));
  const int64_t parts = job.row_parts * twi_ceil_div(job.blocks, job.blocks_each);
  for (job.step = s->first_step; job.step < s->end_step; job.step++) {
    TWI_TRY(twi_parallel_for(team, parts, 1, advance_rectangle, &job));
    TWI_TRY(twi_check_interrupt(team));
    if (!shape->projects) continue;
    const twi_product projection = projection_of(s, job.step, 0, shape->batch);
    TWI_TRY(FOR_REAL(twi_multiply)(team, &projection));
    publish_projection(s, job.step, 0, shape->batch);
  }
  return TW_OK;
}

static tw_status advance_chunk(twi_team *team, sweep *s) {
  const twi_rnn_shape *shape = &s->network->shape;
  if (!shares_by_sequences(shape)) return advance_by_units(team, s);
  const int64_t each = sequences_per_task(team, shape, s->end_step - s->first_step);
  return twi_parallel_for(team, shape->batch, each, advance_sequences, s);
}
