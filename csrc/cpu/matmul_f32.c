#define REAL_BITS 32
#include "cpu/matmul.inc"
