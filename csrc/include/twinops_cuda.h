/* ---- GPUs ------------------------------------------------------------------------------------ */

/* The CUDA back end is libtwinops_cuda, loaded at first use from beside this library or from the
 * path in TWINOPS_CUDA_LIBRARY. A `stream` is a cudaStream_t; NULL is the legacy default one.
 *
 * A run on a GPU queues its work on context->stream and returns, so its tensors, and its workspace,
 * which is memory of that GPU, must last until that work ends. An error in the tensors' elements,
 * such as an index out of range, leaves the outputs' values unspecified, and is reported by the
 * next tw_wait_all or copy to the host. Only tw_copy and its gradient take tensors on two devices;
 * they then wait for the stream, and allocate what they need whatever the workspace. A forked child
 * cannot use a GPU if its parent has. */

/* If it is 0, tw_error_message() says why. */
int32_t tw_cuda_device_count(void);

/* Memory from a pool, for work queued on `stream` after this call. No bytes give NULL. */
tw_status tw_cuda_allocate(int32_t device, int64_t bytes, void *stream, void **memory);
/* Returns it, with the same `bytes`, once the work that is now on `stream` has ended. */
tw_status tw_cuda_free(int32_t device, void *memory, int64_t bytes, void *stream);

/* Which GPU holds this memory, whoever allocated it. */
tw_status tw_cuda_device_of(const void *memory, int32_t *device);

/* Makes later work on stream `second` wait for the work that is now on `first`. It does not block.
 */
tw_status tw_cuda_order_streams(int32_t device, void *first, void *second);

/* Waits for all work on one GPU. Errors in tensors' elements stay to be reported. */
tw_status tw_cuda_synchronize(int32_t device);

/* Waits for every GPU that the library has used, and reports one's first error in tensors'
 * elements since the last report. If none was used, it does nothing. */
tw_status tw_wait_all(void);
