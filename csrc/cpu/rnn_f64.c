#define REAL_BITS 64
#include "cpu/rnn_backward.inc"
#include "cpu/rnn_forward.inc"
