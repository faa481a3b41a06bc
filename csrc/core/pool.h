// The life of the worker threads behind twi_parallel_for.
#pragma once

// Registers the fork handler. Workers start when a loop first needs them.
void twi_pool_init(void);
