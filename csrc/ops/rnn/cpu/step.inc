// One step of the forward pass: the recurrent product fused with the gates, and its threads.
#include "ops/rnn/cpu/gates.inc"

// A block is PANEL units, whose sums are as many panels as there are gates. A pass multiplies as
// many blocks as fit a buffer that stays in the cache, and then runs their cells.
enum {
  BLOCK_BYTES = 4 * PANEL * REAL_BYTES,
  PASS_ROWS = V_BYTES == 64 ? 36 : 48,
  PASS_BYTES = 36 << 10,
  PASS_BLOCKS = MOST_CELLS / PANEL_VECTORS,
};

// room / each, from 1 to `most`. Small calls, where `most` fit, are spared the slow division.
TWI_INLINE int64_t how_many_fit(int64_t room, int64_t each, int64_t most) {
  return each * most <= room ? most : twi_max(room / each, 1);
}

// Only gru_reset_before goes through the units twice a step: the second stage is for its candidate.
TWI_INLINE int32_t count_stages(const twi_rnn_shape *shape) {
  return 1 + (shape->mode == TW_RNN_GRU_RESET_BEFORE);
}

// Blocks [begin, end) of at most PASS_ROWS sequences. Odd steps go through the weights backwards,
// and so start with those that are still in the cache.
static void advance_blocks(const sweep *s, int64_t step, int32_t stage, int64_t row, int64_t rows,
                           int64_t begin, int64_t end) {
  _Alignas(TWI_CACHE_LINE) real sums[PASS_BYTES / REAL_BYTES];
  const twi_rnn_shape *shape = &s->network->shape;
  const int64_t time = twi_rnn_time(shape, s->direction, step);
  const int64_t gates = stage ? 1 : twi_rnn_first_gates(shape);
  const int64_t at_once =
      how_many_fit(PASS_BYTES, rows * BLOCK_BYTES, twi_min(end - begin, PASS_BLOCKS));
  // A GRU's sums from the state get a buffer. Other cells' are added to the sums from the input.
  const bool apart = shape->gates == 3;
  real *from_input = input_sums(s, time, row);
  twi_product product = {
      .right = stage ? s->weights.second : s->weights.state,
      .left = twi_row_major((stage ? s->second_input : s->hidden[step & 1]) + row * s->stride,
                            s->stride),
      .bias = twi_repeated_row(s->weights.state_bias),
      .result = twi_row_major(NULL, apart ? at_once * gates * PANEL : s->sums_stride),
      .rows = rows,
      .is_padded = true,
      .adds = !apart,
      .runs_backwards = step & 1};
  for (int64_t left = end - begin, taken; left > 0; left -= taken) {
    taken = twi_min(left, at_once);
    const int64_t block = step & 1 ? begin + left - taken : end - left, unit = block * PANEL;
    real *result = apart ? sums : from_input + unit * gates;
    product.result.data = result;
    FOR_REAL(twi_multiply_panels)(&product, block * gates, (block + taken) * gates);
    const int64_t group = how_many_fit(MOST_CELLS, taken * PANEL_VECTORS, rows);
    for (int64_t done = 0; done < rows; done += group) {
      const cells c = {.from_input = from_input + done * s->sums_stride + unit * shape->gates,
                       .from_state = result + done * product.result.row_stride,
                       .input_stride = s->sums_stride,
                       .state_stride = product.result.row_stride,
                       .step = step,
                       .time = time,
                       .row = row + done,
                       .rows = twi_min(rows - done, group),
                       .unit = unit,
                       .units = twi_min(taken * PANEL, shape->hidden - unit)};
      if (stage + 1 < count_stages(shape)) {
        reset_states(s, &c);
      } else {
        run_cells(s, &c);
      }
    }
  }
}

static void advance_rows(const sweep *s, int64_t step, int32_t stage, int64_t row, int64_t end_row,
                         int64_t begin, int64_t end) {
  for (; row < end_row; row += PASS_ROWS) {
    advance_blocks(s, step, stage, row, twi_min(end_row - row, PASS_ROWS), begin, end);
  }
}

static twi_product projection_of(const sweep *s, int64_t step, int64_t row, int64_t rows) {
  return (twi_product){.right = s->weights.second,
                       .left = twi_row_major(s->second_input + row * s->stride, s->stride),
                       .result = twi_row_major(s->hidden[~step & 1] + row * s->stride, s->stride),
                       .rows = rows,
                       .flushes_subnormals = true};
}

static void publish_projection(const sweep *s, int64_t step, int64_t row, int64_t rows) {
  const twi_rnn_shape *shape = &s->network->shape;
  const int64_t time = twi_rnn_time(shape, s->direction, step);
  const cells c = {.step = step, .time = time, .row = row, .rows = rows, .units = shape->state};
  for (int64_t i = 0; i < rows; i++)
    copy_reals(output_row(s, &c, i), state_row(s, &c, s->hidden[~step & 1], i), c.units);
}

// Puts inputs in the order of the rows, each after the place for its sums.
static twi_matrix gather_inputs(const sweep *s, int64_t time, int64_t steps, int64_t row,
                                int64_t rows) {
  const twi_rnn_shape *shape = &s->network->shape;
  const int64_t width = s->weights.input.inner,
                skipped = twi_rnn_sums_row_bytes(shape, REAL_BYTES) / REAL_BYTES;
  for (int64_t t = time; t < time + steps; t++) {
    for (int64_t i = row; i < row + rows; i++) {
      copy_reals(input_sums(s, t, i) + skipped, s->input + (t * shape->batch + s->order[i]) * width,
                 width);
    }
  }
  return twi_row_major(input_sums(s, time, row) + skipped, s->sums_stride);
}

// The inputs of some rows at one time, or of all the chunk's rows at several.
TWI_INLINE twi_product input_product(const sweep *s, int64_t time, int64_t steps, int64_t row,
                                     int64_t rows) {
  const int64_t batch = s->network->shape.batch, width = s->weights.input.inner;
  return (twi_product){.right = s->weights.input,
                       .left = s->lengths
                                   ? gather_inputs(s, time, steps, row, rows)
                                   : twi_row_major(s->input + (time * batch + row) * width, width),
                       .bias = twi_repeated_row(s->weights.input_bias),
                       .result = twi_row_major(input_sums(s, time, row), s->sums_stride),
                       .rows = steps * rows,
                       .is_padded = true,
                       .flushes_subnormals = true};
}

// Takes rows [begin, last_end) through the whole chunk.
static void advance_sequences(void *argument, int64_t begin, int64_t last_end, int32_t worker) {
  (void)worker;
  const sweep *s = argument;
  const twi_rnn_shape *shape = &s->network->shape;
  const twi_fpu_mode mode = v_flush_subnormals();
  for (int64_t step = s->first_step; step < s->end_step; step++) {
    const int64_t time = twi_rnn_time(shape, s->direction, step),
                  end = end_of_active(s, time, begin, last_end);
    if (begin == end) continue;
    if (s->sums_lazily) {
      const twi_product product = input_product(s, time, 1, begin, end - begin);
      FOR_REAL(twi_multiply_panels)(&product, 0, INT64_MAX);
    }
    for (int32_t stage = 0; stage < count_stages(shape); stage++) {
      advance_rows(s, step, stage, begin, end, 0, twi_ceil_div(shape->hidden, PANEL));
    }
    if (!shape->projects) continue;
    const twi_product projection = projection_of(s, step, begin, end - begin);
    FOR_REAL(twi_multiply_panels)(&projection, 0, INT64_MAX);
    publish_projection(s, step, begin, end - begin);
  }
  twi_set_fpu_mode(mode);
}

static void advance_reusing_sums(void *argument, int64_t begin, int64_t end, int32_t worker) {
  sweep own = *(const sweep *)argument;
  own.from_input += own.sums_stride * worker * TWI_RNN_CHUNK_ROWS;
  own.first_row = begin;
  advance_sequences(&own, begin, end, worker);
}

// One step cut into rectangles, numbered down the sequences first.
typedef struct step_job {
  const sweep *sweep;
  int64_t step, rows, blocks, blocks_each, row_parts;
  int32_t stage;
} step_job;

static void advance_rectangle(void *argument, int64_t index, int64_t end, int32_t worker) {
  (void)end, (void)worker;
  const step_job *job = argument;
  const int64_t row = index % job->row_parts * TWI_RNN_CHUNK_ROWS;
  const int64_t block = index / job->row_parts * job->blocks_each;
  const twi_fpu_mode mode = v_flush_subnormals();
  advance_rows(job->sweep, job->step, job->stage, row, twi_min(row + TWI_RNN_CHUNK_ROWS, job->rows),
               block, twi_min(block + job->blocks_each, job->blocks));
  twi_set_fpu_mode(mode);
}

static tw_status advance_by_units(twi_team *team, const sweep *s) {
  const twi_rnn_shape *shape = &s->network->shape;
  step_job job = {.sweep = s,
                  .blocks = twi_ceil_div(shape->hidden, PANEL),
                  .row_parts = twi_ceil_div(s->rows, TWI_RNN_CHUNK_ROWS)};
  job.blocks_each =
      twi_ceil_div(job.blocks, twi_ceil_div(parts_per_step(team, shape), job.row_parts));
  const int64_t parts = job.row_parts * twi_ceil_div(job.blocks, job.blocks_each);
  for (job.step = s->first_step; job.step < s->end_step; job.step++) {
    job.rows = end_of_active(s, twi_rnn_time(shape, s->direction, job.step), 0, s->rows);
    for (job.stage = 0; job.stage < count_stages(shape); job.stage++) {
      TWI_TRY(twi_parallel_for(team, parts, 1, advance_rectangle, &job));
    }
    TWI_TRY(twi_check_interrupt(team));
    if (!shape->projects) continue;
    const twi_product projection = projection_of(s, job.step, 0, job.rows);
    TWI_TRY(FOR_REAL(twi_multiply)(team, &projection));
    publish_projection(s, job.step, 0, job.rows);
  }
  return TW_OK;
}

static void advance_direction(void *argument, int64_t direction, int64_t end, int32_t worker) {
  (void)end;
  sweep *s = (sweep *)argument + direction;
  advance_sequences(s, 0, s->rows, worker);
}

// A thread with enough sequences does better to multiply its own inputs step by step than to fetch
// their sums from another's cache, or from the shared one. The results are the same.
TWI_INLINE bool should_sum_lazily(const sweep *s, int64_t sequences_each) {
  const twi_rnn_shape *shape = &s->network->shape;
  if (s->weights.input.form != TWI_PACKED) return false;
  const int64_t features = s->weights.input.inner + shape->state;
  const int64_t bytes = shape->gates * shape->hidden * features * REAL_BYTES;
  if (bytes <= TWI_RNN_CACHED_BYTES) return sequences_each < s->rows && sequences_each >= TILE_ROWS;
  return sequences_each >= TWI_RNN_MANY_SEQUENCES && bytes / 2 <= TWI_RNN_STREAMED_BYTES;
}

// Steps [first, end) of one sweep, or of a pair that run side by side.
static tw_status advance_chunk(twi_team *team, sweep *sweeps, int32_t count, int64_t first,
                               int64_t end) {
  const twi_rnn_shape *shape = &sweeps->network->shape;
  const bool by_sequences = count == 1 && twi_rnn_advances_by_sequences(team, shape, REAL_BYTES);
  int64_t each = 0;
  const bool reuses_sums = twi_rnn_reuses_sums(team, shape, REAL_BYTES);
  for (sweep *s = sweeps; s < sweeps + count; s++) {
    s->first_step = first;
    s->end_step = end;
    s->first_time = s->direction ? shape->steps - end : first;
    s->first_row = 0;
    s->rows = end_of_active(s, s->first_time, 0, shape->batch);
    each = by_sequences ? sequences_per_task(team, shape, s->rows, end - first) : s->rows;
    s->sums_lazily = reuses_sums || (by_sequences && should_sum_lazily(s, each));
    if (s->sums_lazily) continue;
    const twi_product product = input_product(s, s->first_time, end - first, 0, s->rows);
    TWI_TRY(FOR_REAL(twi_multiply)(team, &product));
  }
  if (reuses_sums) return twi_parallel_for(team, sweeps->rows, each, advance_reusing_sums, sweeps);
  if (by_sequences) return twi_parallel_for(team, sweeps->rows, each, advance_sequences, sweeps);
  if (count > 1) return twi_parallel_for(team, count, 1, advance_direction, sweeps);
  return advance_by_units(team, sweeps);
}
