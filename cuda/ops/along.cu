// _take, pick and their relatives, whose indices point along one axis.
#include "ops/indexing.cuh"

namespace twinops {

enum { TABLE, INDICES, OUTPUT_GRAD };

// Finds the table's element for each one of an array of shape (outer, count, inner).
struct AlongAxis {
  Indices indices;
  Reporter reporter;
  Divisor inner, count;
  int64_t length, bound, steps[3];
  int32_t axis, mode;
  bool is_shared, is_checked;  // whether all lines have the same indices

  AlongAxis(const Run &run, const twi_along &along, const twi_array &table, const twi_array &places,
            const char *name, bool is_shared)
      : indices(places),
        reporter(run, name),
        inner(along.table.inner),
        count(along.count),
        length(along.table.length),
        bound(along.indexing.sizes[0]),
        axis(along.axis),
        mode(along.mode),
        is_shared(is_shared),
        is_checked(twi_needs_checking(places.dtype, along.mode)) {
    twi_along_steps(&along, &table, steps);
  }

  // An offset in bytes. It reports an index that is out of range, and reads that as 0.
  __device__ __forceinline__ int64_t operator[](int64_t element) const {
    int64_t outer = element;
    const int64_t column = inner.peel(outer), place = count.peel(outer);
    const int64_t which = is_shared ? place : element;
    int64_t index = indices[which];
    if (is_checked && (index < -bound || index >= bound)) {
      reporter.report(Problem::kIndex, indices.value(which), axis, length);
      index = 0;
    }
    return outer * steps[0] + twi_place_index(index, length, mode) * steps[1] + column * steps[2];
  }
};

// Reads the table's elements or, with `puts`, adds to them.
TWI_KERNEL_OF(kThreads)
move_along(char *table, char *picked, tw_dtype dtype, int64_t count, bool puts,
           const __grid_constant__ AlongAxis along) {
  const int64_t size = twi_dtype_size(dtype);
  for (int64_t i = thread_number(); i < count; i += thread_count()) {
    char *in_table = table + along[i], *in_picked = picked + i * size;
    deliver_bits(puts ? in_table : in_picked, dtype, load_bits(puts ? in_picked : in_table, size),
                 puts);
  }
}

static void select(Run &run, const Job &job, const char *name, bool is_shared) {
  const twi_array &table = job.inputs[TABLE], &out = job.outputs[0];
  run.launch(move_along, run.threads_for(out.count), table.data, out.data, out.dtype, out.count,
             false,
             AlongAxis(run, state_of<twi_along>(job), table, job.inputs[INDICES], name, is_shared));
}

static void put_head(Run &run, const Job &job, const char *name) {
  const twi_array &grad = job.outputs[0], &head = job.inputs[OUTPUT_GRAD];
  fill_array(run, grad, 0, job.req);
  if (!twi_is_present(&head)) return;
  run.launch(move_along, run.threads_for(head.count), grad.data, head.data, grad.dtype, head.count,
             true,
             AlongAxis(run, state_of<twi_along>(job), grad, job.inputs[INDICES], name, false));
}

TWI_GPU_KERNEL(take, 0) { select(run, job, "indices", true); }
TWI_GPU_KERNEL(pick, 0) { select(run, job, "index", false); }
TWI_GPU_KERNEL(pick_backward, TWI_ADDS) { put_head(run, job, "index"); }

}  // namespace twinops
