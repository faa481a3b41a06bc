// Runs a chain's instructions, tile by tile.
#include "cpu/simd.h"
#include "cpu/transpose.h"
#include "program/chain.h"

// Through a register, so that the two may be the same memory.
TWI_INLINE void move_piece(char *to, const void *from, const int64_t bytes) {
  vu32 piece;
  memcpy(&piece, from, (size_t)bytes);
  memcpy(to, &piece, (size_t)bytes);
}

// A move's three innermost axes.
typedef struct block {
  char *to;
  const char *from;
  twi_move_axis run, rows, planes;
} block;

// Runs of `width` to twice `width` bytes go as two pieces that overlap, which is quicker than one
// with a mask. Longer ones go as vectors. With `splat_bytes`, each run repeats one element.
TWI_INLINE void move_runs(const block *p, int64_t bytes, const int64_t width,
                          const int splat_bytes) {
  const twi_move_axis rows = p->rows, planes = p->planes;
  char *first_to = p->to;
  const char *first_from = p->from;
  for (int64_t index = 0; index < planes.count;
       index++, first_to += planes.to, first_from += planes.from) {
    for (int64_t row = 0; row < rows.count; row++) {
      char *to = first_to + row * rows.to;
      const char *from = first_from + row * rows.from;
      const vu32 pattern = splat_bytes == 4   ? *(const uint32_t *)from + (vu32){0}
                           : splat_bytes == 8 ? (vu32)v_splat_u64(*(const uint64_t *)from)
                                              : (vu32){0};
      int64_t i = 0;
      do {
        move_piece(to + i, splat_bytes ? (const char *)&pattern : from + i, width);
        __asm__("");  // or the loop becomes a call, which costs more than a short run
      } while (width == V_BYTES && (i += width) < bytes - width);
      move_piece(to + bytes - width, splat_bytes ? (const char *)&pattern : from + bytes - width,
                 width);
    }
  }
}

TWI_INLINE void move_runs_of(const block *p, int64_t bytes, const int splat_bytes) {
  if (bytes >= V_BYTES) {
    move_runs(p, bytes, V_BYTES, splat_bytes);
#if V_BYTES > 32
  } else if (bytes >= 32) {
    move_runs(p, bytes, 32, splat_bytes);
#endif
#if V_BYTES > 16
  } else if (bytes >= 16) {
    move_runs(p, bytes, 16, splat_bytes);
#endif
  } else {
    move_runs(p, bytes, 8, splat_bytes);
  }
}

TWI_INLINE void move_elements(const block *p, const int64_t size) {
  const twi_move_axis run = p->run, rows = p->rows, planes = p->planes;
  for (int64_t index = 0; index < planes.count; index++) {
    for (int64_t row = 0; row < rows.count; row++) {
      char *to = p->to + index * planes.to + row * rows.to;
      const char *from = p->from + index * planes.from + row * rows.from;
#pragma GCC unroll 4
      for (int64_t i = 0; i < run.count; i++)
        move_piece(to + i * run.to, from + i * run.from, size);
    }
  }
}

// NOLINTNEXTLINE(misc-no-recursion): once for each axis past the third
static void move_axes(const twi_move *move, int32_t rank, char *to, const char *from) {
  const block p = {to, from, move->axes[0], move->axes[1], move->axes[2]};
  const int64_t size = move->element_bytes, bytes = p.run.count * size;
  if (TWI_UNLIKELY(rank > 3)) {
    const twi_move_axis outer = move->axes[rank - 1];
    for (int64_t i = 0; i < outer.count; i++)
      move_axes(move, rank - 1, to + i * outer.to, from + i * outer.from);
  } else if (move->kind == TWI_MOVE_RUNS) {
    move_runs_of(&p, bytes, 0);
  } else if (move->kind == TWI_MOVE_SPLATS && size == 4) {
    move_runs_of(&p, bytes, 4);
  } else if (move->kind == TWI_MOVE_SPLATS) {
    move_runs_of(&p, bytes, 8);
  } else if (move->kind == TWI_MOVE_TRANSPOSED) {
    for (int64_t i = 0; i < p.planes.count; i++) {
      TWI_ISA(twi_transpose_tile)(to + i * p.planes.to, p.rows.to, from + i * p.planes.from,
                                  p.run.from, p.run.count, p.rows.count, size);
    }
  } else if (size == 4) {
    move_elements(&p, 4);
  } else if (size == 8) {
    move_elements(&p, 8);
  } else if (size == 2) {
    move_elements(&p, 2);
  } else {
    move_elements(&p, 1);
  }
}

// Each instruction fetches its share of the next tile, so that memory and arithmetic overlap.
TWI_INLINE void fetch_ahead(const twi_chain *chain, char *const *slots, int64_t instruction) {
  for (int32_t i = 0; i < chain->array_count; i++) {
    const twi_chain_array *array = &chain->arrays[i];
    const uintptr_t next = (uintptr_t)slots[i + 1] + (uintptr_t)array->steps[chain->outer_rank - 1];
    for (int64_t at = instruction * array->fetch_bytes, end = at + array->fetch_bytes; at < end;
         at += TWI_CACHE_LINE)
      __builtin_prefetch((const void *)(next + (uintptr_t)at), 0, 2);
  }
}

TWI_INLINE void run_tile(const twi_chain *chain, char *const *slots, bool is_last, bool is_first,
                         bool fetches) {
  const int64_t count = chain->elements[is_last];
  const twi_instruction *end = chain->instructions + chain->instruction_count;
  for (const twi_instruction *at = chain->instructions; at < end; at++) {
    if (fetches) fetch_ahead(chain, slots, at - chain->instructions);
    void *rows[TWI_MAX_OPERANDS];
    for (int i = 0; i < 2; i++) rows[i] = slots[at->operands[i].slot] + at->operands[i].offset;
    if (at->function) {
      for (int i = 2; i < at->operand_count; i++) {
        rows[i] = slots[at->operands[i].slot] + at->operands[i].offset;
        __asm__("");  // vectorising this loop only makes it slower
      }
      at->function(rows, count, at->params);
    } else if (!at->moves[0]) {
      TWI_ISA(twi_convert_row)(rows[0], at->to, rows[1], at->from, count);
    } else if (is_first || !at->is_invariant) {
      move_axes(at->moves[is_last], at->moves[is_last]->rank, rows[0], rows[1]);
    }
  }
}

TWI_INLINE void find_first_tile(const twi_chain *chain, const uintptr_t *bases, char **slots) {
  for (int32_t i = 0; i < chain->array_count; i++) {
    slots[i + 1] = (char *)(bases[chain->arrays[i].place.base] + chain->arrays[i].place.offset);
    __asm__("");
  }
}

typedef struct chain_job {
  const twi_chain *chain;
  const uintptr_t *bases;
} chain_job;

static void run_tiles(void *argument, int64_t begin, int64_t end, int32_t worker) {
  (void)worker;
  const chain_job *job = argument;
  const twi_chain *chain = job->chain;
  _Alignas(TWI_CACHE_LINE) char registers[TWI_REGISTER_BYTES];
  char *slots[TWI_MAX_SLOTS];
  slots[0] = registers;
  const int32_t cut = chain->outer_rank - 1;
  for (int64_t tile = begin; tile < end; tile++) {
    find_first_tile(chain, job->bases, slots);
    bool is_last = false;
    int64_t rest = tile;
    for (int32_t axis = cut; axis >= 0; axis--) {
      const int64_t size = chain->outer_shape[axis], index = axis ? rest % size : rest;
      if (axis) rest /= size;
      if (axis == cut) is_last = index == size - 1;
      for (int32_t i = 0; i < chain->array_count; i++) {
        slots[i + 1] += index * chain->arrays[i].steps[axis];
        __asm__("");
      }
    }
    run_tile(chain, slots, is_last, tile == begin, chain->fetches_ahead);
  }
}

static __attribute__((noinline)) tw_status share_tiles(twi_team *team, const twi_chain *chain,
                                                       const uintptr_t *bases) {
  chain_job job = {chain, bases};
  return twi_parallel_for(team, chain->tiles, chain->tiles_per_task, run_tiles, &job);
}

tw_status TWI_ISA(twi_run_chain)(twi_team *team, const twi_chain *chain, const uintptr_t *bases) {
  if (chain->tiles > 1) return share_tiles(team, chain, bases);
  _Alignas(TWI_CACHE_LINE) char registers[TWI_REGISTER_BYTES];
  char *slots[TWI_MAX_SLOTS];
  slots[0] = registers;
  find_first_tile(chain, bases, slots);
  run_tile(chain, slots, 0, true, false);
  return TW_OK;
}
