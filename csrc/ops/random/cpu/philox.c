#include "ops/random/cpu/philox.h"

#include "cpu/shuffle.h"

// One block in each lane.
typedef struct group {
  vu32 c0, c1, c2, c3;
} group;

#define HIGH_WORDS(i) ((i) & 1 ? (i) + V32_LANES : (i) + 1)
#define LOW_WORDS(i) ((i) & 1 ? (i) - 1 + V32_LANES : (i))

// A widening multiply takes every other lane, so the products come in two halves to be merged.
//
// AVX2 can merge them in one instruction only by swapping lanes 1 and 2 of every four. It does so
// for the high words, and gets the low ones, unswapped, from a second multiply. A low word is used
// a round later, by when the others have been swapped back; only the last round's must follow them.
TWI_INLINE void multiply(vu32 word, uint32_t multiplier, bool is_last, vu32 *high, vu32 *low) {
  const vu64 factor = v_splat_u64(multiplier);
  const vu32 evens = (vu32)v_multiply_low_halves((vu64)word, factor);
  const vu32 odds = (vu32)v_multiply_low_halves((vu64)word >> 32, factor);
  if (V_BYTES == 32) {
    *high = v_quad_odds(evens, odds);
    *low = is_last ? v_quad_evens(evens, odds) : word * multiplier;
  } else {
    *high = V_SHUFFLE32(evens, odds, HIGH_WORDS);
    *low = V_SHUFFLE32(evens, odds, LOW_WORDS);
  }
}

TWI_INLINE group one_round(group in, vu32 k0, vu32 k1, bool is_last) {
  vu32 p_high, p_low, q_high, q_low;
  multiply(in.c0, TWI_PHILOX_MULTIPLIER_0, is_last, &p_high, &p_low);
  multiply(in.c2, TWI_PHILOX_MULTIPLIER_1, is_last, &q_high, &q_low);
  return (group){q_high ^ (in.c1 ^ k0), q_low, p_high ^ (in.c3 ^ k1), p_low};
}

// Lanes hold their blocks in the order that makes this transposition leave them in sequence.
#define BLOCK_OF_LANE(i) ((i) % 4 * (V32_LANES / 4) + (i) / 4)

TWI_INLINE void store_group(uint32_t *words, group g) {
  const vu64 low01 = (vu64)v_quad_zip_low(g.c0, g.c1), high01 = (vu64)v_quad_zip_high(g.c0, g.c1);
  const vu64 low23 = (vu64)v_quad_zip_low(g.c2, g.c3), high23 = (vu64)v_quad_zip_high(g.c2, g.c3);
  v_store_bits(words, (vu32)v_pair_zip_low(low01, low23));
  v_store_bits(words + V32_LANES, (vu32)v_pair_zip_high(low01, low23));
  v_store_bits(words + 2 * V32_LANES, (vu32)v_pair_zip_low(high01, high23));
  v_store_bits(words + 3 * V32_LANES, (vu32)v_pair_zip_high(high01, high23));
}

// While the counter's high word stays the same, half of each of the first two rounds is the same
// for every block. These are the results, with the keys that they meet already mixed in.
typedef struct schedule {
  vu32 first_c2, second_c0, second_c2, second_c3;
  vu32 k0[TWI_PHILOX_ROUNDS], k1[TWI_PHILOX_ROUNDS];
} schedule;

TWI_INLINE void make_schedule(schedule *s, const twi_stream *stream, uint32_t tag,
                              uint32_t block_high) {
  const uint32_t k0 = (uint32_t)stream->seed, k1 = (uint32_t)(stream->seed >> 32);
  const uint64_t q = (uint64_t)TWI_PHILOX_MULTIPLIER_1 * tag;
  const uint64_t p = (uint64_t)TWI_PHILOX_MULTIPLIER_0 * ((uint32_t)(q >> 32) ^ block_high ^ k0);
  s->first_c2 = v_splat_u32(stream->substream ^ k1);
  s->second_c0 = v_splat_u32((uint32_t)q ^ (k0 + TWI_PHILOX_KEY_STEP_0));
  s->second_c2 = v_splat_u32((uint32_t)(p >> 32) ^ (k1 + TWI_PHILOX_KEY_STEP_1));
  s->second_c3 = v_splat_u32((uint32_t)p);
  for (uint32_t round = 2; round < TWI_PHILOX_ROUNDS; round++) {
    s->k0[round] = v_splat_u32(k0) + round * TWI_PHILOX_KEY_STEP_0;
    s->k1[round] = v_splat_u32(k1) + round * TWI_PHILOX_KEY_STEP_1;
  }
}

TWI_INLINE group first_two_rounds(const schedule *s, uint32_t first_block) {
  vu32 p_high, p_low, q_high, q_low;
  multiply(first_block + (vu32){V_EACH32(BLOCK_OF_LANE)}, TWI_PHILOX_MULTIPLIER_0, false, &p_high,
           &p_low);
  multiply(p_high ^ s->first_c2, TWI_PHILOX_MULTIPLIER_1, false, &q_high, &q_low);
  return (group){q_high ^ s->second_c0, q_low, p_low ^ s->second_c2, s->second_c3};
}

// A round is one chain of dependent steps, so groups go through it side by side. Four beat two even
// where they do not fit in the registers.
enum { WIDTH = 4 };

TWI_INLINE void generate(uint32_t *words, const schedule *s, uint32_t first_block, int width) {
  group groups[WIDTH];
#pragma GCC unroll 4
  for (int i = 0; i < width; i++)
    groups[i] = first_two_rounds(s, first_block + (uint32_t)i * V32_LANES);
#pragma GCC unroll 8
  for (int round = 2; round < TWI_PHILOX_ROUNDS; round++) {
#pragma GCC unroll 4
    for (int i = 0; i < width; i++)
      groups[i] = one_round(groups[i], s->k0[round], s->k1[round], round == TWI_PHILOX_ROUNDS - 1);
  }
#pragma GCC unroll 4
  for (int i = 0; i < width; i++) store_group(words + i * 4 * V32_LANES, groups[i]);
}

TWI_INLINE void fetch_ahead(const void *memory, int64_t offset) {
  if (!memory) return;
  for (int i = 0; i < WIDTH * 4 * V_BYTES; i += TWI_CACHE_LINE) {
    prefetch_beyond(memory, offset + i);
  }
}

void TWI_ISA(twi_philox_words)(uint32_t *words, const twi_stream *stream, uint32_t tag,
                               uint64_t first_block, int64_t block_count, twi_upcoming upcoming) {
  while (block_count > 0) {
    const uint32_t low = (uint32_t)first_block;
    const int64_t count = twi_min(block_count, ((int64_t)1 << 32) - low);
    schedule s;
    make_schedule(&s, stream, tag, (uint32_t)(first_block >> 32));
    int64_t done = 0;
    for (; count - done > (WIDTH - 1) * V32_LANES; done += WIDTH * V32_LANES) {
      fetch_ahead(upcoming.source, 16 * done);
      fetch_ahead(upcoming.target, 16 * done);
      generate(words + 4 * done, &s, low + (uint32_t)done, WIDTH);
    }
    for (; done < count; done += V32_LANES) generate(words + 4 * done, &s, low + (uint32_t)done, 1);
    words += 4 * count;
    first_block += (uint64_t)count;
    block_count -= count;
  }
}
