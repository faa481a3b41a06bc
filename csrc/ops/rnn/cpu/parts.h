// What the forward and backward passes of a recurrent layer share.
#pragma once

#include "call/step.h"
#include "cpu/formulas.h"
#include "cpu/panel.h"
#include "ops/dropout/cpu/dropout.h"
#include "ops/rnn/cell.h"
#include "ops/rnn/cpu/memory.h"

TWI_INLINE const twi_rnn_network *network_of(const twi_run *run) {
  return &TWI_STATE_OF(run, twi_rnn_state)->network;
}

// These two give NULL for an array that is absent.
TWI_INLINE const real *input_of(const twi_run *run, int32_t index) {
  return (const real *)run->inputs[index].data;
}

TWI_INLINE real *output_of(const twi_run *run, int32_t index) {
  return (real *)run->outputs[index].data;
}

// Never NULL: an empty array may have no memory, and C does not allow adding even zero to NULL.
TWI_INLINE const real *data_of(const twi_run *run) {
  return run->inputs[DATA].count ? input_of(run, DATA) : (const real *)run->scratch;
}

// NULL if every sequence is whole.
TWI_INLINE const double *lengths_of(const twi_run *run) {
  return (const double *)run->inputs[SEQUENCE_LENGTH].data;
}

TWI_INLINE bool is_padding(const double *lengths, int64_t time, int64_t sequence) {
  return lengths && (double)time >= lengths[sequence];
}

// The network without the steps that are padding in every sequence. It may be left in `copy`.
TWI_INLINE const twi_rnn_network *trim_network(const twi_run *run, twi_rnn_network *copy) {
  if (!lengths_of(run)) return network_of(run);
  *copy = *network_of(run);
  copy->shape.steps = 0;
  for (int64_t i = 0; i < copy->shape.batch; i++)
    copy->shape.steps = twi_max(copy->shape.steps, (int64_t)lengths_of(run)[i]);
  return copy;
}

// Rows of `width` elements, each array with a stride of its own. A NULL source stands for zeros.
static inline void copy_rows(real *target, int64_t target_stride, const real *source,
                             int64_t source_stride, int64_t rows, int64_t width) {
  for (int64_t row = 0; row < rows; row++) {
    copy_reals(target + row * target_stride, source ? source + row * source_stride : NULL, width);
  }
}

// Copies dense rows, or zeros for NULL, and clears the rest of each row's last vector. `order` is
// optional.
static inline void load_state(real *target, int64_t stride, const real *source, int64_t rows,
                              int64_t width, const int64_t *order) {
  for (int64_t row = 0; row < rows; row++) {
    const int64_t start = (order ? order[row] : row) * width;
    for (int64_t i = 0; i < width; i += LANES) {
      v_store(target + row * stride + i,
              source ? load_up_to(source + start + i, width - i) : (vreal){0});
    }
  }
}

// One direction's part of an initial or final state, or NULL.
TWI_INLINE real *state_part(const void *state, const twi_rnn_shape *shape, int64_t layer,
                            int32_t direction, int64_t width) {
  return state ? (real *)state + (layer * shape->directions + direction) * shape->batch * width
               : NULL;
}

typedef struct copy_job {
  real *target;
  const real *source;
  twi_stream stream;
  double dropout;
} copy_job;

static void copy_part(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const copy_job *job = argument;
  if (job->dropout) {
    twi_stream stream = job->stream;
    stream.offset += (uint64_t)begin;
    TWI_ISA(twi_dropout_row)(job->target + begin, job->source + begin, REAL_DTYPE, end - begin,
                             stream, job->dropout);
  } else if (job->source) {
    memcpy(job->target + begin, job->source + begin, (size_t)(end - begin) * REAL_BYTES);
  } else {
    memset(job->target + begin, 0, (size_t)(end - begin) * REAL_BYTES);
  }
}

enum { COPY_CHUNK = 1 << 16 };

// A NULL source stands for zeros.
static inline tw_status copy_long(twi_team *team, real *target, const real *source, int64_t count) {
  copy_job job = {.target = target, .source = source};
  return twi_parallel_for(team, count, COPY_CHUNK, copy_part, &job);
}

// Of an array that has `each` elements for each step, zeros those that `trimmed` lacks.
static inline tw_status clear_last_steps(twi_run *run, const twi_rnn_network *trimmed, real *array,
                                         int64_t each) {
  const int64_t kept = trimmed->shape.steps, count = (network_of(run)->shape.steps - kept) * each;
  return count && array ? copy_long(&run->team, array + kept * each, NULL, count) : TW_OK;
}

// Applies the mask that follows `layer`, from its element `first` on.
static inline tw_status drop_out(twi_run *run, int64_t layer, real *target, const real *source,
                                 int64_t first, int64_t count) {
  const twi_stream stream = {run->stream.seed, run->stream.offset + (uint64_t)first,
                             (uint32_t)(layer + 1)};
  copy_job job = {target, source, stream, network_of(run)->dropout};
  return twi_parallel_for(&run->team, count, COPY_CHUNK, copy_part, &job);
}

// How many threads pay for `steps` steps between two barriers. The threshold is lower than a lone
// product's, since the workers are still spinning from the steps before.
TWI_INLINE int64_t threads_for(const twi_team *team, const twi_rnn_shape *shape, int64_t steps) {
  const int64_t work = twi_rnn_step_work(shape, REAL_BYTES);
  const int64_t worth = twi_min(twi_mul_saturated(work, steps) / (TWI_LEAST_TASK_WORK / 8),
                                twi_mul_saturated(work, shape->steps) / TWI_LEAST_TASK_WORK);
  return twi_min(worth, team->threads);
}

// How many of `count` sequences one task takes through `steps` steps.
TWI_INLINE int64_t sequences_per_task(const twi_team *team, const twi_rnn_shape *shape,
                                      int64_t count, int64_t steps) {
  const int64_t tasks = threads_for(team, shape, steps);
  const int64_t each = tasks > 1 ? twi_max(twi_ceil_div(count, tasks), 2) : count;
  return twi_min(each, TWI_RNN_CHUNK_ROWS);
}

TWI_INLINE int64_t parts_per_step(const twi_team *team, const twi_rnn_shape *shape) {
  const int64_t work = twi_rnn_step_work(shape, REAL_BYTES), threads = threads_for(team, shape, 1);
  // Several parts for each thread let a fast one help a slow one.
  const int64_t each =
      threads > 1 ? twi_max(twi_min(work / threads / (TWI_LEAST_TASK_WORK / 2), 4), 1) : 1;
  return twi_max(twi_max(threads, 1) * each, work / TWI_MOST_TASK_WORK + 1);
}
