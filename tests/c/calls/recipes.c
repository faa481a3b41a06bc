// How to draw arguments that go together, for each forward operator.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "call.h"

enum { MOST_AXES = 6, MOST_PRODUCTS = 1 << 23 };

typedef struct shape {
  int32_t ndim;
  int64_t sizes[TW_MAX_NDIM];
} shape;

// Now and then of the highest rank, which leaves most sizes at 1.
static shape any_shape(chance *from, int32_t least_ndim, int64_t room) {
  const bool is_deep = from->is_hostile && one_in(from, 32);
  shape drawn = {is_deep ? TW_MAX_NDIM - (int32_t)pick(from, 2)
                         : least_ndim + (int32_t)pick(from, MOST_AXES - least_ndim),
                 {0}};
  for (int32_t axis = 0; axis < drawn.ndim; axis++) drawn.sizes[axis] = 1;
  const int32_t varied = (int32_t)twi_min(drawn.ndim, MOST_AXES);
  draw_shape(from, varied, drawn.sizes + pick(from, drawn.ndim - varied + 1), room);
  return drawn;
}

static tw_tensor add_input(random_call *call, const char *name, tw_dtype dtype, shape of) {
  const tw_tensor tensor = draw_tensor(call->from, dtype, of.ndim, of.sizes);
  set_input(call, name, tensor);
  return tensor;
}

static void set_int(random_call *call, const char *name, int64_t value) {
  set_keyword(call, name, "%" PRId64, value);
}

static bool set_any_bool(random_call *call, const char *name) {
  const bool value = pick(call->from, 2);
  set_keyword(call, name, "%s", value ? "True" : "False");
  return value;
}

static void set_any_dtype(random_call *call) {
  if (pick(call->from, 4)) set_keyword(call, "dtype", "%s", tw_dtype_name(draw_dtype(call->from)));
}

// Perhaps an array that broadcasts to `result`, with elements from `least` up.
static void add_number(random_call *call, const char *name, shape result, double least) {
  chance *from = call->from;
  set_keyword(call, name, "%g", least + 0.75 * (double)pick(from, 4));
  if (!one_in(from, 3)) return;
  const int32_t dropped = (int32_t)pick(from, result.ndim + 1);
  shape own = {result.ndim - dropped, {0}};
  for (int32_t axis = 0; axis < own.ndim; axis++)
    own.sizes[axis] = one_in(from, 3) ? 1 : result.sizes[axis + dropped];
  const tw_tensor numbers = add_input(call, name, draw_dtype(from), own);
  if (from->is_hostile && one_in(from, 4)) return;
  for (int64_t i = 0, count = stored_count_of(&numbers); i < count; i++)
    set_element(&numbers, i, least + (double)(i % 5));
}

static void fill(random_call *call) {
  const shape result = any_shape(call->from, 0, call->from->room);
  if (strstr(call->op->name, "_like")) {
    add_input(call, call->op->input_args[0]->name, draw_dtype(call->from), result);
  } else {
    set_list(call, "shape", result.sizes, result.ndim);
  }
  add_number(call, "fill_value", result, 0);
  set_any_dtype(call);
}

static void range(random_call *call) {
  static const double steps[] = {1, 2, 0.25, -1, -0.3};
  const double start = (double)pick(call->from, 100), step = PICK(call->from, steps);
  set_keyword(call, "start", "%g", start);
  set_keyword(call, "step", "%g", step);
  set_keyword(call, "stop", "%.17g",
              start + step * (double)draw_size(call->from, call->from->room));
  set_any_dtype(call);
}

static void copy(random_call *call) {
  const shape data = any_shape(call->from, 0, call->from->room);
  add_input(call, call->op->input_args[0]->name, draw_dtype(call->from), data);
  set_any_dtype(call);
}

static void sample(random_call *call) {
  const shape result = any_shape(call->from, 0, call->from->room);
  if (!one_in(call->from, 4)) set_list(call, "size", result.sizes, result.ndim);
  add_number(call, call->op->input_args[0]->name, result, -2);
  add_number(call, call->op->input_args[1]->name, result, 1);
  set_any_dtype(call);
}

static void dropout(random_call *call) {
  static const char *const rates[] = {"0.5", "0.1", "0.999", "0.3", "1e-12", "0", "1"};
  chance *from = call->from;
  const shape data = any_shape(from, 0, from->room);
  add_input(call, "data", draw_float_dtype(from), data);
  set_keyword(call, "p", "%s", PICK(from, rates));
  if (!one_in(from, 4)) set_keyword(call, "mode", "always");
  int64_t axes[3];
  const int64_t count = data.ndim && pick(from, 2) ? 1 + pick(from, 3) : 0;
  for (int64_t i = 0; i < count; i++) axes[i] = pick(from, 2 * data.ndim) - data.ndim;
  set_list(call, "axes", axes, count);
}

static void split(random_call *call) {
  chance *from = call->from;
  shape whole = any_shape(from, 3, from->room);
  const int64_t count = 1 + pick(from, MOST_OUTPUTS - 1);
  const char initial = call->op->name[0];
  const int64_t axis = initial == 'v'   ? 0
                       : initial == 'h' ? 1
                       : initial == 'd' ? 2
                                        : pick(from, whole.ndim);
  int64_t points[MOST_OUTPUTS];
  if (pick(from, 2)) {
    const int64_t length = twi_min(whole.sizes[axis], MOST_ELEMENTS);
    for (int64_t i = 0; i < count; i++) points[i] = pick(from, 2 * length + 3) - length - 1;
    set_list(call, "indices_or_sections", points, count);
  } else {
    if (initial != 'a') whole.sizes[axis] = twi_round_up(whole.sizes[axis], count);
    set_int(call, "indices_or_sections", count);
  }
  set_int(call, "axis", axis - whole.ndim * pick(from, 2));
  add_input(call, "ary", draw_dtype(from), whole);
}

static void pooling(random_call *call) {
  static const char *const types[] = {"max", "avg", "sum", "lp", "max"};
  static const char *const conventions[] = {"valid", "full", "same"};
  static const char *const layouts[2][3] = {{"NCW", "NCHW", "NCDHW"}, {"NWC", "NHWC", "NDHWC"}};
  chance *from = call->from;
  const int32_t rank = 1 + (int32_t)pick(from, 3), channels_last = (int32_t)pick(from, 2);
  const char *convention = PICK(from, conventions);
  shape data = {rank + 2, {0}};
  draw_shape(from, data.ndim, data.sizes, from->room);
  int64_t kernel[3], stride[3], pad[3];
  for (int32_t i = 0; i < rank; i++) {
    const int64_t size = data.sizes[i + 2 - channels_last];
    const int64_t most = one_in(from, 8) ? twi_min(size + 2, 40 / rank) : 3;
    pad[i] = strcmp(convention, "same") && pick(from, 2) ? draw_size(from, most) : 0;
    kernel[i] = twi_min(draw_size(from, most), twi_add_saturated(size, pad[i]));
    stride[i] = draw_size(from, most);
  }
  add_input(call, "data", draw_float_dtype(from), data);
  set_list(call, "kernel", kernel, rank);
  set_list(call, "stride", stride, rank);
  set_list(call, "pad", pad, rank);
  set_keyword(call, "pool_type", "%s", PICK(from, types));
  set_keyword(call, "pooling_convention", "%s", convention);
  set_keyword(call, "layout", "%s", layouts[channels_last][rank - 1]);
  set_int(call, "p_value", 1 + pick(from, 3));
  set_int(call, "global_pool", one_in(from, 8));
  set_any_bool(call, "count_include_pad");
}

static void one_hot(random_call *call) {
  const int64_t depth = draw_size(call->from, 80);
  const shape data = any_shape(call->from, 0, twi_max(call->from->room / twi_max(depth, 1), 1));
  add_input(call, "data", draw_dtype(call->from), data);
  set_int(call, "depth", depth);
  set_int(call, "on_value", pick(call->from, 3));
  set_int(call, "off_value", pick(call->from, 2));
  set_any_dtype(call);
}

// Adds the indices into `whole`, and returns the shape of what they select.
static shape add_coordinates(random_call *call, shape whole) {
  chance *from = call->from;
  const int32_t axes = (int32_t)pick(from, whole.ndim + 1);
  int64_t slice = 1;
  for (int32_t axis = axes; axis < whole.ndim; axis++)
    slice = twi_mul_saturated(slice, twi_max(whole.sizes[axis], 1));
  shape of_indices = {1 + (int32_t)pick(from, 3), {axes}}, selected = {0};
  draw_shape(from, of_indices.ndim - 1, of_indices.sizes + 1, twi_max(from->room / slice, 1));
  const tw_tensor indices = add_input(call, "indices", draw_dtype(from), of_indices);
  const int64_t count = from->is_hostile && one_in(from, 8) ? 0 : stored_count_of(&indices);
  chance elements = {.state = from->state};
  for (int64_t i = 0; i < count; i++) {
    const int64_t size = twi_min(whole.sizes[i * axes / count], 256);
    set_element(&indices, i, (double)(pick(&elements, twi_max(2 * size, 1)) - size));
  }
  for (int32_t i = 1; i < of_indices.ndim; i++)
    selected.sizes[selected.ndim++] = of_indices.sizes[i];
  for (int32_t i = axes; i < whole.ndim && selected.ndim < TW_MAX_NDIM; i++)
    selected.sizes[selected.ndim++] = whole.sizes[i];
  return selected;
}

static void gather(random_call *call) {
  const shape whole = any_shape(call->from, 0, call->from->room);
  add_input(call, "data", draw_dtype(call->from), whole);
  add_coordinates(call, whole);
}

static void scatter(random_call *call) {
  const shape whole = any_shape(call->from, 0, call->from->room);
  const tw_dtype dtype = draw_dtype(call->from);
  set_list(call, "shape", whole.sizes, whole.ndim);
  add_input(call, "data", dtype, add_coordinates(call, whole));
}

// `count` numbers that rise evenly from 0 to `last`.
static void add_rising(random_call *call, const char *name, int64_t count, int64_t last) {
  const tw_tensor vector =
      add_input(call, name, draw_integer_dtype(call->from), (shape){1, {count}});
  if (call->from->is_hostile && one_in(call->from, 16)) return;
  for (int64_t i = 0, stored = stored_count_of(&vector); i < stored; i++)
    set_element(&vector, i, floor((double)i * (double)last / (double)twi_max(count - 1, 1)));
}

static void compressed_rows(random_call *call) {
  chance *from = call->from;
  int64_t sizes[2];
  draw_shape(from, 2, sizes, from->room);
  const int64_t stored = draw_size(from, from->room / 4);
  set_list(call, "shape", sizes, 2);
  set_int(call, "fill_value", pick(from, 2));
  add_input(call, "data", draw_dtype(from), (shape){1, {stored}});
  add_rising(call, "indices", stored, sizes[1] - 1);
  add_rising(call, "indptr", sizes[0] + 1, stored);
}

static void sparse_rows(random_call *call) {
  chance *from = call->from;
  shape data = any_shape(from, 1, from->room);
  const int64_t rows = data.sizes[0];
  set_list(call, "shape", data.sizes, data.ndim);
  set_int(call, "fill_value", pick(from, 2));
  data.sizes[0] = draw_size(from, twi_min(rows, from->room));
  add_input(call, "data", draw_dtype(from), data);
  add_rising(call, "indices", data.sizes[0], rows - 1);
}

// Mostly that of the weights.
static tw_dtype dtype_beside(chance *from, tw_dtype weights) {
  return one_in(from, 8) ? draw_dtype(from) : weights;
}

// Keeps the product of the rows and their work to what a sanitized kernel does in a moment.
static int64_t draw_rows(chance *from, int64_t side, int64_t work_each) {
  const int64_t affordable = MOST_PRODUCTS / twi_max(work_each, 1);
  return draw_size(from, pick(from, 2) ? twi_min(side, twi_max(affordable, 4)) : 4);
}

static void fully_connected(random_call *call) {
  chance *from = call->from;
  const int64_t side = (int64_t)(1.5 * sqrt((double)from->room));
  const int64_t features = draw_size(from, side), units = draw_size(from, side);
  const int64_t rows = draw_rows(from, side, twi_mul_saturated(features, units));
  const tw_dtype dtype = draw_float_dtype(from);
  const shape x = set_any_bool(call, "flatten") ? (shape){3, {rows, features, 1}}
                                                : (shape){3, {1, rows, features}};
  add_input(call, "x", dtype_beside(from, dtype), x);
  add_input(call, "weight", dtype, (shape){2, {units, features}});
  if (pick(from, 2)) add_input(call, "bias", dtype_beside(from, dtype), (shape){1, {units}});
}

static void rnn(random_call *call) {
  static const char *const modes[] = {"rnn_relu", "rnn_tanh", "lstm", "gru"};
  chance *from = call->from;
  tw_rnn_params p;
  tw_rnn_params_init(&p, sizeof p);
  const int64_t side = (int64_t)(0.3 * sqrt((double)from->room)) + 1;
  set_keyword(call, "mode", "%s", modes[p.mode = (int32_t)pick(from, 4)]);
  set_int(call, "state_size", p.state_size = draw_size(from, side));
  set_int(call, "num_layers", p.num_layers = draw_size(from, 3));
  p.bidirectional = set_any_bool(call, "bidirectional");
  set_any_bool(call, "state_outputs");
  if (pick(from, 2)) set_keyword(call, "p", "0.4");
  const bool is_lstm = p.mode == TW_RNN_LSTM, projects = is_lstm && one_in(from, 3);
  const int64_t width = projects ? draw_size(from, twi_min(p.state_size, side)) : p.state_size;
  if (projects) set_int(call, "projection_size", p.projection_size = width);
  if (is_lstm && one_in(from, 3)) {
    set_keyword(call, "lstm_state_clip_min", "-0.5");
    set_keyword(call, "lstm_state_clip_max", "1");
    set_any_bool(call, "lstm_state_clip_nan");
  }
  const int64_t steps = draw_size(from, 5), features = draw_size(from, side);
  const int64_t sweeps = twi_mul_saturated(p.num_layers, 1 + p.bidirectional);
  int64_t count = 0;
  tw_rnn_parameter_count(&p, features, &count);
  const int64_t batch = draw_rows(from, side, twi_mul_saturated(count, steps));
  const tw_dtype dtype = draw_float_dtype(from);
  add_input(call, "data", dtype_beside(from, dtype), (shape){3, {steps, batch, features}});
  add_input(call, "parameters", dtype, (shape){1, {count}});
  if (pick(from, 2))
    add_input(call, "state", dtype_beside(from, dtype), (shape){3, {sweeps, batch, width}});
  if (is_lstm && pick(from, 2))
    add_input(call, "state_cell", dtype, (shape){3, {sweeps, batch, p.state_size}});
  if (!one_in(from, 3)) return;
  const tw_tensor lengths =
      add_input(call, "sequence_length", draw_dtype(from), (shape){1, {batch}});
  if (from->is_hostile && one_in(from, 8)) return;
  for (int64_t i = 0; i < stored_count_of(&lengths); i++)
    set_element(&lengths, i, (double)pick(from, twi_min(steps, 5) + 1));
}

static void noop(random_call *call) { set_int(call, "k3", pick(call->from, 100)); }

recipe *recipe_for(const char *name) {
  static const struct {
    const char *operators;
    recipe *fill_in;
  } recipes[] = {
      {"empty zeros ones full empty_like zeros_like ones_like full_like", fill},
      {"arange", range},
      {"copy array", copy},
      {"normal uniform", sample},
      {"dropout", dropout},
      {"split array_split vsplit hsplit dsplit", split},
      {"pooling", pooling},
      {"one_hot", one_hot},
      {"gather_nd", gather},
      {"scatter_nd", scatter},
      {"_csr_to_dense", compressed_rows},
      {"_row_sparse_to_dense", sparse_rows},
      {"fully_connected", fully_connected},
      {"rnn", rnn},
      {"_noop", noop},
  };
  for (int i = 0; i < TWI_COUNT(recipes); i++) {
    if (twi_find_word(recipes[i].operators, name, strlen(name)) >= 0) return recipes[i].fill_in;
  }
  return NULL;
}
