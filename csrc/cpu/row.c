// Moving runs of elements, which needs only their size; convert.c does what needs their dtype.
#include "cpu/row.h"

#include "base/cast.h"
#include "cpu/simd.h"

static uint64_t repeat_to_8_bytes(uint64_t bits, int64_t size) {
  return bits * (size == 1   ? 0x0101010101010101
                 : size == 2 ? 0x0001000100010001
                 : size == 4 ? 0x100000001
                             : 1);
}

static int64_t bytes_to_alignment(const void *address, uintptr_t alignment) {
  return (int64_t)(-(uintptr_t)address & (alignment - 1));
}

// Less than a vector.
static void fill_few(char *target, uint64_t pattern, int64_t bytes) {
#pragma GCC unroll 8
  for (int i = 0; i < V64_LANES; i++) {
    if (bytes < 8) break;
    memcpy(target, &pattern, 8);
    target += 8;
    bytes -= 8;
  }
  if (bytes & 4) memcpy(target, &pattern, 4);
  if (bytes & 2) memcpy(target + (bytes & 4), &pattern, 2);
  if (bytes & 1) memcpy(target + (bytes & 6), &pattern, 1);
}

void TWI_ISA(twi_fill_row)(void *target, uint64_t bits, int64_t size, int64_t count,
                           bool streaming) {
  char *start = target;
  const int64_t bytes = count * size;
  const uint64_t pattern = repeat_to_8_bytes(bits, size);
  if (bytes < V_BYTES) {
    fill_few(start, pattern, bytes);
    return;
  }
  if (!bits && !streaming) {
    memset(start, 0, (size_t)bytes);
    return;
  }
  // An unaligned vector at each end, and aligned ones between. If the elements are misaligned,
  // the aligned vectors start in the middle of one.
  const int64_t head = bytes_to_alignment(start, V_BYTES);
  const int turn = (int)(head % 8) * 8;
  const vu32 at_ends = (vu32)v_splat_u64(pattern);
  const vu32 between = (vu32)v_splat_u64(pattern >> turn | pattern << (-turn & 63));
  v_store_bits(start, at_ends);
  if (streaming) {
    for (int64_t i = head; i + V_BYTES <= bytes; i += V_BYTES) v_stream(start + i, between);
  } else {
#pragma GCC unroll 4
    for (int64_t i = head; i + V_BYTES <= bytes; i += V_BYTES) v_store_bits(start + i, between);
  }
  v_store_bits(start + bytes - V_BYTES, at_ends);
}

// With no stores to wait for, the loads are the limit, and the processor's own prefetch falls
// short. A non-temporal hint would halve the speed on Intel's servers.
TWI_INLINE void read_ahead(const char *source) {
  __builtin_prefetch((const void *)((uintptr_t)source + 2048), 0, 2);
}

// The commonest conversion. `target` is aligned to its elements.
static void stream_float16_row(void *target, const void *floats, int64_t count) {
  enum { PER_LINE = TWI_CACHE_LINE / 2 };
  char *to = target;
  const char *from = floats;
  int64_t done = twi_min(bytes_to_alignment(to, TWI_CACHE_LINE) / 2, count);
  TWI_ISA(twi_convert_row)(to, TW_FLOAT16, from, TW_FLOAT32, done);
  for (; done + PER_LINE <= count; done += PER_LINE) {
    read_ahead(from + 4 * done);
    read_ahead(from + 4 * done + TWI_CACHE_LINE);
    for (int64_t i = done; i < done + PER_LINE; i += 2 * V32_LANES) {
      const vhalf first = v_to_float16((vf32)v_load_bits(from + 4 * i));
      const vhalf second = v_to_float16((vf32)v_load_bits(from + 4 * i + V_BYTES));
      v_stream(to + 2 * i, v_join_halves(first, second));
    }
  }
  TWI_ISA(twi_convert_row)(to + 2 * done, TW_FLOAT16, from + 4 * done, TW_FLOAT32, count - done);
}

void TWI_ISA(twi_stream_row)(void *target, const void *source, int64_t bytes) {
  char *to = target;
  const char *from = source;
  // Only whole cache lines are streamed: a partial one would be flushed and then read back.
  int64_t done = twi_min(bytes_to_alignment(to, TWI_CACHE_LINE), bytes);
  if (done) memcpy(to, from, (size_t)done);
  for (; done + TWI_CACHE_LINE <= bytes; done += TWI_CACHE_LINE) {
    read_ahead(from + done);
    for (int i = 0; i < TWI_CACHE_LINE; i += V_BYTES)
      v_stream(to + done + i, v_load_bits(from + done + i));
  }
  if (done < bytes) memcpy(to + done, from + done, (size_t)(bytes - done));
}

TWI_INLINE void pick_every(int64_t nth, char *target, const char *source, int64_t count,
                           int64_t size) {
  for (int64_t i = 0; i < count; i++)
    memcpy(target + i * size, source + nth * i * size, (size_t)size);
}

TWI_INLINE void move_loop(twi_row target, twi_row source, int64_t count, size_t size) {
  const int64_t step = (int64_t)size;
  // Reversing and taking one channel of a few are common, and vectorise with a constant step.
  if (target.step == step && source.step == -step) {
    pick_every(-1, target.data, source.data, count, step);
  } else if (target.step == step && source.step == 2 * step) {
    pick_every(2, target.data, source.data, count, step);
  } else if (target.step == step && source.step == 3 * step) {
    pick_every(3, target.data, source.data, count, step);
  } else {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
      memcpy(target.data + i * target.step, source.data + i * source.step, size);
  }
}

// Same dtype, any steps.
static void move_row(twi_row target, twi_row source, int64_t count) {
  const int64_t size = twi_dtype_size(target.dtype);
  if (target.step == size && source.step == 0) {
    uint64_t bits = 0;
    memcpy(&bits, source.data, (size_t)size);
    TWI_ISA(twi_fill_row)(target.data, bits, size, count, false);
    return;
  }
  switch (size) {
    case 1: move_loop(target, source, count, 1); break;
    case 2: move_loop(target, source, count, 2); break;
    case 4: move_loop(target, source, count, 4); break;
    default: move_loop(target, source, count, 8); break;
  }
}

static bool is_contiguous(twi_row row) { return row.step == twi_dtype_size(row.dtype); }

static twi_row row_at(char *data, tw_dtype dtype) {
  return (twi_row){data, twi_dtype_size(dtype), dtype};
}

// Gathers, converts and writes, through buffers that stay in the first-level cache.
static void transfer_block(twi_row target, twi_row source, int64_t count, twi_write_mode mode) {
  _Alignas(TWI_CACHE_LINE) char gathered[TWI_BLOCK * 8], converted[TWI_BLOCK * 8];
  if (!is_contiguous(source)) {
    move_row(row_at(gathered, source.dtype), source, count);
    source = row_at(gathered, source.dtype);
  }
  if (source.dtype != target.dtype) {
    TWI_ISA(twi_convert_row)(converted, target.dtype, source.data, source.dtype, count);
    source = row_at(converted, target.dtype);
  }
  if (mode == TWI_ACCUMULATE && is_contiguous(target)) {
    TWI_ISA(twi_add_row)(target.data, source.data, target.dtype, count);
  } else if (mode == TWI_ACCUMULATE) {
    const twi_row sums = row_at(source.data == gathered ? converted : gathered, target.dtype);
    move_row(sums, target, count);
    TWI_ISA(twi_add_row)(sums.data, source.data, target.dtype, count);
    move_row(target, sums, count);
  } else if (!is_contiguous(target)) {
    move_row(target, source, count);
  } else if (mode == TWI_STREAM) {
    TWI_ISA(twi_stream_row)(target.data, source.data, count * target.step);
  } else {
    memcpy(target.data, source.data, (size_t)(count * target.step));
  }
}

void TWI_ISA(twi_transfer_row)(twi_row target, twi_row source, int64_t count, twi_write_mode mode) {
  const bool contiguous = is_contiguous(target) && is_contiguous(source);
  const bool same_dtype = target.dtype == source.dtype;
  if (contiguous && mode == TWI_STORE) {
    TWI_ISA(twi_convert_row)(target.data, target.dtype, source.data, source.dtype, count);
  } else if (contiguous && same_dtype && mode == TWI_STREAM) {
    TWI_ISA(twi_stream_row)(target.data, source.data, count * target.step);
  } else if (contiguous && mode == TWI_STREAM && target.dtype == TW_FLOAT16 &&
             source.dtype == TW_FLOAT32 && (uintptr_t)target.data % 2 == 0) {
    stream_float16_row(target.data, source.data, count);
  } else if (contiguous && same_dtype) {
    TWI_ISA(twi_add_row)(target.data, source.data, target.dtype, count);
  } else if (same_dtype && mode == TWI_STORE) {
    move_row(target, source, count);
  } else {
    // A short first block brings a streamed target to a cache line, where the others then start.
    const int64_t head = mode == TWI_STREAM ? bytes_to_alignment(target.data, TWI_CACHE_LINE) /
                                                  twi_dtype_size(target.dtype)
                                            : 0;
    for (int64_t done = 0, n; done < count; done += n) {
      n = twi_min(!done && head ? head : TWI_BLOCK, count - done);
      transfer_block((twi_row){target.data + done * target.step, target.step, target.dtype},
                     (twi_row){source.data + done * source.step, source.step, source.dtype}, n,
                     mode);
    }
  }
}
