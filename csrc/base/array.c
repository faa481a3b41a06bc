#include "base/array.h"

#include "base/error.h"

tw_tensor tw_cpu_tensor(void *data, tw_dtype dtype, int32_t ndim, const int64_t *shape) {
  return (tw_tensor){
      .data = data, .device = {TW_CPU, 0}, .ndim = ndim, .dtype = dtype, .shape = shape};
}

static bool span_fits(const twi_array *array) {
  int64_t span = 1;
  for (int32_t axis = 0; axis < array->ndim; axis++) {
    if (array->shape[axis] == 1) continue;
    if (array->strides[axis] == INT64_MIN) return false;
    span = twi_add_saturated(span,
                             twi_mul_saturated(twi_abs(array->strides[axis]), array->shape[axis]));
  }
  return twi_mul_saturated(span, twi_dtype_size(array->dtype)) < INT64_MAX;
}

tw_status twi_array_from_tensor(twi_array *array, const tw_tensor *tensor, bool needs_data,
                                const char *subject, const char *name) {
  if (!twi_dtype_is_known(tensor->dtype)) {
    return twi_error(TW_TYPE_ERROR, subject,
                     "%s has an unsupported dtype (DLPack code %d, %d bits, %d lanes)", name,
                     twi_dtype_code(tensor->dtype), twi_dtype_bits(tensor->dtype),
                     (int)(tensor->dtype >> 16));
  }
  if ((uint32_t)tensor->ndim > TW_MAX_NDIM) {
    return twi_error(TW_VALUE_ERROR, subject, "%s must have 0 to %d dimensions, got %d", name,
                     TW_MAX_NDIM, tensor->ndim);
  }
  if (tensor->ndim && !tensor->shape)
    return twi_error(TW_VALUE_ERROR, subject, "%s has a NULL shape", name);
  array->data = (char *)((uintptr_t)tensor->data + tensor->byte_offset);
  array->shape = tensor->shape;
  array->strides = tensor->strides;
  array->dtype = tensor->dtype;
  array->ndim = tensor->ndim;
  array->device = tensor->device;
  if (!twi_count_elements(array->shape, array->ndim, array->dtype, &array->count)) {
    return twi_error(TW_VALUE_ERROR, subject, "%s has an impossible shape, %s", name,
                     twi_shape_text(array->shape, array->ndim).text);
  }
  if (TWI_UNLIKELY(!tensor->data) && array->count && needs_data) {
    return twi_error(TW_VALUE_ERROR, subject, "%s has NULL data", name);
  }
  if (array->strides) twi_array_simplify(array);
  if (array->strides && !span_fits(array)) {
    return twi_error(TW_VALUE_ERROR, subject, "%s has impossible strides, %s", name,
                     twi_shape_text(array->strides, array->ndim).text);
  }
  return TW_OK;
}

void twi_array_strides(const twi_array *array, int64_t *strides) {
  int64_t row_major = 1;
  for (int32_t axis = array->ndim - 1; axis >= 0; axis--) {
    // The stride of an axis of size 1 is unchecked, so it must not reach any arithmetic.
    strides[axis] = array->strides && array->shape[axis] != 1 ? array->strides[axis] : row_major;
    row_major *= array->shape[axis];
  }
}

twi_extent twi_strided_extent(const twi_array *array) {
  const int64_t size = twi_dtype_size(array->dtype);
  twi_extent extent = {(uintptr_t)array->data, (uintptr_t)array->data + (uintptr_t)size};
  for (int32_t axis = 0; axis < array->ndim; axis++) {
    const int64_t reach = (array->shape[axis] - 1) * array->strides[axis] * size;
    *(reach < 0 ? &extent.low : &extent.high) += (uintptr_t)reach;
  }
  return extent;
}

bool twi_same_layout(const twi_array *a, const twi_array *b) {
  if (a->data != b->data || twi_dtype_size(a->dtype) != twi_dtype_size(b->dtype)) return false;
  if (!twi_same_shape(a->shape, a->ndim, b->shape, b->ndim)) return false;
  if (!a->strides || !b->strides) return a->strides == b->strides;
  for (int32_t axis = 0; axis < a->ndim; axis++) {
    if (a->shape[axis] != 1 && a->strides[axis] != b->strides[axis]) return false;
  }
  return true;
}

// Every slice or transpose of a dense array passes: each stride clears all the smaller ones.
bool twi_may_overlap_itself(const twi_array *array) {
  for (int32_t axis = 0; axis < array->ndim; axis++) {
    if (array->shape[axis] == 1) continue;
    const int64_t stride = twi_abs(array->strides[axis]);
    int64_t inner_reach = 0;
    for (int32_t other = 0; other < array->ndim; other++) {
      if (other == axis || array->shape[other] == 1) continue;
      const int64_t other_stride = twi_abs(array->strides[other]);
      if (other_stride <= stride) inner_reach += other_stride * (array->shape[other] - 1);
    }
    if (stride <= inner_reach) return true;
  }
  return false;
}

bool twi_broadcasts_to(const twi_array *array, const int64_t *shape, int32_t ndim) {
  for (int32_t axis = 0; axis < array->ndim; axis++) {
    const int32_t target = axis + ndim - array->ndim;
    if (array->shape[axis] != 1 && (target < 0 || array->shape[axis] != shape[target]))
      return false;
  }
  return true;
}

bool twi_reshaped_strides(const twi_array *array, const int64_t *shape, int32_t ndim,
                          int64_t *strides) {
  // From the last axis on: `left` elements, `stride` apart, are still to be dealt to new axes.
  int64_t left = array->strides ? 1 : array->count, stride = 1;
  int32_t old = array->strides ? array->ndim : 0;
  for (int32_t axis = ndim - 1; axis >= 0; axis--) {
    const int64_t size = twi_max(shape[axis], 1);
    while (left % size && old-- > 0) {
      if (array->shape[old] == 1) continue;
      if (left == 1) stride = array->strides[old];
      if (array->strides[old] != twi_mul_saturated(stride, left)) return false;
      left *= array->shape[old];
    }
    strides[axis] = stride;
    stride = twi_mul_saturated(stride, size);
    left /= size;
  }
  return true;
}
