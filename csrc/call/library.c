#include "call/library.h"

#include <pthread.h>
#include <stdio.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/shared.h"
#include "call/global_stream.h"
#include "call/profiler.h"
#include "call/table.h"
#include "runtime/cpu_count.h"
#include "runtime/isa.h"
#include "runtime/pool.h"

#define STRINGIFY(x) #x
#define VERSION_TEXT(major, minor, patch) STRINGIFY(major) "." STRINGIFY(minor) "." STRINGIFY(patch)

atomic_bool twi_initialised;
static tw_status failure;
static char failure_message[TWI_MESSAGE_BYTES];

const char *tw_version(void) {
  return VERSION_TEXT(TW_VERSION_MAJOR, TW_VERSION_MINOR, TW_VERSION_PATCH);
}

// These are held across a fork, so that the child finds what they guard whole.
static twi_lock *const locks[] = {&twi_allocator_lock, &twi_stream_lock, &twi_profiler_lock,
                                  &twi_shared_lock};

static void acquire_locks(void) {
  for (int i = 0; i < TWI_COUNT(locks); i++) twi_acquire(locks[i]);
}

static void release_locks(void) {
  for (int i = 0; i < TWI_COUNT(locks); i++) twi_release(locks[i]);
}

static void start_child(void) {
  twi_pool_in_child();
  twi_stream_in_child();
  twi_profiler_in_child();
  release_locks();
}

static tw_status set_up(void) {
  if (pthread_atfork(acquire_locks, release_locks, start_child))
    return twi_error(TW_MEMORY_ERROR, "tw_init", "cannot register the fork handlers");
  TWI_TRY(twi_table_init());
  TWI_TRY(twi_isa_init());
  return twi_thread_limit_init();
}

static void initialise(void) {
  failure = set_up();
  if (failure) snprintf(failure_message, sizeof failure_message, "%s", tw_error_message());
  twi_initialised = !failure;
}

TWI_COLD tw_status tw_init(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialise);
  return failure ? twi_error(failure, NULL, "%s", failure_message) : TW_OK;
}

tw_status tw_shutdown(void) {
  if (!twi_initialised) return TW_OK;
  if (!twi_pool_stop())
    return twi_error(TW_RUNTIME_ERROR, "tw_shutdown", "a run is using the worker threads");
  TWI_TRY(tw_profiler_set(0));
  tw_profile_event discarded[256];
  while (tw_profiler_take_events(discarded, TWI_COUNT(discarded), NULL)) continue;
  return TW_OK;
}

// Workers must not outlive their code. At exit, a host's allocator may be gone, so nothing is
// freed.
__attribute__((destructor)) static void unload(void) { twi_pool_stop(); }
