// Large results reuse the memory of those that were dropped. malloc gives blocks of this size back
// to the system at once, and faulting new pages in takes longer than most kernels do.
#pragma once

#include "descriptor.h"

namespace twinops {

constexpr int64_t kLargeResultBytes = 32 << 20;

// Reads TWINOPS_REUSE_MB. Returns false with an exception set.
bool start_reusing_memory();

// As PyArray_Empty. It takes the reference to `dtype`.
PyObject *new_large_array(int ndim, const npy_intp *shape, PyArray_Descr *dtype);

}  // namespace twinops
