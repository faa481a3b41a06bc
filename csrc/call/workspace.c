#include "call/workspace.h"

#include <inttypes.h>

#include "call/device.h"
#include "call/profiler.h"

static __attribute__((noinline)) tw_status close_on_gpu(twi_call *call, twi_workspace *workspace,
                                                        tw_status status) {
  const twi_queue queue = twi_queue_of(call);
  const tw_status timed =
      workspace->timer ? twi_cuda()->stop_timer(queue, workspace->timer, &call->gpu_ns) : TW_OK;
  const tw_status freed = workspace->allocated
                              ? twi_cuda()->free(queue, workspace->allocated, call->workspace_bytes)
                              : TW_OK;
  return status ? status : timed ? timed : freed;
}

static __attribute__((noinline)) tw_status open_on_gpu(twi_call *call, twi_workspace *workspace,
                                                       int64_t bytes, int64_t work) {
  const tw_context *context = call->context;
  const bool is_timed = atomic_load_explicit(&twi_profiling, memory_order_relaxed);
  workspace->timer = NULL;
  if (bytes && !context->workspace) {
    TWI_TRY(twi_cuda()->allocate(twi_queue_of(call), bytes, (void **)&workspace->allocated));
    workspace->memory = workspace->allocated;
  }
  // A launch blocks when the queue is full.
  if ((is_timed || work >= TWI_LONG_RUN_WORK) && context->before_long_run)
    context->before_long_run(context->user);
  if (!is_timed) return TW_OK;
  const tw_status status = twi_cuda()->start_timer(twi_queue_of(call), &workspace->timer);
  return status ? close_on_gpu(call, workspace, status) : TW_OK;
}

tw_status twi_borrow_workspace(const tw_context *context, const char *subject, int64_t bytes,
                               char **memory) {
  if (context->workspace_bytes < twi_with_alignment_slack(bytes)) {
    return twi_error(TW_VALUE_ERROR, subject,
                     "the workspace must have %" PRId64 " bytes, got %" PRId64,
                     twi_with_alignment_slack(bytes), context->workspace_bytes);
  }
  *memory = (char *)context->workspace + (-(uintptr_t)context->workspace & (TWI_CACHE_LINE - 1));
  return TW_OK;
}

tw_status twi_open_workspace(twi_call *call, twi_workspace *workspace, int64_t bytes,
                             int64_t work) {
  const tw_context *context = call->context;
  workspace->memory = workspace->small;
  workspace->allocated = NULL;
  call->workspace_bytes = bytes;
  if (bytes && context->workspace) {
    TWI_TRY(twi_borrow_workspace(context, call->op->name, bytes, &workspace->memory));
  } else if (bytes > (int64_t)sizeof workspace->small && !twi_is_on_gpu(call)) {
    workspace->memory = workspace->allocated = twi_allocate(bytes, call->op->name, "temporaries");
    if (!workspace->memory) return TW_MEMORY_ERROR;
  }
  if (twi_is_on_gpu(call)) return open_on_gpu(call, workspace, bytes, work);
  if (work >= TWI_LONG_RUN_WORK) {
    twi_watch_interrupts(&call->team);
    if (context->before_long_run) context->before_long_run(context->user);
  }
  return TW_OK;
}

tw_status twi_close_workspace(twi_call *call, twi_workspace *workspace, tw_status status) {
  if (twi_is_on_gpu(call)) return close_on_gpu(call, workspace, status);
  if (workspace->allocated) twi_free(workspace->allocated);
  return status;
}
