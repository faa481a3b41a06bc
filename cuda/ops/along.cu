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

void move_along_axis(Run &run, const twi_along &along, const twi_array &table,
                     const twi_array &indices, const twi_array &picked, Along how,
                     const char *name) {
  run.launch(move_along, run.threads_for(picked.count), table.data, picked.data, table.dtype,
             picked.count, how == Along::kPut,
             AlongAxis(run, along, table, indices, name, how == Along::kTake));
}

static void select(Run &run, const Job &job, Along how, const char *name) {
  move_along_axis(run, state_of<twi_along>(job), job.inputs[TABLE], job.inputs[INDICES],
                  job.outputs[0], how, name);
}

static void put_head(Run &run, const Job &job, const char *name) {
  const twi_array &grad = job.outputs[0], &head = job.inputs[OUTPUT_GRAD];
  fill_array(run, grad, 0, job.req);
  if (!twi_is_present(&head)) return;
  move_along_axis(run, state_of<twi_along>(job), grad, job.inputs[INDICES], head, Along::kPut,
                  name);
}

TWI_GPU_KERNEL(take, 0) { select(run, job, Along::kTake, "indices"); }
TWI_GPU_KERNEL(pick, 0) { select(run, job, Along::kPick, "index"); }
TWI_GPU_KERNEL(pick_backward, TWI_ADDS) { put_head(run, job, "index"); }

TWI_GPU_KERNEL(topk_backward, TWI_ADDS) {
  if (twi_gives_values(&params_of<tw_topk_params>(job))) return put_head(run, job, "record");
  fill_array(run, job.outputs[0], 0, job.req);
}

}  // namespace twinops
