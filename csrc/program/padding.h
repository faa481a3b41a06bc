// The parameters that several passes read: those of `_pad`, and a convolution's layout.
#pragma once

#include "call/infer.h"
#include "program/graph.h"

typedef struct twi_borders {
  const int64_t *before, *after;
  uint64_t bits;  // of the element that fills it
} twi_borders;

static inline bool twi_is_constant_padding(const twi_node *node, twi_borders *padding) {
  if (!twi_is_op(node, "_pad") || !twi_is_choice(node, "mode", "constant")) return false;
  const twi_array *array = &node->inputs[0].array;
  const tw_ints *widths = twi_field(node, "pad_width");
  const tw_scalar *fill = twi_field(node, "constant_values");
  if (!array->ndim) return false;
  *padding = (twi_borders){widths->values, widths->values + array->ndim,
                           twi_scalar_bits(*fill, array->dtype)};
  return true;
}

TWI_INLINE bool twi_has_channels_last(const twi_node *convolution) {
  return *(const int32_t *)twi_field(convolution, "layout") >= TW_NWC;
}
