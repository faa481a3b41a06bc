// The profiler's hooks around a run. When it is off they cost a load and a predicted branch each.
#pragma once

#include "base/lock.h"
#include "call/call.h"

extern _Atomic uint32_t twi_profiling;
extern twi_lock twi_profiler_lock;

void twi_profiler_in_child(void);

TWI_COLD void twi_profile_record(int64_t started, const twi_call *call);

// A program's step counts under its operator, and in totals of its `own`.
TWI_COLD void twi_profile_step(int64_t started, const tw_op *op, int64_t workspace_bytes,
                               tw_profile_totals *own);
tw_profile_totals twi_take_totals(tw_profile_totals *sum, bool resets);

// The time, or 0 when the profiler is off.
TWI_INLINE int64_t twi_profile_start(void) {
  return TWI_UNLIKELY(atomic_load_explicit(&twi_profiling, memory_order_relaxed)) ? twi_now_ns()
                                                                                  : 0;
}

TWI_INLINE tw_status twi_profile_end(int64_t started, const twi_call *call, tw_status status) {
  if (TWI_UNLIKELY(started) && status == TW_OK) twi_profile_record(started, call);
  return status;
}
