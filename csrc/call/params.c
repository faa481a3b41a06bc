#include "call/params.h"

#include <inttypes.h>
#include <string.h>

#include "call/library.h"
#include "call/text.h"

static const tw_context default_context = {
    .size = sizeof(tw_context), .req = TW_REQ_WRITE, .default_float = TW_FLOAT32};

tw_ints tw_list(const int64_t *values, int64_t count) {
  return (tw_ints){.count = count, .values = values};
}
tw_ints tw_single(int64_t value) { return (tw_ints){.count = TW_INTS_SINGLE, .single = value}; }

void twi_init_struct(void *target, size_t size, const void *defaults, size_t full_size) {
  const uint32_t stamp = (uint32_t)size;
  if (!target || size < sizeof stamp) return;
  memset(target, 0, size);
  memcpy(target, defaults, size < full_size ? size : full_size);
  memcpy(target, &stamp, sizeof stamp);
}

void tw_context_init(tw_context *context, size_t size) {
  twi_init_struct(context, size, &default_context, sizeof default_context);
}

void tw_params_init(const tw_op *op, void *params, size_t size) {
  twi_ready();
  if (op) twi_init_struct(params, size, op->defaults, op->params_size);
}

// Lays an older, shorter struct over the defaults.
static TWI_COLD tw_status grow(void *full, const void *defaults, uint32_t full_size,
                               const void *given, const char *subject, const char *type) {
  const uint32_t size = *(const uint32_t *)given;
  if (size < 8 || size > full_size || size % 4) {
    return twi_error(TW_VALUE_ERROR, subject,
                     "this %s has size %u, not %u: it was not initialised, or its header is newer "
                     "than the library",
                     type, size, full_size);
  }
  memcpy(full, defaults, full_size);
  memcpy(full, given, size);
  memcpy(full, &full_size, sizeof full_size);
  return TW_OK;
}

tw_status twi_copy_context(tw_context *full, const tw_context *context, const char *subject) {
  if (context && context->size != sizeof *full)
    return grow(full, &default_context, sizeof *full, context, subject, "tw_context");
  *full = context ? *context : default_context;
  return TW_OK;
}

static TWI_COLD tw_status check_stream_choice(const twi_call *call) {
  const tw_scalar seed = call->context->seed;
  const int64_t offset = call->context->offset;
  if (seed.kind == TW_SCALAR_NONE) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "offset=%" PRId64 " needs a seed", offset);
  }
  if (seed.kind != TW_SCALAR_INT && seed.kind != TW_SCALAR_UINT) {
    return TWI_FAIL(call, TW_TYPE_ERROR, "seed must be an integer, got %s%s",
                    seed.kind == TW_SCALAR_FLOAT ? "the float " : "", twi_scalar_text(seed).text);
  }
  if (seed.kind == TW_SCALAR_INT && seed.as.i < 0) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "seed must not be negative, got %" PRId64, seed.as.i);
  }
  if (offset < 0)
    return TWI_FAIL(call, TW_VALUE_ERROR, "offset must not be negative, got %" PRId64, offset);
  return TW_OK;
}

tw_status twi_adopt_context(twi_call *call, const tw_context *context) {
  call->context = context ? context : &default_context;
  if (TWI_UNLIKELY(call->context->size != sizeof *context)) {
    TWI_TRY(twi_copy_context(&call->grown_context, call->context, call->op->name));
    call->context = &call->grown_context;
  }
  context = call->context;
  if ((uint32_t)context->req > TW_REQ_ADD) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "req must be one of the TW_REQ values, got %d",
                    context->req);
  }
  if (context->default_float != TW_FLOAT32 && context->default_float != TW_FLOAT64) {
    return TWI_FAIL(call, TW_VALUE_ERROR, "default_float must be TW_FLOAT32 or TW_FLOAT64");
  }
  return context->seed.kind || context->offset ? check_stream_choice(call) : TW_OK;
}

static bool is_legal(const twi_field_check *check, const void *field) {
  switch (check->kind) {
    case TW_KIND_DTYPE: {
      const tw_dtype dtype = *(const tw_dtype *)field;
      return dtype == TW_NO_DTYPE ? check->optional : twi_dtype_is_known(dtype);
    }
    case TW_KIND_INTS: {
      const tw_ints *ints = field;
      if (ints->count == TW_INTS_NONE) return check->optional;
      if (ints->count <= 0) return ints->count >= TW_INTS_SINGLE;
      return ints->values && ints->count <= TW_MAX_PIECES;
    }
    case TW_KIND_SCALAR: {
      const uint32_t kind = (uint32_t)((const tw_scalar *)field)->kind;
      return kind == TW_SCALAR_NONE ? check->optional : kind <= TW_SCALAR_FLOAT;
    }
    case TW_KIND_DEVICE: {
      const tw_device *device = field;
      return (uint32_t)device->type <= TW_CUDA && device->id >= 0;
    }
    default: {
      const int32_t choice = *(const int32_t *)field;
      return choice == TW_NO_CHOICE ? check->optional : (uint32_t)choice < check->choice_count;
    }
  }
}

static TWI_COLD tw_status refuse_field(const tw_op *op, const twi_arg *arg, const void *field) {
  if (arg->kind == TW_KIND_INTS && ((const tw_ints *)field)->count > TW_MAX_PIECES)
    return twi_refuse_long_list(op->name, arg);
  return twi_error(TW_VALUE_ERROR, op->name, "%s.%s does not hold a legal value", op->params_type,
                   arg->field_name ? arg->field_name : arg->name);
}

tw_status twi_adopt_params(twi_call *call, const void *params) {
  const tw_op *op = call->op;
  call->params = params ? params : op->defaults;
  if (TWI_UNLIKELY(*(const uint32_t *)call->params != op->params_size)) {
    TWI_TRY(grow(call->grown_params, op->defaults, op->params_size, call->params, op->name,
                 op->params_type));
    call->params = call->grown_params;
  }
  for (int32_t i = 0; i < op->field_count; i++) {
    const twi_field_check *check = &op->field_checks[i];
    const void *field = (const char *)call->params + check->offset;
    if (TWI_UNLIKELY(!is_legal(check, field)))
      return refuse_field(op, &op->args[check->arg], field);
  }
  return TW_OK;
}
