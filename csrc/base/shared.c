#include "base/shared.h"

#include <string.h>

#include "base/memory.h"

enum { BUCKET_BITS = 14 };

twi_lock twi_shared_lock;
static twi_shared *buckets[1 << BUCKET_BITS];

static uint64_t mix(uint64_t hash, uint64_t word) {
  return ((hash >> 29 | hash << 35) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

static uint64_t hash_of(const char *key, int64_t bytes) {
  uint64_t hash = (uint64_t)bytes, word;
  for (; bytes >= 8; key += 8, bytes -= 8) {
    memcpy(&word, key, 8);
    hash = mix(hash, word);
  }
  while (bytes--) hash = mix(hash, (uint8_t)*key++);
  return hash;
}

static twi_shared **bucket_of(uint64_t hash) { return &buckets[hash >> (64 - BUCKET_BITS)]; }

twi_shared *twi_find_shared(const void *key, int64_t key_bytes) {
  const uint64_t hash = hash_of(key, key_bytes);
  twi_acquire(&twi_shared_lock);
  twi_shared *shared = *bucket_of(hash);
  while (shared && (shared->hash != hash || shared->key_bytes != key_bytes ||
                    memcmp(shared->key, key, (size_t)key_bytes) != 0))
    shared = shared->next;
  if (shared) shared->owners++;
  twi_release(&twi_shared_lock);
  return shared;
}

// Two threads may add one key at once, which wastes memory and does no other harm.
twi_shared *twi_add_shared(const void *key, int64_t key_bytes, void *block) {
  twi_shared *shared = twi_allocate((int64_t)sizeof *shared + key_bytes, "program", "constants");
  if (!shared) {
    twi_free(block);
    return NULL;
  }
  *shared = (twi_shared){NULL, hash_of(key, key_bytes), 1, key_bytes, block};
  memcpy(shared->key, key, (size_t)key_bytes);
  twi_acquire(&twi_shared_lock);
  shared->next = *bucket_of(shared->hash);
  *bucket_of(shared->hash) = shared;
  twi_release(&twi_shared_lock);
  return shared;
}

void twi_release_shared(twi_shared *shared) {
  twi_acquire(&twi_shared_lock);
  const bool is_last = !--shared->owners;
  twi_shared **link = bucket_of(shared->hash);
  while (is_last && *link != shared) link = &(*link)->next;
  if (is_last) *link = shared->next;
  twi_release(&twi_shared_lock);
  if (!is_last) return;
  twi_free(shared->block);
  twi_free(shared);
}
