// Runs a chain's instructions, tile by tile.
#include "cpu/simd.h"
#include "cpu/transpose.h"
#include "program/chain.h"

// Without a source, it repeats `pattern`.
TWI_INLINE void write_run(char *to, const char *from, vu32 pattern, int64_t bytes) {
  int64_t i = 0;
  for (; i + V_BYTES <= bytes; i += V_BYTES) {
    v_store_bits(to + i, from ? v_load_bits(from + i) : pattern);
    __asm__("");  // or the loop becomes a call to memcpy, which costs more than a short run
  }
  if (i == bytes) return;
  if (i) {
    v_store_bits(to + bytes - V_BYTES, from ? v_load_bits(from + bytes - V_BYTES) : pattern);
  } else {
    v_store_bits_partial(to, from ? v_load_bits_partial(from, bytes / 4) : pattern, bytes / 4);
  }
}

TWI_INLINE void move_elements(char *to, const char *from, twi_move_axis run, twi_move_axis rows,
                              size_t size) {
  for (int64_t row = 0; row < rows.count; row++) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < run.count; i++)
      memcpy(to + row * rows.to + i * run.to, from + row * rows.from + i * run.from, size);
  }
}

TWI_INLINE void move_plane(const twi_move *move, char *to, const char *from) {
  const twi_move_axis run = move->axes[0], rows = move->axes[1];
  const int64_t size = move->element_bytes;
  if (!from) __builtin_unreachable();
  if (move->kind == TWI_MOVE_RUNS) {
    for (int64_t row = 0; row < rows.count; row++)
      write_run(to + row * rows.to, from + row * rows.from, (vu32){0}, run.count * size);
  } else if (move->kind == TWI_MOVE_SPLATS) {
    for (int64_t row = 0; row < rows.count; row++) {
      const void *element = from + row * rows.from;
      const vu32 pattern = size == 4 ? *(const uint32_t *)element + (vu32){0}
                                     : (vu32)v_splat_u64(*(const uint64_t *)element);
      write_run(to + row * rows.to, NULL, pattern, run.count * size);
    }
  } else if (move->kind == TWI_MOVE_TRANSPOSED) {
    TWI_ISA(twi_transpose_tile)(to, rows.to, from, run.from, run.count, rows.count, size);
  } else if (size == 4) {
    move_elements(to, from, run, rows, 4);
  } else if (size == 8) {
    move_elements(to, from, run, rows, 8);
  } else if (size == 2) {
    move_elements(to, from, run, rows, 2);
  } else {
    move_elements(to, from, run, rows, 1);
  }
}

// NOLINTNEXTLINE(misc-no-recursion): once for each axis
static void move_axes(const twi_move *move, int32_t rank, char *to, const char *from) {
  if (rank == 2) {
    move_plane(move, to, from);
    return;
  }
  const twi_move_axis outer = move->axes[rank - 1];
  for (int64_t i = 0; i < outer.count; i++)
    move_axes(move, rank - 1, to + i * outer.to, from + i * outer.from);
}

TWI_INLINE void run_tile(const twi_chain *chain, char *const *slots, int is_last, bool is_first) {
  const int64_t count = chain->elements[is_last];
  const twi_instruction *end = chain->instructions + chain->instruction_count;
  for (const twi_instruction *at = chain->instructions; at < end; at++) {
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
    run_tile(chain, slots, is_last, tile == begin);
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
  run_tile(chain, slots, 0, true);
  return TW_OK;
}
