#include "call/profiler.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "call/library.h"

_Atomic uint32_t twi_profiling;

twi_lock twi_profiler_lock;
static tw_profile_totals totals[TWI_MAX_OPS];

// A ring, which exists while events are being recorded or are waiting to be taken.
static struct {
  tw_profile_event *events;
  int64_t first, count, dropped;
} ring;

static _Thread_local int64_t thread_id;

static int64_t this_thread(void) {
#ifdef SYS_gettid
  if (!thread_id) thread_id = syscall(SYS_gettid);
#else
  if (!thread_id) thread_id = (int64_t)(uintptr_t)pthread_self();
#endif
  return thread_id;
}

static void add_to_totals(tw_profile_totals *sum, int64_t duration, int64_t workspace_bytes) {
  sum->min_ns = sum->count++ ? twi_min(sum->min_ns, duration) : duration;
  sum->max_ns = twi_max(sum->max_ns, duration);
  sum->total_ns += duration;
  sum->max_workspace_bytes = twi_max(sum->max_workspace_bytes, workspace_bytes);
}

static void record(int64_t started, int64_t duration, const tw_op *op, int64_t workspace_bytes,
                   tw_profile_totals *own) {
  // The table's own entry, since a plan's copy may be freed before the event is read.
  const tw_profile_event event = {tw_op_at(op->index), started, duration, this_thread()};
  twi_acquire(&twi_profiler_lock);
  const uint32_t what = twi_profiling;
  if (what & TW_PROFILE_TOTALS) {
    add_to_totals(&totals[op->index], duration, workspace_bytes);
    if (own) add_to_totals(own, duration, workspace_bytes);
  }
  if ((what & TW_PROFILE_EVENTS) && ring.count == TW_MAX_PROFILE_EVENTS) {
    ring.dropped++;
  } else if (what & TW_PROFILE_EVENTS) {
    ring.events[(ring.first + ring.count++) % TW_MAX_PROFILE_EVENTS] = event;
  }
  twi_release(&twi_profiler_lock);
}

void twi_profile_record(int64_t started, const twi_call *call) {
  const int64_t duration = call->gpu_ns ? call->gpu_ns : twi_now_ns() - started;
  record(started, duration, call->op, call->workspace_bytes, NULL);
}

void twi_profile_step(int64_t started, const tw_op *op, int64_t workspace_bytes,
                      tw_profile_totals *own) {
  record(started, twi_now_ns() - started, op, workspace_bytes, own);
}

// With the lock held. Returns the memory to free once it is released.
static void *retire_idle_ring(void) {
  if (ring.count) return NULL;
  ring.first = 0;  // so that a ring which is emptied often touches few pages
  if (twi_profiling & TW_PROFILE_EVENTS) return NULL;
  void *memory = ring.events;
  ring.events = NULL;
  return memory;
}

tw_status tw_profiler_set(uint32_t what) {
  TWI_TRY(twi_ready());
  if (what > (TW_PROFILE_TOTALS | TW_PROFILE_EVENTS)) {
    return twi_error(TW_VALUE_ERROR, "profiler", "%u is not a set of TW_PROFILE flags", what);
  }
  tw_profile_event *spare = NULL;
  if (what & TW_PROFILE_EVENTS) {
    spare = twi_allocate(TW_MAX_PROFILE_EVENTS * (int64_t)sizeof *spare, "profiler", "events");
    if (!spare) return TW_MEMORY_ERROR;
  }
  twi_acquire(&twi_profiler_lock);
  if (!ring.events) {
    ring.events = spare;
    spare = NULL;
  }
  twi_profiling = what;
  void *idle = retire_idle_ring();
  twi_release(&twi_profiler_lock);
  twi_free(spare);
  twi_free(idle);
  return TW_OK;
}

tw_profile_totals twi_take_totals(tw_profile_totals *sum, bool resets) {
  twi_acquire(&twi_profiler_lock);
  const tw_profile_totals result = *sum;
  if (resets) *sum = (tw_profile_totals){0};
  twi_release(&twi_profiler_lock);
  return result;
}

tw_profile_totals tw_profiler_totals(const tw_op *op, int32_t reset) {
  return op ? twi_take_totals(&totals[op->index], reset) : (tw_profile_totals){0};
}

int64_t tw_profiler_take_events(tw_profile_event *events, int64_t capacity, int64_t *dropped) {
  twi_acquire(&twi_profiler_lock);
  const int64_t taken = events ? twi_min(twi_max(capacity, 0), ring.count) : 0;
  for (int64_t i = 0; i < taken; i++)
    events[i] = ring.events[(ring.first + i) % TW_MAX_PROFILE_EVENTS];
  ring.first = (ring.first + taken) % TW_MAX_PROFILE_EVENTS;
  ring.count -= taken;
  if (dropped) {
    *dropped = ring.dropped;
    ring.dropped = 0;
  }
  void *idle = retire_idle_ring();
  twi_release(&twi_profiler_lock);
  twi_free(idle);
  return taken;
}

// The waiting events are the parent's to report.
void twi_profiler_in_child(void) { ring.count = ring.dropped = thread_id = 0; }
