// Operators whose outputs are views of their input, of which there may be millions. These are their
// forms of tw_infer, tw_run and tw_workspace_size, after twi_begin_call.
#pragma once

#include "call/call.h"

tw_status twi_infer_views(twi_call *call, tw_spec *specs, int64_t capacity, int64_t *count);
tw_status twi_copy_views(twi_call *call, const tw_tensor *targets, int64_t count);
tw_status twi_views_workspace_bytes(twi_call *call, const tw_tensor *targets, int64_t count,
                                    int64_t *bytes);

// After `infer`: output `index`, as a view of `input`, which has the shape that `infer` saw.
void twi_find_view(const twi_call *call, const twi_array *input, int64_t index, tw_view *view);

// After `infer`: whether the view exists only of a row-major copy of the input.
bool twi_view_needs_copy(const twi_call *call);
