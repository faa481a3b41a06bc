// Pooling against a cell-by-cell definition, on random geometries and in blocks of exact size.
#include <math.h>

#include "base/cast.h"
#include "call/call.h"
#include "check.h"
#include "ops/pooling/cpu/pooling.h"

static uint64_t random_state = 1;

static int64_t between(int64_t low, int64_t high) {
  random_state = random_state * 6364136223846793005u + 1442695040888963407u;
  return low + (int64_t)((random_state >> 33) % (uint64_t)(high - low + 1));
}

// The spatial axes are the last `rank` of three.
typedef struct problem {
  int32_t rank;
  bool channels_last;
  int64_t batch, channels, size[3], kernel[3], stride[3], pad[3];
  int32_t power, type, convention;
  bool counts_padding, has_specials;
  tw_dtype dtype;
} problem;

static int64_t windows_on(const problem *p, int axis) {
  const int64_t room = p->size[axis] + 2 * p->pad[axis] - p->kernel[axis], step = p->stride[axis];
  if (p->convention == TW_POOLING_SAME) return (p->size[axis] + step - 1) / step;
  return (room + (p->convention == TW_POOLING_FULL ? step - 1 : 0)) / step + 1;
}

// A tensor, and its values as doubles.
typedef struct array {
  tw_tensor tensor;
  int64_t shape[5], count;
  double *values;
} array;

static void make_array(array *a, const problem *p, const int64_t *sizes, tw_dtype dtype) {
  const int32_t first = p->channels_last ? 1 : 2;
  a->shape[0] = p->batch;
  a->shape[p->channels_last ? p->rank + 1 : 1] = p->channels;
  for (int i = 0; i < p->rank; i++) a->shape[first + i] = sizes[3 - p->rank + i];
  a->count = p->batch * p->channels * sizes[0] * sizes[1] * sizes[2];
  a->values = calloc((size_t)a->count, sizeof(double));
  const size_t bytes = (size_t)(a->count * twi_dtype_size(dtype));
  a->tensor = tw_cpu_tensor(memset(malloc(bytes), 0x55, bytes), dtype, p->rank + 2, a->shape);
}

static void free_array(array *a) {
  free(a->tensor.data);
  free(a->values);
}

static char *element(const array *a, int64_t i) {
  return (char *)a->tensor.data + i * twi_dtype_size(a->tensor.dtype);
}

static double stored(const array *a, int64_t i) {
  double value;
  twi_cast(&value, TW_FLOAT64, element(a, i), a->tensor.dtype);
  return value;
}

// Small whole numbers, so that every dtype holds them and maxima tie.
static void randomise(array *a, bool has_specials) {
  for (int64_t i = 0; i < a->count; i++) {
    const int64_t kind = has_specials ? between(0, 40) : 40;
    a->values[i] = kind == 0 ? NAN : kind < 20 ? -INFINITY : (double)between(-9, 9);
    twi_cast(element(a, i), a->tensor.dtype, &a->values[i], TW_FLOAT64);
  }
}

static int64_t offset_of(const problem *p, const int64_t *sizes, int64_t n, int64_t c,
                         const int64_t *at) {
  const int64_t cells = sizes[0] * sizes[1] * sizes[2];
  const int64_t cell = (at[0] * sizes[1] + at[1]) * sizes[2] + at[2];
  return p->channels_last ? (n * cells + cell) * p->channels + c
                          : (n * p->channels + c) * cells + cell;
}

// Lists the offsets of a window's cells in row-major order, and returns how many there are.
static int64_t list_cells(const problem *p, int64_t n, int64_t c, const int64_t *window,
                          int64_t *cells, double *divisor) {
  int64_t low[3], high[3], at[3], count = 0;
  *divisor = 1;
  for (int i = 0; i < 3; i++) {
    low[i] = window[i] * p->stride[i] - p->pad[i];
    high[i] = twi_min(low[i] + p->kernel[i], p->size[i] + p->pad[i]);
    *divisor *= (double)(high[i] - low[i]);
    low[i] = twi_max(low[i], 0);
    high[i] = twi_min(high[i], p->size[i]);
  }
  for (at[0] = low[0]; at[0] < high[0]; at[0]++) {
    for (at[1] = low[1]; at[1] < high[1]; at[1]++) {
      for (at[2] = low[2]; at[2] < high[2]; at[2]++)
        cells[count++] = offset_of(p, p->size, n, c, at);
    }
  }
  if (!p->counts_padding) *divisor = (double)count;
  return count;
}

// Returns one window's result, and adds its share of the gradient, and of that's magnitude.
static double define_window(const problem *p, const double *x, const int64_t *cells, int64_t count,
                            double divisor, double head, double *grad, double *magnitude) {
  if (!count) return p->type == TW_POOL_MAX ? -INFINITY : 0;
  if (p->type == TW_POOL_MAX) {
    int64_t best = cells[0];
    for (int64_t i = 1; i < count && !isnan(x[best]); i++) {
      if (isnan(x[cells[i]]) || x[cells[i]] > x[best]) best = cells[i];
    }
    grad[best] += head;
    return x[best];
  }
  double y = 0;
  for (int64_t i = 0; i < count; i++) y += pow(x[cells[i]], p->power);
  y = p->type == TW_POOL_AVG ? y / divisor : p->power == 2 ? sqrt(y) : p->power == 3 ? cbrt(y) : y;
  for (int64_t i = 0; i < count; i++) {
    const double share = p->type == TW_POOL_AVG ? head / divisor
                         : p->power == 1        ? head
                         : y == 0               ? 0
                                                : head * pow(x[cells[i]] / y, p->power - 1);
    grad[cells[i]] += share;
    magnitude[cells[i]] += fabs(share);
  }
  return y;
}

static void define(const problem *p, const int64_t *windows, const array *x, const array *head,
                   array *y, array *grad, double *magnitude) {
  int64_t *cells = malloc((size_t)x->count * sizeof *cells), at[3];
  for (int64_t plane = 0; plane < p->batch * p->channels; plane++) {
    const int64_t n = plane / p->channels, c = plane % p->channels;
    for (at[0] = 0; at[0] < windows[0]; at[0]++) {
      for (at[1] = 0; at[1] < windows[1]; at[1]++) {
        for (at[2] = 0; at[2] < windows[2]; at[2]++) {
          double divisor;
          const int64_t count = list_cells(p, n, c, at, cells, &divisor);
          const int64_t i = offset_of(p, windows, n, c, at);
          y->values[i] = define_window(p, x->values, cells, count, divisor, head->values[i],
                                       grad->values, magnitude);
        }
      }
    }
  }
  free(cells);
}

static bool agrees(const array *a, const double *magnitude) {
  const tw_dtype dtype = a->tensor.dtype;
  const double tolerance = dtype == TW_FLOAT64   ? 1e-12
                           : dtype == TW_FLOAT32 ? 1e-5
                           : dtype == TW_FLOAT16 ? 2e-3
                                                 : 2e-2;
  bool all = true;
  for (int64_t i = 0; i < a->count; i++) {
    const double got = stored(a, i), wanted = a->values[i];
    const double slack = tolerance * (fabs(wanted) + (magnitude ? magnitude[i] : 0) + 1e-3);
    all &= isfinite(wanted) ? fabs(got - wanted) <= slack
           : isnan(wanted)  ? isnan(got)
                            : got == wanted;
    memset(element(a, i), 0x55, (size_t)twi_dtype_size(dtype));
  }
  return all;
}

// With a workspace of exactly the size that the library asks for, so that overruns of it show.
static void run(const char *name, const tw_pooling_params *params, const tw_tensor *inputs,
                int64_t input_count, const tw_tensor *outputs, int64_t output_count) {
  tw_context context;
  tw_context_init(&context, sizeof context);
  CHECK_OK(tw_workspace_size(tw_op_find(name), params, inputs, input_count, outputs, output_count,
                             &context.workspace_bytes, NULL));
  // One past a cache line, which leaves none of the room for alignment unused.
  void *block = NULL;
  CHECK(!posix_memalign(&block, 64, (size_t)context.workspace_bytes + 1));
  context.workspace = (char *)memset(block, 0xff, (size_t)context.workspace_bytes + 1) + 1;
  CHECK_OK(tw_run(tw_op_find(name), params, inputs, input_count, outputs, output_count, &context));
  free(block);
}

static tw_pooling_params params_of(const problem *p) {
  tw_pooling_params params;
  tw_pooling_params_init(&params, sizeof params);
  params.kernel = tw_list(p->kernel + 3 - p->rank, p->rank);
  params.stride = tw_list(p->stride + 3 - p->rank, p->rank);
  params.pad = tw_list(p->pad + 3 - p->rank, p->rank);
  params.pool_type = p->type;
  params.pooling_convention = p->convention;
  params.p_value = p->power;
  params.count_include_pad = p->counts_padding;
  params.layout = (p->channels_last ? TW_NWC : TW_NCW) + p->rank - 1;
  return params;
}

static void check_problem(const problem *p) {
  const tw_pooling_params params = params_of(p);
  const int64_t windows[3] = {windows_on(p, 0), windows_on(p, 1), windows_on(p, 2)};
  array x, grad, y, head, record;
  make_array(&x, p, p->size, p->dtype);
  make_array(&grad, p, p->size, p->dtype);
  make_array(&y, p, windows, p->dtype);
  make_array(&head, p, windows, p->dtype);
  make_array(&record, p, windows, TW_INT32);
  randomise(&x, p->has_specials);
  randomise(&head, false);
  double *magnitude = calloc((size_t)x.count, sizeof *magnitude);
  define(p, windows, &x, &head, &y, &grad, magnitude);
  const tw_tensor inputs[] = {x.tensor, y.tensor, head.tensor, record.tensor};
  FOR_EACH_ISA {
    run("pooling", &params, inputs, 1, &y.tensor, 1);
    run("_backward_pooling", &params, inputs, 3, &grad.tensor, 1);
    CHECK(agrees(&y, NULL));
    CHECK(agrees(&grad, magnitude));
    if (p->type != TW_POOL_MAX) continue;
    CHECK_OK(tw_pooling_record(&params, &x.tensor, &y.tensor, &record.tensor, NULL));
    CHECK_OK(tw_pooling_backward(&params, &x.tensor, NULL, &head.tensor, &record.tensor,
                                 &grad.tensor, NULL));
    CHECK(agrees(&y, NULL));
    CHECK(agrees(&grad, magnitude));
  }
  free(magnitude);
  array *all[] = {&x, &grad, &y, &head, &record};
  for (int i = 0; i < TWI_COUNT(all); i++) free_array(all[i]);
}

static void choose_reduction(problem *p, int32_t type) {
  static const tw_dtype dtypes[] = {TW_FLOAT32, TW_FLOAT32, TW_FLOAT64, TW_FLOAT16, TW_BFLOAT16};
  p->dtype = dtypes[between(0, TWI_COUNT(dtypes) - 1)];
  p->type = type;
  p->power = type == TW_POOL_LP ? (int32_t)between(1, 3) : 1;
  p->counts_padding = between(0, 1);
  p->has_specials = type == TW_POOL_MAX && !between(0, 2);
}

static problem random_problem(void) {
  problem p = {.rank = (int32_t)between(1, 3), .convention = (int32_t)between(0, 2)};
  choose_reduction(&p, between(0, 2) ? (int32_t)between(0, 3) : TW_POOL_MAX);
  p.channels_last = between(0, 1);
  p.batch = between(1, 2);
  p.channels = between(1, p.channels_last && !between(0, 2) ? 70 : 4);
  const int64_t longest = (p.rank == 1 ? 200 : p.rank == 2 ? 40 : 10) / (p.channels > 4 ? 2 : 1);
  const bool is_whole = !between(0, 7), has_small_planes = p.channels <= 4 && !between(0, 2);
  if (has_small_planes) p.batch = between(2, 20);
  for (int i = 0; i < 3; i++) {
    const bool is_used = i >= 3 - p.rank;
    p.size[i] = is_used ? between(1, has_small_planes ? longest / 3 : longest) : 1;
    p.pad[i] =
        is_used && !is_whole && p.convention != TW_POOLING_SAME ? twi_max(between(-2, 3), 0) : 0;
    const int64_t padded = p.size[i] + 2 * p.pad[i];
    p.kernel[i] = is_whole ? padded : between(1, between(0, 5) ? twi_min(padded, 4) : padded);
    p.stride[i] = between(1, between(0, 5) ? 3 : p.kernel[i] + 2);
  }
  return p;
}

enum {
  ROWS = TWI_BY_ROWS,
  WINDOWS = TWI_BY_WINDOWS,
  PIXELS = TWI_BY_PIXELS,
  PLANES = TWI_BY_PLANES,
  SPREADING = TWI_BY_SPREADING,
  ROUTING = TWI_BY_ROUTING,
  SLIDING = TWI_BY_SLIDING,
};

// Shapes that take several tiles, blocks of channels or bands, and the methods of a float32 average
// and of its gradient.
static const struct {
  problem shape;
  int forward, backward;
} large_problems[] = {
    {{1, false, 1, 2, {1, 1, 9001}, {1, 1, 3}, {1, 1, 2}, {0, 0, 1}, .power = 1}, ROWS, SPREADING},
    {{1, false, 1, 1, {1, 1, 9000}, {1, 1, 6}, {1, 1, 1}, {0, 0, 2}, .power = 1}, ROWS, SPREADING},
    {{1, false, 1, 1, {1, 1, 20000}, {1, 1, 5}, {1, 1, 3}, {0, 0, 4}, .power = 1}, ROWS, SPREADING},
    {{1, false, 1, 1, {1, 1, 100}, {1, 1, 2}, {1, 1, 1}, {0, 0, 5000}, .power = 1},
     ROWS,
     SPREADING},
    {{1, false, 1, 1, {1, 1, 9000}, {1, 1, 5000}, {1, 1, 900}, {0, 0, 7}, .power = 1},
     WINDOWS,
     SPREADING},
    {{1, false, 2, 1, {1, 1, 1100}, {1, 1, 4200}, {1, 1, 90}, {0, 0, 2100}, .power = 1},
     WINDOWS,
     SPREADING},
    {{1, false, 1, 1, {1, 1, 17000}, {1, 1, 900}, {1, 1, 1}, {0, 0, 950}, .power = 1},
     SLIDING,
     SLIDING},
    {{2, true, 1, 9, {1, 700, 2}, {1, 400, 2}, {1, 1, 1}, {0, 30, 1}, .power = 1},
     SLIDING,
     SLIDING},
    {{2, false, 1, 1, {1, 5, 4500}, {1, 2, 4}, {1, 2, 2}, {0, 1, 1}, .power = 1}, ROWS, SPREADING},
    {{2, false, 1, 1, {1, 150, 120}, {1, 3, 3}, {1, 2, 2}, {0, 1, 1}, .power = 1}, ROWS, SPREADING},
    {{2, false, 30, 12, {1, 7, 7}, {1, 3, 3}, {1, 1, 1}, {0, 1, 1}, .power = 1}, PLANES, PLANES},
    {{2, false, 40, 30, {1, 3, 3}, {1, 3, 3}, {1, 1, 1}, {0, 0, 0}, .power = 1},
     WINDOWS,
     SPREADING},
    {{2, false, 1, 1, {1, 1100, 1000}, {1, 1100, 999}, {1, 1, 2}, {0, 0, 0}, .power = 1},
     WINDOWS,
     SPREADING},
    {{2, true, 1, 3, {1, 400, 450}, {1, 400, 450}, {1, 1, 1}, {0, 0, 0}, .power = 1},
     WINDOWS,
     SPREADING},
    {{2, true, 1, 3, {1, 4, 1500}, {1, 3, 3}, {1, 2, 2}, {0, 1, 1}, .power = 1}, ROWS, SPREADING},
    {{2, true, 1, 130, {1, 14, 33}, {1, 3, 3}, {1, 2, 1}, {0, 1, 1}, .power = 1}, PIXELS, PIXELS},
    {{2, true, 2, 1027, {1, 6, 6}, {1, 6, 6}, {1, 1, 1}, {0, 0, 0}, .power = 1}, WINDOWS, PIXELS},
    {{1, true, 1, 17000, {1, 1, 3}, {1, 1, 2}, {1, 1, 1}, {0, 0, 2}, .power = 1}, WINDOWS, PIXELS},
    {{2, true, 2, 70, {1, 5, 300}, {1, 3, 3}, {1, 2, 2}, {0, 1, 4}, .power = 1}, PIXELS, PIXELS},
    {{2, false, 9, 70, {1, 7, 7}, {1, 7, 7}, {1, 1, 1}, {0, 0, 0}, .power = 1}, WINDOWS, SPREADING},
    {{1, false, 1, 3, {1, 1, 30000}, {1, 1, 150}, {1, 1, 61}, {0, 0, 13}, .power = 1},
     WINDOWS,
     SPREADING},
    {{1, false, 1, 1, {1, 1, 5000}, {1, 1, 4990}, {1, 1, 1}, {0, 0, 0}, .power = 1},
     WINDOWS,
     SPREADING},
    {{1, false, 5, 40, {1, 1, 1300}, {1, 1, 4}, {1, 1, 4}, {0, 0, 0}, .power = 1}, ROWS, SPREADING},
    {{3, false, 1, 1, {30, 30, 20}, {3, 2, 2}, {2, 2, 1}, {1, 0, 0}, .power = 1}, ROWS, SPREADING},
};

// Binds the operator, and looks into what it has chosen.
static int method_of(const char *name, const problem *p) {
  const bool is_backward = !strcmp(name, "_backward_pooling");
  const tw_pooling_params params = params_of(p);
  const int64_t windows[3] = {windows_on(p, 0), windows_on(p, 1), windows_on(p, 2)};
  array x, head;
  make_array(&x, p, p->size, p->dtype);
  make_array(&head, p, windows, p->dtype);
  const tw_tensor inputs[] = {x.tensor, {0}, head.tensor};
  twi_call call;
  CHECK_OK(twi_begin_call(&call, tw_op_find(name), &params, inputs, is_backward ? 3 : 1, NULL));
  CHECK_OK(twi_infer_call(&call, NULL, 0));
  free_array(&x);
  free_array(&head);
  const twi_pooling_state *state = TWI_STATE(&call, twi_pooling_state);
  return (int)(is_backward ? state->backward.method : state->forward.method);
}

static void test_large_problem(int i) {
  problem p = large_problems[i].shape;
  p.convention = i % 2 ? TW_POOLING_FULL : TW_POOLING_VALID;
  p.type = TW_POOL_AVG;
  p.dtype = TW_FLOAT32;
  FOR_EACH_ISA {
    CHECK(method_of("pooling", &p) == large_problems[i].forward);
    CHECK(method_of("_backward_pooling", &p) == large_problems[i].backward);
  }
  check_problem(&p);
  for (int32_t type = TW_POOL_MAX; type <= TW_POOL_AVG; type++) {
    choose_reduction(&p, type);
    check_problem(&p);
  }
}

static void test_methods_of_max_pooling(void) {
  static const struct {
    problem shape;
    int forward, record, backward;
  } cases[] = {
      {{2, false, 1, 2, {1, 56, 56}, {1, 3, 3}, {1, 2, 2}, {0, 1, 1}, .dtype = TW_FLOAT32},
       ROWS,
       ROWS,
       ROUTING},
      {{2, true, 1, 64, {1, 9, 9}, {1, 3, 3}, {1, 2, 2}, {0, 1, 1}, .dtype = TW_FLOAT32},
       PIXELS,
       PIXELS,
       PIXELS},
      {{2, true, 1, 64, {1, 9, 9}, {1, 3, 3}, {1, 1, 1}, {0, 1, 1}, .dtype = TW_FLOAT32},
       PIXELS,
       PIXELS,
       ROUTING},
      {{2, false, 1, 64, {1, 2, 2}, {1, 3, 3}, {1, 1, 1}, {0, 1, 1}, .dtype = TW_FLOAT32},
       PLANES,
       ROWS,
       ROUTING},
      {{2, false, 1, 3, {1, 56, 56}, {1, 56, 56}, {1, 1, 1}, {0}, .dtype = TW_FLOAT32},
       WINDOWS,
       WINDOWS,
       ROUTING},
      {{2, false, 1, 2, {1, 56, 56}, {1, 2, 2}, {1, 2, 2}, {0}, .dtype = TW_UINT8},
       ROWS,
       ROWS,
       ROUTING},
      {{2, false, 1, 2, {1, 56, 56}, {1, 2, 2}, {1, 2, 2}, {0}, .dtype = TW_INT64},
       TWI_AS_INTEGERS,
       TWI_AS_INTEGERS,
       ROUTING},
  };
  for (int i = 0; i < TWI_COUNT(cases); i++) {
    FOR_EACH_ISA {
      CHECK(method_of("pooling", &cases[i].shape) == cases[i].forward);
      CHECK(method_of("_record_pooling", &cases[i].shape) == cases[i].record);
      CHECK(method_of("_backward_pooling", &cases[i].shape) == cases[i].backward);
    }
    if (twi_is_float(cases[i].shape.dtype)) check_problem(&cases[i].shape);
  }
}

// Without a record, the gradient finds the maxima again, and must do so exactly too.
static void test_gradient_of_integers(void) {
  uint64_t x[3] = {UINT64_MAX - 1, UINT64_MAX, 1};
  float head[2] = {1, 2}, grad[3];
  tw_pooling_params params;
  tw_pooling_params_init(&params, sizeof params);
  params.kernel = tw_single(2);
  const tw_tensor data = tw_cpu_tensor(x, TW_UINT64, SHAPE(1, 1, 3));
  const tw_tensor output_grad = tw_cpu_tensor(head, TW_FLOAT32, SHAPE(1, 1, 2));
  const tw_tensor data_grad = tw_cpu_tensor(grad, TW_FLOAT32, SHAPE(1, 1, 3));
  CHECK_OK(tw_pooling_backward(&params, &data, NULL, &output_grad, NULL, &data_grad, NULL));
  CHECK(!memcmp(grad, (float[]){0, 3, 0}, sizeof grad));
}

// A gradient of 24 MB or more may be written past the cache, and one image's never is.
static void check_streamed_gradient(problem p, int64_t misalignment) {
  const tw_pooling_params params = params_of(&p);
  const int64_t windows[3] = {1, windows_on(&p, 1), windows_on(&p, 2)};
  array grad, head;
  make_array(&grad, &p, p.size, p.dtype);
  make_array(&head, &p, windows, p.dtype);
  randomise(&head, false);
  const int64_t bytes = grad.count * twi_dtype_size(p.dtype),
                head_bytes = head.count * twi_dtype_size(p.dtype);
  const int64_t images = (25 << 20) / bytes + 1;
  char *heads = malloc((size_t)(images * head_bytes)),
       *block = malloc((size_t)(images * bytes + 128));
  for (int64_t i = 0; i < images; i++)
    memcpy(heads + i * head_bytes, head.tensor.data, (size_t)head_bytes);
  char *grads = block + (-(uintptr_t)block & 63) + misalignment;
  const int64_t shape[] = {images, grad.shape[1], grad.shape[2], grad.shape[3]};
  const int64_t head_shape[] = {images, head.shape[1], head.shape[2], head.shape[3]};
  const tw_tensor all_grads = tw_cpu_tensor(grads, p.dtype, 4, shape);
  const tw_tensor all_heads = tw_cpu_tensor(heads, p.dtype, 4, head_shape);
  // An average's gradient does not depend on the data.
  const tw_tensor data = tw_cpu_tensor(calloc((size_t)images, (size_t)bytes), p.dtype, 4, shape);
  const tw_tensor image = tw_cpu_tensor(data.data, p.dtype, 4, grad.shape);
  FOR_EACH_ISA {
    CHECK(method_of("_backward_pooling", &p) == PIXELS);
    memset(block, 0x55, (size_t)(images * bytes + 128));
    CHECK_OK(tw_pooling_backward(&params, &image, NULL, &head.tensor, NULL, &grad.tensor, NULL));
    CHECK_OK(tw_pooling_backward(&params, &data, NULL, &all_heads, NULL, &all_grads, NULL));
    for (int64_t i = 0; i < images; i++)
      CHECK(!memcmp(grads + i * bytes, grad.tensor.data, (size_t)bytes));
    CHECK(grads[images * bytes] == 0x55);
  }
  void *all[] = {heads, block, data.data};
  for (int i = 0; i < TWI_COUNT(all); i++) free(all[i]);
  free_array(&grad);
  free_array(&head);
}

static void test_streamed_gradients(void) {
  static const problem problems[] = {
      {2, true, 1, 64, {1, 9, 11}, {1, 3, 3}, {1, 2, 2}, {0, 1, 1}, .dtype = TW_FLOAT32},
      {2, true, 1, 32, {1, 4, 150}, {1, 2, 2}, {1, 3, 2}, {0, 0, 0}, .dtype = TW_FLOAT64},
      {2, true, 1, 64, {1, 8, 8}, {1, 2, 2}, {1, 2, 2}, {0, 0, 0}, .dtype = TW_FLOAT32},
  };
  const int64_t misalignments[] = {16, 48, 4};
  for (int i = 0; i < TWI_COUNT(problems); i++) {
    problem p = problems[i];
    p.type = TW_POOL_AVG;
    check_streamed_gradient(p, misalignments[i]);
  }
}

static void test_a_wrong_record_writes_nothing_outside(void) {
  float x[4] = {0}, head[2] = {1, 2}, grad[4];
  int32_t record[2] = {4, INT32_MIN};
  tw_pooling_params params;
  tw_pooling_params_init(&params, sizeof params);
  params.kernel = params.stride = tw_single(2);
  const tw_tensor data = tw_cpu_tensor(x, TW_FLOAT32, SHAPE(1, 1, 4));
  const tw_tensor output_grad = tw_cpu_tensor(head, TW_FLOAT32, SHAPE(1, 1, 2));
  const tw_tensor places = tw_cpu_tensor(record, TW_INT32, SHAPE(1, 1, 2));
  const tw_tensor data_grad = tw_cpu_tensor(grad, TW_FLOAT32, SHAPE(1, 1, 4));
  CHECK_OK(tw_pooling_backward(&params, &data, NULL, &output_grad, &places, &data_grad, NULL));
  CHECK(!memcmp(grad, x, sizeof x));
  params.pool_type = TW_POOL_LP;
  params.p_value = 2;
  CHECK_FAILS(tw_pooling_backward(&params, &data, NULL, &output_grad, NULL, &data_grad, NULL),
              TW_MISSING_ERROR, "output is required");
}

static void test_scratch_does_not_grow_with_the_batch(void) {
  tw_pooling_params params;
  tw_pooling_params_init(&params, sizeof params);
  params.kernel = tw_single(3);
  params.stride = tw_single(2);
  for (params.layout = TW_NCHW; params.layout <= TW_NHWC; params.layout += TW_NHWC - TW_NCHW) {
    for (params.pool_type = TW_POOL_MAX; params.pool_type <= TW_POOL_AVG; params.pool_type++) {
      float never_read;
      const tw_tensor data = tw_cpu_tensor(&never_read, TW_FLOAT32, SHAPE(100000, 64, 56, 56));
      int64_t bytes;
      CHECK_OK(tw_workspace_size(tw_op_find("pooling"), &params, &data, 1, NULL, 0, &bytes, NULL));
      CHECK(bytes <= 32768 * tw_get_num_threads());
    }
  }
}

static void test_scratch_does_not_grow_with_a_kernel_that_is_mostly_padding(void) {
  tw_pooling_params params;
  tw_pooling_params_init(&params, sizeof params);
  params.kernel = tw_single(4096);
  params.pad = tw_single(2048);
  params.pool_type = TW_POOL_SUM;
  params.layout = TW_NWC;
  float never_read;
  const tw_tensor inputs[] = {tw_cpu_tensor(&never_read, TW_FLOAT32, SHAPE(1, 1, 1000000)),
                              {0},
                              tw_cpu_tensor(&never_read, TW_FLOAT32, SHAPE(1, 2, 1000000))};
  int64_t bytes;
  CHECK_OK(tw_workspace_size(tw_op_find("_backward_pooling"), &params, inputs, 3, NULL, 0, &bytes,
                             NULL));
  CHECK(bytes <= 4 * 2 * 1000000 * (int64_t)sizeof(float));
}

// An argument replaces the number of random problems.
int main(int argc, char **argv) {
  CHECK_OK(tw_set_num_threads(2));
  for (int i = argc > 1 ? atoi(argv[1]) : 500; i > 0; i--) {
    const problem p = random_problem();
    check_problem(&p);
  }
  for (int i = 0; i < TWI_COUNT(large_problems); i++) test_large_problem(i);
  test_methods_of_max_pooling();
  test_gradient_of_integers();
  test_streamed_gradients();
  test_a_wrong_record_writes_nothing_outside();
  test_scratch_does_not_grow_with_the_batch();
  test_scratch_does_not_grow_with_a_kernel_that_is_mostly_padding();
  return 0;
}
