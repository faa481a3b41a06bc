/* ---- Pooling --------------------------------------------------------------------------------- */

enum { TW_POOL_MAX = 0, TW_POOL_AVG = 1, TW_POOL_SUM = 2, TW_POOL_LP = 3 };
enum { TW_POOLING_VALID = 0, TW_POOLING_FULL = 1, TW_POOLING_SAME = 2 };
enum { TW_NCW = 0, TW_NCHW = 1, TW_NCDHW = 2, TW_NWC = 3, TW_NHWC = 4, TW_NDHWC = 5 };

typedef struct tw_pooling_params {
  uint32_t size;
  int32_t pool_type;
  tw_ints kernel; /* these three: a list with an entry per spatial axis, or one integer for all */
  tw_ints stride;
  tw_ints pad;
  int64_t p_value; /* for TW_POOL_LP: 1, 2 or 3 */
  int32_t pooling_convention;
  int32_t global_pool;
  int32_t cudnn_off; /* has no effect */
  int32_t count_include_pad;
  int32_t layout; /* TW_NO_CHOICE for channels first */
  uint32_t reserved;
} tw_pooling_params;

void tw_pooling_params_init(tw_pooling_params *params, size_t size);
tw_status tw_pooling(const tw_pooling_params *params, const tw_tensor *data, const tw_tensor *out,
                     const tw_context *context);
/* Also notes where the maxima are, for tw_pooling_backward alone to read. tw_infer on
 * "_recording_pooling" describes `record`, which is empty unless the type is TW_POOL_MAX. */
tw_status tw_pooling_recording(const tw_pooling_params *params, const tw_tensor *data,
                               const tw_tensor *out, const tw_tensor *record,
                               const tw_context *context);
/* In every backward function a NULL `output_grad` means zeros. Only TW_POOL_LP needs `output`.
 * Without `record`, TW_POOL_MAX finds the maxima again. */
tw_status tw_pooling_backward(const tw_pooling_params *params, const tw_tensor *data,
                              const tw_tensor *output, const tw_tensor *output_grad,
                              const tw_tensor *record, const tw_tensor *data_grad,
                              const tw_context *context);

/* ---- Indexing -------------------------------------------------------------------------------- */

/* Indices may have any dtype. one_hot truncates floats; gather and scatter round them down. */
typedef struct tw_one_hot_params {
  uint32_t size;
  tw_dtype dtype; /* default TW_FLOAT32; TW_NO_DTYPE means TW_FLOAT64 */
  int64_t depth;
  tw_scalar on_value;
  tw_scalar off_value;
} tw_one_hot_params;

void tw_one_hot_params_init(tw_one_hot_params *params, size_t size);
/* An index outside [0, depth) gives a row of off_value. */
tw_status tw_one_hot(const tw_one_hot_params *params, const tw_tensor *data, const tw_tensor *out,
                     const tw_context *context);

/* In gather and scatter, the first axis of `indices` holds coordinates into the leading axes of the
 * indexed tensor. Negative ones wrap, and one that is out of range is a TW_INDEX_ERROR. */
typedef struct tw_gather_nd_params {
  uint32_t size;
  uint32_t reserved;
} tw_gather_nd_params;

void tw_gather_nd_params_init(tw_gather_nd_params *params, size_t size);
tw_status tw_gather_nd(const tw_gather_nd_params *params, const tw_tensor *data,
                       const tw_tensor *indices, const tw_tensor *out, const tw_context *context);
tw_status tw_gather_nd_backward(const tw_gather_nd_params *params, const tw_tensor *data,
                                const tw_tensor *indices, const tw_tensor *output_grad,
                                const tw_tensor *data_grad, const tw_context *context);

typedef struct tw_scatter_nd_params {
  uint32_t size;
  int32_t forward_req; /* read by the backward function alone; default TW_REQ_WRITE */
  tw_ints shape;       /* None for that of `out` */
} tw_scatter_nd_params;

void tw_scatter_nd_params_init(tw_scatter_nd_params *params, size_t size);
/* Of duplicate indices the last wins. With TW_REQ_ADD, all of them are added to `out`. */
tw_status tw_scatter_nd(const tw_scatter_nd_params *params, const tw_tensor *data,
                        const tw_tensor *indices, const tw_tensor *out, const tw_context *context);
tw_status tw_scatter_nd_backward(const tw_scatter_nd_params *params, const tw_tensor *data,
                                 const tw_tensor *indices, const tw_tensor *output_grad,
                                 const tw_tensor *data_grad, const tw_context *context);

/* ---- Sparse to dense ------------------------------------------------------------------------- */

/* Malformed index tensors are a TW_VALUE_ERROR. */
typedef struct tw_to_dense_params {
  uint32_t size;
  uint32_t reserved;
  tw_ints shape;        /* None for that of `out` */
  tw_scalar fill_value; /* for the elements that are not stored; default 0 */
} tw_to_dense_params;

void tw_to_dense_params_init(tw_to_dense_params *params, size_t size);
/* Row i holds data[indptr[i]:indptr[i + 1]] in the columns that `indices` gives. Duplicates add. */
tw_status tw_csr_to_dense(const tw_to_dense_params *params, const tw_tensor *data,
                          const tw_tensor *indices, const tw_tensor *indptr, const tw_tensor *out,
                          const tw_context *context);
/* Row indices[i] is data[i]. The indices must increase. */
tw_status tw_row_sparse_to_dense(const tw_to_dense_params *params, const tw_tensor *data,
                                 const tw_tensor *indices, const tw_tensor *out,
                                 const tw_context *context);
