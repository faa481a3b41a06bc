// A tensor once it has been checked: what operators and kernels work on.
#pragma once

#include "base/dtype.h"

typedef struct twi_array {
  char *data;  // the first element
  const int64_t *shape;
  const int64_t *strides;  // in elements; NULL exactly when the array is row-major
  int64_t count;           // of elements
  tw_dtype dtype;          // TW_NO_DTYPE if the array is absent
  int32_t ndim;
  tw_device device;
} twi_array;

TWI_INLINE bool twi_is_present(const twi_array *array) { return array->dtype != TW_NO_DTYPE; }
TWI_INLINE int64_t twi_array_bytes(const twi_array *array) {
  return array->count * twi_dtype_size(array->dtype);
}

TWI_INLINE bool twi_is_aligned(const twi_array *array) {
  return !((uintptr_t)array->data & (uintptr_t)(twi_dtype_size(array->dtype) - 1));
}

// Row-major and aligned, so that a kernel can index it as a C array.
TWI_INLINE bool twi_is_dense(const twi_array *array) {
  return !array->strides && twi_is_aligned(array);
}

TWI_INLINE bool twi_same_device(tw_device a, tw_device b) {
  return a.type == b.type && a.id == b.id;
}

TWI_INLINE bool twi_same_shape(const int64_t *a, int32_t a_ndim, const int64_t *b, int32_t b_ndim) {
  if (a_ndim != b_ndim) return false;
  for (int32_t axis = 0; axis < a_ndim; axis++) {
    if (a[axis] != b[axis]) return false;
  }
  return true;
}

// False if a size is negative or the nonzero sizes multiply past 2^63 bytes, as in NumPy.
TWI_INLINE bool twi_count_elements(const int64_t *shape, int32_t ndim, tw_dtype dtype,
                                   int64_t *count) {
  int64_t product = 1, bytes;
  bool empty = false;
  for (int32_t axis = 0; axis < ndim; axis++) {
    if (TWI_UNLIKELY(shape[axis] <= 0)) {
      if (shape[axis] < 0) return false;
      empty = true;
    } else if (__builtin_mul_overflow(product, shape[axis], &product)) {
      return false;
    }
  }
  *count = empty ? 0 : product;
  return !__builtin_mul_overflow(product, twi_dtype_size(dtype), &bytes);
}

// Sets array->strides to NULL if they are row-major.
static inline void twi_array_simplify(twi_array *array) {
  int64_t expected = 1;
  for (int32_t axis = array->ndim - 1; axis >= 0 && array->count; axis--) {
    if (array->shape[axis] != 1 && array->strides[axis] != expected) return;
    expected *= array->shape[axis];
  }
  array->strides = NULL;
}

// Checks a caller's tensor. `subject` and `name` go into the error message.
tw_status twi_array_from_tensor(twi_array *array, const tw_tensor *tensor, bool needs_data,
                                const char *subject, const char *name);

// Tensors that twi_array_from_tensor has accepted, where there may be too many to convert at once.
typedef struct twi_tensors {
  const tw_tensor *items;
  int64_t count;
} twi_tensors;

TWI_INLINE twi_array twi_array_at(twi_tensors tensors, int64_t index) {
  const tw_tensor *tensor = &tensors.items[index];
  twi_array array = {(char *)((uintptr_t)tensor->data + tensor->byte_offset),
                     tensor->shape,
                     tensor->strides,
                     0,
                     tensor->dtype,
                     tensor->ndim,
                     tensor->device};
  twi_count_elements(array.shape, array.ndim, array.dtype, &array.count);
  if (array.strides) twi_array_simplify(&array);
  return array;
}

// A few moves beat the call to memcpy that the compiler would make of a plain loop.
TWI_INLINE void twi_copy_sizes(int64_t *target, const int64_t *source, int32_t count) {
  for (int32_t i = 0; i < count; i++) {
    target[i] = source[i];
    __asm__("");
  }
}

// Writes the strides of any array, row-major ones included.
void twi_array_strides(const twi_array *array, int64_t *strides);

// The strides with which `array` is a view of another `shape` of as many elements; false if only a
// copy can have that shape.
bool twi_reshaped_strides(const twi_array *array, const int64_t *shape, int32_t ndim,
                          int64_t *strides);

// The addresses from an array's lowest byte to one past its highest.
typedef struct twi_extent {
  uintptr_t low, high;
} twi_extent;

twi_extent twi_strided_extent(const twi_array *array);

TWI_INLINE twi_extent twi_array_extent(const twi_array *array) {
  if (array->strides) return twi_strided_extent(array);
  const uintptr_t low = (uintptr_t)array->data;
  return (twi_extent){low, low + (uintptr_t)twi_array_bytes(array)};
}

// May say true for interleaved arrays that share no byte.
TWI_INLINE bool twi_may_overlap(const twi_array *a, const twi_array *b) {
  if (!a->count || !b->count) return false;
  const twi_extent first = twi_array_extent(a), second = twi_array_extent(b);
  return first.low < second.high && second.low < first.high;
}

// Whether element i of one occupies the same bytes as element i of the other, for every i.
bool twi_same_layout(const twi_array *a, const twi_array *b);

// Whether two elements of a strided array may share memory, as those of a broadcast one do.
bool twi_may_overlap_itself(const twi_array *array);

// Whether `array` can be stretched to `shape` by NumPy's rules for assignment.
bool twi_broadcasts_to(const twi_array *array, const int64_t *shape, int32_t ndim);
