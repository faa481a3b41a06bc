// fully_connected and its gradients, as matrix products.
#include "call/step.h"
#include "cpu/dots.h"
#include "cpu/matmul.h"
#include "cpu/real.h"
#include "cpu/reduce.h"
#include "ops/dense/layer.h"

// Units [begin, end) with a dense weight of half floats, in the order of TWI_DOTS.
static void multiply_by_halves(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const twi_run *run = argument;
  const twi_dense_layer *layer = TWI_STATE_OF(run, twi_dense_layer);
  const int64_t features = layer->features;
  const real *bias = (const real *)run->inputs[BIAS].data;
  for (int64_t unit = begin; unit < end; unit += LANES) {
    const int64_t count = twi_min(end - unit, LANES);
    for (int64_t row = 0; row < layer->rows; row++) {
      vreal sums = bias ? load_up_to(bias + unit, count) : (vreal){0};
      for (int64_t k = 0; k < features; k += DOT_BLOCK_INNER) {
        const real *x = (const real *)run->inputs[X].data + row * features + k;
        const char *weight = run->inputs[WEIGHT].data + 2 * (unit * features + k);
        const int64_t inner = twi_min(features - k, DOT_BLOCK_INNER);
        sums += run->inputs[WEIGHT].dtype == TW_FLOAT16
                    ? dot_columns(x, weight, TW_FLOAT16, features, count, inner)
                    : dot_columns(x, weight, TW_BFLOAT16, features, count, inner);
      }
      store_up_to((real *)run->outputs[0].data + row * layer->units + unit, sums, count);
    }
  }
}

tw_status FOR_REAL(twi_cpu_fully_connected)(twi_run *run) {
  const twi_dense_layer *layer = TWI_STATE_OF(run, twi_dense_layer);
  const void *packed = run->step->packed;
  if (REAL_BITS == 32 && twi_is_half(run->step->input_dtypes[WEIGHT])) {
    const int64_t work = twi_product_work(layer->rows, layer->features * LANES * REAL_BYTES);
    return twi_parallel_for(&run->team, layer->units, (TWI_LEAST_TASK_WORK / work + 1) * LANES,
                            multiply_by_halves, run);
  }
  const twi_matrix weight =
      packed ? (twi_matrix){.data = packed} : twi_dense_input(layer, run->inputs, WEIGHT);
  const twi_factor_form form = packed ? TWI_PACKED : layer->uses_dots ? TWI_DOTS : TWI_STRIDED;
  const twi_product product = {
      .rows = layer->rows,
      .left = twi_dense_input(layer, run->inputs, X),
      .right = {twi_transposed(weight), layer->features, layer->units, 1, form},
      .bias = twi_repeated_row(run->inputs[BIAS].data),
      .result = twi_row_major(run->outputs[0].data, layer->units),
      .scratch = run->step->scratch_bytes ? run->scratch : NULL,
      .activation = run->step->activation};
  return FOR_REAL(twi_multiply)(&run->team, &product);
}

// The gradient of X or of WEIGHT: `head`, which is (rows, inner), times the other of the two.
static tw_status find_gradient(twi_run *run, int32_t input, twi_matrix head, int64_t rows,
                               int64_t inner, twi_factor_form form) {
  const twi_dense_layer *layer = TWI_STATE_OF(run, twi_dense_layer);
  if (!run->outputs[input].count) return TW_OK;
  const twi_matrix other = twi_dense_input(layer, run->inputs, input == X ? WEIGHT : X);
  const twi_product product = {.rows = rows,
                               .left = head,
                               .right = {other, inner, layer->features, 1, form},
                               .result = twi_row_major(run->outputs[input].data, layer->features),
                               .scratch = run->scratch,
                               .adds = run->req == TW_REQ_ADD};
  return FOR_REAL(twi_multiply)(&run->team, &product);
}

// A gradient that is not wanted is absent, and so has no elements.
tw_status FOR_REAL(twi_cpu_fully_connected_backward)(twi_run *run) {
  const twi_dense_layer *layer = TWI_STATE_OF(run, twi_dense_layer);
  const twi_array *output_grad = &run->inputs[OUTPUT_GRAD], *grads = run->outputs;
  if (!output_grad->count) {
    for (int i = X; i <= BIAS; i++) {
      if (grads[i].count) TWI_TRY(twi_copy_or_clear(run, &grads[i], NULL));
    }
    return TW_OK;
  }
  const twi_matrix head = twi_row_major(output_grad->data, layer->units);
  TWI_TRY(find_gradient(run, X, head, layer->rows, layer->units,
                        layer->features <= TWI_FEW ? TWI_DOTS : TWI_STRIDED));
  TWI_TRY(find_gradient(run, WEIGHT, twi_transposed(head), layer->units, layer->rows, TWI_STRIDED));
  if (!grads[BIAS].count) return TW_OK;
  // One row is its own sum, and a copy takes far less time to set up.
  if (layer->rows == 1) {
    twi_array row = grads[BIAS];
    row.data = output_grad->data;
    return twi_copy_or_clear(run, &grads[BIAS], &row);
  }
  return TWI_ISA(twi_cpu_reduce)(&run->team, TWI_REDUCE_SUM, NULL,
                                 (twi_array[]){grads[BIAS], *output_grad}, run->req);
}
