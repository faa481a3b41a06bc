// The life of the worker threads behind twi_parallel_for.
#pragma once

#include <stdbool.h>

// Registers the fork handler. Workers start when a loop first needs them.
void twi_pool_init(void);

// Ends the workers and waits for them. False, with nothing done, if a loop is using them.
bool twi_pool_stop(void);
