// A chain's members, as instructions over tiles.
#include "program/chain.h"
#include "program/graph.h"

enum {
  TILE_BYTES = 8 << 10,
  COPY_TILE_BYTES = 128 << 10,  // a lone copy needs no registers
  UNCACHED_BYTES = 1 << 20,
  TASK_ELEMENTS = 32 << 10,
  MOST_AXES = 33,  // of two elements or more, within TW_MAX_PROGRAM_BYTES
  // A member may load and convert each input, and convert and store its result.
  MOST_INSTRUCTIONS = TWI_MAX_MEMBERS * (2 * TWI_MAX_OPERANDS + 1),
};

// One tile of an array, or a register.
typedef struct location {
  twi_operand operand;
  const int64_t *strides;  // NULL if it is row-major within the tile
  tw_dtype dtype;
} location;

typedef struct compiler {
  twi_graph *graph;
  const twi_node *node;
  int32_t ndim, cut;  // without axes of one element
  int64_t shape[MOST_AXES], extents[2];
  int64_t register_bytes;
  bool overflows;
  // For each register, the member after which it is free.
  int64_t busy_until[TWI_REGISTER_BYTES / TWI_CACHE_LINE], register_count;
  struct {
    const twi_value *value;
    location at;
  } known[TWI_MAX_SLOTS];
  int64_t known_count, member;
  twi_chain chain;
  twi_chain_array arrays[TWI_MAX_SLOTS];
  twi_instruction instructions[MOST_INSTRUCTIONS];
} compiler;

static int64_t last_reader(const compiler *c, const twi_value *value) {
  for (int64_t index = c->node->members.count - 1; index > c->member; index--) {
    const twi_node *member = c->node->members.items[index];
    for (int64_t i = 0; i < member->input_count; i++) {
      if (twi_same_value(&member->inputs[i], value)) return index;
    }
  }
  return c->member;
}

// One that must last through all tiles cannot have been used before, either.
static location new_register(compiler *c, tw_dtype dtype, int64_t until) {
  int64_t index = until == INT64_MAX ? c->register_count : 0;
  while (index < c->register_count && c->busy_until[index] >= c->member) index++;
  if ((index + 1) * c->register_bytes > TWI_REGISTER_BYTES) {
    c->overflows = true;
    index = 0;
  }
  c->register_count = twi_max(c->register_count, index + 1);
  c->busy_until[index] = until;
  return (location){{0, (uint16_t)(index * c->register_bytes)}, NULL, dtype};
}

static twi_array tile_of(const compiler *c, location at, int64_t *shape, int last) {
  twi_copy_sizes(shape, c->shape + c->cut, c->ndim - c->cut);
  shape[0] = c->extents[last];
  return (twi_array){.shape = shape,
                     .strides = at.strides,
                     .count = c->chain.elements[last],
                     .dtype = at.dtype,
                     .ndim = c->ndim - c->cut};
}

// Gives the value a slot. It is invariant if every tile has the same part of it.
static location in_memory(compiler *c, const twi_value *value, bool *is_invariant) {
  const twi_array *whole = &c->node->outputs[0].array;
  int64_t all[TW_MAX_NDIM], shape[MOST_AXES];
  int64_t *strides = TWI_NEW(c->graph, int64_t, c->ndim),
          *steps = TWI_NEW(c->graph, int64_t, c->cut + 1);
  twi_broadcast_strides(value, whole->ndim, all);
  for (int32_t axis = 0, kept = 0; axis < whole->ndim; axis++) {
    if (whole->shape[axis] != 1) strides[kept++] = all[axis];
  }
  *is_invariant = c->chain.tiles > 1;
  for (int32_t axis = 0; axis <= c->cut; axis++) {
    steps[axis] =
        strides[axis] * twi_dtype_size(value->array.dtype) * (axis < c->cut ? 1 : c->extents[0]);
    *is_invariant &= !steps[axis] || c->chain.outer_shape[axis] == 1;
  }
  c->arrays[c->chain.array_count++] = (twi_chain_array){twi_place_of(value), steps, 0};
  location at = {{(uint16_t)c->chain.array_count, 0}, strides + c->cut, value->array.dtype};
  twi_array tile = tile_of(c, at, shape, 0);
  twi_array_simplify(&tile);
  at.strides = tile.strides;
  if (!at.strides && !*is_invariant)
    c->arrays[c->chain.array_count - 1].fetch_bytes = twi_array_bytes(&tile);
  return at;
}

// ---- Instructions

static twi_move_kind choose_move(twi_layout *layout, int64_t size) {
  enum { TO, FROM, SHORT = 4 };
  const twi_axis *axes = layout->axes;
  const bool writes_runs = axes[0].steps[TO] == size && axes[0].count * size >= 8;
  if (writes_runs && axes[0].steps[FROM] == size) return TWI_MOVE_RUNS;
  if (writes_runs && !axes[0].steps[FROM] && size >= 4) return TWI_MOVE_SPLATS;
  for (int32_t i = 1; i < layout->rank; i++) {
    if (!writes_runs || axes[i].steps[FROM] != size ||
        twi_min(axes[0].count, axes[i].count) < SHORT)
      continue;
    twi_layout_swap(layout, 1, i);
    return TWI_MOVE_TRANSPOSED;
  }
  if (axes[0].count < SHORT && axes[1].count > axes[0].count) twi_layout_swap(layout, 0, 1);
  return TWI_MOVE_ELEMENTS;
}

static const twi_move *plan_move(compiler *c, location to, location from, int last) {
  int64_t shape[MOST_AXES];
  const twi_array tiles[] = {tile_of(c, to, shape, last), tile_of(c, from, shape, last)};
  twi_layout layout;
  twi_layout_init(&layout, tiles, tiles, 2);
  twi_layout_merge(&layout, 2);
  twi_layout_pad(&layout, 3);
  twi_move *move =
      twi_keep(c->graph, NULL, (int64_t)(sizeof *move + (size_t)layout.rank * sizeof *move->axes));
  move->element_bytes = (int32_t)twi_dtype_size(to.dtype);
  move->kind = choose_move(&layout, move->element_bytes);
  move->rank = layout.rank;
  for (int32_t i = 0; i < layout.rank; i++)
    move->axes[i] =
        (twi_move_axis){layout.axes[i].count, layout.axes[i].steps[0], layout.axes[i].steps[1]};
  return move;
}

// A move, or between row-major tiles of two dtypes a conversion.
static location transfer(compiler *c, location to, location from, bool is_invariant) {
  twi_instruction *instruction = &c->instructions[c->chain.instruction_count++];
  *instruction = (twi_instruction){.operands = {to.operand, from.operand},
                                   .to = to.dtype,
                                   .from = from.dtype,
                                   .is_invariant = is_invariant};
  if (to.dtype != from.dtype) return to;
  instruction->moves[0] = instruction->moves[1] = plan_move(c, to, from, 0);
  if (!is_invariant && c->extents[1] != c->extents[0])
    instruction->moves[1] = plan_move(c, to, from, 1);
  return to;
}

static location remember(compiler *c, const twi_value *value, location at) {
  c->known[c->known_count].value = value;
  return c->known[c->known_count++].at = at;
}

// The value's tile, row-major unless any strides will do.
static location load(compiler *c, const twi_value *value, bool takes_strides) {
  for (int64_t i = 0; i < c->known_count; i++) {
    if (twi_same_value(c->known[i].value, value)) return c->known[i].at;
  }
  bool is_invariant;
  const location at = in_memory(c, value, &is_invariant);
  if (!at.strides) return remember(c, value, at);
  if (takes_strides) return at;
  const location copy = new_register(c, at.dtype, is_invariant ? INT64_MAX : last_reader(c, value));
  return remember(c, value, transfer(c, copy, at, is_invariant));
}

static location as_dtype(compiler *c, location at, tw_dtype dtype) {
  return at.dtype == dtype ? at : transfer(c, new_register(c, dtype, c->member), at, false);
}

// Calls the member's function, with the result at `target` if the function can write it there.
static location call_function(compiler *c, const twi_node *member, location target) {
  const twi_map *map = &member->map;
  twi_instruction call = {.function = map->function, .params = map->params, .operand_count = 1};
  for (int64_t i = 0; i < member->input_count && call.operand_count < map->operands; i++) {
    if (!member->inputs[i].buffer) continue;
    const location input = load(c, &member->inputs[i], false);
    call.operands[call.operand_count] = as_dtype(c, input, map->dtypes[call.operand_count]).operand;
    call.operand_count++;
  }
  if (target.strides || target.dtype != map->dtypes[0])
    target = new_register(c, map->dtypes[0], c->member);
  call.operands[0] = target.operand;
  c->instructions[c->chain.instruction_count++] = call;
  return target;
}

static void compile_member(compiler *c, const twi_node *member) {
  const twi_value *output = &member->outputs[0];
  const tw_dtype dtype = output->array.dtype;
  bool is_stored = false, is_invariant;
  for (int64_t i = 0; i < c->node->output_count; i++)
    is_stored |= twi_same_value(&c->node->outputs[i], output);
  const location target = is_stored ? in_memory(c, output, &is_invariant)
                                    : new_register(c, dtype, last_reader(c, output));
  const location result = member->map.function
                              ? call_function(c, member, target)
                              : load(c, &member->inputs[0], member->inputs[0].array.dtype == dtype);
  if (result.operand.slot != target.operand.slot || result.operand.offset != target.operand.offset)
    transfer(c, target, target.strides ? as_dtype(c, result, dtype) : result, false);
  remember(c, output, target);
}

// ---- Tiles

// A tile is some entries of the cut axis, with all of the axes inside it.
static void cut_into_tiles(compiler *c, int64_t most_elements) {
  int64_t inner = 1;
  for (c->cut = c->ndim - 1; c->cut && inner * c->shape[c->cut] <= most_elements; c->cut--)
    inner *= c->shape[c->cut];
  const int64_t size = c->shape[c->cut], most = most_elements / inner;
  int64_t extent = twi_ceil_div(size, twi_ceil_div(size, most));
  if (inner == 1) extent = twi_min(twi_round_up(extent, 16), twi_min(most, size));
  int64_t *outer_shape = TWI_COPY(c->graph, c->shape, c->cut + 1);
  outer_shape[c->cut] = twi_ceil_div(size, extent);
  c->extents[0] = extent;
  c->extents[1] = size - (outer_shape[c->cut] - 1) * extent;
  c->chain =
      (twi_chain){.elements = {extent * inner, c->extents[1] * inner},
                  .tiles = c->node->outputs[0].array.count / inner / size * outer_shape[c->cut],
                  .tiles_per_task = twi_ceil_div(TASK_ELEMENTS, extent * inner),
                  .outer_rank = c->cut + 1,
                  .outer_shape = outer_shape};
}

static int64_t widest_element(const twi_node *chain) {
  int64_t bytes = 1;
  TWI_EACH_NODE (member, chain->members) {
    bytes = twi_max(bytes, twi_dtype_size(member->outputs[0].array.dtype));
    for (int32_t i = 0; i < member->map.operands; i++)
      bytes = twi_max(bytes, twi_dtype_size(member->map.dtypes[i]));
    for (int64_t i = 0; i < member->input_count; i++)
      bytes = twi_max(bytes, twi_dtype_size(member->inputs[i].array.dtype));
  }
  return bytes;
}

const twi_chain *twi_compile_chain(twi_graph *graph, const twi_node *node) {
  compiler c;
  c.graph = graph;
  c.node = node;
  c.ndim = 0;
  const twi_array *whole = &node->outputs[0].array;
  for (int32_t axis = 0; axis < whole->ndim; axis++) {
    if (whole->shape[axis] != 1) c.shape[c.ndim++] = whole->shape[axis];
  }
  if (!c.ndim) c.shape[c.ndim++] = 1;
  const int64_t widest = widest_element(node);
  const bool is_lone_copy = node->members.count == 1 && !node->members.items[0]->map.function;
  // The tiles shrink until the registers fit, as those of a cache line always do.
  for (int64_t bytes = is_lone_copy ? COPY_TILE_BYTES : TILE_BYTES;; bytes /= 2) {
    cut_into_tiles(&c, bytes / widest);
    c.register_bytes = twi_pad_to_line(c.chain.elements[0] * widest);
    c.register_count = c.known_count = c.overflows = 0;
    for (c.member = 0; c.member < node->members.count && !c.overflows; c.member++)
      compile_member(&c, node->members.items[c.member]);
    if (!c.overflows) break;
  }
  c.chain.fetches_ahead = c.chain.instruction_count > 1 && whole->count * widest > UNCACHED_BYTES;
  for (int32_t i = 0; i < c.chain.array_count; i++)
    c.arrays[i].fetch_bytes =
        twi_pad_to_line(twi_ceil_div(c.arrays[i].fetch_bytes, c.chain.instruction_count));
  twi_chain *chain = TWI_COPY(graph, &c.chain, 1);
  chain->arrays = TWI_COPY(graph, c.arrays, chain->array_count);
  chain->instructions = TWI_COPY(graph, c.instructions, chain->instruction_count);
  return chain;
}
