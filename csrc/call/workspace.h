// What surrounds the one run of an eager call: its temporary memory, the notice to the host of a
// long run, and on a GPU the profiler's timer.
#pragma once

#include "base/memory.h"
#include "call/call.h"

// About four microseconds: below it, releasing a host's lock would cost more than it frees.
enum { TWI_LONG_RUN_WORK = 1 << 15 };

// The caller's workspace, else the stack if it is small, else the heap.
typedef struct twi_workspace {
  char *memory, *allocated;
  void *timer;
  _Alignas(TWI_CACHE_LINE) char small[16384];
} twi_workspace;

// Finds `bytes` at a cache line in the context's workspace.
tw_status twi_borrow_workspace(const tw_context *context, const char *subject, int64_t bytes,
                               char **memory);

// After success, call twi_close_workspace.
tw_status twi_open_workspace(twi_call *call, twi_workspace *workspace, int64_t bytes, int64_t work);

// Passes on the run's status, or its own failure.
tw_status twi_close_workspace(twi_call *call, twi_workspace *workspace, tw_status status);

// What a caller must supply for a run to get `bytes` at a cache line.
TWI_INLINE int64_t twi_with_alignment_slack(int64_t bytes) {
  return bytes ? twi_add_saturated(bytes, TWI_CACHE_LINE - 1) : 0;
}
