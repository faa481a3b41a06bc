// The pooling kernels for float32 and the half floats.
#include "cpu/shuffle.h"

typedef float real;
typedef vf32 vreal;
typedef vi32 vmask;
#define REAL_DTYPE TW_FLOAT32
#define POOLING_KERNEL twi_cpu_pooling_f32

#include "cpu/pooling.inc"
