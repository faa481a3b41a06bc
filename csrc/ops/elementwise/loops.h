// The CPU's loops over the functions of math/elementwise.h. Their `params` is the twi_formula.
#pragma once

#include "call/step.h"
#include "cpu/map.h"
#include "math/elementwise.h"

// The loop that takes a vector of inputs of `dtype` at a time, or NULL if there is none.
typedef twi_map_fn *twi_loop_finder(twi_function function, tw_dtype dtype);
TWI_DECLARE_REAL_KERNEL(twi_loop_finder, twi_vector_loop);  // for dtypes as wide as that float
typedef twi_map_fn *twi_logic_finder(twi_function function);
TWI_DECLARE_KERNEL(twi_logic_finder, twi_logic_loop);

// For the other functions of integers, an element at a time.
twi_map_fn twi_integer_loop;

TWI_DECLARE_KERNEL(twi_kernel, twi_cpu_elementwise);
TWI_DECLARE_KERNEL(twi_kernel, twi_cpu_check_exponents);
