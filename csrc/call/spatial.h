// The arguments of layers that slide a window over 1 to 3 spatial axes.
#pragma once

#include "call/infer.h"

#define TWI_LAYOUT_CHOICES "NCW NCHW NCDHW NWC NHWC NDHWC"

// `least` is 0 or 1.
static inline tw_status twi_check_at_least(const twi_call *call, const char *name,
                                           const tw_ints *ints, int64_t least) {
  const int64_t *values = twi_ints_values(ints);
  for (int64_t i = 0; i < twi_ints_count(ints); i++) {
    if (TWI_UNLIKELY(values[i] < least)) {
      return TWI_FAIL(call, TW_VALUE_ERROR, "%s must %s, got %s", name,
                      least ? "be positive" : "not be negative", twi_ints_text(*ints).text);
    }
  }
  return TW_OK;
}

// In these two, the data is the call's first input.
static inline tw_status twi_check_spatial_rank(const twi_call *call, int32_t layout) {
  static const char *const names[] = {"NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"};
  const twi_array *data = &call->inputs[0];
  if (data->ndim < 3 || data->ndim > 5) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "data must have 3, 4 or 5 dimensions, got shape %s",
                    twi_shape_text(data->shape, data->ndim).text);
  }
  if (layout == TW_NO_CHOICE || layout % 3 + 3 == data->ndim) return TW_OK;
  return TWI_FAIL(call, TW_VALUE_ERROR, "layout='%s' does not fit data of shape %s", names[layout],
                  twi_shape_text(data->shape, data->ndim).text);
}

// A list must have an entry for each spatial axis. An empty one is the default, as in MXNet.
static inline tw_status twi_check_entry_count(const twi_call *call, const char *name,
                                              const tw_ints *ints) {
  const twi_array *data = &call->inputs[0];
  const int32_t rank = data->ndim - 2;
  if (ints->count <= 0 || ints->count == rank) return TW_OK;
  return TWI_FAIL(call, TW_VALUE_ERROR, "%s must have %d entr%s for data of shape %s, got %s", name,
                  rank, rank == 1 ? "y" : "ies", twi_shape_text(data->shape, data->ndim).text,
                  twi_ints_text(*ints).text);
}

// A bare integer serves every axis.
TWI_INLINE int64_t twi_entry(const tw_ints *ints, int32_t axis, int64_t otherwise) {
  return ints->count > 0                 ? ints->values[axis]
         : ints->count == TW_INTS_SINGLE ? ints->single
                                         : otherwise;
}
