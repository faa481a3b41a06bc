// A bias, a scale, a batch norm or an activation becomes part of the product before it. The product
// is added anew in that node's place, and the old one is left dead.
#include "program/constants.h"
#include "program/padding.h"
#include "program/passes.h"

enum { DATA, WEIGHT, BIAS };               // of a layer
enum { GAMMA = 1, BETA, MEAN, VARIANCE };  // of batch_norm

enum { LARGE = 1 << 16 };

static const twi_value none;

static bool is_real(tw_dtype dtype) { return dtype == TW_FLOAT32 || dtype == TW_FLOAT64; }

static bool has_one_real_dtype(const twi_node *node) {
  const tw_dtype dtype = node->outputs[0].array.dtype;
  for (int64_t i = 0; i < node->input_count; i++) {
    if (node->inputs[i].buffer && node->inputs[i].array.dtype != dtype) return false;
  }
  return node->output_count == 1 && is_real(dtype);
}

// The product whose whole result is this input of `node`, and goes nowhere else; or NULL.
static const twi_node *product_before(const twi_node *node, int input) {
  const twi_value *value = &node->inputs[input];
  const twi_node *product = value->buffer->writer;
  const bool fits = product && (product->op->abilities & TWI_ACTIVATES) && !product->activation &&
                    value->buffer->readers == 1 && twi_is_whole(value) &&
                    value->array.count == node->outputs[0].array.count && value->array.count &&
                    has_one_real_dtype(product) && has_one_real_dtype(node);
  return fits ? product : NULL;
}

// The axis of a layer's result that has a bias for each entry, or -1 for another product.
static int32_t channel_axis(const twi_node *product) {
  const int32_t last = product->outputs[0].array.ndim - 1;
  if (twi_is_op(product, "fully_connected")) return last;
  if (!twi_is_op(product, "convolution") && !twi_is_op(product, "deconvolution")) return -1;
  return twi_has_channels_last(product) ? last : 1;
}

// A copy of the product that writes the result of `node`, not yet in the graph.
static twi_node *in_place_of(twi_graph *graph, const twi_node *product, const twi_node *node) {
  twi_node *copy = TWI_COPY(graph, product, 1);
  copy->params = twi_keep(graph, product->params, product->op->params_size);
  copy->inputs = TWI_COPY(graph, product->inputs, product->input_count);
  copy->outputs = TWI_COPY(graph, product->outputs, 1);
  copy->outputs[0].buffer = node->outputs[0].buffer;
  return copy;
}

// A matrix that is constant can be packed, which fully_connected does.
static bool becomes_layer(twi_graph *graph, const twi_node *node) {
  if (!twi_is_op(node, "_matmul") || !has_one_real_dtype(node)) return false;
  const twi_value left = node->inputs[0], right = node->inputs[1];
  twi_value inputs[] = {right, left};
  if (twi_is_constant(&right) && right.array.ndim == 2) {
    int64_t strides[2];
    twi_array_strides(&right.array, strides);
    inputs[DATA] = left;
    inputs[WEIGHT] =
        twi_view_of(graph, right, 2, (int64_t[]){right.array.shape[1], right.array.shape[0]},
                    (int64_t[]){strides[1], strides[0]}, 0);
  } else if (!twi_is_constant(&left) || left.array.ndim != 2 || right.array.ndim != 1) {
    return false;
  }
  const twi_keywords keywords = {(const char *[]){"flatten"}, (const char *[]){"False"}, 1};
  twi_node *layer = twi_new_node(graph, "fully_connected", keywords, NULL, inputs, 2);
  layer->outputs = node->outputs;
  layer->output_count = 1;
  twi_add_node(graph, layer);
  return true;
}

// ---- Scales and shifts

static twi_value compute(twi_graph *graph, const char *name, twi_value a, twi_value b) {
  twi_node *node =
      twi_new_node(graph, name, (twi_keywords){0}, NULL, (twi_value[]){a, b}, b.buffer ? 2 : 1);
  twi_add_node(graph, node);
  return node->outputs[0];
}

static twi_value number(twi_graph *graph, double value, tw_dtype dtype) {
  twi_value result = twi_new_value(graph, &(twi_array){.dtype = dtype});
  const uint64_t bits = twi_scalar_bits(tw_float(value), dtype);
  twi_make_constant(graph, &result, &bits);
  return result;
}

// A vector of one entry or of `count`, as one of `count`.
static twi_value for_each(twi_graph *graph, twi_value vector, int64_t count) {
  if (vector.array.count == count) return vector;
  return twi_view_of(graph, vector, 1, &count, (int64_t[]){0}, 0);
}

static twi_value scaled_weights(twi_graph *graph, const twi_node *layer, twi_value scale) {
  const twi_value weight = layer->inputs[WEIGHT];
  // As (groups, the axes before a group's channels, those channels, the axes after them).
  int64_t shape[] = {1, 1, scale.array.count, weight.array.count / scale.array.count};
  if (twi_is_op(layer, "deconvolution")) {
    const bool is_last = twi_has_channels_last(layer);
    shape[2] = weight.array.shape[is_last ? weight.array.ndim - 1 : 1];
    shape[0] = scale.array.count / shape[2];
    shape[1] = is_last ? shape[3] : weight.array.shape[0] / shape[0];
    shape[3] /= shape[1];
  }
  const twi_value product =
      compute(graph, "_multiply", twi_reshaped(graph, weight, 4, shape),
              twi_reshaped(graph, scale, 4, (int64_t[]){shape[0], 1, shape[2], 1}));
  return twi_reshaped(graph, product, weight.array.ndim, weight.array.shape);
}

// Terms that are scaled one by one could overflow or vanish where their sum does not. Weights that
// are whole numbers are not scaled, since their sums can be exact: a box blur of 255s must give
// 255.
static bool can_scale(twi_graph *graph, const twi_value *weight, twi_value scale) {
  const twi_value inverse = compute(graph, "_reciprocal", scale, none);
  return twi_is_constant(weight) && twi_is_bounded(graph, &scale, LARGE) &&
         twi_is_bounded(graph, &inverse, 1e12) && twi_has_fractions(graph, weight);
}

// Has the layer give `(its result + before) * scale + after`, for each channel. Any of the three
// may be absent. Large shifts are not merged, since adding and subtracting 2^23 is a way to round.
static bool folds_affine(twi_graph *graph, const twi_node *layer, const twi_node *node,
                         twi_value before, twi_value scale, twi_value after) {
  const twi_array *result = &layer->outputs[0].array;
  const int64_t channels = result->shape[channel_axis(layer)];
  twi_value bias = layer->inputs[BIAS];
  if (scale.buffer && !can_scale(graph, &layer->inputs[WEIGHT], scale)) return false;
  if (bias.buffer && after.buffer && !twi_is_bounded(graph, &after, LARGE)) return false;
  twi_node *folded = in_place_of(graph, layer, node);
  if (before.buffer) bias = bias.buffer ? compute(graph, "_add", bias, before) : before;
  if (scale.buffer)
    folded->inputs[WEIGHT] = scaled_weights(graph, layer, for_each(graph, scale, channels));
  if (scale.buffer && bias.buffer) bias = compute(graph, "_multiply", bias, scale);
  if (after.buffer) bias = bias.buffer ? compute(graph, "_add", bias, after) : after;
  if (bias.buffer) folded->inputs[BIAS] = for_each(graph, bias, channels);
  *(int32_t *)twi_field(folded, "no_bias") = TW_NO_CHOICE;
  twi_add_node(graph, folded);
  return true;
}

// Whether an operand of `node` is one number, or one for each channel of the layer's result, which
// may have been reshaped on the way.
static bool goes_by_channel(const twi_node *layer, const twi_node *node, const twi_value *operand) {
  const twi_array *result = &layer->outputs[0].array, *whole = &node->outputs[0].array;
  int64_t strides[TW_MAX_NDIM], own[TW_MAX_NDIM];
  const int64_t channels = result->shape[channel_axis(layer)];
  const int64_t step =
      channel_axis(layer) == result->ndim - 1 ? 1 : result->count / result->shape[0] / channels;
  twi_array_strides(whole, strides);
  twi_broadcast_strides(operand, whole->ndim, own);
  for (int32_t axis = 0; axis < whole->ndim; axis++) {
    if (own[axis] && (whole->shape[axis] != channels || strides[axis] != step)) return false;
  }
  return !operand->array.strides;
}

static bool folds_arithmetic(twi_graph *graph, const twi_node *node, int input) {
  const bool subtracts = twi_is_op(node, "_subtract") && !input;
  const bool divides = twi_is_op(node, "_divide") && !input;
  const bool shifts = subtracts || twi_is_op(node, "_add");
  if (!shifts && !divides && !twi_is_op(node, "_multiply")) return false;
  const twi_node *layer = product_before(node, input);
  twi_value operand = node->inputs[!input];
  if (!layer || channel_axis(layer) < 0 || !twi_is_constant(&operand) ||
      !goes_by_channel(layer, node, &operand))
    return false;
  operand = twi_reshaped(graph, operand, 1, &node->inputs[!input].array.count);
  if (subtracts || divides)
    operand = compute(graph, divides ? "_reciprocal" : "_negative", operand, none);
  return folds_affine(graph, layer, node, none, shifts ? none : operand, shifts ? operand : none);
}

static bool folds_batch_norm(twi_graph *graph, const twi_node *node) {
  const twi_node *layer = twi_is_op(node, "batch_norm") ? product_before(node, DATA) : NULL;
  if (!layer || !twi_same_value(&layer->outputs[0], &node->inputs[DATA])) return false;
  const twi_value *in = node->inputs;
  const int64_t axis = *(const int64_t *)twi_field(node, "axis");
  if ((axis < 0 ? axis + in[DATA].array.ndim : axis) != channel_axis(layer)) return false;
  for (int i = GAMMA; i <= VARIANCE; i++) {
    if (!twi_is_constant(&in[i]) || in[i].array.ndim != 1) return false;
  }
  const tw_dtype dtype = in[DATA].array.dtype;
  const twi_value eps = number(graph, *(const double *)twi_field(node, "eps"), dtype);
  const twi_value spread = compute(graph, "_sqrt", compute(graph, "_add", in[VARIANCE], eps), none);
  const twi_value gamma =
      *(const int32_t *)twi_field(node, "fix_gamma") == 1 ? number(graph, 1, dtype) : in[GAMMA];
  return folds_affine(graph, layer, node, compute(graph, "_negative", in[MEAN], none),
                      compute(graph, "_divide", gamma, spread), in[BETA]);
}

// ---- Activations

static bool applies(const twi_node *node, const char *name) {
  return twi_is_op(node, name) ||
         (twi_is_op(node, "activation") && twi_is_choice(node, "act_type", name));
}

static bool folds_activation(twi_graph *graph, const twi_node *node, int input) {
  const bool is_relu = twi_is_op(node, "_maximum") ? twi_is_bounded(graph, &node->inputs[!input], 0)
                                                   : !input && applies(node, "relu");
  const twi_activation activation = is_relu                    ? TWI_RELU
                                    : input                    ? TWI_IDENTITY
                                    : applies(node, "sigmoid") ? TWI_SIGMOID
                                    : applies(node, "tanh") || twi_is_op(node, "_tanh")
                                        ? TWI_TANH
                                        : TWI_IDENTITY;
  const twi_node *product = activation ? product_before(node, input) : NULL;
  if (!product) return false;
  twi_node *folded = in_place_of(graph, product, node);
  folded->activation = activation;
  twi_add_node(graph, folded);
  return true;
}

void twi_fold_into_products(twi_graph *graph) {
  const twi_nodes nodes = twi_take_nodes(graph);
  TWI_EACH_NODE (node, nodes) {
    if (becomes_layer(graph, node) || folds_arithmetic(graph, node, 0) ||
        folds_arithmetic(graph, node, 1) || folds_batch_norm(graph, node) ||
        folds_activation(graph, node, 0) || folds_activation(graph, node, 1))
      continue;
    twi_push(graph, &graph->nodes, node);
  }
}
