// How large an operator's declaration may be. The limits on a caller's input are in twinops.h.
#pragma once

enum {
  TWI_MAX_OPS = 256,
  TWI_MAX_ARGS = 32,
  TWI_MAX_INPUTS = 12,  // that are declared: a variadic one may be given any number of times
  TWI_MAX_OUTPUTS = 4,  // unless they are views
  TWI_MAX_PARAMS_BYTES = 256,
  TWI_MAX_STATE_BYTES = 1024,
};
