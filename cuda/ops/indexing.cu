// gather_nd, scatter_nd, embedding and their gradients.
#include "ops/indexing.cuh"

namespace twinops {

enum { DATA, INDICES, OUTPUT_GRAD };

struct Slots {
  Indices indices;
  Reporter reporter;
  twi_indexing indexing;

  // Reports a coordinate that is out of range, and gives -1 for it.
  __device__ __forceinline__ int64_t operator[](int64_t i) const {
    int64_t slot = 0;
#pragma unroll 1
    for (int32_t axis = 0; axis < indexing.axes; axis++) {
      const int64_t size = indexing.sizes[axis], element = axis * indexing.count + i;
      const int64_t index = twi_wrap_index(indices[element], size);
      if (!twi_index_in_range(index, size)) {
        reporter.report(Problem::kIndex, indices.value(element), axis, size);
        return -1;
      }
      slot = slot * size + index;
    }
    return slot;
  }
};

using Number = unsigned long long;  // as atomicMax takes it

// Two launches leave, for each slot that is hit, the last slice that goes there.
TWI_KERNEL_OF(kThreads) vote(Number *winners, bool clears, const __grid_constant__ Slots slots) {
  for (int64_t i = thread_number(); i < slots.indexing.count; i += thread_count()) {
    const int64_t slot = slots[i];
    if (slot < 0) continue;
    if (clears) {
      atomicExch(winners + slot, Number{0});
    } else {
      atomicMax(winners + slot, static_cast<Number>(i));
    }
  }
}

// With `winners`, a slice that lost is not scattered. `locator` finds the table's units.
template <typename Unit>
TWI_KERNEL_OF(kThreads)
move_slices(char *table, Unit *slices, Divisor units, bool gathers, const Number *winners,
            const __grid_constant__ Slots slots, const __grid_constant__ Locator<1> locator) {
  for (int64_t unit = thread_number(); unit < slots.indexing.count * units.value;
       unit += thread_count()) {
    int64_t i = unit;
    const int64_t within = units.peel(i), slot = slots[i];
    if (slot < 0 || (winners && winners[slot] != static_cast<Number>(i))) {
      if (gathers) slices[unit] = Unit{};
      continue;
    }
    Unit *in_table =
        reinterpret_cast<Unit *>(table + locator.locate(slot * units.value + within).of[0]);
    *(gathers ? slices + unit : in_table) = *(gathers ? in_table : slices + unit);
  }
}

// Zeroes each slice whose slot is also that of the next of the sorted moves.
TWI_KERNEL_OF(kThreads)
clear_duplicates(char *slices, int64_t size, Divisor slice, const Move *moves, int64_t count) {
  for (int64_t item = thread_number(); item < (count - 1) * slice.value; item += thread_count()) {
    int64_t i = item;
    const int64_t within = slice.peel(i);
    if (moves[i].slot == moves[i + 1].slot)
      store_bits(slices + (moves[i].number * slice.value + within) * size, size, 0);
  }
}

TWI_KERNEL_OF(kThreads) list_moves(Move *moves, const __grid_constant__ Slots slots) {
  for (int64_t i = thread_number(); i < slots.indexing.count; i += thread_count())
    moves[i] = {slots[i], i};
}

static Slots slots_of(const Run &run, const Job &job) {
  return {Indices(job.inputs[INDICES]), Reporter(run, "indices"), state_of<twi_indexing>(job)};
}

static const Number *find_winners(Run &run, const Slots &slots) {
  if (slots.indexing.count < 2) return nullptr;
  Number *winners = run.take<Number>(slots.indexing.slots);
  run.launch(vote, run.threads_for(slots.indexing.count), winners, true, slots);
  run.launch(vote, run.threads_for(slots.indexing.count), winners, false, slots);
  return winners;
}

// Moves the widest units that the table's strides and both alignments allow.
static void move(Run &run, const Slots &slots, const twi_array &table, const twi_array &slices,
                 bool gathers, const Number *winners) {
  const int64_t size = twi_dtype_size(table.dtype), bytes = slots.indexing.slice * size;
  twi_layout layout;
  twi_layout_init(&layout, &table, &table, 1);
  twi_layout_merge(&layout, 1);
  const bool has_rows = layout.axes[0].steps[0] == size;
  const int64_t row_bytes = has_rows ? layout.axes[0].count * size : size;
  if (has_rows) layout.axes[0] = {1, {}};
  uint64_t multiples = reinterpret_cast<uintptr_t>(table.data) |
                       reinterpret_cast<uintptr_t>(slices.data) | bytes | row_bytes;
  for (int i = 0; i < layout.rank; i++) multiples |= layout.axes[i].steps[0];
  with_widest_unit(multiples, [&](auto unit) {
    using Unit = decltype(unit);
    constexpr int64_t kSize = sizeof unit;
    Locator<1> locator(twi_layout{1, {{row_bytes / kSize, {kSize}}}});
    locator.wrap(layout);
    run.launch(move_slices<Unit>, run.threads_for(slots.indexing.count * (bytes / kSize)),
               table.data, data_of<Unit>(slices), Divisor(bytes / kSize), gathers, winners, slots,
               locator);
  });
}

static const Move *sorted_moves(Run &run, const Slots &slots) {
  Move *moves = run.take<Move>(slots.indexing.count);
  run.launch(list_moves, run.threads_for(slots.indexing.count), moves, slots);
  sort_moves(run, moves, slots.indexing.count);
  return moves;
}

static void add_slices(Run &run, const Job &job, const Slots &slots, const twi_array &slices) {
  add_in_order(run, job.outputs[0], slices, slots.indexing.slice, sorted_moves(run, slots),
               slots.indexing.count, false);
}

void place_rows(Run &run, const twi_array &target, const twi_array &slices,
                const twi_array &indices) {
  const int64_t rows = target.shape[0];
  const Slots slots = {Indices(indices),
                       Reporter(run, "indices"),
                       {indices.count, rows, target.count / rows, 1, {rows}}};
  move(run, slots, target, slices, false, find_winners(run, slots));
}

TWI_GPU_KERNEL(gather_nd, 0) {
  move(run, slots_of(run, job), job.inputs[DATA], job.outputs[0], true, nullptr);
}

TWI_GPU_KERNEL(gather_nd_backward, TWI_ADDS | TWI_WRITES_ANY_STRIDES | TWI_GPU_SCRATCH) {
  fill_array(run, job.outputs[0], 0, job.req);
  const twi_array &head = job.inputs[OUTPUT_GRAD];
  if (twi_is_present(&head)) add_slices(run, job, slots_of(run, job), head);
}

// An embedding is a gather whose indices come first.
static Slots rows_of(const Run &run, const Job &job) {
  return {Indices(job.inputs[0]), Reporter(run, "data"), state_of<twi_along>(job).indexing};
}

TWI_GPU_KERNEL(embedding, 0) {
  move(run, rows_of(run, job), job.inputs[1], job.outputs[0], true, nullptr);
}

TWI_GPU_KERNEL(embedding_backward, TWI_ADDS | TWI_WRITES_ANY_STRIDES | TWI_GPU_SCRATCH) {
  fill_array(run, job.outputs[0], 0, job.req);
  const twi_array &head = job.inputs[OUTPUT_GRAD];
  if (twi_is_present(&head)) add_slices(run, job, rows_of(run, job), head);
}

TWI_GPU_KERNEL(scatter_nd, TWI_ADDS | TWI_WRITES_ANY_STRIDES | TWI_GPU_SCRATCH) {
  const Slots slots = slots_of(run, job);
  if (job.req == TW_REQ_ADD) return add_slices(run, job, slots, job.inputs[DATA]);
  fill_array(run, job.outputs[0], 0, TW_REQ_WRITE);
  move(run, slots, job.outputs[0], job.inputs[DATA], false, find_winners(run, slots));
}

TWI_GPU_KERNEL(scatter_nd_backward, TWI_GPU_SCRATCH) {
  const twi_array &head = job.inputs[OUTPUT_GRAD];
  if (!twi_is_present(&head)) return fill_array(run, job.outputs[0], 0, TW_REQ_WRITE);
  const Slots slots = slots_of(run, job);
  const twi_array &grad = job.outputs[0];
  twi_array gathered = grad;
  gathered.dtype = head.dtype;
  if (head.dtype != grad.dtype) gathered.data = run.take<char>(twi_array_bytes(&gathered));
  move(run, slots, head, gathered, true, nullptr);
  if (head.dtype != grad.dtype) copy_array(run, grad, gathered, TW_REQ_WRITE);
  if (params_of<tw_scatter_nd_params>(job).forward_req == TW_REQ_ADD) return;
  run.launch(clear_duplicates, run.threads_for(grad.count), grad.data, twi_dtype_size(grad.dtype),
             Divisor(slots.indexing.slice), sorted_moves(run, slots), slots.indexing.count);
}

}  // namespace twinops
