#define REAL_BITS 64
#include "cpu/pooling.inc"
