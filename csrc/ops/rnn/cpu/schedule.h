// How a recurrent layer's work is cut into chunks of time and shared among threads. `size` is that
// of an element, in bytes.
#pragma once

#include "cpu/matmul.h"
#include "ops/rnn/network.h"

// Steps go in chunks of about this many rows, whose inputs are multiplied at once. So memory does
// not grow with the length.
enum { TWI_RNN_CHUNK_ROWS = 192 };

TWI_INLINE int64_t twi_rnn_chunk_steps(const twi_rnn_shape *shape) {
  const int64_t rows = shape->steps * shape->batch;
  return rows <= TWI_RNN_CHUNK_ROWS ? shape->steps : twi_max(TWI_RNN_CHUNK_ROWS / shape->batch, 1);
}

// With several chunks, it pays to pack the input weights once rather than in each chunk's product.
TWI_INLINE bool twi_rnn_has_several_chunks(const twi_rnn_shape *shape) {
  return shape->steps > 1 && shape->steps * shape->batch > TWI_RNN_CHUNK_ROWS;
}

enum { TWI_RNN_CACHED_BYTES = 384 << 10 };  // of weights, in a core's second-level cache

// A chunk of steps can be shared out by sequences, which need not wait for each other, as long as
// each thread's cache holds the recurrent weights. Otherwise each step is shared out by units.
TWI_INLINE bool twi_rnn_shares_by_sequences(const twi_rnn_shape *shape, int64_t size) {
  return shape->gates * shape->hidden * shape->state * size <= TWI_RNN_CACHED_BYTES;
}

// The time of one step, in about quarter nanoseconds.
TWI_INLINE int64_t twi_rnn_step_work(const twi_rnn_shape *shape, int64_t size) {
  const int64_t sums_bytes = shape->gates * shape->hidden * size;
  return twi_add_saturated(twi_product_work(shape->batch, sums_bytes * shape->state),
                           twi_mul_saturated(shape->batch, sums_bytes));
}

// A thread with MANY_SEQUENCES spends so long on each weight that a matrix of up to STREAMED_BYTES
// arrives from the shared cache in time, though it does not fit the thread's own.
enum { TWI_RNN_MANY_SEQUENCES = 16, TWI_RNN_STREAMED_BYTES = 1 << 20 };

TWI_INLINE bool twi_rnn_advances_by_sequences(const twi_team *team, const twi_rnn_shape *shape,
                                              int64_t size) {
  return twi_rnn_shares_by_sequences(shape, size) ||
         (shape->batch >= (int64_t)team->threads * TWI_RNN_MANY_SEQUENCES &&
          shape->gates * shape->hidden * shape->state * size <= TWI_RNN_STREAMED_BYTES);
}

// With too few sequences to share out, each direction can still have a thread.
TWI_INLINE bool twi_rnn_pairs_directions(const twi_team *team, const twi_rnn_shape *shape,
                                         int64_t size) {
  return shape->directions == 2 && team->threads > 1 && shape->batch <= 8 &&
         twi_rnn_shares_by_sequences(shape, size) &&
         twi_rnn_step_work(shape, size) * twi_min(shape->steps, TWI_RNN_CHUNK_ROWS) >=
             TWI_LEAST_TASK_WORK;
}

// In a large batch each thread has rows of its own for the sums, which it uses again for each task.
TWI_INLINE bool twi_rnn_reuses_sums(const twi_team *team, const twi_rnn_shape *shape,
                                    int64_t size) {
  return shape->batch > (int64_t)team->threads * TWI_RNN_CHUNK_ROWS &&
         twi_rnn_advances_by_sequences(team, shape, size);
}

enum { TWI_RNN_TINY_INPUTS = 64 };

// Whether tiny.inc takes a layer with `inputs` features, given vectors of `vector_bytes`. It does
// not pay for a few steps, nor for many sequences that each need a whole vector.
TWI_INLINE bool twi_rnn_is_tiny(const twi_rnn_network *network, int64_t inputs, int64_t size,
                                int64_t vector_bytes) {
  const twi_rnn_shape *shape = &network->shape;
  const int64_t most_bytes =
      shape->batch * shape->directions <= 4 ? vector_bytes : vector_bytes / 2;
  return shape->steps * shape->batch > TWI_FEW && shape->hidden * size <= most_bytes &&
         inputs <= TWI_RNN_TINY_INPUTS && !shape->projects && !network->clips &&
         !network->has_lengths && !network->records;
}

// A float32 sum drifts as it grows, so after this many chunks the parameters' gradients move into
// float64 totals, and start again from zero.
enum { TWI_RNN_CHUNKS_PER_TOTAL = 32 };

TWI_INLINE bool twi_rnn_needs_totals(const twi_rnn_shape *shape, int64_t size) {
  return size < 8 && shape->steps / TWI_RNN_CHUNKS_PER_TOTAL > twi_rnn_chunk_steps(shape);
}
