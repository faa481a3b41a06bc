// What binding works out for batch_norm and layer_norm. Valid as C and as C++.
#pragma once

#include "math/lines.h"

// The inputs, of which layer_norm has no running ones. A gradient's heads follow them, one for each
// forward output: the result, the mean, and the deviation or its inverse.
enum { X, GAMMA, BETA, RUNNING_MEAN, RUNNING_VAR };
enum { RESULT, MEAN, SPREAD };
enum { LAYER_NORM_HEADS = BETA + 1, BATCH_NORM_HEADS = RUNNING_VAR + 1 };

typedef struct twi_norm {
  twi_lines lines;  // along `axis`
  double eps;
  // For batch_norm: whether the statistics are the batch's, and not the running ones.
  bool measures;
  // For layer_norm's gradient on the CPU: the parts of the data that sum the parameters' gradients
  // apart, each into 2 * lines.length doubles at the start of the scratch.
  int64_t slices;
  // For a gradient on the CPU with no head for the result: where the scratch has room for zeros.
  int64_t zeros_offset;
} twi_norm;
