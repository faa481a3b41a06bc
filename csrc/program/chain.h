// A chain runs several elementwise steps in one pass. Its shape is cut into tiles, and for each
// tile it goes through a list of instructions. Results that are not stored stay in registers, which
// are tile-sized buffers on the stack.
#pragma once

#include "cpu/map.h"
#include "program/program.h"

enum {
  TWI_MAX_MEMBERS = 48,
  TWI_MAX_SLOTS = 1 + TWI_MAX_MEMBERS * TWI_MAX_OPERANDS,
  TWI_REGISTER_BYTES = 24 << 10,  // all together, to fit the first-level cache
};

// Slot 0 is the registers. Each other slot is where an array's part of the current tile starts.
typedef struct twi_operand {
  uint16_t slot, offset;
} twi_operand;

typedef struct twi_move_axis {
  int64_t count, to, from;  // the steps are in bytes
} twi_move_axis;

// What a move's two innermost axes are like.
typedef enum twi_move_kind {
  TWI_MOVE_ELEMENTS,
  TWI_MOVE_RUNS,       // contiguous along axis 0, for 8 bytes or more
  TWI_MOVE_SPLATS,     // each run repeats one element of 4 or 8 bytes
  TWI_MOVE_TRANSPOSED  // the target is contiguous along axis 0, and the source along axis 1
} twi_move_kind;

// A copy of one tile between any strides.
typedef struct twi_move {
  twi_move_kind kind;
  int32_t rank, element_bytes;
  twi_move_axis axes[];  // at least three, the innermost first
} twi_move;

// It calls a map's function, or else moves, or else converts. Operand 0 is the result.
typedef struct twi_instruction {
  twi_map_fn *function;
  const void *params;
  twi_operand operands[TWI_MAX_OPERANDS];
  const twi_move *moves[2];  // for a whole tile, and for the last along the cut axis
  tw_dtype to, from;
  int32_t operand_count;
  bool is_invariant;  // a move whose register serves every tile
} twi_instruction;

typedef struct twi_chain_array {
  twi_place place;
  const int64_t *steps;  // from tile to tile along each outer axis, in bytes
  int64_t fetch_bytes;   // of the next tile, for each instruction
} twi_chain_array;

typedef struct twi_chain {
  int32_t instruction_count, array_count;
  const twi_instruction *instructions;
  const twi_chain_array *arrays;  // of slots 1 onwards
  int64_t elements[2];            // as `moves`
  int64_t tiles, tiles_per_task;
  int32_t outer_rank;  // the last of those axes is the cut one
  const int64_t *outer_shape;
  bool fetches_ahead;
} twi_chain;

struct twi_graph;
struct twi_node;
const twi_chain *twi_compile_chain(struct twi_graph *graph, const struct twi_node *node);

typedef tw_status twi_chain_kernel(twi_team *team, const twi_chain *chain, const uintptr_t *bases);
TWI_DECLARE_KERNEL(twi_chain_kernel, twi_run_chain);
