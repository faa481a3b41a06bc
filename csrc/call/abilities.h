// What a kernel copes with by itself. For the rest, a step goes through temporary arrays, so a
// kernel with no abilities sees only dense inputs and dense outputs of their own, and overwrites.
// Valid as C and as C++.
#pragma once

enum {
  TWI_WRITES_ANY_STRIDES = 1,  // and any alignment
  TWI_ADDS = 2,                // its request may be TW_REQ_ADD
  TWI_IN_PLACE = 4,            // an input may have exactly the layout of an output
  TWI_CROSSES_DEVICES = 8,     // it copies its last input, which may be on another device
  TWI_ACTIVATES = 64,          // it applies step->activation to its one output

  // Two needs, beside the abilities.
  TWI_HALVES_AS_FLOAT32 = 16,  // half floats must reach it, and leave it, as float32
  TWI_GPU_SCRATCH = 32,        // binding must run its launcher once, to measure its scratch
};
