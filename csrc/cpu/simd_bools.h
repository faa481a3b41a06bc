// Between an array of bools and the lanes of a vector of `real`. With simd.h, the only place for
// vector intrinsics. Both functions take `count` elements, or a whole vector if there are that
// many.
#pragma once

#include "base/cast.h"
#include "cpu/real.h"

#if defined(TWI_SIMD_AVX512)

TWI_INLINE __mmask16 first_lanes(int64_t count) {
  return (__mmask16)((1u << twi_min(count, LANES)) - 1);
}

// A lane is zero where its bool is false.
TWI_INLINE vreal_bits load_bools(const uint8_t *source, int64_t count) {
  const __m128i bytes = _mm_maskz_loadu_epi8(first_lanes(count), source);
  return (vreal_bits)(REAL_BITS == 32 ? _mm512_cvtepu8_epi32(bytes) : _mm512_cvtepu8_epi64(bytes));
}

// `lanes` is the result of a comparison.
TWI_INLINE void store_bools(uint8_t *target, vreal_bits lanes, int64_t count) {
  const __m512i all = (__m512i)lanes;
  const __mmask16 bits = REAL_BITS == 32 ? _mm512_movepi32_mask(all) : _mm512_movepi64_mask(all);
  const __m128i bytes = _mm_maskz_mov_epi8(bits, _mm_set1_epi8(1));
  if (TWI_UNLIKELY(count < LANES)) {
    _mm_mask_storeu_epi8(target, first_lanes(count), bytes);
  } else {
    memcpy(target, &bytes, LANES);
  }
}

#elif defined(TWI_SIMD_AVX2)

TWI_INLINE vreal_bits load_bools(const uint8_t *source, int64_t count) {
  uint64_t word = 0;
  if (TWI_UNLIKELY(count < LANES)) {
    while (count--) word = word << 8 | source[count];
  } else {
    word = REAL_BITS == 32 ? twi_load_u64(source) : twi_load_u32(source);
  }
  const __m128i bytes = _mm_cvtsi64_si128((int64_t)word);
  return (vreal_bits)(REAL_BITS == 32 ? _mm256_cvtepu8_epi32(bytes) : _mm256_cvtepu8_epi64(bytes));
}

TWI_INLINE void store_bools(uint8_t *target, vreal_bits lanes, int64_t count) {
  const uint64_t bits = (uint64_t)(REAL_BITS == 32 ? _mm256_movemask_ps((__m256)lanes)
                                                   : _mm256_movemask_pd((__m256d)lanes));
  // The product has bit i at bit 8 * i. An eighth bit would carry, so it goes by itself.
  uint64_t word = ((bits & 0x7f) * 0x40810204081 & 0x01010101010101) | bits >> 7 << 56;
  if (TWI_UNLIKELY(count < LANES)) {
    for (; count--; word >>= 8) *target++ = (uint8_t)word;
  } else {
    memcpy(target, &word, LANES);
  }
}

#else

TWI_INLINE vreal_bits load_bools(const uint8_t *source, int64_t count) {
  vreal_bits lanes = {0};
  for (int i = 0; i < LANES; i++) lanes[i] = i < count ? source[i] : 0;
  return lanes;
}

TWI_INLINE void store_bools(uint8_t *target, vreal_bits lanes, int64_t count) {
  for (int i = 0; i < LANES && i < count; i++) target[i] = lanes[i] & 1;
}

#endif
