// What the activations' kernels share, on both devices. Valid as C and as C++.
#pragma once

#include "base/array.h"

// X(name, the result, the gradient), in `x`, `slope` and `head`. The first seven are in the order
// of the TW_ACT_ constants, and the rest in that of TW_LEAKY_, whose last is LEAKY with many
// slopes.
#define TWI_ACTIVATIONS(X)                                                   \
  X(RELU, twi_relu(x), twi_relu_backward(x, head))                           \
  X(SIGMOID, twi_sigmoid(x), twi_sigmoid_backward(x, head))                  \
  X(LOG_SIGMOID, -twi_softrelu(-x), twi_sigmoid(-x) * head)                  \
  X(TANH, twi_tanh(x), twi_tanh_backward(x, head))                           \
  X(SOFTRELU, twi_softrelu(x), twi_sigmoid(x) * head)                        \
  X(SOFTSIGN, twi_softsign(x), twi_softsign_derivative(x) * head)            \
  X(MISH, twi_mish(x), twi_mish_derivative(x) * head)                        \
  X(LEAKY, twi_leaky(x, slope), v_where(x > 0, head, (slope * head)))        \
  X(ELU, twi_elu(x, slope), twi_elu_derivative(x, slope) * head)             \
  X(SELU, twi_elu(x, v_constant(SELU_ALPHA)) * (real)SELU_SCALE,             \
    twi_elu_derivative(x, v_constant(SELU_ALPHA)) * (real)SELU_SCALE * head) \
  X(GELU, twi_gelu(x), twi_gelu_derivative(x) * head)

#define TWI_ACTIVATION_ID(name, ...) TWI_ACT_##name,
enum { TWI_ACTIVATIONS(TWI_ACTIVATION_ID) TWI_ACT_PRELU };

// The gradients of these two take the forward result as `x`, which spares them an exponential.
TWI_INLINE bool twi_gradient_reads_output(int32_t type) {
  return type == TWI_ACT_SIGMOID || type == TWI_ACT_TANH;
}

typedef struct twi_activating {
  int32_t type;    // a TWI_ACT_
  tw_dtype dtype;  // to compute in
  double slope;
  bool gamma_is_trailing;            // whether NumPy would broadcast it alike
  int64_t gamma_shape[TW_MAX_NDIM];  // for TWI_ACT_PRELU, with the rank of the data
} twi_activating;

// `gamma` or its gradient, both row-major, as an array that broadcasts to the data.
TWI_INLINE twi_array twi_along_channels(const twi_activating *state, twi_array gamma,
                                        const twi_array *data) {
  gamma.shape = state->gamma_shape;
  gamma.ndim = data->ndim;
  return gamma;
}
