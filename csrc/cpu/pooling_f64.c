// The pooling kernels for float64.
#include "cpu/shuffle.h"

typedef double real;
typedef vf64 vreal;
typedef vi64 vmask;
#define REAL_DTYPE TW_FLOAT64
#define POOLING_KERNEL twi_cpu_pooling_f64

#include "cpu/pooling.inc"
