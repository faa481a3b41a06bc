// What the operators that take indices share.
#pragma once

#include "call/infer.h"
#include "ops/indexing/cpu/indexing.h"

// An element of a dense array in host memory, for an error message.
TWI_COLD twi_text twi_element_text(const twi_array *array, int64_t element);

// The axis for twi_describe_along that is all of the table, in row-major order.
enum { TWI_FLATTENED = -1 };

// Starts the state, for an operator that selects `count` elements from each line of input `table`,
// with `total` indices. Kernels then read most strided tables where they lie.
twi_along *twi_describe_along(twi_call *call, int32_t table, int32_t axis, int64_t count,
                              int64_t total);

// For the `check_data` of such an operator.
tw_status twi_check_along(twi_run *run, int32_t indices);

// The gradient of such an operator whose lines each have indices of their own.
tw_status twi_put_head(twi_run *run, int32_t indices, int32_t head);
