// The passes that turn a file into a program, in the order in which load.c runs them.
#pragma once

#include "program/graph.h"

// Checks each step, makes its views, and computes it at once if its inputs are constants.
void twi_read_graph(twi_graph *graph, const char *file, int64_t bytes);

// Also counts each buffer's readers.
void twi_drop_dead_steps(twi_graph *graph);

void twi_fold_padding(twi_graph *graph);
void twi_fold_into_products(twi_graph *graph);
void twi_lower_joins(twi_graph *graph);
void twi_bind_nodes(twi_graph *graph);
void twi_fold_pooling(twi_graph *graph);
void twi_fuse_chains(twi_graph *graph);
void twi_drop_copies(twi_graph *graph);
void twi_plan_arena(twi_graph *graph);
void twi_write_steps(twi_graph *graph);
