// topk: all elements are sorted by value and then, keeping that order, by line.
#include "ops/indexing.cuh"

namespace twinops {

// The elements of a twi_along's table, which are numbered in row-major order.
struct Scores {
  const char *data;
  tw_dtype dtype;
  bool ascends;
  Divisor inner, length;
  int64_t count, steps[3];

  // The best has the least. Both zeros have the same, and NaN counts as the largest value.
  __device__ __forceinline__ int64_t key_of(int64_t number) const {
    const int64_t column = inner.peel(number), place = length.peel(number);
    const uint64_t bits = load_bits(data + number * steps[0] + place * steps[1] + column * steps[2],
                                    twi_dtype_size(dtype));
    int64_t key = convert_bits(bits, dtype, twi_is_float(dtype) ? TW_FLOAT64 : TW_INT64);
    if (twi_is_float(dtype)) {
      const int64_t size = key & INT64_MAX, infinity = bits_of<double>(INFINITY);
      key = size > infinity ? INT64_MAX : key < 0 ? -size : size;
    }
    if (dtype == TW_UINT64) key ^= INT64_MIN;
    return ascends ? key : ~key;
  }
};

TWI_KERNEL_OF(kThreads) list_keys(Move *by_key, const __grid_constant__ Scores scores) {
  for (int64_t i = thread_number(); i < scores.count; i += thread_count())
    by_key[i] = {scores.key_of(i), i};
}

TWI_KERNEL_OF(kThreads)
list_lines(Move *by_line, const Move *by_key, const __grid_constant__ Scores scores) {
  for (int64_t i = thread_number(); i < scores.count; i += thread_count()) {
    int64_t outer = by_key[i].number;
    const int64_t column = scores.inner.peel(outer);
    scores.length.peel(outer);
    by_line[i] = {outer * scores.inner.value + column, i};
  }
}

// `indices` has the shape (outer, k, inner).
TWI_KERNEL_OF(kThreads)
list_best(int64_t *indices, int64_t count, Divisor k, const Move *by_line, const Move *by_key,
          const __grid_constant__ Scores scores) {
  for (int64_t i = thread_number(); i < count; i += thread_count()) {
    int64_t outer = i;
    const int64_t column = scores.inner.peel(outer), rank = k.peel(outer);
    const int64_t line = outer * scores.inner.value + column;
    int64_t number = by_key[by_line[line * scores.length.value + rank].number].number;
    scores.inner.peel(number);
    indices[i] = scores.length.peel(number);
  }
}

static void find_indices(Run &run, const twi_along &along, const twi_array &data, bool ascends,
                         const twi_array &indices) {
  Scores scores = {
      data.data,  data.dtype, ascends, Divisor(along.table.inner), Divisor(along.table.length),
      data.count, {}};
  twi_along_steps(&along, &data, scores.steps);
  Move *by_key = run.take<Move>(data.count), *by_line = run.take<Move>(data.count);
  run.launch(list_keys, run.threads_for(data.count), by_key, scores);
  sort_moves(run, by_key, data.count);
  run.launch(list_lines, run.threads_for(data.count), by_line, by_key, scores);
  sort_moves(run, by_line, data.count);
  run.launch(list_best, run.threads_for(indices.count), data_of<int64_t>(indices), indices.count,
             Divisor(along.count), by_line, by_key, scores);
}

TWI_GPU_KERNEL(topk, TWI_GPU_SCRATCH) {
  const tw_topk_params &p = params_of<tw_topk_params>(job);
  const twi_along &along = state_of<twi_along>(job);
  const twi_array &data = job.inputs[0], &first = job.outputs[0];
  const int64_t &count = along.indexing.count;
  twi_array indices = vector_at(run.take<int64_t>(count), TW_INT64, count);
  find_indices(run, along, data, p.is_ascend, indices);
  if (p.ret_typ == TW_TOPK_MASK) {
    const twi_array ones = vector_at(run.take<int64_t>(count), first.dtype, count);
    const uint8_t truth = 1;
    uint64_t one = 0;
    twi_cast(&one, first.dtype, &truth, TW_BOOL);
    fill_array(run, ones, one, TW_REQ_WRITE);
    fill_array(run, first, 0, TW_REQ_WRITE);
    return move_along_axis(run, along, first, indices, ones, Along::kPut, "indices");
  }
  if (twi_gives_values(&p))
    move_along_axis(run, along, data, indices, first, Along::kPick, "indices");
  indices.shape = first.shape;
  indices.ndim = first.ndim;
  for (int32_t i = twi_gives_values(&p); i < job.output_count; i++)
    copy_array(run, job.outputs[i], indices, TW_REQ_WRITE);
}

}  // namespace twinops
