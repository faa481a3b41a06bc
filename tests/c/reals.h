// Float tensors in blocks of exactly their size, so that the sanitizer sees any access past them.
#pragma once

#include <math.h>
#include <stdbool.h>

#include "check.h"

static inline int64_t count_of(const tw_tensor *t) {
  int64_t count = t->dtype != TW_NO_DTYPE;
  for (int32_t axis = 0; axis < t->ndim; axis++) count *= t->shape[axis];
  return count;
}

static inline size_t bytes_of(const tw_tensor *t) {
  return (size_t)count_of(t) * (t->dtype == TW_FLOAT32 ? 4 : 8);
}

static inline double get(const tw_tensor *t, int64_t i) {
  return t->dtype == TW_FLOAT32 ? ((float *)t->data)[i] : ((double *)t->data)[i];
}

static inline void set(const tw_tensor *t, int64_t i, double value) {
  if (t->dtype == TW_FLOAT32) {
    ((float *)t->data)[i] = (float)value;
  } else {
    ((double *)t->data)[i] = value;
  }
}

// Values within `scale` of zero, which depend only on `seed` and fit a float. An empty tensor has
// no memory at all.
static inline tw_tensor make_reals(tw_dtype dtype, int32_t ndim, const int64_t *shape, double scale,
                                   uint32_t seed) {
  const size_t shape_bytes = (size_t)ndim * sizeof *shape;
  tw_tensor t = tw_cpu_tensor(NULL, dtype, ndim, memcpy(malloc(shape_bytes), shape, shape_bytes));
  if (count_of(&t)) t.data = malloc(bytes_of(&t));
  for (int64_t i = 0; i < count_of(&t); i++) {
    seed = seed * 1664525 + 1013904223;
    set(&t, i, (float)(scale * ((seed >> 8) * 0x1p-23 - 1)));
  }
  return t;
}

static inline tw_tensor make_like(const tw_tensor *t, uint32_t seed) {
  return t->dtype ? make_reals(t->dtype, t->ndim, t->shape, 1, seed) : *t;
}

static inline void free_reals(const tw_tensor *tensors, int count) {
  for (int i = 0; i < count; i++) {
    free(tensors[i].data);
    free((void *)tensors[i].shape);
  }
}

static inline bool is_close(tw_dtype dtype, double actual, double expected) {
  return fabs(actual - expected) <= (dtype == TW_FLOAT32 ? 1e-4 : 1e-12) * (1 + fabs(expected));
}

static inline bool all_close(const tw_tensor *actual, const tw_tensor *expected) {
  for (int64_t i = 0; i < count_of(expected); i++) {
    if (!is_close(actual->dtype, get(actual, i), get(expected, i))) return false;
  }
  return true;
}
