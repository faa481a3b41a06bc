#define REAL_BITS 32
#include "cpu/rnn_backward.inc"
#include "cpu/rnn_forward.inc"
