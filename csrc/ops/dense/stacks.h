// Products of stacks of matrices, on the CPU and on a GPU. Valid as C and as C++.
#pragma once

#include "base/array.h"
#include "math/matrix.h"

enum { LEFT, RIGHT, PRODUCT_GRAD };

// A factor: matrices of (outer, inner) elements, where sums run along `inner`. Those are the
// array's last two axes, or if it is flipped the same in the other order. A vector has no outer
// axis.
typedef struct twi_stack {
  const twi_array *array;
  bool is_flipped;
} twi_stack;

// The sizes and strides of a product whose result is row-major, without the data.
typedef struct twi_stack_product {
  int64_t rows, inner, columns;
  twi_matrix left, right;
  int64_t rows_sharing;  // that meet one right matrix in a run, whatever the strides
  int32_t ndim;          // of the batch
} twi_stack_product;

TWI_INLINE int64_t twi_inner_size(twi_stack stack) {
  const twi_array *array = stack.array;
  return array->shape[array->ndim - 1 - (stack.is_flipped && array->ndim > 1)];
}

TWI_INLINE int64_t twi_outer_size(twi_stack stack) {
  const twi_array *array = stack.array;
  return array->ndim > 1 ? array->shape[array->ndim - 2 + stack.is_flipped] : 1;
}

// Of the axis that is `back` from the end, where the last is 1. One that is missing broadcasts.
TWI_INLINE int64_t twi_size_from_end(const twi_array *array, int32_t back) {
  return back <= array->ndim ? array->shape[array->ndim - back] : 1;
}

// The stride of that axis, or `if_single` if it has one element. Call it for each axis in turn,
// from the last: `row_major` starts at 1.
TWI_INLINE int64_t twi_next_stride(const twi_array *array, int32_t back, int64_t *row_major,
                                   int64_t if_single) {
  const int64_t size = twi_size_from_end(array, back), if_dense = *row_major;
  *row_major *= size;
  return size == 1 ? if_single : array->strides ? array->strides[array->ndim - back] : if_dense;
}

// As (outer, inner).
TWI_INLINE twi_matrix twi_first_matrix(twi_stack stack, int64_t *row_major) {
  twi_matrix matrix = {NULL, 0, 0};
  matrix.column_stride = twi_next_stride(stack.array, 1, row_major, 1);
  matrix.row_stride = twi_next_stride(stack.array, 2, row_major, 1);
  return stack.is_flipped && stack.array->ndim > 1 ? twi_transposed(matrix) : matrix;
}

// For a result that is not empty. The batch goes at the end of `axes`, and its start is returned.
// It has as few axes as the strides allow, and those that only add rows have become rows.
static inline twi_batch_axis *twi_describe_product(twi_stack_product *p, twi_stack left,
                                                   twi_stack right,
                                                   twi_batch_axis axes[TW_MAX_NDIM]) {
  int64_t left_count = 1, right_count = 1;
  p->rows = p->rows_sharing = twi_outer_size(left);
  p->inner = twi_inner_size(left);
  p->columns = twi_outer_size(right);
  p->left = twi_first_matrix(left, &left_count);
  p->right = twi_transposed(twi_first_matrix(right, &right_count));
  p->ndim = 0;
  twi_batch_axis *first = axes + TW_MAX_NDIM;
  int64_t results = p->rows * p->columns;
  bool shares_right = true;
  for (int32_t back = 3; back <= twi_max(left.array->ndim, right.array->ndim); back++) {
    const int64_t right_size = twi_size_from_end(right.array, back);
    const twi_batch_axis axis = {twi_max(twi_size_from_end(left.array, back), right_size),
                                 {twi_next_stride(left.array, back, &left_count, 0),
                                  twi_next_stride(right.array, back, &right_count, 0), 0, results}};
    results *= axis.size;
    if (axis.size == 1) continue;
    if ((shares_right &= right_size == 1)) p->rows_sharing *= axis.size;
    if (shares_right && !p->ndim && p->rows == 1) p->left.row_stride = axis.strides.left;
    if (shares_right && !p->ndim && axis.strides.left == p->rows * p->left.row_stride) {
      p->rows *= axis.size;
    } else if (p->ndim && axis.strides.left == first->size * first->strides.left &&
               axis.strides.right == first->size * first->strides.right) {
      first->size *= axis.size;
    } else {
      *--first = axis;
      p->ndim++;
    }
  }
  return first;
}

// ---- Gradients
//
// That of a factor is a product of the head and the other factor. Where the factor was broadcast,
// the sum also runs along those axes of the batch, which therefore join the inner axis.

// One of the two. Its arrays point into the struct.
typedef struct twi_gradient_factor {
  twi_array permuted;  // (the batch's kept axes, outer, the summed axes, inner)
  twi_array joined;    // the same elements, as (the kept axes, outer, inner)
  bool needs_copy;     // of `permuted` to scratch, where the caller must point `joined`
  int64_t shapes[2][TW_MAX_NDIM], strides[2][TW_MAX_NDIM];
} twi_gradient_factor;

// `head` is not empty, and has the most axes.
static inline void twi_join_summed_axes(twi_gradient_factor *f, twi_stack stack,
                                        const twi_array *head, const twi_array *gradient) {
  int64_t count = 1, summed_sizes[TW_MAX_NDIM], summed_strides[TW_MAX_NDIM];
  const twi_matrix matrix = twi_first_matrix(stack, &count);
  int64_t *shape = f->shapes[0], *strides = f->strides[0], inner = twi_inner_size(stack);
  int32_t kept = 0, summed = 0;
  for (int32_t back = 3; back <= head->ndim; back++) kept += twi_size_from_end(gradient, back) != 1;
  for (int32_t back = 3, next = kept; back <= head->ndim; back++) {
    const int64_t size = twi_size_from_end(stack.array, back),
                  stride = twi_next_stride(stack.array, back, &count, 0);
    if (twi_size_from_end(gradient, back) != 1) {
      next--;
      shape[next] = f->shapes[1][next] = size;
      strides[next] = stride;
    } else {
      inner *= summed_sizes[summed] = size;
      summed_strides[summed++] = stride;
    }
  }
  int32_t ndim = kept;
  shape[ndim] = f->shapes[1][kept] = twi_outer_size(stack);
  strides[ndim++] = matrix.row_stride;
  while (summed--) {
    shape[ndim] = summed_sizes[summed];
    strides[ndim++] = summed_strides[summed];
  }
  shape[ndim] = twi_inner_size(stack);
  strides[ndim++] = matrix.column_stride;
  f->shapes[1][kept + 1] = inner;

  f->permuted = f->joined = *stack.array;
  f->permuted.ndim = ndim;
  f->permuted.shape = shape;
  f->permuted.strides = strides;
  twi_array_simplify(&f->permuted);
  f->joined.ndim = kept + 2;
  f->joined.shape = f->shapes[1];
  // The summed axes and the inner one must step evenly.
  int64_t run = 1, step = 1;
  f->needs_copy = false;
  for (int32_t axis = ndim - 1; axis > kept; run *= shape[axis--]) {
    if (run == 1) step = strides[axis];
    f->needs_copy |= shape[axis] != 1 && strides[axis] != step * run;
  }
  twi_copy_sizes(f->strides[1], strides, kept + 1);
  f->strides[1][kept + 1] = step;
  f->joined.strides = f->needs_copy ? NULL : f->strides[1];
}

// Whether LEFT or RIGHT is flipped. A product without parameters transposes neither.
TWI_INLINE bool twi_is_flipped(const tw_batch_dot_params *params, int32_t input) {
  return input == LEFT ? params && params->transpose_a : !params || !params->transpose_b;
}

// The left and the right factor of the gradient of LEFT or RIGHT. Neither is flipped.
static inline void twi_find_gradient_factors(twi_gradient_factor factors[2],
                                             const tw_batch_dot_params *params,
                                             const twi_array *inputs, int32_t input) {
  const int32_t other = input == LEFT ? RIGHT : LEFT;
  const twi_array *head = &inputs[PRODUCT_GRAD];
  const twi_stack of_head = {head, input == RIGHT},
                  of_other = {&inputs[other], !twi_is_flipped(params, other)};
  const bool is_flipped = twi_is_flipped(params, input);
  twi_join_summed_axes(&factors[is_flipped], of_head, head, &inputs[input]);
  twi_join_summed_axes(&factors[!is_flipped], of_other, head, &inputs[input]);
}
