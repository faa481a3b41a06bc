// Loads the library, gives it an allocator and threads, and unloads it without a trace.
#include <assert.h>
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <twinops.h>
#include <unistd.h>

static void *library;
#define CALL(function) (__extension__(__typeof__(&function)) dlsym(library, #function))

typedef struct ledger {
  size_t outstanding, limit;
} ledger;

static void *allocate(void *user, size_t bytes) {
  ledger *books = user;
  void *memory = NULL;
  if (bytes <= books->limit && !posix_memalign(&memory, 64, bytes)) books->outstanding += bytes;
  return memory;
}

static void release(void *user, void *memory, size_t bytes) {
  ((ledger *)user)->outstanding -= bytes;
  free(memory);
}

// A thread that has been joined can stay listed for a moment.
static void expect_threads(int expected) {
  int count = 0;
  for (int tries = 0; count != expected && tries < 5000; tries++, usleep(1000)) {
    DIR *tasks = opendir("/proc/self/task");
    for (count = -2; readdir(tasks);) count++;
    closedir(tasks);
  }
  assert(count == expected);
}

static void use_library(int shut_down) {
  static float data[1 << 20];
  const int64_t count = (1 << 20) - 1;
  const tw_tensor from = CALL(tw_cpu_tensor)(data, TW_FLOAT32, 1, &count);
  const tw_tensor to = CALL(tw_cpu_tensor)(data + 1, TW_FLOAT32, 1, &count);
  ledger books = {0, 0};
  assert(CALL(tw_set_allocator)(allocate, NULL, &books) == TW_VALUE_ERROR);
  assert(CALL(tw_set_allocator)(allocate, release, &books) == TW_OK);
  assert(CALL(tw_set_num_threads)(3) == TW_OK);
  assert(CALL(tw_copy)(NULL, &from, &to, NULL) == TW_MEMORY_ERROR);  // the overlap needs memory
  books.limit = SIZE_MAX;
  assert(CALL(tw_copy)(NULL, &from, &to, NULL) == TW_OK);
  expect_threads(3);
  if (!shut_down) return;

  assert(CALL(tw_profiler_set)(TW_PROFILE_EVENTS) == TW_OK && books.outstanding > 0);
  assert(CALL(tw_set_allocator)(NULL, NULL, NULL) == TW_OK);
  for (int round = 0; round < 2; round++) {
    assert(CALL(tw_ones)(NULL, &to, NULL) == TW_OK && data[count] == 1);
    expect_threads(3);
    assert(CALL(tw_shutdown)() == TW_OK && books.outstanding == 0);
    expect_threads(1);
  }
}

int main(int argc, char **argv) {
  assert(argc == 2);
  int round = 0;
  for (; round < 3; round++) {
    library = dlopen(argv[1], RTLD_NOW);
    assert(library);
    use_library(round != 1);
    assert(!dlclose(library) && !dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    expect_threads(1);
    if (!fork()) _exit(0);  // the library's fork handlers must be gone too
    int status;
    assert(wait(&status) > 0 && status == 0);
  }
  printf("unloaded cleanly %d times\n", round);
  return 0;
}
