// A dense layer's arrays as matrices, on the CPU and on a GPU. Valid as C and as C++.
#pragma once

#include "base/array.h"
#include "math/matrix.h"

enum { X, WEIGHT, BIAS, OUTPUT_GRAD };

// x is (rows, features), and the weight (units, features).
typedef struct twi_dense_layer {
  int64_t rows, features, units;
  twi_matrix strides[2];  // of x and of the weight, without data; set only if they are not dense
  tw_dtype dtype;
  bool uses_dots;  // going forward, on the CPU
} twi_dense_layer;

// X or WEIGHT. An input that has been staged is dense, whatever its strides were.
TWI_INLINE twi_matrix twi_dense_input(const twi_dense_layer *layer, const twi_array *inputs,
                                      int32_t input) {
  if (!inputs[input].strides) return twi_row_major(inputs[input].data, layer->features);
  twi_matrix matrix = layer->strides[input];
  matrix.data = inputs[input].data;
  return matrix;
}
