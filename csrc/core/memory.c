#include "core/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/error.h"

enum { HUGE_PAGE_BYTES = 2 << 20, STREAMING_BYTES = 24 << 20 };

static uintptr_t page_start(const void *address) {
  return (uintptr_t)address & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
}

void *twi_allocate(int64_t bytes, const char *subject) {
  void *memory = NULL;
  if (bytes == INT64_MAX || posix_memalign(&memory, TWI_CACHE_LINE, (size_t)twi_max(bytes, 1))) {
    twi_error(TW_MEMORY_ERROR, subject, "cannot allocate %" PRId64 " bytes", bytes);
    return NULL;
  }
#ifdef MADV_HUGEPAGE
  // Faulting a large block in by 4 KB pages costs more than most kernels do.
  if (bytes >= 2 * HUGE_PAGE_BYTES) {
    madvise((void *)page_start(memory), (size_t)bytes, MADV_HUGEPAGE);
  }
#endif
  return memory;
}

void twi_free(void *memory) { free(memory); }

// The threshold is fixed because virtual machines report the whole socket's cache, not their share.
// Pages that are not yet mapped arrive in the cache, freshly zeroed, so those are stored normally.
bool twi_streaming_pays(const void *start, int64_t bytes) {
  if (bytes < STREAMING_BYTES) return false;
  unsigned char resident = 1;
  mincore((void *)page_start((const char *)start + bytes / 2), 1, (void *)&resident);
  return resident & 1;
}
