// Constants, and what is computed or packed from them. All programs share them.
#pragma once

#include "program/graph.h"

// Makes `value`, which is new, a constant with these contents.
const twi_shared *twi_make_constant(twi_graph *graph, twi_value *value, const void *data);

// If the node's inputs are constants, computes it now and makes its new outputs constants too.
// `call` has been through inference.
bool twi_fold_constants(twi_graph *graph, twi_node *node, const twi_call *call);

// What the operator's `pack` makes of the node's constant inputs, or NULL. They become row-major.
const void *twi_pack_constants(twi_graph *graph, twi_node *node);

// Whether `value` is a row-major float32 or float64 constant with no magnitude above `most`.
bool twi_is_bounded(twi_graph *graph, const twi_value *value, double most);

// Whether `value`, a float32 or float64 constant, is known to hold more than whole numbers.
bool twi_has_fractions(twi_graph *graph, const twi_value *value);
