#include "core/library.h"

#include <pthread.h>
#include <string.h>

#include "core/cpu_count.h"
#include "core/error.h"
#include "core/global_stream.h"
#include "core/isa.h"
#include "core/memory.h"
#include "core/op.h"
#include "core/pool.h"
#include "core/profiler.h"

#define STRINGIFY(x) #x
#define VERSION_TEXT(major, minor, patch) STRINGIFY(major) "." STRINGIFY(minor) "." STRINGIFY(patch)

atomic_bool twi_initialised;
static tw_status failure;
static char failure_message[TWI_MESSAGE_BYTES];

const char *tw_version(void) {
  return VERSION_TEXT(TW_VERSION_MAJOR, TW_VERSION_MINOR, TW_VERSION_PATCH);
}

static void initialise(void) {
  twi_memory_init();
  twi_pool_init();
  twi_global_stream_init();
  twi_profiler_init();
  failure = twi_table_init();
  if (!failure) failure = twi_isa_init();
  if (!failure) failure = twi_thread_limit_init();
  if (failure) strcpy(failure_message, tw_error_message());
  twi_initialised = !failure;
}

tw_status tw_init(void) {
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
