// Convolution, its transpose and their gradients, as products whose factors are read by index.
#include "ops/convolution/correlation.h"
#include "primitives/copy.cuh"
#include "primitives/matmul_tiles.cuh"
#include "primitives/reduce.cuh"

namespace twinops {
namespace {

// A factor, as a matrix with a row for each term of a sum over channels and taps. The taps vary
// fastest, and the pixels count on through the samples.
enum class Factor {
  kPatches,            // of the source: a column for each pixel of the target
  kWeights,            // a column for each filter
  kSpreadPatches,      // of the target: its filters are the channels, and the source has the pixels
  kTransposedWeights,  // those that go with kSpreadPatches
  kTarget,             // with no taps: a row for each filter, and a column for each pixel
};

// Returns `number % count`, and leaves the quotient.
TWI_DEVICE int64_t take_digit(int64_t &number, int64_t count) {
  const int64_t digit = number % count;
  number /= count;
  return digit;
}

// Where an element is, or -1 for a zero. One function for all factors keeps the kernels few.
TWI_DEVICE int64_t locate(const twi_correlation &c, Factor factor, int64_t term, int64_t column) {
  const bool is_weight = factor == Factor::kWeights || factor == Factor::kTransposedWeights;
  int64_t offset = 0;
#pragma unroll
  for (int i = 2; i >= 0; i--) {
    const twi_tap_axis &a = c.axes[i];
    const int64_t tap = factor == Factor::kTarget ? 0 : take_digit(term, a.taps);
    if (is_weight) {
      offset += tap * a.weight_stride;
      continue;
    }
    int64_t at = take_digit(column, factor == Factor::kSpreadPatches ? a.size : a.outputs);
    if (factor == Factor::kPatches) {
      at = a.start + at * a.stride + tap * a.dilation;
      if (at < 0 || at >= a.size) return -1;
    } else if (factor == Factor::kSpreadPatches) {
      at -= a.start + tap * a.dilation;
      if (at < 0 || take_digit(at, a.stride) || at >= a.outputs) return -1;
    }
    offset += at * (factor == Factor::kPatches ? a.source_stride : a.target_stride);
  }
  switch (factor) {
    case Factor::kPatches: return offset + term * c.source_channel + column * c.source_sample;
    case Factor::kWeights: return offset + term * c.weight_channel + column * c.weight_filter;
    case Factor::kTransposedWeights:
      return offset + term * c.weight_filter + column * c.weight_channel;
    default: return offset + term * c.target_filter + column * c.target_sample;
  }
}

struct Reader {
  twi_correlation c;
  Factor factor;
  bool is_transposed;
  // With the channels last, the weight's gradient has the terms in another order: channels fastest.
  bool has_taps_outside;

  template <typename T>
  __device__ __forceinline__ T read(const T *data, int64_t row, int64_t column) const {
    int64_t term = is_transposed ? column : row;
    if (has_taps_outside) term = term % c.channels * twi_count_taps(&c) + term / c.channels;
    const int64_t offset = locate(c, factor, term, is_transposed ? row : column);
    return offset < 0 ? T{0} : data[offset];
  }

  // Not inlined, since a tile would hold many copies.
  template <typename T>
  __device__ __attribute__((noinline)) T operator()(const T *data, int64_t row,
                                                    int64_t column) const {
    return read(data, row, column);
  }
};

// For each sample and group.
struct Products {
  Product product;
  Reader left, right;
  twi_batch_axis batch[2];
};

// A term of one of those products. The bias goes with the first.
template <typename T>
struct Term {
  Products all;

  __device__ T operator()(const Element<2> &x) const {
    const Product &p = all.product;
    int64_t item = x.index(1);
    const int64_t k = take_digit(item, p.inner), column = take_digit(item, p.columns);
    const int64_t row = take_digit(item, p.rows);
    const twi_batch_offsets at = twi_locate_in_batch(all.batch, 2, item);
    const T bias = p.bias.data && !k ? *element<T>(p.bias, at.bias, row, column) : 0;
    return fma(all.left.read(element<T>(p.left, at.left, 0, 0), row, k),
               all.right.read(element<T>(p.right, at.right, 0, 0), k, column), bias);
  }
};

// A tile would be nearly all padding for a few rows, as a depthwise layer has: those are reduced.
template <typename T>
void multiply_as(Run &run, const Products &all) {
  const Product &p = all.product;
  const int64_t results = twi_batch_size(all.batch, 2) * p.rows * p.columns;
  const int64_t terms = twi_mul_saturated(results, p.inner);
  if (p.rows > 4 || !terms || terms == INT64_MAX)
    return multiply_through<T>(run, all.left, all.right, p, all.batch, 2);
  const int64_t shape[] = {all.batch[0].size, all.batch[1].size, p.rows, p.columns, p.inner};
  const int64_t kept[] = {shape[0], shape[1], shape[2], shape[3], 1};
  const int64_t strides[] = {all.batch[0].strides.result, all.batch[1].strides.result,
                             p.result.row_stride, p.result.column_stride, 0};
  twi_array arrays[] = {vector_at(p.result.data, kDtypeOf<T>, results), indices_of(shape, 5)};
  arrays[0].shape = kept, arrays[0].strides = strides, arrays[0].ndim = 5;
  arrays[1].count = terms;
  reduce(run, TWI_REDUCE_SUM, Term<T>{all}, arrays, p.adds ? TW_REQ_ADD : TW_REQ_WRITE);
}

void multiply_all(Run &run, tw_dtype dtype, const Products &all) {
  if (dtype == TW_FLOAT64) return multiply_as<double>(run, all);
  multiply_as<float>(run, all);
}

// The layer's convolution, or its transpose, of `input`.
void correlate(Run &run, const Job &job, const twi_array &input, const void *bias) {
  const twi_convolution &layer = state_of<twi_convolution>(job);
  const twi_correlation &c = layer.whole;
  const bool spreads = layer.is_transposed;
  const int64_t channels = spreads ? c.filters : c.channels,
                rows = spreads ? c.channels : c.filters;
  const int64_t pixels =
      spreads ? c.axes[0].size * c.axes[1].size * c.axes[2].size : twi_count_pixels(&c);
  const twi_matrix source = {nullptr, c.source_channel, c.axes[2].source_stride};
  const twi_matrix target = {nullptr, c.target_filter, c.axes[2].target_stride};
  twi_matrix right = spreads ? target : source, result = spreads ? source : target;
  right.data = input.data, result.data = job.outputs[0].data;
  const Product product = {rows,
                           channels * twi_count_taps(&c),
                           pixels,
                           twi_row_major(job.inputs[WEIGHT].data, 0),
                           right,
                           result,
                           twi_transposed(twi_repeated_row(bias)),
                           job.req == TW_REQ_ADD};
  const twi_batch_offsets sample = {0, spreads ? c.target_sample : c.source_sample, 0,
                                    spreads ? c.source_sample : c.target_sample};
  const twi_batch_offsets group = {c.weight_group, channels * right.row_stride, rows,
                                   rows * result.row_stride};
  multiply_all(run, job.outputs[0].dtype,
               {product,
                {c, spreads ? Factor::kTransposedWeights : Factor::kWeights, true, false},
                {c, spreads ? Factor::kSpreadPatches : Factor::kPatches, false, false},
                {{c.samples, sample}, {c.groups, group}}});
}

}  // namespace

TWI_GPU_KERNEL(convolution, TWI_ADDS | TWI_HALVES_AS_FLOAT32 | TWI_GPU_SCRATCH) {
  correlate(run, job, job.inputs[DATA], data_of<char>(job.inputs[BIAS]));
}

// A gradient that is not wanted is absent, and so has no elements.
TWI_GPU_KERNEL(convolution_backward, TWI_ADDS | TWI_HALVES_AS_FLOAT32 | TWI_GPU_SCRATCH) {
  const twi_convolution &layer = state_of<twi_convolution>(job);
  const twi_correlation &c = layer.whole;
  const twi_array &data = job.inputs[DATA], &head = job.inputs[OUTPUT_GRAD], *grads = job.outputs;
  if (!head.count) {
    for (int i = DATA; i <= BIAS; i++) fill_array(run, grads[i], 0, job.req);
    return;
  }
  if (grads[DATA].count) correlate(run, job, head, nullptr);
  if (grads[WEIGHT].count) {
    const twi_array &source = layer.is_transposed ? data : head;
    const twi_array &target = layer.is_transposed ? head : data;
    const Product product = {c.filters,
                             c.samples * twi_count_pixels(&c),
                             c.weight_filter,
                             {target.data, 0, c.axes[2].target_stride},
                             {source.data, c.axes[2].source_stride, 0},
                             twi_row_major(grads[WEIGHT].data, c.weight_filter),
                             {},
                             job.req == TW_REQ_ADD};
    const twi_batch_offsets group = {c.filters * c.target_filter, c.channels * c.source_channel, 0,
                                     c.weight_group};
    multiply_all(run, head.dtype,
                 {product,
                  {c, Factor::kTarget, false, false},
                  {c, Factor::kPatches, true, layer.channels_last},
                  {{1, {}}, {c.groups, group}}});
  }
  int64_t shape[4];
  if (grads[BIAS].count) {
    reduce(run, TWI_REDUCE_SUM, twi_bias_against(grads[BIAS], &head, layer.channels_last, shape),
           head, job.req);
  }
}

}  // namespace twinops
