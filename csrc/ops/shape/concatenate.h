// Where each input of a concatenation goes, for every back end. Valid as C and as C++.
#pragma once

#include "base/array.h"

// The part of `whole`, from position `start` of `axis`, that has the shape of `input`. It borrows
// `strides`, which are the whole's.
TWI_INLINE twi_array twi_place_of(const twi_array *input, const twi_array *whole,
                                  const int64_t *strides, int32_t axis, int64_t start) {
  twi_array place = *whole;
  place.data += start * strides[axis] * twi_dtype_size(whole->dtype);
  place.shape = input->shape;
  place.strides = strides;
  place.count = input->count;
  twi_array_simplify(&place);
  return place;
}
