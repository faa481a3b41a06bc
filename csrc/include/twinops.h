/* Twinops: array operators behind a plain C API.
 *
 * These rules hold for every function unless its comment says otherwise.
 *
 * Ownership. The caller owns all tensors and parameters; the library keeps no pointer to them after
 * it returns, and writes only to outputs and to batch_norm's running statistics. Strings and
 * operators that the library returns live as long as the library does.
 *
 * Threads. Any function may be called from any thread, and in a forked child. Calls that run at
 * once may share all but their outputs and workspace. A call needs up to 256 KB of stack.
 *
 * Errors. A function returns TW_OK or the kind of error, and leaves a message for
 * tw_error_message() on the calling thread. On the CPU, a call that fails writes no output, unless
 * it was interrupted. Nothing aborts, prints or installs a signal handler.
 *
 * Structs. Those that start with `size` are filled by their init function, which takes the caller's
 * sizeof, and grow only at the end. The others never change. A `reserved` field must stay 0. A flag
 * in an int32_t field is 0 or 1.
 *
 * NULL. A NULL `params` or `context` means the defaults. A function that frees ignores NULL, and
 * one that fails to make something stores NULL.
 *
 * Callbacks. They may call the library. They must return, not throw or longjmp.
 *
 * Releases. A later one may add statuses, flag bits and other constants, operators and optional
 * arguments. It may reword messages and help, and move an operator's or an argument's index. Names,
 * and the order of an operator's tensors, stay.
 */
#ifndef TWINOPS_H
#define TWINOPS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

#define TW_VERSION_MAJOR 0
#define TW_VERSION_MINOR 2
#define TW_VERSION_PATCH 0

/* Past these limits a call is refused at once, with TW_VALUE_ERROR: a tensor's axes; a split's
 * pieces, and the entries of any list; the bytes in one keyword's value; and threads. */
#define TW_MAX_NDIM 64
#define TW_MAX_PIECES 16777216
#define TW_MAX_TEXT 268435456
#define TW_MAX_THREADS 256

/* A limit of the library that is loaded, for hosts that cannot read this header: "ndim", "pieces",
 * "text", "threads" or "profile_events", as the TW_MAX_ names say; or "outputs", the most that an
 * operator has unless they are views. It is -1 for any other name. */
int64_t tw_limit(const char *name);

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef int32_t tw_status;
enum {
  TW_OK = 0,
  TW_VALUE_ERROR = 1,
  TW_TYPE_ERROR = 2,
  TW_INDEX_ERROR = 3,
  TW_OVERFLOW_ERROR = 4,
  TW_MEMORY_ERROR = 5,
  TW_AXIS_ERROR = 6,      /* an axis that the tensor does not have */
  TW_ZERO_STEP_ERROR = 7, /* a range that would never end */
  TW_RUNTIME_ERROR = 8,   /* a device or the system failed, or is missing */
  TW_INTERRUPTED = 9,     /* the interrupt check asked to stop; outputs are partly written */
  TW_MISSING_ERROR = 10   /* an argument that the call needs is None or absent */
};

/* The calling thread's last failure. The text is valid until that thread's next failure. */
tw_status tw_error_kind(void);
const char *tw_error_message(void);

/* ---- Tensors --------------------------------------------------------------------------------- */

/* DLPack's DLDataType (code, bits, lanes) read as one little-endian word. */
typedef uint32_t tw_dtype;
enum {
  TW_NO_DTYPE = 0,
  TW_BOOL = 0x10806,
  TW_INT8 = 0x10800,
  TW_INT16 = 0x11000,
  TW_INT32 = 0x12000,
  TW_INT64 = 0x14000,
  TW_UINT8 = 0x10801,
  TW_UINT16 = 0x11001,
  TW_UINT32 = 0x12001,
  TW_UINT64 = 0x14001,
  TW_FLOAT16 = 0x11002,
  TW_FLOAT32 = 0x12002,
  TW_FLOAT64 = 0x14002,
  TW_BFLOAT16 = 0x11004
};

/* "float32" and so on; NULL for a dtype that is not listed above. */
const char *tw_dtype_name(tw_dtype dtype);

/* As in DLPack, whose pinned host memory (3) counts as TW_CPU, and managed (13) as TW_CUDA. */
enum { TW_NO_DEVICE = 0, TW_CPU = 1, TW_CUDA = 2 };
typedef struct tw_device {
  int32_t type;
  int32_t id;
} tw_device;

/* The layout of DLPack's DLTensor. Any strides and alignment work. An output may overlap an
 * input: the result is as if the input had been copied first. An output whose strides may repeat an
 * element is refused, and where two outputs overlap the values are unspecified. A tensor that is
 * all zero bytes is absent, which is how an array of tensors leaves out an optional one. */
typedef struct tw_tensor {
  void *data; /* may be NULL if there are no elements */
  tw_device device;
  int32_t ndim;
  tw_dtype dtype;
  const int64_t *shape;
  const int64_t *strides; /* in elements; NULL for row-major */
  uint64_t byte_offset;
} tw_tensor;

/* A row-major tensor in host memory. It borrows `data` and `shape`. */
tw_tensor tw_cpu_tensor(void *data, tw_dtype dtype, int32_t ndim, const int64_t *shape);

enum {
  TW_SPEC_LAZY_ZEROS = 1, /* all zero bits: calloc it, which is lazy, and run with TW_REQ_NULL */
  TW_SPEC_SCALAR = 2      /* a host with scalars should return one, not a 0-d array */
};

/* What an operator will write to one output. */
typedef struct tw_spec {
  tw_device device;
  int32_t ndim;
  tw_dtype dtype;
  int64_t bytes;  /* when stored row-major */
  uint64_t draws; /* in the first spec: elements of the random stream that the run consumes */
  uint64_t flags;
  int64_t shape[TW_MAX_NDIM]; /* only the first `ndim` are written */
} tw_spec;

/* ---- Parameter values ------------------------------------------------------------------------ */

/* "None" in an optional int64_t parameter, and in an optional bool or enum (int32_t). */
#define TW_NO_INT INT64_MIN
enum { TW_NO_CHOICE = -1 };

enum {
  TW_SCALAR_NONE = 0,
  TW_SCALAR_BOOL = 1, /* as.i is 0 or 1 */
  TW_SCALAR_INT = 2,
  TW_SCALAR_UINT = 3,
  TW_SCALAR_FLOAT = 4
};

/* A number that keeps all of its 64 bits. */
typedef struct tw_scalar {
  int32_t kind;
  uint32_t reserved;
  union {
    int64_t i;
    uint64_t u;
    double f;
  } as;
} tw_scalar;

tw_scalar tw_int(int64_t value);
tw_scalar tw_uint(uint64_t value);
tw_scalar tw_float(double value);

enum { TW_INTS_NONE = -1, TW_INTS_SINGLE = -2 };

/* A list of integers, one bare integer, or None. */
typedef struct tw_ints {
  int64_t count;         /* the list's length, TW_INTS_NONE or TW_INTS_SINGLE */
  const int64_t *values; /* the list, borrowed */
  int64_t single;        /* the bare integer */
} tw_ints;

tw_ints tw_list(const int64_t *values, int64_t count);
tw_ints tw_single(int64_t value);

/* ---- Contexts -------------------------------------------------------------------------------- */

/* How a result reaches its output. In-place is a write whose output is also an input. */
enum { TW_REQ_NULL = 0, TW_REQ_WRITE = 1, TW_REQ_INPLACE = 2, TW_REQ_ADD = 3 };

typedef struct tw_context {
  uint32_t size;
  int32_t req;            /* default TW_REQ_WRITE */
  int32_t training;       /* turns dropout on; default 0 */
  tw_dtype default_float; /* where nothing else decides: TW_FLOAT32 (default) or TW_FLOAT64 */
  tw_scalar seed;         /* the random stream to read; default None, the global stream */
  int64_t offset;         /* the first element of stream `seed` to read; not negative */
  void *stream;           /* the CUDA stream to launch on; NULL for the default one */
  void *workspace;        /* if given, the run allocates nothing; see tw_workspace_size */
  int64_t workspace_bytes;
  /* Called at most once, on the calling thread, before work of more than a few microseconds. A host
   * can release its interpreter lock here: no tw_output_allocator is called after it. */
  void (*before_long_run)(void *user);
  void *user;
} tw_context;

void tw_context_init(tw_context *context, size_t size);

/* ---- Fill and copy --------------------------------------------------------------------------- */

/* In the operators that create arrays, a shape, dtype or device left as None is that of `out`. */
typedef struct tw_create_params {
  uint32_t size;
  tw_dtype dtype;
  tw_device device;
  tw_ints shape;
} tw_create_params;

void tw_create_params_init(tw_create_params *params, size_t size);
tw_status tw_empty(const tw_create_params *params, const tw_tensor *out, const tw_context *context);
tw_status tw_zeros(const tw_create_params *params, const tw_tensor *out, const tw_context *context);
tw_status tw_ones(const tw_create_params *params, const tw_tensor *out, const tw_context *context);
/* The `_like` forms take their default shape, dtype and device from `a`, and never read its data.
 */
tw_status tw_empty_like(const tw_create_params *params, const tw_tensor *a, const tw_tensor *out,
                        const tw_context *context);
tw_status tw_zeros_like(const tw_create_params *params, const tw_tensor *a, const tw_tensor *out,
                        const tw_context *context);
tw_status tw_ones_like(const tw_create_params *params, const tw_tensor *a, const tw_tensor *out,
                       const tw_context *context);

typedef struct tw_full_params {
  uint32_t size;
  tw_dtype dtype;
  tw_device device;
  tw_ints shape;
  tw_scalar fill_value;
} tw_full_params;

void tw_full_params_init(tw_full_params *params, size_t size);
/* A `fill_value` tensor, if not NULL, is broadcast in place of params->fill_value. */
tw_status tw_full(const tw_full_params *params, const tw_tensor *fill_value, const tw_tensor *out,
                  const tw_context *context);
tw_status tw_full_like(const tw_full_params *params, const tw_tensor *a,
                       const tw_tensor *fill_value, const tw_tensor *out,
                       const tw_context *context);

typedef struct tw_arange_params {
  uint32_t size;
  tw_dtype dtype;
  tw_device device;
  tw_scalar start;
  tw_scalar stop;
  tw_scalar step;
} tw_arange_params;

void tw_arange_params_init(tw_arange_params *params, size_t size);
tw_status tw_arange(const tw_arange_params *params, const tw_tensor *out,
                    const tw_context *context);

typedef struct tw_copy_params {
  uint32_t size;
  tw_dtype dtype;
  tw_device device;
} tw_copy_params;

void tw_copy_params_init(tw_copy_params *params, size_t size);
/* Copies, converts or accumulates. Floats become integers by truncating and saturating, NaN as 0;
 * integers narrow by wrapping; floats narrow by rounding once, to nearest even. */
tw_status tw_copy(const tw_copy_params *params, const tw_tensor *data, const tw_tensor *out,
                  const tw_context *context);
/* The gradient has the dtype of `data`, whose elements are not read, or else the default float. */
tw_status tw_copy_backward(const tw_copy_params *params, const tw_tensor *data,
                           const tw_tensor *output_grad, const tw_tensor *data_grad,
                           const tw_context *context);

/* ---- Random numbers and dropout -------------------------------------------------------------- */

/* These read the stream that context->seed and context->offset name, or else the global one.
 * A parameter's tensor, if not NULL, is broadcast in place of the number in `params`. A size left
 * as None is the shape of `out`, else that of the tensors. */
typedef struct tw_normal_params {
  uint32_t size;
  tw_dtype dtype;
  tw_device device;
  tw_ints shape; /* the keyword `size` */
  double loc;
  double scale;
} tw_normal_params;

void tw_normal_params_init(tw_normal_params *params, size_t size);
tw_status tw_normal(const tw_normal_params *params, const tw_tensor *loc, const tw_tensor *scale,
                    const tw_tensor *out, const tw_context *context);

typedef struct tw_uniform_params {
  uint32_t size;
  tw_dtype dtype;
  tw_device device;
  tw_ints shape; /* the keyword `size` */
  double low;
  double high;
} tw_uniform_params;

void tw_uniform_params_init(tw_uniform_params *params, size_t size);
tw_status tw_uniform(const tw_uniform_params *params, const tw_tensor *low, const tw_tensor *high,
                     const tw_tensor *out, const tw_context *context);

/* Moves the global stream to element `offset` of stream `seed`. A forked child continues it. */
tw_status tw_random_seed(uint64_t seed, int64_t offset);
/* Returns it to its first state: a seed from the system, and another in each forked child. */
void tw_random_unseed(void);
/* Takes the next `count` elements of the global stream, for runs that name them by seed and offset.
 * A backward run needs the forward run's: reserve tw_spec.draws and give them to both. */
void tw_random_reserve(uint64_t count, uint64_t *seed, int64_t *offset);

enum { TW_DROPOUT_TRAINING = 0, TW_DROPOUT_ALWAYS = 1 };

typedef struct tw_dropout_params {
  uint32_t size;
  int32_t mode;
  double p;
  tw_ints axes;
  int32_t cudnn_off; /* has no effect */
  uint32_t reserved;
} tw_dropout_params;

void tw_dropout_params_init(tw_dropout_params *params, size_t size);
tw_status tw_dropout(const tw_dropout_params *params, const tw_tensor *data, const tw_tensor *out,
                     const tw_context *context);
/* Regenerates the mask, so it needs the forward run's seed, offset and training flag. In every
 * backward function a NULL `output_grad` means zeros. This one reads only the shape of `data`. */
tw_status tw_dropout_backward(const tw_dropout_params *params, const tw_tensor *data,
                              const tw_tensor *output_grad, const tw_tensor *data_grad,
                              const tw_context *context);

/* ---- Split ----------------------------------------------------------------------------------- */

/* These copy into `count` pieces. To make views instead, call tw_views or tw_bounds. */
typedef struct tw_split_params {
  uint32_t size;
  uint32_t reserved;
  tw_ints indices_or_sections; /* tw_single(sections) or tw_list(cut points) */
  int64_t axis;
} tw_split_params;

void tw_split_params_init(tw_split_params *params, size_t size);
tw_status tw_split(const tw_split_params *params, const tw_tensor *ary, const tw_tensor *pieces,
                   int64_t count, const tw_context *context);
tw_status tw_array_split(const tw_split_params *params, const tw_tensor *ary,
                         const tw_tensor *pieces, int64_t count, const tw_context *context);

/* For the splits whose name gives the axis. */
typedef struct tw_cut_params {
  uint32_t size;
  uint32_t reserved;
  tw_ints indices_or_sections;
} tw_cut_params;

void tw_cut_params_init(tw_cut_params *params, size_t size);
tw_status tw_vsplit(const tw_cut_params *params, const tw_tensor *ary, const tw_tensor *pieces,
                    int64_t count, const tw_context *context);
tw_status tw_hsplit(const tw_cut_params *params, const tw_tensor *ary, const tw_tensor *pieces,
                    int64_t count, const tw_context *context);
tw_status tw_dsplit(const tw_cut_params *params, const tw_tensor *ary, const tw_tensor *pieces,
                    int64_t count, const tw_context *context);

/* ---- Shapes ---------------------------------------------------------------------------------- */

/* Those that follow NumPy are in the table as "_reshape" and so on. All but the last two make
 * views: the functions here copy them, and tw_views describes them. */
typedef struct tw_reshape_params {
  uint32_t size;
  uint32_t reserved;
  tw_ints shape;
} tw_reshape_params;

void tw_reshape_params_init(tw_reshape_params *params, size_t size);
/* One size may be -1, for what the others leave. */
tw_status tw_reshape(const tw_reshape_params *params, const tw_tensor *a, const tw_tensor *out,
                     const tw_context *context);
tw_status tw_broadcast_to(const tw_reshape_params *params, const tw_tensor *array,
                          const tw_tensor *out, const tw_context *context);

typedef struct tw_batch_flatten_params {
  uint32_t size;
  uint32_t reserved;
} tw_batch_flatten_params;

void tw_batch_flatten_params_init(tw_batch_flatten_params *params, size_t size);
/* MXNet's: a reshape that joins all axes but the first. */
tw_status tw_batch_flatten(const tw_batch_flatten_params *params, const tw_tensor *data,
                           const tw_tensor *out, const tw_context *context);
/* It reads only the shape and dtype of `data`. */
tw_status tw_batch_flatten_backward(const tw_batch_flatten_params *params, const tw_tensor *data,
                                    const tw_tensor *output_grad, const tw_tensor *data_grad,
                                    const tw_context *context);

typedef struct tw_transpose_params {
  uint32_t size;
  uint32_t reserved;
  tw_ints axes; /* None reverses them */
} tw_transpose_params;

void tw_transpose_params_init(tw_transpose_params *params, size_t size);
tw_status tw_transpose(const tw_transpose_params *params, const tw_tensor *a, const tw_tensor *out,
                       const tw_context *context);

/* Along axis i it keeps sizes[i] positions, from begin[i] on and step[i] apart. All must exist. */
typedef struct tw_slice_params {
  uint32_t size;
  uint32_t reserved;
  tw_ints begin;
  tw_ints sizes; /* the keyword `size` */
  tw_ints step;  /* None for 1 */
} tw_slice_params;

void tw_slice_params_init(tw_slice_params *params, size_t size);
tw_status tw_slice(const tw_slice_params *params, const tw_tensor *a, const tw_tensor *out,
                   const tw_context *context);

typedef struct tw_sliding_window_params {
  uint32_t size;
  uint32_t reserved;
  tw_ints window_shape;
  tw_ints axis; /* None for all */
} tw_sliding_window_params;

void tw_sliding_window_params_init(tw_sliding_window_params *params, size_t size);
tw_status tw_sliding_window_view(const tw_sliding_window_params *params, const tw_tensor *x,
                                 const tw_tensor *out, const tw_context *context);

typedef struct tw_concatenate_params {
  uint32_t size;
  uint32_t reserved;
  int64_t axis;
} tw_concatenate_params;

void tw_concatenate_params_init(tw_concatenate_params *params, size_t size);
/* Joins `count` arrays, in the dtype that NumPy promotes theirs to. */
tw_status tw_concatenate(const tw_concatenate_params *params, const tw_tensor *arrays,
                         int64_t count, const tw_tensor *out, const tw_context *context);

enum {
  TW_PAD_CONSTANT = 0,
  TW_PAD_REFLECT = 1,
  TW_PAD_EDGE = 2,
  TW_PAD_WRAP = 3,
  TW_PAD_SYMMETRIC = 4
};

typedef struct tw_pad_params {
  uint32_t size;
  int32_t mode;
  tw_ints pad_width; /* at the start of each axis, and then at the end of each */
  tw_scalar constant_values;
} tw_pad_params;

void tw_pad_params_init(tw_pad_params *params, size_t size);
tw_status tw_pad(const tw_pad_params *params, const tw_tensor *array, const tw_tensor *out,
                 const tw_context *context);

/* ---- Pooling --------------------------------------------------------------------------------- */

enum { TW_POOL_MAX = 0, TW_POOL_AVG = 1, TW_POOL_SUM = 2, TW_POOL_LP = 3 };
enum { TW_POOLING_VALID = 0, TW_POOLING_FULL = 1, TW_POOLING_SAME = 2, TW_POOLING_CEIL = 3 };
enum { TW_NCW = 0, TW_NCHW = 1, TW_NCDHW = 2, TW_NWC = 3, TW_NHWC = 4, TW_NDHWC = 5 };

typedef struct tw_pooling_params {
  uint32_t size;
  int32_t pool_type;
  tw_ints kernel; /* these three: a list with an entry per spatial axis, or one integer for all */
  tw_ints stride;
  tw_ints pad;     /* or twice as long: all the starts, then all the ends */
  int64_t p_value; /* for TW_POOL_LP: 1, 2 or 3 */
  int32_t pooling_convention;
  int32_t global_pool;
  int32_t cudnn_off; /* has no effect */
  int32_t count_include_pad;
  int32_t layout; /* TW_NO_CHOICE for channels first */
  uint32_t reserved;
  tw_ints dilate; /* as `stride` */
} tw_pooling_params;

void tw_pooling_params_init(tw_pooling_params *params, size_t size);
/* TW_POOL_MAX keeps the data's dtype. The other types, and all gradients, take integers as the
 * default float. */
tw_status tw_pooling(const tw_pooling_params *params, const tw_tensor *data, const tw_tensor *out,
                     const tw_context *context);
/* Also notes where the maxima are, for tw_pooling_backward alone to read. tw_infer on
 * "_record_pooling" describes `record`, which is empty unless the type is TW_POOL_MAX. */
tw_status tw_pooling_record(const tw_pooling_params *params, const tw_tensor *data,
                            const tw_tensor *out, const tw_tensor *record,
                            const tw_context *context);
/* Only TW_POOL_LP needs `output`.
 * Without `record`, TW_POOL_MAX finds the maxima again. */
tw_status tw_pooling_backward(const tw_pooling_params *params, const tw_tensor *data,
                              const tw_tensor *output, const tw_tensor *output_grad,
                              const tw_tensor *record, const tw_tensor *data_grad,
                              const tw_context *context);

/* ---- Convolution ----------------------------------------------------------------------------- */

typedef struct tw_convolution_params {
  uint32_t size;
  int32_t layout; /* as for pooling; TW_NO_CHOICE for channels first */
  tw_ints kernel; /* if given, it must agree with `weight` */
  tw_ints stride; /* these three: a list with an entry per spatial axis, or one integer for all */
  tw_ints dilate;
  tw_ints pad;        /* or a list twice as long: all the starts, then all the ends */
  int64_t num_filter; /* if not TW_NO_INT, it must be the result's channels */
  int64_t num_group;  /* default 1 */
  int64_t workspace;  /* has no effect */
  int32_t no_bias;    /* if not TW_NO_CHOICE, it must agree with `bias` */
  int32_t cudnn_tune; /* these two have no effect */
  int32_t cudnn_off;
  uint32_t reserved;
} tw_convolution_params;

void tw_convolution_params_init(tw_convolution_params *params, size_t size);
/* `weight` is (filters, channels / groups, kernel...), with its second axis last if the channels
 * are. `bias` may be NULL. */
tw_status tw_convolution(const tw_convolution_params *params, const tw_tensor *data,
                         const tw_tensor *weight, const tw_tensor *bias, const tw_tensor *out,
                         const tw_context *context);
/* A NULL `output_grad` means zeros, and a NULL gradient is not computed. */
tw_status tw_convolution_backward(const tw_convolution_params *params, const tw_tensor *data,
                                  const tw_tensor *weight, const tw_tensor *bias,
                                  const tw_tensor *output_grad, const tw_tensor *data_grad,
                                  const tw_tensor *weight_grad, const tw_tensor *bias_grad,
                                  const tw_context *context);

/* The fields of tw_convolution_params, and two more. */
typedef struct tw_deconvolution_params {
  uint32_t size;
  int32_t layout;
  tw_ints kernel;
  tw_ints stride;
  tw_ints dilate;
  tw_ints pad;
  int64_t num_filter;
  int64_t num_group;
  int64_t workspace;
  int32_t no_bias;
  int32_t cudnn_tune;
  int32_t cudnn_off;
  uint32_t reserved;
  tw_ints adj;          /* added to each spatial size of the result */
  tw_ints target_shape; /* those sizes, in place of `pad` and `adj` */
} tw_deconvolution_params;

void tw_deconvolution_params_init(tw_deconvolution_params *params, size_t size);
/* The transpose of tw_convolution. `weight` is (channels, filters / groups, kernel...). */
tw_status tw_deconvolution(const tw_deconvolution_params *params, const tw_tensor *data,
                           const tw_tensor *weight, const tw_tensor *bias, const tw_tensor *out,
                           const tw_context *context);
tw_status tw_deconvolution_backward(const tw_deconvolution_params *params, const tw_tensor *data,
                                    const tw_tensor *weight, const tw_tensor *bias,
                                    const tw_tensor *output_grad, const tw_tensor *data_grad,
                                    const tw_tensor *weight_grad, const tw_tensor *bias_grad,
                                    const tw_context *context);

/* ---- Indexing -------------------------------------------------------------------------------- */

/* one_hot takes indices of any dtype, and truncates floats. Gather and scatter round them down,
 * and refuse bools. */
typedef struct tw_one_hot_params {
  uint32_t size;
  tw_dtype dtype; /* default TW_FLOAT32; TW_NO_DTYPE means that of `out`, else TW_FLOAT64 */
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

typedef struct tw_take_params {
  uint32_t size;
  uint32_t reserved;
  int64_t axis; /* default TW_NO_INT, which flattens `a` */
} tw_take_params;

void tw_take_params_init(tw_take_params *params, size_t size);
/* As NumPy's, and in the table as "_take". The indices are integers, and work as in gather. */
tw_status tw_take(const tw_take_params *params, const tw_tensor *a, const tw_tensor *indices,
                  const tw_tensor *out, const tw_context *context);

typedef struct tw_embedding_params {
  uint32_t size;
  tw_dtype dtype; /* these three, unless they are None, must agree with `weight` */
  int64_t input_dim;
  int64_t output_dim;
} tw_embedding_params;

void tw_embedding_params_init(tw_embedding_params *params, size_t size);
/* The rows of `weight` that `data` names, by indices that work as in gather. */
tw_status tw_embedding(const tw_embedding_params *params, const tw_tensor *data,
                       const tw_tensor *weight, const tw_tensor *out, const tw_context *context);
/* It reads only the shape and dtype of `weight`. */
tw_status tw_embedding_backward(const tw_embedding_params *params, const tw_tensor *data,
                                const tw_tensor *weight, const tw_tensor *output_grad,
                                const tw_tensor *weight_grad, const tw_context *context);

enum { TW_PICK_RAISE = 0, TW_PICK_CLIP = 1, TW_PICK_WRAP = 2 };

typedef struct tw_pick_params {
  uint32_t size;
  int32_t mode; /* with TW_PICK_RAISE, indices work as in gather */
  int64_t axis; /* default -1 */
  int32_t keepdims;
  uint32_t reserved;
} tw_pick_params;

void tw_pick_params_init(tw_pick_params *params, size_t size);
/* `index` has the shape of `data` without `axis`, or with a size of 1 there. */
tw_status tw_pick(const tw_pick_params *params, const tw_tensor *data, const tw_tensor *index,
                  const tw_tensor *out, const tw_context *context);
/* It reads only the shape and dtype of `data`. */
tw_status tw_pick_backward(const tw_pick_params *params, const tw_tensor *data,
                           const tw_tensor *index, const tw_tensor *output_grad,
                           const tw_tensor *data_grad, const tw_context *context);

enum { TW_TOPK_INDICES = 0, TW_TOPK_VALUE = 1, TW_TOPK_BOTH = 2, TW_TOPK_MASK = 3 };

typedef struct tw_topk_params {
  uint32_t size;
  int32_t ret_typ;
  int64_t axis; /* default -1; TW_NO_INT flattens the data */
  int64_t k;    /* default 1; below 1, the whole axis */
  int32_t is_ascend;
  tw_dtype dtype; /* of the indices; default TW_INT64 */
} tw_topk_params;

void tw_topk_params_init(tw_topk_params *params, size_t size);
/* Sorted, with ties in their first order and NaN as the largest. `indices` is NULL except with
 * TW_TOPK_BOTH, where `out` gets the values. */
tw_status tw_topk(const tw_topk_params *params, const tw_tensor *data, const tw_tensor *out,
                  const tw_tensor *indices, const tw_context *context);
/* Also fills `record`, for tw_topk_backward. It is the last output that tw_infer describes for
 * "_record_topk". */
tw_status tw_topk_record(const tw_topk_params *params, const tw_tensor *data, const tw_tensor *out,
                         const tw_tensor *indices, const tw_tensor *record,
                         const tw_context *context);
/* It reads only the shape and dtype of `data`. Indices and masks pass no gradient. */
tw_status tw_topk_backward(const tw_topk_params *params, const tw_tensor *data,
                           const tw_tensor *record, const tw_tensor *output_grad,
                           const tw_tensor *indices_grad, const tw_tensor *data_grad,
                           const tw_context *context);

typedef struct tw_sequence_mask_params {
  uint32_t size;
  int32_t use_sequence_length; /* if not TW_NO_CHOICE, it must agree with `sequence_length` */
  tw_scalar value;             /* default 0 */
  int64_t axis;                /* of time: 0 or 1. The other is the batch. */
} tw_sequence_mask_params;

void tw_sequence_mask_params_init(tw_sequence_mask_params *params, size_t size);
/* Steps past each length become `value`. NULL lengths mean whole sequences. */
tw_status tw_sequence_mask(const tw_sequence_mask_params *params, const tw_tensor *data,
                           const tw_tensor *sequence_length, const tw_tensor *out,
                           const tw_context *context);
/* It reads only the shape and dtype of `data`. */
tw_status tw_sequence_mask_backward(const tw_sequence_mask_params *params, const tw_tensor *data,
                                    const tw_tensor *sequence_length, const tw_tensor *output_grad,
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

/* ---- Fully connected ------------------------------------------------------------------------- */

typedef struct tw_fully_connected_params {
  uint32_t size;
  int32_t flatten;    /* default 1: all axes of x but the first are features; else only the last */
  int64_t num_hidden; /* if not TW_NO_INT, it must be the rows of `weight` */
  int32_t no_bias;    /* if not TW_NO_CHOICE, it must agree with `bias` */
  uint32_t reserved;
} tw_fully_connected_params;

void tw_fully_connected_params_init(tw_fully_connected_params *params, size_t size);
/* x times the transpose of `weight`, plus `bias` unless that is NULL. */
tw_status tw_fully_connected(const tw_fully_connected_params *params, const tw_tensor *x,
                             const tw_tensor *weight, const tw_tensor *bias, const tw_tensor *out,
                             const tw_context *context);
/* A NULL `output_grad` means zeros, and a NULL gradient is not computed. */
tw_status tw_fully_connected_backward(const tw_fully_connected_params *params, const tw_tensor *x,
                                      const tw_tensor *weight, const tw_tensor *bias,
                                      const tw_tensor *output_grad, const tw_tensor *x_grad,
                                      const tw_tensor *weight_grad, const tw_tensor *bias_grad,
                                      const tw_context *context);

/* Of the product of stacks of matrices that follows NumPy's matmul. It has no options. */
typedef struct tw_matmul_params {
  uint32_t size;
  uint32_t reserved;
} tw_matmul_params;

void tw_matmul_params_init(tw_matmul_params *params, size_t size);
tw_status tw_matmul(const tw_matmul_params *params, const tw_tensor *a, const tw_tensor *b,
                    const tw_tensor *out, const tw_context *context);

typedef struct tw_batch_dot_params {
  uint32_t size;
  int32_t transpose_a, transpose_b; /* whether to swap that factor's last two axes */
  int32_t forward_stype;            /* no effect */
} tw_batch_dot_params;

void tw_batch_dot_params_init(tw_batch_dot_params *params, size_t size);
/* The products of the matrices in the last two axes, in floats. The other axes broadcast. */
tw_status tw_batch_dot(const tw_batch_dot_params *params, const tw_tensor *a, const tw_tensor *b,
                       const tw_tensor *out, const tw_context *context);
/* A NULL `output_grad` means zeros, and a NULL gradient is not computed. */
tw_status tw_batch_dot_backward(const tw_batch_dot_params *params, const tw_tensor *a,
                                const tw_tensor *b, const tw_tensor *output_grad,
                                const tw_tensor *a_grad, const tw_tensor *b_grad,
                                const tw_context *context);

/* ---- Reductions ------------------------------------------------------------------------------ */

/* These follow NumPy 2, and have no Python name and no gradient. An `axis` of None means all axes,
 * and an empty list none. */
typedef struct tw_sum_params {
  uint32_t size;
  int32_t keepdims;
  tw_ints axis;
  tw_dtype dtype; /* of the result; by default integers become int64 or uint64, in a mean float64 */
  uint32_t reserved;
} tw_sum_params;

void tw_sum_params_init(tw_sum_params *params, size_t size);
/* Integers wrap. A mean's dtype is a float, and the mean of nothing is NaN. */
tw_status tw_sum(const tw_sum_params *params, const tw_tensor *a, const tw_tensor *out,
                 const tw_context *context);
tw_status tw_mean(const tw_sum_params *params, const tw_tensor *a, const tw_tensor *out,
                  const tw_context *context);
tw_status tw_prod(const tw_sum_params *params, const tw_tensor *a, const tw_tensor *out,
                  const tw_context *context);

typedef struct tw_max_params {
  uint32_t size;
  int32_t keepdims;
  tw_ints axis;
} tw_max_params;

void tw_max_params_init(tw_max_params *params, size_t size);
/* The result is NaN if any element is. An empty axis is a TW_VALUE_ERROR, here and below. */
tw_status tw_max(const tw_max_params *params, const tw_tensor *a, const tw_tensor *out,
                 const tw_context *context);
tw_status tw_min(const tw_max_params *params, const tw_tensor *a, const tw_tensor *out,
                 const tw_context *context);

typedef struct tw_argmax_params {
  uint32_t size;
  int32_t keepdims;
  int64_t axis; /* default TW_NO_INT: an index into all the elements, in row-major order */
} tw_argmax_params;

void tw_argmax_params_init(tw_argmax_params *params, size_t size);
/* The int64 index of the first NaN, or else of the first extreme. */
tw_status tw_argmax(const tw_argmax_params *params, const tw_tensor *a, const tw_tensor *out,
                    const tw_context *context);
tw_status tw_argmin(const tw_argmax_params *params, const tw_tensor *a, const tw_tensor *out,
                    const tw_context *context);

/* ---- Softmax --------------------------------------------------------------------------------- */

typedef struct tw_softmax_params {
  uint32_t size;
  int32_t use_length;    /* if not TW_NO_CHOICE, it must agree with `length` */
  int64_t axis;          /* default -1 */
  tw_scalar temperature; /* divides the data; None means 1 */
  tw_dtype dtype;        /* of the result; default that of the data, if it is a float */
  uint32_t reserved;
} tw_softmax_params;

void tw_softmax_params_init(tw_softmax_params *params, size_t size);
/* `length` is NULL, or has the shape of `data` without `axis`. Past it the result is 0. */
tw_status tw_softmax(const tw_softmax_params *params, const tw_tensor *data,
                     const tw_tensor *length, const tw_tensor *out, const tw_context *context);
/* It reads the forward run's `output`, and only the shape and dtype of `data`. */
tw_status tw_softmax_backward(const tw_softmax_params *params, const tw_tensor *data,
                              const tw_tensor *length, const tw_tensor *output,
                              const tw_tensor *output_grad, const tw_tensor *data_grad,
                              const tw_context *context);
/* The logarithm. Past `length` it is -inf. */
tw_status tw_log_softmax(const tw_softmax_params *params, const tw_tensor *data,
                         const tw_tensor *length, const tw_tensor *out, const tw_context *context);
tw_status tw_log_softmax_backward(const tw_softmax_params *params, const tw_tensor *data,
                                  const tw_tensor *length, const tw_tensor *output,
                                  const tw_tensor *output_grad, const tw_tensor *data_grad,
                                  const tw_context *context);

typedef struct tw_masked_softmax_params {
  uint32_t size;
  int32_t normalize;     /* has no effect */
  int64_t axis;          /* default -1 */
  tw_scalar temperature; /* divides the data; default 1 */
} tw_masked_softmax_params;

void tw_masked_softmax_params_init(tw_masked_softmax_params *params, size_t size);
/* `mask` broadcasts to the data. Where it is zero the result is 0, and its logarithm -inf. */
tw_status tw_masked_softmax(const tw_masked_softmax_params *params, const tw_tensor *data,
                            const tw_tensor *mask, const tw_tensor *out, const tw_context *context);
tw_status tw_masked_softmax_backward(const tw_masked_softmax_params *params, const tw_tensor *data,
                                     const tw_tensor *mask, const tw_tensor *output,
                                     const tw_tensor *output_grad, const tw_tensor *data_grad,
                                     const tw_context *context);
tw_status tw_masked_log_softmax(const tw_masked_softmax_params *params, const tw_tensor *data,
                                const tw_tensor *mask, const tw_tensor *out,
                                const tw_context *context);
tw_status tw_masked_log_softmax_backward(const tw_masked_softmax_params *params,
                                         const tw_tensor *data, const tw_tensor *mask,
                                         const tw_tensor *output, const tw_tensor *output_grad,
                                         const tw_tensor *data_grad, const tw_context *context);

/* ---- Normalisation --------------------------------------------------------------------------- */

/* `gamma`, `beta` and the running statistics have one element for each of `axis`. The two outputs
 * after `out` are NULL without params->output_mean_var. Of the gradients, a NULL input means zeros
 * and a NULL output is not computed. */
typedef struct tw_batch_norm_params {
  uint32_t size;
  int32_t fix_gamma; /* use ones in place of `gamma`; default 0 */
  double eps;        /* default 1e-3 */
  double momentum;   /* the share of the running statistics that stays; default 0.9 */
  int64_t axis;      /* of the channels; default 1 */
  int32_t use_global_stats;
  int32_t output_mean_var;
  int32_t cudnn_off; /* has no effect */
  uint32_t reserved;
} tw_batch_norm_params;

void tw_batch_norm_params_init(tw_batch_norm_params *params, size_t size);
/* With context->training and without params->use_global_stats, it uses the batch's statistics and
 * WRITES to `running_mean` and `running_var`, unless `x` is empty or the request is null. */
tw_status tw_batch_norm(const tw_batch_norm_params *params, const tw_tensor *x,
                        const tw_tensor *gamma, const tw_tensor *beta,
                        const tw_tensor *running_mean, const tw_tensor *running_var,
                        const tw_tensor *out, const tw_tensor *mean, const tw_tensor *inverse_std,
                        const tw_context *context);
/* It takes the forward run's training flag, and updates nothing. */
tw_status tw_batch_norm_backward(const tw_batch_norm_params *params, const tw_tensor *x,
                                 const tw_tensor *gamma, const tw_tensor *beta,
                                 const tw_tensor *running_mean, const tw_tensor *running_var,
                                 const tw_tensor *output_grad, const tw_tensor *mean_grad,
                                 const tw_tensor *inverse_std_grad, const tw_tensor *x_grad,
                                 const tw_tensor *gamma_grad, const tw_tensor *beta_grad,
                                 const tw_context *context);

typedef struct tw_layer_norm_params {
  uint32_t size;
  int32_t output_mean_var;
  int64_t axis; /* default -1 */
  double eps;   /* default 1e-5 */
} tw_layer_norm_params;

void tw_layer_norm_params_init(tw_layer_norm_params *params, size_t size);
tw_status tw_layer_norm(const tw_layer_norm_params *params, const tw_tensor *data,
                        const tw_tensor *gamma, const tw_tensor *beta, const tw_tensor *out,
                        const tw_tensor *mean, const tw_tensor *deviation,
                        const tw_context *context);
tw_status tw_layer_norm_backward(const tw_layer_norm_params *params, const tw_tensor *data,
                                 const tw_tensor *gamma, const tw_tensor *beta,
                                 const tw_tensor *output_grad, const tw_tensor *mean_grad,
                                 const tw_tensor *std_grad, const tw_tensor *data_grad,
                                 const tw_tensor *gamma_grad, const tw_tensor *beta_grad,
                                 const tw_context *context);

/* ---- Recurrent layers ------------------------------------------------------------------------ */

enum {
  TW_RNN_RELU = 0,
  TW_RNN_TANH = 1,
  TW_RNN_LSTM = 2,
  TW_RNN_GRU = 3,
  TW_RNN_GRU_RESET_BEFORE = 4
};

/* `mode`, `state_size` and `num_layers` have no default. docs/rnn.md gives shapes and formulas. */
typedef struct tw_rnn_params {
  uint32_t size;
  int32_t mode;
  int64_t state_size;
  int64_t num_layers;
  int64_t projection_size;
  double p; /* dropout between layers, when context->training is set */
  tw_scalar lstm_state_clip_min;
  tw_scalar lstm_state_clip_max;
  int32_t lstm_state_clip_nan;
  int32_t bidirectional;
  int32_t state_outputs;
  int32_t use_sequence_length; /* if not TW_NO_CHOICE, it must agree with `sequence_length` */
} tw_rnn_params;

void tw_rnn_params_init(tw_rnn_params *params, size_t size);
/* A NULL `state` or `state_cell` means zeros, and NULL lengths mean whole sequences. `final_state`
 * is NULL without params->state_outputs, and `final_cell` also in every mode but TW_RNN_LSTM. They
 * may be the initial ones. */
tw_status tw_rnn(const tw_rnn_params *params, const tw_tensor *data, const tw_tensor *parameters,
                 const tw_tensor *state, const tw_tensor *state_cell,
                 const tw_tensor *sequence_length, const tw_tensor *out,
                 const tw_tensor *final_state, const tw_tensor *final_cell,
                 const tw_context *context);
/* The same, and it fills `record` for tw_rnn_backward. The record is the last output that tw_infer
 * describes for "_record_rnn". Its contents may change between versions. */
tw_status tw_rnn_record(const tw_rnn_params *params, const tw_tensor *data,
                        const tw_tensor *parameters, const tw_tensor *state,
                        const tw_tensor *state_cell, const tw_tensor *sequence_length,
                        const tw_tensor *out, const tw_tensor *final_state,
                        const tw_tensor *final_cell, const tw_tensor *record,
                        const tw_context *context);
/* It takes the recorded run's arguments, and with dropout its training flag, seed and offset. Of
 * the gradients, a NULL input means zeros and a NULL output is not computed. */
tw_status tw_rnn_backward(const tw_rnn_params *params, const tw_tensor *data,
                          const tw_tensor *parameters, const tw_tensor *state,
                          const tw_tensor *state_cell, const tw_tensor *sequence_length,
                          const tw_tensor *record, const tw_tensor *output_grad,
                          const tw_tensor *final_state_grad, const tw_tensor *final_cell_grad,
                          const tw_tensor *data_grad, const tw_tensor *parameters_grad,
                          const tw_tensor *state_grad, const tw_tensor *state_cell_grad,
                          const tw_context *context);

/* The length of `parameters`, for data with `input_size` features. */
tw_status tw_rnn_parameter_count(const tw_rnn_params *params, int64_t input_size, int64_t *count);

enum { /* the parts of `parameters` that each direction of each layer has */
       TW_RNN_INPUT_WEIGHTS = 0,
       TW_RNN_STATE_WEIGHTS = 1,
       TW_RNN_PROJECTION = 2, /* no rows without params->projection_size */
       TW_RNN_INPUT_BIAS = 3,
       TW_RNN_STATE_BIAS = 4
};

/* A row-major matrix inside `parameters`, in elements. A bias has one column. */
typedef struct tw_rnn_part {
  int64_t offset;
  int64_t rows;
  int64_t columns;
} tw_rnn_part;

/* `direction` is 0 for forward and 1 for reverse. */
tw_status tw_rnn_find_part(const tw_rnn_params *params, int64_t input_size, int64_t layer,
                           int32_t direction, int32_t which, tw_rnn_part *part);

/* ---- Elementwise operators ------------------------------------------------------------------- */

/* For those with no keywords. NumPy's functions, from "_add" to "_where", have no typed function:
 * find them with tw_op_find. docs/layers.md lists them. */
typedef struct tw_elementwise_params {
  uint32_t size;
  uint32_t reserved;
} tw_elementwise_params;

void tw_elementwise_params_init(tw_elementwise_params *params, size_t size);
tw_status tw_relu(const tw_elementwise_params *params, const tw_tensor *data, const tw_tensor *out,
                  const tw_context *context);
tw_status tw_sigmoid(const tw_elementwise_params *params, const tw_tensor *data,
                     const tw_tensor *out, const tw_context *context);
/* A NULL `output_grad` means zeros, here and below. */
tw_status tw_relu_backward(const tw_elementwise_params *params, const tw_tensor *data,
                           const tw_tensor *output_grad, const tw_tensor *data_grad,
                           const tw_context *context);
/* It reads the forward run's `output`, and only the shape and dtype of `data`. */
tw_status tw_sigmoid_backward(const tw_elementwise_params *params, const tw_tensor *data,
                              const tw_tensor *output, const tw_tensor *output_grad,
                              const tw_tensor *data_grad, const tw_context *context);

enum {
  TW_ACT_RELU = 0,
  TW_ACT_SIGMOID = 1,
  TW_ACT_LOG_SIGMOID = 2,
  TW_ACT_TANH = 3,
  TW_ACT_SOFTRELU = 4,
  TW_ACT_SOFTSIGN = 5,
  TW_ACT_MISH = 6
};

typedef struct tw_activation_params {
  uint32_t size;
  int32_t act_type; /* a TW_ACT_; default TW_ACT_RELU */
} tw_activation_params;

void tw_activation_params_init(tw_activation_params *params, size_t size);
tw_status tw_activation(const tw_activation_params *params, const tw_tensor *data,
                        const tw_tensor *out, const tw_context *context);
/* For TW_ACT_SIGMOID and TW_ACT_TANH it reads the elements of the forward run's `output`. For the
 * others it reads those of `data`, and `output` may be NULL. */
tw_status tw_activation_backward(const tw_activation_params *params, const tw_tensor *data,
                                 const tw_tensor *output, const tw_tensor *output_grad,
                                 const tw_tensor *data_grad, const tw_context *context);

enum {
  TW_LEAKY_LEAKY = 0,
  TW_LEAKY_ELU = 1,
  TW_LEAKY_SELU = 2,
  TW_LEAKY_GELU = 3,
  TW_LEAKY_PRELU = 4
};

typedef struct tw_leaky_relu_params {
  uint32_t size;
  int32_t act_type; /* a TW_LEAKY_; default TW_LEAKY_LEAKY */
  double slope;     /* default 0.25; for TW_LEAKY_LEAKY and TW_LEAKY_ELU */
} tw_leaky_relu_params;

void tw_leaky_relu_params_init(tw_leaky_relu_params *params, size_t size);
/* `gamma` is NULL but for TW_LEAKY_PRELU. Its axes start at axis 1 of `data`, unless it has as many
 * as `data`. Those of size 1 broadcast. */
tw_status tw_leaky_relu(const tw_leaky_relu_params *params, const tw_tensor *data,
                        const tw_tensor *gamma, const tw_tensor *out, const tw_context *context);
/* A NULL gradient is not computed. With no `gamma`, its gradient has shape (0). */
tw_status tw_leaky_relu_backward(const tw_leaky_relu_params *params, const tw_tensor *data,
                                 const tw_tensor *gamma, const tw_tensor *output_grad,
                                 const tw_tensor *data_grad, const tw_tensor *gamma_grad,
                                 const tw_context *context);

/* ---- Measuring a binding --------------------------------------------------------------------- */

/* For the operator "_noop", which takes these keywords and does nothing: its cost is the call's. */
typedef struct tw_noop_params {
  uint32_t size;
  uint32_t reserved;
  int64_t k0, k1, k2, k3, k4, k5, k6, k7, k8, k9, k10, k11, k12, k13, k14, k15;
} tw_noop_params;

void tw_noop_params_init(tw_noop_params *params, size_t size);
tw_status tw_noop(const tw_noop_params *params, const tw_context *context);

/* ---- Any operator, with its typed parameters ------------------------------------------------- */

/* Inputs and outputs go in the order of the operator's typed function. Optional inputs may be
 * absent, or left off the end. */
typedef struct tw_op tw_op;

/* By its name or one of MXNet's names for it. NULL, with an error message, if there is none. */
const tw_op *tw_op_find(const char *name);

/* Writes the operator's defaults into its parameter struct. */
void tw_params_init(const tw_op *op, void *params, size_t size);

/* Checks the arguments, sets *output_count and describes the first `capacity` outputs. */
tw_status tw_infer(const tw_op *op, const void *params, const tw_tensor *inputs,
                   int64_t input_count, tw_spec *specs, int64_t capacity, int64_t *output_count,
                   const tw_context *context);

tw_status tw_run(const tw_op *op, const void *params, const tw_tensor *inputs, int64_t input_count,
                 const tw_tensor *outputs, int64_t output_count, const tw_context *context);

/* Returns row-major memory for output `index`, zeroed if the spec says TW_SPEC_LAZY_ZEROS, or NULL
 * to fail the call with TW_MEMORY_ERROR; for 0 bytes NULL is no failure. The memory must overlap no
 * other tensor, and stays the caller's, also if the call fails. `spec` lasts until this returns. */
typedef void *(*tw_output_allocator)(void *user, int64_t index, const tw_spec *spec);

/* tw_infer, allocation and tw_run in one call that checks the arguments once. It passes
 * context->user to `allocate`. Not for TW_OP_VIEWS, and only with TW_REQ_WRITE. */
tw_status tw_apply(const tw_op *op, const void *params, const tw_tensor *inputs,
                   int64_t input_count, tw_output_allocator allocate, const tw_context *context);

/* The workspace with which tw_run, given the same arguments, allocates nothing. It depends on the
 * tensors' strides, alignment and overlap, on `req`, and on the thread count and ISA. With NULL
 * `outputs`, new ones are assumed. A workspace may have any alignment and contents. */
tw_status tw_workspace_size(const tw_op *op, const void *params, const tw_tensor *inputs,
                            int64_t input_count, const tw_tensor *outputs, int64_t output_count,
                            int64_t *bytes, const tw_context *context);

/* An output of an operator with TW_OP_VIEWS, as a part of its input's memory. tw_run copies it. */
typedef struct tw_view {
  int64_t offset; /* in elements, from the input's first to the view's */
  int32_t ndim;
  uint32_t reserved;
  int64_t shape[TW_MAX_NDIM]; /* of these two, only the first `ndim` are written */
  int64_t strides[TW_MAX_NDIM];
} tw_view;

/* Sets *count, and describes the first `capacity` views. It reads no data. With TW_OP_RESHAPES it
 * fails if the input's strides allow no such view, where tw_run still copies. */
tw_status tw_views(const tw_op *op, const void *params, const tw_tensor *input, tw_view *views,
                   int64_t capacity, int64_t *count);
/* The view as a tensor, which borrows its shape and strides. */
tw_tensor tw_view_tensor(const tw_view *view, const tw_tensor *input);

/* Where a split cuts an array of this shape. Of the `capacity` numbers in `bounds`, it writes the
 * axis, the number of pieces, and then each piece's start and length if all of those fit. */
tw_status tw_bounds(const tw_op *op, const void *params, const int64_t *shape, int32_t ndim,
                    int64_t *bounds, int64_t capacity);

/* ---- Plans ----------------------------------------------------------------------------------- */

/* An operator with its parameters checked, and some of its inputs copied and packed, once. It does
 * not change after tw_plan_prepare, so threads may share it, and it keeps the ISA of that time. */
typedef struct tw_plan tw_plan;

/* The inputs that are present in `fixed` become the plan's own; the caller's may then be freed. */
tw_status tw_plan_prepare(const tw_op *op, const void *params, const tw_tensor *fixed,
                          int64_t fixed_count, tw_plan **plan);
void tw_plan_free(tw_plan *plan);

/* Inputs keep their places, with the fixed ones absent. Shapes may differ from run to run. */
tw_status tw_plan_run(const tw_plan *plan, const tw_tensor *inputs, int64_t input_count,
                      const tw_tensor *outputs, int64_t output_count, const tw_context *context);
tw_status tw_plan_infer(const tw_plan *plan, const tw_tensor *inputs, int64_t input_count,
                        tw_spec *specs, int64_t capacity, int64_t *output_count,
                        const tw_context *context);
tw_status tw_plan_workspace_size(const tw_plan *plan, const tw_tensor *inputs, int64_t input_count,
                                 const tw_tensor *outputs, int64_t output_count, int64_t *bytes,
                                 const tw_context *context);

/* The plan as an operator, for any function above, with NULL for `params`; and its row-major copy
 * of a fixed input, to read only, or an absent tensor. Both last as long as the plan. */
const tw_op *tw_plan_op(const tw_plan *plan);
tw_tensor tw_plan_input(const tw_plan *plan, int64_t index);

/* ---- Any operator, with text keywords -------------------------------------------------------- */

/* Values are written as Python prints them, in any locale: "(2, 2)", "True", "None", "1e-05",
 * "float32", "avg". The keys "req", "seed" and "offset" override the context's. These three
 * functions are tw_run, tw_infer and tw_bounds with text in place of the parameter struct. */
tw_status tw_invoke(const char *name, const char *const *keys, const char *const *values,
                    int64_t key_count, const tw_tensor *inputs, int64_t input_count,
                    const tw_tensor *outputs, int64_t output_count, const tw_context *context);
tw_status tw_invoke_infer(const char *name, const char *const *keys, const char *const *values,
                          int64_t key_count, const tw_tensor *inputs, int64_t input_count,
                          tw_spec *specs, int64_t capacity, int64_t *output_count,
                          const tw_context *context);
tw_status tw_invoke_bounds(const char *name, const char *const *keys, const char *const *values,
                           int64_t key_count, const int64_t *shape, int32_t ndim, int64_t *bounds,
                           int64_t capacity);

/* Text parsed once, for many typed calls. The caller frees it; the struct and the context that it
 * yields last until then. */
typedef struct tw_parsed tw_parsed;
tw_status tw_parse(const tw_op *op, const char *const *keys, const char *const *values,
                   int64_t key_count, const tw_context *context, tw_parsed **parsed);
const void *tw_parsed_params(const tw_parsed *parsed);
const tw_context *tw_parsed_context(const tw_parsed *parsed);
void tw_parsed_free(tw_parsed *parsed);

/* "cpu", "cuda" or "cuda:1"; also MXNet's "cpu(0)" and "gpu(1)". */
tw_status tw_device_parse(const char *text, tw_device *device);

/* ---- Any operator, packed into three buffers ------------------------------------------------- */

/* For hosts that pay dearly for each argument and struct field, as Python's ctypes does. The
 * buffers are aligned to 8 bytes, and the library trusts their counts. call       A tw_packed_call.
 * Then for each input and each output a tw_packed_layout, its shape, and its strides if it has any.
 *   keywords   As text: a key and a value in turn, each ended by a NUL, and then one more NUL.
 *              Typed: the operator's whole parameter struct, and then the values of its lists in
 *              the order of the arguments; their pointers are not read, nor is anything for a plan.
 *   addresses  One pointer for each input and each output. */
typedef struct tw_packed_call {
  tw_scalar seed; /* these five as in tw_context */
  int64_t offset;
  int32_t req;
  int32_t training;
  tw_dtype default_float;
  int32_t is_text;
  const tw_op *op;
  int32_t input_count;
  int32_t output_count;
} tw_packed_call;

typedef struct tw_packed_layout {
  tw_device device;
  tw_dtype dtype; /* TW_NO_DTYPE if the tensor is absent */
  int16_t ndim;
  uint8_t has_strides;
  uint8_t pointer_at; /* if not 0, the address is an object's, with the data's this many bytes in */
} tw_packed_layout;

/* tw_run, tw_infer, tw_bounds and tw_plan_prepare. Only the first reads the outputs, and the third
 * reads no more of its input than the shape. */
tw_status tw_packed_run(const void *call, const void *keywords, const void *addresses);
tw_status tw_packed_infer(const void *call, const void *keywords, const void *addresses,
                          void *specs, int32_t capacity, int64_t *output_count);
tw_status tw_packed_bounds(const void *call, const void *keywords, int64_t *bounds,
                           int32_t capacity);
tw_status tw_packed_prepare(const void *call, const void *keywords, const void *addresses,
                            tw_plan **plan);

/* tw_program_run with no context. In place of a tw_packed_call, `call` starts with the address of
 * the tw_program, in 8 bytes. */
tw_status tw_packed_program_run(const void *call, const void *addresses);

/* ---- The operator table, from which a host can build its binding ----------------------------- */

/* An index or field that does not exist reads as NULL or -1. An operator that is in no module, such
 * as a gradient, has a name that starts with an underscore, and is as stable as the others. */
int64_t tw_op_count(void);
const tw_op *tw_op_at(int64_t index);

enum { /* fields of tw_op_text */
       TW_OP_NAME = 0,
       TW_OP_MODULE = 1, /* where Python puts it: "np", "npx", "np.random"; "" for nowhere */
       TW_OP_HELP = 2,
       TW_OP_PARAMS_TYPE = 3, /* the struct's name in this header */
       TW_OP_OUTPUTS = 4,     /* their names, separated by spaces */
       TW_OP_ALIASES = 5,     /* MXNet's names, likewise; the profiler shows the first */
       TW_OP_BACKWARD = 6,    /* the operator that computes its gradients, or "" */
       TW_OP_RECORDING = 7    /* its form with a last output, "record", for that one; or "" */
};
enum { /* fields of tw_op_number */
       TW_OP_ARG_COUNT = 0,
       TW_OP_INPUT_COUNT = 1,
       TW_OP_PARAMS_SIZE = 2,
       TW_OP_FLAGS = 3
};
enum {                             /* bits of TW_OP_FLAGS */
       TW_OP_SPLITS = 1,           /* its outputs are slices of its input: see tw_bounds */
       TW_OP_USES_TRAINING = 2,    /* it reads context->training */
       TW_OP_OPTIONAL_OUTPUTS = 4, /* an absent output is not computed */
       TW_OP_VIEWS = 8,            /* its outputs are views of its input: see tw_views */
       TW_OP_RESHAPES = 16         /* its view is the input's elements in row-major order */
};
const char *tw_op_text(const tw_op *op, int32_t field);
int64_t tw_op_number(const tw_op *op, int32_t field);

enum { /* fields of tw_arg_text */
       TW_ARG_NAME = 0,
       TW_ARG_HELP = 1,
       TW_ARG_DEFAULT = 2, /* as the text interface takes it */
       TW_ARG_CHOICES = 3, /* an enum's names in order of value, separated by spaces */
       TW_ARG_ALIAS = 4,   /* a second text key, or "" */
       TW_ARG_FIELD = 5    /* its name in the struct, which is nearly always its own */
};
enum { /* fields of tw_arg_number */
       TW_ARG_KIND = 0,
       TW_ARG_FLAGS = 1,
       TW_ARG_OFFSET = 2, /* in the parameter struct, or in tw_context */
       TW_ARG_INPUT = 3   /* its place among the inputs, or -1 if it takes no tensor */
};
enum {                     /* values of TW_ARG_KIND, with the C type of the field */
       TW_KIND_TENSOR = 0, /* an input; no field */
       TW_KIND_INT = 1,    /* int64_t */
       TW_KIND_FLOAT = 2,  /* double */
       TW_KIND_BOOL = 3,   /* int32_t */
       TW_KIND_ENUM = 4,   /* int32_t */
       TW_KIND_SCALAR = 5, /* tw_scalar */
       TW_KIND_INTS = 6,   /* tw_ints */
       TW_KIND_DTYPE = 7,  /* tw_dtype */
       TW_KIND_DEVICE = 8, /* tw_device */
       TW_KIND_OUT = 9,    /* the outputs; no field */
       TW_KIND_HOST = 10   /* for the host to act on, such as NumPy's `order`; no field */
};
enum {                            /* bits of TW_ARG_FLAGS */
       TW_ARG_REQUIRED = 1,       /* a host's signature gives it no default */
       TW_ARG_OPTIONAL = 2,       /* it may be None */
       TW_ARG_KEYWORD_ONLY = 4,   /* it and all arguments after it */
       TW_ARG_IN_CONTEXT = 8,     /* its field is in tw_context */
       TW_ARG_OR_TENSOR = 16,     /* a number for which a tensor may stand */
       TW_ARG_SHAPE_ONLY = 32,    /* the tensor's data is never read */
       TW_ARG_ANY_STRIDES = 64,   /* the kernel reads any layout without a temporary copy */
       TW_ARG_KEEP_DOUBLES = 128, /* a host must not round untyped floats to the default float */
       TW_ARG_VARIADIC = 256,     /* the last input: any number of tensors may be given for it */
       TW_ARG_UPDATED = 512       /* the operator may write to this input */
};
const char *tw_arg_text(const tw_op *op, int64_t index, int32_t field);
int64_t tw_arg_number(const tw_op *op, int64_t index, int32_t field);

/* ---- GPUs ------------------------------------------------------------------------------------ */

/* The CUDA back end is libtwinops_cuda, loaded at first use from beside this library or from the
 * path in TWINOPS_CUDA_LIBRARY. A `stream` is a cudaStream_t; NULL is the legacy default one.
 *
 * A run on a GPU queues its work on context->stream and returns, so its tensors, and its workspace,
 * which is memory of that GPU, must last until that work ends. An error in the tensors' elements,
 * such as an index out of range, leaves the outputs' values unspecified, and is reported by the
 * next tw_wait_all or copy to the host. Only tw_copy and its gradient take tensors on two devices;
 * they then wait for the stream, and allocate what they need whatever the workspace. A forked child
 * cannot use a GPU if its parent has. docs/gpu.md covers cudaDeviceReset and CUDA graphs. */

/* Those that the build has code for; ids stay CUDA's. If it is 0, tw_error_message() says why. */
int32_t tw_cuda_device_count(void);

/* Memory for work queued on `stream` after this call. No bytes give NULL. */
tw_status tw_cuda_allocate(int32_t device, int64_t bytes, void *stream, void **memory);
/* Returns it, with the same `bytes`, once the work that is now on `stream` has ended. */
tw_status tw_cuda_free(int32_t device, void *memory, int64_t bytes, void *stream);

/* Which GPU holds this memory, whoever allocated it. For NULL, the thread's current one. */
tw_status tw_cuda_device_of(const void *memory, int32_t *device);

/* Makes later work on stream `second` wait for the work that is now on `first`. It does not block.
 */
tw_status tw_cuda_order_streams(int32_t device, void *first, void *second);

/* Waits for all work on one GPU. Errors in tensors' elements stay to be reported. */
tw_status tw_cuda_synchronize(int32_t device);

/* Waits for every GPU that the library has used, and reports one's first error in tensors'
 * elements since the last report. If none was used, it does nothing. */
tw_status tw_wait_all(void);

/* ---- The profiler ---------------------------------------------------------------------------- */

/* It records each successful run, of any thread, from its checks to its return. */
enum { TW_PROFILE_TOTALS = 1, TW_PROFILE_EVENTS = 2 };

/* Sets what to record from now on; 0 is off. What is already recorded stays. */
tw_status tw_profiler_set(uint32_t what);

typedef struct tw_profile_totals {
  int64_t count;
  int64_t total_ns;
  int64_t min_ns;
  int64_t max_ns;
  int64_t max_workspace_bytes;
} tw_profile_totals;

/* One operator's totals, its plans' runs included; with `reset`, they then start again. */
tw_profile_totals tw_profiler_totals(const tw_op *op, int32_t reset);

typedef struct tw_profile_event {
  const tw_op *op;
  int64_t start_ns; /* on CLOCK_MONOTONIC */
  int64_t duration_ns;
  int64_t thread; /* the system's id */
} tw_profile_event;

/* Up to this many events wait to be taken. Later ones are dropped, and counted. */
#define TW_MAX_PROFILE_EVENTS 1048576

/* Removes up to `capacity` of the oldest events, and returns how many. If `dropped` is not NULL, it
 * receives the number dropped since it was last asked for. */
int64_t tw_profiler_take_events(tw_profile_event *events, int64_t capacity, int64_t *dropped);

/* ---- Programs -------------------------------------------------------------------------------- */

/* A whole function for fixed shapes and dtypes, as npx.compile or twinops-convert saved it. It runs
 * on the CPU. It does not change once loaded, so threads may share it, and it keeps the ISA of that
 * time. docs/program-format.md describes the file. */
typedef struct tw_program tw_program;

/* A file is refused, with TW_VALUE_ERROR, if it has more inputs or outputs; more steps; more
 * tensors; or more bytes in itself, in one tensor or in its workspace. */
#define TW_MAX_PROGRAM_ARGUMENTS 1024
#define TW_MAX_PROGRAM_STEPS 262144
#define TW_MAX_PROGRAM_TENSORS 1048576
#define TW_MAX_PROGRAM_BYTES 4294967296

typedef struct tw_program_options {
  uint32_t size;
  int32_t fuse;    /* default 1; 0 runs each recorded step by itself, to check the optimiser */
  int32_t threads; /* the most that a run uses; default 0, for tw_get_num_threads() at loading */
  uint32_t reserved;
} tw_program_options;

void tw_program_options_init(tw_program_options *options, size_t size);

/* NULL `options` mean the defaults. A file that cannot be read is a TW_RUNTIME_ERROR, and a damaged
 * one a TW_VALUE_ERROR. Programs that hold the same weights share one copy of them. */
tw_status tw_program_load(const char *path, const tw_program_options *options,
                          tw_program **program);
tw_status tw_program_load_memory(const void *file, int64_t bytes, const tw_program_options *options,
                                 tw_program **program);
void tw_program_free(tw_program *program);

enum { /* fields of tw_program_number */
       TW_PROGRAM_INPUT_COUNT = 0,
       TW_PROGRAM_OUTPUT_COUNT = 1,
       TW_PROGRAM_STEP_COUNT = 2,      /* of those that run, after optimising */
       TW_PROGRAM_RETURNS_TUPLE = 3,   /* 0 if the function returned one bare array */
       TW_PROGRAM_WORKSPACE_BYTES = 4, /* for row-major tensors; an output may be an input */
       TW_PROGRAM_CONSTANT_BYTES = 5,  /* as the file holds them */
       TW_PROGRAM_FILE_BYTES = 6
};
/* Here and below, an index or field that does not exist reads as -1, NULL or an absent tensor. */
int64_t tw_program_number(const tw_program *program, int32_t field);

/* A name in UTF-8, and a row-major tensor that lacks only its data. Both last as long as the
 * program. */
const char *tw_program_input_name(const tw_program *program, int64_t index);
const char *tw_program_output_name(const tw_program *program, int64_t index);
tw_tensor tw_program_input(const tw_program *program, int64_t index);
tw_tensor tw_program_output(const tw_program *program, int64_t index);

/* Of the context it reads the workspace and before_long_run, and `req` must be a write. With a
 * workspace and one thread, it allocates nothing, takes no lock and makes no system call. Without
 * one, the program keeps the memory for its next run. An output may be an input, which is how a
 * stream keeps its state; two outputs may not overlap. */
tw_status tw_program_run(const tw_program *program, const tw_tensor *inputs, int64_t input_count,
                         const tw_tensor *outputs, int64_t output_count, const tw_context *context);

/* The workspace for these very tensors. It is more than TW_PROGRAM_WORKSPACE_BYTES only if some are
 * strided or misaligned, or overlap in part. */
tw_status tw_program_workspace_size(const tw_program *program, const tw_tensor *inputs,
                                    int64_t input_count, const tw_tensor *outputs,
                                    int64_t output_count, int64_t *bytes);

/* Writes the file again, into TW_PROGRAM_FILE_BYTES at `file`. */
tw_status tw_program_write(const tw_program *program, void *file, int64_t bytes);

/* One line on a step: what it computes, and its shapes. It lasts as long as the program. */
const char *tw_program_step_text(const tw_program *program, int64_t index);

/* As tw_profiler_totals, for one step. The profiler also counts a step under its operator. */
tw_profile_totals tw_program_step_totals(const tw_program *program, int64_t index, int32_t reset);

/* ---- The library ----------------------------------------------------------------------------- */

/* "major.minor.patch" of the library that is loaded. */
const char *tw_version(void);

/* Reads TWINOPS_ISA and TWINOPS_NUM_THREADS, once, and says whether they are usable. Optional:
 * every operator does the same. It starts no thread. */
tw_status tw_init(void);

/* The most threads that one run uses, the caller's included. 0 restores the default: the smaller
 * of the process's CPU affinity and its quota. Results do not depend on it: workers take on the
 * caller's floating-point mode. Runs that have started keep their count, and their ISA. */
tw_status tw_set_num_threads(int32_t count);
int32_t tw_get_num_threads(void);

/* The kernels in use: "baseline", "avx2", "avx512" or "neon". tw_isa_at lists those that this
 * processor can run, slowest first, and ends with NULL. */
const char *tw_get_isa(void);
const char *tw_isa_at(int32_t index);
tw_status tw_set_isa(const char *name);

/* Where the library gets plans, parsed text, the profiler's events and, without a workspace,
 * temporaries. Any thread may call the two functions. `allocate` returns memory aligned to 64
 * bytes, or NULL. Each block goes back to the allocator that it came from. Two NULLs restore
 * malloc. */
tw_status tw_set_allocator(void *(*allocate)(void *user, size_t bytes),
                           void (*release)(void *user, void *memory, size_t bytes), void *user);

/* Ends the worker threads, stops the profiler and frees its events. It fails if a run is using the
 * workers. Later runs start them again. Call it before unloading the library. */
tw_status tw_shutdown(void);

/* Long runs on the calling thread call `check` about ten times a second, and stop with
 * TW_INTERRUPTED when it returns nonzero. Each thread has its own, and NULL removes it. */
void tw_set_interrupt_check(int32_t (*check)(void *user), void *user);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif /* TWINOPS_H */
