// Memory that starts or ends at an unreadable page. Unlike ASan, this also catches masked loads and
// streaming stores. A mapping is a header page, a guard, the block's pages and another guard.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct header {
  struct header *next;
  size_t pages, bytes;
} header;

// Mapping is slow, so small blocks are kept for reuse, in a list for each number of pages.
enum { KEPT_PAGES = 16, WORKSPACE_ALIGNMENT = 64 };
static header *kept[KEPT_PAGES + 1];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t page;
static bool at_end;

static header *header_of(void *block) {
  return (header *)(((uintptr_t)block & ~(page - 1)) - 2 * page);
}

static header *map(size_t pages) {
  const size_t length = (pages + 3) * page;
  char *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return NULL;
  if (mprotect(start + page, page, PROT_NONE) || mprotect(start + length - page, page, PROT_NONE)) {
    munmap(start, length);
    return NULL;
  }
  return (header *)start;
}

static void *allocate(void *user, size_t bytes) {
  (void)user;
  if (bytes > SIZE_MAX / 2) return NULL;
  bytes += !bytes;
  const size_t pages = (bytes + page - 1) / page;
  pthread_mutex_lock(&lock);
  header *found = pages <= KEPT_PAGES ? kept[pages] : NULL;
  if (found) kept[pages] = found->next;
  pthread_mutex_unlock(&lock);
  if (!found && !(found = map(pages))) return NULL;
  *found = (header){NULL, pages, bytes};
  return (char *)found + 2 * page + (at_end ? pages * page - bytes : 0);
}

static void release(void *user, void *block, size_t bytes) {
  (void)user, (void)bytes;
  if (!block) return;
  header *freed = header_of(block);
  if (freed->pages > KEPT_PAGES) {
    munmap(freed, (freed->pages + 3) * page);
    return;
  }
  pthread_mutex_lock(&lock);
  freed->next = kept[freed->pages];
  kept[freed->pages] = freed;
  pthread_mutex_unlock(&lock);
}

static void *allocate_zeros(void *user, size_t count, size_t size) {
  void *block = allocate(user, count * size);
  if (block && header_of(block)->pages <= KEPT_PAGES) memset(block, 0, count * size);
  return block;
}

static void *reallocate(void *user, void *old, size_t bytes) {
  void *block = allocate(user, bytes);
  if (!block || !old) return block;
  memcpy(block, old, bytes < header_of(old)->bytes ? bytes : header_of(old)->bytes);
  release(user, old, 0);
  return block;
}

// NumPy's PyDataMem_Handler.
struct {
  char name[127];
  uint8_t version;
  void *user;
  void *(*allocate)(void *, size_t);
  void *(*allocate_zeros)(void *, size_t, size_t);
  void *(*reallocate)(void *, void *, size_t);
  void (*release)(void *, void *, size_t);
} numpy_handler = {"guard_pages", 1, NULL, allocate, allocate_zeros, reallocate, release};

// These two are for tw_set_allocator.
void *allocate_workspace(void *user, size_t bytes) {
  return allocate(user, (bytes + WORKSPACE_ALIGNMENT - 1) & -(size_t)WORKSPACE_ALIGNMENT);
}

void release_workspace(void *user, void *block, size_t bytes) { release(user, block, bytes); }

void choose_side(bool end) {
  page = (size_t)sysconf(_SC_PAGESIZE);
  at_end = end;
}
