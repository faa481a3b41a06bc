#pragma once

#include "call/infer.h"
#include "ops/pooling/window.h"

// The checks that need only the parameters.
tw_status twi_check_pooling(twi_call *call);

// Fills in the geometry, the pooled shape and the number of its elements.
tw_status twi_describe_pooling(twi_call *call, twi_pooling *pooling, int64_t *shape,
                               int64_t *count);
