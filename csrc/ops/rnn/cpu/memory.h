// Where the CPU's kernels keep packed weights and their working arrays. `size` is that of an
// element, in bytes.
#pragma once

#include "ops/rnn/cpu/schedule.h"
#include "ops/rnn/network.h"

// Adds `rows` of `row_bytes` to a block of *total bytes, and returns their offset.
TWI_INLINE int64_t twi_reserve(int64_t *total, int64_t rows, int64_t row_bytes) {
  const int64_t offset = *total, bytes = twi_mul_saturated(rows, row_bytes);
  *total = twi_add_saturated(offset, twi_pad_to_line(bytes));
  return offset;
}

TWI_INLINE int64_t twi_rnn_row_bytes(int64_t width, int64_t element_bytes) {
  return twi_pad_saturated(twi_mul_saturated(width, element_bytes), TWI_VECTOR_BYTES);
}

// One sequence's gate sums. An extra cache line keeps the rows of a tile in different cache sets.
TWI_INLINE int64_t twi_rnn_sums_row_bytes(const twi_rnn_shape *shape, int64_t size) {
  return twi_add_saturated(twi_padded_row_bytes(shape->gates, shape->hidden, size), TWI_CACHE_LINE);
}

// One direction of one layer, packed: offsets in bytes.
typedef struct twi_rnn_packing {
  int64_t input_bias, state_bias, state_weights, second_weights, input_weights, bytes;
} twi_rnn_packing;

TWI_INLINE twi_rnn_packing twi_rnn_lay_out_packing(const twi_rnn_shape *shape, int64_t layer,
                                                   int64_t size) {
  const int64_t row = twi_padded_row_bytes(shape->gates, shape->hidden, size);
  twi_rnn_packing at = {.bytes = 0};
  at.input_bias = twi_reserve(&at.bytes, 1, row);
  at.state_bias = twi_reserve(&at.bytes, 1, row);
  at.state_weights =
      twi_reserve(&at.bytes, shape->state,
                  twi_padded_row_bytes(twi_rnn_first_gates(shape), shape->hidden, size));
  at.second_weights = at.bytes;
  if (twi_rnn_has_second_product(shape)) {
    twi_reserve(&at.bytes, shape->hidden, twi_padded_row_bytes(1, shape->state, size));
  }
  at.input_weights = twi_reserve(&at.bytes, twi_rnn_input_width(shape, layer), row);
  return at;
}

TWI_INLINE int64_t twi_rnn_packed_bytes(const twi_rnn_shape *shape, int64_t size) {
  const int64_t later =
      twi_mul_saturated(shape->layers - 1, twi_rnn_lay_out_packing(shape, 1, size).bytes);
  return twi_mul_saturated(shape->directions,
                           twi_add_saturated(twi_rnn_lay_out_packing(shape, 0, size).bytes, later));
}

// Offsets into the scratch, in bytes. Unless the weights come packed, it starts with room to pack
// those of one direction of one layer.
typedef struct twi_rnn_forward_memory {
  int64_t from_input, hidden[2], cell, second_input;
  int64_t reverse;  // of a second copy of all the above, if the directions may run side by side
  int64_t spare_output, order, bytes;
  int64_t sums_row_bytes;  // with lengths, a row's input follows its sums
} twi_rnn_forward_memory;

TWI_INLINE twi_rnn_forward_memory twi_rnn_lay_out_forward(const twi_team *team,
                                                          const twi_rnn_network *network,
                                                          int64_t size, bool is_packed) {
  const twi_rnn_shape *shape = &network->shape;
  const bool may_be_tiny =
      twi_rnn_is_tiny(network, shape->layers > 1 ? 0 : shape->input, size, TWI_VECTOR_BYTES);
  const int64_t rows = shape->steps * shape->batch, batch = shape->batch;
  const int64_t hidden_bytes = twi_rnn_row_bytes(shape->hidden, size);
  const int64_t widest = twi_max(shape->input, twi_rnn_input_width(shape, shape->layers - 1));
  twi_rnn_forward_memory at;
  at.bytes = at.reverse = 0;
  at.sums_row_bytes = twi_add_saturated(twi_rnn_sums_row_bytes(shape, size),
                                        network->has_lengths ? twi_rnn_row_bytes(widest, size) : 0);
  if (!is_packed) {
    // Only what is read again and again is worth packing ahead: for a few rows, just the biases.
    const twi_rnn_packing packing = twi_rnn_lay_out_packing(shape, 0, size);
    at.bytes = rows <= TWI_FEW ? packing.state_weights : packing.input_weights;
    if (twi_rnn_has_several_chunks(shape) || may_be_tiny)
      at.bytes =
          twi_max(packing.bytes, twi_rnn_lay_out_packing(shape, shape->layers - 1, size).bytes);
  }
  const int64_t sums_rows = twi_rnn_reuses_sums(team, shape, size)
                                ? (int64_t)team->threads * TWI_RNN_CHUNK_ROWS
                                : twi_rnn_chunk_steps(shape) * batch;
  at.from_input = twi_reserve(&at.bytes, sums_rows, at.sums_row_bytes);
  at.hidden[0] = twi_reserve(&at.bytes, batch, hidden_bytes);
  at.hidden[1] = twi_reserve(&at.bytes, batch, hidden_bytes);
  at.cell = twi_reserve(&at.bytes, shape->mode == TW_RNN_LSTM ? batch : 0, hidden_bytes);
  at.second_input =
      twi_reserve(&at.bytes, twi_rnn_has_second_product(shape) ? batch : 0, hidden_bytes);
  if (twi_rnn_pairs_directions(team, shape, size) || (may_be_tiny && shape->directions == 2))
    at.reverse = twi_reserve(&at.bytes, 1, at.bytes);
  at.spare_output =
      twi_reserve(&at.bytes, shape->layers > 1 ? twi_rnn_output_count(shape) : 0, size);
  at.order = twi_reserve(&at.bytes, network->has_lengths ? batch : 0, sizeof(int64_t));
  return at;
}

// Offsets into the scratch, in bytes.
typedef struct twi_rnn_backward_memory {
  int64_t input_weights, state_weights, second_weights;  // packed
  int64_t hidden_grad, cell_grad, second_input_grad;     // for one step
  int64_t input_sums_grad, state_sums_grad;              // for one chunk, as are the next four
  int64_t inputs, previous, projected_grad, second_input;
  int64_t layer_grads[2], totals, product, bytes;
} twi_rnn_backward_memory;

TWI_INLINE twi_rnn_backward_memory twi_rnn_lay_out_backward(const twi_team *team,
                                                            const twi_rnn_network *network,
                                                            int64_t size) {
  const twi_rnn_shape *shape = &network->shape;
  const int64_t batch = shape->batch, rows = twi_rnn_chunk_steps(shape) * batch;
  const int64_t hidden_bytes = twi_rnn_row_bytes(shape->hidden, size);
  const int64_t second = twi_rnn_has_second_product(shape);
  const int64_t sums_bytes = twi_rnn_sums_row_bytes(shape, size);
  const int64_t widest = twi_max(shape->input, twi_rnn_input_width(shape, shape->layers - 1));
  twi_rnn_backward_memory at = {.bytes = 0};
  at.input_weights =
      twi_reserve(&at.bytes, twi_rnn_has_several_chunks(shape) ? shape->hidden * shape->gates : 0,
                  twi_padded_row_bytes(1, widest, size));
  at.state_weights = twi_reserve(&at.bytes, twi_rnn_first_gates(shape) * shape->hidden,
                                 twi_padded_row_bytes(1, shape->state, size));
  at.second_weights =
      twi_reserve(&at.bytes, second * shape->state, twi_padded_row_bytes(1, shape->hidden, size));
  at.hidden_grad = twi_reserve(&at.bytes, batch, hidden_bytes);
  at.cell_grad = twi_reserve(&at.bytes, batch, hidden_bytes);
  at.second_input_grad = twi_reserve(&at.bytes, second * batch, hidden_bytes);
  at.state_sums_grad = at.input_sums_grad = twi_reserve(&at.bytes, rows, sums_bytes);
  if (shape->mode == TW_RNN_GRU) at.state_sums_grad = twi_reserve(&at.bytes, rows, sums_bytes);
  at.inputs = twi_reserve(&at.bytes, network->has_lengths || network->dropout ? rows : 0,
                          twi_mul_saturated(widest, size));
  at.previous = twi_reserve(&at.bytes, rows, hidden_bytes);
  at.projected_grad = twi_reserve(&at.bytes, shape->projects * rows, hidden_bytes);
  at.second_input = twi_reserve(&at.bytes, second * rows, hidden_bytes);
  for (int i = 0; i < 2; i++) {
    at.layer_grads[i] =
        twi_reserve(&at.bytes, shape->layers > i + 1 ? twi_rnn_output_count(shape) : 0, size);
  }
  at.totals =
      twi_reserve(&at.bytes, twi_rnn_needs_totals(shape, size) ? twi_rnn_parameter_count(shape) : 0,
                  sizeof(double));
  at.product = twi_reserve(&at.bytes, 1, twi_product_scratch_bytes(team->threads, rows));
  return at;
}

// The step's state.
typedef struct twi_rnn_state {
  twi_rnn_network network;
  union {
    twi_rnn_forward_memory forward;
    twi_rnn_backward_memory backward;
  };
} twi_rnn_state;

// Fills twi_rnn_packed_bytes.
typedef tw_status twi_rnn_pack_kernel(twi_team *team, const twi_rnn_shape *shape,
                                      const void *parameters, char *packed);
TWI_DECLARE_REAL_KERNEL(twi_rnn_pack_kernel, twi_rnn_pack);
