// Assertions for the C tests. The first failure ends the program.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "twinops.h"

#define CHECK(condition)                                                               \
  do {                                                                                 \
    if (!(condition)) {                                                                \
      fprintf(stderr, "%s:%d: failed on %s: %s\nlast error: %s\n", __FILE__, __LINE__, \
              tw_get_isa(), #condition, tw_error_message());                           \
      abort();                                                                         \
    }                                                                                  \
  } while (0)

#define CHECK_OK(call) CHECK((call) == TW_OK)
#define CHECK_FAILS(call, kind, fragment) \
  CHECK((call) == (kind) && tw_error_kind() == (kind) && strstr(tw_error_message(), fragment))

// Runs the statement that follows once on each instruction set that this processor has.
#define FOR_EACH_ISA \
  for (int32_t isa_ = 0; tw_isa_at(isa_) && tw_set_isa(tw_isa_at(isa_)) == TW_OK; isa_++)

// SHAPE(2, 3) is the `ndim, shape` pair of tw_cpu_tensor.
#define SHAPE(...) \
  (int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (const int64_t[]) { __VA_ARGS__ }
