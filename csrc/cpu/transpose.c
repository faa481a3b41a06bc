// Squares of 16 bytes a side, which every instruction set zips in one step. Wider ones would gain
// nothing, since memory is the limit.
#include "cpu/transpose.h"

#include "cpu/simd.h"

enum { SIDE_BYTES = 16, ROWS_AHEAD = 8 };

typedef uint8_t side __attribute__((vector_size(SIDE_BYTES)));

// Byte i of the elements of a and b in turn, starting from byte `start` of each.
#define ZIPPED(i, size, start) \
  ((start) + (i) / (2 * (size)) * (size) + (i) % (size) + (i) / (size) % 2 * SIDE_BYTES)
#define FOUR_ZIPPED(i, ...)                                                       \
  ZIPPED(i, __VA_ARGS__), ZIPPED(i + 1, __VA_ARGS__), ZIPPED(i + 2, __VA_ARGS__), \
      ZIPPED(i + 3, __VA_ARGS__)
#define ALL_ZIPPED(...)                                                                  \
  FOUR_ZIPPED(0, __VA_ARGS__), FOUR_ZIPPED(4, __VA_ARGS__), FOUR_ZIPPED(8, __VA_ARGS__), \
      FOUR_ZIPPED(12, __VA_ARGS__)
#ifdef __clang__
#define ZIP_AS(size, a, b, start) __builtin_shufflevector(a, b, ALL_ZIPPED(size, start))
#else
#define ZIP_AS(size, a, b, start) __builtin_shuffle(a, b, (side){ALL_ZIPPED(size, start)})
#endif
#define ZIP(size, ...)                    \
  ((size) == 1   ? ZIP_AS(1, __VA_ARGS__) \
   : (size) == 2 ? ZIP_AS(2, __VA_ARGS__) \
   : (size) == 4 ? ZIP_AS(4, __VA_ARGS__) \
                 : ZIP_AS(8, __VA_ARGS__))

#define UNROLLED _Pragma("GCC unroll 16")

TWI_INLINE void transpose_square(char *target, int64_t target_step, const char *source,
                                 int64_t source_step, const int size) {
  const int count = SIDE_BYTES / size;
  side rows[SIDE_BYTES], zipped[SIDE_BYTES];
  UNROLLED for (int i = 0; i < count; i++) memcpy(&rows[i], source + i * source_step, SIDE_BYTES);
  UNROLLED for (int round = 0; round < __builtin_ctz((unsigned)count); round++) {
    UNROLLED for (int i = 0; i < count / 2; i++) {
      zipped[2 * i] = ZIP(size, rows[i], rows[i + count / 2], 0);
      zipped[2 * i + 1] = ZIP(size, rows[i], rows[i + count / 2], SIDE_BYTES / 2);
    }
    UNROLLED for (int i = 0; i < count; i++) rows[i] = zipped[i];
  }
  UNROLLED for (int i = 0; i < count; i++) memcpy(target + i * target_step, &rows[i], SIDE_BYTES);
}

TWI_INLINE void transpose_as(const int size, char *target, int64_t target_step, const char *source,
                             int64_t source_step, int64_t rows, int64_t columns) {
  const int count = SIDE_BYTES / size;
  if (rows < count || columns < count) {
    for (int64_t i = 0; i < rows; i++) {
      for (int64_t j = 0; j < columns; j++)
        memcpy(target + j * target_step + i * size, source + i * source_step + j * size,
               (size_t)size);
    }
    return;
  }
  // The last square along each side overlaps the one before it.
  for (int64_t next_row = 0; next_row < rows; next_row += count) {
    const int64_t i = twi_min(next_row, rows - count);
    const char *from = source + i * source_step;
    const uintptr_t ahead = (uintptr_t)from + (uintptr_t)source_step * twi_max(ROWS_AHEAD, count);
    for (int64_t next_column = 0; next_column < columns; next_column += count) {
      const int64_t j = twi_min(next_column, columns - count);
      if (next_column * size % TWI_CACHE_LINE == 0) {
        UNROLLED for (int row = 0; row < count; row++)
            __builtin_prefetch((const void *)(ahead + (uintptr_t)(row * source_step + j * size)));
      }
      transpose_square(target + j * target_step + i * size, target_step, from + j * size,
                       source_step, size);
    }
  }
}

void TWI_ISA(twi_transpose_tile)(char *target, int64_t target_step, const char *source,
                                 int64_t source_step, int64_t rows, int64_t columns, int64_t size) {
  switch (size) {
    case 1: transpose_as(1, target, target_step, source, source_step, rows, columns); break;
    case 2: transpose_as(2, target, target_step, source, source_step, rows, columns); break;
    case 4: transpose_as(4, target, target_step, source, source_step, rows, columns); break;
    default: transpose_as(8, target, target_step, source, source_step, rows, columns); break;
  }
}
