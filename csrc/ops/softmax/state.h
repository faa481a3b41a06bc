// What binding works out for the four kinds of softmax. Valid as C and as C++.
#pragma once

#include "math/lines.h"

// The inputs. LIMIT is `length` or `mask`, and the last two are the gradient's alone.
enum { DATA, LIMIT, OUTPUT, OUTPUT_GRAD };

typedef struct twi_softmax {
  twi_lines lines;
  double scale;  // 1 / temperature
  bool is_log;
  bool has_mask;  // if it has fewer elements than the data, it is first broadcast into the scratch
} twi_softmax;
