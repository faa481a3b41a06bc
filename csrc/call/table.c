// The list of operators, and the accessors that bindings read it by.
#include "call/table.h"

#include <string.h>

#include "call/text.h"

static bool takes_tensor(const twi_arg *arg) {
  return arg->kind == TW_KIND_TENSOR || (arg->flags & TW_ARG_OR_TENSOR);
}

static uint8_t count_choices(const twi_arg *arg) {
  uint8_t count = arg->kind == TW_KIND_BOOL ? 2 : 1;
  for (const char *c = arg->choices; c && *c; c++) count += *c == ' ';
  return count;
}

static bool is_parameter(const twi_arg *arg) {
  return twi_has_field(arg) && !(arg->flags & TW_ARG_IN_CONTEXT);
}

static tw_status parse_defaults(const tw_op *op, char *params) {
  for (const twi_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
    if (is_parameter(arg))
      TWI_TRY(twi_parse_value(op->name, arg, arg->default_text, params + arg->offset, NULL));
  }
  return TW_OK;
}

static tw_status add_input(tw_op *op, const twi_arg *arg) {
  if (op->input_count == TWI_MAX_INPUTS || op->is_variadic)
    return twi_error(TW_RUNTIME_ERROR, op->name, "it declares too many inputs");
  op->is_variadic = arg->flags & TW_ARG_VARIADIC;
  if (arg->flags & TW_ARG_UPDATED) op->updated_inputs |= 1u << op->input_count;
  op->input_args[op->input_count++] = arg;
  return TW_OK;
}

tw_status twi_complete_op(tw_op *op, const char *id) {
  if (op->arg_count > TWI_MAX_ARGS || op->params_size > TWI_MAX_PARAMS_BYTES)
    return twi_error(TW_RUNTIME_ERROR, op->name, "its declaration exceeds base/limits.h");
  if (!op->outputs) op->outputs = "output";
  if (!op->gpu) op->gpu = id;
  if (op->view) op->flags |= TW_OP_VIEWS;
  if (op->recording) op->recording->records = true;
  for (const twi_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
    if (takes_tensor(arg)) TWI_TRY(add_input(op, arg));
    const bool any_value_is_legal = arg->kind == TW_KIND_INT || arg->kind == TW_KIND_FLOAT;
    if (!is_parameter(arg) || any_value_is_legal) continue;
    op->field_checks[op->field_count++] =
        (twi_field_check){(uint8_t)(arg - op->args), (uint8_t)arg->kind, twi_is_optional(arg),
                          count_choices(arg), arg->offset};
  }
  memcpy(op->defaults, &op->params_size, sizeof op->params_size);
  // The two share their struct and its init function, and a gradient may have more fields.
  if (op->backward) TWI_TRY(parse_defaults(op->backward, op->defaults));
  return parse_defaults(op, op->defaults);
}

// A hash table of the operators, with room for several times as many as there are.
static const tw_op *by_name[1024];

// The place of this name, which is empty if no operator has it.
static const tw_op **place_of(const char *name) {
  uint32_t hash = 0;
  for (const char *letter = name; *letter; letter++) hash = hash * 31 + (unsigned char)*letter;
  for (;; hash++) {
    const tw_op **place = &by_name[hash % TWI_COUNT(by_name)];
    if (!*place || !strcmp((*place)->name, name)) return place;
  }
}

tw_status twi_table_init(void) {
  for (int32_t i = 0; i < twi_table_size; i++) {
    twi_table[i].op->index = i;
    TWI_TRY(twi_complete_op(twi_table[i].op, twi_table[i].id));
    *place_of(twi_table[i].op->name) = twi_table[i].op;
  }
  return TW_OK;
}

int64_t tw_op_count(void) {
  twi_ready();
  return twi_table_size;
}

const tw_op *tw_op_at(int64_t index) {
  return index >= 0 && index < tw_op_count() ? twi_table[index].op : NULL;
}

const tw_op *tw_op_find(const char *name) {
  if (twi_ready() != TW_OK) return NULL;
  if (!name) name = "";
  const tw_op *op = *place_of(name);
  if (op) return op;
  const size_t length = strlen(name);
  for (int64_t i = 0; i < twi_table_size; i++) {
    if (twi_find_word(twi_table[i].op->aliases, name, length) >= 0) return twi_table[i].op;
  }
  twi_error(TW_VALUE_ERROR, NULL, "there is no operator named '%.80s'", name);
  return NULL;
}

static const char *or_empty(const char *text) { return text ? text : ""; }

const char *tw_op_text(const tw_op *op, int32_t field) {
  switch (op ? field : -1) {
    case TW_OP_NAME: return op->name;
    case TW_OP_MODULE: return or_empty(op->module);
    case TW_OP_HELP: return op->help;
    case TW_OP_PARAMS_TYPE: return op->params_type;
    case TW_OP_OUTPUTS: return op->outputs;
    case TW_OP_ALIASES: return or_empty(op->aliases);
    case TW_OP_BACKWARD: return op->backward ? op->backward->name : "";
    case TW_OP_RECORDING: return op->recording ? op->recording->name : "";
    default: return NULL;
  }
}

int64_t tw_op_number(const tw_op *op, int32_t field) {
  switch (op ? field : -1) {
    case TW_OP_ARG_COUNT: return op->arg_count;
    case TW_OP_INPUT_COUNT: return op->input_count;
    case TW_OP_PARAMS_SIZE: return op->params_size;
    case TW_OP_FLAGS: return op->flags;
    default: return -1;
  }
}

static const twi_arg *arg_at(const tw_op *op, int64_t index) {
  return op && index >= 0 && index < op->arg_count ? &op->args[index] : NULL;
}

const char *tw_arg_text(const tw_op *op, int64_t index, int32_t field) {
  const twi_arg *arg = arg_at(op, index);
  switch (arg ? field : -1) {
    case TW_ARG_NAME: return arg->name;
    case TW_ARG_HELP: return arg->help;
    case TW_ARG_DEFAULT: return or_empty(arg->default_text);
    case TW_ARG_CHOICES: return or_empty(arg->choices);
    case TW_ARG_ALIAS: return or_empty(arg->alias);
    case TW_ARG_FIELD: return arg->field_name ? arg->field_name : arg->name;
    default: return NULL;
  }
}

static int64_t input_index(const tw_op *op, const twi_arg *arg) {
  for (int32_t i = 0; i < op->input_count; i++) {
    if (op->input_args[i] == arg) return i;
  }
  return -1;
}

int64_t tw_arg_number(const tw_op *op, int64_t index, int32_t field) {
  const twi_arg *arg = arg_at(op, index);
  switch (arg ? field : -1) {
    case TW_ARG_KIND: return arg->kind;
    case TW_ARG_FLAGS: return arg->flags | (twi_is_optional(arg) ? TW_ARG_OPTIONAL : 0);
    case TW_ARG_OFFSET: return twi_has_field(arg) ? arg->offset : -1;
    case TW_ARG_INPUT: return input_index(op, arg);
    default: return -1;
  }
}
