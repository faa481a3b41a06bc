#include "core/global_stream.h"

#include <pthread.h>
#include <sys/random.h>
#include <unistd.h>

#include "core/library.h"
#include "core/lock.h"
#include "core/team.h"

static twi_lock lock;
static enum { NO_SEED_YET, SEEDED_BY_SYSTEM, SEEDED_BY_USER } origin;
static twi_stream next;

static uint64_t system_seed(void) {
  uint64_t seed;
  if (!getentropy(&seed, sizeof seed)) return seed;
  // A sandbox may forbid that call. Processes must still differ from each other.
  return (uint64_t)twi_now_ns() ^ (uint64_t)getpid() << 40;
}

static twi_stream reserve(uint64_t count) {
  twi_acquire(&lock);
  if (TWI_UNLIKELY(origin == NO_SEED_YET)) {
    next = (twi_stream){.seed = system_seed()};
    origin = SEEDED_BY_SYSTEM;
  }
  const twi_stream start = next;
  next.offset = (next.offset + count) & INT64_MAX;
  twi_release(&lock);
  return start;
}

twi_stream twi_stream_for(const tw_context *context, uint64_t draws) {
  if (context->seed.kind == TW_SCALAR_NONE) return reserve(draws);
  return (twi_stream){.seed = context->seed.as.u, .offset = (uint64_t)context->offset};
}

void tw_random_reserve(uint64_t count, uint64_t *seed, int64_t *offset) {
  twi_ready();
  const twi_stream start = reserve(count);
  if (seed) *seed = start.seed;
  if (offset) *offset = (int64_t)start.offset;
}

void tw_random_seed(uint64_t seed, int64_t offset) {
  twi_ready();
  twi_acquire(&lock);
  next = (twi_stream){.seed = seed, .offset = (uint64_t)offset & INT64_MAX};
  origin = SEEDED_BY_USER;
  twi_release(&lock);
}

void tw_random_unseed(void) {
  twi_ready();
  twi_acquire(&lock);
  origin = NO_SEED_YET;
  twi_release(&lock);
}

static void before_fork(void) { twi_acquire(&lock); }
static void in_parent(void) { twi_release(&lock); }

static void in_child(void) {
  if (origin == SEEDED_BY_SYSTEM) origin = NO_SEED_YET;
  twi_release(&lock);
}

void twi_global_stream_init(void) { pthread_atfork(before_fork, in_parent, in_child); }
