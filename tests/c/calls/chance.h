// The source of a test's choices, and the memory of what it makes from them.
#pragma once

#include "base/base.h"

// The rooms for which write_samples.py draws calls.
static const int64_t small_rooms[] = {8, 64, 64, 300, 300, 1000, 1000, 5000};
enum { MEDIUM_ROOM = 12000, LARGE_ROOM = 300000 };

typedef struct chance {
  const uint8_t *bytes;  // a fuzzer's, which make the first choices
  size_t bytes_left;
  uint64_t state;   // makes the rest
  int64_t room;     // about the most elements in an array
  bool is_hostile;  // whether sizes may be enormous, and elements infinite or NaN
  struct block *blocks;
} chance;

// From 0 to choices - 1.
int64_t pick(chance *from, int64_t choices);
#define PICK(from, array) (array)[pick(from, TWI_COUNT(array))]

// Rarely true when a fuzzer's byte is 0.
TWI_INLINE bool one_in(chance *from, int64_t times) { return pick(from, times) == times - 1; }

// Appends one of `words`, which spaces separate, to `text`.
void append_word(chance *from, char *text, const char *words);

// A heap block of exactly this size, so that ASan sees a byte too many. It lasts until release_all.
void *keep(chance *from, int64_t bytes);
void release_all(chance *from);

// Of every byte that has been kept.
uint64_t checksum(const chance *from);

// The first choice reads the state's high bits, so a small seed is spread over them.
TWI_INLINE chance seeded(uint64_t seed, int64_t room) {
  return (chance){.state = seed * UINT64_C(0x9e3779b97f4a7c15), .room = room};
}
