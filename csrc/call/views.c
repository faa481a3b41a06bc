#include "call/views.h"

#include "call/profiler.h"
#include "call/workspace.h"

void twi_find_view(const twi_call *call, const twi_array *input, int64_t index, tw_view *view) {
  view->offset = 0;
  view->ndim = input->ndim;
  view->reserved = 0;
  twi_copy_sizes(view->shape, input->shape, input->ndim);
  twi_array_strides(input, view->strides);
  call->op->view(&call->step, index, view);
}

bool twi_view_needs_copy(const twi_call *call) {
  const twi_array *input = &call->inputs[0];
  if (!(call->op->flags & TW_OP_RESHAPES) || !input->strides) return false;
  tw_view view;
  twi_find_view(call, input, 0, &view);
  return !twi_reshaped_strides(input, view.shape, view.ndim, view.strides);
}

tw_status tw_views(const tw_op *op, const void *params, const tw_tensor *input, tw_view *views,
                   int64_t capacity, int64_t *count) {
  const int64_t started = twi_profile_start();
  twi_call call;
  TWI_TRY(twi_begin_call(&call, op, params, input, input != NULL, NULL));
  if (!op->view || !count || (capacity > 0 && !views)) {
    return TWI_FAIL(&call, TW_VALUE_ERROR,
                    "tw_views needs an operator that makes views, and places for its results");
  }
  TWI_TRY(op->infer(&call));
  if (twi_view_needs_copy(&call)) {
    return TWI_FAIL(&call, TW_VALUE_ERROR,
                    "%s has strides %s, which allow no view of that shape; tw_run can copy it",
                    op->input_args[0]->name, twi_shape_text(input->strides, input->ndim).text);
  }
  *count = call.output_count;
  for (int64_t i = 0; i < twi_min(capacity, *count); i++)
    twi_find_view(&call, &call.inputs[0], i, &views[i]);
  return twi_profile_end(started, &call, TW_OK);
}

tw_tensor tw_view_tensor(const tw_view *view, const tw_tensor *input) {
  if (!view || !input) return (tw_tensor){0};
  // A negative offset wraps, and wraps back when the two are added.
  const uint64_t bytes = (uint64_t)view->offset * (uint64_t)twi_dtype_size(input->dtype);
  void *data = (void *)((uintptr_t)input->data + input->byte_offset + bytes);
  return (tw_tensor){data, input->device, view->ndim, input->dtype, view->shape, view->strides, 0};
}

static tw_status describe_copy(const twi_call *call, int64_t index, tw_spec *spec) {
  tw_view view;
  twi_find_view(call, &call->inputs[0], index, &view);
  spec->device = call->inputs[0].device;
  spec->ndim = view.ndim;
  spec->dtype = call->inputs[0].dtype;
  spec->draws = spec->flags = 0;
  twi_copy_sizes(spec->shape, view.shape, view.ndim);
  return twi_measure_spec(call, spec);
}

tw_status twi_infer_views(twi_call *call, tw_spec *specs, int64_t capacity, int64_t *count) {
  TWI_TRY(call->op->infer(call));
  *count = call->output_count;
  for (int64_t i = 0; i < twi_min(capacity, *count); i++)
    TWI_TRY(describe_copy(call, i, &specs[i]));
  return TW_OK;
}

// Sets *staged_bytes to the size of the input if it must be copied first, else to 0.
static tw_status check_targets(twi_call *call, const tw_tensor *targets, int64_t count,
                               int64_t *staged_bytes) {
  TWI_TRY(call->op->infer(call));
  *staged_bytes = twi_view_needs_copy(call) ? twi_array_bytes(&call->inputs[0]) : 0;
  if (!targets) return TW_OK;
  if (count != call->output_count) return twi_refuse_output_count(call, call->output_count, count);
  for (int64_t i = 0; i < count; i++) {
    twi_array target;
    tw_spec spec;
    TWI_TRY(twi_adopt_output(call, &target, &targets[i]));
    TWI_TRY(describe_copy(call, i, &spec));
    TWI_TRY(twi_match_output(call, &target, &spec));
    if (twi_may_overlap(&target, &call->inputs[0]))
      *staged_bytes = twi_array_bytes(&call->inputs[0]);
  }
  return TW_OK;
}

tw_status twi_views_workspace_bytes(twi_call *call, const tw_tensor *targets, int64_t count,
                                    int64_t *bytes) {
  int64_t staged_bytes;
  TWI_TRY(check_targets(call, targets, count, &staged_bytes));
  *bytes = twi_with_alignment_slack(staged_bytes);
  return TW_OK;
}

static tw_status copy_each(twi_call *call, const tw_tensor *targets, char *staging) {
  const twi_queue queue = twi_queue_of(call);
  twi_array whole = call->inputs[0];
  if (staging) {
    whole.data = staging;
    whole.strides = NULL;
    TWI_TRY(twi_copy_on_device(&call->team, queue, &whole, &call->inputs[0], TW_REQ_WRITE));
  }
  for (int64_t i = 0; i < call->output_count; i++) {
    twi_array target;
    TWI_TRY(twi_adopt_output(call, &target, &targets[i]));
    if (!target.count) continue;
    tw_view view;
    twi_find_view(call, &whole, i, &view);
    twi_array source = target;
    source.data = whole.data + view.offset * twi_dtype_size(whole.dtype);
    source.strides = view.strides;
    twi_array_simplify(&source);
    TWI_TRY(twi_copy_on_device(&call->team, queue, &target, &source, call->context->req));
    TWI_TRY(twi_check_interrupt(&call->team));
  }
  return TW_OK;
}

__attribute__((noinline)) tw_status twi_copy_views(twi_call *call, const tw_tensor *targets,
                                                   int64_t count) {
  int64_t staged_bytes;
  TWI_TRY(check_targets(call, targets, count, &staged_bytes));
  if (call->context->req == TW_REQ_NULL) return TW_OK;
  twi_workspace workspace;
  TWI_TRY(twi_open_workspace(call, &workspace, staged_bytes, call->inputs[0].count));
  const tw_status status = copy_each(call, targets, staged_bytes ? workspace.memory : NULL);
  return twi_close_workspace(call, &workspace, status);
}
