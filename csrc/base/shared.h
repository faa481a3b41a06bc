// Blocks of memory that any number of owners share, found by a key of bytes.
#pragma once

#include "base/lock.h"

typedef struct twi_shared {
  struct twi_shared *next;
  uint64_t hash;
  int64_t owners, key_bytes;
  void *block;  // from twi_allocate, or NULL where the key is all that is shared
  _Alignas(TWI_CACHE_LINE) char key[];
} twi_shared;

extern twi_lock twi_shared_lock;

// Both make the caller an owner. The first gives NULL if there is no such key. The second takes
// `block`, which it frees if it fails for lack of memory.
twi_shared *twi_find_shared(const void *key, int64_t key_bytes);
twi_shared *twi_add_shared(const void *key, int64_t key_bytes, void *block);

void twi_release_shared(twi_shared *shared);
