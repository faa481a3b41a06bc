// Bare loops that show what the machine can do: the ceilings under which kernels are judged.
// Compiled once per instruction set, like the kernels.
#include <pthread.h>

#include "cpu/simd.h"
#include "loop.h"

enum { STEP = 4096, CHAINS = 12, MOST_THREADS = 256 };

typedef struct share {
  const char *source;
  char *target;
  int64_t read, written, flops, repeats;
  bool streaming;
  float result;  // keeps the loops from being optimised away
} share;

// Reads and writes advance in proportion, a cache line at a time, as a kernel's would.
TWI_INLINE vu32 move_once(const share *s, bool streaming) {
  const char *from = s->source;
  char *to = s->target;
  const int64_t read = s->read, written = s->written, most = twi_max(read, written);
  int64_t read_due = 0, write_due = 0;
  vu32 seen = {1};
  for (int64_t done = 0; done < most; done += 4 * TWI_CACHE_LINE) {
    if ((read_due += read) >= most) {
      vu32 any = {0};
      for (int i = 0; i < 4 * TWI_CACHE_LINE; i += V_BYTES) {
        if (i % TWI_CACHE_LINE == 0) __builtin_prefetch(from + i + 2048);
        any |= v_load_bits(from + i);
      }
      seen ^= any;
      from += 4 * TWI_CACHE_LINE;
      read_due -= most;
    }
    if ((write_due += written) >= most) {
      for (int i = 0; i < 4 * TWI_CACHE_LINE; i += V_BYTES) {
        streaming ? v_stream(to + i, seen) : v_store_bits(to + i, seen);
      }
      to += 4 * TWI_CACHE_LINE;
      write_due -= most;
    }
  }
  v_stream_fence();
  return seen;
}

static void *move(void *argument) {
  share *s = argument;
  for (int64_t i = 0; i < s->repeats; i++) {
    s->result += (float)(s->streaming ? move_once(s, true) : move_once(s, false))[0];
  }
  return NULL;
}

static void *multiply(void *argument) {
  share *s = argument;
  const vf32 factor = v_splat_f32(0.5f + s->result);
  vf32 sums[CHAINS];
  for (int c = 0; c < CHAINS; c++) sums[c] = v_splat_f32((float)c);
  for (int64_t i = s->flops * s->repeats / (2 * CHAINS * V32_LANES); i > 0; i--) {
#pragma GCC unroll 12
    for (int c = 0; c < CHAINS; c++) sums[c] = v_fma(sums[c], factor, factor);
  }
  vf32 total = {0};
#pragma GCC unroll 12
  for (int c = 0; c < CHAINS; c++) total += sums[c];
  for (int lane = 0; lane < V32_LANES; lane++) s->result += total[lane];
  return NULL;
}

static double time_shares(void *(*loop)(void *), share whole, int32_t threads) {
  static share shares[MOST_THREADS];
  pthread_t helpers[MOST_THREADS];
  if (threads > MOST_THREADS) return -1;
  for (int32_t i = 0; i < threads; i++) {
    share *s = &shares[i];
    *s = whole;
    s->read = whole.read / threads / STEP * STEP;
    s->written = whole.written / threads / STEP * STEP;
    s->flops /= threads;
    if (s->source) s->source += i * s->read;
    if (s->target) s->target += i * s->written;
  }
  const double start = seconds_now();
  int32_t started = 1;
  while (started < threads && !pthread_create(&helpers[started], NULL, loop, &shares[started]))
    started++;
  loop(shares);
  for (int32_t i = 1; i < started; i++) pthread_join(helpers[i], NULL);
  return started == threads ? seconds_now() - start : -1;
}

// Both return the seconds that `repeats` passes took, or -1. The memory is aligned to STEP.
double time_traffic(const char *source, int64_t read, char *target, int64_t written, bool streaming,
                    int32_t threads, int64_t repeats) {
  return time_shares(move, (share){source, target, read, written, 0, repeats, streaming, 0},
                     threads);
}

double time_flops(int64_t flops, int32_t threads, int64_t repeats) {
  return time_shares(multiply, (share){.flops = flops, .repeats = repeats}, threads);
}
