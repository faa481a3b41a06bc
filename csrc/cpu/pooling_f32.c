// The pooling kernels for float32 and the half floats.
#define REAL_BITS 32
#include "cpu/pooling.inc"
