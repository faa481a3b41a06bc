// Parameter structs and contexts as callers hand them over: of any release's size, or NULL.
#pragma once

#include "call/call.h"

// Point call->params and call->context at full-sized structs whose values are legal.
tw_status twi_adopt_params(twi_call *call, const void *params);
tw_status twi_adopt_context(twi_call *call, const tw_context *context);

// Copies a caller's context, or the defaults for NULL, into a full-sized one.
tw_status twi_copy_context(tw_context *full, const tw_context *context, const char *subject);

// A struct larger than ours gets zeros at its end, and is refused when it is used.
void twi_init_struct(void *target, size_t size, const void *defaults, size_t full_size);
